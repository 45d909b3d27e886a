/* The GPU runtime of a build without CUDA: every request fails with the reason. */
#include "cuda/runtime.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static gw_status absent(void) {
    return GW_FAIL(GW_ERROR_DEVICE, "this gridwave was built without CUDA; rebuild it with nvcc");
}

gw_status gw_cuda_count(int *count) {
    GW_REQUIRE(count);
    *count = 0;
    return absent();
}

gw_status gw_cuda_describe(int index, gw_cuda_info *info) {
    return absent();
}

gw_status gw_cuda_enter(int index, int *previous) {
    return absent();
}

void gw_cuda_leave(int index, int previous) {
}

gw_status gw_cuda_limits(int index, gw_gpu_limits *limits) {
    return absent();
}

gw_status gw_cuda_allocate(int index, size_t bytes, void **data) {
    return absent();
}

void gw_cuda_free(int index, void *data) {
}

gw_status gw_cuda_probe(void) {
    return absent();
}

gw_status gw_cuda_free_bytes(size_t *bytes) {
    return absent();
}

gw_status gw_cuda_stream_create(void **stream) {
    return absent();
}

void gw_cuda_stream_destroy(void *stream) {
}

gw_status gw_cuda_exchange(gw_job *job, gw_cuda_run up, gw_cuda_run down) {
    return absent();
}

gw_status gw_cuda_wait(void *stream) {
    return absent();
}

gw_status gw_cuda_zero(void *stream, void *data, size_t bytes) {
    return absent();
}

gw_status gw_cuda_move(void *stream, void *to, const void *from, size_t bytes) {
    return absent();
}

gw_status gw_cuda_upload(gw_job *job, void *to, const void *from, size_t bytes) {
    return absent();
}

gw_status gw_cuda_download(gw_job *job, void *to, const void *from, size_t bytes) {
    return absent();
}

void gw_pinned_release(gw_pinned *pinned) {
}

gw_status gw_cuda_convert(const gw_job *job, const gw_stack *input, const gw_stack *output) {
    return absent();
}
