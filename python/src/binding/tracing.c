/* What the adapters of PyTorch and JAX need: finding their arrays, and calls that do no work. */
#include "binding/internal.h"

enum {
    DEEPEST = 4 /* the arguments' tuple, and a stack of matrices; a list may hold itself */
};

typedef struct search {
    PyObject *call, *ndarray;
} search;

static bool is_plain(const search *how, PyObject *value) {
    return value == Py_None || (PyObject *)Py_TYPE(value) == how->ndarray || PyLong_Check(value) ||
           PyUnicode_Check(value) || PyFloat_Check(value);
}

static PyObject *find_in(const search *how, PyObject *value, int depth);

static PyObject *find_in_sequence(const search *how, PyObject *values, int depth) {
    const bool tuple = PyTuple_Check(values);
    for (Py_ssize_t i = 0; i < (tuple ? PyTuple_Size(values) : PyList_Size(values)); i++) {
        PyObject *value = Py_NewRef(tuple ? PyTuple_GetItem(values, i) : PyList_GetItem(values, i));
        PyObject *found = find_in(how, value, depth + 1);
        Py_DECREF(value);
        if (found != Py_None)
            return found;
    }
    return Py_None;
}

/* A new reference; or NULL with an exception; or, borrowed, None. */
static PyObject *find_in(const search *how, PyObject *value, int depth) {
    if (is_plain(how, value) || depth > DEEPEST)
        return Py_None;
    if (PyTuple_Check(value) || PyList_Check(value))
        return find_in_sequence(how, value, depth);
    PyObject *found = gwpy_adapter_for(how->call, value);
    if (found == Py_None)
        Py_DECREF(found);
    return found;
}

static PyObject *find_adapter(PyObject *Py_UNUSED(module), PyObject *const *given,
                              Py_ssize_t count) {
    if (count != 3 && (count != 4 || !PyDict_Check(given[3])))
        return PyErr_Format(PyExc_TypeError, "give two types, a value and maybe a dict");
    const search how = {given[0], given[1]};
    PyObject *found = find_in(&how, given[2], 0), *value;
    Py_ssize_t at = 0;
    while (found == Py_None && count == 4 && PyDict_Next(given[3], &at, NULL, &value))
        found = find_in(&how, value, 1);
    return found == Py_None ? Py_NewRef(found) : found;
}

static _Thread_local bool rehearsing;

bool gwpy_skips(const gwpy_call *call) {
    return call->plan && !call->failed && rehearsing;
}

static PyObject *rehearse(PyObject *Py_UNUSED(module), PyObject *wanted) {
    const bool before = rehearsing;
    rehearsing = wanted == Py_True;
    return PyBool_FromLong(before);
}

PyMethodDef gwpy_tracing_methods[] = {
    {"find_adapter", (PyCFunction)(void (*)(void))find_adapter, METH_FASTCALL, NULL},
    {"rehearse", rehearse, METH_O, NULL},
    {0},
};
