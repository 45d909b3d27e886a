/* The transpose of sampling in the data. A thread finds a point's weights once, and adds the
 * cotangents of a few layers to their taps by atomic additions, whose rate in the L2 cache bounds
 * the speed. Nothing need be known of the positions, so matrices can stay on the GPU.
 *
 * Floating-point additions depend on their order. To repeat bit for bit, terms are instead rounded
 * to a fixed point below the largest cotangent and added as integers, in two words a cell. */
#include "sample/cuda/adjoint.cuh"

/* The low word counts in fours, which leaves it two bits for terms that are not finite. */
enum {
    PLUS_INFINITY = 1,
    MINUS_INFINITY = 2,
    FLAG_BITS = 2
};

struct alignas(16) fixed_cell_sum {
    unsigned long long high, low;
};

struct fixed_sums {
    fixed_cell_sum *cells;       /* one for each cell from `start` on; NULL for floating point */
    unsigned long long *largest; /* the bits of the greatest finite magnitude, as a double */
    char *start;
    int high_bits;    /* that the largest cotangent has in the high word */
    double low_scale; /* the low word's units in one of the high word's */
};

GW_DEVICE double high_scale(const fixed_sums &sums) {
    const int exponent = (int)(*sums.largest >> 52) - 1022;
    return ldexp(1.0, sums.high_bits - max(exponent, -900)); /* which keeps the scale finite */
}

GW_RARELY void add_fixed(fixed_cell_sum *cell, double scaled, double low_scale) {
    if (!isfinite(scaled)) {
        atomicOr(&cell->low,
                 (scaled > 0 ? 0ULL : MINUS_INFINITY) | (scaled < 0 ? 0ULL : PLUS_INFINITY));
        return;
    }
    const double high = rint(scaled);
    const long long low = __double2ll_rn((scaled - high) * low_scale);
    atomicAdd(&cell->high, (unsigned long long)(long long)high);
    if (low != 0)
        atomicAdd(&cell->low, (unsigned long long)low << FLAG_BITS);
}

/* Calls add(address, term) for each tap whose weight is not 0. */
template <typename Real, int TAPS, typename Add>
GW_DEVICE void spread_point(const gw_sampling &work, const axis_taps<Real, TAPS> (&taps)[3],
                            const int64_t (&columns)[TAPS], char *layer, Real cotangent, Add add) {
    typedef axis_taps<Real, TAPS> T;
#pragma unroll 1
    for (int k = 0; k < (work.dims == 3 ? TAPS : 1); k++) {
        const int64_t z = tap_cell(work, GW_Z, taps[GW_Z].first + k);
        const Real deep = T::pick(taps[GW_Z].weights, k);
#pragma unroll(TAPS == 2 ? 2 : 1)
        for (int j = 0; j < TAPS; j++) {
            const int64_t y = tap_cell(work, GW_Y, taps[GW_Y].first + j);
            const Real weight = deep * T::pick(taps[GW_Y].weights, j);
            if ((z | y) < 0 || weight == 0)
                continue;
            char *row = layer + gw_stack_offset(&work.input, z, y, 0);
#pragma unroll
            for (int i = 0; i < TAPS; i++)
                if (columns[i] >= 0)
                    add(row + columns[i], cotangent * weight * taps[GW_X].weights[i]);
        }
    }
}

template <typename Real, int TAPS>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) * TAPS <= 8 ? 3
                                          : sizeof(Real) == 4      ? 2
                                                                   : 1)
    spread_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                  GW_PARAMETER fixed_sums fixed, int64_t first_group) {
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    const double scale = fixed.cells ? high_scale(fixed) : 1;
    const auto add = [&](char *at, Real term) {
        if (fixed.cells)
            add_fixed(fixed.cells + (size_t)(at - fixed.start) / sizeof(Real), term * scale,
                      fixed.low_scale);
        else
            atomicAdd((Real *)at, term);
    };
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++) {
        int64_t cell[3], columns[TAPS]; /* bytes along a row; negative for a tap left out */
        axis_taps<Real, TAPS> taps[3];
        if (!point_of(work, plan, corner, pass, cell) ||
            !find_taps(work, layers.matrix, cell, taps))
            continue;
#pragma unroll
        for (int i = 0; i < TAPS; i++) {
            const int64_t x = tap_cell(work, GW_X, taps[GW_X].first + i);
            columns[i] = x >= 0 && taps[GW_X].weights[i] != 0 ? x * work.input.stride[GW_X] : -1;
        }
#pragma unroll 1
        for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
            const Real cotangent = cotangent_at<Real>(work, layer, cell);
            if (cotangent != 0)
                spread_point(work, taps, columns, gw_layer_at(work.input, layer), cotangent, add);
        }
    }
}

