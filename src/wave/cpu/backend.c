/* The CPU back end: divides each step into bands of rows that march along z within a core's cache.
 * Receivers and maps read the field that a step starts from, so they share its parallel loop.
 * In a batch, each thread takes whole shots. */
#include "wave/cpu/cpu.h"

#include "cpu/parallel.h"

#include <stdatomic.h>

enum {
    BAND_BYTES = 512 << 10, /* the planes that a band has in use stay in a core's own cache */
    FEWEST_BAND_ROWS = 8,
    TASKS_PER_THREAD = 4,
    TASK_CELLS = 16 << 10, /* about 10 us: less work is not worth waking a thread for */
    TASK_TAPS = 16 << 10,
    TASK_SOURCE_CELLS = 2048,
    CHUNK_CELLS = 2048 /* of a gradient's step, whose passes find them in the first cache */
};

typedef struct stepping {
    const gw_wave_grid *grid;
    const gw_wave_points *points;
    const gw_wave_kernels *kernels;
    const gw_wave_gradient_kernels *gradients;
    const gw_wave_medium_kernels *medium; /* or NULL */
    const gw_wave_grid *updated;          /* the grid, less its layers if it is transposed */
    int64_t parts[2];                     /* along z and y */
    int64_t task_receivers;
    /* The present step. */
    int64_t step;
    bool updating, mapping, adding_energy;
    int64_t bands; /* tasks before those that record */
    atomic_bool not_finite;
} stepping;

static void divide(stepping *work, int threads) {
    const gw_wave_grid *grid = work->grid;
    const int64_t row_bytes = grid->pitch * (int64_t)gw_dtype_size(grid->dtype);
    const int64_t planes_in_use = (2 * grid->reach + 3) * (grid->density ? 2 : 1);
    const int64_t band_rows = gw_max(BAND_BYTES / (planes_in_use * row_bytes), FEWEST_BAND_ROWS);
    const int64_t planes = grid->updated[1] - grid->updated[0];
    const int64_t cells = planes * grid->size[GW_Y] * grid->size[GW_X];
    const int64_t tasks =
        gw_clamp(cells / TASK_CELLS, 1, threads > 1 ? threads * TASKS_PER_THREAD : 1);
    work->parts[GW_Y] = gw_divide_up(grid->size[GW_Y], band_rows);
    work->parts[GW_Z] = gw_min(gw_divide_up(tasks, work->parts[GW_Y]), planes);
    work->task_receivers = TASK_TAPS / (GW_WAVE_TAPS * GW_WAVE_TAPS) / (grid->ndim == 3 ? 8 : 1);
}

static bool update(const stepping *work, gw_wave_rows rows) {
    const gw_wave_grid *grid = work->grid;
    const int64_t step = work->step, row = gw_wave_history_row(grid, step);
    if (work->medium && !grid->transposed)
        return work->medium->step(grid, work->points, step, rows);
    if (row < 0 && !grid->transposed)
        return work->kernels->update(grid, step, rows);
    void *kept = row < 0 ? NULL
                         : (char *)grid->history.kept +
                               row * grid->history.pitch * (int64_t)gw_dtype_size(grid->dtype);
    const int planes =
        (int)gw_divide_up(CHUNK_CELLS, (int64_t)(rows.end[GW_Y] - rows.first[GW_Y]) * grid->width);
    bool finite = true;
    for (gw_wave_rows chunk = rows; chunk.first[GW_Z] < rows.end[GW_Z];
         chunk.first[GW_Z] += planes) {
        chunk.end[GW_Z] = (int)gw_min(chunk.first[GW_Z] + planes, rows.end[GW_Z]);
        if (work->medium) {
            finite &= work->medium->step(grid, work->points, step, chunk);
            work->gradients->answer(grid, step, chunk);
            continue;
        }
        if (!grid->transposed)
            work->gradients->keep_older(grid, step, chunk, kept);
        finite &= work->kernels->update(work->updated, step, chunk);
        if (grid->transposed)
            work->gradients->finish(grid, step, chunk, kept);
        else
            work->gradients->keep_change(grid, step, chunk, kept);
    }
    return finite;
}

