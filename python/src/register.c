/* The binding of gridwave/register.h. */
#include "binding/binding.h"

#include <gridwave/register.h>

static void destroy(void *plan) {
    gw_register_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_register_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

static PyObject *register_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *frames = gwpy_view(&call);
    const gw_register_options options = {.size = sizeof options, .axes = gwpy_axes(&call)};
    int64_t shape[GW_MAX_AXES];
    int ndim;
    return GWPY_CHECK(&call, gw_register_shape(frames, &options, &ndim, shape))
               ? gwpy_tuple(ndim, shape)
               : NULL;
}

/* The reference is a name or a View. */
static PyObject *register_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_register_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call), *reference = NULL;
    if (gwpy_is_text(&call))
        (void)GWPY_CHECK(&call,
                         gw_reference_parse(gwpy_text(&call, "reference"), &options.reference));
    else
        reference = gwpy_view(&call);
    options.axes = gwpy_axes(&call);
    if (gwpy_given(&call))
        options.max_shift_count =
            gwpy_doubles(&call, "max_shift", options.max_shift, GW_MAX_SPATIAL_AXES);
    gw_register_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_register_plan_create(call.context, like, reference, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

/* `flat` is dense bool on the host, with a place for each frame. */
static PyObject *register_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_register_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *frames = gwpy_view(&call);
    const gw_view *reference = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    const gw_view *shifts = gwpy_view(&call);
    const gw_view *flat = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(
        &call, gw_register_plan_run(plan, frames, reference, shifts, flat->data, &call.how)));
}

PyMethodDef gwpy_register_methods[] = {{"register_shape", register_shape, METH_VARARGS, NULL},
                                       {"register_plan", register_plan, METH_VARARGS, NULL},
                                       {"register_run", register_run, METH_VARARGS, NULL},
                                       {0}};
