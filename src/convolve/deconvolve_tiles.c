/* Deconvolution in overlapping tiles. Each step reaches twice as far as the PSF, so no useful halo
 * makes a tile exact; but what a cut disturbs spreads only as a diffusion does. */
#include "convolve/deconvolve.h"

/* Arrays of a tile's size besides the adjoint's padded one and `latest`: the estimate, the ratio
 * and A'1; and on a GPU, the FFT's blocks and spectra. */
static const double ARRAYS = 3, GPU_FFT_ARRAYS = 8;

/* The PSF's root mean square distance from its anchor along one axis. */
static double spread_along(const gw_correlation *problem, int axis) {
    const int64_t *size = problem->kernel_size;
    double moment = 0;
    const double *tap = problem->taps;
    for (int64_t z = 0; z < size[GW_Z]; z++)
        for (int64_t y = 0; y < size[GW_Y]; y++)
            for (int64_t x = 0; x < size[GW_X]; x++) {
                const double away = (double)((int64_t[]){z, y, x}[axis] + problem->origin[axis]);
                moment += *tap++ * away * away;
            }
    return sqrt(moment);
}

/* Fitted to a box, the worst PSF tried, whose seams it leaves at 0.03% of the peak. k accelerated
 * steps go as far as k + k^2 / 8 plain ones. */
void gw_deconvolve_find_reach(gw_deconvolve_plan *plan) {
    const gw_convolve_request *request = &plan->blur.request;
    const gw_correlation *problem = &request->problem;
    const double k = (double)plan->iterations, steps = plan->accelerate ? k + k * k / 8 : k;
    for (int i = 0, at = 3 - request->frame.count; i < request->frame.count; i++, at++) {
        const int64_t arm =
            gw_max(-problem->origin[at], problem->kernel_size[at] - 1 + problem->origin[at]);
        const int64_t halo =
            gw_max(arm, llround(spread_along(problem, at) * (3 + 2 * sqrt(steps))));
        plan->reach[request->frame.index[i]] =
            (gw_reach){halo, halo, problem->border.rule[at] == GW_BOUNDARY_WRAP};
    }
}

static void place_tile(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_deconvolve_plan *plan = operation;
    const gw_view *like = &plan->blur.request.like;
    gw_piece_place_window(like, like->shape, plan->reach, step, piece);
}

static gw_status run_tile(gw_job *job, void *operation, const gw_piece *piece,
                          const gw_piece_arrays *arrays) {
    const gw_deconvolve_plan *plan = operation;
    (void)piece;
    return gw_deconvolve_run(plan->tile, &arrays->input[0], &arrays->input[1], &arrays->output[0],
                             &job->call);
}

/* For tiles of about this shape. */
static gw_piecework piecework(gw_deconvolve_plan *plan, const int64_t *shape) {
    const gw_convolve_request *request = &plan->blur.request;
    const gw_correlation *problem = &request->problem;
    const bool gpu = plan->blur.device.kind == GW_DEVICE_CUDA;
    double padded = 1;
    for (int i = 0, at = 3 - request->frame.count; i < request->frame.count; i++, at++)
        padded *=
            1 + (double)(problem->kernel_size[at] - 1) / (double)shape[request->frame.index[i]];
    const double arrays = ARRAYS + plan->accelerate + padded + (gpu ? GPU_FFT_ARRAYS : 0);
    return (gw_piecework){.operation = plan,
                          .ndim = request->like.ndim,
                          .shape = request->like.shape,
                          .input_bytes = gw_element_size(request->like.dtype),
                          .output_bytes = gw_element_size(request->options.dtype),
                          .scratch_bytes =
                              (int)fmin(ceil(arrays * gw_element_size(problem->real)), INT32_MAX),
                          .only_to_fit = true,
                          .place = place_tile,
                          .run = run_tile};
}

/* The padding's share grows as tiles shrink, so a second cut counts that of the first one's. */
gw_status gw_deconvolve_cut(const gw_job *job, gw_deconvolve_plan *plan, gw_view *tile) {
    const gw_view *like = &plan->blur.request.like;
    *tile = *like;
    if (like->device.kind != GW_DEVICE_CPU)
        return GW_OK;
    gw_deconvolve_find_reach(plan);
    for (int round = 0; round < 2; round++) {
        const gw_piecework work = piecework(plan, tile->shape);
        GW_TRY(gw_pieces_cut(job, like, &work, &plan->pieces));
        if (!plan->pieces.count)
            break;
        const gw_piece first = gw_piece_at(&work, plan->pieces.step, 0);
        *tile = gw_view_dense(NULL, like->dtype, like->ndim, first.read.shape);
    }
    return GW_OK;
}

/* Each whole layer's mean, repeated to the input's shape. */
static gw_status find_levels(gw_job *job, gw_deconvolve_plan *plan, const gw_view *input,
                             gw_view *levels) {
    const gw_axes *frame = &plan->blur.request.frame;
    const gw_stack observed = gw_stack_from_view(input, frame);
    gw_view means = *input;
    for (int i = 0; i < frame->count; i++)
        means.shape[frame->index[i]] = 1;
    GW_TRY(gw_buffer_reserve(job, &plan->levels, observed.layers, sizeof(double)));
    means = gw_view_dense(plan->levels.data, GW_FLOAT64, means.ndim, means.shape);
    const gw_stack stack = gw_stack_from_view(&means, frame);
    gw_job survey = *job;
    survey.progress_to = 0;
    GW_TRY(gw_convolve_cpu.start(&survey, &observed, &stack));
    return gw_view_broadcast("levels", &means, input->ndim, input->shape, levels);
}

gw_status gw_deconvolve_run_tiles(gw_job *job, gw_deconvolve_plan *plan, const gw_view *input,
                                  const gw_view *levels, const gw_view *output) {
    const gw_piecework work = piecework(plan, input->shape);
    gw_piece_arrays arrays = {.input = {*input}, .output = {*output}};
    if (levels)
        arrays.input[1] = *levels;
    else
        GW_TRY(find_levels(job, plan, input, &arrays.input[1]));
    return gw_pieces_run(job, &work, &plan->pieces, &arrays);
}