static void step_task(void *data, int64_t index, int worker) {
    (void)worker;
    stepping *work = data;
    if (index >= work->bands) {
        const int64_t first = (index - work->bands) * work->task_receivers;
        work->kernels->record(work->grid, work->points, work->step, first,
                              gw_min(first + work->task_receivers, work->points->receivers));
        return;
    }
    const int64_t part[] = {index / work->parts[GW_Y], index % work->parts[GW_Y]};
    gw_wave_rows rows;
    const int64_t first[] = {work->grid->updated[0], 0};
    const int64_t size[] = {work->grid->updated[1] - first[GW_Z], work->grid->size[GW_Y]};
    for (int axis = GW_Z; axis <= GW_Y; axis++) {
        rows.first[axis] = (int)(first[axis] + size[axis] * part[axis] / work->parts[axis]);
        rows.end[axis] = (int)(first[axis] + size[axis] * (part[axis] + 1) / work->parts[axis]);
    }
    if (work->updating && !update(work, rows))
        work->not_finite = true;
    if (work->mapping)
        work->kernels->map(work->grid, work->points, work->step, rows);
    if (work->adding_energy)
        work->gradients->add_energy(work->grid, work->step, rows);
}

static void inject_task(void *data, int64_t index, int worker) {
    (void)worker;
    stepping *work = data;
    const int64_t first = index * TASK_SOURCE_CELLS;
    const int64_t end = gw_min(first + TASK_SOURCE_CELLS, work->points->cells);
    if (work->grid->transposed)
        work->gradients->feed(work->grid, work->points, work->step, first, end);
    else if (!work->kernels->inject(work->grid, work->points, work->step, first, end))
        work->not_finite = true;
}

static void image_sources_task(void *data, int64_t index, int worker) {
    (void)worker;
    const stepping *work = data;
    const gw_wave_points *fired = work->points->fired;
    work->gradients->image_sources(work->grid, fired, work->step, index * TASK_SOURCE_CELLS,
                                   gw_min((index + 1) * TASK_SOURCE_CELLS, fired->cells));
}

/* Goes from `first` steps done to `last`, observing the fields from `first_observed` on. */
static gw_status run_steps(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                           int64_t first, int64_t first_observed, int64_t last) {
    gw_wave_grid bare = *grid;
    memset(bare.slab, 0, sizeof bare.slab);
    stepping work = {.grid = grid,
                     .updated = grid->transposed ? &bare : grid,
                     .gradients = GW_REAL_TABLE(job->isa, grid->dtype, gw_wave_gradients),
                     .points = points,
                     .kernels = GW_REAL_TABLE(job->isa, grid->dtype, gw_wave_kernels)};
    if (gw_wave_has_medium(grid))
        work.medium = GW_REAL_TABLE(job->isa, grid->dtype, gw_wave_medium);
    divide(&work, job->threads);
    const int64_t recorders = gw_divide_up(points->receivers, work.task_receivers);
    const int64_t feeders = work.medium ? 0 : gw_divide_up(points->cells, TASK_SOURCE_CELLS);
    gw_job team = *job;
    if (work.parts[GW_Z] * work.parts[GW_Y] == 1 && recorders <= 1)
        team.threads = 1;
    for (work.step = first; work.step <= last; work.step++) {
        const bool records =
            work.step >= first_observed && gw_wave_record_row(points, work.step) >= 0;
        work.updating = work.step < last;
        work.mapping = work.step >= first_observed && gw_wave_maps_due(grid, points, work.step);
        work.adding_energy =
            work.step >= first_observed && gw_wave_energy_due(grid, points, work.step);
        work.bands = work.updating || work.mapping || work.adding_energy
                         ? work.parts[GW_Z] * work.parts[GW_Y]
                         : 0;
        if (work.updating && grid->transposed)
            GW_TRY(gw_parallel_for(job, feeders, inject_task, &work));
        GW_TRY(gw_parallel_for(&team, work.bands + (records ? recorders : 0), step_task, &work));
        if (work.updating && !grid->transposed)
            GW_TRY(gw_parallel_for(job, feeders, inject_task, &work));
        if (work.updating && points->fired)
            GW_TRY(gw_parallel_for(job, gw_divide_up(points->fired->cells, TASK_SOURCE_CELLS),
                                   image_sources_task, &work));
    }
    if (work.not_finite)
        __atomic_store_n(grid->not_finite, 1, __ATOMIC_RELAXED);
    return GW_OK;
}

/* ---- Batches ---- */

typedef struct volley {
    gw_job job;
    const gw_wave_grid *grid;
    const gw_wave_points *points;
    int64_t first, last;
} volley;

static void *moved(const void *array, int64_t bytes) {
    return array ? (char *)array + bytes : NULL;
}

