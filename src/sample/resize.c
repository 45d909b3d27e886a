/* gw_resize() and its plan. It is either a warp, or a pass with a table of filters along each axis,
 * one for each output cell. Only tables can widen a filter. */
#include "sample/resize.h"

#include <stdlib.h>

struct gw_resize_plan {
    gw_sampler sampler;
    gw_view output; /* its shape */
    gw_filter filter;
    gw_axis_scale scale[3];
    gw_warp_plan *warp; /* NULL if only tables will do */
    gw_axis_table table[3];
    gw_pieces pieces;
};

/* Makes the tables for a piece, or for the whole if that is NULL. */
static gw_status make_tables(const gw_job *job, gw_resize_plan *plan, const gw_piece *piece) {
    for (int along = GW_Z; along <= GW_X; along++) {
        const int axis = gw_sampler_axis(&plan->sampler, along);
        const bool part = piece && axis >= 0;
        const gw_window outputs = {part ? piece->kept.start[axis] : 0,
                                   part ? piece->kept.shape[axis] : plan->scale[along].to};
        GW_TRY(gw_axis_table_make(job, plan->scale[along], outputs,
                                  part ? piece->read.start[axis] : 0, &plan->table[along]));
    }
    return GW_OK;
}

gw_view gw_resize_matrix(const gw_axis_scale scale[3], int dims, double rows[3 * 4]) {
    memset(rows, 0, 3 * 4 * sizeof *rows);
    for (int i = 0; i < dims; i++) {
        const double ratio = (double)scale[3 - dims + i].from / (double)scale[3 - dims + i].to;
        rows[i * (dims + 1) + i] = ratio;
        rows[i * (dims + 1) + dims] = (ratio - 1) / 2;
    }
    return gw_view_dense(rows, GW_FLOAT64, 2, (int64_t[]){dims, dims + 1});
}

static gw_sample_options as_sampling(gw_axes axes, gw_filter filter) {
    return (gw_sample_options){.size = sizeof(gw_sample_options),
                               .axes = axes,
                               .filter = filter == GW_FILTER_AREA ? GW_FILTER_LINEAR : filter,
                               .boundary = {GW_BOUNDARY_CLAMP}};
}

static gw_status make_warp(gw_resize_plan *plan) {
    const gw_sample_options options = as_sampling(plan->sampler.axes, plan->filter);
    double rows[3 * 4];
    const gw_view matrix = gw_resize_matrix(plan->scale, options.axes.count, rows);
    return gw_warp_plan_create(plan->sampler.context, &plan->sampler.like, &matrix, &plan->output,
                               &options, &plan->warp);
}

gw_status gw_resize_describe(gw_context *context, const gw_view *like, const gw_view *output_like,
                             const gw_resize_options *options, gw_sampler *sampler,
                             gw_axis_scale scale[3]) {
    gw_resize_options full;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    const int dims = full.axes.count ? full.axes.count : 2;
    if (dims < 2 || dims > 3)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d axes; resize works along 2 or 3", dims);
    const gw_filter filter = full.filter ? full.filter : GW_FILTER_LINEAR;
    const gw_sample_options shared = as_sampling(full.axes, filter);
    GW_TRY(gw_sampler_init(sampler, context, like, dims, &shared, GW_BOUNDARY_CLAMP));
    GW_TRY(gw_sampler_check_grid(sampler, output_like));
    for (int along = GW_Z; along <= GW_X; along++) {
        const int axis = gw_sampler_axis(sampler, along);
        scale[along] = (gw_axis_scale){filter, axis < 0 ? 1 : like->shape[axis],
                                       axis < 0 ? 1 : output_like->shape[axis]};
    }
    return GW_OK;
}

static gw_status prepare(gw_resize_plan *plan, gw_context *context, const gw_view *like,
                         const gw_view *output_like, const gw_resize_options *options) {
    gw_sampler *sampler = &plan->sampler;
    gw_job job;
    GW_TRY(gw_resize_describe(context, like, output_like, options, sampler, plan->scale));
    const gw_filter filter = plan->filter = plan->scale[GW_X].filter;
    plan->output = *output_like;
    GW_TRY(gw_sampler_place(sampler, gw_view_count(output_like), true));
    if (gw_view_count(output_like) == 0)
        return GW_OK;
    bool shrinks = false;
    for (int along = GW_Z; along <= GW_X; along++)
        shrinks |= plan->scale[along].to < plan->scale[along].from;
    if (filter == GW_FILTER_NEAREST || sampler->work.filter.order ||
        (!shrinks && filter <= GW_FILTER_CUBIC))
        return make_warp(plan);
    if (like->device.kind == GW_DEVICE_CPU) /* it may go in pieces, with tables of their own */
        return GW_OK;
    GW_TRY(gw_job_begin(&job, context, sampler->device, NULL));
    return gw_job_end(&job, make_tables(&job, plan, NULL));
}

