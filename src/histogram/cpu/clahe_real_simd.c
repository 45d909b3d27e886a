/* CLAHE on the CPU. Every pass takes a box in patches that stay in the cache. Mapping blends the
 * curves around a row into one table of (level, slope along x), so that a cell takes one look-up.
 */
#include "cpu/parallel.h"
#include "cpu/simd_gather.h"
#include "cpu/simd_overflow.h"
#include "cpu/simd_transpose.h"
#include "cpu/tile.h"
#include "histogram/clahe.h"

enum {
    PATCH_CELLS = 1 << 14,
    MOST_COLUMNS = 4096,
    TALL_ROWS = 64, /* of a patch that is transposed as it is loaded */
    TASK_CELLS = 1 << 18,
    COUNTER_SETS = 4,            /* so that equal neighbours do not wait for each other's stores */
    FEW_BINS = 1024,             /* up to which there are that many */
    BINS_PER_CELL = 16,          /* up to which blending a table pays */
    PATCH_ROOM = 2 * PATCH_CELLS /* with the rows' padding */
};

/* Patches of one or more boxes in each layer: its tiles, or the whole of it. */
typedef struct pass {
    const gw_clahe_work *of;
    int64_t box[3], boxes[3];
    int64_t rows, columns, down, along; /* of a patch, and how many in a plane */
    int64_t patches, per_task, box_tasks, layer_boxes;
    char *scratch;
    int64_t worker_bytes;
} pass;

typedef struct room {
    int64_t *offsets; /* of a row's cells in a curve */
    real *values, *spare;
    void *table; /* counters, or a blended curve */
} room;

static gw_status run_pass(gw_job *job, const gw_clahe_work *of, bool by_tile, gw_task *task,
                          gw_buffer *scratch) {
    pass work = {.of = of, .layer_boxes = by_tile ? of->layer_tiles : 1};
    for (int axis = 0; axis < 3; axis++) {
        work.box[axis] = by_tile ? of->tile[axis] : of->input.size[axis];
        work.boxes[axis] = by_tile ? of->tiles[axis] : 1;
    }
    const bool tall =
        gw_stack_fast_axis(&of->input) == GW_Y || gw_stack_fast_axis(&of->output) == GW_Y;
    work.columns = gw_min(gw_round_up(work.box[GW_X], GW_LINE_CELLS),
                          tall ? PATCH_CELLS / TALL_ROWS : MOST_COLUMNS);
    work.rows = PATCH_CELLS / work.columns;
    work.down = gw_divide_up(work.box[GW_Y], work.rows);
    work.along = gw_divide_up(work.box[GW_X], work.columns);
    work.patches = work.box[GW_Z] * work.down * work.along;
    work.per_task = TASK_CELLS / (work.columns * gw_min(work.rows, work.box[GW_Y]));
    work.box_tasks = gw_divide_up(work.patches, work.per_task);
    const int64_t table = gw_max(2 * of->bins, COUNTER_SETS * (FEW_BINS + 1));
    work.worker_bytes = MOST_COLUMNS * (int64_t)sizeof(int64_t) +
                        gw_round_up(2 * PATCH_ROOM + table, GW_LINE_CELLS) * GW_REAL_BYTES;
    GW_TRY(gw_buffer_reserve(job, scratch, job->threads, work.worker_bytes));
    work.scratch = scratch->data;
    return gw_parallel_for(job, of->input.layers * work.layer_boxes * work.box_tasks, task, &work);
}

static room room_of(const pass *work, int worker) {
    int64_t *offsets = (int64_t *)(work->scratch + worker * work->worker_bytes);
    real *start = (real *)(offsets + MOST_COLUMNS);
    return (room){offsets, start, start + PATCH_ROOM, start + 2 * PATCH_ROOM};
}

static int64_t layer_of(const pass *work, int64_t task) {
    return task / work->box_tasks / work->layer_boxes;
}

