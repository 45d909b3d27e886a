/* The gradient of sampling in the positions: each point's taps under the filter's slopes, times its
 * cotangent. Tiles and boxes are those of sampling, and the gather of the taps bounds the speed.
 *
 * A tile's sums over its layers are a map's gradient. For a matrix they are reduced to their
 * moments in the output's coordinates, one partial sum for each tile, whatever the threads. */
#include "cpu/parallel.h"
#include "cpu/simd_gather.h"
#include "sample/cpu/adjoint.h"
#include "sample/cpu/locate.h"

#define WEIGHTS GW_REAL_NAME(gw_point_weights)
#define TILES GW_REAL_NAME(gw_tiles)

enum {
    TILE_POINTS = GW_SAMPLE_TILE_POINTS,
    TASK_POINTS = 1 << 15
};

typedef struct scratch {
    _Alignas(GW_LINE_BYTES) real boxes[GW_BOXES_BYTES / GW_REAL_BYTES];
    real cotangent[GW_SAMPLE_TILE_CELLS];
    real sums[GW_W + 1][TILE_POINTS]; /* for each row of a matrix; laid out as the cotangent */
    GW_ROW_TAPS(weights);
    GW_ROW_TAPS(slopes);
    real factors[GW_POINT_ROW]; /* the cotangent, with 0 for the points that are left out */
    real taps[GW_POINT_ROW * GW_MOST_TAPS];
    int64_t offsets[GW_POINT_ROW];
    gw_points points;
} scratch;

typedef struct pass {
    const gw_sampling *work;
    const gw_slopes *to;
    gw_partition partition;
    /* A unit of work is one tile for matrices, and for a map its tile in every group of layers. */
    int64_t units, per_task;
    bool narrow, in_place;
    gw_tap_source input;
    scratch *scratch;
} pass;

/* ---- A row of points ---- */

/* The sum of `taps` values under a vector of points' weights. One of weight 0 may be NaN. */
GW_INLINE vreal apply(const real (*weights)[GW_POINT_ROW], int i, int taps, const vreal *values) {
    vreal sum = {0};
    GW_UNROLL
    for (int tap = 0; tap < taps; tap++) {
        const vreal weight = vload(&weights[tap][i]);
        sum = vadd_product_if(weight, sum, weight, values[tap]);
    }
    return sum;
}

GW_INLINE vreal slope_of(const scratch *own, int axis, int i, int taps, const vreal *values) {
    return taps == 2 ? values[1] - values[0] : apply(own->slopes[axis], i, taps, values);
}

GW_INLINE vreal value_of(const scratch *own, int axis, int i, int taps, const vreal *values) {
    return apply(own->weights[axis], i, taps, values);
}

/* A plane's slopes along y and x, and in place of that along z its value. */
GW_INLINE void slope_plane(const scratch *own, const real *base, int64_t pitch,
                           const int64_t *offsets, int i, int taps, vreal found[3]) {
    vreal values[GW_WIDEST_FILTER], slopes[GW_WIDEST_FILTER], run[GW_WIDEST_FILTER];
    _Pragma("GCC unroll 2") for (int j = 0; j < taps; j++) {
        vgather_runs(base + j * pitch, offsets + i, taps < 4 ? taps : 4, run);
        if (taps > 4)
            vgather_runs(base + j * pitch + 4, offsets + i, 2, run + 4);
        values[j] = value_of(own, GW_X, i, taps, run);
        slopes[j] = slope_of(own, GW_X, i, taps, run);
    }
    found[GW_Z] = value_of(own, GW_Y, i, taps, values);
    found[GW_Y] = slope_of(own, GW_Y, i, taps, values);
    found[GW_X] = value_of(own, GW_Y, i, taps, slopes);
}

