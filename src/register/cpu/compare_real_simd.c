/* The sums of a refinement step. A task loads a tile of both sides, and filters it along z into a
 * plane, along y into a row, and along x into registers, where the sums are. Multiply-adds bound
 * it: about 80 for each cell of an image. */
#include "cpu/simd_overflow.h"
#include "register/cpu/cpu.h"

enum {
    HALO = GW_TAPS - 1,
    MOST_COLUMNS = 1024 / GW_REAL_BYTES,
    ROW_CELLS = MOST_COLUMNS + 2 * GW_LINE_CELLS /* holds the halo, in whole vectors */
};

static const int64_t IMAGE_STEP[] = {1, 64, MOST_COLUMNS};
static const int64_t VOLUME_STEP[] = {12, 24, MOST_COLUMNS / 2};

typedef struct comparing {
    const gw_pairs *pairs;
    gw_register_room *room;
    bool deep;
    const int64_t *step;
    int64_t across[3];
    int64_t row_pitch, plane_pitch, tile_cells; /* with room for a rim of one cell */
} comparing;

typedef struct filter {
    real value[GW_TAPS], slope[GW_TAPS];
} filter;

/* One side of a tile. */
typedef struct stage {
    filter along[3];
    real *tile;
    const real *values; /* the plane in hand, */
    real *planes;       /* which in a volume lies here, followed by its slopes along z */
    _Alignas(GW_LINE_BYTES) real rows[3][ROW_CELLS]; /* slopes along z and y, then values */
} stage;

/* ---- Loading ---- */

/* Returns whether any value is missing. Those become NaN. */
static bool load_scaled(const gw_stack *form, const gw_side *side, const gw_box *box, real *tile) {
    const gw_border border = gw_clamped();
    const real centre = (real)side->centre, scale = (real)side->scale;
    vint missing = {0};
    GW_REAL_NAME(gw_tiles).load_box(form, side->data, &border, box, tile);
    for (int64_t z = 0; z < box->size[GW_Z]; z++) {
        for (int64_t y = 0; y < box->size[GW_Y]; y++) {
            real *row = tile + z * box->plane_pitch + y * box->row_pitch;
            for (int64_t x = 0; x < box->size[GW_X]; x += GW_LANES) {
                const vreal value = (vload(row + x) - centre) * scale, zero = value * 0;
                missing |= zero != 0;
                vstore(row + x, value + zero);
            }
        }
    }
    return vany(missing);
}

/* Loads the box again with a rim, and fills the holes that have known cells on opposite sides. */
static void fill_holes(const comparing *work, const gw_stack *form, const gw_side *side, gw_box box,
                       real *tile, real *spare) {
    const int64_t pitch[] = {box.plane_pitch, box.row_pitch, 1};
    const gw_box inner = box;
    int64_t rim = 0;
    for (int axis = !work->deep; axis < 3; axis++) {
        box.origin[axis]--;
        box.size[axis] += axis == GW_X ? gw_round_up(2, GW_LANES) : 2;
        rim += pitch[axis];
    }
    (void)load_scaled(form, side, &box, spare);
    for (int64_t row = 0; row < inner.size[GW_Z] * inner.size[GW_Y]; row++) {
        int64_t at = row / inner.size[GW_Y] * pitch[GW_Z] + row % inner.size[GW_Y] * pitch[GW_Y];
        for (const int64_t end = at + inner.size[GW_X]; at < end; at += GW_LANES) {
            const real *cells = spare + rim + at;
            const vreal own = vload(cells);
            vreal sum = {0}, count = {0};
            for (int axis = !work->deep; axis < 3; axis++) {
                const vreal two = vload(cells - pitch[axis]) + vload(cells + pitch[axis]);
                sum += vselect(vis_number(two), two, vsplat(0));
                count += vselect(vis_number(two), vsplat(2), vsplat(0));
            }
            vstore(tile + at, vselect(vis_number(own), own, sum / count));
        }
    }
}

static void load_side(const comparing *work, const gw_pair *pair, int side, const int64_t at[3],
                      const int64_t size[3], real *spare, stage *to) {
    gw_box box = {.size = {1}, .row_pitch = work->row_pitch, .plane_pitch = work->plane_pitch};
    for (int axis = !work->deep; axis < 3; axis++) {
        const gw_taps taps = gw_taps_at(side == GW_MOVING ? pair->fraction[axis] : 0);
        for (int i = 0; i < GW_TAPS; i++) {
            to->along[axis].value[i] = (real)taps.value[i];
            to->along[axis].slope[i] = (real)taps.slope[i];
        }
        box.origin[axis] = pair->start[axis] + at[axis] - GW_TAPS_BEFORE +
                           (side == GW_MOVING ? pair->whole[axis] : 0);
        box.size[axis] = size[axis] + HALO;
    }
    box.size[GW_X] = gw_round_up(box.size[GW_X], GW_LANES);
    if (load_scaled(&work->pairs->form[side], &pair->side[side], &box, to->tile))
        fill_holes(work, &work->pairs->form[side], &pair->side[side], box, to->tile, spare);
}

/* ---- Filtering ---- */

GW_INLINE vreal apply(const real taps[GW_TAPS], const real *at, int64_t pitch) {
    vreal sum = taps[0] * vload(at);
    GW_UNROLL for (int i = 1; i < GW_TAPS; i++) sum += taps[i] * vload(at + i * pitch);
    return sum;
}

GW_INLINE void filter_row(bool sloped, const filter *given, const real *from, int64_t pitch,
                          int64_t width, real *values, real *slopes) {
    const filter taps = *given;
    for (int64_t x = 0; x < width + HALO; x += GW_LANES) {
        const vreal value = apply(taps.value, from + x, pitch);
        if (sloped)
            vstore(slopes + x, apply(taps.slope, from + x, pitch));
        vstore(values + x, value);
    }
}

