/* The order of a run's passes over the grid, and the buffers between them. */
#include "cuda/runtime.h"
#include "stencil/plan.h"

#include <stdlib.h>

/* ---- Arranging a run ---- */

typedef struct run {
    const gw_stencil_backend *backend;
    gw_star star;
    gw_stack input, output;
    /* A stage is a pass, or a conversion before the first or after the last. */
    bool convert_input, convert_output;
    int64_t steps, passes, stages;
    /* Where the results of the last stage but one, and of the one before it, go; and so on in
     * turn. The second may be the output. */
    gw_stack between[2];
} run;

void gw_stencil_order_axes(const gw_axes *axes, const gw_view *view, int order[3]) {
    for (int i = 0; i < axes->count; i++) {
        int at = i;
        for (; at > 0 && llabs(view->strides[axes->index[order[at - 1]]]) <
                             llabs(view->strides[axes->index[i]]);
             at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

static gw_stack marching_stack(const gw_view *view, const gw_axes *axes) {
    gw_stack stack = gw_stack_from_view(view, axes);
    if (axes->count == 2) {
        stack.size[GW_Z] = stack.size[GW_Y];
        stack.stride[GW_Z] = stack.stride[GW_Y];
        stack.size[GW_Y] = 1;
        stack.stride[GW_Y] = 0;
    }
    return stack;
}

static void orient(const gw_stencil_plan *plan, const gw_view *input, const gw_view *output,
                   run *work) {
    const gw_star *given = &plan->star;
    gw_axes axes = {.count = given->axes};
    int order[3] = {0};
    gw_stencil_order_axes(&plan->axes, output, order);
    work->star = *given;
    work->star.border.rule[GW_Y] = GW_BOUNDARY_WRAP; /* in 2D, where it must freeze nothing */
    for (int i = 0; i < axes.count; i++) {
        const int from = 3 - axes.count + order[i], to = i == axes.count - 1 ? GW_X : i;
        axes.index[i] = plan->axes.index[order[i]];
        work->star.border.rule[to] = given->border.rule[from];
        memcpy(work->star.along[to], given->along[from], sizeof given->along[from]);
    }
    work->input = marching_stack(input, &axes);
    work->output = marching_stack(output, &axes);
}

/* Lays a grid of the star's type over a buffer, with aligned rows unless the buffer may not grow
 * to hold them. */
static gw_status lay_out(const gw_job *job, const run *work, bool may_grow, gw_buffer *buffer,
                         gw_stack *stack) {
    const int64_t *size = work->output.size, item = gw_element_size(work->star.real);
    const int64_t rows = work->output.layers * size[GW_Z] * size[GW_Y];
    const int64_t bytes = size[GW_X] * item;
    int64_t pitch = work->backend->pitch(bytes);
    if (!may_grow && (int64_t)buffer->bytes / rows < pitch)
        pitch = bytes;
    GW_TRY(gw_buffer_reserve(job, buffer, rows, pitch));
    const int64_t padded[3] = {size[GW_Z], size[GW_Y], pitch / item};
    *stack = gw_stack_dense(buffer->data, work->star.real, work->output.layers, padded);
    stack->size[GW_X] = size[GW_X];
    return GW_OK;
}

static bool is_real(const gw_stack *stack, const gw_star *star) {
    return stack->dtype == star->real && !stack->swapped;
}

static gw_status arrange(gw_stencil_plan *plan, const gw_job *job, const gw_view *input,
                         const gw_view *output, int64_t steps, bool may_grow, run *work) {
    const gw_stencil_backend *backend = work->backend = GW_BACKEND(job->device, gw_stencil);
    const gw_star *star = &work->star;
    orient(plan, input, output, work);
    work->convert_output = backend->convert && !is_real(&work->output, star);
    work->steps = steps;
    work->passes = gw_divide_up(steps, backend->most_steps(job, star));
    const int first_steps = (int)gw_divide_up(steps, work->passes);
    work->convert_input = backend->convert && !backend->reads(star, first_steps, &work->input);
    work->stages = work->convert_input + work->passes + work->convert_output;
    work->between[0] = work->between[1] = work->output;
    if (work->stages > 1)
        GW_TRY(lay_out(job, work, may_grow, &plan->between[0], &work->between[0]));
    const bool fast = gw_stack_has_plain_rows(&work->output, star->real, backend->alignment);
    const bool output_serves =
        fast || (is_real(&work->output, star) && !may_grow && !plan->between[1].data);
    if (work->stages > 2 && !output_serves)
        GW_TRY(lay_out(job, work, may_grow, &plan->between[1], &work->between[1]));
    return GW_OK;
}

/* ---- Running ---- */

/* Passes to queue on a GPU between waits: some tens of milliseconds of work. */
static int64_t passes_per_wait(const gw_stencil_plan *plan) {
    return gw_clamp(((int64_t)1 << 32) / gw_view_count(&plan->like), 1, 4096);
}

static gw_status run_stages(gw_stencil_plan *plan, gw_job *job, const run *work, bool paced) {
    const gw_stack *from = &work->input;
    int64_t steps_left = work->steps, passes_left = work->passes;
    const double start = job->progress_from,
                 share = (job->progress_to - start) / (double)work->stages;
    for (int64_t stage = 0; stage < work->stages; stage++) {
        const int64_t after = work->stages - 1 - stage;
        const gw_stack *to = after == 0 ? &work->output : &work->between[(after - 1) % 2];
        job->progress_from = start + share * (double)stage;
        job->progress_to = start + share * (double)(stage + 1);
        if ((stage == 0 && work->convert_input) || passes_left == 0) {
            GW_TRY(work->backend->convert(job, from, to));
        } else {
            const int steps = (int)gw_divide_up(steps_left, passes_left--);
            GW_TRY(work->backend->pass(job, &work->star, steps, from, to, &plan->workspace));
            steps_left -= steps;
        }
        if (paced && after % passes_per_wait(plan) == 0)
            GW_TRY(gw_cuda_wait(job->call.stream));
        GW_TRY(gw_job_progress(job, 1));
        from = to;
    }
    return GW_OK;
}

typedef struct manner {
    gw_stencil_plan *plan;
    bool may_grow, paced;
} manner;

static gw_status run_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                          const gw_view *output) {
    const manner *how = operation;
    run work;
    GW_TRY(arrange(how->plan, job, input, output, how->plan->steps, how->may_grow, &work));
    work.star.border.fill = gw_part_fill(part, work.star.border.fill);
    return run_stages(how->plan, job, &work, how->paced);
}

gw_status gw_stencil_run_passes(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output, bool may_grow, bool paced) {
    return gw_run_parts(job, run_part, &(manner){plan, may_grow, paced}, input, output,
                        plan->star.border.fill);
}

gw_status gw_stencil_take_steps(gw_stencil_plan *plan, gw_job *job, int64_t steps, double fill,
                                const gw_view *input, const gw_view *output) {
    run work;
    GW_TRY(arrange(plan, job, input, output, steps, false, &work));
    work.star.border.fill = fill;
    return run_stages(plan, job, &work, false);
}

gw_status gw_stencil_reserve_passes(gw_stencil_plan *plan, const gw_job *job, const gw_view *input,
                                    const gw_view *output) {
    const gw_part part = gw_first_part(input, output, plan->star.border.fill);
    const gw_view from = gw_view_part(input, part), to = gw_view_part(output, part);
    run work;
    return arrange(plan, job, &from, &to, plan->steps, true, &work);
}

#define BUFFERS(plan)                                                                              \
    {                                                                                              \
        &(plan)->between[0], &(plan)->between[1], &(plan)->workspace, &(plan)->staged_input,       \
            &(plan)->staged_output, &(plan)->band, &(plan)->band_scratch, &(plan)->sums,           \
            &(plan)->staged_cotangent, &(plan)->staged_table                                       \
    }

void gw_stencil_release(gw_stencil_plan *plan) {
    gw_buffer *buffers[] = BUFFERS(plan);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    for (int i = 0; i < GW_GRIDS; i++)
        gw_buffer_release(&plan->grids[i]);
    gw_pieces_release(&plan->pieces);
}

size_t gw_stencil_bytes(const gw_stencil_plan *plan) {
    const gw_buffer *buffers[] = BUFFERS(plan);
    size_t bytes = gw_pieces_bytes(&plan->pieces);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        bytes += buffers[i]->bytes;
    for (int i = 0; i < GW_GRIDS; i++)
        bytes += plan->grids[i].bytes;
    return bytes;
}
