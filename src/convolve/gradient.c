/* The kernel's adjoint: the gradient of <A a, b> in the taps. */
#include "convolve/complex.h"

#include <stdlib.h>

/* The array as a stack in which each kernel's layers follow one another. */
static gw_stack stack_by_kernel(const gw_convolve_request *request, const gw_view *array) {
    gw_view turned = *array;
    gw_axes frame = request->frame;
    for (int pass = 0, to = 0; pass < 2; pass++) {
        for (int axis = 0; axis < array->ndim; axis++) {
            if ((int)(request->varying >> axis & 1) == pass)
                continue;
            for (int i = 0; i < frame.count; i++)
                frame.index[i] = request->frame.index[i] == axis ? to : frame.index[i];
            turned.shape[to] = array->shape[axis];
            turned.strides[to++] = array->strides[axis];
        }
    }
    return gw_stack_from_view(&turned, &frame);
}

static gw_status clear(gw_job *job, const gw_view *gradient) {
    const double zero = 0;
    const gw_view cell = gw_view_dense((void *)&zero, GW_FLOAT64, 0, NULL);
    gw_view zeros;
    GW_TRY(gw_view_broadcast("gradient", &cell, gradient->ndim, gradient->shape, &zeros));
    return gw_job_copy(job, &zeros, gradient);
}

static gw_status sum_products(gw_job *job, gw_convolve_plan *plan, const gw_view *arrays[3]);

/* The gradient is the sum of those of the plan's pieces. */
typedef struct accumulation {
    gw_convolve_plan *plan;
    const gw_view *cotangent;
    gw_view part, total; /* float64, on the host */
} accumulation;

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_piecework forward = gw_convolve_piecework(((const accumulation *)operation)->plan);
    forward.place(forward.operation, step, piece);
}

/* The outputs that a piece drops have a cotangent of 0. */
static gw_status add_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    const accumulation *sums = operation;
    gw_convolve_plan *plan = sums->plan;
    const gw_view kept = gw_view_region(sums->cotangent, &piece->kept);
    GW_TRY(gw_buffer_reserve(job, &plan->output_twin, plan->pieces.most_made,
                             gw_element_size(kept.dtype)));
    gw_view made = gw_view_dense(plan->output_twin.data, kept.dtype, kept.ndim, piece->made.shape);
    made.device = job->device;
    gw_region within = piece->kept;
    for (int axis = 0; axis < kept.ndim; axis++)
        within.start[axis] -= piece->made.start[axis];
    const gw_view target = gw_view_region(&made, &within);
    job->call.progress = NULL; /* the pieces report it */
    GW_TRY(clear(job, &made));
    GW_TRY(gw_job_copy(job, &kept, &target));
    GW_TRY(sum_products(job, plan->window, (const gw_view *[]){arrays->input, &made, &sums->part}));
    GW_TRY(gw_device_synchronize(job->device, &job->call));
    for (int64_t i = 0, count = gw_view_count(&sums->total); i < count; i++)
        ((double *)sums->total.data)[i] += ((const double *)sums->part.data)[i];
    return GW_OK;
}

static gw_status sum_pieces(gw_job *job, gw_convolve_plan *plan, const gw_view *arrays[3]) {
    const gw_view *kernel = &plan->kernel;
    const int64_t taps = gw_view_count(kernel);
    double *memory = calloc(taps, 2 * sizeof *memory);
    if (!memory)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld taps", (long long)taps);
    accumulation sums = {plan, arrays[1],
                         gw_view_dense(memory, GW_FLOAT64, kernel->ndim, kernel->shape),
                         gw_view_dense(memory + taps, GW_FLOAT64, kernel->ndim, kernel->shape)};
    gw_piecework work = gw_convolve_piecework(plan);
    work.operation = &sums;
    work.place = place_piece;
    work.run = add_piece;
    plan->window->context = plan->context;
    plan->window->kernel = *kernel; /* which `normalize` needs */
    gw_status status =
        gw_pieces_run(job, &work, &plan->pieces, &(gw_piece_arrays){.input = {*arrays[0]}});
    job->progress_from = job->progress_to;
    if (status == GW_OK)
        status = gw_job_copy(job, &sums.total, arrays[2]);
    free(memory);
    return status;
}

static gw_status sum_products(gw_job *job, gw_convolve_plan *plan, const gw_view *arrays[3]) {
    const gw_convolve_request *request = &plan->request;
    gw_view input, cotangent;
    if (gw_view_count(arrays[0]) == 0)
        return clear(job, arrays[2]);
    if (plan->by_turns)
        return gw_convolve_plan_take_turns(job, plan, GW_TASK_GRADIENT, arrays);
    if (plan->window)
        return sum_pieces(job, plan, arrays);
    GW_TRY(gw_stage_reordered(job, arrays[0], &request->frame, &plan->input_twin, &input));
    if (!plan->gradient.data) /* this run allocates in any case */
        gw_stage_reserve_reordered(job, arrays[1], &request->frame, &plan->output_twin);
    GW_TRY(gw_stage_reordered(job, arrays[1], &request->frame, &plan->output_twin, &cotangent));
    if (request->options.normalize && !request->unread)
        GW_TRY(gw_convolve_plan_fill_bank(job, plan));
    const gw_gradient what = {.input = stack_by_kernel(request, &input),
                              .cotangent = stack_by_kernel(request, &cotangent),
                              .kernels = request->kernels,
                              .normalized = request->options.normalize ? plan->bank.data : NULL,
                              .sums = &plan->gradient,
                              .scratch = &plan->gradient_scratch};
    GW_TRY(plan->backend->gradient(job, &request->problem, &what));
    const gw_view sums = gw_convolve_plan_ordered(plan, plan->gradient.data, job->device);
    job->progress_from = job->progress_to;
    return gw_job_copy(job, &sums, arrays[2]);
}

gw_status gw_convolve_plan_kernel_adjoint(gw_convolve_plan *plan, const gw_view *input,
                                          const gw_view *cotangent, const gw_view *gradient,
                                          const gw_call *call) {
    gw_job job;
    GW_TRY(gw_convolve_plan_check_kernel(plan, "gradient", gradient));
    const gw_convolve_request *request = &plan->request;
    GW_TRY(gw_convolve_plan_check_linear(plan));
    GW_TRY(gw_view_check_like("input", input, &request->like));
    GW_TRY(gw_convolve_plan_check_array(plan, "cotangent", cotangent));
    GW_TRY(gw_view_check_shape("cotangent", cotangent, request->like.ndim, request->output_shape));
    GW_TRY(gw_data_check_output("gradient", gradient, GW_DTYPE_DEFAULT, gradient->ndim,
                                gradient->shape));
    GW_TRY(gw_view_check_apart("gradient", gradient, input));
    GW_TRY(gw_view_check_apart("gradient", gradient, cotangent));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    if (plan->parts)
        return gw_job_end(&job, gw_complex_kernel_adjoint(&job, plan, input, cotangent, gradient));
    return gw_job_end(&job,
                      sum_products(&job, plan, (const gw_view *[]){input, cotangent, gradient}));
}
