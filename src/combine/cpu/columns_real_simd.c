/* Combining on the CPU. A task takes a strip of columns, a few frames at a time. To find medians it
 * takes all frames at once, and sorts a column in each vector lane by a network. */
#include "combine/cpu/cpu.h"
#include "cpu/parallel.h"
#include "cpu/simd_gather.h"
#include "cpu/tile.h"

enum {
    BUNDLE = 2 * GW_LANES, /* columns sorted together */
    MOST_COLUMNS = 2048,
    TILE_BYTES = 256 << 10, /* a strip and its mask stay in the L2 cache */
    MASK_CELLS = 1024       /* of a mask that needs float64, at a time */
};

typedef struct combining {
    gw_columns of;
    int64_t frames, height, width, pitch, strips; /* a tile holds `height` frames of a strip */
    bool in_place;                                /* the input is its own tile */
    char *scratch;
    int64_t worker_bytes;
} combining;

/* What each column of a strip has come to. */
typedef struct totals {
    _Alignas(GW_LINE_BYTES) double total[MOST_COLUMNS];
    double count[MOST_COLUMNS];
    real median[MOST_COLUMNS], reach[MOST_COLUMNS];
} totals;

/* ---- Loading ---- */

/* Any non-zero float64 counts, which float32 might round to 0. */
static void mask_by_doubles(const gw_stack *mask, const char *at, int64_t width, real *row) {
    double kept[MASK_CELLS];
    for (int64_t x = 0; x < width; x += MASK_CELLS) {
        const int64_t count = gw_min(MASK_CELLS, width - x);
        GW_SIMD_NAME(gw_tiles_f64).load_row(mask, at + x * mask->stride[GW_X], count, kept);
        for (int64_t i = 0; i < count; i++)
            row[x + i] = kept[i] != 0 ? row[x + i] : (real)NAN;
    }
}

/* What the mask leaves out becomes NaN. */
static void load(const combining *work, int64_t layer, const gw_box *box, real *restrict tile,
                 real *restrict spare) {
    const gw_stack *input = &work->of.input, *mask = &work->of.mask;
    const gw_border none = {0};
    GW_REAL_NAME(gw_tiles).load_box(input, gw_stack_layer(input, layer), &none, box, tile);
    if (!mask->data)
        return;
    const char *kept = gw_stack_layer(mask, layer);
    const bool wide = GW_REAL_BYTES == 4 && mask->dtype == GW_FLOAT64;
    if (!wide)
        GW_REAL_NAME(gw_tiles).load_box(mask, kept, &none, box, spare);
    for (int64_t y = 0, at = 0; y < box->size[GW_Y]; y++, at += work->pitch) {
        if (wide)
            mask_by_doubles(
                mask, kept + gw_stack_offset(mask, 0, box->origin[GW_Y] + y, box->origin[GW_X]),
                box->size[GW_X], tile + at);
        for (int64_t x = at; x < at + box->size[GW_X] && !wide; x++)
            tile[x] = spare[x] != 0 ? tile[x] : (real)NAN;
    }
}

/* ---- Totals ---- */

GW_INLINE void fold(gw_combine_method method, const real *restrict tile, int64_t pitch, int rows,
                    int64_t width, totals *restrict to) {
    for (int64_t x = 0; x < width; x++) {
        double total = to->total[x];
        real count = 0;
        GW_UNROLL for (int y = 0; y < rows; y++) {
            const real value = tile[y * pitch + x];
            const bool counts = method == GW_COMBINE_CLIPPED
                                    ? GW_DISTANCE(value, to->median[x]) <= to->reach[x]
                                    : value == value;
            count += counts ? 1 : 0;
            if (method == GW_COMBINE_MAX)
                total = value > total ? value : total;
            else if (method == GW_COMBINE_MIN)
                total = value < total ? value : total;
            else
                total += counts ? value : 0;
        }
        to->total[x] = total;
        to->count[x] += count;
    }
}

GW_INLINE void fold_tile(gw_combine_method method, const real *tile, const gw_box *box,
                         totals *to) {
    int64_t y = 0;
    for (; y + 4 <= box->size[GW_Y]; y += 4)
        fold(method, tile + y * box->row_pitch, box->row_pitch, 4, box->size[GW_X], to);
    for (; y < box->size[GW_Y]; y++)
        fold(method, tile + y * box->row_pitch, box->row_pitch, 1, box->size[GW_X], to);
}

static void fold_by_method(gw_combine_method method, const real *tile, const gw_box *box,
                           totals *to) {
    switch (method) {
    case GW_COMBINE_MAX: fold_tile(GW_COMBINE_MAX, tile, box, to); break;
    case GW_COMBINE_MIN: fold_tile(GW_COMBINE_MIN, tile, box, to); break;
    case GW_COMBINE_CLIPPED: fold_tile(GW_COMBINE_CLIPPED, tile, box, to); break;
    default: fold_tile(GW_COMBINE_SUM, tile, box, to);
    }
}

/* ---- Medians ---- */

typedef real bundle[BUNDLE];

GW_INLINE void order(bundle *rows, int64_t low, int64_t high) {
    GW_UNROLL for (int x = 0; x < BUNDLE; x += GW_LANES) {
        const vreal a = vload(rows[low] + x), b = vload(rows[high] + x), least = vlesser(a, b);
        vstore(rows[low] + x, least);
        vstore(rows[high] + x, (vreal)((vint)a ^ (vint)b ^ (vint)least));
    }
}

/* Orders rows i and i + apart for each i whose bit `bit` is as in `wanted`. */
GW_INLINE void order_apart(bundle *rows, int64_t count, int64_t apart, int64_t bit,
                           int64_t wanted) {
    for (int64_t i = wanted; i + apart < count; i = (((i | bit) + 1) & ~bit) | wanted)
        order(rows, i, i + apart);
}

