/* What the files of the binding share with each other, and not with the operations. */
#ifndef GWPY_INTERNAL_H
#define GWPY_INTERNAL_H

#include "binding/binding.h"

#include <gridwave/support.h>
#include <pthread.h>

#define GWPY_CONTEXT_CAPSULE "gridwave.context"

enum {
    GWPY_HOST = -1 /* in place of a GPU's number */
};

typedef struct gwpy_call_object {
    PyObject base;
    PyObject *like, *library, *progress, *context_owner, *ndarray;
    gw_context *context;
    void *stream;
    int gpu;                /* of `like` */
    int wait_for;           /* a GPU whose stream is waited for before returning, or GWPY_HOST */
    bool chose_stream;      /* the caller did */
    bool on_current_stream; /* `stream` is the one that the library of `like` is queueing on */
} gwpy_call_object;

typedef struct gwpy_view_object {
    PyObject base;
    gw_view view;
    bool writable;
    bool operand;     /* finds a plan by its form alone */
    Py_buffer buffer; /* held for an array that came by the buffer protocol */
    PyObject *owner;  /* held for any other, such as a DLPack capsule */
} gwpy_view_object;

typedef struct gwpy_plan_object {
    PyObject base;
    const gwpy_plan_kind *kind;
    void *plan;
    PyObject *context_owner;
    pthread_mutex_t lock;
    _Atomic unsigned long user; /* the thread that holds the lock, or 0 */
    char *fingerprint;          /* in the cache */
    size_t fingerprint_bytes;
    unsigned long long last_use;
} gwpy_plan_object;

extern PyType_Spec gwpy_call_spec, gwpy_view_spec, gwpy_plan_spec;
extern PyTypeObject *gwpy_call_type, *gwpy_view_type, *gwpy_plan_type;
extern PyMethodDef gwpy_context_methods[], gwpy_fingerprint_methods[], gwpy_tracing_methods[];

/* Once, before any Call is made. */
bool gwpy_call_prepare(void);

/* New references, from the caches that `call` names: a Call, or its class. */
PyObject *gwpy_context_for(PyObject *call, PyObject *device, PyObject *threads);
PyObject *gwpy_library_of(PyObject *call, PyObject *array);

/* What the array's library says: the module that takes over a call with it, or None. */
PyObject *gwpy_adapter_for(PyObject *call, PyObject *array);

/* A View of a buffer or a DLPack capsule; and one of writable memory that `owner` holds. */
PyObject *gwpy_view_new(const char *name, PyObject *source);
PyObject *gwpy_view_wrap(const gw_view *view, PyObject *owner);

bool gwpy_is_dense_on_host(const gw_view *view);

static inline int gwpy_gpu_of(const gw_view *view) {
    return view->device.kind == GW_DEVICE_CUDA ? view->device.index : GWPY_HOST;
}

/* Fill in `self` from a DLPack capsule or a buffer, or raise. `name` is the argument's. */
bool gwpy_view_from_dlpack(gwpy_view_object *self, const char *name, PyObject *capsule);
bool gwpy_view_from_buffer(gwpy_view_object *self, const char *name, PyObject *array);

/* Checks and sets a view's element type, given as NumPy's kind letter and a size, and its number
 * of axes. */
bool gwpy_view_set_form(gw_view *view, const char *name, char kind, size_t bytes, int ndim);

/* The last step of deallocating an object of a heap type. */
void gwpy_object_free(PyObject *self);

/* A call whose arguments do not start with a Call, for reading them only. */
static inline gwpy_call gwpy_begin_bare(PyObject *arguments) {
    return (gwpy_call){.arguments = arguments, .wait_for = GWPY_HOST};
}

/* A call without arguments to read, for running only. */
gwpy_call gwpy_begin_with(gwpy_call_object *owner);

/* The bytes that tell one plan from another: `data`, then `table`. It may not be moved. */
typedef struct gwpy_fingerprint {
    char *data;
    size_t bytes, room;
    const void *table; /* a kernel or matrix, read where it lies */
    size_t table_bytes;
    bool complete;
    char at_first[512];
} gwpy_fingerprint;

/* Of the arguments of Call.plan(). Release it even after a failure. */
bool gwpy_fingerprint_take(gwpy_fingerprint *print, gwpy_call_object *owner, PyObject *const *given,
                           Py_ssize_t count);
void gwpy_fingerprint_release(gwpy_fingerprint *print);

/* `plans` is the cache's dict. Finding nothing gives NULL without an exception. */
PyObject *gwpy_fingerprint_find(const gwpy_fingerprint *print, PyObject *plans, bool any_stream);
bool gwpy_fingerprint_keep(const gwpy_fingerprint *print, PyObject *plans, PyObject *made);

#endif
