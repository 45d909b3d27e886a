/* One step of the stencil, by the march of star.cuh. Memory bounds it up to radius 6 or
 * so; beyond that, the multiply-adds and the reads of shared memory do. */
#ifndef GW_STENCIL_CUDA_STEP_CUH
#define GW_STENCIL_CUDA_STEP_CUH

#include "cuda/star.cuh"
#include "cuda/writer.cuh"
#include "stencil/cuda/gpu.cuh"

static_assert((int)GW_STENCIL_MAX_RADIUS <= GW_STAR_MAX_RADIUS, "the weights must fit");

/* What the stencil's kernels are given. */
template <typename Real>
struct gw_sweep {
    gw_ring_source source;
    gw_writer_target target;
    gw_star_weights<Real> weights;
    gw_headroom<Real> headroom;
    gw_live live[3];
};

/* Scaled by 2^-exponent. */
template <typename Real>
static gw_star_weights<Real> gw_weights_from(const gw_star *star, int exponent) {
    gw_star_weights<Real> weights = {(Real)ldexp(star->centre, -exponent), {}};
    for (int axis = 0; axis < 3; axis++)
        for (int r = 0; r <= GW_STENCIL_MAX_RADIUS; r++)
            weights.along[axis][r] = (Real)ldexp(star->along[axis][r], -exponent);
    return weights;
}

template <typename Real>
static gw_sweep<Real> gw_sweep_from(const gw_star *star, const gw_stack *input,
                                    const gw_stack *output) {
    gw_sweep<Real> sweep;
    sweep.headroom = gw_star_headroom<Real>(star);
    sweep.source = gw_ring_source_from<Real>(input, &star->border);
    sweep.target = gw_writer_target_from(output);
    sweep.weights = gw_weights_from<Real>(star, gw_star_exponent(star));
    for (int axis = 0; axis < 3; axis++)
        sweep.live[axis] = gw_star_live(star, axis, input->size[axis]);
    return sweep;
}

static inline gw_march gw_march_whole(const gw_stack *stack, int ahead) {
    gw_march march = {};
    for (int axis = 0; axis < 3; axis++)
        march.end[axis] = stack->size[axis];
    march.layers = stack->layers;
    march.colours = gw_stack_colours(stack);
    march.ahead = ahead;
    return march;
}

/* The live cells of an axis, counted from a block's first. */
GW_DEVICE gw_interval gw_live_from(const gw_live *live, const gw_place &place, int axis) {
    const int64_t far = 1 << 30;
    return {gw_keep((int)gw_clamp(live[axis].low - place.first[axis], -far, far)),
            gw_keep((int)gw_clamp(live[axis].high - place.first[axis], -far, far))};
}

/* A bit for each cell of the thread's patch that keeps its value in every plane. */
template <typename T>
GW_DEVICE unsigned gw_frozen_cells(const gw_live *live, const gw_place &place) {
    const gw_interval rows = gw_live_from(live, place, GW_Y);
    const gw_interval columns = gw_live_from(live, place, GW_X);
    unsigned frozen = 0;
    GW_FOR_PATCH(T, j, i) {
        if (!gw_interval_holds(rows, place.y + j) || !gw_interval_holds(columns, place.x + i))
            frozen |= 1U << (j * T::LANES + i);
    }
    return gw_keep(frozen);
}

template <typename T, typename Real>
GW_DEVICE void gw_patch_restore(const gw_headroom<Real> &headroom, gw_patch<T> &patch) {
    headroom.restore((Real(&)[T::ROWS * T::LANES]) patch);
}

/* Replaces the cells of `patch` whose bits are set. */
template <typename T>
GW_DEVICE void gw_patch_select(unsigned cells, const gw_patch<T> &from, gw_patch<T> &patch,
                               typename T::Real factor = 1) {
    GW_FOR_PATCH(T, j, i) {
        if (cells >> (j * T::LANES + i) & 1)
            patch.row[j].at[i] = factor * from.row[j].at[i];
    }
}

