/* Rows of 8- and 16-bit types and of swapped float32, to reals and from float32, eight cells at a
 * time. Compilers widen and narrow in many steps and finish with a long scalar tail, at a third of
 * this speed. Each function returns false for a row that it leaves to the plain loop. */
#ifndef GW_CPU_SIMD_CONVERT_H
#define GW_CPU_SIMD_CONVERT_H

#include "cpu/simd.h"
#include "rules/element.h"

#ifdef __AVX2__

GW_INLINE bool vis_narrow(gw_dtype dtype) {
    return dtype == GW_UINT8 || dtype == GW_UINT16 || dtype == GW_INT16 || dtype == GW_FLOAT16 ||
           dtype == GW_BFLOAT16;
}

GW_INLINE __m128i vorder_words(__m128i words, bool swapped) {
    const __m128i order = _mm_setr_epi8(1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14);
    return swapped ? _mm_shuffle_epi8(words, order) : words;
}

/* Reads nothing before the first cell or after the last. */
GW_INLINE __m256i vwiden_bytes(const char *at, int step) {
    if (step == 1)
        return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)at));
    const int late = 7 * step - 15; /* where the last 16 bytes start */
    const __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(at + late), (const __m128i *)at);
    const __m256i picks = _mm256_setr_epi32(0, step, 2 * step, 3 * step, 4 * step - late,
                                            5 * step - late, 6 * step - late, 15);
    return _mm256_shuffle_epi8(bytes, _mm256_or_si256(picks, _mm256_set1_epi32(-256)));
}

GW_INLINE __m256 vload_eight(const char *at, int step, gw_dtype dtype, bool swapped) {
    if (dtype == GW_UINT8)
        return _mm256_cvtepi32_ps(vwiden_bytes(at, step));
    if (dtype == GW_FLOAT32) {
        const __m128i order = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);
        return (__m256)_mm256_shuffle_epi8(_mm256_loadu_si256((const __m256i *)at),
                                           _mm256_broadcastsi128_si256(order));
    }
    const __m128i words = vorder_words(_mm_loadu_si128((const __m128i *)at), swapped);
    if (dtype == GW_FLOAT16)
        return _mm256_cvtph_ps(words);
    if (dtype == GW_BFLOAT16)
        return (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(words), 16);
    return _mm256_cvtepi32_ps(dtype == GW_INT16 ? _mm256_cvtepi16_epi32(words)
                                                : _mm256_cvtepu16_epi32(words));
}

GW_INLINE void vput_eight(real *row, __m256 values) {
#if GW_REAL_BYTES == 4
    _mm256_storeu_ps(row, values);
#else
    _mm256_storeu_pd(row, _mm256_cvtps_pd(_mm256_castps256_ps128(values)));
    _mm256_storeu_pd(row + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1)));
#endif
}

GW_INLINE bool vload_row(const char *at, int64_t step, gw_dtype dtype, bool swapped, int64_t count,
                         real *row) {
    const bool colour = dtype == GW_UINT8 && (step == 3 || step == 4);
    const bool known = vis_narrow(dtype) || (dtype == GW_FLOAT32 && swapped);
    if (count < 8 || !known || !(colour || step == gw_element_size(dtype)))
        return false;
    for (int64_t x = 0; x < count - 8; x += 8)
        vput_eight(row + x, vload_eight(at + x * step, (int)step, dtype, swapped));
    vput_eight(row + count - 8, vload_eight(at + (count - 8) * step, (int)step, dtype, swapped));
    return true;
}

#else

#define vload_row(at, step, dtype, swapped, count, row) false

#endif

#if defined(__AVX2__) && GW_REAL_BYTES == 4

/* gw_bfloat_from_float(), with the sign extended so that packing keeps every bit. */
GW_INLINE __m256i vround_bfloats(__m256i bits, __m256 number) {
    const __m256i odd = _mm256_srli_epi32(_mm256_slli_epi32(bits, 15), 31);
    const __m256i sum = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff));
    return _mm256_srai_epi32(_mm256_blendv_epi8(_mm256_set1_epi32(INT32_MAX), sum, (__m256i)number),
                             16);
}

/* gw_element_from_float() in vectors, as 16-bit words. For an integer, NaN passes the minimum and
 * converts to INT32_MIN, as do values far below the range, and the packing saturates. */
GW_INLINE __m128i vnarrow_words(__m256 values, gw_dtype dtype) {
    const __m256 number = _mm256_cmp_ps(values, values, _CMP_ORD_Q);
    if (dtype == GW_FLOAT16)
        return _mm256_cvtps_ph(_mm256_blendv_ps(_mm256_set1_ps(NAN), values, number),
                               _MM_FROUND_TO_NEAREST_INT);
    if (dtype == GW_INT16)
        values = _mm256_and_ps(values, number);
    const __m256i whole =
        dtype == GW_BFLOAT16
            ? vround_bfloats((__m256i)values, number)
            : _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(UINT16_MAX), values));
    const __m128i low = _mm256_castsi256_si128(whole), high = _mm256_extracti128_si256(whole, 1);
    return dtype == GW_UINT16 ? _mm_packus_epi32(low, high) : _mm_packs_epi32(low, high);
}

