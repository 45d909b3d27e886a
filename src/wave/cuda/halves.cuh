/* The end of a thread's update in either half of a gradient: the sources, the history, the energy
 * or the image. What the sources add has been worked out a step ahead,
 * so the new value is final while still in registers. */
#ifndef GW_WAVE_CUDA_HALVES_CUH
#define GW_WAVE_CUDA_HALVES_CUH

#include "wave/cuda/echo.cuh"
#include "wave/cuda/points.cuh"

/* What changes from step to step. */
struct gw_wave_turn {
    int64_t field, next, kept; /* in cells from the grid's first field, and its history */
    int parity;
    bool keeps, sums; /* it has a row of the history; it adds to the energy or the image */
    bool catches_up;  /* it first adds what the step before left to it */
};

template <typename Real>
static __host__ __device__ gw_wave_turn gw_wave_turn_of(const gw_wave_grid &grid,
                                                        const gw_wave_points &points,
                                                        int64_t step) {
    const int64_t row = gw_wave_history_row(&grid, step);
    const int64_t second = (const Real *)grid.field[1] - (const Real *)grid.field[0];
    const int parity = (int)step & 1;
    return {parity * second,
            !parity * second,
            row * grid.history.pitch,
            parity,
            row >= 0,
            grid.transposed ? row >= 0 : gw_wave_energy_due(&grid, &points, step + 1),
            false};
}

/* A thread's cells of those arrays. `cell` is the first, within its shot. */
template <typename Real, bool BACK, bool PAIRS = false>
struct gw_wave_half {
    typedef gw_vector<Real> Vector;
    const gw_wave_grid &grid;
    const gw_wave_turn &now;
    int64_t cell;
    Vector total, change, last_change, fed;

    __device__ Vector *kept(int shot) const {
        return (Vector *)((Real *)grid.history.kept + now.kept + cell +
                          shot * gw_wave_kept_cells(&grid));
    }

    __device__ Vector *sum(int shot) const {
        return (Vector *)((Real *)(BACK ? grid.image : grid.energy) + cell +
                          shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_SUMMARY]);
    }

    /* Into the L2 cache, for the cells that many `later`. */
    __device__ void prefetch(int shot, int64_t later) const {
        if (now.sums)
            gw_prefetch(sum(shot)->at + later);
        if (BACK && now.sums)
            gw_prefetch(kept(shot)->at + later);
        if (BACK && PAIRS && now.catches_up)
            gw_prefetch(kept(shot)->at + grid.history.pitch + later);
    }

    __device__ void load(const gw_wave_points &points, gw_wave_at at) {
        if (now.sums)
            total = *sum(at.shot);
        if (BACK && now.sums)
            change = *kept(at.shot);
        if (BACK && PAIRS && now.catches_up)
            last_change = gw_vector_at(kept(at.shot)->at + grid.history.pitch);
        if (at.z >= points.fed[0] && at.z < points.fed[1])
            fed = gw_vector_at(gw_wave_fed<Real>(grid, points, at.shot, now.parity) + cell);
    }
};

/* Writes the new field over `older`, at `next`, and returns it. `half` has been loaded. */
template <typename T, bool BACK, bool PAIRS, typename Real>
GW_DEVICE gw_vector<Real>
gw_wave_finish(gw_wave_half<Real, BACK, PAIRS> &half, gw_wave_at at, const gw_vector<Real> &value,
               const gw_vector<Real> &older, const gw_vector<Real> &factor,
               const gw_vector<Real> &laplacian, Real *next, Real &check) {
    Real unfed = 0;
    gw_vector<Real> newer = gw_wave_leap<T>(value, older, factor, laplacian, unfed);
    GW_FOR_LANES(T, i) {
        newer.at[i] += half.fed.at[i];
        check = fma(newer.at[i], (Real)0, check);
    }
    *(gw_vector<Real> *)next = newer;
    if (!BACK && half.now.keeps)
        *half.kept(at.shot) = gw_wave_change<T>(factor, laplacian, half.fed);
    if (PAIRS && half.now.catches_up)
        gw_wave_add_product<T>(value, BACK ? half.last_change : value, half.total);
    if (half.now.sums) {
        gw_wave_add_product<T>(newer, BACK ? half.change : newer, half.total);
        *half.sum(at.shot) = half.total;
    }
    return newer;
}

#endif
