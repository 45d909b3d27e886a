/* The arithmetic of one thread's cells, for all step kernels. Every rounding is spelled out, so
 * that they agree bit for bit. `T` is a gw_march_shape with one row for each thread. */
#ifndef GW_WAVE_CUDA_CELLS_CUH
#define GW_WAVE_CUDA_CELLS_CUH

#include "cuda/star.cuh"
#include "wave/cuda/gpu.h"

/* A thread reads the mirror table at distances from the face of up to twice the reach, plus its
 * own few cells. */
constexpr int GW_WAVE_MIRROR_ZERO = 2 * GW_WAVE_MAX_REACH + GW_VECTOR_BYTES / sizeof(float);

/* The grid, with its weights in the kernel's own type. */
template <typename Real>
struct gw_wave_scheme {
    gw_wave_grid grid;
    Real second[3][GW_WAVE_MAX_REACH + 1], first[3][GW_WAVE_MAX_REACH + 1];
    Real mirror[2 * GW_WAVE_MIRROR_ZERO + 1]; /* second[GW_X][|i - GW_WAVE_MIRROR_ZERO|] */
    int plain[3][2];                          /* from gw_wave_plain_end() */
    unsigned free_sides[3];    /* the bits of gw_wave_edges() that are pressure-free faces */
    int64_t state_plane[3][2]; /* cells from one plane of a slab to the next */
};

template <typename Real>
static gw_wave_scheme<Real> gw_wave_scheme_from(const gw_wave_grid *grid) {
    gw_wave_scheme<Real> scheme = {};
    scheme.grid = *grid;
    for (int axis = 0; axis < 3; axis++) {
        for (int r = 0; r <= grid->reach; r++) {
            scheme.second[axis][r] = (Real)grid->second[axis][r];
            scheme.first[axis][r] = (Real)grid->first[axis][r];
        }
        for (int side = 0; side < 2; side++) {
            scheme.plain[axis][side] = gw_wave_plain_end(grid, axis, side);
            scheme.free_sides[axis] |= gw_wave_is_free(grid, axis, side) << side;
            scheme.state_plane[axis][side] = gw_wave_slab_cell(grid, axis, side, 1, 0, 0) -
                                             gw_wave_slab_cell(grid, axis, side, 0, 0, 0);
        }
    }
    for (int r = -grid->reach; r <= grid->reach; r++)
        scheme.mirror[GW_WAVE_MIRROR_ZERO + r] = scheme.second[GW_X][abs(r)];
    return scheme;
}

/* Returns launch<Real, REACH>(...) for the grid's type and reach. */
#define GW_WAVE_DISPATCH_REACH(launch, Real, grid, ...)                                            \
    ((grid)->reach == 2   ? launch<Real, 2>(__VA_ARGS__)                                           \
     : (grid)->reach == 4 ? launch<Real, 4>(__VA_ARGS__)                                           \
     : (grid)->reach == 6 ? launch<Real, 6>(__VA_ARGS__)                                           \
     : (grid)->reach == 8 ? launch<Real, 8>(__VA_ARGS__)                                           \
                          : launch<Real, 10>(__VA_ARGS__))
#define GW_WAVE_DISPATCH(launch, grid, ...)                                                        \
    ((grid)->dtype == GW_FLOAT64 ? GW_WAVE_DISPATCH_REACH(launch, double, grid, __VA_ARGS__)       \
                                 : GW_WAVE_DISPATCH_REACH(launch, float, grid, __VA_ARGS__))

#define GW_FOR_LANES(T, i) _Pragma("unroll") for (int i = 0; i < T::LANES; i++)

/* A thread's first cell in the grid. */
struct gw_wave_at {
    int z, y, x;
    int shot;
    bool transposed; /* so that only pressure-free faces count as edges */
};

/* The same place. Hiding that from the compiler stops it from working out all that the edges need
 * ahead of the loop, in registers that every other cell has a better use for. */
GW_DEVICE gw_wave_at gw_wave_afresh(gw_wave_at at) {
    asm volatile("" : "+r"(at.z), "+r"(at.y), "+r"(at.x));
    return at;
}

/* Products that the compiler does not fuse with a later sum. */
GW_DEVICE float gw_product(float a, float b) {
    return __fmul_rn(a, b);
}

GW_DEVICE double gw_product(double a, double b) {
    return __dmul_rn(a, b);
}

template <typename Real>
GW_DEVICE gw_vector<Real> gw_vector_at(const Real *at) {
    return *(const gw_vector<Real> *)at;
}

/* ---- Layers and pressure-free faces: each adds its part to a sum of plain differences ---- */

