/* Making the real plans of a complex one, and giving them new taps. */
#include "convolve/complex.h"

#include <stdlib.h>

/* ---- The real plans ---- */

/* Kernels for each layer get an axis for the data's parts, which come last among the layers. */
static gw_view real_kernel(const gw_convolve_plan *plan, const gw_real_plans *reals,
                           const gw_view *kernel, gw_part part) {
    const gw_view real = gw_view_part(kernel, part);
    const int axes = plan->request.axes.count;
    if (reals->first_part != GW_BOTH_PARTS || real.ndim == axes)
        return real;
    gw_view wider = gw_view_part(&real, GW_BOTH_PARTS);
    wider.shape[real.ndim] = 1;
    return gw_view_move_parts(&wider, axes);
}

/* Makes those that are missing. */
static gw_status make_real_plans(gw_job *job, const gw_convolve_plan *plan, const gw_view *like,
                                 const gw_view *kernel, gw_real_plans *reals) {
    static const uint64_t cell = 0; /* stands for the mask, which each run brings */
    const gw_complex_plan *own = plan->parts;
    const gw_view real_like = gw_view_part(like, reals->first_part);
    const gw_view mask = gw_view_dense(&cell, plan->mask.dtype, 0, NULL);
    gw_convolve_options options = plan->request.options;
    const double fill = options.fill;
    const bool hole_outside = own->joins_holes && !isfinite(fill);
    const int data_parts = gw_dtype_is_complex(like->dtype) && fill != 0 ? 2 : 1;
    options.axes = plan->request.axes;
    options.dtype = gw_dtype_part(options.dtype);
    options.mask = plan->mask.data ? &mask : NULL;
    GW_TRY(gw_device_synchronize(job->device, &job->call)); /* plans read on the default stream */
    for (int k = 0; k <= (int)own->complex_kernel; k++)
        for (int d = 0; d < data_parts; d++) {
            const gw_view taps = real_kernel(plan, reals, kernel, k);
            options.fill = hole_outside ? fill : gw_part_fill(d, fill);
            if (!reals->of[k][d])
                GW_TRY(gw_convolve_plan_make(plan->context, &real_like, &taps,
                                             plan->request.factors, &options, &reals->of[k][d]));
        }
    return GW_OK;
}

static void destroy_real_plans(gw_real_plans *reals) {
    for (int i = 0; i < 4; i++) {
        gw_convolve_plan_destroy(reals->of[i / 2][i % 2]);
        reals->of[i / 2][i % 2] = NULL;
    }
}

static size_t real_plans_bytes(const gw_real_plans *reals) {
    size_t bytes = 0;
    for (int i = 0; i < 4; i++)
        if (reals->of[i / 2][i % 2])
            bytes += gw_convolve_plan_workspace_bytes(reals->of[i / 2][i % 2]);
    return bytes;
}

static gw_status set_real_kernels(const gw_convolve_plan *plan, const gw_real_plans *reals,
                                  const gw_view *kernel, const gw_call *call) {
    for (int i = 0; i < 4; i++) {
        const gw_view taps = real_kernel(plan, reals, kernel, i / 2);
        if (reals->of[i / 2][i % 2])
            GW_TRY(gw_convolve_plan_set_kernel(reals->of[i / 2][i % 2], &taps, call));
    }
    return GW_OK;
}

/* The kernel in use. A real one is held by the real plans, perhaps with an axis for the parts. */
static gw_view present_kernel(const gw_convolve_plan *plan) {
    const gw_complex_plan *own = plan->parts;
    if (own->complex_kernel)
        return own->taps.view;
    const gw_view *held = &own->usual.of[0][0]->kernel;
    gw_view kernel = *held;
    kernel.ndim = plan->kernel.ndim;
    for (int back = 1; back <= plan->request.axes.count; back++) {
        kernel.shape[kernel.ndim - back] = held->shape[held->ndim - back];
        kernel.strides[kernel.ndim - back] = held->strides[held->ndim - back];
    }
    return kernel;
}

