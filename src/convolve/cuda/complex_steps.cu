/* A thread takes one cell. Memory bounds it. */
#include "convolve/complex_steps.h"
#include "cuda/kernel.cuh"

enum {
    THREADS = 256
};

template <typename Real>
static __global__ void __launch_bounds__(THREADS) step_kernel(gw_complex_step step) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i >= step.count)
        return;
    /* Both parts of z are loaded before the first store, which might alias them. */
    Real *at = (Real *)step.z + 2 * i, z[2] = {0, 0};
    if (step.rule <= GW_SUBTRACT_TURNED) {
        z[0] = at[0];
        z[1] = at[1];
    }
    GW_COMPLEX_STEP(Real, step.rule, z, (const Real *)step.w + 2 * i);
    at[0] = z[0];
    at[1] = z[1];
}

gw_status gw_complex_step_cuda(gw_job *job, const gw_complex_step *step) {
    return gw_launch(job, "complex step",
                     step->dtype == GW_COMPLEX64 ? step_kernel<float> : step_kernel<double>,
                     (unsigned)gw_divide_up(step->count, THREADS), THREADS, 0, *step);
}
