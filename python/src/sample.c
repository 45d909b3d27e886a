/* The binding of gridwave/sample.h and gridwave/texture.h. */
#include "sample.h"

#include <gridwave/texture.h>

#define PLAN_KIND(name)                                                                            \
    static void name##_destroy(void *plan) {                                                       \
        gw_##name##_plan_destroy(plan);                                                            \
    }                                                                                              \
    static size_t name##_bytes(const void *plan) {                                                 \
        return gw_##name##_plan_workspace_bytes(plan);                                             \
    }                                                                                              \
    static const gwpy_plan_kind name##_kind = {name##_destroy, name##_bytes};

PLAN_KIND(sample)
PLAN_KIND(warp)
PLAN_KIND(resize)

gw_filter gwpy_filter(gwpy_call *call) {
    gw_filter filter = GW_FILTER_DEFAULT;
    const char *name = gwpy_text(call, "filter");
    (void)GWPY_CHECK(call, gw_filter_parse(name, &filter));
    return filter;
}

static void read_fill(gwpy_call *call, gw_sample_options *options) {
    PyObject *given = gwpy_object(call);
    if (given && PyComplex_Check(given)) {
        options->fill = PyComplex_RealAsDouble(given);
        options->imaginary_fill = PyComplex_ImagAsDouble(given);
    } else if (given) {
        call->next--;
        options->fill = gwpy_double(call, "fill");
    }
}

gw_sample_options gwpy_sample_options(gwpy_call *call, int64_t dims) {
    gw_sample_options options = {.size = sizeof options};
    options.axes = gwpy_axes(call);
    options.filter = gwpy_filter(call);
    gwpy_boundary(call, dims == 1 || dims == 3 ? (int)dims : 2, options.boundary);
    read_fill(call, &options);
    if (gwpy_given(call)) {
        const char *mode = gwpy_text(call, "mode");
        (void)GWPY_CHECK(call, gw_sample_mode_parse(mode, &options.mode));
    }
    options.prefiltered = !gwpy_bool(call, "prefilter");
    return options;
}

gw_view gwpy_form(gwpy_call *call) {
    int64_t shape[GW_MAX_AXES];
    const int ndim = gwpy_given(call) ? gwpy_int64s(call, "shape", shape, GW_MAX_AXES) : 0;
    return gw_view_dense(NULL, GW_UINT8, ndim, shape);
}

static int64_t last_side(const gw_view *view) {
    return view && view->ndim > 0 ? view->shape[view->ndim - 1] : 0;
}

/* ---- Points ---- */

static PyObject *sample_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view *coords = gwpy_view(&call);
    const gw_sample_options options = {.size = sizeof options, .axes = gwpy_axes(&call)};
    int64_t shape[GW_MAX_AXES];
    int ndim;
    const bool known = GWPY_CHECK(&call, gw_sample_shape(like, coords, &options, &ndim, shape));
    return known ? gwpy_tuple(ndim, shape) : NULL;
}

static PyObject *sample_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view coords = gwpy_form(&call);
    const gw_sample_options options = gwpy_sample_options(&call, coords.shape[0]);
    gw_sample_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_sample_plan_create(call.context, like, &coords, &options, &plan));
    return gwpy_plan_new(&call, &sample_kind, plan, made);
}

static PyObject *sample_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_sample_plan *plan = gwpy_plan(&call, &sample_kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *coords = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_sample_plan_run(plan, input, coords, output, &call.how)));
}

/* ---- Warps ---- */

static PyObject *warp_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_axes axes = gwpy_axes(&call);
    const gw_view sizes = gwpy_form(&call);
    int64_t shape[GW_MAX_AXES];
    const bool known =
        GWPY_CHECK(&call, gw_warp_shape(like, &axes, sizes.ndim, sizes.shape, shape));
    return known ? gwpy_tuple(like->ndim, shape) : NULL;
}

