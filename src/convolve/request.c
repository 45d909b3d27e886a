#include "convolve/request.h"

#include "convolve/cells.h"
#include "convolve/taps.h"

#include <stdlib.h>

static const double DEFAULT_MIN_WEIGHT = 1e-3;

/* Folding an odd factor that outgrows its axis saves time, but it no longer cancels exactly. */
static const int64_t MOST_UNFOLDED_TAPS = 1024;

/* What is assumed of taps that are not read: a large sum, as headroom costs nothing, and a small
 * core, for which an FFT looks hardest at its inputs' contrast. */
static const gw_tap_norms UNREAD_NORMS = {.sum = 0x1p12, .most = 0x1p12, .least = 0x1p12};

/* ---- Names ---- */

static const char *const METHODS[] = {"auto", "direct", "separable", "fft"};
static const char *const EXTENTS[] = {"same", "full", "valid"};
static const char *const NAN_RULES[] = {"propagate", "interpolate", "preserve"};

const char *gw_convolve_method_name(gw_convolve_method method) {
    return (unsigned)method < GW_COUNT_OF(METHODS) ? METHODS[method] : "unknown";
}

gw_status gw_convolve_method_parse(const char *name, gw_convolve_method *method) {
    int index;
    GW_REQUIRE(method);
    GW_TRY(gw_name_find("method", name, METHODS, GW_COUNT_OF(METHODS), &index));
    *method = (gw_convolve_method)index;
    return GW_OK;
}

gw_status gw_extent_parse(const char *name, gw_extent *extent) {
    int index;
    GW_REQUIRE(extent);
    GW_TRY(gw_name_find("extent", name, EXTENTS, GW_COUNT_OF(EXTENTS), &index));
    *extent = (gw_extent)index;
    return GW_OK;
}

gw_status gw_nan_rule_parse(const char *name, gw_nan_rule *rule) {
    int index;
    GW_REQUIRE(rule);
    GW_TRY(gw_name_find("nan", name, NAN_RULES, GW_COUNT_OF(NAN_RULES), &index));
    *rule = (gw_nan_rule)index;
    return GW_OK;
}

/* ---- Shapes ---- */

static gw_status check_choice(const char *name, unsigned value, unsigned last) {
    if (value > last)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %d; its enum allows 0 to %u", name, (int)value, last);
    return GW_OK;
}

static gw_status check_options(const gw_convolve_options *options) {
    GW_TRY(check_choice("method", options->method, GW_CONVOLVE_FFT));
    GW_TRY(check_choice("extent", options->extent, GW_EXTENT_VALID));
    GW_TRY(check_choice("nan", options->nan, GW_NAN_PRESERVE));
    GW_TRY(check_choice("anchor.kind", options->anchor.kind, GW_ANCHOR_PEAK));
    GW_TRY(check_choice("dtype", options->dtype, GW_COMPLEX128));
    if (!(options->min_weight >= 0 && options->min_weight <= 1))
        return GW_FAIL(GW_ERROR_VALUE, "min_weight is %g; it must be from 0 to 1",
                       options->min_weight);
    return gw_conventions_check(options);
}

static gw_status resolve_axes(const gw_convolve_request *request, const gw_view *kernel,
                              gw_axes *axes) {
    const char *name = request->kernel_name;
    const gw_axes *given = &request->options.axes;
    if (kernel->ndim < 1 || kernel->ndim > GW_MAX_SPATIAL_AXES || gw_view_count(kernel) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s; it must have 1, 2 or 3 axes, none empty",
                       name, gw_shape_text(kernel->ndim, kernel->shape).text);
    if (kernel->ndim > request->like.ndim)
        return GW_FAIL(GW_ERROR_VALUE, "%s has %d axes, but the input, of shape %s, has only %d",
                       name, kernel->ndim,
                       gw_shape_text(request->like.ndim, request->like.shape).text,
                       request->like.ndim);
    if (given->count != 0 && given->count != kernel->ndim)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d, but %s has %d; give one for each of them",
                       given->count, name, kernel->ndim);
    return gw_axes_resolve(given, request->like.ndim, kernel->ndim, axes);
}

