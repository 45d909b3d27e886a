/* The parts of the stencil's GPU back end. */
#ifndef GW_STENCIL_CUDA_GPU_CUH
#define GW_STENCIL_CUDA_GPU_CUH

#include "cuda/headroom.h"
#include "stencil/backend.h"

static inline int gw_star_exponent(const gw_star *star) {
    double sum = fabs(star->centre);
    for (int axis = 0; axis < 3; axis++)
        for (int r = 1; r <= star->radius && (star->axes == 3 || axis != GW_Y); r++)
            sum += 2 * fabs(star->along[axis][r]);
    return gw_headroom_exponent(sum);
}

/* Single steps: in 2D, and in 3D for each type. */
typedef gw_status gw_stencil_step(const gw_job *job, const gw_star *star, const gw_stack *input,
                                  const gw_stack *output);
gw_stencil_step gw_stencil_flat, gw_stencil_step_f32, gw_stencil_step_f64;

#endif
