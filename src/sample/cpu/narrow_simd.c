/* Locating a row of points in 32-bit lanes, which is four times as fast as in float64. It serves
 * the usual float32 work: bounded matrices, in 32.32 fixed point, and float32 maps.
 *
 * A matrix's position is the sum of a part for its row and a part for its column, each rounded from
 * float64 on its own. So the error is under 2^-24 at any size, and does not depend on the tiling.
 */
#include "cpu/simd_gather.h"
#include "sample/cpu/cpu.h"

#include <float.h>

typedef uint32_t vbits __attribute__((vector_size(GW_VECTOR_BYTES)));

typedef struct place {
    vint cell;
    vreal fraction;
    vint outside; /* beyond the outermost centres */
} place;

/* What a row's loop needs along one axis. */
typedef struct guide {
    vint cell; /* the row's part of a matrix's position */
    vbits bits;
    vint low, high, first, last; /* the cells that are held, and those with a tap that counts */
    vint end;                    /* the input's last cell */
    const float *map;
    int32_t pitch;
} guide;

GW_INLINE vint load_ints(const void *at) {
    return (vint)vload(at);
}

GW_INLINE vint splat_int(int64_t value) {
    return (vint){0} + (int32_t)value;
}

GW_INLINE void split(double position, int32_t *cell, uint32_t *bits) {
    const double whole = floor(position);
    /* A tiny negative position leaves a fraction that rounds to 1. */
    const double scaled = (position - whole) * 0x1p32 - 0x1p31;
    *cell = (int32_t)whole;
    *bits = (uint32_t)(int32_t)(scaled < INT32_MAX ? scaled : INT32_MAX) ^ 0x80000000U;
}

/* Spare lanes repeat the last column, so that they too lie in the tile's box. */
static void begin_tile(const gw_sampling *work, const gw_matrix *matrix, int64_t x,
                       gw_points *restrict points) {
    const int last = points->count - 1;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const double slope = matrix->at[axis][GW_X], left = (double)x;
        for (int i = 0; i < gw_points_padded(points, GW_LANES); i++)
            split(slope * (left + (i < last ? i : last)), &points->column_cell[axis][i],
                  &points->column_bits[axis][i]);
    }
}

GW_INLINE guide make_guide(const gw_sampling *work, const gw_matrix *matrix,
                           const gw_tap_source *cells, const int64_t first[3], int axis,
                           bool mapped) {
    const bool fills = work->border.rule[axis] == GW_BOUNDARY_CONSTANT;
    const int before = gw_cells_before(work, axis);
    guide made = {.low = splat_int((int64_t)cells->low[axis]),
                  .high = splat_int((int64_t)cells->high[axis]),
                  .first = splat_int(fills ? before + 1 - work->filter.taps : INT32_MIN),
                  .last = splat_int(fills ? work->input.size[axis] - 1 + before : INT32_MAX),
                  .end = splat_int(work->input.size[axis] - 1),
                  .pitch = (int32_t)cells->pitch[axis]};
    if (mapped) {
        made.map =
            (const float *)(gw_map_axis(work, axis) +
                            gw_stack_offset(&work->map.coords, first[0], first[1], first[2]));
        return made;
    }
    int32_t cell;
    uint32_t bits;
    split(gw_matrix_row(matrix, axis, (double)first[GW_Z], (double)first[GW_Y], 0) +
              gw_cell_bias(work->filter.taps, work->slack),
          &cell, &bits);
    made.cell = splat_int(cell);
    made.bits = (vbits)splat_int((int32_t)bits);
    return made;
}

/* The slack is one unit of the top 24 bits. */
GW_INLINE place from_matrix(const guide *row, const gw_points *points, int axis, int i,
                            bool nearest) {
    const vbits bits = (vbits)load_ints(&points->column_bits[axis][i]) + row->bits;
    const vint top = (vint)(bits >> 8);
    const vint cell =
        load_ints(&points->column_cell[axis][i]) + row->cell - (vint)(bits < row->bits);
    const int32_t centre = nearest ? 1 << 23 : 0; /* less the slack */
    return (place){cell, __builtin_convertvector(top + (top > 0), vreal) * (float)GW_SLACK_FLOAT32,
                   (cell + (top < centre) < 0) | (cell - (top > centre + 2) > row->end)};
}

