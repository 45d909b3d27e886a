/* What convolution does to one cell, for both devices. Rules on values come in a float and a double
 * form, NAME_float and NAME_double; CUDA code may call either as NAME. */
#ifndef GW_CONVOLVE_RULES_H
#define GW_CONVOLVE_RULES_H

#include "rules/boundary.h"

#include <float.h>
#include <math.h>

/* Leaving inputs out. Two correlations are formed: `sum` of each input or 0, and `weight` of 1 or
 * 0, by gw_weighting_keeps(). Then gw_weighting_result() is stored. An FFT that carries both in one
 * complex tile must first scale them alike, as its error follows the larger. */
typedef struct gw_weighting {
    bool interpolate;   /* leave out non-finite inputs, a non-finite fill too */
    bool masked;        /* leave out inputs whose mask is 0 */
    double total;       /* the sum of the taps: positive, though some of them may be negative */
    double least;       /* the smallest `weight` that gives a number; above 0 */
    const double *unit; /* if set, both are multiples of this number, which lies on the GPU */
} gw_weighting;

GW_INLINE double gw_weighting_total(const gw_weighting *weighting) {
    return weighting->unit ? weighting->total * *weighting->unit : weighting->total;
}

GW_INLINE double gw_weighting_least(const gw_weighting *weighting) {
    return weighting->unit ? weighting->least * *weighting->unit : weighting->least;
}

GW_INLINE bool gw_weighting_is_on(const gw_weighting *weighting) {
    return weighting->interpolate || weighting->masked;
}

/* The gradient in a tap, from that in the same tap of the kernel scaled to sum 1. `sum` is of the
 * unscaled taps, and `dot` of their products with the latter gradient. */
GW_INLINE double gw_gradient_unnormalized(double gradient, double dot, double sum) {
    return (gradient - dot / sum) / sum;
}

/* High contrast. An FFT spreads its round-off over a whole tile, where a direct sum's follows the
 * cells under the kernel. Each tile therefore takes the first route that resolves its faint cells:
 *
 *     float32   unless gw_fft_faintest() exceeds its sky
 *     float64   unless it holds outliers, such as a no-data value
 *     float64, with the outliers correlated apart from the other cells
 *
 * A tile's `level` is the largest output that it can give, over the sum of the taps' magnitudes.
 * Its largest magnitude will always do for that. */

/* Of the taps' magnitudes. */
typedef struct gw_tap_norms {
    double sum, most;
    double least; /* above 0, unless all are 0 */
} gw_tap_norms;

/* A PSF that is mostly faint wings sees little beyond its core, which holds about sum / most taps.
 * This is the core's share of each side of the kernel. */
static inline double gw_kernel_core(const gw_tap_norms *norms, const int64_t size[3]) {
    const int axes = (size[0] > 1) + (size[1] > 1) + (size[2] > 1);
    const double filled = norms->sum / norms->most / (double)(size[0] * size[1] * size[2]);
    return filled < 1 ? pow(filled, 1.0 / axes) : 1;
}

/* Outputs are kept within this share of the direct sum's. */
#define GW_CONTRAST_TOLERANCE 1e-3

/* Outliers exceed all other cells by this factor. float64 alone resolves a lesser contrast. */
#define GW_OUTLIER_GAP 0x1p32

/* Zeros have no scale, so only values beyond this are outliers beside them. No-data values start
 * at 1e20. */
#define GW_OUTLIER_OVER_ZERO 0x1p64

/* A bound on an FFT's error in any output, over the level times the sum of the taps' magnitudes. */
GW_INLINE double gw_fft_roundoff(gw_dtype dtype) {
    return 8 * (dtype == GW_FLOAT64 ? DBL_EPSILON : FLT_EPSILON);
}

/* The faintest sky that a float32 FFT resolves. `share` is the least weight / total that gives a
 * number in the tile, as dividing by it magnifies errors. A tile without contrast always passes. */
GW_INLINE double gw_fft_faintest(double level, double share) {
    return level * fmin(gw_fft_roundoff(GW_FLOAT32) / GW_CONTRAST_TOLERANCE / share, 0.125);
}

/* The least A'1 at which deconvolution estimates a cell. */
#define GW_DECONVOLVE_FLOOR 1e-6

/* More than the first step's ratio, which is at most the number of cells. */
#define GW_DECONVOLVE_MOST_RATIO 1e10

