/* Keeps partial sums from overflowing, as they would beside a no-data value of -3.4e38. Weights are
 * scaled down by a power of two until their magnitudes sum to less than 1, and each finished sum is
 * scaled back. That changes no bit above the subnormal range. */
#ifndef GW_CUDA_HEADROOM_H
#define GW_CUDA_HEADROOM_H

#include "base/inline.h"

#include <float.h>
#include <math.h>

/* The power for weights whose magnitudes add up to `sum`. Either type holds it and its inverse. */
static inline int gw_headroom_exponent(double sum) {
    const double rounding = 1 + 0x1p-10;
    return sum > 0 ? (int)gw_clamp((int64_t)ilogb(sum * rounding) + 1, FLT_MIN_EXP, -FLT_MIN_EXP)
                   : 0;
}

#ifdef __CUDACC__
template <typename Real>
struct gw_headroom {
    Real scale, limit;

    /* Weights that add up to 1 may come to a little more once rounded. So a sum that passes the
     * largest number by no more than that is rounded towards zero, and stays finite. */
    static gw_headroom from(int exponent, double weights = INFINITY) {
        const bool single = sizeof(Real) == sizeof(float);
        const double largest = ldexp(single ? FLT_MAX : DBL_MAX, -exponent);
        const double rounding = 1 + 32 * (single ? FLT_EPSILON : DBL_EPSILON);
        return {(Real)ldexp(1, exponent),
                weights <= rounding ? INFINITY : (Real)(largest * rounding)};
    }

    /* Weights whose magnitudes sum to 1 or less have no limit to test. */
    template <int COUNT>
    __device__ __forceinline__ void restore(Real (&sums)[COUNT]) const {
        if (limit == INFINITY) {
#pragma unroll
            for (Real &sum : sums)
                sum = saturated(sum);
        } else {
#pragma unroll
            for (Real &sum : sums)
                sum = restore(sum);
        }
    }

    __device__ __forceinline__ Real saturated(Real sum) const {
        if constexpr (sizeof(Real) == sizeof(float))
            return __fmul_rz(sum, scale);
        else
            return __dmul_rz(sum, scale);
    }

    __device__ __forceinline__ Real restore(Real sum) const {
        return fabs(sum) <= limit ? saturated(sum) : sum * scale;
    }
};
#endif

#endif
