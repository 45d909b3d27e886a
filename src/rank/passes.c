/* Breaking a rank filter into passes, and running them. */
#include "rank/plan.h"

#include <stdlib.h>

/* The least share of a tile that is output: for work to share a pass, and for a window not to be
 * cut into slices. */
static const double SHARE_TO_FUSE = 0.5, SHARE_TO_KEEP_WHOLE = 0.15;

enum {
    MOST_FUSED_STEPS = 8,
    LEAST_BOXED = 16 /* cells along a layer's y and x; the tiles of folds suit fewer */
};

static gw_status append(gw_rank_plan *plan, const gw_rank_pass *pass) {
    if (plan->pass_count == plan->pass_room) {
        const int64_t room = 2 * plan->pass_room + 2;
        gw_rank_pass *passes = realloc(plan->passes, room * sizeof *passes);
        if (!passes)
            return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a rank filter's passes");
        plan->passes = passes;
        plan->pass_room = room;
    }
    gw_rank_stage *stage = &plan->stages[plan->stage_count - 1];
    plan->passes[plan->pass_count] = *pass;
    plan->passes[plan->pass_count].merges = plan->pass_count > stage->first;
    stage->end = ++plan->pass_count;
    return GW_OK;
}

static void begin_stage(gw_rank_plan *plan, int64_t repeats) {
    plan->stages[plan->stage_count++] =
        (gw_rank_stage){plan->pass_count, plan->pass_count, repeats};
}

/* ---- Minima ---- */

typedef struct planner {
    gw_rank_plan *plan;
    const gw_job *job;
    gw_tile_limits limits;
    gw_rank_pass pass; /* the latest that was tried */
} planner;

static double try_window(planner *p, const gw_footprint *window, int steps) {
    p->pass.window = *window;
    return gw_rank_fit_folds(&p->limits, steps, &p->pass);
}

/* A window too large for a tile is halved until it fits, and the slices' minima are merged. */
static gw_status add_slices(planner *p, const gw_footprint *window) {
    if (window->count == 0)
        return GW_OK;
    if (try_window(p, window, 1) >= SHARE_TO_KEEP_WHOLE)
        return append(p->plan, &p->pass);
    /* Tiles are wide anyway, so a halo along x costs less. */
    const int64_t *size = window->size;
    const int64_t weight[] = {4 * (size[GW_Z] - 1), 2 * (size[GW_Y] - 1), size[GW_X] - 1};
    int axis = weight[GW_Z] >= weight[GW_Y] ? GW_Z : GW_Y;
    axis = weight[axis] >= weight[GW_X] ? axis : GW_X;
    const gw_footprint low = gw_footprint_slice(window, axis, 0, size[axis] / 2);
    const gw_footprint high = gw_footprint_slice(window, axis, size[axis] / 2, size[axis]);
    GW_TRY(add_slices(p, &low));
    return add_slices(p, &high);
}

/* Appends a pass without folds, which the back end prepares. */
static gw_status add_prepared(const planner *p, const gw_rank_pass *pass) {
    gw_rank_plan *plan = p->plan;
    GW_TRY(append(plan, pass));
    return GW_BACKEND(p->job->device, gw_rank)
        ->prepare(p->job, &plan->passes[plan->pass_count - 1]);
}

static bool is_boxed(const planner *p, const gw_footprint *window) {
    return !window->cells && window->size[GW_Z] == 1 &&
           gw_max(window->size[GW_Y], window->size[GW_X]) <= p->limits.box_side &&
           gw_min(p->pass.size[GW_Y], p->pass.size[GW_X]) >= LEAST_BOXED;
}

static gw_status add_stage(planner *p, const gw_footprint *window, int64_t repeats) {
    begin_stage(p->plan, repeats);
    if (!is_boxed(p, window))
        return add_slices(p, window);
    gw_rank_pass pass = p->pass;
    pass.window = *window;
    pass.boxed = true;
    return add_prepared(p, &pass);
}

/* Past one period of any boundary rule, a longer side meets no new value. */
static void shorten_box(gw_footprint *box, const int64_t layer[3]) {
    for (int axis = 0; axis < 3; axis++) {
        const int64_t period = 2 * layer[axis], last = box->origin[axis] + box->size[axis] - 1;
        if (box->origin[axis] > 0 || last < 0)
            continue;
        box->origin[axis] = gw_max(box->origin[axis], -period);
        box->size[axis] = gw_min(last, period) - box->origin[axis] + 1;
    }
    gw_footprint_trim(box);
}

