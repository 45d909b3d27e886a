/* The transpose of sampling in the data: each point adds its cotangent to its taps.
 *
 * A task owns a slab of the gradient in one group of layers, and takes every tile of the cotangent
 * that reaches it, in order. So a cell's terms come in the same order however the slabs are cut.
 * A tile's points add to the box that sampling would read, which stays in the L2 cache and knows no
 * border, and the box is then folded into the slab. Points outside a box go there one by one.
 * Loads and stores of short runs bound the speed. */
#include "cpu/parallel.h"
#include "cpu/simd_overflow.h"
#include "cpu/simd_transpose.h"
#include "sample/cpu/adjoint.h"
#include "sample/cpu/locate.h"

#define WEIGHTS GW_REAL_NAME(gw_point_weights)

enum {
    /* Neighbouring points have runs that partly overlap, and a load that overlaps a pending store
     * has to wait for it. So a row is taken in this many interleaved sweeps. */
    SWEEPS = 8,
    FOLDED_COLUMNS = 256,
    THINNEST_SLAB = 8,
    LEAST_TASK_POINTS = 1 << 14,
    TASKS_PER_THREAD = 4 /* with as many groups of layers, there is no need for slabs */
};

typedef real pair __attribute__((vector_size(2 * GW_REAL_BYTES)));
typedef real four __attribute__((vector_size(4 * GW_REAL_BYTES)));

typedef struct scratch {
    _Alignas(GW_LINE_BYTES) real boxes[GW_BOXES_BYTES / GW_REAL_BYTES];
    real cotangent[GW_SAMPLE_TILE_CELLS];
    GW_ROW_TAPS(weights);
    real fours[GW_POINT_ROW][4], pairs[GW_POINT_ROW][2]; /* the weights along x, point by point */
    /* The cotangent times the weights along z and y, for each row of taps. */
    real shares[GW_WIDEST_FILTER * GW_WIDEST_FILTER][GW_POINT_ROW];
    gw_points points;
} scratch;

typedef struct pass {
    const gw_sampling *work;
    gw_partition partition;
    int64_t tiles_each, groups; /* tiles in a group of layers, and such groups */
    int axis;                   /* that slabs are cut along */
    int64_t slabs, thickness;
    bool narrow;
    scratch *scratch;
    bool *strays;       /* for each tile, whether any point lies outside its box; or NULL */
    real *sums;         /* NULL if the gradient itself can take them */
    int64_t sums_cells; /* for each worker */
    bool by_task;       /* or for each task, those being fewer */
} pass;

/* Cells of the gradient, and where their sums are kept. */
typedef struct slab {
    gw_box box;
    real *sums;
} slab;

/* The place along an axis of the slab that an index stands for, or a negative number. */
GW_INLINE int64_t place_of(const slab *to, int axis, int64_t cell) {
    const int64_t place = cell - to->box.origin[axis];
    return place < to->box.size[axis] ? place : -1;
}

GW_INLINE int64_t folded(const gw_sampling *work, const slab *to, int axis, int64_t index) {
    return place_of(to, axis,
                    gw_boundary_index(work->border.rule[axis], index, work->input.size[axis]));
}

/* ---- A row of points ---- */

GW_INLINE void interleave(real (*taps)[GW_POINT_ROW], int i, int count, real *to) {
    vreal vectors[4];
    GW_UNROLL for (int tap = 0; tap < count; tap++) vectors[tap] = vload(&taps[tap][i]);
    vinterleave(vectors, count);
    GW_UNROLL for (int tap = 0; tap < count; tap++) vstore(to + tap * GW_LANES, vectors[tap]);
}

#define ADD_RUN(type, at, weights, share)                                                          \
    do {                                                                                           \
        type sum;                                                                                  \
        memcpy(&sum, at, sizeof sum);                                                              \
        sum += (weights) * (share);                                                                \
        memcpy(at, &sum, sizeof sum);                                                              \
    } while (0)

