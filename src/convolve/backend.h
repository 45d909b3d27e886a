/* The seam between the convolution front end and a device.
 *
 * The front end reduces every call to correlations of (z, y, x) stacks,
 *
 *     out[i] = sum over j of taps[j] * in[i + origin + j],    `in` continued by its border,
 *
 * which covers convolving, anchors and extents. The adjoint is a second correlation followed by a
 * fold. A Richardson-Lucy step is a correlation that stores a ratio, then an adjoint whose fold
 * updates the estimate. The arithmetic of each cell is in convolve/rules.h.
 *
 * A back end is never given an empty array. Its stacks lie on the job's device, in any type and
 * layout unless said otherwise. On a GPU, only `create` may allocate or wait. */
#ifndef GW_CONVOLVE_BACKEND_H
#define GW_CONVOLVE_BACKEND_H

#include "base/stack.h"
#include "convolve/rules.h"
#include "gridwave/convolve.h"
#include "runtime/job.h"

/* Kernels that lie on a GPU, and of which the host knows nothing. */
typedef struct gw_bank {
    const double *taps; /* in C order, kernel after kernel; NULL if there is no bank */
    int64_t kernels;    /* more than one only by the direct method, without weighting */
    int64_t run;        /* layer i has kernel i / run % kernels */
    bool reversed;      /* each kernel's taps are still to be reversed */
    bool normalize;     /* and to be scaled to sum 1 */
} gw_bank;

/* Any axis may have a kernel size of 1, x included: the front end turns layer axes into such axes
 * so that x is the array's last axis and rows of signals form one plane. */
typedef struct gw_correlation {
    int64_t layers;
    int64_t input_size[3], output_size[3], kernel_size[3];
    int64_t origin[3]; /* from 1 - kernel_size to 0 */
    int64_t centre[3]; /* output i has input i + centre under its anchor */
    gw_border border;
    /* On the host, finite, in C order, and valid only until `create` returns. */
    const double *taps;       /* NULL if only the factors were given */
    const double *factors[3]; /* taps[z][y][x] = their product; NULL unless the rank is 1 */
    gw_bank bank; /* in place of both; `norms` are then a guess, and weighting.total is 1 */
    gw_tap_norms norms;
    gw_dtype real;         /* the type to compute in: GW_FLOAT32 or GW_FLOAT64 */
    gw_dtype input_dtype;  /* the usual one, as a hint for `seconds` */
    gw_dtype output_dtype; /* with weighting, that of every run; else a hint too */
    /* Without weighting, or where it keeps a non-finite input, the outputs whose box covers one are
     * non-finite, zero taps included, and no others. NaN is always right for them. */
    gw_weighting weighting;
    bool deconvolving; /* every input is finite and 0 or more, and none is a no-data value */
    /* SciPy's conventions, all without weighting: */
    float nudge; /* that of the outputs' stacks */
    /* Above 0, the sums along y are truncated before those along x. */
    float halfway_nudge;
    bool odd[3]; /* CPU only: the factor's mirrored inputs are subtracted before they are weighed */
    bool bars_fft;    /* the nudge does not cover its round-off */
    bool skips_zeros; /* non-finite sums are formed again without the zero taps; no factors */
    bool flushes;     /* an FFT's results go through gw_flush() */
} gw_correlation;

/* The arrays of one run. They have the problem's sizes, and its number of layers or fewer. */
typedef struct gw_correlation_arrays {
    gw_stack input, output;
    /* With weighting.masked: the input's size. It follows the border's rules with a fill of 1. */
    gw_stack mask;
    /* If `observed` has data, gw_deconvolve_ratio() of it is stored in place of each sum. Then
     * there is no weighting, `input` is finite, and `input` and `output` are dense and of type
     * `real`. */
    gw_stack observed;
    double background;
} gw_correlation_arrays;

/* How a fold updates a deconvolution's estimate. The arrays are dense and of type `real`. */
typedef struct gw_update {
    const void *coverage; /* one layer, which serves all */
    /* If set, the update goes to `latest`, and gw_deconvolve_extrapolate() of it and `previous` to
     * the output. Both have the output's layout, and `previous` may be either of the others. */
    void *latest;
    const void *previous;
    double momentum;
} gw_update;

