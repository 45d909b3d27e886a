/* The rank filters' front end: the choice of device, and staging or streaming a run. */
#include "rank/plan.h"

#include <stdlib.h>

/* Of a mid-range GPU over one CPU core. */
static const double GPU_SPEEDUP = 100;

/* The erosions and dilations, or other filters, that follow one another. */
static int64_t steps_of(const gw_rank_request *request) {
    return request->iterations * (request->kind >= GW_RANK_OPENING ? 2 : 1);
}

static gw_cost estimate(const gw_rank_request *request) {
    const gw_footprint *window = &request->window;
    const double cells = (double)gw_view_count(&request->like);
    const double bytes = gw_element_size(request->like.dtype), count = (double)window->count;
    const double rows = (double)window->size[GW_Z] * (double)window->size[GW_Y];
    const bool ranks = request->rank > 0 && request->rank < window->count - 1;
    /* Nanoseconds for a cell, by the CPU's routes. */
    double work = bytes * (0.1 + (window->cells ? 0.02 * rows : 0)) * (double)steps_of(request);
    if (ranks && gw_rank_network(&(gw_rank_pass){.window = *window, .rank = request->rank}))
        work = 0.02 * bytes * count;
    else if (request->raised)
        work = 1 + 0.02 * bytes * count;
    else if (ranks)
        work = fmin(0.05 * bytes * bytes * count, 30 + 2 * rows);
    return (gw_cost){.cpu_seconds = 1e-9 * cells * work,
                     .gpu_seconds = 1e-9 * cells * work / GPU_SPEEDUP,
                     .moved_bytes = cells * (bytes + gw_element_size(request->dtype))};
}

/* ---- Pieces ---- */

/* A piece takes all its steps at once. A mirror at its edge may turn the window round, so the halo
 * is the longer reach on both sides. */
static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_rank_request *request = &((const gw_rank_plan *)operation)->request;
    const gw_footprint *window = &request->window;
    gw_reach reach[GW_MAX_AXES] = {0};
    for (int i = 0; i < request->frame.count; i++) {
        const int place = 3 - request->frame.count + i;
        const int64_t first = window->origin[place];
        const int64_t halo = gw_max(-first, first + window->size[place] - 1) * steps_of(request);
        reach[request->frame.index[i]] =
            (gw_reach){halo, halo, request->border.rule[place] == GW_BOUNDARY_WRAP};
    }
    gw_piece_place_window(&request->like, request->like.shape, reach, step, piece);
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    (void)piece;
    return gw_rank_run_passes(operation, job, arrays->input, arrays->output);
}

static gw_piecework piecework_of(gw_rank_plan *plan) {
    const gw_rank_request *request = &plan->request;
    const int bytes = gw_element_size(request->like.dtype);
    const bool ranks = request->rank > 0 && request->rank < request->window.count - 1;
    return (gw_piecework){.operation = plan,
                          .ndim = request->like.ndim,
                          .shape = request->like.shape,
                          .input_bytes = bytes,
                          .output_bytes = gw_element_size(request->dtype),
                          .scratch_bytes =
                              bytes * (!ranks + (request->dtype != request->like.dtype)),
                          .place = place_piece,
                          .run = run_piece};
}

/* ---- Plans ---- */

static gw_status prepare(gw_rank_plan *plan, const gw_job *job) {
    const gw_view *like = &plan->request.like;
    const gw_piecework work = piecework_of(plan);
    GW_TRY(gw_pieces_cut(job, like, &work, &plan->pieces));
    if (plan->pieces.count) {
        const gw_piece first = gw_piece_at(&work, plan->pieces.step, 0);
        return gw_rank_plan_passes(plan, job, first.read.shape);
    }
    GW_TRY(gw_rank_plan_passes(plan, job, like->shape));
    gw_stage_reserve_reordered(job, like, &plan->request.frame, &plan->staged_input);
    return GW_OK;
}

static gw_status build(gw_rank_plan *plan, const gw_call *call) {
    gw_job job;
    plan->device = gw_device_choose(plan->context, &plan->request.like, estimate(&plan->request));
    if (gw_view_count(&plan->request.like) == 0)
        return GW_OK;
    GW_TRY(gw_rank_plan_bits(plan));
    if (plan->bits[0])
        return GW_OK;
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, prepare(plan, &job));
}

static gw_status create(gw_context *context, const gw_view *like, gw_rank_kind kind,
                        const gw_window *window, int64_t n, const gw_rank_options *options,
                        const gw_call *call, gw_rank_plan **plan) {
    gw_rank_plan *made = calloc(1, sizeof *made);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a rank filter's plan");
    made->context = context;
    gw_status status =
        gw_rank_resolve(context, like, kind, window, n, options, call, &made->request);
    if (status == GW_OK)
        status = build(made, call);
    if (status == GW_OK)
        *plan = made;
    else
        gw_rank_plan_destroy(made);
    return status;
}

gw_status gw_rank_plan_create(gw_context *context, const gw_view *like, gw_rank_kind kind,
                              const gw_window *window, int64_t n, const gw_rank_options *options,
                              gw_rank_plan **plan) {
    gw_rank_options full;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    return create(context, like, kind, window, n, &full, NULL, plan);
}

