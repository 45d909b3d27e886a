/* Fitting a batch into memory: how many shots run together, and where a gradient's checkpoints go.
 *
 * Checkpoints are binomial (Griewank, Optimization Methods and Software 1, 1992): with s known
 * states, rest among them, and no segment stepped over more than r times, a gradient can go back
 * through C(s + r, r) segments. */
#include "runtime/context.h"
#include "wave/batch.h"

enum {
    MOST_SWEEPS = 8,
    MOST_GROUP = 1 << 14,
    SPARING_BYTES = 64 << 20, /* for each shot */
    /* For each multiprocessor. A group whose state stays in the L2 cache steps half as fast again
     * as one twice its size: up to 32 MB on an H200. */
    CACHED_BYTES = 240 << 10,
    GPU_LEAST_CELLS = 1 << 20,  /* with fewer, it costs more than a second sweep would */
    THREAD_CELLS = 1 << 16,     /* enough that setting a group up counts for little */
    MOST_THREAD_CELLS = 4 << 20 /* on a larger grid, all threads share each shot */
};

static double reachable(int64_t states, int64_t repeats) {
    double count = repeats >= 0;
    for (int64_t r = 1; r <= repeats; r++)
        count = count * (double)(states + r) / (double)r;
    return count;
}

/* At most `most`. */
static int64_t repeats_for(int64_t segments, int64_t states, int64_t most) {
    int64_t repeats = 0;
    while (repeats < most && reachable(states, repeats) < (double)segments)
        repeats++;
    return repeats;
}

int64_t gw_wave_segments_to_skip(int64_t segments, int64_t free_slots) {
    if (free_slots == 0)
        return segments - 1;
    const int64_t repeats = repeats_for(segments, free_slots + 1, MOST_SWEEPS);
    const double skipped = fmax((double)segments - reachable(free_slots, repeats),
                                reachable(free_slots + 1, repeats - 2));
    return gw_clamp((int64_t)skipped, 1, segments - 1);
}

/* ---- Memory ---- */

static double row_bytes(const gw_wave_simulation *wave) {
    return (double)gw_wave_history_pitch(wave) * (double)gw_wave_cell_bytes(wave);
}

static double checkpoint_bytes(const gw_wave_simulation *wave) {
    return wave->group * gw_wave_role_cells(wave, GW_WAVE_STATE) * (double)gw_wave_cell_bytes(wave);
}

static double count_terms(const gw_wave_batch *batch) {
    const gw_wave_extent *extent = &batch->values.extent;
    return (extent->own_receivers ? batch->wave.group : 1) * extent->receiver_terms +
           (extent->emitters ? batch->wave.group * extent->source_terms : 0);
}

/* What a group needs besides its simulation, its history and its checkpoints. */
static double extra_bytes(const gw_wave_batch *batch) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_values *values = &batch->values;
    const gw_wave_extent *extent = &values->extent;
    const double traces = (double)extent->receivers * (double)extent->samples;
    double cells = traces + gw_wave_feed_cells(wave, extent, &values->sources), bytes = 0;
    if (wave->for_gradients) {
        const int apart = !gw_wave_one_group(batch); /* see totals.c */
        const double sums = apart + (apart + wave->for_density + wave->for_loss) *
                                        (wave->own_models ? wave->group : 1);
        cells += traces + (double)extent->receivers * (double)extent->records +
                 (double)extent->sources * (double)(extent->steps + 1) +
                 gw_wave_feed_cells(wave, extent, &values->receivers);
        bytes = sums * (double)gw_wave_nodes(&wave->grid) * sizeof(double) +
                count_terms(batch) * (sizeof(gw_wave_term) + sizeof(int64_t));
    }
    return bytes + wave->group * cells * (double)gw_wave_cell_bytes(wave);
}

/* Rows' worth of forward steps that keep no history. Moving a checkpoint takes about one. */
static double cost_of(gw_wave_schedule schedule) {
    const int64_t repeats = schedule.sweeps - 1;
    const double skipped =
        (double)(repeats * schedule.segments) - reachable(schedule.slots + 2, repeats - 1);
    return skipped * (double)schedule.rows + (double)schedule.segments;
}

/* The fewest sweeps that `room` allows: up to two with the longest segments, else at least cost. */
static gw_wave_schedule schedule_within(const gw_wave_batch *batch, double room) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_extent *extent = &batch->values.extent;
    const double left = room - gw_wave_memory(wave, extent) - extra_bytes(batch);
    if (!wave->for_gradients)
        return (gw_wave_schedule){.sweeps = left >= 0};
    const int64_t all_rows = gw_max(gw_divide_up(extent->steps, batch->options.every), 1);
    const double row = row_bytes(wave), checkpoint = checkpoint_bytes(wave);
    gw_wave_schedule best = {.sweeps = MOST_SWEEPS + 1};
    for (int64_t slots = 0; best.sweeps > 2 && left - (double)slots * checkpoint >= row; slots++) {
        const int64_t rows =
            (int64_t)fmin((left - (double)slots * checkpoint) / row, (double)all_rows);
        const int64_t segments = gw_divide_up(all_rows, rows);
        const int64_t sweeps = 1 + repeats_for(segments, slots + 1, MOST_SWEEPS);
        const gw_wave_schedule own = {gw_divide_up(all_rows, segments), segments, slots, sweeps};
        if (sweeps < best.sweeps || (sweeps == best.sweeps && cost_of(own) < cost_of(best)))
            best = own;
    }
    return best.sweeps > MOST_SWEEPS ? (gw_wave_schedule){0} : best;
}