gw_view gw_request_kernel(const gw_convolve_request *request, const gw_view *kernels,
                          int64_t index) {
    const int own = request->axes.count, leading = kernels->ndim - own;
    gw_view one = *kernels;
    one.ndim = own;
    memmove(one.shape, one.shape + leading, own * sizeof *one.shape);
    memmove(one.strides, one.strides + leading, own * sizeof *one.strides);
    for (int axis = leading - 1; axis >= 0 && index > 0; axis--) {
        one.data = (char *)one.data + index % kernels->shape[axis] * kernels->strides[axis];
        index /= kernels->shape[axis];
    }
    return one;
}

/* Broadcasts a kernel's leading axes to the layers. */
static gw_status resolve_layers(gw_convolve_request *request, const gw_view *kernel) {
    const gw_view *like = &request->like;
    const int leading = kernel->ndim - request->axes.count;
    int axis_of[GW_MAX_AXES], count = 0;
    int64_t layers[GW_MAX_AXES];
    unsigned worked = 0;
    for (int i = 0; i < request->axes.count; i++)
        worked |= 1U << request->axes.index[i];
    for (int axis = 0; axis < like->ndim; axis++) {
        axis_of[count] = axis;
        layers[count] = like->shape[axis];
        count += !(worked >> axis & 1);
    }
    request->kernels = 1;
    for (int i = 0, at = count - leading; i < leading; i++, at++) {
        if (at < 0 || (kernel->shape[i] != 1 && kernel->shape[i] != layers[at]))
            return GW_FAIL(GW_ERROR_VALUE,
                           "kernel has shape %s and axes names %d; its leading axes must then "
                           "broadcast to the input's layers, of shape %s",
                           gw_shape_text(kernel->ndim, kernel->shape).text, request->axes.count,
                           gw_shape_text(count, layers).text);
        request->varying |= (unsigned)(kernel->shape[i] != 1) << axis_of[at];
        request->kernels *= kernel->shape[i];
    }
    return GW_OK;
}

/* Makes every check that needs only shapes, and sets the output's. */
static gw_status resolve_shape(gw_convolve_request *request, const gw_view *kernel, gw_axes *axes) {
    const gw_extent extent = request->options.extent;
    GW_TRY(check_options(&request->options));
    GW_TRY(gw_data_check_form(request->kernel_name, kernel));
    const int given = request->problem.deconvolving ? 0 : request->options.axes.count;
    request->axes.count = given > 0 && given < kernel->ndim ? given : kernel->ndim;
    const gw_view one = gw_request_kernel(request, kernel, 0);
    GW_TRY(resolve_axes(request, &one, axes));
    request->axes = *axes;
    GW_TRY(resolve_layers(request, kernel));
    memcpy(request->output_shape, request->like.shape, sizeof request->output_shape);
    for (int i = 0; i < axes->count; i++) {
        int64_t *size = &request->output_shape[axes->index[i]];
        const int64_t taps = one.shape[i];
        if (*size == 0 || extent == GW_EXTENT_SAME)
            continue;
        if (extent == GW_EXTENT_VALID && taps > *size)
            return GW_FAIL(GW_ERROR_VALUE,
                           "extent is valid, but the kernel has %lld taps along axis %d and the "
                           "input only %lld cells; use same or full",
                           (long long)taps, axes->index[i], (long long)*size);
        *size += extent == GW_EXTENT_FULL ? taps - 1 : 1 - taps;
    }
    gw_view output = request->like;
    memcpy(output.shape, request->output_shape, sizeof output.shape);
    return gw_data_check_form("output", &output);
}

