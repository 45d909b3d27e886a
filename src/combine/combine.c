/* Combining's front end: checks, the choice of device, and staging or streaming a run. */
#include "base/axes.h"
#include "combine/backend.h"
#include "runtime/pieces.h"

#include <stdlib.h>

enum {
    INPUT,
    MASK,
    OUTPUT,
    ARRAYS,
    MOST_SORTED = 1 << 28, /* frames, so that a network counts in 32 bits */
    SHORT_ROW = 32         /* cells; a longer axis then makes better rows, whatever its stride */
};

/* A normal distribution's standard deviation over its median absolute deviation. */
static const double DEVIATIONS_PER_MAD = 1.4826;

struct gw_combine_plan {
    gw_context *context;
    gw_device device;
    gw_view like;
    gw_combine_method method;
    gw_combine_options options;
    gw_buffer staged[ARRAYS], scratch;
    gw_pieces pieces;
};

gw_status gw_combine_method_parse(const char *name, gw_combine_method *method) {
    static const char *const NAMES[] = {"mean", "median", "clipped", "max", "min", "sum"};
    int index;
    GW_REQUIRE(method);
    GW_TRY(gw_name_find("method", name, NAMES, GW_COUNT_OF(NAMES), &index));
    *method = (gw_combine_method)index;
    return GW_OK;
}

static gw_status read_options(const gw_view *like, const gw_combine_options *given,
                              gw_combine_options *options) {
    GW_TRY(gw_options_read("options", given, options, sizeof *options));
    GW_TRY(gw_view_check_form("frames", like));
    if (like->ndim == 0)
        return GW_FAIL(GW_ERROR_VALUE, "frames is one number; it needs an axis that counts them");
    if (options->axis < -like->ndim || options->axis >= like->ndim)
        return GW_FAIL(GW_ERROR_VALUE, "axis is %d; frames of %d axes allow %d to %d",
                       options->axis, like->ndim, -like->ndim, like->ndim - 1);
    if (!(options->sigma >= 0 && isfinite(options->sigma)))
        return GW_FAIL(GW_ERROR_VALUE, "sigma is %g; it must be finite and positive",
                       options->sigma);
    options->axis += options->axis < 0 ? like->ndim : 0;
    options->sigma = options->sigma > 0 ? options->sigma : 3;
    return GW_OK;
}

static int shape_of(const gw_view *like, int axis, int64_t shape[GW_MAX_AXES]) {
    for (int i = 0; i < like->ndim - 1; i++)
        shape[i] = like->shape[i + (i >= axis)];
    return like->ndim - 1;
}

gw_status gw_combine_shape(const gw_view *frames, const gw_combine_options *given, int *ndim,
                           int64_t shape[GW_MAX_AXES]) {
    gw_combine_options options;
    GW_REQUIRE(ndim);
    GW_REQUIRE(shape);
    GW_TRY(read_options(frames, given, &options));
    *ndim = shape_of(frames, options.axis, shape);
    return GW_OK;
}

/* ---- Plans ---- */

static gw_cost cost_of(const gw_view *like, gw_combine_method method, int axis) {
    const double cells = (double)gw_view_count(like), bytes = gw_element_size(like->dtype);
    const double levels = log2((double)like->shape[axis] + 1);
    const double nanoseconds = 0.2 + (gw_combine_sorts(method) ? 0.015 * levels * levels : 0);
    return (gw_cost){cells * nanoseconds * 1e-9, cells * nanoseconds * 1e-11, cells * bytes, 0};
}

gw_status gw_combine_plan_create(gw_context *context, const gw_view *like, gw_combine_method method,
                                 const gw_combine_options *given, gw_combine_plan **plan) {
    gw_combine_options options;
    gw_job job;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_REQUIRE(context);
    GW_TRY(read_options(like, given, &options));
    if (method < GW_COMBINE_MEAN || method > GW_COMBINE_SUM)
        return GW_FAIL(GW_ERROR_VALUE, "method is %d; use a gw_combine_method", method);
    if (gw_combine_sorts(method) && like->shape[options.axis] > MOST_SORTED)
        return GW_FAIL(GW_ERROR_VALUE, "there are %lld frames; a median takes up to %d",
                       (long long)like->shape[options.axis], MOST_SORTED);
    const gw_device device = gw_device_choose(context, like, cost_of(like, method, options.axis));
    const gw_combine_backend *backend = GW_BACKEND(device, gw_combine);
    GW_TRY(gw_job_begin(&job, context, device, NULL));
    gw_combine_plan *made = malloc(sizeof *made);
    if (!made)
        return gw_job_end(&job, GW_FAIL(GW_ERROR_MEMORY, "no memory for a combining plan"));
    *made = (gw_combine_plan){context, device, *like, method, .options = options};
    gw_status status =
        backend->prepare && gw_view_count(like) > 0
            ? backend->prepare(&job, method, like->dtype, like->shape[options.axis], &made->scratch)
            : GW_OK;
    status = gw_job_end(&job, status);
    if (status == GW_OK)
        *plan = made;
    else
        gw_combine_plan_destroy(made);
    return status;
}

void gw_combine_plan_destroy(gw_combine_plan *plan) {
    if (!plan)
        return;
    for (int i = 0; i < ARRAYS; i++)
        gw_buffer_release(&plan->staged[i]);
    gw_buffer_release(&plan->scratch);
    gw_pieces_release(&plan->pieces);
    free(plan);
}

size_t gw_combine_plan_workspace_bytes(const gw_combine_plan *plan) {
    if (!plan)
        return 0;
    return plan->staged[INPUT].bytes + plan->staged[MASK].bytes + plan->staged[OUTPUT].bytes +
           plan->scratch.bytes + gw_pieces_bytes(&plan->pieces);
}

