#include "base/view.h"

#include "base/types.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gw_view gw_view_dense(const void *data, gw_dtype dtype, int ndim, const int64_t *shape) {
    gw_view view = {
        .data = (void *)data, .dtype = dtype, .device = {GW_DEVICE_CPU, 0}, .ndim = ndim};
    if (ndim > GW_MAX_AXES || (ndim > 0 && !shape)) {
        view.ndim = ndim > GW_MAX_AXES ? ndim : -1; /* refused when the view is used */
        return view;
    }
    uint64_t stride = gw_dtype_size(dtype); /* unsigned, so that an absurd shape only wraps */
    for (int axis = ndim - 1; axis >= 0; axis--) {
        view.shape[axis] = shape[axis];
        view.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)gw_max(shape[axis], 1);
    }
    return view;
}

int64_t gw_view_count(const gw_view *view) {
    int64_t count = 1;
    for (int axis = 0; axis < view->ndim; axis++)
        count *= view->shape[axis];
    return count;
}

bool gw_view_is_dense(const gw_view *view) {
    int64_t stride = gw_element_size(view->dtype);
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->shape[axis] > 1 && view->strides[axis] != stride)
            return false;
        stride *= view->shape[axis];
    }
    return true;
}

bool gw_view_is_aligned(const gw_view *view) {
    uint64_t bits = (uintptr_t)view->data;
    for (int axis = 0; axis < view->ndim; axis++)
        bits |= view->shape[axis] > 1 ? (uint64_t)view->strides[axis] : 0;
    return (bits & (gw_dtype_size(gw_dtype_part(view->dtype)) - 1)) == 0;
}

gw_span gw_view_span(const gw_view *view) {
    gw_span span = {0, gw_element_size(view->dtype)};
    for (int axis = 0; axis < view->ndim; axis++) {
        const int64_t reach = (view->shape[axis] - 1) * view->strides[axis];
        span.start += gw_min(reach, 0);
        span.bytes += llabs(reach);
    }
    return span;
}

gw_text gw_shape_text(int ndim, const int64_t *shape) {
    gw_text out = {"("};
    int used = 1;
    for (int axis = 0; axis < ndim; axis++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%lld", axis ? ", " : "",
                         (long long)shape[axis]);
    out.text[used] = ')';
    return out;
}

static gw_status check_known(const char *name, gw_dtype dtype) {
    if (!gw_dtype_is_known(dtype))
        return GW_FAIL(GW_ERROR_TYPE,
                       "%s has dtype %d; use a gw_dtype from GW_BOOL to GW_COMPLEX128", name,
                       (int)dtype);
    return GW_OK;
}

gw_status gw_dtype_check_output(const char *name, gw_dtype dtype, gw_dtype source) {
    GW_TRY(check_known(name, dtype));
    if (gw_dtype_is_complex(source) && !gw_dtype_is_complex(dtype))
        return GW_FAIL(GW_ERROR_TYPE,
                       "%s is %s, which cannot hold complex numbers; use complex64 or complex128",
                       name, gw_dtype_name(dtype));
    return GW_OK;
}

gw_status gw_dtype_check_real(const char *name, gw_dtype dtype) {
    GW_TRY(check_known(name, dtype));
    if (gw_dtype_is_complex(dtype))
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; use real numbers here, not complex numbers", name,
                       gw_dtype_name(dtype));
    return GW_OK;
}

gw_status gw_data_check_form(const char *name, const gw_view *view) {
    if (!view)
        return GW_FAIL(GW_ERROR_VALUE, "%s must not be NULL", name);
    if (view->ndim < 0 || view->ndim > GW_MAX_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "%s has %d axes; the most is %d", name, view->ndim,
                       GW_MAX_AXES);
    GW_TRY(check_known(name, view->dtype));
    if (view->device.kind != GW_DEVICE_CPU && view->device.kind != GW_DEVICE_CUDA)
        return GW_FAIL(GW_ERROR_VALUE, "%s has device kind %d; use GW_DEVICE_CPU or GW_DEVICE_CUDA",
                       name, (int)view->device.kind);
    int64_t bytes = gw_element_size(view->dtype);
    for (int axis = 0; axis < view->ndim; axis++) {
        if (view->shape[axis] < 0)
            return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s; no side may be negative", name,
                           gw_shape_text(view->ndim, view->shape).text);
        if (gw_size_product(bytes, gw_max(view->shape[axis], 1), &bytes) != GW_OK)
            return GW_FAIL(GW_ERROR_MEMORY, "%s has shape %s, which is beyond any memory", name,
                           gw_shape_text(view->ndim, view->shape).text);
    }
    return GW_OK;
}

gw_status gw_view_check_form(const char *name, const gw_view *view) {
    GW_TRY(gw_data_check_form(name, view));
    return gw_dtype_check_real(name, view->dtype);
}

gw_status gw_data_check(const char *name, const gw_view *view) {
    const int64_t most_reach = (int64_t)1 << 59; /* so that all the axes add up within 64 bits */
    GW_TRY(gw_data_check_form(name, view));
    if (gw_view_count(view) == 0)
        return GW_OK;
    if (!view->data)
        return GW_FAIL(GW_ERROR_VALUE, "%s has elements but its data is NULL", name);
    for (int axis = 0; axis < view->ndim; axis++) {
        int64_t reach;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach) ||
            reach > most_reach || reach < -most_reach)
            return GW_FAIL(GW_ERROR_VALUE, "%s has strides %s, which reach beyond any memory", name,
                           gw_shape_text(view->ndim, view->strides).text);
    }
    if (view->device.kind == GW_DEVICE_CUDA && !gw_view_is_aligned(view))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is on a GPU, so its address and strides must be multiples of %d bytes",
                       name, gw_element_size(gw_dtype_part(view->dtype)));
    return GW_OK;
}