/* ---- Fixed point ---- */

static __global__ void GW_BOUNDS(THREADS, 4)
    largest_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                   unsigned long long *largest, int64_t first_group) {
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    double most = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        int64_t cell[3];
        if (!point_of(work, plan, corner, pass, cell))
            continue;
        for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
            const double size = work.real == GW_FLOAT32
                                    ? fabsf(cotangent_at<float>(work, layer, cell))
                                    : fabs(cotangent_at<double>(work, layer, cell));
            most = isfinite(size) ? fmax(most, size) : most;
        }
    }
#pragma unroll
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        most = fmax(most, __shfl_xor_sync(~0U, most, apart));
    if (threadIdx.x % GW_WARP == 0) /* such doubles sort as their bits do */
        atomicMax(largest, (unsigned long long)__double_as_longlong(most));
}

static __global__ void GW_BOUNDS(THREADS, 8)
    unfix_kernel(GW_PARAMETER fixed_sums fixed, int64_t count, gw_dtype real) {
    const double unit = 1 / high_scale(fixed), low_unit = 1 / fixed.low_scale;
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < count;
         i += (int64_t)gridDim.x * THREADS) {
        const fixed_cell_sum sum = fixed.cells[i];
        double value =
            ((double)(long long)sum.high + (double)((long long)sum.low >> FLAG_BITS) * low_unit) *
            unit;
        value += sum.low & PLUS_INFINITY ? INFINITY : 0;
        value -= sum.low & MINUS_INFINITY ? INFINITY : 0;
        if (real == GW_FLOAT32)
            ((float *)fixed.start)[i] = (float)value;
        else
            ((double *)fixed.start)[i] = value;
    }
}

/* A cell may get every point of its layer: with weights whose magnitudes add up to under 4, and in
 * up to 6^3 terms. Both words then stay below 2^62. */
static gw_status begin_fixed(const gw_job *job, const gw_sampling *work, const point_patches &plan,
                             const gw_view *whole, gw_buffer *scratch, fixed_sums *fixed) {
    const int64_t *size = work->output.size, count = gw_view_count(whole);
    const int high_bits = 60 - gw_shift_for(size[GW_Z] * size[GW_Y] * size[GW_X]);
    GW_TRY(gw_buffer_reserve(job, scratch, count + 1, sizeof(fixed_cell_sum)));
    fixed_cell_sum *cells = (fixed_cell_sum *)scratch->data;
    *fixed = {cells, &cells[count].high, (char *)whole->data, high_bits, ldexp(1, high_bits - 7)};
    GW_TRY(gw_cuda_zero(job->call.stream, cells, (count + 1) * sizeof *cells));
    return gw_launch_layers(job, "largest cotangent", largest_kernel, plan.tiling,
                            plan.grouping.count, THREADS, 0, *work, plan, fixed->largest);
}

gw_status gw_sample_spread(gw_job *job, const gw_sampling *work, const gw_view *whole,
                           bool deterministic, gw_buffer *scratch) {
    const point_patches plan = plan_patches(work, false);
    const int64_t count = gw_view_count(whole);
    fixed_sums fixed = {};
    GW_TRY(deterministic
               ? begin_fixed(job, work, plan, whole, scratch, &fixed)
               : gw_cuda_zero(job->call.stream, whole->data, count * gw_element_size(work->real)));
    GW_TRY(with_filter(work, [&](auto real, auto taps) {
        return gw_launch_layers(job, "spread", spread_kernel<decltype(real), decltype(taps)::value>,
                                plan.tiling, plan.grouping.count, THREADS, 0, *work, plan, fixed);
    }));
    if (!deterministic)
        return GW_OK;
    const int64_t blocks = gw_min(gw_divide_up(count, THREADS), 32 * job->gpu.multiprocessors);
    return gw_launch(job, "fixed-point sums", unfix_kernel, (unsigned)blocks, THREADS, 0, fixed,
                     count, work->real);
}