static void move_all(void **const *arrays, int count, int64_t bytes) {
    for (int i = 0; i < count; i++)
        *arrays[i] = moved(*arrays[i], bytes);
}

static gw_wave_grid grid_of_shot(const gw_wave_grid *all, int64_t shot) {
    const int64_t bytes = shot * (int64_t)gw_dtype_size(all->dtype), *apart = all->apart;
    gw_wave_grid one = *all;
    const int64_t state = bytes * apart[all->transposed ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    void **const model[] = {&one.factor, &one.density, &one.strength};
    void **const summaries[] = {&one.peak, &one.rms, &one.tone[0], &one.tone[1], &one.energy};
    void **const adjoint[] = {&one.image,        &one.density_image, &one.strength_image,
                              &one.source_image, &one.unwound[0],    &one.unwound[1],
                              &one.unwound[2]};
    move_all(model, GW_COUNT_OF(model), bytes * apart[GW_WAVE_MODEL]);
    move_all(summaries, GW_COUNT_OF(summaries), bytes * apart[GW_WAVE_SUMMARY]);
    move_all(adjoint, GW_COUNT_OF(adjoint), bytes * apart[GW_WAVE_ADJOINT]);
    one.history.kept = moved(all->history.kept, bytes * gw_wave_kept_cells(all));
    one.history.fields = moved(all->history.fields, bytes * gw_wave_kept_field_cells(all));
    for (int l = 0; l < GW_WAVE_MAX_MECHANISMS; l++)
        one.relaxed[l] = moved(all->relaxed[l], state);
    for (int side = 0; side < 2; side++) {
        one.field[side] = moved(all->field[side], state);
        for (int axis = 0; axis < 3; axis++) {
            gw_wave_slab *slab = &one.slab[axis][side];
            slab->state = moved(slab->state, bytes * apart[GW_WAVE_STATE]);
            slab->profile = moved(slab->profile, bytes * all->profiles_apart);
            one.echo[axis][side] = moved(all->echo[axis][side], bytes * apart[GW_WAVE_ADJOINT]);
        }
    }
    return one;
}

static void run_shot(void *data, int64_t shot, int worker) {
    (void)worker;
    const volley *work = data;
    const int64_t bytes = (int64_t)gw_dtype_size(work->grid->dtype);
    const gw_wave_grid grid = grid_of_shot(work->grid, shot);
    gw_wave_points fired,
        points = gw_wave_points_of_shot(work->points, shot, grid.transposed ? bytes : 8, bytes);
    if (points.fired) {
        fired = gw_wave_points_of_shot(points.fired, shot, sizeof(double), bytes);
        points.fired = &fired;
    }
    gw_job job = work->job;
    /* Only a progress callback could make it fail, and steps have none. */
    (void)run_steps(&job, &grid, &points, work->first, work->first + 1, work->last);
}

/* Shots too few for half the threads take all of them in turn. */
static gw_status advance(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t first, int64_t last) {
    if (grid->shots == 1)
        return run_steps(job, grid, points, first, first + 1, last);
    const int64_t cells = gw_wave_kept_cells(grid);
    const bool by_shots = grid->shots >= gw_min(job->threads, cells / TASK_CELLS) / 2;
    volley work = {*job, grid, points, first, last};
    gw_job team = *job;
    (by_shots ? &work.job : &team)->threads = 1;
    return gw_parallel_for(&team, grid->shots, run_shot, &work);
}

static gw_status observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t step) {
    return run_steps(job, grid, points, step, step, step);
}

static int no_shots_on_chip(const gw_job *job, const gw_wave_grid *grid, bool transposed,
                            int64_t shots) {
    (void)job, (void)grid, (void)transposed, (void)shots;
    return 0;
}

/* A cache line is also the widest vector. */
const gw_wave_backend gw_wave_cpu = {.vector_bytes = 64,
                                     .row_bytes = 64,
                                     .survey = gw_wave_cpu_survey,
                                     .fill = gw_wave_cpu_fill,
                                     .shots_on_chip = no_shots_on_chip,
                                     .zero = gw_wave_cpu_zero,
                                     .advance = advance,
                                     .observe = observe,
                                     .compare = gw_wave_cpu_compare,
                                     .add_up = gw_wave_cpu_add_up,
                                     .couple = gw_wave_cpu_couple,
                                     .add_parts = gw_wave_cpu_add_parts,
                                     .fit_tone = gw_wave_cpu_fit_tone};
