/* Transposed steps and the gradient in the coefficients, on a tile and its halo.
 *
 * A row of results is a weighted sum of shifted rows, so the ends of z and y only change that list.
 * At the ends of x the weights differ from lane to lane, and come from a table. Several steps are
 * taken on a halo that shrinks (temporal blocking). Loads from the L1 and L2 caches bound it. */
#include "cpu/parallel.h"
#include "cpu/simd_gather.h"
#include "stencil/cpu/band.h"

#define TILES GW_REAL_NAME(gw_tiles)

enum {
    BLOCK = 4, /* vectors summed together, which hides the latency of a multiply-add */
    END_CELLS = 2 * GW_STENCIL_MAX_RADIUS + 2 * GW_LANES
};

/* The band's rows for the cells near one end of x, with a lane for each cell. */
typedef struct end {
    int64_t first;
    real weight[GW_BAND_WIDTH][END_CELLS];
    real live[END_CELLS];
} end;

typedef struct stepping {
    const gw_band_pass *pass;
    int64_t inner[2]; /* the cells along x that have the star's own weights */
    end ends[2];
} stepping;

/* A row's sum: its own cell, then the rows along z and y, then its shifts along x. */
typedef struct terms {
    int key;
    int rows, count;
    bool live; /* along z and y */
    int64_t offset[1 + 3 * GW_BAND_WIDTH];
    real weight[1 + 3 * GW_BAND_WIDTH];
} terms;

/* ---- Transposed steps ---- */

static void add_terms(const gw_banded *work, int axis, int row, int64_t pitch, terms *list) {
    const int radius = work->star.radius;
    for (int d = -radius; d <= radius; d++) {
        list->offset[list->count] = d * pitch;
        list->weight[list->count] = (real)work->band->weight[axis][row][radius + d];
        list->count += list->weight[list->count] != 0;
    }
}

static void list_terms(const gw_band_pass *pass, int64_t z, int64_t y, terms *list) {
    const gw_banded *work = pass->work;
    const int deep = gw_band_row(work, GW_Z, z), down = gw_band_row(work, GW_Y, y);
    if (list->key == deep * GW_BAND_ROWS + down)
        return;
    const bool live_z = gw_band_is_live(work, GW_Z, z), live_y = gw_band_is_live(work, GW_Y, y);
    list->key = deep * GW_BAND_ROWS + down;
    list->live = live_z && live_y;
    list->offset[0] = 0;
    list->weight[0] = list->live ? (real)work->band->centre : 1;
    list->count = 1;
    if (live_y && work->star.axes == 3)
        add_terms(work, GW_Z, deep, pass->layout.plane_pitch, list);
    if (live_z)
        add_terms(work, GW_Y, down, pass->layout.row_pitch, list);
    list->rows = list->count;
    if (list->live)
        add_terms(work, GW_X, 2 * work->star.radius, 1, list);
}

GW_INLINE void sum_terms(const terms *list, int count, const real *from, int vectors, vreal *sums) {
    GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        list->weight[0] * vload(from + v * GW_LANES);
    for (int t = 1; t < count; t++) {
        const real *shifted = from + list->offset[t];
        GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] +=
            list->weight[t] * vload(shifted + v * GW_LANES);
    }
}

GW_INLINE vreal sum_at_end(const stepping *run, const terms *list, const real *from, int64_t x) {
    const end *near = &run->ends[x >= run->inner[0]];
    const int radius = run->pass->work->star.radius;
    vreal sum;
    sum_terms(list, list->rows, from, 1, &sum);
    sum = vselect(vload(&near->live[x - near->first]) != 0, sum, vload(from));
    for (int d = -radius; d <= radius && list->live; d++) {
        const vreal weight = vload(&near->weight[radius + d][x - near->first]);
        sum = vadd_product_if(weight, sum, weight, vload(from + d));
    }
    return sum;
}

/* Whole vectors, from cell x up to `end_x` or just past it. */
static void step_row(const stepping *run, const terms *list, const real *from, int64_t x,
                     int64_t end_x, real *to) {
    const int64_t inner_end = gw_min(run->inner[1], end_x + GW_LANES - 1);
    for (int cells; x < end_x; x += cells, from += cells, to += cells) {
        vreal sums[BLOCK];
        cells = GW_LANES;
        if (x >= run->inner[0] && x + BLOCK * GW_LANES <= inner_end) {
            cells = BLOCK * GW_LANES;
            sum_terms(list, list->count, from, BLOCK, sums);
            GW_UNROLL for (int v = 1; v < BLOCK; v++) vstore(to + v * GW_LANES, sums[v]);
        } else if (x >= run->inner[0] && x + GW_LANES <= inner_end) {
            sum_terms(list, list->count, from, 1, sums);
        } else {
            sums[0] = sum_at_end(run, list, from, x);
        }
        vstore(to, sums[0]);
    }
}

