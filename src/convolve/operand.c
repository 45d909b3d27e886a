/* A plan's kernel as an operand: the plan's copy of it, its replacement, and its way to a GPU.
 *
 * One kernel on the host is resolved there, and a back end takes its taps from the request. Kernels
 * that are not read (see request.h) form a bank on the GPU, or go one at a time through layers.c.
 */
#include "convolve/cells.h"
#include "convolve/complex.h"
#include "convolve/taps.h"

#include <stdlib.h>

static const gw_device HOST = {GW_DEVICE_CPU, 0};

static size_t bytes_of(const gw_view *dense) {
    return (size_t)gw_view_count(dense) * gw_element_size(dense->dtype);
}

gw_view gw_convolve_plan_ordered(const gw_convolve_plan *plan, void *data, gw_device device) {
    const gw_convolve_request *request = &plan->request;
    gw_view view = gw_view_dense(data, GW_FLOAT64, plan->kernel.ndim, plan->kernel.shape);
    const int own = request->axes.count, first = view.ndim - own;
    view.device = device;
    for (int i = 0; i < own; i++) {
        int64_t stride = sizeof(double);
        for (int j = 0; j < own; j++)
            stride *= request->axes.index[j] > request->axes.index[i] ? view.shape[first + j] : 1;
        view.strides[first + i] = request->options.correlate ? stride : -stride;
        if (!request->options.correlate)
            view.data = (char *)view.data + (view.shape[first + i] - 1) * stride;
    }
    return view;
}

static gw_status reserve_on_host(const gw_job *job, gw_buffer *buffer, int64_t count, int bytes) {
    gw_job here = *job;
    here.device = HOST;
    return gw_buffer_reserve(&here, buffer, count, bytes);
}

/* A dense copy on the host, in the kernel's own type, in plan->arriving. */
static gw_status bring_to_host(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel,
                               gw_view *copy) {
    GW_TRY(reserve_on_host(job, &plan->arriving, gw_view_count(kernel),
                           gw_element_size(kernel->dtype)));
    *copy = gw_view_dense(plan->arriving.data, kernel->dtype, kernel->ndim, kernel->shape);
    copy->swapped = kernel->swapped;
    if (kernel->device.kind != GW_DEVICE_CPU || !gw_view_is_dense(kernel))
        return gw_job_copy(job, kernel, copy);
    memcpy(copy->data, kernel->data, bytes_of(copy));
    return GW_OK;
}

static void keep_arrival(gw_convolve_plan *plan, const gw_view *copy) {
    const gw_buffer former = plan->kernel_copy;
    plan->kernel_copy = plan->arriving;
    plan->arriving = former;
    plan->kernel = *copy;
}

static gw_status reserve_bank(gw_job *job, gw_convolve_plan *plan) {
    return gw_buffer_reserve(job, &plan->bank, gw_view_count(&plan->kernel), sizeof(double));
}

gw_status gw_convolve_plan_fill_bank(gw_job *job, gw_convolve_plan *plan) {
    if (plan->kernel.device.kind != GW_DEVICE_CPU)
        return GW_OK;
    const int64_t count = gw_view_count(&plan->kernel);
    GW_TRY(reserve_bank(job, plan));
    GW_TRY(reserve_on_host(job, &plan->arriving, count, sizeof(double)));
    const gw_view ordered = gw_convolve_plan_ordered(plan, plan->arriving.data, HOST);
    GW_TRY(gw_copy(plan->context, &plan->kernel, &ordered, NULL));
    return plan->backend->post(job, plan->bank.data, plan->arriving.data, count * sizeof(double));
}

static gw_status keep_on_gpu(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    GW_TRY(reserve_bank(job, plan));
    plan->kernel = gw_convolve_plan_ordered(plan, plan->bank.data, job->device);
    return gw_job_copy(job, kernel, &plan->kernel);
}

/* What resolving each of them would check, but for their rank. */
static gw_status check_kernels(const gw_convolve_plan *plan, const gw_view *kernels) {
    const gw_convolve_request *request = &plan->request;
    const int64_t taps = gw_box_cells(request->problem.kernel_size);
    double *values;
    GW_TRY(gw_view_read_doubles(plan->context, "kernel", kernels, NULL, &values));
    const gw_view all = gw_view_dense(values, GW_FLOAT64, kernels->ndim, kernels->shape);
    gw_status status = gw_taps_check("kernel", &all);
    for (int64_t i = 0; i < request->kernels && request->options.normalize && status == GW_OK; i++)
        status = gw_taps_normalize("one layer's kernel", values + i * taps, taps);
    free(values);
    return status;
}

/* Hands the plan's copy to whatever takes it unread. */
static gw_status publish(gw_job *job, gw_convolve_plan *plan) {
    if (!plan->request.unread || plan->by_turns || gw_view_count(&plan->request.like) == 0)
        return GW_OK;
    GW_TRY(gw_convolve_plan_fill_bank(job, plan));
    plan->request.problem.bank.taps = plan->bank.data;
    return GW_OK;
}

