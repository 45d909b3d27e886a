/* The View type: a gw_view of someone else's array, which it keeps alive. */
#include "binding/internal.h"

/* A type's name starts with NumPy's letter for its kind. bfloat16 shares that of bool. */
static gw_dtype find_dtype(char kind, size_t bytes) {
    for (gw_dtype dtype = GW_BOOL; gw_dtype_size(dtype) > 0; dtype++)
        if (gw_dtype_size(dtype) == bytes && gw_dtype_name(dtype)[0] == kind)
            return dtype;
    return GW_DTYPE_DEFAULT;
}

bool gwpy_view_set_form(gw_view *view, const char *name, char kind, size_t bytes, int ndim) {
    view->dtype = find_dtype(kind, bytes);
    view->ndim = ndim;
    if (view->dtype == GW_DTYPE_DEFAULT)
        PyErr_Format(PyExc_TypeError,
                     "%s holds elements of another type; use bool, integers, bfloat16, float16, 32 "
                     "or 64, or complex64 or 128",
                     name);
    else if (ndim < 0 || ndim > GW_MAX_AXES)
        PyErr_Format(PyExc_ValueError, "%s has %d axes; the most is %d", name, ndim, GW_MAX_AXES);
    else
        return true;
    return false;
}

/* NumPy's kind letter for a format of the struct module, without its byte order. */
static char format_kind(const char *format) {
    if (strcmp(format, "Zf") == 0 || strcmp(format, "Zd") == 0)
        return 'c';
    if (format[0] == '\0' || format[1] != '\0')
        return 0;
    if (strchr("efd", format[0]))
        return 'f';
    if (strchr("BHILQN", format[0]))
        return 'u';
    if (strchr("bhilqn", format[0]))
        return 'i';
    return format[0] == '?' ? 'b' : 0;
}

/* ml_dtypes adds the type to NumPy, which exports no buffer of it. Gives the array as uint16 in its
 * own byte order, or else NULL and no exception. */
static PyObject *bits_of_bfloats(PyObject *array) {
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    PyObject *type = dtype ? PyObject_GetAttrString(dtype, "type") : NULL;
    PyObject *name = type ? PyObject_GetAttrString(type, "__name__") : NULL;
    const bool found =
        name && PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    PyObject *order = found ? PyObject_GetAttrString(dtype, "byteorder") : NULL;
    PyObject *bits =
        order ? PyObject_CallMethod(array, "view", "N", PyUnicode_FromFormat("%Su2", order)) : NULL;
    Py_XDECREF(order);
    Py_XDECREF(name);
    Py_XDECREF(type);
    Py_XDECREF(dtype);
    PyErr_Clear();
    return bits;
}

bool gwpy_view_from_buffer(gwpy_view_object *self, const char *name, PyObject *array) {
    Py_buffer *buffer = &self->buffer;
    gw_view *view = &self->view;
    if (PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) < 0) {
        if (!PyErr_ExceptionMatches(PyExc_ValueError))
            return false;
        PyErr_Clear();
        PyObject *bits = bits_of_bfloats(array);
        if (!bits) /* NumPy exports no dates either */
            return gwpy_view_set_form(view, name, 0, 0, 0);
        const bool taken = gwpy_view_from_buffer(self, name, bits);
        Py_DECREF(bits);
        view->dtype = GW_BFLOAT16;
        return taken;
    }
    const char *format = buffer->format ? buffer->format : "B";
    const char *foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ">!" : "<";
    view->swapped = buffer->itemsize > 1 && strspn(format, foreign) > 0;
    format += strspn(format, "@=<>!^");
    if (!gwpy_view_set_form(view, name, format_kind(format), buffer->itemsize, buffer->ndim))
        return false;
    view->data = buffer->buf;
    view->device.kind = GW_DEVICE_CPU;
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = buffer->shape[axis];
        view->strides[axis] = buffer->strides[axis];
    }
    self->writable = !buffer->readonly;
    return true;
}

PyObject *gwpy_view_new(const char *name, PyObject *source) {
    gwpy_view_object *self = (gwpy_view_object *)PyType_GenericAlloc(gwpy_view_type, 0);
    if (self && !(PyCapsule_CheckExact(source) ? gwpy_view_from_dlpack(self, name, source)
                                               : gwpy_view_from_buffer(self, name, source)))
        Py_CLEAR(self);
    return (PyObject *)self;
}

PyObject *gwpy_view_wrap(const gw_view *view, PyObject *owner) {
    gwpy_view_object *self = (gwpy_view_object *)PyType_GenericAlloc(gwpy_view_type, 0);
    if (self) {
        self->view = *view;
        self->writable = true;
        self->owner = Py_NewRef(owner);
    }
    return (PyObject *)self;
}

bool gwpy_is_dense_on_host(const gw_view *view) {
    const gw_view dense = gw_view_dense(NULL, view->dtype, view->ndim, view->shape);
    return view->device.kind == GW_DEVICE_CPU &&
           memcmp(view->strides, dense.strides, view->ndim * sizeof *view->strides) == 0;
}

static PyObject *view_new(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                          PyObject *Py_UNUSED(keywords)) {
    const char *name;
    PyObject *source;
    return PyArg_ParseTuple(arguments, "sO", &name, &source) ? gwpy_view_new(name, source) : NULL;
}

static void view_free(PyObject *object) {
    gwpy_view_object *self = (gwpy_view_object *)object;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback); /* the array's owner may run Python code */
    PyBuffer_Release(&self->buffer);
    Py_XDECREF(self->owner);
    PyErr_Restore(type, value, traceback);
    gwpy_object_free(object);
}

static const gw_view *view_of(PyObject *self) {
    return &((gwpy_view_object *)self)->view;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return gwpy_tuple(view_of(self)->ndim, view_of(self)->shape);
}

static PyObject *get_ndim(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(view_of(self)->ndim);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(gw_dtype_name(view_of(self)->dtype));
}

static PyObject *get_result_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(gw_dtype_name(gw_dtype_result(view_of(self)->dtype)));
}

static PyObject *get_gpu(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(gwpy_gpu_of(view_of(self)));
}

static PyObject *get_writable(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((gwpy_view_object *)self)->writable);
}

static PyObject *get_span(PyObject *self, void *Py_UNUSED(closure)) {
    const gw_view *view = view_of(self);
    if (gw_view_count(view) == 0)
        return gwpy_tuple(2, (const int64_t[]){0, 0});
    const int64_t first = (intptr_t)view->data;
    int64_t span[2] = {first, first + (int64_t)gw_dtype_size(view->dtype)};
    for (int axis = 0; axis < view->ndim; axis++)
        span[view->strides[axis] > 0] += (view->shape[axis] - 1) * view->strides[axis];
    return gwpy_tuple(2, span);
}

static PyGetSetDef properties[] = {
    {.name = "shape", .get = get_shape}, {.name = "ndim", .get = get_ndim},
    {.name = "dtype", .get = get_dtype}, {.name = "result_dtype", .get = get_result_dtype},
    {.name = "gpu", .get = get_gpu},     {.name = "writable", .get = get_writable},
    {.name = "span", .get = get_span},   {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, view_new}, {Py_tp_dealloc, view_free}, {Py_tp_getset, properties}, {0}};

PyType_Spec gwpy_view_spec = {.name = "gridwave._core.View",
                              .basicsize = sizeof(gwpy_view_object),
                              .flags = Py_TPFLAGS_DEFAULT,
                              .slots = slots};