gw_status gw_convolve_shape(const gw_view *input, const gw_view *kernel,
                            const gw_convolve_options *options, int64_t *shape) {
    gw_axes axes;
    GW_REQUIRE(shape);
    GW_TRY(gw_data_check_form("input", input));
    gw_convolve_request request = {.like = *input, .kernel_name = "kernel"};
    GW_TRY(gw_options_read("options", options, &request.options, sizeof request.options));
    GW_TRY(resolve_shape(&request, kernel, &axes));
    memcpy(shape, request.output_shape, input->ndim * sizeof *shape);
    return GW_OK;
}

/* The axes that become (z, y, x), in array order. Those along which the kernel has one tap are no
 * different from layer axes, and either kind is taken where it makes longer rows or taller planes.
 * Deconvolution starts from each layer's mean, so its layers stay the caller's. */
static gw_axes choose_frame(const gw_convolve_request *request, const gw_view *kernel,
                            const gw_axes *axes) {
    const gw_view *like = &request->like;
    unsigned taken = 0;
    for (int i = 0; i < axes->count; i++)
        if (kernel->shape[i] > 1 || request->problem.deconvolving)
            taken |= 1U << axes->index[i];
    for (int axis = like->ndim - 1; axis >= 0 && !request->problem.deconvolving; axis--) {
        if (request->varying >> axis & 1)
            continue;
        const int count = __builtin_popcount(taken);
        const bool last = taken >> axis == 0;
        if (last ? count < 3 && like->shape[axis] >= GW_SHORTEST_ROW
                 : count < 2 && like->shape[axis] > 1)
            taken |= 1U << axis;
    }
    gw_axes frame = {0};
    for (int axis = 0; axis < like->ndim; axis++)
        if (taken >> axis & 1)
            frame.index[frame.count++] = axis;
    return frame;
}

/* ---- The kernel ---- */

/* Here `taps` has no data if `product` is not NULL, or the request leaves them unread. */

static gw_status resolve_anchor(const gw_anchor *given, const gw_view *taps,
                                const gw_product *product, int64_t *anchor) {
    if (given->kind == GW_ANCHOR_PEAK && (product || taps->data)) {
        if (product)
            gw_product_find_peak(product, anchor);
        else
            gw_taps_find_peak(taps, anchor);
        return GW_OK;
    }
    const bool chosen = given->kind == GW_ANCHOR_INDEX;
    if (chosen && given->count != taps->ndim)
        return GW_FAIL(GW_ERROR_VALUE, "anchor has %d indices; give one for each of %d axes",
                       given->count, taps->ndim);
    for (int i = 0; i < taps->ndim; i++) {
        anchor[i] = chosen ? given->index[i] : taps->shape[i] / 2;
        if (anchor[i] < 0 || anchor[i] >= taps->shape[i])
            return GW_FAIL(GW_ERROR_VALUE, "anchor is %s; it must be an index into the shape %s",
                           gw_shape_text(taps->ndim, given->index).text,
                           gw_shape_text(taps->ndim, taps->shape).text);
    }
    return GW_OK;
}

static bool leaves_inputs_out(const gw_convolve_options *options) {
    return options->nan != GW_NAN_PROPAGATE || options->mask;
}

/* `spread` is the sum of the taps' magnitudes over their `total`. */
static void set_weighting(gw_convolve_request *request, double total, double spread) {
    const gw_convolve_options *options = &request->options;
    const bool interpolate = options->nan != GW_NAN_PROPAGATE;
    /* A share is known only to within this, so one that equals min_weight passes by every method,
     * and one that is only rounding error passes by none. */
    const double precision = request->problem.real == GW_FLOAT64 ? 1e-13 : 3e-6;
    const double slack = fmin(precision * spread, 0.5);
    const double share = options->min_weight > 0 ? options->min_weight : DEFAULT_MIN_WEIGHT;
    const bool all_finite = !gw_dtype_is_float(request->like.dtype) && isfinite(options->fill);
    request->problem.weighting = (gw_weighting){.interpolate = interpolate && !all_finite,
                                                .masked = options->mask != NULL,
                                                .total = total,
                                                .least = total * fmax(share * (1 - slack), slack)};
}

