/* The histogram's front end: plans, checks and staging. */
#include "histogram/front.h"
#include "runtime/pieces.h"

#include <stdlib.h>

enum {
    COUNTS,
    OUTSIDE,
    RESULTS
};

struct gw_histogram_plan {
    gw_context *context;
    gw_device device;
    gw_view like;
    gw_histogram_options options; /* resolved; its edges are not read after creation */
    gw_binning binning;
    gw_buffer table, scratch, operands[GW_OPERANDS], results[RESULTS];
    gw_pieces pieces;
};

gw_status gw_stage_masked(gw_job *job, const gw_view *input, const gw_view *mask,
                          gw_buffer buffers[2], gw_view arrays[GW_OPERANDS]) {
    if (mask) {
        gw_view broadcast;
        GW_TRY(gw_view_check("mask", mask));
        GW_TRY(gw_view_broadcast("mask", mask, input->ndim, input->shape, &broadcast));
        GW_TRY(gw_stage_input(job, &broadcast, &buffers[GW_MASK], &arrays[GW_MASK]));
    }
    return gw_stage_input(job, input, &buffers[GW_VALUES], &arrays[GW_VALUES]);
}

/* ---- Bins and shapes ---- */

static gw_status resolve(gw_context *context, const gw_view *input, const gw_view *mask,
                         const gw_histogram_options *given, const gw_call *call,
                         gw_histogram_options *options) {
    GW_TRY(gw_view_check("input", input));
    GW_TRY(gw_bins_read(input, given, options));
    if (options->has_range || options->edges)
        return GW_OK;
    /* Host data is read in less time than it takes to reach a GPU. */
    gw_job job;
    gw_buffer buffers[3] = {0};
    gw_view arrays[GW_OPERANDS] = {0};
    GW_TRY(gw_job_begin(&job, context, input->device, call));
    gw_status status = gw_stage_masked(&job, input, mask, buffers, arrays);
    if (status == GW_OK)
        status = gw_bins_measure(&job, arrays, &buffers[2], options);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(&buffers[i]);
    return gw_job_end(&job, status);
}

gw_status gw_histogram_resolve(gw_context *context, const gw_view *input, const gw_view *mask,
                               gw_histogram_options *options, const gw_call *call) {
    gw_histogram_options resolved;
    GW_REQUIRE(options);
    GW_TRY(resolve(context, input, mask, options, call, &resolved));
    if (options->size < offsetof(gw_histogram_options, edges))
        return GW_FAIL(GW_ERROR_VALUE, "options.size is %zu; set it to the struct's sizeof",
                       options->size);
    options->bins = resolved.bins;
    options->has_range = resolved.has_range;
    memcpy(options->range, resolved.range, sizeof options->range);
    return GW_OK;
}

/* Takes the axes worked along out of `given`, and adds `last`. Returns the number of axes. */
static int result_shape(int given_ndim, const int64_t *given, const gw_axes *axes, int64_t last,
                        int64_t *shape) {
    unsigned worked = 0;
    int ndim = 0;
    for (int i = 0; i < axes->count; i++)
        worked |= 1U << axes->index[i];
    for (int axis = 0; axis < given_ndim; axis++)
        if (!(worked >> axis & 1))
            shape[ndim++] = given[axis];
    shape[ndim] = last;
    return ndim + 1;
}

gw_status gw_histogram_shape(const gw_view *like, const gw_histogram_options *given, int *ndim,
                             int64_t shape[GW_MAX_AXES]) {
    gw_histogram_options options;
    GW_REQUIRE(ndim);
    GW_REQUIRE(shape);
    GW_TRY(gw_view_check_form("like", like));
    GW_TRY(gw_bins_read(like, given, &options));
    *ndim = result_shape(like->ndim, like->shape, &options.axes, options.bins, shape);
    return GW_OK;
}

/* ---- Plans ---- */

static gw_cost cost_of(const gw_view *like, const gw_histogram_options *options) {
    const double cells = (double)gw_view_count(like);
    const double bytes = cells * gw_element_size(like->dtype);
    const bool searches = options->edges && gw_element_size(like->dtype) > 2;
    const double nanoseconds = searches ? 0.5 * log2((double)options->bins + 1) : 0;
    return (gw_cost){(cells * nanoseconds + bytes * 0.2) * 1e-9, bytes * 1e-12, bytes, 0};
}

