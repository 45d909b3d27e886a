/* The 16-bit floats, which C11 lacks. IEEE 754 binary16 has 1 sign, 5 exponent and 10 fraction
 * bits; bfloat16 has 1, 8 and 7, and is the upper half of a float32. */
#ifndef GW_RULES_HALF_H
#define GW_RULES_HALF_H

#include "base/inline.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

GW_INLINE float gw_half_to_float(uint16_t half) {
    const uint32_t magnitude = half & 0x7fffU;
    /* The exponent's bias moves from 15 to 127; the top exponent stays the top. */
    const uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00U ? 224U << 23 : 112U << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude < 0x400U)
        value = (float)(int32_t)magnitude * 0x1p-24F;
    return half & 0x8000U ? -value : value;
}

/* Rounds half to even, once. */
GW_INLINE uint16_t gw_half_from_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint16_t sign = (uint16_t)(bits >> 48 & 0x8000U);
    const double magnitude = fabs(value);
    if (magnitude != magnitude)
        return 0x7e00U;
    if (magnitude >= 65520.0) /* halfway from the largest half to 2^16 */
        return sign | 0x7c00U;
    if (magnitude < 0x1p-14)
        return sign | (uint16_t)rint(magnitude * 0x1p24);
    bits &= INT64_MAX;
    bits += ((uint64_t)1 << 41) - 1 + (bits >> 42 & 1);
    return sign | (uint16_t)((bits >> 42) - ((1023U - 15U) << 10));
}

GW_INLINE float gw_bfloat_to_float(uint16_t bfloat) {
    const uint32_t bits = (uint32_t)bfloat << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds half to even. The NaN is the one that a GPU's instruction gives. */
GW_INLINE uint16_t gw_bfloat_from_float(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t bfloat;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bfloat) : "f"(value));
    return bfloat;
#else
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(value == value ? (bits + 0x7fffU + (bits >> 16 & 1)) >> 16 : 0x7fffU);
#endif
}

/* Rounds as if once: an inexact step to float32 takes the odd neighbour, which is never a tie. */
GW_INLINE uint16_t gw_bfloat_from_double(double value) {
    float narrow = (float)value;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    bits = (bits - (fabs((double)narrow) > fabs(value))) | ((double)narrow != value);
    memcpy(&narrow, &bits, sizeof narrow);
    return gw_bfloat_from_float(narrow);
}

#endif