static PyObject *warp_fit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view *matrix = gwpy_view(&call);
    const gw_axes axes = gwpy_axes(&call);
    const gw_view *fitted = gwpy_view(&call);
    int64_t sizes[GW_MAX_SPATIAL_AXES];
    const bool known = GWPY_RUN(
        &call, gw_warp_fit(call.context, like, matrix, &axes, sizes, fitted->data, &call.how));
    return known ? gwpy_tuple((int)last_side(matrix) - 1, sizes) : NULL;
}

/* A plan knows only the shape of its matrices or offsets, so one serves every value. */
static PyObject *warp_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view matrix = gwpy_form(&call), output = gwpy_form(&call);
    const gw_sample_options options = gwpy_sample_options(&call, last_side(&matrix) - 1);
    gw_warp_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_warp_plan_create(call.context, like, &matrix, &output, &options, &plan));
    return gwpy_plan_new(&call, &warp_kind, plan, made);
}

static PyObject *shift_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view offsets = gwpy_form(&call);
    const gw_sample_options options = gwpy_sample_options(&call, last_side(&offsets));
    gw_warp_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_shift_plan_create(call.context, like, &offsets, &options, &plan));
    return gwpy_plan_new(&call, &warp_kind, plan, made);
}

/* Reads the output and the mask, which are the last arguments. */
static PyObject *run_with(gwpy_call *call, gw_warp_plan *plan, const gw_view *input,
                          const gw_view *matrix) {
    const gw_view *output = gwpy_view(call);
    const gw_view *mask = gwpy_given(call) ? gwpy_view(call) : NULL;
    return gwpy_none(
        GWPY_RUN(call, gw_warp_plan_run_with(plan, input, matrix, output, mask, &call->how)));
}

static PyObject *warp_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_warp_plan *plan = gwpy_plan(&call, &warp_kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *matrix = gwpy_view(&call);
    return run_with(&call, plan, input, matrix);
}

static PyObject *cosine_and_sine(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const double degrees = gwpy_double(&call, "angle");
    double rows[2 * 3];
    const bool known = GWPY_CHECK(&call, gw_rotation_matrix(degrees, 1, 1, rows));
    return known ? Py_BuildValue("dd", rows[0], rows[1]) : NULL;
}

/* The size along the nth of two axes that a plan has accepted. */
static int64_t size_along(const gw_view *view, const gw_axes *axes, int nth) {
    const int axis = axes->count ? axes->index[nth] : nth - 2;
    return view->shape[axis < 0 ? axis + view->ndim : axis];
}

static PyObject *rotate_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_warp_plan *plan = gwpy_plan(&call, &warp_kind);
    const gw_view *input = gwpy_view(&call);
    const double degrees = gwpy_double(&call, "degrees");
    const gw_axes axes = gwpy_axes(&call);
    double rows[2 * 3];
    const gw_view matrix = gw_view_dense(rows, GW_FLOAT64, 2, (int64_t[]){2, 3});
    (void)GWPY_CHECK(&call, gw_rotation_matrix(degrees, size_along(input, &axes, 0),
                                               size_along(input, &axes, 1), rows));
    return run_with(&call, plan, input, &matrix);
}

/* ---- Any number of axes, and splines ---- */

static PyObject *sample_nd(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *input = gwpy_view(&call);
    const bool is_matrix = gwpy_bool(&call, "is_matrix");
    const gw_view *positions = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_sample_options options = gwpy_sample_options(&call, 1);
    return gwpy_none(
        GWPY_RUN(&call, (is_matrix ? gw_warp_nd : gw_sample_nd)(call.context, input, positions,
                                                                output, &options, &call.how)));
}

static PyObject *spline_taps(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_filter filter = gwpy_filter(&call);
    const gw_dtype dtype = gwpy_dtype(&call);
    double taps[GW_MAX_SPLINE_TAPS];
    int count;
    if (!GWPY_CHECK(&call, gw_spline_taps(filter, dtype, &count, taps)))
        return NULL;
    return PyBytes_FromStringAndSize((const char *)taps, count * (Py_ssize_t)sizeof *taps);
}

/* ---- Resizing ---- */

