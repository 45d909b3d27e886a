/* Finding a cached plan. Two fingerprints are equal only if the arguments had the same types and
 * bits: Python's own equality takes 1 for 1.0 and -0.0 for 0.0, never matches a NaN, and does not
 * see into an array.
 *
 * The cache is small, so it is searched in turn. A comparison stops at the first difference, where
 * a hash would read all of a large kernel. */
#include "binding/internal.h"

enum {
    DEEPEST = 4,              /* no option nests further, and a list may hold itself */
    MOST_KEPT_CELLS = 1 << 12 /* of an array among options that are remembered */
};

/* Room for more bytes at the end, or NULL with an exception. */
static char *extend(gwpy_fingerprint *print, size_t bytes) {
    const size_t start = print->bytes;
    if (bytes > print->room - start) {
        const bool on_heap = print->data != print->at_first;
        const size_t room = 2 * start + bytes;
        char *data = PyMem_Realloc(on_heap ? print->data : NULL, room);
        if (!data)
            return (char *)PyErr_NoMemory();
        print->data = on_heap ? data : memcpy(data, print->data, start);
        print->room = room;
    }
    print->bytes += bytes;
    return print->data + start;
}

static bool add(gwpy_fingerprint *print, char tag, const void *data, size_t bytes) {
    char *at = extend(print, 1 + bytes);
    if (at) {
        at[0] = tag;
        memcpy(at + 1, data, bytes);
    }
    return at != NULL;
}

/* For a value that cannot be told from others. Its plan is not kept. */
static bool add_unknown(gwpy_fingerprint *print) {
    PyErr_Clear();
    print->complete = false;
    return true;
}

/* What a plan fixes about an array. */
static bool add_form(gwpy_fingerprint *print, const gw_view *view) {
    const int form[] = {view->dtype, view->swapped, gwpy_gpu_of(view), view->ndim};
    return add(print, 'a', form, sizeof form) &&
           add(print, 'x', view->shape, view->ndim * sizeof *view->shape);
}

/* `lasts` if the view outlives the fingerprint. Without a `call`, only a small, dense one is read.
 */
static bool add_contents(gwpy_fingerprint *print, gwpy_call *call, const gw_view *view,
                         bool lasts) {
    const bool readable = gwpy_is_dense_on_host(view);
    if (!call && (!readable || gw_view_count(view) > MOST_KEPT_CELLS))
        return add_unknown(print);
    const size_t bytes = gw_view_count(view) * gw_dtype_size(view->dtype);
    if (!add_form(print, view) || bytes == 0)
        return !PyErr_Occurred();
    if (readable) {
        if (!lasts || print->table_bytes)
            return add(print, 'c', view->data, bytes);
        print->table = view->data;
        print->table_bytes = bytes;
        return add(print, 't', "", 0);
    }
    char *at = add(print, 'c', "", 0) ? extend(print, bytes) : NULL;
    gw_view dense = gw_view_dense(at, view->dtype, view->ndim, view->shape);
    dense.swapped = view->swapped;
    return at && GWPY_RUN(call, gw_copy(call->context, view, &dense, &call->how));
}

/* For a NumPy array or scalar given as an option. */
static bool add_buffer(gwpy_fingerprint *print, gwpy_call *call, PyObject *value) {
    PyObject *view = PyObject_CallFunction((PyObject *)gwpy_view_type, "sO", "an option", value);
    if (!view)
        return add_unknown(print);
    const uintptr_t type = (uintptr_t)Py_TYPE(value);
    const bool added = add(print, 'b', &type, sizeof type) &&
                       add_contents(print, call, &((gwpy_view_object *)view)->view, false);
    Py_DECREF(view);
    return added;
}

static bool add_value(gwpy_fingerprint *print, gwpy_call *call, PyObject *value, int depth);

static bool add_sequence(gwpy_fingerprint *print, gwpy_call *call, PyObject *values, int depth) {
    const Py_ssize_t count = PySequence_Size(values);
    bool added = count >= 0 && add(print, '(', &count, sizeof count);
    for (Py_ssize_t i = 0; added && i < count; i++) {
        PyObject *value = PySequence_GetItem(values, i);
        added = value && add_value(print, call, value, depth + 1);
        Py_XDECREF(value);
    }
    return added;
}