/* Batcher's merge exchange (Knuth, The Art of Computer Programming, 5.2.2, algorithm M). */
static void sort(bundle *rows, int64_t count, int64_t half) {
    for (int64_t bit = half; bit > 0; bit /= 2) {
        order_apart(rows, count, bit, bit, 0);
        for (int64_t far = half; far > bit; far /= 2)
            order_apart(rows, count, far - bit, bit, bit);
    }
}

/* Sorts columns that fall and then rise. */
static void merge(bundle *rows, int64_t count, int64_t half) {
    for (int64_t bit = half; bit > 0; bit /= 2)
        order_apart(rows, count, bit, bit, 0);
}

static double middle(bundle *rows, int x, int64_t count) {
    return count ? gw_middle_of(rows[(count - 1) / 2][x], rows[count / 2][x]) : NAN;
}

/* Missing values sort last, as infinities. */
static void find_medians(const combining *work, const real *tile, int64_t first, int64_t width,
                         bundle *restrict rows, totals *to) {
    const int64_t frames = work->frames, half = gw_half_of(frames);
    real_int counts[BUNDLE] = {0};
    for (int64_t y = 0; y < frames; y++) {
        for (int x = 0; x < BUNDLE; x++) {
            const real value = tile[y * work->pitch + first + x];
            counts[x] += (value == value) & (x < width);
            rows[y][x] = ((value == value) & (x < width)) ? value : (real)INFINITY;
        }
    }
    sort(rows, frames, half);
    real *restrict median = to->median + first;
    const bool clips = work->of.method == GW_COMBINE_CLIPPED;
    for (int x = 0; x < BUNDLE; x++) {
        const double found = middle(rows, x, counts[x]);
        median[x] = (real)found;
        to->total[first + x] = clips ? 0 : found;
        to->count[first + x] = !clips;
    }
    if (!clips)
        return;
    for (int64_t y = 0; y < frames; y++)
        for (int x = 0; x < BUNDLE; x++)
            rows[y][x] =
                (real_int)y < counts[x] ? GW_DISTANCE(rows[y][x], median[x]) : (real)INFINITY;
    merge(rows, frames, half);
    for (int x = 0; x < BUNDLE; x++)
        to->reach[first + x] = (real)(work->of.reach * middle(rows, x, counts[x]));
}

/* ---- Tasks ---- */

static void strip_task(void *data, int64_t index, int worker) {
    const combining *work = data;
    const gw_stack *input = &work->of.input, *output = &work->of.output;
    const gw_combine_method method = work->of.method;
    const int64_t layer = index / work->strips, first = index % work->strips * work->width;
    const int64_t width = gw_min(work->width, output->size[GW_X] - first);
    totals *to = (totals *)(work->scratch + worker * work->worker_bytes);
    real *tile = (real *)(to + 1), *spare = tile + work->height * work->pitch;
    for (int64_t x = 0; x < width; x++) {
        to->total[x] = gw_total_start(method);
        to->count[x] = 0;
    }
    for (int64_t y = 0; y < work->frames; y += work->height) {
        const gw_box box = {{0, y, first},
                            {1, gw_min(work->height, work->frames - y), width},
                            .row_pitch = work->pitch};
        if (work->in_place)
            tile = (real *)(gw_stack_layer(input, layer) + gw_stack_offset(input, 0, y, first));
        else
            load(work, layer, &box, tile, spare);
        for (int64_t x = 0; x < width && gw_combine_sorts(method); x += BUNDLE)
            find_medians(work, tile, x, gw_min(width - x, BUNDLE), (bundle *)spare, to);
        if (method != GW_COMBINE_MEDIAN)
            fold_by_method(method, tile, &box, to);
    }
    for (int64_t x = 0; x < width; x++)
        to->total[x] = gw_total_end(method, to->total[x], to->count[x]);
    GW_SIMD_NAME(gw_tiles_f64)
        .store_row(output, gw_stack_layer(output, layer) + first * output->stride[GW_X], width,
                   to->total);
}

static gw_status run(gw_job *job, const gw_columns *columns, gw_buffer *scratch) {
    const gw_stack *input = &columns->input;
    const int64_t frames = input->size[GW_Y], cells = TILE_BYTES / GW_REAL_BYTES;
    const bool sorts = gw_combine_sorts(columns->method);
    combining work = {*columns, .frames = frames};
    /* A tile that is transposed as it is loaded has to be tall. */
    work.height = sorts ? gw_max(frames, 1) : gw_stack_fast_axis(input) == GW_Y ? 256 : 4;
    work.width = gw_clamp(cells / work.height / BUNDLE * BUNDLE, BUNDLE, MOST_COLUMNS);
    work.pitch = work.width + (work.width > BUNDLE ? GW_LINE_CELLS : 0);
    work.strips = gw_divide_up(input->size[GW_X], work.width);
    work.worker_bytes = gw_round_up(
        (int64_t)sizeof(totals) + 2 * work.height * work.pitch * GW_REAL_BYTES, GW_LINE_BYTES);
    work.in_place = !sorts && !columns->mask.data &&
                    gw_stack_has_plain_rows(input, GW_REAL_DTYPE, GW_REAL_BYTES);
    work.pitch = work.in_place ? input->stride[GW_Y] / GW_REAL_BYTES : work.pitch;
    GW_TRY(gw_buffer_reserve(job, scratch, job->threads, work.worker_bytes));
    work.scratch = scratch->data;
    return gw_parallel_for(job, input->layers * work.strips, strip_task, &work);
}

const gw_combine_backend GW_REAL_NAME(gw_combine_columns) = {.run = run};
