/* The passes of a run of the transposes: staging, the parts of complex data, and a spline's
 * prefilter, which is transposed after the sampling that follows it. */
#include "sample/adjoint_plan.h"

#include <stdlib.h>

typedef struct run {
    gw_job *job;
    gw_adjoint_plan *plan;
    const gw_adjoint_backend *backend;
    bool deterministic;
    gw_sampling work; /* for any part */
    gw_point_arrays
        points; /* for a warp, only the cotangent; the third is the operand's gradient */
    int passes, passes_done; /* for the progress */
} run;

static void begin_pass(run *how) {
    how->job->progress_from = (double)how->passes_done++ / how->passes;
    how->job->progress_to = (double)how->passes_done / how->passes;
}

/* What follows a pass adds nothing to the progress. */
static gw_status end_pass(const run *how, gw_status status) {
    how->job->progress_from = how->job->progress_to;
    return status;
}

/* ---- Arrays ---- */

/* Makes room for an array of the shape of `like`, with no gaps, and with its axes in the same order
 * unless `c_order`. */
static gw_status make_twin(const gw_job *job, const gw_view *like, gw_dtype dtype, bool c_order,
                           gw_buffer *buffer, gw_view *twin) {
    gw_view made = gw_view_dense(NULL, dtype, like->ndim, like->shape);
    GW_TRY(gw_buffer_reserve(job, buffer, gw_view_count(like), gw_element_size(dtype)));
    for (int axis = 0; axis < like->ndim && !c_order; axis++) {
        made.strides[axis] = gw_element_size(dtype);
        for (int other = 0; other < like->ndim; other++) {
            const int64_t own = llabs(like->strides[axis]), its = llabs(like->strides[other]);
            made.strides[axis] *=
                its < own || (its == own && other > axis) ? like->shape[other] : 1;
        }
    }
    made.data = buffer->data;
    made.device = job->device;
    *twin = made;
    return GW_OK;
}

/* Stages the arrays that have the points' axes. A stack has three axes, so if more are left that do
 * not join, all the arrays get twins in C order. */
static gw_status stage_points(run *how, const gw_adjoint_arrays *arrays, gw_view *gradient) {
    gw_adjoint_plan *plan = how->plan;
    const gw_view *given[] = {arrays->operand, arrays->cotangent, arrays->operand_gradient};
    gw_buffer *buffers[] = {&plan->sampler.coords, &plan->sampler.output, &plan->operand_gradient};
    gw_point_arrays *points = &how->points;
    const int count = given[GW_POINT_PICKS] ? 3 : 2;
    *points = (gw_point_arrays){.count = count, .axes = given[0]->ndim - 1};
    for (int i = 0; i < count; i++)
        points->view[i] = *given[i];
    gw_point_arrays joined = *points;
    gw_points_join_axes(&joined);
    for (int i = 0; i < count; i++) {
        gw_view *view = &points->view[i];
        const bool read = i != GW_POINT_PICKS;
        if (joined.axes > 3 ||
            (points->axes > 3 && !gw_device_equal(view->device, how->job->device))) {
            GW_TRY(make_twin(how->job, given[i], view->dtype, true, buffers[i], view));
            GW_TRY(read ? gw_job_copy(how->job, given[i], view) : GW_OK);
        } else {
            GW_TRY((read ? gw_stage_input : gw_stage_output)(how->job, given[i], buffers[i], view));
        }
    }
    *gradient = points->view[GW_POINT_PICKS];
    gw_points_join_axes(points);
    return GW_OK;
}

/* The work for one part, but for its input. */
static gw_sampling work_for(const run *how, gw_part part) {
    const gw_sampler *sampler = &how->plan->sampler;
    gw_sampling work = how->work;
    gw_point_arrays points = how->points;
    points.view[GW_POINT_OUTPUT] = gw_view_part(&points.view[GW_POINT_OUTPUT], part);
    work.border.fill = part == GW_IMAGINARY_PART ? sampler->imaginary_fill : work.border.fill;
    if (how->plan->kind != GW_ADJOINT_POINTS) {
        work.output = gw_stack_from_view(&points.view[GW_POINT_OUTPUT], &sampler->axes);
        return work;
    }
    work.output = gw_points_stack(&points, GW_POINT_OUTPUT);
    work.map.coords = gw_points_stack(&points, GW_POINT_COORDS);
    if (sampler->axes.count == 1) /* a line's y is 0 times its one coordinate */
        work.map.coords.layer_stride[0] = 0;
    return work;
}

