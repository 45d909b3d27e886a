/* Convolution plans: making them, checking and staging their arrays, and the public calls. */
#include "convolve/plan.h"

#include "convolve/cells.h"
#include "convolve/complex.h"
#include "runtime/gradients.h"

#include <stdlib.h>

static bool is_empty(const gw_convolve_plan *plan) {
    return gw_view_count(&plan->request.like) == 0;
}

/* ---- Setting up ---- */

gw_status gw_convolve_plan_open(gw_convolve_plan *plan, const gw_view *kernel, int64_t runs,
                                const gw_call *call) {
    gw_convolve_request *request = &plan->request;
    const gw_context *context = plan->context;
    GW_REQUIRE(context);
    GW_TRY(gw_request_resolve(plan->context, kernel, call, request));
    plan->kernel = gw_view_dense(NULL, GW_FLOAT64, kernel->ndim, kernel->shape);
    if (request->options.mask)
        GW_TRY(gw_view_broadcast("mask", request->options.mask, request->like.ndim,
                                 request->like.shape, &plan->mask));
    request->options.mask = NULL; /* the caller's view need not outlive this call */
    plan->forward.method = request->options.method ? request->options.method : GW_CONVOLVE_DIRECT;
    return gw_convolve_plan_choose_device(plan, runs);
}

/* The addresses of a plan's buffers on its device. */
#define BUFFERS_OF(plan)                                                                           \
    {                                                                                              \
        &(plan)->padded, &(plan)->mask_copy, &(plan)->mask_twin, &(plan)->input_twin,              \
            &(plan)->output_twin, &(plan)->bank, &(plan)->gradient, &(plan)->gradient_scratch,     \
            &(plan)->between                                                                       \
    }

void gw_convolve_plan_release(gw_convolve_plan *plan) {
    gw_buffer *buffers[] = BUFFERS_OF(plan);
    gw_convolve_plan_drop_correlators(plan);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    gw_buffer_release(&plan->kernel_copy);
    gw_buffer_release(&plan->arriving);
    gw_convolve_plan_destroy(plan->each);
    for (int i = 0; i < GW_COUNT_OF(plan->steps); i++)
        gw_convolve_plan_destroy(plan->steps[i]);
    gw_complex_destroy(plan->parts);
    gw_pieces_release(&plan->pieces);
    gw_convolve_plan_destroy(plan->window);
    free(plan->request.taps);
}

gw_status gw_convolve_plan_check_linear(const gw_convolve_plan *plan) {
    const gw_convolve_request *request = &plan->request;
    if (request->options.nan != GW_NAN_PROPAGATE || request->problem.weighting.masked)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the adjoint needs a plan without a mask and with nan=propagate");
    return GW_OK;
}

gw_status gw_convolve_plan_keep_mask(gw_job *job, gw_convolve_plan *plan, gw_device device) {
    const gw_view *like = &plan->request.like;
    gw_view once = plan->mask;
    for (int axis = 0; axis < once.ndim; axis++)
        if (once.strides[axis] == 0)
            once.shape[axis] = 1;
    gw_job keeper = *job;
    keeper.device = device;
    GW_TRY(gw_buffer_reserve(&keeper, &plan->mask_copy, gw_view_count(&once),
                             gw_element_size(once.dtype)));
    gw_view copy = gw_view_dense(plan->mask_copy.data, once.dtype, once.ndim, once.shape);
    copy.device = keeper.device;
    GW_TRY(gw_job_copy(job, &once, &copy));
    return gw_view_broadcast("mask", &copy, like->ndim, like->shape, &plan->mask);
}

/* Decides how the work is divided. A plan for one call copies only a kernel that it has not read.
 */
static gw_status divide(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel, bool once) {
    GW_TRY(gw_convolve_plan_choose_turns(job, plan));
    if (plan->request.unread || !(once || plan->request.factors))
        GW_TRY(gw_convolve_plan_take_kernel(job, plan, kernel));
    return plan->request.unread || is_empty(plan) ? GW_OK : gw_convolve_plan_cut(job, plan, kernel);
}

