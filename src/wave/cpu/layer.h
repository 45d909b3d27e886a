/* An absorbing layer's arithmetic on one vector, for the steps with and without a medium. */
#ifndef GW_WAVE_CPU_LAYER_H
#define GW_WAVE_CPU_LAYER_H

#include "cpu/simd.h"
#include "wave/cpu/cpu.h"

GW_INLINE vreal first_difference(const real *weight, const real *at, int64_t stride, int reach) {
    vreal sum = {0};
    GW_UNROLL
    for (int r = 1; r <= reach; r++)
        sum += weight[r] * (vload(at + r * stride) - vload(at - r * stride));
    return sum;
}

/* For the state of a later row. The short rows of a 3D grid's layers defeat the hardware's
 * prefetcher. */
GW_INLINE void prefetch_layer(const real *state, int64_t apart, int axis) {
    const real *later = state + apart * GW_WAVE_MEMORIES * (axis == GW_X ? 4 : 1);
    for (int k = 0; k < GW_WAVE_MEMORIES; k++)
        __builtin_prefetch(later + k * apart);
}

/* The recursion in backend.h. */
GW_INLINE vreal absorb(real *state, int64_t apart, const vreal profile[GW_WAVE_PROFILES], vreal d1,
                       vreal d2) {
    const vreal a = profile[GW_WAVE_A], b = profile[GW_WAVE_B];
    const vreal psi = vload(state + GW_WAVE_PSI * apart);
    const vreal chi = a * vload(state + GW_WAVE_CHI * apart) + profile[GW_WAVE_A_SLOPE] * psi +
                      b * d2 + profile[GW_WAVE_B_SLOPE] * d1;
    const vreal zeta = a * vload(state + GW_WAVE_ZETA * apart) + b * (d2 + chi);
    vstore(state + GW_WAVE_PSI * apart, a * psi + b * d1);
    vstore(state + GW_WAVE_CHI * apart, chi);
    vstore(state + GW_WAVE_ZETA * apart, zeta);
    return d2 + chi + zeta;
}

#endif