GW_INLINE void add_points(scratch *own, const real *base, const int64_t pitch[3],
                          const int64_t *offsets, const real *factors, int64_t start, int dims,
                          int taps) {
    const int64_t plane_pitch = pitch[GW_Z], row_pitch = pitch[GW_Y];
    for (int i = 0, count = own->points.count; i < count; i += GW_LANES) {
        vreal found[3], planes[3][GW_WIDEST_FILTER];
        for (int k = 0; k < (dims == 3 ? taps : 1); k++) {
            slope_plane(own, base + k * plane_pitch, row_pitch, offsets, i, taps, found);
            GW_UNROLL for (int axis = GW_Z; axis <= GW_X; axis++) planes[axis][k] = found[axis];
        }
        if (dims == 3) {
            found[GW_Z] = slope_of(own, GW_Z, i, taps, planes[GW_Z]);
            found[GW_Y] = value_of(own, GW_Z, i, taps, planes[GW_Y]);
            found[GW_X] = value_of(own, GW_Z, i, taps, planes[GW_X]);
        }
        const vreal factor = vload(factors + i);
        GW_UNROLL
        for (int axis = 3 - dims; axis <= GW_X; axis++) {
            real *sums = &own->sums[axis][start + i];
            vstore(sums, vadd_product_if(factor, vload(sums), factor, found[axis]));
        }
    }
}

/* Adds to the sums from `start` on. A point whose factor is 0 adds nothing, even from a NaN. */
static void add_layer(const gw_sampling *work, scratch *own, const real *base,
                      const int64_t pitch[3], const int64_t *offsets, const real *factors,
                      int64_t start) {
#define ADD(taps)                                                                                  \
    (work->dims == 2 ? add_points(own, base, pitch, offsets, factors, start, 2, taps)              \
                     : add_points(own, base, pitch, offsets, factors, start, 3, taps))
    switch (work->filter.taps) {
    case 2: ADD(2); break;
    case 4: ADD(4); break;
    default: ADD(GW_WIDEST_FILTER); break;
    }
#undef ADD
}

/* Sets the factors and offsets for the points that the cells serve. Returns whether any is. */
static bool keep_served(scratch *own, const real *cotangent) {
    int64_t any = 0;
    for (int i = 0, count = gw_points_padded(&own->points, GW_LANES); i < count; i++) {
        own->factors[i] = own->points.offset[i] >= 0 ? cotangent[i] : 0;
        own->offsets[i] = gw_max(own->points.offset[i], 0);
        any |= own->factors[i] != 0;
    }
    return any;
}

/* The same for the unheld points, whose taps it collects. */
static bool keep_unheld(const gw_sampling *work, const char *layer, scratch *own,
                        const real *cotangent) {
    int used = 0;
    for (int i = 0, count = gw_points_padded(&own->points, GW_LANES); i < count; i++) {
        const bool unheld = own->points.offset[i] == GW_UNHELD;
        own->factors[i] = unheld ? cotangent[i] : 0;
        own->offsets[i] = unheld ? used : 0;
        if (unheld)
            used += gw_collect_taps(work, layer, &own->points, i, own->taps + used);
    }
    return used > 0;
}

static void slope_row(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                      int64_t row, scratch *own) {
    const gw_sampling *work = run->work;
    const int64_t start = row * at->made.row_pitch, taps = work->filter.taps;
    int64_t first[3], unheld = 0;
    gw_tile_row(&at->made, row, first);
    const bool incomplete = gw_locate_row(work, run->narrow, at, cells, first, false, &own->points);
    for (int i = 0; i < own->points.count && incomplete; i++)
        unheld |= own->points.offset[i] == GW_UNHELD;
    WEIGHTS.weigh(work, &own->points, own->weights, own->slopes);
    for (int l = 0; l < at->made.layers; l++) {
        const real *cotangent = own->cotangent + l * at->made.layer_pitch + start;
        const bool boxed = at->kind == GW_TILE_BOXED;
        const char *layer = boxed && !unheld ? NULL : gw_stack_layer(&work->input, at->layer + l);
        const real *base =
            boxed ? own->boxes + l * at->box.layer_pitch : (const real *)layer - cells->start;
        if (!incomplete)
            add_layer(work, own, base, cells->pitch, own->points.offset, cotangent, start);
        else if (keep_served(own, cotangent))
            add_layer(work, own, base, cells->pitch, own->offsets, own->factors, start);
        if (unheld && keep_unheld(work, layer, own, cotangent))
            add_layer(work, own, own->taps, (int64_t[]){taps * taps, taps, 1}, own->offsets,
                      own->factors, start);
    }
}

