/* Repeated star stencils in 2D and 3D. Each step computes
 *
 *     new = c[0] * u + sum over r = 1..R of c[r] * (the neighbours at distance r along each axis)
 *
 * Steps are taken in float64 if gw_dtype_result() of the input's or the output's type is float64,
 * else in float32. An output of another type is rounded once, at the end. Complex data needs a
 * complex output, and `fill` is a real number. */
#ifndef GRIDWAVE_STENCIL_H
#define GRIDWAVE_STENCIL_H

#include "gridwave/adjoint.h"
#include "gridwave/team.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GW_STENCIL_MAX_RADIUS 10
#define GW_STENCIL_MAX_STEPS 1000000000

typedef struct gw_stencil_options {
    size_t size;
    gw_axes axes; /* 2 or 3; default: the last 3, or both of an input with 2 */
    /* Default: GW_BOUNDARY_FIXED, under which the R cells at each end of the axis keep their
     * values. The other rules supply the cells outside afresh at each step. */
    gw_boundary boundary[GW_MAX_SPATIAL_AXES];
    double fill;    /* what lies outside under the constant rule */
    gw_dtype dtype; /* of a plan's outputs; default: gw_dtype_result() of its inputs' type */
    /* Shares the grid along the slowest of `axes`; copied. Only rank 0's output needs data. Each
     * run allocates its slab and waits. */
    const gw_team *team;
} gw_stencil_options;

/* `coefficients` holds c[0] to c[R], for R from 1 to GW_STENCIL_MAX_RADIUS: finite numbers of any
 * type, on any device. A table with one row for each axis gives each axis its own, and the c[0] of
 * its rows add up. `steps` may be 0. The output has the input's shape. */
GW_API gw_status gw_stencil(gw_context *context, const gw_view *input, const gw_view *coefficients,
                            int64_t steps, const gw_view *output, const gw_stencil_options *options,
                            const gw_call *call);

/* The gradients of <gw_stencil(input), cotangent> in the input and in the coefficients, which are
 * the operand. Complex data and the arrays are as for gridwave/adjoint.h, and results always repeat
 * bit for bit. The gradient in the coefficients keeps up to 64 states: as many as fit 256 MiB but
 * at least 6, within half of a memory budget. It recomputes the others. Refused for a team. */
GW_API gw_status gw_stencil_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                                    int64_t steps, const gw_stencil_options *options,
                                    const gw_call *call);

/* Keeps the coefficients, and up to two arrays of the input's shape for the steps between. */
typedef struct gw_stencil_plan gw_stencil_plan;

/* `like` has the shape, type and device of the inputs to come; its data may be NULL. Coefficients
 * on a GPU are read on the default stream. If they have a shape but no data, each run must bring
 * its own. */
GW_API gw_status gw_stencil_plan_create(gw_context *context, const gw_view *like,
                                        const gw_view *coefficients, int64_t steps,
                                        const gw_stencil_options *options, gw_stencil_plan **plan);
GW_API void gw_stencil_plan_destroy(gw_stencil_plan *plan);

/* The output may hold earlier steps while the run lasts. */
GW_API gw_status gw_stencil_plan_run(gw_stencil_plan *plan, const gw_view *input,
                                     const gw_view *output, const gw_call *call);

/* The same, with other coefficients of the plan's shape for this run. Those on the input's GPU are
 * not read back, so they are not checked, and each step is a pass of its own. The first such run
 * allocates. */
GW_API gw_status gw_stencil_plan_run_with(gw_stencil_plan *plan, const gw_view *input,
                                          const gw_view *coefficients, const gw_view *output,
                                          const gw_call *call);

/* gw_stencil_adjoint(), with coefficients as for gw_stencil_plan_run_with(). The first run of each
 * kind allocates. */
GW_API gw_status gw_stencil_plan_adjoint(gw_stencil_plan *plan, const gw_adjoint_arrays *arrays,
                                         const gw_call *call);

/* The device that computes, and the bytes that the plan now holds there. */
GW_API gw_device gw_stencil_plan_device(const gw_stencil_plan *plan);
GW_API size_t gw_stencil_plan_workspace_bytes(const gw_stencil_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