gw_status gw_resize_plan_create(gw_context *context, const gw_view *like,
                                const gw_view *output_like, const gw_resize_options *options,
                                gw_resize_plan **plan) {
    GW_REQUIRE(plan);
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    const gw_status status = prepare(*plan, context, like, output_like, options);
    if (status != GW_OK) {
        gw_resize_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

static gw_status run_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                          const gw_view *output) {
    gw_resize_plan *plan = operation;
    gw_sampler *sampler = &plan->sampler;
    const gw_resizing work = {
        .input = gw_stack_from_view(input, &sampler->axes),
        .output = gw_stack_from_view(output, &sampler->axes),
        .real = gw_sampler_real(sampler, output),
        .axis = {plan->table[GW_Z].windows, plan->table[GW_Y].windows, plan->table[GW_X].windows},
        .scratch = &sampler->scratch};
    (void)part;
    return GW_BACKEND(job->device, gw_sample)->resize(job, &work);
}

/* `piece` is NULL for the whole. */
static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    gw_resize_plan *plan = operation;
    gw_sampler *sampler = &plan->sampler;
    gw_view staged;
    GW_TRY(make_tables(job, plan, piece));
    GW_TRY(gw_sampler_stage(job, sampler, arrays->input));
    GW_TRY(gw_stage_output(job, arrays->output, &sampler->output, &staged));
    GW_TRY(gw_sampler_run_parts(job, sampler, run_part, plan, &staged));
    return gw_stage_finish(job, &staged, arrays->output);
}

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_resize_plan *plan = operation;
    (void)step;
    for (int along = 3 - plan->sampler.axes.count; along <= GW_X; along++) {
        const int axis = gw_sampler_axis(&plan->sampler, along);
        const gw_window read = gw_axis_inputs(
            plan->scale[along], (gw_window){piece->kept.start[axis], piece->kept.shape[axis]});
        piece->read.start[axis] = read.first;
        piece->read.shape[axis] = read.count;
    }
}

static gw_status run(gw_job *job, gw_resize_plan *plan, const gw_view *input,
                     const gw_view *output) {
    const gw_piece_arrays arrays = {.input = {*input}, .output = {*output}};
    const gw_piecework work = {.operation = plan,
                               .ndim = output->ndim,
                               .shape = output->shape,
                               .input_bytes = gw_element_size(input->dtype),
                               .output_bytes = gw_element_size(output->dtype),
                               .place = place_piece,
                               .run = run_piece};
    GW_TRY(gw_pieces_cut(job, &plan->sampler.like, &work, &plan->pieces));
    return plan->pieces.count ? gw_pieces_run(job, &work, &plan->pieces, &arrays)
                              : run_piece(job, plan, NULL, &arrays);
}

/* On the CPU, tables also enlarge faster than a warp does, given unbroken rows. */
static bool runs_as_warp(const gw_resize_plan *plan, const gw_view *input, const gw_view *output) {
    const gw_sampler *sampler = &plan->sampler;
    if (!plan->warp || sampler->device.kind != GW_DEVICE_CPU)
        return plan->warp;
    const gw_part part = gw_first_part(input, output, 0);
    const gw_view source = gw_view_part(input, part), target = gw_view_part(output, part);
    const gw_stack from = gw_stack_from_view(&source, &sampler->axes);
    const gw_stack to = gw_stack_from_view(&target, &sampler->axes);
    return plan->filter == GW_FILTER_NEAREST || sampler->work.filter.order ||
           gw_sampler_real(sampler, output) != GW_FLOAT32 || !gw_row_colours(&from, &to);
}

gw_status gw_resize_plan_run(gw_resize_plan *plan, const gw_view *input, const gw_view *output,
                             const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    GW_TRY(
        gw_sampler_check_run(&plan->sampler, input, output, plan->output.ndim, plan->output.shape));
    if (gw_view_count(output) == 0)
        return GW_OK;
    if (runs_as_warp(plan, input, output))
        return gw_warp_plan_run(plan->warp, input, output, NULL, call);
    GW_TRY(gw_job_begin(&job, plan->sampler.context, plan->sampler.device, call));
    return gw_job_end(&job, run(&job, plan, input, output));
}

void gw_resize_plan_destroy(gw_resize_plan *plan) {
    if (!plan)
        return;
    gw_sampler_release(&plan->sampler);
    gw_warp_plan_destroy(plan->warp);
    gw_pieces_release(&plan->pieces);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        gw_buffer_release(&plan->table[axis].buffer);
    free(plan);
}

size_t gw_resize_plan_workspace_bytes(const gw_resize_plan *plan) {
    if (!plan)
        return 0;
    size_t bytes = gw_sampler_bytes(&plan->sampler) + gw_warp_plan_workspace_bytes(plan->warp) +
                   gw_pieces_bytes(&plan->pieces);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        bytes += plan->table[axis].buffer.bytes;
    return bytes;
}

gw_status gw_resize(gw_context *context, const gw_view *input, const gw_view *output,
                    const gw_resize_options *options, const gw_call *call) {
    gw_resize_plan *plan;
    GW_TRY(gw_resize_plan_create(context, input, output, options, &plan));
    const gw_status status = gw_resize_plan_run(plan, input, output, call);
    gw_resize_plan_destroy(plan);
    return status;
}
