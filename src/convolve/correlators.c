/* A plan's forward and adjoint correlations: their device, their methods and their back end's
 * state. */
#include "convolve/cells.h"
#include "convolve/plan.h"

/* Of a mid-range GPU over one CPU core. Transfers decide the choice long before this does. */
static const double GPU_SPEEDUP = 100;

/* Arrays of the input's size that a deconvolution holds on a GPU; and the room in which its tiles
 * are large beside their halos. */
static const double ITERATION_ARRAYS = 12, TILED_BYTES = 0x1p32;

/* When `auto` cannot set up its first choice, it takes no substitute slower than this. */
static const double LONGEST_SUBSTITUTE_SECONDS = 60;

/* ---- Choosing ---- */

/* The fastest method that the caller allows, leaving out the bits set in `failed`. */
static gw_convolve_method fastest(const gw_job *job, const gw_correlation *problem,
                                  gw_convolve_method asked, unsigned failed, double *seconds) {
    const gw_convolve_backend *backend = GW_BACKEND(job->device, gw_convolve);
    gw_convolve_method best = asked           ? asked
                              : problem->taps ? GW_CONVOLVE_DIRECT
                                              : GW_CONVOLVE_SEPARABLE;
    *seconds = INFINITY;
    for (gw_convolve_method method = GW_CONVOLVE_DIRECT; method <= GW_CONVOLVE_FFT; method++) {
        if ((asked && method != asked) || failed >> method & 1 ||
            (method == GW_CONVOLVE_FFT && problem->bars_fft && !asked) ||
            (method != GW_CONVOLVE_DIRECT && problem->bank.taps && problem->bank.kernels > 1) ||
            !(method == GW_CONVOLVE_SEPARABLE ? problem->factors[0] != NULL
                                              : problem->taps || problem->bank.kernels))
            continue;
        const double estimate = backend->seconds(job, problem, method);
        if (estimate < *seconds) {
            *seconds = estimate;
            best = method;
        }
    }
    return best;
}

gw_convolve_method gw_convolve_plan_choose(const gw_job *job, const gw_convolve_plan *plan) {
    const gw_convolve_method asked = plan->request.options.method;
    double seconds;
    return asked ? asked : fastest(job, &plan->request.problem, asked, 0, &seconds);
}

gw_status gw_convolve_plan_choose_device(gw_convolve_plan *plan, int64_t runs) {
    const gw_convolve_request *request = &plan->request;
    const gw_correlation *problem = &request->problem;
    gw_cost cost = {0};
    if (gw_view_count(&request->like) > 0 && request->like.device.kind == GW_DEVICE_CPU &&
        gw_context_device(plan->context).kind == GW_DEVICE_AUTO) {
        gw_job job;
        GW_TRY(gw_job_begin(&job, plan->context, request->like.device, NULL));
        fastest(&job, problem, request->options.method, 0, &cost.cpu_seconds);
        gw_job_end(&job, GW_OK);
        cost.cpu_seconds *= (double)runs;
        cost.gpu_seconds = cost.cpu_seconds / GPU_SPEEDUP;
        cost.moved_bytes =
            (double)problem->layers * (double)gw_box_cells(problem->output_size) *
            (gw_element_size(request->like.dtype) + gw_element_size(request->options.dtype));
        const double bytes = (double)gw_view_count(&request->like) * gw_element_size(problem->real);
        cost.held_bytes = runs > 1 ? fmin(ITERATION_ARRAYS * bytes, TILED_BYTES) : 0;
    }
    plan->device = gw_device_choose(plan->context, &request->like, cost);
    plan->backend = GW_BACKEND(plan->device, gw_convolve);
    return GW_OK;
}

/* ---- Setting up ---- */

static void destroy_correlator(const gw_convolve_plan *plan, gw_correlator *correlator) {
    if (correlator->state)
        plan->backend->destroy(correlator->state);
    correlator->state = NULL;
}

void gw_convolve_plan_drop_correlators(gw_convolve_plan *plan) {
    gw_correlator *both[] = {&plan->forward, &plan->adjoint};
    for (int i = 0; i < GW_COUNT_OF(both); i++) {
        destroy_correlator(plan, both[i]);
        for (gw_convolve_method method = 0; method <= GW_CONVOLVE_FFT; method++) {
            if (both[i]->idle[method])
                plan->backend->destroy(both[i]->idle[method]);
            both[i]->idle[method] = NULL;
        }
    }
}