gw_status gw_convolve_plan_take_kernel(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    gw_view copy;
    if (gw_request_leaves_on_gpu(&plan->request, kernel)) {
        GW_TRY(keep_on_gpu(job, plan, kernel));
        return publish(job, plan);
    }
    GW_TRY(bring_to_host(job, plan, kernel, &copy));
    if (plan->request.unread)
        GW_TRY(check_kernels(plan, &copy));
    keep_arrival(plan, &copy);
    return publish(job, plan);
}

/* ---- Replacing it ---- */

/* Whether a dense kernel on the host is the one in use. */
static bool is_current(const gw_convolve_plan *plan, const gw_view *kernel) {
    const gw_view *kept = &plan->kernel;
    return !plan->recorded && kept->device.kind == GW_DEVICE_CPU && kept->data &&
           kept->dtype == kernel->dtype && kept->swapped == kernel->swapped &&
           memcmp(kept->data, kernel->data, bytes_of(kept)) == 0;
}

/* The request changes only if the kernel is accepted. The next run renews the back end's tables. */
static gw_status resolve_again(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    gw_convolve_request *request = &plan->request;
    gw_convolve_request fresh = {
        .like = request->like, .options = request->options, .kernel_name = request->kernel_name};
    fresh.options.mask = request->problem.weighting.masked ? &plan->mask : NULL;
    const gw_status status = gw_request_resolve(job->context, kernel, &job->call, &fresh);
    free(status == GW_OK ? request->taps : fresh.taps);
    GW_TRY(status);
    /* The peak may have moved, or the conventions call for other sums. */
    if (memcmp(fresh.problem.origin, request->problem.origin, sizeof fresh.problem.origin) != 0 ||
        memcmp(fresh.problem.odd, request->problem.odd, sizeof fresh.problem.odd) != 0 ||
        fresh.problem.real != request->problem.real ||
        fresh.problem.bars_fft != request->problem.bars_fft)
        gw_convolve_plan_drop_correlators(plan);
    fresh.options.mask = NULL;
    *request = fresh;
    plan->forward.stale = plan->adjoint.stale = true;
    return plan->window ? resolve_again(job, plan->window, kernel) : GW_OK;
}

static gw_status replace(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    gw_view copy;
    plan->recorded |= plan->backend->is_recording(job);
    if (gw_request_leaves_on_gpu(&plan->request, kernel)) {
        GW_TRY(resolve_again(job, plan, kernel));
        return gw_convolve_plan_take_kernel(job, plan, kernel);
    }
    const bool dense = kernel->device.kind == GW_DEVICE_CPU && gw_view_is_dense(kernel);
    if (dense && is_current(plan, kernel))
        return GW_OK;
    GW_TRY(bring_to_host(job, plan, kernel, &copy));
    if (!dense && is_current(plan, &copy))
        return GW_OK;
    if (plan->request.kernels != 1)
        GW_TRY(check_kernels(plan, &copy));
    GW_TRY(resolve_again(job, plan, &copy));
    keep_arrival(plan, &copy);
    const gw_status status = publish(job, plan);
    plan->kernel.data = status == GW_OK ? plan->kernel.data : NULL;
    return status;
}

gw_status gw_convolve_plan_check_kernel(const gw_convolve_plan *plan, const char *name,
                                        const gw_view *kernel) {
    GW_REQUIRE(plan);
    if (plan->request.factors)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the plan was made from factors, and so takes no %s; make it from a kernel",
                       name);
    GW_TRY(gw_convolve_plan_check_array(plan, name, kernel));
    return gw_view_check_shape(name, kernel, plan->kernel.ndim, plan->kernel.shape);
}

gw_status gw_convolve_plan_set_kernel(gw_convolve_plan *plan, const gw_view *kernel,
                                      const gw_call *call) {
    gw_job job;
    GW_TRY(gw_convolve_plan_check_kernel(plan, "kernel", kernel));
    if (plan->parts)
        return gw_complex_set_kernel(plan, kernel, call);
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    job.call.progress = NULL;
    return gw_job_end(&job, replace(&job, plan, kernel));
}

gw_status gw_convolve_plan_copy(const gw_convolve_plan *plan, const gw_view *kernel,
                                gw_convolve_plan **copy) {
    GW_REQUIRE(copy);
    *copy = NULL;
    GW_TRY(gw_convolve_plan_check_kernel(plan, "kernel", kernel));
    gw_convolve_options options = plan->parts ? plan->parts->options : plan->request.options;
    options.size = sizeof options;
    options.mask = plan->request.problem.weighting.masked ? &plan->mask : NULL;
    return gw_convolve_plan_create(plan->context, &plan->request.like, kernel, &options, copy);
}
