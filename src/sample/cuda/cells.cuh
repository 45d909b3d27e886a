/* What the sampling kernels share: fixed-point positions, quick loads and stores, and launching. */
#ifndef GW_SAMPLE_CUDA_CELLS_CUH
#define GW_SAMPLE_CUDA_CELLS_CUH

#include "cuda/walk.cuh"
#include "sample/cuda/gpu.h"

/* ---- Positions ----
 *
 * Most GPUs run float64 at 1/32 or 1/64 of the float32 rate, and float32 is too coarse for a large
 * image. So a bounded matrix gives one position in float64, and the next ones in 32.32 fixed point.
 * A tile's steps add up to an error below GW_SLACK_FLOAT32. */

GW_DEVICE int64_t to_fixed(double position) {
    return __double2ll_rn(position * 0x1p32);
}

GW_DEVICE int fixed_cell(int64_t position) {
    return (int)(position >> 32);
}

/* The top 23 bits as a float's mantissa. Dropping the rest takes the slack off again. */
GW_DEVICE float fixed_fraction(int64_t position) {
    return __uint_as_float(((unsigned)position >> 9) + 0x3f800000U) - 1;
}

/* ---- Values ---- */

/* Turns an 8- or 16-bit integer into a float by placing it in the mantissa of 2^23: two full-rate
 * instructions, where a conversion runs at an eighth of the rate. Signed types flip their top bit.
 */
struct widening {
    unsigned bits;
    float zero;
};

static inline widening widening_for(gw_dtype dtype) {
    const unsigned sign = dtype == GW_INT8 ? 0x80 : dtype == GW_INT16 ? 0x8000 : 0;
    return {0x4b000000U | sign, 0x1p23F + (float)sign};
}

template <typename Cell, typename Real>
GW_DEVICE Real widen(Cell cell, widening by) {
    if constexpr (sizeof(Cell) <= 2)
        return __uint_as_float(cell ^ by.bits) - by.zero;
    else
        return cell;
}

/* The size of the input's cells if float32 kernels can read them as uint8_t, uint16_t or float. */
static inline int quick_cell_bytes(const gw_stack *input, gw_dtype real) {
    const gw_dtype dtype = input->dtype;
    const bool quick = (dtype >= GW_UINT8 && dtype <= GW_INT16) || dtype == GW_FLOAT32;
    return quick && !input->swapped && real == GW_FLOAT32 ? gw_element_size(dtype) : 0;
}

/* The Cell of a kernel that reads any type. */
struct any_cell {};

template <typename Cell, typename Real>
GW_DEVICE Real load_cell(const gw_stack &input, const char *at, widening by) {
    if constexpr (__is_empty(Cell))
        return gw_load_any<Real>(input.dtype, input.swapped, at);
    else
        return widen<Cell, Real>(__ldg((const Cell *)at), by);
}

/* Stores the first `count` values, `step` bytes apart. */
template <int N, typename Real>
GW_DEVICE void store_values(const gw_stack &output, char *at, int64_t step, int count,
                            const Real (&values)[N]) {
    gw_with_encoder<Real>(output, [&](auto store) {
#pragma unroll
        for (int i = 0; i < N; i++, at += step)
            if (i < count)
                store(at, values[i]);
    });
}

/* One axis's weights. */
template <int TAPS, typename Real>
struct filter {
    Real weights[4];
    bool between; /* false on a whole pixel, where only that pixel counts */

    __device__ __forceinline__ explicit filter(Real fraction = 0) : between(fraction != 0) {
        GW_TAP_WEIGHTS(Real, TAPS, fraction, weights);
    }

    __device__ __forceinline__ Real operator()(const Real (&taps)[TAPS]) const {
        if constexpr (TAPS == 1)
            return taps[0];
        const int own = gw_taps_before(TAPS);
        Real sum = weights[own] * taps[own];
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            if (i != own && between)
                sum = fma(weights[i], taps[i], sum);
        return sum;
    }
};

/* ---- Launching ---- */

/* A launch's first block along y and z: a grid is short along those, so work may take several. */
struct first_block {
    int64_t y, z;
};

template <typename Launch>
static gw_status launch_in_parts(int64_t columns, int64_t rows, int64_t slices, Launch launch) {
    if (columns > INT32_MAX)
        return GW_FAIL(GW_ERROR_MEMORY, "the output's rows are too long for a GPU");
    for (int64_t z = 0; z < slices; z += GW_MAX_GRID_YZ)
        for (int64_t y = 0; y < rows; y += GW_MAX_GRID_YZ)
            GW_TRY(launch(dim3((unsigned)columns, (unsigned)gw_min(rows - y, GW_MAX_GRID_YZ),
                               (unsigned)gw_min(slices - z, GW_MAX_GRID_YZ)),
                          first_block{y, z}));
    return GW_OK;
}

/* The least power of two from `low` to `high` that holds `count`. */
static inline int power_holding(int64_t count, int low, int high) {
    while (low < high && low < count)
        low *= 2;
    return low;
}

#endif
