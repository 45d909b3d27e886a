/* The prefilter is the inverse of the spline's own weights at whole pixels. Its taps decay so fast
 * that it is cut off and run as a plain separable filter. Unlike the usual recursion, that takes
 * any boundary rule, needs no order among the cells, and keeps a NaN from spoiling a whole image.
 */
#include "sample/spline.h"

enum {
    LONGEST_REACH = GW_MAX_SPLINE_TAPS / 2,
    PAGE_BYTES = 4096,
    LAYER_GAP_BYTES = 320,
    FREQUENCIES = 256 /* the period of the inverse transform; its aliases are below 1e-70 */
};

/* Coefficients held at once, unless one batch is larger. A GPU needs more to fill it. */
static const double CPU_BATCH_BYTES = 16 << 20, GPU_BATCH_BYTES = 288 << 20;

int gw_prefilter_reach(gw_interpolant filter, gw_dtype real) {
    static const int REACH[][2] = {{9, 18}, {12, 25}, {16, 33}, {20, LONGEST_REACH}};
    return filter.order ? REACH[filter.order - 2][real == GW_FLOAT64] : 0;
}

/* The inverse Fourier transform of 1 / the response of the weights, scaled to sum 1. */
static void make_taps(gw_interpolant filter, int reach, double *taps) {
    double weights[GW_WIDEST_FILTER] = {0}, cosine[FREQUENCIES], inverse[FREQUENCIES], sum = 0;
    const double *own = weights + gw_taps_before(filter.taps);
    gw_filter_weights_f64(filter.kind, filter.taps, 0, weights);
    for (int i = 0; i < FREQUENCIES; i++)
        cosine[i] = cos(2 * M_PI * i / FREQUENCIES);
    for (int i = 0; i < FREQUENCIES; i++)
        inverse[i] =
            1 / (own[0] + 2 * own[1] * cosine[i] + 2 * own[2] * cosine[2 * i % FREQUENCIES]);
    for (int k = 0; k <= reach; k++) {
        double tap = 0;
        for (int i = 0; i < FREQUENCIES; i++)
            tap += cosine[k * i % FREQUENCIES] * inverse[i];
        taps[reach - k] = taps[reach + k] = tap;
        sum += k ? 2 * tap : tap;
    }
    for (int k = 0; k <= 2 * reach; k++)
        taps[k] /= sum;
}

gw_status gw_spline_taps(gw_filter filter, gw_dtype dtype, int *count,
                         double taps[GW_MAX_SPLINE_TAPS]) {
    GW_REQUIRE(count);
    GW_REQUIRE(taps);
    const gw_interpolant spline = gw_interpolant_of(filter);
    if (!spline.order)
        return GW_FAIL(GW_ERROR_VALUE, "filter is %s; use spline2 to spline5",
                       gw_filter_name(filter));
    if (!gw_dtype_is_known(dtype))
        return GW_FAIL(GW_ERROR_TYPE, "dtype is %d; use one of gw_dtype", (int)dtype);
    const int reach = gw_prefilter_reach(spline, gw_traits_of(dtype).real);
    make_taps(spline, reach, taps);
    *count = 2 * reach + 1;
    return GW_OK;
}

/* A pad as wide as the reach gives what the rule itself does, to rounding, and is left out. */
static bool pads(const gw_sampling *work, gw_dtype real) {
    return work->pad > 0 && work->pad < gw_prefilter_reach(work->filter, real);
}

int gw_prefilter_cell_bytes(const gw_sampling *work, gw_dtype real) {
    return gw_needs_prefilter(work) ? gw_element_size(real) * (1 + pads(work, real)) : 0;
}

static bool has_axis(const gw_axes *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->index[i] == axis)
            return true;
    return false;
}

/* Batches are cut along the first axis of layers that has several. */
static void choose_batch(const gw_job *job, gw_prefilter *prefilter, const gw_axes *axes,
                         int growth, gw_dtype real) {
    const gw_view *like = &prefilter->like;
    const double budget = (double)gw_context_memory_bytes(job->context);
    const double usual = job->device.kind == GW_DEVICE_CUDA ? GPU_BATCH_BYTES : CPU_BATCH_BYTES;
    double bytes = gw_element_size(real);
    int cut = -1;
    for (int axis = like->ndim - 1; axis >= 0; axis--) {
        bytes *= (double)(like->shape[axis] + (has_axis(axes, axis) ? growth : 0));
        cut = !has_axis(axes, axis) && like->shape[axis] > 1 ? axis : cut;
    }
    prefilter->batch = *like;
    prefilter->batch_axis = (int)gw_max(cut, 0);
    if (cut < 0 || prefilter->keeps)
        return;
    const int64_t size = like->shape[cut];
    const double fitting = (budget > 0 ? fmin(usual, budget / 4) : usual) / bytes * (double)size;
    const int64_t most = (int64_t)fmin(fmax(fitting, 1), (double)size);
    prefilter->batch.shape[cut] = gw_divide_up(size, gw_divide_up(size, most));
}

