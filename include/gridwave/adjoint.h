/* The transposes of sampling, warps and resizing: the gradients of <f(input, operand), cotangent>
 * in the input, and in the coordinates, matrices or offsets. gridwave/stencil.h has the stencil's.
 *
 * They are those of the sums that gridwave/sample.h forms, under every filter and boundary rule.
 * Where a filter has a corner, as the linear one has at whole pixels, the slope is that on the side
 * of greater positions. The nearest filter has slope 0, and so has a position that is not finite.
 *
 * The arithmetic is float64 if gw_dtype_result() of the input's or the cotangent's type is, and
 * float32 otherwise. Complex data takes a complex cotangent, and gives the gradients of the real
 * part of the sum of f times its conjugate. */
#ifndef GRIDWAVE_ADJOINT_H
#define GRIDWAVE_ADJOINT_H

#include "gridwave/sample.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The arrays of one run, with any strides. A gradient has any floating-point type, or is NULL if it
 * is not wanted. It must not overlap another array. */
typedef struct gw_adjoint_arrays {
    size_t size;
    const gw_view *input;   /* read only for `operand_gradient`; otherwise its data may be NULL */
    const gw_view *operand; /* coordinates, matrices, offsets or coefficients; none for a resize */
    const gw_view *cotangent; /* in the shape of the operation's output */
    const gw_view *input_gradient;
    const gw_view *operand_gradient; /* summed over the layers that share an entry */
    /* On a GPU, repeat bit for bit, at some cost in speed and memory. The CPU always does. */
    bool deterministic;
} gw_adjoint_arrays;

GW_API gw_status gw_sample_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                                   const gw_sample_options *options, const gw_call *call);

/* A rotation is the warp by gw_rotation_matrix(). */
GW_API gw_status gw_warp_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                                 const gw_sample_options *options, const gw_call *call);
GW_API gw_status gw_shift_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                                  const gw_sample_options *options, const gw_call *call);
GW_API gw_status gw_resize_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                                   const gw_resize_options *options, const gw_call *call);

/* A plan holds shapes and a workspace, and each run brings its own values. The first run of each
 * kind allocates. After that, with every array on the GPU, a run only launches kernels; so does one
 * with a single matrix on the host. */
typedef struct gw_adjoint_plan gw_adjoint_plan;

/* For inputs of the shape, type and device of `like`. The other views give only their shapes. */
GW_API gw_status gw_sample_adjoint_plan_create(gw_context *context, const gw_view *like,
                                               const gw_view *coords_like,
                                               const gw_sample_options *options,
                                               gw_adjoint_plan **plan);
GW_API gw_status gw_warp_adjoint_plan_create(gw_context *context, const gw_view *like,
                                             const gw_view *matrix_like, const gw_view *output_like,
                                             const gw_sample_options *options,
                                             gw_adjoint_plan **plan);
GW_API gw_status gw_shift_adjoint_plan_create(gw_context *context, const gw_view *like,
                                              const gw_view *offsets_like,
                                              const gw_sample_options *options,
                                              gw_adjoint_plan **plan);
GW_API gw_status gw_resize_adjoint_plan_create(gw_context *context, const gw_view *like,
                                               const gw_view *output_like,
                                               const gw_resize_options *options,
                                               gw_adjoint_plan **plan);

GW_API gw_status gw_adjoint_plan_run(gw_adjoint_plan *plan, const gw_adjoint_arrays *arrays,
                                     const gw_call *call);
GW_API void gw_adjoint_plan_destroy(gw_adjoint_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_adjoint_plan_workspace_bytes(const gw_adjoint_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
