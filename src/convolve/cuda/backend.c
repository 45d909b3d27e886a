/* The GPU back end of convolution: puts the axes in a good order and hands over to a method. */
#include "convolve/cuda/bank.h"
#include "convolve/cuda/cycle.h"
#include "convolve/cuda/direct.h"
#include "convolve/cuda/fft.h"
#include "convolve/cuda/mend.h"
#include "convolve/cuda/steps.h"
#include "cuda/runtime.h"

/* Rows shorter than this, which the kernel does not run along, are treated as channels. */
enum {
    SHORT_ROW = 32
};

/* The problem as the methods see it, and the swaps of neighbouring axes that led there. */
typedef struct arrangement {
    gw_correlation problem;
    int swaps;
    int swapped[3]; /* the slower axis of each */
} arrangement;

typedef struct gpu_plan {
    arrangement arranged;
    bool by_fft;
    gw_direct_plan direct;
    gw_fft_plan fft;
    gw_buffer sums, flag, total, taps;
    gw_bank bank; /* for mending: the problem's, or `taps` */
    uint32_t stamp;
} gpu_plan;

static void swap_with_next(arrangement *arranged, int axis) {
    gw_correlation_swap_axes(&arranged->problem, axis, axis + 1);
    arranged->swapped[arranged->swaps++] = axis;
}

/* Moves the axes along which the kernel has one tap to the front, where they act as layers. A long
 * x stays, since neighbouring threads should read neighbouring cells, unless cuFFT needs it. */
static arrangement arrange(const gw_job *job, const gw_correlation *problem,
                           gw_convolve_method method) {
    arrangement arranged = {.problem = *problem};
    const int64_t *kernel = arranged.problem.kernel_size;
    if (kernel[GW_Y] == 1 && kernel[GW_Z] > 1)
        swap_with_next(&arranged, GW_Z);
    const bool by_library =
        method == GW_CONVOLVE_FFT &&
        !gw_fft_line_fits(job, problem->real, gw_max(kernel[GW_Z], kernel[GW_Y]));
    if (kernel[GW_X] == 1 && kernel[GW_Y] > 1 &&
        (problem->output_size[GW_X] < SHORT_ROW || by_library)) {
        swap_with_next(&arranged, GW_Y);
        if (kernel[GW_Z] > 1 || problem->output_size[GW_X] < problem->output_size[GW_Z])
            swap_with_next(&arranged, GW_Z);
    }
    return arranged;
}

/* The transform of a single tap is that tap. */
static bool goes_by_fft(const gw_correlation *problem, gw_convolve_method method) {
    return method == GW_CONVOLVE_FFT && gw_cell_count(1, problem->kernel_size) > 1;
}

static double seconds(const gw_job *job, const gw_correlation *problem, gw_convolve_method method) {
    const arrangement arranged = arrange(job, problem, method);
    gw_fft_scheme scheme;
    if (goes_by_fft(problem, method))
        return gw_fft_design(job, &arranged.problem, &scheme);
    return gw_direct_seconds(job, &arranged.problem, method == GW_CONVOLVE_SEPARABLE);
}

static gw_status create(gw_job *job, const gw_correlation *problem, gw_convolve_method method,
                        void **state) {
    gpu_plan *plan = *state = *state ? *state : calloc(1, sizeof *plan);
    if (!plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a convolution plan");
    plan->arranged = arrange(job, problem, method);
    plan->by_fft = goes_by_fft(problem, method);
    if (gw_weighting_is_on(&problem->weighting) && problem->output_dtype != problem->real)
        GW_TRY(gw_buffer_reserve(
            job, &plan->sums, problem->layers,
            (int64_t)gw_cell_count(gw_element_size(problem->real), problem->output_size)));
    if (problem->bank.taps && !problem->bank.normalize && gw_weighting_is_on(&problem->weighting)) {
        GW_TRY(gw_buffer_reserve(job, &plan->total, 1, sizeof(double)));
        GW_TRY(gw_bank_sum(job, problem->bank.taps, 1,
                           (int64_t)gw_cell_count(1, problem->kernel_size), plan->total.data));
        plan->arranged.problem.weighting.unit = plan->total.data;
    }
    plan->bank = problem->bank;
    if (problem->skips_zeros && !plan->bank.taps)
        GW_TRY(gw_bank_send(job, problem, &plan->taps, &plan->bank));
    problem = &plan->arranged.problem;
    if (plan->by_fft)
        GW_TRY(gw_fft_create(job, problem, &plan->fft));
    else
        GW_TRY(gw_direct_create(job, problem, method == GW_CONVOLVE_SEPARABLE, &plan->direct));
    if (!plan->flag.data && (plan->direct.stages > 1 || plan->fft.usual.passes > 0))
        GW_TRY(gw_buffer_fill(job, &plan->flag, &plan->stamp, sizeof plan->stamp));
    return GW_OK;
}

static gw_status run(gw_job *job, void *state, const gw_correlation_arrays *arrays) {
    gpu_plan *plan = state;
    const gw_correlation *problem = &plan->arranged.problem;
    const gw_stack *output = &arrays->output;
    gw_operands operands = {.arrays = *arrays,
                            .sums = plan->sums.data ? gw_stack_dense(plan->sums.data, problem->real,
                                                                     output->layers, output->size)
                                                    : *output,
                            .weighting = problem->weighting,
                            .flag = plan->flag.data,
                            .stamp = ++plan->stamp,
                            .flushes = problem->flushes && plan->by_fft};
    for (int i = 0; i < plan->arranged.swaps; i++)
        gw_operands_swap_axes(&operands, plan->arranged.swapped[i], plan->arranged.swapped[i] + 1);
    operands.padding.border = problem->border;
    gw_operands_set_extent(&operands, problem);
    GW_TRY(plan->by_fft ? gw_fft_run(job, &plan->fft, problem, &operands)
                        : gw_direct_run(job, &plan->direct, &operands));
    return problem->skips_zeros ? gw_cuda_mend(job, problem, &plan->bank, &operands) : GW_OK;
}

static size_t workspace_bytes(const void *state) {
    const gpu_plan *plan = state;
    return gw_direct_bytes(&plan->direct) + gw_fft_bytes(&plan->fft) + plan->sums.bytes +
           plan->flag.bytes + plan->total.bytes + plan->taps.bytes;
}

static void destroy(void *state) {
    gpu_plan *plan = state;
    gw_direct_release(&plan->direct);
    gw_fft_release(&plan->fft);
    gw_buffer_release(&plan->sums);
    gw_buffer_release(&plan->flag);
    gw_buffer_release(&plan->total);
    gw_buffer_release(&plan->taps);
    free(plan);
}

const gw_convolve_backend gw_convolve_cuda = {.seconds = seconds,
                                              .create = create,
                                              .run = run,
                                              .workspace_bytes = workspace_bytes,
                                              .destroy = destroy,
                                              .fold = gw_cuda_fold,
                                              .start = gw_cuda_deconvolve_start,
                                              .cycle = &gw_cycle_cuda,
                                              .gradient = gw_cuda_gradient,
                                              .mark_holes = gw_cuda_mark_holes,
                                              .post = gw_cuda_post,
                                              .is_recording = gw_cuda_is_recording};
