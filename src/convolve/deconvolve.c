/* Richardson-Lucy deconvolution. Every array stays on the device from the first step to the last,
 * and a step is two correlations and a fold: the divisions and the update ride on their stores. A
 * back end's cycle joins the three. */
#include "convolve/deconvolve.h"

#include "convolve/cells.h"
#include "convolve/taps.h"

#include <stdio.h>
#include <stdlib.h>

/* Room for `layers` layers of the type computed in. */
static gw_status reserve_stack(const gw_job *job, const gw_correlation *problem, int64_t layers,
                               gw_buffer *buffer, gw_stack *stack) {
    GW_TRY(gw_buffer_reserve(job, buffer, layers * gw_box_cells(problem->input_size),
                             gw_element_size(problem->real)));
    *stack = gw_stack_dense(buffer->data, problem->real, layers, problem->input_size);
    return GW_OK;
}

/* A'1, which is the same for every layer. */
static gw_status measure_coverage(gw_job *job, gw_deconvolve_plan *work) {
    const gw_correlation *problem = &work->blur.request.problem;
    const gw_element one = gw_element_from_double(1, problem->real);
    const gw_stack coverage =
        gw_stack_dense(work->coverage.data, problem->real, 1, problem->input_size);
    GW_TRY(gw_buffer_fill(job, &work->one, &one, sizeof one));
    gw_stack ones = coverage;
    ones.data = work->one.data;
    ones.stride[GW_Z] = ones.stride[GW_Y] = ones.stride[GW_X] = 0;
    return gw_convolve_plan_gather(job, &work->blur, &ones, &coverage, NULL);
}

static void enter_half_step(gw_job *job, const gw_deconvolve_plan *work, int64_t half) {
    job->progress_from = (double)half / (double)(2 * work->iterations);
    job->progress_to = (double)(half + 1) / (double)(2 * work->iterations);
}

/* The first step's input is also its previous estimate, and the last step's result is final. */
static gw_update update_of(const gw_deconvolve_plan *work, int64_t step) {
    return (gw_update){.coverage = work->coverage.data,
                       .latest = step + 1 < work->iterations ? work->latest.data : NULL,
                       .previous = step > 0 ? work->latest.data : work->estimate.data,
                       .momentum = gw_deconvolve_momentum(step + 2)};
}

static void drop_cycle(gw_deconvolve_plan *work) {
    if (work->cycle)
        work->blur.backend->cycle->destroy(work->cycle);
    work->cycle = NULL;
}

/* For steps that are two correlations and a fold. These take less memory than a large cycle. */
static gw_status prepare_correlations(gw_job *job, gw_deconvolve_plan *work) {
    const gw_correlation *problem = &work->blur.request.problem;
    drop_cycle(work);
    GW_TRY(reserve_stack(job, problem, problem->layers, &work->ratio, &work->arrays.output));
    GW_TRY(gw_convolve_plan_prepare(job, &work->blur));
    GW_TRY(gw_convolve_plan_prepare_adjoint(job, &work->blur, true));
    GW_TRY(measure_coverage(job, work));
    work->correlates = true;
    return GW_OK;
}

static gw_status take_step(gw_job *job, gw_deconvolve_plan *work, int64_t step) {
    gw_convolve_plan *plan = &work->blur;
    const gw_correlation_arrays *arrays = &work->arrays;
    const gw_update update = update_of(work, step);
    enter_half_step(job, work, 2 * step);
    if (work->cycle) {
        const gw_status status =
            plan->backend->cycle->step(job, work->cycle, arrays, &update, step == 0);
        if (status == GW_OK)
            enter_half_step(job, work, 2 * step + 1);
        else
            drop_cycle(work);
        if (status != GW_ERROR_MEMORY)
            return status;
    }
    if (!work->correlates)
        GW_TRY(prepare_correlations(job, work));
    GW_TRY(plan->backend->run(job, plan->forward.state, arrays));
    enter_half_step(job, work, 2 * step + 1);
    return gw_convolve_plan_gather(job, plan, &arrays->output, &arrays->input, &update);
}

static gw_status iterate(gw_job *job, gw_deconvolve_plan *work) {
    for (int64_t step = 0; step < work->iterations; step++) {
        GW_TRY(take_step(job, work, step));
        if (job->call.progress) {
            GW_TRY(gw_device_synchronize(job->device, &job->call));
            GW_TRY(gw_job_progress(job, 1));
        }
    }
    return GW_OK;
}

