/* The seam between the stencil's front end and its back ends. */
#ifndef GW_STENCIL_BACKEND_H
#define GW_STENCIL_BACKEND_H

#include "base/stack.h"
#include "gridwave/stencil.h"
#include "rules/boundary.h"
#include "runtime/job.h"

/* The stencil in the (z, y, x) of its stacks. Both back ends march along z, so a 2D grid comes as
 * (rows, 1, columns). */
typedef struct gw_star {
    int axes; /* 2 or 3 */
    int radius;
    gw_dtype real; /* the type that steps are taken in */
    double centre;
    double along[3][GW_STENCIL_MAX_RADIUS + 1]; /* by distance, from 1 */
    gw_border border;
} gw_star;

/* Cells from `low` up to `high` along an axis are updated. The others keep their values: the shell
 * under the fixed rule, and the fill outside under the constant one. */
typedef struct gw_live {
    int64_t low, high;
} gw_live;

GW_INLINE gw_live gw_star_live(const gw_star *star, int axis, int64_t size) {
    const gw_boundary rule = star->border.rule[axis];
    const int64_t beyond = (int64_t)1 << 40; /* any halo */
    const int64_t shell = rule == GW_BOUNDARY_FIXED      ? star->radius
                          : rule == GW_BOUNDARY_CONSTANT ? 0
                                                         : -beyond;
    const gw_live live = {shell, size - shell};
    return live;
}

/* Whether several steps may be taken on a halo that is loaded once. A symmetric stencil keeps a
 * periodic or mirrored halo true to its rule, but not a clamped one. */
GW_INLINE bool gw_star_can_fuse(const gw_star *star) {
    for (int axis = 0; axis < 3; axis++)
        if (star->border.rule[axis] == GW_BOUNDARY_CLAMP)
            return false;
    return true;
}

typedef struct gw_stencil_backend {
    /* The most steps that one pass over the grid should take. */
    int (*most_steps)(const gw_job *job, const gw_star *star);
    /* `workspace` lasts as long as the plan. */
    gw_status (*pass)(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                      const gw_stack *output, gw_buffer *workspace);
    /* Both are set if a pass writes only the star's own type, and reads only what `reads` accepts.
     */
    gw_status (*convert)(const gw_job *job, const gw_stack *input, const gw_stack *output);
    bool (*reads)(const gw_star *star, int steps, const gw_stack *input);
    /* Rows that start at multiples of this many bytes are the fastest. */
    int alignment;
    /* The best distance between rows of this many bytes. */
    int64_t (*pitch)(int64_t row_bytes);
} gw_stencil_backend;

GW_BEGIN_C

extern const gw_stencil_backend gw_stencil_cpu, gw_stencil_cuda;

GW_END_C

#endif
