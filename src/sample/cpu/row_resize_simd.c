/* Resizing whole rows at a time, for pictures that grow or shrink a little.
 *
 * Interleaved colours stay so, and bytes are converted in registers. Along y, an output row is a
 * weighted sum of rows. Along x, a vector of outputs picks its cells out of one or two vectors of
 * inputs, by the same indices for each tap. That is the dearer step, so it is done on whichever
 * side has the fewer rows. */
#include "cpu/parallel.h"
#include "cpu/partition.h"
#include "cpu/simd_gather.h"
#include "cpu/simd_overflow.h"
#include "cpu/simd_pixels.h"
#include "sample/cpu/cpu.h"

#include <stdatomic.h>

#define TILES GW_REAL_NAME(gw_tiles)

enum {
    MOST_RATIO = 4, /* shrinking further leaves too many lanes idle */
    MOST_TAPS = MOST_RATIO * GW_WIDEST_FILTER + 1,
    STRIP = 3072, /* cells across a strip, on its wider side: its rows stay in the L1 cache */
    STEP = 4 * GW_LANES, /* cells that the sum along y takes at once */
    TASK_CELLS = 1 << 18
};

/* A vector of outputs along x. */
typedef struct block {
    int32_t from, to; /* where its inputs and its outputs start in the strip */
} block;

typedef struct pass {
    const gw_resizing *work;
    gw_stack input, output; /* with a pixel's colours as so many cells along x */
    int colours;
    int taps;      /* along x */
    int vectors;   /* that a block picks from */
    int ring_rows; /* taps along y */
    bool across_first;
    int64_t width, band; /* of a task, in output pixels */
    int64_t strips, bands;
    int64_t pitch, most_blocks, worker_bytes;
    atomic_bool overflowed;
} pass;

/* Some columns of a layer, and a worker's scratch for them. */
typedef struct strip {
    int64_t x;          /* its first output pixel, plus 1; 0 before the first task */
    gw_window from, to; /* in cells */
    int blocks;
    int64_t held[MOST_TAPS]; /* the input row in each place of the ring */
    real *tables; /* for each block, a vector of indices and one of weights for each tap */
    real *source, *result, *ring;
    block *block;
} strip;

/* ---- Along x ---- */

/* Deals the strip's outputs into blocks, each with as many as can pick from its vectors. */
static void make_blocks(const pass *run, strip *own) {
    const gw_windows *across = &run->work->axis[GW_X];
    int64_t pixel = own->to.first / run->colours;
    int colour = 0, lane = GW_LANES;
    real *table = own->tables;
    own->blocks = 0;
    for (int32_t to = 0; to < own->to.count; to++, lane++) {
        const gw_window window = across->window[pixel];
        const int32_t first = (int32_t)(window.first * run->colours - own->from.first);
        if (lane == GW_LANES ||
            first + colour - own->block[own->blocks - 1].from >= run->vectors * GW_LANES) {
            table = own->tables + own->blocks * (1 + run->taps) * GW_LANES;
            memset(table, 0, (1 + run->taps) * sizeof(vreal));
            own->block[own->blocks++] = (block){first, to};
            lane = 0;
        }
        const int32_t index = first + colour - own->block[own->blocks - 1].from;
        memcpy(&table[lane], &index, sizeof index);
        for (int tap = 0; tap < window.count; tap++)
            table[(1 + tap) * GW_LANES + lane] = (real)across->weights[pixel * across->pitch + tap];
        colour = colour + 1 < run->colours ? colour + 1 : 0;
        pixel += colour == 0;
    }
}

/* `careful` keeps a NaN without weight from counting. A block's idle lanes are overwritten by the
 * next. */
GW_INLINE void sum_blocks(const strip *own, int colours, int taps, int vectors, bool careful,
                          real *restrict to) {
    const real *table = own->tables, *source = own->source;
    for (const block *at = own->block, *end = at + own->blocks; at < end; at++) {
        const vint index = (vint)vload(table);
        const real *cells = source + at->from;
        vreal sum = {0};
        table += GW_LANES;
        for (int tap = 0; tap < taps; tap++, table += GW_LANES, cells += colours) {
            const vreal weight = vload(table), picked = vpick(cells, index, vectors);
            sum = careful ? vadd_product_if(weight, sum, weight, picked) : sum + weight * picked;
        }
        vstore(to + at->to, sum);
    }
}

/* From the strip's `source`. */
static void sum_across(const pass *run, const strip *own, real *to) {
    const bool usual = run->taps == 2 && !gw_dtype_is_float(run->input.dtype);
    if (run->vectors == 1 && usual)
        sum_blocks(own, run->colours, 2, 1, false, to);
    else if (run->vectors == 1)
        sum_blocks(own, run->colours, run->taps, 1, true, to);
    else if (usual)
        sum_blocks(own, run->colours, 2, 2, false, to);
    else
        sum_blocks(own, run->colours, run->taps, 2, true, to);
}

/* ---- Along y ---- */

typedef struct terms {
    int count;
    const char *row[MOST_TAPS];
    real weight[MOST_TAPS];
    int64_t ahead; /* bytes from each row to one that is wanted soon */
} terms;

