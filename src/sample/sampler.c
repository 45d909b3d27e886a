#include "sample/sampler.h"

/* Rough costs of one tap of one output cell. */
static const double CPU_TAP_SECONDS = 0.3e-9, GPU_TAP_SECONDS = 1e-12;

/* Up to this many cells in and out, float64 costs little beside the call itself, so a mode's spline
 * is formed in it, as SciPy's always is. */
static const int64_t FEW_CELLS = 1024;

static const char *const FILTER_NAMES[] = {NULL,      "nearest", "linear",  "cubic",    "spline2",
                                           "spline3", "spline4", "spline5", "lanczos3", "area"};

const char *gw_filter_name(gw_filter filter) {
    return filter >= GW_FILTER_NEAREST && filter <= GW_FILTER_AREA ? FILTER_NAMES[filter]
                                                                   : "unknown";
}

gw_status gw_filter_parse(const char *name, gw_filter *filter) {
    int index;
    GW_REQUIRE(filter);
    GW_TRY(gw_name_find("filter", name, FILTER_NAMES, GW_COUNT_OF(FILTER_NAMES), &index));
    *filter = (gw_filter)index;
    return GW_OK;
}

gw_status gw_axes_for_positions(const gw_axes *given, int ndim, int dims, gw_axes *axes) {
    GW_TRY(gw_axes_resolve(given, ndim, dims, axes));
    if (axes->count != dims)
        return GW_FAIL(GW_ERROR_VALUE,
                       "axes or shape has %d entries, but each position has %d coordinates",
                       axes->count, dims);
    return GW_OK;
}

gw_status gw_sampler_init(gw_sampler *sampler, gw_context *context, const gw_view *like, int dims,
                          const gw_sample_options *options, gw_boundary usual) {
    gw_sample_options full;
    GW_REQUIRE(context);
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_data_check_form("input", like));
    if (full.filter == GW_FILTER_AREA)
        return GW_FAIL(GW_ERROR_VALUE, "filter is area, which only resize has; use nearest, "
                                       "linear, cubic, spline2 to spline5 or lanczos3");
    if ((unsigned)full.filter > GW_FILTER_AREA)
        return GW_FAIL(GW_ERROR_VALUE,
                       "filter is %d; use nearest, linear, cubic, spline2 to spline5 or lanczos3",
                       (int)full.filter);
    if (full.imaginary_fill != 0 && !gw_dtype_is_complex(like->dtype))
        return GW_FAIL(GW_ERROR_TYPE, "fill is complex, but the input is %s; use a real number",
                       gw_dtype_name(like->dtype));
    /* Back ends see a line as a layer of equal rows, read at y = 0 times the one coordinate. */
    const bool line = dims == 1;
    *sampler = (gw_sampler){
        .context = context,
        .like = *like,
        .imaginary_fill = full.imaginary_fill,
        .work = {.dims = line ? 2 : dims,
                 .filter = gw_interpolant_of(full.filter ? full.filter : GW_FILTER_LINEAR),
                 .prefiltered = full.prefiltered,
                 .map = {.scale = {1, !line, 1}, .scaled = line},
                 .gain = {.all = 1}}};
    GW_TRY(gw_axes_for_positions(&full.axes, like->ndim, dims, &sampler->axes));
    GW_TRY(gw_border_resolve(full.boundary, dims, usual, full.fill, &sampler->work.border));
    return gw_mode_resolve(&full, dims, &sampler->work);
}

void gw_sampler_release(gw_sampler *sampler) {
    gw_buffer *buffers[] = {&sampler->input, &sampler->output,   &sampler->coords,
                            &sampler->picks, &sampler->matrices, &sampler->scratch};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    gw_prefilter_release(&sampler->prefilter);
    gw_prefilter_release(&sampler->imaginary_prefilter);
}

size_t gw_sampler_bytes(const gw_sampler *sampler) {
    return sampler->input.bytes + sampler->output.bytes + sampler->coords.bytes +
           sampler->picks.bytes + sampler->matrices.bytes + sampler->scratch.bytes +
           gw_prefilter_bytes(&sampler->prefilter) +
           gw_prefilter_bytes(&sampler->imaginary_prefilter);
}

