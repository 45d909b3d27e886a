/* The separable method on arrays with contiguous rows, where nothing is left out.
 *
 * A task sweeps down a strip. Its rows stream through the factor along y, and each that comes out
 * is filtered along x while it is in L1. In 3D, the planes that result stream through the factor
 * along z in the same way. Interleaved colours stay so, as a row whose taps lie a pixel apart.
 * A small square filter takes both passes at once, and reads plain rows where they lie. */
#include "convolve/cpu/sweep.h"

#include "base/colours.h"
#include "convolve/cpu/line.h"
#include "convolve/cpu/rows.h"
#include "convolve/cpu/square.h"
#include "cpu/cells.h"
#include "cpu/parallel.h"
#include "cpu/simd_overflow.h"

enum {
    SHORTEST_ROW = 2 * GW_LANES,
    LONG_MARGIN = 4,      /* cells, from which two look-ups cost less than one for each */
    END_VECTORS = 3,      /* of inputs, that cover the outputs beside a square filter's middle */
    MOST_LYING_ROWS = 12, /* the ways of L1: rows a multiple of 4 KB apart share one set */

    ROWS_BYTES = 256 << 10, /* the ring along y, to stay in L2 */
    LEAST_STRIP_CELLS = 1024 / GW_REAL_BYTES,
    MOST_STRIP_CELLS = 16384 / GW_REAL_BYTES,
    STRIP_ROWS = 128,
    PLANES_BYTES = 384 << 10, /* the ring along z, to stay in L2 */
    LEAST_PLANE_ROWS = 16,
    LEAST_PLANE_COLUMNS = 1024 / GW_REAL_BYTES
};

typedef struct sweep {
    gw_rows rows;
    gw_stack input, output; /* with their colours joined */
    int colours;
    gw_line line[3];
    gw_partition boxes;
    bool streams, square;
    real safe_gain;
    /* A worker's memory, in cells: the stream along y, a row of results, and the stream along z. */
    real *memory;
    int64_t pitch, row_pitch, plane_pitch, results, planes, worker;
} sweep;

/* One box under way. */
typedef struct strip {
    const sweep *shared;
    gw_box box;
    const char *input;
    char *output;
    real *memory;
    real gain;
    int64_t left, cells; /* of the inputs along x */
    int64_t padded;      /* the cells that sums in whole blocks run on into */
    int64_t low, high;   /* those of them that lie in the array, from `left` */
} strip;

static const gw_block_axis ONE_ROW = {.count = 1};

static int64_t bounded(const sweep *shared, int axis, int64_t position) {
    const gw_correlation *problem = shared->rows.problem;
    return gw_boundary_index(problem->border.rule[axis], position + problem->origin[axis],
                             problem->input_size[axis]);
}

/* Fills a margin that is one reflection of loaded cells, and returns whether it is. But for wrap, a
 * rule moves by at most one cell at a time, so the two ends tell. */
static bool reflect_margin(const strip *own, int64_t from, int64_t to, real *row) {
    const sweep *shared = own->shared;
    if (shared->colours > 1 || shared->rows.problem->border.rule[GW_X] == GW_BOUNDARY_WRAP)
        return false;
    const int64_t first = bounded(shared, GW_X, own->box.origin[GW_X] + from) - own->left;
    const int64_t last = bounded(shared, GW_X, own->box.origin[GW_X] + to - 1) - own->left;
    const bool reflects = first - last == to - 1 - from && last >= own->low && first < own->high;
    for (int64_t x = from; reflects && x < to; x++)
        row[x] = row[first + from - x];
    return reflects;
}

/* The pixels from cell `from` to `to` of a row lie outside the array. */
static void load_margin(const strip *own, const char *source, int64_t from, int64_t to, real *row) {
    const sweep *shared = own->shared;
    const int64_t colours = shared->colours, step = shared->input.stride[GW_X];
    if (to - from >= LONG_MARGIN && reflect_margin(own, from, to, row))
        return;
    for (int64_t x = from, pixel = from < to ? (own->box.origin[GW_X] + from) / colours : 0; x < to;
         x += colours, pixel++) {
        const int64_t cell = bounded(shared, GW_X, pixel) * colours, at = cell - own->left;
        if (cell < 0)
            gw_rows_fill(row + x, colours, (real)shared->rows.problem->border.fill);
        else if (at >= own->low && at < own->high)
            for (int64_t c = 0; c < colours; c++)
                row[x + c] = row[at + c];
        else
            gw_load_reals(&shared->input, source + cell * step, &ONE_ROW, step, colours, row + x);
    }
}