/* ---- From positions to matrices ---- */

/* A position is a quotient by w, so the sums become those in its numerators and in w. */
static void divide_row(const gw_sampling *work, const gw_sample_tile *at, int64_t row,
                       scratch *own) {
    const int64_t start = row * at->made.row_pitch;
    const int count = own->points.count;
    int64_t first[3];
    double inverse[GW_POINT_ROW];
    gw_tile_row(&at->made, row, first);
    const double z = (double)first[GW_Z], y = (double)first[GW_Y], x = (double)first[GW_X];
    const gw_matrix matrix = *at->matrix;
    for (int i = 0; i < count; i++)
        inverse[i] = 1 / gw_matrix_row(&matrix, GW_W, z, y, x + i);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        real *restrict sums = &own->sums[axis][start], *restrict last = &own->sums[GW_W][start];
        for (int i = 0; i < count; i++) {
            const double position = gw_matrix_row(&matrix, axis, z, y, x + i) * inverse[i];
            const double share = sums[i] * inverse[i];
            last[i] -= (real)(sums[i] != 0 ? share * position : 0);
            sums[i] = (real)(sums[i] != 0 ? share : 0);
        }
    }
}

static double total(vreal lanes) {
    double sum = 0;
    for (int lane = 0; lane < GW_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

/* Adds the moments of one row's sums to that row of a partial sum. */
static void add_moments(const gw_box *tile, const real *sums, double moments[4]) {
    vreal lanes, whole[4] = {{0}};
    GW_UNROLL for (int lane = 0; lane < GW_LANES; lane++) lanes[lane] = (real)lane;
    for (int64_t z = 0; z < tile->size[GW_Z]; z++)
        for (int64_t y = 0; y < tile->size[GW_Y]; y++, sums += tile->row_pitch) {
            vreal row = {0}, along = {0}, x = lanes;
            for (int64_t i = 0; i < tile->size[GW_X]; i += GW_LANES, x += (real)(int)GW_LANES) {
                row += vload(sums + i);
                along += vload(sums + i) * x;
            }
            whole[GW_Z] += row * (real)z;
            whole[GW_Y] += row * (real)y;
            whole[GW_X] += along;
            whole[GW_W] += row;
        }
    const double sum = total(whole[GW_W]);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        moments[axis] += total(whole[axis]) + sum * (double)tile->origin[axis];
    moments[GW_W] += sum;
}

/* ---- Tiles ---- */

/* Adds a tile's layers to the sums, which it first clears if it `starts` them. */
static gw_sample_tile slope_tile(const pass *run, int64_t index, bool starts, scratch *own) {
    const gw_sampling *work = run->work;
    gw_sample_tile at = gw_boxed_tile(work, &run->partition, index);
    WEIGHTS.load_cotangent(work, &at, own->cotangent);
    for (int row = 3 - work->dims; row <= GW_X + run->to->last_row && starts; row++)
        memset(own->sums[row], 0, at.made.size[GW_Z] * at.made.plane_pitch * sizeof(real));
    gw_locate_tile(work, run->narrow, &at, &own->points);
    if (at.kind == GW_TILE_BLANK)
        return at;
    const gw_tap_source cells = at.kind == GW_TILE_BOXED ? gw_box_source(work, &at)
                                : run->in_place          ? run->input
                                                         : gw_no_source();
    if (at.kind == GW_TILE_BOXED)
        TILES.load_box(&work->input, gw_stack_layer(&work->input, at.layer), &work->border, &at.box,
                       own->boxes);
    for (int64_t row = 0; row < at.made.size[GW_Z] * at.made.size[GW_Y]; row++)
        slope_row(run, &at, &cells, row, own);
    return at;
}

static void matrix_unit(const pass *run, int64_t unit, scratch *own) {
    const gw_sample_tile at = slope_tile(run, unit, true, own);
    gw_matrix *partial = (gw_matrix *)run->to->partials->data + unit;
    if (!run->to->adds)
        *partial = (gw_matrix){0};
    for (int64_t row = 0; row < at.made.size[GW_Z] * at.made.size[GW_Y] && run->to->last_row; row++)
        divide_row(run->work, &at, row, own);
    for (int row = 3 - run->work->dims; row <= GW_X + run->to->last_row; row++)
        add_moments(&at.made, own->sums[row], partial->at[row]);
}

static void map_unit(const pass *run, int64_t unit, scratch *own) {
    const gw_stack *coords = &run->to->coords;
    gw_box box = slope_tile(run, unit, true, own).made;
    for (int64_t index = unit + run->units; index < run->partition.tiles; index += run->units)
        (void)slope_tile(run, index, false, own);
    real *sums = own->sums[3 - coords->layers];
    box.layers = (int)coords->layers;
    box.layer_pitch = TILE_POINTS;
    if (run->to->adds) {
        TILES.load_box(coords, coords->data, &run->work->border, &box, own->cotangent);
        for (int64_t l = 0; l < box.layers; l++)
            for (int64_t i = 0; i < box.size[GW_Z] * box.plane_pitch; i++)
                sums[l * TILE_POINTS + i] += own->cotangent[l * TILE_POINTS + i];
    }
    TILES.store_box(coords, coords->data, &box, sums);
}

static void slope_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    const int64_t end = gw_min((task + 1) * run->per_task, run->units);
    for (int64_t unit = task * run->per_task; unit < end; unit++)
        (run->to->coords.data ? map_unit : matrix_unit)(run, unit, &run->scratch[worker]);
    gw_store_fence();
}

static gw_status slopes(gw_job *job, const gw_sampling *work, gw_slopes *to, gw_buffer *buffer) {
    const gw_stack *input = &work->input;
    const int64_t *size = work->output.size;
    pass run = {.work = work,
                .to = to,
                .partition = gw_sample_partition(work, false),
                .narrow = gw_locates_narrowly(work),
                .in_place = gw_stack_has_plain_rows(input, GW_REAL_DTYPE, GW_REAL_BYTES)};
    int64_t pitch[3];
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        run.in_place &= axis < 3 - work->dims || input->size[axis] >= work->filter.taps;
        pitch[axis] = input->stride[axis] / GW_REAL_BYTES;
    }
    run.input = gw_tap_source_of(work, (int64_t[3]){0}, input->size, pitch);
    const int64_t *count = run.partition.count;
    run.units = to->coords.data ? count[GW_Z] * count[GW_Y] * count[GW_X] : run.partition.tiles;
    const int64_t points = work->output.layers * size[GW_Z] * size[GW_Y] * size[GW_X];
    run.per_task = gw_max(TASK_POINTS / gw_max(points / run.units, GW_POINT_ROW), 1);
    if (!to->coords.data) {
        GW_TRY(gw_buffer_reserve(job, to->partials, run.units, sizeof(gw_matrix)));
        to->each = run.units / gw_matrix_runs(work);
    }
    GW_TRY(gw_buffer_reserve(job, buffer, job->threads, sizeof(scratch)));
    run.scratch = buffer->data;
    return gw_parallel_for(job, gw_divide_up(run.units, run.per_task), slope_task, &run);
}

const gw_slope_kernels GW_REAL_NAME(gw_slope_tiles) = {slopes};
