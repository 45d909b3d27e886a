/* A row of points in three steps: their positions, in float64; each one's first tap and fractions;
 * and the filter over gathered taps, which bounds the speed. */
#include "cpu/simd_gather.h"
#include "cpu/simd_overflow.h"
#include "cpu/tile.h"
#include "sample/cpu/cpu.h"

#include <float.h>

#if GW_REAL_BYTES == 8
#define FRACTIONS(points) ((points)->fraction.f64)
#define FILTER_WEIGHTS gw_filter_weights_f64
#define ROUND_AWAY gw_round_away_f64
#define BELOW_ONE (1 - DBL_EPSILON / 2)
#else
#define FRACTIONS(points) ((points)->fraction.f32)
#define FILTER_WEIGHTS gw_filter_weights_f32
#define ROUND_AWAY gw_round_away_f32
#define BELOW_ONE (1 - FLT_EPSILON / 2)
#endif

GW_INLINE int padded(const gw_points *points) {
    return gw_points_padded(points, GW_LANES);
}

static void read_map(const gw_sampling *work, int axis, const int64_t first[3], gw_points *points) {
    const gw_stack *coords = &work->map.coords;
    const double scale = work->map.scale[axis], shift = work->map.shift[axis];
    const int count = padded(points);
    double *position = points->position[axis];
    GW_SIMD_NAME(gw_tiles_f64)
        .load_row(coords,
                  gw_map_axis(work, axis) +
                      gw_stack_offset(coords, first[GW_Z], first[GW_Y], first[GW_X]),
                  points->count, position);
    for (int i = points->count; i < count; i++)
        position[i] = position[0];
    if (work->map.scaled)
        for (int i = 0; i < count; i++)
            position[i] = position[i] * scale + shift;
}

GW_INLINE void apply_row(const gw_matrix *matrix, int row, const int64_t first[3], int count,
                         double *restrict result) {
    const double start = gw_matrix_row(matrix, row, (double)first[GW_Z], (double)first[GW_Y], 0);
    const double slope = matrix->at[row][GW_X], x = (double)first[GW_X];
    for (int i = 0; i < count; i++)
        result[i] = start + slope * (x + i);
}

static void position(const gw_sampling *work, const gw_matrix *matrix, const int64_t first[3],
                     gw_points *points) {
    const int count = padded(points);
    const double slack = work->slack;
    const bool projective = work->matrices.projective;
    double scale[GW_POINT_ROW];
    if (projective) {
        apply_row(matrix, GW_W, first, count, scale);
        for (int i = 0; i < count; i++)
            scale[i] = 1 / scale[i];
    }
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        double *along = points->position[axis];
        if (work->map.coords.data)
            read_map(work, axis, first, points);
        else
            apply_row(matrix, axis, first, count, along);
        if (projective)
            for (int i = 0; i < count; i++)
                along[i] *= scale[i];
        if (work->coarse && work->filter.taps > 1)
            for (int i = 0; i < count; i++)
                along[i] = gw_coarse_position(along[i], slack);
    }
}

static void limit(const gw_sampling *work, gw_points *points) {
    const int count = padded(points);
    const double slack = work->slack;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const double n = (double)work->input.size[axis];
        double *along = points->position[axis];
        if (work->limit[axis] == GW_LIMIT_FILL)
            for (int i = 0; i < count; i++)
                along[i] = gw_position_is_inside(along[i], n, slack) ? along[i] : NAN;
        else
            for (int i = 0; i < count; i++)
                along[i] = gw_limit_position(work, axis, along[i]);
    }
}

/* A whole number below 2^51 in magnitude, read off the mantissa: only AVX-512 can convert. */
GW_INLINE int64_t whole(double value) {
    const double moved = value + 0x1.8p52;
    int64_t bits;
    memcpy(&bits, &moved, sizeof bits);
    return bits - 0x4338000000000000;
}