gw_status gw_complex_prepare_whole(gw_job *job, gw_convolve_plan *plan) {
    gw_complex_plan *own = plan->parts;
    const gw_view kernel = present_kernel(plan);
    if (own->whole.of[0][0])
        return GW_OK;
    const gw_status status = make_real_plans(job, plan, &plan->request.like, &kernel, &own->whole);
    if (status != GW_OK)
        destroy_real_plans(&own->whole);
    return status;
}

/* ---- Setting up ---- */

/* Turns `like` into the inputs that the real plans get: a piece or the whole, on the device. */
static gw_status prepare_scratch(gw_job *job, gw_convolve_plan *plan, gw_view *like) {
    gw_complex_plan *own = plan->parts;
    const gw_piecework work = gw_complex_piecework(plan);
    if (plan->request.kernels == 1)
        GW_TRY(gw_pieces_cut(job, like, &work, &plan->pieces));
    const gw_piece first =
        gw_piece_at(&work, plan->pieces.count ? plan->pieces.step : work.shape, 0);
    if (like->device.kind == GW_DEVICE_CPU) {
        *like = gw_view_dense(NULL, like->dtype, like->ndim,
                              plan->pieces.count ? first.read.shape : like->shape);
        like->device = plan->device;
    }
    const gw_view made = gw_view_dense(NULL, plan->request.options.dtype, like->ndim,
                                       plan->pieces.count ? first.made.shape : work.shape);
    const gw_view *held = own->joins_holes ? like : &made;
    return gw_buffer_reserve(job, own->joins_holes ? &own->input : &own->sums[1],
                             gw_view_count(held), gw_element_size(held->dtype));
}

static gw_status prepare(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    gw_real_plans *usual = &plan->parts->usual;
    gw_view like = plan->request.like;
    const bool empty = gw_view_count(&like) == 0,
               scratch = !empty && gw_complex_needs_scratch(plan);
    if (scratch)
        GW_TRY(prepare_scratch(job, plan, &like));
    if (plan->mask.data && !empty)
        GW_TRY(gw_convolve_plan_keep_mask(job, plan, plan->request.like.device));
    usual->first_part = gw_first_part(&like, &like, plan->request.options.fill);
    GW_TRY(make_real_plans(job, plan, &like, kernel, usual));
    plan->device = scratch ? plan->device : gw_convolve_plan_device(usual->of[0][0]);
    return GW_OK;
}

/* Makes the plan's checks and choices on the real parts, which have the caller's shapes. */
static gw_status open_real_parts(gw_convolve_plan *plan, const gw_view *kernel,
                                 const gw_call *call) {
    gw_convolve_request *request = &plan->request;
    const gw_view like = request->like, real = gw_view_part(kernel, GW_REAL_PART);
    const gw_dtype usual = gw_complex_result(like.dtype);
    const gw_dtype dtype = request->options.dtype ? request->options.dtype : usual;
    GW_TRY(gw_dtype_check_output("output", dtype, usual));
    request->like = gw_view_part(&like, GW_REAL_PART);
    request->options.dtype = gw_dtype_part(dtype);
    const gw_status status = gw_convolve_plan_open(plan, &real, 1, call);
    request->like = like;
    request->options.dtype = plan->parts->options.dtype = dtype;
    return status;
}

/* Leaves the request with what remains to be done to the taps. */
static gw_status take_complex_kernel(gw_convolve_plan *plan, const gw_view *kernel,
                                     const gw_call *call) {
    gw_convolve_request *request = &plan->request;
    gw_convolve_options *options = &request->options;
    gw_complex_taps *taps = &plan->parts->taps;
    int64_t shape[GW_MAX_AXES];
    if (options->mask || options->nan != GW_NAN_PROPAGATE)
        return GW_FAIL(GW_ERROR_TYPE,
                       "kernel is %s; with a mask, or nan other than propagate, it must be real",
                       request->factors ? "complex" : gw_dtype_name(kernel->dtype));
    GW_TRY(gw_convolve_shape(&request->like, kernel, options, shape));
    GW_TRY(gw_complex_taps_set(taps, plan->context, kernel, request->factors, options, call));
    request->factors = NULL;
    options->normalize = false;
    options->anchor = taps->anchor;
    return GW_OK;
}

