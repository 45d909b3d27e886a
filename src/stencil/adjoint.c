/* The stencil's transposes, and its steps with coefficients that stay on a GPU.
 *
 * The gradient in the coefficients pairs each step's state with its cotangent, and those come in
 * opposite orders. So states are kept, or recomputed from a few that are by binomial checkpointing
 * (Griewank, "Achieving logarithmic growth of temporal and spatial complexity in reverse automatic
 * differentiation", 1992). */
#include "stencil/band.h"
#include "stencil/plan.h"

#include <math.h>

enum {
    FEWEST_CHECKPOINTS = 6 /* which reverse 28 steps by taking each at most twice, and 210 by 4 */
};

static const double CHECKPOINT_BYTES = 256 << 20; /* for more than those */

typedef struct run {
    gw_stencil_plan *plan;
    gw_job *job;
    const gw_band_backend *backend;
    gw_banded work;
    gw_axes axes; /* the plan's, in the order of the stacks */
    /* Of the part being taken: */
    double fill;
    gw_view cotangent;
    const gw_view *gradient; /* in the input; NULL if it is not wanted */
    int64_t left;            /* steps still to be reversed */
    double done, due;        /* steps of either kind, for the progress */
} run;

/* ---- Arrays ---- */

static gw_stack stack_of(const run *how, const gw_view *view) {
    return gw_stack_from_view(view, &how->axes);
}

/* Lays dense layers of the star's type over one of the plan's grids. */
static gw_status grid(const run *how, int nth, gw_view *view) {
    gw_buffer *buffer = &how->plan->grids[nth];
    *view = gw_view_dense(NULL, how->work.star.real, how->plan->like.ndim, how->plan->like.shape);
    view->device = how->job->device;
    int64_t bytes = gw_element_size(view->dtype);
    unsigned worked = 0;
    for (int i = how->axes.count - 1; i >= 0; i--) {
        worked |= 1U << how->axes.index[i];
        view->strides[how->axes.index[i]] = bytes;
        bytes *= view->shape[how->axes.index[i]];
    }
    for (int axis = view->ndim - 1; axis >= 0; axis--)
        if (!(worked >> axis & 1)) {
            view->strides[axis] = bytes;
            bytes *= view->shape[axis];
        }
    GW_TRY(gw_buffer_reserve(how->job, buffer, bytes, 1));
    view->data = buffer->data;
    return GW_OK;
}

/* Moves an array to the nth grid if the back end cannot read it as it is. */
static gw_status make_readable(const run *how, int nth, gw_view *view) {
    const gw_view given = *view;
    const gw_stack stack = stack_of(how, view);
    if (how->backend->reads_any || gw_stack_has_plain_rows(&stack, how->work.star.real, 1))
        return GW_OK;
    GW_TRY(grid(how, nth, view));
    return gw_job_copy(how->job, &given, view);
}

/* ---- Steps ---- */

/* Gives the next steps their share of the job's progress, or with none holds it still. */
static void allot(run *how, int64_t steps) {
    how->done += (double)steps;
    how->job->progress_from = how->job->progress_to;
    how->job->progress_to = fmin(how->done / how->due, 1);
}

/* Whether the march can take the steps: it is faster, but needs the coefficients on the host. */
static bool marches(const run *how, bool transposed) {
    bool symmetric = true;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const gw_boundary rule = how->work.star.border.rule[axis];
        symmetric &= gw_band_is_uniform(rule) || rule == GW_BOUNDARY_CONSTANT;
    }
    return !how->work.table.data && (symmetric || !transposed);
}

static gw_status march(run *how, int64_t steps, const gw_view *from, const gw_view *to) {
    allot(how, steps);
    const gw_status status =
        gw_stencil_take_steps(how->plan, how->job, steps, how->work.star.border.fill, from, to);
    allot(how, 0);
    return status;
}

