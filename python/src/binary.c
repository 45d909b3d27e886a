/* The binding of gridwave/binary.h. */
#include "binding/binding.h"

#include <gridwave/binary.h>

static void destroy(void *plan) {
    gw_binary_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_binary_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

/* Its cells and its shifts. Either may be None. */
static gw_structure read_structure(gwpy_call *call) {
    gw_structure structure = {gwpy_given(call) ? gwpy_view(call) : NULL, {0}};
    if (gwpy_given(call))
        (void)gwpy_int64s(call, "origin", structure.shift, GW_MAX_AXES);
    return structure;
}

static PyObject *binary_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_binary_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_structure structure = read_structure(&call);
    options.misses = read_structure(&call);
    const gw_binary_kind work = (gw_binary_kind)gwpy_int(&call, "kind");
    const int64_t steps = gwpy_int64(&call, "iterations");
    options.axes = gwpy_axes(&call);
    options.border = gwpy_bool(&call, "border_value");
    options.masked = gwpy_bool(&call, "mask");
    gw_binary_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_binary_plan_create(call.context, like, work, &structure, steps, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *binary_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_binary_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_binary_plan_run(plan, input, mask, output, &call.how)));
}

PyMethodDef gwpy_binary_methods[] = {{"binary_plan", binary_plan, METH_VARARGS, NULL},
                                     {"binary_run", binary_run, METH_VARARGS, NULL},
                                     {0}};