/* The last step moves back to end with the row. A row shorter than a step has room for one. */
GW_INLINE void sum_rows(const terms *given, int count, int64_t cells, bool from_bytes,
                        bool to_bytes, char *restrict to) {
    for (int64_t x = 0; x < cells; x += STEP) {
        const int64_t at = gw_max(gw_min(x, cells - STEP), 0);
        vreal sums[4] = {0};
        for (int j = 0; j < count; j++) {
            const char *row = given->row[j];
            if (from_bytes)
                __builtin_prefetch(row + at + given->ahead, 0, 2);
            GW_UNROLL
            for (int i = 0; i < 4; i++)
                sums[i] += given->weight[j] *
                           (from_bytes ? vfrom_bytes((const uint8_t *)row + at + i * GW_LANES)
                                       : vload((const real *)row + at + i * GW_LANES));
        }
        if (to_bytes) {
            vto_bytes((uint8_t *)to + at, sums);
            continue;
        }
        GW_UNROLL
        for (int i = 0; i < 4; i++)
            vstore((real *)to + at + i * GW_LANES, sums[i]);
    }
}

static void sum_down(const terms *given, int64_t cells, bool from_bytes, bool to_bytes, void *to) {
    if (from_bytes && given->count == 2)
        sum_rows(given, 2, cells, true, false, to);
    else if (from_bytes)
        sum_rows(given, given->count, cells, true, false, to);
    else if (to_bytes && given->count == 2)
        sum_rows(given, 2, cells, false, true, to);
    else if (to_bytes)
        sum_rows(given, given->count, cells, false, true, to);
    else
        sum_rows(given, given->count, cells, false, false, to);
}

/* ---- Rows ---- */

static bool has_bytes(const gw_stack *stack, gw_window cells) {
    return stack->dtype == GW_UINT8 && cells.count >= STEP;
}

/* Input row y, which lies at `row`, as float32: resized along x if that comes first. */
static const char *ring_row(const pass *run, strip *own, int64_t y, const char *row) {
    real *kept = own->ring + y % run->ring_rows * run->pitch;
    if (own->held[y % run->ring_rows] == y)
        return (const char *)kept;
    own->held[y % run->ring_rows] = y;
    TILES.load_row(&run->input, row, own->from.count, run->across_first ? own->source : kept);
    if (run->across_first)
        sum_across(run, own, kept);
    return (const char *)kept;
}

/* `from` is the strip's corner in an input layer, and `to` is an output layer. */
static void make_row(const pass *run, strip *own, const char *from, char *to, int64_t y) {
    const gw_windows *down = &run->work->axis[GW_Y];
    const gw_window window = down->window[y];
    const int64_t stride = run->input.stride[GW_Y];
    const bool from_bytes = !run->across_first && has_bytes(&run->input, own->from);
    const bool in_place =
        from_bytes || (!run->across_first && own->from.count >= STEP &&
                       gw_stack_has_plain_rows(&run->input, GW_FLOAT32, sizeof(real)));
    terms rows;
    rows.count = 0;
    rows.ahead = 2 * window.count * stride;
    for (int64_t j = 0; j < window.count; j++) {
        const char *row = from + (window.first + j) * stride;
        rows.weight[rows.count] = (real)down->weights[y * down->pitch + j];
        if (rows.weight[rows.count] != 0)
            rows.row[rows.count++] = in_place ? row : ring_row(run, own, window.first + j, row);
    }
    if (!run->across_first) {
        sum_down(&rows, own->from.count, from_bytes, false, own->source);
        sum_across(run, own, own->result);
        rows.count = 1;
        rows.row[0] = (const char *)own->result;
        rows.weight[0] = 1;
    }
    if (has_bytes(&run->output, own->to)) {
        sum_down(&rows, own->to.count, false, true,
                 to + gw_stack_offset(&run->output, 0, y, own->to.first));
        return;
    }
    if (run->across_first)
        sum_down(&rows, own->to.count, false, false, own->result);
    const gw_box box = {.origin = {0, y, own->to.first}, .size = {1, 1, own->to.count}};
    TILES.store_box(&run->output, to, &box, own->result);
}

/* ---- Tasks ---- */

static strip *strip_of(const pass *run, int worker) {
    return (strip *)((char *)run->work->scratch->data + worker * run->worker_bytes);
}

static void begin_strip(const pass *run, int64_t x, strip *own) {
    const gw_window *window = run->work->axis[GW_X].window;
    const int64_t last = gw_min(x + run->width, run->work->output.size[GW_X]) - 1;
    const int64_t end = window[last].first + window[last].count;
    own->x = x + 1;
    own->from = (gw_window){window[x].first * run->colours, (end - window[x].first) * run->colours};
    own->to = (gw_window){x * run->colours, (last + 1 - x) * run->colours};
    own->source = (real *)own + gw_round_up(sizeof *own, GW_LINE_BYTES) / sizeof(real);
    own->result = own->source + run->pitch;
    own->ring = own->result + run->pitch;
    own->tables = own->ring + run->ring_rows * run->pitch;
    own->block = (block *)(own->tables + run->most_blocks * (1 + run->taps) * GW_LANES);
    /* Taps without weight read past a row's end, and must find numbers there. */
    memset(own->source, 0, (2 + run->ring_rows) * run->pitch * sizeof(real));
    make_blocks(run, own);
}