/* Gives a task's nth patch, if it has that many. */
static bool find_patch(const pass *work, int64_t task, int64_t nth, gw_box *patch) {
    const int64_t index = task % work->box_tasks * work->per_task + nth;
    const int64_t within[] = {index / work->along / work->down,
                              index / work->along % work->down * work->rows,
                              index % work->along * work->columns};
    *patch = (gw_box){.size = {1, gw_min(work->rows, work->box[GW_Y] - within[GW_Y]),
                               gw_min(work->columns, work->box[GW_X] - within[GW_X])},
                      .row_pitch = work->columns + GW_LINE_CELLS};
    int64_t box = task / work->box_tasks;
    for (int axis = GW_X; axis >= GW_Z; box /= work->boxes[axis--])
        patch->origin[axis] = box % work->boxes[axis] * work->box[axis] + within[axis];
    return nth < work->per_task && index < work->patches;
}

/* NaN stands where the mask is 0, and after each row up to a whole vector. */
static void load(const gw_stack *input, const gw_stack *mask, int64_t layer, const gw_box *patch,
                 room in) {
    const gw_border mirrors = {
        {GW_BOUNDARY_REFLECT101, GW_BOUNDARY_REFLECT101, GW_BOUNDARY_REFLECT101}, 0};
    const int64_t width = patch->size[GW_X];
    GW_REAL_NAME(gw_tiles).load_box(input, gw_stack_layer(input, layer), &mirrors, patch,
                                    in.values);
    if (mask)
        GW_REAL_NAME(gw_tiles).load_box(mask, gw_stack_layer(mask, layer), &mirrors, patch,
                                        in.spare);
    for (int64_t y = 0; y < patch->size[GW_Y]; y++) {
        real *restrict row = in.values + y * patch->row_pitch;
        const real *restrict kept = in.spare + y * patch->row_pitch;
        for (int64_t x = 0; x < width && mask; x++)
            row[x] = kept[x] != 0 ? row[x] : (real)NAN;
        vstore(row + width, vsplat(NAN));
    }
}

static const gw_stack *mask_of(const gw_clahe_work *of) {
    return of->mask.data ? &of->mask : NULL;
}

/* ---- Ranges ---- */

