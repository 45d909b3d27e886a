/* The CPU's single passes: over the model before a run, and over its results afterwards. */
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "wave/cpu/cpu.h"

#include <stdlib.h>

enum {
    TASK_CELLS = 16 << 10,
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

gw_status gw_wave_cpu_survey(gw_job *job, const gw_stack *velocity, int64_t first_index,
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

gw_status gw_wave_cpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_stack *velocity,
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

gw_status gw_wave_cpu_zero(gw_job *job, void *data, size_t bytes) {
    gw_buffer whole = {.data = data, .bytes = bytes};
    return gw_parallel_for(job, gw_divide_up((int64_t)bytes, TASK_BYTES), zero_task, &whole);
}

/* ---- Results ---- */

static void compare_trace(void *data, int64_t trace, int worker) {
    (void)worker;
    const gw_wave_comparison work = *(const gw_wave_comparison *)data;
    double sum = 0;
    for (int64_t i = trace * work.samples; i < (trace + 1) * work.samples; i++)
        sum += gw_wave_compare(&work, i);
    work.sums[trace] = sum;
}

gw_status gw_wave_cpu_compare(gw_job *job, const gw_wave_comparison *comparison) {
    gw_wave_comparison work = *comparison;
    return gw_parallel_for(job, work.count, compare_trace, &work);
}

typedef struct adding {
    const gw_wave_grid *grid;
    const gw_wave_totals *totals;
} adding;

static void add_plane(void *data, int64_t z, int worker) {
    (void)worker;
    const adding *work = data;
    const gw_wave_grid *grid = work->grid;
    for (int y = 0; y < grid->model[GW_Y]; y++) {
        for (int x = 0; x < grid->model[GW_X]; x++) {
            const int node[] = {(int)z, y, x};
            for (int shot = 0; shot < grid->shots && work->totals->scale != 0; shot++)
                gw_wave_fold_node(grid, shot, node);
            gw_wave_add_node(grid, work->totals, node);
        }
    }
}

gw_status gw_wave_cpu_add_up(gw_job *job, const gw_wave_grid *grid, const gw_wave_totals *totals) {
    adding work = {grid, totals};
    return gw_parallel_for(job, grid->model[GW_Z], add_plane, &work);
}
