/* The binding of gridwave/convolve.h and gridwave/smooth.h. */
#include "binding/binding.h"

#include <float.h>
#include <gridwave/smooth.h>

static void destroy(void *plan) {
    gw_convolve_plan_destroy(plan);
}

static size_t workspace_bytes(const void *plan) {
    return gw_convolve_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind kind = {destroy, workspace_bytes};

/* None, "peak" or indices. */
static gw_anchor read_anchor(gwpy_call *call) {
    gw_anchor anchor = {.kind = GW_ANCHOR_CENTRE};
    if (gwpy_is_text(call)) {
        const char *name = gwpy_text(call, "anchor");
        if (name && strcmp(name, "peak") != 0)
            gwpy_fail(call, PyExc_ValueError, "anchor is \"%s\"; use indices or \"peak\"", name);
        anchor.kind = GW_ANCHOR_PEAK;
    } else if (gwpy_given(call)) {
        anchor.kind = GW_ANCHOR_INDEX;
        anchor.count = gwpy_int64s(call, "anchor", anchor.index, GW_MAX_SPATIAL_AXES);
    }
    return anchor;
}

/* The library refuses a kernel of too many axes itself, with the better message. */
static int rule_count(const gw_view *kernel) {
    return kernel && kernel->ndim >= 1 && kernel->ndim < GW_MAX_SPATIAL_AXES ? kernel->ndim
                                                                             : GW_MAX_SPATIAL_AXES;
}

static gw_convolve_options read_options(gwpy_call *call, const gw_view *kernel) {
    gw_convolve_options options = {.size = sizeof options};
    options.mask = gwpy_given(call) ? gwpy_view(call) : NULL;
    options.dtype = gwpy_dtype(call);
    options.axes = gwpy_axes(call);
    const char *extent = gwpy_text(call, "extent");
    (void)GWPY_CHECK(call, gw_extent_parse(extent, &options.extent));
    options.correlate = gwpy_bool(call, "correlate");
    const int named = options.axes.count;
    gwpy_boundary(call, named > 0 && named < rule_count(kernel) ? named : rule_count(kernel),
                  options.boundary);
    options.fill = gwpy_double(call, "fill");
    options.anchor = read_anchor(call);
    options.normalize = gwpy_bool(call, "normalize");
    const char *rule = gwpy_text(call, "nan");
    (void)GWPY_CHECK(call, gw_nan_rule_parse(rule, &options.nan));
    options.min_weight = gwpy_double(call, "min_weight");
    if (options.min_weight == 0) /* which in C means the default */
        options.min_weight = DBL_MIN;
    const char *method = gwpy_text(call, "method");
    (void)GWPY_CHECK(call, gw_convolve_method_parse(method, &options.method));
    if (call->next < PyTuple_Size(call->arguments)) {
        const char *conventions = gwpy_text(call, "conventions");
        (void)GWPY_CHECK(call, gw_conventions_parse(conventions, &options.conventions));
    }
    return options;
}

static PyObject *convolve_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_convolve_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_view *kernel = gwpy_view(&call);
    options.axes = gwpy_axes(&call);
    const char *extent = gwpy_text(&call, "extent");
    int64_t shape[GW_MAX_AXES];
    if (!GWPY_CHECK(&call, gw_extent_parse(extent, &options.extent)) ||
        !GWPY_CHECK(&call, gw_convolve_shape(like, kernel, &options, shape)))
        return NULL;
    return gwpy_tuple(like->ndim, shape);
}

/* A new plan reads a kernel on the default stream, which does not follow the call's. The call's
 * stream is one of `user`, if that is a GPU. */
static gw_status await_kernel(const gwpy_call *call, gw_device user, const gw_view *kernel) {
    const bool elsewhere = user.kind == GW_DEVICE_CUDA && user.index != kernel->device.index;
    return elsewhere ? GW_OK : gw_device_synchronize(kernel->device, &call->how);
}

