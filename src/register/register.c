/* Registration's front end: checks, defaults, the choice of device and the size of a batch. */
#include "register/plan.h"

#include <stdlib.h>

enum {
    LEAST_MOVING = 5, /* cells along an axis; fewer are colours, or too few to tell a shift by */
    MOST_PAIRS = 1 << 14,
    /* For a batch. A CPU's is read twice and should stay in the cache; a GPU's outweighs the waits
     * between its steps. */
    THREAD_BATCH_BYTES = 4 << 20,
    MOST_BATCH_BYTES = 512 << 20
};

gw_status gw_reference_parse(const char *name, gw_reference *reference) {
    static const char *const NAMES[] = {"first", "previous", "mean"};
    int index;
    GW_REQUIRE(reference);
    GW_TRY(gw_name_find("reference", name, NAMES, GW_COUNT_OF(NAMES), &index));
    *reference = (gw_reference)index;
    return GW_OK;
}

static gw_status check_max_shift(const gw_register_options *options) {
    const int count = options->max_shift_count;
    if (count != 0 && count != 1 && count != options->axes.count)
        return GW_FAIL(GW_ERROR_VALUE,
                       "max_shift has %d values; give one, or one for each of %d axes", count,
                       options->axes.count);
    for (int i = 0; i < count; i++)
        if (!(options->max_shift[i] >= 0))
            return GW_FAIL(GW_ERROR_VALUE, "max_shift is %g; it must be 0 or more",
                           options->max_shift[i]);
    return GW_OK;
}

static gw_status read_options(const gw_view *like, const gw_register_options *given,
                              gw_register_options *options) {
    GW_TRY(gw_options_read("options", given, options, sizeof *options));
    GW_TRY(gw_view_check_form("frames", like));
    if (like->ndim < 3)
        return GW_FAIL(GW_ERROR_VALUE,
                       "frames has shape %s; it needs an axis that counts them, then 2 or more",
                       gw_shape_text(like->ndim, like->shape).text);
    gw_axes *axes = &options->axes;
    GW_TRY(gw_axes_resolve(axes, like->ndim, like->ndim - 1, axes));
    if (axes->count < 2 || axes->count > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "frames would move along %d axes; name 2 or 3 in axes",
                       axes->count);
    for (int i = 0; i < axes->count; i++)
        if (axes->index[i] == 0)
            return GW_FAIL(GW_ERROR_VALUE, "axes holds 0, which counts the frames; use 1 to %d",
                           like->ndim - 1);
    if (options->reference < GW_REFERENCE_FIRST || options->reference > GW_REFERENCE_MEAN)
        return GW_FAIL(GW_ERROR_VALUE, "reference is %d; use a gw_reference", options->reference);
    return check_max_shift(options);
}

static int shape_of(const gw_view *like, const gw_axes *axes, int64_t shape[GW_MAX_AXES]) {
    const int ndim = like->ndim - axes->count + 1;
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = axis == 0 ? like->shape[0] : axis == ndim - 1 ? axes->count : 1;
    return ndim;
}

gw_status gw_register_shape(const gw_view *frames, const gw_register_options *given, int *ndim,
                            int64_t shape[GW_MAX_AXES]) {
    gw_register_options options;
    GW_REQUIRE(ndim);
    GW_REQUIRE(shape);
    GW_TRY(read_options(frames, given, &options));
    *ndim = shape_of(frames, &options.axes, shape);
    return GW_OK;
}

/* ---- Plans ---- */

static double limit_of(const gw_register_plan *plan, int i) {
    const gw_register_options *options = &plan->options;
    const double size = (double)plan->like.shape[options->axes.index[i]];
    if (size < LEAST_MOVING)
        return 0;
    if (options->max_shift_count == 0)
        return size / 4;
    return fmin(options->max_shift[options->max_shift_count > 1 ? i : 0], size - 1);
}

/* Of three axes, one that cannot move is taken as layers, which is faster. */
static void choose_moving_axes(gw_register_plan *plan) {
    const gw_axes *axes = &plan->options.axes;
    int still = -1;
    for (int i = 0; i < axes->count && axes->count == 3; i++)
        still = limit_of(plan, i) == 0 ? i : still;
    for (int i = 0, place = 3 - axes->count + (still >= 0); i < axes->count; i++) {
        if (i == still)
            continue;
        plan->moving.index[plan->moving.count++] = axes->index[i];
        plan->limit[place++] = limit_of(plan, i);
    }
}

