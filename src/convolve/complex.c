/* With a kernel p + iq, a real input x gives p * x and q * x as the two parts of the output. A
 * complex one gives p * x + i (q * x), where each product takes both parts of x at once. */
#include "convolve/complex.h"

#include "convolve/complex_steps.h"

bool gw_complex_needs_scratch(const gw_convolve_plan *plan) {
    const gw_complex_plan *own = plan->parts;
    return own->joins_holes ||
           (own->complex_kernel && gw_dtype_is_complex(plan->request.like.dtype));
}

static gw_status lay_out(const gw_job *job, gw_buffer *buffer, gw_dtype dtype, const gw_view *form,
                         gw_view *view) {
    GW_TRY(gw_buffer_reserve(job, buffer, gw_view_count(form), gw_element_size(dtype)));
    *view = gw_view_dense(buffer->data, dtype, form->ndim, form->shape);
    view->device = job->device;
    return GW_OK;
}

typedef struct run {
    gw_convolve_plan *plan;
    const gw_real_plans *reals;
    bool adjoint;
    const gw_view *mask; /* or NULL */
    int kernel_part;
} run;

static int report(void *data, double done) {
    const gw_job *job = data;
    return job->call.progress(job->call.progress_data,
                              job->progress_from + done * (job->progress_to - job->progress_from));
}

static gw_convolve_plan *plan_for(const gw_real_plans *reals, int kernel_part, gw_part part) {
    gw_convolve_plan *const *plans = reals->of[kernel_part];
    return plans[part == GW_IMAGINARY_PART && plans[1]];
}

static gw_status run_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                          const gw_view *output) {
    const run *work = operation;
    gw_convolve_plan *real = plan_for(work->reals, work->kernel_part, part);
    const gw_call call = {sizeof call, job->call.stream, job->call.progress ? report : NULL, job};
    if (work->adjoint)
        return gw_convolve_plan_adjoint(real, input, output, &call);
    if (!work->mask)
        return gw_convolve_plan_run(real, input, output, &call);
    const gw_view mask = gw_view_part(work->mask, part);
    return gw_convolve_plan_run_masked(real, input, &mask, output, &call);
}

/* Applies one part of the kernel, in that part's share of the progress. */
static gw_status run_real(const gw_job *whole, run work, int kernel_part, const gw_view *input,
                          const gw_view *output) {
    const gw_complex_plan *own = work.plan->parts;
    const double share = (whole->progress_to - whole->progress_from) / (1 + own->complex_kernel);
    gw_job job = *whole;
    job.progress_from += kernel_part * share;
    job.progress_to = job.progress_from + share;
    work.kernel_part = kernel_part;
    /* The real plans have their own fills; this one only keeps the parts apart where they do. */
    return gw_run_parts(&job, run_part, &work, input, output,
                        work.reals->first_part != GW_BOTH_PARTS);
}

static gw_status take_step(const gw_job *whole, gw_complex_rule rule, const gw_view *z,
                           const gw_view *w) {
    const gw_complex_step step = {rule, z->dtype, gw_view_count(z), z->data, w->data};
    gw_job job = *whole;
    job.call.progress = NULL;
    return GW_BACKEND(job.device, gw_complex_step)(&job, &step);
}

static bool is_plain(const gw_view *view) {
    return !view->swapped && gw_view_is_dense(view) && gw_view_is_aligned(view);
}

static gw_status multiply(gw_job *job, run work, const gw_view *input, const gw_view *output) {
    gw_complex_plan *own = work.plan->parts;
    gw_view sums[2] = {*output};
    for (int part = 0; part < 2; part++) {
        if (part == 1 || !is_plain(output))
            GW_TRY(lay_out(job, &own->sums[part], output->dtype, output, &sums[part]));
        GW_TRY(run_real(job, work, part, input, &sums[part]));
    }
    GW_TRY(take_step(job, work.adjoint ? GW_SUBTRACT_TURNED : GW_ADD_TURNED, &sums[0], &sums[1]));
    job->progress_from = job->progress_to;
    return is_plain(output) ? GW_OK : gw_job_copy(job, &sums[0], output);
}

/* For arrays on the job's device. */
static gw_status run_with_scratch(gw_job *job, run work, const gw_view *input,
                                  const gw_view *output) {
    gw_complex_plan *own = work.plan->parts;
    const bool real = !gw_dtype_is_complex(input->dtype);
    gw_view source = *input;
    if (real || own->joins_holes) {
        gw_job quiet = *job;
        quiet.call.progress = NULL;
        GW_TRY(lay_out(job, &own->input, gw_complex_result(input->dtype), input, &source));
        if (real || !is_plain(input))
            GW_TRY(gw_job_copy(&quiet, input, &source));
        if (own->joins_holes)
            GW_TRY(take_step(job, GW_JOIN_HOLES, &source, is_plain(input) ? input : &source));
    }
    return own->complex_kernel ? multiply(job, work, &source, output)
                               : run_real(job, work, 0, &source, output);
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    gw_convolve_plan *plan = operation;
    const run work = {plan, &plan->parts->usual,
                      .mask = arrays->input[1].data ? &arrays->input[1] : NULL};
    (void)piece;
    return run_with_scratch(job, work, arrays->input, arrays->output);
}

