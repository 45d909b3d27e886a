/* The binding of gridwave/stencil.h. */
#include "adjoint.h"
#include "sample.h"

#include <gridwave/stencil.h>

static void destroy(void *plan) {
    gw_stencil_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_stencil_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

/* A plan knows only the shape of its coefficients, so one serves every value. */
static PyObject *stencil_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_stencil_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_view coefficients = gwpy_form(&call);
    const int64_t steps = gwpy_int64(&call, "steps");
    options.axes = gwpy_axes(&call);
    const bool flat = options.axes.count ? options.axes.count == 2 : like && like->ndim == 2;
    gwpy_boundary(&call, flat ? 2 : 3, options.boundary);
    options.fill = gwpy_double(&call, "fill");
    options.dtype = gwpy_dtype(&call);
    gw_stencil_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_stencil_plan_create(call.context, like, &coefficients, steps, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *stencil_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_stencil_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *coefficients = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_stencil_plan_run_with(plan, input, coefficients, output, &call.how)));
}

static PyObject *stencil_adjoint(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_stencil_plan *plan = gwpy_plan(&call, &kind);
    const gw_adjoint_arrays arrays = gwpy_adjoint_arrays(&call);
    return gwpy_none(GWPY_RUN(&call, gw_stencil_plan_adjoint(plan, &arrays, &call.how)));
}

PyMethodDef gwpy_stencil_methods[] = {{"stencil_plan", stencil_plan, METH_VARARGS, NULL},
                                      {"stencil_run", stencil_run, METH_VARARGS, NULL},
                                      {"stencil_adjoint", stencil_adjoint, METH_VARARGS, NULL},
                                      {0}};
