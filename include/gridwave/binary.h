/* Morphology of masks, which are held as bits from the first step to the last.
 *
 * An input of any real type is a mask: a cell other than 0 is set. An erosion sets output i if
 *
 *     a[i - anchor + j], for each non-zero cell j of the structure
 *
 * are all set, and a dilation if any of a[i + anchor - j] is. */
#ifndef GRIDWAVE_BINARY_H
#define GRIDWAVE_BINARY_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In place of a number of iterations: until a step changes nothing. That waits for the GPU, and
 * may never end if the structure lacks its anchor's cell. */
#define GW_UNTIL_STABLE (-1)

typedef enum gw_binary_kind {
    GW_BINARY_ERODE = 0,
    GW_BINARY_DILATE,
    GW_BINARY_OPENING,     /* the erosions, then as many dilations */
    GW_BINARY_CLOSING,     /* the dilations, then as many erosions */
    GW_BINARY_HIT_OR_MISS, /* an erosion that also wants 0 under each cell of `misses` */
    GW_BINARY_FILL_HOLES   /* sets all but the zeros that dilations of the outside reach */
} gw_binary_kind;

/* An array of any type and device, with an axis for each of the options' axes. */
typedef struct gw_structure {
    const gw_view *cells;
    /* The cell that lies over the output, from the middle one at size / 2. */
    int64_t shift[GW_MAX_AXES];
} gw_structure;

typedef struct gw_binary_options {
    size_t size;
    gw_axes axes;        /* rising, and any number of them; default: the last ones */
    bool border;         /* what lies outside; not used in filling holes */
    bool masked;         /* of a plan: each run is given a mask */
    gw_structure misses; /* for GW_BINARY_HIT_OR_MISS */
} gw_binary_options;

/* `iterations` is not used by the last two kinds, which take no mask either. Otherwise `mask` is
 * NULL, or has the input's shape, and only its non-zero cells may change. The output has any real
 * type, and may be the input. */
GW_API gw_status gw_binary(gw_context *context, const gw_view *input, gw_binary_kind kind,
                           const gw_structure *structure, int64_t iterations, const gw_view *mask,
                           const gw_view *output, const gw_binary_options *options,
                           const gw_call *call);

/* Keeps a few bits for each cell. With all arrays in C order on the GPU, a run allocates only when
 * it first works until stable. */
typedef struct gw_binary_plan gw_binary_plan;

/* The data of `like` may be NULL. A structure on a GPU is read on the default stream. */
GW_API gw_status gw_binary_plan_create(gw_context *context, const gw_view *like,
                                       gw_binary_kind kind, const gw_structure *structure,
                                       int64_t iterations, const gw_binary_options *options,
                                       gw_binary_plan **plan);
GW_API void gw_binary_plan_destroy(gw_binary_plan *plan);
GW_API gw_status gw_binary_plan_run(gw_binary_plan *plan, const gw_view *input, const gw_view *mask,
                                    const gw_view *output, const gw_call *call);

/* The device that computes, and the bytes that the plan now holds. */
GW_API gw_device gw_binary_plan_device(const gw_binary_plan *plan);
GW_API size_t gw_binary_plan_workspace_bytes(const gw_binary_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