static gw_status size_batch(const gw_job *job, gw_register_plan *plan) {
    const gw_view *like = &plan->like;
    const bool gpu = job->device.kind == GW_DEVICE_CUDA;
    const int64_t staged =
        gw_device_equal(like->device, job->device)
            ? 0
            : gw_view_count(like) / like->shape[0] * gw_element_size(like->dtype);
    const int64_t each = gw_pyramid_bytes(plan) + plan->backend->search_bytes(&plan->room.search) +
                         staged + plan->layers * (int64_t)sizeof(gw_pair);
    size_t room;
    GW_TRY(gw_job_room(job, &room));
    const int64_t most =
        (int64_t)(room / 4 < MOST_BATCH_BYTES ? room / 4 : MOST_BATCH_BYTES) / each;
    const int64_t wanted = gpu ? most : job->threads * gw_max(THREAD_BATCH_BYTES / each, 1);
    plan->room.most_frames =
        gw_clamp(gw_min(gw_min(wanted, most), MOST_PAIRS / plan->layers), 1, like->shape[0]);
    return GW_OK;
}

static gw_status prepare(gw_job *job, gw_register_plan *plan) {
    const int64_t frames = plan->like.shape[0];
    GW_TRY(gw_register_reserve_host(job, &plan->shifts, frames, 3 * sizeof(double)));
    GW_TRY(gw_register_reserve_host(job, &plan->flat, frames, sizeof(bool)));
    if (gw_view_count(&plan->like) == 0)
        return GW_OK;
    choose_moving_axes(plan);
    gw_pyramid_design(plan);
    GW_TRY(size_batch(job, plan));
    const int64_t batch = plan->room.most_frames;
    GW_TRY(gw_register_reserve_host(job, &plan->matches, batch, sizeof(gw_match)));
    return gw_register_reserve_host(job, &plan->pairs, batch * plan->layers, sizeof(gw_pair));
}

static gw_cost cost_of(const gw_view *like, const gw_register_options *options) {
    const double cells = (double)gw_view_count(like), bytes = gw_element_size(like->dtype);
    const double passes = options->reference == GW_REFERENCE_MEAN ? 3 : 1;
    const double frame = cells / fmax((double)like->shape[0], 1);
    return (gw_cost){.cpu_seconds = passes * cells * options->axes.count * 1e-9,
                     .gpu_seconds = passes * (cells * 5e-11 + 2e-3),
                     .moved_bytes = passes * cells * bytes,
                     .held_bytes = frame * (2 * bytes + 8 * passes)};
}

static gw_status check_reference(const gw_view *like, const gw_view *reference,
                                 const gw_register_options *options) {
    GW_TRY(gw_view_check_form("reference", reference));
    if (options->reference != GW_REFERENCE_FIRST)
        return GW_FAIL(GW_ERROR_VALUE, "options.reference is %d beside an array; give only one",
                       options->reference);
    if (reference->ndim != like->ndim - 1 ||
        memcmp(reference->shape, like->shape + 1, reference->ndim * sizeof(int64_t)) != 0)
        return GW_FAIL(GW_ERROR_VALUE, "reference has shape %s; it must be a frame's, %s",
                       gw_shape_text(reference->ndim, reference->shape).text,
                       gw_shape_text(like->ndim - 1, like->shape + 1).text);
    return GW_OK;
}

gw_status gw_register_plan_create(gw_context *context, const gw_view *like,
                                  const gw_view *reference_like, const gw_register_options *given,
                                  gw_register_plan **plan) {
    gw_register_options options;
    gw_job job;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_REQUIRE(context);
    GW_TRY(read_options(like, given, &options));
    if (reference_like)
        GW_TRY(check_reference(like, reference_like, &options));
    const gw_dtype reference_dtype = reference_like ? reference_like->dtype : GW_DTYPE_DEFAULT;
    const gw_device device = gw_device_choose(context, like, cost_of(like, &options));
    GW_TRY(gw_job_begin(&job, context, device, NULL));
    gw_register_plan *made = malloc(sizeof *made);
    if (!made)
        return gw_job_end(&job, GW_FAIL(GW_ERROR_MEMORY, "no memory for a registration plan"));
    *made = (gw_register_plan){context,
                               device,
                               GW_BACKEND(device, gw_register),
                               *like,
                               reference_dtype,
                               options,
                               .room.real = gw_compute_type(like->dtype, reference_dtype)};
    const gw_status status = gw_job_end(&job, prepare(&job, made));
    if (status == GW_OK)
        *plan = made;
    else
        gw_register_plan_destroy(made);
    return status;
}