gw_status gw_sampler_place(gw_sampler *sampler, int64_t outputs, bool in_pieces) {
    const gw_view *like = &sampler->like;
    if (outputs > 0 && gw_view_count(like) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "input has shape %s, so there is nothing to sample",
                       gw_shape_text(like->ndim, like->shape).text);
    const double taps = (double)outputs * (2 + pow(sampler->work.filter.taps, sampler->work.dims));
    const double bytes = (double)gw_view_count(like) * gw_element_size(like->dtype) +
                         (double)outputs * gw_element_size(gw_dtype_result(like->dtype));
    const gw_cost cost = {taps * CPU_TAP_SECONDS, taps * GPU_TAP_SECONDS, bytes,
                          in_pieces ? 0 : 2 * bytes};
    sampler->widens = sampler->work.mode && sampler->work.filter.order &&
                      gw_max(gw_view_count(like), outputs) <= FEW_CELLS;
    sampler->device = gw_device_choose(sampler->context, like, cost);
    return GW_OK;
}

/* Turns `work` to one part of the input, or both, given as a real view. */
static void take_part(gw_sampler *sampler, gw_part part, const gw_view *input, gw_sampling *work) {
    if (!gw_dtype_is_complex(sampler->like.dtype))
        return;
    sampler->part = part;
    sampler->staged = *input;
    work->input = gw_stack_from_view(input, &sampler->axes);
    work->border.fill = part == GW_IMAGINARY_PART ? sampler->imaginary_fill : work->border.fill;
    work->matrices.layers_each *= part == GW_BOTH_PARTS ? 2 : 1;
}

static gw_prefilter *prefilter_of(gw_sampler *sampler) {
    return sampler->part == GW_IMAGINARY_PART ? &sampler->imaginary_prefilter : &sampler->prefilter;
}

static gw_status prepare_prefilters(const gw_job *job, gw_sampler *sampler) {
    const gw_view *like = &sampler->like;
    const gw_part first = gw_first_part(like, like, gw_sampler_parts_fill(sampler));
    const bool apart = gw_dtype_is_complex(like->dtype) && first != GW_BOTH_PARTS;
    for (gw_part part = first; part <= first + apart; part++) {
        const gw_view real = gw_view_part(like, part);
        gw_sampling work = sampler->work;
        take_part(sampler, part, &real, &work);
        GW_TRY(gw_prefilter_prepare(job, prefilter_of(sampler), &real, &sampler->axes, &work,
                                    gw_sampler_real(sampler, &real)));
    }
    return GW_OK;
}

gw_status gw_sampler_prepare(gw_sampler *sampler) {
    gw_job job;
    if (!gw_needs_prefilter(&sampler->work) || sampler->like.device.kind != GW_DEVICE_CUDA)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, sampler->context, sampler->device, NULL));
    return gw_job_end(&job, prepare_prefilters(&job, sampler));
}

gw_view gw_layers_shape(const gw_view *view, const gw_axes *axes) {
    unsigned worked = 0;
    for (int i = 0; i < axes->count; i++)
        worked |= 1U << axes->index[i];
    gw_view layers = {0};
    for (int axis = 0; axis < view->ndim; axis++)
        if (!(worked >> axis & 1))
            layers.shape[layers.ndim++] = view->shape[axis];
    return layers;
}

gw_status gw_sampler_check_grid(const gw_sampler *sampler, const gw_view *output) {
    GW_TRY(gw_data_check_form("output", output));
    gw_view wanted = sampler->like;
    for (int i = 0; i < sampler->axes.count && output->ndim == wanted.ndim; i++)
        wanted.shape[sampler->axes.index[i]] = output->shape[sampler->axes.index[i]];
    return gw_view_check_shape("output", output, wanted.ndim, wanted.shape);
}

gw_status gw_sampler_check_run(const gw_sampler *sampler, const gw_view *input,
                               const gw_view *output, int ndim, const int64_t *shape) {
    GW_TRY(gw_view_check_like("input", input, &sampler->like));
    GW_TRY(gw_data_check_output("output", output, input->dtype, ndim, shape));
    return gw_view_check_apart("output", output, input);
}

gw_status gw_sampler_stage(gw_job *job, gw_sampler *sampler, const gw_view *input) {
    GW_TRY(gw_stage_input(job, input, &sampler->input, &sampler->staged));
    const gw_view real = gw_view_part(&sampler->staged, GW_REAL_PART);
    sampler->work.input = gw_stack_from_view(&real, &sampler->axes);
    return GW_OK;
}