template <typename T, int RESIDENT>
static __global__ void GW_BOUNDS(T::THREADS, RESIDENT)
    gw_step_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_sweep<typename T::Real> sweep) {
    typedef typename T::Real Real;
    constexpr int R = T::RADIUS;
    const gw_place place = gw_march_place<T>(march);
    const gw_interval planes = gw_live_from(sweep.live, place, GW_Z);
    const gw_interval live = {max(planes.low, 0), min(planes.high, place.size[GW_Z])};
    const unsigned frozen = gw_frozen_cells<T>(sweep.live, place);
    const int64_t stride = sweep.target.stack.stride[GW_Z];
    gw_writer writer = gw_writer_start<T>(march, sweep.target, place, -2 * R);
    gw_ring<T> ring = gw_ring_start<T>(march, sweep.source, place);
    gw_pending<T> pending = {};
    /* Where arithmetic bounds it, the blocks on the fixed shell finish last. A scale for each cell
     * spares them a step. */
    constexpr bool KEEPS_SCALES = R >= 5 && T::AXES == 3;
    gw_patch<T> scales;
    GW_FOR_PATCH(T, j, i) {
        if (KEEPS_SCALES)
            scales.row[j].at[i] =
                gw_keep(frozen >> (j * T::LANES + i) & 1 ? 1 : sweep.headroom.scale);
    }
#pragma unroll 1
    for (int z = -2 * R; z < place.size[GW_Z]; z++, writer.at += stride) {
        const Real *plane = gw_ring_next(ring, march, sweep.source);
        if (writer.idle)
            continue;
        gw_patch<T> value = gw_patch_read<T>(plane), own = value;
        if (gw_interval_holds(live, z + R))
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
        const gw_patch<T> sum = gw_star_z(pending, sweep.weights.along[GW_Z], value, own);
        gw_patch<T> result;
        bool unusual = !KEEPS_SCALES && frozen;
        GW_FOR_PATCH(T, j, i) {
            const gw_headroom<Real> room = {
                KEEPS_SCALES ? scales.row[j].at[i] : sweep.headroom.scale, 0};
            result.row[j].at[i] = room.saturated(sum.row[j].at[i]);
            unusual |= fabs(sum.row[j].at[i]) > sweep.headroom.limit;
        }
        if (unusual) {
            const unsigned cells = gw_fresh(frozen);
            GW_FOR_PATCH(T, j, i) {
                result.row[j].at[i] = sweep.headroom.restore(sum.row[j].at[i]);
            }
            gw_patch_select(cells, sum, result);
        }
        if (gw_interval_holds(live, z))
            gw_writer_store(writer, sweep.target, 0, result);
    }
}

/* A tile is 16 vectors wide, and a thread's two rows share their neighbours along y. The rest,
 * by radius, is the fastest measured of what the pending sums leave room for in the registers. */
constexpr struct {
    int threads_y, resident, ahead;
} GW_STEP_BLOCKS[GW_STENCIL_MAX_RADIUS] = {{16, 3, 1}, {16, 2, 1}, {16, 2, 1}, {8, 4, 1},
                                           {12, 2, 2}, {12, 2, 2}, {16, 1, 2}, {16, 1, 2},
                                           {16, 1, 2}, {16, 1, 2}};

template <typename T, int RESIDENT>
static gw_status gw_step_launch(const gw_job *job, const gw_star *star, const gw_stack *input,
                                const gw_stack *output, int ahead) {
    static_assert(gw_ring_bytes<T>(1) + gw_writer_bytes<T>() <= GW_PLAIN_SHARED_BYTES,
                  "every GPU must have room");
    return gw_march_launch<T>(job, GW_MARCHING_STENCIL, gw_step_kernel<T, RESIDENT>, RESIDENT,
                              gw_writer_bytes<T>(), gw_march_whole(input, ahead),
                              gw_sweep_from<typename T::Real>(star, input, output));
}

/* In 2D, for float32 only, a block is one warp. */
template <typename Real, int R = 1>
static gw_status gw_step(const gw_job *job, const gw_star *star, const gw_stack *input,
                         const gw_stack *output) {
    if constexpr (R < GW_STENCIL_MAX_RADIUS)
        if (star->radius > R)
            return gw_step<Real, R + 1>(job, star, input, output);
    if constexpr (sizeof(Real) == sizeof(float) && R >= GW_LEAST_MARCHED_RADIUS)
        if (star->axes == 2)
            return gw_step_launch<gw_march_shape<Real, 2, R, GW_WARP, 1, 1>, 16>(
                job, star, input, output, GW_MARCH_MAX_AHEAD);
    constexpr auto BLOCK = GW_STEP_BLOCKS[R - 1];
    /* With few blocks to hide it, the mere branch round the decoding costs a tenth of the speed. */
    if constexpr (sizeof(Real) == sizeof(float) && R >= 4)
        if (gw_is_native<Real>(*input))
            return gw_step_launch<gw_march_shape<Real, 3, R, 16, BLOCK.threads_y, 2>,
                                  BLOCK.resident>(job, star, input, output, BLOCK.ahead);
    typedef gw_march_shape<Real, 3, R, 16, BLOCK.threads_y, 2, 0, 1, true> T;
    const int ahead = sizeof(Real) == sizeof(double) && R > 1 ? 2 : BLOCK.ahead; /* as measured */
    return gw_step_launch<T, BLOCK.resident>(job, star, input, output, ahead);
}

#endif
