/* The front end of the distance transform: its passes, their type and their buffers. */
#include "regions/plan.h"

static const double PASS_SECONDS = 1e-9; /* for a cell */

enum {
    MASK,
    OUTPUT,
    INDICES, /* one for each pass */
    OPERANDS = INDICES + GW_MAX_AXES
};

/* Distances are counted in the least spacing, so that equal ones give weights of 1. */
static void describe_passes(const gw_regions_plan *plan, gw_dtype real, gw_transform *work) {
    const gw_mask *mask = &work->mask;
    double scale = plan->spacing[0], highest = 0;
    for (int i = 1; i < mask->axes; i++)
        scale = fmin(scale, plan->spacing[i]);
    bool whole = true;
    int64_t inner = 1, outer = mask->rows * mask->size[GW_X];
    for (int i = 0; i < mask->axes; i++) {
        const int64_t length =
            plan->axes.count ? plan->like.shape[plan->axes.index[mask->axes - 1 - i]] : 1;
        const double weight = gw_step_cost(1, plan->spacing[mask->axes - 1 - i] / scale);
        outer /= length;
        work->passes[i] =
            (gw_pass){outer, length, inner, weight, scale, .last = i + 1 == mask->axes};
        inner *= length;
        highest += gw_step_cost(weight, (double)length);
        whole &= weight == floor(weight) && weight <= GW_MOST_WHOLE_WEIGHT;
    }
    for (gw_pass *pass = work->passes; pass < work->passes + mask->axes; pass++) {
        pass->whole = whole && highest < GW_NO_COST;
        pass->to_bytes = pass->last ? gw_element_size(real) : pass->whole ? 4 : 8;
    }
}

/* Gives each pass its arrays. The last but two borrows the output, if that is wide enough. */
static void connect_passes(gw_transform *work, const gw_operand *operands, gw_carving *carving) {
    const int count = work->mask.axes;
    const int64_t cells = work->mask.rows * work->mask.size[GW_X];
    for (int i = 0; i < count; i++) {
        gw_pass *pass = &work->passes[i];
        const bool borrows = i + 3 == count && pass->to_bytes <= pass[2].to_bytes;
        pass->from = i > 0 ? pass[-1].to : NULL;
        pass->to = pass->last || borrows ? operands[OUTPUT].dense.data
                                         : gw_carve(carving, cells, pass->to_bytes);
        work->nearest[i] = operands[INDICES + i].dense.data;
        if (operands[INDICES + i].given.dtype)
            pass->sites = pass->last ? work->nearest[i] : gw_carve(carving, cells, 4);
    }
}

static gw_operand coordinates_of(const gw_regions_plan *plan, const gw_view *indices, int pass) {
    gw_view row = *indices;
    row.data = (char *)row.data + plan->given_as[plan->axes.count - 1 - pass] * row.strides[0];
    row.ndim--;
    memcpy(row.shape, indices->shape + 1, row.ndim * sizeof *row.shape);
    memcpy(row.strides, indices->strides + 1, row.ndim * sizeof *row.strides);
    return (gw_operand){.given = gw_layers_first(plan, &row), .dtype = GW_INT32, .written = true};
}

static gw_cornering corner_of(const gw_regions_plan *plan, const gw_transform *work) {
    const int axes = work->mask.axes;
    gw_cornering corner = {
        .axes = axes, .cells = gw_view_count(&plan->like), .distances = work->passes[axes - 1].to};
    for (int i = 0; i < axes; i++) {
        corner.length[i] = work->passes[i].length;
        corner.index[i] = plan->axes.index[axes - 1 - i] == 0 ? -1 : 0;
        corner.spacing[i] = plan->spacing[axes - 1 - i];
        corner.nearest[i] = work->nearest[i];
    }
    return corner;
}