gw_status gw_sampler_run_parts(gw_job *job, const gw_sampler *sampler, gw_part_fn *run,
                               void *operation, const gw_view *output) {
    const gw_view input = sampler->staged; /* which taking a part replaces */
    return gw_run_parts(job, run, operation, &input, output, gw_sampler_parts_fill(sampler));
}

gw_dtype gw_sampler_real(const gw_sampler *sampler, const gw_view *output) {
    const bool wide =
        sampler->widens || gw_compute_type(sampler->like.dtype, output->dtype) == GW_FLOAT64;
    return wide && !sampler->work.coarse ? GW_FLOAT64 : GW_FLOAT32;
}

int64_t gw_sampling_layer_run(const gw_sampling *work) {
    const int64_t layers = work->output.layers;
    const int64_t sharing =
        work->matrices.table ? gw_min(work->matrices.layers_each, layers) : layers;
    return gw_common_divisor(sharing, gw_stack_layer_run(&work->input, &work->output));
}

void gw_sampling_widen_line(gw_sampling *work) {
    work->input.size[GW_Y] = work->filter.taps;
    work->margin[GW_Y] = gw_taps_before(work->filter.taps);
    work->map.coords.layer_stride[0] = 0;
}

static gw_status run_backend(gw_job *job, gw_sampler *sampler, gw_sampling *work) {
    if (sampler->axes.count == 1)
        gw_sampling_widen_line(work);
    work->run = gw_sampling_layer_run(work);
    work->rounds_away = work->mode && !gw_dtype_is_float(work->output.dtype);
    return GW_BACKEND(job->device, gw_sample)->sample(job, work, &sampler->scratch);
}

/* Samples the input itself, or a spline's coefficients. */
static gw_status sample(gw_job *job, gw_sampler *sampler, gw_sampling *work) {
    gw_prefilter *prefilter = prefilter_of(sampler);
    if (!gw_needs_prefilter(work))
        return run_backend(job, sampler, work);
    GW_TRY(
        gw_prefilter_prepare(job, prefilter, &sampler->staged, &sampler->axes, work, work->real));
    const int64_t batches = gw_prefilter_batches(prefilter);
    const double from = job->progress_from, share = (job->progress_to - from) / (double)batches;
    for (int64_t nth = 0; nth < batches; nth++) {
        gw_sampling batch = *work;
        job->progress_from = from + share * (double)nth;
        job->progress_to = job->progress_from + share;
        GW_TRY(gw_prefilter_run(job, prefilter, &sampler->staged, nth, &batch));
        GW_TRY(run_backend(job, sampler, &batch));
    }
    return GW_OK;
}

/* What the parts of an input share. */
typedef struct pass {
    gw_sampler *sampler;
    const gw_sampling *work;
    const gw_point_arrays *points;
} pass;

/* ---- Through matrices ---- */

static gw_status warp_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                           const gw_view *output) {
    const pass *all = operation;
    gw_sampling work = *all->work;
    take_part(all->sampler, part, input, &work);
    work.output = gw_stack_from_view(output, &all->sampler->axes);
    return sample(job, all->sampler, &work);
}

static gw_status warp_into(gw_job *job, gw_sampler *sampler, gw_sampling *work, bool is_mask,
                           const gw_view *output) {
    const gw_sample_backend *backend = GW_BACKEND(job->device, gw_sample);
    gw_view staged;
    GW_TRY(gw_stage_output(job, output, &sampler->output, &staged));
    if (is_mask) {
        work->output = gw_stack_from_view(&staged, &sampler->axes);
        work->run = gw_sampling_layer_run(work);
        GW_TRY(backend->mask(job, work));
    } else {
        GW_TRY(
            gw_sampler_run_parts(job, sampler, warp_part, &(pass){sampler, work, NULL}, &staged));
    }
    return gw_stage_finish(job, &staged, output);
}

gw_status gw_sampler_warp(gw_job *job, gw_sampler *sampler, const gw_view *output,
                          const gw_view *mask) {
    gw_sampling work = sampler->work;
    work.real = gw_sampler_real(sampler, output);
    work.slack = gw_slack_of(work.real);
    job->progress_to = mask ? 0.8 : 1;
    GW_TRY(warp_into(job, sampler, &work, false, output));
    job->progress_from = job->progress_to;
    job->progress_to = 1;
    return mask ? warp_into(job, sampler, &work, true, mask) : GW_OK;
}

/* ---- At points ---- */

enum {
    NARROW = 32 /* rows of fewer points leave lanes idle */
};

