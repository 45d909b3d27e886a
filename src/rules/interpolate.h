/* From a position to its cells and their weights. A filter is known here by its taps along an axis:
 * 1 for nearest, 2 for linear and 4 for cubic. */
#ifndef GW_RULES_INTERPOLATE_H
#define GW_RULES_INTERPOLATE_H

#include "rules/boundary.h"

#include <math.h>

/* A position that comes from a matrix is rounded, and not alike on every device: ten steps of 0.1
 * may miss 1. Within this slack it counts as on a whole pixel, or on a tie of the nearest filter.
 */
#define GW_SLACK_FLOAT32 0x1p-24
#define GW_SLACK_FLOAT64 0x1p-38

/* Steps between two cells for a texture unit, whose weights have 8 fractional bits. */
#define GW_COARSE_STEPS 256

/* Taps before a position's cell. */
GW_INLINE int gw_taps_before(int taps) {
    return taps == 4;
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

/* Sets the `taps` weights for a fraction t, times a power of two, `scale`. A macro, since `type`
 * may be a vector. At t = 0 the cell's own weight is exactly `scale`, and the other taps must be
 * left out: they may be NaN. */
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

#endif
