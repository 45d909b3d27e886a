/* The single-step kernels in float32. */
#include "stencil/cuda/step.cuh"

gw_status gw_stencil_step_f32(const gw_job *job, const gw_star *star, const gw_stack *input,
                              const gw_stack *output) {
    return gw_step<float>(job, star, input, output);
}
