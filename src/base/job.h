/* A job is one call at work on one device: what every layer needs to know of the call.
 * runtime/job.h begins and ends one. */
#ifndef GW_BASE_JOB_H
#define GW_BASE_JOB_H

#include "base/probe.h"
#include "base/view.h"

typedef struct gw_gpu_limits {
    int capability; /* 90 for sm_90 */
    int multiprocessors;
    size_t shared_bytes; /* the most that one block may have, after the context's cap */
} gw_gpu_limits;

typedef struct gw_job {
    gw_context *context;
    gw_device device;
    int threads;          /* the context's; a worker's number is below this */
    struct gw_pool *pool; /* the context's threads */
    gw_isa isa;
    gw_gpu_limits gpu;        /* CUDA jobs only */
    struct gw_pinned *pinned; /* the context's buffers for transfers */
    const char *cufft_path;   /* the context's, or NULL */
    gw_probe *probe;          /* the context's, or NULL */
    gw_call call;
    /* The part of the whole call, within 0..1, that the present stage reports its progress in. */
    double progress_from, progress_to;
    double reported_at; /* seconds */
    int callers_gpu;    /* the current CUDA device to restore */
} gw_job;

GW_BEGIN_C

/* Seconds on a clock that never goes back. */
double gw_seconds_now(void);

/* Reports the present stage's share done, if a report is due. From the calling thread only. */
gw_status gw_job_progress(gw_job *job, double done);

GW_END_C

#endif
