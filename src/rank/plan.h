/* The inside of a plan, shared by the files of the rank filters' front end. */
#ifndef GW_RANK_PLAN_H
#define GW_RANK_PLAN_H

#include "gridwave/binary.h"
#include "rank/backend.h"
#include "runtime/pieces.h"

/* A call's arguments, checked and laid along the axes of its stacks. */
typedef struct gw_rank_request {
    gw_view like;
    gw_dtype dtype; /* of the output */
    gw_rank_kind kind;
    int64_t rank, iterations;
    bool omits;
    bool greatest; /* tells the two extremes apart even for a window of one cell */
    gw_axes frame; /* the axes that become (z, y, x) */
    gw_border border;
    gw_footprint window;
    uint8_t *cells;         /* the window's, owned */
    gw_raised_cell *raised; /* owned; NULL for a flat window */
    double first_offset;
} gw_rank_request;

/* Passes from one array to another, of which all but the first merge. */
typedef struct gw_rank_stage {
    int64_t first, end, repeats;
} gw_rank_stage;

struct gw_rank_plan {
    gw_context *context;
    gw_device device;
    gw_rank_request request;
    gw_rank_pass *passes;
    int64_t pass_count, pass_room;
    gw_rank_stage stages[6]; /* an opening's two boxes, an axis at a time */
    int stage_count;
    gw_buffer between, unconverted, workspace, staged_input, staged_output;
    gw_pieces pieces;
    gw_binary_plan *bits[2]; /* in place of passes, one after the other */
};

/* `request->cells` and `raised` are to be freed even after a failure. */
gw_status gw_rank_resolve(gw_context *context, const gw_view *like, gw_rank_kind kind,
                          const gw_window *window, int64_t n, const gw_rank_options *options,
                          const gw_call *call, gw_rank_request *request);

/* Plans the passes over arrays of this shape, and reserves the arrays between them. */
gw_status gw_rank_plan_passes(gw_rank_plan *plan, const gw_job *job, const int64_t *shape);

/* Sets the plan's `bits` and device if the filter is binary morphology, and that fits. */
gw_status gw_rank_plan_bits(gw_rank_plan *plan);
gw_status gw_rank_run_bits(gw_rank_plan *plan, const gw_view *input, const gw_view *output,
                           const gw_call *call);

/* Both arrays lie on the job's device. */
gw_status gw_rank_run_passes(gw_rank_plan *plan, gw_job *job, const gw_view *input,
                             const gw_view *output);

#endif