GW_INLINE bool locate_points(const gw_sampling *work, const gw_tap_source *cells, int dims,
                             bool checked, gw_points *restrict points) {
    const double slack = work->slack, bias = gw_cell_bias(work->filter.taps, slack);
    const int count = padded(points);
    const double start = (double)cells->start;
    double low[3], high[3], pitch[3], first[3], last[3];
    for (int axis = 3 - dims; axis <= GW_X; axis++) {
        const bool fills = work->border.rule[axis] == GW_BOUNDARY_CONSTANT;
        const int before = gw_cells_before(work, axis);
        low[axis] = cells->low[axis];
        high[axis] = cells->high[axis];
        pitch[axis] = (double)cells->pitch[axis];
        first[axis] =
            fills ? before + 1 - work->filter.taps : -DBL_MAX; /* cells with a tap that counts */
        last[axis] = fills ? (double)(work->input.size[axis] - 1 + before) : DBL_MAX;
    }
    int64_t signs = 0;
    for (int i = 0; i < count; i++) {
        double offset = checked ? start + points->layer_offset[i] : 0;
        GW_UNROLL
        for (int axis = 3 - dims; axis <= GW_X; axis++) {
            const double at = points->position[axis][i], cell = floor(at + bias);
            const real fraction = (real)gw_cell_fraction(at, cell, slack);
            FRACTIONS(points)[axis][i] = fraction < BELOW_ONE ? fraction : BELOW_ONE;
            double step = (cell - low[axis]) * pitch[axis];
            if (checked) {
                step = ((cell >= low[axis]) & (cell <= high[axis])) ? step : -0x1p60;
                step = ((cell >= first[axis]) & (cell <= last[axis])) ? step : -INFINITY;
            }
            offset += step;
        }
        if (checked)
            offset = offset >= 0 ? offset : offset > -DBL_MAX ? GW_UNHELD : GW_BLANK;
        points->offset[i] = whole(offset);
        signs |= points->offset[i];
    }
    for (int i = points->count; i < count; i++)
        points->offset[i] = 0;
    return checked && signs < 0;
}

static bool locate(const gw_sampling *work, const gw_tap_source *cells, bool picking,
                   gw_points *points) {
    if (cells->complete)
        return work->dims == 2 ? locate_points(work, cells, 2, false, points)
                               : locate_points(work, cells, 3, false, points);
    for (int i = picking ? points->count : 0; i < padded(points); i++)
        points->layer_offset[i] = 0;
    return work->dims == 2 ? locate_points(work, cells, 2, true, points)
                           : locate_points(work, cells, 3, true, points);
}

typedef struct filter {
    vreal fraction, weights[GW_WIDEST_FILTER];
} filter;

GW_INLINE filter make_filter(int taps, const real *fractions) {
    filter made = {.fraction = vload(fractions)};
    GW_TAP_WEIGHTS(vreal, taps, made.fraction, made.weights);
    return made;
}

GW_INLINE vreal apply_filter(const filter *along, int taps, const vreal *cells) {
    const int own = gw_taps_before(taps);
    vreal sum = along->weights[own] * cells[own];
    GW_UNROLL
    for (int i = 0; i < taps; i++)
        if (i != own)
            sum = vadd_product_if(along->fraction, sum, along->weights[i], cells[i]);
    return sum;
}

GW_INLINE vreal blend_plane(const real *base, int64_t pitch, const int64_t *offsets, int taps,
                            const filter *down, const filter *across) {
    vreal rows[4], cells[4];
    GW_UNROLL
    for (int j = 0; j < taps; j++) {
        vgather_runs(base + j * pitch, offsets, taps, cells);
        rows[j] = apply_filter(across, taps, cells);
    }
    return apply_filter(down, taps, rows);
}

GW_INLINE vreal blend_vector(const gw_tap_source *cells, const real *base, const gw_points *points,
                             const int64_t *offsets, int i, int dims, int taps, real scale) {
    const int64_t pitch = cells->pitch[GW_Y], plane_pitch = cells->pitch[GW_Z];
    const filter down = make_filter(taps, &FRACTIONS(points)[GW_Y][i]);
    filter across = make_filter(taps, &FRACTIONS(points)[GW_X][i]);
    if (scale != 1) {
        GW_UNROLL
        for (int tap = 0; tap < taps; tap++)
            across.weights[tap] *= scale;
    }
    if (dims == 2)
        return blend_plane(base, pitch, offsets + i, taps, &down, &across);
    const filter deep = make_filter(taps, &FRACTIONS(points)[GW_Z][i]);
    vreal planes[4];
    for (int k = 0; k < taps; k++)
        planes[k] = blend_plane(base + k * plane_pitch, pitch, offsets + i, taps, &down, &across);
    return apply_filter(&deep, taps, planes);
}

GW_INLINE void blend_points(const gw_tap_source *source, const real *base, const gw_points *points,
                            const int64_t *offsets, int dims, int taps, bool again, real *values) {
    const gw_tap_source cells = *source; /* which no store can change */
    const real scale = again ? (real)GW_FILTER_SCALE : 1;
    for (int i = 0, count = padded(points); i < count; i += GW_LANES) {
        if (again && !vany(~vis_finite(vload(values + i))))
            continue;
        const vreal sum = blend_vector(&cells, base, points, offsets, i, dims, taps, scale);
        vstore(values + i, again ? vrescale(vload(values + i), sum, scale) : sum);
    }
}

