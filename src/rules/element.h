/* Reading and storing one element of any real type and byte order. With a constant `dtype` each
 * function folds to the one case. The switches on a type have no default, so that the compiler
 * names those that lack a new one. */
#ifndef GW_RULES_ELEMENT_H
#define GW_RULES_ELEMENT_H

#include "base/types.h"
#include "rules/half.h"

#include <assert.h>

typedef union gw_element {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
} gw_element;

#define GW_FITS_ELEMENT(type, name, kind, bytes, ...)                                              \
    static_assert((bytes) <= sizeof(gw_element),                                                   \
                  "gw_element_read() and _write() cannot move " name);
GW_TYPE_TABLE(GW_FITS_ELEMENT)
#undef GW_FITS_ELEMENT

/* Host arrays may be misaligned; GPU arrays never are, and there memcpy would move single bytes. */
#ifdef __CUDA_ARCH__
#define GW_MOVE(type, to, from) (*(type *)(to) = *(const type *)(from))
#else
#define GW_MOVE(type, to, from) memcpy((to), (from), sizeof(type))
#endif

GW_INLINE uint16_t gw_swap16(uint16_t bits) {
    return (uint16_t)(bits << 8 | bits >> 8);
}

GW_INLINE uint32_t gw_swap32(uint32_t bits) {
    return bits << 24 | (bits & 0xff00U) << 8 | (bits >> 8 & 0xff00U) | bits >> 24;
}

GW_INLINE uint64_t gw_swap64(uint64_t bits) {
    return (uint64_t)gw_swap32((uint32_t)bits) << 32 | gw_swap32((uint32_t)(bits >> 32));
}

/* The element's bits in this machine's byte order. */
GW_INLINE gw_element gw_element_read(const void *at, gw_dtype dtype, bool swapped) {
    gw_element element;
    element.u64 = 0;
    switch (gw_element_size(dtype)) {
    case 1: GW_MOVE(uint8_t, &element.u8, at); break;
    case 2:
        GW_MOVE(uint16_t, &element.u16, at);
        element.u16 = swapped ? gw_swap16(element.u16) : element.u16;
        break;
    case 4:
        GW_MOVE(uint32_t, &element.u32, at);
        element.u32 = swapped ? gw_swap32(element.u32) : element.u32;
        break;
    default:
        GW_MOVE(uint64_t, &element.u64, at);
        element.u64 = swapped ? gw_swap64(element.u64) : element.u64;
    }
    return element;
}

GW_INLINE void gw_element_write(void *at, gw_dtype dtype, bool swapped, gw_element element) {
    switch (gw_element_size(dtype)) {
    case 1: GW_MOVE(uint8_t, at, &element.u8); break;
    case 2:
        element.u16 = swapped ? gw_swap16(element.u16) : element.u16;
        GW_MOVE(uint16_t, at, &element.u16);
        break;
    case 4:
        element.u32 = swapped ? gw_swap32(element.u32) : element.u32;
        GW_MOVE(uint32_t, at, &element.u32);
        break;
    default:
        element.u64 = swapped ? gw_swap64(element.u64) : element.u64;
        GW_MOVE(uint64_t, at, &element.u64);
    }
}

/* Exact for the types whose gw_dtype_result() is float32. */
GW_INLINE float gw_element_to_float(gw_element element, gw_dtype dtype) {
    switch (dtype) {
    case GW_BOOL: return element.u8 ? 1.0F : 0.0F;
    case GW_UINT8: return element.u8;
    case GW_INT8: return element.i8;
    case GW_UINT16: return element.u16;
    case GW_INT16: return element.i16;
    case GW_UINT32: return (float)element.u32;
    case GW_INT32: return (float)element.i32;
    case GW_UINT64: return (float)element.u64;
    case GW_INT64: return (float)element.i64;
    case GW_FLOAT16: return gw_half_to_float(element.u16);
    case GW_BFLOAT16: return gw_bfloat_to_float(element.u16);
    case GW_FLOAT32: return element.f32;
    case GW_FLOAT64:
    GW_CASES_NOT_REAL:
        break;
    }
    return (float)element.f64;
}

GW_INLINE double gw_element_to_double(gw_element element, gw_dtype dtype) {
    switch (dtype) {
    case GW_UINT32: return element.u32;
    case GW_INT32: return element.i32;
    case GW_UINT64: return (double)element.u64;
    case GW_INT64: return (double)element.i64;
    case GW_FLOAT64: return element.f64;
    case GW_BOOL:
    case GW_UINT8:
    case GW_INT8:
    case GW_UINT16:
    case GW_INT16:
    case GW_FLOAT16:
    case GW_BFLOAT16:
    case GW_FLOAT32:
    GW_CASES_NOT_REAL:
        break;
    }
    return gw_element_to_float(element, dtype);
}

