/* The binding of gridwave/combine.h. */
#include "binding/binding.h"

#include <gridwave/combine.h>

static void destroy(void *plan) {
    gw_combine_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_combine_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

/* To the library a sigma of 0 means the default, so it is refused here. */
static PyObject *combine_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_combine_options options = {.size = sizeof options};
    gw_combine_method method = GW_COMBINE_MEAN;
    const gw_view *like = gwpy_view(&call);
    const char *name = gwpy_text(&call, "method");
    (void)GWPY_CHECK(&call, gw_combine_method_parse(name, &method));
    options.axis = gwpy_int(&call, "axis");
    if ((options.sigma = gwpy_double(&call, "sigma")) == 0)
        gwpy_fail(&call, PyExc_ValueError, "sigma is 0; it must be finite and positive");
    gw_combine_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_combine_plan_create(call.context, like, method, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *combine_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_combine_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *frames = gwpy_view(&call);
    const gw_view *mask = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, gw_combine_plan_run(plan, frames, mask, output, &call.how)));
}

PyMethodDef gwpy_combine_methods[] = {{"combine_plan", combine_plan, METH_VARARGS, NULL},
                                      {"combine_run", combine_run, METH_VARARGS, NULL},
                                      {0}};
