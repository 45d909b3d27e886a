/* From a position to its cells and their weights. */
#ifndef GW_RULES_INTERPOLATE_H
#define GW_RULES_INTERPOLATE_H

#include "gridwave/sample.h"
#include "rules/boundary.h"

#include <math.h>

/* A position that comes from a matrix is rounded, and not alike on every device: ten steps of 0.1
 * may miss 1. Within this slack it counts as on a whole pixel, or on a tie of the nearest filter.
 */
#define GW_SLACK_FLOAT32 0x1p-24
#define GW_SLACK_FLOAT64 0x1p-38

/* Steps between two cells for a texture unit, whose weights have 8 fractional bits. */
#define GW_COARSE_STEPS 256

enum {
    GW_WIDEST_FILTER = 6
};

/* A filter along one axis. */
typedef struct gw_interpolant {
    gw_filter kind;
    /* 1, 2, 4 or 6. A spline of even order has one tap to spare, of weight 0, so that its cell is
     * floor(x) as for the rest. */
    int taps;
    int order; /* of a B-spline, whose taps are coefficients instead of cells; otherwise 0 */
} gw_interpolant;

GW_INLINE gw_interpolant gw_interpolant_of(gw_filter kind) {
    const bool spline = kind >= GW_FILTER_SPLINE2 && kind <= GW_FILTER_SPLINE5;
    gw_interpolant made = {kind, 2, spline ? 2 + (int)kind - GW_FILTER_SPLINE2 : 0};
    if (kind == GW_FILTER_NEAREST)
        made.taps = 1;
    else if (kind == GW_FILTER_LANCZOS3 || made.order > 3)
        made.taps = 6;
    else if (kind == GW_FILTER_CUBIC || spline)
        made.taps = 4;
    return made;
}

/* Taps before a position's cell. */
GW_INLINE int gw_taps_before(int taps) {
    return (taps - 1) / 2;
}

/* The cell of position x is floor(x + bias). */
GW_INLINE double gw_cell_bias(int taps, double slack) {
    return taps == 1 ? 0.5 + slack : slack;
}

GW_INLINE double gw_cell_fraction(double x, double cell, double slack) {
    const double fraction = x - cell;
    return fraction < slack ? 0 : fraction;
}

/* The nearest position that a texture unit can tell apart. */
GW_INLINE double gw_coarse_position(double x, double slack) {
    const double rounded = floor((x + slack) * GW_COARSE_STEPS + 0.5) / GW_COARSE_STEPS;
    return fabs(x) < 0x1p44 ? rounded : x; /* beyond that, a double has no finer bits */
}

/* A texture unit also rounds the weight of the far corner, half up, and takes the other three from
 * it. `taps` are in C order. */
GW_INLINE float gw_coarse_blend(float down, float across, const float taps[4]) {
    const float far = (float)(int)(down * across * GW_COARSE_STEPS + 0.5F) / GW_COARSE_STEPS;
    const float weights[] = {1 - down - across + far, across - far, down - far, far};
    float sum = 0;
    for (int i = 0; i < 4; i++)
        sum += weights[i] != 0 ? weights[i] * taps[i] : 0;
    return sum;
}

/* A finite cell as an index that means the same under the rule, however far out it lies. */
GW_INLINE int64_t gw_cell_index(double cell, gw_boundary rule, int64_t n) {
    const double far = 0x1p62;
    if (fabs(cell) < far)
        return (int64_t)cell;
    const int64_t period = gw_boundary_period(rule, n);
    return (int64_t)(period ? fmod(cell, (double)period) : copysign(far, cell));
}

/* Whether a position lies within the outermost centres of n cells. */
GW_INLINE bool gw_position_is_inside(double x, double n, double slack) {
    return (x >= -slack) & (x <= n - 1 + slack);
}

/* What becomes of a position beyond the outermost centres, before its taps are found. */
typedef enum gw_limit {
    GW_LIMIT_NONE,
    GW_LIMIT_FILL,  /* it gives the fill value */
    GW_LIMIT_WRAP,  /* it moves inside, by whole multiples of n - 1 */
    GW_LIMIT_MIRROR /* it is mirrored as taps are, which only changes the way that a tie breaks */
} gw_limit;

