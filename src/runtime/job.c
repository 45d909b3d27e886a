/* Choosing a device, and starting and ending a call. */
#include "runtime/context.h"
#include "runtime/host.h"

static const double GPU_START_SECONDS = 0.5;
static const double GPU_CALL_SECONDS = 1e-4;          /* allocating, launching and waiting */
static const double TRANSFER_BYTES_PER_SECOND = 25e9; /* PCIe 5 gives 33e9 up, 42e9 both ways */
static const size_t GPU_LEAST_FREE_BYTES = 256 << 20; /* for pieces, workspace and kernels */

gw_status gw_job_room(const gw_job *job, size_t *bytes) {
    const size_t budget = job->context->options.memory_bytes;
    *bytes = SIZE_MAX;
    if (job->device.kind == GW_DEVICE_CUDA) {
        GW_TRY(gw_cuda_free_bytes(bytes));
        *bytes -= *bytes / 8; /* for kernels, which load at their first launch */
    } else if (job->context->host_limit != SIZE_MAX) {
        *bytes = gw_host_memory_left();
    }
    *bytes = budget && budget < *bytes ? budget : *bytes;
    return GW_OK;
}

/* A GPU may be counted and still be of no use: without code for it in this build, with its memory
 * taken, or in a forked child. */
static bool gpu_serves(gw_context *context, double held_bytes) {
    gw_job job;
    size_t free_bytes = 0, room = SIZE_MAX;
    bool works = gw_job_begin(&job, context, (gw_device){GW_DEVICE_CUDA, 0}, NULL) == GW_OK;
    if (works) {
        works = gw_cuda_probe() == GW_OK && gw_cuda_free_bytes(&free_bytes) == GW_OK &&
                (held_bytes == 0 || gw_job_room(&job, &room) == GW_OK);
        (void)gw_job_end(&job, GW_OK);
    }
    atomic_store(&context->gpu_started, works); /* or only long work asks again */
    return works && free_bytes >= GPU_LEAST_FREE_BYTES && held_bytes <= (double)room;
}

gw_device gw_device_choose(gw_context *context, const gw_view *input, gw_cost cost) {
    if (input->device.kind == GW_DEVICE_CUDA)
        return input->device;
    if (context->options.device.kind != GW_DEVICE_AUTO)
        return context->options.device;
    const double on_gpu = (atomic_load(&context->gpu_started) ? 0 : GPU_START_SECONDS) +
                          GPU_CALL_SECONDS + cost.gpu_seconds +
                          cost.moved_bytes / TRANSFER_BYTES_PER_SECOND;
    /* Trying the GPU starts the driver, so it comes last. */
    const bool wins = on_gpu < cost.cpu_seconds / context->options.threads &&
                      gpu_serves(context, cost.held_bytes);
    return (gw_device){wins ? GW_DEVICE_CUDA : GW_DEVICE_CPU, 0};
}

gw_status gw_job_begin(gw_job *job, gw_context *context, gw_device device, const gw_call *call) {
    GW_REQUIRE(context);
    *job = (gw_job){.context = context,
                    .device = device,
                    .threads = context->options.threads,
                    .pool = &context->pool,
                    .isa = context->options.isa,
                    .probe = context->probe,
                    .pinned = &context->pinned,
                    .cufft_path = context->options.cufft_path,
                    .progress_to = 1};
    GW_TRY(gw_options_read("call", call, &job->call, sizeof job->call));
    if (job->call.progress)
        job->reported_at = gw_seconds_now();
    if (device.kind != GW_DEVICE_CUDA)
        return GW_OK;
    GW_TRY(gw_cuda_enter(device.index, &job->callers_gpu));
    atomic_store_explicit(&context->gpu_started, true, memory_order_relaxed);
    const gw_status status = gw_cuda_limits(device.index, &job->gpu);
    if (status != GW_OK)
        return gw_job_end(job, status);
    const size_t cap = context->options.shared_memory_bytes;
    if (cap && cap < job->gpu.shared_bytes)
        job->gpu.shared_bytes = cap;
    return GW_OK;
}

gw_status gw_job_end(gw_job *job, gw_status status) {
    if (job->device.kind == GW_DEVICE_CUDA)
        gw_cuda_leave(job->device.index, job->callers_gpu);
    return status;
}

gw_status gw_device_synchronize(gw_device device, const gw_call *call) {
    gw_call full;
    int previous;
    GW_TRY(gw_options_read("call", call, &full, sizeof full));
    if (device.kind != GW_DEVICE_CUDA)
        return GW_OK;
    GW_TRY(gw_cuda_enter(device.index, &previous));
    const gw_status status = gw_cuda_wait(full.stream);
    gw_cuda_leave(device.index, previous);
    return status;
}
