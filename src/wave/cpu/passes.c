/* The CPU's single passes: over the model before a run, and over its results afterwards. */
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "wave/cpu/cpu.h"

#include <stdlib.h>

enum {
    TASK_CELLS = 16 << 10,
    TASK_BYTES = 2 << 20,
    RUN_CELLS = 1024 /* of the model, held as float64 on the stack */
};

/* ---- The model ---- */

typedef struct model_pass {
    const gw_wave_grid *grid;
    const gw_stack *values;
    gw_wave_range allowed;
    const gw_wave_filling *model;
    bool fills_density;
    const gw_tile_kernels *tiles;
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
    const gw_stack *stack = pass->values;
    const int64_t width = stack->size[GW_X], height = stack->size[GW_Y];
    gw_wave_survey part = gw_wave_survey_empty();
    double values[RUN_CELLS];
    for (int64_t row = index * pass->task_rows;
         row < gw_min((index + 1) * pass->task_rows, pass->rows); row++) {
        for (int64_t x = 0; x < width; x += RUN_CELLS) {
            const int64_t count = gw_min(width - x, RUN_CELLS);
            const int64_t offset = gw_stack_offset(stack, row / height, row % height, x);
            pass->tiles->load_row(stack, stack->data + offset, count, values);
            for (int64_t i = 0; i < count; i++)
                gw_wave_survey_add(&part, pass->allowed, pass->first_index + row * width + x + i,
                                   values[i]);
        }
    }
    gw_wave_survey_merge(&pass->parts[worker], part);
}

gw_status gw_wave_cpu_survey(gw_job *job, const gw_stack *values, int64_t first_index,
                             gw_wave_range allowed, gw_wave_survey *survey) {
    model_pass pass = {.values = values,
                       .allowed = allowed,
                       .first_index = first_index,
                       .parts = malloc(job->threads * sizeof *pass.parts)};
    if (!pass.parts)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %d threads", job->threads);
    *survey = gw_wave_survey_empty();
    for (int i = 0; i < job->threads; i++)
        pass.parts[i] = *survey;
    const gw_status status = run_pass(job, &pass, values->size[GW_Z] * values->size[GW_Y],
                                      values->size[GW_X], survey_rows);
    for (int i = 0; i < job->threads; i++)
        gw_wave_survey_merge(survey, pass.parts[i]);
    free(pass.parts);
    return status;
}

/* `count` cells of a row from `at`, with the values of the model's nearest nodes. */
static void load_run(const model_pass *pass, gw_wave_property property, const int at[3], int count,
                     double *values) {
    static const gw_border clamp = {{GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}, 0};
    const gw_wave_grid *grid = pass->grid;
    const gw_stack *stack = &pass->model->property[property];
    const gw_box box = {.origin = {gw_wave_nearest_node(grid, GW_Z, at[GW_Z]),
                                   gw_wave_nearest_node(grid, GW_Y, at[GW_Y]),
                                   at[GW_X] - grid->layer[GW_X][0]},
                        .size = {1, 1, count}};
    pass->tiles->load_box(stack, stack->data, &clamp, &box, values);
}

static void store_run(const model_pass *pass, void *array, const int at[3], int count,
                      double *values) {
    const gw_stack cells =
        gw_stack_dense(array, pass->grid->dtype, 1, (int64_t[]){1, 1, RUN_CELLS});
    const int64_t cell = gw_wave_cell(pass->grid, at[GW_Z], at[GW_Y], at[GW_X]);
    pass->tiles->store_row(&cells, cells.data + cell * cells.stride[GW_X], count, values);
}

