/* Density and loss: the rules that both devices follow.
 *
 * Density. Along each axis, the second difference at cell i becomes rho[i] (A p)[i], with
 *
 *     (A p)[i] = sum over k of both signs of gamma_k (p[i + k] - p[i]) / T(i, i + k)
 *
 * T is twice the trapezoid sum of rho from i to i + k, and gamma_k is 2 |k| times the usual weight.
 * A is symmetric, and has the plain difference's reach and limit on the step. In a layer, density
 * does not change along the layer's axis, so the first difference there stays plain. The density
 * goes on for `reach` cells around the grid: mirrored in a pressure-free face, else repeated.
 *
 * Loss. Each mechanism is a standard linear solid, tau r' + r = share b e, taken by the trapezoid
 * rule. With e the factor times the Laplacian and the sources, and k = step / (2 tau + step):
 *
 *     r = m + k (share b e - m),  m = 2 r - m,  new = 2 p - older + e - sum(r)
 *
 * The factor is that of the unrelaxed speed. At the reference frequency w the mechanisms multiply
 * it by 1 - b (X - i), since their shares are scaled so that the sum of share / (1 + i w tau) is
 * X - i. A wavenumber of (w / c) (1 - i t), whose t is 1 / (2 q), then needs
 *
 *     b = 2 t / D,  (unrelaxed speed / c)^2 = D / (1 + t^2)^2,  with D = 1 - t^2 + 2 t X */
#ifndef GW_WAVE_MEDIUM_H
#define GW_WAVE_MEDIUM_H

#include "wave/backend.h"

/* Kernels put four values of T over one denominator, to save divisions. Scaled by this, and within
 * the limits below, their product stays far inside float32's range. */
#define GW_WAVE_DENSITY_SCALE (1.0 / 1024)
#define GW_WAVE_LEAST_DENSITY 1e-3
#define GW_WAVE_MOST_DENSITY 1e9

/* Whether a step takes the kernels of this file. */
GW_INLINE bool gw_wave_has_medium(const gw_wave_grid *grid) {
    return grid->density || grid->strength || (grid->transposed && grid->source_image);
}

/* The weight of the neighbours at distance k. */
GW_INLINE double gw_wave_medium_weight(const gw_wave_grid *grid, int axis, int k) {
    return grid->second[axis][k] * (grid->density ? 2 * k : 1);
}

/* The cell inside that cell i mirrors, or i itself. Rounding the reach up may ask for an image past
 * the other face, whose weight is 0. */
GW_INLINE int gw_wave_mirrored(const gw_wave_grid *grid, int axis, int i) {
    const int last = grid->size[axis] - 1;
    if (i < 0 && gw_wave_is_free(grid, axis, 0))
        return -i;
    return i > last && gw_wave_is_free(grid, axis, 1) ? 2 * last - i : i;
}

/* The node of the model whose properties cell i has. */
GW_INLINE int gw_wave_nearest_node(const gw_wave_grid *grid, int axis, int i) {
    return (int)gw_clamp(gw_wave_mirrored(grid, axis, i) - grid->layer[axis][0], 0,
                         grid->model[axis] - 1);
}

/* The cells that a fill sets: the owned ones, and for density, `reach` more all round. */
GW_INLINE void gw_wave_filled(const gw_wave_grid *grid, bool density, int first[3], int size[3]) {
    const int rim = density ? grid->reach : 0, rim_y = grid->ndim == 3 ? rim : 0;
    first[GW_Z] = grid->owned[0] - rim;
    first[GW_Y] = -rim_y;
    first[GW_X] = -rim;
    size[GW_Z] = grid->owned[1] - grid->owned[0] + 2 * rim;
    size[GW_Y] = grid->size[GW_Y] + 2 * rim_y;
    size[GW_X] = density ? grid->width + 2 * rim : grid->size[GW_X];
}

/* ---- Loss ---- */

/* t, from a q or an attenuation. */
GW_INLINE double gw_wave_loss_tangent(const gw_wave_relaxation *law, double loss, double courant) {
    return law->per_courant ? law->per_courant * loss * courant : 0.5 / loss;
}

/* D */
GW_INLINE double gw_wave_loss_divisor(const gw_wave_relaxation *law, double t) {
    return 1 - t * t + 2 * t * law->in_phase;
}

/* b */
GW_INLINE double gw_wave_strength(const gw_wave_relaxation *law, double t) {
    return 2 * t / gw_wave_loss_divisor(law, t);
}

/* The square of the unrelaxed speed over the phase speed. */
GW_INLINE double gw_wave_stiffening(const gw_wave_relaxation *law, double t) {
    return gw_wave_loss_divisor(law, t) / ((1 + t * t) * (1 + t * t));
}

typedef struct gw_wave_material {
    double factor, tangent;
    double courant; /* of the phase speed */
} gw_wave_material;

/* What a cell's factor and strength were made from. */
GW_INLINE gw_wave_material gw_wave_material_at(const gw_wave_grid *grid, int64_t cell) {
    gw_wave_material own = {gw_wave_value(grid->dtype, grid->factor, cell), 0, 0};
    if (grid->strength) {
        const double b = gw_wave_value(grid->dtype, grid->strength, cell);
        const double rest = 1 - b * grid->relaxation.in_phase;
        own.tangent = b / (rest + sqrt(rest * rest + b * b));
    }
    own.courant = sqrt(own.factor / gw_wave_stiffening(&grid->relaxation, own.tangent));
    return own;
}

#endif
