/* The stencil's GPU back end: chooses between single and fused steps. */
#include "stencil/cuda/fused.cuh"

/* Calls `use` with the tiling for fused steps at radius 1 or 2, and its resident blocks. A 3D tile
 * is as large as a multiprocessor's registers allow, and loses 4 cells at each side. */
template <typename Real, typename Use>
static auto with_tiling(const gw_star *star, Use use) {
    constexpr int ACROSS = 64 * sizeof(Real) / GW_CELLS_BYTES, DOWN = 256 / ACROSS;
    if (star->axes == 2)
        return star->radius == 1 ? use(gw_tiling<Real, 2, 1, GW_WARP, 1, 1, 0, 8>())
                                 : use(gw_tiling<Real, 2, 2, GW_WARP, 1, 1, 0, 4>());
    return star->radius == 1 ? use(gw_tiling<Real, 3, 1, ACROSS, DOWN, 4, 0, 4>())
                             : use(gw_tiling<Real, 3, 2, ACROSS, DOWN, 4, 0, 2>());
}

template <typename Use>
static auto with_fused_tiling(const gw_star *star, Use use) {
    return star->real == GW_FLOAT32 ? with_tiling<float>(star, use)
                                    : with_tiling<double>(star, use);
}

/* Conversion on the way in is built into the single steps only. */
static bool reads(const gw_star *star, int steps, gw_dtype dtype) {
    return dtype == star->real ||
           (star->real == GW_FLOAT32 && steps == 1 && (dtype == GW_UINT8 || dtype == GW_UINT16));
}

static int most_steps(const gw_job *job, const gw_star *star) {
    if (star->radius > 2 || !gw_star_can_fuse(star))
        return 1;
    return with_fused_tiling(star, [&](auto tiling) {
        typedef decltype(tiling) T;
        return gw_ring_bytes<T>(1) + gw_fused_bytes<T>() <= job->gpu.shared_bytes ? T::STEPS : 1;
    });
}

static gw_status pass(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                      const gw_stack *output, gw_buffer *) {
    if (steps == 1)
        return star->real == GW_FLOAT32 ? gw_stencil_step_f32(job, star, input, output)
                                        : gw_stencil_step_f64(job, star, input, output);
    return with_fused_tiling(star, [&](auto tiling) {
        typedef decltype(tiling) T;
        constexpr int RESIDENT = T::AXES == 2 ? 16 : 1;
        return gw_march_launch<T>(job, "fused stencil", gw_fused_kernel<T, RESIDENT>, RESIDENT,
                                  gw_fused_bytes<T>(), gw_march_whole(input, GW_MARCH_MAX_AHEAD),
                                  gw_sweep_from<typename T::Real>(star, input, output), steps);
    });
}

/* Whole cache lines, where that adds little. */
static int64_t pitch(int64_t row_bytes) {
    const int line = 128;
    return gw_round_up(row_bytes, row_bytes >= 8 * line ? line : (int)GW_CELLS_BYTES);
}

const gw_stencil_backend gw_stencil_cuda = {most_steps, pass,           gw_cuda_convert,
                                            reads,      GW_CELLS_BYTES, pitch};
