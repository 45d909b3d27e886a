/* The GPU back end's table, and its choice of a kernel. */
#include "cuda/runtime.h"
#include "wave/cuda/chip.h"

enum {
    /* For each multiprocessor. On fewer cells, launches and the start of each march take longer
     * than reading every neighbour through the caches. */
    FEWEST_MARCHED_CELLS = 1 << 16, /* 205^3 on an H100 */
    FEWEST_STEPS_ON_CHIP = 4        /* to repay moving the tiles in and out */
};

static gw_status zero(gw_job *job, void *data, size_t bytes) {
    return gw_cuda_zero(job->call.stream, data, bytes);
}

static int shots_on_chip(const gw_job *job, const gw_wave_grid *grid, bool transposed,
                         int64_t shots) {
    return gw_wave_plan_chip(job, grid, transposed, shots).shots;
}

static gw_status advance_plainly(gw_job *job, const gw_wave_grid *grid,
                                 const gw_wave_points *points, int64_t first, int64_t last) {
    const int64_t cells =
        (int64_t)(grid->updated[1] - grid->updated[0]) * grid->size[GW_Y] * grid->size[GW_X];
    const bool large = cells >= (int64_t)FEWEST_MARCHED_CELLS * job->gpu.multiprocessors;
    if (grid->arrivals && !grid->peak && !grid->rms &&
        (grid->transposed || last - first >= FEWEST_STEPS_ON_CHIP)) {
        const gw_wave_chip_plan plan = gw_wave_plan_chip(job, grid, grid->transposed, grid->shots);
        if (plan.shots)
            return gw_wave_gpu_chip(job, &plan, grid, points, first, last);
    }
    const bool marches = grid->ndim == 3 && grid->shots == 1 &&
                         (large || gw_probe_bars(job->probe, GW_WAVE_RESIDENT));
    const bool half = grid->history.kept || grid->energy || grid->transposed;
    if (marches && half && gw_wave_marches_halves(grid))
        return gw_wave_gpu_march_half(job, grid, points, first, last);
    if (half || grid->shots > 1)
        return gw_wave_gpu_batch(job, grid, points, first, last);
    return (marches ? gw_wave_gpu_march : gw_wave_gpu_resident)(job, grid, points, first, last);
}

/* The plain kernels know no receiving transducers or tones. From the first field that one of those
 * takes, they go a step at a time, and gw_wave_gpu_points() observes. */
static gw_status advance(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t first, int64_t last) {
    if (gw_wave_has_medium(grid))
        return gw_wave_gpu_medium(job, grid, points, first, last);
    const int64_t unaided = points->first_tap && points->receivers ? first
                            : grid->tone[0] ? gw_clamp(points->toned[0] - 1, first, last)
                                            : last;
    if (unaided > first)
        GW_TRY(advance_plainly(job, grid, points, first, unaided));
    gw_wave_grid bare = *grid;
    gw_wave_points sources = *points;
    bare.peak = bare.rms = bare.tone[0] = NULL;
    sources.receivers = 0;
    for (int64_t step = unaided; step < last; step++) {
        GW_TRY(advance_plainly(job, &bare, &sources, step, step + 1));
        GW_TRY(gw_wave_gpu_points(job, grid, points, step + 1, false, true));
    }
    return GW_OK;
}

static gw_status observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t step) {
    if (points->first_tap || grid->tone[0])
        return gw_wave_gpu_points(job, grid, points, step, false, true);
    return gw_wave_gpu_observe(job, grid, points, step);
}

const gw_wave_backend gw_wave_cuda = {.vector_bytes = 16,
                                      .row_bytes = 128,
                                      .survey = gw_wave_gpu_survey,
                                      .fill = gw_wave_gpu_fill,
                                      .shots_on_chip = shots_on_chip,
                                      .zero = zero,
                                      .advance = advance,
                                      .observe = observe,
                                      .compare = gw_wave_gpu_compare,
                                      .add_up = gw_wave_gpu_add_up,
                                      .couple = gw_wave_gpu_couple,
                                      .add_parts = gw_wave_gpu_add_parts,
                                      .fit_tone = gw_wave_gpu_fit_tone};
