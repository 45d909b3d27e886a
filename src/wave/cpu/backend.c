/* The CPU back end: divides each step into bands of rows that march along z within a core's cache.
 * Receivers and maps read the field that a step starts from, so they share its parallel loop. */
#include "wave/cpu/cpu.h"

#include "cpu/parallel.h"
#include "cpu/tile.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    BAND_BYTES = 512 << 10, /* the planes that a band has in use stay in a core's own cache */
    FEWEST_BAND_ROWS = 8,
    TASKS_PER_THREAD = 4,
    TASK_CELLS = 16 << 10, /* about 10 us: less work is not worth waking a thread for */
    TASK_TAPS = 16 << 10,
    TASK_SOURCE_CELLS = 2048,
    TASK_BYTES = 2 << 20,
    RUN_CELLS = 1024 /* of the velocity, held as float64 on the stack */
};

/* ---- The model ---- */

typedef struct model_pass {
    const gw_wave_grid *grid;
    const gw_stack *velocity;
    const gw_tile_kernels *tiles;
    double scale;
    int64_t rows, task_rows, first_index;
    gw_wave_survey *parts; /* one for each worker */
} model_pass;

static gw_status run_pass(gw_job *job, model_pass *pass, int64_t rows, int64_t width,
                          gw_task *task) {
    pass->tiles = GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles);
    pass->rows = rows;
    pass->task_rows = gw_divide_up(TASK_CELLS, width);
    return gw_parallel_for(job, gw_divide_up(rows, pass->task_rows), task, pass);
}

static void survey_rows(void *data, int64_t index, int worker) {
    const model_pass *pass = data;
    const gw_stack *velocity = pass->velocity;
    const int64_t width = velocity->size[GW_X], height = velocity->size[GW_Y];
    gw_wave_survey part = gw_wave_survey_empty();
    double values[RUN_CELLS];
    for (int64_t row = index * pass->task_rows;
         row < gw_min((index + 1) * pass->task_rows, pass->rows); row++) {
        for (int64_t x = 0; x < width; x += RUN_CELLS) {
            const int64_t count = gw_min(width - x, RUN_CELLS);
            const int64_t offset = gw_stack_offset(velocity, row / height, row % height, x);
            pass->tiles->load_row(velocity, velocity->data + offset, count, values);
            for (int64_t i = 0; i < count; i++)
                gw_wave_survey_add(&part, pass->first_index + row * width + x + i, values[i]);
        }
    }
    gw_wave_survey_merge(&pass->parts[worker], part);
}

static gw_status survey_model(gw_job *job, const gw_stack *velocity, int64_t first_index,
                              gw_wave_survey *survey) {
    model_pass pass = {.velocity = velocity,
                       .first_index = first_index,
                       .parts = malloc(job->threads * sizeof *pass.parts)};
    if (!pass.parts)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %d threads", job->threads);
    *survey = gw_wave_survey_empty();
    for (int i = 0; i < job->threads; i++)
        pass.parts[i] = *survey;
    const gw_status status = run_pass(job, &pass, velocity->size[GW_Z] * velocity->size[GW_Y],
                                      velocity->size[GW_X], survey_rows);
    for (int i = 0; i < job->threads; i++)
        gw_wave_survey_merge(survey, pass.parts[i]);
    free(pass.parts);
    return status;
}

/* The layers take the velocity of the nearest node of the model. */
static void fill_rows(void *data, int64_t index, int worker) {
    (void)worker;
    static const gw_border clamp = {{GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}, 0};
    const model_pass *pass = data;
    const gw_wave_grid *grid = pass->grid;
    const int64_t size[] = {1, 1, RUN_CELLS};
    const gw_stack factors = gw_stack_dense(grid->factor, grid->dtype, 1, size);
    double values[RUN_CELLS];
    for (int64_t row = index * pass->task_rows;
         row < gw_min((index + 1) * pass->task_rows, pass->rows); row++) {
        const int z = grid->owned[0] + (int)(row / grid->size[GW_Y]),
                  y = (int)(row % grid->size[GW_Y]);
        for (int x = 0; x < grid->size[GW_X]; x += RUN_CELLS) {
            const int count = (int)gw_min(grid->size[GW_X] - x, RUN_CELLS);
            const gw_box box = {.origin = {z - grid->layer[GW_Z][0], y - grid->layer[GW_Y][0],
                                           x - grid->layer[GW_X][0]},
                                .size = {1, 1, count}};
            pass->tiles->load_box(pass->velocity, pass->velocity->data, &clamp, &box, values);
            for (int i = 0; i < count; i++)
                values[i] = gw_wave_factor(grid, z, y, x + i, values[i] * pass->scale);
            char *to = factors.data + gw_wave_cell(grid, z, y, x) * factors.stride[GW_X];
            pass->tiles->store_row(&factors, to, count, values);
        }
    }
}