GW_INLINE void add_point(const scratch *own, int i, int planes, int taps, const int64_t pitch[3],
                         real *first) {
    four wide = {0};
    pair short_ = {0};
    if (taps >= 4)
        memcpy(&wide, own->fours[i], sizeof wide);
    if (taps % 4 == 2)
        memcpy(&short_, own->pairs[i], sizeof short_);
    for (int k = 0; k < planes; k++) {
        GW_UNROLL
        for (int j = 0; j < taps; j++) {
            real *row = first + k * pitch[GW_Z] + j * pitch[GW_Y];
            const real share = own->shares[k * taps + j][i];
            if (taps == 1)
                *row += share;
            if (taps >= 4)
                ADD_RUN(four, row, wide, share);
            if (taps % 4 == 2)
                ADD_RUN(pair, row + taps - 2, short_, share);
        }
    }
}

/* The offsets in a box that count: those of the points that reach the slab. */
typedef struct span {
    int64_t first;
    uint64_t count;
} span;

GW_INLINE void add_points(const gw_sample_tile *at, const real *cotangent, span wanted, int dims,
                          int taps, scratch *own) {
    const int count = own->points.count, padded = gw_points_padded(&own->points, GW_LANES);
    const int planes = dims == 3 ? taps : 1;
    const int64_t pitch[] = {at->box.plane_pitch, at->box.row_pitch, 1};
    for (int i = 0; i < padded; i += GW_LANES) {
        if (taps >= 4)
            interleave(own->weights[GW_X], i, 4, own->fours[i]);
        if (taps % 4 == 2)
            interleave(own->weights[GW_X] + taps - 2, i, 2, own->pairs[i]);
    }
    for (int layer = 0; layer < at->made.layers; layer++, cotangent += at->made.layer_pitch) {
        real *box = own->boxes + layer * at->box.layer_pitch;
        for (int i = 0; i < padded; i += GW_LANES)
            for (int k = 0; k < planes; k++) {
                const vreal given = vload(cotangent + i);
                const vreal share = dims == 3 ? given * vload(&own->weights[GW_Z][k][i]) : given;
                GW_UNROLL
                for (int j = 0; j < taps; j++)
                    vstore(&own->shares[k * taps + j][i], share * vload(&own->weights[GW_Y][j][i]));
            }
        for (int sweep = 0; sweep < SWEEPS; sweep++)
            for (int i = sweep * 3 % SWEEPS; i < count; i += SWEEPS)
                if ((uint64_t)(own->points.offset[i] - wanted.first) < wanted.count)
                    add_point(own, i, planes, taps, pitch, box + own->points.offset[i]);
    }
}

static void add_row(const gw_sampling *work, const gw_sample_tile *at, const real *cotangent,
                    span wanted, scratch *own) {
#define ADD(taps)                                                                                  \
    (work->dims == 2 ? add_points(at, cotangent, wanted, 2, taps, own)                             \
                     : add_points(at, cotangent, wanted, 3, taps, own))
    switch (work->filter.taps) {
    case 1: ADD(1); break;
    case 2: ADD(2); break;
    case 4: ADD(4); break;
    default: ADD(GW_WIDEST_FILTER); break;
    }
#undef ADD
}

/* Adds point i straight to the slab. A tap of weight 0 gets nothing, not even a NaN. */
static void add_stray(const gw_sampling *work, const gw_sample_tile *at, const real *cotangent,
                      const scratch *own, int i, const slab *to) {
    const int taps = work->filter.taps, planes = work->dims == 3 ? taps : 1;
    int64_t place[3][GW_WIDEST_FILTER] = {{0}};
    gw_point_taps(work, &own->points, i, place);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        for (int tap = 0; tap < taps; tap++)
            place[axis][tap] =
                own->weights[axis][tap][i] != 0 ? place_of(to, axis, place[axis][tap]) : -1;
    for (int k = 0; k < planes; k++)
        for (int j = 0; j < taps; j++) {
            if ((place[GW_Z][k] | place[GW_Y][j]) < 0)
                continue;
            const real weight =
                (planes > 1 ? own->weights[GW_Z][k][i] : 1) * own->weights[GW_Y][j][i];
            real *row = to->sums + place[GW_Z][k] * to->box.plane_pitch +
                        place[GW_Y][j] * to->box.row_pitch;
            for (int layer = 0; layer < at->made.layers; layer++, row += to->box.layer_pitch) {
                const real share = weight * cotangent[layer * at->made.layer_pitch + i];
                for (int tap = 0; tap < taps; tap++)
                    if (place[GW_X][tap] >= 0)
                        row[place[GW_X][tap]] += share * own->weights[GW_X][tap][i];
            }
        }
}

