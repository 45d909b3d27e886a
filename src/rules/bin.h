/* Where a value is counted. A *slot* is a place in the result: 0 for below, 1..bins for the bins,
 * then above and NaN. Back ends count *keys*, which are cheap to find, and fold each key's count
 * into its slot afterwards. */
#ifndef GW_RULES_BIN_H
#define GW_RULES_BIN_H

#include "rules/element.h"

enum {
    GW_EXTRA_SLOTS = 3
};

/* For 8- and 16-bit types: the key is the value's bits, less those that never change the slot. */
typedef struct gw_by_bits {
    unsigned flip; /* the sign bit of a signed integer, so that keys follow the values' order */
    int shift, first, last;
    const int32_t *slots; /* of each key; NULL where key i is bin i */
} gw_by_bits;

/* For wider types: the key is the slot, which is the number of limits at or under the value.
 * Limit i is the least `real` that lies in slot i + 1 or later, so comparing with it is exact.
 *
 * With even bins, guess = (value - origin) * scale + offset, clamped to 0.5..bins + 1.5, is at most
 * `margin` under the value's position among the slots and never over it. Its whole part is the slot
 * unless adding `margin` changes that; then one limit decides. */
typedef struct gw_by_limits {
    gw_dtype real;      /* float32 or float64 */
    const void *limits; /* bins + 1, then a NaN that no value reaches */
    double high;        /* the last edge */
    bool may_round;     /* a 64-bit integer across a limit, unless it goes by gw_binned_value() */
    bool can_guess;
    bool is_whole; /* values and edges are integers, so half a unit up no guess is in doubt */
    double origin, scale, offset, margin;
} gw_by_limits;

/* For finding two ranks by radix selection: the bins are the next `bits` bits of the order keys
 * that start with a layer's first prefix, then the same for its second. */
typedef struct gw_by_digit {
    uint64_t *prefixes; /* two for each layer */
    int shift, bits;
    bool is_first; /* digit of the keys, so both prefixes are empty and `prefixes` is not read */
} gw_by_digit;

typedef enum gw_binning_kind {
    GW_BY_BITS,
    GW_BY_LIMITS,
    GW_BY_DIGIT
} gw_binning_kind;

typedef struct gw_binning {
    gw_binning_kind kind;
    int bins;
    int keys; /* how many there are; as a key, a value that is left out */
    gw_by_bits bits;
    gw_by_limits limits;
    gw_by_digit digit;
} gw_binning;

GW_INLINE int gw_bits_key(const gw_by_bits *by, unsigned bits) {
    int key = (int)((bits ^ by->flip) >> by->shift);
    key = key > by->first ? key : by->first;
    return (key < by->last ? key : by->last) - by->first;
}

GW_INLINE int gw_key_slot(const gw_binning *binning, int key) {
    if (binning->kind != GW_BY_BITS)
        return key;
    return binning->bits.slots ? binning->bits.slots[key] : key + 1;
}

/* A double that lies in the same slot as the element. A 64-bit integer is rounded down, which keeps
 * its side of every edge but the last, the only one that belongs to the bin under it. */
GW_INLINE double gw_binned_value(gw_element element, gw_dtype dtype, double high) {
    const double nearest = gw_element_to_double(element, dtype);
    if ((dtype != GW_INT64 && dtype != GW_UINT64) || fabs(nearest) < 0x1p53)
        return nearest;
    const bool is_signed = dtype == GW_INT64;
    if (nearest == (is_signed ? 0x1p63 : 0x1p64))
        return nextafter(nearest, 0.0) == high ? nearest : nextafter(nearest, 0.0);
    const uint64_t stored = is_signed ? (uint64_t)(int64_t)nearest : (uint64_t)nearest;
    const int64_t excess = (int64_t)(element.u64 - stored);
    const double under = excess < 0 ? nextafter(nearest, -0x1p65) : nearest;
    return excess != 0 && under == high ? 0x1p65 : under;
}

#endif
