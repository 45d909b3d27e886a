/* The parts of a kernel that marches a star stencil along z; the update is the caller's:
 *
 *     const gw_place place = gw_march_place<T>(march);
 *     gw_ring<T> ring = gw_ring_start<T>(march, source, place);
 *     gw_pending<T> pending = {};
 *     for (int z = -2 * T::RADIUS; z < place.size[GW_Z]; z++) {
 *         const Real *plane = gw_ring_next(ring, march, source);     plane z + RADIUS
 *         const gw_patch<T> value = gw_patch_read<T>(plane);
 *         const gw_patch<T> sum =                                    the star at plane z
 *             gw_star_z(pending, weights.along[GW_Z], value, gw_star_plane(weights, plane, value));
 *         if (z >= 0)
 *             update and store;
 *     }
 *
 * Each plane is read from shared memory once, on arrival, and added to the sums of the planes
 * around it, which wait in registers. So the ring needs no plane but the newest, and the queue of
 * sums moves along by way of the multiply-adds, without copies. */
#ifndef GW_CUDA_STAR_CUH
#define GW_CUDA_STAR_CUH

#include "cuda/ring.cuh"

enum {
    GW_STAR_MAX_RADIUS = 10
};

/* along[axis][r] weighs the neighbours at distance r >= 1. In 2D, along[GW_Y] is not read. */
template <typename Real>
struct gw_star_weights {
    Real centre;
    Real along[3][GW_STAR_MAX_RADIUS + 1];
};

template <typename T>
GW_DEVICE gw_patch<T> gw_patch_read(const typename T::Real *plane) {
    gw_patch<T> patch;
#pragma unroll
    for (int j = 0; j < T::ROWS; j++)
        patch.row[j] = *(const typename T::Vector *)(plane + j * T::PITCH);
    return patch;
}

/* Adds the cell in `column`, counted from the thread's first, to the sums of its neighbours along
 * x. With SIGN -1 it is subtracted from those after it, as in a first derivative. */
template <typename T, int SIGN = 1>
GW_DEVICE void gw_star_add_cell(const typename T::Real *weight, int column, typename T::Real cell,
                                typename T::Vector &sum) {
#pragma unroll
    for (int i = 0; i < T::LANES; i++) {
        const int r = column - i;
        if (r != 0 && r >= -T::RADIUS && r <= T::RADIUS)
            sum.at[i] += (r > 0 ? weight[r] : SIGN * weight[-r]) * cell;
    }
}

/* The same along y, for the cells in `line`. */
template <int SIGN = 1, typename T>
GW_DEVICE void gw_star_add_line(const typename T::Real *weight, int line,
                                const typename T::Vector cells, gw_patch<T> &sum) {
    GW_FOR_PATCH(T, j, i) {
        const int r = line - j;
        if (r != 0 && r >= -T::RADIUS && r <= T::RADIUS)
            sum.row[j].at[i] += (r > 0 ? weight[r] : SIGN * weight[-r]) * cells.at[i];
    }
}

/* Adds weight[r] times the neighbours at distance r along x to `sum`. `value` is the thread's own
 * patch of `plane`. */
template <int SIGN = 1, typename T>
GW_DEVICE void gw_star_x(const typename T::Real *weight, const typename T::Real *plane,
                         const gw_patch<T> &value, gw_patch<T> &sum) {
    constexpr int SIDE = T::HALO_X / T::LANES;
#pragma unroll
    for (int j = 0; j < T::ROWS; j++) {
#pragma unroll
        for (int k = -SIDE; k <= SIDE; k++) {
            const typename T::Vector cells =
                k == 0 ? value.row[j] : ((const typename T::Vector *)(plane + j * T::PITCH))[k];
#pragma unroll
            for (int i = 0; i < T::LANES; i++)
                gw_star_add_cell<T, SIGN>(weight, k * T::LANES + i, cells.at[i], sum.row[j]);
        }
    }
}

/* The same along y; nothing in 2D. */
template <int SIGN = 1, typename T>
GW_DEVICE void gw_star_y(const typename T::Real *weight, const typename T::Real *plane,
                         const gw_patch<T> &value, gw_patch<T> &sum) {
#pragma unroll
    for (int line = -T::HALO_Y; line < T::ROWS + T::HALO_Y; line++)
        gw_star_add_line<SIGN>(weight, line,
                               line >= 0 && line < T::ROWS
                                   ? value.row[line]
                                   : *(const typename T::Vector *)(plane + line * T::PITCH),
                               sum);
}

/* The part of the star that lies in one plane, centre included. */
template <typename T>
GW_DEVICE gw_patch<T> gw_star_plane(const gw_star_weights<typename T::Real> &weights,
                                    const typename T::Real *plane, const gw_patch<T> &value) {
    gw_patch<T> sum;
    GW_FOR_PATCH(T, j, i) {
        sum.row[j].at[i] = weights.centre * value.row[j].at[i];
    }
    gw_star_x(weights.along[GW_X], plane, value, sum);
    gw_star_y(weights.along[GW_Y], plane, value, sum);
    return sum;
}

/* The unfinished sums of the planes from RADIUS before the next to arrive. */
template <typename T>
struct gw_pending {
    gw_patch<T> sum[2 * T::RADIUS];
};

/* Takes in a plane: its `value` goes to the sums of the planes around it, and `own` to its own.
 * Returns the sum that this completes, RADIUS planes back. SIGN is as for gw_star_x(). */
template <int SIGN = 1, typename T>
GW_DEVICE gw_patch<T> gw_star_z(gw_pending<T> &pending, const typename T::Real *weight,
                                const gw_patch<T> &value, const gw_patch<T> &own) {
    constexpr int R = T::RADIUS;
    gw_patch<T> done;
    GW_FOR_PATCH(T, j, i) {
        const typename T::Real cell = value.row[j].at[i];
        done.row[j].at[i] = pending.sum[0].row[j].at[i] + weight[R] * cell;
#pragma unroll
        for (int k = 1; k < 2 * R; k++) {
            const typename T::Real so_far = pending.sum[k].row[j].at[i];
            pending.sum[k - 1].row[j].at[i] = k == R  ? so_far + own.row[j].at[i]
                                              : k < R ? so_far + weight[R - k] * cell
                                                      : so_far + SIGN * weight[k - R] * cell;
        }
        pending.sum[2 * R - 1].row[j].at[i] = SIGN * weight[R] * cell;
    }
    return done;
}

/* Holds patches back, for an update that needs the value beside its finished sum. */
template <typename T, int PLANES = T::RADIUS>
struct gw_delay {
    gw_patch<T> held[PLANES];
};

/* Returns the patch that was pushed PLANES calls ago. */
template <typename T, int PLANES>
GW_DEVICE gw_patch<T> gw_delay_push(gw_delay<T, PLANES> &delay, const gw_patch<T> &value) {
    const gw_patch<T> oldest = delay.held[0];
#pragma unroll
    for (int k = 1; k < PLANES; k++)
        delay.held[k - 1] = delay.held[k];
    delay.held[PLANES - 1] = value;
    return oldest;
}

#endif
