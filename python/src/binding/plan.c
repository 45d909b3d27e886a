/* The Plan type: the owner of any operation's plan. */
#include "binding/internal.h"

PyObject *gwpy_plan_new(gwpy_call *call, const gwpy_plan_kind *kind, void *plan, bool made) {
    gwpy_plan_object *self = made ? (void *)PyType_GenericAlloc(gwpy_plan_type, 0) : NULL;
    if (!self) {
        if (plan)
            kind->destroy(plan);
        return NULL;
    }
    self->kind = kind;
    self->plan = plan;
    self->context_owner = Py_NewRef(call->context_owner);
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return (PyObject *)self;
}

void *gwpy_plan(gwpy_call *call, const gwpy_plan_kind *kind) {
    PyObject *object = gwpy_object(call);
    gwpy_plan_object *self = (gwpy_plan_object *)object;
    if (!object || !Py_IS_TYPE(object, gwpy_plan_type) || self->kind != kind) {
        gwpy_fail(call, PyExc_TypeError, "plan is %R; use a plan of this operation", object);
        return NULL;
    }
    call->plan = self;
    return self->plan;
}

static void plan_free(PyObject *object) {
    gwpy_plan_object *self = (gwpy_plan_object *)object;
    PyThreadState *thread = PyEval_SaveThread(); /* freeing GPU memory waits for queued work */
    self->kind->destroy(self->plan);
    PyEval_RestoreThread(thread);
    PyMem_Free(self->fingerprint);
    Py_DECREF(self->context_owner);
    gwpy_object_free(object);
}

static PyObject *get_workspace_bytes(PyObject *object, void *Py_UNUSED(closure)) {
    const gwpy_plan_object *self = (gwpy_plan_object *)object;
    const gwpy_plan_kind *kind = self->kind;
    return PyLong_FromSize_t(kind->workspace_bytes ? kind->workspace_bytes(self->plan) : 0);
}

static PyObject *get_last_use(PyObject *object, void *Py_UNUSED(closure)) {
    return PyLong_FromUnsignedLongLong(((gwpy_plan_object *)object)->last_use);
}

static PyGetSetDef properties[] = {{.name = "workspace_bytes", .get = get_workspace_bytes},
                                   {.name = "last_use", .get = get_last_use},
                                   {0}};

static PyType_Slot slots[] = {{Py_tp_dealloc, plan_free}, {Py_tp_getset, properties}, {0}};

PyType_Spec gwpy_plan_spec = {.name = "gridwave._core.Plan",
                              .basicsize = sizeof(gwpy_plan_object),
                              .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                              .slots = slots};
