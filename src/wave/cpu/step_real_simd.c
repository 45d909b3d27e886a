/* The wave step, a row at a time. Most of a row is plain: three second differences and the update,
 * with the weights in registers. Vectors in an absorbing layer (PML) or near a pressure-free face
 * take a second form of the same sums, which tests for each. Memory bounds both on large grids. */
#include "cpu/simd_denormal.h"
#include "cpu/simd_shift.h"
#include "wave/cpu/layer.h"

enum {
    AHEAD = 1024 / GW_REAL_BYTES, /* cells by which prefetches lead: a memory latency's worth */
    /* A mirror table is read a vector at a time, at distances from the face that run from a vector
     * below 0 to a vector past twice the reach. */
    MIRROR_ZERO = 2 * GW_WAVE_MAX_REACH + GW_LANES,
    MIRROR_CELLS = 2 * MIRROR_ZERO + 1
};

typedef struct weights {
    real second[3][GW_WAVE_MAX_REACH + 1], first[3][GW_WAVE_MAX_REACH + 1];
    real mirror[MIRROR_CELLS]; /* second[GW_X][|i - MIRROR_ZERO|] */
} weights;

/* What a row meets along z or y. */
typedef struct crossing {
    real *state; /* of its first cell, if it lies in a layer */
    real profile[GW_WAVE_PROFILES];
    int from_face[2]; /* its distance from each pressure-free face within reach; else 0 */
} crossing;

typedef struct row {
    const gw_wave_grid *grid;
    const weights *weight;
    const real *field, *factor;
    real *next;
    int z, y;
    crossing along[2];
} row;

GW_INLINE vreal second_difference(const real *weight, const real *at, int64_t stride, int reach) {
    vreal sum = weight[0] * vload(at);
    GW_UNROLL
    for (int r = 1; r <= reach; r++)
        sum += weight[r] * (vload(at + r * stride) + vload(at - r * stride));
    return sum;
}

GW_INLINE vreal second_along_row(const real *weight, const real *at, int reach) {
    vreal sum = weight[0] * vload(at);
    GW_UNROLL
    for (int r = 1; r <= reach; r++)
        sum += weight[r] * (vload_shifted(at, r) + vload_shifted(at, -r));
    return sum;
}

/* Stores the new pressure. Returns it times 0, which is NaN unless it is finite. */
GW_INLINE vreal leap(const real *field, const real *factor, real *next, vreal laplacian) {
    const vreal centre = vload(field);
    const vreal value = (centre + centre - vload(next)) + vload(factor) * laplacian;
    vstore(next, value);
    return value * 0;
}

/* What no earlier row has read. */
GW_INLINE void prefetch(const real *deepest, const real *factor, const real *next) {
    __builtin_prefetch(deepest + AHEAD);
    __builtin_prefetch(factor + AHEAD);
    __builtin_prefetch(next + AHEAD);
}

GW_INLINE vreal update_plain(const row *at, int first, int end, int reach, bool has_y) {
    const real *restrict field = at->field, *restrict factor = at->factor;
    real *restrict next = at->next;
    const int64_t plane = at->grid->plane, pitch = at->grid->pitch;
    real weight[3][GW_WAVE_MAX_REACH + 1];
    GW_UNROLL
    for (int i = 0; i < 3 * (reach + 1); i++)
        weight[i % 3][i / 3] = at->weight->second[i % 3][i / 3];
    vreal check = {0};
    for (int64_t x = first; x < end; x += GW_LANES) {
        prefetch(field + x + reach * plane, factor + x, next + x);
        vreal sum = second_along_row(weight[GW_X], field + x, reach);
        if (has_y)
            sum += second_difference(weight[GW_Y], field + x, pitch, reach);
        sum += second_difference(weight[GW_Z], field + x, plane, reach);
        check += leap(field + x, factor + x, next + x, sum);
    }
    return check;
}

/* ---- Layers and pressure-free faces ---- */

