/* The inside of a convolution plan, which deconvolution builds on. */
#ifndef GW_CONVOLVE_PLAN_H
#define GW_CONVOLVE_PLAN_H

#include "convolve/request.h"
#include "runtime/pieces.h"

/* A back end's state for one correlation. */
typedef struct gw_correlator {
    gw_convolve_method method;
    void *state; /* NULL until it is made, and for empty arrays */
} gw_correlator;

struct gw_convolve_plan {
    gw_context *context;
    gw_convolve_request request;
    gw_device device;
    const gw_convolve_backend *backend;
    gw_correlator forward, adjoint;
    gw_fold_axis fold[3];
    gw_view mask;     /* with the inputs' shape */
    gw_buffer padded; /* the adjoint before its fold */
    gw_buffer mask_copy, mask_twin, input_twin, output_twin;
    gw_pieces pieces;
    gw_convolve_plan *window; /* for one piece, if there are pieces */
};

/* gw_convolve_plan_create() and gw_convolve(). `factors` is that of the request. */
gw_status gw_convolve_plan_make(gw_context *context, const gw_view *like, const gw_view *kernel,
                                const gw_factors *factors, const gw_convolve_options *options,
                                gw_convolve_plan **plan);
gw_status gw_convolve_once(gw_context *context, const gw_view *input, const gw_view *kernel,
                           const gw_factors *factors, const gw_view *output,
                           const gw_convolve_options *options, bool correlate, const gw_call *call);

/* Resolves plan->request, and chooses the device for `runs` correlations per transfer. Whatever the
 * outcome, gw_convolve_plan_release() must follow. */
gw_status gw_convolve_plan_open(gw_convolve_plan *plan, const gw_view *kernel, int64_t runs,
                                const gw_call *call);
void gw_convolve_plan_release(gw_convolve_plan *plan);

/* Whether the arrays have the shapes and types that the plan was made for. */
gw_status gw_convolve_plan_check(const gw_convolve_plan *plan, const gw_view *input,
                                 const gw_view *output);

/* These need arrays that are not empty. `always_fold` keeps room for a fold without margins. */
gw_status gw_convolve_plan_prepare(gw_job *job, gw_convolve_plan *plan);
gw_status gw_convolve_plan_prepare_adjoint(gw_job *job, gw_convolve_plan *plan, bool always_fold);

/* Sets up the plan's pieces if its arrays call for any, and runs them. `kernel` is the caller's. */
gw_status gw_convolve_plan_cut(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel);
gw_status gw_convolve_plan_run_pieces(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                      const gw_view *output);

/* The adjoint of stacks on the job's device. `coverage` is that of gw_fold. */
gw_status gw_convolve_plan_gather(gw_job *job, gw_convolve_plan *plan, const gw_stack *input,
                                  const gw_stack *output, const void *coverage);

#endif