gw_piecework gw_complex_piecework(gw_convolve_plan *plan) {
    gw_piecework work = gw_convolve_piecework(plan);
    work.scratch_bytes = 4 * work.scratch_bytes + gw_element_size(GW_COMPLEX128);
    work.run = run_piece;
    return work;
}

static gw_status run_staged(gw_job *job, run work, const gw_view *input, const gw_view *output) {
    gw_convolve_plan *plan = work.plan;
    gw_view from, to;
    if (plan->pieces.count && !work.adjoint) {
        const gw_piecework pieces = gw_complex_piecework(plan);
        return gw_pieces_run(
            job, &pieces, &plan->pieces,
            &(gw_piece_arrays){.input = {*input, plan->mask}, .output = {*output}});
    }
    if (plan->pieces.count) {
        work.reals = &plan->parts->whole;
        GW_TRY(gw_complex_prepare_whole(job, plan));
    }
    GW_TRY(gw_stage_input(job, input, &plan->input_twin, &from));
    GW_TRY(gw_stage_output(job, output, &plan->output_twin, &to));
    GW_TRY(run_with_scratch(job, work, &from, &to));
    return gw_stage_finish(job, &to, output);
}

gw_status gw_complex_apply(gw_job *job, gw_convolve_plan *plan, bool adjoint, const gw_view *input,
                           const gw_view *output) {
    const gw_complex_plan *own = plan->parts;
    const run work = {plan, &own->usual, adjoint, plan->mask.data ? &plan->mask : NULL, 0};
    const bool widens =
        adjoint && (own->complex_kernel || (gw_dtype_is_complex(plan->request.like.dtype) &&
                                            !gw_dtype_is_complex(input->dtype)));
    if (widens)
        GW_TRY(gw_dtype_check_output("output", output->dtype, GW_COMPLEX64));
    if (widens || gw_complex_needs_scratch(plan))
        return run_staged(job, work, input, output);
    if (!own->complex_kernel)
        return run_real(job, work, 0, input, output);
    for (gw_part part = GW_REAL_PART; part <= GW_IMAGINARY_PART; part++) {
        const gw_view sums = gw_view_part(output, part);
        GW_TRY(run_real(job, work, (int)part, input, &sums));
    }
    return GW_OK;
}

/* ---- The gradient in the taps ---- */

typedef struct products {
    gw_convolve_plan *real;
    gw_view input;
} products;

static gw_status sum_products(gw_job *job, void *operation, gw_part part, const gw_view *cotangent,
                              const gw_view *sums) {
    const products *work = operation;
    const gw_call call = {.size = sizeof call, .stream = job->call.stream};
    (void)part;
    return gw_convolve_plan_kernel_adjoint(work->real, &work->input, cotangent, sums, &call);
}

/* The sum of cotangent * conj(input) is u - iv, where u is that with the input's real part, and v
 * with its imaginary part. A real kernel takes the real part of that. */
gw_status gw_complex_kernel_adjoint(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                    const gw_view *cotangent, const gw_view *gradient) {
    gw_complex_plan *own = plan->parts;
    const bool complex_input = gw_dtype_is_complex(input->dtype);
    gw_view sums[2];
    if (own->complex_kernel && own->options.normalize)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the gradient in a complex kernel needs a plan without normalize");
    GW_TRY(gw_dtype_check_output("gradient", gradient->dtype, own->taps.view.dtype));
    GW_TRY(gw_complex_prepare_whole(job, plan));
    job->call.progress = NULL;
    for (int part = GW_REAL_PART; part <= (int)complex_input; part++) {
        products work = {plan_for(&own->whole, 0, part), gw_view_part(input, part)};
        GW_TRY(lay_out(job, &own->sums[part], GW_COMPLEX128, gradient, &sums[part]));
        GW_TRY(gw_run_parts(job, sum_products, &work, cotangent, &sums[part], 1 /* apart */));
    }
    if (complex_input)
        GW_TRY(take_step(job, GW_SUBTRACT_TURNED, &sums[0], &sums[1]));
    if (own->options.correlate)
        GW_TRY(take_step(job, GW_CONJUGATE, &sums[0], &sums[0]));
    const gw_view result = own->complex_kernel ? sums[0] : gw_view_part(&sums[0], GW_REAL_PART);
    return gw_job_copy(job, &result, gradient);
}
