/* The ready-made kernels, and point spread functions. */
#include "binding/binding.h"

#include <gridwave/psf.h>
#include <gridwave/smooth.h>

/* The kernel as (bytes, shape). */
static PyObject *kernel_result(gw_view *kernel, bool made) {
    PyObject *result =
        made ? Py_BuildValue("(NN)",
                             PyBytes_FromStringAndSize(kernel->data, (Py_ssize_t)sizeof(double) *
                                                                         gw_view_count(kernel)),
                             gwpy_tuple(kernel->ndim, kernel->shape))
             : NULL;
    gw_view_free(kernel);
    return result;
}

static PyObject *kernel_gaussian(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    double sigma[GW_MAX_SPATIAL_AXES] = {0};
    gw_view kernel = {0};
    const int ndim = gwpy_int(&call, "ndim");
    if (gwpy_doubles(&call, "sigma", sigma, GW_MAX_SPATIAL_AXES) == 1)
        sigma[1] = sigma[2] = sigma[0];
    return kernel_result(&kernel, GWPY_RUN(&call, gw_kernel_gaussian(ndim, sigma, &kernel)));
}

static PyObject *kernel_disk(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_view kernel = {0};
    const int ndim = gwpy_int(&call, "ndim");
    const double radius = gwpy_double(&call, "radius");
    return kernel_result(&kernel, GWPY_RUN(&call, gw_kernel_disk(ndim, radius, &kernel)));
}

static PyObject *kernel_box(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    int64_t size[GW_MAX_SPATIAL_AXES] = {0};
    gw_view kernel = {0};
    const int ndim = gwpy_int(&call, "ndim");
    if (gwpy_int64s(&call, "size", size, GW_MAX_SPATIAL_AXES) == 1)
        size[1] = size[2] = size[0];
    return kernel_result(&kernel, GWPY_RUN(&call, gw_kernel_box(ndim, size, &kernel)));
}

static PyObject *gaussian_factor(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_factors factors = {0};
    const double sigma = gwpy_double(&call, "sigma");
    const int64_t order = gwpy_int64(&call, "order");
    const double truncate = gwpy_double(&call, "truncate");
    return kernel_result(
        factors.along, GWPY_RUN(&call, gw_factors_gaussian(1, &sigma, &order, truncate, &factors)));
}

static PyObject *kernel_from_bead(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *stack = gwpy_view(&call);
    gw_view kernel = {0};
    return kernel_result(
        &kernel, GWPY_RUN(&call, gw_kernel_from_bead(call.context, stack, &kernel, &call.how)));
}

static PyObject *kernel_widefield(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    int64_t shape[GW_MAX_SPATIAL_AXES] = {0};
    double spacing[GW_MAX_SPATIAL_AXES] = {0};
    gw_optics optics = {.size = sizeof optics};
    const int ndim = gwpy_int64s(&call, "shape", shape, GW_MAX_SPATIAL_AXES);
    const int count = gwpy_doubles(&call, "spacing", spacing, GW_MAX_SPATIAL_AXES);
    if (count == 1)
        spacing[1] = spacing[2] = spacing[0];
    else if (count != ndim)
        gwpy_fail(&call, PyExc_ValueError,
                  "spacing has %d values but shape has %d; give one, or one per axis", count, ndim);
    optics.na = gwpy_double(&call, "na");
    optics.wavelength = gwpy_double(&call, "wavelength");
    optics.index = gwpy_double(&call, "index");
    optics.sample_index = gwpy_given(&call) ? gwpy_double(&call, "sample_index") : 0;
    optics.depth = gwpy_double(&call, "depth");
    gw_view kernel = {0};
    return kernel_result(
        &kernel, GWPY_RUN(&call, gw_kernel_widefield(ndim, shape, spacing, &optics, &kernel)));
}

PyMethodDef gwpy_kernels_methods[] = {{"kernel_gaussian", kernel_gaussian, METH_VARARGS, NULL},
                                      {"kernel_disk", kernel_disk, METH_VARARGS, NULL},
                                      {"kernel_box", kernel_box, METH_VARARGS, NULL},
                                      {"gaussian_factor", gaussian_factor, METH_VARARGS, NULL},
                                      {"kernel_from_bead", kernel_from_bead, METH_VARARGS, NULL},
                                      {"kernel_widefield", kernel_widefield, METH_VARARGS, NULL},
                                      {0}};