static gw_status fill(gw_job *job, const gw_wave_grid *grid, const gw_stack *velocity,
                      double scale) {
    model_pass pass = {.grid = grid, .velocity = velocity, .scale = scale};
    return run_pass(job, &pass, (int64_t)(grid->owned[1] - grid->owned[0]) * grid->size[GW_Y],
                    grid->size[GW_X], fill_rows);
}

static void zero_task(void *data, int64_t index, int worker) {
    (void)worker;
    const gw_buffer *whole = data;
    memset((char *)whole->data + index * TASK_BYTES, 0,
           gw_min((int64_t)whole->bytes - index * TASK_BYTES, TASK_BYTES));
}

static gw_status zero(gw_job *job, void *data, size_t bytes) {
    gw_buffer whole = {.data = data, .bytes = bytes};
    return gw_parallel_for(job, gw_divide_up((int64_t)bytes, TASK_BYTES), zero_task, &whole);
}

/* ---- Stepping ---- */

typedef struct stepping {
    const gw_wave_grid *grid;
    const gw_wave_points *points;
    const gw_wave_kernels *kernels;
    int64_t parts[2]; /* along z and y */
    int64_t task_receivers;
    /* The present step. */
    int64_t step;
    bool updating, mapping;
    int64_t bands; /* tasks before those that record */
    atomic_bool not_finite;
} stepping;

static void divide(stepping *work, int threads) {
    const gw_wave_grid *grid = work->grid;
    const int64_t row_bytes = grid->pitch * (int64_t)gw_dtype_size(grid->dtype);
    const int64_t planes_in_use = 2 * grid->reach + 3;
    const int64_t band_rows = gw_max(BAND_BYTES / (planes_in_use * row_bytes), FEWEST_BAND_ROWS);
    const int64_t planes = grid->updated[1] - grid->updated[0];
    const int64_t cells = planes * grid->size[GW_Y] * grid->size[GW_X];
    const int64_t tasks =
        gw_clamp(cells / TASK_CELLS, 1, threads > 1 ? threads * TASKS_PER_THREAD : 1);
    work->parts[GW_Y] = gw_divide_up(grid->size[GW_Y], band_rows);
    work->parts[GW_Z] = gw_min(gw_divide_up(tasks, work->parts[GW_Y]), planes);
    work->task_receivers = TASK_TAPS / (GW_WAVE_TAPS * GW_WAVE_TAPS) / (grid->ndim == 3 ? 8 : 1);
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
    if (work->updating && !work->kernels->update(work->grid, work->step, rows))
        work->not_finite = true;
    if (work->mapping)
        work->kernels->map(work->grid, work->points, work->step, rows);
}

static void inject_task(void *data, int64_t index, int worker) {
    (void)worker;
    stepping *work = data;
    const int64_t first = index * TASK_SOURCE_CELLS;
    if (!work->kernels->inject(work->grid, work->points, work->step, first,
                               gw_min(first + TASK_SOURCE_CELLS, work->points->cells)))
        work->not_finite = true;
}

/* Goes from `first` steps done to `last`, observing the fields from `first_observed` on. */
static gw_status run_steps(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                           int64_t first, int64_t first_observed, int64_t last) {
    stepping work = {.grid = grid,
                     .points = points,
                     .kernels = GW_REAL_TABLE(job->isa, grid->dtype, gw_wave_kernels)};
    divide(&work, job->threads);
    const int64_t recorders = gw_divide_up(points->receivers, work.task_receivers);
    gw_job team = *job;
    if (work.parts[GW_Z] * work.parts[GW_Y] == 1 && recorders <= 1)
        team.threads = 1;
    for (work.step = first; work.step <= last; work.step++) {
        const bool records =
            work.step >= first_observed && gw_wave_record_row(points, work.step) >= 0;
        work.updating = work.step < last;
        work.mapping = work.step >= first_observed && gw_wave_maps_due(grid, points, work.step);
        work.bands = work.updating || work.mapping ? work.parts[GW_Z] * work.parts[GW_Y] : 0;
        GW_TRY(gw_parallel_for(&team, work.bands + (records ? recorders : 0), step_task, &work));
        if (work.updating)
            GW_TRY(gw_parallel_for(job, gw_divide_up(points->cells, TASK_SOURCE_CELLS), inject_task,
                                   &work));
    }
    *grid->not_finite |= work.not_finite;
    return GW_OK;
}

static gw_status advance(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t first, int64_t last) {
    return run_steps(job, grid, points, first, first + 1, last);
}

static gw_status observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t step) {
    return run_steps(job, grid, points, step, step, step);
}

/* A cache line is also the widest vector. */
const gw_wave_backend gw_wave_cpu = {64, 64, survey_model, fill, zero, advance, observe};
