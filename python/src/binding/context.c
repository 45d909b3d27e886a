/* Contexts, and what the machine offers. */
#include "binding/internal.h"

static void context_free(PyObject *capsule) {
    gw_context_destroy(PyCapsule_GetPointer(capsule, GWPY_CONTEXT_CAPSULE));
}

static PyObject *context_create(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin_bare(arguments);
    gw_context_options options = {.size = sizeof options};
    if (gwpy_given(&call))
        (void)GWPY_CHECK(&call, gw_device_parse(gwpy_text(&call, "device"), &options.device));
    if (gwpy_given(&call)) {
        options.threads = gwpy_int(&call, "threads");
        if (options.threads == 0)
            gwpy_fail(&call, PyExc_ValueError, "threads is 0; use 1 or more, or None");
    }
    if (gwpy_given(&call)) {
        options.cufft_path = PyBytes_AsString(gwpy_object(&call));
        call.failed = !options.cufft_path;
    }
    gw_context *context = NULL;
    if (!GWPY_RUN(&call, gw_context_create(&options, &context)))
        return NULL;
    PyObject *capsule = PyCapsule_New(context, GWPY_CONTEXT_CAPSULE, context_free);
    if (!capsule)
        gw_context_destroy(context);
    return capsule;
}

/* What a new context would read. os.environ would take ten times as long as getenv(). */
static const char *const variables[] = {"GRIDWAVE_DEVICE", "GRIDWAVE_ISA", "GRIDWAVE_MEMORY"};

/* The latest call's device, threads, values of `variables` and context; used under the GIL. */
static PyObject *latest;

static bool has_values(PyObject *settings, const char *const *values) {
    for (int i = 0; i < GW_COUNT_OF(variables); i++) {
        PyObject *kept = PyTuple_GetItem(settings, i);
        if (kept == Py_None ? values[i] != NULL
                            : !values[i] || strcmp(values[i], PyBytes_AsString(kept)) != 0)
            return false;
    }
    return true;
}

PyObject *gwpy_context_for(PyObject *call, PyObject *device, PyObject *threads) {
    const char *values[GW_COUNT_OF(variables)];
    for (int i = 0; i < GW_COUNT_OF(variables); i++)
        values[i] = getenv(variables[i]);
    if (latest && PyTuple_GetItem(latest, 0) == device && PyTuple_GetItem(latest, 1) == threads &&
        has_values(PyTuple_GetItem(latest, 2), values))
        return Py_NewRef(PyTuple_GetItem(latest, 3));
    PyObject *settings = Py_BuildValue("(yyy)", values[0], values[1], values[2]);
    PyObject *name = !settings           ? NULL
                     : device == Py_None ? Py_NewRef(device)
                                         : PyObject_Str(device);
    PyObject *owner =
        name ? PyObject_CallMethod(call, "_context", "OOO", name, threads, settings) : NULL;
    if (owner) {
        PyObject *before = latest;
        latest = PyTuple_Pack(4, device, threads, settings, owner);
        if (!latest)
            Py_CLEAR(owner);
        Py_XDECREF(before);
    }
    Py_XDECREF(name);
    Py_XDECREF(settings);
    return owner;
}

static PyObject *context_forget(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    Py_CLEAR(latest);
    return gwpy_none(true);
}

static PyObject *describe_cpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const gwpy_call call = gwpy_begin(arguments);
    if (call.failed)
        return NULL;
    return Py_BuildValue("(si)", gw_isa_name(gw_context_isa(call.context)),
                         gw_context_threads(call.context));
}

static PyObject *count_gpus(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin_bare(arguments);
    int count = 0;
    return GWPY_RUN(&call, gw_cuda_count(&count)) ? PyLong_FromLong(count) : NULL;
}

static PyObject *describe_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin_bare(arguments);
    const int index = gwpy_int(&call, "index");
    gw_cuda_info info = {.size = sizeof info};
    if (!GWPY_RUN(&call, gw_cuda_describe(index, &info)))
        return NULL;
    return Py_BuildValue("(siin)", info.name, info.capability, info.multiprocessors,
                         (Py_ssize_t)info.memory_bytes);
}

PyMethodDef gwpy_context_methods[] = {
    {"context_create", context_create, METH_VARARGS, NULL},
    {"context_forget", context_forget, METH_NOARGS, NULL},
    {"describe_cpu", describe_cpu, METH_VARARGS, NULL},
    {"count_gpus", count_gpus, METH_VARARGS, NULL},
    {"describe_gpu", describe_gpu, METH_VARARGS, NULL},
    {0},
};
