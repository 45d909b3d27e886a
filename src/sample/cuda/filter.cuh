/* What the sampling kernels share: fixed-point positions, and the filter along one axis. */
#ifndef GW_SAMPLE_CUDA_FILTER_CUH
#define GW_SAMPLE_CUDA_FILTER_CUH

#include "cuda/headroom.h"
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

/* Whether a position, with the slack added, gives the fill value under the limit. */
GW_DEVICE bool is_cut_off(const gw_sampling &work, int axis, int64_t position) {
    const uint64_t slack = (uint64_t)(GW_SLACK_FLOAT32 * 0x1p32);
    return work.limit[axis] == GW_LIMIT_FILL &&
           (uint64_t)position > ((uint64_t)(work.input.size[axis] - 1) << 32) + 2 * slack;
}

/* Kernels that work in fixed point leave the limits that move positions to the direct one. */
static inline bool moves_positions(const gw_sampling *work) {
    return work->limit[GW_X] > GW_LIMIT_FILL;
}

/* ---- Filters ---- */

/* Only a filter with negative weights has partial sums beyond its largest tap. */
template <int TAPS>
constexpr bool OVERSHOOTS = TAPS > 2;

/* The weights of the first axis to be summed are multiplied by `factor`; restore() undoes that. */
template <typename Real>
struct filter_headroom : gw_headroom<Real> {
    Real factor;

    /* The bound is on the sum of the weights' magnitudes along an axis; Lanczos comes nearest. */
    static filter_headroom make() {
        const double most = 1.58;
        const int exponent = gw_headroom_exponent(most * most * most);
        return {gw_headroom<Real>::from(exponent), (Real)ldexp(1, -exponent)};
    }
};

/* One axis's weights. Where `kind` is a constant, the code for the other filters drops out. */
template <int TAPS, typename Real>
struct filter {
    Real weights[TAPS < 4 ? 4 : TAPS];
    bool between; /* false on a whole pixel, where only that pixel counts */

    filter() = default;

    __device__ __forceinline__ filter(gw_filter kind, Real fraction, Real factor = 1)
        : between(fraction != 0) {
        if (TAPS < 4 || (TAPS == 4 && kind == GW_FILTER_CUBIC)) {
            GW_SCALED_TAP_WEIGHTS(Real, TAPS, fraction, factor, weights);
        } else if constexpr (TAPS >= 4) {
            if constexpr (sizeof(Real) == sizeof(float))
                gw_filter_weights_f32(kind, TAPS, fraction, weights);
            else
                gw_filter_weights_f64(kind, TAPS, fraction, weights);
#pragma unroll
            for (Real &weight : weights)
                weight *= factor;
            between |= TAPS == 4 || kind != GW_FILTER_LANCZOS3;
        }
    }

    /* For loops that are not unrolled: `sum` with tap i added. */
    __device__ __forceinline__ Real add(int i, Real tap, Real sum) const {
        Real weight = weights[0];
#pragma unroll
        for (int other = 1; other < TAPS; other++)
            weight = i == other ? weights[other] : weight;
        return between || i == gw_taps_before(TAPS) ? fma(weight, tap, sum) : sum;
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

/* ---- Values ---- */

template <typename Decoder>
GW_DEVICE auto load_tap(const Decoder &decode, const char *at) {
    return decode(__ldg((const typename Decoder::Raw *)at));
}

template <int N, typename Real>
GW_DEVICE void round_for_mode(const gw_sampling &work, Real (&values)[N]) {
    if (!work.rounds_away)
        return;
    const bool to_bool = work.output.dtype == GW_BOOL;
#pragma unroll
    for (Real &value : values)
        if constexpr (sizeof(Real) == sizeof(float))
            value = gw_round_away_f32(value, to_bool);
        else
            value = gw_round_away_f64(value, to_bool);
}

/* Stores the first `count` values, `step` bytes apart. So few do not repay setting up an encoder,
 * so the usual types go without. The conversion to unsigned saturates at 0, rounds half to even and
 * turns NaN into 0, as the rule for integer outputs asks. */
template <int N, typename Real>
GW_DEVICE void store_values(const gw_stack &output, char *at, int64_t step, int count,
                            const Real (&values)[N]) {
    const auto store_each = [&](auto store) {
#pragma unroll
        for (int i = 0; i < N; i++, at += step)
            if (i < count)
                store(at, values[i]);
    };
    const bool is_float = sizeof(Real) == sizeof(float);
    const gw_dtype dtype = output.swapped ? GW_DTYPE_DEFAULT : output.dtype;
    if (dtype == GW_DTYPE_OF<Real>)
        store_each([](char *to, Real value) { __stcg((Real *)to, value); });
    else if (is_float && dtype == GW_UINT8)
        store_each([](char *to, Real value) {
            __stcg((uint8_t *)to, (uint8_t)min(__float2uint_rn(value), UINT8_MAX));
        });
    else if (is_float && dtype == GW_UINT16)
        store_each([](char *to, Real value) {
            __stcg((uint16_t *)to, (uint16_t)min(__float2uint_rn(value), UINT16_MAX));
        });
    else
        gw_with_encoder<Real>(output, store_each);
}

/* The least power of two from `low` to `high` that holds `count`. */
static inline int power_holding(int64_t count, int low, int high) {
    return (int)gw_clamp((int64_t)1 << gw_shift_for(gw_min(count, high)), low, high);
}

#endif
