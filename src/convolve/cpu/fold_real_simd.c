/* The adjoint's fold, and the start of a deconvolution. Both are bound by memory. */
#include "convolve/cpu/rows.h"
#include "cpu/parallel.h"

enum {
    SEGMENT = 1024, /* cells of a row handled at a time, on the stack */
    TASK_CELLS = 65536
};

/* Up to SEGMENT cells of a row. Segments are numbered in C order through a stack. */
typedef struct segment {
    int64_t layer, z, y, x, count;
} segment;

static int64_t segments_per_layer(const gw_stack *stack) {
    return stack->size[GW_Z] * stack->size[GW_Y] * gw_divide_up(stack->size[GW_X], SEGMENT);
}

static int64_t segments_per_task(const gw_stack *stack) {
    return TASK_CELLS / gw_min(stack->size[GW_X], SEGMENT);
}

static segment segment_at(const gw_stack *stack, int64_t index) {
    const int64_t across = gw_divide_up(stack->size[GW_X], SEGMENT);
    const int64_t row = index / across, plane = row / stack->size[GW_Y],
                  x = index % across * SEGMENT;
    return (segment){plane / stack->size[GW_Z], plane % stack->size[GW_Z], row % stack->size[GW_Y],
                     x, gw_min(SEGMENT, stack->size[GW_X] - x)};
}

static char *cell_of(const gw_stack *stack, const segment *at) {
    return gw_stack_layer(stack, at->layer) + gw_stack_offset(stack, at->z, at->y, at->x);
}

/* ---- Folding ---- */

/* Adds `count` cells, the first to sums[to] and the next ones `step` (1 or -1) further each. Those
 * that miss sums[0..length) are skipped. */
static void add_run(const real *restrict cells, int64_t count, int64_t to, int64_t step,
                    real *restrict sums, int64_t length) {
    if (step > 0)
        for (int64_t i = gw_max(0, -to); i < gw_min(count, length - to); i++)
            sums[to + i] += cells[i];
    else
        for (int64_t i = gw_max(0, to - length + 1); i < gw_min(count, to + 1); i++)
            sums[to - i] += cells[i];
}

static real total(const real *cells, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += cells[i];
    return (real)sum;
}

/* Folds a padded row along x. Under a repeating rule it is made of runs that go up or down. */
static void add_row(const gw_fold_axis *axis, const real *row, const segment *at, real *sums) {
    const int64_t padded = gw_fold_padded_size(axis), size = axis->size;
    if (size == 1 || gw_boundary_period(axis->rule, size) == 0) {
        add_run(row + axis->before, size, -at->x, 1, sums, at->count);
        if (at->x == 0)
            sums[0] += total(row, axis->before);
        if (at->x + at->count == size)
            sums[at->count - 1] += total(row + axis->before + size, axis->after);
        return;
    }
    for (int64_t p = 0, count; p < padded; p += count) {
        const int64_t to = gw_boundary_index(axis->rule, p - axis->before, size);
        const int64_t step = gw_boundary_index(axis->rule, p + 1 - axis->before, size) - to;
        count = gw_min(padded - p, step == 1 ? size - to : step == -1 ? to + 1 : 1);
        add_run(row + p, count, to - at->x, step, sums, at->count);
    }
}

static void update_segment(const gw_update *update, const gw_stack *output, const segment *at,
                           real *restrict sums) {
    real *estimate = (real *)cell_of(output, at);
    const int64_t first = estimate - (real *)output->data;
    const real *restrict coverage = (const real *)((const char *)update->coverage +
                                                   gw_stack_offset(output, at->z, at->y, at->x));
    for (int64_t x = 0; x < at->count; x++)
        sums[x] = RULE(gw_deconvolve_update)(estimate[x], sums[x], coverage[x]);
    if (update->latest) {
        const real *previous = (const real *)update->previous + first,
                   momentum = (real)update->momentum;
        for (int64_t x = 0; x < at->count; x++)
            estimate[x] = RULE(gw_deconvolve_extrapolate)(sums[x], previous[x], momentum);
    }
    memcpy(update->latest ? (real *)update->latest + first : estimate, sums,
           at->count * sizeof(real));
}

