/* The quick look for high contrast that every FFT takes at its inputs. Magnitudes are added up over
 * short segments, and the largest and the least sum stand for the level and the sky of rules.h. */
#ifndef GW_CONVOLVE_CUDA_CONTRAST_CUH
#define GW_CONVOLVE_CUDA_CONTRAST_CUH

#include "convolve/cuda/fft.h"
#include "convolve/cuda/rounds.cuh"
#include "fft/cuda/butterfly.cuh"

GW_DEVICE gw_corner gw_blocks_corner(const gw_blocks &blocks, int64_t index) {
    const int64_t colour = blocks.colours.value > 1 ? gw_take_digit(index, blocks.colours) : 0;
    gw_corner corner = gw_tiling_corner(blocks.tiling, index);
    if (blocks.colours.value > 1)
        corner.layer = corner.layer * blocks.colours.value + colour;
    return corner;
}

/* The leading 32 bits of a magnitude. Keys have the order of their numbers, with NaN last. */
GW_DEVICE unsigned gw_key(float magnitude) {
    return __float_as_uint(magnitude);
}

GW_DEVICE unsigned gw_key(double magnitude) {
    return (unsigned)__double2hiint(magnitude);
}

template <typename Real>
GW_DEVICE Real gw_magnitude(unsigned key) {
    if constexpr (sizeof(Real) == sizeof(float))
        return __uint_as_float(key);
    else
        return __hiloint2double((int)key, 0);
}

GW_DEVICE unsigned gw_warp_max(unsigned own) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(~0U, own);
#else
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        own = max(own, __shfl_xor_sync(~0U, own, apart));
    return own;
#endif
}

GW_DEVICE void gw_range_add(gw_range &range, unsigned key) {
    range = {max(range.most, key), max(range.negated_least, -key)};
}

GW_DEVICE gw_range gw_warp_range(gw_range own) {
    return {gw_warp_max(own.most), gw_warp_max(own.negated_least)};
}

/* Infinite if there were only zeros. */
template <typename Real>
GW_DEVICE Real gw_range_least(gw_range range) {
    return range.negated_least ? gw_magnitude<Real>(-range.negated_least) : (Real)INFINITY;
}

/* The least of a walk's weights that gives a number. */
template <typename Real>
GW_DEVICE Real gw_thinnest_weight(const gw_operands &operands, const gw_walk &walk,
                                  const Real *weights, int step) {
    const Real least = (Real)gw_weighting_least(&operands.weighting);
    Real thinnest = (Real)gw_weighting_total(&operands.weighting);
#pragma unroll 1
    for (int left = gw_steps_within(walk, operands.arrays.output.size); left > 0; left--) {
        const Real weight = weights[(left - 1) * step];
        thinnest = weight >= least ? fmin(thinnest, weight) : thinnest;
    }
    return thinnest;
}

/* A long sum rounds more than gw_headroom allows for. */
template <typename Real>
static gw_headroom<Real> gw_contrast_headroom(const gw_contrast &contrast) {
    gw_headroom<Real> headroom = gw_headroom<Real>::from(contrast.headroom_exponent);
    const double epsilon = sizeof(Real) == sizeof(float) ? FLT_EPSILON : DBL_EPSILON;
    headroom.limit *= (Real)(1 + gw_cell_count(1, contrast.kernel_size) * epsilon);
    return headroom;
}

#endif