/* `source` is the row's first cell, or NULL where the fill stands for it. */
static void load_row(const strip *own, const char *source, real *row) {
    const gw_stack *input = &own->shared->input;
    const int64_t step = input->stride[GW_X], inside = own->high - own->low;
    if (source) {
        const char *first = source + (own->left + own->low) * step;
        gw_load_reals(input, first, &ONE_ROW, step, inside, row + own->low);
        load_margin(own, source, 0, own->low, row);
        load_margin(own, source, own->high, own->cells, row);
    } else {
        gw_rows_fill(row, own->cells, (real)own->shared->rows.problem->border.fill);
    }
    gw_rows_fill(row + own->cells, own->padded - own->cells, 0);
    gw_rows_amplify(row, own->cells, own->gain);
}

static void store_rows(const strip *own, int64_t z, int64_t y, int64_t count, real *results) {
    const sweep *shared = own->shared;
    const gw_stack *output = &shared->output;
    const gw_block_axis rows = {count, output->stride[GW_Y], shared->row_pitch};
    const int64_t width = own->box.size[GW_X];
    if (own->gain != 1)
        gw_rows_restore(&shared->rows,
                        &(gw_box){.size = {1, count, width}, .row_pitch = rows.pitch}, results,
                        NULL, 1 / own->gain);
    gw_store_reals(output, own->output + gw_stack_offset(output, z, y, 0), &rows,
                   output->stride[GW_X], width, results, shared->streams);
}

/* The first cell of the array's row that is row y of the box's plane z of inputs, or NULL. */
static const char *source_of(const strip *own, int64_t z, int64_t y) {
    const int64_t source_z = bounded(own->shared, GW_Z, own->box.origin[GW_Z] + z);
    const int64_t source_y = bounded(own->shared, GW_Y, own->box.origin[GW_Y] + y);
    return (source_z | source_y) < 0
               ? NULL
               : own->input + gw_stack_offset(&own->shared->input, source_z, source_y, 0);
}

/* Where the part of a row that the box needs begins, `rows` further down. It may be any address. */
static uintptr_t below(const strip *own, const char *source, int64_t rows) {
    return (uintptr_t)source + gw_stack_offset(&own->shared->input, 0, rows, own->left + own->low);
}

static void sweep_in_passes(const strip *own, int64_t z, real *plane) {
    const sweep *shared = own->shared;
    const int64_t rows = own->box.size[GW_Y] + shared->line[GW_Y].count - 1;
    const int64_t width = gw_round_up(own->box.size[GW_X], LINE_BLOCK);
    const bool in_place = own->gain == 1 && width == own->box.size[GW_X] &&
                          gw_stack_has_plain_rows(&shared->output, GW_REAL_DTYPE, sizeof(real));
    gw_stream down = {.line = shared->line[GW_Y],
                      .memory = own->memory,
                      .pitch = shared->pitch,
                      .cells = own->padded};
    for (int64_t row = 0, y = 0; row < rows; row++) {
        const char *source = source_of(own, z, row);
        load_row(own, source, gw_stream_inlet(&down));
        const int ready = gw_stream_push(&down, row == rows - 1);
        for (int i = 0; i < ready; i++, y++) {
            real *results = plane      ? plane + y * shared->row_pitch
                            : in_place ? (real *)(own->output + y * shared->output.stride[GW_Y])
                                       : own->memory + shared->results;
            gw_rows_truncate(down.memory + i * down.pitch, own->padded,
                             shared->rows.problem->halfway_nudge);
            gw_line_along(&shared->line[GW_X], shared->colours, width, down.memory + i * down.pitch,
                          results,
                          (gw_upcoming){below(own, source, 1 + i), shared->input.stride[GW_X]});
            if (!plane && !in_place)
                store_rows(own, z, y, 1, results);
        }
    }
}

/* The outputs of a row whose inputs a square filter reads where they lie: whole vectors. */
typedef struct middle {
    int64_t from, to;
} middle;

