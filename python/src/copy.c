/* The binding of gw_copy() and gw_cast(). */
#include "binding/binding.h"

static PyObject *move(PyObject *arguments, gw_status how(gw_context *, const gw_view *,
                                                         const gw_view *, const gw_call *)) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(GWPY_RUN(&call, how(call.context, input, output, &call.how)));
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return move(arguments, gw_copy);
}

static PyObject *cast(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return move(arguments, gw_cast);
}

PyMethodDef gwpy_copy_methods[] = {
    {"copy", copy, METH_VARARGS, NULL}, {"cast", cast, METH_VARARGS, NULL}, {0}};