/* fmod(), which is slow, for a positive `period`. */
GW_INLINE double gw_within_period(double x, double period) {
    const double size = fabs(x);
    return size < period ? x : size < 2 * period ? x - copysign(period, x) : fmod(x, period);
}

/* The position whose taps are read, or NaN for the fill value. */
GW_INLINE double gw_apply_limit(gw_limit limit, gw_boundary rule, int64_t n, double x,
                                double slack) {
    const double last = (double)n - 1;
    if (limit == GW_LIMIT_NONE || gw_position_is_inside(x, (double)n, slack))
        return x;
    if (limit == GW_LIMIT_FILL || !isfinite(x))
        return NAN;
    if (n == 1)
        return 0;
    if (limit == GW_LIMIT_WRAP)
        return gw_within_period(x, last) + (x < 0 ? last : 0);
    const double period = (double)gw_boundary_period(rule, n), gap = rule == GW_BOUNDARY_SYMMETRIC;
    const double at = gw_within_period(x < 0 ? -gap - x : x, period);
    /* SciPy leaves a position less than a cell past the end as it is, if it came from above. */
    return at >= last + 1 || (x < 0 && at > last) ? period - gap - at : at;
}

/* SciPy's integers: half away from zero, and true from a magnitude of 1, less some rounding. The
 * result is whole, so a store only saturates it. */
#define GW_DEFINE_ROUND_AWAY(type, suffix, f, below_half)                                          \
    GW_INLINE type gw_round_away##suffix(type value, bool to_bool) {                               \
        return to_bool ? (type)(fabs##f(value) > 1 - 0x1p-19F)                                     \
                       : trunc##f(value + copysign##f(below_half, value));                         \
    }

GW_DEFINE_ROUND_AWAY(float, _f32, f, 0x1.fffffep-2F)
GW_DEFINE_ROUND_AWAY(double, _f64, , 0x1.fffffffffffffp-2)

/* Sets the 2 linear or 4 cubic weights for a fraction t, times a power of two, `scale`. A macro,
 * since `type` may be a vector. At t = 0 the cell's own weight is exactly `scale`, and the other
 * taps must be left out: they may be NaN. */
#define GW_SCALED_TAP_WEIGHTS(type, taps, t, scale, weights)                                       \
    do {                                                                                           \
        const type rest = 1 - (t), bend = rest * (t) * (-0.5F * (scale));                          \
        (weights)[0] = (taps) == 4 ? bend * rest : rest * (scale);                                 \
        (weights)[3] = bend * (t);                                                                 \
        (weights)[1] =                                                                             \
            (taps) == 4 ? rest * (scale) + (weights)[3] - 2 * (weights)[0] : (t) * (scale);        \
        (weights)[2] = (t) * (scale) + (weights)[0] - 2 * (weights)[3];                            \
    } while (0)

#define GW_TAP_WEIGHTS(type, taps, t, weights) GW_SCALED_TAP_WEIGHTS(type, taps, t, 1, weights)

#ifdef __CUDA_ARCH__
#define GW_EACH_TAP _Pragma("unroll")
#elif defined(__CUDACC__)
#define GW_EACH_TAP
#else
#define GW_EACH_TAP _Pragma("GCC unroll 16")
#endif

/* The weights of the other filters, as functions whose names end in `suffix`. They have no calls
 * and no branches but on the filter, so loops over them vectorise. */
