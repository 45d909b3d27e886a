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
 * those of the next step, so it is still one pass. These seven values are a layer's echo. */
#ifndef GW_WAVE_TRANSPOSED_H
#define GW_WAVE_TRANSPOSED_H

#include "wave/backend.h"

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

GW_INLINE double gw_wave_value(gw_dtype dtype, const void *array, int64_t i) {
    return dtype == GW_FLOAT64 ? ((const double *)array)[i] : ((const float *)array)[i];
}

GW_INLINE void gw_wave_set_value(gw_dtype dtype, void *array, int64_t i, double value) {
    if (dtype == GW_FLOAT64)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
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

/* ---- Results ---- */

/* Sample i's share of its trace's sum. */
GW_INLINE double gw_wave_compare(const gw_wave_comparison *work, int64_t i) {
    const double trace = gw_wave_value(work->dtype, work->traces, i);
    const double given = gw_wave_value(work->dtype, work->given, i);
    if (!work->subtracts)
        return trace * given;
    gw_wave_set_value(work->dtype, work->given, i, trace - given);
    return (trace - given) * (trace - given) / 2;
}

/* The layers copy the velocity of the model's nearest node, so that node's image gains theirs. */
GW_INLINE void gw_wave_fold_node(const gw_wave_grid *grid, int64_t shot, const int node[3]) {
    int first[3], last[3];
    for (int axis = 0; axis < 3; axis++) {
        const int own = node[axis] + grid->layer[axis][0];
        first[axis] = node[axis] == 0 ? 0 : own;
        last[axis] = node[axis] == grid->model[axis] - 1 ? grid->size[axis] - 1 : own;
    }
    const int64_t origin = shot * grid->apart[GW_WAVE_ADJOINT];
    double sum = 0;
    for (int z = first[GW_Z]; z <= last[GW_Z]; z++)
        for (int y = first[GW_Y]; y <= last[GW_Y]; y++)
            for (int x = first[GW_X]; x <= last[GW_X]; x++)
                sum +=
                    gw_wave_value(grid->dtype, grid->image, origin + gw_wave_cell(grid, z, y, x));
    gw_wave_set_value(grid->dtype, grid->image,
                      origin + gw_wave_model_cell(grid) +
                          gw_wave_cell(grid, node[GW_Z], node[GW_Y], node[GW_X]),
                      sum);
}

/* A folded image is the gradient in the factor, times the factor squared; and the factor is
 * (scale * velocity)^2. */
GW_INLINE void gw_wave_add_node(const gw_wave_grid *grid, const gw_wave_totals *totals,
                                const int node[3]) {
    const int64_t cell =
        gw_wave_model_cell(grid) + gw_wave_cell(grid, node[GW_Z], node[GW_Y], node[GW_X]);
    double *sum = totals->sums +
                  ((int64_t)node[GW_Z] * grid->model[GW_Y] + node[GW_Y]) * grid->model[GW_X] +
                  node[GW_X];
    for (int64_t shot = 0; shot < grid->shots; shot++, sum += totals->apart) {
        if (totals->scale == 0) {
            *sum += gw_wave_value(grid->dtype, grid->energy,
                                  shot * grid->apart[GW_WAVE_SUMMARY] + cell);
            continue;
        }
        const double factor =
            gw_wave_value(grid->dtype, grid->factor, shot * grid->apart[GW_WAVE_MODEL] + cell);
        const double image =
            gw_wave_value(grid->dtype, grid->image, shot * grid->apart[GW_WAVE_ADJOINT] + cell);
        if (factor > 0)
            *sum += 2 * totals->scale * image / (factor * sqrt(factor));
    }
}

#endif
