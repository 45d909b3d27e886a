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
            const gw_patch<T> own_u = {{gw_vector_at(u)}}, own_v = {{gw_vector_at(v)}};
            gw_patch<T> d2 = {{sum}}, d1 = {};
            gw_wave_add<T>(second[0], own_u.row[0], d2.row[0]);
            gw_star_x(second, u, own_u, d2);
            gw_star_x<-1>(first, v, own_v, d1);
            GW_FOR_LANES(T, i) sum.at[i] = d2.row[0].at[i] - d1.row[0].at[i];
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

/* The recursion, from the new field `q` to the u and v of the steps of this parity. */
template <typename T, int AXIS, typename Real>
GW_DEVICE void gw_wave_answer(const gw_wave_grid &grid, gw_wave_at at, unsigned sides, int parity,
                              const gw_vector<Real> &q) {
#pragma unroll 1
    for (; sides; sides &= sides - 1) {
        const int side = ~sides & 1;
        const gw_wave_at here = gw_wave_afresh(at);
        if (!gw_wave_slab_holds(&grid.slab[AXIS][side], gw_wave_along<AXIS>(here)))
            continue;
        gw_vector<Real> *state = (gw_vector<Real> *)gw_wave_echo_at<AXIS, Real>(grid, side, here);
        const int apart = (unsigned)gw_wave_echo_width(&grid, AXIS, side) / T::LANES;
        gw_vector<Real> psi = state[GW_WAVE_PSI * apart], chi = state[GW_WAVE_CHI * apart];
        gw_vector<Real> zeta = state[GW_WAVE_ZETA * apart], u, v, profile[GW_WAVE_PROFILES];
        gw_wave_load_profile<T, AXIS>(grid, side, here, profile);
        GW_FOR_LANES(T, i) {
            const Real a = profile[GW_WAVE_A].at[i], b = profile[GW_WAVE_B].at[i];
            psi.at[i] = a * psi.at[i] + profile[GW_WAVE_A_SLOPE].at[i] * chi.at[i];
            zeta.at[i] = a * zeta.at[i] + q.at[i];
            chi.at[i] = a * chi.at[i] + q.at[i] + b * zeta.at[i];
            u.at[i] = b * (zeta.at[i] + chi.at[i]);
            v.at[i] = profile[GW_WAVE_B_SLOPE].at[i] * chi.at[i] + b * psi.at[i];
        }
        state[GW_WAVE_PSI * apart] = psi;
        state[GW_WAVE_CHI * apart] = chi;
        state[GW_WAVE_ZETA * apart] = zeta;
        state[(GW_WAVE_U + parity) * apart] = u;
        state[(GW_WAVE_V + parity) * apart] = v;
    }
}

#endif
