/* The absorbing layers of a transposed step, for one thread's cells; see transposed.h. */
#ifndef GW_WAVE_CUDA_ECHO_CUH
#define GW_WAVE_CUDA_ECHO_CUH

#include "wave/cuda/cells.cuh"

/* A bit for each side of the axis whose layer has neighbours of the thread's cells. */
template <typename T, int AXIS>
GW_DEVICE unsigned gw_wave_heard(const gw_wave_grid &grid, gw_wave_at at) {
    const int i = gw_wave_along<AXIS>(at), count = AXIS == GW_X ? T::LANES : 1;
    return gw_wave_hears(&grid, AXIS, 0, i, count) | gw_wave_hears(&grid, AXIS, 1, i, count) << 1;
}

template <int AXIS, typename Real>
GW_DEVICE Real *gw_wave_echo_at(const gw_wave_grid &grid, int side, gw_wave_at at) {
    return (Real *)grid.echo[AXIS][side] + at.shot * grid.apart[GW_WAVE_ADJOINT] +
           gw_wave_echo_cell(&grid, AXIS, side, at.z, at.y, at.x);
}

/* `sum` and d2(u) - d1(v) along x. */
template <typename T, typename Real>
GW_DEVICE gw_vector<Real> gw_wave_hear_row(const gw_wave_scheme<Real> &scheme, const Real *u,
                                           const Real *v, gw_vector<Real> sum) {
    const gw_patch<T> own_u = {{gw_vector_at(u)}}, own_v = {{gw_vector_at(v)}};
    gw_patch<T> d2 = {{sum}}, d1 = {};
    gw_wave_add<T>(scheme.second[GW_X][0], own_u.row[0], d2.row[0]);
    gw_star_x(scheme.second[GW_X], u, own_u, d2);
    gw_star_x<-1>(scheme.first[GW_X], v, own_v, d1);
    GW_FOR_LANES(T, i) sum.at[i] = d2.row[0].at[i] - d1.row[0].at[i];
    return sum;
}

/* Adds d2(u) - d1(v). */
template <typename T, int AXIS, typename Real>
GW_DEVICE void gw_wave_hear(const gw_wave_scheme<Real> &scheme, gw_wave_at at, unsigned sides,
                            int parity, gw_vector<Real> &sum) {
    const gw_wave_grid &grid = scheme.grid;
    const Real *first = scheme.first[AXIS], *second = scheme.second[AXIS];
#pragma unroll 1
    for (; sides; sides &= sides - 1) {
        const int side = ~sides & 1, apart = gw_wave_echo_width(&grid, AXIS, side);
        const gw_wave_at here = gw_wave_afresh(at);
        const Real *u =
            gw_wave_echo_at<AXIS, Real>(grid, side, here) + (int64_t)(GW_WAVE_U + parity) * apart;
        const Real *v = u + (int64_t)(GW_WAVE_V - GW_WAVE_U) * apart;
        if (AXIS == GW_X) {
            sum = gw_wave_hear_row<T>(scheme, u, v, sum);
            continue;
        }
        const gw_wave_slab &slab = grid.slab[AXIS][side];
        const int64_t stride = gw_wave_echo_stride(&grid, AXIS);
        const int depth = gw_wave_along<AXIS>(here) - slab.first;
#pragma unroll
        for (int r = -T::RADIUS; r <= T::RADIUS; r++) {
            gw_vector<Real> near_u = {}, near_v = {};
            if ((unsigned)(depth + r) < (unsigned)slab.size) {
                near_u = gw_vector_at(u + r * stride);
                if (r != 0)
                    near_v = gw_vector_at(v + r * stride);
            }
            gw_wave_add<T>(second[r < 0 ? -r : r], near_u, sum);
            if (r != 0)
                gw_wave_add<T>(r < 0 ? first[-r] : -first[r], near_v, sum);
        }
    }
}

template <typename T, typename Real>
GW_DEVICE void gw_wave_hear_all(const gw_wave_scheme<Real> &scheme, gw_wave_at at, int parity,
                                gw_vector<Real> &sum) {
    gw_wave_hear<T, GW_X>(scheme, at, gw_wave_heard<T, GW_X>(scheme.grid, at), parity, sum);
    gw_wave_hear<T, GW_Y>(scheme, at, gw_wave_heard<T, GW_Y>(scheme.grid, at), parity, sum);
    gw_wave_hear<T, GW_Z>(scheme, at, gw_wave_heard<T, GW_Z>(scheme.grid, at), parity, sum);
}