static gw_status find_room(const gw_wave_batch *batch, const gw_job *job, double *room,
                           const char **limit) {
    const size_t budget = job->context->options.memory_bytes, asked = batch->options.memory_bytes;
    size_t all, usable;
    GW_TRY(gw_wave_room(job, &all, limit));
    GW_TRY(gw_job_room(job, &usable));
    *room = (double)(usable < all ? usable : all);
    if (budget && budget == usable)
        *limit = "the memory budget is";
    if (asked && (double)asked <= *room) {
        *room = (double)asked;
        *limit = "memory is";
    }
    return GW_OK;
}

static gw_status refuse(const gw_wave_batch *batch, double room, const char *limit) {
    const gw_wave_simulation *wave = &batch->wave;
    double enough = fmax(room, 1), short_of = room;
    while (!schedule_within(batch, enough).sweeps)
        enough *= 2;
    for (int halving = 0; halving < 40; halving++) {
        const double middle = (enough + short_of) / 2;
        *(schedule_within(batch, middle).sweeps ? &enough : &short_of) = middle;
    }
    int64_t shape[3];
    gw_wave_shape(wave->grid.ndim, wave->grid.size, shape);
    return GW_FAIL(GW_ERROR_MEMORY,
                   "%s on a %s grid of %s cells over %lld steps needs %s of memory (%.0f bytes)%s; "
                   "%s %s",
                   wave->for_gradients ? "a gradient" : "a shot", gw_dtype_name(wave->grid.dtype),
                   gw_shape_text(wave->grid.ndim, shape).text,
                   (long long)batch->values.extent.steps, gw_bytes_text(enough).text, ceil(enough),
                   wave->for_gradients ? " with the fewest checkpoints" : "", limit,
                   gw_bytes_text(room).text);
}

/* ---- Groups ---- */

/* No more than `most`, and on a GPU, as equal as groups can be. */
static int group_within(const gw_job *job, int64_t shots, int64_t most) {
    most = gw_clamp(most, 1, gw_clamp(shots, 1, MOST_GROUP));
    if (job->device.kind == GW_DEVICE_CUDA)
        return (int)gw_max(gw_divide_up(shots, gw_max(gw_divide_up(shots, most), 1)), 1);
    return (int)(most < job->threads || most == shots ? most : most / job->threads * job->threads);
}

/* Those that a GPU's multiprocessors hold, or else its L2 cache. */
static int64_t cached_shots(const gw_wave_simulation *wave, const gw_job *job, int64_t shots) {
    const int held =
        wave->on_chip ? wave->backend->shots_on_chip(job, &wave->grid, wave->for_gradients, shots)
                      : 0;
    if (held)
        return held;
    /* With a medium, each step's launches cost more than missing the cache does. */
    const int caches = wave->dense || wave->grid.relaxation.count ? 2 : 1;
    const double cells =
        gw_wave_role_cells(wave, wave->for_gradients ? GW_WAVE_ADJOINT : GW_WAVE_STATE);
    return (int64_t)((double)CACHED_BYTES * caches * job->gpu.multiprocessors /
                     (cells * (double)gw_wave_cell_bytes(wave)));
}

/* Tries ever smaller groups from `most` down to `least`, for one that takes at most `sweeps`. */
static bool try_groups(gw_wave_batch *batch, const gw_job *job, double room, int64_t most,
                       int64_t least, int64_t sweeps) {
    gw_wave_simulation *wave = &batch->wave;
    for (; most >= least; most = wave->group - gw_max(wave->group / 8, 1)) {
        wave->group = group_within(job, batch->values.extent.shots, most);
        batch->schedule = schedule_within(batch, room);
        if (batch->schedule.sweeps > 0 && batch->schedule.sweeps <= sweeps)
            return true;
    }
    return false;
}

gw_status gw_wave_fit_batch(gw_wave_simulation *wave, const gw_job *job, void *data) {
    gw_wave_batch *batch = data;
    const int64_t cells = gw_wave_kept_cells(&wave->grid),
                  shots = gw_max(batch->values.extent.shots, 1);
    const bool gpu = job->device.kind == GW_DEVICE_CUDA;
    const int64_t threads = cells > MOST_THREAD_CELLS ? 1 : job->threads;
    const int64_t each = wave->for_gradients ? 1 : gw_divide_up(THREAD_CELLS, cells);
    const int64_t most = gw_clamp(gpu ? cached_shots(wave, job, shots) : threads * each, 1, shots);
    const int64_t least = gw_clamp(gpu ? gw_divide_up(GPU_LEAST_CELLS, cells) : threads, 1, most);
    const char *limit;
    double room;
    GW_TRY(find_room(batch, job, &room, &limit));
    bool fits = false;
    /* The host steps a field again sooner than it finds fresh pages for it. So unasked, a gradient
     * starts from little memory there, and leaves half to others if it can. */
    const bool sparing = wave->for_gradients && !gpu && !batch->options.memory_bytes;
    const double modest = sparing ? room / 2 : room;
    for (int64_t part = most * SPARING_BYTES; sparing && !fits && (double)part < modest; part *= 2)
        fits = try_groups(batch, job, (double)part, most, most, 2);
    if (!fits && !try_groups(batch, job, modest, most, least, 1) &&
        !try_groups(batch, job, modest, most, 1, 2) &&
        !try_groups(batch, job, room, 1, 1, MOST_SWEEPS))
        return refuse(batch, room, limit);
    wave->sweeps = batch->schedule.sweeps;
    wave->batch_bytes = extra_bytes(batch) + (double)batch->schedule.rows * row_bytes(wave) +
                        (double)batch->schedule.slots * checkpoint_bytes(wave);
    return GW_OK;
}
