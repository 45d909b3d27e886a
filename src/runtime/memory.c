/* Allocating on either device. */
#include "system/memory.h"
#include "runtime/context.h"
#include "runtime/host.h"

#include <stdlib.h>

enum {
    THREAD_BYTES = 2 << 20, /* for its tiles, which no budget denies a thread */
    /* Reading the cgroups takes about 0.1 ms, so it is done only for more than this many bytes, or
     * in a context, for more than one part in LIMIT_PARTS of the limit. */
    CHECKED_BYTES = 16 << 20,
    LIMIT_PARTS = 64
};

gw_status gw_context_check_memory(const gw_context *context, size_t bytes) {
    GW_REQUIRE(context);
    return bytes > context->host_limit / LIMIT_PARTS ? gw_host_memory_check(bytes) : GW_OK;
}

static gw_status allocate(gw_device device, size_t bytes, void **data) {
    bytes = bytes ? bytes : 1;
    if (device.kind == GW_DEVICE_CUDA)
        return gw_cuda_allocate(device.index, bytes, data);
    *data = gw_aligned_allocate(bytes);
    if (!*data)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory: %.1f MiB more is needed",
                       (double)bytes / (1 << 20));
    return GW_OK;
}

static void release(gw_device device, void *data) {
    if (data && device.kind == GW_DEVICE_CUDA)
        gw_cuda_free(device.index, data);
    else
        gw_aligned_free(data);
}

gw_status gw_view_allocate(gw_device device, gw_dtype dtype, int ndim, const int64_t *shape,
                           gw_view *view) {
    GW_REQUIRE(view);
    gw_view made = gw_view_dense(NULL, dtype, ndim, shape);
    made.device = device;
    *view = (gw_view){0};
    GW_TRY(gw_data_check_form("the array", &made));
    const size_t bytes = gw_view_count(&made) * gw_dtype_size(dtype);
    if (device.kind == GW_DEVICE_CPU && bytes > CHECKED_BYTES)
        GW_TRY(gw_host_memory_check(bytes));
    GW_TRY(allocate(device, bytes, &made.data));
    *view = made;
    return GW_OK;
}

void gw_view_free(gw_view *view) {
    if (!view)
        return;
    release(view->device, view->data);
    view->data = NULL;
}

int64_t gw_job_tile_room(const gw_job *job) {
    return job->context->options.memory_bytes ? THREAD_BYTES : INT64_MAX;
}

gw_status gw_buffer_reserve(const gw_job *job, gw_buffer *buffer, int64_t count,
                            int64_t item_bytes) {
    int64_t bytes;
    GW_TRY(gw_size_product(count, item_bytes, &bytes));
    if (buffer->data && buffer->bytes >= (size_t)bytes &&
        gw_device_equal(buffer->device, job->device))
        return GW_OK;
    gw_buffer_release(buffer);
    const size_t budget = job->context->options.memory_bytes;
    const bool tiles =
        job->device.kind == GW_DEVICE_CPU && bytes <= (int64_t)job->threads * THREAD_BYTES;
    if (budget && (size_t)bytes > budget && !tiles)
        return GW_FAIL(GW_ERROR_MEMORY, "the work needs %s of memory at once; the budget is %s",
                       gw_bytes_text((double)bytes).text, gw_bytes_text((double)budget).text);
    if (job->device.kind == GW_DEVICE_CPU)
        GW_TRY(gw_context_check_memory(job->context, bytes));
    void *data = NULL;
    GW_TRY(allocate(job->device, bytes, &data));
    *buffer = (gw_buffer){data, bytes, job->device};
    return GW_OK;
}

gw_status gw_buffer_fill(const gw_job *job, gw_buffer *buffer, const void *host, int64_t bytes) {
    GW_TRY(gw_buffer_reserve(job, buffer, bytes, 1));
    if (job->device.kind == GW_DEVICE_CUDA) {
        GW_TRY(gw_cuda_move(job->call.stream, buffer->data, host, bytes));
        return gw_cuda_wait(job->call.stream);
    }
    if (bytes > 0)
        memcpy(buffer->data, host, bytes);
    return GW_OK;
}

void gw_buffer_release(gw_buffer *buffer) {
    release(buffer->device, buffer->data);
    *buffer = (gw_buffer){0};
}
