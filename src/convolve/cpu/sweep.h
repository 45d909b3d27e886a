/* The separable method's fast path. For the vector sources. */
#ifndef GW_CONVOLVE_CPU_SWEEP_H
#define GW_CONVOLVE_CPU_SWEEP_H

#include "convolve/cpu/correlator.h"
#include "cpu/simd.h"

#define gw_sweep_run GW_REAL_NAME(gw_sweep_run)

/* Sets `*done` if the correlator and the arrays suit it, and else does nothing. Boxes whose sums
 * overflow are done again with their inputs times `safe_gain`. It may lower job->threads. */
gw_status gw_sweep_run(gw_job *job, gw_cpu_correlator *correlator,
                       const gw_correlation_arrays *arrays, real safe_gain, bool *done);

#endif