/* ---- Splines and Lanczos, whose weights are worth a loop of their own ---- */

typedef real row_weights[GW_WIDEST_FILTER][GW_POINT_ROW];

GW_INLINE void weigh_as(gw_filter kind, const real *restrict fractions, int count,
                        row_weights weights) {
    const int taps = gw_interpolant_of(kind).taps;
    for (int i = 0; i < count; i++) {
        real own[GW_WIDEST_FILTER];
        FILTER_WEIGHTS(kind, taps, fractions[i], own);
        GW_UNROLL
        for (int tap = 0; tap < taps; tap++)
            weights[tap][i] = own[tap];
    }
}

static __attribute__((noinline)) void weigh(gw_filter kind, const real *fractions, int vectors,
                                            row_weights weights) {
    const int count = vectors * GW_LANES;
    switch (kind) {
    case GW_FILTER_SPLINE2: weigh_as(GW_FILTER_SPLINE2, fractions, count, weights); break;
    case GW_FILTER_SPLINE3: weigh_as(GW_FILTER_SPLINE3, fractions, count, weights); break;
    case GW_FILTER_SPLINE4: weigh_as(GW_FILTER_SPLINE4, fractions, count, weights); break;
    case GW_FILTER_SPLINE5: weigh_as(GW_FILTER_SPLINE5, fractions, count, weights); break;
    default: weigh_as(GW_FILTER_LANCZOS3, fractions, count, weights); break;
    }
}

/* `fraction` only says where the outer taps count, which for a spline is everywhere. */
GW_INLINE filter load_filter(const gw_sampling *work, const gw_points *points,
                             row_weights weights[3], int axis, int i, int taps, real scale) {
    filter made = {work->filter.order ? vsplat(1) : vload(&FRACTIONS(points)[axis][i]), {{0}}};
    GW_UNROLL
    for (int tap = 0; tap < taps; tap++)
        made.weights[tap] = vload(&weights[axis][tap][i]) * scale;
    return made;
}

GW_INLINE vreal blend_wide_vector(const gw_sampling *work, const gw_tap_source *cells,
                                  const real *base, const gw_points *points, const int64_t *offsets,
                                  row_weights weights[3], int i, int taps, real scale) {
    const filter across = load_filter(work, points, weights, GW_X, i, taps, scale);
    const filter down = load_filter(work, points, weights, GW_Y, i, taps, 1);
    vreal planes[GW_WIDEST_FILTER], rows[GW_WIDEST_FILTER], run[GW_WIDEST_FILTER];
    for (int k = 0; k < taps; k++, base += cells->pitch[GW_Z]) {
        _Pragma("GCC unroll 1") for (int j = 0; j < taps; j++) {
            const real *row = base + j * cells->pitch[GW_Y];
            vgather_runs(row, offsets + i, 4, run);
            if (taps > 4)
                vgather_runs(row + 4, offsets + i, 2, run + 4);
            rows[j] = apply_filter(&across, taps, run);
        }
        planes[k] = apply_filter(&down, taps, rows);
        if (work->dims == 2)
            return planes[0];
    }
    const filter deep = load_filter(work, points, weights, GW_Z, i, taps, 1);
    return apply_filter(&deep, taps, planes);
}

static void blend_wide(const gw_sampling *work, const gw_tap_source *cells, const real *base,
                       const gw_points *points, const int64_t *offsets, bool again, real *values) {
    _Alignas(GW_LINE_BYTES) row_weights weights[3];
    const real scale = again ? (real)GW_FILTER_SCALE : 1;
    const int count = padded(points);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        weigh(work->filter.kind, FRACTIONS(points)[axis], count / GW_LANES, weights[axis]);
    for (int i = 0; i < count; i += GW_LANES) {
        const vreal sum =
            work->filter.taps == 4
                ? blend_wide_vector(work, cells, base, points, offsets, weights, i, 4, scale)
                : blend_wide_vector(work, cells, base, points, offsets, weights, i, 6, scale);
        vstore(values + i, again ? vrescale(vload(values + i), sum, scale) : sum);
    }
}

/* ---- The choice of filter ---- */

