/* Vectors of unsigned keys, and their minima and maxima. The includer defines GW_KEY_BITS. */
#ifndef GW_CPU_SIMD_ORDER_H
#define GW_CPU_SIMD_ORDER_H

#include "cpu/simd.h"

#define GW_JOIN_NOW(a, b, c) a##b##c
#define GW_JOIN(a, b, c) GW_JOIN_NOW(a, b, c)

typedef GW_JOIN(uint, GW_KEY_BITS, _t) key;
typedef key vkey __attribute__((vector_size(GW_VECTOR_BYTES)));

#define GW_KEY_LANES (8 * GW_VECTOR_BYTES / GW_KEY_BITS)

/* Any alignment. */
GW_INLINE vkey vkey_load(const key *at) {
    vkey vector;
    memcpy(&vector, at, sizeof vector);
    return vector;
}

GW_INLINE void vkey_store(key *at, vkey vector) {
    memcpy(at, &vector, sizeof vector);
}

GW_INLINE vkey vkey_select(vkey mask, vkey where_set, vkey elsewhere) {
    return (mask & where_set) | (~mask & elsewhere);
}

#if defined(__AVX512F__)
#define GW_KEY_EXTREME(name, a, b)                                                                 \
    (vkey) GW_JOIN(_mm512_, name, GW_KEY_BITS)((__m512i)(a), (__m512i)(b))
#elif defined(__AVX2__) && GW_KEY_BITS < 64
#define GW_KEY_EXTREME(name, a, b)                                                                 \
    (vkey) GW_JOIN(_mm256_, name, GW_KEY_BITS)((__m256i)(a), (__m256i)(b))
#elif defined(__x86_64__) && GW_KEY_BITS == 8
#define GW_KEY_EXTREME(name, a, b)                                                                 \
    (vkey) GW_JOIN(_mm_, name, GW_KEY_BITS)((__m128i)(a), (__m128i)(b))
#endif

GW_INLINE vkey vkey_min(vkey a, vkey b) {
#ifdef GW_KEY_EXTREME
    return GW_KEY_EXTREME(min_epu, a, b);
#else
    return vkey_select((vkey)(a < b), a, b);
#endif
}

GW_INLINE vkey vkey_max(vkey a, vkey b) {
#ifdef GW_KEY_EXTREME
    return GW_KEY_EXTREME(max_epu, a, b);
#else
    return vkey_select((vkey)(a < b), b, a);
#endif
}

/* Adds 1 to `count` where a < b. */
GW_INLINE vkey vkey_count_less(vkey count, vkey a, vkey b) {
#if defined(__AVX512F__)
    return (vkey)GW_JOIN(_mm512_mask_sub_epi, GW_KEY_BITS, )(
        (__m512i)count, GW_JOIN(_mm512_cmpgt_epu, GW_KEY_BITS, _mask)((__m512i)b, (__m512i)a),
        (__m512i)count, _mm512_set1_epi32(-1));
#else
    return count - (vkey)(a < b);
#endif
}

#endif
