/* The inside of a plan, shared by the files of the stencil's front end. */
#ifndef GW_STENCIL_PLAN_H
#define GW_STENCIL_PLAN_H

#include "runtime/gradients.h"
#include "runtime/pieces.h"
#include "runtime/team.h"
#include "stencil/backend.h"

/* The arrays of the input's shape that adjoint.c may reserve. */
enum {
    GW_MOST_CHECKPOINTS = 64,
    GW_GRID_INPUT = 0,
    GW_GRID_BETWEEN = 1,   /* two, in turn */
    GW_GRID_COTANGENT = 3, /* likewise */
    GW_GRID_CHECKPOINT = 5,
    GW_GRIDS = GW_GRID_CHECKPOINT + GW_MOST_CHECKPOINTS
};

struct gw_stencil_plan {
    gw_context *context;
    gw_view like;
    gw_dtype dtype; /* of the outputs */
    gw_device device;
    gw_axes axes;
    gw_star star;  /* its axes are the last of (z, y, x), in the order of `axes` */
    gw_view table; /* the shape of the coefficients */
    bool weighted; /* the star has their values */
    int64_t steps;
    gw_team team; /* zeroed without one */
    gw_buffer between[2], workspace, staged_input, staged_output;
    gw_buffer band, band_scratch, sums, staged_cotangent, staged_table, grids[GW_GRIDS];
    gw_pieces pieces;
};

/* ---- passes.c ---- */

/* Takes the plan's steps between arrays of any one shape that lie on the job's device. Unless
 * `may_grow`, it makes do with the plan's buffers wherever it can. A `paced` run keeps in step
 * with its GPU, so that the progress it reports is true. */
gw_status gw_stencil_run_passes(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output, bool may_grow, bool paced);

/* The same for real arrays, with other steps and another fill than the plan's. */
gw_status gw_stencil_take_steps(gw_stencil_plan *plan, gw_job *job, int64_t steps, double fill,
                                const gw_view *input, const gw_view *output);

/* The places in `axes`, from the one with the largest stride in `view` on. A star is the same
 * stencil in any order of its axes, and the back ends are fastest with the smallest along x. */
void gw_stencil_order_axes(const gw_axes *axes, const gw_view *view, int order[3]);

/* Reserves the buffers for such a run. The arrays need no data. */
gw_status gw_stencil_reserve_passes(gw_stencil_plan *plan, const gw_job *job, const gw_view *input,
                                    const gw_view *output);
void gw_stencil_release(gw_stencil_plan *plan);
size_t gw_stencil_bytes(const gw_stencil_plan *plan);

/* ---- adjoint.c ---- */

/* The plan's steps from an input on the job's GPU, with a `table` of coefficients there. */
gw_status gw_stencil_run_unread(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *table, const gw_view *output);

/* For checked arrays. `table` is on the job's GPU, or NULL if the plan's star has the values. */
gw_status gw_stencil_run_adjoint(gw_stencil_plan *plan, gw_job *job,
                                 const gw_adjoint_arrays *arrays, const gw_view *table);

/* ---- share.c ---- */

/* A run by the plan's team. Only rank 0's output has data. */
gw_status gw_stencil_run_shared(const gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output);

#endif
