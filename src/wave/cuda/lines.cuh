/* The differences with density, forward and transposed, for a thread's N cells; see medium.h and
 * transposed.h. A line holds the values from R cells before them to R after, in registers. */
#ifndef GW_WAVE_CUDA_LINES_CUH
#define GW_WAVE_CUDA_LINES_CUH

#include "wave/cuda/echo.cuh"
#include "wave/cuda/lanes.cuh"

template <typename Real, int R, int N>
struct gw_wave_line {
    typedef gw_vector<Real, N> Vector;
    Vector cells[2 * R + 1];
    __device__ Vector &operator[](int r) {
        return cells[R + r];
    }
    __device__ Vector operator[](int r) const {
        return cells[R + r];
    }
};

#define GW_FOR_LINE(R, r) _Pragma("unroll") for (int r = -(R); r <= (R); r++)

/* How many of the axis's cells a thread has. */
template <int AXIS, int N>
constexpr int GW_WAVE_SPAN = AXIS == GW_X ? N : 1;

template <int AXIS, int R, int N>
GW_DEVICE bool gw_wave_near_free_face(const gw_wave_grid &grid, gw_wave_at at) {
    const int i = gw_wave_along<AXIS>(at);
    return (i < R && !grid.layer[AXIS][0]) ||
           (i + GW_WAVE_SPAN<AXIS, N> > grid.size[AXIS] - R && !grid.layer[AXIS][1]);
}

/* The cells along x that a thread's lanes share between their lines. */
template <typename Real, int R, int N>
struct gw_wave_row {
    static constexpr int SIDE = (R + N - 1) / N;
    gw_vector<Real, N> vectors[2 * SIDE + 1];
    __device__ explicit gw_wave_row(const Real *own) {
        GW_FOR_LINE(SIDE, k) vectors[SIDE + k] = gw_lanes_at<N>(own + k * N);
    }
    __device__ Real &operator[](int i) {
        return vectors[(SIDE * N + i) / N].at[(SIDE * N + i) % N];
    }
    __device__ gw_wave_line<Real, R, N> line() {
        gw_wave_line<Real, R, N> line;
        GW_FOR_LINE(R, r) {
#pragma unroll
            for (int i = 0; i < N; i++)
                line[r].at[i] = (*this)[i + r];
        }
        return line;
    }
};

template <int AXIS, int R, int N, typename Real, typename Stride>
GW_DEVICE gw_wave_line<Real, R, N> gw_wave_load_line(const Real *own, Stride stride) {
    if constexpr (AXIS == GW_X) {
        return gw_wave_row<Real, R, N>(own).line();
    } else {
        gw_wave_line<Real, R, N> line;
        GW_FOR_LINE(R, r) line[r] = gw_lanes_at<N>(own + r * stride);
        return line;
    }
}

/* Cells from cell i to each face that is pressure-free; to any other, more than any reach. */
struct gw_wave_mirrors {
    int to[2];
    /* Where the image of the cell r further lies, or r. */
    __device__ int operator()(int r) const {
        return r < 0 ? max(r, 2 * to[0] - r) : min(r, 2 * to[1] - r);
    }
};

template <int AXIS>
GW_DEVICE gw_wave_mirrors gw_wave_mirrors_at(const gw_wave_grid &grid, gw_wave_at at) {
    constexpr int FAR = 2 * GW_WAVE_MAX_REACH;
    const int i = gw_wave_along<AXIS>(gw_wave_afresh(at));
    return {{grid.layer[AXIS][0] ? -FAR : -i, grid.layer[AXIS][1] ? FAR : grid.size[AXIS] - 1 - i}};
}

/* Puts the negated images in place of the zeros beyond a pressure-free face of z or y. */
template <int AXIS, typename Real, int R, int N, typename Stride>
GW_DEVICE void gw_wave_mirror_line(const gw_wave_grid &grid, gw_wave_at at, const Real *own,
                                   Stride stride, gw_wave_line<Real, R, N> &line) {
    if (!gw_wave_near_free_face<AXIS, R, N>(grid, at))
        return;
    const gw_wave_mirrors image = gw_wave_mirrors_at<AXIS>(grid, at);
    GW_FOR_LINE(R, r) {
        if (r != 0 && image(r) != r)
            line[r] = (Real)-1 * gw_lanes_at<N>(own + image(r) * stride);
    }
}