static void remove_axis(gw_view *view, int axis) {
    view->ndim--;
    for (; axis < view->ndim; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->strides[axis] = view->strides[axis + 1];
    }
}

/* Joins the axis that is `back` from the end to the one before it, if it runs on in every array. */
static bool join_axis(gw_point_arrays *points, int back) {
    for (int i = 0; i < points->count; i++) {
        const gw_view *view = &points->view[i];
        const int axis = view->ndim - back;
        if (view->shape[axis] > 1 && view->shape[axis - 1] > 1 &&
            view->strides[axis - 1] != view->shape[axis] * view->strides[axis])
            return false;
    }
    for (int i = 0; i < points->count; i++) {
        gw_view *view = &points->view[i];
        const int axis = view->ndim - back;
        if (view->shape[axis] > 1)
            view->strides[axis - 1] = view->strides[axis];
        view->shape[axis - 1] *= view->shape[axis];
        remove_axis(view, axis);
    }
    points->axes--;
    return true;
}

void gw_points_join_axes(gw_point_arrays *points) {
    const gw_view *coords = &points->view[GW_POINT_COORDS];
    while (points->axes > 1 && coords->shape[coords->ndim - 1] < NARROW && join_axis(points, 1))
        continue;
    for (int back = points->axes - 1; back >= 1 && points->axes > 3; back--)
        (void)join_axis(points, back);
}

gw_stack gw_points_stack(const gw_point_arrays *points, int array) {
    const gw_view *view = &points->view[array];
    gw_axes axes = {.count = points->axes};
    for (int i = 0; i < axes.count; i++)
        axes.index[i] = view->ndim - axes.count + i;
    return gw_stack_from_view(view, &axes);
}

/* A stack has three axes; any more are stepped through here. */
static gw_status run_points(gw_job *job, gw_sampler *sampler, gw_sampling *work,
                            const gw_point_arrays *points) {
    if (points->axes <= 3) {
        work->map.coords = gw_points_stack(points, GW_POINT_COORDS);
        work->output = gw_points_stack(points, GW_POINT_OUTPUT);
        if (points->count > GW_POINT_PICKS)
            work->map.picks = gw_points_stack(points, GW_POINT_PICKS);
        return sample(job, sampler, work);
    }
    const int64_t slices = points->view[GW_POINT_COORDS].shape[1];
    const double from = job->progress_from, share = (job->progress_to - from) / (double)slices;
    for (int64_t index = 0; index < slices; index++) {
        gw_point_arrays slice = *points;
        slice.axes--;
        for (int i = 0; i < points->count; i++) {
            gw_view *view = &slice.view[i];
            const int axis = view->ndim - points->axes;
            view->data = (char *)view->data + index * view->strides[axis];
            remove_axis(view, axis);
        }
        job->progress_from = from + share * (double)index;
        job->progress_to = job->progress_from + share;
        GW_TRY(run_points(job, sampler, work, &slice));
    }
    return GW_OK;
}

static gw_status sample_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                             const gw_view *output) {
    const pass *all = operation;
    gw_sampling work = *all->work;
    gw_point_arrays points = *all->points;
    take_part(all->sampler, part, input, &work);
    /* The parts are layers, and so come before the points. */
    points.view[GW_POINT_OUTPUT] =
        part == GW_BOTH_PARTS ? gw_view_move_parts(output, points.axes) : *output;
    gw_points_join_axes(&points);
    return run_points(job, all->sampler, &work, &points);
}

gw_status gw_sampler_points(gw_job *job, gw_sampler *sampler, const gw_view *coords,
                            const gw_view *picks, const gw_view *output) {
    gw_point_arrays points = {.count = picks ? GW_POINT_ARRAYS : GW_POINT_PICKS,
                              .axes = coords->ndim - 1};
    gw_view staged;
    GW_TRY(gw_stage_input(job, coords, &sampler->coords, &points.view[GW_POINT_COORDS]));
    if (picks)
        GW_TRY(gw_stage_input(job, picks, &sampler->picks, &points.view[GW_POINT_PICKS]));
    GW_TRY(gw_stage_output(job, output, &sampler->output, &staged));
    gw_sampling work = sampler->work;
    work.real = gw_sampler_real(sampler, output);
    work.matrices = (gw_matrices){0};
    GW_TRY(
        gw_sampler_run_parts(job, sampler, sample_part, &(pass){sampler, &work, &points}, &staged));
    return gw_stage_finish(job, &staged, output);
}