template <typename T, int AXIS, typename Real>
GW_DEVICE gw_wave_recalled<Real> gw_wave_recall_echo(const gw_wave_grid &grid, int side,
                                                     gw_wave_at at) {
    gw_wave_recalled<Real> memory =
        gw_wave_memories((gw_vector<Real> *)gw_wave_echo_at<AXIS, Real>(grid, side, at),
                         (unsigned)gw_wave_echo_width(&grid, AXIS, side) / T::LANES);
    gw_wave_load_profile<T, AXIS>(grid, side, at, memory.profile);
    return memory;
}

/* The recursion, from the new field `q` to u and v. */
template <typename T, typename Real>
GW_DEVICE void gw_wave_echo(gw_wave_recalled<Real> memory, const gw_vector<Real> q,
                            gw_vector<Real> &to_u, gw_vector<Real> &to_v) {
    const gw_vector<Real> *profile = memory.profile;
    gw_vector<Real> u, v;
    GW_FOR_LANES(T, i) {
        Real &psi = memory.psi.at[i], &chi = memory.chi.at[i], &zeta = memory.zeta.at[i];
        const Real a = profile[GW_WAVE_A].at[i], b = profile[GW_WAVE_B].at[i];
        psi = a * psi + profile[GW_WAVE_A_SLOPE].at[i] * chi;
        zeta = a * zeta + q.at[i];
        chi = a * chi + q.at[i] + b * zeta;
        u.at[i] = b * (zeta + chi);
        v.at[i] = profile[GW_WAVE_B_SLOPE].at[i] * chi + b * psi;
    }
    gw_wave_memorise(memory);
    to_u = u;
    to_v = v;
}

/* The same in each layer that the cells lie in, for the steps of this parity. */
template <typename T, int AXIS, typename Real>
GW_DEVICE void gw_wave_answer(const gw_wave_grid &grid, gw_wave_at at, unsigned sides, int parity,
                              const gw_vector<Real> &q) {
#pragma unroll 1
    for (; sides; sides &= sides - 1) {
        const int side = ~sides & 1;
        const gw_wave_at here = gw_wave_afresh(at);
        if (!gw_wave_slab_holds(&grid.slab[AXIS][side], gw_wave_along<AXIS>(here)))
            continue;
        const gw_wave_recalled<Real> memory = gw_wave_recall_echo<T, AXIS, Real>(grid, side, here);
        gw_wave_echo<T>(memory, q, memory.state[(GW_WAVE_U + parity) * memory.apart],
                        memory.state[(GW_WAVE_V + parity) * memory.apart]);
    }
}

template <typename T, typename Real>
GW_DEVICE void gw_wave_answer_all(const gw_wave_grid &grid, gw_wave_at at, int parity,
                                  const gw_vector<Real> &q) {
    gw_wave_answer<T, GW_X>(grid, at, gw_wave_heard<T, GW_X>(grid, at), parity, q);
    gw_wave_answer<T, GW_Y>(grid, at, gw_wave_heard<T, GW_Y>(grid, at), parity, q);
    gw_wave_answer<T, GW_Z>(grid, at, gw_wave_heard<T, GW_Z>(grid, at), parity, q);
}

enum {
    GW_WAVE_TERM_REACH = 4 /* the one that layers.cu takes */
};

/* Where layers.cu leaves d2(u) - d1(v): in the place of u. For cells that only reach the layer,
 * that is the gap along x, and along z and y, the v of the cell a reach further in. */
template <int AXIS>
GW_DEVICE gw_vector<float> *gw_wave_term_at(const gw_wave_grid &grid, int side, gw_wave_at at) {
    int place = GW_WAVE_U;
    if (AXIS != GW_X && !gw_wave_slab_holds(&grid.slab[AXIS][side], gw_wave_along<AXIS>(at))) {
        (AXIS == GW_Z ? at.z : at.y) += side ? GW_WAVE_TERM_REACH : -GW_WAVE_TERM_REACH;
        place = GW_WAVE_V;
    }
    return (gw_vector<float> *)(gw_wave_echo_at<AXIS, float>(grid, side, at) +
                                place * gw_wave_echo_width(&grid, AXIS, side));
}

#endif
