/* What the operations that walk from cell to cell share. They take any neighbours along any number
 * of axes, and run on one thread of the host. */
#ifndef GW_REGIONS_WALKS_H
#define GW_REGIONS_WALKS_H

#include "regions/plan.h"

enum {
    GW_WALK_STRETCH = 1 << 16 /* cells between reports of progress */
};

/* A set of an array's faces: bit 2 a is where axis a starts, and the next where it ends. */
typedef uint16_t gw_faces;

typedef struct gw_step {
    int64_t cells; /* to a neighbour, in C order */
    gw_faces barred;
} gw_step;

typedef struct gw_walk {
    int64_t cells;
    gw_faces *faces; /* that each cell lies on */
    gw_step *steps;  /* in the C order of a structure, so the first `earlier` go back */
    int count, earlier;
    void *rest; /* of the workspace */
} gw_walk;

GW_INLINE gw_step gw_step_reversed(gw_step step) {
    const gw_faces starts = 0x5555;
    return (gw_step){-step.cells, (step.barred & starts) << 1 | (step.barred >> 1 & starts)};
}

gw_status gw_walk_begin(const gw_regions_plan *plan, gw_job *job, const gw_call *call);

/* Stages the operands, of which the first gives the shape, with neighbours along `axes`. Leaves
 * `rest_bytes` of workspace. */
gw_status gw_walk_stage(gw_regions_plan *plan, gw_job *job, const gw_axes *axes,
                        gw_operand *operands, int count, int64_t rest_bytes, gw_walk *walk);

/* Labels for any neighbours, in a job from gw_walk_begin(). */
gw_status gw_walk_labels(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *labels, int64_t *count);

#endif