static gw_status resolve_weighting(gw_convolve_request *request, const gw_view *taps,
                                   gw_product *product) {
    const gw_convolve_options *options = &request->options;
    const int64_t count = gw_view_count(taps);
    gw_tap_norms *norms = &request->problem.norms;
    *norms = product ? gw_product_norms(product) : gw_taps_norms(taps->data, count);
    if (!product && !isfinite(norms->sum))
        GW_TRY(gw_taps_check(request->kernel_name, taps));
    if (options->normalize && product) {
        GW_TRY(gw_product_normalize(product));
        *norms = gw_product_norms(product);
    } else if (options->normalize) {
        GW_TRY(gw_taps_rescale(request->kernel_name, taps->data, count, norms));
    }
    if (!leaves_inputs_out(options))
        return GW_OK;
    const double total = product ? gw_product_sum(product) : gw_taps_sum(taps->data, count);
    if (total < 0 || (product ? gw_product_cancels(product) : gw_taps_cancel(taps->data, count)))
        return GW_FAIL(GW_ERROR_VALUE,
                       "kernel sums to %g; with a mask or nan=interpolate it must have a positive "
                       "sum, beyond the rounding of its taps",
                       total);
    set_weighting(request, total, norms->sum / total);
    return GW_OK;
}

/* Sets the problem's sizes, origin and border. Returns the taps as a (z, y, x) view. */
static gw_view place_axes(gw_convolve_request *request, const gw_view *taps, const gw_axes *axes,
                          const int64_t *anchor, const gw_border *border) {
    const gw_convolve_options *options = &request->options;
    gw_correlation *problem = &request->problem;
    gw_view placed = gw_view_dense(taps->data, GW_FLOAT64, 3, (const int64_t[]){1, 1, 1});
    problem->border.fill = border->fill;
    for (int place = 0; place < 3; place++) {
        const int from = place - (3 - request->frame.count);
        const int axis = from < 0 ? -1 : request->frame.index[from];
        problem->input_size[place] = axis < 0 ? 1 : request->like.shape[axis];
        problem->output_size[place] = axis < 0 ? 1 : request->output_shape[axis];
        problem->border.rule[place] = GW_BOUNDARY_CLAMP;
        for (int i = 0; i < gw_min(axes->count, GW_MAX_SPATIAL_AXES); i++) {
            if (axes->index[i] != axis)
                continue;
            const int64_t last = taps->shape[i] - 1;
            placed.shape[place] = taps->shape[i];
            placed.strides[place] = taps->strides[i];
            problem->border.rule[place] = border->rule[3 - axes->count + i];
            const int64_t before = options->correlate ? anchor[i] : last - anchor[i];
            problem->origin[place] = options->extent == GW_EXTENT_FULL    ? -last
                                     : options->extent == GW_EXTENT_VALID ? 0
                                                                          : -before;
            problem->centre[place] = problem->origin[place] + before;
        }
        problem->kernel_size[place] = placed.shape[place];
    }
    problem->layers = gw_stack_from_view(&request->like, &request->frame).layers;
    return placed;
}

static gw_status find_factors(gw_convolve_request *request) {
    gw_correlation *problem = &request->problem;
    double *factors = request->taps + gw_box_cells(problem->kernel_size);
    /* A few roundings in the type computed in, and well inside the error bounds. */
    const double tolerance = problem->real == GW_FLOAT64 ? 1e-14 : 3e-7;
    const bool asked = request->options.method == GW_CONVOLVE_SEPARABLE;
    const double hopeless = asked ? INFINITY : 2 * tolerance * problem->norms.sum;
    const gw_misfit misfit = gw_taps_factorize(request->taps, problem->kernel_size,
                                               problem->norms.most, hopeless, factors);
    /* Beside a bright star even the faintest taps count. */
    const bool fits =
        misfit.overall <= tolerance && (asked || misfit.worst <= GW_CONTRAST_TOLERANCE / 10);
    for (int axis = 0; axis < 3 && fits; axis++) {
        problem->factors[axis] = factors;
        factors += problem->kernel_size[axis];
    }
    if (asked && !fits)
        return GW_FAIL(GW_ERROR_VALUE,
                       "method is separable, but %s is %.1e away from rank 1 and %s allows %g; use "
                       "auto, direct or fft",
                       request->kernel_name, misfit.overall, gw_dtype_name(problem->real),
                       tolerance);
    return GW_OK;
}