/* A field's line, with its images. */
template <int AXIS, int R, int N, typename Real, typename Stride>
GW_DEVICE gw_wave_line<Real, R, N> gw_wave_field_line(const gw_wave_grid &grid, gw_wave_at at,
                                                      const Real *own, Stride stride) {
    if constexpr (AXIS == GW_X) {
        gw_wave_row<Real, R, N> row(own);
        if (gw_wave_near_free_face<GW_X, R, N>(grid, at)) {
            const gw_wave_mirrors image = gw_wave_mirrors_at<GW_X>(grid, at);
#pragma unroll
            for (int i = -R; i < N + R; i++)
                if (i != 0 && image(i) != i)
                    row[i] = -own[image(i)];
        }
        return row.line();
    } else {
        gw_wave_line<Real, R, N> line = gw_wave_load_line<AXIS, R, N>(own, stride);
        gw_wave_mirror_line<AXIS>(grid, at, own, stride, line);
        return line;
    }
}

/* One of the cells' profiles. */
template <int AXIS, int N, typename Real>
GW_DEVICE gw_vector<Real, N> gw_wave_profile_at(const gw_wave_grid &grid, int side, gw_wave_at at,
                                                int which) {
    const gw_wave_slab &slab = grid.slab[AXIS][side];
    const Real *first =
        (const Real *)slab.profile + (at.shot * (int)grid.profiles_apart + gw_wave_along<AXIS>(at) -
                                      slab.first + which * slab.size);
    return AXIS == GW_X ? gw_lanes_at<N>(first) : gw_in_all_lanes<N>(*first);
}

/* Adds the layers' u to a line of a transposed step's field, and returns d1(v). */
template <int AXIS, typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_hear_line(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                               int parity, gw_wave_line<Real, R, N> &line) {
    const gw_wave_grid &grid = scheme.grid;
    const int i = gw_wave_along<AXIS>(at);
    gw_vector<Real, N> slope = {};
    const auto add = [&](int r, gw_vector<Real, N> u, gw_vector<Real, N> v) {
        line[r] += u;
        if (r != 0)
            slope += (r < 0 ? -scheme.first[AXIS][-r] : scheme.first[AXIS][r]) * v;
    };
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        if (!gw_wave_hears(&grid, AXIS, side, i, GW_WAVE_SPAN<AXIS, N>))
            continue;
        const int64_t apart = gw_wave_echo_width(&grid, AXIS, side);
        const Real *u = gw_wave_echo_at<AXIS, Real>(grid, side, gw_wave_afresh(at)) +
                        (GW_WAVE_U + parity) * apart;
        const Real *v = u + (GW_WAVE_V - GW_WAVE_U) * apart;
        if constexpr (AXIS == GW_X) { /* zeros lie between their rows */
            const auto us = gw_wave_load_line<GW_X, R, N>(u, 1);
            const auto vs = gw_wave_load_line<GW_X, R, N>(v, 1);
            GW_FOR_LINE(R, r) add(r, us[r], vs[r]);
        } else {
            const int64_t stride = gw_wave_echo_stride(&grid, AXIS);
            GW_FOR_LINE(R, r) {
                if (gw_wave_slab_holds(&grid.slab[AXIS][side], i + r))
                    add(r, gw_lanes_at<N>(u + r * stride), gw_lanes_at<N>(v + r * stride));
            }
        }
    }
    return slope;
}

/* Takes a second difference through the recursion of each layer that the cells lie in. */
template <int AXIS, typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_absorb_line(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                                 const gw_wave_line<Real, R, N> &p,
                                                 gw_vector<Real, N> d2) {
    typedef gw_vector<Real, N> Vector;
    const gw_wave_grid &grid = scheme.grid;
    Vector d1 = {};
#pragma unroll
    for (int r = 1; r <= R; r++)
        d1 += scheme.first[AXIS][r] * (p[r] - p[-r]);
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        if (!gw_wave_slab_holds(&grid.slab[AXIS][side], gw_wave_along<AXIS>(at)))
            continue;
        const gw_wave_at here = gw_wave_afresh(at);
        const auto profile = [&](int k) {
            return gw_wave_profile_at<AXIS, N, Real>(grid, side, here, k);
        };
        const int apart = (unsigned)gw_wave_slab_width(&grid, AXIS, side) / N;
        Vector *state = (Vector *)gw_wave_state_at<AXIS, Real>(grid, side, here);
        const Vector a = profile(GW_WAVE_A), b = profile(GW_WAVE_B),
                     psi = state[GW_WAVE_PSI * apart];
        const Vector chi = a * state[GW_WAVE_CHI * apart] + profile(GW_WAVE_A_SLOPE) * psi +
                           b * d2 + profile(GW_WAVE_B_SLOPE) * d1;
        const Vector zeta = a * state[GW_WAVE_ZETA * apart] + b * (d2 + chi);
        state[GW_WAVE_PSI * apart] = a * psi + b * d1;
        state[GW_WAVE_CHI * apart] = chi;
        state[GW_WAVE_ZETA * apart] = zeta;
        d2 += chi + zeta;
    }
    return d2;
}