/* Starts on a cache line of the input, which is read more than the output is written. Empty unless
 * it is worth having. */
static middle middle_of(const strip *own) {
    const sweep *shared = own->shared;
    const int64_t lead = (int64_t)(((uintptr_t)own->input / sizeof(real) + own->left) % GW_LANES);
    const int64_t from = gw_round_up(own->low + lead, GW_LANES) - lead;
    const int64_t cells = gw_min(own->high - GW_LANES, own->box.size[GW_X]) - from;
    const bool readable = gw_stack_has_plain_rows(&shared->input, GW_REAL_DTYPE, sizeof(real)) &&
                          gw_stream_slots(&shared->line[GW_Y]) <= MOST_LYING_ROWS;
    return readable && cells >= 2 * LINE_BLOCK ? (middle){from, from + cells / GW_LANES * GW_LANES}
                                               : (middle){0};
}

/* Loads what the outputs on either side of a middle read, and returns where that reads the row. */
static const real *load_ends(const strip *own, const char *source, middle inner, real *row) {
    if (!source || inner.to == 0) {
        load_row(own, source, row);
        return row;
    }
    const real *cells = (const real *)source + own->left;
    for (int i = 0; i < END_VECTORS; i++) {
        const int64_t first = own->low + i * GW_LANES, last = own->high - (i + 1) * GW_LANES;
        vstore(row + first, vload(cells + first));
        vstore(row + last, vload(cells + last));
    }
    load_margin(own, source, 0, own->low, row);
    load_margin(own, source, own->high, own->cells, row);
    vstore(row + own->cells, vsplat(0));
    return cells;
}

/* The vectors at the ends overlap the middle, or each other, so that none passes the row's end. */
static void filter_square(const gw_square *square, const real *const *loaded,
                          const real *const *lying, middle inner, int64_t width) {
    const int64_t done = inner.to > 0 ? inner.to : width / GW_LANES * GW_LANES;
    const int64_t head = inner.to > 0 ? gw_round_up(inner.from, GW_LANES) : done;
    if (head > 0)
        gw_square_filter(square, loaded, 0, head);
    if (inner.to > 0)
        gw_square_filter(square, lying, inner.from, inner.to);
    if (done < width)
        gw_square_filter(square, loaded, width - gw_round_up(width - done, GW_LANES), width);
}

/* A short last group of rows repeats its last row of inputs, and drops the surplus outputs. */
static void sweep_square(const strip *own, int64_t z, real *plane) {
    const sweep *shared = own->shared;
    const int64_t height = own->box.size[GW_Y], slots = gw_stream_slots(&shared->line[GW_Y]);
    const bool in_place =
        !plane && gw_stack_has_plain_rows(&shared->output, GW_REAL_DTYPE, sizeof(real));
    const middle inner = middle_of(own);
    gw_square square = {.down = &shared->line[GW_Y],
                        .along = &shared->line[GW_X],
                        .halfway_nudge = shared->rows.problem->halfway_nudge,
                        .upcoming_cell_bytes = shared->input.stride[GW_X]};
    const real *loaded[SQUARE_MOST_ROWS] = {0}, *lying[SQUARE_MOST_ROWS] = {0};
    const char *source = NULL;
    for (int64_t y = 0, row = 0, slot = 0; y < height; y += LINE_ROWS) {
        const int64_t count = gw_min(LINE_ROWS, height - y);
        for (; row < y + slots - LINE_ROWS + count; row++, slot = slot + 1 < slots ? slot + 1 : 0) {
            real *cells = own->memory + (LINE_ROWS + slot) * shared->pitch;
            source = source_of(own, z, row);
            loaded[row - y] = cells;
            lying[row - y] = load_ends(own, source, inner, cells);
        }
        for (int64_t i = row - y; i < slots; i++) {
            loaded[i] = loaded[i - 1];
            lying[i] = lying[i - 1];
        }
        for (int i = 0; i < LINE_ROWS; i++) {
            square.upcoming[i] = below(own, source, 1 + i);
            square.out[i] = i >= count || !(plane || in_place) ? own->memory + i * shared->pitch
                            : plane                            ? plane + (y + i) * shared->row_pitch
                                    : (real *)(own->output + (y + i) * shared->output.stride[GW_Y]);
        }
        filter_square(&square, loaded, lying, inner, own->box.size[GW_X]);
        for (int i = 0; i < count && !plane && !in_place; i++)
            store_rows(own, z, y + i, 1, square.out[i]);
        memmove(loaded, loaded + LINE_ROWS, (slots - LINE_ROWS) * sizeof *loaded);
        memmove(lying, lying + LINE_ROWS, (slots - LINE_ROWS) * sizeof *lying);
    }
}

