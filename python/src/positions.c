/* Reading the positions that a Python function gives, which NumPy does in twice the time. */
#include "binding/binding.h"

static bool read_position(PyObject *position, int64_t count, double *numbers) {
    for (int64_t axis = 0; axis < count; axis++) {
        PyObject *number = PySequence_GetItem(position, axis);
        numbers[axis] = number ? PyFloat_AsDouble(number) : -1;
        Py_XDECREF(number);
        if (numbers[axis] == -1 && PyErr_Occurred())
            return false;
    }
    return true;
}

/* Fills each row of a dense float64 table on the host from the next item of an iterator. */
static PyObject *read_positions(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    PyObject *positions = gwpy_object(&call);
    const gw_view *table = gwpy_view(&call);
    bool read = table != NULL;
    for (int64_t row = 0; read && row < table->shape[0]; row++) {
        PyObject *position = PyErr_CheckSignals() == 0 ? PyIter_Next(positions) : NULL;
        read = position && read_position(position, table->shape[1],
                                         (double *)table->data + row * table->shape[1]);
        Py_XDECREF(position);
    }
    if (!read && !PyErr_Occurred())
        PyErr_SetString(PyExc_RuntimeError, "mapping raised StopIteration");
    return gwpy_none(read);
}

PyMethodDef gwpy_positions_methods[] = {{"read_positions", read_positions, METH_VARARGS, NULL},
                                        {0}};