/* `placed` is a view of request->taps, which are put in its order, with room for factors. */
static gw_status keep_taps(gw_context *context, const gw_view *placed,
                           gw_convolve_request *request) {
    const int64_t *size = placed->shape;
    const int64_t count = gw_box_cells(size) + size[GW_Z] + size[GW_Y] + size[GW_X];
    double *former = gw_view_is_dense(placed) ? NULL : request->taps;
    double *taps = realloc(former ? NULL : request->taps, count * sizeof(double));
    if (!taps)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld taps", (long long)count);
    request->problem.taps = request->taps = taps;
    const gw_view kept = gw_view_dense(taps, GW_FLOAT64, 3, size);
    const gw_status status = former ? gw_copy(context, placed, &kept, NULL) : GW_OK;
    free(former);
    GW_TRY(status);
    if (!request->options.correlate)
        gw_taps_reverse(request->taps, gw_box_cells(size));
    return find_factors(request);
}

/* All but the address of the taps. */
static void describe_bank(gw_convolve_request *request) {
    gw_correlation *problem = &request->problem;
    unsigned others = request->varying;
    problem->norms = UNREAD_NORMS;
    if (leaves_inputs_out(&request->options))
        set_weighting(request, 1, 1);
    problem->bank =
        (gw_bank){.kernels = request->kernels, .run = 1, .normalize = request->options.normalize};
    for (int i = 0; i < request->frame.count; i++)
        others |= 1U << request->frame.index[i];
    for (int axis = 0; axis < request->like.ndim; axis++)
        if (!(others >> axis & 1) && request->varying >> axis == 0)
            problem->bank.run *= request->like.shape[axis];
}

bool gw_request_needs_taps(const gw_convolve_request *request) {
    const gw_convolve_options *options = &request->options;
    return options->anchor.kind == GW_ANCHOR_PEAK || options->method == GW_CONVOLVE_SEPARABLE ||
           gw_request_truncates(request);
}

bool gw_request_leaves_on_gpu(const gw_convolve_request *request, const gw_view *kernel) {
    return kernel->device.kind == GW_DEVICE_CUDA && request->like.device.kind == GW_DEVICE_CUDA &&
           !gw_request_needs_taps(request);
}

/* A factor along an axis outside the frame has one tap. */
static gw_status keep_factors(const gw_product *product, const gw_axes *axes,
                              gw_convolve_request *request) {
    gw_correlation *problem = &request->problem;
    const int64_t *size = problem->kernel_size, count = size[GW_Z] + size[GW_Y] + size[GW_X];
    double *kept = request->taps = malloc(count * sizeof *kept), gain = 1;
    if (!kept)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld taps", (long long)count);
    for (int i = 0; i < product->count; i++)
        gain *= product->size[i] == 1 ? product->factor[i][0] : 1;
    for (int place = 0; place < 3; kept += size[place++]) {
        const int from = place - (3 - request->frame.count);
        problem->factors[place] = kept;
        kept[0] = 1;
        for (int i = 0; i < product->count && size[place] > 1; i++)
            if (axes->index[i] == request->frame.index[from])
                memcpy(kept, product->factor[i], size[place] * sizeof *kept);
        if (!request->options.correlate)
            gw_taps_reverse(kept, size[place]);
        const bool stays_odd = request->options.conventions & GW_CONVOLVE_FLUSH &&
                               size[place] <= MOST_UNFOLDED_TAPS &&
                               gw_taps_are_odd(kept, size[place]);
        if (!stays_odd)
            gw_factor_fold(problem, place, kept);
    }
    if (!request->halfway)
        gw_factors_balance(size, gain, !request->options.conventions, request->taps);
    return GW_OK;
}