/* Filters the box's plane z of inputs along y and x: into `plane`, or else into the output. */
static void sweep_plane(const strip *own, int64_t z, real *plane) {
    if (own->shared->square && own->gain == 1 && own->box.size[GW_X] >= GW_LANES)
        sweep_square(own, z, plane);
    else
        sweep_in_passes(own, z, plane);
}

static void sweep_box(const sweep *shared, int64_t index, real *memory, real gain) {
    strip own = {.shared = shared, .memory = memory, .gain = gain};
    const int64_t layer = gw_partition_tile(&shared->boxes, index, &own.box);
    const int64_t *origin = own.box.origin, *size = own.box.size;
    own.input = gw_stack_layer(&shared->input, layer);
    own.output = gw_stack_layer(&shared->output, layer) +
                 gw_stack_offset(&shared->output, origin[GW_Z], origin[GW_Y], origin[GW_X]);
    own.left = origin[GW_X] + shared->rows.problem->origin[GW_X] * shared->colours;
    own.cells = size[GW_X] + (shared->line[GW_X].count - 1) * shared->colours;
    own.padded = gw_round_up(own.cells - size[GW_X] + gw_round_up(size[GW_X], LINE_BLOCK) +
                                 (shared->line[GW_X].box ? GW_LANES : 0),
                             LINE_BLOCK);
    own.low = gw_clamp(-own.left, 0, own.cells);
    own.high = gw_clamp(shared->input.size[GW_X] - own.left, own.low, own.cells);
    if (shared->line[GW_Z].count == 1) {
        sweep_plane(&own, 0, NULL);
        return;
    }
    gw_stream across = {.line = shared->line[GW_Z],
                        .memory = memory + shared->planes,
                        .pitch = shared->plane_pitch,
                        .cells = size[GW_Y] * shared->row_pitch};
    const int64_t planes = size[GW_Z] + across.line.count - 1;
    for (int64_t plane = 0, z = 0; plane < planes; plane++) {
        sweep_plane(&own, plane, gw_stream_inlet(&across));
        const int ready = gw_stream_push(&across, plane == planes - 1);
        for (int i = 0; i < ready; i++)
            store_rows(&own, z++, 0, size[GW_Y], across.memory + i * across.pitch);
    }
}

/* A box's first rows are added to old ones, in sums that are dropped but must not overflow. */
static void run_task(void *data, int64_t task, int worker) {
    const sweep *shared = data;
    real *memory = shared->memory + worker * shared->worker;
    memset(memory, 0, shared->worker * sizeof(real));
    for (int64_t index = task * shared->boxes.per_task;
         index < gw_partition_end(&shared->boxes, task); index++) {
        gw_overflow_watch();
        sweep_box(shared, index, memory, 1);
        if (!gw_overflow_seen())
            continue;
        memset(memory, 0, shared->worker * sizeof(real));
        sweep_box(shared, index, memory, shared->safe_gain);
    }
    gw_store_fence();
}

/* An odd number of lines spreads a column over the cache's sets. */
static int64_t odd_lines(int64_t cells) {
    return (gw_divide_up(cells, GW_LINE_CELLS) | 1) * GW_LINE_CELLS;
}