static gw_status prepare_for_reuse(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    GW_TRY(divide(job, plan, kernel, false));
    if (is_empty(plan))
        return GW_OK;
    const bool divided =
        plan->window || plan->by_turns; /* the mask then goes to the device so too */
    if (plan->request.problem.weighting.masked)
        GW_TRY(gw_convolve_plan_keep_mask(job, plan,
                                          divided ? plan->request.like.device : job->device));
    if (plan->by_turns)
        return gw_convolve_plan_prepare_turns(job, plan);
    if (!plan->window)
        GW_TRY(gw_convolve_plan_prepare(job, plan));
    gw_stage_reserve_reordered(job, &plan->request.like, &plan->request.frame, &plan->input_twin);
    if (plan->request.options.adjoint)
        GW_TRY(gw_convolve_plan_prepare_adjoint(job, plan, false));
    return gw_device_synchronize(job->device, &job->call); /* runs may come on any stream */
}

static gw_status start_plan(gw_context *context, const gw_view *like,
                            const gw_convolve_options *options, gw_convolve_plan *plan) {
    GW_TRY(gw_data_check_form("input", like));
    plan->context = context;
    plan->request.like = *like;
    plan->request.kernel_name = "kernel";
    return gw_options_read("options", options, &plan->request.options, sizeof *options);
}

static gw_status build_plan(gw_convolve_plan *plan, const gw_view *kernel) {
    gw_job job;
    if (gw_complex_is_needed(plan, kernel))
        return gw_complex_build(plan, kernel, NULL);
    GW_TRY(gw_convolve_plan_open(plan, kernel, 1, NULL));
    if (plan->request.options.adjoint)
        GW_TRY(gw_convolve_plan_check_linear(plan));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, NULL));
    return gw_job_end(&job, prepare_for_reuse(&job, plan, kernel));
}

