/* A step with density or loss for one thread's cells, wherever its neighbours come from. Sources
 * join afterwards, in points.cu, which is the same as the step is linear. */
#ifndef GW_WAVE_CUDA_MEDIUM_CUH
#define GW_WAVE_CUDA_MEDIUM_CUH

#include "wave/cuda/lines.cuh"

template <typename Real>
struct gw_wave_medium : gw_wave_scheme<Real> {
    Real rate[GW_WAVE_MAX_MECHANISMS], share[GW_WAVE_MAX_MECHANISMS];
};

/* What changes from step to step. The history's arrays are NULL in a step that has no row. */
template <typename Real>
struct gw_wave_moment {
    int parity;
    Real *kept, *kept_field;
};

template <typename Real>
static gw_wave_medium<Real> gw_wave_medium_from(const gw_wave_grid *grid) {
    gw_wave_medium<Real> scheme = {};
    static_cast<gw_wave_scheme<Real> &>(scheme) = gw_wave_scheme_from<Real>(grid);
    for (int axis = 0; axis < 3; axis++)
        for (int r = 0; r <= grid->reach; r++)
            scheme.second[axis][r] = (Real)gw_wave_medium_weight(grid, axis, r);
    for (int l = 0; l < grid->relaxation.count; l++) {
        scheme.rate[l] = (Real)grid->relaxation.rate[l];
        scheme.share[l] = (Real)grid->relaxation.share[l];
    }
    return scheme;
}

template <typename Real>
static gw_wave_moment<Real> gw_wave_moment_of(const gw_wave_grid *grid, int64_t step) {
    const gw_wave_history &history = grid->history;
    const int64_t row = gw_wave_history_row(grid, step);
    return {(int)(step % 2), row >= 0 ? (Real *)history.kept + row * history.pitch : NULL,
            row >= 0 && history.fields ? (Real *)history.fields + row * history.pitch : NULL};
}

/* One axis's part of a forward step's Laplacian. `density` loads its line, if there is one. */
template <int AXIS, typename Real, int R, int N, typename Density>
GW_DEVICE gw_vector<Real, N> gw_wave_forward_along(const gw_wave_medium<Real> &scheme,
                                                   gw_wave_at at, const gw_wave_line<Real, R, N> &p,
                                                   Density density) {
    const Real *weight = scheme.second[AXIS];
    const gw_vector<Real, N> d2 = scheme.grid.density
                                      ? gw_wave_dense_difference<false>(weight, p, density())
                                      : gw_wave_plain_difference(weight, p);
    const int i = gw_wave_along<AXIS>(at);
    const gw_wave_slab *slab = scheme.grid.slab[AXIS];
    const bool layered = i < slab[0].size || gw_wave_slab_holds(&slab[1], i);
    return layered ? gw_wave_absorb_line<AXIS>(scheme, at, p, d2) : d2;
}

/* The same, with neighbours `stride` apart around the cells' field and density. */
template <int AXIS, int R, int N, typename Real, typename Stride>
GW_DEVICE gw_vector<Real, N> gw_wave_forward_around(const gw_wave_medium<Real> &scheme,
                                                    gw_wave_at at, const Real *field,
                                                    const Real *density, Stride stride) {
    return gw_wave_forward_along<AXIS>(
        scheme, at, gw_wave_field_line<AXIS, R, N>(scheme.grid, at, field, stride),
        [&] { return gw_wave_load_line<AXIS, R, N>(density, stride); });
}

/* What the leap reads, with the first mechanism's memory. */
template <typename Real, int N>
struct gw_wave_past {
    gw_vector<Real, N> older, factor, strength, memory;
};

/* `model` and `state` count cells in the arrays of those roles. */
template <int N, typename Real>
GW_DEVICE gw_wave_past<Real, N> gw_wave_load_past(const gw_wave_grid &grid, int parity,
                                                  int64_t model, int64_t state) {
    gw_wave_past<Real, N> past;
    past.older = gw_lanes_at<N>((const Real *)grid.field[!parity] + state);
    past.factor = gw_lanes_at<N>((const Real *)grid.factor + model);
    if (grid.strength) {
        past.strength = gw_lanes_at<N>((const Real *)grid.strength + model);
        past.memory = gw_lanes_at<N>((const Real *)grid.relaxed[0] + state);
    }
    return past;
}

/* Relaxes, and writes the new field. Returns e, the factor times the Laplacian. */
template <typename Real, int N>
GW_DEVICE gw_vector<Real, N>
gw_wave_relax_and_leap(const gw_wave_medium<Real> &scheme, int parity, int64_t state,
                       const gw_wave_past<Real, N> &past, gw_vector<Real, N> value,
                       gw_vector<Real, N> laplacian) {
    typedef gw_vector<Real, N> Vector;
    const gw_wave_grid &grid = scheme.grid;
    const Vector e = gw_product(past.factor, laplacian);
    Vector change = e;
#pragma unroll
    for (int l = 0; l < GW_WAVE_MAX_MECHANISMS; l++) {
        if (l >= grid.relaxation.count)
            break;
        Vector &memory = gw_lanes_at<N>((Real *)grid.relaxed[l] + state);
        const Vector m = l ? memory : past.memory;
        const Vector r = m + scheme.rate[l] * (scheme.share[l] * (past.strength * e) - m);
        memory = r + r - m;
        change -= r;
    }
    value = (value + value - past.older) + change;
    gw_lanes_at<N>((Real *)grid.field[!parity] + state) = value;
    Real check = 0;
#pragma unroll
    for (int i = 0; i < N; i++)
        check = fma(value.at[i], (Real)0, check);
    if (check != 0)
        *grid.not_finite = 1;
    return e;
}

/* The cells' place in a row of the history. */
template <int N, typename Real>
GW_DEVICE gw_vector<Real, N> &gw_wave_kept_at(const gw_wave_grid &grid, Real *kept, gw_wave_at at) {
    return gw_lanes_at<N>(kept + at.shot * gw_wave_kept_cells(&grid) +
                          gw_wave_cell(&grid, at.z, at.y, at.x));
}

#endif
