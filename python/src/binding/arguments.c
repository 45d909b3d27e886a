/* Reading a bound function's arguments. Only their Python types are checked here: their values
 * are the library's business. */
#include "binding/internal.h"

PyObject *gwpy_object(gwpy_call *call) {
    PyObject *object = call->failed ? NULL : PyTuple_GetItem(call->arguments, call->next++);
    call->failed = !object;
    return object;
}

bool gwpy_given(gwpy_call *call) {
    PyObject *object = gwpy_object(call);
    if (!object || object == Py_None)
        return false;
    call->next--;
    return true;
}

bool gwpy_is_text(gwpy_call *call) {
    PyObject *object = gwpy_object(call);
    call->next -= object != NULL;
    return object && PyUnicode_Check(object);
}

static void refuse(gwpy_call *call, const char *name, PyObject *object, const char *allowed) {
    gwpy_fail(call, PyExc_TypeError, "%s is %.100R; use %s", name, object, allowed);
}

const gw_view *gwpy_view(gwpy_call *call) {
    PyObject *object = gwpy_object(call);
    if (object && Py_IS_TYPE(object, gwpy_view_type))
        return &((gwpy_view_object *)object)->view;
    refuse(call, "an array", object, "a View");
    return NULL;
}

static int64_t as_integer(gwpy_call *call, const char *name, PyObject *object, int64_t limit) {
    if (call->failed)
        return 0;
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (PyErr_Occurred())
        refuse(call, name, object, "a whole number");
    else if (overflow || value > limit || value < -limit)
        gwpy_fail(call, PyExc_ValueError, "%s is %.100R, which is far out of range", name, object);
    return call->failed ? 0 : value;
}

static double as_double(gwpy_call *call, const char *name, PyObject *object) {
    if (call->failed)
        return 0;
    const bool real = !PyComplex_Check(object); /* NumPy's would drop their imaginary part */
    const double value = real ? PyFloat_AsDouble(object) : 0;
    if (!real || PyErr_Occurred())
        refuse(call, name, object, real ? "a number" : "a real number");
    return call->failed ? 0 : value;
}

static const char *as_text(gwpy_call *call, const char *name, PyObject *object) {
    if (call->failed)
        return NULL;
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (!text || strlen(text) != (size_t)length)
        refuse(call, name, object, "a name");
    return call->failed ? NULL : text;
}

bool gwpy_bool(gwpy_call *call, const char *name) {
    PyObject *object = gwpy_object(call);
    const int truth = object && PyNumber_Check(object) ? PyObject_IsTrue(object) : -1;
    if (truth < 0)
        refuse(call, name, object, "True or False");
    return truth > 0;
}

int gwpy_int(gwpy_call *call, const char *name) {
    return (int)as_integer(call, name, gwpy_object(call), INT_MAX);
}

int64_t gwpy_int64(gwpy_call *call, const char *name) {
    return as_integer(call, name, gwpy_object(call), INT64_MAX);
}

double gwpy_double(gwpy_call *call, const char *name) {
    return as_double(call, name, gwpy_object(call));
}

const char *gwpy_text(gwpy_call *call, const char *name) {
    return as_text(call, name, gwpy_object(call));
}

/* The next argument as a new tuple of 1 to `most` items. A lone value makes one item. */
static PyObject *read_items(gwpy_call *call, const char *name, int most, int *count) {
    PyObject *object = gwpy_object(call);
    *count = 0;
    if (!object)
        return NULL;
    const bool listed = PySequence_Check(object) && !PyUnicode_Check(object);
    const Py_ssize_t length = listed ? PySequence_Size(object) : -1;
    PyErr_Clear(); /* an array of no axes is a sequence without a length */
    if (length == 0 || length > most) {
        gwpy_fail(call, PyExc_ValueError, "%s is %.100R; give 1 to %d values", name, object, most);
        return NULL;
    }
    PyObject *items = length < 0 ? PyTuple_Pack(1, object) : PySequence_Tuple(object);
    call->failed = !items;
    if (items)
        *count = (int)Py_MIN(PyTuple_Size(items), most);
    return items;
}

static int read_integers(gwpy_call *call, const char *name, int64_t *values, int most,
                         int64_t limit) {
    int count;
    PyObject *items = read_items(call, name, most, &count);
    for (int i = 0; i < count; i++)
        values[i] = as_integer(call, name, PyTuple_GetItem(items, i), limit);
    Py_XDECREF(items);
    return call->failed ? 0 : count;
}

int gwpy_int64s(gwpy_call *call, const char *name, int64_t *values, int most) {
    return read_integers(call, name, values, most, INT64_MAX);
}

int gwpy_doubles(gwpy_call *call, const char *name, double *values, int most) {
    int count;
    PyObject *items = read_items(call, name, most, &count);
    for (int i = 0; i < count; i++)
        values[i] = as_double(call, name, PyTuple_GetItem(items, i));
    Py_XDECREF(items);
    return call->failed ? 0 : count;
}

gw_axes gwpy_axes(gwpy_call *call) {
    gw_axes axes = {0};
    int64_t index[GW_MAX_AXES] = {0};
    if (gwpy_given(call))
        axes.count = read_integers(call, "axes", index, GW_MAX_AXES, INT_MAX);
    for (int i = 0; i < axes.count; i++)
        axes.index[i] = (int)index[i];
    return axes;
}

void gwpy_boundary(gwpy_call *call, int axis_count, gw_boundary rules[GW_MAX_SPATIAL_AXES]) {
    int count;
    PyObject *items = read_items(call, "boundary", GW_MAX_SPATIAL_AXES, &count);
    /* The library would let the rules that are missing follow the first. */
    if (count > 1 && count != axis_count)
        gwpy_fail(call, PyExc_ValueError, "boundary has %d rules; give one, or one for each of %d",
                  count, axis_count);
    for (int i = 0; i < count; i++) {
        const char *name = as_text(call, "boundary", PyTuple_GetItem(items, i));
        (void)GWPY_CHECK(call, gw_boundary_parse(name, &rules[i]));
    }
    Py_XDECREF(items);
}

gw_dtype gwpy_dtype(gwpy_call *call) {
    gw_dtype dtype = GW_DTYPE_DEFAULT;
    if (gwpy_given(call))
        (void)GWPY_CHECK(call, gw_dtype_parse(gwpy_text(call, "dtype"), &dtype));
    return dtype;
}
