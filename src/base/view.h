/* Checks on callers' arrays and axes. `name` is the argument's name in messages. */
#ifndef GW_BASE_VIEW_H
#define GW_BASE_VIEW_H

#include "base/status.h"

GW_BEGIN_C

/* Refuses what is not a real type. */
gw_status gw_dtype_check_real(const char *name, gw_dtype dtype);

/* Shape, type and device only: for the `like` of a plan, whose data may be NULL. */
gw_status gw_view_check_form(const char *name, const gw_view *view);
gw_status gw_view_check(const char *name, const gw_view *view);
gw_status gw_view_check_shape(const char *name, const gw_view *view, int ndim,
                              const int64_t *shape);

/* Valid, with the shape and type of `like` and on its device. The strides are free. */
gw_status gw_view_check_like(const char *name, const gw_view *view, const gw_view *like);

/* Valid, of this shape, and without broadcast axes. */
gw_status gw_view_check_output(const char *name, const gw_view *output, int ndim,
                               const int64_t *shape);

/* The checks above refuse complex views, unless `like` is one. These take them (runtime/parts.h),
 * but refuse a real output for results of a complex `source` type. */
gw_status gw_data_check_form(const char *name, const gw_view *view);
gw_status gw_data_check(const char *name, const gw_view *view);
gw_status gw_data_check_output(const char *name, const gw_view *output, gw_dtype source, int ndim,
                               const int64_t *shape);
gw_status gw_dtype_check_output(const char *name, gw_dtype dtype, gw_dtype source);

/* Refuses an output that shares bytes with an input. */
gw_status gw_view_check_apart(const char *name, const gw_view *output, const gw_view *input);

/* Repeats a view up to a shape by NumPy's broadcasting rule. */
gw_status gw_view_broadcast(const char *name, const gw_view *view, int ndim, const int64_t *shape,
                            gw_view *broadcast);

/* In C order with no gaps. */
bool gw_view_is_dense(const gw_view *view);

/* Every element starts at a multiple of its size, or a complex one of its part's. */
bool gw_view_is_aligned(const gw_view *view);

/* The bytes from a non-empty view's lowest element to the end of its highest. */
typedef struct gw_span {
    int64_t start; /* from `data`; negative with negative strides */
    int64_t bytes;
} gw_span;

gw_span gw_view_span(const gw_view *view);

static inline bool gw_device_equal(gw_device a, gw_device b) {
    return a.kind == b.kind && (a.kind != GW_DEVICE_CUDA || a.index == b.index);
}

/* Makes the indices non-negative and checks them. Without any, takes the last `usual` axes. */
gw_status gw_axes_resolve(const gw_axes *given, int ndim, int usual, gw_axes *axes);

GW_END_C

#endif
