/* Spectra of wavelets and traces, and resampling them on a warped frequency axis.
 *
 * Leapfrog steps of length h answer at frequency w as the true equation does at (2/h) sin(w h/2).
 * Giving the wavelet at w its spectrum from there, and reading each trace back through the inverse
 * map, removes the step's error whatever the model. These are the time-dispersion transforms of
 * Koene, Robertsson, Broggini and Andersson, Geophysical Journal International 213 (2018). */
#ifndef GW_WAVE_SIGNAL_H
#define GW_WAVE_SIGNAL_H

#include "runtime/job.h"

/* Signals on the job's device. Each is taken to be 0 before its first sample. */
typedef struct gw_signals {
    void *data;
    gw_dtype dtype; /* float32 or float64 */
    int64_t count, length;
    int64_t signal_stride, time_stride; /* in elements */
    /* An input that stops short would ring, so it is `continued` for some samples by odd
     * reflection, and the last `faded` of all are faded out. */
    int64_t continued, faded;
    const double *delays; /* of each input, in its samples, or NULL; on the CPU only */
    bool differentiated;  /* an input stands for its derivative, per sample */
} gw_signals;

typedef enum gw_warp {
    GW_WARP_NONE,
    GW_WARP_TO_STEPS,  /* a wavelet, before the run */
    GW_WARP_FROM_STEPS /* a trace, after it */
} gw_warp;

/* Input samples are `in_steps` steps apart, and output samples `out_steps`. Both have one type. */
gw_status gw_signals_resample(gw_job *job, const gw_signals *input, int64_t in_steps, gw_warp warp,
                              const gw_signals *output, int64_t out_steps);

/* Its transpose, which reads `output` and writes `input`. */
gw_status gw_signals_resample_back(gw_job *job, const gw_signals *input, int64_t in_steps,
                                   gw_warp warp, const gw_signals *output, int64_t out_steps);

/* The same job on the CPU. */
static inline gw_job gw_job_on_host(const gw_job *job) {
    gw_job host = *job;
    host.device.kind = GW_DEVICE_CPU;
    host.device.index = 0;
    return host;
}

/* On the CPU: the frequency of the signals' greatest amplitude, and the highest one with `share` of
 * it, in cycles per sample. Both are 0 for silence. */
gw_status gw_signals_band(gw_job *job, const gw_signals *signals, double share, double *peak,
                          double *highest);

/* ---- Plans ---- */

enum {
    GW_SIGNAL_TAPS = 16 /* of the Gaussian that reads between an FFT's bins, to 2e-7 */
};

/* One bin of the output's spectrum: `gain` times a weighted sum of the input's from `first`. */
typedef struct gw_signal_bin {
    int64_t first;
    double angle; /* at which it reads, in radians a sample */
    double gain[2];
    double weight[GW_SIGNAL_TAPS];
} gw_signal_bin;

typedef struct gw_signal_plan {
    gw_signals input, output;
    int64_t centre;                  /* the input sample that goes to the transform's first place */
    double *taper;                   /* for each input sample, continued ones included */
    int64_t forward_size, back_size; /* of the two transforms: powers of two */
    int64_t bins, out_steps;
    gw_signal_bin *bin;
    bool transposed;
} gw_signal_plan;

typedef struct gw_signal_backend {
    gw_status (*resample)(gw_job *job, const gw_signal_plan *plan);
} gw_signal_backend;

GW_BEGIN_C
extern const gw_signal_backend gw_signal_cpu, gw_signal_cuda;
GW_END_C

/* Adds up the power of the plan's inputs, in bins 0 to forward_size / 2. */
gw_status gw_signal_cpu_power(const gw_job *job, const gw_signal_plan *plan, double *power);

#endif