/* A bit for each side of the axis whose edge the `count` cells from i meet. */
template <typename Real>
GW_DEVICE unsigned gw_wave_edges(const gw_wave_scheme<Real> &scheme, int axis, int i, int count) {
    return (i < scheme.plain[axis][0]) | (i + count > scheme.plain[axis][1]) << 1;
}

/* Those of them that count for a thread's cells. */
template <typename Real>
GW_DEVICE unsigned gw_wave_edges_at(const gw_wave_scheme<Real> &scheme, bool transposed, int axis,
                                    int i, int count) {
    return gw_wave_edges(scheme, axis, i, count) & (transposed ? scheme.free_sides[axis] : ~0U);
}

/* A thread's share of a slab. Along z and y, a profile is the same for all its cells. */
template <typename Real>
struct gw_wave_recalled {
    gw_vector<Real> *state, psi, chi, zeta, profile[GW_WAVE_PROFILES];
    int apart;
};

template <int AXIS>
GW_DEVICE int gw_wave_along(gw_wave_at at) {
    return AXIS == GW_Z ? at.z : AXIS == GW_Y ? at.y : at.x;
}

template <typename T, int AXIS, typename Real>
GW_DEVICE void gw_wave_load_profile(const gw_wave_grid &grid, int side, gw_wave_at at,
                                    gw_vector<Real> *profile) {
    const gw_wave_slab &slab = grid.slab[AXIS][side];
    const int depth = gw_wave_along<AXIS>(at) - slab.first + at.shot * (int)grid.profiles_apart;
#pragma unroll
    for (int k = 0; k < GW_WAVE_PROFILES; k++) {
        const Real *values = (const Real *)slab.profile + (k * slab.size + depth);
        if (AXIS == GW_X)
            profile[k] = gw_vector_at(values);
        else
            GW_FOR_LANES(T, i) profile[k].at[i] = *values;
    }
}

template <int AXIS, typename Real>
GW_DEVICE Real *gw_wave_state_at(const gw_wave_grid &grid, int side, gw_wave_at at) {
    return (Real *)grid.slab[AXIS][side].state + at.shot * grid.apart[GW_WAVE_STATE] +
           gw_wave_slab_cell(&grid, AXIS, side, at.z, at.y, at.x);
}

/* Without the profiles. */
template <typename Real>
GW_DEVICE gw_wave_recalled<Real> gw_wave_memories(gw_vector<Real> *state, int apart) {
    gw_wave_recalled<Real> memory;
    memory.state = state;
    memory.apart = apart;
    memory.psi = state[GW_WAVE_PSI * apart];
    memory.chi = state[GW_WAVE_CHI * apart];
    memory.zeta = state[GW_WAVE_ZETA * apart];
    return memory;
}

template <typename Real>
GW_DEVICE void gw_wave_memorise(const gw_wave_recalled<Real> &memory) {
    memory.state[GW_WAVE_PSI * memory.apart] = memory.psi;
    memory.state[GW_WAVE_CHI * memory.apart] = memory.chi;
    memory.state[GW_WAVE_ZETA * memory.apart] = memory.zeta;
}

/* The state is needed at once, so each read brings that of the next plane into the L2 cache. */
template <typename T, int AXIS, typename Real>
GW_DEVICE gw_wave_recalled<Real> gw_wave_recall(const gw_wave_scheme<Real> &scheme, int side,
                                                gw_wave_at at) {
    Real *state = gw_wave_state_at<AXIS, Real>(scheme.grid, side, at);
    gw_wave_recalled<Real> memory =
        gw_wave_memories((gw_vector<Real> *)state,
                         (unsigned)gw_wave_slab_width(&scheme.grid, AXIS, side) / T::LANES);
    gw_wave_load_profile<T, AXIS>(scheme.grid, side, at, memory.profile);
#pragma unroll
    for (int k = 0; k < GW_WAVE_MEMORIES && T::AXES == 3; k++)
        gw_prefetch((gw_vector<Real> *)(state + scheme.state_plane[AXIS][side]) + k * memory.apart);
    return memory;
}

/* The recursion in backend.h. */
template <typename T, typename Real>
GW_DEVICE void gw_wave_absorb(gw_wave_recalled<Real> memory, const gw_vector<Real> &d1,
                              const gw_vector<Real> d2, gw_vector<Real> &sum) {
    const gw_vector<Real> *profile = memory.profile;
    GW_FOR_LANES(T, i) {
        Real &psi = memory.psi.at[i], &chi = memory.chi.at[i], &zeta = memory.zeta.at[i];
        const Real a = profile[GW_WAVE_A].at[i], b = profile[GW_WAVE_B].at[i];
        const Real fresh = fma(b, d2.at[i], gw_product(profile[GW_WAVE_B_SLOPE].at[i], d1.at[i]));
        chi = fma(a, chi, fma(profile[GW_WAVE_A_SLOPE].at[i], psi, fresh));
        psi = fma(a, psi, gw_product(b, d1.at[i]));
        zeta = fma(a, zeta, gw_product(b, d2.at[i] + chi));
        sum.at[i] += chi + zeta;
    }
    gw_wave_memorise(memory);
}

