/* Copying arrays between types, layouts and devices, and staging them for a job. */
#include "cpu/convert.h"
#include "cuda/runtime.h"
#include "rules/truncate.h"
#include "runtime/gradients.h"

#include <stdlib.h>

static const gw_device HOST = {GW_DEVICE_CPU, 0};

static int64_t dense_bytes(const gw_view *view) {
    return gw_view_count(view) * gw_element_size(view->dtype);
}

static bool same_bytes(const gw_view *a, const gw_view *b) {
    return a->dtype == b->dtype && a->swapped == b->swapped && gw_view_is_dense(a) &&
           gw_view_is_dense(b);
}

/* `nudge` is NULL, or that of the output's stack. */
static gw_status convert_part(gw_job *job, void *nudge, gw_part part, const gw_view *source,
                              const gw_view *target) {
    gw_view input = *source, output = *target;
    (void)part;
    gw_order_copy(&input, &output);
    gw_axes axes;
    GW_TRY(gw_axes_resolve(NULL, input.ndim, (int)gw_min(input.ndim, 2), &axes));
    const gw_stack from = gw_stack_from_view(&input, &axes);
    gw_stack to = gw_stack_from_view(&output, &axes);
    to.nudge = nudge ? *(const float *)nudge : 0;
    if (input.device.kind == GW_DEVICE_CPU)
        return gw_cpu_convert(job, &from, &to);
    if (same_bytes(&input, &output))
        return gw_cuda_move(job->call.stream, output.data, input.data, dense_bytes(&input));
    return gw_cuda_convert(job, &from, &to);
}

/* A complex64 that keeps its bits moves as one cell of 8 bytes, which tiles can transpose. */
static void join_parts(gw_view *input, gw_view *output) {
    gw_view from = *input, to = *output;
    from.dtype = to.dtype = GW_FLOAT64;
    if (from.swapped == to.swapped && gw_view_is_aligned(&from) && gw_view_is_aligned(&to)) {
        *input = from;
        *output = to;
    }
}

/* Both views lie on one device: the host, or the job's GPU. */
static gw_status convert(gw_job *job, gw_view input, gw_view output) {
    if (input.dtype == GW_COMPLEX64 && output.dtype == GW_COMPLEX64)
        join_parts(&input, &output);
    return gw_run_parts(job, convert_part, NULL, &input, &output, 0);
}

/* Room for a dense array of the view's shape and type. */
static gw_status reserve_twin(const gw_job *job, gw_device device, const gw_view *view,
                              gw_buffer *buffer, gw_view *twin) {
    gw_job there = *job;
    there.device = device;
    GW_TRY(gw_buffer_reserve(&there, buffer, gw_view_count(view), gw_element_size(view->dtype)));
    *twin = gw_view_dense(buffer->data, view->dtype, view->ndim, view->shape);
    twin->device = device;
    return GW_OK;
}

/* Host to the job's GPU. The GPU rearranges faster than the host, so an array with few gaps goes
 * up as it lies. */
static gw_status upload(gw_job *job, const gw_view *input, const gw_view *output,
                        gw_buffer *on_host, gw_buffer *on_gpu) {
    gw_view source = *input;
    if (!gw_view_is_aligned(input) || gw_view_span(input).bytes > 2 * dense_bytes(input)) {
        GW_TRY(reserve_twin(job, HOST, input, on_host, &source));
        GW_TRY(convert(job, *input, source));
    }
    const gw_span span = gw_view_span(&source);
    if (same_bytes(&source, output))
        return gw_cuda_upload(job, output->data, source.data, span.bytes);
    GW_TRY(gw_buffer_reserve(job, on_gpu, span.bytes, 1));
    GW_TRY(gw_cuda_upload(job, on_gpu->data, (char *)source.data + span.start, span.bytes));
    source.data = (char *)on_gpu->data - span.start;
    source.device = job->device;
    GW_TRY(convert(job, source, *output));
    return gw_cuda_wait(job->call.stream);
}

static gw_status download(gw_job *job, const gw_view *input, const gw_view *output,
                          gw_buffer *on_host, gw_buffer *on_gpu) {
    gw_view source = *input, target = *output;
    if (!gw_view_is_dense(output))
        GW_TRY(reserve_twin(job, HOST, output, on_host, &target));
    if (!same_bytes(input, &target)) {
        GW_TRY(reserve_twin(job, job->device, &target, on_gpu, &source));
        source.swapped = target.swapped;
        GW_TRY(convert(job, *input, source));
    }
    GW_TRY(gw_cuda_download(job, target.data, source.data, dense_bytes(&target)));
    return target.data == output->data ? GW_OK : convert(job, target, *output);
}