/* A GPU then has no need to turn the array on its way in and out. */
static bool stays_interleaved(const gw_job *job, const gw_prefilter *prefilter, const gw_axes *axes,
                              gw_interpolant filter) {
    return job->device.kind == GW_DEVICE_CUDA && filter.taps == 4 && !prefilter->keeps &&
           axes->count == 2 && prefilter->batch.ndim == 3 && !has_axis(axes, 2) &&
           prefilter->batch.shape[2] >= GW_INTERLEAVED_LAYERS;
}

/* Lays out a batch's coefficients as dense layers, whatever the input's order, or with the layers
 * last. */
static gw_status reserve(const gw_job *job, gw_prefilter *prefilter, const gw_axes *axes,
                         int growth, bool interleaved, gw_dtype real) {
    gw_view made = prefilter->batch;
    int order[GW_MAX_AXES], count = 0;
    for (int axis = 0; axis < made.ndim; axis++)
        if (!has_axis(axes, axis) && !interleaved)
            order[count++] = axis;
    for (int i = 0; i < axes->count; i++) {
        order[count++] = axes->index[i];
        made.shape[axes->index[i]] += growth;
    }
    if (interleaved)
        order[count++] = made.ndim - 1;
    int64_t bytes = gw_element_size(real);
    while (count-- > 0) {
        /* Layers a multiple of a page apart share the sets of a CPU's caches. */
        const bool clashes = count == made.ndim - axes->count - 1 && bytes % PAGE_BYTES == 0;
        bytes += clashes && job->device.kind == GW_DEVICE_CPU ? LAYER_GAP_BYTES : 0;
        made.strides[order[count]] = bytes;
        GW_TRY(gw_size_product(bytes, made.shape[order[count]], &bytes));
    }
    GW_TRY(gw_buffer_reserve(job, &prefilter->coefficients, bytes, 1));
    made.data = prefilter->coefficients.data;
    made.dtype = real;
    made.swapped = false;
    prefilter->made = made;
    return GW_OK;
}

/* Under a rule that repeats, so do the coefficients, and any growth is cut off again. Under the
 * others they settle to the rule's value only at the end of the reach, so they keep a margin. */
static void crop(gw_prefilter *prefilter, const gw_axes *axes, const gw_border *border,
                 int margin) {
    gw_stack *stack = &prefilter->stack;
    *stack = gw_stack_from_view(&prefilter->made, axes);
    for (int axis = 3 - axes->count; axis <= GW_X; axis++) {
        prefilter->margin[axis] = gw_boundary_period(border->rule[axis], 1) ? 0 : margin;
        stack->data += (margin - prefilter->margin[axis]) * stack->stride[axis];
        stack->size[axis] -= 2 * (margin - prefilter->margin[axis]);
    }
}

/* The padded cells lie as the coefficients do. */
static gw_status prepare_padding(const gw_job *job, gw_prefilter *prefilter, const gw_axes *axes,
                                 const gw_sampling *work) {
    const gw_sample_options options = {.size = sizeof options,
                                       .axes = *axes,
                                       .filter = GW_FILTER_NEAREST,
                                       .fill = work->border.fill,
                                       .mode = work->mode};
    const int dims = axes->count;
    double rows[3 * 4] = {0};
    for (int i = 0; i < dims; i++) {
        rows[i * (dims + 1) + i] = 1;
        rows[i * (dims + 1) + dims] = -work->pad;
    }
    const gw_view matrix = gw_view_dense(rows, GW_FLOAT64, 2, (int64_t[]){dims, dims + 1});
    prefilter->padded = prefilter->made;
    GW_TRY(
        gw_buffer_reserve(job, &prefilter->padded_cells, gw_view_span(&prefilter->made).bytes, 1));
    prefilter->padded.data = prefilter->padded_cells.data;
    return gw_warp_plan_create(job->context, &prefilter->batch, &matrix, &prefilter->padded,
                               &options, &prefilter->padding);
}

static void destroy_plans(gw_prefilter *prefilter) {
    gw_convolve_plan_destroy(prefilter->plan);
    gw_warp_plan_destroy(prefilter->padding);
    prefilter->plan = NULL;
    prefilter->padding = NULL;
}