/* The node j inside a pressure-free face has its image j outside, at distance d + j from a cell d
 * inside. */
template <typename T, int SIDE, typename Real>
GW_DEVICE void gw_wave_subtract_images(const gw_wave_scheme<Real> &scheme, int x, const Real *own,
                                       gw_vector<Real> &sum) {
    const int to_face = (SIDE ? scheme.grid.size[GW_X] - 1 : 0) - x, inward = SIDE ? -1 : 1;
    const Real *weight = scheme.mirror + (GW_WAVE_MIRROR_ZERO - to_face);
#pragma unroll
    for (int j = 1; j < T::RADIUS; j++)
        GW_FOR_LANES(T, i)
    sum.at[i] = fma(-weight[i + inward * j], own[to_face + inward * j], sum.at[i]);
}

/* The second derivative along x. `own` points at the thread's cells, which `value` holds. */
template <typename T, typename Real>
GW_DEVICE gw_patch<T> gw_wave_along_row(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                        unsigned edges, const Real *own, const gw_patch<T> &value) {
    gw_patch<T> d2;
    GW_FOR_LANES(T, i) d2.row[0].at[i] = gw_product(scheme.second[GW_X][0], value.row[0].at[i]);
    gw_star_x(scheme.second[GW_X], own, value, d2);
#pragma unroll 1
    for (; edges; edges &= edges - 1) {
        const int side = ~edges & 1;
        const gw_wave_at here = gw_wave_afresh(at);
        if (!at.transposed && scheme.grid.layer[GW_X][side]) {
            const gw_wave_recalled<Real> memory = gw_wave_recall<T, GW_X>(scheme, side, here);
            gw_patch<T> d1 = {};
            gw_star_x<-1>(scheme.first[GW_X], own, value, d1);
            gw_wave_absorb<T>(memory, d1.row[0], d2.row[0], d2.row[0]);
        } else if (side) {
            gw_wave_subtract_images<T, 1>(scheme, here.x, own, d2.row[0]);
        } else {
            gw_wave_subtract_images<T, 0>(scheme, here.x, own, d2.row[0]);
        }
    }
    return d2;
}

/* Along z or y, where neighbours lie `stride` apart around `own`. `d1` starts at 0. */
template <typename T, int AXIS, typename Real, typename Stride>
GW_DEVICE void gw_wave_differences(const gw_wave_scheme<Real> &scheme, const Real *own,
                                   Stride stride, const gw_vector<Real> &value, gw_vector<Real> &d1,
                                   gw_vector<Real> &d2) {
    const Real *first = scheme.first[AXIS], *second = scheme.second[AXIS];
    GW_FOR_LANES(T, i) d2.at[i] = gw_product(second[0], value.at[i]);
#pragma unroll 4
    for (int r = 1; r <= T::RADIUS; r++) {
        const gw_vector<Real> after = gw_vector_at(own + r * stride);
        const gw_vector<Real> before = gw_vector_at(own - r * stride);
        GW_FOR_LANES(T, i) {
            d1.at[i] = fma(first[r], after.at[i] - before.at[i], d1.at[i]);
            d2.at[i] = fma(second[r], after.at[i] + before.at[i], d2.at[i]);
        }
    }
}

/* The edges along z or y. */
template <typename T, int AXIS, typename Real, typename Stride>
GW_DEVICE void gw_wave_across_rows(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                   unsigned edges, const Real *own, Stride stride,
                                   const gw_vector<Real> &value, gw_vector<Real> &sum) {
    const Real *second = scheme.second[AXIS];
#pragma unroll 1
    for (; edges; edges &= edges - 1) {
        const int side = ~edges & 1;
        const gw_wave_at here = gw_wave_afresh(at);
        if (at.transposed || scheme.grid.layer[AXIS][side] == 0) {
            const int distance =
                gw_wave_from_face(&scheme.grid, AXIS, side, AXIS == GW_Z ? here.z : here.y);
#pragma unroll 1
            for (int r = distance + 1; distance > 0 && r <= T::RADIUS; r++) {
                const gw_vector<Real> image =
                    gw_vector_at(own + (r - 2 * distance) * (side ? -stride : stride));
                GW_FOR_LANES(T, i) sum.at[i] = fma(-second[r], image.at[i], sum.at[i]);
            }
            continue;
        }
        const gw_wave_recalled<Real> memory = gw_wave_recall<T, AXIS>(scheme, side, here);
        gw_vector<Real> d1 = {}, d2;
        gw_wave_differences<T, AXIS>(scheme, own, stride, value, d1, d2);
        gw_wave_absorb<T>(memory, d1, d2, sum);
    }
}

