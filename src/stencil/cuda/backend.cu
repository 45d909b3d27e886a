/* The stencil's GPU back end: chooses between single and fused steps. */
#include "stencil/cuda/fused.cuh"

static const char FUSED[] = "fused stencil";

/* Fused steps scale the values, not the weights, and so push this many bits of the faintest into
 * the subnormal range at most. */
static const int MOST_FUSED_EXPONENT = 8;

/* Calls `use` with the shape for fused steps at radius 1 or 2. A 3D tile
 * is as large as a multiprocessor's registers allow, and loses 4 cells at each side. */
template <typename Real, typename Use>
static auto with_shape(const gw_star *star, Use use) {
    constexpr int ACROSS = 64 * sizeof(Real) / GW_VECTOR_BYTES, DOWN = 256 / ACROSS;
    if (star->axes == 2)
        return star->radius == 1 ? use(gw_march_shape<Real, 2, 1, GW_WARP, 1, 1, 0, 8>())
                                 : use(gw_march_shape<Real, 2, 2, GW_WARP, 1, 1, 0, 4>());
    return star->radius == 1 ? use(gw_march_shape<Real, 3, 1, ACROSS, DOWN, 4, 0, 4>())
                             : use(gw_march_shape<Real, 3, 2, ACROSS, DOWN, 4, 0, 2>());
}

template <typename Use>
static auto with_fused_shape(const gw_star *star, Use use) {
    return star->real == GW_FLOAT32 ? with_shape<float>(star, use) : with_shape<double>(star, use);
}

/* Conversion on the way in is built into the single steps only. */
static bool reads(const gw_star *star, int steps, const gw_stack *input) {
    return steps == 1 || (input->dtype == star->real && !input->swapped);
}

static int most_steps(const gw_job *job, const gw_star *star) {
    if (star->radius > 2 || !gw_star_can_fuse(star) ||
        abs(gw_star_exponent(star)) > MOST_FUSED_EXPONENT || gw_probe_bars(job->probe, FUSED))
        return 1;
    return with_fused_shape(star, [&](auto shape) {
        typedef decltype(shape) T;
        return gw_ring_bytes<T>(1) + gw_fused_bytes<T>() <= job->gpu.shared_bytes ? T::STEPS : 1;
    });
}

static gw_status pass(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                      const gw_stack *output, gw_buffer *);

static bool takes_flat_tiles(const gw_job *job, const gw_star *star, const gw_stack *input) {
    return star->axes == 2 && (star->radius < GW_LEAST_MARCHED_RADIUS || star->real != GW_FLOAT32 ||
                               !gw_stack_has_plain_rows(input, GW_FLOAT32, 1) ||
                               gw_probe_bars(job->probe, GW_MARCHING_STENCIL));
}

/* A Fortran-order input and a C-order output both run within the planes across y. */
static gw_status pass_along_y(gw_job *job, const gw_star &star, int steps, gw_stack input,
                              gw_stack output) {
    gw_star turned = star;
    for (int axis = GW_Z; axis <= GW_Y; axis++) {
        turned.border.rule[axis] = star.border.rule[GW_Y - axis];
        memcpy(turned.along[axis], star.along[GW_Y - axis], sizeof star.along[axis]);
    }
    gw_stack_swap_axes(&input, GW_Z, GW_Y);
    gw_stack_swap_axes(&output, GW_Z, GW_Y);
    return pass(job, &turned, steps, &input, &output, NULL);
}

static gw_status pass(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                      const gw_stack *output, gw_buffer *) {
    if (star->axes == 3 && gw_stack_fast_axis(input) == GW_Z && gw_stack_fast_axis(output) != GW_Z)
        return pass_along_y(job, *star, steps, *input, *output);
    if (steps == 1)
        return (takes_flat_tiles(job, star, input) ? gw_stencil_flat
                : star->real == GW_FLOAT32         ? gw_stencil_step_f32
                                                   : gw_stencil_step_f64)(job, star, input, output);
    return with_fused_shape(star, [&](auto shape) {
        typedef decltype(shape) T;
        constexpr int RESIDENT = T::AXES == 2 ? 16 : 1;
        return gw_march_launch<T>(job, FUSED, gw_fused_kernel<T, RESIDENT>, RESIDENT,
                                  gw_fused_bytes<T>(), gw_march_whole(input, GW_MARCH_MAX_AHEAD),
                                  gw_sweep_from<typename T::Real>(star, input, output),
                                  gw_weights_from<typename T::Real>(star, 0),
                                  (typename T::Real)ldexp(1, -gw_star_exponent(star)), steps);
    });
}

/* Whole cache lines, where that adds little. */
static int64_t pitch(int64_t row_bytes) {
    const int line = 128;
    return gw_round_up(row_bytes, row_bytes >= 8 * line ? line : (int)GW_VECTOR_BYTES);
}

const gw_stencil_backend gw_stencil_cuda = {most_steps,      pass, gw_cuda_convert, reads,
                                            GW_VECTOR_BYTES, pitch};
