/* Running library code from Python: the GIL, Ctrl-C, progress and errors. */
#include "binding/internal.h"

gwpy_call gwpy_begin_with(gwpy_call_object *owner) {
    return (gwpy_call){.context = owner->context,
                       .how = {.size = sizeof(gw_call), .stream = owner->stream},
                       .context_owner = owner->context_owner,
                       .progress = owner->progress,
                       .wait_for = owner->wait_for,
                       .reports = owner->progress != Py_None || owner->gpu == GWPY_HOST};
}

gwpy_call gwpy_begin(PyObject *arguments) {
    gwpy_call call = gwpy_begin_bare(arguments);
    PyObject *given = gwpy_object(&call);
    if (!given || !PyObject_TypeCheck(given, gwpy_call_type)) {
        gwpy_fail(&call, PyExc_TypeError, "call is %R; use a Call", given);
        return call;
    }
    call = gwpy_begin_with((gwpy_call_object *)given);
    call.arguments = arguments;
    call.next = 1;
    return call;
}

bool gwpy_fail(gwpy_call *call, PyObject *type, const char *format, ...) {
    if (!call->failed) {
        va_list values;
        va_start(values, format);
        PyErr_Clear();
        PyErr_FormatV(type, format, values);
        va_end(values);
    }
    call->failed = true;
    return false;
}

static PyObject *exception_for(gw_status status) {
    switch (status) {
    case GW_ERROR_VALUE: return PyExc_ValueError;
    case GW_ERROR_TYPE: return PyExc_TypeError;
    case GW_ERROR_MEMORY: return PyExc_MemoryError;
    case GW_ERROR_FILE: return PyExc_OSError;
    default: return PyExc_RuntimeError;
    }
}

bool gwpy_check(gwpy_call *call, gw_status status) {
    if (status != GW_OK)
        return gwpy_fail(call, exception_for(status), "%s", gw_last_error());
    return !call->failed;
}

/* An exception from a signal handler or from the user's callback cancels the work, and stands. */
static int report_progress(void *data, double done) {
    gwpy_call *call = data;
    PyEval_RestoreThread(call->thread);
    if (!call->failed && PyErr_CheckSignals() == 0 && call->progress != Py_None)
        Py_XDECREF(PyObject_CallFunction(call->progress, "d", done));
    call->failed = PyErr_Occurred() != NULL;
    call->thread = PyEval_SaveThread();
    return call->failed;
}

bool gwpy_enter(gwpy_call *call) {
    if (call->failed)
        return false;
    const unsigned long thread = PyThread_get_thread_ident();
    if (call->plan && call->plan->user == thread)
        return gwpy_fail(call, PyExc_RuntimeError, "a plan cannot be used inside its own run");
    call->how.progress = call->reports ? report_progress : NULL;
    call->how.progress_data = call;
    call->thread = PyEval_SaveThread();
    if (call->plan) {
        pthread_mutex_lock(&call->plan->lock);
        call->plan->user = thread;
    }
    return true;
}

bool gwpy_leave(gwpy_call *call, gw_status status) {
    if (call->wait_for >= 0 && status == GW_OK)
        status = gw_device_synchronize((gw_device){GW_DEVICE_CUDA, call->wait_for}, &call->how);
    if (call->plan) {
        call->plan->user = 0;
        pthread_mutex_unlock(&call->plan->lock);
    }
    call->how.progress = NULL;
    PyEval_RestoreThread(call->thread);
    return gwpy_check(call, status);
}

PyObject *gwpy_none(bool succeeded) {
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

PyObject *gwpy_tuple(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}
