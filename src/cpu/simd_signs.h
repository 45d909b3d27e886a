/* Gathering a bit from each of 64 bytes, and the reverse. */
#ifndef GW_CPU_SIMD_SIGNS_H
#define GW_CPU_SIMD_SIGNS_H

#include "cpu/simd.h"

/* Bit i is the top bit of bytes[i]. */
GW_INLINE uint64_t vsigns(const uint8_t bytes[64]) {
    uint64_t signs = 0;
#if defined(__AVX512F__)
    signs = _mm512_movepi8_mask(_mm512_loadu_si512(bytes));
#elif defined(__AVX2__)
    for (int i = 0; i < 64; i += 32)
        signs |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((__m256i *)&bytes[i]))
                 << i;
#elif defined(__x86_64__)
    for (int i = 0; i < 64; i += 16)
        signs |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((__m128i *)&bytes[i])) << i;
#else
    for (int i = 0; i < 64; i += 8) {
        uint64_t eight;
        memcpy(&eight, bytes + i, sizeof eight);
        signs |= (eight & 0x8080808080808080) * 0x0002040810204081 >> 56 << i;
    }
#endif
    return signs;
}

/* Sets bytes[i] to bit i, 0 or 1, for i below `count`, which is from 1 to 64. */
GW_INLINE void vspread(uint64_t bits, int count, uint8_t *bytes) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_epi8(bytes, UINT64_MAX >> (64 - count), _mm512_maskz_set1_epi8(bits, 1));
#else
    uint8_t part[64], *to = count < 64 ? part : bytes;
    for (int i = 0; i < 64; i += 8) {
        const uint64_t ones = 0x0101010101010101, own = (bits >> i & 255) * ones;
        const uint64_t eight = ((own & 0x8040201008040201) + 127 * ones) >> 7 & ones;
        memcpy(to + i, &eight, sizeof eight);
    }
    if (count < 64)
        memcpy(bytes, part, count);
#endif
}

#endif