static bool is_finite(const gw_box *tile, const real *row) {
    vint finite = (vint){0} - 1;
    for (int layer = 0; layer < tile->layers; layer++, row += tile->layer_pitch)
        for (int i = 0; i < tile->size[GW_X]; i += GW_LANES)
            finite &= vis_finite(vload(row + i));
    return !vany(~finite);
}

static bool reaches(const gw_points *points, span wanted) {
    uint64_t any = 0;
    for (int i = 0; i < points->count; i++)
        any |= (uint64_t)(points->offset[i] - wanted.first) < wanted.count;
    return any;
}

/* A row with a cotangent that is not finite goes point by point, which heeds weights of 0. */
static void spread_row(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                       const int64_t first[3], const real *cotangent, span wanted, const slab *to,
                       scratch *own) {
    const gw_sampling *work = run->work;
    gw_points *points = &own->points;
    const bool finite = is_finite(&at->made, cotangent);
    const bool incomplete = (finite ? gw_locate_row : gw_locate_positions)(
        work, run->narrow, at, cells, first, false, points);
    const bool boxed = finite && reaches(points, wanted);
    const bool strays = !finite || (incomplete && reaches(points, (span){GW_UNHELD, 1}));
    if (boxed || strays)
        WEIGHTS.weigh(work, points, own->weights, NULL);
    if (boxed)
        add_row(work, at, cotangent, wanted, own);
    for (int i = 0; i < points->count && strays; i++)
        if (finite ? points->offset[i] == GW_UNHELD : points->offset[i] != GW_BLANK)
            add_stray(work, at, cotangent, own, i, to);
}

/* ---- A tile ---- */

static void add_cells(const real *restrict cells, int64_t count, real *restrict sums) {
    int64_t x = 0;
    for (; x + GW_LANES <= count; x += GW_LANES)
        vstore(sums + x, vload(sums + x) + vload(cells + x));
    if (x == count)
        return;
    if (count < GW_LANES) {
        for (; x < count; x++)
            sums[x] += cells[x];
        return;
    }
    vint lane; /* the last vector overlaps the one before it */
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) lane[i] = i;
    const int64_t last = count - GW_LANES;
    const vreal before = vload(sums + last);
    vstore(sums + last,
           vselect(lane >= (real_int)(x - last), before + vload(cells + last), before));
}

/* Adds `count` columns of the box, from `first` on, to the slab: at `places`, or if that is NULL
 * where they lie. */
static void fold_columns(const gw_sampling *work, const gw_box *box, const real *boxes,
                         int64_t first, int64_t count, const int64_t *places, const slab *to) {
    for (int64_t k = 0; k < box->size[GW_Z]; k++) {
        const int64_t z = folded(work, to, GW_Z, box->origin[GW_Z] + k);
        for (int64_t j = 0; j < box->size[GW_Y] && z >= 0; j++) {
            const int64_t y = folded(work, to, GW_Y, box->origin[GW_Y] + j);
            for (int layer = 0; layer < box->layers && y >= 0; layer++) {
                const real *cells = boxes + layer * box->layer_pitch + k * box->plane_pitch +
                                    j * box->row_pitch + first;
                real *sums = to->sums + layer * to->box.layer_pitch + z * to->box.plane_pitch +
                             y * to->box.row_pitch;
                if (!places)
                    add_cells(cells, count, sums + box->origin[GW_X] + first);
                for (int64_t i = 0; i < count && places; i++)
                    sums[places[i]] += cells[i];
            }
        }
    }
}

static void fold_box(const gw_sampling *work, const gw_box *box, const real *boxes,
                     const slab *to) {
    const int64_t origin = box->origin[GW_X], width = work->input.size[GW_X];
    for (int64_t i = 0, count; i < box->size[GW_X]; i += count) {
        const int64_t x = origin + i, rest = box->size[GW_X] - i;
        int64_t places[FOLDED_COLUMNS];
        if (x >= 0 && x < width) {
            count = gw_min(rest, width - x);
            fold_columns(work, box, boxes, i, count, NULL, to);
            continue;
        }
        count = gw_min(x < 0 ? gw_min(rest, -x) : rest, FOLDED_COLUMNS);
        if (work->border.rule[GW_X] == GW_BOUNDARY_CONSTANT)
            continue;
        for (int64_t c = 0; c < count; c++)
            places[c] = folded(work, to, GW_X, x + c);
        fold_columns(work, box, boxes, i, count, places, to);
    }
}

