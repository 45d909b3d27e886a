/* Means of 2 x 2 pixels of bytes. */
#ifndef GW_CPU_SIMD_PAIRS_H
#define GW_CPU_SIMD_PAIRS_H

#include "cpu/simd.h"

#ifdef __AVX2__

/* Sums of neighbouring pixels, from 16 bytes at `at` and 16 more `apart` bytes on. */
GW_INLINE __m256i vsum_pairs(const uint8_t *at, int apart, __m256i order) {
    const __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(at + apart), (const __m128i *)at);
    return _mm256_maddubs_epi16(_mm256_shuffle_epi8(bytes, order), _mm256_set1_epi8(1));
}

/* Rounds half to even. */
GW_INLINE __m256i vquarter(__m256i sums) {
    const __m256i one = _mm256_set1_epi16(1);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi16(sums, 2), one);
    return _mm256_srli_epi16(_mm256_add_epi16(_mm256_add_epi16(sums, one), odd), 2);
}

/* Makes most of `pixels` outputs from two rows, and returns how many. */
GW_INLINE int64_t vmean_quads(const uint8_t *upper, const uint8_t *lower, int colours,
                              int64_t pixels, uint8_t *to) {
    const int span = colours == 3 ? 12 : 16; /* whole pairs of pixels in 16 bytes */
    const int AHEAD = 2048; /* bytes; the processor does not prefetch across pages */
    uint8_t paired[16], packed[16];
    for (int i = 0; i < 16; i++) {
        paired[i] = (uint8_t)(i / 2 / colours * 2 * colours + i / 2 % colours + i % 2 * colours);
        packed[i] = (uint8_t)(i < span / 2 ? i : i + 8 - span / 2);
    }
    const __m256i order = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)paired));
    const __m256i close = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)packed));
    int64_t done = 0;
    for (; done + span + 16 <= pixels * colours; done += 2 * span) {
        __builtin_prefetch(upper + 2 * done + AHEAD);
        __builtin_prefetch(lower + 2 * done + AHEAD);
        __m256i means[2];
        GW_UNROLL for (int i = 0; i < 2; i++) means[i] =
            vquarter(_mm256_add_epi16(vsum_pairs(upper + 2 * done + i * span, 2 * span, order),
                                      vsum_pairs(lower + 2 * done + i * span, 2 * span, order)));
        const __m256i bytes = _mm256_shuffle_epi8(_mm256_packus_epi16(means[0], means[1]), close);
        _mm_storeu_si128((__m128i *)(to + done), _mm256_castsi256_si128(bytes));
        _mm_storeu_si128((__m128i *)(to + done + span), _mm256_extracti128_si256(bytes, 1));
    }
    return done / colours;
}

#else

#define vmean_quads(upper, lower, colours, pixels, to) ((void)(upper), (void)(lower), 0)

#endif
#endif
