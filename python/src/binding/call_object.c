/* The Call type: one call's context and stream, and the arrays and plan that it uses.
 *
 * Here are the steps that every call takes, which in Python would cost more than the work on a
 * small array. Its subclass in _call.py has the occasional ones, and names the helpers in use. */
#include "binding/internal.h"

#include <structmember.h>

typedef enum attribute {
    DTYPE_NAME,
    GIVEN_OUTPUT,
    LIBRARY_OF,
    MAKE_PLAN,
    NDARRAY,
    PLANS,
    STREAM_HANDLE,
    ADAPTER,
    ADDRESS,
    CURRENT_STREAM,
    EMPTY,
    EXPORT,
    GPU,
    IS_CAPTURING,
    TELLS_STREAM,
    ATTRIBUTES
} attribute;

/* Interned, since a fresh string would miss Python's look-up cache. */
static PyObject *names[ATTRIBUTES];

bool gwpy_call_prepare(void) {
    static const char *const texts[ATTRIBUTES] = {[DTYPE_NAME] = "_dtype_name",
                                                  [GIVEN_OUTPUT] = "_given_output",
                                                  [LIBRARY_OF] = "_library_of",
                                                  [MAKE_PLAN] = "_make_plan",
                                                  [NDARRAY] = "_ndarray",
                                                  [PLANS] = "_plans",
                                                  [STREAM_HANDLE] = "_stream_handle",
                                                  [ADAPTER] = "adapter",
                                                  [ADDRESS] = "address",
                                                  [CURRENT_STREAM] = "current_stream",
                                                  [EMPTY] = "empty",
                                                  [EXPORT] = "export",
                                                  [GPU] = "gpu",
                                                  [IS_CAPTURING] = "is_capturing",
                                                  [TELLS_STREAM] = "tells_stream"};
    for (attribute i = 0; i < ATTRIBUTES; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return false;
    return true;
}

#define METHOD(object, name, ...)                                                                  \
    PyObject_CallMethodObjArgs((PyObject *)(object), names[name], __VA_ARGS__, NULL)

/* Takes the reference, which may be NULL. The caller asks PyErr_Occurred(). */
static unsigned long long take_integer(PyObject *number) {
    const unsigned long long value = number ? PyLong_AsUnsignedLongLongMask(number) : 0;
    Py_XDECREF(number);
    return value;
}

static bool has_count(Py_ssize_t count, Py_ssize_t least, Py_ssize_t most) {
    if (count < least || count > most)
        PyErr_Format(PyExc_TypeError, "give %zd to %zd arguments, not %zd", least, most, count);
    return count >= least && count <= most;
}

/* ---- Libraries and streams ---- */

/* Where an array lies. */
typedef struct home {
    PyObject *library; /* a new reference */
    int gpu;
} home;

static bool is_ndarray(const gwpy_call_object *self, PyObject *array) {
    return (PyObject *)Py_TYPE(array) == self->ndarray;
}

/* The two latest answers are kept, under the GIL: most calls mix NumPy with one other library. */
PyObject *gwpy_library_of(PyObject *call, PyObject *array) {
    static struct known { PyObject *type, *library; } latest[2];
    PyObject *type = (PyObject *)Py_TYPE(array);
    for (int i = 0; i < GW_COUNT_OF(latest); i++)
        if (latest[i].type == type)
            return Py_NewRef(latest[i].library);
    PyObject *library = METHOD(call, LIBRARY_OF, type);
    if (library) {
        const struct known oldest = latest[1];
        latest[1] = latest[0];
        latest[0] = (struct known){Py_NewRef(type), Py_NewRef(library)};
        Py_XDECREF(oldest.type);
        Py_XDECREF(oldest.library);
    }
    return library;
}

PyObject *gwpy_adapter_for(PyObject *call, PyObject *array) {
    PyObject *library = gwpy_library_of(call, array);
    PyObject *adapter = library ? METHOD(library, ADAPTER, array) : NULL;
    Py_XDECREF(library);
    return adapter;
}

static bool find_home(gwpy_call_object *self, PyObject *array, home *found) {
    found->gpu = GWPY_HOST;
    found->library = gwpy_library_of((PyObject *)self, array);
    if (found->library && !is_ndarray(self, array))
        found->gpu = (int)take_integer(METHOD(found->library, GPU, array));
    return !PyErr_Occurred();
}

/* False if the library does not tell, or raises. */
static bool find_current_stream(home where, void **stream) {
    PyObject *tells = PyObject_GetAttr(where.library, names[TELLS_STREAM]);
    PyObject *gpu = tells == Py_True ? PyLong_FromLong(where.gpu) : NULL;
    if (gpu)
        *stream = (void *)(uintptr_t)take_integer(METHOD(where.library, CURRENT_STREAM, gpu));
    Py_XDECREF(tells);
    Py_XDECREF(gpu);
    return gpu && !PyErr_Occurred();
}

/* A stream belongs to one GPU. The library reaches arrays on another through its default stream. */
static void *stream_on(const gwpy_call_object *self, int gpu) {
    return self->gpu == GWPY_HOST || gpu == GWPY_HOST || gpu == self->gpu ? self->stream : NULL;
}

/* The stream that an array's library must make it ready on, or None if it is. */
static PyObject *stream_to_order(gwpy_call_object *self, home where) {
    if (where.gpu == GWPY_HOST ||
        (self->on_current_stream && where.library == self->library && where.gpu == self->gpu))
        return Py_NewRef(Py_None);
    void *ours = stream_on(self, where.gpu), *theirs = NULL;
    const bool known = find_current_stream(where, &theirs);
    if (PyErr_Occurred())
        return NULL;
    if (known && theirs == ours)
        return Py_NewRef(Py_None);
    /* The library's later work is not ordered after ours. That is the caller's to arrange only if
     * they chose the stream and can know the library's. */
    if (!known || !self->chose_stream)
        self->wait_for = self->gpu == GWPY_HOST ? where.gpu : self->gpu;
    return PyLong_FromVoidPtr(ours);
}

/* ---- Making and freeing ---- */

static bool find_context(gwpy_call_object *self, PyObject *device, PyObject *threads) {
    self->context_owner = gwpy_context_for((PyObject *)self, device, threads);
    if (self->context_owner)
        self->context = PyCapsule_GetPointer(self->context_owner, GWPY_CONTEXT_CAPSULE);
    return self->context != NULL;
}

static bool set_up(gwpy_call_object *self, PyObject *device, PyObject *threads, PyObject *stream) {
    home where = {0};
    self->ndarray = PyObject_GetAttr((PyObject *)self, names[NDARRAY]);
    const bool found = self->ndarray && find_home(self, self->like, &where);
    self->library = where.library;
    self->gpu = where.gpu;
    self->wait_for = GWPY_HOST;
    if (!found || !find_context(self, device, threads))
        return false;
    self->chose_stream = stream != Py_None;
    if (self->chose_stream)
        self->stream = (void *)(uintptr_t)take_integer(METHOD(self, STREAM_HANDLE, stream));
    else if (self->gpu != GWPY_HOST)
        self->on_current_stream = find_current_stream(where, &self->stream);
    return !PyErr_Occurred();
}

static PyObject *call_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *like, *device = Py_None, *threads = Py_None, *stream = Py_None, *progress = Py_None;
    if (keywords)
        return PyErr_Format(PyExc_TypeError, "Call takes no keywords");
    if (!PyArg_UnpackTuple(arguments, "Call", 1, 5, &like, &device, &threads, &stream, &progress))
        return NULL;
    gwpy_call_object *self = (gwpy_call_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->like = Py_NewRef(like);
    self->progress = Py_NewRef(progress);
    if (!set_up(self, device, threads, stream))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static int call_traverse(PyObject *object, visitproc visit, void *arg) {
    const gwpy_call_object *self = (gwpy_call_object *)object;
    Py_VISIT(Py_TYPE(object));
    Py_VISIT(self->like);
    Py_VISIT(self->progress);
    return 0;
}

static void call_free(PyObject *object) {
    gwpy_call_object *self = (gwpy_call_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    PyObject *held[] = {self->like, self->progress, self->library, self->context_owner,
                        self->ndarray};
    for (int i = 0; i < GW_COUNT_OF(held); i++)
        Py_XDECREF(held[i]);
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

/* ---- Arrays ---- */

static PyObject *view_of(gwpy_call_object *self, const char *name, PyObject *array) {
    if (is_ndarray(self, array))
        return gwpy_view_new(name, array);
    home where = {self->library, self->gpu};
    if (array == self->like)
        Py_INCREF(where.library);
    const bool found = array == self->like || find_home(self, array, &where);
    PyObject *stream = found ? stream_to_order(self, where) : NULL;
    PyObject *text = stream ? PyUnicode_FromString(name) : NULL;
    PyObject *exported = text ? METHOD(where.library, EXPORT, text, array, stream) : NULL;
    PyObject *view = exported ? gwpy_view_new(name, exported) : NULL;
    Py_XDECREF(exported);
    Py_XDECREF(text);
    Py_XDECREF(stream);
    Py_XDECREF(where.library);
    return view;
}

static PyObject *call_input(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    const char *name = has_count(count, 2, 2) ? PyUnicode_AsUTF8AndSize(given[0], NULL) : NULL;
    return name ? view_of((gwpy_call_object *)self, name, given[1]) : NULL;
}

static PyObject *call_operand(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    PyObject *input = call_input(self, given, count);
    if (input)
        ((gwpy_view_object *)input)->operand = true;
    return input;
}

static PyObject *copy_to_table(gwpy_call_object *self, const gw_view *view) {
    const gw_dtype dtype = gw_dtype_is_complex(view->dtype) ? GW_COMPLEX128 : GW_FLOAT64;
    const int64_t bytes = (int64_t)gw_dtype_size(dtype);
    const int64_t count = gw_view_count(view); /* a broadcast array may have any */
    PyObject *memory = count > PY_SSIZE_T_MAX / bytes
                           ? PyErr_NoMemory()
                           : PyByteArray_FromStringAndSize(NULL, count * bytes);
    if (!memory)
        return NULL;
    const gw_view table =
        gw_view_dense(count ? PyByteArray_AsString(memory) : NULL, dtype, view->ndim, view->shape);
    gwpy_call call = gwpy_begin_with(self);
    call.how.stream = stream_on(self, gwpy_gpu_of(view));
    const bool copied = GWPY_RUN(&call, gw_copy(call.context, view, &table, &call.how));
    PyObject *made = copied ? gwpy_view_wrap(&table, memory) : NULL;
    Py_DECREF(memory);
    return made;
}

static PyObject *call_table(PyObject *self, PyObject *const *given, Py_ssize_t count) {
    const bool takes_complex = count == 3 && given[2] == Py_True;
    PyObject *input = call_input(self, given, count - takes_complex);
    if (!input)
        return NULL;
    const gw_view *view = &((gwpy_view_object *)input)->view;
    if (view->dtype == GW_FLOAT64 && !view->swapped && gwpy_is_dense_on_host(view) &&
        (uintptr_t)view->data % sizeof(double) == 0)
        return input;
    PyObject *table =
        gw_dtype_is_complex(view->dtype) && !takes_complex
            ? PyErr_Format(PyExc_TypeError, "%U is %s; use real numbers here, not complex numbers",
                           given[0], gw_dtype_name(view->dtype))
            : copy_to_table((gwpy_call_object *)self, view);
    Py_DECREF(input);
    return table;
}

/* A new array on the library's current stream needs no ordering, and all but its address is known.
 * Exporting it would take a microsecond. */
static PyObject *view_of_new(gwpy_call_object *self, PyObject *array, PyObject *shape,
                             PyObject *dtype) {
    gwpy_call call = {.arguments = PyTuple_Pack(2, dtype, shape)};
    int64_t sizes[GW_MAX_AXES];
    call.failed = !call.arguments;
    const gw_dtype type = gwpy_dtype(&call);
    const int ndim = PyTuple_Size(shape) == 0 ? 0 : gwpy_int64s(&call, "shape", sizes, GW_MAX_AXES);
    Py_XDECREF(call.arguments);
    const uintptr_t address = call.failed ? 0 : take_integer(METHOD(self->library, ADDRESS, array));
    if (PyErr_Occurred())
        return NULL;
    gw_view view = gw_view_dense((void *)address, type, ndim, sizes);
    view.device = (gw_device){GW_DEVICE_CUDA, self->gpu};
    return gwpy_view_wrap(&view, array);
}

/* A new array's pages are not yet in use. Past a cgroup's limit, writing them kills the process. */
static bool has_room(gwpy_call_object *self, PyObject *result) {
    const gw_view *view = &((gwpy_view_object *)result)->view;
    gwpy_call call = gwpy_begin_with(self);
    const size_t bytes = gw_view_count(view) * gw_dtype_size(view->dtype);
    return self->gpu != GWPY_HOST ||
           gwpy_check(&call, gw_context_check_memory(self->context, bytes));
}

static PyObject *call_output(PyObject *object, PyObject *const *given, Py_ssize_t count) {
    gwpy_call_object *self = (gwpy_call_object *)object;
    if (!has_count(count, 2, 4))
        return NULL;
    PyObject *shape = given[0], *asked = count > 2 ? given[2] : Py_None;
    if (count > 3 && given[3] != Py_None)
        return METHOD(self, GIVEN_OUTPUT, shape, asked, given[3]);
    PyObject *dtype = asked == Py_None ? Py_NewRef(given[1]) : METHOD(self, DTYPE_NAME, asked);
    PyObject *array = dtype ? METHOD(self->library, EMPTY, shape, dtype, self->like) : NULL;
    PyObject *view = !array ? NULL
                     : self->on_current_stream && !is_ndarray(self, array)
                         ? view_of_new(self, array, shape, dtype)
                         : view_of(self, "the result", array);
    PyObject *pair = view && has_room(self, view) ? PyTuple_Pack(2, array, view) : NULL;
    Py_XDECREF(view);
    Py_XDECREF(array);
    Py_XDECREF(dtype);
    return pair;
}

/* ---- Plans ---- */

static PyObject *make_plan(gwpy_call_object *self, PyObject *const *given, Py_ssize_t count) {
    PyObject *arguments = PyTuple_New(count - 1);
    for (Py_ssize_t i = 1; arguments && i < count; i++)
        (void)PyTuple_SetItem(arguments, i - 1, Py_NewRef(given[i]));
    PyObject *plan = arguments ? METHOD(self, MAKE_PLAN, given[0], arguments) : NULL;
    Py_XDECREF(arguments);
    return plan;
}

/* No plan can be made while a CUDA graph is being captured, and PyTorch captures on a stream of its
 * own after waiting for the others. So that stream takes over the plan of an earlier call. */
static PyObject *plan_of_warm_up(gwpy_call_object *self, const gwpy_fingerprint *print,
                                 PyObject *plans) {
    if (!self->stream)
        return NULL; /* the default stream is never captured */
    PyObject *answer = METHOD(self->library, IS_CAPTURING, self->like);
    const bool capturing = answer == Py_True;
    Py_XDECREF(answer);
    return capturing ? gwpy_fingerprint_find(print, plans, true) : NULL;
}

static PyObject *call_plan(PyObject *object, PyObject *const *given, Py_ssize_t count) {
    gwpy_call_object *self = (gwpy_call_object *)object;
    gwpy_fingerprint print;
    PyObject *plans = has_count(count, 2, INT_MAX) ? PyObject_GetAttr(object, names[PLANS]) : NULL;
    if (!plans)
        return NULL;
    const bool taken = gwpy_fingerprint_take(&print, self, given, count);
    PyObject *plan = taken ? gwpy_fingerprint_find(&print, plans, false) : NULL;
    if (taken && !plan) {
        plan = plan_of_warm_up(self, &print, plans);
        if (!plan && !PyErr_Occurred())
            plan = make_plan(self, given, count);
        if (plan && !gwpy_fingerprint_keep(&print, plans, plan))
            Py_CLEAR(plan);
    }
    gwpy_fingerprint_release(&print);
    Py_DECREF(plans);
    return plan;
}

#define FAST(name)                                                                                 \
    { #name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL, NULL }

static PyMethodDef methods[] = {FAST(input),  FAST(operand), FAST(table),
                                FAST(output), FAST(plan),    {0}};

static PyMemberDef members[] = {{"gpu", T_INT, offsetof(gwpy_call_object, gpu), READONLY, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_new, call_new},           {Py_tp_dealloc, call_free},
                              {Py_tp_traverse, call_traverse}, {Py_tp_methods, methods},
                              {Py_tp_members, members},        {0}};

PyType_Spec gwpy_call_spec = {.name = "gridwave._core.Call",
                              .basicsize = sizeof(gwpy_call_object),
                              .flags =
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                              .slots = slots};
