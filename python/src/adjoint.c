/* The binding of gridwave/adjoint.h. */
#include "adjoint.h"

#include "sample.h"

static void destroy(void *plan) {
    gw_adjoint_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_adjoint_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

static const gw_view *optional_view(gwpy_call *call) {
    return gwpy_given(call) ? gwpy_view(call) : NULL;
}

gw_adjoint_arrays gwpy_adjoint_arrays(gwpy_call *call) {
    gw_adjoint_arrays arrays = {.size = sizeof arrays};
    arrays.input = gwpy_view(call);
    arrays.operand = optional_view(call);
    arrays.cotangent = gwpy_view(call);
    arrays.input_gradient = optional_view(call);
    arrays.operand_gradient = optional_view(call);
    arrays.deterministic = gwpy_bool(call, "deterministic");
    return arrays;
}

static PyObject *sample_adjoint_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view coords = gwpy_form(&call);
    const gw_sample_options options = gwpy_sample_options(&call, coords.shape[0]);
    gw_adjoint_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_sample_adjoint_plan_create(call.context, like, &coords, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

/* Without the shape of an output, the operand is a shift's offsets. */
static PyObject *warp_adjoint_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view operand = gwpy_form(&call), output = gwpy_form(&call);
    const bool shifts = output.ndim == 0;
    const int64_t columns = operand.ndim > 0 ? operand.shape[operand.ndim - 1] : 0;
    const gw_sample_options options = gwpy_sample_options(&call, columns - !shifts);
    gw_adjoint_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, shifts ? gw_shift_adjoint_plan_create(call.context, like, &operand, &options, &plan)
                      : gw_warp_adjoint_plan_create(call.context, like, &operand, &output, &options,
                                                    &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *resize_adjoint_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view output = gwpy_form(&call);
    const gw_axes axes = gwpy_axes(&call);
    const gw_resize_options options = {sizeof options, axes, gwpy_filter(&call)};
    gw_adjoint_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_resize_adjoint_plan_create(call.context, like, &output, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *adjoint_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_adjoint_plan *plan = gwpy_plan(&call, &kind);
    const gw_adjoint_arrays arrays = gwpy_adjoint_arrays(&call);
    return gwpy_none(GWPY_RUN(&call, gw_adjoint_plan_run(plan, &arrays, &call.how)));
}

PyMethodDef gwpy_adjoint_methods[] = {
    {"sample_adjoint_plan", sample_adjoint_plan, METH_VARARGS, NULL},
    {"warp_adjoint_plan", warp_adjoint_plan, METH_VARARGS, NULL},
    {"resize_adjoint_plan", resize_adjoint_plan, METH_VARARGS, NULL},
    {"adjoint_run", adjoint_run, METH_VARARGS, NULL},
    {0}};
