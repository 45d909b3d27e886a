/* Vectors for the *_simd.c files, as wide as the instruction set being compiled for. `real` is
 * float, or double in the float64 build of a *_real_simd.c file. Intrinsics stay in the headers
 * cpu/simd*.h, each beside a portable form. */
#ifndef GW_CPU_SIMD_H
#define GW_CPU_SIMD_H

#include "base/inline.h"
#include "cpu/isa.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define GW_VECTOR_BYTES 64
#define GW_SIMD_NAME(name) name##_avx512
#elif defined(__AVX2__)
#define GW_VECTOR_BYTES 32
#define GW_SIMD_NAME(name) name##_avx2
#else
#define GW_VECTOR_BYTES 16
#define GW_SIMD_NAME(name) name##_baseline
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define GW_VECTOR_REGISTERS 32
#else
#define GW_VECTOR_REGISTERS 16
#endif

#if GW_REAL_BYTES == 8
typedef double real;
typedef int64_t real_int;
#define GW_REAL_DTYPE GW_FLOAT64
#define GW_REAL_NAME(name) GW_SIMD_NAME(name##_f64)
#else
typedef float real;
typedef int32_t real_int;
#define GW_REAL_DTYPE GW_FLOAT32
#define GW_REAL_NAME(name) GW_SIMD_NAME(name##_f32)
#endif

#define GW_LANES (GW_VECTOR_BYTES / GW_REAL_BYTES)
#define GW_LINE_CELLS (GW_LINE_BYTES / GW_REAL_BYTES)

typedef real vreal __attribute__((vector_size(GW_VECTOR_BYTES)));

/* Integers as wide as `real`. A comparison of vectors gives one, with -1 where it holds. */
typedef real_int vint __attribute__((vector_size(GW_VECTOR_BYTES)));

/* Unrolls the next loop whole; its count must be known once the function is inlined. */
#ifdef __clang__
#define GW_UNROLL _Pragma("unroll")
#else
#define GW_UNROLL _Pragma("GCC unroll 64")
#endif

/* Any alignment. */
GW_INLINE vreal vload(const real *at) {
    vreal vector;
    memcpy(&vector, at, sizeof vector);
    return vector;
}

GW_INLINE void vstore(real *at, vreal vector) {
    memcpy(at, &vector, sizeof vector);
}

GW_INLINE vreal vsplat(real value) {
    return value - (vreal){0};
}

GW_INLINE vreal vselect(vint mask, vreal where_set, vreal elsewhere) {
    return (vreal)((mask & (vint)where_set) | (~mask & (vint)elsewhere));
}

/* Whether any lane of a comparison holds. */
GW_INLINE bool vany(vint mask) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(__AVX2__)
    return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
    uint64_t halves[2];
    memcpy(halves, &mask, sizeof halves);
    return (halves[0] | halves[1]) != 0;
#endif
}

/* Stores past the caches, which saves reading the line first: for outputs far larger than the
 * caches, in whole lines. `at` is aligned to a vector. End the task with gw_store_fence(). */
GW_INLINE void vstream(real *at, vreal vector) {
#if defined(__AVX512F__)
    _mm512_stream_si512((__m512i *)at, (__m512i)vector);
#elif defined(__AVX2__)
    _mm256_stream_si256((__m256i *)at, (__m256i)vector);
#elif defined(__x86_64__)
    _mm_stream_si128((__m128i *)at, (__m128i)vector);
#else
    vstore(at, vector);
#endif
}

#endif
