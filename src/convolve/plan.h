/* The inside of a convolution plan, which deconvolution builds on. */
#ifndef GW_CONVOLVE_PLAN_H
#define GW_CONVOLVE_PLAN_H

#include "convolve/request.h"
#include "runtime/pieces.h"

/* A back end's state for one correlation. */
typedef struct gw_correlator {
    gw_convolve_method method;
    void *state;                     /* NULL until it is made, and for empty arrays */
    bool ranked;                     /* the method was chosen for taps of rank 1 */
    bool stale;                      /* the taps have changed since */
    void *idle[GW_CONVOLVE_FFT + 1]; /* the states of methods that earlier taps took */
} gw_correlator;

typedef struct gw_complex_plan gw_complex_plan;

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

    gw_view kernel; /* the plan's copy of the caller's: on the host, or in the bank */
    gw_buffer kernel_copy, arriving; /* on the host: that, and room for the next */
    gw_buffer bank;                  /* on the device: the taps as gw_bank has them */
    gw_buffer gradient, gradient_scratch;
    bool recorded; /* a graph replaces the taps whenever it runs, so none count as in place */
    bool by_turns; /* several kernels go one at a time through `each` */
    gw_convolve_plan *each;
    gw_complex_plan *parts; /* if anything is complex (complex.h) */

    gw_convolve_plan *steps[GW_MAX_SPATIAL_AXES]; /* if the request is `in_steps` */
    gw_buffer between;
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

/* Valid, and complex only if the plan is. */
gw_status gw_convolve_plan_check_array(const gw_convolve_plan *plan, const char *name,
                                       const gw_view *view);
gw_status gw_convolve_plan_check_kernel(const gw_convolve_plan *plan, const char *name,
                                        const gw_view *kernel);
gw_status gw_convolve_plan_check_linear(const gw_convolve_plan *plan);

/* Copies the kernel that the plan was opened with. */
gw_status gw_convolve_plan_take_kernel(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel);

/* Brings the copy to the bank, unless it lies there. */
gw_status gw_convolve_plan_fill_bank(gw_job *job, gw_convolve_plan *plan);

/* float64 values in the order of a bank's, as an array with the kernel's axes. */
gw_view gw_convolve_plan_ordered(const gw_convolve_plan *plan, void *data, gw_device device);

/* Replaces the caller's mask by a copy on that device. Broadcast axes are not expanded. */
gw_status gw_convolve_plan_keep_mask(gw_job *job, gw_convolve_plan *plan, gw_device device);

void gw_convolve_plan_drop_correlators(gw_convolve_plan *plan);

typedef enum gw_convolve_task {
    GW_TASK_FORWARD,
    GW_TASK_ADJOINT,
    GW_TASK_GRADIENT
} gw_convolve_task;

/* Sets `by_turns`; makes `each`; and runs it. `arrays` are those of the task's public function. */
gw_status gw_convolve_plan_choose_turns(gw_job *job, gw_convolve_plan *plan);
gw_status gw_convolve_plan_prepare_turns(gw_job *job, gw_convolve_plan *plan);
gw_status gw_convolve_plan_take_turns(gw_job *job, gw_convolve_plan *plan, gw_convolve_task task,
                                      const gw_view *arrays[3]);

/* Sets `device` and `backend`, for work of this many `runs`. */
gw_status gw_convolve_plan_choose_device(gw_convolve_plan *plan, int64_t runs);

/* The method that the forward correlation will try first. */
gw_convolve_method gw_convolve_plan_choose(const gw_job *job, const gw_convolve_plan *plan);

/* These need arrays that are not empty. `always_fold` keeps room for a fold without margins. */
gw_status gw_convolve_plan_prepare(gw_job *job, gw_convolve_plan *plan);
gw_status gw_convolve_plan_prepare_adjoint(gw_job *job, gw_convolve_plan *plan, bool always_fold);

/* Sets up the plan's pieces if its arrays call for any, and runs them. `kernel` is the caller's. */
gw_status gw_convolve_plan_cut(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel);
gw_status gw_convolve_plan_run_pieces(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                      const gw_view *output);

gw_piecework gw_convolve_piecework(gw_convolve_plan *plan);
gw_status gw_convolve_plan_needs_pieces(gw_job *job, gw_convolve_plan *plan, bool *needed);

/* The correlation of stacks on the job's device, prepared first if need be. */
gw_status gw_convolve_plan_forward(gw_job *job, gw_convolve_plan *plan,
                                   const gw_correlation_arrays *arrays);

/* The same for views there, by steps if need be. `mask` may be NULL. */
gw_status gw_convolve_plan_filter(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                  const gw_view *mask, const gw_view *output);

gw_status gw_stepwise_prepare(gw_job *job, gw_convolve_plan *plan);
gw_status gw_stepwise_run(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                          const gw_view *output);

/* The adjoint of stacks on the job's device. `update` is that of gw_fold, or NULL. */
gw_status gw_convolve_plan_gather(gw_job *job, gw_convolve_plan *plan, const gw_stack *input,
                                  const gw_stack *output, const gw_update *update);

#endif
