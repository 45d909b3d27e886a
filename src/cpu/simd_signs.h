/* Gathering a bit from each of 64 bytes. */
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

#endif
