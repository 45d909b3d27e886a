/* The front end of binary morphology: checks, plans, and taking the steps. */
#include "cuda/runtime.h"
#include "regions/binary_plan.h"

#include <stdlib.h>

/* For a cell: packing and unpacking it, and one step of a small structure. */
static const double MOVE_SECONDS = 1.5e-10, STEP_SECONDS = 1e-11;

enum {
    STEPS_BETWEEN_WAITS = 32, /* of a GPU that works until stable */
    USUAL_STEPS_TO_SETTLE = 100
};

enum {
    INPUT,
    MASK,
    OUTPUT,
    OPERANDS
};

/* ---- Plans ---- */

/* `stamp->cells` is to be freed even after a failure. */
static gw_status read_stamp(const gw_regions_plan *staging, const char *name,
                            const gw_structure *structure, const gw_axes *given, gw_stamp *stamp) {
    GW_REQUIRE(structure);
    const gw_view *cells = structure->cells;
    const int ndim = staging->like.ndim;
    gw_axes axes;
    GW_TRY(gw_view_check(name, cells));
    if (cells->ndim > ndim || (given->count && given->count != cells->ndim))
        return GW_FAIL(GW_ERROR_VALUE, "%s has %d axes, but there are %d to work along", name,
                       cells->ndim, given->count ? given->count : ndim);
    if (gw_view_count(cells) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s; each side must be 1 or more", name,
                       gw_shape_text(cells->ndim, cells->shape).text);
    GW_TRY(gw_axes_resolve(given, ndim, cells->ndim, &axes));
    for (int i = 0; i < axes.count; i++) {
        const int64_t side = cells->shape[i], shift = structure->shift[i];
        if (i > 0 && axes.index[i] < axes.index[i - 1])
            return GW_FAIL(GW_ERROR_VALUE, "axes are not in order; with a structure they must be");
        if (shift < -(side / 2) || shift >= side - side / 2)
            return GW_FAIL(GW_ERROR_VALUE, "%s is shifted by %s, which is outside its %s cells",
                           name, gw_shape_text(axes.count, structure->shift).text,
                           gw_shape_text(axes.count, cells->shape).text);
        stamp->size[axes.index[i]] = side;
        stamp->anchor[axes.index[i]] = side / 2 + shift;
    }
    return gw_view_read_doubles(staging->context, name, cells, NULL, &stamp->cells);
}

static int64_t count_cells(const gw_stamp *stamp) {
    int64_t count = 1;
    for (int axis = 0; axis < GW_MAX_AXES; axis++)
        count *= stamp->size[axis];
    return count;
}

static void drop_cells_of_box(gw_stamp *stamp) {
    for (int64_t i = count_cells(stamp) - 1; i >= 0; i--)
        if (stamp->cells[i] == 0)
            return;
    free(stamp->cells);
    stamp->cells = NULL;
}

/* Growing until stable takes as many steps as the longest path, and labelling only one. */
static gw_status plan_labelling(gw_binary_plan *plan, const gw_stamp *stamp) {
    const gw_view *like = &plan->staging.like;
    gw_regions_options options = {.size = sizeof options, .axes.count = like->ndim};
    int64_t middle = 0;
    for (int axis = 0; axis < like->ndim; axis++) {
        if (stamp->anchor[axis] != stamp->size[axis] / 2)
            return GW_OK;
        options.axes.index[axis] = axis;
        middle = middle * stamp->size[axis] + stamp->anchor[axis];
    }
    options.connectivity = gw_connectivity_of(stamp->cells, stamp->size, &options.axes);
    if (stamp->cells[middle] == 0 || options.connectivity == 0 ||
        options.axes.count > GW_MAX_SPATIAL_AXES)
        return GW_OK;
    return gw_regions_plan_create(plan->staging.context, like, &options, &plan->labelling);
}

static gw_status pack(gw_binary_plan *plan, gw_job *job, int string, const gw_view *cells,
                      const gw_mask *mask, bool flipped) {
    gw_bit_rows rows = plan->rows;
    rows.first += string * plan->pitch;
    rows.flipped = flipped;
    if (cells) {
        rows.mask.data = cells->data;
        rows.mask.bytes = mask->bytes;
        rows.mask.significant = mask->significant;
    }
    return GW_BACKEND(job->device, gw_regions)->pack(job, &rows, plan->bits.data);
}

