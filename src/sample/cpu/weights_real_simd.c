/* The weights and slopes of a row of points, and the cotangents that they multiply. */
#include "cpu/simd.h"
#include "rules/slope.h"
#include "sample/cpu/adjoint.h"

#if GW_REAL_BYTES == 8
#define FRACTIONS(points) ((points)->fraction.f64)
#define WEIGHTS_AND_SLOPES gw_weights_and_slopes_f64
#else
#define FRACTIONS(points) ((points)->fraction.f32)
#define WEIGHTS_AND_SLOPES gw_weights_and_slopes_f32
#endif

typedef real axis_taps[GW_WIDEST_FILTER][GW_POINT_ROW];

GW_INLINE void weigh_as(gw_filter kind, bool sloped, const real *restrict fractions, int vectors,
                        real (*restrict weights)[GW_POINT_ROW],
                        real (*restrict slopes)[GW_POINT_ROW]) {
    const int taps = gw_interpolant_of(kind).taps;
    for (int i = 0; i < vectors * GW_LANES; i++) {
        real weight[GW_WIDEST_FILTER] = {1}, slope[GW_WIDEST_FILTER] = {0};
        if (taps > 1)
            WEIGHTS_AND_SLOPES(kind, taps, fractions[i], weight, slope);
        GW_UNROLL
        for (int tap = 0; tap < taps; tap++) {
            weights[tap][i] = weight[tap];
            if (sloped)
                slopes[tap][i] = slope[tap];
        }
    }
}

GW_INLINE void weigh_axis(gw_filter kind, bool sloped, const real *fractions, int vectors,
                          axis_taps weights, axis_taps slopes) {
#define AS(filter)                                                                                 \
    case filter: weigh_as(filter, sloped, fractions, vectors, weights, slopes); break
    switch (kind) {
        AS(GW_FILTER_NEAREST);
        AS(GW_FILTER_CUBIC);
        AS(GW_FILTER_SPLINE2);
        AS(GW_FILTER_SPLINE3);
        AS(GW_FILTER_SPLINE4);
        AS(GW_FILTER_SPLINE5);
        AS(GW_FILTER_LANCZOS3);
    default: weigh_as(GW_FILTER_LINEAR, sloped, fractions, vectors, weights, slopes); break;
    }
#undef AS
}

static void weigh(const gw_sampling *work, const gw_points *points, void *weights, void *slopes) {
    const int vectors = gw_points_padded(points, GW_LANES) / GW_LANES;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const real *fractions = FRACTIONS(points)[axis];
        if (slopes)
            weigh_axis(work->filter.kind, true, fractions, vectors, ((axis_taps *)weights)[axis],
                       ((axis_taps *)slopes)[axis]);
        else
            weigh_axis(work->filter.kind, false, fractions, vectors, ((axis_taps *)weights)[axis],
                       NULL);
    }
}

static void load_cotangent(const gw_sampling *work, gw_sample_tile *at, void *tile) {
    gw_box *box = &at->made;
    box->row_pitch = gw_round_up(box->size[GW_X], GW_LINE_CELLS);
    box->plane_pitch = box->size[GW_Y] * box->row_pitch;
    box->layer_pitch = box->size[GW_Z] * box->plane_pitch + GW_LINE_CELLS;
    if (box->row_pitch != box->size[GW_X])
        memset(tile, 0, box->layers * box->layer_pitch * sizeof(real));
    GW_REAL_NAME(gw_tiles).load_box(&work->output, gw_stack_layer(&work->output, at->output_layer),
                                    &work->border, box, tile);
}

const gw_weight_kernels GW_REAL_NAME(gw_point_weights) = {weigh, load_cotangent};