/* The tile with `halo` more cells each way, as far as the rules give those any weight. */
static gw_box widen(const gw_band_pass *pass, const gw_box *tile, int64_t halo, bool clips) {
    gw_box box = pass->layout;
    box.layers = tile->layers;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const int64_t more = axis < 3 - pass->work->star.axes ? 0 : halo;
        int64_t low = tile->origin[axis] - more, high = low + tile->size[axis] + 2 * more;
        if (clips && !gw_band_is_uniform(pass->work->star.border.rule[axis])) {
            low = gw_max(low, 0);
            high = gw_min(high, pass->work->size[axis]);
        }
        box.origin[axis] = low;
        box.size[axis] = high - low;
    }
    return box;
}

/* Of a box's first cell, from the tile's. */
static int64_t offset_of(const gw_box *box, const gw_box *tile) {
    return (box->origin[GW_Z] - tile->origin[GW_Z]) * box->plane_pitch +
           (box->origin[GW_Y] - tile->origin[GW_Y]) * box->row_pitch +
           (box->origin[GW_X] - tile->origin[GW_X]);
}

static void step_box(const stepping *run, const gw_box *tile, gw_box box, const real *from,
                     real *to) {
    const int64_t end_x = box.origin[GW_X] + box.size[GW_X];
    terms list = {.key = -1};
    box.origin[GW_X] &= -GW_LANES; /* as the tile's is a multiple, vectors are aligned */
    for (int layer = 0; layer < box.layers; layer++)
        for (int64_t k = 0; k < box.size[GW_Z]; k++)
            for (int64_t j = 0; j < box.size[GW_Y]; j++) {
                const int64_t at = offset_of(&box, tile) + layer * box.layer_pitch +
                                   k * box.plane_pitch + j * box.row_pitch;
                list_terms(run->pass, box.origin[GW_Z] + k, box.origin[GW_Y] + j, &list);
                step_row(run, &list, from + at, box.origin[GW_X], end_x, to + at);
            }
}

static real *scratch_of(const gw_band_pass *pass, int worker) {
    return (real *)pass->work->scratch->data + 2 * worker * pass->box_cells + pass->corner;
}

static void step_task(void *data, int64_t task, int worker) {
    const stepping *run = data;
    const gw_band_pass *pass = run->pass;
    const gw_partition *partition = &pass->partition;
    const int radius = pass->work->star.radius;
    real *boxes[] = {scratch_of(pass, worker), scratch_of(pass, worker) + pass->box_cells};
    for (int64_t i = task * partition->per_task; i < gw_partition_end(partition, task); i++) {
        gw_box tile = pass->layout;
        const int64_t layer = gw_partition_tile(partition, i, &tile);
        const gw_box loaded = widen(pass, &tile, pass->steps * radius, true);
        TILES.load_box(pass->first, gw_stack_layer(pass->first, layer), &pass->work->star.border,
                       &loaded, boxes[0] + offset_of(&loaded, &tile));
        for (int step = 1; step <= pass->steps; step++)
            step_box(run, &tile, widen(pass, &tile, (pass->steps - step) * radius, true),
                     boxes[(step - 1) % 2], boxes[step % 2]);
        TILES.store_box(pass->second, gw_stack_layer(pass->second, layer), &tile,
                        boxes[pass->steps % 2]);
    }
    gw_store_fence();
}

static void make_end(const gw_banded *work, int64_t first, end *made) {
    made->first = first;
    for (int i = 0; i < 2 * work->star.radius + 2 * GW_LANES; i++) {
        const int64_t x = gw_clamp(first + i, 0, work->size[GW_X] - 1);
        made->live[i] = gw_band_is_live(work, GW_X, x);
        for (int d = 0; d <= 2 * work->star.radius; d++)
            made->weight[d][i] = (real)work->band->weight[GW_X][gw_band_row(work, GW_X, x)][d];
    }
}