GW_INLINE vreal across_rows(const row *at, int axis, int x, int reach) {
    const crossing *along = &at->along[axis];
    const real *field = at->field + x, *weight = at->weight->second[axis];
    const int64_t stride = axis == GW_Z ? at->grid->plane : at->grid->pitch;
    vreal sum = second_difference(weight, field, stride, reach);
    for (int side = 0; side < 2; side++) {
        const int distance = along->from_face[side];
        for (int r = distance + 1; distance > 0 && r <= reach; r++)
            sum -= weight[r] * vload(field + (r - 2 * distance) * (side ? -stride : stride));
    }
    if (!along->state)
        return sum;
    vreal profile[GW_WAVE_PROFILES];
    GW_UNROLL
    for (int i = 0; i < GW_WAVE_PROFILES; i++)
        profile[i] = vsplat(along->profile[i]);
    if (at->grid->ndim == 3)
        prefetch_layer(along->state + x, at->grid->width, axis);
    return absorb(along->state + x, at->grid->width, profile,
                  first_difference(at->weight->first[axis], field, stride, reach), sum);
}

/* The node j inside a pressure-free face has its image j outside, at distance d + j from a cell d
 * inside. */
GW_INLINE vreal subtract_images(const row *at, int side, int x, int reach, vreal sum) {
    const int face = side ? at->grid->size[GW_X] - 1 : 0, inward = side ? -1 : 1;
    const real *weight = at->weight->mirror + MIRROR_ZERO + (x - face);
    GW_UNROLL
    for (int j = 1; j < reach; j++)
        sum -= vload(weight + inward * j) * at->field[face + inward * j];
    return sum;
}

GW_INLINE vreal along_row(const row *at, int x, int reach) {
    const gw_wave_grid *grid = at->grid;
    vreal sum = second_difference(at->weight->second[GW_X], at->field + x, 1, reach);
    if (x < reach && gw_wave_is_free(grid, GW_X, 0))
        sum = subtract_images(at, 0, x, reach, sum);
    if (x + GW_LANES > grid->size[GW_X] - reach && gw_wave_is_free(grid, GW_X, 1))
        sum = subtract_images(at, 1, x, reach, sum);
    for (int side = 0; side < 2; side++) {
        const gw_wave_slab *slab = &grid->slab[GW_X][side];
        if (!gw_wave_slab_holds(slab, x))
            continue;
        vreal profile[GW_WAVE_PROFILES];
        GW_UNROLL
        for (int i = 0; i < GW_WAVE_PROFILES; i++)
            profile[i] = vload((const real *)slab->profile + i * slab->size + (x - slab->first));
        real *state = (real *)slab->state + gw_wave_slab_cell(grid, GW_X, side, at->z, at->y, x);
        if (grid->ndim == 3)
            prefetch_layer(state, slab->size, GW_X);
        sum = absorb(state, slab->size, profile,
                     first_difference(at->weight->first[GW_X], at->field + x, 1, reach), sum);
    }
    return sum;
}

GW_INLINE vreal update_edge(const row *at, int first, int end, int reach) {
    vreal check = {0};
    for (int x = first; x < end; x += GW_LANES) {
        vreal sum = along_row(at, x, reach);
        if (at->grid->ndim == 3) {
            prefetch(at->field + x + reach * at->grid->plane, at->factor + x, at->next + x);
            sum += across_rows(at, GW_Y, x, reach);
        }
        sum += across_rows(at, GW_Z, x, reach);
        check += leap(at->field + x, at->factor + x, at->next + x, sum);
    }
    return check;
}

/* Returns whether the row meets anything along this axis. */
GW_INLINE bool cross(row *at, int axis, int i) {
    const gw_wave_grid *grid = at->grid;
    crossing *along = &at->along[axis];
    along->state = NULL;
    for (int side = 0; side < 2; side++) {
        const gw_wave_slab *slab = &grid->slab[axis][side];
        const int distance = gw_wave_from_face(grid, axis, side, i);
        along->from_face[side] =
            gw_wave_is_free(grid, axis, side) && distance < grid->reach ? distance : 0;
        if (!gw_wave_slab_holds(slab, i))
            continue;
        along->state = (real *)slab->state + gw_wave_slab_cell(grid, axis, side, at->z, at->y, 0);
        for (int k = 0; k < GW_WAVE_PROFILES; k++)
            along->profile[k] = ((const real *)slab->profile)[k * slab->size + i - slab->first];
    }
    return along->state || along->from_face[0] || along->from_face[1];
}