template <typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_plain_difference(const Real *weight,
                                                      const gw_wave_line<Real, R, N> &p) {
    gw_vector<Real, N> sum = weight[0] * p[0];
#pragma unroll
    for (int r = 1; r <= R; r++)
        sum += weight[r] * (p[r] + p[-r]);
    return sum;
}

/* rho A p, or going BACK, A (rho p). Four neighbours share a reciprocal. */
template <bool BACK, typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_dense_difference(const Real *weight,
                                                      const gw_wave_line<Real, R, N> &p,
                                                      const gw_wave_line<Real, R, N> &rho) {
    typedef gw_vector<Real, N> Vector;
    const Vector own = BACK ? rho[0] * p[0] : p[0];
    Vector sum = {}, behind[2] = {rho[0], rho[0]}; /* T, less the farthest density */
#pragma unroll
    for (int first = 1; first < R; first += 2) {
        Vector above[2], below[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            Vector total[2], rise[2];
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
        sum += (above[0] * below[1] + above[1] * below[0]) * gw_reciprocal(below[0] * below[1]);
    }
    return BACK ? sum : rho[0] * sum;
}

/* The terms of the density's image, from their sums by a pair's cells before and after. */
template <int AXIS, typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_share_terms(const gw_wave_grid &grid, gw_wave_at at,
                                                 const gw_wave_line<Real, R, N> &terms) {
    const int first = gw_wave_along<AXIS>(at);
    gw_vector<Real, N> sum = terms[-1] + terms[1], beyond[2] = {};
#pragma unroll
    for (int r = 2; r <= R; r++)
        sum += terms[-r] + terms[r];
    if (first > 0 && first + GW_WAVE_SPAN<AXIS, N> < grid.size[AXIS])
        return sum;
    GW_FOR_LINE(R, r) beyond[r > 0] += (Real)gw_wave_share_beyond(r < 0 ? -r : r) * terms[r];
#pragma unroll
    for (int i = 0; i < N; i++) {
        const gw_wave_face_shares share =
            gw_wave_shares_at(&grid, AXIS, first + (AXIS == GW_X ? i : 0));
        sum.at[i] = share.own * sum.at[i] + share.beyond[0] * beyond[0].at[i] +
                    share.beyond[1] * beyond[1].at[i];
    }
    return sum;
}

/* What the density's image gains along one axis, from q + u and the forward field p. */
template <int AXIS, typename Real, int R, int N>
GW_DEVICE gw_vector<Real, N> gw_wave_image_line(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                                const gw_wave_line<Real, R, N> &q,
                                                const gw_wave_line<Real, R, N> &p,
                                                const gw_wave_line<Real, R, N> &rho) {
    const Real *weight = scheme.second[AXIS];
    gw_wave_line<Real, R, N> total, scaled, terms = {}; /* T from the middle; rho q */
    GW_FOR_LINE(R, r) scaled[r] = rho[r] * q[r];
#pragma unroll
    for (int r = 1; r <= R; r++) {
        total[r] = (r > 1 ? total[r - 1] + rho[r - 1] : rho[0]) + rho[r];
        total[-r] = (r > 1 ? total[1 - r] + rho[1 - r] : rho[0]) + rho[-r];
    }
    gw_vector<Real, N> difference = {}; /* A p */
#pragma unroll
    for (int before = 0; before <= R; before++) {
#pragma unroll
        for (int after = !before; before + after <= R; after++) {
            const auto inverse = gw_reciprocal(!before  ? total[after]
                                               : !after ? total[-before]
                                                        : total[-before] + total[after]);
            const auto flux = weight[before + after] * (p[after] - p[-before]) * inverse;
            const auto rise = (scaled[after] - scaled[-before]) * inverse;
            if (before)
                terms[-before] += flux * rise;
            if (after)
                terms[after] += flux * rise;
            if (!before || !after)
                difference += (Real)(before ? -1 : 1) * flux;
        }
    }
    return gw_wave_share_terms<AXIS>(scheme.grid, at, terms) + q[0] * difference;
}

#endif