static gw_status run_job(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *output, const gw_view *indices) {
    const gw_regions_backend *backend = GW_BACKEND(job->device, gw_regions);
    const gw_dtype real = output->dtype == GW_FLOAT32 ? GW_FLOAT32 : GW_FLOAT64;
    gw_transform work = {0};
    gw_operand operands[OPERANDS] = {
        gw_mask_operand(plan, input, &work.mask),
        {.given = gw_layers_first(plan, output), .dtype = real, .written = true}};
    for (int i = 0; indices && i < plan->axes.count; i++)
        operands[INDICES + i] = coordinates_of(plan, indices, i);
    describe_passes(plan, real, &work);
    const int64_t own_bytes = backend->distance_bytes(job, &work);
    gw_carving sizing = {NULL, own_bytes};
    connect_passes(&work, operands, &sizing);
    GW_TRY(gw_operands_stage(plan, job, operands, OPERANDS, sizing.bytes));
    connect_passes(&work, operands, &(gw_carving){plan->workspace.data, own_bytes});
    work.mask.data = operands[MASK].dense.data;
    GW_TRY(backend->distance(job, &work, plan->workspace.data));
    if (plan->from_corner) {
        const gw_cornering corner = corner_of(plan, &work);
        GW_TRY(backend->from_corner(job, &corner));
    }
    return gw_operands_finish(job, operands, OPERANDS);
}

static gw_status check_indices(const gw_regions_plan *plan, const gw_view *input,
                               const gw_view *output, const gw_view *indices) {
    int64_t shape[GW_MAX_AXES] = {plan->axes.count};
    if (input->ndim == GW_MAX_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "the input has %d axes; with indices it may have %d",
                       input->ndim, GW_MAX_AXES - 1);
    memcpy(shape + 1, input->shape, input->ndim * sizeof *shape);
    GW_TRY(gw_view_check_output("indices", indices, input->ndim + 1, shape));
    if (indices->dtype != GW_INT32 && indices->dtype != GW_INT64)
        return GW_FAIL(GW_ERROR_TYPE, "indices is %s; it must be int32 or int64",
                       gw_dtype_name(indices->dtype));
    GW_TRY(gw_view_check_apart("indices", indices, input));
    return gw_view_check_apart("indices", indices, output);
}

gw_status gw_regions_plan_distance(gw_regions_plan *plan, const gw_view *input,
                                   const gw_view *output, const gw_view *indices,
                                   const gw_call *call) {
    gw_job job;
    GW_TRY(gw_regions_check(plan, input, "output", output));
    if (plan->has_structure)
        return GW_FAIL(GW_ERROR_VALUE, "structure is given, but a Euclidean distance takes none");
    if (plan->from_corner && (output->dtype != GW_FLOAT64 || plan->axes.count < input->ndim))
        return GW_FAIL(GW_ERROR_VALUE,
                       "output is %s, along %d of %d axes; from_corner needs float64, and all",
                       gw_dtype_name(output->dtype), plan->axes.count, input->ndim);
    if (indices)
        GW_TRY(check_indices(plan, input, output, indices));
    if (gw_view_count(input) == 0)
        return GW_OK;
    const int passes = plan->axes.count;
    for (int i = 0; i < passes - !indices; i++) /* sites are int32 */
        if (input->shape[plan->axes.index[i]] > INT32_MAX)
            return GW_FAIL(GW_ERROR_VALUE,
                           "axis %d has %lld cells; only the last of axes may have 2^31 or more, "
                           "and only without indices",
                           plan->axes.index[i], (long long)input->shape[plan->axes.index[i]]);
    const int moved = gw_element_size(output->dtype) + (indices ? 4 * passes : 0);
    GW_TRY(gw_regions_begin(plan, &job, PASS_SECONDS * passes, moved, 2 * moved + 16, call));
    return gw_job_end(&job, run_job(plan, &job, input, output, indices));
}

gw_status gw_distance(gw_context *context, const gw_view *input, const gw_view *output,
                      const gw_view *indices, const gw_regions_options *options,
                      const gw_call *call) {
    gw_regions_plan plan;
    GW_TRY(gw_regions_describe(context, input, options, &plan));
    return gw_regions_release(&plan, gw_regions_plan_distance(&plan, input, output, indices, call));
}