/* ---- Rows ---- */

/* Updates a row, whose plain part runs from plain[0] to plain[1]. */
typedef vreal row_kernel(const row *at, const int plain[2], int end);

#define DEFINE_ROW_KERNEL(reach)                                                                   \
    __attribute__((noinline)) static vreal edge_##reach(const row *at, int first, int end) {       \
        const row copy = *at; /* which no store can change */                                      \
        return update_edge(&copy, first, end, reach);                                              \
    }                                                                                              \
    static vreal row_##reach(const row *at, const int plain[2], int end) {                         \
        vreal check = edge_##reach(at, 0, plain[0]);                                               \
        check += at->grid->ndim == 3 ? update_plain(at, plain[0], plain[1], reach, true)           \
                                     : update_plain(at, plain[0], plain[1], reach, false);         \
        return check + edge_##reach(at, plain[1], end);                                            \
    }

DEFINE_ROW_KERNEL(2)
DEFINE_ROW_KERNEL(4)
DEFINE_ROW_KERNEL(6)
DEFINE_ROW_KERNEL(8)
DEFINE_ROW_KERNEL(10)

static void convert_weights(const gw_wave_grid *grid, weights *weight) {
    memset(weight, 0, sizeof *weight);
    for (int r = 0; r <= grid->reach; r++) {
        for (int axis = 0; axis < 3; axis++) {
            weight->second[axis][r] = (real)grid->second[axis][r];
            weight->first[axis][r] = (real)grid->first[axis][r];
        }
        weight->mirror[MIRROR_ZERO + r] = weight->mirror[MIRROR_ZERO - r] = weight->second[GW_X][r];
    }
}

/* A layer whose slab is empty is left out. */
static int plain_end(const gw_wave_grid *grid, int side) {
    if (grid->layer[GW_X][side] && !grid->slab[GW_X][side].size)
        return side ? (int)gw_round_up(grid->size[GW_X], GW_LANES) : 0;
    return gw_wave_plain_end(grid, GW_X, side);
}

static bool update(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows) {
    static row_kernel *const kernels[] = {row_2, row_4, row_6, row_8, row_10};
    const uint64_t mode = gw_denormals_flush();
    weights weight;
    convert_weights(grid, &weight);
    const int end = (int)gw_round_up(grid->size[GW_X], GW_LANES);
    const int before = (int)gw_min(gw_round_up(plain_end(grid, 0), GW_LANES), end);
    const int after = plain_end(grid, 1) / GW_LANES * GW_LANES;
    const int plain[] = {before, (int)gw_max(before, after)}, none[] = {end, end};
    row at = {.grid = grid, .weight = &weight};
    vreal check = {0};
    for (at.z = rows.first[GW_Z]; at.z < rows.end[GW_Z]; at.z++) {
        for (at.y = rows.first[GW_Y]; at.y < rows.end[GW_Y]; at.y++) {
            const int64_t cell = gw_wave_cell(grid, at.z, at.y, 0);
            at.field = (const real *)grid->field[step % 2] + cell;
            at.next = (real *)grid->field[(step + 1) % 2] + cell;
            at.factor = (const real *)grid->factor + cell;
            const bool meets_z = cross(&at, GW_Z, at.z), meets_y = cross(&at, GW_Y, at.y);
            check += kernels[grid->reach / 2 - 1](&at, meets_z || meets_y ? none : plain, end);
        }
    }
    gw_denormals_restore(mode);
    return !vany(check != 0);
}

/* ---- Sources, receivers and maps ---- */

static bool inject(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                   int64_t first, int64_t end) {
    real *next = grid->field[(step + 1) % 2];
    const int64_t kept = gw_wave_history_row(grid, step);
    bool finite = true;
    for (int64_t nth = first; nth < end && gw_wave_has_terms(points, nth); nth++) {
        const int64_t cell = gw_wave_source_cell(points, nth);
        const real fed =
            (real)(((const real *)grid->factor)[cell] * gw_wave_forcing(points, nth, step));
        next[cell] += fed;
        if (kept >= 0)
            ((real *)grid->history.kept)[kept * grid->history.pitch + cell] += fed;
        finite &= isfinite(next[cell]) != 0;
    }
    return finite;
}

