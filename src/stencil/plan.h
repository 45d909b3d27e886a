/* The inside of a plan, shared by the files of the stencil's front end. */
#ifndef GW_STENCIL_PLAN_H
#define GW_STENCIL_PLAN_H

#include "runtime/parts.h"
#include "runtime/pieces.h"
#include "runtime/team.h"
#include "stencil/backend.h"

struct gw_stencil_plan {
    gw_context *context;
    gw_view like;
    gw_dtype dtype; /* of the outputs */
    gw_device device;
    gw_axes axes;
    gw_star star; /* its axes are the last of (z, y, x), in the order of `axes` */
    int64_t steps;
    gw_team team; /* zeroed without one */
    gw_buffer between[2], workspace, staged_input, staged_output;
    gw_pieces pieces;
};

/* ---- passes.c ---- */

/* Takes the plan's steps between arrays of any one shape that lie on the job's device. Unless
 * `may_grow`, it makes do with the plan's buffers wherever it can. A `paced` run keeps in step
 * with its GPU, so that the progress it reports is true. */
gw_status gw_stencil_run_passes(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output, bool may_grow, bool paced);

/* Reserves the buffers for such a run. The arrays need no data. */
gw_status gw_stencil_reserve_passes(gw_stencil_plan *plan, const gw_job *job, const gw_view *input,
                                    const gw_view *output);
void gw_stencil_release(gw_stencil_plan *plan);

/* ---- share.c ---- */

/* A run by the plan's team. Only rank 0's output has data. */
gw_status gw_stencil_run_shared(const gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output);

#endif
