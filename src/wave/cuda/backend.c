/* The GPU back end's table, and its choice of a kernel. */
#include "cuda/runtime.h"
#include "wave/cuda/gpu.h"

enum {
    /* For each multiprocessor. On fewer cells, launches and the start of each march take longer
     * than reading every neighbour through the caches. */
    FEWEST_MARCHED_CELLS = 1 << 16 /* 205^3 on an H100 */
};

static gw_status zero(gw_job *job, void *data, size_t bytes) {
    return gw_cuda_zero(job->call.stream, data, bytes);
}

static gw_status advance(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t first, int64_t last) {
    const int64_t cells =
        (int64_t)(grid->updated[1] - grid->updated[0]) * grid->size[GW_Y] * grid->size[GW_X];
    const bool large = cells >= (int64_t)FEWEST_MARCHED_CELLS * job->gpu.multiprocessors;
    if (grid->shots > 1 || grid->history.kept || grid->energy || grid->transposed)
        return gw_wave_gpu_batch(job, grid, points, first, last);
    if (grid->ndim == 3 && (large || gw_probe_bars(job->probe, GW_WAVE_RESIDENT)))
        return gw_wave_gpu_march(job, grid, points, first, last);
    return gw_wave_gpu_resident(job, grid, points, first, last);
}

const gw_wave_backend gw_wave_cuda = {16,
                                      128,
                                      gw_wave_gpu_survey,
                                      gw_wave_gpu_fill,
                                      zero,
                                      advance,
                                      gw_wave_gpu_observe,
                                      gw_wave_gpu_compare,
                                      gw_wave_gpu_add_up};