static void filter_plane(const comparing *work, stage *side, int64_t z, const int64_t size[3]) {
    side->values = side->planes;
    for (int64_t y = 0, at = 0; y < size[GW_Y] + HALO; y++, at += work->row_pitch)
        filter_row(true, &side->along[GW_Z], side->tile + z * work->plane_pitch + at,
                   work->plane_pitch, size[GW_X], side->planes + at,
                   side->planes + work->plane_pitch + at);
}

GW_INLINE void sum_row(bool deep, const stage sides[2], int64_t width, vreal sums[GW_SUMS]) {
    vint lane;
    for (int i = 0; i < GW_LANES; i++)
        lane[i] = i;
    for (int64_t x = 0; x < width; x += GW_LANES) {
        vreal value[2], gradient[2][3];
        GW_UNROLL for (int i = 0; i < 2; i++) {
            const filter *taps = &sides[i].along[GW_X];
            value[i] = apply(taps->value, sides[i].rows[GW_X] + x, 1);
            gradient[i][GW_X] = apply(taps->slope, sides[i].rows[GW_X] + x, 1);
            GW_UNROLL for (int axis = !deep; axis < GW_X; axis++) gradient[i][axis] =
                apply(taps->value, sides[i].rows[axis] + x, 1);
        }
        const vint known = vis_number(value[0] + value[1]) & (lane < (real_int)(width - x));
        GW_UNROLL for (int i = 0; i < 2; i++) {
            value[i] = (vreal)((vint)value[i] & known);
            GW_UNROLL for (int axis = !deep; axis < 3; axis++) gradient[i][axis] =
                (vreal)((vint)gradient[i][axis] & known);
        }
        const vreal one = (vreal)((vint)vsplat(1) & known);
        GW_SUMS_ADD(sums, !deep, one, value[0], gradient[0], value[1], gradient[1]);
    }
}

GW_INLINE void sum_plane(bool deep, const comparing *work, stage sides[2], const int64_t size[3],
                         double totals[GW_SUMS]) {
    const int64_t pitch = work->row_pitch;
    vreal sums[GW_SUMS] = {0};
    for (int64_t y = 0; y < size[GW_Y]; y++) {
        for (stage *side = sides; side < sides + 2; side++) {
            filter_row(true, &side->along[GW_Y], side->values + y * pitch, pitch, size[GW_X],
                       side->rows[GW_X], side->rows[GW_Y]);
            if (deep)
                filter_row(false, &side->along[GW_Y], side->values + work->plane_pitch + y * pitch,
                           pitch, size[GW_X], side->rows[GW_Z], NULL);
        }
        sum_row(deep, sides, size[GW_X], sums);
    }
    GW_UNROLL for (int i = 0; i < GW_SUMS; i++) {
        real lanes[GW_LANES];
        vstore(lanes, sums[i]);
        for (int lane = 0; lane < GW_LANES; lane++)
            totals[i] += lanes[lane];
    }
}

/* Three tiles, the last a spare that also holds both sides' planes. */
static void compare_task(void *data, int64_t index, int worker) {
    const comparing *work = data;
    const gw_pair *pair = &work->pairs->at[index / work->room->parts];
    double *totals = (double *)work->room->results.data + index * GW_SUMS;
    real *tiles = (real *)work->room->tiles.data + worker * 3 * work->tile_cells;
    real *spare = tiles + 2 * work->tile_cells;
    int64_t at[3], size[3];
    stage sides[2] = {0};
    memset(totals, 0, GW_SUMS * sizeof *totals);
    gw_tile_corner(work->across, work->step, index % work->room->parts, at);
    for (int axis = 0; axis < 3; axis++)
        if ((size[axis] = gw_min(work->step[axis], pair->size[axis] - at[axis])) <= 0)
            return;
    for (int side = 0; side < 2; side++) {
        sides[side].values = sides[side].tile = tiles + side * work->tile_cells;
        load_side(work, pair, side, at, size, spare, &sides[side]);
    }
    if (!work->deep)
        sum_plane(false, work, sides, size, totals);
    for (int64_t z = 0; z < size[GW_Z] && work->deep; z++) {
        for (int side = 0; side < 2; side++) {
            sides[side].planes = spare + 2 * side * work->plane_pitch;
            filter_plane(work, &sides[side], z, size);
        }
        sum_plane(true, work, sides, size, totals);
    }
}

static gw_status compare(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    const int64_t *size = pairs->form[GW_FIXED].size;
    comparing work = {pairs, room, .deep = size[GW_Z] > 1};
    work.step = work.deep ? VOLUME_STEP : IMAGE_STEP;
    work.row_pitch = work.step[GW_X] + 3 * GW_LINE_CELLS; /* an odd number of lines */
    work.plane_pitch = (work.step[GW_Y] + HALO + 2) * work.row_pitch;
    work.tile_cells = (work.deep ? work.step[GW_Z] + HALO + 2 : 1) * work.plane_pitch;
    room->parts = gw_tile_grid(size, work.step, work.across);
    GW_TRY(gw_buffer_reserve(job, &room->tiles, job->threads, 3 * work.tile_cells * GW_REAL_BYTES));
    GW_TRY(gw_buffer_reserve(job, &room->results, pairs->count * room->parts,
                             GW_SUMS * sizeof(double)));
    return gw_parallel_for(job, pairs->count * room->parts, compare_task, &work);
}

const gw_compare_kernels GW_REAL_NAME(gw_register_comparisons) = {compare};
