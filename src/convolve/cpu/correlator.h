/* What the parts of the CPU back end share. */
#ifndef GW_CONVOLVE_CPU_CORRELATOR_H
#define GW_CONVOLVE_CPU_CORRELATOR_H

#include "convolve/backend.h"
#include "convolve/cells.h"
#include "cpu/partition.h"
#include "fft/cpu/fft.h"

enum {
    /* Layers or planes that are loaded together where they are an array's fastest axis. Shorter
     * runs waste the cache lines at their ends. */
    GW_GATHERED = 64,
    /* Fewer are, where a worker would need more than this, or than the memory budget allows. */
    GW_GATHER_BYTES = 8 << 20
};

/* How the output is cut into boxes, each computed from one box of input. */
typedef struct gw_tiling {
    int64_t step[3];  /* the outputs of a box */
    int64_t count[3]; /* the boxes of a layer */
    int64_t size[3];  /* the inputs of a box */
    double seconds;   /* the estimate for the whole problem, on one core */
} gw_tiling;

typedef struct gw_cpu_correlator {
    gw_correlation problem; /* without its factors; keeps its taps for an FFT or to skip zeros */
    gw_convolve_method method;
    gw_tiling tiling;
    gw_buffer taps;    /* or the factors, or the spectrum */
    gw_buffer scratch; /* the workers' tiles */
    gw_buffer exact_taps;
    /* For the FFT method: */
    gw_fft fft;
    gw_buffer twiddles, pending;
    struct gw_cpu_correlator *wide; /* the same tiles in float64, made when one first needs it */
} gw_cpu_correlator;

/* The direct and separable methods. */
typedef struct gw_direct_kernels {
    double (*seconds)(const gw_correlation *problem, gw_convolve_method method);
    gw_status (*prepare)(gw_job *job, gw_cpu_correlator *correlator);
    gw_status (*run)(gw_job *job, gw_cpu_correlator *correlator,
                     const gw_correlation_arrays *arrays);
} gw_direct_kernels;

/* The FFT method. A tile holds two boxes. */
typedef struct gw_overlap_kernels {
    gw_status (*prepare)(gw_job *job, gw_cpu_correlator *correlator);
    /* Does the tiles whose byte in `pending` is set, and clears it, unless a tile's contrast is too
     * high. With `outliers`, it never is. */
    gw_status (*run)(gw_job *job, gw_cpu_correlator *correlator,
                     const gw_correlation_arrays *arrays, uint8_t *pending, bool outliers);
} gw_overlap_kernels;

/* Reserves scratch of `bytes` for each worker, after lowering job->threads to what a budget holds.
 */
gw_status gw_correlator_reserve_workers(gw_job *job, gw_cpu_correlator *correlator, int64_t bytes);

/* The tile that the cost model finds fastest. It ignores the threads, so that results do. */
gw_tiling gw_overlap_tiling(const gw_correlation *problem, int lanes);

static inline int64_t gw_overlap_tiles(const gw_tiling *tiling, int64_t layers) {
    return gw_divide_up(layers * gw_box_cells(tiling->count), 2);
}

/* As in gw_convolve_backend. */
typedef struct gw_fold_kernels {
    gw_status (*fold)(gw_job *job, const gw_fold *fold);
    gw_status (*start)(gw_job *job, const gw_stack *observed, const gw_stack *estimate);
} gw_fold_kernels;

typedef struct gw_gradient_kernels {
    gw_status (*gradient)(gw_job *job, const gw_correlation *problem, const gw_gradient *what);
} gw_gradient_kernels;

typedef struct gw_holes_kernels {
    gw_status (*mark)(gw_job *job, const gw_correlation *problem,
                      const gw_correlation_arrays *arrays);
} gw_holes_kernels;

GW_REAL_DECLARE(gw_gradient_kernels, gw_convolve_gradient);
GW_REAL_DECLARE(gw_holes_kernels, gw_convolve_holes);
GW_REAL_DECLARE(gw_direct_kernels, gw_convolve_direct);
GW_REAL_DECLARE(gw_overlap_kernels, gw_convolve_overlap);
GW_REAL_DECLARE(gw_fold_kernels, gw_convolve_fold);

/* Cells of the arrays, from `layer` on. */
typedef struct gw_patch {
    int64_t layer;
    gw_box box;
} gw_patch;

/* The inputs under the kernel for a patch of outputs. */
static inline gw_patch gw_patch_inputs(const gw_correlation *problem, gw_patch patch) {
    for (int axis = 0; axis < 3; axis++) {
        patch.box.origin[axis] += problem->origin[axis];
        patch.box.size[axis] += problem->kernel_size[axis] - 1;
    }
    return patch;
}

/* How many of a problem's `count` boxes or tiles make one task. Within a task each is fetched
 * during the one before, so more are better while every thread is left several tasks. */
static inline int64_t gw_tiling_group(const gw_job *job, const gw_tiling *tiling, int64_t count) {
    const double shortest = 3e-5, longest = 5e-3, each = tiling->seconds / (double)count;
    const int64_t plenty = count / (12 * (int64_t)job->threads);
    return gw_max(1 + (int64_t)(shortest / each), gw_min(plenty, (int64_t)(longest / each)));
}

#endif
