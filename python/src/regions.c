/* The binding of gridwave/regions.h. */
#include "binding/binding.h"

#include <gridwave/regions.h>
#include <gridwave/support.h>

static void destroy(void *plan) {
    gw_regions_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_regions_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

static const gw_view *optional_view(gwpy_call *call) {
    return gwpy_given(call) ? gwpy_view(call) : NULL;
}

/* To the library a 0 means the default, so it is refused here. */
static void read_options(gwpy_call *call, const gw_view *like, gw_regions_options *options) {
    options->axes = gwpy_axes(call);
    options->connectivity = gwpy_int(call, "connectivity");
    if (options->connectivity == 0)
        gwpy_fail(call, PyExc_ValueError,
                  "connectivity is 0; it must be from 1 to the number of axes");
    const int given = gwpy_doubles(call, "spacing", options->spacing, GW_MAX_AXES);
    const int usual = like && like->ndim < GW_MAX_SPATIAL_AXES ? like->ndim : GW_MAX_SPATIAL_AXES;
    const int axes = options->axes.count ? options->axes.count : usual;
    if (given > 1 && given != axes)
        gwpy_fail(call, PyExc_ValueError,
                  "spacing has %d numbers; give one, or one for each of the %d axes", given, axes);
    for (int i = 0; i < given; i++)
        if (options->spacing[i] == 0)
            gwpy_fail(call, PyExc_ValueError, "spacing holds 0; each must be positive");
    options->structure = optional_view(call);
    options->fortran_order = gwpy_bool(call, "fortran_order");
    if (call->next < PyTuple_Size(call->arguments))
        options->from_corner = gwpy_bool(call, "from_corner");
}

static PyObject *regions_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    read_options(&call, like, &options);
    gw_regions_plan *plan = NULL;
    const bool made = GWPY_RUN(&call, gw_regions_plan_create(call.context, like, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *label_dtype(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *input = gwpy_view(&call);
    return input ? PyUnicode_FromString(gw_dtype_name(gw_label_dtype(input))) : NULL;
}

static PyObject *label(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *labels = gwpy_view(&call);
    int64_t count = 0;
    const bool done =
        GWPY_RUN(&call, gw_regions_plan_label(plan, input, labels, &count, &call.how));
    return done ? PyLong_FromLongLong(count) : NULL;
}

static PyObject *fill_holes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_regions_plan_fill_holes(plan, input, output, &call.how)));
}

static PyObject *distance(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_view *indices = optional_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_regions_plan_distance(plan, input, output, indices, &call.how)));
}

static PyObject *chamfer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_options options = {.size = sizeof options};
    const gw_view *input = gwpy_view(&call);
    options.structure = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_view *nearest = optional_view(&call);
    const bool last = gwpy_bool(&call, "last");
    return gwpy_none(GWPY_RUN(
        &call, gw_chamfer(call.context, input, output, nearest, last, &options, &call.how)));
}

static PyObject *watershed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_options options = {.size = sizeof options};
    const gw_view *input = gwpy_view(&call);
    const gw_view *markers = gwpy_view(&call);
    options.structure = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_watershed(call.context, input, markers, output, &options, &call.how)));
}

static PyObject *group(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *labels = gwpy_view(&call);
    const int64_t first = gwpy_int64(&call, "index");
    const gw_view *starts = gwpy_view(&call);
    const gw_view *cells = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_group(call.context, labels, first, starts, cells, &call.how)));
}

static PyObject *highest_label(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_regions_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *labels = gwpy_view(&call);
    int64_t highest = 0;
    const bool done =
        GWPY_RUN(&call, gw_regions_plan_highest_label(plan, labels, &highest, &call.how));
    return done ? PyLong_FromLongLong(highest) : NULL;
}

static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_measures measures = {.size = sizeof measures};
    gw_regions_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *labels = optional_view(&call);
    const gw_view *values = optional_view(&call);
    const int64_t count = gwpy_int64(&call, "count");
    measures.rows = (gw_rows)gwpy_int(&call, "rows");
    measures.first = gwpy_int64(&call, "index");
    const gw_view **results[] = {&measures.cells,  &measures.centroid,      &measures.box,
                                 &measures.sum,    &measures.mean,          &measures.variance,
                                 &measures.min,    &measures.max,           &measures.min_at,
                                 &measures.max_at, &measures.centre_of_mass};
    for (int i = 0; i < GW_COUNT_OF(results); i++)
        *results[i] = optional_view(&call);
    return gwpy_none(GWPY_RUN(
        &call, gw_regions_plan_measure(plan, labels, values, count, &measures, &call.how)));
}

/* A tuple of slices from `ndim` pairs of start and stop, or None for a box of zeros. */
static PyObject *slices_of(const int64_t *bounds, int64_t ndim) {
    PyObject *box = bounds[1] ? PyTuple_New(ndim) : Py_NewRef(Py_None);
    for (int64_t axis = 0; box && bounds[1] && axis < ndim; axis++) {
        PyObject *start = PyLong_FromLongLong(bounds[2 * axis]);
        PyObject *stop = start ? PyLong_FromLongLong(bounds[2 * axis + 1]) : NULL;
        PyObject *slice = stop ? PySlice_New(start, stop, NULL) : NULL;
        Py_XDECREF(start);
        Py_XDECREF(stop);
        if (!slice || PyTuple_SetItem(box, axis, slice) < 0)
            Py_CLEAR(box);
    }
    return box;
}

/* From a dense table of `box` on the host. The new objects form no cycle, and searching them for
 * one would take most of the time. */
static PyObject *box_slices(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *table = gwpy_view(&call);
    PyObject *boxes = table ? PyList_New(table->shape[0]) : NULL;
    const int collects = PyGC_Disable();
    for (int64_t row = 0; boxes && row < table->shape[0]; row++) {
        const int64_t ndim = table->shape[1];
        PyObject *box = slices_of((const int64_t *)table->data + 2 * ndim * row, ndim);
        if (!box || PyList_SetItem(boxes, row, box) < 0)
            Py_CLEAR(boxes);
    }
    if (collects)
        PyGC_Enable();
    return boxes;
}

PyMethodDef gwpy_regions_methods[] = {{"regions_plan", regions_plan, METH_VARARGS, NULL},
                                      {"label_dtype", label_dtype, METH_VARARGS, NULL},
                                      {"label", label, METH_VARARGS, NULL},
                                      {"fill_holes", fill_holes, METH_VARARGS, NULL},
                                      {"distance", distance, METH_VARARGS, NULL},
                                      {"chamfer", chamfer, METH_VARARGS, NULL},
                                      {"watershed", watershed, METH_VARARGS, NULL},
                                      {"group", group, METH_VARARGS, NULL},
                                      {"highest_label", highest_label, METH_VARARGS, NULL},
                                      {"measure", measure, METH_VARARGS, NULL},
                                      {"box_slices", box_slices, METH_VARARGS, NULL},
                                      {0}};
