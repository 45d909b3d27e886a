/* The FFT method: overlap-save, with two boxes of input as the real and imaginary parts of a tile.
 *
 * A small tile is one thread's task. A large one is shared by all, phase by phase, so that the
 * workspace does not grow with their number. Where x is not the input's fastest axis, whole boxes
 * are gathered first, and those of interleaved layers together, for a batch of tiles. */
#include "convolve/cpu/overlap.h"
#include "cpu/parallel.h"

enum {
    CHUNK_POINTS = (16 << 10) / GW_REAL_BYTES,
    SHARED_TILE_BYTES = 16 << 20,   /* always shared from this size up */
    SHAREABLE_TILE_BYTES = 1 << 19, /* shared if there are too few tiles to go round */
};

static layout lay_out(const gw_job *job, const gw_cpu_correlator *correlator, int64_t interleaved,
                      bool outliers) {
    const gw_correlation *problem = &correlator->problem;
    const int64_t *size = correlator->tiling.size, mark_bytes = 2 * correlator->fft.points;
    const int64_t tile_bytes = correlator->fft.tile_cells * GW_REAL_BYTES;
    layout at = {.chunk_rows = gw_clamp(CHUNK_POINTS / size[GW_X], 1, size[GW_Y])};
    at.chunks_per_plane = gw_divide_up(size[GW_Y], at.chunk_rows);
    at.chunks = size[GW_Z] * at.chunks_per_plane;
    at.tiles = gw_overlap_tiles(&correlator->tiling, problem->layers);
    at.shared = tile_bytes >= SHARED_TILE_BYTES ||
                (tile_bytes >= SHAREABLE_TILE_BYTES && at.tiles < 2 * (int64_t)job->threads);
    const int64_t together = interleaved % 2 ? interleaved : interleaved / 2;
    const int64_t room = gw_min(GW_GATHER_BYTES / tile_bytes, at.tiles / job->threads);
    at.batch = at.shared ? 1 : gw_even_part(together, gw_min(room, GW_GATHERED / 2));
    at.tiles_per_task = gw_round_up(gw_tiling_group(job, &correlator->tiling, at.tiles), at.batch);
    at.weights = at.batch * tile_bytes;
    at.outliers = at.weights + (gw_weighting_is_on(&problem->weighting) ? tile_bytes : 0);
    at.marks = at.outliers + (outliers ? 2 * tile_bytes : 0);
    at.covered = at.marks + (problem->weighting.interpolate ? 0 : mark_bytes);
    at.findings = gw_round_up(at.covered + (outliers ? mark_bytes : 0), GW_LINE_BYTES);
    at.bytes = gw_round_up(at.findings + 2 * at.chunks * (int64_t)sizeof(finding), GW_LINE_BYTES);
    return at;
}

static gw_status reserve_scratch(gw_job *job, gw_cpu_correlator *correlator, const layout *at) {
    return gw_buffer_reserve(job, &correlator->scratch,
                             at->shared ? 1 : gw_min(job->threads, at->tiles), at->bytes);
}

/* ---- The spectrum ---- */

static gw_status make_spectrum(gw_job *team, gw_cpu_correlator *correlator) {
    const gw_fft *fft = &correlator->fft;
    const int64_t *size = correlator->tiling.size, *taps = correlator->problem.kernel_size;
    const int64_t copies = fft->along_x ? 1 : size[GW_X];
    const double scale = (double)copies / (double)fft->points;
    const double *tap = correlator->problem.taps;
    real *spectrum = memset(correlator->taps.data, 0, fft->tile_cells * sizeof(real));
    for (int64_t z = 0; z < taps[GW_Z]; z++)
        for (int64_t y = 0; y < taps[GW_Y]; y++)
            for (int64_t x = 0; x < taps[GW_X]; x++)
                gw_rows_fill(spectrum + (z * size[GW_Y] + y) * size[GW_X] + x, copies,
                             (real)(*tap++ * scale));
    return GW_REAL_NAME(gw_ffts).forward(team, fft, spectrum);
}

static gw_status prepare(gw_job *job, gw_cpu_correlator *correlator) {
    const int64_t *taps = correlator->problem.kernel_size;
    const bool along[3] = {taps[GW_Z] > 1, taps[GW_Y] > 1, taps[GW_X] > 1};
    gw_fft *fft = &correlator->fft;
    *fft = gw_fft_plan(correlator->tiling.size, along, GW_LANES, GW_REAL_BYTES);
    const layout at = lay_out(job, correlator, 1, false);
    GW_TRY(gw_buffer_reserve(job, &correlator->twiddles, fft->twiddle_cells + 1, sizeof(real)));
    GW_TRY(gw_buffer_reserve(job, &correlator->taps, fft->tile_cells, sizeof(real)));
    GW_TRY(reserve_scratch(job, correlator, &at));
    GW_REAL_NAME(gw_ffts).set_twiddles(fft, correlator->twiddles.data);
    gw_job team = *job;
    team.progress_to = team.progress_from;
    return make_spectrum(at.shared ? &team : NULL, correlator);
}