gw_status gw_view_check(const char *name, const gw_view *view) {
    GW_TRY(gw_data_check(name, view));
    return gw_dtype_check_real(name, view->dtype);
}

gw_status gw_view_check_shape(const char *name, const gw_view *view, int ndim,
                              const int64_t *shape) {
    if (view->ndim != ndim || memcmp(view->shape, shape, ndim * sizeof *shape) != 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s; it must be %s", name,
                       gw_shape_text(view->ndim, view->shape).text,
                       gw_shape_text(ndim, shape).text);
    return GW_OK;
}

gw_status gw_view_check_like(const char *name, const gw_view *view, const gw_view *like) {
    GW_TRY(gw_data_check(name, view));
    GW_TRY(gw_view_check_shape(name, view, like->ndim, like->shape));
    if (view->dtype != like->dtype)
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; the plan is for %s", name,
                       gw_dtype_name(view->dtype), gw_dtype_name(like->dtype));
    if (!gw_device_equal(view->device, like->device))
        return GW_FAIL(GW_ERROR_VALUE, "%s is not on the device that the plan is for", name);
    return GW_OK;
}

gw_status gw_data_check_output(const char *name, const gw_view *output, gw_dtype source, int ndim,
                               const int64_t *shape) {
    GW_TRY(gw_data_check(name, output));
    GW_TRY(gw_dtype_check_output(name, output->dtype, source));
    GW_TRY(gw_view_check_shape(name, output, ndim, shape));
    for (int axis = 0; axis < ndim; axis++)
        if (output->strides[axis] == 0 && shape[axis] > 1 && gw_view_count(output) > 0)
            return GW_FAIL(GW_ERROR_VALUE, "%s has stride 0 on axis %d; it must not be broadcast",
                           name, axis);
    return GW_OK;
}

gw_status gw_view_check_output(const char *name, const gw_view *output, int ndim,
                               const int64_t *shape) {
    GW_TRY(gw_data_check_output(name, output, GW_DTYPE_DEFAULT, ndim, shape));
    return gw_dtype_check_real(name, output->dtype);
}

/* The bytes a view touches, modulo `period`: the axes that step by whole periods drop out. */
static gw_span span_within(const gw_view *view, int64_t period) {
    gw_view rest = *view;
    for (int axis = 0; axis < view->ndim; axis++)
        if (view->strides[axis] % period == 0)
            rest.shape[axis] = 1;
    gw_span span = gw_view_span(&rest);
    span.start = (int64_t)(((uintptr_t)view->data + span.start) % (uint64_t)period);
    return span;
}

/* Whether the views take turns along some stride: two halves of each row, or two channels. */
static bool interleaved(const gw_view *a, const gw_view *b) {
    for (int axis = 0; axis < a->ndim; axis++) {
        const int64_t period = a->shape[axis] > 1 ? llabs(a->strides[axis]) : 0;
        if (period == 0)
            continue;
        const gw_span first = span_within(a, period), second = span_within(b, period);
        const int64_t lead = (second.start - first.start + period) % period;
        if (first.bytes <= lead && lead + second.bytes <= period)
            return true;
    }
    return false;
}

gw_status gw_view_check_apart(const char *name, const gw_view *output, const gw_view *input) {
    if (!gw_device_equal(output->device, input->device) || gw_view_count(output) == 0 ||
        gw_view_count(input) == 0)
        return GW_OK;
    const gw_span a = gw_view_span(output), b = gw_view_span(input);
    const uintptr_t a_start = (uintptr_t)output->data + a.start;
    const uintptr_t b_start = (uintptr_t)input->data + b.start;
    if (a_start + a.bytes <= b_start || b_start + b.bytes <= a_start || interleaved(output, input))
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE, "%s overlaps an input; give it memory of its own", name);
}

gw_status gw_view_broadcast(const char *name, const gw_view *view, int ndim, const int64_t *shape,
                            gw_view *broadcast) {
    GW_TRY(gw_view_check(name, view));
    gw_view wide = *view;
    bool fits = view->ndim <= ndim;
    wide.ndim = ndim;
    for (int axis = 0; axis < ndim && fits; axis++) {
        const int own = axis - (ndim - view->ndim);
        const bool repeats = own < 0 || view->shape[own] == 1;
        fits = repeats || view->shape[own] == shape[axis];
        wide.shape[axis] = shape[axis];
        wide.strides[axis] = repeats ? 0 : view->strides[own];
    }
    if (!fits)
        return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s, which does not broadcast to %s", name,
                       gw_shape_text(view->ndim, view->shape).text,
                       gw_shape_text(ndim, shape).text);
    *broadcast = wide;
    return GW_OK;
}

gw_text gw_bytes_text(double bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    gw_text words;
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < GW_COUNT_OF(units); unit++)
        bytes /= 1024;
    (void)snprintf(words.text, sizeof words.text, "%.4g %s", bytes, units[unit]);
    return words;
}
