/* Float32 vectors to and from rows of bytes, and lanes picked by a vector of indices. */
#ifndef GW_CPU_SIMD_PIXELS_H
#define GW_CPU_SIMD_PIXELS_H

#include "cpu/simd.h"
#include "rules/element.h"

GW_INLINE vreal vfrom_bytes(const uint8_t *at) {
#if defined(__AVX512F__)
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)at)));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)at)));
#elif defined(__x86_64__)
    const __m128i zero = _mm_setzero_si128();
    return _mm_cvtepi32_ps(_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_loadu_si32(at), zero), zero));
#else
    return __builtin_convertvector((vint){at[0], at[1], at[2], at[3]}, vreal);
#endif
}

/* Stores four vectors as gw_element_from_float() would. A NaN passes the minimum and converts to
 * INT32_MIN, and the packing saturates. */
GW_INLINE void vto_bytes(uint8_t *at, const vreal values[4]) {
#define GW_PACKED(x86)                                                                             \
    x86##packus_epi16(x86##packs_epi32(GW_WHOLE(x86, 0), GW_WHOLE(x86, 1)),                        \
                      x86##packs_epi32(GW_WHOLE(x86, 2), GW_WHOLE(x86, 3)))
#define GW_WHOLE(x86, i) x86##cvtps_epi32(x86##min_ps(vsplat(UINT8_MAX), values[i]))
#if defined(__AVX512F__)
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(at, _mm512_permutexvar_epi32(order, GW_PACKED(_mm512_)));
#elif defined(__AVX2__)
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((__m256i *)at, _mm256_permutevar8x32_epi32(GW_PACKED(_mm256_), order));
#elif defined(__x86_64__)
    _mm_storeu_si128((__m128i *)at, GW_PACKED(_mm_));
#else
    for (int i = 0; i < 4 * GW_LANES; i++)
        gw_element_write((char *)at + i, GW_UINT8, false,
                         gw_element_from_float(values[i / GW_LANES][i % GW_LANES], GW_UINT8));
#endif
#undef GW_WHOLE
#undef GW_PACKED
}

/* at[index[lane]], from among `vectors` readable vectors: a constant, 1 or 2. */
GW_INLINE vreal vpick(const real *at, vint index, int vectors) {
#if defined(__AVX512F__)
    return vectors == 1 ? _mm512_permutexvar_ps((__m512i)index, vload(at))
                        : _mm512_permutex2var_ps(vload(at), (__m512i)index, vload(at + GW_LANES));
#elif defined(__AVX2__)
    const vreal low = _mm256_permutevar8x32_ps(vload(at), (__m256i)index);
    if (vectors == 1)
        return low;
    return _mm256_blendv_ps(low, _mm256_permutevar8x32_ps(vload(at + GW_LANES), (__m256i)index),
                            (vreal)(index > GW_LANES - 1));
#else
    (void)vectors;
    return (vreal){at[index[0]], at[index[1]], at[index[2]], at[index[3]]};
#endif
}

#endif