static gw_status take_steps(run *how, bool transposed, int64_t steps, gw_view from,
                            const gw_view *to) {
    how->work.star.border.fill = transposed ? 0 : how->fill;
    if (marches(how, transposed))
        return march(how, steps, &from, to);
    const int64_t passes = gw_divide_up(steps, how->backend->most_steps(&how->work.star));
    GW_TRY(make_readable(how, GW_GRID_BETWEEN + passes % 2, &from));
    for (int64_t left = passes; left > 0; left--) {
        const int taken = (int)gw_divide_up(steps, left);
        gw_view next = *to;
        if (left > 1)
            GW_TRY(grid(how, GW_GRID_BETWEEN + (left - 1) % 2, &next));
        const gw_stack input = stack_of(how, &from), output = stack_of(how, &next);
        if (!how->work.table.data && how->backend->edges) {
            GW_TRY(march(how, taken, &from, &next));
            GW_TRY(how->backend->edges(how->job, &how->work, &input, &output));
        } else {
            allot(how, taken);
            GW_TRY(how->backend->steps(how->job, &how->work, transposed, taken, &input, &output));
            allot(how, 0);
        }
        GW_TRY(gw_job_progress(how->job, 1));
        steps -= taken;
        from = next;
    }
    return GW_OK;
}

/* ---- Reversing ---- */

/* Adds the share of the last step not yet reversed, which started from `state`. */
static gw_status reverse_step(run *how, const gw_view *state) {
    const gw_stack values = stack_of(how, state), cotangent = stack_of(how, &how->cotangent);
    const gw_view given = how->cotangent;
    how->work.star.border.fill = how->fill;
    GW_TRY(how->backend->products(how->job, &how->work, &values, &cotangent));
    if (--how->left == 0)
        return how->gradient ? take_steps(how, true, 1, given, how->gradient) : GW_OK;
    GW_TRY(grid(how, GW_GRID_COTANGENT + how->left % 2, &how->cotangent));
    return take_steps(how, true, 1, given, &how->cotangent);
}

/* With `spare` checkpoints, and each step taken at most t times, C(spare + t, t) steps can be
 * reversed. Returns the least t that serves, and sets how many of the steps may then follow the
 * next checkpoint. */
static int64_t repeats_for(int64_t steps, int spare, int64_t *after) {
    int64_t repeats = 0, most = 1;
    for (*after = 1; most < steps; most += *after) {
        repeats++;
        *after = *after * (spare - 1 + repeats) / repeats;
    }
    return repeats;
}

/* Reverses the `steps` that start from `state`. */
static gw_status reverse(run *how, const gw_view *state, int64_t steps, int spare) {
    while (steps > 1) {
        gw_view kept;
        int64_t after;
        (void)repeats_for(steps, spare, &after);
        after = gw_min(after, steps - 1);
        steps -= after;
        GW_TRY(grid(how, GW_GRID_CHECKPOINT + spare - 1, &kept));
        GW_TRY(take_steps(how, false, steps, *state, &kept));
        GW_TRY(reverse(how, &kept, after, spare - 1));
    }
    return reverse_step(how, state);
}

static int count_checkpoints(const gw_stencil_plan *plan) {
    const double bytes = (double)gw_view_count(&plan->like) * gw_element_size(plan->star.real);
    const double budget = (double)gw_context_memory_bytes(plan->context);
    const double wanted = fmax(CHECKPOINT_BYTES / bytes, FEWEST_CHECKPOINTS);
    const double allowed = budget > 0 ? fmax(budget / 2 / bytes, 1) : wanted;
    return (int)fmin(fmin(wanted, allowed), GW_MOST_CHECKPOINTS);
}

static gw_status reverse_part(run *how, gw_part part, const gw_view *input,
                              const gw_view *cotangent, const gw_view *gradient) {
    const gw_view own = gradient ? gw_view_part(gradient, part) : (gw_view){0};
    how->cotangent = gw_view_part(cotangent, part);
    if (!input)
        return take_steps(how, true, how->plan->steps, how->cotangent, &own);
    gw_view state = gw_view_part(input, part);
    how->fill = gw_part_fill(part, how->plan->star.border.fill);
    how->gradient = gradient ? &own : NULL;
    how->left = how->plan->steps;
    GW_TRY(make_readable(how, GW_GRID_INPUT, &state));
    GW_TRY(make_readable(how, GW_GRID_COTANGENT + how->left % 2, &how->cotangent));
    const gw_status status = reverse(how, &state, how->left, count_checkpoints(how->plan));
    how->gradient = NULL;
    return status;
}

/* ---- Runs ---- */

