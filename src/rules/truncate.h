/* The other rule for integer outputs, which is that of SciPy's filters: the fraction is dropped,
 * and the low bits of what remains are kept. A bool is true unless the lowest 8 are 0.
 *
 * A value is first moved away from 0 by a `nudge`, so that a sum which rounding left just short of
 * a whole number still gives that number. */
#ifndef GW_RULES_TRUNCATE_H
#define GW_RULES_TRUNCATE_H

#include "rules/element.h"

#include <float.h>

/* The nudge that moves no value, as 0 stands for the usual rule. */
#define GW_NO_NUDGE FLT_MIN

GW_INLINE bool gw_dtype_is_whole(gw_dtype dtype) {
    return gw_dtype_is_known(dtype) && gw_traits_of(dtype).fraction_bits == 0;
}

GW_INLINE gw_element gw_element_wrap(uint64_t bits, gw_dtype dtype) {
    gw_element element;
    element.u64 = 0;
    switch (gw_element_size(dtype)) {
    case 1: element.u8 = dtype == GW_BOOL ? (uint8_t)bits != 0 : (uint8_t)bits; break;
    case 2: element.u16 = (uint16_t)bits; break;
    case 4: element.u32 = (uint32_t)bits; break;
    default: element.u64 = bits;
    }
    return element;
}

/* For types of 1 or 2 bytes. NaN, and what int32 does not hold, gives 0. */
GW_INLINE int32_t gw_truncate_to_int32(double value) {
    return (int32_t)(fabs(value) < 0x1p31 ? value : 0);
}

/* For wider types. NaN, and what no integer type holds, gives 0. */
GW_INLINE uint64_t gw_truncate_to_uint64(double value) {
    const double held = value >= 0x1p63 ? value - 0x1p64 : value;
    return (uint64_t)(int64_t)(held >= -0x1p63 && held < 0x1p63 ? held : 0);
}

GW_INLINE gw_element gw_element_truncate_double(double value, gw_dtype dtype, float nudge) {
    value += copysign(nudge, value);
    return gw_element_wrap(gw_element_size(dtype) <= 2 ? (uint32_t)gw_truncate_to_int32(value)
                                                       : gw_truncate_to_uint64(value),
                           dtype);
}

GW_INLINE gw_element gw_element_truncate_float(float value, gw_dtype dtype, float nudge) {
    value += copysignf(nudge, value);
    return gw_element_wrap(gw_element_size(dtype) <= 2
                               ? (uint32_t)(int32_t)(fabsf(value) < 0x1p31F ? value : 0)
                               : gw_truncate_to_uint64(value),
                           dtype);
}

/* gw_element_convert() by this rule, to a whole type. */
GW_INLINE gw_element gw_element_cast(gw_element element, gw_dtype from, gw_dtype to) {
    if (from == GW_INT64 || from == GW_UINT64)
        return gw_element_wrap(element.u64, to);
    const double value = gw_element_to_double(element, from);
    return from == GW_UINT32 || from == GW_INT32 ? gw_element_wrap((uint64_t)(int64_t)value, to)
                                                 : gw_element_truncate_double(value, to, 0);
}

#endif