/* The prefilter for a part, with all layers in one batch: batches overlap, and sums must not. */
static gw_status prepare_prefilter(const run *how, const gw_sampling *work,
                                   gw_prefilter **prefilter) {
    gw_sampler *sampler = &how->plan->sampler;
    gw_view like = gw_view_part(&sampler->like, GW_REAL_PART);
    const bool own_fill = gw_last_part(&sampler->like) == GW_IMAGINARY_PART &&
                          work->border.fill != sampler->work.border.fill;
    like.device = how->job->device;
    *prefilter = own_fill ? &sampler->imaginary_prefilter : &sampler->prefilter;
    (*prefilter)->keeps = true;
    (*prefilter)->current = false;
    return gw_prefilter_prepare(how->job, *prefilter, &like, &sampler->axes, work, work->real);
}

/* ---- In the data ---- */

static gw_status spread(const run *how, gw_sampling *work, const gw_view *whole) {
    work->run = gw_sampling_layer_run(work);
    return end_pass(how, how->backend->spread(how->job, work, whole, how->deterministic,
                                              &how->plan->sampler.scratch));
}

static gw_status spread_to(const run *how, gw_sampling *work, const gw_view *gradient) {
    const gw_span span = gw_view_span(gradient);
    gw_view sums = *gradient;
    const bool plain = gradient->dtype == work->real && !gradient->swapped && span.start == 0 &&
                       span.bytes == gw_view_count(gradient) * gw_element_size(work->real);
    if (!plain && !how->backend->spreads_to_any)
        GW_TRY(make_twin(how->job, gradient, work->real, false, &how->plan->sums, &sums));
    work->input = gw_stack_from_view(&sums, &how->plan->sampler.axes);
    GW_TRY(spread(how, work, &sums));
    return gw_stage_finish_gradient(how->job, &sums, gradient);
}

static gw_status spread_through_prefilter(const run *how, gw_sampling *work,
                                          const gw_view *gradient) {
    const gw_call call = {.size = sizeof call, .stream = how->job->call.stream};
    gw_prefilter *prefilter;
    GW_TRY(prepare_prefilter(how, work, &prefilter));
    const gw_stack *kept = &prefilter->stack;
    if (kept->layers * kept->size[GW_Z] * kept->size[GW_Y] * kept->size[GW_X] <
        gw_view_count(&prefilter->made))
        GW_TRY(gw_clear_part(how->job, &prefilter->made, GW_REAL_PART));
    work->input = *kept;
    memcpy(work->margin, prefilter->margin, sizeof work->margin);
    GW_TRY(spread(how, work, &prefilter->made));
    GW_TRY(gw_convolve_plan_adjoint(prefilter->plan, &prefilter->made,
                                    prefilter->padding ? &prefilter->padded : gradient, &call));
    if (!prefilter->padding)
        return GW_OK;
    gw_sampling padding = prefilter->padding->sampler.work;
    padding.real = work->real;
    padding.output = gw_stack_from_view(&prefilter->padded, &how->plan->sampler.axes);
    return spread_to(how, &padding, gradient);
}

static gw_status resize_back(const run *how, const gw_sampling *work, const gw_view *gradient) {
    gw_adjoint_plan *plan = how->plan;
    gw_resizing back = {.input = work->output,
                        .output = gw_stack_from_view(gradient, &plan->sampler.axes),
                        .real = work->real,
                        .scratch = &plan->sampler.scratch};
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        GW_TRY(gw_axis_table_transpose(how->job, plan->scale[axis], &plan->table[axis]));
        back.axis[axis] = plan->table[axis].windows;
    }
    return end_pass(how, GW_BACKEND(how->job->device, gw_sample)->resize(how->job, &back));
}

static gw_status input_gradient(run *how, const gw_view *wanted) {
    gw_view staged;
    GW_TRY(gw_stage_output(how->job, wanted, &how->plan->input_gradient, &staged));
    for (gw_part part = GW_REAL_PART; part <= gw_last_part(wanted); part++) {
        const gw_view gradient = gw_view_part(&staged, part);
        gw_sampling work = work_for(how, part);
        work.border.fill = how->work.border.fill; /* which counts for nothing here */
        begin_pass(how);
        GW_TRY(gw_needs_prefilter(&work) ? spread_through_prefilter(how, &work, &gradient)
               : how->plan->kind == GW_ADJOINT_RESIZE ? resize_back(how, &work, &gradient)
                                                      : spread_to(how, &work, &gradient));
    }
    return gw_stage_finish(how->job, &staged, wanted);
}

/* ---- In the positions ---- */

/* Splits the axes of the runs of layers into those of the caller's matrices and those that they are
 * broadcast along. */