/* No run writes anything but 0 between the rows. */
static gw_status reserve(gw_binary_plan *plan, gw_job *job) {
    const gw_view *like = &plan->staging.like;
    const bool on_gpu = job->device.kind == GW_DEVICE_CUDA;
    GW_TRY(gw_buffer_reserve(job, &plan->bits, gw_string_start(plan, plan->strings) / 8, 1));
    if (on_gpu)
        GW_TRY(gw_cuda_zero(job->call.stream, plan->bits.data, plan->bits.bytes));
    else
        memset(plan->bits.data, 0, plan->bits.bytes);
    if (!gw_device_equal(like->device, job->device) || !gw_view_is_dense(like))
        GW_TRY(gw_buffer_reserve(job, &plan->staging.twins[INPUT], gw_view_count(like),
                                 gw_element_size(like->dtype)));
    if (!gw_device_equal(like->device, job->device))
        GW_TRY(gw_buffer_reserve(job, &plan->staging.twins[OUTPUT], gw_view_count(like), 1));
    if (!plan->masked)
        GW_TRY(pack(plan, job, GW_STRING_MOVABLE, NULL, NULL, false));
    return on_gpu ? gw_cuda_wait(job->call.stream) : GW_OK;
}

static gw_status build(gw_binary_plan *plan, const gw_structure *structure, int64_t steps,
                       const gw_binary_options *options, gw_stamp *stamp, gw_stamp *misses) {
    const bool fills = plan->kind == GW_BINARY_FILL_HOLES;
    gw_job job;
    GW_TRY(read_stamp(&plan->staging, "structure", structure, &options->axes, stamp));
    if (plan->kind == GW_BINARY_HIT_OR_MISS)
        GW_TRY(read_stamp(&plan->staging, "misses", &options->misses, &options->axes, misses));
    const double usual_steps = steps == GW_UNTIL_STABLE ? USUAL_STEPS_TO_SETTLE : (double)steps;
    plan->device =
        gw_regions_device(&plan->staging, MOVE_SECONDS + STEP_SECONDS * usual_steps, 1, 3);
    if (gw_view_count(&plan->staging.like) == 0)
        return GW_OK;
    if (fills || (plan->kind == GW_BINARY_DILATE && steps == GW_UNTIL_STABLE && plan->masked))
        GW_TRY(plan_labelling(plan, stamp));
    if (fills && plan->labelling)
        return GW_OK;
    drop_cells_of_box(stamp);
    GW_TRY(gw_binary_design(plan, stamp, misses, plan->labelling ? 1 : steps));
    GW_TRY(gw_job_begin(&job, plan->staging.context, plan->device, NULL));
    return gw_job_end(&job, reserve(plan, &job));
}

static gw_status describe(gw_binary_plan *plan, gw_binary_kind kind, const gw_structure *structure,
                          int64_t iterations, const gw_binary_options *options) {
    gw_stamp stamp = {.size = {1, 1, 1, 1, 1, 1, 1, 1}}, misses = stamp;
    if ((unsigned)kind > GW_BINARY_FILL_HOLES)
        return GW_FAIL(GW_ERROR_VALUE, "kind is %d; use a gw_binary_kind", (int)kind);
    if (kind >= GW_BINARY_HIT_OR_MISS && options->masked)
        return GW_FAIL(GW_ERROR_VALUE, "mask is given, but hit-or-miss and filling take none");
    if (kind >= GW_BINARY_HIT_OR_MISS)
        iterations = kind == GW_BINARY_FILL_HOLES ? GW_UNTIL_STABLE : 1;
    if (iterations < GW_UNTIL_STABLE)
        return GW_FAIL(GW_ERROR_VALUE, "iterations is %lld; use 0 or more, or GW_UNTIL_STABLE",
                       (long long)iterations);
    plan->kind = kind;
    plan->border = options->border && kind != GW_BINARY_FILL_HOLES;
    plan->masked = options->masked || kind == GW_BINARY_FILL_HOLES;
    const gw_status status = build(plan, structure, iterations, options, &stamp, &misses);
    free(stamp.cells);
    free(misses.cells);
    return status;
}