static gw_status steps(gw_job *job, const gw_band_pass *pass) {
    const gw_banded *work = pass->work;
    const bool uniform = gw_band_is_uniform(work->star.border.rule[GW_X]);
    const int64_t edge = uniform ? -((int64_t)1 << 40) : 2 * work->star.radius;
    stepping run = {.pass = pass, .inner = {edge, work->size[GW_X] - edge}};
    make_end(work, 0, &run.ends[0]);
    make_end(work, run.inner[1] - GW_LANES, &run.ends[1]);
    return gw_parallel_for(job, pass->partition.tasks, step_task, &run);
}

/* ---- The gradient in the coefficients ---- */

typedef vreal vector_sums[3][GW_STENCIL_MAX_RADIUS + 1];

/* A cotangent of 0 adds nothing, even from a NaN. */
GW_INLINE void add_row_products(const gw_box *box, int axes, int radius, const real *state,
                                const real *cotangent, vector_sums sums) {
    const int64_t pitch[] = {box->plane_pitch, box->row_pitch, 1};
    for (int r = 1; r <= radius; r++) {
        vreal own = {0}, row[3] = {{0}};
        for (int64_t x = 0; x < box->size[GW_X]; x += GW_LANES) {
            const vreal factor = vload(cotangent + x);
            own = vadd_product_if(factor, own, factor, vload(state + x));
            GW_UNROLL for (int axis = 3 - axes; axis <= GW_X; axis++) row[axis] = vadd_product_if(
                factor, row[axis], factor,
                vload(state + x - r * pitch[axis]) + vload(state + x + r * pitch[axis]));
        }
        if (r == 1)
            sums[GW_X][0] += own;
        GW_UNROLL for (int axis = 3 - axes; axis <= GW_X; axis++) sums[axis][r] += row[axis];
    }
}

static void add_box_products(const gw_star *star, const gw_box *box, const real *state,
                             real *cotangent, gw_star_sums *partial) {
    vector_sums sums = {{{0}}};
    for (int layer = 0; layer < box->layers; layer++)
        for (int64_t k = 0; k < box->size[GW_Z]; k++)
            for (int64_t j = 0; j < box->size[GW_Y]; j++) {
                const int64_t at =
                    layer * box->layer_pitch + k * box->plane_pitch + j * box->row_pitch;
                vstore(cotangent + at + box->size[GW_X], (vreal){0});
                if (star->axes == 2)
                    add_row_products(box, 2, star->radius, state + at, cotangent + at, sums);
                else
                    add_row_products(box, 3, star->radius, state + at, cotangent + at, sums);
            }
    for (int axis = GW_Z; axis <= GW_X; axis++)
        for (int r = 0; r <= star->radius; r++)
            for (int lane = 0; lane < GW_LANES; lane++)
                partial->at[axis][r] += sums[axis][r][lane];
}

/* Returns whether any cell is left. */
static bool keep_live(const gw_banded *work, gw_box *tile) {
    bool any = true;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const gw_live live = gw_star_live(&work->star, axis, work->size[axis]);
        const int64_t high = gw_min(tile->origin[axis] + tile->size[axis], live.high);
        tile->origin[axis] = gw_max(tile->origin[axis], live.low);
        tile->size[axis] = high - tile->origin[axis];
        any &= tile->size[axis] > 0;
    }
    return any;
}

static void products(void *data, int64_t task, int worker) {
    const gw_band_pass *pass = data;
    const gw_partition *partition = &pass->partition;
    const gw_star *star = &pass->work->star;
    real *state = scratch_of(pass, worker), *cotangent = state + pass->box_cells;
    for (int64_t i = task * partition->per_task; i < gw_partition_end(partition, task); i++) {
        gw_box tile = pass->layout;
        const int64_t layer = gw_partition_tile(partition, i, &tile);
        if (!keep_live(pass->work, &tile))
            continue;
        const gw_box loaded = widen(pass, &tile, star->radius, false);
        TILES.load_box(pass->first, gw_stack_layer(pass->first, layer), &star->border, &loaded,
                       state + offset_of(&loaded, &tile));
        TILES.load_box(pass->second, gw_stack_layer(pass->second, layer), &star->border, &tile,
                       cotangent);
        add_box_products(star, &tile, state, cotangent,
                         (gw_star_sums *)pass->work->sums->data + task);
    }
}

const gw_band_kernels GW_REAL_NAME(gw_band_vector) = {steps, products};