/* The box's extent along one axis. Tiles are loaded and stored down y, so z takes its place. */
static gw_status add_line(const planner *whole, const gw_footprint *box, int axis) {
    planner p = *whole;
    const int along = axis == GW_Z ? GW_Y : axis;
    gw_footprint line = {.size = {1, 1, 1}, .count = box->size[axis]};
    line.size[along] = box->size[axis];
    line.origin[along] = box->origin[axis];
    p.pass.turned = axis == GW_Z;
    p.pass.border.rule[along] = whole->pass.border.rule[axis];
    p.pass.size[axis] = whole->pass.size[along];
    p.pass.size[along] = whole->pass.size[axis];
    return line.count > 1 || line.origin[along] != 0 ? add_stage(&p, &line, 1) : GW_OK;
}

/* Parts with one axis after another, until the rest of the box is worth a pass of its own. */
static gw_status add_box(planner *p, gw_footprint box, int64_t repeats) {
    if (gw_footprint_is_round(&box)) {
        for (int axis = 0; axis < 3; axis++) {
            box.origin[axis] *= repeats;
            box.size[axis] = 1 - 2 * box.origin[axis];
        }
        repeats = 1;
    }
    shorten_box(&box, p->pass.size);
    for (int axis = GW_Z; axis < GW_X && repeats == 1 && box.count > box.size[axis]; axis++) {
        if (axis == GW_Y && (is_boxed(p, &box) || try_window(p, &box, 1) >= SHARE_TO_FUSE))
            break;
        GW_TRY(add_line(p, &box, axis));
        box.origin[axis] = 0;
        box.size[axis] = 1;
        gw_footprint_trim(&box);
    }
    return add_stage(p, &box, repeats);
}

/* Takes up to two stages: fused steps, and what is left over. */
static gw_status add_chords(planner *p, const gw_footprint *window, int64_t repeats) {
    int steps = gw_footprint_is_round(window) ? (int)gw_min(repeats, MOST_FUSED_STEPS) : 1;
    while (steps > 1 && try_window(p, window, steps) < SHARE_TO_FUSE)
        steps--;
    if (steps == 1)
        return add_stage(p, window, repeats);
    begin_stage(p->plan, repeats / steps);
    GW_TRY(append(p->plan, &p->pass));
    const int rest = (int)(repeats % steps);
    if (rest == 0)
        return GW_OK;
    if (try_window(p, window, rest) == 0)
        return add_stage(p, window, rest);
    begin_stage(p->plan, 1);
    return append(p->plan, &p->pass);
}

static gw_status add_extreme(planner *p, const gw_footprint *window, bool greatest) {
    const gw_rank_request *request = &p->plan->request;
    p->pass.keys = gw_rank_keys_of(request->like.dtype, greatest, request->omits);
    return window->cells ? add_chords(p, window, request->iterations)
                         : add_box(p, *window, request->iterations);
}

/* ---- Whole filters ---- */

static gw_status add_raised(planner *p) {
    gw_rank_plan *plan = p->plan;
    const gw_rank_request *request = &plan->request;
    p->pass.dtype = request->like.dtype == GW_BOOL ? GW_UINT8 : request->like.dtype;
    p->pass.keys = gw_rank_keys_of(p->pass.dtype, request->greatest, false);
    p->pass.window = request->window;
    p->pass.raised = true;
    p->pass.first_offset = request->first_offset;
    begin_stage(plan, 1);
    GW_TRY(add_prepared(p, &p->pass));
    return gw_buffer_fill(p->job, &plan->passes->table, request->raised,
                          request->window.count * (int64_t)sizeof *request->raised);
}

static gw_status add_rank(planner *p) {
    gw_rank_plan *plan = p->plan;
    const gw_rank_request *request = &plan->request;
    if (request->rank == 0 || request->rank == request->window.count - 1)
        return add_extreme(p, &request->window, request->rank > 0);
    p->pass.keys = gw_rank_keys_of(request->like.dtype, false, true);
    p->pass.window = request->window;
    p->pass.rank = request->rank;
    p->pass.omits = request->omits;
    begin_stage(plan, 1);
    return add_prepared(p, &p->pass);
}

static gw_status add_filter(planner *p) {
    const gw_rank_request *request = &p->plan->request;
    const gw_rank_kind kind = request->kind;
    const gw_footprint mirror = gw_footprint_mirror(&request->window);
    if (request->raised)
        return add_raised(p);
    if (kind <= GW_RANK_NTH)
        return add_rank(p);
    if (request->iterations == 0)
        return add_stage(p, &(gw_footprint){.size = {1, 1, 1}, .count = 1}, 1);
    if (kind == GW_RANK_DILATE || kind == GW_RANK_CLOSING)
        GW_TRY(add_extreme(p, &mirror, true));
    if (kind != GW_RANK_DILATE)
        GW_TRY(add_extreme(p, &request->window, false));
    if (kind == GW_RANK_OPENING || kind == GW_RANK_TOP_HAT)
        GW_TRY(add_extreme(p, &mirror, true));
    return GW_OK;
}