/* output[i] = the sum of padded[p] over the p that gw_fold_first() and gw_fold_next() give along
 * each axis. With no margins that is a copy. */
typedef struct gw_fold {
    gw_stack padded; /* dense, of type `real` */
    gw_stack output;
    gw_fold_axis axis[3];
    /* With a coverage, output[i] = gw_deconvolve_update(output[i], that sum, coverage[i]) instead,
     * and `output` is dense and `real` too. */
    gw_update update;
} gw_fold;

/* sums[j] = the sum over i of cotangent[i] * input[i + origin + j], for each kernel. */
typedef struct gw_gradient {
    gw_stack input, cotangent; /* each kernel's layers follow one another */
    int64_t kernels;
    /* If set, the kernels before they were scaled to sum 1, laid out as the sums are. Those then go
     * through gw_gradient_unnormalized(). */
    const double *normalized;
    /* The back end reserves both, and leaves float64 sums in C order at the start of the first. */
    gw_buffer *sums, *scratch;
} gw_gradient;

/* Whole Richardson-Lucy steps by FFT in float32 arrays, for a device that has a faster way than two
 * correlations and a fold. Both functions may allocate and wait. */
typedef struct gw_cycle_backend {
    /* Leaves `*state` NULL unless the problem suits it, and else writes one layer of A'1. The
     * problem's taps must outlast the state, which the caller destroys after a failure too. */
    gw_status (*create)(gw_job *job, const gw_correlation *problem, float *coverage, void **state);

    /* Updates arrays->input, which only these steps change once the first has run. A step that
     * runs out of memory leaves it as it was. arrays->output is not used. */
    gw_status (*step)(gw_job *job, void *state, const gw_correlation_arrays *arrays,
                      const gw_update *update, bool first);
    size_t (*workspace_bytes)(const void *state);
    void (*destroy)(void *state);
} gw_cycle_backend;

typedef struct gw_convolve_backend {
    /* The estimated time of a run, or INFINITY if the method cannot serve. It must not depend on
     * job->threads. `method` is never auto, and is separable only if there are factors. */
    double (*seconds)(const gw_job *job, const gw_correlation *problem, gw_convolve_method method);

    /* `*state` starts as NULL. The caller destroys what it holds afterwards, after a failure too.
     * It may instead be what this made for the same method and problem, but for the taps. Its
     * memory then serves again, and nothing is waited for. */
    gw_status (*create)(gw_job *job, const gw_correlation *problem, gw_convolve_method method,
                        void **state);
    gw_status (*run)(gw_job *job, void *state, const gw_correlation_arrays *arrays);
    size_t (*workspace_bytes)(const void *state);
    void (*destroy)(void *state); /* outside any job; never given NULL */

    gw_status (*fold)(gw_job *job, const gw_fold *fold);

    /* Starts a deconvolution; it may allocate and wait. Over each layer's finite cells, with
     * negative ones as 0: fills that layer of `estimate` (dense, `real`) with their mean, or 0
     * if there are none. On the CPU, the layers of `estimate` may have another size. */
    gw_status (*start)(gw_job *job, const gw_stack *observed, const gw_stack *estimate);

    const gw_cycle_backend *cycle; /* or NULL */

    gw_status (*gradient)(gw_job *job, const gw_correlation *problem, const gw_gradient *what);

    /* Stores NaN in the outputs whose input under the anchor is non-finite or masked. */
    gw_status (*mark_holes)(gw_job *job, const gw_correlation *problem,
                            const gw_correlation_arrays *arrays);

    /* Queues a copy of whole 32-bit words from host memory, which is free to use on return. */
    gw_status (*post)(const gw_job *job, void *to, const void *from, size_t bytes);

    /* Whether the job's work is being recorded, to be replayed at any time. */
    bool (*is_recording)(const gw_job *job);
} gw_convolve_backend;

GW_BEGIN_C

extern const gw_convolve_backend gw_convolve_cpu, gw_convolve_cuda;

GW_END_C

#endif