/* At most one GPU is involved; it need not be the job's. */
static gw_status copy_with_gpu(gw_job *job, const gw_view *input, const gw_view *output) {
    const bool from_gpu = input->device.kind == GW_DEVICE_CUDA;
    const gw_device device = from_gpu ? input->device : output->device;
    gw_call call = job->call;
    if (job->device.kind == GW_DEVICE_CUDA && !gw_device_equal(device, job->device)) {
        /* A stream belongs to one GPU. The copy follows the job's, on the other's default one. */
        GW_TRY(gw_cuda_wait(call.stream));
        call.stream = NULL;
    }
    call.progress = NULL;
    gw_job there;
    gw_buffer on_host = {0}, on_gpu = {0};
    GW_TRY(gw_job_begin(&there, job->context, device, &call));
    const gw_status status = gw_device_equal(input->device, output->device)
                                 ? convert(&there, *input, *output)
                             : from_gpu ? download(&there, input, output, &on_host, &on_gpu)
                                        : upload(&there, input, output, &on_host, &on_gpu);
    gw_buffer_release(&on_host);
    gw_buffer_release(&on_gpu);
    return gw_job_end(&there, status);
}

static gw_status copy_between_gpus(gw_job *job, const gw_view *input, const gw_view *output,
                                   gw_buffer *on_host) {
    gw_view between;
    GW_TRY(reserve_twin(job, HOST, input, on_host, &between));
    GW_TRY(copy_with_gpu(job, input, &between));
    return copy_with_gpu(job, &between, output);
}

gw_status gw_job_copy(gw_job *job, const gw_view *input, const gw_view *output) {
    if (gw_view_count(input) == 0)
        return GW_OK;
    const int gpus =
        (input->device.kind == GW_DEVICE_CUDA) + (output->device.kind == GW_DEVICE_CUDA);
    if (gpus == 0)
        return convert(job, *input, *output);
    if (gpus == 1 || gw_device_equal(input->device, output->device))
        return copy_with_gpu(job, input, output);
    gw_buffer on_host = {0};
    const gw_status status = copy_between_gpus(job, input, output, &on_host);
    gw_buffer_release(&on_host);
    return status;
}

static gw_status cast(gw_job *job, const gw_view *input, const gw_view *output) {
    if (!gw_dtype_is_whole(output->dtype) || input->dtype == output->dtype ||
        gw_view_count(input) == 0)
        return gw_job_copy(job, input, output);
    float nudge = GW_NO_NUDGE;
    gw_buffer twins[2] = {0};
    gw_view from, to;
    gw_status status = gw_stage_input(job, input, &twins[0], &from);
    if (status == GW_OK)
        status = gw_stage_output(job, output, &twins[1], &to);
    if (status == GW_OK)
        status = convert_part(job, &nudge, GW_REAL_PART, &from, &to);
    if (status == GW_OK)
        status = gw_stage_finish(job, &to, output);
    if (status == GW_OK && twins[0].data)
        status = gw_device_synchronize(job->device, &job->call);
    gw_buffer_release(&twins[0]);
    gw_buffer_release(&twins[1]);
    return status;
}

static gw_status check_and_move(gw_status move(gw_job *, const gw_view *, const gw_view *),
                                gw_context *context, const gw_view *input, const gw_view *output,
                                const gw_call *call) {
    gw_job job;
    GW_TRY(gw_data_check("input", input));
    GW_TRY(gw_data_check_output("output", output, input->dtype, input->ndim, input->shape));
    GW_TRY(gw_view_check_apart("output", output, input));
    const bool from_gpu = input->device.kind == GW_DEVICE_CUDA;
    GW_TRY(gw_job_begin(&job, context, from_gpu ? input->device : output->device, call));
    return gw_job_end(&job, move(&job, input, output));
}

gw_status gw_copy(gw_context *context, const gw_view *input, const gw_view *output,
                  const gw_call *call) {
    return check_and_move(gw_job_copy, context, input, output, call);
}

gw_status gw_cast(gw_context *context, const gw_view *input, const gw_view *output,
                  const gw_call *call) {
    return check_and_move(cast, context, input, output, call);
}