static gw_status collect(const run *how, const gw_slopes *found, const gw_view *gradient) {
    const gw_adjoint_plan *plan = how->plan;
    const gw_matrix_list *list = &plan->matrices;
    gw_view spread, own, repeats;
    GW_TRY(gw_matrix_list_spread(list, &plan->output, &plan->sampler.axes, &spread));
    (void)gw_drop_shared_axes(&spread);
    own = repeats = gw_view_dense(found->partials->data, GW_UINT8, spread.ndim, spread.shape);
    for (int axis = 0; axis < spread.ndim; axis++)
        (spread.strides[axis] ? &repeats : &own)->shape[axis] = 1;
    const int last = gradient->ndim - 1;
    const gw_axes entries =
        list->are_offsets ? (gw_axes){1, {last}} : (gw_axes){2, {last - 1, last}};
    const gw_collection sums = {.partials = found->partials->data,
                                .each = found->each,
                                .own = gw_stack_from_view(&own, &(gw_axes){0}),
                                .repeats = gw_stack_from_view(&repeats, &(gw_axes){0}),
                                .gradient = gw_stack_from_view(gradient, &entries),
                                .dims = list->dims,
                                .are_offsets = list->are_offsets};
    return how->backend->collect(how->job, &sums);
}

static gw_status slope_part(run *how, const gw_view *input, gw_part part, gw_slopes *to) {
    gw_sampler *sampler = &how->plan->sampler;
    const gw_view values = gw_view_part(input, part);
    gw_sampling work = work_for(how, part);
    work.input = gw_stack_from_view(&values, &sampler->axes);
    if (gw_needs_prefilter(&work)) {
        gw_prefilter *prefilter;
        GW_TRY(prepare_prefilter(how, &work, &prefilter));
        GW_TRY(gw_prefilter_run(how->job, prefilter, &values, 0, &work));
    }
    if (sampler->axes.count == 1)
        gw_sampling_widen_line(&work);
    work.run = gw_sampling_layer_run(&work);
    to->adds = part == GW_IMAGINARY_PART;
    begin_pass(how);
    return end_pass(how, how->backend->slopes(how->job, &work, to, &sampler->scratch));
}

/* For points, `staged` is the gradient's twin already. */
static gw_status operand_gradient(run *how, const gw_adjoint_arrays *arrays, gw_view staged) {
    gw_adjoint_plan *plan = how->plan;
    const gw_view *wanted = arrays->operand_gradient;
    gw_slopes to = {.partials = &plan->partials};
    gw_view input;
    if (how->work.filter.taps == 1)
        return gw_clear_part(how->job, wanted, GW_REAL_PART);
    if (plan->kind == GW_ADJOINT_POINTS) {
        to.coords = gw_points_stack(&how->points, GW_POINT_PICKS);
    } else {
        GW_TRY(gw_stage_output(how->job, wanted, &plan->operand_gradient, &staged));
        to.last_row =
            !plan->matrices.are_offsets && wanted->shape[wanted->ndim - 2] > plan->matrices.dims;
    }
    GW_TRY(gw_stage_input(how->job, arrays->input, &plan->sampler.input, &input));
    for (gw_part part = GW_REAL_PART; part <= gw_last_part(&input); part++)
        GW_TRY(slope_part(how, &input, part, &to));
    if (plan->kind == GW_ADJOINT_MATRICES)
        GW_TRY(collect(how, &to, &staged));
    return gw_stage_finish_gradient(how->job, &staged, wanted);
}

gw_status gw_adjoint_run_passes(gw_job *job, gw_adjoint_plan *plan,
                                const gw_adjoint_arrays *arrays) {
    gw_sampler *sampler = &plan->sampler;
    const int gradients = (arrays->input_gradient != NULL) + (arrays->operand_gradient != NULL);
    run how = {.job = job,
               .plan = plan,
               .backend = GW_BACKEND(job->device, gw_adjoint),
               .deterministic = arrays->deterministic,
               .work = sampler->work,
               .passes = gradients * (1 + (int)gw_last_part(&sampler->like))};
    gw_view staged = {0};
    job->progress_to = 0;
    how.work.real = gw_sampler_real(sampler, arrays->cotangent);
    if (plan->kind == GW_ADJOINT_POINTS) {
        GW_TRY(stage_points(&how, arrays, &staged));
    } else {
        how.work.slack = gw_slack_of(how.work.real);
        GW_TRY(gw_stage_input(job, arrays->cotangent, &sampler->output,
                              &how.points.view[GW_POINT_OUTPUT]));
    }
    if (arrays->input_gradient)
        GW_TRY(input_gradient(&how, arrays->input_gradient));
    return arrays->operand_gradient ? operand_gradient(&how, arrays, staged) : GW_OK;
}