static int64_t count_stages(const gw_rank_plan *plan) {
    int64_t count = 0;
    for (int i = 0; i < plan->stage_count; i++)
        count += plan->stages[i].repeats;
    return count;
}

gw_status gw_rank_plan_passes(gw_rank_plan *plan, const gw_job *job, const int64_t *shape) {
    const gw_rank_request *request = &plan->request;
    const gw_dtype dtype = request->like.dtype;
    const gw_view like = gw_view_dense(NULL, dtype, request->like.ndim, shape);
    const gw_stack stack = gw_stack_from_view(&like, &request->frame);
    planner p = {
        .plan = plan,
        .job = job,
        .limits = GW_BACKEND(job->device, gw_rank)->fold_limits(job, dtype),
        .pass = {.dtype = dtype,
                 .keys = gw_rank_keys_of(dtype, false, false),
                 .border = request->border,
                 .fill = gw_rank_bits(gw_element_from_double(request->border.fill, dtype), dtype)}};
    memcpy(p.pass.size, stack.size, sizeof stack.size);
    GW_TRY(add_filter(&p));
    const int64_t cells = gw_view_count(&like);
    if (count_stages(plan) > 1)
        GW_TRY(gw_buffer_reserve(job, &plan->between, cells, gw_element_size(dtype)));
    if (request->dtype != dtype)
        GW_TRY(gw_buffer_reserve(job, &plan->unconverted, cells, gw_element_size(dtype)));
    return GW_OK;
}

/* ---- Running ---- */

static gw_view twin_in(const gw_buffer *buffer, const gw_view *input) {
    gw_view twin = gw_view_dense(buffer->data, input->dtype, input->ndim, input->shape);
    twin.device = buffer->device;
    return twin;
}

static gw_status run_pass(gw_rank_plan *plan, gw_job *job, const gw_rank_pass *pass, gw_stack input,
                          gw_stack output) {
    if (pass->turned) {
        gw_stack_swap_axes(&input, GW_Z, GW_Y);
        gw_stack_swap_axes(&output, GW_Z, GW_Y);
    }
    return GW_BACKEND(job->device, gw_rank)->run(job, pass, &input, &output, &plan->workspace);
}

/* Stages write to the two arrays in turn, so that the last writes to the first. */
static gw_status run_stages(gw_rank_plan *plan, gw_job *job, const gw_stack *input,
                            const gw_stack targets[2]) {
    const double start = job->progress_from, end = job->progress_to;
    int64_t left = count_stages(plan);
    double passes = 0, done = 0;
    for (int i = 0; i < plan->stage_count; i++)
        passes += (double)(plan->stages[i].repeats * (plan->stages[i].end - plan->stages[i].first));
    for (const gw_rank_stage *stage = plan->stages; left > 0; stage++)
        for (int64_t repeat = 0; repeat < stage->repeats; repeat++) {
            const gw_stack *output = &targets[--left % 2];
            for (int64_t i = stage->first; i < stage->end; i++) {
                job->progress_from = start + (end - start) * done / passes;
                job->progress_to = start + (end - start) * ++done / passes;
                GW_TRY(gw_job_progress(job, 0));
                GW_TRY(run_pass(plan, job, &plan->passes[i], *input, *output));
            }
            input = output;
        }
    job->progress_from = job->progress_to = end; /* what follows is a small part of the work */
    return GW_OK;
}

gw_status gw_rank_run_passes(gw_rank_plan *plan, gw_job *job, const gw_view *input,
                             const gw_view *output) {
    const gw_axes *frame = &plan->request.frame;
    const bool converts = output->dtype != input->dtype;
    const gw_view result = converts ? twin_in(&plan->unconverted, input) : *output;
    const gw_view between = twin_in(&plan->between, input);
    const gw_stack source = gw_stack_from_view(input, frame);
    const gw_stack targets[] = {gw_stack_from_view(&result, frame),
                                gw_stack_from_view(&between, frame)};
    GW_TRY(run_stages(plan, job, &source, targets));
    if (plan->request.kind == GW_RANK_TOP_HAT)
        GW_TRY(GW_BACKEND(job->device, gw_rank)->accumulate(job, GW_RANK_EXCESS, &source, targets));
    return converts ? gw_job_copy(job, &result, output) : GW_OK;
}
