/* The keys that rank filters compare. They are those of rules/order.h, except that -0 keeps a key
 * of its own, since a result is an input's very bits, and that every NaN takes one key at an end.
 * A maximum is the minimum of inverted keys. */
#ifndef GW_RANK_KEYS_H
#define GW_RANK_KEYS_H

#include "gridwave/rank.h"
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

/* In place of a gw_rank_update: gw_rank_excess(). */
#define GW_RANK_EXCESS ((gw_rank_update)(GW_RANK_SUBTRACT_FROM + 1))

#define GW_RANK_UPDATED(update, term, total)                                                       \
    ((update) == GW_RANK_ADD        ? (total) + (term)                                             \
     : (update) == GW_RANK_SUBTRACT ? (total) - (term)                                             \
                                    : (term) - (total))

GW_INLINE gw_element gw_rank_updated(gw_rank_update update, gw_element term, gw_element total,
                                     gw_dtype dtype) {
    if (update == GW_RANK_EXCESS)
        return gw_rank_excess(term, total, dtype);
    if (dtype == GW_BOOL)
        return gw_element_of_bits(!term.u8 != !total.u8, dtype);
    if (!gw_dtype_is_float(dtype))
        return gw_element_of_bits(
            GW_RANK_UPDATED(update, gw_rank_bits(term, dtype), gw_rank_bits(total, dtype)), dtype);
    if (dtype == GW_FLOAT64)
        return gw_element_from_double(GW_RANK_UPDATED(update, term.f64, total.f64), dtype);
    return gw_element_from_float(GW_RANK_UPDATED(update, gw_element_to_float(term, dtype),
                                                 gw_element_to_float(total, dtype)),
                                 dtype);
}

/* ---- Windows that are not flat. Their bools are bytes. ---- */

typedef struct gw_raised_cell {
    int32_t at[3]; /* in the window */
    uint64_t bits; /* of its offset, in the input's type */
} gw_raised_cell;

/* An integer's bits for a number: its whole part, wrapped around. */
GW_INLINE uint64_t gw_rank_wrapped(double value) {
    return (uint64_t)(int64_t)(value > 0x1p62 ? 0x1p62 : value > -0x1p62 ? value : -0x1p62);
}

/* The bits of a value plus an offset. */
GW_INLINE uint64_t gw_rank_raised(uint64_t value, uint64_t offset, gw_dtype dtype) {
    return gw_rank_bits(gw_rank_updated(GW_RANK_ADD, gw_element_of_bits(offset, dtype),
                                        gw_element_of_bits(value, dtype), dtype),
                        dtype);
}

/* The integer in the low bits. */
GW_INLINE double gw_rank_integer(uint64_t bits, gw_dtype dtype) {
    const gw_order order = gw_order_of(dtype, true);
    bits &= UINT64_MAX >> (64 - 8 * gw_element_size(dtype));
    return order.sign ? (double)(int64_t)((bits ^ order.sign) - order.sign) : (double)bits;
}

/* The bits of the extreme of an integer window, from those of the value under its first cell and
 * of the extreme under the `rest`, if it is not `alone`. */
GW_INLINE uint64_t gw_rank_with_first(uint64_t first, double offset, uint64_t rest, bool alone,
                                      bool greatest, gw_dtype dtype) {
    const double sum = gw_rank_integer(first, dtype) + offset;
    const double other = gw_rank_integer(rest, dtype);
    if (gw_element_size(dtype) < 8 || fabs(sum) < 0x1p52)
        return alone || (greatest ? sum > other : sum < other) ? gw_rank_wrapped(sum) : rest;
    const uint64_t exact = first + gw_rank_wrapped(offset), sign = gw_order_of(dtype, true).sign;
    return alone || ((exact ^ sign) > (rest ^ sign)) == greatest ? exact : rest;
}

#endif
