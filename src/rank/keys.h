/* The keys that rank filters compare. They are those of rules/order.h, except that -0 keeps a key
 * of its own, since a result is an input's very bits, and that every NaN takes one key at an end.
 * A maximum is the minimum of inverted keys. */
#ifndef GW_RANK_KEYS_H
#define GW_RANK_KEYS_H

#include "rules/order.h"

typedef struct gw_rank_keys {
    bool is_float, is_bool;
    uint64_t sign, infinity; /* bits; `sign` is 0 for an unsigned type */
    uint64_t invert;         /* all ones or 0 */
    uint64_t nan;            /* the key of a NaN: all ones or 0, which both decode as NaN */
} gw_rank_keys;

GW_INLINE gw_rank_keys gw_rank_keys_of(gw_dtype dtype, bool inverted, bool nan_is_last) {
    const gw_order order = gw_order_of(dtype, true);
    const gw_rank_keys keys = {
        order.is_float,          dtype == GW_BOOL,          order.sign,
        order.most - order.sign, inverted ? UINT64_MAX : 0, nan_is_last ? UINT64_MAX : 0};
    return keys;
}

/* These work in `Key`, an unsigned type as wide as the element. */
#define GW_RANK_IS_NAN(Key, keys, bits) ((Key)((bits) & (Key) ~(keys).sign) > (Key)(keys).infinity)

#define GW_RANK_FLOAT_KEY(Key, keys, bits)                                                         \
    (GW_RANK_IS_NAN(Key, keys, bits)                                                               \
         ? (Key)(keys).nan                                                                         \
         : (Key)((bits) ^ (Key)(keys).invert ^                                                     \
                 ((Key)(0 - ((bits) >> (8 * sizeof(Key) - 1))) | (Key)(keys).sign)))

#define GW_RANK_FLOAT_BITS(Key, keys, key)                                                         \
    ((Key)((key) ^ (Key)(keys).invert ^                                                            \
           ((Key)(((Key)((key) ^ (Key)(keys).invert) >> (8 * sizeof(Key) - 1)) - 1) |              \
            (Key)(keys).sign)))

/* From an integer's bits to its key, and back. */
#define GW_RANK_INTEGER_KEY(Key, keys, bits) ((Key)((bits) ^ (Key)((keys).sign ^ (keys).invert)))

/* The rank to take of `count` keys whose `nans` come last: among the others, or else a NaN's. */
GW_INLINE int64_t gw_rank_among(int64_t rank, int64_t count, int64_t nans, bool omits) {
    return nans == 0 ? rank : omits ? (count - nans) / 2 : count - 1;
}

GW_INLINE uint64_t gw_rank_bits(gw_element element, gw_dtype dtype) {
    const int bytes = gw_element_size(dtype);
    return bytes == 1   ? element.u8
           : bytes == 2 ? element.u16
           : bytes == 4 ? element.u32
                        : element.u64;
}

/* A top-hat's a - b, within 0 and the type's maximum. An infinite operand is not saturated. */
GW_INLINE gw_element gw_rank_excess(gw_element a, gw_element b, gw_dtype dtype) {
    const gw_order order = gw_order_of(dtype, true);
    if (dtype == GW_BOOL)
        return gw_element_of_bits(a.u8 && !b.u8, dtype);
    if (!order.is_float) {
        const uint64_t high = gw_rank_bits(a, dtype) ^ order.sign, most = order.most - order.sign;
        const uint64_t low = gw_rank_bits(b, dtype) ^ order.sign;
        return gw_element_of_bits(high <= low ? 0 : high - low < most ? high - low : most, dtype);
    }
    const double high = gw_element_to_double(a, dtype), low = gw_element_to_double(b, dtype);
    if (high != high || low != low)
        return gw_element_of_bits(order.sign - 1, dtype);
    const uint64_t bits =
        gw_rank_bits(gw_element_from_double(high <= low ? 0 : high - low, dtype), dtype);
    const bool overflows = bits == order.most - order.sign && high < INFINITY && low > -INFINITY;
    return gw_element_of_bits(bits - overflows, dtype);
}

#endif