static void fill_factors(const model_pass *pass, const int at[3], int count) {
    const gw_wave_grid *grid = pass->grid;
    const gw_wave_relaxation *law = &grid->relaxation;
    double factors[RUN_CELLS], strengths[RUN_CELLS];
    load_run(pass, GW_WAVE_VELOCITY, at, count, factors);
    if (grid->strength)
        load_run(pass, GW_WAVE_LOSS, at, count, strengths);
    for (int i = 0; i < count; i++) {
        const double courant = factors[i] * pass->model->scale;
        factors[i] = gw_wave_factor(grid, at[GW_Z], at[GW_Y], at[GW_X] + i, courant);
        if (!grid->strength)
            continue;
        const double t = gw_wave_loss_tangent(law, strengths[i], courant);
        factors[i] *= gw_wave_stiffening(law, t);
        strengths[i] = gw_wave_strength(law, t);
    }
    store_run(pass, grid->factor, at, count, factors);
    if (grid->strength)
        store_run(pass, grid->strength, at, count, strengths);
}

static void fill_density(const model_pass *pass, const int at[3], int count) {
    double values[RUN_CELLS];
    load_run(pass, GW_WAVE_DENSITY, at, count, values);
    for (int i = 0; i < count; i++) {
        const int mirrored[] = {at[GW_Z], at[GW_Y],
                                gw_wave_mirrored(pass->grid, GW_X, at[GW_X] + i)};
        if (mirrored[GW_X] != at[GW_X] + i)
            load_run(pass, GW_WAVE_DENSITY, mirrored, 1, &values[i]);
        values[i] *= GW_WAVE_DENSITY_SCALE;
    }
    store_run(pass, pass->grid->density, at, count, values);
}

static void fill_rows(void *data, int64_t index, int worker) {
    (void)worker;
    const model_pass *pass = data;
    int first[3], size[3];
    gw_wave_filled(pass->grid, pass->fills_density, first, size);
    for (int64_t row = index * pass->task_rows;
         row < gw_min((index + 1) * pass->task_rows, pass->rows); row++) {
        for (int x = 0; x < size[GW_X]; x += RUN_CELLS) {
            const int at[] = {first[GW_Z] + (int)(row / size[GW_Y]),
                              first[GW_Y] + (int)(row % size[GW_Y]), first[GW_X] + x};
            (pass->fills_density ? fill_density
                                 : fill_factors)(pass, at, (int)gw_min(size[GW_X] - x, RUN_CELLS));
        }
    }
}

gw_status gw_wave_cpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_wave_filling *model) {
    for (int density = 0; density <= (grid->density != NULL); density++) {
        model_pass pass = {.grid = grid, .model = model, .fills_density = density};
        int first[3], size[3];
        gw_wave_filled(grid, density, first, size);
        GW_TRY(run_pass(job, &pass, (int64_t)size[GW_Z] * size[GW_Y], size[GW_X], fill_rows));
    }
    return GW_OK;
}

gw_status gw_wave_cpu_couple(gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_coupling *coupling) {
    (void)job;
    for (int64_t i = 0; i < coupling->count; i++)
        gw_wave_couple(grid, coupling, i);
    return GW_OK;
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

static void add_row_of_parts(void *data, int64_t row, int worker) {
    (void)worker;
    const gw_wave_parts *work = data;
    const int64_t count = work->shots * work->receivers;
    for (int64_t i = row * count; i < (row + 1) * count; i++)
        gw_wave_add_parts(work, i);
}

gw_status gw_wave_cpu_add_parts(gw_job *job, const gw_wave_parts *parts) {
    gw_wave_parts work = *parts;
    return gw_parallel_for(job, work.rows, add_row_of_parts, &work);
}

typedef struct fitting {
    const gw_wave_grid *grid;
    const gw_wave_tone_fit *fit;
    int64_t count;
} fitting;

static void fit_nodes(void *data, int64_t index, int worker) {
    (void)worker;
    const fitting *work = data;
    for (int64_t i = index * TASK_CELLS; i < gw_min((index + 1) * TASK_CELLS, work->count); i++)
        gw_wave_fit_tone(work->grid, work->fit, i);
}

gw_status gw_wave_cpu_fit_tone(gw_job *job, const gw_wave_grid *grid, const gw_wave_tone_fit *fit) {
    fitting work = {grid, fit, grid->shots * fit->count};
    return gw_parallel_for(job, gw_divide_up(work.count, TASK_CELLS), fit_nodes, &work);
}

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
