/* The front end of labelling, and of filling holes and flooding, which label on the way. */
#include "regions/walks.h"

static const double CELL_SECONDS = 8e-10;

static gw_status run_job(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *output, gw_dtype dtype, bool floods, int64_t *count) {
    const gw_regions_backend *backend = GW_BACKEND(job->device, gw_regions);
    gw_labelling work = {.connectivity = plan->connectivity,
                         .output_bytes = gw_element_size(dtype),
                         .floods = floods};
    gw_operand operands[] = {gw_mask_operand(plan, input, &work.mask),
                             {.given = gw_layers_first(plan, output),
                              .dtype = dtype,
                              .written = true,
                              .read_first = floods}};
    GW_TRY(gw_operands_stage(plan, job, operands, 2, backend->label_bytes(job, &work)));
    work.mask.data = operands[0].dense.data;
    work.output = operands[1].dense.data;
    GW_TRY(backend->label(job, &work, plan->workspace.data, &plan->runs, count));
    return gw_operands_finish(job, operands, 2);
}

gw_status gw_regions_flood(gw_regions_plan *plan, gw_job *job, const gw_view *mask,
                           const gw_view *output) {
    return run_job(plan, job, mask, output, output->dtype, true, NULL);
}

static bool has_kernels(const gw_regions_plan *plan) {
    return plan->connectivity > 0 && plan->axes.count <= GW_MAX_SPATIAL_AXES;
}

/* `dtype` is what the back end writes. */
static gw_status run(gw_regions_plan *plan, const gw_view *input, const gw_view *output,
                     gw_dtype dtype, int64_t *count, const gw_call *call) {
    const int bytes = gw_element_size(dtype);
    gw_job job;
    if (count)
        *count = 0;
    if (gw_view_count(input) == 0)
        return GW_OK;
    if (!has_kernels(plan)) {
        GW_TRY(gw_walk_begin(plan, &job, call));
        return gw_job_end(&job, gw_walk_labels(plan, &job, input, output, count));
    }
    GW_TRY(gw_regions_begin(plan, &job, CELL_SECONDS, bytes, bytes + 3, call));
    return gw_job_end(&job, run_job(plan, &job, input, output, dtype, false, count));
}

gw_status gw_regions_fill(gw_regions_plan *plan, const gw_view *input, const gw_view *output,
                          const gw_call *call) {
    return run(plan, input, output, gw_element_size(output->dtype) == 1 ? output->dtype : GW_BOOL,
               NULL, call);
}

gw_dtype gw_label_dtype(const gw_view *input) {
    return gw_view_count(input) > (int64_t)1 << 31 ? GW_INT64 : GW_INT32;
}

gw_status gw_regions_plan_label(gw_regions_plan *plan, const gw_view *input, const gw_view *labels,
                                int64_t *count, const gw_call *call) {
    GW_TRY(gw_regions_check(plan, input, "labels", labels));
    const gw_dtype usual = gw_label_dtype(input);
    if (labels->dtype != usual && labels->dtype != GW_INT64)
        return GW_FAIL(GW_ERROR_TYPE, "labels is %s; for an input of this size it must be %s",
                       gw_dtype_name(labels->dtype),
                       usual == GW_INT32 ? "int32 or int64" : "int64");
    return run(plan, input, labels, labels->dtype, count, call);
}

gw_status gw_regions_plan_fill_holes(gw_regions_plan *plan, const gw_view *input,
                                     const gw_view *output, const gw_call *call) {
    GW_TRY(gw_regions_check(plan, input, "output", output));
    if (!has_kernels(plan))
        return GW_FAIL(GW_ERROR_VALUE,
                       "holes are filled along 1 to 3 axes, by a connectivity; axes has length %d",
                       plan->axes.count);
    return gw_regions_fill(plan, input, output, call);
}

gw_status gw_label(gw_context *context, const gw_view *input, const gw_view *labels, int64_t *count,
                   const gw_regions_options *options, const gw_call *call) {
    gw_regions_plan plan;
    GW_TRY(gw_regions_describe(context, input, options, &plan));
    return gw_regions_release(&plan, gw_regions_plan_label(&plan, input, labels, count, call));
}

gw_status gw_fill_holes(gw_context *context, const gw_view *input, const gw_view *output,
                        const gw_regions_options *options, const gw_call *call) {
    gw_regions_plan plan;
    GW_TRY(gw_regions_describe(context, input, options, &plan));
    return gw_regions_release(&plan, gw_regions_plan_fill_holes(&plan, input, output, call));
}