gw_status gw_histogram_plan_create(gw_context *context, const gw_view *like,
                                   const gw_histogram_options *given, gw_histogram_plan **plan) {
    gw_histogram_options options;
    gw_job job;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_REQUIRE(context);
    GW_TRY(gw_view_check_form("like", like));
    GW_TRY(gw_bins_read(like, given, &options));
    if (!options.has_range && !options.edges)
        return GW_FAIL(GW_ERROR_VALUE, "a plan for %s needs a range or edges",
                       gw_dtype_name(like->dtype));
    const gw_device device = gw_device_choose(context, like, cost_of(like, &options));
    GW_TRY(gw_job_begin(&job, context, device, NULL));
    gw_histogram_plan *made = malloc(sizeof *made);
    if (!made)
        return gw_job_end(&job, GW_FAIL(GW_ERROR_MEMORY, "no memory for a histogram plan"));
    *made = (gw_histogram_plan){
        .context = context, .device = device, .like = *like, .options = options};
    const gw_status status =
        gw_binning_make(&job, like->dtype, &options, &made->table, &made->binning);
    if (status == GW_OK)
        *plan = made;
    else
        gw_histogram_plan_destroy(made);
    return gw_job_end(&job, status);
}

void gw_histogram_plan_destroy(gw_histogram_plan *plan) {
    if (!plan)
        return;
    gw_buffer_release(&plan->table);
    gw_buffer_release(&plan->scratch);
    for (int i = 0; i < GW_OPERANDS; i++)
        gw_buffer_release(&plan->operands[i]);
    for (int i = 0; i < RESULTS; i++)
        gw_buffer_release(&plan->results[i]);
    gw_pieces_release(&plan->pieces);
    free(plan);
}

size_t gw_histogram_plan_workspace_bytes(const gw_histogram_plan *plan) {
    if (!plan)
        return 0;
    return plan->operands[GW_VALUES].bytes + plan->operands[GW_MASK].bytes + plan->table.bytes +
           plan->scratch.bytes + plan->operands[GW_PAIRED].bytes + plan->results[COUNTS].bytes +
           plan->results[OUTSIDE].bytes + gw_pieces_bytes(&plan->pieces);
}

static gw_status check_result(const gw_histogram_plan *plan, const char *name,
                              const gw_view *result, int64_t last,
                              const gw_view *const operands[GW_OPERANDS]) {
    const gw_dtype dtype = operands[GW_PAIRED] ? GW_FLOAT64 : GW_INT64;
    int64_t shape[GW_MAX_AXES];
    const int ndim =
        result_shape(plan->like.ndim, plan->like.shape, &plan->options.axes, last, shape);
    GW_TRY(gw_view_check_output(name, result, ndim, shape));
    if (result->dtype != dtype)
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; %s weights it must be %s", name,
                       gw_dtype_name(result->dtype), operands[GW_PAIRED] ? "with" : "without",
                       gw_dtype_name(dtype));
    if (result->swapped || !gw_view_is_aligned(result))
        return GW_FAIL(GW_ERROR_VALUE, "%s must be aligned and in this machine's byte order", name);
    for (int i = 0; i < GW_OPERANDS; i++)
        if (operands[i])
            GW_TRY(gw_view_check_apart(name, result, operands[i]));
    return GW_OK;
}

static gw_status check_run(const gw_histogram_plan *plan,
                           const gw_view *const operands[GW_OPERANDS],
                           const gw_view *const results[RESULTS]) {
    GW_TRY(gw_view_check_like("input", operands[GW_VALUES], &plan->like));
    if (operands[GW_MASK])
        GW_TRY(gw_view_check("mask", operands[GW_MASK]));
    if (operands[GW_PAIRED])
        GW_TRY(gw_view_check("weights", operands[GW_PAIRED]));
    GW_TRY(check_result(plan, "counts", results[COUNTS], plan->options.bins, operands));
    if (!results[OUTSIDE])
        return GW_OK;
    GW_TRY(check_result(plan, "outside", results[OUTSIDE], GW_OUTSIDE_TALLIES, operands));
    return gw_view_check_apart("outside", results[OUTSIDE], results[COUNTS]);
}

/* A run's results, on the job's device. */
typedef struct counting {
    gw_histogram_plan *plan;
    gw_view results[RESULTS];
    bool stale; /* they hold nothing yet */
} counting;

/* The tallies of the layers in a region of the input. */
static gw_tallies tallies_of(const counting *run, const gw_region *region) {
    const gw_histogram_plan *plan = run->plan;
    gw_tallies tallies = {.stale = run->stale};
    gw_region layers;
    result_shape(plan->like.ndim, region->start, &plan->options.axes, 0, layers.start);
    for (int i = 0; i < RESULTS && run->results[i].data; i++) {
        const int last = run->results[i].ndim - 1;
        result_shape(plan->like.ndim, region->shape, &plan->options.axes,
                     run->results[i].shape[last], layers.shape);
        const gw_view part = gw_view_region(&run->results[i], &layers);
        *(i == COUNTS ? &tallies.counts : &tallies.outside) =
            gw_stack_from_view(&part, &(gw_axes){1, {last}});
    }
    return tallies;
}