GW_INLINE void vstore_eight(char *at, gw_dtype dtype, bool swapped, const real *row) {
    const __m128i words = vnarrow_words(_mm256_loadu_ps(row), dtype);
    if (dtype == GW_UINT8)
        _mm_storel_epi64((__m128i *)at, _mm_packus_epi16(words, words));
    else
        _mm_storeu_si128((__m128i *)at, vorder_words(words, swapped));
}

/* 32 cells share the packing, which works within each half of a vector. */
GW_INLINE void vstore_bytes(char *at, const real *row) {
    __m256i whole[4];
    GW_UNROLL for (int i = 0; i < 4; i++) whole[i] =
        _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(UINT8_MAX), _mm256_loadu_ps(row + 8 * i)));
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole[0], whole[1]),
                                              _mm256_packs_epi32(whole[2], whole[3]));
    _mm256_storeu_si256((__m256i *)at, _mm256_permutevar8x32_epi32(
                                           bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

GW_INLINE bool vstore_row(char *at, int64_t step, gw_dtype dtype, bool swapped, int64_t count,
                          const real *row) {
    if (count < 8 || !vis_narrow(dtype))
        return false;
    int64_t x = 0;
    for (; dtype == GW_UINT8 && x + 32 <= count; x += 32)
        vstore_bytes(at + x, row + x);
    for (; x < count - 8; x += 8)
        vstore_eight(at + x * step, dtype, swapped, row + x);
    vstore_eight(at + (count - 8) * step, dtype, swapped, row + count - 8);
    return true;
}

#else

#define vstore_row(at, step, dtype, swapped, count, row) false

#endif

#ifdef __AVX2__

/* Eight cells by rules/truncate.h. NaN and values beyond int32 become INT32_MIN, whose low bits are
 * 0. */
GW_INLINE __m256i vtruncate_eight(const real *row, float nudge) {
#if GW_REAL_BYTES == 4
    const __m256 values = _mm256_loadu_ps(row), sign = _mm256_and_ps(values, _mm256_set1_ps(-0.0F));
    return _mm256_cvttps_epi32(values + _mm256_or_ps(sign, _mm256_set1_ps(nudge)));
#elif defined(__AVX512F__)
    const __m512d values = _mm512_loadu_pd(row), sign = _mm512_and_pd(values, _mm512_set1_pd(-0.0));
    return _mm512_cvttpd_epi32(values + _mm512_or_pd(sign, _mm512_set1_pd(nudge)));
#else
    __m128i whole[2];
    GW_UNROLL for (int i = 0; i < 2; i++) {
        const __m256d values = _mm256_loadu_pd(row + 4 * i);
        const __m256d sign = _mm256_and_pd(values, _mm256_set1_pd(-0.0));
        whole[i] = _mm256_cvttpd_epi32(values + _mm256_or_pd(sign, _mm256_set1_pd(nudge)));
    }
    return _mm256_set_m128i(whole[1], whole[0]);
#endif
}

/* 32 bytes of cells. The packing works within each half of a vector. */
GW_INLINE void vtruncate_vector(char *at, int size, float nudge, const real *row) {
    const __m256i low = _mm256_set1_epi32(size == 1 ? UINT8_MAX : UINT16_MAX);
    __m256i words[2];
    GW_UNROLL for (int i = 0; i < 2 / size; i++) words[i] =
        _mm256_packus_epi32(_mm256_and_si256(vtruncate_eight(row + 16 * i, nudge), low),
                            _mm256_and_si256(vtruncate_eight(row + 16 * i + 8, nudge), low));
    _mm256_storeu_si256(
        (__m256i *)at,
        size == 2 ? _mm256_permute4x64_epi64(words[0], _MM_SHUFFLE(3, 1, 2, 0))
                  : _mm256_permutevar8x32_epi32(_mm256_packus_epi16(words[0], words[1]),
                                                _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

/* A contiguous row in native byte order. The last vector overlaps the one before it. */
GW_INLINE bool vtruncate_row(char *at, gw_dtype dtype, float nudge, int64_t count,
                             const real *row) {
    const int size = gw_element_size(dtype), cells = 32 / size;
    if (dtype == GW_BOOL || size > 2 || count < cells)
        return false;
    for (int64_t x = 0; x < count - cells; x += cells)
        vtruncate_vector(at + x * size, size, nudge, row + x);
    vtruncate_vector(at + (count - cells) * size, size, nudge, row + count - cells);
    return true;
}

#else

#define vtruncate_row(at, dtype, nudge, count, row) false

#endif
#endif