#define BUFFERS_OF(plan)                                                                           \
    {                                                                                              \
        &(plan)->room.tiles, &(plan)->room.tables, &(plan)->room.results,                          \
            &(plan)->reference.staged, &(plan)->reference.halved, &(plan)->reference.sides,        \
            &(plan)->batch.staged, &(plan)->batch.halved, &(plan)->batch.sides,                    \
            &(plan)->staged_pairs, &(plan)->mean, &(plan)->pairs, &(plan)->matches,                \
            &(plan)->fetched, &(plan)->shifts, &(plan)->flat                                       \
    }

void gw_register_plan_destroy(gw_register_plan *plan) {
    if (!plan)
        return;
    gw_buffer *buffers[] = BUFFERS_OF(plan);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    if (plan->backend->release)
        plan->backend->release(&plan->room);
    free(plan);
}

size_t gw_register_plan_workspace_bytes(const gw_register_plan *plan) {
    if (!plan)
        return 0;
    const gw_buffer *buffers[] = BUFFERS_OF(plan);
    size_t bytes = plan->backend->extra_bytes ? plan->backend->extra_bytes(&plan->room) : 0;
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        bytes += buffers[i]->bytes;
    return bytes;
}

/* ---- Running ---- */

static gw_view as_one_frame(const gw_view *frame) {
    gw_view stack = *frame;
    stack.ndim++;
    stack.shape[0] = 1;
    stack.strides[0] = 0;
    memcpy(stack.shape + 1, frame->shape, frame->ndim * sizeof(int64_t));
    memcpy(stack.strides + 1, frame->strides, frame->ndim * sizeof(int64_t));
    return stack;
}

/* From (z, y, x) of the moving axes to the caller's axes, in place. */
static gw_status store_shifts(gw_job *job, const gw_register_plan *plan, const gw_view *shifts) {
    const gw_axes *asked = &plan->options.axes, *moving = &plan->moving;
    double *table = plan->shifts.data;
    for (int64_t frame = 0; frame < plan->like.shape[0]; frame++) {
        double by_axis[GW_MAX_AXES] = {0};
        for (int i = 0; i < moving->count; i++)
            by_axis[moving->index[i]] = table[3 * frame + 3 - moving->count + i];
        for (int i = 0; i < asked->count; i++)
            table[asked->count * frame + i] = by_axis[asked->index[i]];
    }
    const gw_view found = gw_view_dense(table, GW_FLOAT64, shifts->ndim, shifts->shape);
    GW_TRY(gw_copy(job->context, &found, shifts,
                   &(gw_call){.size = sizeof(gw_call), .stream = job->call.stream}));
    return gw_device_synchronize(shifts->device, &job->call);
}

static gw_status run(gw_job *job, gw_register_plan *plan, const gw_view *frames,
                     const gw_view *reference, const gw_view *shifts, bool *flat) {
    const gw_view anchor = reference ? as_one_frame(reference) : *frames;
    memset(plan->flat.data, true, frames->shape[0]);
    if (gw_view_count(frames) > 0)
        GW_TRY(gw_register_series(job, plan, frames, reference ? &anchor : NULL));
    if (flat)
        memcpy(flat, plan->flat.data, frames->shape[0]);
    return store_shifts(job, plan, shifts);
}

gw_status gw_register_plan_run(gw_register_plan *plan, const gw_view *frames,
                               const gw_view *reference, const gw_view *shifts, bool *flat,
                               const gw_call *call) {
    int64_t shape[GW_MAX_AXES];
    gw_job job;
    GW_REQUIRE(plan);
    GW_TRY(gw_view_check_like("frames", frames, &plan->like));
    if (reference) {
        GW_TRY(gw_view_check("reference", reference));
        GW_TRY(check_reference(frames, reference, &plan->options));
    }
    if ((reference ? reference->dtype : GW_DTYPE_DEFAULT) != plan->reference_dtype)
        return GW_FAIL(GW_ERROR_TYPE, "reference is %s; the plan was made for %s",
                       reference ? gw_dtype_name(reference->dtype) : "NULL",
                       plan->reference_dtype ? gw_dtype_name(plan->reference_dtype) : "none");
    const int ndim = shape_of(frames, &plan->options.axes, shape);
    GW_TRY(gw_view_check_output("shifts", shifts, ndim, shape));
    GW_TRY(gw_view_check_apart("shifts", shifts, frames));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run(&job, plan, frames, reference, shifts, flat));
}

gw_status gw_register(gw_context *context, const gw_view *frames, const gw_view *reference,
                      const gw_view *shifts, bool *flat, const gw_register_options *options,
                      const gw_call *call) {
    gw_register_plan *plan;
    GW_TRY(gw_register_plan_create(context, frames, reference, options, &plan));
    const gw_status status = gw_register_plan_run(plan, frames, reference, shifts, flat, call);
    gw_register_plan_destroy(plan);
    return status;
}
