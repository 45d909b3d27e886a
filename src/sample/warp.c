/* gw_warp() and its plan, and the warps with names: rotation and shift. */
#include "sample/sampler.h"

#include <stdlib.h>

gw_status gw_warp_shape(const gw_view *input, const gw_axes *axes, int count, const int64_t *sizes,
                        int64_t shape[GW_MAX_AXES]) {
    gw_axes resolved;
    GW_TRY(gw_data_check_form("input", input));
    GW_REQUIRE(sizes);
    GW_REQUIRE(shape);
    if (count < 1 || count > 3)
        return GW_FAIL(GW_ERROR_VALUE, "shape has %d sizes; give 2 for layers or 3 for volumes",
                       count);
    GW_TRY(gw_axes_resolve(axes, input->ndim, count, &resolved));
    if (resolved.count != count)
        return GW_FAIL(GW_ERROR_VALUE, "shape has %d sizes, but the work is along %d axes", count,
                       resolved.count);
    gw_view output = *input;
    for (int i = 0; i < count; i++)
        output.shape[resolved.index[i]] = sizes[i];
    GW_TRY(gw_data_check_form("output", &output));
    memcpy(shape, output.shape, output.ndim * sizeof *shape);
    return GW_OK;
}

/* Makes the sampler hold one of the plan's lists. */
static gw_status load(const gw_job *job, gw_warp_plan *plan, const gw_matrix_list *list) {
    if (plan->loaded == list)
        return GW_OK;
    plan->loaded = NULL;
    GW_TRY(gw_sampler_set_matrices(job, &plan->sampler, list, &plan->output));
    plan->loaded = list;
    return GW_OK;
}

static gw_status prepare(gw_warp_plan *plan, gw_context *context, const gw_view *like,
                         const gw_view *matrix, bool are_offsets, const gw_view *output_like,
                         const gw_sample_options *options) {
    gw_sampler *sampler = &plan->sampler;
    gw_view spread;
    gw_job job;
    GW_TRY(gw_matrix_list_form(matrix, are_offsets, &plan->own));
    if (matrix->data || gw_view_count(matrix) == 0)
        GW_TRY(gw_matrix_list_read(context, matrix, are_offsets, NULL, &plan->own));
    GW_TRY(gw_sampler_init(sampler, context, like, plan->own.dims, options, GW_BOUNDARY_CONSTANT));
    GW_TRY(gw_sampler_check_grid(sampler, output_like));
    plan->output = *output_like;
    GW_TRY(gw_sampler_place(sampler, gw_view_count(output_like), true));
    GW_TRY(gw_matrix_list_spread(&plan->own, output_like, &sampler->axes, &spread));
    GW_TRY(gw_sampler_prepare(sampler));
    if (!plan->own.matrix)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, context, sampler->device, NULL));
    return gw_job_end(&job, load(&job, plan, &plan->own));
}