/* Orders the axes by the strides of `leading`, and fills the band. */
static gw_status begin(run *how, gw_stencil_plan *plan, gw_job *job, const gw_view *table,
                       const gw_view *leading) {
    const int count = plan->axes.count;
    int order[3] = {0};
    job->progress_from = job->progress_to = 0;
    *how = (run){.plan = plan,
                 .job = job,
                 .due = (double)plan->steps * (gw_last_part(&plan->like) + 1),
                 .backend = GW_BACKEND(job->device, gw_band),
                 .work = {.star = plan->star,
                          .size = {1, 1, 1},
                          .scratch = &plan->band_scratch,
                          .sums = &plan->sums},
                 .axes = {.count = count}};
    gw_banded *work = &how->work;
    work->star.border.rule[GW_Z] = GW_BOUNDARY_WRAP; /* in 2D, where it must freeze nothing */
    gw_stencil_order_axes(&plan->axes, leading, order);
    for (int i = 0; i < count; i++) {
        const int from = 3 - count + order[i], to = 3 - count + i;
        how->axes.index[i] = plan->axes.index[order[i]];
        work->size[to] = plan->like.shape[how->axes.index[i]];
        work->table_row[to] = order[i];
        work->star.border.rule[to] = plan->star.border.rule[from];
        memcpy(work->star.along[to], plan->star.along[from], sizeof work->star.along[to]);
    }
    if (table)
        work->table = gw_stack_from_view(table, &(gw_axes){table->ndim, {0, 1}});
    GW_TRY(gw_buffer_reserve(job, &plan->band, 1, sizeof(gw_band)));
    work->band = plan->band.data;
    return how->backend->prepare(job, work);
}

gw_status gw_stencil_run_unread(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *table, const gw_view *output) {
    run how;
    gw_view staged;
    GW_TRY(gw_stage_output(job, output, &plan->staged_output, &staged));
    GW_TRY(begin(&how, plan, job, table, &staged));
    for (gw_part part = GW_REAL_PART; part <= gw_last_part(output); part++) {
        const gw_view to = gw_view_part(&staged, part);
        how.fill = gw_part_fill(part, plan->star.border.fill);
        GW_TRY(part > gw_last_part(input)
                   ? gw_clear_part(job, &staged, part)
                   : take_steps(&how, false, plan->steps, gw_view_part(input, part), &to));
    }
    return gw_stage_finish(job, &staged, output);
}

static gw_status collect(const run *how, const gw_view *gradient) {
    gw_view staged;
    GW_TRY(gw_stage_output(how->job, gradient, &how->plan->staged_table, &staged));
    const gw_stack stack = gw_stack_from_view(&staged, &(gw_axes){staged.ndim, {0, 1}});
    GW_TRY(how->backend->collect(how->job, &how->work, &stack));
    return gw_stage_finish(how->job, &staged, gradient);
}

gw_status gw_stencil_run_adjoint(gw_stencil_plan *plan, gw_job *job,
                                 const gw_adjoint_arrays *arrays, const gw_view *table) {
    const gw_view *wanted = arrays->input_gradient;
    run how;
    gw_view input, cotangent, gradient;
    int64_t after;
    if (plan->steps == 0 || gw_view_count(&plan->like) == 0 ||
        (!wanted && !arrays->operand_gradient)) {
        GW_TRY(gw_adjoint_arrays_clear(job, arrays));
        return wanted ? gw_job_copy(job, arrays->cotangent, wanted) : GW_OK;
    }
    GW_TRY(gw_stage_input(job, arrays->cotangent, &plan->staged_cotangent, &cotangent));
    if (wanted)
        GW_TRY(gw_stage_output(job, wanted, &plan->staged_output, &gradient));
    if (arrays->operand_gradient)
        GW_TRY(gw_stage_input(job, arrays->input, &plan->staged_input, &input));
    GW_TRY(begin(&how, plan, job, table, wanted ? &gradient : &input));
    if (arrays->operand_gradient)
        how.due *= 1 + (double)repeats_for(plan->steps, count_checkpoints(plan), &after);
    for (gw_part part = GW_REAL_PART; part <= gw_last_part(&cotangent); part++)
        GW_TRY(reverse_part(&how, part, arrays->operand_gradient ? &input : NULL, &cotangent,
                            wanted ? &gradient : NULL));
    job->progress_from = job->progress_to = 1;
    if (arrays->operand_gradient)
        GW_TRY(collect(&how, arrays->operand_gradient));
    return wanted ? gw_stage_finish(job, &gradient, wanted) : GW_OK;
}
