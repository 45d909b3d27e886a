/* gw_sample() and its plan. */
#include "sample/sampler.h"

#include <stdlib.h>

struct gw_sample_plan {
    gw_sampler sampler;
    gw_view coords, output; /* their shapes */
};

static gw_status check_coords(const gw_view *coords) {
    GW_TRY(gw_view_check_form("coords", coords));
    if (coords->ndim == 0 || coords->shape[0] < 1 || coords->shape[0] > 3)
        return GW_FAIL(GW_ERROR_VALUE,
                       "coords has shape %s; its first axis must hold (x), (y, x) or (z, y, x)",
                       gw_shape_text(coords->ndim, coords->shape).text);
    return GW_OK;
}

gw_status gw_points_shape(const gw_view *input, const gw_axes *axes, const gw_view *coords,
                          bool with_layers, int *ndim, int64_t shape[GW_MAX_AXES]) {
    GW_REQUIRE(ndim);
    GW_REQUIRE(shape);
    GW_TRY(check_coords(coords));
    if (coords->shape[0] != axes->count)
        return GW_FAIL(GW_ERROR_VALUE, "coords has shape %s; its first axis must have length %d",
                       gw_shape_text(coords->ndim, coords->shape).text, axes->count);
    gw_view made = with_layers ? gw_layers_shape(input, axes) : (gw_view){0};
    if (made.ndim + coords->ndim - 1 > GW_MAX_AXES)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%d axes of layers and %d of points are too many; the most is %d", made.ndim,
                       coords->ndim - 1, GW_MAX_AXES);
    for (int axis = 1; axis < coords->ndim; axis++)
        made.shape[made.ndim++] = coords->shape[axis];
    made = gw_view_dense(NULL, gw_dtype_result(input->dtype), made.ndim, made.shape);
    GW_TRY(gw_data_check_form("output", &made));
    *ndim = made.ndim;
    memcpy(shape, made.shape, made.ndim * sizeof *shape);
    return GW_OK;
}

gw_status gw_sample_shape(const gw_view *input, const gw_view *coords,
                          const gw_sample_options *options, int *ndim, int64_t shape[GW_MAX_AXES]) {
    gw_sample_options full;
    gw_axes axes;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_data_check_form("input", input));
    GW_TRY(check_coords(coords));
    GW_TRY(gw_axes_resolve(&full.axes, input->ndim, (int)coords->shape[0], &axes));
    return gw_points_shape(input, &axes, coords, true, ndim, shape);
}

gw_status gw_sample_plan_create(gw_context *context, const gw_view *like,
                                const gw_view *coords_like, const gw_sample_options *options,
                                gw_sample_plan **plan) {
    gw_sample_plan made;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(check_coords(coords_like));
    made.coords = *coords_like;
    GW_TRY(gw_sampler_init(&made.sampler, context, like, (int)coords_like->shape[0], options,
                           GW_BOUNDARY_CONSTANT));
    GW_TRY(gw_points_shape(like, &made.sampler.axes, coords_like, true, &made.output.ndim,
                           made.output.shape));
    GW_TRY(gw_sampler_place(&made.sampler, gw_view_count(&made.output), false));
    *plan = malloc(sizeof made);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    **plan = made;
    const gw_status status = gw_sampler_prepare(&(*plan)->sampler);
    if (status != GW_OK) {
        gw_sample_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

static gw_status work(gw_job *job, gw_sampler *sampler, const gw_view *input, const gw_view *coords,
                      const gw_view *output) {
    bool done;
    GW_TRY(gw_points_in_pieces(job, sampler, input, coords, output, &done));
    if (done)
        return GW_OK;
    GW_TRY(gw_sampler_stage(job, sampler, input));
    return gw_sampler_points(job, sampler, coords, NULL, output);
}

gw_status gw_sample_plan_run(gw_sample_plan *plan, const gw_view *input, const gw_view *coords,
                             const gw_view *output, const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    gw_sampler *sampler = &plan->sampler;
    GW_TRY(gw_sampler_check_run(sampler, input, output, plan->output.ndim, plan->output.shape));
    GW_TRY(gw_view_check("coords", coords));
    GW_TRY(gw_view_check_shape("coords", coords, plan->coords.ndim, plan->coords.shape));
    GW_TRY(gw_view_check_apart("output", output, coords));
    if (gw_view_count(output) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, sampler->context, sampler->device, call));
    return gw_job_end(&job, work(&job, sampler, input, coords, output));
}

void gw_sample_plan_destroy(gw_sample_plan *plan) {
    if (plan)
        gw_sampler_release(&plan->sampler);
    free(plan);
}

size_t gw_sample_plan_workspace_bytes(const gw_sample_plan *plan) {
    return plan ? gw_sampler_bytes(&plan->sampler) : 0;
}

gw_status gw_sample(gw_context *context, const gw_view *input, const gw_view *coords,
                    const gw_view *output, const gw_sample_options *options, const gw_call *call) {
    gw_sample_plan *plan;
    GW_TRY(gw_sample_plan_create(context, input, coords, options, &plan));
    const gw_status status = gw_sample_plan_run(plan, input, coords, output, call);
    gw_sample_plan_destroy(plan);
    return status;
}