GW_INLINE void blend_filtered(const gw_sampling *work, const gw_tap_source *cells, const real *base,
                              const gw_points *points, const int64_t *offsets, bool again,
                              real *values) {
    if (work->filter.kind > GW_FILTER_CUBIC)
        blend_wide(work, cells, base, points, offsets, again, values);
    else if (work->filter.taps == 2 && work->dims == 2)
        blend_points(cells, base, points, offsets, 2, 2, again, values);
    else if (work->filter.taps == 2)
        blend_points(cells, base, points, offsets, 3, 2, again, values);
    else if (work->dims == 2)
        blend_points(cells, base, points, offsets, 2, 4, again, values);
    else
        blend_points(cells, base, points, offsets, 3, 4, again, values);
}

static void blend_coarsely(const real *base, int64_t pitch, const gw_points *points,
                           const int64_t *offsets, real *restrict values) {
    real cells[4][GW_POINT_ROW];
    const int count = padded(points);
    for (int i = 0; i < count; i += GW_LANES) {
        vreal gathered[4];
        vgather_runs(base, offsets + i, 2, gathered);
        vgather_runs(base + pitch, offsets + i, 2, gathered + 2);
        for (int tap = 0; tap < 4; tap++)
            vstore(&cells[tap][i], gathered[tap]);
    }
    for (int i = 0; i < count; i++) {
        const float taps[] = {(float)cells[0][i], (float)cells[1][i], (float)cells[2][i],
                              (float)cells[3][i]};
        values[i] = gw_coarse_blend((float)FRACTIONS(points)[GW_Y][i],
                                    (float)FRACTIONS(points)[GW_X][i], taps);
    }
}

static void blend(const gw_sampling *work, const gw_tap_source *cells, const void *base,
                  const gw_points *points, const int64_t *offsets, void *values) {
    if (work->filter.taps == 1) {
        for (int i = 0; i < points->count; i++)
            ((real *)values)[i] = ((const real *)base)[offsets[i]];
    } else if (GW_REAL_BYTES == 4 && work->coarse) {
        blend_coarsely(base, cells->pitch[GW_Y], points, offsets, values);
    } else {
        blend_filtered(work, cells, base, points, offsets, false, values);
    }
}

static void rescale(const gw_sampling *work, const gw_tap_source *cells, const void *base,
                    const gw_points *points, const int64_t *offsets, void *values) {
    if (work->filter.taps > 1)
        blend_filtered(work, cells, base, points, offsets, true, values);
}

GW_INLINE vreal nth_byte(const vreal bits[2], int nth) {
    const vint word = (vint)bits[nth / GW_REAL_BYTES];
    return __builtin_convertvector(word >> 8 * (nth % GW_REAL_BYTES) & 0xff, vreal);
}

/* One gather brings both taps of every colour. */
GW_INLINE void blend_colours(const char *base, int64_t pitch, int colours, const gw_points *points,
                             const int64_t *offsets, real *values, int64_t apart) {
    for (int i = 0, count = padded(points); i < count; i += GW_LANES) {
        const filter down = make_filter(2, &FRACTIONS(points)[GW_Y][i]);
        const filter across = make_filter(2, &FRACTIONS(points)[GW_X][i]);
        vreal bits[2][2];
        vgather_bytes(base, offsets + i, colours, bits[0]);
        vgather_bytes(base + pitch * colours, offsets + i, colours, bits[1]);
        GW_UNROLL
        for (int c = 0; c < colours; c++) {
            vreal rows[2];
            GW_UNROLL
            for (int j = 0; j < 2; j++) {
                const vreal taps[] = {nth_byte(bits[j], c), nth_byte(bits[j], c + colours)};
                rows[j] = apply_filter(&across, 2, taps);
            }
            vstore(values + c * apart + i, apply_filter(&down, 2, rows));
        }
    }
}

static void blend_pixels(const gw_tap_source *cells, const char *base, int colours,
                         const gw_points *points, const int64_t *offsets, void *values,
                         int64_t apart) {
    if (colours == 3)
        blend_colours(base, cells->pitch[GW_Y], 3, points, offsets, values, apart);
    else
        blend_colours(base, cells->pitch[GW_Y], 4, points, offsets, values, apart);
}

/* With the choice inside one loop, GCC does not vectorise it. */
static void round_away(const gw_sampling *work, int64_t count, void *values) {
    const int64_t whole_vectors = (count + GW_LANES - 1) & -(int64_t)GW_LANES;
    real *at = values;
    if (work->output.dtype == GW_BOOL)
        for (int64_t i = 0; i < whole_vectors; i++)
            at[i] = ROUND_AWAY(at[i], true);
    else
        for (int64_t i = 0; i < whole_vectors; i++)
            at[i] = ROUND_AWAY(at[i], false);
}

const gw_point_kernels GW_REAL_NAME(gw_point_rows) = {position, limit,        locate,    blend,
                                                      rescale,  blend_pixels, round_away};
