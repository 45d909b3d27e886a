/* One cell's differences with density, forward and transposed; see medium.h and transposed.h. A
 * line holds the values from R cells before the cell to R after it, in registers. */
#ifndef GW_WAVE_CUDA_LINES_CUH
#define GW_WAVE_CUDA_LINES_CUH

#include "wave/cuda/echo.cuh"

template <typename Real, int R>
struct gw_wave_line {
    Real cells[2 * R + 1];
    __device__ Real &operator[](int r) {
        return cells[R + r];
    }
    __device__ Real operator[](int r) const {
        return cells[R + r];
    }
};

#define GW_FOR_LINE(R, r) _Pragma("unroll") for (int r = -(R); r <= (R); r++)

template <int AXIS>
GW_DEVICE int64_t gw_wave_stride(const gw_wave_grid &grid) {
    return AXIS == GW_Z ? grid.plane : AXIS == GW_Y ? grid.pitch : 1;
}

/* The first of the cell's profiles, which lie a slab's size apart. */
template <int AXIS, typename Real>
GW_DEVICE const Real *gw_wave_profile_at(const gw_wave_grid &grid, int side, gw_wave_at at) {
    const gw_wave_slab &slab = grid.slab[AXIS][side];
    return (const Real *)slab.profile + at.shot * grid.profiles_apart +
           (gw_wave_along<AXIS>(at) - slab.first);
}

template <int R, typename Real>
GW_DEVICE gw_wave_line<Real, R> gw_wave_load_line(const Real *own, int64_t stride) {
    gw_wave_line<Real, R> line;
    GW_FOR_LINE(R, r) line[r] = own[r * stride];
    return line;
}

/* Puts the negated images in place of the zeros beyond a pressure-free face. */
template <int AXIS, typename Real, int R>
GW_DEVICE void gw_wave_mirror_line(const gw_wave_grid &grid, int i, const Real *own,
                                   gw_wave_line<Real, R> &line) {
    GW_FOR_LINE(R, r) {
        const int mirrored = gw_wave_mirrored(&grid, AXIS, i + r);
        if (r != 0 && mirrored != i + r)
            line[r] = -own[(mirrored - i) * gw_wave_stride<AXIS>(grid)];
    }
}

template <int AXIS, int R>
GW_DEVICE bool gw_wave_near_free_face(const gw_wave_grid &grid, int i) {
    return (i < R && !grid.layer[AXIS][0]) || (i >= grid.size[AXIS] - R && !grid.layer[AXIS][1]);
}

/* Adds the layers' u to a line of a transposed step's field, and returns d1(v). */
template <int AXIS, typename Real, int R>
GW_DEVICE Real gw_wave_hear_line(const gw_wave_scheme<Real> &scheme, gw_wave_at at, int parity,
                                 gw_wave_line<Real, R> &line) {
    const gw_wave_grid &grid = scheme.grid;
    const int i = gw_wave_along<AXIS>(at);
    const int64_t stride = AXIS == GW_X ? 1 : gw_wave_echo_stride(&grid, AXIS);
    Real slope = 0;
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        if (!gw_wave_hears(&grid, AXIS, side, i, 1))
            continue;
        const int64_t apart = gw_wave_echo_width(&grid, AXIS, side);
        const Real *u = gw_wave_echo_at<AXIS, Real>(grid, side, gw_wave_afresh(at)) +
                        (GW_WAVE_U + parity) * apart;
        const Real *v = u + (GW_WAVE_V - GW_WAVE_U) * apart;
        GW_FOR_LINE(R, r) {
            if (!gw_wave_slab_holds(&grid.slab[AXIS][side], i + r))
                continue;
            line[r] += u[r * stride];
            if (r != 0)
                slope += (r < 0 ? -scheme.first[AXIS][-r] : scheme.first[AXIS][r]) * v[r * stride];
        }
    }
    return slope;
}