static gw_status count_piece(gw_job *job, void *operation, const gw_piece *piece,
                             const gw_piece_arrays *arrays) {
    const counting *run = operation;
    const gw_tallies tallies = tallies_of(run, &piece->read);
    const gw_scan scan = gw_scan_make(arrays->input, GW_VALUES, &run->plan->options.axes);
    return GW_BACKEND(job->device, gw_histogram)
        ->count(job, &scan, &run->plan->binning, &tallies, &run->plan->scratch);
}

/* The CPU counts in place, so only a GPU takes pieces. */
static gw_status count(gw_job *job, counting *run, gw_piece_arrays *arrays) {
    gw_histogram_plan *plan = run->plan;
    gw_piecework work = {
        .operation = run, .ndim = plan->like.ndim, .shape = plan->like.shape, .run = count_piece};
    gw_piece whole = {0};
    memcpy(whole.read.shape, plan->like.shape, sizeof whole.read.shape);
    for (int i = 0; i < GW_OPERANDS; i++)
        work.input_bytes += arrays->input[i].data ? gw_element_size(arrays->input[i].dtype) : 0;
    if (job->device.kind == GW_DEVICE_CUDA)
        GW_TRY(gw_pieces_cut(job, &plan->like, &work, &plan->pieces));
    const bool empty = gw_view_count(&plan->like) == 0;
    if (run->stale && (empty || plan->pieces.count)) {
        const gw_tallies tallies = tallies_of(run, &whole.read);
        GW_TRY(GW_BACKEND(job->device, gw_histogram)->clear(job, &tallies));
        run->stale = false;
    }
    if (plan->pieces.count)
        return gw_pieces_run(job, &work, &plan->pieces, arrays);
    gw_piece_arrays staged = {0};
    for (int i = 0; i < GW_OPERANDS && !empty; i++)
        if (arrays->input[i].data)
            GW_TRY(gw_stage_input(job, &arrays->input[i], &plan->operands[i], &staged.input[i]));
    return empty ? GW_OK : count_piece(job, run, &whole, &staged);
}

static gw_status run(gw_job *job, gw_histogram_plan *plan,
                     const gw_view *const operands[GW_OPERANDS],
                     const gw_view *const results[RESULTS]) {
    static const char *const names[] = {"input", "mask", "weights"};
    counting staged = {.plan = plan, .stale = !plan->options.accumulate};
    gw_piece_arrays arrays = {0};
    for (int i = 0; i < GW_OPERANDS; i++)
        if (operands[i])
            GW_TRY(gw_view_broadcast(names[i], operands[i], plan->like.ndim, plan->like.shape,
                                     &arrays.input[i]));
    if (gw_view_count(results[COUNTS]) == 0)
        return GW_OK;
    for (int i = 0; i < RESULTS && results[i]; i++)
        GW_TRY((staged.stale ? gw_stage_output : gw_stage_input)(job, results[i], &plan->results[i],
                                                                 &staged.results[i]));
    GW_TRY(count(job, &staged, &arrays));
    for (int i = 0; i < RESULTS && results[i]; i++)
        GW_TRY(gw_stage_finish(job, &staged.results[i], results[i]));
    return GW_OK;
}

gw_status gw_histogram_plan_run(gw_histogram_plan *plan, const gw_view *input, const gw_view *mask,
                                const gw_view *weights, const gw_view *counts,
                                const gw_view *outside, const gw_call *call) {
    const gw_view *const operands[GW_OPERANDS] = {input, mask, weights};
    const gw_view *const results[RESULTS] = {counts, outside};
    gw_job job;
    GW_REQUIRE(plan);
    GW_REQUIRE(input);
    GW_REQUIRE(counts);
    GW_TRY(check_run(plan, operands, results));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run(&job, plan, operands, results));
}

gw_status gw_histogram(gw_context *context, const gw_view *input, const gw_view *mask,
                       const gw_view *weights, const gw_view *counts, const gw_view *outside,
                       const gw_histogram_options *given, const gw_call *call) {
    gw_histogram_options options;
    gw_histogram_plan *plan;
    GW_TRY(resolve(context, input, mask, given, call, &options));
    options.size = sizeof options;
    GW_TRY(gw_histogram_plan_create(context, input, &options, &plan));
    const gw_status status =
        gw_histogram_plan_run(plan, input, mask, weights, counts, outside, call);
    /* Freeing GPU memory waits for the work that uses it. */
    gw_histogram_plan_destroy(plan);
    return status;
}