#define GW_CONVOLVE_RULES(Real, NAME)                                                              \
    /* `mask` is 1 without one. value - value is 0 for finite values only. */                      \
    GW_INLINE bool NAME(gw_weighting_keeps, Real)(bool interpolate, Real value, Real mask) {       \
        return (mask != 0) & (!interpolate | (value - value == 0));                                \
    }                                                                                              \
                                                                                                   \
    GW_INLINE Real NAME(gw_weighting_result, Real)(Real sum, Real weight, Real total,              \
                                                   Real least) {                                   \
        return weight >= least ? sum * (total / weight) : (Real)NAN;                               \
    }                                                                                              \
                                                                                                   \
    /* `roundoff` bounds the error of `blurred`: that of an FFT, or 0 for a direct sum. A cell     \
     * that is unmeasured, or where the model is 0 to within round-off, pulls neither way. */      \
    GW_INLINE Real NAME(gw_deconvolve_ratio, Real)(Real observed, Real blurred, Real background,   \
                                                   Real roundoff) {                                \
        const Real model = blurred + background;                                                   \
        const bool lit = (model > roundoff) & (model * (Real)GW_DECONVOLVE_MOST_RATIO > observed); \
        const Real ratio = observed > 0 ? (lit ? observed / model : 1) : 0;                        \
        return observed - observed == 0 ? ratio : 1;                                               \
    }                                                                                              \
                                                                                                   \
    GW_INLINE Real NAME(gw_flush, Real)(Real sum, Real roundoff) {                                 \
        return ((sum < roundoff) & (sum > -roundoff)) ? 0 : sum;                                   \
    }                                                                                              \
                                                                                                   \
    /* `gathered` is A' of the ratios, and `coverage` is A'1. */                                   \
    GW_INLINE Real NAME(gw_deconvolve_update, Real)(Real estimate, Real gathered, Real coverage) { \
        const Real next = estimate * (gathered / coverage);                                        \
        return ((coverage >= (Real)GW_DECONVOLVE_FLOOR) & (next > 0)) ? next : 0;                  \
    }                                                                                              \
                                                                                                   \
    /* Never clipped at 0, where a cell would stay for good. */                                    \
    GW_INLINE Real NAME(gw_deconvolve_extrapolate, Real)(Real latest, Real previous,               \
                                                         Real momentum) {                          \
        const Real ahead = latest + momentum * (latest - previous);                                \
        return ahead > latest / 2 ? ahead : latest / 2;                                            \
    }

#define GW_SUFFIXED(name, Real) name##_##Real
GW_CONVOLVE_RULES(float, GW_SUFFIXED)
GW_CONVOLVE_RULES(double, GW_SUFFIXED)
#ifdef __cplusplus
#define GW_OVERLOADED(name, Real) name
GW_CONVOLVE_RULES(float, GW_OVERLOADED)
GW_CONVOLVE_RULES(double, GW_OVERLOADED)
#endif

/* The transpose of continuing an axis by a boundary rule: each padded cell is added to the cell
 * that it stands for. Padded cell p stands at index p - before. */
typedef struct gw_fold_axis {
    gw_boundary rule;
    int64_t size;          /* cells of the output */
    int64_t before, after; /* the margins; both 0 under the constant rule */
} gw_fold_axis;

GW_INLINE int64_t gw_fold_padded_size(const gw_fold_axis *axis) {
    return axis->before + axis->size + axis->after;
}

/* The least padded cell from `from` on that stands for cell i. May be past the last. */
GW_INLINE int64_t gw_fold_search(const gw_fold_axis *axis, int64_t i, int64_t from) {
    const int64_t period = gw_boundary_period(axis->rule, axis->size), at = from - axis->before;
    if (period == 0) {
        if (at <= i)
            return i == 0 ? from : i + axis->before;
        return i == axis->size - 1 ? from : INT64_MAX;
    }
    const int64_t image = axis->rule == GW_BOUNDARY_WRAP        ? i
                          : axis->rule == GW_BOUNDARY_SYMMETRIC ? -1 - i
                                                                : -i;
    return from + gw_min(gw_boundary_index(GW_BOUNDARY_WRAP, i - at, period),
                         gw_boundary_index(GW_BOUNDARY_WRAP, image - at, period));
}

/* for (p = gw_fold_first(axis, i); p < gw_fold_padded_size(axis); p = gw_fold_next(axis, i, p)) */
GW_INLINE int64_t gw_fold_first(const gw_fold_axis *axis, int64_t i) {
    return gw_fold_search(axis, i, 0);
}

GW_INLINE int64_t gw_fold_next(const gw_fold_axis *axis, int64_t i, int64_t p) {
    return gw_fold_search(axis, i, p + 1);
}

#endif
