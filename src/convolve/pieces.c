/* Convolution in pieces. Each is the same call on a window of the input, whose outputs near a cut
 * are dropped. */
#include "convolve/plan.h"

#include <stdlib.h>

/* Arrays of a piece's size that the FFT method holds on a GPU: its padded blocks and spectrum. */
static const int GPU_SCRATCH_ARRAYS = 4;

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_convolve_request *request = &((const gw_convolve_plan *)operation)->request;
    const gw_correlation *problem = &request->problem;
    gw_reach reach[GW_MAX_AXES] = {0};
    for (int i = 0, at = 3 - request->frame.count; i < request->frame.count; i++, at++)
        reach[request->frame.index[i]] =
            (gw_reach){-problem->origin[at], problem->kernel_size[at] - 1 + problem->origin[at],
                       problem->border.rule[at] == GW_BOUNDARY_WRAP};
    gw_piece_place_window(&request->like, request->output_shape, reach, step, piece);
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    gw_convolve_plan *window = ((gw_convolve_plan *)operation)->window;
    const gw_view *mask = arrays->input[1].data ? &arrays->input[1] : NULL;
    (void)piece;
    return gw_convolve_plan_filter(job, window, &arrays->input[0], mask, &arrays->output[0]);
}

gw_piecework gw_convolve_piecework(gw_convolve_plan *plan) {
    const gw_convolve_request *request = &plan->request;
    const gw_correlation *problem = &request->problem;
    const int mask_bytes = problem->weighting.masked ? gw_element_size(plan->mask.dtype) : 0;
    const int scratch_arrays = plan->device.kind == GW_DEVICE_CUDA ? GPU_SCRATCH_ARRAYS : 0;
    return (gw_piecework){.operation = plan,
                          .ndim = request->like.ndim,
                          .shape = request->output_shape,
                          .input_bytes = gw_element_size(request->like.dtype) + mask_bytes,
                          .output_bytes = gw_element_size(request->options.dtype),
                          .scratch_bytes =
                              scratch_arrays * gw_element_size(problem->real) +
                              request->in_steps * gw_element_size(request->options.dtype),
                          .place = place_piece,
                          .run = run_piece};
}

gw_status gw_convolve_plan_needs_pieces(gw_job *job, gw_convolve_plan *plan, bool *needed) {
    const gw_piecework work = gw_convolve_piecework(plan);
    gw_pieces pieces = {0};
    GW_TRY(gw_pieces_cut(job, &plan->request.like, &work, &pieces));
    *needed = pieces.count > 0;
    return GW_OK;
}

gw_status gw_convolve_plan_cut(gw_job *job, gw_convolve_plan *plan, const gw_view *kernel) {
    const gw_piecework work = gw_convolve_piecework(plan);
    GW_TRY(gw_pieces_cut(job, &plan->request.like, &work, &plan->pieces));
    if (!plan->pieces.count)
        return GW_OK;
    gw_convolve_plan *window = plan->window = calloc(1, sizeof *window);
    if (!window)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    gw_convolve_request *request = &window->request;
    const gw_piece first = gw_piece_at(&work, plan->pieces.step, 0);
    request->like = gw_view_dense(NULL, plan->request.like.dtype, work.ndim, first.read.shape);
    request->like.device = window->device = plan->device;
    request->kernel_name = plan->request.kernel_name;
    request->factors = plan->request.factors;
    request->options = plan->request.options;
    request->options.mask = plan->request.problem.weighting.masked ? &plan->mask : NULL;
    window->backend = plan->backend;
    GW_TRY(gw_request_resolve(plan->context, kernel, &job->call, request));
    GW_TRY(gw_convolve_plan_prepare(job, window));
    plan->forward.method = window->forward.method;
    return GW_OK;
}

gw_status gw_convolve_plan_run_pieces(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                      const gw_view *output) {
    const gw_piecework work = gw_convolve_piecework(plan);
    const gw_piece_arrays arrays = {.input = {*input, plan->mask}, .output = {*output}};
    return gw_pieces_run(job, &work, &plan->pieces, &arrays);
}