/* From the first to the last of the box's planes, or rows, that fold into the slab. */
static gw_window reached(const pass *run, const gw_sample_tile *at, const slab *to) {
    gw_window found = {0, 0};
    for (int64_t i = 0; at->kind == GW_TILE_BOXED && i < at->box.size[run->axis]; i++)
        if (folded(run->work, to, run->axis, at->box.origin[run->axis] + i) >= 0)
            found = found.count ? (gw_window){found.first, i + 1 - found.first} : (gw_window){i, 1};
    return found;
}

/* Readies `points` for the tile's rows. A tile without a box holds no point. */
static gw_tap_source begin_tile(const pass *run, const gw_sample_tile *at, gw_points *points) {
    gw_locate_tile(run->work, run->narrow, at, points);
    return at->kind == GW_TILE_BOXED ? gw_box_source(run->work, at) : gw_no_source();
}

static void spread_tile(const pass *run, int64_t index, const slab *to, scratch *own) {
    const gw_sampling *work = run->work;
    gw_sample_tile at = gw_boxed_tile(work, &run->partition, index);
    const gw_window part = reached(run, &at, to);
    const bool may_stray = at.kind == GW_TILE_SCATTERED ||
                           (run->strays ? run->strays[index] : !gw_tiles_hold_points(work));
    if (at.kind == GW_TILE_BLANK || (part.count == 0 && !may_stray))
        return;
    const gw_tap_source cells = begin_tile(run, &at, &own->points);
    const int64_t lowest = gw_max(part.first + 1 - work->filter.taps, 0);
    const span wanted = {lowest * cells.pitch[run->axis],
                         part.count ? (part.first + part.count - lowest) * cells.pitch[run->axis]
                                    : 0};
    if (part.count)
        memset(own->boxes, 0, at.box.layers * at.box.layer_pitch * sizeof(real));
    WEIGHTS.load_cotangent(work, &at, own->cotangent);
    for (int64_t row = 0; row < at.made.size[GW_Z] * at.made.size[GW_Y]; row++) {
        int64_t first[3];
        gw_tile_row(&at.made, row, first);
        spread_row(run, &at, &cells, first, own->cotangent + row * at.made.row_pitch, wanted, to,
                   own);
    }
    if (part.count)
        fold_box(work, &at.box, own->boxes, to);
}

/* ---- Passes ---- */

static void find_strays(void *data, int64_t index, int worker) {
    const pass *run = data;
    gw_points *points = &run->scratch[worker].points;
    const gw_sample_tile at = gw_boxed_tile(run->work, &run->partition, index);
    const gw_tap_source cells = begin_tile(run, &at, points);
    bool found = at.kind != GW_TILE_BOXED;
    for (int64_t row = 0; row < at.made.size[GW_Z] * at.made.size[GW_Y] && !found; row++) {
        int64_t first[3];
        gw_tile_row(&at.made, row, first);
        found = gw_locate_row(run->work, run->narrow, &at, &cells, first, false, points) &&
                reaches(points, (span){GW_UNHELD, 1});
    }
    run->strays[index] = found;
}

/* Sets the box's pitches and zeroes its sums, which lie at `spare` unless that is NULL. */
static void begin_slab(const gw_stack *gradient, char *layer, real *spare, slab *to) {
    gw_box *box = &to->box;
    const int64_t *origin = box->origin, *size = box->size;
    if (spare) {
        box->row_pitch = size[GW_X];
        box->plane_pitch = size[GW_Y] * box->row_pitch;
        box->layer_pitch = size[GW_Z] * box->plane_pitch;
        to->sums = spare;
    } else {
        box->row_pitch = gradient->stride[GW_Y] / GW_REAL_BYTES;
        box->plane_pitch = gradient->stride[GW_Z] / GW_REAL_BYTES;
        box->layer_pitch = gw_stack_layer_step(gradient) / GW_REAL_BYTES;
        to->sums = (real *)(layer + gw_stack_offset(gradient, origin[GW_Z], origin[GW_Y], 0));
    }
    for (int l = 0; l < box->layers; l++)
        for (int64_t z = 0; z < size[GW_Z]; z++)
            for (int64_t y = 0; y < size[GW_Y]; y++)
                memset(to->sums + l * box->layer_pitch + z * box->plane_pitch + y * box->row_pitch,
                       0, size[GW_X] * sizeof(real));
}

