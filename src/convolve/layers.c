/* A kernel for each layer. A GPU takes many small layers in one launch, from a bank. Otherwise the
 * kernels go by turns through one ordinary plan, which has every method and works in pieces. */
#include "convolve/plan.h"

/* What a turn adds to its correlation on a GPU: launches, and a spectrum. */
static const double TURN_SECONDS = 30e-6;

/* Whether a bank's kernels follow one another evenly through the layers. */
static bool varies_evenly(const gw_convolve_request *request) {
    int64_t layers = 1;
    for (int axis = __builtin_ctz(request->varying); axis < request->like.ndim; axis++)
        layers *= request->like.shape[axis];
    for (int i = 0; i < request->frame.count; i++)
        if (request->frame.index[i] > __builtin_ctz(request->varying))
            layers /= request->like.shape[request->frame.index[i]];
    return layers == request->kernels * request->problem.bank.run;
}

static bool suits_bank(const gw_job *job, const gw_convolve_plan *plan) {
    const gw_convolve_request *request = &plan->request;
    const gw_convolve_method asked = request->options.method;
    if (job->device.kind != GW_DEVICE_CUDA || gw_request_needs_taps(request) ||
        request->problem.weighting.total != 0 || asked == GW_CONVOLVE_FFT ||
        !varies_evenly(request))
        return false;
    gw_correlation one = request->problem;
    one.layers /= request->kernels;
    one.bank.kernels = 1;
    const double by_turns = (double)request->kernels *
                            (TURN_SECONDS + plan->backend->seconds(job, &one, GW_CONVOLVE_FFT));
    return asked || plan->backend->seconds(job, &request->problem, GW_CONVOLVE_DIRECT) <= by_turns;
}

/* The part of an array with the input's layers that kernel `index` serves. */
static gw_view layers_of(const gw_convolve_request *request, const gw_view *array, int64_t index) {
    gw_view part = *array;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        if (!(request->varying >> axis & 1))
            continue;
        if (part.data)
            part.data = (char *)part.data + index % part.shape[axis] * part.strides[axis];
        index /= part.shape[axis];
        part.shape[axis] = 1;
    }
    return part;
}

gw_status gw_convolve_plan_choose_turns(gw_job *job, gw_convolve_plan *plan) {
    bool cut = false;
    if (plan->request.kernels == 1)
        return GW_OK;
    plan->by_turns = gw_view_count(&plan->request.like) == 0 || !suits_bank(job, plan);
    if (!plan->by_turns)
        GW_TRY(gw_convolve_plan_needs_pieces(job, plan, &cut));
    plan->by_turns |= cut;
    return GW_OK;
}

gw_status gw_convolve_plan_prepare_turns(gw_job *job, gw_convolve_plan *plan) {
    const gw_convolve_request *request = &plan->request;
    const gw_view like = layers_of(request, &request->like, 0);
    const gw_view first = gw_request_kernel(request, &plan->kernel, 0);
    const gw_element anything = {0};
    const gw_view cell = gw_view_dense((void *)&anything, plan->mask.dtype, 0, NULL);
    gw_convolve_options options = request->options;
    options.size = sizeof options;
    options.mask = request->problem.weighting.masked ? &cell : NULL;
    GW_TRY(
        gw_device_synchronize(job->device, &job->call)); /* a plan starts on the default stream */
    return gw_convolve_plan_create(plan->context, &like, &first, &options, &plan->each);
}

typedef struct turn {
    const gw_call *whole;
    int64_t index, count;
} turn;

static int report_turn(void *data, double done) {
    const turn *now = data;
    return now->whole->progress(now->whole->progress_data,
                                ((double)now->index + done) / (double)now->count);
}

static gw_status take_turn(gw_convolve_plan *plan, gw_convolve_task task, const gw_view *arrays[3],
                           int64_t index, const gw_call *call) {
    const gw_convolve_request *request = &plan->request;
    const gw_view kernel = gw_request_kernel(request, &plan->kernel, index);
    const gw_view input = layers_of(request, arrays[0], index);
    const gw_view other = layers_of(request, arrays[1], index);
    GW_TRY(gw_convolve_plan_set_kernel(plan->each, &kernel, call));
    if (task == GW_TASK_GRADIENT) {
        const gw_view gradient = gw_request_kernel(request, arrays[2], index);
        return gw_convolve_plan_kernel_adjoint(plan->each, &input, &other, &gradient, call);
    }
    if (task == GW_TASK_ADJOINT)
        return gw_convolve_plan_adjoint(plan->each, &input, &other, call);
    if (!request->problem.weighting.masked)
        return gw_convolve_plan_run(plan->each, &input, &other, call);
    const gw_view mask = layers_of(request, &plan->mask, index);
    return gw_convolve_plan_run_masked(plan->each, &input, &mask, &other, call);
}

gw_status gw_convolve_plan_take_turns(gw_job *job, gw_convolve_plan *plan, gw_convolve_task task,
                                      const gw_view *arrays[3]) {
    turn now = {&job->call, 0, plan->request.kernels};
    const gw_call call = {sizeof call, job->call.stream, job->call.progress ? report_turn : NULL,
                          &now};
    if (!plan->each)
        GW_TRY(gw_convolve_plan_prepare_turns(job, plan));
    for (; now.index < now.count; now.index++) {
        GW_TRY(take_turn(plan, task, arrays, now.index, &call));
        GW_TRY(gw_job_progress(job, (double)(now.index + 1) / (double)now.count));
    }
    return GW_OK;
}
