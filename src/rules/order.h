/* Order keys: unsigned integers that sort as the values of any type but bool do, so that one piece
 * of code finds extremes, percentiles and ranks exactly for all of them. */
#ifndef GW_RULES_ORDER_H
#define GW_RULES_ORDER_H

#include "rules/element.h"

typedef struct gw_order {
    bool is_float;
    uint64_t sign;        /* the sign bit; 0 for an unsigned type */
    uint64_t least, most; /* the keys of the values that count */
} gw_order;

/* The key of a value's bits, in any unsigned type that holds them. Both zeros share one. */
#define GW_ORDER_KEY(bits, sign, is_float)                                                         \
    ((is_float) && ((bits) & (sign)) ? (sign) - ((bits) ^ (sign)) : (bits) ^ (sign))

/* NaN never counts; infinities count if asked. */
GW_INLINE gw_order gw_order_of(gw_dtype dtype, bool with_infinities) {
    const gw_traits traits = gw_traits_of(dtype);
    const uint64_t top = (uint64_t)1 << ((8 * traits.bytes - 1) & 63);
    gw_order order = {traits.kind == GW_KIND_FLOAT, traits.kind == GW_KIND_SIGNED ? top : 0, 0,
                      top - 1 + top};
    if (order.is_float) {
        const uint64_t reach = top - ((uint64_t)1 << traits.fraction_bits) - !with_infinities;
        order.sign = top;
        order.least = top - reach;
        order.most = top + reach;
    }
    return order;
}

/* The element whose bits, as an unsigned number, are `bits`. */
GW_INLINE gw_element gw_element_of_bits(uint64_t bits, gw_dtype dtype) {
    gw_element element;
    element.u64 = 0;
    switch (gw_element_size(dtype)) {
    case 1: element.u8 = (uint8_t)bits; break;
    case 2: element.u16 = (uint16_t)bits; break;
    case 4: element.u32 = (uint32_t)bits; break;
    default: element.u64 = bits;
    }
    return element;
}

GW_INLINE gw_element gw_order_element(uint64_t key, gw_dtype dtype) {
    const gw_order order = gw_order_of(dtype, true);
    const bool negative_float = order.is_float && key < order.sign;
    return gw_element_of_bits((negative_float ? order.sign - key : key) ^ order.sign, dtype);
}

#endif
