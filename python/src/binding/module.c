/* The module gridwave._core: the binding's types, and every operation's functions. */
#include "binding/internal.h"

#include "built.h"

#define DECLARE(name) extern PyMethodDef gwpy_##name##_methods[];
#define LIST(name) gwpy_##name##_methods,

GWPY_OPERATIONS(DECLARE)

static PyMethodDef *const tables[] = {LIST(context) LIST(fingerprint) LIST(tracing)
                                          GWPY_OPERATIONS(LIST) NULL};

PyTypeObject *gwpy_call_type, *gwpy_view_type, *gwpy_plan_type;

void gwpy_object_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill_module(PyObject *module) {
    for (PyMethodDef *const *table = tables; *table; table++)
        if (PyModule_AddFunctions(module, *table) < 0)
            return false;
    return gwpy_call_prepare() && add_type(module, &gwpy_call_spec, &gwpy_call_type) &&
           add_type(module, &gwpy_view_spec, &gwpy_view_type) &&
           add_type(module, &gwpy_plan_spec, &gwpy_plan_type) &&
           PyModule_AddStringConstant(module, "VERSION", gw_version()) == 0 &&
           PyModule_AddIntConstant(module, "CUDA_MAJOR", GWPY_CUDA_MAJOR) == 0;
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gridwave._core",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
