/* Convolution's hooks on the tile layer: what each round makes of the cells that it loads and of
 * the sums that it stores. */
#ifndef GW_CONVOLVE_CUDA_ROUNDS_CUH
#define GW_CONVOLVE_CUDA_ROUNDS_CUH

#include "convolve/cuda/operands.h"
#include "cuda/headroom.h"
#include "cuda/walk.cuh"

GW_DEVICE bool gw_flag_is_up(const gw_operands &operands) {
    return !operands.flag || *operands.flag == operands.stamp;
}

GW_DEVICE void gw_flag_raise(const gw_operands &operands) {
    if (operands.flag)
        *operands.flag = operands.stamp;
}

/* Turns a walk's loaded inputs into what a round other than the plain one correlates. An FFT, which
 * would spread them everywhere, asks for `finite` values. Returns whether a non-finite input was
 * not masked. */
template <typename Real>
GW_DEVICE bool gw_round_prepare(const gw_operands &operands, const gw_walk &walk, gw_round round,
                                bool finite, Real *values, int step) {
    const gw_stack &mask = operands.arrays.mask;
    const gw_padding &padding = operands.padding;
    const int needed = gw_steps_within(walk, padding.reach);
    const char *line = operands.weighting.masked ? gw_padded_line(mask, padding, walk) : NULL;
    const bool bytes = gw_cell_bytes(mask.dtype) == 1;
    bool met = false;
#pragma unroll 1
    for (int i = 0; i < needed; i++, values += step) {
        const char *at = line ? gw_padded_cell(mask, padding, walk, line, i) : NULL;
        const bool unmasked = !at || (bytes ? *at != 0 : gw_load<Real>(mask, at) != 0);
        const Real value = *values;
        const bool kept = gw_weighting_keeps(operands.weighting.interpolate, value, (Real)unmasked);
        const bool not_finite = unmasked && !isfinite(value);
        met |= not_finite;
        if (round == GW_ROUND_VALUES)
            *values = kept && !(finite && not_finite) ? value : 0;
        else
            *values = round == GW_ROUND_WEIGHTS ? kept : not_finite;
    }
    return met;
}

/* Whether a round's sums go to the output as they are, and nowhere else. */
template <typename Real>
GW_DEVICE bool gw_stores_plainly(const gw_operands &operands, gw_round round) {
    return round <= GW_ROUND_VALUES && !operands.arrays.observed.data && !operands.flushes &&
           gw_is_native<Real>(operands.arrays.output);
}

/* Into a stack of the problem's `real` type, which a float64 FFT may exceed. */
template <typename Real>
GW_DEVICE void gw_store_real(const gw_stack &stack, char *at, Real value) {
    if (sizeof(Real) == sizeof(float) || stack.dtype == GW_FLOAT32)
        *(float *)at = (float)value;
    else
        *(Real *)at = value;
}

/* `roundoff` is that of gw_deconvolve_ratio(). */
template <typename Real>
GW_DEVICE void gw_store_ratios(const gw_correlation_arrays &arrays, const gw_walk &walk, int count,
                               Real roundoff, const Real *sums, int step) {
    const Real background = (Real)arrays.background;
    const int64_t stride = gw_walk_stride(arrays.output, walk);
    char *to = gw_walk_start(arrays.output, walk);
    gw_run_visit<Real>(arrays.observed, gw_walk_start(arrays.observed, walk),
                       gw_walk_stride(arrays.observed, walk), count, [&](Real observed) {
                           gw_store_real(
                               arrays.output, to,
                               gw_deconvolve_ratio(observed, *sums, background, roundoff));
                           to += stride;
                           sums += step;
                       });
}

/* gw_weighting_result(), which the round-off of `weight` may not take past the largest number. */
template <typename Real>
GW_DEVICE Real gw_weighted(const gw_weighting &weighting, Real sum, Real weight) {
    constexpr double LARGEST = sizeof(Real) == sizeof(float) ? FLT_MAX : DBL_MAX;
    const gw_headroom<Real> doubled = {2, (Real)(LARGEST / 2 * (1 + GW_CONTRAST_TOLERANCE / 8))};
    return doubled.restore(gw_weighting_result(sum / 2, weight,
                                               (Real)gw_weighting_total(&weighting),
                                               (Real)gw_weighting_least(&weighting)));
}

/* Does what a round asks for a walk's sums. Returns whether they are still to be stored. */
template <typename Real>
GW_DEVICE bool gw_round_finish(const gw_operands &operands, const gw_walk &walk, gw_round round,
                               Real roundoff, Real *sums, int step) {
    const gw_stack &output = operands.arrays.output;
    const gw_stack &beside = round == GW_ROUND_BOXES ? output : operands.sums;
    const int count = gw_steps_within(walk, output.size);
    if (operands.arrays.observed.data) {
        gw_store_ratios(operands.arrays, walk, count, roundoff, sums, step);
        return false;
    }
    if (operands.flushes && round <= GW_ROUND_VALUES) {
        /* The level in `roundoff` is a sum of several cells, which would flush true results too. */
        roundoff /= 4;
#pragma unroll 4
        for (int i = 0; i < count; i++)
            sums[i * step] = gw_flush(sums[i * step], roundoff);
    }
    if (round == GW_ROUND_PLAIN || (round == GW_ROUND_VALUES && beside.data == output.data))
        return true;
    char *at = gw_walk_start(beside, walk);
#pragma unroll 1
    for (int i = 0; i < count; i++, sums += step, at += gw_walk_stride(beside, walk)) {
        if (round == GW_ROUND_VALUES)
            gw_store_real(beside, at, *sums);
        else if (round == GW_ROUND_WEIGHTS)
            *sums = gw_weighted(operands.weighting, gw_load<Real>(beside, at), *sums);
        else if (*sums > (Real)0.5)
            gw_store(output, at, (Real)NAN);
    }
    return round != GW_ROUND_BOXES;
}

/* Stores sums[0], sums[step] and so on as a round's results for the walk's cells in the output. */
template <typename Real>
GW_DEVICE void gw_round_store(const gw_operands &operands, const gw_walk &walk, gw_round round,
                              Real roundoff, Real *sums, int step) {
    if (gw_round_finish(operands, walk, round, roundoff, sums, step))
        gw_walk_store(operands.arrays.output, walk, sums, step);
}

#endif
