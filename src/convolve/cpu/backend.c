/* The CPU back end: picks the build of each method for the instruction set and the type. */
#include "convolve/cpu/correlator.h"

#include <stdlib.h>

static gw_tiling overlap_tiling(const gw_job *job, const gw_correlation *problem) {
    return gw_overlap_tiling(problem, GW_REAL_TABLE(job->isa, problem->real, gw_ffts)->lanes);
}

static double seconds(const gw_job *job, const gw_correlation *problem, gw_convolve_method method) {
    if (method == GW_CONVOLVE_FFT)
        return overlap_tiling(job, problem).seconds;
    return GW_REAL_TABLE(job->isa, problem->real, gw_convolve_direct)->seconds(problem, method);
}

gw_status gw_correlator_reserve_workers(gw_job *job, gw_cpu_correlator *correlator, int64_t bytes) {
    size_t room = SIZE_MAX;
    if (bytes > gw_job_tile_room(job))
        GW_TRY(gw_job_room(job, &room));
    job->threads = (int)gw_clamp((int64_t)(room / 2 / (size_t)bytes), 1, job->threads);
    return gw_buffer_reserve(job, &correlator->scratch, bytes, job->threads);
}

static size_t workspace_bytes(const void *state) {
    const gw_cpu_correlator *own = state;
    return own->taps.bytes + own->scratch.bytes + own->twiddles.bytes + own->exact_taps.bytes +
           own->pending.bytes + (own->wide ? workspace_bytes(own->wide) : 0);
}

static void destroy(void *state) {
    gw_cpu_correlator *own = state;
    gw_buffer *buffers[] = {&own->taps, &own->scratch, &own->twiddles, &own->exact_taps,
                            &own->pending};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    if (own->wide)
        destroy(own->wide);
    free(own);
}

static gw_status create(gw_job *job, const gw_correlation *problem, gw_convolve_method method,
                        void **state) {
    gw_cpu_correlator *own = *state = *state ? *state : calloc(1, sizeof *own);
    if (!own)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    own->problem = *problem;
    own->method = method;
    if (method == GW_CONVOLVE_FFT || problem->skips_zeros) {
        GW_TRY(gw_buffer_fill(job, &own->exact_taps, problem->taps,
                              gw_box_cells(problem->kernel_size) * (int64_t)sizeof(double)));
        own->problem.taps = own->exact_taps.data;
    }
    if (method != GW_CONVOLVE_FFT)
        return GW_REAL_TABLE(job->isa, problem->real, gw_convolve_direct)->prepare(job, own);
    if (own->wide)
        destroy(own->wide);
    own->wide = NULL;
    if (!own->pending.data)
        own->tiling = overlap_tiling(job, problem);
    GW_TRY(
        gw_buffer_reserve(job, &own->pending, gw_overlap_tiles(&own->tiling, problem->layers), 1));
    return GW_REAL_TABLE(job->isa, problem->real, gw_convolve_overlap)->prepare(job, own);
}

/* Gives a float32 correlator its float64 twin. */
static gw_status widen(gw_job *job, gw_cpu_correlator *own) {
    gw_cpu_correlator *wide = malloc(sizeof *wide);
    if (!wide)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    *wide = (gw_cpu_correlator){.problem = own->problem, .tiling = own->tiling};
    wide->problem.border.fill = (float)own->problem.border.fill;
    const gw_status status =
        GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_convolve_overlap)->prepare(job, wide);
    if (status == GW_OK)
        own->wide = wide;
    else
        destroy(wide);
    return status;
}

/* Each tile takes the first of the routes in convolve/rules.h that resolves its faint cells. */
static gw_status run_overlap(gw_job *job, gw_cpu_correlator *own,
                             const gw_correlation_arrays *arrays) {
    const int64_t tiles = gw_overlap_tiles(&own->tiling, arrays->input.layers);
    const gw_overlap_kernels *exact = GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_convolve_overlap);
    uint8_t *pending = memset(own->pending.data, 1, tiles);
    GW_TRY(GW_REAL_TABLE(job->isa, own->problem.real, gw_convolve_overlap)
               ->run(job, own, arrays, pending, false));
    gw_job rest = *job; /* progress cannot go back */
    rest.progress_from = job->progress_to;
    if (own->problem.real == GW_FLOAT32 && memchr(pending, 1, tiles)) {
        if (!own->wide)
            GW_TRY(widen(&rest, own));
        own = own->wide;
        GW_TRY(exact->run(&rest, own, arrays, pending, false));
    }
    return memchr(pending, 1, tiles) ? exact->run(&rest, own, arrays, pending, true) : GW_OK;
}

static gw_status run(gw_job *job, void *state, const gw_correlation_arrays *arrays) {
    gw_cpu_correlator *own = state;
    if (own->method == GW_CONVOLVE_FFT)
        return run_overlap(job, own, arrays);
    return GW_REAL_TABLE(job->isa, own->problem.real, gw_convolve_direct)->run(job, own, arrays);
}

static gw_status fold(gw_job *job, const gw_fold *what) {
    return GW_REAL_TABLE(job->isa, what->padded.dtype, gw_convolve_fold)->fold(job, what);
}

static gw_status start(gw_job *job, const gw_stack *observed, const gw_stack *estimate) {
    return GW_REAL_TABLE(job->isa, estimate->dtype, gw_convolve_fold)
        ->start(job, observed, estimate);
}

static gw_status gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what) {
    return GW_REAL_TABLE(job->isa, problem->real, gw_convolve_gradient)
        ->gradient(job, problem, what);
}

static gw_status mark_holes(gw_job *job, const gw_correlation *problem,
                            const gw_correlation_arrays *arrays) {
    return GW_REAL_TABLE(job->isa, problem->real, gw_convolve_holes)->mark(job, problem, arrays);
}

static gw_status post(const gw_job *job, void *to, const void *from, size_t bytes) {
    (void)job;
    memcpy(to, from, bytes);
    return GW_OK;
}

static bool is_recording(const gw_job *job) {
    (void)job;
    return false;
}

const gw_convolve_backend gw_convolve_cpu = {.seconds = seconds,
                                             .create = create,
                                             .run = run,
                                             .workspace_bytes = workspace_bytes,
                                             .destroy = destroy,
                                             .fold = fold,
                                             .start = start,
                                             .gradient = gradient,
                                             .mark_holes = mark_holes,
                                             .post = post,
                                             .is_recording = is_recording};
