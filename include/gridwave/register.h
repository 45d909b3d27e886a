/* Registration: the translation, to a fraction of a cell, that lays each frame on a reference.
 *
 *     double found[FRAMES][2];
 *     gw_view shifts = gw_view_dense(found, GW_FLOAT64, 2, (int64_t[]){FRAMES, 2});
 *     gw_register(context, &movie, NULL, &shifts, NULL, NULL, NULL);
 *     gw_shift(context, &movie, &shifts, &steady, NULL, NULL, NULL);
 *
 * Axis 0 counts the frames. A frame may differ from the reference in gain and offset. NaNs and
 * infinities are left out.
 */
#ifndef GRIDWAVE_REGISTER_H
#define GRIDWAVE_REGISTER_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_reference {
    GW_REFERENCE_FIRST = 0, /* the first frame that is not flat */
    GW_REFERENCE_PREVIOUS,  /* each frame's predecessor; the steps are added up */
    GW_REFERENCE_MEAN       /* the mean of the aligned frames, placed so that shifts average 0 */
} gw_reference;

/* Reads "first", "previous" or "mean". */
GW_API gw_status gw_reference_parse(const char *name, gw_reference *reference);

typedef struct gw_register_options {
    size_t size;
    /* The 2 or 3 axes along which frames move. Default: all but axis 0. The others, such as
     * colours, share their frame's shift. */
    gw_axes axes;
    gw_reference reference; /* unless an array is given as the reference */
    /* The largest shift sought, or step under GW_REFERENCE_PREVIOUS: one for all axes or one for
     * each. Default: a quarter of each size. An axis of under 5 cells is not shifted. */
    int max_shift_count;
    double max_shift[GW_MAX_SPATIAL_AXES];
} gw_register_options;

/* The shape of the shifts, which is one that gw_shift() takes along the same axes: (frames, a 1 for
 * each axis that shares its frame's shift, the number of axes). The data is not read. */
GW_API gw_status gw_register_shape(const gw_view *frames, const gw_register_options *options,
                                   int *ndim, int64_t shape[GW_MAX_AXES]);

/* `reference` is NULL, or has the shape of one frame. `shifts` has any type and device.
 *
 * A frame is flat if it has no two finite values that differ, in any layer. It gets the preceding
 * frame's shift, or 0, and is never a reference. `flat` is NULL, or has a place on the host for
 * each frame and is told which ones are. The call waits for the device. */
GW_API gw_status gw_register(gw_context *context, const gw_view *frames, const gw_view *reference,
                             const gw_view *shifts, bool *flat, const gw_register_options *options,
                             const gw_call *call);

/* The same for many inputs of the shape, type and device of `like`. Each run brings a reference of
 * the type of `reference_like`, or neither is given. Runs wait for the device, and may allocate. */
typedef struct gw_register_plan gw_register_plan;

GW_API gw_status gw_register_plan_create(gw_context *context, const gw_view *like,
                                         const gw_view *reference_like,
                                         const gw_register_options *options,
                                         gw_register_plan **plan);
GW_API gw_status gw_register_plan_run(gw_register_plan *plan, const gw_view *frames,
                                      const gw_view *reference, const gw_view *shifts, bool *flat,
                                      const gw_call *call);
GW_API void gw_register_plan_destroy(gw_register_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_register_plan_workspace_bytes(const gw_register_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
