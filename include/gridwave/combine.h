/* Combining frames cell by cell, as in stacking exposures or projecting a volume.
 *
 *     gw_combine(context, &frames, NULL, GW_COMBINE_MEDIAN, &stacked, NULL, NULL);
 *
 * NaNs are left out, as are cells where the mask is 0. Where no value remains the result is NaN.
 * Sums are taken in float64 in the frames' order, so every device gives the same bits.
 */
#ifndef GRIDWAVE_COMBINE_H
#define GRIDWAVE_COMBINE_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_combine_method {
    GW_COMBINE_MEAN = 0,
    GW_COMBINE_MEDIAN, /* of an even count, the mean of the middle two */
    /* The mean of the values within `sigma` robust deviations of the median. A robust deviation is
     * 1.4826 times the median of the values' distances from their median. */
    GW_COMBINE_CLIPPED,
    GW_COMBINE_MAX,
    GW_COMBINE_MIN,
    GW_COMBINE_SUM
} gw_combine_method;

/* Reads "mean", "median", "clipped", "max", "min" or "sum". */
GW_API gw_status gw_combine_method_parse(const char *name, gw_combine_method *method);

typedef struct gw_combine_options {
    size_t size;
    int axis;     /* that counts the frames; a negative one counts from the end */
    double sigma; /* default: 3 */
} gw_combine_options;

/* The shape of the output: that of the frames without the axis. The data is not read. */
GW_API gw_status gw_combine_shape(const gw_view *frames, const gw_combine_options *options,
                                  int *ndim, int64_t shape[GW_MAX_AXES]);

/* `mask` may be NULL, has any type, and is broadcast to the frames' shape. `output` has any type.
 */
GW_API gw_status gw_combine(gw_context *context, const gw_view *frames, const gw_view *mask,
                            gw_combine_method method, const gw_view *output,
                            const gw_combine_options *options, const gw_call *call);

/* The same for many inputs of the shape, type and device of `like`. */
typedef struct gw_combine_plan gw_combine_plan;

GW_API gw_status gw_combine_plan_create(gw_context *context, const gw_view *like,
                                        gw_combine_method method, const gw_combine_options *options,
                                        gw_combine_plan **plan);
GW_API gw_status gw_combine_plan_run(gw_combine_plan *plan, const gw_view *frames,
                                     const gw_view *mask, const gw_view *output,
                                     const gw_call *call);
GW_API void gw_combine_plan_destroy(gw_combine_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_combine_plan_workspace_bytes(const gw_combine_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
