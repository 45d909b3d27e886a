/* The binding of gridwave/rank.h. */
#include "binding/binding.h"

#include <gridwave/rank.h>
#include <gridwave/support.h>

static void destroy(void *plan) {
    gw_rank_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_rank_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

/* Of three arguments, two are None: the cells, one size, and a sequence of sizes. */
static gw_window read_window(gwpy_call *call) {
    gw_window window = {0};
    if (gwpy_given(call))
        window.cells = gwpy_view(call);
    if (gwpy_given(call))
        window.size[0] = gwpy_int64(call, "window");
    if (gwpy_given(call))
        window.ndim = gwpy_int64s(call, "window", window.size, GW_MAX_SPATIAL_AXES);
    return window;
}

/* The library refuses a window of too many axes itself, with the better message. */
static int rule_count(const gw_view *like, const gw_window *window, const gw_axes *axes) {
    const int usual = like && like->ndim == 1 ? 1 : 2;
    const int count = window->cells  ? window->cells->ndim
                      : window->ndim ? window->ndim
                      : axes->count  ? axes->count
                                     : usual;
    return (int)gw_clamp(count, 1, GW_MAX_SPATIAL_AXES);
}

static bool read_omit(gwpy_call *call) {
    const char *rule = gwpy_text(call, "nan");
    const bool omit = rule && strcmp(rule, "omit") == 0;
    if (rule && !omit && strcmp(rule, "propagate") != 0)
        gwpy_fail(call, PyExc_ValueError, "nan is \"%s\"; use propagate or omit", rule);
    return omit;
}

static PyObject *rank_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_rank_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_window window = read_window(&call);
    options.dtype = gwpy_dtype(&call);
    const gw_rank_kind filter = (gw_rank_kind)gwpy_int(&call, "kind");
    const int64_t n = gwpy_int64(&call, filter == GW_RANK_NTH ? "rank" : "iterations");
    options.axes = gwpy_axes(&call);
    gwpy_boundary(&call, rule_count(like, &window, &options.axes), options.boundary);
    options.fill = gwpy_double(&call, "fill");
    if (gwpy_given(&call))
        options.anchor_count = gwpy_int64s(&call, "anchor", options.anchor, GW_MAX_SPATIAL_AXES);
    options.omit_nan = read_omit(&call);
    options.offsets = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    gw_rank_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_rank_plan_create(call.context, like, filter, &window, n, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *rank_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_rank_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_rank_plan_run(plan, input, output, &call.how)));
}

static PyObject *rank_accumulate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *term = gwpy_view(&call);
    const gw_rank_update update = (gw_rank_update)gwpy_int(&call, "update");
    const gw_view *total = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_rank_accumulate(call.context, term, update, total, &call.how)));
}

PyMethodDef gwpy_rank_methods[] = {{"rank_plan", rank_plan, METH_VARARGS, NULL},
                                   {"rank_run", rank_run, METH_VARARGS, NULL},
                                   {"rank_accumulate", rank_accumulate, METH_VARARGS, NULL},
                                   {0}};