static void fold_segment(const gw_fold *fold, const segment *at) {
    const gw_fold_axis *deep = &fold->axis[GW_Z], *down = &fold->axis[GW_Y];
    const gw_stack *padded = &fold->padded, *output = &fold->output;
    const char *layer = gw_stack_layer(padded, at->layer);
    real sums[SEGMENT];
    gw_rows_fill(sums, at->count, 0);
    for (int64_t z = gw_fold_first(deep, at->z); z < padded->size[GW_Z];
         z = gw_fold_next(deep, at->z, z))
        for (int64_t y = gw_fold_first(down, at->y); y < padded->size[GW_Y];
             y = gw_fold_next(down, at->y, y))
            add_row(&fold->axis[GW_X], (const real *)(layer + gw_stack_offset(padded, z, y, 0)), at,
                    sums);
    if (fold->update.coverage)
        update_segment(&fold->update, output, at, sums);
    else
        GW_REAL_NAME(gw_tiles).store_row(output, cell_of(output, at), at->count, sums);
}

static void fold_task(void *data, int64_t task, int worker) {
    const gw_fold *fold = data;
    const gw_stack *output = &fold->output;
    const int64_t step = segments_per_task(output);
    const int64_t end = gw_min(output->layers * segments_per_layer(output), (task + 1) * step);
    (void)worker;
    for (int64_t index = task * step; index < end; index++) {
        const segment at = segment_at(output, index);
        fold_segment(fold, &at);
    }
}

static gw_status fold(gw_job *job, const gw_fold *what) {
    const gw_stack *output = &what->output;
    const int64_t segments = output->layers * segments_per_layer(output);
    return gw_parallel_for(job, gw_divide_up(segments, segments_per_task(output)), fold_task,
                           (void *)what);
}

/* ---- Starting ---- */

typedef struct tally {
    double sum, count;
} tally;

/* Each task has part of one layer. The parts' tallies are added in order, whatever the threads. */
typedef struct survey {
    const gw_stack *observed, *estimate;
    int64_t parts; /* of an observed layer */
    tally *tallies;
} survey;

static int64_t parts_of(const gw_stack *stack) {
    return gw_divide_up(segments_per_layer(stack), segments_per_task(stack));
}

static void part_bounds(const gw_stack *stack, int64_t task, int64_t *first, int64_t *end) {
    const int64_t segments = segments_per_layer(stack), layer = task / parts_of(stack);
    *first = layer * segments + task % parts_of(stack) * segments_per_task(stack);
    *end = gw_min(*first + segments_per_task(stack), (layer + 1) * segments);
}

static void tally_task(void *data, int64_t task, int worker) {
    const survey *work = data;
    tally found = {0};
    real cells[SEGMENT];
    int64_t index, end;
    (void)worker;
    for (part_bounds(work->observed, task, &index, &end); index < end; index++) {
        const segment at = segment_at(work->observed, index);
        GW_REAL_NAME(gw_tiles).load_row(work->observed, cell_of(work->observed, &at), at.count,
                                        cells);
        for (int64_t x = 0; x < at.count; x++) {
            const bool finite = isfinite(cells[x]);
            const double value = finite && cells[x] > 0 ? cells[x] : 0;
            found.sum += value;
            found.count += finite;
        }
    }
    work->tallies[task] = found;
}

static void fill_task(void *data, int64_t task, int worker) {
    const survey *work = data;
    const tally *layer = &work->tallies[task / parts_of(work->estimate) * work->parts];
    const real mean = layer->count > 0 ? (real)(layer->sum / layer->count) : 0;
    int64_t index, end;
    (void)worker;
    for (part_bounds(work->estimate, task, &index, &end); index < end; index++) {
        const segment at = segment_at(work->estimate, index);
        gw_rows_fill((real *)cell_of(work->estimate, &at), at.count, mean);
    }
}

static gw_status survey_layers(gw_job *job, survey *work) {
    const int64_t layers = work->observed->layers;
    GW_TRY(gw_parallel_for(job, layers * work->parts, tally_task, work));
    for (int64_t layer = 0; layer < layers; layer++) {
        tally *whole = &work->tallies[layer * work->parts];
        for (int64_t part = 1; part < work->parts; part++)
            *whole = (tally){whole->sum + whole[part].sum, whole->count + whole[part].count};
    }
    return gw_parallel_for(job, layers * parts_of(work->estimate), fill_task, work);
}

static gw_status start(gw_job *job, const gw_stack *observed, const gw_stack *estimate) {
    const int64_t parts = parts_of(observed);
    gw_buffer tallies = {0};
    GW_TRY(gw_buffer_reserve(job, &tallies, observed->layers * parts, sizeof(tally)));
    const gw_status status = survey_layers(job, &(survey){observed, estimate, parts, tallies.data});
    gw_buffer_release(&tallies);
    return status;
}

const gw_fold_kernels GW_REAL_NAME(gw_convolve_fold) = {fold, start};