static void raise_key(uint64_t *at, double value) {
    const uint64_t key = gw_range_key(value);
    uint64_t seen = __atomic_load_n(at, __ATOMIC_RELAXED);
    while (isfinite(value) && seen < key &&
           !__atomic_compare_exchange_n(at, &seen, key, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static void measure_task(void *data, int64_t task, int worker) {
    const pass *work = data;
    const room in = room_of(work, worker);
    const int64_t layer = layer_of(work, task);
    vreal low = vsplat(INFINITY), negated_high = low;
    gw_box patch;
    for (int64_t nth = 0; find_patch(work, task, nth, &patch); nth++) {
        load(&work->of->input, mask_of(work->of), layer, &patch, in);
        for (int64_t y = 0; y < patch.size[GW_Y]; y++) {
            for (int64_t x = 0; x < patch.size[GW_X]; x += GW_LANES) {
                const vreal values = vload(in.values + y * patch.row_pitch + x);
                const vint finite = vis_finite(values);
                low = vlesser(low, vselect(finite, values, vsplat(INFINITY)));
                negated_high = vlesser(negated_high, vselect(finite, -values, vsplat(INFINITY)));
            }
        }
    }
    for (int lane = 0; lane < GW_LANES; lane++) {
        raise_key(&work->of->ranges[2 * layer], -low[lane]);
        raise_key(&work->of->ranges[2 * layer + 1], -negated_high[lane]);
    }
}

/* ---- Counting ---- */

typedef struct binning {
    real scale, low, span, bins;
} binning;

static binning binning_of(const gw_clahe_work *of, int64_t layer) {
    const gw_clahe_bins bins = gw_clahe_bins_of(of, layer);
    return (binning){(real)bins.scale, (real)bins.low, (real)bins.span, (real)of->bins};
}

/* NaN gets bin 0. */
GW_INLINE vint bins_of(binning by, vreal values) {
    const vreal place = (values * by.scale - by.low) * by.bins / by.span;
    return __builtin_convertvector(
        vlesser(vselect(place > 0, place, vsplat(0)), vsplat(by.bins - 1)), vint);
}

/* Counters for NaN follow the bins. `sets` is a power of two. */
static void count_patch(binning by, const gw_box *patch, int sets, room in) {
    const real_int pitch = (real_int)by.bins + 1;
    const int64_t width = gw_round_up(patch->size[GW_X], GW_LANES);
    real_int *restrict keys = (real_int *)in.spare;
    uint32_t *restrict counters = in.table;
    vint set;
    for (int lane = 0; lane < GW_LANES; lane++)
        set[lane] = (lane & (sets - 1)) * pitch;
    for (int64_t y = 0; y < patch->size[GW_Y]; y++) {
        for (int64_t x = 0; x < width; x += GW_LANES) {
            const vreal values = vload(in.values + y * patch->row_pitch + x);
            const vint found = (bins_of(by, values) | (~vis_number(values) & (pitch - 1))) + set;
            memcpy(keys + x, &found, sizeof found);
        }
        for (int64_t x = 0; x < width; x += GW_LANES)
            GW_UNROLL for (int lane = 0; lane < GW_LANES; lane++) counters[keys[x + lane]]++;
    }
}

static void count_task(void *data, int64_t task, int worker) {
    const pass *work = data;
    const room in = room_of(work, worker);
    const int64_t layer = layer_of(work, task);
    const int bins = work->of->bins, sets = bins <= FEW_BINS ? COUNTER_SETS : 1;
    uint64_t *counts = work->of->counts + task / work->box_tasks * bins;
    uint32_t *counters = memset(in.table, 0, sizeof *counters * sets * (bins + 1));
    gw_box patch;
    for (int64_t nth = 0; find_patch(work, task, nth, &patch); nth++) {
        load(&work->of->input, mask_of(work->of), layer, &patch, in);
        count_patch(binning_of(work->of, layer), &patch, sets, in);
    }
    for (int set = 1; set < sets; set++)
        for (int bin = 0; bin < bins; bin++)
            counters[bin] += counters[set * (bins + 1) + bin];
    for (int bin = 0; bin < bins && work->box_tasks == 1; bin++)
        counts[bin] = counters[bin];
    for (int bin = 0; bin < bins && work->box_tasks > 1; bin++)
        if (counters[bin])
            __atomic_fetch_add(&counts[bin], counters[bin], __ATOMIC_RELAXED);
}

/* ---- Curves ---- */

static void fit_task(void *data, int64_t tile, int worker) {
    const gw_clahe_work of = *(const gw_clahe_work *)data;
    const int64_t *counts = (const int64_t *)of.counts + tile * of.bins;
    real *curve = (real *)of.curves + tile * of.bins;
    int64_t cells = 0, excess = 0, kept = 0;
    (void)worker;
    for (int bin = 0; bin < of.bins; bin++)
        cells += counts[bin];
    const int64_t limit = gw_clahe_limit(&of, cells);
    for (int bin = 0; bin < of.bins; bin++)
        excess += gw_max(counts[bin] - limit, 0);
    for (int bin = 0; bin < of.bins; bin++) {
        kept += gw_min(counts[bin], limit);
        curve[bin] = (real)gw_clahe_level(&of, cells, excess, bin, kept);
    }
}

/* ---- Mapping ---- */

/* The curves either side of a row's cells along x: for each, 2 around the row, or 4 in a volume. */
typedef struct around {
    const real *curves[2][4];
    real y_share, z_share;
    bool deep;
} around;

/* For scalars and vectors alike. Equal levels stay as they are, so that none passes the white. */
#define MIX(a, b, share) ((a) + (share) * ((b) - (a)))
#define LEVEL(near, side, read, bin)                                                               \
    ((near).deep ? MIX(PLANE_LEVEL(near, side, 0, read, bin),                                      \
                       PLANE_LEVEL(near, side, 2, read, bin), (near).z_share)                      \
                 : PLANE_LEVEL(near, side, 0, read, bin))
#define PLANE_LEVEL(near, side, first, read, bin)                                                  \
    MIX(read((near).curves[side][first] + (bin)), read((near).curves[side][(first) + 1] + (bin)),  \
        (near).y_share)

/* For a vector of bins or more. */
static void blend_curves(around near, int bins, real *table) {
    for (int next = 0; next < bins; next += GW_LANES) {
        const int bin = (int)gw_min(next, bins - GW_LANES);
        vreal pairs[] = {LEVEL(near, 0, vload, bin), LEVEL(near, 1, vload, bin)};
        pairs[1] -= pairs[0];
        vinterleave(pairs, 2);
        vstore(table + 2 * bin, pairs[0]);
        vstore(table + 2 * bin + GW_LANES, pairs[1]);
    }
}

/* Writes whole vectors, and so past `count`. Without a table, reads the curves cell by cell. */
static void map_run(around near, const real *table, binning by, const real *values, int64_t count,
                    real share, real step, real *to, int64_t *offsets) {
    vreal lane;
    for (int i = 0; i < GW_LANES; i++)
        lane[i] = (real)i;
    for (int64_t x = 0; x < count; x += GW_LANES)
        vstore_widened(offsets + x, bins_of(by, vload(values + x)) << (table != NULL));
    for (int64_t x = 0; x < count; x += GW_LANES) {
        vreal pair[2] = {0};
        if (table)
            vgather_runs(table, offsets + x, 2, pair);
        for (int i = 0; i < GW_LANES && !table; i++) {
            pair[0][i] = LEVEL(near, 0, *, offsets[x + i]);
            pair[1][i] = LEVEL(near, 1, *, offsets[x + i]) - pair[0][i];
        }
        const vreal given = vload(values + x);
        vstore(to + x, vselect(vis_number(given),
                               pair[0] + (share + (lane + (real)x) * step) * pair[1], given));
    }
}

static void map_row(const gw_clahe_work *of, int64_t layer, const gw_box *patch, int64_t row,
                    room in) {
    const gw_between z = gw_clahe_between(of, GW_Z, patch->origin[GW_Z]);
    const gw_between y = gw_clahe_between(of, GW_Y, patch->origin[GW_Y] + row);
    const binning by = binning_of(of, layer);
    const int64_t first = patch->origin[GW_X], end = first + patch->size[GW_X];
    around near = {.y_share = (real)y.share, .z_share = (real)z.share, .deep = z.first != z.second};
    for (int64_t at = first, count; at < end; at += count) {
        const gw_between x = gw_clahe_between(of, GW_X, at);
        count = gw_min(x.end, end) - at;
        for (int i = 0; i < 4; i++) {
            const int64_t plane = layer * of->tiles[GW_Z] + (i / 2 ? z.second : z.first);
            const int64_t line = plane * of->tiles[GW_Y] + (i % 2 ? y.second : y.first);
            const real *curves = (const real *)of->curves + line * of->tiles[GW_X] * of->bins;
            near.curves[0][i] = curves + x.first * of->bins;
            near.curves[1][i] = curves + x.second * of->bins;
        }
        const bool blends = of->bins >= GW_LANES && of->bins <= BINS_PER_CELL * count;
        const int64_t offset = row * patch->row_pitch + at - first;
        if (blends)
            blend_curves(near, of->bins, in.table);
        map_run(near, blends ? in.table : NULL, by, in.values + offset, count, (real)x.share,
                1 / (real)of->tile[GW_X], in.spare + offset, in.offsets);
    }
}

static void map_task(void *data, int64_t task, int worker) {
    const pass *work = data;
    const gw_clahe_work *of = work->of;
    const room in = room_of(work, worker);
    const int64_t layer = layer_of(work, task);
    gw_box patch;
    for (int64_t nth = 0; find_patch(work, task, nth, &patch); nth++) {
        load(&of->input, NULL, layer, &patch, in);
        for (int64_t row = 0; row < patch.size[GW_Y]; row++)
            map_row(of, layer, &patch, row, in);
        GW_REAL_NAME(gw_tiles).store_box(&of->output, gw_stack_layer(&of->output, layer), &patch,
                                         in.spare);
    }
    gw_store_fence();
}

static gw_status measure(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch) {
    return run_pass(job, work, false, measure_task, scratch);
}

static gw_status count(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch) {
    return run_pass(job, work, true, count_task, scratch);
}

static gw_status fit(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch) {
    gw_clahe_work copy = *work;
    (void)scratch;
    return gw_parallel_for(job, work->input.layers * work->layer_tiles, fit_task, &copy);
}

static gw_status map(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch) {
    return run_pass(job, work, false, map_task, scratch);
}

const gw_clahe_backend GW_REAL_NAME(gw_clahe_cpu) = {measure, count, fit, map};