gw_status gw_binary_plan_create(gw_context *context, const gw_view *like, gw_binary_kind kind,
                                const gw_structure *structure, int64_t iterations,
                                const gw_binary_options *options, gw_binary_plan **plan) {
    gw_binary_options full;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    gw_binary_plan *made = calloc(1, sizeof *made);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan of binary morphology");
    gw_status status = gw_regions_describe(context, like, NULL, &made->staging);
    if (status == GW_OK)
        status = describe(made, kind, structure, iterations, &full);
    if (status == GW_OK)
        *plan = made;
    else
        gw_binary_plan_destroy(made);
    return status;
}

void gw_binary_plan_destroy(gw_binary_plan *plan) {
    if (!plan)
        return;
    (void)gw_regions_release(&plan->staging, GW_OK);
    gw_regions_plan_destroy(plan->labelling);
    gw_buffer_release(&plan->bits);
    free(plan->folds);
    free(plan);
}

gw_device gw_binary_plan_device(const gw_binary_plan *plan) {
    return plan->device;
}

size_t gw_binary_plan_workspace_bytes(const gw_binary_plan *plan) {
    return plan->bits.bytes + gw_regions_plan_workspace_bytes(&plan->staging) +
           (plan->labelling ? gw_regions_plan_workspace_bytes(plan->labelling) : 0);
}

/* ---- Runs ---- */

/* A fold of a step that starts from `string`, and can change only bits within `range`. */
static gw_bit_fold placed(const gw_binary_plan *plan, int64_t index, int string,
                          gw_bit_range range) {
    gw_bit_fold fold = plan->folds[index];
    const int64_t moved = string * plan->pitch;
    for (int tap = 0; tap < fold.taps; tap++)
        fold.tap[tap] += fold.tap[tap] < gw_string_start(plan, GW_STRING_ODD) ? moved : 0;
    fold.kept += moved;
    fold.to -= fold.last ? moved : 0;
    fold.first = range.first;
    fold.end = range.end + (fold.last ? 0 : 2 * plan->margin);
    return fold;
}

/* Takes one step, or up to `*steps`, and says how many. If it `watches`, it narrows `range` to the
 * bits that the next can change: both strings agree on the others. */
static gw_status advance(gw_binary_plan *plan, gw_job *job, const gw_phase *phase, int string,
                         bool watches, gw_bit_range *range, int64_t *steps) {
    const gw_regions_backend *backend = GW_BACKEND(job->device, gw_regions);
    gw_bit_range changed = *range;
    for (int64_t i = phase->first_fold; i < phase->end_fold; i++) {
        const gw_bit_fold fold = placed(plan, i, string, *range);
        if (!watches && backend->fuse && fold.last && i == phase->first_fold)
            return backend->fuse(job, &fold, plan->bits.data, steps);
        GW_TRY(backend->fold(job, &fold, plan->bits.data, watches && fold.last ? &changed : NULL));
    }
    *steps = 1;
    *range = (gw_bit_range){0};
    if (changed.first < changed.end) {
        range->first = gw_max(changed.first / GW_FOLD_BITS * GW_FOLD_BITS - plan->margin, 0);
        range->end = gw_min(gw_round_up(changed.end, GW_FOLD_BITS) + plan->margin, plan->body);
    }
    return GW_OK;
}

/* `string` holds the mask before and after. */
static gw_status run_phase(gw_binary_plan *plan, gw_job *job, int nth, int *string) {
    const gw_phase *phase = &plan->phases[nth];
    const bool settles = phase->steps == GW_UNTIL_STABLE;
    /* A GPU never waits unless it must, or has more steps than any path has cells. */
    const int64_t period = job->device.kind != GW_DEVICE_CUDA ? 1
                           : settles                          ? STEPS_BETWEEN_WAITS
                                     : gw_view_count(&plan->staging.like) + STEPS_BETWEEN_WAITS;
    gw_bit_range range = {0, plan->body};
    for (int64_t done = 0, steps; done != phase->steps && range.end > 0; done += steps) {
        const double share = settles ? 0 : (double)done / (double)phase->steps;
        job->progress_from = job->progress_to = (nth + share) / plan->phase_count;
        GW_TRY(gw_job_progress(job, 0));
        const int64_t unwatched = period - 1 - done % period;
        steps = settles ? unwatched : gw_min(unwatched, phase->steps - done);
        GW_TRY(advance(plan, job, phase, *string, unwatched == 0, &range, &steps));
        *string ^= 1;
    }
    return GW_OK;
}

