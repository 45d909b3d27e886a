/* Gaussian, box and other separable filters: convolutions whose kernel is the outer product of one
 * factor for each axis. That product is formed only if the direct or FFT method is asked for, so
 * the factors may have any length. Options and plans are those of gridwave/convolve.h. */
#ifndef GRIDWAVE_SMOOTH_H
#define GRIDWAVE_SMOOTH_H

#include "gridwave/convolve.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Factors ---- */

/* The factors have one axis each, any type, layout and device, and finite taps. */
typedef struct gw_factors {
    int count; /* 1 to 3, in the order of the options' axes */
    gw_view along[GW_MAX_SPATIAL_AXES];
} gw_factors;

/* These two allocate float64 host arrays, for gw_factors_free(). */

/* A Gaussian that reaches (int)(truncate * sigma + 0.5) cells each way and sums to 1, or its
 * derivative of `order` 1 to 3. `order` may be NULL for none, and 4 is the usual `truncate`. A
 * sigma of 0 leaves its axis alone, whatever the order. */
GW_API gw_status gw_factors_gaussian(int count, const double *sigma, const int64_t *order,
                                     double truncate, gw_factors *factors);

/* Equal taps that sum to 1. */
GW_API gw_status gw_factors_box(int count, const int64_t *size, gw_factors *factors);

GW_API void gw_factors_free(gw_factors *factors);

/* ---- Filtering ---- */

/* As gw_convolve_shape(), gw_convolve() and gw_convolve_plan_create(). */
GW_API gw_status gw_separable_shape(const gw_view *input, const gw_factors *factors,
                                    const gw_convolve_options *options, int64_t *shape);
GW_API gw_status gw_separable(gw_context *context, const gw_view *input, const gw_factors *factors,
                              const gw_view *output, const gw_convolve_options *options,
                              const gw_call *call);
GW_API gw_status gw_separable_plan_create(gw_context *context, const gw_view *like,
                                          const gw_factors *factors,
                                          const gw_convolve_options *options,
                                          gw_convolve_plan **plan);

/* gw_separable() with gw_factors_gaussian(). */
GW_API gw_status gw_gaussian(gw_context *context, const gw_view *input, int count,
                             const double *sigma, const int64_t *order, double truncate,
                             const gw_view *output, const gw_convolve_options *options,
                             const gw_call *call);

/* gw_separable() with gw_factors_box() and `correlate` set, so that a box of even size has its
 * extra cell before the output. */
GW_API gw_status gw_box_mean(gw_context *context, const gw_view *input, int count,
                             const int64_t *size, const gw_view *output,
                             const gw_convolve_options *options, const gw_call *call);

#ifdef __cplusplus
}
#endif

#endif
