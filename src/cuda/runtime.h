/* The CUDA runtime as C code sees it, without CUDA's types. In a build without CUDA,
 * gw_cuda_count() and gw_cuda_enter() fail, and the rest is never reached. */
#ifndef GW_CUDA_RUNTIME_H
#define GW_CUDA_RUNTIME_H

#include "base/job.h"
#include "base/stack.h"

#include <pthread.h>

GW_BEGIN_C

/* Makes a GPU current for this thread. gw_cuda_leave() restores the caller's, or none. */
gw_status gw_cuda_enter(int index, int *previous);
void gw_cuda_leave(int index, int previous);

gw_status gw_cuda_limits(int index, gw_gpu_limits *limits);
gw_status gw_cuda_allocate(int index, size_t bytes, void **data);
void gw_cuda_free(int index, void *data);

/* These work on the current GPU. */
gw_status gw_cuda_probe(void); /* fails if it cannot run this build's kernels */
gw_status gw_cuda_free_bytes(size_t *bytes);
gw_status gw_cuda_stream_create(void **stream); /* not ordered with the default stream */
void gw_cuda_stream_destroy(void *stream);      /* accepts NULL */
gw_status gw_cuda_wait(void *stream);
gw_status gw_cuda_zero(void *stream, void *data, size_t bytes);

/* Queues a copy between any two addresses. */
gw_status gw_cuda_move(void *stream, void *to, const void *from, size_t bytes);

/* Copies between pageable host memory and the job's GPU through pinned buffers, several times
 * faster than the driver does alone. On return the host memory is free to use. */
gw_status gw_cuda_upload(gw_job *job, void *to, const void *from, size_t bytes);
gw_status gw_cuda_download(gw_job *job, void *to, const void *from, size_t bytes);

typedef struct gw_cuda_run {
    void *to;
    const void *from;
    int64_t bytes; /* may be 0 */
    void *stream;
} gw_cuda_run;

/* An upload and a download at once. On return both streams are idle. */
gw_status gw_cuda_exchange(gw_job *job, gw_cuda_run up, gw_cuda_run down);

/* The pinned buffers of a context, made at first use. */
typedef struct gw_pinned {
    pthread_mutex_t lock;
    char *memory;
    int gpu; /* the one that was current then */
} gw_pinned;

void gw_pinned_release(gw_pinned *pinned);

/* Queues gw_copy() between stacks of one shape on the job's GPU. */
gw_status gw_cuda_convert(const gw_job *job, const gw_stack *input, const gw_stack *output);

GW_END_C

#endif
