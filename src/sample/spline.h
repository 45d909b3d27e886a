/* The prefilter of a B-spline, which turns cells into the spline's coefficients. */
#ifndef GW_SAMPLE_SPLINE_H
#define GW_SAMPLE_SPLINE_H

#include "gridwave/smooth.h"
#include "sample/backend.h"

/* From this many layers along the last axis, a GPU keeps their coefficients interleaved. */
enum {
    GW_INTERLEAVED_LAYERS = 24
};

/* Starts zeroed. It filters a batch of layers at a time, which bounds its memory. */
typedef struct gw_prefilter {
    bool keeps;   /* set by a texture: all layers are one batch, filtered once */
    bool current; /* the coefficients are those of the kept layers */
    gw_convolve_plan *plan;
    gw_view like, batch; /* the shapes of the whole input and of one batch */
    int batch_axis;
    gw_view made;   /* a batch's coefficients, with the input's order of axes */
    gw_stack stack; /* the part of them that is sampled */
    int margin[3];
    gw_buffer coefficients;
    gw_warp_plan *padding; /* from a batch to `padded`, which is filtered in its place; or NULL */
    gw_view padded;
    gw_buffer padded_cells;
} gw_prefilter;

/* The cells each way whose share in a coefficient is above the rounding of `real`. */
int gw_prefilter_reach(gw_interpolant filter, gw_dtype real);

/* The memory that it takes for each cell of a batch. */
int gw_prefilter_cell_bytes(const gw_sampling *work, gw_dtype real);

/* The rule that SciPy filters under, once it has padded an input by `rule`. */
static inline gw_boundary gw_rule_after_padding(gw_boundary rule) {
    return rule == GW_BOUNDARY_CLAMP      ? GW_BOUNDARY_SYMMETRIC
           : rule == GW_BOUNDARY_CONSTANT ? GW_BOUNDARY_REFLECT101
                                          : rule;
}

/* For inputs like `like`, on the job's device, and arithmetic in `real`. Does nothing if it is
 * ready for those. */
gw_status gw_prefilter_prepare(const gw_job *job, gw_prefilter *prefilter, const gw_view *like,
                               const gw_axes *axes, const gw_sampling *work, gw_dtype real);

int64_t gw_prefilter_batches(const gw_prefilter *prefilter);

/* Filters the nth batch of `input`, and narrows `work` from the whole to that batch. */
gw_status gw_prefilter_run(const gw_job *job, gw_prefilter *prefilter, const gw_view *input,
                           int64_t nth, gw_sampling *work);

size_t gw_prefilter_bytes(const gw_prefilter *prefilter);
void gw_prefilter_release(gw_prefilter *prefilter);

#endif