gw_status gw_convolve_plan_make(gw_context *context, const gw_view *like, const gw_view *kernel,
                                const gw_factors *factors, const gw_convolve_options *options,
                                gw_convolve_plan **plan) {
    GW_REQUIRE(plan);
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    (*plan)->request.factors = factors;
    gw_status status = start_plan(context, like, options, *plan);
    if (status == GW_OK)
        status = build_plan(*plan, kernel);
    if (status != GW_OK) {
        gw_convolve_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

gw_status gw_convolve_plan_create(gw_context *context, const gw_view *like, const gw_view *kernel,
                                  const gw_convolve_options *options, gw_convolve_plan **plan) {
    return gw_convolve_plan_make(context, like, kernel, NULL, options, plan);
}

void gw_convolve_plan_destroy(gw_convolve_plan *plan) {
    if (plan)
        gw_convolve_plan_release(plan);
    free(plan);
}

gw_convolve_method gw_convolve_plan_method(const gw_convolve_plan *plan) {
    const gw_convolve_plan *part = plan->parts  ? plan->parts->usual.of[0][0]
                                   : plan->each ? plan->each
                                                : plan->window;
    return part ? gw_convolve_plan_method(part) : plan->forward.method;
}

gw_device gw_convolve_plan_device(const gw_convolve_plan *plan) {
    return plan->each ? plan->each->device : plan->device;
}

static size_t correlator_bytes(const gw_convolve_plan *plan, const gw_correlator *correlator) {
    size_t bytes = correlator->state ? plan->backend->workspace_bytes(correlator->state) : 0;
    for (int i = 0; i < GW_COUNT_OF(correlator->idle); i++)
        bytes += correlator->idle[i] ? plan->backend->workspace_bytes(correlator->idle[i]) : 0;
    return bytes;
}

size_t gw_convolve_plan_workspace_bytes(const gw_convolve_plan *plan) {
    const gw_buffer *buffers[] = BUFFERS_OF(plan);
    size_t bytes = gw_pieces_bytes(&plan->pieces) + gw_complex_workspace_bytes(plan->parts) +
                   correlator_bytes(plan, &plan->forward) + correlator_bytes(plan, &plan->adjoint);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        bytes += buffers[i]->bytes;
    if (plan->device.kind == GW_DEVICE_CPU)
        bytes += plan->kernel_copy.bytes + plan->arriving.bytes;
    if (plan->window)
        bytes += gw_convolve_plan_workspace_bytes(plan->window);
    if (plan->each)
        bytes += gw_convolve_plan_workspace_bytes(plan->each);
    for (int i = 0; i < GW_COUNT_OF(plan->steps) && plan->steps[i]; i++)
        bytes += gw_convolve_plan_workspace_bytes(plan->steps[i]);
    return bytes;
}

/* ---- Running ---- */

gw_status gw_convolve_plan_filter(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                  const gw_view *mask, const gw_view *output) {
    const gw_axes *frame = &plan->request.frame;
    if (plan->request.in_steps)
        return gw_stepwise_run(job, plan, input, output);
    gw_correlation_arrays arrays = {.input = gw_stack_from_view(input, frame),
                                    .output = gw_stack_from_view(output, frame)};
    arrays.output.nudge = plan->request.problem.nudge;
    if (mask)
        arrays.mask = gw_stack_from_view(mask, frame);
    return gw_convolve_plan_forward(job, plan, &arrays);
}

/* The arrays lie on the job's device. */
typedef gw_status staged_operation(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                   const gw_view *output);

/* A plan made for one call borrows the caller's mask. */
static gw_status forward(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                         const gw_view *output) {
    const bool masked = plan->request.problem.weighting.masked;
    gw_view mask;
    if (masked)
        GW_TRY(gw_stage_input(job, &plan->mask, &plan->mask_twin, &mask));
    return gw_convolve_plan_filter(job, plan, input, masked ? &mask : NULL, output);
}

static gw_status backward(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                          const gw_view *output) {
    const gw_stack from = gw_stack_from_view(input, &plan->request.frame);
    const gw_stack to = gw_stack_from_view(output, &plan->request.frame);
    GW_TRY(gw_convolve_plan_prepare_adjoint(job, plan, false));
    return gw_convolve_plan_gather(job, plan, &from, &to, NULL);
}

static gw_status run_staged(gw_job *job, gw_convolve_plan *plan, staged_operation *operation,
                            const gw_view *input, const gw_view *output) {
    const gw_axes *frame = &plan->request.frame;
    gw_view staged_input, staged_output;
    if (plan->parts)
        return gw_complex_apply(job, plan, operation == backward, input, output);
    if (plan->by_turns)
        return gw_convolve_plan_take_turns(job, plan,
                                           operation == forward ? GW_TASK_FORWARD : GW_TASK_ADJOINT,
                                           (const gw_view *[]){input, output, NULL});
    if (plan->window && operation == forward)
        return gw_convolve_plan_run_pieces(job, plan, input, output);
    if (!plan->forward.state && !plan->steps[0]) /* made for this call alone */
        gw_stage_reserve_reordered(job, input, frame, &plan->input_twin);
    if (operation == backward && !plan->adjoint.state) { /* this run allocates in any case */
        gw_stage_reserve_reordered(job, input, frame, &plan->input_twin);
        gw_stage_reserve_reordered(job, output, frame, &plan->output_twin);
    }
    GW_TRY(gw_stage_reordered(job, input, frame, &plan->input_twin, &staged_input));
    GW_TRY(operation == backward
               ? gw_stage_gradient(job, output, frame, &plan->output_twin, &staged_output)
               : gw_stage_output(job, output, &plan->output_twin, &staged_output));
    GW_TRY(operation(job, plan, &staged_input, &staged_output));
    return gw_stage_finish_gradient(job, &staged_output, output);
}

static gw_status apply(gw_convolve_plan *plan, staged_operation *operation, const gw_view *input,
                       const gw_view *output, const gw_call *call) {
    gw_job job;
    GW_TRY(gw_view_check_apart("output", output, input));
    if (plan->request.problem.weighting.masked)
        GW_TRY(gw_view_check_apart("output", output, &plan->mask));
    if (is_empty(plan))
        return GW_OK;
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run_staged(&job, plan, operation, input, output));
}

gw_status gw_convolve_plan_check_array(const gw_convolve_plan *plan, const char *name,
                                       const gw_view *view) {
    return plan->parts ? gw_data_check(name, view) : gw_view_check(name, view);
}

gw_status gw_convolve_plan_check(const gw_convolve_plan *plan, const gw_view *input,
                                 const gw_view *output) {
    const gw_convolve_request *request = &plan->request;
    GW_TRY(gw_view_check_like("input", input, &request->like));
    GW_TRY(gw_data_check_output("output", output, input->dtype, request->like.ndim,
                                request->output_shape));
    if (output->dtype != request->options.dtype)
        return GW_FAIL(GW_ERROR_TYPE, "output is %s; the plan's dtype is %s",
                       gw_dtype_name(output->dtype), gw_dtype_name(request->options.dtype));
    return GW_OK;
}

gw_status gw_convolve_plan_run(gw_convolve_plan *plan, const gw_view *input, const gw_view *output,
                               const gw_call *call) {
    GW_REQUIRE(plan);
    GW_TRY(gw_convolve_plan_check(plan, input, output));
    return apply(plan, forward, input, output, call);
}

gw_status gw_convolve_plan_run_masked(gw_convolve_plan *plan, const gw_view *input,
                                      const gw_view *mask, const gw_view *output,
                                      const gw_call *call) {
    GW_REQUIRE(plan);
    const gw_view kept = plan->mask, *like = &plan->request.like;
    GW_TRY(gw_view_check("mask", mask));
    if (mask->dtype != kept.dtype)
        return GW_FAIL(GW_ERROR_TYPE, "mask is %s; the plan's is %s", gw_dtype_name(mask->dtype),
                       kept.dtype ? gw_dtype_name(kept.dtype) : "none");
    GW_TRY(gw_view_broadcast("mask", mask, like->ndim, like->shape, &plan->mask));
    const gw_status status = gw_convolve_plan_run(plan, input, output, call);
    plan->mask = kept;
    return status;
}

gw_status gw_convolve_plan_adjoint(gw_convolve_plan *plan, const gw_view *input,
                                   const gw_view *output, const gw_call *call) {
    GW_REQUIRE(plan);
    const gw_convolve_request *request = &plan->request;
    GW_TRY(gw_convolve_plan_check_linear(plan));
    GW_TRY(gw_convolve_plan_check_array(plan, "input", input));
    GW_TRY(gw_view_check_shape("input", input, request->like.ndim, request->output_shape));
    GW_TRY(gw_convolve_plan_check_array(plan, "output", output));
    GW_TRY(gw_data_check_output("output", output, input->dtype, request->like.ndim,
                                request->like.shape));
    return apply(plan, backward, input, output, call);
}

/* ---- One call ---- */

static gw_status cut_and_run(gw_convolve_plan *plan, const gw_view *input, const gw_view *kernel,
                             const gw_view *output, const gw_call *call) {
    gw_job job;
    if (gw_complex_is_needed(plan, kernel)) {
        GW_TRY(gw_complex_build(plan, kernel, call));
        return gw_convolve_plan_run(plan, input, output, call);
    }
    GW_TRY(gw_convolve_plan_open(plan, kernel, 1, call));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    GW_TRY(gw_job_end(&job, divide(&job, plan, kernel, true)));
    return gw_convolve_plan_run(plan, input, output, call);
}

gw_status gw_convolve_once(gw_context *context, const gw_view *input, const gw_view *kernel,
                           const gw_factors *factors, const gw_view *output,
                           const gw_convolve_options *options, bool correlate,
                           const gw_call *call) {
    gw_convolve_plan plan = {.request.factors = factors};
    gw_convolve_options *full = &plan.request.options;
    GW_TRY(start_plan(context, input, options, &plan));
    GW_TRY(gw_data_check_form("output", output));
    full->correlate |= correlate;
    full->dtype = full->dtype ? full->dtype : output->dtype;
    const gw_status status = cut_and_run(&plan, input, kernel, output, call);
    gw_convolve_plan_release(&plan);
    return status;
}

gw_status gw_convolve(gw_context *context, const gw_view *input, const gw_view *kernel,
                      const gw_view *output, const gw_convolve_options *options,
                      const gw_call *call) {
    return gw_convolve_once(context, input, kernel, NULL, output, options, false, call);
}

gw_status gw_correlate(gw_context *context, const gw_view *input, const gw_view *kernel,
                       const gw_view *output, const gw_convolve_options *options,
                       const gw_call *call) {
    return gw_convolve_once(context, input, kernel, NULL, output, options, true, call);
}