/* Bands run fastest and then layers, so that a worker mostly keeps its strip. */
static void resize_task(void *data, int64_t task, int worker) {
    pass *run = data;
    strip *own = strip_of(run, worker);
    const int64_t groups = run->output.layers / run->colours;
    const int64_t top = task % run->bands * run->band;
    const int64_t layer = task / run->bands % groups * run->colours;
    const int64_t x = task / run->bands / groups * run->width;
    if (own->x != x + 1)
        begin_strip(run, x, own);
    memset(own->held, -1, sizeof own->held);
    const char *from =
        gw_stack_layer(&run->input, layer) + own->from.first * run->input.stride[GW_X];
    char *to = gw_stack_layer(&run->output, layer);
    gw_overflow_watch();
    for (int64_t y = top; y < gw_min(top + run->band, run->output.size[GW_Y]); y++)
        make_row(run, own, from, to, y);
    if (gw_overflow_seen())
        atomic_store(&run->overflowed, true);
    gw_store_fence();
}

static gw_stack join_colours(gw_stack stack, int colours) {
    stack.size[GW_X] *= colours;
    stack.stride[GW_X] /= colours;
    return stack;
}

static int64_t most_taps(const gw_windows *windows, int64_t outputs) {
    int64_t most = 0;
    for (int64_t i = 0; i < outputs; i++)
        most = gw_max(most, windows->window[i].count);
    return most;
}

/* Sizes the tasks and a worker's scratch. */
static void cut(pass *run) {
    const int64_t *from = run->work->input.size, *to = run->work->output.size;
    const gw_window *window = run->work->axis[GW_X].window;
    const int colours = run->colours;
    run->width = gw_even_part(to[GW_X], STRIP / colours * to[GW_X] / gw_max(from[GW_X], to[GW_X]));
    run->strips = gw_divide_up(to[GW_X], run->width);
    int64_t widest = run->width, step = 0;
    for (int64_t x = 0; x < to[GW_X]; x += run->width) {
        const int64_t last = gw_min(x + run->width, to[GW_X]) - 1;
        widest = gw_max(widest, window[last].first + window[last].count - window[x].first);
    }
    for (int64_t x = 1; x < to[GW_X]; x++)
        step = gw_max(step, window[x].first - window[x - 1].first);
    run->vectors = step <= 1 ? 1 : 2;
    run->pitch = gw_round_up((widest + run->taps) * colours + STEP, GW_LINE_CELLS);
    /* A block ends with its lanes full, or after the whole pixels that its vectors hold. */
    const int64_t held = (run->vectors * GW_LANES / colours - 1) / gw_max(step, 1) * colours + 1;
    run->most_blocks = gw_divide_up(run->width * colours, gw_min(held, GW_LANES));
    const int64_t rows = TASK_CELLS / (widest * colours) * to[GW_Y] / gw_max(from[GW_Y], to[GW_Y]);
    run->band = gw_even_part(to[GW_Y], rows);
    run->bands = gw_divide_up(to[GW_Y], run->band);
    const int64_t cells =
        (2 + run->ring_rows) * run->pitch + run->most_blocks * (1 + run->taps) * GW_LANES;
    run->worker_bytes = gw_round_up(sizeof(strip), GW_LINE_BYTES) + cells * GW_REAL_BYTES +
                        gw_round_up(run->most_blocks * (int64_t)sizeof(block), GW_LINE_BYTES);
}

static gw_status resize(gw_job *job, const gw_resizing *work, bool *done) {
    const int64_t *from = work->input.size, *to = work->output.size;
    const int colours = gw_row_colours(&work->input, &work->output);
    *done = colours && work->real == GW_FLOAT32 && from[GW_X] <= MOST_RATIO * to[GW_X] &&
            work->axis[GW_X].pitch <= MOST_TAPS && work->axis[GW_Y].pitch <= MOST_TAPS;
    if (!*done)
        return GW_OK;
    pass run = {.work = work,
                .input = join_colours(work->input, colours),
                .output = join_colours(work->output, colours),
                .colours = colours,
                .taps = (int)most_taps(&work->axis[GW_X], to[GW_X]),
                .ring_rows = (int)most_taps(&work->axis[GW_Y], to[GW_Y]),
                .across_first = from[GW_Y] < to[GW_Y]};
    cut(&run);
    GW_TRY(gw_buffer_reserve(job, work->scratch, job->threads, run.worker_bytes));
    for (int worker = 0; worker < job->threads; worker++)
        strip_of(&run, worker)->x = 0;
    GW_TRY(gw_parallel_for(job, run.strips * run.bands * (run.output.layers / colours), resize_task,
                           &run));
    *done = !run.overflowed; /* the general kernel keeps sums in range */
    return GW_OK;
}

const gw_row_resize_kernels GW_SIMD_NAME(gw_row_resize) = {resize};