/* The integer output rule: round half to even, saturate, and turn NaN into 0. */
GW_INLINE float gw_round_float(float value, float low, float high) {
    value = value == value ? value : 0;
    value = value > low ? value : low;
    return rintf(value < high ? value : high);
}

GW_INLINE double gw_round_double(double value, double low, double high) {
    value = value == value ? value : 0;
    value = value > low ? value : low;
    return rint(value < high ? value : high);
}

GW_INLINE gw_element gw_element_from_double(double value, gw_dtype dtype) {
    gw_element element;
    element.u64 = 0;
    switch (dtype) {
    case GW_BOOL: element.u8 = (uint8_t)gw_round_double(value, 0, 1); break;
    case GW_UINT8: element.u8 = (uint8_t)gw_round_double(value, 0, UINT8_MAX); break;
    case GW_INT8: element.i8 = (int8_t)gw_round_double(value, INT8_MIN, INT8_MAX); break;
    case GW_UINT16: element.u16 = (uint16_t)gw_round_double(value, 0, UINT16_MAX); break;
    case GW_INT16: element.i16 = (int16_t)gw_round_double(value, INT16_MIN, INT16_MAX); break;
    case GW_UINT32: element.u32 = (uint32_t)gw_round_double(value, 0, UINT32_MAX); break;
    case GW_INT32: element.i32 = (int32_t)gw_round_double(value, INT32_MIN, INT32_MAX); break;
    /* The largest 64-bit integers are not doubles, so they cannot serve as `high`. */
    case GW_UINT64:
        element.u64 = value >= 0x1p64 ? UINT64_MAX : (uint64_t)gw_round_double(value, 0, 0x1p64);
        break;
    case GW_INT64:
        element.i64 =
            value >= 0x1p63 ? INT64_MAX : (int64_t)gw_round_double(value, -0x1p63, 0x1p63);
        break;
    case GW_FLOAT16: element.u16 = gw_half_from_double(value); break;
    case GW_BFLOAT16: element.u16 = gw_bfloat_from_double(value); break;
    case GW_FLOAT32: element.f32 = (float)value; break;
    case GW_FLOAT64:
    GW_CASES_NOT_REAL:
        element.f64 = value;
    }
    return element;
}

/* The same values, without float64 arithmetic for the common image types: most GPUs run that at
 * 1/32 or 1/64 of the float32 rate. */
GW_INLINE gw_element gw_element_from_float(float value, gw_dtype dtype) {
    gw_element element;
    element.u64 = 0;
    if (dtype == GW_FLOAT32)
        element.f32 = value;
    else if (dtype == GW_UINT8)
        element.u8 = (uint8_t)gw_round_float(value, 0, UINT8_MAX);
    else if (dtype == GW_UINT16)
        element.u16 = (uint16_t)gw_round_float(value, 0, UINT16_MAX);
    else if (dtype == GW_INT16)
        element.i16 = (int16_t)gw_round_float(value, INT16_MIN, INT16_MAX);
    else if (dtype == GW_BFLOAT16)
        element.u16 = gw_bfloat_from_float(value);
    else
        element = gw_element_from_double(value, dtype);
    return element;
}

/* Keeps every bit between equal types, and every 64-bit integer that fits. */
GW_INLINE gw_element gw_element_convert(gw_element element, gw_dtype from, gw_dtype to) {
    if (from == GW_INT64 && to == GW_UINT64)
        element.i64 = element.i64 < 0 ? 0 : element.i64;
    else if (from == GW_UINT64 && to == GW_INT64)
        element.u64 = element.u64 > INT64_MAX ? INT64_MAX : element.u64;
    else if (from != to)
        element = gw_element_from_double(gw_element_to_double(element, from), to);
    return element;
}

GW_INLINE float gw_load_float(const void *at, gw_dtype dtype, bool swapped) {
    return gw_element_to_float(gw_element_read(at, dtype, swapped), dtype);
}

GW_INLINE double gw_load_double(const void *at, gw_dtype dtype, bool swapped) {
    return gw_element_to_double(gw_element_read(at, dtype, swapped), dtype);
}

GW_INLINE void gw_store_float(void *at, gw_dtype dtype, bool swapped, float value) {
    gw_element_write(at, dtype, swapped, gw_element_from_float(value, dtype));
}

GW_INLINE void gw_store_double(void *at, gw_dtype dtype, bool swapped, double value) {
    gw_element_write(at, dtype, swapped, gw_element_from_double(value, dtype));
}

#endif