static PyObject *convolve_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view *kernel = gwpy_view(&call);
    const gw_convolve_options options = read_options(&call, kernel);
    gw_convolve_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, await_kernel(&call, like->device, kernel)) &&
        GWPY_RUN(&call, gw_convolve_plan_create(call.context, like, kernel, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

static PyObject *convolve_copy(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_convolve_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *kernel = gwpy_view(&call);
    gw_convolve_plan *copy = NULL;
    const bool made = GWPY_RUN(&call, await_kernel(&call, gw_convolve_plan_device(plan), kernel)) &&
                      GWPY_RUN(&call, gw_convolve_plan_copy(plan, kernel, &copy));
    return gwpy_plan_new(&call, &kind, copy, made);
}

/* A run's last argument, which may be None or left out. */
static const gw_view *read_kernel(gwpy_call *call) {
    return call->next < PyTuple_Size(call->arguments) && gwpy_given(call) ? gwpy_view(call) : NULL;
}

/* GWPY_RUN() after giving the plan `kernel`, unless that is NULL. No other thread comes between. */
#define RUN_WITH(call, plan, kernel, run)                                                          \
    gwpy_none(GWPY_RUN(call, take_kernel(call, plan, kernel, &refusal) ? (run) : refusal))

static bool take_kernel(const gwpy_call *call, gw_convolve_plan *plan, const gw_view *kernel,
                        gw_status *refusal) {
    *refusal = kernel ? gw_convolve_plan_set_kernel(plan, kernel, &call->how) : GW_OK;
    return *refusal == GW_OK;
}

static PyObject *convolve_kernel_adjoint(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_convolve_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *cotangent = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_view *kernel = read_kernel(&call);
    gw_status refusal;
    return RUN_WITH(&call, plan, kernel,
                    gw_convolve_plan_kernel_adjoint(plan, input, cotangent, output, &call.how));
}

static PyObject *convolve_run_masked(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_convolve_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *mask = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_view *kernel = read_kernel(&call);
    gw_status refusal;
    return RUN_WITH(&call, plan, kernel,
                    gw_convolve_plan_run_masked(plan, input, mask, output, &call.how));
}

static PyObject *apply_plan(PyObject *arguments,
                            gw_status apply(gw_convolve_plan *, const gw_view *, const gw_view *,
                                            const gw_call *)) {
    gwpy_call call = gwpy_begin(arguments);
    gw_convolve_plan *plan = gwpy_plan(&call, &kind);
    const gw_view *input = gwpy_view(&call);
    const gw_view *output = gwpy_view(&call);
    const gw_view *kernel = read_kernel(&call);
    gw_status refusal;
    return RUN_WITH(&call, plan, kernel, apply(plan, input, output, &call.how));
}

static PyObject *convolve_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return apply_plan(arguments, gw_convolve_plan_run);
}

static PyObject *convolve_adjoint(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return apply_plan(arguments, gw_convolve_plan_adjoint);
}

static PyObject *convolve_method(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_convolve_plan *plan = gwpy_plan(&call, &kind);
    return call.failed
               ? NULL
               : PyUnicode_FromString(gw_convolve_method_name(gw_convolve_plan_method(plan)));
}

/* ---- Deconvolution ---- */

static void destroy_deconvolution(void *plan) {
    gw_deconvolve_plan_destroy(plan);
}

static size_t deconvolution_bytes(const void *plan) {
    return gw_deconvolve_plan_workspace_bytes(plan);
}

static const gwpy_plan_kind deconvolution = {destroy_deconvolution, deconvolution_bytes};

static gw_deconvolve_options read_deconvolve_options(gwpy_call *call, const gw_view *psf) {
    gw_deconvolve_options options = {.size = sizeof options};
    options.dtype = gwpy_dtype(call);
    options.axes = gwpy_axes(call);
    gwpy_boundary(call, rule_count(psf), options.boundary);
    options.anchor = read_anchor(call);
    options.background = gwpy_double(call, "background");
    options.psf_background = gwpy_double(call, "psf_background");
    const char *method = gwpy_text(call, "method");
    (void)GWPY_CHECK(call, gw_convolve_method_parse(method, &options.method));
    options.accelerate = gwpy_bool(call, "accelerate");
    return options;
}

static PyObject *deconvolve_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view *psf = gwpy_view(&call);
    const int64_t iterations = gwpy_int64(&call, "iterations");
    const gw_deconvolve_options options = read_deconvolve_options(&call, psf);
    gw_deconvolve_plan *plan = NULL;
    const bool made = GWPY_RUN(
        &call, gw_deconvolve_plan_create(call.context, like, psf, iterations, &options, &plan));
    return gwpy_plan_new(&call, &deconvolution, plan, made);
}

