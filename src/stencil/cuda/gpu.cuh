/* The parts of the stencil's GPU back end. */
#ifndef GW_STENCIL_CUDA_GPU_CUH
#define GW_STENCIL_CUDA_GPU_CUH

#include "cuda/headroom.h"
#include "stencil/backend.h"

#define GW_FLAT_STENCIL "flat stencil"
#define GW_MARCHING_STENCIL "marching stencil"

enum {
    GW_LEAST_MARCHED_RADIUS = 5 /* in 2D, from where a square tile's halo slows it */
};

static inline double gw_star_magnitude(const gw_star *star) {
    double sum = fabs(star->centre);
    for (int axis = 0; axis < 3; axis++)
        for (int r = 1; r <= star->radius && (star->axes == 3 || axis != GW_Y); r++)
            sum += 2 * fabs(star->along[axis][r]);
    return sum;
}

static inline int gw_star_exponent(const gw_star *star) {
    return gw_headroom_exponent(gw_star_magnitude(star));
}

template <typename Real>
static gw_headroom<Real> gw_star_headroom(const gw_star *star) {
    return gw_headroom<Real>::from(gw_star_exponent(star), gw_star_magnitude(star));
}

/* Single steps: in 2D tiles, and by marching for each type. */
typedef gw_status gw_stencil_step(const gw_job *job, const gw_star *star, const gw_stack *input,
                                  const gw_stack *output);
gw_stencil_step gw_stencil_flat, gw_stencil_step_f32, gw_stencil_step_f64;

#endif
