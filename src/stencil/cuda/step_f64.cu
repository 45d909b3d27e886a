/* The single-step kernels in float64. */
#include "stencil/cuda/step.cuh"

gw_status gw_stencil_step_f64(const gw_job *job, const gw_star *star, const gw_stack *input,
                              const gw_stack *output) {
    return gw_step<double>(job, star, input, output);
}
