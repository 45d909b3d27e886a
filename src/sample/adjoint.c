/* The interface of the transposes: plans, checks, and a run's matrices. */
#include "sample/adjoint_plan.h"

#include <stdlib.h>

/* ---- Plans ---- */

typedef struct request {
    const gw_view *like, *operand, *output;
    bool are_offsets;
    const void *options;
} request;

typedef gw_status describer(gw_adjoint_plan *plan, gw_context *context, const request *asked);

static gw_status describe_points(gw_adjoint_plan *plan, gw_context *context, const request *asked) {
    plan->kind = GW_ADJOINT_POINTS;
    GW_TRY(gw_sample_shape(asked->like, asked->operand, asked->options, &plan->output.ndim,
                           plan->output.shape));
    plan->operand = *asked->operand;
    GW_TRY(gw_sampler_init(&plan->sampler, context, asked->like, (int)plan->operand.shape[0],
                           asked->options, GW_BOUNDARY_CONSTANT));
    return gw_sampler_place(&plan->sampler, gw_view_count(&plan->output), false);
}

static gw_status describe_matrices(gw_adjoint_plan *plan, gw_context *context,
                                   const request *asked) {
    gw_sampler *sampler = &plan->sampler;
    gw_view spread;
    plan->kind = GW_ADJOINT_MATRICES;
    GW_TRY(gw_matrix_list_form(asked->operand, asked->are_offsets, &plan->matrices));
    GW_TRY(gw_sampler_init(sampler, context, asked->like, plan->matrices.dims, asked->options,
                           GW_BOUNDARY_CONSTANT));
    GW_TRY(gw_sampler_check_grid(sampler, asked->output));
    plan->operand = *asked->operand;
    plan->output = *asked->output;
    GW_TRY(gw_matrix_list_spread(&plan->matrices, &plan->output, &sampler->axes, &spread));
    return gw_sampler_place(sampler, gw_view_count(&plan->output), false);
}

static gw_status describe_resize(gw_adjoint_plan *plan, gw_context *context, const request *asked) {
    plan->kind = GW_ADJOINT_RESIZE;
    GW_TRY(gw_resize_describe(context, asked->like, asked->output, asked->options, &plan->sampler,
                              plan->scale));
    plan->output = *asked->output;
    return gw_sampler_place(&plan->sampler, gw_view_count(&plan->output), false);
}