#define GW_DEFINE_WEIGHTS(type, suffix)                                                            \
    /* By the recurrence of Cox and de Boor, for an `order` that is a constant. */                 \
    GW_INLINE void gw_spline_weights##suffix(int order, type t, type weights[]) {                  \
        const bool even = order % 2 == 0, late = even && t >= 0.5F;                                \
        const type u = !even ? t : late ? t - 0.5F : t + 0.5F;                                     \
        type basis[GW_WIDEST_FILTER + 1] = {0, 1};                                                 \
        GW_EACH_TAP for (int k = 2; k <= order; k++) basis[1] *= (type)1 / k;                      \
        GW_EACH_TAP for (int k = 1; k <= order; k++) {                                             \
            basis[k + 1] = u * basis[k];                                                           \
            GW_EACH_TAP for (int j = k; j > 1; j--) basis[j] =                                     \
                (u + (k + 1 - j)) * basis[j - 1] + (j - u) * basis[j];                             \
            basis[1] *= 1 - u;                                                                     \
        }                                                                                          \
        GW_EACH_TAP for (int j = 0; j <= (order | 1); j++) weights[j] =                            \
            late ? basis[j] : basis[j + 1];                                                        \
    }                                                                                              \
                                                                                                   \
    /* The usual order, in half the operations. */                                                 \
    GW_INLINE void gw_spline3_weights##suffix(type t, type weights[]) {                            \
        const type rest = 1 - t, sixth = (type)1 / 6;                                              \
        weights[0] = rest * rest * (rest * sixth);                                                 \
        weights[3] = t * t * (t * sixth);                                                          \
        weights[1] = 4 * sixth - t * t + 3 * weights[3];                                           \
        weights[2] = 4 * sixth - rest * rest + 3 * weights[0];                                     \
    }                                                                                              \
                                                                                                   \
    /* sinc(t / 3) for t in 0..1, by its series. */                                                \
    GW_INLINE type gw_lanczos_window##suffix(type t) {                                             \
        const type square = t * t * (type)(M_PI * M_PI / 9);                                       \
        type sum = 1;                                                                              \
        GW_EACH_TAP for (int k = sizeof(type) == 4 ? 5 : 9; k > 0; k--) sum =                      \
            1 - sum * square * ((type)1 / (2 * k * (2 * k + 1)));                                  \
        return sum;                                                                                \
    }                                                                                              \
                                                                                                   \
    /* Every tap has the factor sin(pi t) / (t (1 - t)), which the scaling to sum 1 removes. The   \
     * windows of the outer taps follow from the inner two by the sum of angles. */                \
    GW_INLINE void gw_lanczos_weights##suffix(type t, type weights[]) {                            \
        const type rest = 1 - t, both = t * rest;                                                  \
        const type own = gw_lanczos_window##suffix(t), next = gw_lanczos_window##suffix(rest);     \
        const type lobe = -both * (t * own + rest * next);                                         \
        weights[0] = both * rest * next / ((2 + t) * (2 + t));                                     \
        weights[1] = lobe / ((1 + t) * (1 + t));                                                   \
        weights[2] = 0;                                                                            \
        weights[3] = t * next;                                                                     \
        weights[4] = lobe / ((1 + rest) * (1 + rest));                                             \
        weights[5] = both * t * own / ((2 + rest) * (2 + rest));                                   \
        const type others = weights[0] + weights[1] + weights[3] + weights[4] + weights[5];        \
        const type scale = 1 / (others + rest * own);                                              \
        GW_EACH_TAP for (int j = 0; j < 6; j++) weights[j] *= scale;                               \
        weights[2] = 1 - others * scale;                                                           \
    }                                                                                              \
                                                                                                   \
    /* Any filter of `taps` taps, 4 or 6, but the cubic. */                                        \
    GW_INLINE void gw_filter_weights##suffix(gw_filter kind, int taps, type t, type weights[]) {   \
        if (taps == 4 && kind == GW_FILTER_SPLINE3)                                                \
            gw_spline3_weights##suffix(t, weights);                                                \
        else if (taps == 4)                                                                        \
            gw_spline_weights##suffix(2, t, weights);                                              \
        else if (kind == GW_FILTER_SPLINE4)                                                        \
            gw_spline_weights##suffix(4, t, weights);                                              \
        else if (kind == GW_FILTER_SPLINE5)                                                        \
            gw_spline_weights##suffix(5, t, weights);                                              \
        else                                                                                       \
            gw_lanczos_weights##suffix(t, weights);                                                \
    }

GW_DEFINE_WEIGHTS(float, _f32)
GW_DEFINE_WEIGHTS(double, _f64)

/* The weights of the nearest filter, the linear one or a spline. */
GW_INLINE void gw_weigh_taps(gw_interpolant filter, double t, double weights[GW_WIDEST_FILTER]) {
    weights[0] = filter.taps == 1 ? 1 : 1 - t;
    weights[1] = t;
    if (filter.taps == 4)
        gw_filter_weights_f64(filter.kind, 4, t, weights);
    else if (filter.taps == 6)
        gw_filter_weights_f64(filter.kind, 6, t, weights);
}

#endif
