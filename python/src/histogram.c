/* The binding of gridwave/histogram.h. Views of edges and of statistics are dense float64 on the
 * host, with the lengths that the counts call for. */
#include "binding/binding.h"

#include <gridwave/histogram.h>

static void destroy(void *plan) {
    gw_histogram_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_histogram_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

static const gw_view *optional_view(gwpy_call *call) {
    return gwpy_given(call) ? gwpy_view(call) : NULL;
}

/* bins and range, each of which may be None. */
static gw_histogram_options read_even_bins(gwpy_call *call) {
    gw_histogram_options options = {.size = sizeof options};
    if (gwpy_given(call) && (options.bins = gwpy_int64(call, "bins")) == 0)
        gwpy_fail(call, PyExc_ValueError, "bins is 0; use 1 to %d", GW_MAX_BINS);
    options.has_range = gwpy_given(call);
    if (options.has_range && gwpy_doubles(call, "range", options.range, 2) != 2)
        gwpy_fail(call, PyExc_ValueError, "range is one number; give (low, high)");
    return options;
}

/* axes, bins, range and edges. */
static gw_histogram_options read_options(gwpy_call *call) {
    const gw_axes axes = gwpy_axes(call);
    gw_histogram_options options = read_even_bins(call);
    const gw_view *edges = optional_view(call);
    options.axes = axes;
    if (edges) {
        options.edges = edges->data;
        options.bins = gw_view_count(edges) - 1;
    }
    return options;
}

/* Returns the shape of the counts, and the range or None. */
static PyObject *histogram_resolve(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = optional_view(&call);
    gw_histogram_options options = read_options(&call);
    int64_t shape[GW_MAX_AXES];
    int ndim;
    if (!GWPY_RUN(&call, gw_histogram_resolve(call.context, input, mask, &options, &call.how)) ||
        !GWPY_CHECK(&call, gw_histogram_shape(input, &options, &ndim, shape)))
        return NULL;
    if (!options.has_range)
        return Py_BuildValue("NO", gwpy_tuple(ndim, shape), Py_None);
    return Py_BuildValue("N(dd)", gwpy_tuple(ndim, shape), options.range[0], options.range[1]);
}

static PyObject *histogram_edges(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_histogram_options options = read_even_bins(&call);
    const gw_view *edges = gwpy_view(&call);
    return gwpy_none(GWPY_CHECK(&call, gw_histogram_edges(&options, edges->data)));
}

static PyObject *histogram_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    gw_histogram_options options = read_options(&call);
    options.accumulate = gwpy_bool(&call, "accumulate");
    gw_histogram_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_histogram_plan_create(call.context, like, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *histogram_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_histogram_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = optional_view(&call);
    const gw_view *weights = optional_view(&call);
    const gw_view *counts = gwpy_view(&call);
    const gw_view *outside = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(
        &call, gw_histogram_plan_run(plan, input, mask, weights, counts, outside, &call.how)));
}

static PyObject *histogram_percentile(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *counts = gwpy_view(&call);
    const gw_view *outside = gwpy_view(&call);
    const gw_view *edges = gwpy_view(&call);
    const gw_dtype dtype = gwpy_dtype(&call);
    const gw_view *q = gwpy_view(&call);
    const gw_view *found = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(
        &call, gw_histogram_percentile(call.context, counts, outside, edges->data, dtype, q->data,
                                       gw_view_count(q), found->data, &call.how)));
}

static PyObject *histogram_otsu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *counts = gwpy_view(&call);
    const gw_view *edges = gwpy_view(&call);
    const gw_dtype dtype = gwpy_dtype(&call);
    const gw_view *found = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_histogram_otsu(call.context, counts, edges->data, dtype,
                                                       found->data, &call.how)));
}

static void destroy_contrast(void *plan) {
    gw_contrast_plan_destroy(plan);
}

static size_t contrast_bytes(const void *plan) {
    return gw_contrast_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind contrast_kind = {destroy_contrast, contrast_bytes};

static PyObject *contrast_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_contrast_kind which = (gw_contrast_kind)gwpy_int64(&call, "kind");
    const gw_contrast_options options = {.size = sizeof options, .axes = gwpy_axes(&call)};
    gw_contrast_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_contrast_plan_create(call.context, like, which, &options, &plan));
    return gwpy_plan_new(&call, &contrast_kind, plan, made);
}

static PyObject *contrast_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_contrast_plan *plan = gwpy_plan(&call, &contrast_kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = optional_view(&call);
    const double low = gwpy_double(&call, "low");
    const double high = gwpy_double(&call, "high");
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_contrast_plan_run(plan, input, mask, low, high, output, &call.how)));
}

static void destroy_clahe(void *plan) {
    gw_clahe_plan_destroy(plan);
}

static size_t clahe_bytes(const void *plan) {
    return gw_clahe_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind clahe_kind = {destroy_clahe, clahe_bytes};

/* A clip of 0 is no limit, as in OpenCV; to the library it would be the default. */
static PyObject *clahe_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_clahe_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    options.tile_count = gwpy_int64s(&call, "tiles", options.tiles, GW_MAX_SPATIAL_AXES);
    if ((options.clip = gwpy_double(&call, "clip")) == 0)
        options.clip = INFINITY;
    if (gwpy_given(&call) && (options.bins = gwpy_int64(&call, "bins")) == 0)
        gwpy_fail(&call, PyExc_ValueError, "bins is 0; use 1 or more");
    options.axes = gwpy_axes(&call);
    gw_clahe_plan *plan = NULL;
    const bool made = GWPY_RUN(&call, gw_clahe_plan_create(call.context, like, &options, &plan));
    return gwpy_plan_new(&call, &clahe_kind, plan, made);
}

static PyObject *clahe_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_clahe_plan *plan = gwpy_plan(&call, &clahe_kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = optional_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_clahe_plan_run(plan, input, mask, output, &call.how)));
}

PyMethodDef gwpy_histogram_methods[] = {
    {"histogram_resolve", histogram_resolve, METH_VARARGS, NULL},
    {"histogram_edges", histogram_edges, METH_VARARGS, NULL},
    {"histogram_plan", histogram_plan, METH_VARARGS, NULL},
    {"histogram_run", histogram_run, METH_VARARGS, NULL},
    {"histogram_percentile", histogram_percentile, METH_VARARGS, NULL},
    {"histogram_otsu", histogram_otsu, METH_VARARGS, NULL},
    {"contrast_plan", contrast_plan, METH_VARARGS, NULL},
    {"contrast_run", contrast_run, METH_VARARGS, NULL},
    {"clahe_plan", clahe_plan, METH_VARARGS, NULL},
    {"clahe_run", clahe_run, METH_VARARGS, NULL},
    {0}};