gw_dtype gw_convolve_dtype(gw_dtype input, gw_dtype kernel) {
    return gw_dtype_is_complex(kernel) ? gw_complex_result(input) : gw_dtype_result(input);
}

bool gw_complex_is_needed(const gw_convolve_plan *plan, const gw_view *kernel) {
    const gw_convolve_request *request = &plan->request;
    return gw_dtype_is_complex(request->like.dtype) ||
           gw_dtype_is_complex(request->options.dtype) ||
           gw_kernel_is_complex(kernel, request->factors);
}

gw_status gw_complex_build(gw_convolve_plan *plan, const gw_view *kernel, const gw_call *call) {
    const gw_convolve_request *request = &plan->request;
    gw_complex_plan *own = plan->parts = calloc(1, sizeof *own);
    gw_job job;
    if (!own)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    GW_REQUIRE(kernel);
    own->options = request->options;
    own->options.mask = NULL;
    own->complex_kernel = gw_kernel_is_complex(kernel, request->factors);
    own->joins_holes =
        gw_dtype_is_complex(request->like.dtype) && request->options.nan != GW_NAN_PROPAGATE;
    if (own->complex_kernel) {
        GW_TRY(take_complex_kernel(plan, kernel, call));
        kernel = &own->taps.view;
    }
    GW_TRY(open_real_parts(plan, kernel, call));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    job.call.progress = NULL;
    return gw_job_end(&job, prepare(&job, plan, kernel));
}

/* ---- Other taps ---- */

static gw_status rebuild(gw_convolve_plan *plan, const gw_view *kernel, const gw_call *call) {
    gw_convolve_plan *other;
    GW_TRY(gw_device_synchronize(plan->device, call));
    GW_TRY(gw_convolve_plan_copy(plan, kernel, &other));
    const gw_convolve_plan former = *plan;
    *plan = *other;
    *other = former;
    gw_convolve_plan_destroy(other);
    return GW_OK;
}

gw_status gw_complex_set_kernel(gw_convolve_plan *plan, const gw_view *kernel,
                                const gw_call *call) {
    gw_complex_plan *own = plan->parts;
    const gw_view *taps = own->complex_kernel ? &own->arriving.view : kernel;
    if (gw_dtype_is_complex(kernel->dtype) != own->complex_kernel)
        return rebuild(plan, kernel, call);
    if (own->complex_kernel)
        GW_TRY(
            gw_complex_taps_set(&own->arriving, plan->context, kernel, NULL, &own->options, call));
    /* Other taps may move the peak, and with it the pieces' windows. */
    const bool moved = own->complex_kernel
                           ? memcmp(own->arriving.anchor.index, own->taps.anchor.index,
                                    sizeof own->taps.anchor.index) != 0
                           : plan->pieces.count > 0;
    if (own->options.anchor.kind == GW_ANCHOR_PEAK && moved)
        return rebuild(plan, kernel, call);
    GW_TRY(set_real_kernels(plan, &own->usual, taps, call));
    GW_TRY(set_real_kernels(plan, &own->whole, taps, call));
    const gw_complex_taps former = own->taps;
    own->taps = own->arriving;
    own->arriving = former;
    return GW_OK;
}

size_t gw_complex_workspace_bytes(const gw_complex_plan *own) {
    if (!own)
        return 0;
    return own->taps.buffer.bytes + own->arriving.buffer.bytes + own->input.bytes +
           own->sums[0].bytes + own->sums[1].bytes + real_plans_bytes(&own->usual) +
           real_plans_bytes(&own->whole);
}

void gw_complex_destroy(gw_complex_plan *own) {
    if (!own)
        return;
    gw_buffer *buffers[] = {&own->taps.buffer, &own->arriving.buffer, &own->input, &own->sums[0],
                            &own->sums[1]};
    destroy_real_plans(&own->usual);
    destroy_real_plans(&own->whole);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    free(own);
}
