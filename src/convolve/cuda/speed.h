/* The cost model that chooses methods and tiles. Its figures were fitted on an H100; on other GPUs
 * only their ratios matter. An operation is one thread's instruction, with waiting counted in. */
#ifndef GW_CONVOLVE_CUDA_SPEED_H
#define GW_CONVOLVE_CUDA_SPEED_H

#include "gridwave/support.h"
#include "runtime/job.h"

#include <math.h>

static const double GW_LAUNCH_SECONDS = 4e-6;
static const double GW_OPERATIONS_PER_SECOND = 128 * 1.9e9; /* of one multiprocessor */
static const double GW_BYTES_PER_SECOND = 20e9;             /* its share of the memory's rate */
static const double GW_BUSY_THREADS = 384;                  /* fewer leave it waiting */

static const double GW_SMALL_CELL_OPERATIONS = 15;
static const double GW_SMALL_TAP_OPERATIONS = 1.25;
static const double GW_DIRECT_CELL_OPERATIONS = 15;
static const double GW_DIRECT_LOAD_OPERATIONS = 6;
static const double GW_DIRECT_PLANE_OPERATIONS = 70; /* the wait for each further plane of taps */
static const double GW_DIRECT_TAP_OPERATIONS = 1.15;
static const double GW_STAGED_WEIGHT = 1.25; /* 1D stages overlap memory and arithmetic less */
static const double GW_SEPARABLE_CELL_OPERATIONS = 14; /* in each pass */
static const double GW_SEPARABLE_TAP_OPERATIONS = 1.3;
static const double GW_SEPARABLE_WAIT =
    0.6; /* the share of its time that a lone block would idle */

static const double GW_ROUTE_CELL_OPERATIONS = 16;
static const double GW_ROUTE_TAP_OPERATIONS = 1.15;
static const double GW_ROUTE_BOX_OPERATIONS = 0.15; /* for each tap */

/* For each complex point. */
static const double GW_SMALL_TILE_OPERATIONS = 140;
static const double GW_LARGE_TILE_OPERATIONS = 180;
static const double GW_PASS_OPERATIONS = 30;
static const double GW_BUTTERFLY_OPERATIONS = 30; /* a trip through shared memory */
static const double GW_CUFFT_BYTES = 16;          /* in complex points moved, for each axis */

/* One launch. */
typedef struct gw_work {
    double blocks;
    int threads;
    double operations; /* of one block */
    double bytes;      /* of all of them */
} gw_work;

static inline double gw_work_seconds(const gw_job *job, const gw_work *work) {
    const double turns = ceil(work->blocks / job->gpu.multiprocessors);
    const double arithmetic =
        fmax(turns, GW_BUSY_THREADS / work->threads) * work->operations / GW_OPERATIONS_PER_SECOND;
    const double memory = work->bytes / (GW_BYTES_PER_SECOND * job->gpu.multiprocessors);
    /* The two overlap, but not perfectly. */
    return GW_LAUNCH_SECONDS + fmax(arithmetic, memory) + fmin(arithmetic, memory) / 8;
}

/* The time of a multiply-add against float32. Data-centre GPUs have capabilities ending in 0. */
static inline double gw_arithmetic_weight(const gw_job *job, gw_dtype real) {
    if (real == GW_FLOAT32)
        return 1;
    return job->gpu.capability % 10 == 0 && job->gpu.capability <= 100 ? 2.5 : 48;
}

#endif