/* Sets `odd` where a coordinate is too large for this, or not finite. */
GW_INLINE place from_map(const guide *row, int i, bool nearest, vint *odd) {
    const vreal given = vload(row->map + i);
    const vint fits = (vreal)((vint)given & INT32_MAX) < (float)GW_BOUNDED_REACH;
    const vreal at = (vreal)((vint)given & fits), cell = vfloor(at), fraction = at - cell;
    *odd |= ~fits;
    const vint below = __builtin_convertvector(cell, vint);
    return (place){below - (nearest ? fraction >= 0.5F : (vint){0}),
                   vlesser(fraction, vsplat(1 - FLT_EPSILON / 2)),
                   (below < 0) | (below - (fraction > 0) > row->end)};
}

GW_INLINE gw_located locate_row(const gw_sampling *work, const gw_matrix *matrix,
                                const gw_tap_source *cells, const int64_t first[3], int dims,
                                bool mapped, bool checked, gw_points *restrict points) {
    const bool nearest = work->filter.taps == 1;
    const gw_limit limit = checked ? work->limit[GW_X] : GW_LIMIT_NONE;
    const int count = gw_points_padded(points, GW_LANES);
    const vbits start = (vbits)splat_int(cells->start);
    guide rows[3];
    vint any_blank = {0}, any_unheld = {0};
    GW_UNROLL
    for (int axis = 3 - dims; axis <= GW_X; axis++)
        rows[axis] = make_guide(work, matrix, cells, first, axis, mapped);
    for (int i = 0; i < count; i += GW_LANES) {
        vbits offset = checked ? start : (vbits){0};
        vint blank = {0}, unheld = {0};
        GW_UNROLL
        for (int axis = 3 - dims; axis <= GW_X; axis++) {
            const guide *row = &rows[axis];
            const place at = mapped ? from_map(row, i, nearest, &any_unheld)
                                    : from_matrix(row, points, axis, i, nearest);
            vstore(&points->fraction.f32[axis][i], at.fraction);
            offset += (vbits)(at.cell - row->low) *
                      (axis == GW_X && !checked ? 1U : (uint32_t)row->pitch);
            unheld |= (at.cell < row->low) | (at.cell > row->high);
            blank |= (at.cell < row->first) | (at.cell > row->last);
            if (limit == GW_LIMIT_FILL)
                blank |= at.outside;
            else if (limit)
                unheld |= at.outside;
        }
        if (checked) {
            offset = (vbits)vselect(blank, (vreal)splat_int(GW_BLANK), (vreal)offset);
            any_blank |= blank;
            any_unheld |= unheld & ~blank;
        }
        vstore_widened(&points->offset[i], (vint)offset);
    }
    for (int i = points->count; i < count; i++)
        points->offset[i] = 0;
    return vany(any_unheld) ? GW_NOT_LOCATED : vany(any_blank) ? GW_SOME_BLANK : GW_ALL_SERVED;
}

static bool fits_32_bits(const gw_sampling *work, const gw_tap_source *cells) {
    double span = (double)cells->start;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        if (fabs(cells->low[axis]) > 0x1p30 || fabs(cells->high[axis]) > 0x1p30 ||
            work->input.size[axis] > 1 << 30)
            return false;
        span += fabs((cells->high[axis] - cells->low[axis]) * (double)cells->pitch[axis]);
    }
    return span < 0x1p31;
}

static gw_located locate(const gw_sampling *work, const gw_matrix *matrix,
                         const gw_tap_source *cells, const int64_t first[3], gw_points *points) {
#define LOCATE(mapped, checked)                                                                    \
    (work->dims == 2 ? locate_row(work, matrix, cells, first, 2, mapped, checked, points)          \
                     : locate_row(work, matrix, cells, first, 3, mapped, checked, points))
    if (cells->complete)
        return LOCATE(false, false);
    if (!fits_32_bits(work, cells))
        return GW_NOT_LOCATED;
    if (!work->map.coords.data)
        return LOCATE(false, true);
    return points->count % GW_LANES == 0 ? LOCATE(true, true) : GW_NOT_LOCATED;
}

static void position(const gw_sampling *work, const gw_matrix *matrix, const int64_t first[3],
                     gw_points *points) {
    const gw_tap_source none = {0};
    const double weight = work->filter.taps > 1;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const guide row = make_guide(work, matrix, &none, first, axis, false);
        for (int i = 0; i < points->count; i += GW_LANES) {
            const place at = from_matrix(&row, points, axis, i, false);
            for (int lane = 0; lane < GW_LANES; lane++)
                points->position[axis][i + lane] = at.cell[lane] + weight * at.fraction[lane];
        }
    }
}

const gw_narrow_kernels GW_SIMD_NAME(gw_narrow_rows) = {begin_tile, locate, position};
