/* The inside of a plan, and the dense twins of arrays that a back end cannot use as they lie. */
#ifndef GW_REGIONS_PLAN_H
#define GW_REGIONS_PLAN_H

#include "gridwave/regions.h"
#include "regions/backend.h"

enum {
    GW_MOST_OPERANDS = 2 + GW_MEASURES,
    GW_MOST_NEIGHBOURS = 6561 /* 3 to the power of GW_MAX_AXES */
};

struct gw_regions_plan {
    gw_context *context;
    gw_view like;
    gw_axes axes;                /* rising; falling for Fortran order */
    int given_as[GW_MAX_AXES];   /* each one's place in the caller's list */
    double spacing[GW_MAX_AXES]; /* in the order of `axes` */
    int connectivity;            /* 0 if `links` has a bit for each cell of a structure instead */
    bool has_structure, from_corner;
    uint8_t links[(GW_MOST_NEIGHBOURS + 7) / 8];
    gw_buffer workspace, runs, twins[GW_MOST_OPERANDS];
};

typedef struct gw_operand {
    gw_view given; /* zeroed for one that is absent */
    gw_dtype dtype;
    bool written, read_first;
    gw_view dense; /* `given`, or its twin of `dtype` on the job's device */
} gw_operand;

/* Fills in a plan that holds no memory yet. */
gw_status gw_regions_describe(gw_context *context, const gw_view *like,
                              const gw_regions_options *options, gw_regions_plan *plan);

/* If a structure's cells are those of a connectivity along some of its axes, returns that and drops
 * the other `axes`. Otherwise returns 0. */
int gw_connectivity_of(const double *cells, const int64_t *shape, gw_axes *axes);

/* Returns `status`. */
gw_status gw_regions_release(gw_regions_plan *plan, gw_status status);

/* An input like the plan's, and an output of its shape. */
gw_status gw_regions_check(const gw_regions_plan *plan, const gw_view *input, const char *name,
                           const gw_view *output);

/* The device for work that takes so long for each cell on one core, and moves and holds so many
 * bytes for each on a GPU. The second also begins a job there. */
gw_device gw_regions_device(const gw_regions_plan *plan, double cell_seconds, int moved_bytes,
                            int held_bytes);
gw_status gw_regions_begin(const gw_regions_plan *plan, gw_job *job, double cell_seconds,
                           int moved_bytes, int held_bytes, const gw_call *call);

/* An array of the plan's shape with its layers first. */
gw_view gw_layers_first(const gw_regions_plan *plan, const gw_view *view);

/* A non-empty input as an operand, and as a mask that lacks only its data. */
gw_operand gw_mask_operand(const gw_regions_plan *plan, const gw_view *input, gw_mask *mask);

/* Labels as int32 or int64. */
gw_status gw_labels_operand(const gw_view *labels, gw_operand *operand);

/* Reserves the workspace and the twins, or says what all of them would take, and copies in. */
gw_status gw_operands_stage(gw_regions_plan *plan, gw_job *job, gw_operand *operands, int count,
                            int64_t workspace_bytes);
gw_status gw_operands_finish(gw_job *job, const gw_operand *operands, int count);

/* gw_regions_plan_fill_holes() without its checks. The output may be the input. */
gw_status gw_regions_fill(gw_regions_plan *plan, const gw_view *input, const gw_view *output,
                          const gw_call *call);

/* Sets the cells of `output` that are set in `mask`, and joined through it to one that both have.
 */
gw_status gw_regions_flood(gw_regions_plan *plan, gw_job *job, const gw_view *mask,
                           const gw_view *output);

#endif