template <typename T, typename Real>
GW_DEVICE void gw_wave_add(Real weight, const gw_vector<Real> &cells, gw_vector<Real> &sum) {
    GW_FOR_LANES(T, i) sum.at[i] = fma(weight, cells.at[i], sum.at[i]);
}

template <typename T, typename Real>
GW_DEVICE void gw_wave_add_product(const gw_vector<Real> &a, const gw_vector<Real> &b,
                                   gw_vector<Real> &sum) {
    GW_FOR_LANES(T, i) sum.at[i] = fma(a.at[i], b.at[i], sum.at[i]);
}

/* The part of the Laplacian that lies in the cells' own plane. */
template <typename T, typename Real, typename Stride>
GW_DEVICE gw_patch<T> gw_wave_in_plane(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                       unsigned x_edges, unsigned y_edges, bool has_y,
                                       const Real *own, Stride pitch, const gw_patch<T> &value) {
    gw_patch<T> sum = gw_wave_along_row(scheme, at, x_edges, own, value);
    if (has_y) {
#pragma unroll
        for (int r = -T::RADIUS; r <= T::RADIUS; r++)
            gw_wave_add<T>(scheme.second[GW_Y][r < 0 ? -r : r],
                           r == 0 ? value.row[0] : gw_vector_at(own + r * pitch), sum.row[0]);
        gw_wave_across_rows<T, GW_Y>(scheme, at, y_edges, own, pitch, value.row[0], sum.row[0]);
    }
    gw_wave_add<T>(scheme.second[GW_Z][0], value.row[0], sum.row[0]);
    return sum;
}

/* The whole Laplacian, with every neighbour read through the caches. The sum along z goes in a
 * march's order. Unless it loads them EARLY, the rows after the cells' own take no registers while
 * it waits for others. */
template <bool EARLY = true, typename T, typename Real>
GW_DEVICE gw_vector<Real> gw_wave_laplacian(const gw_wave_scheme<Real> &scheme, gw_wave_at at,
                                            const Real *own, const gw_patch<T> &value) {
    const gw_wave_grid &grid = scheme.grid;
    gw_vector<Real> sum = {};
#pragma unroll
    for (int r = T::RADIUS; r > 0; r--)
        gw_wave_add<T>(scheme.second[GW_Z][r], gw_vector_at(own - r * grid.plane), sum);
    gw_vector<Real> after[T::RADIUS];
#pragma unroll
    for (int r = 1; r <= T::RADIUS && EARLY; r++)
        after[r - 1] = gw_vector_at(own + r * grid.plane);
    const gw_patch<T> in_plane =
        gw_wave_in_plane(scheme, at, gw_wave_edges_at(scheme, at.transposed, GW_X, at.x, T::LANES),
                         gw_wave_edges_at(scheme, at.transposed, GW_Y, at.y, 1), grid.ndim == 3,
                         own, (int)grid.pitch, value);
    GW_FOR_LANES(T, i) sum.at[i] += in_plane.row[0].at[i];
#pragma unroll
    for (int r = 1; r <= T::RADIUS; r++)
        gw_wave_add<T>(scheme.second[GW_Z][r],
                       EARLY ? after[r - 1] : gw_vector_at(own + r * grid.plane), sum);
    gw_wave_across_rows<T, GW_Z>(scheme, at, gw_wave_edges_at(scheme, at.transposed, GW_Z, at.z, 1),
                                 own, grid.plane, value.row[0], sum);
    return sum;
}

/* The new pressure. `check` stays 0 while every value is finite. */
template <typename T, typename Real>
GW_DEVICE gw_vector<Real> gw_wave_leap(const gw_vector<Real> &value, gw_vector<Real> older,
                                       const gw_vector<Real> &factor,
                                       const gw_vector<Real> &laplacian, Real &check) {
    GW_FOR_LANES(T, i) {
        older.at[i] = fma(factor.at[i], laplacian.at[i], fma((Real)2, value.at[i], -older.at[i]));
        check = fma(older.at[i], (Real)0, check);
    }
    return older;
}

/* What the history keeps of a step. */
template <typename T, typename Real>
GW_DEVICE gw_vector<Real> gw_wave_change(const gw_vector<Real> &factor,
                                         const gw_vector<Real> &laplacian, gw_vector<Real> fed) {
    GW_FOR_LANES(T, i) fed.at[i] = fma(factor.at[i], laplacian.at[i], fed.at[i]);
    return fed;
}

#endif
