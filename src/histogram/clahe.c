/* CLAHE's front end: checks, the grid of tiles, and groups of layers. */
#include "histogram/clahe.h"

#include "cuda/runtime.h"
#include "histogram/front.h"

#include <stdlib.h>

enum {
    USUAL_TILES = 8,
    MOST_TILES = 1 << 16, /* along an axis */
    MOST_BINS = 1 << 16
};

enum {
    TALLIES, /* a group's counts, then its ranges */
    CURVES,
    SCRATCH,
    STAGED_INPUT,
    STAGED_MASK,
    STAGED_OUTPUT,
    BUFFERS
};

struct gw_clahe_plan {
    gw_context *context;
    gw_device device;
    gw_view like;
    gw_axes axes;
    gw_clahe_work work;
    bool measures; /* bins span each layer's values */
    gw_groups groups;
    gw_buffer buffers[BUFFERS];
};

static gw_status read_options(const gw_view *like, const gw_clahe_options *given,
                              gw_clahe_options *options) {
    GW_TRY(gw_options_read("options", given, options, sizeof *options));
    GW_TRY(gw_view_check_form("like", like));
    GW_TRY(gw_axes_resolve(&options->axes, like->ndim, like->ndim == 1 ? 1 : 2, &options->axes));
    const int axes = options->axes.count, count = options->tile_count;
    if (axes > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d axes; use 1 to 3", axes);
    if (count != 0 && count != 1 && count != axes)
        return GW_FAIL(GW_ERROR_VALUE, "tiles has %d numbers; give one, or one for each of %d axes",
                       count, axes);
    for (int i = 0; i < axes; i++) {
        options->tiles[i] = count ? options->tiles[count > 1 ? i : 0] : USUAL_TILES;
        if (options->tiles[i] < 1 || options->tiles[i] > MOST_TILES)
            return GW_FAIL(GW_ERROR_VALUE, "tiles is %lld; use 1 to %d",
                           (long long)options->tiles[i], MOST_TILES);
    }
    if (!(options->clip >= 0))
        return GW_FAIL(GW_ERROR_VALUE, "clip is %g; it must be positive", options->clip);
    if (options->bins < 0 || options->bins > MOST_BINS)
        return GW_FAIL(GW_ERROR_VALUE, "bins is %lld; use 1 to %d", (long long)options->bins,
                       MOST_BINS);
    return gw_contrast_read_white(&options->white);
}

static void lay_tiles(gw_clahe_plan *plan, const gw_clahe_options *options) {
    gw_clahe_work *work = &plan->work;
    const gw_stack stack = gw_stack_from_view(&plan->like, &plan->axes);
    const int first = 3 - plan->axes.count;
    bool grows = false;
    work->layer_tiles = 1;
    for (int axis = 0; axis < 3; axis++) {
        work->layer_tiles *= work->tiles[axis] = axis < first ? 1 : options->tiles[axis - first];
        grows |= stack.size[axis] % work->tiles[axis] != 0;
    }
    for (int axis = 0; axis < 3; axis++)
        work->tile[axis] = stack.size[axis] / work->tiles[axis] + (grows && axis >= first);
}

static gw_status choose_range(gw_clahe_plan *plan) {
    gw_histogram_options own;
    GW_TRY(gw_bins_read(&plan->like, NULL, &own));
    plan->measures = !own.has_range || own.bins > gw_max(plan->work.bins, GW_USUAL_BINS);
    plan->work.low = own.range[0];
    plan->work.high = own.range[1];
    return GW_OK;
}

/* Host arrays go to a GPU a group at a time. */
static gw_status prepare(const gw_job *job, gw_clahe_plan *plan) {
    const gw_view *like = &plan->like;
    const int64_t entries = plan->work.layer_tiles,
                  real = gw_element_size(gw_dtype_result(like->dtype));
    int64_t tallies, bytes;
    GW_TRY(gw_size_product(entries, plan->work.bins * (int64_t)sizeof(uint64_t), &tallies));
    GW_TRY(gw_size_product(tallies, 2, &bytes));
    plan->groups = gw_groups_make(job->context, job->device, like, &plan->axes,
                                  bytes + gw_staged_layer_bytes(job, like, &plan->axes));
    GW_TRY(gw_buffer_reserve(job, &plan->buffers[TALLIES], plan->groups.layers,
                             tallies + 2 * (int64_t)sizeof(uint64_t)));
    return gw_buffer_reserve(job, &plan->buffers[CURVES], plan->groups.layers * entries,
                             plan->work.bins * real);
}

static gw_cost cost_of(const gw_view *like) {
    const double cells = (double)gw_view_count(like);
    const double moved =
        cells * (gw_element_size(like->dtype) + gw_element_size(gw_dtype_result(like->dtype)));
    return (gw_cost){cells * 1e-9, cells * 1e-11, moved, moved};
}

gw_status gw_clahe_plan_create(gw_context *context, const gw_view *like,
                               const gw_clahe_options *given, gw_clahe_plan **plan) {
    gw_clahe_options options;
    gw_job job;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_REQUIRE(context);
    GW_TRY(read_options(like, given, &options));
    const gw_device device = gw_device_choose(context, like, cost_of(like));
    GW_TRY(gw_job_begin(&job, context, device, NULL));
    gw_clahe_plan *made = malloc(sizeof *made);
    if (!made)
        return gw_job_end(&job, GW_FAIL(GW_ERROR_MEMORY, "no memory for a CLAHE plan"));
    *made = (gw_clahe_plan){context, device, *like, options.axes,
                            .work = {.bins = options.bins ? (int)options.bins : GW_USUAL_BINS,
                                     .clip = options.clip > 0 ? options.clip : 2,
                                     .white = options.white}};
    lay_tiles(made, &options);
    gw_status status = choose_range(made);
    if (status == GW_OK && gw_view_count(like) > 0)
        status = prepare(&job, made);
    status = gw_job_end(&job, status);
    if (status == GW_OK)
        *plan = made;
    else
        gw_clahe_plan_destroy(made);
    return status;
}

void gw_clahe_plan_destroy(gw_clahe_plan *plan) {
    for (int i = 0; plan && i < BUFFERS; i++)
        gw_buffer_release(&plan->buffers[i]);
    free(plan);
}

size_t gw_clahe_plan_workspace_bytes(const gw_clahe_plan *plan) {
    size_t bytes = 0;
    for (int i = 0; plan && i < BUFFERS; i++)
        bytes += plan->buffers[i].bytes;
    return bytes;
}

/* ---- Running ---- */

static const gw_clahe_backend *backend_of(const gw_job *job, gw_dtype dtype) {
#if GW_CUDA
    if (job->device.kind == GW_DEVICE_CUDA)
        return &gw_clahe_cuda;
#endif
    return GW_REAL_TABLE(job->isa, gw_dtype_result(dtype), gw_clahe_cpu);
}

static gw_status clear_tallies(const gw_job *job, gw_clahe_plan *plan, gw_clahe_work *work) {
    const int64_t layers = work->input.layers, counts = layers * work->layer_tiles * work->bins;
    const size_t bytes = (counts + 2 * layers) * sizeof *work->counts;
    work->counts = plan->buffers[TALLIES].data;
    work->ranges = plan->measures ? work->counts + counts : NULL;
    if (job->device.kind == GW_DEVICE_CUDA)
        return gw_cuda_zero(job->call.stream, work->counts, bytes);
    memset(work->counts, 0, bytes);
    return GW_OK;
}

static gw_status adjust_group(gw_job *job, gw_clahe_plan *plan, const gw_view *whole,
                              int64_t index) {
    static const double DONE[] = {0, 0.15, 0.5, 0.5, 1}; /* after each pass */
    const gw_clahe_backend *backend = backend_of(job, plan->like.dtype);
    gw_status (*const passes[])(gw_job *, const gw_clahe_work *, gw_buffer *) = {
        backend->measure, backend->count, backend->fit, backend->map};
    gw_clahe_work work = plan->work;
    gw_stack *const stacks[] = {&work.input, &work.mask, &work.output};
    gw_view group[GW_OPERANDS] = {0};
    job->progress_to = job->progress_from = (double)index / (double)plan->groups.count;
    GW_TRY(gw_groups_stage(job, &plan->groups, whole, index, &plan->buffers[STAGED_INPUT], group));
    for (int i = 0; i < GW_OPERANDS; i++)
        if (group[i].data)
            *stacks[i] = gw_stack_from_view(&group[i], &plan->axes);
    work.curves = plan->buffers[CURVES].data;
    GW_TRY(clear_tallies(job, plan, &work));
    for (int i = !plan->measures; i < GW_COUNT_OF(passes); i++) {
        job->progress_to = ((double)index + DONE[i + 1]) / (double)plan->groups.count;
        GW_TRY(passes[i](job, &work, &plan->buffers[SCRATCH]));
        job->progress_from = job->progress_to;
    }
    const gw_view target = gw_groups_view(&plan->groups, &whole[GW_PAIRED], index);
    return gw_stage_finish(job, &group[GW_PAIRED], &target);
}

gw_status gw_clahe_plan_run(gw_clahe_plan *plan, const gw_view *input, const gw_view *mask,
                            const gw_view *output, const gw_call *call) {
    gw_view whole[GW_OPERANDS];
    gw_job job;
    GW_REQUIRE(plan);
    GW_TRY(gw_contrast_check_arrays(&plan->like, input, mask, output, whole));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    gw_status status = GW_OK;
    for (int64_t i = 0; i < plan->groups.count && status == GW_OK; i++)
        status = adjust_group(&job, plan, whole, i);
    return gw_job_end(&job, status);
}

gw_status gw_clahe(gw_context *context, const gw_view *input, const gw_view *mask,
                   const gw_view *output, const gw_clahe_options *options, const gw_call *call) {
    gw_clahe_plan *plan;
    GW_TRY(gw_view_check("input", input));
    GW_TRY(gw_clahe_plan_create(context, input, options, &plan));
    const gw_status status = gw_clahe_plan_run(plan, input, mask, output, call);
    gw_clahe_plan_destroy(plan);
    return status;
}
