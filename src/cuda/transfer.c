/* Moving pageable host memory to and from a GPU. The driver copies it through its own pinned buffer
 * on one thread; here all threads fill or empty one pinned buffer while others are on the bus, in
 * both directions at once. */
#include "cpu/parallel.h"
#include "cuda/check.h"
#include "cuda/runtime.h"

#include <string.h>

enum {
    CHUNK = 8 << 20,          /* 0.15 ms on the bus, long beside waking the threads */
    CHUNKS = 4,               /* two take turns in each direction */
    SLICE = 128 << 10,        /* one thread's share at a time */
    WORTH_PINNING = 4 * CHUNK /* pinning the buffers takes about as long as copying this much */
};

/* One direction. */
typedef struct transfer {
    gw_cuda_run run;
    char *pinned;
    cudaEvent_t moved[2]; /* the bus is done with that chunk */
} transfer;

void gw_pinned_release(gw_pinned *pinned) {
    int previous;
    if (!pinned->memory || gw_cuda_enter(pinned->gpu, &previous) != GW_OK)
        return;
    if (cudaFreeHost(pinned->memory) != cudaSuccess)
        (void)cudaGetLastError();
    gw_cuda_leave(pinned->gpu, previous);
}

static gw_status pin_once(gw_pinned *pinned, int gpu) {
    if (pinned->memory)
        return GW_OK;
    void *memory;
    GW_CUDA_TRY(cudaHostAlloc(&memory, CHUNKS * (size_t)CHUNK, cudaHostAllocPortable));
    pinned->memory = memory;
    pinned->gpu = gpu;
    return GW_OK;
}

static void copy_slice(void *data, int64_t index, int worker) {
    const gw_cuda_run *copy = data;
    const int64_t start = index * SLICE;
    (void)worker;
    memcpy((char *)copy->to + start, (const char *)copy->from + start,
           gw_min(SLICE, copy->bytes - start));
}

static gw_status copy_on_host(gw_job *job, void *to, const void *from, int64_t bytes) {
    gw_cuda_run copy = {.to = to, .from = from, .bytes = bytes};
    return gw_parallel_for(job, gw_divide_up(bytes, SLICE), copy_slice, &copy);
}

static char *buffer_of(const transfer *way, int64_t chunk) {
    return way->pinned + chunk % 2 * CHUNK;
}

/* 0 past the last chunk. */
static int64_t bytes_of(const transfer *way, int64_t chunk) {
    return gw_clamp(way->run.bytes - chunk * CHUNK, 0, CHUNK);
}

static gw_status queue_chunk(transfer *way, int64_t chunk, void *to, const void *from) {
    GW_TRY(gw_cuda_move(way->run.stream, to, from, bytes_of(way, chunk)));
    GW_CUDA_TRY(cudaEventRecord(way->moved[chunk % 2], way->run.stream));
    return GW_OK;
}

static gw_status send_chunk(gw_job *job, transfer *up, int64_t chunk) {
    if (bytes_of(up, chunk) == 0)
        return GW_OK;
    GW_CUDA_TRY(cudaEventSynchronize(up->moved[chunk % 2]));
    GW_TRY(copy_on_host(job, buffer_of(up, chunk), (const char *)up->run.from + chunk * CHUNK,
                        bytes_of(up, chunk)));
    return queue_chunk(up, chunk, (char *)up->run.to + chunk * CHUNK, buffer_of(up, chunk));
}

static gw_status ask_for_chunk(transfer *down, int64_t chunk) {
    if (bytes_of(down, chunk) == 0)
        return GW_OK;
    return queue_chunk(down, chunk, buffer_of(down, chunk),
                       (const char *)down->run.from + chunk * CHUNK);
}

static gw_status receive_chunk(gw_job *job, transfer *down, int64_t chunk) {
    if (bytes_of(down, chunk) == 0)
        return GW_OK;
    GW_CUDA_TRY(cudaEventSynchronize(down->moved[chunk % 2]));
    return copy_on_host(job, (char *)down->run.to + chunk * CHUNK, buffer_of(down, chunk),
                        bytes_of(down, chunk));
}

static gw_status move_chunks(gw_job *job, transfer *up, transfer *down) {
    GW_TRY(pin_once(job->pinned, job->device.index));
    up->pinned = job->pinned->memory;
    down->pinned = up->pinned + 2 * (size_t)CHUNK;
    for (int i = 0; i < CHUNKS; i++)
        GW_CUDA_TRY(
            cudaEventCreateWithFlags(&(i < 2 ? up : down)->moved[i % 2], cudaEventDisableTiming));
    GW_TRY(ask_for_chunk(down, 0));
    for (int64_t chunk = 0; bytes_of(up, chunk) + bytes_of(down, chunk) > 0; chunk++) {
        GW_TRY(ask_for_chunk(down, chunk + 1));
        GW_TRY(send_chunk(job, up, chunk));
        GW_TRY(receive_chunk(job, down, chunk));
    }
    return GW_OK;
}

/* Even after a failure, the bus must be done with the buffers before another call has them. */
static gw_status finish(transfer *way, gw_status status) {
    const gw_status waited = gw_cuda_wait(way->run.stream);
    for (int i = 0; i < 2; i++)
        if (way->moved[i] && gw_cuda_check(cudaEventDestroy(way->moved[i]), "an event") != GW_OK)
            status = GW_ERROR_DEVICE;
    return waited != GW_OK ? waited : status;
}

static gw_status move_plainly(const gw_cuda_run *run) {
    return run->bytes > 0 ? gw_cuda_move(run->stream, run->to, run->from, run->bytes) : GW_OK;
}

gw_status gw_cuda_exchange(gw_job *job, gw_cuda_run up, gw_cuda_run down) {
    pthread_mutex_t *lock = &job->pinned->lock;
    transfer ways[] = {{.run = up}, {.run = down}};
    /* A thread that finds the buffers taken copies plainly instead of waiting for them. */
    const bool pinned = up.bytes + down.bytes >= WORTH_PINNING && pthread_mutex_trylock(lock) == 0;
    gw_status status = pinned ? move_chunks(job, &ways[0], &ways[1]) : move_plainly(&up);
    if (!pinned && status == GW_OK)
        status = move_plainly(&down);
    status = finish(&ways[1], finish(&ways[0], status));
    if (pinned)
        pthread_mutex_unlock(lock);
    return status;
}

gw_status gw_cuda_upload(gw_job *job, void *to, const void *from, size_t bytes) {
    const gw_cuda_run none = {.stream = job->call.stream};
    return gw_cuda_exchange(job, (gw_cuda_run){to, from, (int64_t)bytes, none.stream}, none);
}

gw_status gw_cuda_download(gw_job *job, void *to, const void *from, size_t bytes) {
    const gw_cuda_run none = {.stream = job->call.stream};
    return gw_cuda_exchange(job, none, (gw_cuda_run){to, from, (int64_t)bytes, none.stream});
}
