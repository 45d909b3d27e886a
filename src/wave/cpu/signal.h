/* The CPU's kernels for resampling, whose lanes are signals. */
#ifndef GW_WAVE_CPU_SIGNAL_H
#define GW_WAVE_CPU_SIGNAL_H

#include "fft/cpu/fft.h"
#include "wave/signal.h"

typedef struct gw_signal_fft {
    int64_t size;
    gw_fft plan; /* along y, with the signals along x */
    gw_buffer twiddles;
    int32_t *place; /* where the transform leaves bin k */
} gw_signal_fft;

typedef struct gw_signal_ffts {
    gw_signal_fft forward, back;
} gw_signal_ffts;

/* `work` holds a tile for each of the plan's transforms, then the bins that are read, in order. */
typedef struct gw_signal_kernels {
    void (*resample)(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first_signal,
                     void *work);
    void (*resample_back)(const gw_signal_plan *plan, const gw_signal_ffts *ffts,
                          int64_t first_signal, void *work);
    /* Adds the signals' power in bins 0 to forward.size / 2. */
    void (*add_power)(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first_signal,
                      void *work, double *power);
} gw_signal_kernels;

GW_REAL_DECLARE(gw_signal_kernels, gw_signal);

#endif