/* The boxes depend on the problem alone, since a box's sums depend on where they start. */
static void lay_out(sweep *shared) {
    const int64_t *size = shared->output.size;
    const int64_t depth = shared->line[GW_Z].count, height = shared->line[GW_Y].count;
    const int64_t halo = (shared->line[GW_X].count - 1) * shared->colours;
    int64_t rows = gw_max(STRIP_ROWS, 8 * height);
    const int64_t fitting = ROWS_BYTES / GW_REAL_BYTES / gw_stream_rows(&shared->line[GW_Y]);
    int64_t columns = gw_max(gw_clamp(fitting, LEAST_STRIP_CELLS, MOST_STRIP_CELLS), 2 * halo);
    if (depth > 1) {
        const int64_t plane = PLANES_BYTES / GW_REAL_BYTES / gw_stream_rows(&shared->line[GW_Z]);
        columns = LEAST_PLANE_COLUMNS;
        rows = gw_max(plane / gw_min(columns, size[GW_X]),
                      shared->line[GW_Y].box ? gw_min(2 * height, 4 * LEAST_PLANE_ROWS)
                                             : LEAST_PLANE_ROWS);
    }
    int64_t *tile = shared->boxes.tile;
    tile[GW_Z] = depth > 1 ? gw_even_part(size[GW_Z], 8 * depth) : 1;
    tile[GW_Y] = gw_min(size[GW_Y], gw_round_up(gw_even_part(size[GW_Y], rows), LINE_ROWS));
    tile[GW_X] = gw_min(
        size[GW_X], gw_round_up(gw_even_part(size[GW_X], columns), LINE_BLOCK * shared->colours));
    shared->row_pitch = gw_round_up(tile[GW_X], LINE_BLOCK);
    shared->pitch = odd_lines(shared->row_pitch + halo + 2 * LINE_BLOCK);
    shared->plane_pitch = odd_lines(tile[GW_Y] * shared->row_pitch);
    shared->results = gw_stream_rows(&shared->line[GW_Y]) * shared->pitch;
    shared->planes = shared->results + shared->pitch;
    shared->worker = shared->planes +
                     (depth > 1 ? gw_stream_rows(&shared->line[GW_Z]) * shared->plane_pitch : 0);
}

static bool is_contiguous(const gw_stack *stack) {
    return stack->stride[GW_X] == gw_element_size(stack->dtype);
}

/* Returns whether the arrays suit a sweep. */
static bool set_out(const gw_cpu_correlator *correlator, const gw_correlation_arrays *arrays,
                    sweep *shared) {
    const gw_correlation *problem = &correlator->problem;
    if (correlator->method != GW_CONVOLVE_SEPARABLE || gw_weighting_is_on(&problem->weighting) ||
        arrays->observed.data)
        return false;
    *shared = (sweep){.rows = {problem, arrays},
                      .input = arrays->input,
                      .output = arrays->output,
                      .colours = gw_stack_colours(&arrays->input)};
    if (shared->colours > 1 && !(gw_stack_join_colours(&shared->input, shared->colours) &&
                                 gw_stack_join_colours(&shared->output, shared->colours)))
        return false;

    const real *taps = correlator->taps.data;
    for (int axis = 0; axis < 3; taps += problem->kernel_size[axis++])
        shared->line[axis] = gw_line_make(taps, problem->kernel_size[axis], problem->odd[axis]);
    return is_contiguous(&shared->input) && is_contiguous(&shared->output) &&
           shared->output.size[GW_X] >= SHORTEST_ROW;
}

gw_status gw_sweep_run(gw_job *job, gw_cpu_correlator *correlator,
                       const gw_correlation_arrays *arrays, real safe_gain, bool *done) {
    sweep shared;
    *done = set_out(correlator, arrays, &shared);
    if (!*done)
        return GW_OK;
    shared.safe_gain = safe_gain;
    shared.streams = gw_stack_is_large(&shared.output);
    shared.square = shared.colours == 1 && gw_square_suits(&shared.line[GW_Y], &shared.line[GW_X]);
    shared.boxes = (gw_partition){.run = 1, .layers = 1};
    lay_out(&shared);
    GW_TRY(gw_correlator_reserve_workers(job, correlator, shared.worker * GW_REAL_BYTES));
    shared.memory = correlator->scratch.data;
    /* A task takes whole rows where there are plenty, so that threads fault on different pages. */
    const int64_t *size = shared.output.size, *tile = shared.boxes.tile;
    const int64_t band = tile[GW_Z] * tile[GW_Y] * gw_round_up(size[GW_X], tile[GW_X]);
    const int64_t share = shared.output.layers * gw_box_cells(size) / (8 * (int64_t)job->threads);
    gw_partition_cut(&shared.boxes, &shared.output,
                     gw_clamp(gw_min(band, share), 1 << 15, 1 << 21));
    return gw_parallel_for(job, shared.boxes.tasks, run_task, &shared);
}
