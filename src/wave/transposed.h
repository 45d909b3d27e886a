/* The transpose of the step, which both devices follow for gradients.
 *
 * With q the factor times the cotangent of the pressure, the transposed step has the form of the
 * step itself: 2 q - older + factor * (the transposed Laplacian of q + the residuals, fed in at the
 * receivers). Its step k undoes the forward step `steps - 1 - k`, whose history times the new q is
 * added to the image. At the sources, that q is the cotangent of the step's signal.
 *
 * The second differences are symmetric, mirror images included. Only the absorbing layers differ:
 * the recursion of backend.h turns into
 *
 *     psi  = a psi + a' chi
 *     zeta = a zeta + q
 *     chi  = a chi + q + b zeta
 *     u = b (zeta + chi),  v = b' chi + b psi            the cotangents of d2 and d1
 *
 * and the Laplacian gains d2(u) - d1(v). A step reads the u and v of its neighbours, and writes
 * those of the next step, so it is still one pass. These seven values are a layer's echo.
 *
 * Loss is a filter in time at each cell, which backwards in time is its own transpose, so the step
 * applies it as the forward one does. With density, rho A p becomes A (rho (q + u)). */
#ifndef GW_WAVE_TRANSPOSED_H
#define GW_WAVE_TRANSPOSED_H

#include "wave/medium.h"

enum {
    GW_WAVE_U = GW_WAVE_MEMORIES, /* of even steps, then of odd ones */
    GW_WAVE_V = GW_WAVE_U + 2,
    GW_WAVE_ECHOES = GW_WAVE_V + 2
};

/* Cells from one of a cell's echoes to the next. They lie as a slab's memories do. */
GW_INLINE int gw_wave_echo_width(const gw_wave_grid *grid, int axis, int side) {
    return axis == GW_X ? grid->slab[axis][side].size + grid->echo_gap : grid->width;
}

GW_INLINE int64_t gw_wave_echo_cell(const gw_wave_grid *grid, int axis, int side, int z, int y,
                                    int x) {
    return gw_wave_slab_row(grid, axis, side, z, y) * GW_WAVE_ECHOES *
               gw_wave_echo_width(grid, axis, side) +
           (axis == GW_X ? x - grid->slab[axis][side].first : x);
}

/* Cells between neighbours along the layer's axis, which is z or y. */
GW_INLINE int64_t gw_wave_echo_stride(const gw_wave_grid *grid, int axis) {
    return (int64_t)(axis == GW_Z ? grid->size[GW_Y] : 1) * GW_WAVE_ECHOES * grid->width;
}

/* Whether any of `count` cells from i has a neighbour in that layer. */
GW_INLINE bool gw_wave_hears(const gw_wave_grid *grid, int axis, int side, int i, int count) {
    const int cells = grid->layer[axis][side];
    return cells &&
           gw_wave_from_face(grid, axis, side, side ? i + count - 1 : i) < cells + grid->reach;
}

/* gw_wave_forcing() for a transposed step. */
GW_INLINE double gw_wave_residual(gw_dtype dtype, const gw_wave_points *points, int64_t nth,
                                  int64_t step) {
    const int64_t every = points->signal_every, row = every == 1 ? step : step / every;
    double sum = 0;
    for (int64_t i = points->first_term[nth]; i < points->first_term[nth + 1]; i++)
        sum +=
            points->terms[i].weight *
            gw_wave_value(dtype, points->signal, row * points->wavelets + points->terms[i].wavelet);
    return row * every == step ? sum : 0;
}

/* ---- The history ---- */

GW_INLINE int64_t gw_wave_kept_cells(const gw_wave_grid *grid) {
    return grid->size[GW_Z] * grid->plane;
}

/* From one shot's field in the history to the next. */
GW_INLINE int64_t gw_wave_kept_field_cells(const gw_wave_grid *grid) {
    return (grid->size[GW_Z] + grid->reach) * grid->plane;
}

/* The row that step `step` writes or reads, or -1. */
GW_INLINE int64_t gw_wave_history_row(const gw_wave_grid *grid, int64_t step) {
    const gw_wave_history *history = &grid->history;
    const int64_t since = (grid->transposed ? history->steps - 1 - step : step) - history->first;
    if (!history->kept)
        return -1;
    if (history->every == 1)
        return since;
    return since % history->every == 0 ? since / history->every : -1;
}

/* ---- The images of density and loss ---- */

/* The density's image takes a term from each pair of cells along an axis with cell j at or between
 * them, `before` and `after` cells from it: gamma (difference of rho (q + u)) (difference of p) /
 * T^2, times what T has of j's density. The cells beyond a layer copy the last one's, so the last
 * one also takes this share for the `beyond` cells of a pair on that side. */
GW_INLINE int gw_wave_share_beyond(int beyond) {
    return beyond ? 2 * beyond - 1 : 0;
}

/* What cell i takes of its pairs' terms, and of those beyond each face. A pair through a
 * pressure-free face is its own image, and so counts half. */
typedef struct gw_wave_face_shares {
    float own, beyond[2];
} gw_wave_face_shares;

GW_INLINE gw_wave_face_shares gw_wave_shares_at(const gw_wave_grid *grid, int axis, int i) {
    const gw_wave_face_shares shares = {
        gw_wave_on_free_face(grid, axis, i) ? 0.5F : 1,
        {(float)(i == 0 && grid->layer[axis][0]),
         (float)(i == grid->size[axis] - 1 && grid->layer[axis][1])}};
    return shares;
}

/* A strength's image is the history times z = sum(r) / b, for the r of the y that loss turns into
 * q. So y = (q + b sum((1 - k) m)) / (1 - b sum(k share)), with memories m of its own, `unwound`.
 */

#endif