/* Takes a second difference through the recursion of each layer that the cell lies in. */
template <int AXIS, typename Real, int R>
GW_DEVICE Real gw_wave_absorb_line(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                   const gw_wave_line<Real, R> &p, Real d2) {
    const gw_wave_grid &grid = scheme.grid;
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        const gw_wave_slab &slab = grid.slab[AXIS][side];
        if (!gw_wave_slab_holds(&slab, gw_wave_along<AXIS>(at)))
            continue;
        const gw_wave_at here = gw_wave_afresh(at);
        const int apart = gw_wave_slab_width(&grid, AXIS, side);
        const Real *profile = gw_wave_profile_at<AXIS, Real>(grid, side, here);
        Real *state = (Real *)slab.state + here.shot * grid.apart[GW_WAVE_STATE] +
                      gw_wave_slab_cell(&grid, AXIS, side, here.z, here.y, here.x);
        Real d1 = 0;
#pragma unroll
        for (int r = 1; r <= R; r++)
            d1 += scheme.first[AXIS][r] * (p[r] - p[-r]);
        const Real a = profile[GW_WAVE_A * slab.size], b = profile[GW_WAVE_B * slab.size];
        const Real psi = state[GW_WAVE_PSI * apart];
        const Real chi = a * state[GW_WAVE_CHI * apart] +
                         profile[GW_WAVE_A_SLOPE * slab.size] * psi + b * d2 +
                         profile[GW_WAVE_B_SLOPE * slab.size] * d1;
        const Real zeta = a * state[GW_WAVE_ZETA * apart] + b * (d2 + chi);
        state[GW_WAVE_PSI * apart] = a * psi + b * d1;
        state[GW_WAVE_CHI * apart] = chi;
        state[GW_WAVE_ZETA * apart] = zeta;
        d2 += chi + zeta;
    }
    return d2;
}

template <typename Real, int R>
GW_DEVICE Real gw_wave_plain_difference(const Real *weight, const gw_wave_line<Real, R> &p) {
    Real sum = weight[0] * p[0];
#pragma unroll
    for (int r = 1; r <= R; r++)
        sum += weight[r] * (p[r] + p[-r]);
    return sum;
}

/* rho A p, or going BACK, A (rho p). Four neighbours share a division. */
template <bool BACK, typename Real, int R>
GW_DEVICE Real gw_wave_dense_difference(const Real *weight, const gw_wave_line<Real, R> &p,
                                        const gw_wave_line<Real, R> &rho) {
    const Real own = BACK ? rho[0] * p[0] : p[0];
    Real sum = 0, behind[2] = {rho[0], rho[0]}; /* T, less the farthest density */
#pragma unroll
    for (int first = 1; first < R; first += 2) {
        Real above[2], below[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            Real total[2], rise[2];
#pragma unroll
            for (int side = 0; side < 2; side++) {
                const int r = side ? first + i : -first - i;
                total[side] = behind[side] + rho[r];
                behind[side] = total[side] + rho[r];
                rise[side] = (BACK ? rho[r] * p[r] : p[r]) - own;
            }
            above[i] = weight[first + i] * (rise[0] * total[1] + rise[1] * total[0]);
            below[i] = total[0] * total[1];
        }
        /* A zero dividend, as in every cell that the wave has not reached, would take a division's
         * slow path. */
        sum += (above[0] * below[1] + above[1] * below[0]) * (1 / (below[0] * below[1]));
    }
    return BACK ? sum : rho[0] * sum;
}

/* What the density's image gains along one axis, from q + u and the forward field p. */
template <typename Real, int R>
GW_DEVICE Real gw_wave_image_line(const Real *weight, gw_wave_face_shares share,
                                  const gw_wave_line<Real, R> &q, const gw_wave_line<Real, R> &p,
                                  const gw_wave_line<Real, R> &rho) {
    gw_wave_line<Real, R> total; /* T from the middle */
    total[0] = 0;
#pragma unroll
    for (int r = 1; r <= R; r++) {
        total[r] = total[r - 1] + rho[r] + rho[r - 1];
        total[-r] = total[1 - r] + rho[-r] + rho[1 - r];
    }
    Real sum = 0, difference = 0, beyond[2] = {};
#pragma unroll
    for (int k = 1; k <= R; k++) {
#pragma unroll
        for (int after = 0; after <= k; after++) {
            const int before = k - after;
            const Real inverse = 1 / (total[-before] + total[after]);
            const Real flux = weight[k] * (p[after] - p[-before]) * inverse;
            const Real term =
                flux * ((rho[after] * q[after] - rho[-before] * q[-before]) * inverse);
            sum += (Real)(before && after ? 2 : 1) * term;
            if (!before || !after)
                difference += before ? -flux : flux;
            beyond[0] += (Real)gw_wave_share_beyond(before) * term;
            beyond[1] += (Real)gw_wave_share_beyond(after) * term;
        }
    }
    return share.own * sum + share.beyond[0] * beyond[0] + share.beyond[1] * beyond[1] +
           q[0] * difference;
}

#endif