static bool add_value(gwpy_fingerprint *print, gwpy_call *call, PyObject *value, int depth) {
    if (value == Py_None)
        return add(print, 'n', "", 0);
    if (PyUnicode_Check(value)) {
        Py_ssize_t length;
        const char *text = PyUnicode_AsUTF8AndSize(value, &length);
        return text ? add(print, 'l', &length, sizeof length) && add(print, 's', text, length)
                    : add_unknown(print);
    }
    if (PyLong_Check(value)) {
        int overflow;
        const long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return overflow ? add_unknown(print) : add(print, 'i', &number, sizeof number);
    }
    if (Py_IS_TYPE(value, gwpy_view_type) && ((gwpy_view_object *)value)->operand)
        return add_form(print, &((gwpy_view_object *)value)->view);
    if (Py_IS_TYPE(value, gwpy_view_type))
        return add_contents(print, call, &((gwpy_view_object *)value)->view, depth == 0);
    if (PyFloat_Check(value)) {
        const double number = PyFloat_AsDouble(value);
        return add(print, 'f', &number, sizeof number);
    }
    if (PyTuple_Check(value) || PyList_Check(value))
        return depth < DEEPEST ? add_sequence(print, call, value, depth) : add_unknown(print);
    return add_buffer(print, call, value);
}

static void start(gwpy_fingerprint *print, bool complete) {
    print->data = print->at_first;
    print->room = sizeof print->at_first;
    print->table = "";
    print->bytes = print->table_bytes = 0;
    print->complete = complete;
}

bool gwpy_fingerprint_take(gwpy_fingerprint *print, gwpy_call_object *owner, PyObject *const *given,
                           Py_ssize_t count) {
    start(print, PyCFunction_Check(given[0]));
    gwpy_call call = gwpy_begin_with(owner);
    if (!Py_IS_TYPE(given[1], gwpy_view_type))
        return gwpy_fail(&call, PyExc_TypeError, "like is %R; use a View", given[1]);
    /* A plan keeps its context, and the module its functions, so addresses tell them apart. */
    const uintptr_t user[] = {(uintptr_t)given[0], (uintptr_t)owner->context,
                              PyThread_get_thread_ident()};
    /* On a GPU a plan reserves room to reorder an input, if the strides of `like` call for it. */
    const gw_view *like = &((gwpy_view_object *)given[1])->view;
    const size_t strides = gwpy_gpu_of(like) == GWPY_HOST ? 0 : like->ndim * sizeof *like->strides;
    bool added = add(print, 'q', &owner->stream, sizeof owner->stream) &&
                 add(print, 'u', user, sizeof user) && add_form(print, like) &&
                 add(print, 'd', like->strides, strides);
    for (Py_ssize_t i = 2; added && i < count; i++)
        added = add_value(print, &call, given[i], 0);
    return added;
}

void gwpy_fingerprint_release(gwpy_fingerprint *print) {
    if (print->data != print->at_first)
        PyMem_Free(print->data);
}

static void note_use(gwpy_plan_object *plan) {
    static unsigned long long uses; /* under the GIL */
    plan->last_use = ++uses;
}

PyObject *gwpy_fingerprint_find(const gwpy_fingerprint *print, PyObject *plans, bool any_stream) {
    const size_t first = any_stream ? 1 + sizeof(void *) : 0; /* past the stream and its tag */
    PyObject *value;
    for (Py_ssize_t at = 0; print->complete && PyDict_Next(plans, &at, NULL, &value);) {
        gwpy_plan_object *plan = (gwpy_plan_object *)value;
        if (plan->fingerprint_bytes == print->bytes + print->table_bytes &&
            memcmp(plan->fingerprint + first, print->data + first, print->bytes - first) == 0 &&
            memcmp(plan->fingerprint + print->bytes, print->table, print->table_bytes) == 0) {
            note_use(plan);
            return Py_NewRef(value);
        }
    }
    return NULL;
}

bool gwpy_fingerprint_keep(const gwpy_fingerprint *print, PyObject *plans, PyObject *made) {
    gwpy_plan_object *plan = (gwpy_plan_object *)made;
    if (!print->complete || !Py_IS_TYPE(made, gwpy_plan_type))
        return true;
    char *kept = PyMem_Realloc(plan->fingerprint, print->bytes + print->table_bytes);
    if (!kept)
        return PyErr_NoMemory() != NULL;
    plan->fingerprint = kept;
    plan->fingerprint_bytes = print->bytes + print->table_bytes;
    memcpy(plan->fingerprint, print->data, print->bytes);
    memcpy(plan->fingerprint + print->bytes, print->table, print->table_bytes);
    note_use(plan);
    return PyDict_SetItem(plans, made, made) == 0;
}

static PyObject *fingerprint(PyObject *Py_UNUSED(module), PyObject *value) {
    gwpy_fingerprint print;
    start(&print, true);
    PyObject *bytes = !add_value(&print, NULL, value, 1) ? NULL
                      : print.complete
                          ? PyBytes_FromStringAndSize(print.data, (Py_ssize_t)print.bytes)
                          : Py_NewRef(Py_None);
    gwpy_fingerprint_release(&print);
    return bytes;
}

PyMethodDef gwpy_fingerprint_methods[] = {{"fingerprint", fingerprint, METH_O, NULL}, {0}};