static PyObject *deconvolve_halo(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_view *psf = gwpy_view(&call);
    const int64_t iterations = gwpy_int64(&call, "iterations");
    const gw_deconvolve_options options = read_deconvolve_options(&call, psf);
    int64_t halo[GW_MAX_AXES];
    if (!GWPY_RUN(&call, gw_deconvolve_halo(call.context, like, psf, iterations, &options, halo)))
        return NULL;
    return gwpy_tuple(like->ndim, halo);
}

static PyObject *deconvolve_run(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_deconvolve_plan *plan = gwpy_plan(&call, &deconvolution);
    const gw_view *input = gwpy_view(&call);
    const gw_view *levels = gwpy_given(&call) ? gwpy_view(&call) : NULL;
    const gw_view *output = gwpy_view(&call);
    return gwpy_none(
        GWPY_RUN(&call, gw_deconvolve_plan_run_from(plan, input, levels, output, &call.how)));
}

static PyObject *deconvolve_warning(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_deconvolve_plan *plan = gwpy_plan(&call, &deconvolution);
    const int index = gwpy_int(&call, "index");
    return call.failed ? NULL : Py_BuildValue("z", gw_deconvolve_plan_warning(plan, index));
}

/* ---- Factors ---- */

/* Three arguments, of which the last may be None. */
static gw_factors read_factors(gwpy_call *call) {
    gw_factors factors = {0};
    for (int i = 0; i < GW_MAX_SPATIAL_AXES; i++) {
        const gw_view *factor = gwpy_given(call) ? gwpy_view(call) : NULL;
        if (factor)
            factors.along[factors.count++] = *factor;
    }
    return factors;
}

static PyObject *separable_shape(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    gw_convolve_options options = {.size = sizeof options};
    const gw_view *like = gwpy_view(&call);
    const gw_factors factors = read_factors(&call);
    options.axes = gwpy_axes(&call);
    const char *extent = gwpy_text(&call, "extent");
    int64_t shape[GW_MAX_AXES];
    if (!GWPY_CHECK(&call, gw_extent_parse(extent, &options.extent)) ||
        !GWPY_CHECK(&call, gw_separable_shape(like, &factors, &options, shape)))
        return NULL;
    return gwpy_tuple(like->ndim, shape);
}

static PyObject *separable_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gwpy_call call = gwpy_begin(arguments);
    const gw_view *like = gwpy_view(&call);
    const gw_factors factors = read_factors(&call);
    const gw_convolve_options options = read_options(&call, &(gw_view){.ndim = factors.count});
    gw_convolve_plan *plan = NULL;
    const bool made =
        GWPY_RUN(&call, gw_separable_plan_create(call.context, like, &factors, &options, &plan));
    return gwpy_plan_new(&call, &kind, plan, made);
}

#define METHOD(name)                                                                               \
    { #name, name, METH_VARARGS, NULL }

PyMethodDef gwpy_convolve_methods[] = {
    METHOD(convolve_shape),          METHOD(convolve_plan),       METHOD(convolve_copy),
    METHOD(convolve_kernel_adjoint), METHOD(convolve_run_masked), METHOD(convolve_run),
    METHOD(convolve_adjoint),        METHOD(convolve_method),     METHOD(deconvolve_plan),
    METHOD(deconvolve_run),          METHOD(deconvolve_warning),  METHOD(deconvolve_halo),
    METHOD(separable_shape),         METHOD(separable_plan),      {0}};
