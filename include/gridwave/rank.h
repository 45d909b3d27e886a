/* Rank filters and morphology with windows of 1 to 3 axes. Output i is picked from the inputs
 *
 *     a[i - anchor + j], for each cell j of the window
 *
 * except that a dilation mirrors the window, and reads a[i + anchor - j]. Values are compared in
 * their own type, with -0 below +0, so results are exact and the same on every device. */
#ifndef GRIDWAVE_RANK_H
#define GRIDWAVE_RANK_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GW_RANK_MAX_ITERATIONS 1000000

/* `n` is the argument of that name below. */
typedef enum gw_rank_kind {
    GW_RANK_MEDIAN = 0, /* of m values, the one of rank m / 2; `n` is not used */
    GW_RANK_NTH,        /* the value of rank n: 0 is the least, and -1 the greatest */
    GW_RANK_ERODE,      /* the least, n times over */
    GW_RANK_DILATE,     /* the greatest, n times over */
    GW_RANK_OPENING,    /* n erosions, then n dilations */
    GW_RANK_CLOSING,    /* n dilations, then n erosions */
    GW_RANK_TOP_HAT     /* the input less its opening, saturated to 0..the type's maximum */
} gw_rank_kind;

/* A box, or any set of cells. */
typedef struct gw_window {
    /* Of a box. With 0, size[0] serves each of the options' axes, or else the last two. */
    int ndim;
    int64_t size[GW_MAX_SPATIAL_AXES];
    /* In place of a box: an array of any type and device, whose non-zero cells count. */
    const gw_view *cells;
} gw_window;

typedef struct gw_rank_options {
    size_t size;
    gw_axes axes; /* one for each axis of the window, in its order; default: the last ones */
    gw_boundary boundary[GW_MAX_SPATIAL_AXES]; /* default: clamp; applied afresh at each step */
    double fill; /* what lies outside under the constant rule, as the input's type stores it */
    /* The window's cell that lies over the output: no indices for size / 2, or one for each axis.
     */
    int anchor_count;
    int64_t anchor[GW_MAX_SPATIAL_AXES];
    /* Picks among the values that are not NaN, if there are any; not for GW_RANK_NTH. By default a
     * window that holds a NaN gives NaN. */
    bool omit_nan;
    gw_dtype dtype; /* of a plan's outputs; default: its inputs' type */
    /* A window that is not flat, for GW_RANK_NTH with n of 0 or -1: an array of the shape of its
     * cells, which is added to the values under them. Not for 16-bit floats. As in SciPy, an
     * integer or bool wraps around before it is compared, except under the first cell, and after.
     */
    const gw_view *offsets;
} gw_rank_options;

/* The input has any type that is not complex. The output has its shape. */
GW_API gw_status gw_rank_filter(gw_context *context, const gw_view *input, gw_rank_kind kind,
                                const gw_window *window, int64_t n, const gw_view *output,
                                const gw_rank_options *options, const gw_call *call);

/* The arithmetic of morphological gradients, Laplacians and top-hats that do not saturate. */
typedef enum gw_rank_update {
    GW_RANK_ADD = 0,      /* total + term */
    GW_RANK_SUBTRACT,     /* total - term */
    GW_RANK_SUBTRACT_FROM /* term - total */
} gw_rank_update;

/* Updates `total` where it lies. `term` has its shape and type. Integers wrap around, and bools
 * are set where they differ. */
GW_API gw_status gw_rank_accumulate(gw_context *context, const gw_view *term, gw_rank_update update,
                                    const gw_view *total, const gw_call *call);

/* Keeps the window, and up to two arrays of the input's shape for the steps between. */
typedef struct gw_rank_plan gw_rank_plan;

/* `like` has the shape, type and device of the inputs to come; its data may be NULL. A window on a
 * GPU is read on the default stream. */
GW_API gw_status gw_rank_plan_create(gw_context *context, const gw_view *like, gw_rank_kind kind,
                                     const gw_window *window, int64_t n,
                                     const gw_rank_options *options, gw_rank_plan **plan);
GW_API void gw_rank_plan_destroy(gw_rank_plan *plan);

/* The output may hold earlier steps while the run lasts. */
GW_API gw_status gw_rank_plan_run(gw_rank_plan *plan, const gw_view *input, const gw_view *output,
                                  const gw_call *call);

/* The device that computes, and the bytes that the plan now holds there. */
GW_API gw_device gw_rank_plan_device(const gw_rank_plan *plan);
GW_API size_t gw_rank_plan_workspace_bytes(const gw_rank_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