/* ---- Running ---- */

/* Loads or stores the boxes of a batch, those at one place in interleaved layers together. */
static void move_batch(const work *shared, int64_t first, real *cells, bool load) {
    const int64_t end = gw_min(2 * (first + shared->at.batch), shared->boxes.tiles);
    for (int64_t box = 2 * first; box < end;) {
        gw_patch patch = outputs_of(shared, box);
        patch.box.layers = (int)gw_min(end - box, shared->interleaved - box % shared->interleaved);
        patch.box.layer_pitch = shared->correlator->fft.imaginary;
        const gw_patch inputs = inputs_of(shared, patch);
        if (load)
            gw_rows_load(&shared->rows, &inputs, cells);
        else
            gw_rows_store(&shared->rows, &patch, cells, 0);
        box += patch.box.layers;
        cells += patch.box.layers * patch.box.layer_pitch;
    }
}

/* Colours are stored together, unless some are done already. A tile that stays pending is then
 * stored too, and overwritten later. Only a team can fail. */
static void run_batch(const work *shared, int64_t first, int64_t count, char *memory) {
    const bool together = gw_stack_colours(&shared->rows.arrays->output) > 1 &&
                          !memchr(shared->pending + first, 0, count);
    move_batch(shared, first, (real *)memory, true);
    for (int64_t index = first; index < first + count; index++)
        if (shared->pending[index])
            (void)gw_overlap_run_tile(shared, NULL, index, memory, !together, NULL);
    if (together)
        move_batch(shared, first, (real *)memory, false);
}

/* Fetches the next tile meanwhile, if `has_next`. */
static void run_plain(const work *shared, int64_t index, bool has_next, char *memory) {
    const int64_t parts = GW_REAL_NAME(gw_ffts).prefetch_parts(&shared->correlator->fft);
    gw_prefetch fetches[2] = {0};
    for (int i = 0; i < 2 && has_next; i++) {
        const gw_patch next = inputs_of(shared, outputs_of(shared, 2 * index + 2 + i));
        fetches[i] = gw_rows_aim(&shared->rows, &next, parts);
    }
    (void)gw_overlap_run_tile(shared, NULL, index, memory, true, fetches);
}

static void tiles_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    const layout *at = &shared->at;
    const int64_t end =
        gw_min((task + 1) * at->tiles_per_task, gw_divide_up(shared->boxes.tiles, 2));
    char *memory =
        (char *)shared->correlator->scratch.data + (shared->few ? task : worker) * at->bytes;
    for (int64_t index = task * at->tiles_per_task; index < end; index += at->batch) {
        const int64_t count = gw_min(at->batch, end - index);
        if (!memchr(shared->pending + index, 1, count))
            continue;
        if (shared->gathers)
            run_batch(shared, index, count, memory);
        else
            run_plain(shared, index, index + 1 < end && shared->pending[index + 1], memory);
    }
    gw_store_fence();
}

static gw_status run(gw_job *job, gw_cpu_correlator *correlator,
                     const gw_correlation_arrays *arrays, uint8_t *pending, bool outliers) {
    const int64_t tiles = gw_overlap_tiles(&correlator->tiling, arrays->input.layers);
    work shared = {.correlator = correlator,
                   .rows = {&correlator->problem, arrays},
                   .boxes = gw_partition_layers(&arrays->input, &arrays->output),
                   .outliers = outliers,
                   .few = tiles <= job->threads};
    shared.pending = pending;
    shared.interleaved = shared.boxes.layers > 1 ? shared.boxes.run : 1;
    shared.at = lay_out(job, correlator, shared.interleaved, outliers);
    shared.gathers = gw_stack_fast_axis(&arrays->input) != GW_X || shared.interleaved > 1;
    shared.boxes.layers = 1;
    memcpy(shared.boxes.tile, correlator->tiling.step, sizeof shared.boxes.tile);
    gw_partition_cut(&shared.boxes, &arrays->output, 1);
    if (reserve_scratch(job, correlator, &shared.at) != GW_OK) {
        shared.at = lay_out(job, correlator, 1, outliers);
        GW_TRY(reserve_scratch(job, correlator, &shared.at));
    }
    if (!shared.at.shared)
        return gw_parallel_for(job, gw_divide_up(tiles, shared.at.tiles_per_task), tiles_task,
                               &shared);
    const double from = job->progress_from, to = job->progress_to;
    gw_status status = GW_OK;
    for (int64_t index = 0; index < tiles && status == GW_OK; index++) {
        job->progress_from = job->progress_to = from + (to - from) * (double)index / (double)tiles;
        status = pending[index] ? gw_overlap_run_tile(&shared, job, index, correlator->scratch.data,
                                                      true, NULL)
                                : GW_OK;
    }
    job->progress_from = from;
    job->progress_to = to;
    return status;
}

const gw_overlap_kernels GW_REAL_NAME(gw_convolve_overlap) = {prepare, run};
