/* Temporal blocking: several steps of a small stencil in one march, so that memory is crossed once
 * for all of them.
 *
 * Each step is a stage that keeps its last 2R planes of the thread's patch in registers, and hands
 * the plane it completes to the next stage. Neighbours along x come by shuffle, and those along y
 * through shared memory, written one plane early so that a single barrier serves every stage. Each
 * stage spoils R more cells around the tile, so tiles overlap. The first stage makes headroom
 * in the values, which serves all the others. */
#ifndef GW_STENCIL_CUDA_FUSED_CUH
#define GW_STENCIL_CUDA_FUSED_CUH

#include "stencil/cuda/step.cuh"

/* The first and last RADIUS rows of every thread's patch in one plane. */
template <typename T>
struct gw_edges {
    typename T::Vector first[T::RADIUS][T::THREADS], last[T::RADIUS][T::THREADS];
};

/* Beyond the ring: the writer's, then for each stage a set of edges to read and one to write. */
template <typename T>
static constexpr size_t gw_fused_bytes() {
    return gw_writer_bytes<T>() + (T::AXES == 3 ? 2 * T::STEPS * sizeof(gw_edges<T>) : 0);
}

template <typename T>
GW_DEVICE void gw_edges_write(gw_edges<T> &edges, const gw_patch<T> &patch) {
#pragma unroll
    for (int r = 0; r < T::RADIUS; r++) {
        edges.first[r][threadIdx.x] = patch.row[r];
        edges.last[r][threadIdx.x] = patch.row[T::ROWS - T::RADIUS + r];
    }
}

template <typename T>
GW_DEVICE void gw_fused_y(const typename T::Real *weight, const gw_edges<T> &edges,
                          const gw_patch<T> &centre, gw_patch<T> &sum) {
    constexpr int R = T::RADIUS;
    /* At the rim of the tile any value will do. */
    const int above = max((int)threadIdx.x - T::THREADS_X, (int)threadIdx.x % T::THREADS_X);
    const int below = threadIdx.x + (threadIdx.x + T::THREADS_X < T::THREADS ? T::THREADS_X : 0);
#pragma unroll
    for (int line = -R; line < T::ROWS + R; line++)
        gw_star_add_line(weight, line,
                         line < 0         ? edges.last[line + R][above]
                         : line < T::ROWS ? centre.row[line]
                                          : edges.first[line - T::ROWS][below],
                         sum);
}

template <typename T>
GW_DEVICE void gw_fused_x(const typename T::Real *weight, const gw_patch<T> &centre,
                          gw_patch<T> &sum) {
#pragma unroll
    for (int j = 0; j < T::ROWS; j++) {
        const typename T::Real *cells = centre.row[j].at;
#pragma unroll
        for (int column = -T::RADIUS; column < T::LANES + T::RADIUS; column++)
            gw_star_add_cell<T>(weight, column,
                                column < 0 ? __shfl_up_sync(~0U, cells[column + T::LANES], 1)
                                : column < T::LANES
                                    ? cells[column]
                                    : __shfl_down_sync(~0U, cells[column - T::LANES], 1),
                                sum.row[j]);
    }
}

/* The step of the plane RADIUS before `newest`, which is in the middle of `planes`. */
template <typename T>
GW_DEVICE gw_patch<T> gw_fused_star(const gw_star_weights<typename T::Real> &weights,
                                    const gw_delay<T, 2 * T::RADIUS> &planes,
                                    const gw_patch<T> &newest, const gw_edges<T> &edges) {
    constexpr int R = T::RADIUS;
    gw_patch<T> sum;
    GW_FOR_PATCH(T, j, i) {
        sum.row[j].at[i] = weights.centre * planes.held[R].row[j].at[i];
#pragma unroll
        for (int k = 0; k < 2 * R; k++)
            if (k != R)
                sum.row[j].at[i] += weights.along[GW_Z][abs(k - R)] * planes.held[k].row[j].at[i];
    }
    gw_fused_x(weights.along[GW_X], planes.held[R], sum);
    if constexpr (T::AXES == 3)
        gw_fused_y(weights.along[GW_Y], edges, planes.held[R], sum);
    GW_FOR_PATCH(T, j, i) { /* last, because it waits for the stage before */
        sum.row[j].at[i] += weights.along[GW_Z][R] * newest.row[j].at[i];
    }
    return sum;
}

/* Takes `steps` steps; the stages beyond them pass their planes on unchanged. */
template <typename T, int RESIDENT, int UNROLL = 1>
static __global__ void GW_BOUNDS(T::THREADS, RESIDENT)
    gw_fused_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_sweep<typename T::Real> sweep,
                    GW_PARAMETER gw_star_weights<typename T::Real> unscaled,
                    typename T::Real shrink, int steps) {
    constexpr int R = T::RADIUS;
    static_assert(R <= T::LANES && (T::AXES == 2 || R <= T::ROWS), "neighbours are one thread off");
    const gw_place place = gw_march_place<T>(march);
    const gw_interval live = gw_live_from(sweep.live, place, GW_Z);
    const unsigned frozen_cells = gw_frozen_cells<T>(sweep.live, place);
    gw_writer writer = gw_writer_start<T>(march, sweep.target, place, 0);
    gw_ring<T> ring = gw_ring_start<T>(march, sweep.source, place);
    gw_edges<T> *edges = (gw_edges<T> *)((char *)gw_ring_extra<T>(march) + gw_writer_bytes<T>());
    gw_delay<T, 2 * R> stages[T::STEPS] = {};
#pragma unroll UNROLL
    for (int z = -2 * T::REACH; z < place.size[GW_Z]; z++) {
        gw_patch<T> newest = gw_patch_read<T>(gw_ring_next(ring, march, sweep.source));
#pragma unroll
        for (int s = 0; s < T::STEPS; s++) {
            gw_patch<T> result = gw_fused_star(s == 0 ? sweep.weights : unscaled, stages[s], newest,
                                               edges[2 * s + (z & 1)]);
            const bool moves = s < steps && gw_interval_holds(live, z + T::REACH - (s + 1) * R);
            const unsigned frozen = moves ? frozen_cells : ~0U;
            if (frozen)
                gw_patch_select(frozen, stages[s].held[R], result, s == 0 ? shrink : 1);
            gw_delay_push(stages[s], newest);
            if constexpr (T::AXES == 3)
                gw_edges_write(edges[2 * s + (~z & 1)], stages[s].held[R]);
            newest = result;
        }
        if (z >= 0) {
            gw_patch_restore(sweep.headroom, newest);
            gw_writer_store(writer, sweep.target, 0, newest);
            writer.at += sweep.target.stack.stride[GW_Z];
        }
    }
}

#endif