/* ---- Running. The output keeps the frames' axis, with size 1. ---- */

/* Merges the other axes in the order in which the input lies, so that rows are long. */
static gw_axis_list list_axes(const gw_view *const arrays[ARRAYS], int frames_axis) {
    const gw_view *input = arrays[INPUT];
    gw_axis_list list = {0};
    unsigned done = 1U << frames_axis;
    for (int left = input->ndim - 1; left > 0; left--) {
        int widest = frames_axis;
        for (int axis = 0; axis < input->ndim; axis++)
            if (!(done >> axis & 1) && (widest == frames_axis || llabs(input->strides[axis]) >
                                                                     llabs(input->strides[widest])))
                widest = axis;
        gw_axis next = {.size = input->shape[widest]};
        for (int i = 0; i < ARRAYS; i++)
            next.stride[i] = arrays[i]->strides[widest];
        gw_axis_list_append(&list, next);
        done |= 1U << widest;
    }
    if (list.count == 0)
        list.at[list.count++].size = 1;
    return list;
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *given) {
    gw_combine_plan *plan = operation;
    const int frames_axis = plan->options.axis;
    const gw_view *const arrays[] = {&given->input[INPUT], &given->input[MASK], given->output};
    const gw_axis_list list = list_axes(arrays, frames_axis);
    gw_columns columns = {.method = plan->method,
                          .reach = plan->options.sigma * DEVIATIONS_PER_MAD};
    gw_stack *const stacks[] = {&columns.input, &columns.mask, &columns.output};
    int row = list.count - 1;
    (void)piece;
    for (int i = row - 1; i >= 0 && list.at[row].size < SHORT_ROW; i--)
        row = list.at[i].size > list.at[row].size ? i : row;
    for (int i = 0; i < ARRAYS; i++) {
        gw_view view = *arrays[i];
        view.ndim = list.count + 1;
        view.shape[list.count] = arrays[i]->shape[frames_axis];
        view.strides[list.count] = arrays[i]->strides[frames_axis];
        for (int axis = 0; axis < list.count; axis++) {
            view.shape[axis] = list.at[axis].size;
            view.strides[axis] = list.at[axis].stride[i];
        }
        if (i != MASK || view.data)
            *stacks[i] = gw_stack_from_view(&view, &(gw_axes){2, {list.count, row}});
    }
    return GW_BACKEND(job->device, gw_combine)->run(job, &columns, &plan->scratch);
}

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_combine_plan *plan = operation;
    (void)step;
    piece->read.shape[plan->options.axis] = plan->like.shape[plan->options.axis];
}

/* The CPU works in place, so only a GPU takes pieces. */
static gw_status run(gw_job *job, gw_combine_plan *plan, const gw_piece_arrays *arrays) {
    const gw_view *mask = &arrays->input[MASK];
    const gw_piecework work = {.operation = plan,
                               .ndim = plan->like.ndim,
                               .shape = arrays->output->shape,
                               .input_bytes = gw_element_size(plan->like.dtype) +
                                              (mask->data ? gw_element_size(mask->dtype) : 0),
                               .output_bytes = gw_element_size(arrays->output->dtype),
                               .place = place_piece,
                               .run = run_piece};
    if (job->device.kind == GW_DEVICE_CUDA)
        GW_TRY(gw_pieces_cut(job, &plan->like, &work, &plan->pieces));
    if (plan->pieces.count)
        return gw_pieces_run(job, &work, &plan->pieces, arrays);
    gw_piece_arrays staged = *arrays;
    for (int i = INPUT; i <= MASK && gw_view_count(&plan->like) > 0; i++)
        if (arrays->input[i].data)
            GW_TRY(gw_stage_input(job, &arrays->input[i], &plan->staged[i], &staged.input[i]));
    GW_TRY(gw_stage_output(job, arrays->output, &plan->staged[OUTPUT], staged.output));
    GW_TRY(run_piece(job, plan, NULL, &staged));
    return gw_stage_finish(job, staged.output, arrays->output);
}

gw_status gw_combine_plan_run(gw_combine_plan *plan, const gw_view *frames, const gw_view *mask,
                              const gw_view *output, const gw_call *call) {
    int64_t shape[GW_MAX_AXES];
    gw_job job;
    GW_REQUIRE(plan);
    const int axis = plan->options.axis, ndim = shape_of(&plan->like, axis, shape);
    GW_TRY(gw_view_check_like("frames", frames, &plan->like));
    GW_TRY(gw_view_check_output("output", output, ndim, shape));
    GW_TRY(gw_view_check_apart("output", output, frames));
    gw_piece_arrays arrays = {.input = {*frames}, .output = {*output}};
    if (mask) {
        GW_TRY(gw_view_check("mask", mask));
        GW_TRY(gw_view_check_apart("output", output, mask));
        GW_TRY(gw_view_broadcast("mask", mask, frames->ndim, frames->shape, &arrays.input[MASK]));
    }
    if (gw_view_count(output) == 0)
        return GW_OK;
    arrays.output->ndim++;
    for (int i = axis; i <= ndim; i++) {
        arrays.output->shape[i] = i == axis ? 1 : output->shape[i - 1];
        arrays.output->strides[i] = i == axis ? 0 : output->strides[i - 1];
    }
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run(&job, plan, &arrays));
}

gw_status gw_combine(gw_context *context, const gw_view *frames, const gw_view *mask,
                     gw_combine_method method, const gw_view *output,
                     const gw_combine_options *options, const gw_call *call) {
    gw_combine_plan *plan;
    GW_TRY(gw_combine_plan_create(context, frames, method, options, &plan));
    const gw_status status = gw_combine_plan_run(plan, frames, mask, output, call);
    gw_combine_plan_destroy(plan);
    return status;
}