gw_status gw_view_read_doubles(gw_context *context, const char *name, const gw_view *view,
                               const gw_call *call, double **values) {
    *values = NULL;
    GW_TRY(gw_view_check(name, view));
    gw_view copy = gw_view_dense(NULL, GW_FLOAT64, view->ndim, view->shape);
    GW_TRY(gw_data_check_form(name, &copy));
    const size_t bytes = (size_t)gw_max(dense_bytes(&copy), 1);
    GW_TRY(gw_context_check_memory(context, bytes));
    copy.data = malloc(bytes); /* on Windows, free() cannot take gw_view_allocate()'s memory */
    if (!copy.data)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the %lld values of %s",
                       (long long)gw_view_count(view), name);
    const gw_status status = gw_copy(context, view, &copy, call);
    if (status == GW_OK)
        *values = copy.data;
    else
        free(copy.data);
    return status;
}

gw_status gw_stage_input(gw_job *job, const gw_view *view, gw_buffer *buffer, gw_view *staged) {
    if (gw_device_equal(view->device, job->device)) {
        *staged = *view;
        return GW_OK;
    }
    gw_view once = *view, twin;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->strides[axis] == 0)
            once.shape[axis] = gw_min(view->shape[axis], 1);
    GW_TRY(reserve_twin(job, job->device, &once, buffer, &twin));
    GW_TRY(gw_job_copy(job, &once, &twin));
    for (int axis = 0; axis < view->ndim; axis++) {
        twin.strides[axis] = twin.shape[axis] == 1 ? 0 : twin.strides[axis];
        twin.shape[axis] = view->shape[axis];
    }
    *staged = twin;
    return GW_OK;
}

static bool needs_reordering(const gw_job *job, const gw_view *view, const gw_axes *axes) {
    const gw_stack stack = gw_stack_from_view(view, axes);
    const int64_t sector = 32; /* the bytes that a GPU fetches at once */
    bool far_apart = gw_stack_colours(&stack) == 1;
    for (int axis = GW_Y; axis <= GW_X; axis++)
        far_apart &= stack.size[axis] == 1 || llabs(stack.stride[axis]) >= sector;
    bool close_elsewhere = false;
    for (int axis = 0; axis < view->ndim - 1; axis++)
        close_elsewhere |= view->shape[axis] > 1 && view->strides[axis] != 0 &&
                           llabs(view->strides[axis]) < sector;
    return job->device.kind == GW_DEVICE_CUDA && gw_device_equal(view->device, job->device) &&
           far_apart && close_elsewhere;
}

void gw_stage_reserve_reordered(const gw_job *job, const gw_view *like, const gw_axes *axes,
                                gw_buffer *buffer) {
    gw_view twin;
    if (needs_reordering(job, like, axes))
        (void)reserve_twin(job, job->device, like, buffer, &twin); /* else it is read in place */
}

static bool reorders(const gw_job *job, const gw_view *view, const gw_axes *axes,
                     const gw_buffer *buffer) {
    return (int64_t)buffer->bytes / gw_element_size(view->dtype) >= gw_view_count(view) &&
           needs_reordering(job, view, axes);
}

gw_status gw_stage_reordered(gw_job *job, const gw_view *view, const gw_axes *axes,
                             gw_buffer *buffer, gw_view *staged) {
    if (!reorders(job, view, axes, buffer))
        return gw_stage_input(job, view, buffer, staged);
    GW_TRY(reserve_twin(job, job->device, view, buffer, staged));
    return gw_job_copy(job, view, staged);
}

gw_status gw_stage_output(gw_job *job, const gw_view *view, gw_buffer *buffer, gw_view *staged) {
    if (!gw_device_equal(view->device, job->device))
        return reserve_twin(job, job->device, view, buffer, staged);
    *staged = *view;
    return GW_OK;
}

gw_status gw_stage_finish(gw_job *job, const gw_view *staged, const gw_view *view) {
    return gw_device_equal(staged->device, view->device) ? GW_OK : gw_job_copy(job, staged, view);
}

gw_status gw_stage_gradient(gw_job *job, const gw_view *view, const gw_axes *axes,
                            gw_buffer *buffer, gw_view *staged) {
    return reorders(job, view, axes, buffer) ? reserve_twin(job, job->device, view, buffer, staged)
                                             : gw_stage_output(job, view, buffer, staged);
}

gw_status gw_stage_finish_gradient(gw_job *job, const gw_view *staged, const gw_view *view) {
    return staged->data == view->data ? GW_OK : gw_job_copy(job, staged, view);
}