static void take_up(gw_correlator *correlator, gw_convolve_method method) {
    correlator->idle[correlator->method] = correlator->state;
    correlator->state = correlator->idle[method];
    correlator->idle[method] = NULL;
    correlator->method = method;
    correlator->stale = false;
}

static gw_status create_correlator(gw_job *job, const gw_convolve_plan *plan,
                                   const gw_correlation *problem, gw_correlator *correlator) {
    const gw_convolve_method asked = plan->request.options.method;
    double seconds;
    if (plan->request.unread && !problem->bank.taps)
        return GW_FAIL(GW_ERROR_VALUE, "the plan's kernel failed to load; set it again");
    /* Only their rank makes other taps call for another method. */
    const bool settled = correlator->state && correlator->ranked == (problem->factors[0] != NULL);
    take_up(correlator, asked     ? asked
                        : settled ? correlator->method
                                  : fastest(job, problem, asked, 0, &seconds));
    correlator->ranked = problem->factors[0] != NULL;
    for (unsigned failed = 0;;) {
        const gw_status status =
            plan->backend->create(job, problem, correlator->method, &correlator->state);
        if (status == GW_OK)
            return GW_OK;
        destroy_correlator(plan, correlator);
        failed |= 1U << correlator->method;
        take_up(correlator, fastest(job, problem, asked, failed, &seconds));
        if (status == GW_ERROR_CANCELLED || seconds > LONGEST_SUBSTITUTE_SECONDS)
            return status;
    }
}

gw_status gw_convolve_plan_prepare(gw_job *job, gw_convolve_plan *plan) {
    if (plan->request.in_steps)
        return gw_stepwise_prepare(job, plan);
    return create_correlator(job, plan, &plan->request.problem, &plan->forward);
}

static bool has_margins(const gw_fold_axis fold[3]) {
    int64_t margins = 0;
    for (int axis = 0; axis < 3; axis++)
        margins += fold[axis].before + fold[axis].after;
    return margins > 0;
}

gw_status gw_convolve_plan_prepare_adjoint(gw_job *job, gw_convolve_plan *plan, bool always_fold) {
    if (plan->adjoint.state && !plan->adjoint.stale)
        return GW_OK;
    const gw_correlation problem = gw_request_transpose(&plan->request, plan->fold);
    if (always_fold || has_margins(plan->fold)) {
        int64_t cells = problem.layers;
        for (int axis = 0; axis < 3; axis++)
            GW_TRY(gw_size_product(cells, problem.output_size[axis], &cells));
        GW_TRY(gw_buffer_reserve(job, &plan->padded, cells, gw_element_size(problem.real)));
    }
    gw_request_reverse_taps(&plan->request);
    const gw_status status = create_correlator(job, plan, &problem, &plan->adjoint);
    gw_request_reverse_taps(&plan->request);
    return status;
}

/* ---- Running ---- */

gw_status gw_convolve_plan_gather(gw_job *job, gw_convolve_plan *plan, const gw_stack *input,
                                  const gw_stack *output, const gw_update *update) {
    gw_correlation_arrays arrays = {.input = *input, .output = *output};
    if (!update && !has_margins(plan->fold))
        return plan->backend->run(job, plan->adjoint.state, &arrays);
    gw_fold fold = {.output = *output, .update = update ? *update : (gw_update){0}};
    int64_t size[3];
    for (int axis = 0; axis < 3; axis++) {
        fold.axis[axis] = plan->fold[axis];
        size[axis] = gw_fold_padded_size(&fold.axis[axis]);
    }
    fold.padded = arrays.output =
        gw_stack_dense(plan->padded.data, plan->request.problem.real, input->layers, size);
    GW_TRY(plan->backend->run(job, plan->adjoint.state, &arrays));
    job->progress_from = job->progress_to; /* the fold is a small part of the work */
    return plan->backend->fold(job, &fold);
}

gw_status gw_convolve_plan_forward(gw_job *job, gw_convolve_plan *plan,
                                   const gw_correlation_arrays *arrays) {
    const gw_convolve_request *request = &plan->request;
    if (!plan->forward.state || plan->forward.stale)
        GW_TRY(gw_convolve_plan_prepare(job, plan));
    GW_TRY(plan->backend->run(job, plan->forward.state, arrays));
    if (request->options.nan != GW_NAN_PRESERVE || !gw_weighting_is_on(&request->problem.weighting))
        return GW_OK;
    gw_job rest = *job; /* progress cannot go back */
    rest.progress_from = job->progress_to;
    return plan->backend->mark_holes(&rest, &request->problem, arrays);
}