static double read_receiver(const gw_wave_grid *grid, const gw_wave_receiver *receiver,
                            const real *field) {
    double columns[GW_WAVE_TAPS] = {0}, sum = 0;
    if (receiver->taps[GW_Z] * receiver->taps[GW_Y] * receiver->taps[GW_X] == 1)
        return receiver->weight[GW_Z][0] * receiver->weight[GW_Y][0] * receiver->weight[GW_X][0] *
                   field[receiver->cell] +
               0.0;
    for (int z = 0; z < receiver->taps[GW_Z]; z++) {
        for (int y = 0; y < receiver->taps[GW_Y]; y++) {
            const real *taps = field + receiver->cell + gw_wave_cell(grid, z, y, 0);
            const double weight = receiver->weight[GW_Z][z] * receiver->weight[GW_Y][y];
            for (int x = 0; x < GW_WAVE_TAPS; x++)
                columns[x] += weight * taps[x];
        }
    }
    for (int x = 0; x < receiver->taps[GW_X]; x++)
        sum += receiver->weight[GW_X][x] * columns[x];
    return sum;
}

static double read_part(const gw_wave_points *points, int64_t part, const real *field) {
    double sum = 0;
    for (int64_t i = points->first_tap[part]; i < points->first_tap[part + 1]; i++)
        sum += points->taps[i].weight * field[points->taps[i].cell];
    return sum;
}

static void record(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                   int64_t first, int64_t end) {
    real *records =
        (real *)points->records + gw_wave_record_row(points, step) * points->record_pitch;
    const real *field = grid->field[step % 2];
    for (int64_t i = first; i < end; i++)
        records[i] = (real)(points->first_tap ? read_part(points, i, field)
                                              : read_receiver(grid, &points->receiver[i], field));
}

static void map_row(const real *restrict field, int count, double share, real *restrict peak,
                    real *restrict rms) {
    for (int x = 0; peak && x < count; x++) {
        const real size = field[x] < 0 ? -field[x] : field[x];
        peak[x] = size > peak[x] ? size : peak[x];
    }
    for (int x = 0; rms && x < count; x++)
        rms[x] = (real)gw_wave_next_rms(rms[x], field[x], share);
}

static void add_tone(const real *restrict field, int count, real weight, real *restrict sums) {
    for (int x = 0; x < count; x++)
        sums[x] += weight * field[x];
}

static void map(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                gw_wave_rows rows) {
    const gw_wave_mapping due = gw_wave_mapping_at(grid, points, step);
    const uint64_t mode = gw_denormals_flush();
    const real *field = (const real *)grid->field[step % 2] + gw_wave_model_cell(grid);
    for (int axis = GW_Z; axis <= GW_Y; axis++) {
        rows.first[axis] = (int)gw_max(rows.first[axis] - grid->layer[axis][0], 0);
        rows.end[axis] = (int)gw_min(rows.end[axis] - grid->layer[axis][0], grid->model[axis]);
    }
    for (int64_t z = rows.first[GW_Z]; z < rows.end[GW_Z]; z++) {
        for (int64_t y = rows.first[GW_Y]; y < rows.end[GW_Y]; y++) {
            const int64_t node = (z * grid->model[GW_Y] + y) * grid->model[GW_X];
            const real *values = field + gw_wave_cell(grid, z, y, 0);
            map_row(values, grid->model[GW_X], due.rms_share,
                    due.peak ? (real *)grid->peak + node : NULL,
                    due.rms_share > 0 ? (real *)grid->rms + node : NULL);
            for (int i = 0; due.tone && i < 2; i++)
                add_tone(values, grid->model[GW_X], (real)due.tone[i],
                         (real *)grid->tone[i] + node);
        }
    }
    gw_denormals_restore(mode);
}

const gw_wave_kernels GW_REAL_NAME(gw_wave_kernels) = {update, inject, record, map};