static gw_status resolve_problem(gw_context *context, const gw_view *taps, gw_product *product,
                                 const gw_axes *axes, gw_convolve_request *request) {
    gw_convolve_options *options = &request->options;
    const gw_dtype usual = gw_dtype_result(request->like.dtype);
    options->dtype = options->dtype ? options->dtype : usual;
    GW_TRY(gw_dtype_check_real("output", options->dtype));
    request->problem.input_dtype = request->like.dtype;
    request->problem.output_dtype = options->dtype;
    request->problem.real = gw_request_truncates(request)
                                ? GW_FLOAT64 /* until its taps are known */
                                : gw_compute_type(request->like.dtype, options->dtype);
    gw_border border;
    int64_t anchor[GW_MAX_SPATIAL_AXES] = {0};
    GW_TRY(gw_border_resolve(options->boundary, axes->count, GW_BOUNDARY_CLAMP, options->fill,
                             &border));
    GW_TRY(resolve_anchor(&options->anchor, taps, product, anchor));
    if (!request->unread)
        GW_TRY(resolve_weighting(request, taps, product));
    request->frame = choose_frame(request, taps, axes);
    const gw_view placed = place_axes(request, taps, axes, anchor, &border);
    if (request->unread)
        describe_bank(request);
    else
        GW_TRY(product ? keep_factors(product, axes, request)
                       : keep_taps(context, &placed, request));
    if (product)
        gw_stepwise_resolve(request, product, &border);
    gw_conventions_apply(request, product);
    return GW_OK;
}

/* request->taps holds the kernel's values, unless it is unread. */
static gw_status resolve_values(gw_context *context, const gw_view *kernel, const gw_axes *axes,
                                gw_convolve_request *request) {
    const gw_view taps = gw_view_dense(request->taps, GW_FLOAT64, kernel->ndim, kernel->shape);
    return resolve_problem(context, &taps, NULL, axes, request);
}

/* A lone factor that is no longer than its axis is a kernel already, and open to every method. */
static gw_status resolve_product(gw_context *context, const gw_view *form, gw_product *product,
                                 const gw_axes *axes, gw_convolve_request *request) {
    const gw_convolve_method method = request->options.method;
    const gw_dtype real = gw_compute_type(request->like.dtype, request->options.dtype);
    if (request->options.conventions && real == GW_FLOAT32 && !gw_request_truncates(request))
        gw_product_round(product);
    bool whole = method == GW_CONVOLVE_DIRECT || method == GW_CONVOLVE_FFT;
    for (int i = 0; i < form->ndim; i++)
        whole |= form->shape[i] == gw_view_count(form) &&
                 form->shape[i] <= request->like.shape[axes->index[i]];
    if (!whole || (request->options.conventions & GW_CONVOLVE_STEPWISE && form->ndim > 1))
        return resolve_problem(context, form, product, axes, request);
    GW_TRY(gw_product_expand(product, &request->taps));
    return resolve_values(context, form, axes, request);
}

gw_status gw_request_resolve(gw_context *context, const gw_view *kernel, const gw_call *call,
                             gw_convolve_request *request) {
    gw_axes axes;
    GW_TRY(resolve_shape(request, kernel, &axes));
    if (request->factors) {
        gw_product product = {0};
        gw_status status = gw_product_read(context, request->factors, call, &product);
        if (status == GW_OK)
            status = resolve_product(context, kernel, &product, &axes, request);
        gw_product_release(&product);
        return status;
    }
    const gw_view one = gw_request_kernel(request, kernel, 0);
    request->unread = request->kernels != 1 || gw_request_leaves_on_gpu(request, kernel);
    if (request->unread)
        GW_TRY(gw_view_check(request->kernel_name, kernel));
    else
        GW_TRY(gw_view_read_doubles(context, request->kernel_name, &one, call, &request->taps));
    return resolve_values(context, &one, &axes, request);
}
