#include "convolve/complex_taps.h"

#include "convolve/complex_steps.h"

#include <complex.h>
#include <float.h>

static const gw_device HOST = {GW_DEVICE_CPU, 0};

bool gw_kernel_is_complex(const gw_view *kernel, const gw_factors *factors) {
    bool found = kernel && gw_dtype_is_complex(kernel->dtype);
    for (int i = 0; factors && i < factors->count; i++)
        found |= gw_dtype_is_complex(factors->along[i].dtype);
    return found;
}

static gw_status multiply_by(gw_job *job, const gw_view *factor, int64_t run,
                             const gw_view *product) {
    gw_view line;
    GW_TRY(gw_data_check("factors", factor));
    GW_TRY(gw_view_allocate(HOST, GW_COMPLEX128, 1, factor->shape, &line));
    const gw_status status = gw_job_copy(job, factor, &line);
    double complex *taps = product->data;
    for (int64_t i = 0, count = gw_view_count(product); status == GW_OK && i < count; i++)
        taps[i] *= ((const double complex *)line.data)[i / run % line.shape[0]];
    gw_view_free(&line);
    return status;
}

static gw_status multiply_out(gw_job *job, const gw_factors *factors, const gw_view *product) {
    int64_t run = gw_view_count(product); /* taps that share a value of the factor */
    for (int64_t i = 0; i < run; i++)
        ((double complex *)product->data)[i] = 1;
    for (int i = 0; i < factors->count; i++) {
        run /= product->shape[i];
        GW_TRY(multiply_by(job, &factors->along[i], run, product));
    }
    return GW_OK;
}

static gw_status check_finite(const gw_view *view) {
    const double complex *taps = view->data;
    for (int64_t i = 0, count = gw_view_count(view); i < count; i++)
        if (!isfinite(creal(taps[i])) || !isfinite(cimag(taps[i])))
            return GW_FAIL(GW_ERROR_VALUE, "kernel holds %g%+gi; every tap must be finite",
                           creal(taps[i]), cimag(taps[i]));
    return GW_OK;
}

static gw_status normalize(double complex *taps, int64_t count) {
    double complex sum = 0;
    double size = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += taps[i];
        size += cabs(taps[i]);
    }
    if (cabs(sum) <= FLT_EPSILON * size)
        return GW_FAIL(GW_ERROR_VALUE,
                       "kernel sums to %g%+gi, so normalize cannot scale it to sum 1", creal(sum),
                       cimag(sum));
    for (int64_t i = 0; i < count; i++)
        taps[i] /= sum;
    return GW_OK;
}

static gw_anchor find_peak(const gw_view *view) {
    const int64_t count = gw_view_count(view);
    const double complex *taps = view->data;
    gw_anchor anchor = {.kind = GW_ANCHOR_INDEX, .count = view->ndim};
    int64_t peak = 0;
    for (int64_t i = 1; i < count; i++)
        peak = cabs(taps[i]) > cabs(taps[peak]) ? i : peak;
    for (int axis = view->ndim - 1; axis >= 0; peak /= view->shape[axis--])
        anchor.index[axis] = peak % view->shape[axis];
    return anchor;
}

static gw_status set_on(gw_job *job, gw_complex_taps *taps, const gw_view *kernel,
                        const gw_factors *factors, const gw_convolve_options *options) {
    const int64_t count = gw_view_count(kernel);
    GW_TRY(gw_buffer_reserve(job, &taps->buffer, count, sizeof(double complex)));
    taps->view = gw_view_dense(taps->buffer.data, GW_COMPLEX128, kernel->ndim, kernel->shape);
    taps->view.device = job->device;
    GW_TRY(factors ? multiply_out(job, factors, &taps->view)
                   : gw_job_copy(job, kernel, &taps->view));
    const int axes = options->axes.count ? options->axes.count : kernel->ndim;
    if (options->anchor.kind == GW_ANCHOR_PEAK && axes < kernel->ndim)
        return GW_FAIL(
            GW_ERROR_VALUE,
            "anchor is peak, but there is a complex kernel for each layer; give an index");
    if (job->device.kind == GW_DEVICE_CPU)
        GW_TRY(check_finite(&taps->view));
    int64_t each = 1;
    for (int axis = kernel->ndim - axes; axis < kernel->ndim; axis++)
        each *= kernel->shape[axis];
    for (int64_t first = 0; options->normalize && first < count; first += each)
        GW_TRY(normalize((double complex *)taps->view.data + first, each));
    taps->anchor =
        options->anchor.kind == GW_ANCHOR_PEAK ? find_peak(&taps->view) : options->anchor;
    const gw_complex_step step = {GW_CONJUGATE, GW_COMPLEX128, count, taps->view.data,
                                  taps->view.data};
    return options->correlate ? GW_BACKEND(job->device, gw_complex_step)(job, &step) : GW_OK;
}

gw_status gw_complex_taps_set(gw_complex_taps *taps, gw_context *context, const gw_view *kernel,
                              const gw_factors *factors, const gw_convolve_options *options,
                              const gw_call *call) {
    const bool read = factors || options->normalize || options->anchor.kind == GW_ANCHOR_PEAK;
    const gw_device device = read ? HOST : kernel->device;
    gw_job job;
    if (!factors)
        GW_TRY(gw_data_check("kernel", kernel));
    GW_TRY(gw_job_begin(&job, context, device, call));
    job.call.progress = NULL;
    return gw_job_end(&job, set_on(&job, taps, kernel, factors, options));
}
