/* Sums of values near the limit of their type, such as a no-data value of -3.4e38.
 *
 * A partial sum may overflow where the whole would not. Kernels do not test for that: a task reads
 * the processor's sticky overflow flag afterwards, and only if it is set does the work again, this
 * time also with the terms scaled down by a power of two. A sum that was finite keeps its bits, so
 * no result depends on which tasks were repeated. */
#ifndef GW_CPU_SIMD_OVERFLOW_H
#define GW_CPU_SIMD_OVERFLOW_H

#include "cpu/simd.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

/* Clears the thread's flag. The arithmetic to be watched must lie behind a call through a pointer,
 * or store its results, so that the compiler cannot move it. */
GW_INLINE void gw_overflow_watch(void) {
    if (fetestexcept(FE_OVERFLOW))
        (void)feclearexcept(FE_OVERFLOW);
}

GW_INLINE bool gw_overflow_seen(void) {
    return fetestexcept(FE_OVERFLOW) != 0;
}

GW_INLINE vreal vabs(vreal values) {
    return (vreal)((vint)values & ~(vint)vsplat((real)-0.0));
}

GW_INLINE vint vis_number(vreal values) {
    return values <= (real)INFINITY;
}

GW_INLINE vint vis_finite(vreal values) {
    return vabs(values) <= (GW_REAL_BYTES == 8 ? (real)DBL_MAX : FLT_MAX);
}

/* `plain` where it is finite, and elsewhere `scaled` / `scale`. Weights that add up to 1 may come
 * to a little more once rounded, so what passes the limit by no more than rounding stops at it. */
GW_INLINE vreal vrescale(vreal plain, vreal scaled, real scale) {
    const real limit = (GW_REAL_BYTES == 8 ? (real)DBL_MAX : FLT_MAX) * scale;
    const real rounding = 32 * (GW_REAL_BYTES == 8 ? (real)DBL_EPSILON : FLT_EPSILON);
    const vint barely = (vabs(scaled) > limit) & (vabs(scaled) <= limit * (1 + rounding));
    const vreal stopped = vselect(scaled < 0, vsplat(-limit), vsplat(limit));
    return vselect(vis_finite(plain), plain, vselect(barely, stopped, scaled) / scale);
}

#endif