void gw_rank_plan_destroy(gw_rank_plan *plan) {
    if (!plan)
        return;
    for (int64_t i = 0; i < plan->pass_count; i++)
        gw_buffer_release(&plan->passes[i].table);
    gw_buffer_release(&plan->between);
    gw_buffer_release(&plan->unconverted);
    gw_buffer_release(&plan->workspace);
    gw_buffer_release(&plan->staged_input);
    gw_buffer_release(&plan->staged_output);
    gw_pieces_release(&plan->pieces);
    gw_binary_plan_destroy(plan->bits[0]);
    gw_binary_plan_destroy(plan->bits[1]);
    free(plan->request.raised);
    free(plan->passes);
    free(plan->request.cells);
    free(plan);
}

static gw_status run_job(gw_rank_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *output) {
    gw_view from, to;
    if (plan->pieces.count) {
        const gw_piecework work = piecework_of(plan);
        return gw_pieces_run(job, &work, &plan->pieces,
                             &(gw_piece_arrays){.input = {*input}, .output = {*output}});
    }
    GW_TRY(gw_stage_reordered(job, input, &plan->request.frame, &plan->staged_input, &from));
    GW_TRY(gw_stage_output(job, output, &plan->staged_output, &to));
    GW_TRY(gw_rank_run_passes(plan, job, &from, &to));
    return gw_stage_finish(job, &to, output);
}

gw_status gw_rank_plan_run(gw_rank_plan *plan, const gw_view *input, const gw_view *output,
                           const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    GW_TRY(gw_view_check_like("input", input, &plan->request.like));
    GW_TRY(gw_view_check_output("output", output, input->ndim, input->shape));
    GW_TRY(gw_view_check_apart("output", output, input));
    if (output->dtype != plan->request.dtype)
        return GW_FAIL(GW_ERROR_TYPE, "output is %s; the options' dtype asks for %s",
                       gw_dtype_name(output->dtype), gw_dtype_name(plan->request.dtype));
    if (gw_view_count(input) == 0)
        return GW_OK;
    if (plan->bits[0])
        return gw_rank_run_bits(plan, input, output, call);
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run_job(plan, &job, input, output));
}

gw_status gw_rank_filter(gw_context *context, const gw_view *input, gw_rank_kind kind,
                         const gw_window *window, int64_t n, const gw_view *output,
                         const gw_rank_options *options, const gw_call *call) {
    gw_rank_options full;
    gw_rank_plan *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_view_check_form("output", output));
    if (!full.dtype)
        full.dtype = output->dtype;
    GW_TRY(create(context, input, kind, window, n, &full, call, &plan));
    const gw_status status = gw_rank_plan_run(plan, input, output, call);
    gw_rank_plan_destroy(plan);
    return status;
}

static gw_status accumulate(gw_job *job, const gw_view *term, gw_rank_update update,
                            const gw_view *total, gw_buffer *buffer) {
    gw_view from, to = *total;
    GW_TRY(gw_stage_input(job, term, buffer, &from));
    gw_order_copy(&from, &to);
    gw_axes last;
    GW_TRY(gw_axes_resolve(&(gw_axes){0}, to.ndim, (int)gw_min(to.ndim, 2), &last));
    const gw_stack stacks[] = {gw_stack_from_view(&from, &last), gw_stack_from_view(&to, &last)};
    return GW_BACKEND(job->device, gw_rank)->accumulate(job, update, stacks, stacks + 1);
}

gw_status gw_rank_accumulate(gw_context *context, const gw_view *term, gw_rank_update update,
                             const gw_view *total, const gw_call *call) {
    gw_job job;
    gw_buffer staged = {0};
    GW_TRY(gw_view_check("term", term));
    GW_TRY(gw_view_check_output("total", total, term->ndim, term->shape));
    GW_TRY(gw_view_check_apart("total", total, term));
    if (total->dtype != term->dtype)
        return GW_FAIL(GW_ERROR_TYPE, "total is %s; it must be %s, as term is",
                       gw_dtype_name(total->dtype), gw_dtype_name(term->dtype));
    if ((unsigned)update > GW_RANK_SUBTRACT_FROM)
        return GW_FAIL(GW_ERROR_VALUE, "update is %d; use a gw_rank_update", (int)update);
    if (gw_view_count(term) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, context, total->device, call));
    const gw_status status = accumulate(&job, term, update, total, &staged);
    gw_buffer_release(&staged);
    return gw_job_end(&job, status);
}

gw_device gw_rank_plan_device(const gw_rank_plan *plan) {
    return plan->device;
}

size_t gw_rank_plan_workspace_bytes(const gw_rank_plan *plan) {
    size_t bits = 0;
    for (int i = 0; i < 2 && plan->bits[i]; i++)
        bits += gw_binary_plan_workspace_bytes(plan->bits[i]);
    return bits + plan->between.bytes + plan->unconverted.bytes + plan->workspace.bytes +
           plan->staged_input.bytes + plan->staged_output.bytes + gw_pieces_bytes(&plan->pieces) +
           (plan->pass_count ? plan->passes->table.bytes : 0);
}