/* The estimate as an array of the input's shape: its layer axes vary slowest in memory. */
static gw_view view_of_estimate(const gw_job *job, const gw_deconvolve_plan *work) {
    const gw_convolve_request *request = &work->blur.request;
    gw_view view = gw_view_dense(work->estimate.data, request->problem.real, request->like.ndim,
                                 request->like.shape);
    view.device = job->device;
    int64_t stride = gw_element_size(view.dtype);
    unsigned worked = 0;
    for (int i = request->frame.count - 1; i >= 0; i--) {
        const int axis = request->frame.index[i];
        worked |= 1U << axis;
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    for (int axis = view.ndim - 1; axis >= 0; axis--) {
        if (worked >> axis & 1)
            continue;
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    return view;
}

static gw_status prepare(gw_job *job, gw_deconvolve_plan *work) {
    const gw_correlation *problem = &work->blur.request.problem;
    const gw_cycle_backend *cycle = work->blur.backend->cycle;
    gw_stack unused;
    job->progress_to = 0;
    GW_TRY(reserve_stack(job, problem, problem->layers, &work->estimate, &work->arrays.input));
    if (work->accelerate)
        GW_TRY(reserve_stack(job, problem, problem->layers, &work->latest, &unused));
    GW_TRY(reserve_stack(job, problem, 1, &work->coverage, &unused));
    gw_status status = GW_OK;
    if (cycle && gw_convolve_plan_choose(job, &work->blur) == GW_CONVOLVE_FFT)
        status = cycle->create(job, problem, work->coverage.data, &work->cycle);
    if (status == GW_ERROR_MEMORY || (status == GW_OK && !work->cycle))
        status = prepare_correlations(job, work);
    GW_TRY(status);
    return gw_device_synchronize(job->device, &job->call); /* runs may come on any stream */
}

static gw_status start(gw_job *job, gw_deconvolve_plan *work, const gw_view *levels) {
    const gw_view estimate = view_of_estimate(job, work);
    gw_view staged;
    if (!levels)
        return work->blur.backend->start(job, &work->arrays.observed, &work->arrays.input);
    GW_TRY(gw_stage_input(job, levels, &work->levels, &staged));
    return gw_job_copy(job, &staged, &estimate);
}

static gw_status restore(gw_job *job, gw_deconvolve_plan *work, const gw_view *input,
                         const gw_view *levels, const gw_view *output) {
    gw_correlation_arrays *arrays = &work->arrays;
    gw_view observed;
    job->progress_to = 0;
    GW_TRY(gw_stage_input(job, input, &work->blur.input_twin, &observed));
    arrays->observed = gw_stack_from_view(&observed, &work->blur.request.frame);
    GW_TRY(start(job, work, levels));
    GW_TRY(iterate(job, work));
    const gw_view estimate = view_of_estimate(job, work);
    job->progress_from = job->progress_to = 1;
    GW_TRY(gw_job_copy(job, &estimate, output));
    return gw_device_synchronize(job->device, &job->call);
}

/* Non-finite taps are kept, for the plan to name. */
static gw_status subtract_background(const gw_view *taps, double background) {
    double *values = taps->data, largest = -INFINITY;
    const int64_t count = gw_view_count(taps);
    for (int64_t i = 0; i < count; i++) {
        largest = isfinite(values[i]) ? fmax(largest, values[i]) : INFINITY;
        values[i] = isfinite(values[i]) ? fmax(values[i] - background, 0) : values[i];
    }
    if (count > 0 && largest <= background)
        return GW_FAIL(GW_ERROR_VALUE,
                       "psf_background is %g, which leaves nothing of a psf whose largest value is "
                       "%g; it must be below that",
                       background, largest);
    return GW_OK;
}

static void review_psf(gw_deconvolve_plan *work, const gw_view *taps, double background) {
    const int64_t count = gw_view_count(taps);
    const double pedestal = gw_taps_pedestal(taps->data, count);
    if (pedestal > 0)
        (void)snprintf(
            work->warning, sizeof work->warning,
            "%.0f%% of the psf's weight is a flat pedestal, such as a camera's offset, "
            "which ruins the result; set psf_background (--psf-background) to about %.4g",
            fmin(100 * pedestal * (double)count / gw_taps_sum(taps->data, count), 100),
            background + pedestal);
}

static gw_status read_psf(gw_context *context, const gw_view *psf, double background,
                          const gw_call *call, gw_view *taps) {
    double *values;
    GW_TRY(gw_view_read_doubles(context, "psf", psf, call, &values));
    *taps = gw_view_dense(values, GW_FLOAT64, psf->ndim, psf->shape);
    return subtract_background(taps, background);
}

static gw_status check_numbers(const gw_deconvolve_options *options, int64_t iterations) {
    if (iterations < 0 || iterations > GW_DECONVOLVE_MAX_ITERATIONS)
        return GW_FAIL(GW_ERROR_VALUE, "iterations is %lld; it must be from 0 to %lld",
                       (long long)iterations, (long long)GW_DECONVOLVE_MAX_ITERATIONS);
    if (!(isfinite(options->background) && options->background >= 0))
        return GW_FAIL(GW_ERROR_VALUE, "background is %g; it must be finite, and 0 or more",
                       options->background);
    if (!isfinite(options->psf_background))
        return GW_FAIL(GW_ERROR_VALUE, "psf_background is %g; it must be finite",
                       options->psf_background);
    return GW_OK;
}

static gw_convolve_request blur_request(const gw_view *input,
                                        const gw_deconvolve_options *options) {
    gw_convolve_request request = {.like = *input,
                                   .options = {.axes = options->axes,
                                               .anchor = options->anchor,
                                               .normalize = true,
                                               .method = options->method,
                                               .dtype = options->dtype},
                                   .kernel_name = "psf",
                                   .problem.deconvolving = true};
    memcpy(request.options.boundary, options->boundary, sizeof options->boundary);
    if (!options->boundary[0])
        request.options.boundary[0] = GW_BOUNDARY_SYMMETRIC;
    return request;
}

/* Makes a plan that has no memory on its device yet. The caller destroys it after a failure too. */
static gw_status open_plan(gw_context *context, const gw_view *like, const gw_view *taps,
                           int64_t iterations, const gw_deconvolve_options *options,
                           gw_deconvolve_plan **plan) {
    *plan = malloc(sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    **plan =
        (gw_deconvolve_plan){.blur = {.context = context, .request = blur_request(like, options)},
                             .iterations = iterations,
                             .accelerate = options->accelerate,
                             .arrays.background = options->background};
    return gw_convolve_plan_open(&(*plan)->blur, taps, 2 * iterations + 1, NULL);
}

/* Prepares the plan itself, or one for its tiles. */
static gw_status divide(gw_job *job, gw_deconvolve_plan *work, const gw_view *taps,
                        const gw_deconvolve_options *options) {
    gw_view like;
    GW_TRY(gw_deconvolve_cut(job, work, &like));
    if (!work->pieces.count)
        return prepare(job, work);
    GW_TRY(open_plan(work->blur.context, &like, taps, work->iterations, options, &work->tile));
    work->tile->blur.device = work->blur.device;
    work->tile->blur.backend = work->blur.backend;
    return prepare(job, work->tile);
}

static gw_status build(gw_deconvolve_plan *work, const gw_view *taps,
                       const gw_deconvolve_options *options, const gw_call *call) {
    gw_convolve_plan *blur = &work->blur;
    gw_job job;
    review_psf(work, taps, options->psf_background);
    if (gw_view_count(&blur->request.like) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, blur->context, blur->device, call));
    return gw_job_end(&job, divide(&job, work, taps, options));
}

/* With `built` false, the plan only describes the work. */
static gw_status create(gw_context *context, const gw_view *like, const gw_view *psf,
                        int64_t iterations, const gw_deconvolve_options *options, bool built,
                        const gw_call *call, gw_deconvolve_plan **plan) {
    gw_deconvolve_plan *made = NULL;
    gw_view taps = {0};
    GW_TRY(check_numbers(options, iterations));
    GW_TRY(gw_view_check_form("input", like));
    gw_status status = read_psf(context, psf, options->psf_background, call, &taps);
    if (status == GW_OK)
        status = open_plan(context, like, &taps, iterations, options, &made);
    if (status == GW_OK && built)
        status = build(made, &taps, options, call);
    free(taps.data);
    if (status == GW_OK)
        *plan = made;
    else
        gw_deconvolve_plan_destroy(made);
    return status;
}

gw_status gw_deconvolve_halo(gw_context *context, const gw_view *like, const gw_view *psf,
                             int64_t iterations, const gw_deconvolve_options *options,
                             int64_t halo[GW_MAX_AXES]) {
    gw_deconvolve_options full;
    gw_deconvolve_plan *plan;
    GW_REQUIRE(halo);
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(create(context, like, psf, iterations, &full, false, NULL, &plan));
    gw_deconvolve_find_reach(plan);
    for (int axis = 0; axis < like->ndim; axis++)
        halo[axis] = plan->reach[axis].before;
    gw_deconvolve_plan_destroy(plan);
    return GW_OK;
}

gw_status gw_deconvolve_plan_create(gw_context *context, const gw_view *like, const gw_view *psf,
                                    int64_t iterations, const gw_deconvolve_options *options,
                                    gw_deconvolve_plan **plan) {
    gw_deconvolve_options full;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    return create(context, like, psf, iterations, &full, true, NULL, plan);
}

void gw_deconvolve_plan_destroy(gw_deconvolve_plan *plan) {
    if (!plan)
        return;
    drop_cycle(plan);
    gw_convolve_plan_release(&plan->blur);
    gw_buffer *buffers[] = {&plan->estimate, &plan->ratio,  &plan->coverage,
                            &plan->one,      &plan->latest, &plan->levels};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    gw_pieces_release(&plan->pieces);
    gw_deconvolve_plan_destroy(plan->tile);
    free(plan);
}

size_t gw_deconvolve_plan_workspace_bytes(const gw_deconvolve_plan *plan) {
    return gw_convolve_plan_workspace_bytes(&plan->blur) + plan->estimate.bytes +
           plan->ratio.bytes + plan->coverage.bytes + plan->latest.bytes +
           gw_pieces_bytes(&plan->pieces) +
           (plan->cycle ? plan->blur.backend->cycle->workspace_bytes(plan->cycle) : 0) +
           (plan->tile ? gw_deconvolve_plan_workspace_bytes(plan->tile) : 0);
}

const char *gw_deconvolve_plan_warning(const gw_deconvolve_plan *plan, int index) {
    return plan && index == 0 && plan->warning[0] ? plan->warning : NULL;
}

gw_status gw_deconvolve_run(gw_deconvolve_plan *plan, const gw_view *input, const gw_view *levels,
                            const gw_view *output, const gw_call *call) {
    const gw_device device = plan->tile ? input->device : plan->blur.device;
    gw_job job;
    GW_TRY(gw_job_begin(&job, plan->blur.context, device, call));
    return gw_job_end(&job, plan->tile ? gw_deconvolve_run_tiles(&job, plan, input, levels, output)
                                       : restore(&job, plan, input, levels, output));
}

static gw_status spread_levels(const gw_view *levels, const gw_view *input, gw_view *spread) {
    const double *values = levels->data;
    for (int64_t i = 0, count = gw_view_count(levels); i < count; i++)
        if (!(isfinite(values[i]) && values[i] >= 0))
            return GW_FAIL(GW_ERROR_VALUE, "levels holds %g; each must be finite, and 0 or more",
                           values[i]);
    return gw_view_broadcast("levels", levels, input->ndim, input->shape, spread);
}

gw_status gw_deconvolve_plan_run_from(gw_deconvolve_plan *plan, const gw_view *input,
                                      const gw_view *levels, const gw_view *output,
                                      const gw_call *call) {
    GW_REQUIRE(plan);
    GW_TRY(gw_convolve_plan_check(&plan->blur, input, output));
    GW_TRY(gw_view_check_apart("output", output, input));
    if (gw_view_count(input) == 0)
        return GW_OK;
    if (!levels)
        return gw_deconvolve_run(plan, input, NULL, output, call);
    double *values;
    GW_TRY(gw_view_read_doubles(plan->blur.context, "levels", levels, call, &values));
    const gw_view read = gw_view_dense(values, GW_FLOAT64, levels->ndim, levels->shape);
    gw_view spread;
    gw_status status = spread_levels(&read, input, &spread);
    if (status == GW_OK)
        status = gw_deconvolve_run(plan, input, &spread, output, call);
    free(values);
    return status;
}

gw_status gw_deconvolve_plan_run(gw_deconvolve_plan *plan, const gw_view *input,
                                 const gw_view *output, const gw_call *call) {
    return gw_deconvolve_plan_run_from(plan, input, NULL, output, call);
}

gw_status gw_deconvolve(gw_context *context, const gw_view *input, const gw_view *psf,
                        int64_t iterations, const gw_view *output,
                        const gw_deconvolve_options *options, const gw_call *call) {
    gw_deconvolve_options full;
    gw_deconvolve_plan *plan;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_view_check("input", input));
    GW_TRY(gw_view_check_output("output", output, input->ndim, input->shape));
    full.dtype = full.dtype ? full.dtype : output->dtype;
    GW_TRY(create(context, input, psf, iterations, &full, true, call, &plan));
    const gw_status status = gw_deconvolve_plan_run(plan, input, output, call);
    gw_deconvolve_plan_destroy(plan);
    return status;
}