static gw_status run_job(gw_binary_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *mask, const gw_view *output) {
    const bool fills = plan->kind == GW_BINARY_FILL_HOLES;
    gw_mask forms[MASK + 1] = {0};
    gw_operand operands[OPERANDS] = {
        [INPUT] = gw_mask_operand(&plan->staging, input, &forms[INPUT]),
        [OUTPUT] = {.given = *output,
                    .dtype = gw_element_size(output->dtype) == 1 ? output->dtype : GW_BOOL,
                    .written = true}};
    if (mask)
        operands[MASK] = gw_mask_operand(&plan->staging, mask, &forms[MASK]);
    GW_TRY(gw_operands_stage(&plan->staging, job, operands, OPERANDS, 0));
    const gw_view *cells = &operands[INPUT].dense;
    int string = GW_STRING_EVEN;
    job->progress_to = 0;
    GW_TRY(pack(plan, job, string, fills ? NULL : cells, &forms[INPUT], plan->border));
    if (plan->masked)
        GW_TRY(pack(plan, job, GW_STRING_MOVABLE, fills ? cells : &operands[MASK].dense,
                    &forms[fills ? INPUT : MASK], fills));
    for (int nth = 0; nth < plan->phase_count; nth++)
        GW_TRY(run_phase(plan, job, nth, &string));
    gw_bit_rows rows = plan->rows;
    rows.first += string * plan->pitch;
    rows.flipped = plan->border;
    rows.mask.data = operands[OUTPUT].dense.data;
    GW_TRY(GW_BACKEND(job->device, gw_regions)->unpack(job, &rows, plan->bits.data));
    operands[MASK].dense.swapped = mask && mask->swapped;
    if (plan->labelling)
        GW_TRY(
            gw_regions_flood(plan->labelling, job, &operands[MASK].dense, &operands[OUTPUT].dense));
    return gw_operands_finish(job, operands, OPERANDS);
}

gw_status gw_binary_plan_run(gw_binary_plan *plan, const gw_view *input, const gw_view *mask,
                             const gw_view *output, const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    const bool fills = plan->kind == GW_BINARY_FILL_HOLES;
    GW_TRY(gw_view_check_like("input", input, &plan->staging.like));
    GW_TRY(gw_view_check_output("output", output, input->ndim, input->shape));
    if ((mask != NULL) != (plan->masked && !fills))
        return GW_FAIL(GW_ERROR_VALUE, "mask is %s, but the plan is %s", mask ? "given" : "NULL",
                       mask ? "not masked" : "masked");
    if (mask) {
        GW_TRY(gw_view_check_shape("mask", mask, input->ndim, input->shape));
        GW_TRY(gw_view_check_apart("output", output, mask));
    }
    if (gw_view_count(input) == 0)
        return GW_OK;
    if (fills && plan->labelling)
        return gw_regions_fill(plan->labelling, input, output, call);
    GW_TRY(gw_job_begin(&job, plan->staging.context, plan->device, call));
    return gw_job_end(&job, run_job(plan, &job, input, mask, output));
}

gw_status gw_binary(gw_context *context, const gw_view *input, gw_binary_kind kind,
                    const gw_structure *structure, int64_t iterations, const gw_view *mask,
                    const gw_view *output, const gw_binary_options *options, const gw_call *call) {
    gw_binary_options full;
    gw_binary_plan *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    full.size = sizeof full;
    full.masked = mask != NULL;
    GW_TRY(gw_binary_plan_create(context, input, kind, structure, iterations, &full, &plan));
    const gw_status status = gw_binary_plan_run(plan, input, mask, output, call);
    gw_binary_plan_destroy(plan);
    return status;
}