static bool is_ready(const gw_prefilter *prefilter, const gw_view *like, gw_dtype real) {
    return prefilter->plan && prefilter->made.dtype == real && prefilter->like.ndim == like->ndim &&
           memcmp(prefilter->like.shape, like->shape, like->ndim * sizeof *like->shape) == 0;
}

gw_status gw_prefilter_prepare(const gw_job *job, gw_prefilter *prefilter, const gw_view *like,
                               const gw_axes *axes, const gw_sampling *work, gw_dtype real) {
    if (!gw_needs_prefilter(work) || gw_view_count(like) == 0 || is_ready(prefilter, like, real))
        return GW_OK;
    const int reach = gw_prefilter_reach(work->filter, real);
    const bool padded = pads(work, real);
    gw_convolve_options options = {
        .size = sizeof options, .axes = *axes, .fill = work->border.fill, .dtype = real};
    double taps[2 * LONGEST_REACH + 1];
    gw_factors factors = {.count = axes->count};
    make_taps(work->filter, reach, taps);
    for (int i = 0; i < axes->count; i++) {
        factors.along[i] = gw_view_dense(taps, GW_FLOAT64, 1, (int64_t[]){2 * reach + 1});
        const gw_boundary rule = work->border.rule[3 - axes->count + i];
        options.boundary[i] = padded ? gw_rule_after_padding(rule) : rule;
        options.extent =
            gw_boundary_period(options.boundary[i], 1) ? options.extent : GW_EXTENT_FULL;
    }
    const int margin = padded ? work->pad : options.extent == GW_EXTENT_FULL ? reach : 0;
    destroy_plans(prefilter);
    prefilter->current = false;
    prefilter->like = *like;
    choose_batch(job, prefilter, axes, 2 * margin, real);
    const bool interleaved = stays_interleaved(job, prefilter, axes, work->filter);
    GW_TRY(reserve(job, prefilter, axes, 2 * margin, interleaved, real));
    crop(prefilter, axes, &work->border, margin);
    if (padded)
        GW_TRY(prepare_padding(job, prefilter, axes, work));
    return gw_separable_plan_create(job->context, padded ? &prefilter->padded : &prefilter->batch,
                                    &factors, &options, &prefilter->plan);
}

int64_t gw_prefilter_batches(const gw_prefilter *prefilter) {
    const int axis = prefilter->batch_axis;
    return gw_divide_up(prefilter->like.shape[axis], prefilter->batch.shape[axis]);
}

/* `first` and `count` are whole steps along the stack's first axis of layers. */
static void keep_layers(gw_stack *stack, int64_t first, int64_t count) {
    const int64_t each = stack->layers / stack->layer_size[0];
    stack->data += first / each * stack->layer_stride[0];
    stack->layer_size[0] = count / each;
    stack->layers = count;
}

gw_status gw_prefilter_run(const gw_job *job, gw_prefilter *prefilter, const gw_view *input,
                           int64_t nth, gw_sampling *work) {
    const int axis = prefilter->batch_axis;
    const int64_t step = prefilter->batch.shape[axis], layers = prefilter->stack.layers;
    /* The last batch moves back to end with the input, so that one plan serves all. */
    const int64_t start = gw_min(nth * step, input->shape[axis] - step);
    const gw_call call = {.size = sizeof call, .stream = job->call.stream};
    gw_view batch = *input;
    batch.data = (char *)batch.data + start * batch.strides[axis];
    batch.shape[axis] = step;
    if (prefilter->padding) {
        GW_TRY(gw_warp_plan_run(prefilter->padding, &batch, &prefilter->padded, NULL, &call));
        batch = prefilter->padded;
    }
    if (!prefilter->current)
        GW_TRY(gw_convolve_plan_run(prefilter->plan, &batch, &prefilter->made, &call));
    prefilter->current = prefilter->keeps;
    work->input = prefilter->stack;
    memcpy(work->margin, prefilter->margin, sizeof work->margin);
    if (step == input->shape[axis])
        return GW_OK;
    const int64_t first = layers / step * start;
    keep_layers(&work->output, first, layers);
    if (work->matrices.table)
        work->matrices.table += first / work->matrices.layers_each;
    return GW_OK;
}

size_t gw_prefilter_bytes(const gw_prefilter *prefilter) {
    const gw_convolve_plan *plan = prefilter->plan;
    return prefilter->coefficients.bytes + prefilter->padded_cells.bytes +
           gw_warp_plan_workspace_bytes(prefilter->padding) +
           (plan ? gw_convolve_plan_workspace_bytes(plan) : 0);
}

void gw_prefilter_release(gw_prefilter *prefilter) {
    destroy_plans(prefilter);
    gw_buffer_release(&prefilter->coefficients);
    gw_buffer_release(&prefilter->padded_cells);
}
