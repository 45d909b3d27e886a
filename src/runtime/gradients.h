/* What the operations that take gw_adjoint_arrays share. */
#ifndef GW_RUNTIME_GRADIENTS_H
#define GW_RUNTIME_GRADIENTS_H

#include "gridwave/adjoint.h"
#include "runtime/parts.h"

/* Copies a caller's struct, which must have an input, a cotangent, and an operand if that has a
 * name. */
gw_status gw_adjoint_arrays_read(const gw_adjoint_arrays *given, const char *operand,
                                 gw_adjoint_arrays *arrays);

/* Checks them for a plan whose inputs are like `like` and whose outputs have the shape of `output`.
 * The operand's shape is for the operation to check. */
gw_status gw_adjoint_arrays_check(const gw_adjoint_arrays *arrays, const char *operand,
                                  const gw_view *like, const gw_view *output);

/* Sets the gradients to 0, as they are for an empty cotangent. */
gw_status gw_adjoint_arrays_clear(gw_job *job, const gw_adjoint_arrays *arrays);

/* gw_stage_output() and gw_stage_finish() for a gradient, which has the layout of its array. It is
 * formed in C order, if gw_stage_reserve_reordered() has made room for that. */
gw_status gw_stage_gradient(gw_job *job, const gw_view *view, const gw_axes *axes,
                            gw_buffer *buffer, gw_view *staged);
gw_status gw_stage_finish_gradient(gw_job *job, const gw_view *staged, const gw_view *view);

/* The last part of an array that is taken one part at a time. */
static inline gw_part gw_last_part(const gw_view *view) {
    return gw_dtype_is_complex(view->dtype) ? GW_IMAGINARY_PART : GW_REAL_PART;
}

#endif
