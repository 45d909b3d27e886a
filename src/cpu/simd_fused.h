/* A multiply-add for sums whose bits must not depend on how the compiler arranges unrolled code. */
#ifndef GW_CPU_SIMD_FUSED_H
#define GW_CPU_SIMD_FUSED_H

#include "cpu/simd.h"

/* sum + weight * cells. Only with AVX-512 is it sure to be rounded once. */
GW_INLINE vreal vadd_product(vreal sum, real weight, vreal cells) {
#if defined(__AVX512F__) && GW_REAL_BYTES == 8
    return _mm512_fmadd_pd(vsplat(weight), cells, sum);
#elif defined(__AVX512F__)
    return _mm512_fmadd_ps(vsplat(weight), cells, sum);
#else
    return sum + weight * cells;
#endif
}

#endif