static gw_status create(gw_context *context, describer *describe, request asked,
                        gw_adjoint_plan **plan) {
    GW_REQUIRE(plan);
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    const gw_status status = describe(*plan, context, &asked);
    if (status != GW_OK) {
        gw_adjoint_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

gw_status gw_sample_adjoint_plan_create(gw_context *context, const gw_view *like,
                                        const gw_view *coords_like,
                                        const gw_sample_options *options, gw_adjoint_plan **plan) {
    return create(context, describe_points, (request){like, coords_like, .options = options}, plan);
}

gw_status gw_warp_adjoint_plan_create(gw_context *context, const gw_view *like,
                                      const gw_view *matrix_like, const gw_view *output_like,
                                      const gw_sample_options *options, gw_adjoint_plan **plan) {
    const request asked = {like, matrix_like, output_like ? output_like : like, false, options};
    return create(context, describe_matrices, asked, plan);
}

gw_status gw_shift_adjoint_plan_create(gw_context *context, const gw_view *like,
                                       const gw_view *offsets_like,
                                       const gw_sample_options *options, gw_adjoint_plan **plan) {
    return create(context, describe_matrices, (request){like, offsets_like, like, true, options},
                  plan);
}

gw_status gw_resize_adjoint_plan_create(gw_context *context, const gw_view *like,
                                        const gw_view *output_like,
                                        const gw_resize_options *options, gw_adjoint_plan **plan) {
    return create(context, describe_resize, (request){like, NULL, output_like, false, options},
                  plan);
}

#define BUFFERS(plan)                                                                              \
    {                                                                                              \
        &(plan)->input_gradient, &(plan)->operand_gradient, &(plan)->sums, &(plan)->partials,      \
            &(plan)->table[GW_Z].buffer, &(plan)->table[GW_Y].buffer, &(plan)->table[GW_X].buffer  \
    }

void gw_adjoint_plan_destroy(gw_adjoint_plan *plan) {
    if (!plan)
        return;
    gw_buffer *buffers[] = BUFFERS(plan);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    gw_sampler_release(&plan->sampler);
    gw_matrix_list_release(&plan->matrices);
    free(plan);
}

size_t gw_adjoint_plan_workspace_bytes(const gw_adjoint_plan *plan) {
    if (!plan)
        return 0;
    const gw_buffer *buffers[] = BUFFERS(plan);
    size_t bytes = gw_sampler_bytes(&plan->sampler);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        bytes += buffers[i]->bytes;
    return bytes;
}

/* ---- Runs ---- */

/* Makes the sampler hold the matrices. Those that it has from the last run are not sent again. */
static gw_status load_matrices(gw_job *job, gw_adjoint_plan *plan, const gw_view *given) {
    gw_matrix_list list = {0};
#if GW_CUDA
    if (job->device.kind == GW_DEVICE_CUDA && gw_device_equal(given->device, job->device)) {
        gw_matrix_list_release(&plan->matrices);
        return gw_sampler_queue_matrices(job, &plan->sampler, &plan->matrices, given,
                                         &plan->output);
    }
#endif
    gw_status status =
        gw_matrix_list_read(job->context, given, plan->matrices.are_offsets, &job->call, &list);
    if (status == GW_OK && !gw_matrix_list_equal(&list, &plan->matrices)) {
        gw_matrix_list_release(&plan->matrices);
        status = gw_sampler_set_matrices(job, &plan->sampler, &list, &plan->output);
        if (status == GW_OK) {
            plan->matrices = list;
            return GW_OK;
        }
    }
    gw_matrix_list_release(&list);
    return status;
}

static gw_status run(gw_job *job, gw_adjoint_plan *plan, const gw_adjoint_arrays *arrays) {
    double rows[3 * 4];
    if (gw_view_count(&plan->output) == 0)
        return gw_adjoint_arrays_clear(job, arrays);
    if (plan->kind == GW_ADJOINT_MATRICES)
        GW_TRY(load_matrices(job, plan, arrays->operand));
    if (plan->kind == GW_ADJOINT_RESIZE && plan->sampler.work.filter.order) { /* it is a warp */
        const gw_view matrix = gw_resize_matrix(plan->scale, plan->sampler.axes.count, rows);
        GW_TRY(load_matrices(job, plan, &matrix));
    }
    return gw_adjoint_run_passes(job, plan, arrays);
}

static const char *operand_name(const gw_adjoint_plan *plan) {
    return plan->kind == GW_ADJOINT_RESIZE   ? NULL
           : plan->kind == GW_ADJOINT_POINTS ? "coords"
           : plan->matrices.are_offsets      ? "offsets"
                                             : "matrix";
}

gw_status gw_adjoint_plan_run(gw_adjoint_plan *plan, const gw_adjoint_arrays *arrays,
                              const gw_call *call) {
    gw_adjoint_arrays given;
    gw_job job;
    GW_REQUIRE(plan);
    const char *name = operand_name(plan);
    GW_TRY(gw_adjoint_arrays_read(arrays, name, &given));
    if (name)
        GW_TRY(gw_view_check_shape(name, given.operand, plan->operand.ndim, plan->operand.shape));
    GW_TRY(gw_adjoint_arrays_check(&given, name, &plan->sampler.like, &plan->output));
    GW_TRY(gw_job_begin(&job, plan->sampler.context, plan->sampler.device, call));
    return gw_job_end(&job, run(&job, plan, &given));
}

static gw_status run_once(gw_context *context, describer *describe, bool are_offsets,
                          const gw_adjoint_arrays *arrays, const void *options,
                          const gw_call *call) {
    gw_adjoint_arrays given;
    gw_adjoint_plan *plan;
    GW_TRY(gw_options_read("arrays", arrays, &given, sizeof given));
    const request asked = {given.input, given.operand, are_offsets ? given.input : given.cotangent,
                           are_offsets, options};
    GW_TRY(gw_data_check_form("cotangent", given.cotangent));
    GW_TRY(create(context, describe, asked, &plan));
    const gw_status status = gw_adjoint_plan_run(plan, &given, call);
    gw_adjoint_plan_destroy(plan);
    return status;
}

gw_status gw_sample_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                            const gw_sample_options *options, const gw_call *call) {
    return run_once(context, describe_points, false, arrays, options, call);
}

gw_status gw_warp_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                          const gw_sample_options *options, const gw_call *call) {
    return run_once(context, describe_matrices, false, arrays, options, call);
}

gw_status gw_shift_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                           const gw_sample_options *options, const gw_call *call) {
    return run_once(context, describe_matrices, true, arrays, options, call);
}

gw_status gw_resize_adjoint(gw_context *context, const gw_adjoint_arrays *arrays,
                            const gw_resize_options *options, const gw_call *call) {
    return run_once(context, describe_resize, false, arrays, options, call);
}