static void spread_slab(void *data, int64_t task, int worker) {
    const pass *run = data;
    const gw_stack *gradient = &run->work->input;
    const int64_t first = task / run->slabs * run->tiles_each;
    slab to;
    char *layer = gw_stack_layer(gradient, gw_partition_tile(&run->partition, first, &to.box));
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        to.box.origin[axis] = axis == run->axis ? task % run->slabs * run->thickness : 0;
        to.box.size[axis] = gradient->size[axis] - to.box.origin[axis];
    }
    to.box.size[run->axis] = gw_min(to.box.size[run->axis], run->thickness);
    const int64_t nth = run->by_task ? task : worker;
    begin_slab(gradient, layer, run->sums ? run->sums + nth * run->sums_cells : NULL, &to);
    for (int64_t index = first; index < first + run->tiles_each; index++)
        spread_tile(run, index, &to, &run->scratch[worker]);
    if (!run->sums)
        return;
    GW_REAL_NAME(gw_tiles).store_box(gradient, layer, &to.box, to.sums);
    gw_store_fence();
}

/* As few slabs as give each thread an equal share: a tile that reaches two is located twice. */
static void cut_slabs(pass *run, int threads) {
    const int64_t *points = run->work->output.size, size = run->work->input.size[run->axis];
    const int64_t group_points = points[GW_Z] * points[GW_Y] * points[GW_X] * run->partition.layers;
    const int64_t even = gw_min(threads / gw_common_divisor(threads, run->groups),
                                gw_divide_up(TASKS_PER_THREAD * threads, run->groups));
    const int64_t most = gw_min(size / THINNEST_SLAB, group_points / LEAST_TASK_POINTS);
    run->thickness = gw_divide_up(size, gw_clamp(most, 1, even));
    run->slabs = gw_divide_up(size, run->thickness);
}

static gw_status spread(gw_job *job, const gw_sampling *work, gw_buffer *buffer) {
    const gw_stack *gradient = &work->input;
    pass run = {.work = work,
                .partition = gw_sample_partition(work, false),
                .axis = 3 - work->dims,
                .narrow = gw_locates_narrowly(work)};
    run.groups = work->output.layers / work->run * run.partition.groups;
    run.tiles_each = run.partition.tiles / run.groups;
    cut_slabs(&run, job->threads);
    const int64_t tasks = run.groups * run.slabs;
    run.by_task = tasks < job->threads;
    if (!gw_stack_has_plain_rows(gradient, GW_REAL_DTYPE, GW_REAL_BYTES))
        run.sums_cells = gw_round_up(run.partition.layers * run.thickness * gradient->size[GW_X] *
                                         (run.axis == GW_Z ? gradient->size[GW_Y] : 1),
                                     GW_LINE_CELLS);
    const int64_t sums_bytes = gw_min(tasks, job->threads) * run.sums_cells * GW_REAL_BYTES;
    GW_TRY(gw_buffer_reserve(
        job, buffer, job->threads * (int64_t)sizeof(scratch) + sums_bytes + run.partition.tiles,
        1));
    run.scratch = buffer->data;
    run.sums = run.sums_cells ? (real *)(run.scratch + job->threads) : NULL;
    if (run.slabs > 2 && !gw_tiles_hold_points(work)) { /* or each slab would locate every point */
        gw_job quiet = *job;
        quiet.progress_to = quiet.progress_from;
        run.strays = (bool *)(run.scratch + job->threads) + sums_bytes;
        GW_TRY(gw_parallel_for(&quiet, run.partition.tiles, find_strays, &run));
    }
    return gw_parallel_for(job, tasks, spread_slab, &run);
}

const gw_spread_kernels GW_REAL_NAME(gw_spread) = {spread};