static gw_status create(gw_context *context, const gw_view *like, const gw_view *matrix,
                        bool are_offsets, const gw_view *output_like,
                        const gw_sample_options *options, gw_warp_plan **plan) {
    GW_REQUIRE(plan);
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    const gw_status status =
        prepare(*plan, context, like, matrix, are_offsets, output_like, options);
    if (status != GW_OK) {
        gw_warp_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

gw_status gw_warp_plan_create(gw_context *context, const gw_view *like, const gw_view *matrix,
                              const gw_view *output_like, const gw_sample_options *options,
                              gw_warp_plan **plan) {
    return create(context, like, matrix, false, output_like ? output_like : like, options, plan);
}

gw_status gw_shift_plan_create(gw_context *context, const gw_view *like, const gw_view *offsets,
                               const gw_sample_options *options, gw_warp_plan **plan) {
    return create(context, like, offsets, true, like, options, plan);
}

static gw_status check_arrays(const gw_warp_plan *plan, const gw_view *input, const gw_view *output,
                              const gw_view *mask) {
    GW_REQUIRE(plan);
    GW_TRY(
        gw_sampler_check_run(&plan->sampler, input, output, plan->output.ndim, plan->output.shape));
    if (!mask)
        return GW_OK;
    GW_TRY(gw_view_check_output("mask", mask, output->ndim, output->shape));
    GW_TRY(gw_view_check_apart("mask", mask, input));
    return gw_view_check_apart("mask", mask, output);
}

/* `on_gpu` has the values if `list` has none. */
static gw_status work(gw_job *job, gw_warp_plan *plan, const gw_matrix_list *list,
                      const gw_view *on_gpu, const gw_piece_arrays *arrays) {
    const gw_view *mask = arrays->output[1].data ? &arrays->output[1] : NULL;
    if (on_gpu) {
        plan->loaded = NULL;
#if GW_CUDA
        GW_TRY(gw_sampler_queue_matrices(job, &plan->sampler, list, on_gpu, &plan->output));
#endif
    } else {
        bool done;
        GW_TRY(gw_warp_in_pieces(job, plan, list, arrays, &done));
        if (done)
            return GW_OK;
        GW_TRY(load(job, plan, list));
    }
    GW_TRY(gw_sampler_stage(job, &plan->sampler, arrays->input));
    return gw_sampler_warp(job, &plan->sampler, arrays->output, mask);
}

static gw_status run(gw_warp_plan *plan, const gw_view *input, const gw_matrix_list *list,
                     const gw_view *on_gpu, const gw_view *output, const gw_view *mask,
                     const gw_call *call) {
    gw_job job;
    if (gw_view_count(output) == 0)
        return GW_OK;
    const gw_piece_arrays arrays = {.input = {*input},
                                    .output = {*output, mask ? *mask : (gw_view){0}}};
    GW_TRY(gw_job_begin(&job, plan->sampler.context, plan->sampler.device, call));
    return gw_job_end(&job, work(&job, plan, list, on_gpu, &arrays));
}

gw_status gw_warp_plan_run(gw_warp_plan *plan, const gw_view *input, const gw_view *output,
                           const gw_view *mask, const gw_call *call) {
    GW_TRY(check_arrays(plan, input, output, mask));
    if (!plan->own.matrix)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the plan's matrix had no data; use gw_warp_plan_run_with()");
    return run(plan, input, &plan->own, NULL, output, mask, call);
}

/* Reads a run's matrices as plan->given. If they are the last run's, they stay loaded. */
static gw_status read_given(gw_warp_plan *plan, const gw_view *matrix, const gw_call *call) {
    gw_matrix_list list = {0};
    const gw_status status =
        gw_matrix_list_read(plan->sampler.context, matrix, plan->own.are_offsets, call, &list);
    if (status != GW_OK || gw_matrix_list_equal(&list, &plan->given)) {
        gw_matrix_list_release(&list);
        return status;
    }
    gw_matrix_list_release(&plan->given);
    plan->given = list;
    plan->loaded = plan->loaded == &plan->given ? NULL : plan->loaded;
    return GW_OK;
}

gw_status gw_warp_plan_run_with(gw_warp_plan *plan, const gw_view *input, const gw_view *matrix,
                                const gw_view *output, const gw_view *mask, const gw_call *call) {
    gw_matrix_list form;
    gw_view spread;
    gw_axes axes;
    GW_TRY(check_arrays(plan, input, output, mask));
    GW_TRY(gw_matrix_list_form(matrix, plan->own.are_offsets, &form));
    GW_TRY(gw_axes_for_positions(&plan->sampler.axes, input->ndim, form.dims, &axes));
    GW_TRY(gw_matrix_list_spread(&form, output, &axes, &spread));
    if (matrix->device.kind == GW_DEVICE_CUDA && gw_device_equal(matrix->device, input->device)) {
        GW_TRY(gw_view_check(form.are_offsets ? "offsets" : "matrix", matrix));
        return run(plan, input, &form, matrix, output, mask, call);
    }
    GW_TRY(read_given(plan, matrix, call));
    return run(plan, input, &plan->given, NULL, output, mask, call);
}

void gw_warp_plan_destroy(gw_warp_plan *plan) {
    if (!plan)
        return;
    gw_sampler_release(&plan->sampler);
    gw_matrix_list_release(&plan->own);
    gw_matrix_list_release(&plan->given);
    gw_pieces_release(&plan->pieces);
    free(plan);
}

size_t gw_warp_plan_workspace_bytes(const gw_warp_plan *plan) {
    return plan ? gw_sampler_bytes(&plan->sampler) + gw_pieces_bytes(&plan->pieces) : 0;
}

static gw_status run_once(gw_context *context, const gw_view *input, const gw_view *matrix,
                          bool are_offsets, const gw_view *output, const gw_view *mask,
                          const gw_sample_options *options, const gw_call *call) {
    gw_warp_plan *plan;
    GW_TRY(gw_view_check(are_offsets ? "offsets" : "matrix", matrix));
    gw_view form = *matrix;
    form.data = NULL;
    GW_TRY(
        create(context, input, &form, are_offsets, are_offsets ? input : output, options, &plan));
    const gw_status status = gw_warp_plan_run_with(plan, input, matrix, output, mask, call);
    gw_warp_plan_destroy(plan);
    return status;
}

gw_status gw_warp(gw_context *context, const gw_view *input, const gw_view *matrix,
                  const gw_view *output, const gw_view *mask, const gw_sample_options *options,
                  const gw_call *call) {
    return run_once(context, input, matrix, false, output, mask, options, call);
}

gw_status gw_shift(gw_context *context, const gw_view *input, const gw_view *offsets,
                   const gw_view *output, const gw_view *mask, const gw_sample_options *options,
                   const gw_call *call) {
    return run_once(context, input, offsets, true, output, mask, options, call);
}

gw_status gw_rotation_matrix(double degrees, int64_t height, int64_t width, double matrix[6]) {
    GW_REQUIRE(matrix);
    if (!isfinite(degrees))
        return GW_FAIL(GW_ERROR_VALUE, "degrees is %g; it must be finite", degrees);
    int quarters; /* taken off exactly, so that whole quarter turns have no rounding */
    const double rest = remquo(degrees, 90, &quarters) * (M_PI / 180);
    const double around[] = {cos(rest), -sin(rest), -cos(rest), sin(rest)};
    const double cosine = around[quarters & 3], sine = around[(quarters + 3) & 3];
    const double y = ((double)height - 1) / 2, x = ((double)width - 1) / 2;
    const double rows[] = {cosine, sine,   y - cosine * y - sine * x,
                           -sine,  cosine, x + sine * y - cosine * x};
    memcpy(matrix, rows, sizeof rows);
    return GW_OK;
}

gw_status gw_rotate_plan_create(gw_context *context, const gw_view *like, double degrees,
                                const gw_sample_options *options, gw_warp_plan **plan) {
    gw_sampler checked;
    double rows[6];
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_sampler_init(&checked, context, like, 2, options, GW_BOUNDARY_CONSTANT));
    GW_TRY(gw_rotation_matrix(degrees, like->shape[checked.axes.index[0]],
                              like->shape[checked.axes.index[1]], rows));
    const gw_view matrix = gw_view_dense(rows, GW_FLOAT64, 2, (const int64_t[]){2, 3});
    return gw_warp_plan_create(context, like, &matrix, NULL, options, plan);
}

gw_status gw_rotate(gw_context *context, const gw_view *input, double degrees,
                    const gw_view *output, const gw_view *mask, const gw_sample_options *options,
                    const gw_call *call) {
    gw_warp_plan *plan;
    GW_TRY(gw_rotate_plan_create(context, input, degrees, options, &plan));
    const gw_status status = gw_warp_plan_run(plan, input, output, mask, call);
    gw_warp_plan_destroy(plan);
    return status;
}
