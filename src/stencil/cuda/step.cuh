/* One step of the stencil on a GPU, by the march of march.cuh. Memory bounds it up to radius 6 or
 * so; beyond that, the multiply-adds and the reads of shared memory do. */
#ifndef GW_STENCIL_CUDA_STEP_CUH
#define GW_STENCIL_CUDA_STEP_CUH

#include "cuda/march.cuh"
#include "stencil/backend.h"
#include "stencil/cuda/writer.cuh"

/* What the stencil's kernels are given. */
template <typename Real>
struct gw_sweep {
    gw_ring_source source;
    gw_writer_target target;
    gw_star_weights<Real> weights;
    gw_live live[3];
};

template <typename Real>
static gw_sweep<Real> gw_sweep_from(const gw_star *star, const gw_stack *input,
                                    const gw_stack *output) {
    gw_sweep<Real> sweep;
    sweep.source = gw_ring_source_from(input, &star->border);
    sweep.target = gw_writer_target_from(output);
    sweep.weights.centre = (Real)star->centre;
    for (int axis = 0; axis < 3; axis++) {
        sweep.live[axis] = gw_star_live(star, axis, input->size[axis]);
        for (int r = 0; r <= GW_STENCIL_MAX_RADIUS; r++)
            sweep.weights.along[axis][r] = (Real)star->along[axis][r];
    }
    return sweep;
}

static inline gw_march gw_march_whole(const gw_stack *stack, int ahead) {
    gw_march march = {};
    for (int axis = 0; axis < 3; axis++)
        march.end[axis] = stack->size[axis];
    march.layers = stack->layers;
    march.ahead = ahead;
    return march;
}

/* The live cells of an axis, counted from a block's first. */
GW_DEVICE gw_range gw_live_from(const gw_live *live, const gw_place &place, int axis) {
    const int64_t far = 1 << 30;
    return {gw_keep((int)gw_clamp(live[axis].low - place.first[axis], -far, far)),
            gw_keep((int)gw_clamp(live[axis].high - place.first[axis], -far, far))};
}

/* A bit for each cell of the thread's patch that keeps its value in every plane. */
template <typename T>
GW_DEVICE unsigned gw_frozen_cells(const gw_live *live, const gw_place &place) {
    const gw_range rows = gw_live_from(live, place, GW_Y);
    const gw_range columns = gw_live_from(live, place, GW_X);
    unsigned frozen = 0;
    GW_FOR_PATCH(T, j, i) {
        if (!gw_range_holds(rows, place.y + j) || !gw_range_holds(columns, place.x + i))
            frozen |= 1U << (j * T::LANES + i);
    }
    return gw_keep(frozen);
}

template <typename T, int RESIDENT>
static __global__ void __launch_bounds__(T::THREADS, RESIDENT)
    gw_step_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_sweep<typename T::Real> sweep) {
    constexpr int R = T::RADIUS;
    const gw_place place = gw_march_place<T>(march);
    const gw_range planes = gw_live_from(sweep.live, place, GW_Z);
    const gw_range live = {max(planes.low, 0), min(planes.high, place.size[GW_Z])};
    const unsigned frozen = gw_frozen_cells<T>(sweep.live, place);
    const int64_t stride = sweep.target.stack.stride[GW_Z];
    gw_writer writer = gw_writer_start<T>(march, sweep.target, place, -2 * R);
    gw_ring<T> ring = gw_ring_start<T>(march, sweep.source, place);
    gw_pending<T> pending = {};
#pragma unroll 1
    for (int z = -2 * R; z < place.size[GW_Z]; z++, writer.at += stride) {
        const typename T::Real *plane = gw_ring_next(ring, march, sweep.source);
        if (writer.idle)
            continue;
        gw_patch<T> value = gw_patch_read<T>(plane), own = value;
        if (gw_range_holds(live, z + R))
            own = gw_star_plane(sweep.weights, plane, value);
        else if ((unsigned)(z + R) < place.size[GW_Z]) /* a plane of the fixed shell */
            gw_writer_store(writer, sweep.target, R * stride, value);
        if (frozen) { /* such a cell adds itself to its own sum, and nothing to the others */
            const unsigned cells = gw_fresh(frozen);
            GW_FOR_PATCH(T, j, i) {
                if (cells >> (j * T::LANES + i) & 1) {
                    own.row[j].at[i] = value.row[j].at[i];
                    value.row[j].at[i] = 0;
                }
            }
        }
        const gw_patch<T> result = gw_star_z(pending, sweep.weights.along[GW_Z], value, own);
        if (gw_range_holds(live, z))
            gw_writer_store(writer, sweep.target, 0, result);
    }
}

/* A 3D tile is 16 gw_cells wide, and a thread's two rows share their neighbours along y. The rest,
 * by radius, is the fastest measured of what the pending sums leave room for in the registers. In
 * 2D a block is one warp, so that narrow images waste few threads. */
constexpr struct {
    int threads_y, resident, ahead;
} GW_STEP_BLOCKS[GW_STENCIL_MAX_RADIUS] = {{16, 3, 1}, {16, 2, 1}, {16, 2, 1}, {8, 4, 1},
                                           {12, 2, 2}, {12, 2, 2}, {16, 1, 2}, {16, 1, 2},
                                           {16, 1, 2}, {16, 1, 2}};

template <typename Real, int AXES, int R>
static gw_status gw_step_launch(const gw_job *job, const gw_star *star, const gw_stack *input,
                                const gw_stack *output) {
    constexpr bool FLAT = AXES == 2;
    constexpr auto BLOCK = GW_STEP_BLOCKS[R - 1];
    constexpr int RESIDENT = !FLAT ? BLOCK.resident : R <= 4 ? 24 : 16;
    constexpr int AHEAD = FLAT ? GW_MARCH_MAX_AHEAD : BLOCK.ahead;
    typedef gw_tiling<Real, AXES, R, FLAT ? GW_WARP : 16, FLAT ? 1 : BLOCK.threads_y, FLAT ? 1 : 2,
                      0, 1, sizeof(Real) == sizeof(float)>
        T;
    static_assert(gw_ring_bytes<T>(1) + gw_writer_bytes<T>() <= GW_PLAIN_SHARED_BYTES,
                  "every GPU must have room");
    return gw_march_launch<T>(job, "stencil", gw_step_kernel<T, RESIDENT>, RESIDENT,
                              gw_writer_bytes<T>(), gw_march_whole(input, AHEAD),
                              gw_sweep_from<Real>(star, input, output));
}

template <typename Real, int R = 1>
static gw_status gw_step(const gw_job *job, const gw_star *star, const gw_stack *input,
                         const gw_stack *output) {
    if constexpr (R < GW_STENCIL_MAX_RADIUS)
        if (star->radius > R)
            return gw_step<Real, R + 1>(job, star, input, output);
    return star->axes == 2 ? gw_step_launch<Real, 2, R>(job, star, input, output)
                           : gw_step_launch<Real, 3, R>(job, star, input, output);
}

#endif