static PyObject *resize_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_resize_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_view output = gwpy_form(&call);
    options.axes = gwpy_axes(&call);
    options.filter = gwpy_filter(&call);
    gw_resize_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_resize_plan_create(call.context, like, &output, &options, &plan));
    return gwpy_plan_new(&call, &resize_kind, plan, made);
}

static PyObject *resize_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_resize_plan *plan = gwpy_plan(&call, &resize_kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_resize_plan_run(plan, input, output, &call.how)));
}

/* ---- Textures ---- */

static void texture_destroy(void *texture) {
    gw_texture_destroy(texture);
}

static const gwpy_plan_kind texture_kind = {texture_destroy, NULL};

static PyObject *texture_create(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_texture_options options = {.size = sizeof options};
    const gw_view *layers = gwpy_view(&call);
    options.filter = gwpy_filter(&call);
    gwpy_boundary(&call, 2, options.boundary);
    options.fill = gwpy_double(&call, "fill");
    options.normalized = gwpy_bool(&call, "normalized");
    const char *precision = gwpy_text(&call, "precision");
    gw_texture *texture = NULL;
    const bool made =
        GWPY_CHECK(&call, gw_precision_parse(precision, &options.precision)) &&
        GWPY_RUN(&call, gw_texture_create(call.context, layers, &options, &call.how, &texture));
    return gwpy_plan_new(&call, &texture_kind, texture, made);
}

static PyObject *texture_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_device device = gw_texture_device(gwpy_plan(&call, &texture_kind));
    return call.failed ? NULL : PyLong_FromLong(device.kind == GW_DEVICE_CUDA ? device.index : -1);
}

static PyObject *texture_replace(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_texture *texture = gwpy_plan(&call, &texture_kind);
    const int64_t layer = gwpy_int64(&call, "layer");
    const gw_view *values = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_texture_replace(texture, layer, values, &call.how)));
}

static gw_texture_scaling read_scaling(gwpy_call *call) {
    gw_texture_scaling scaling = {.size = sizeof scaling};
    scaling.gain = gwpy_given(call) ? gwpy_view(call) : NULL;
    scaling.offset = gwpy_given(call) ? gwpy_view(call) : NULL;
    return scaling;
}

static PyObject *texture_sample_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_texture *texture = gwpy_plan(&call, &texture_kind);
    const gw_view *coords = gwpy_view(&call);
    const gw_view *layer = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    int64_t shape[GW_MAX_AXES];
    int ndim;
    const bool known =
        GWPY_CHECK(&call, gw_texture_sample_shape(texture, coords, layer, &ndim, shape));
    return known ? gwpy_tuple(ndim, shape) : NULL;
}

static PyObject *texture_sample(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_texture *texture = gwpy_plan(&call, &texture_kind);
    const gw_view *coords = gwpy_view(&call);
    const gw_view *layer = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    const gw_view *output = gwpy_view(&call);
    const gw_texture_scaling scaling = read_scaling(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_texture_sample(texture, coords, layer, output, &scaling, &call.how)));
}

static PyObject *texture_warp(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_texture *texture = gwpy_plan(&call, &texture_kind);
    const gw_view *matrix = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_texture_scaling scaling = read_scaling(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_texture_warp(texture, matrix, output, &scaling, &call.how)));
}

#define METHOD(name)                                                                               \
    { #name, name, METH_VARARGS, NULL }

PyMethodDef gwpy_sample_methods[] = {
    METHOD(sample_shape),    METHOD(sample_plan),     METHOD(sample_run),
    METHOD(warp_shape),      METHOD(warp_plan),       METHOD(warp_fit),
    METHOD(shift_plan),      METHOD(warp_run),        METHOD(rotate_run),
    METHOD(resize_plan),     METHOD(resize_run),      METHOD(texture_create),
    METHOD(texture_gpu),     METHOD(texture_replace), METHOD(texture_sample_shape),
    METHOD(texture_sample),  METHOD(texture_warp),    METHOD(sample_nd),
    METHOD(cosine_and_sine), METHOD(spline_taps),     {0},
};
