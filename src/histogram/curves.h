/* The contrast curves of a group of layers, and the rules for fitting them that both devices
 * follow. */
#ifndef GW_HISTOGRAM_CURVES_H
#define GW_HISTOGRAM_CURVES_H

#include "gridwave/histogram.h"
#include "rules/bin.h"
#include "rules/order.h"

/* A curve is fitted either to a layer's counts or to its sorted order keys. Equalizing then reads
 * the shares that have replaced the counts, or searches the keys; the other curves are ramps. */
typedef struct gw_curves {
    gw_contrast_kind kind;
    gw_dtype dtype;
    int64_t layers, entries; /* counts or keys of a layer */
    gw_element *counts;      /* int64, which fitting turns into float64 */
    const void *sorted;      /* NULL where there are counts */
    int64_t *valid;          /* each layer's keys that count; masked values and NaNs follow them */
    double *ends;            /* of each layer's ramp: the two values that become 0 and 1 */
    double lowest;           /* the value of count 0, or of key 0 */
    double white;
    double q[2];       /* stretch: the percentiles, */
    gw_by_digit digit; /* and which bits of their order keys the counts are of */
} gw_curves;

GW_INLINE int gw_sort_key_bytes(gw_dtype dtype) {
    return gw_element_size(dtype) == 8 ? 8 : 4;
}

/* The low bits that order the keys. One above a narrow type's own marks those that do not count. */
GW_INLINE int gw_sort_key_bits(gw_dtype dtype) {
    return 8 * gw_element_size(dtype) + (gw_element_size(dtype) < 4);
}

/* ---- Ramps ---- */

typedef struct gw_ramp {
    double low, high;
    double scale, span; /* high - low is span / scale, which keeps both finite */
} gw_ramp;

GW_INLINE gw_ramp gw_ramp_of(const gw_curves *curves, int64_t layer) {
    const double low = curves->ends[2 * layer], high = curves->ends[2 * layer + 1];
    const double scale = isinf(high - low) ? 0.5 : 1;
    const gw_ramp ramp = {low, high, scale, scale * high - scale * low};
    return ramp;
}

/* NaN if the value or the ends are. */
GW_INLINE double gw_ramp_share(gw_ramp ramp, double value) {
    return value <= ramp.low    ? 0
           : value >= ramp.high ? 1
                                : (ramp.scale * value - ramp.scale * ramp.low) / ramp.span;
}

/* ---- Percentiles, by radix selection ---- */

/* Appends to a layer's two prefixes the digits in which its ranks lie, given cumulative counts.
 * Between digits, `ends` holds the ranks among the keys then counted, from 1; 0 if there are none.
 */
GW_INLINE void gw_select_digits(const gw_curves *curves, int64_t layer) {
    const gw_by_digit by = curves->digit;
    const gw_element *sums = curves->counts + layer * curves->entries;
    const double total = sums[curves->entries - 1].f64;
    uint64_t *prefixes = by.prefixes + 2 * layer;
    double *ends = curves->ends + 2 * layer, in_first_bin = 0;
    for (int i = 0; i < 2; i++) {
        const double rank =
            by.is_first ? fmin(total, fmax(1.0, ceil(total * (curves->q[i] / 100)))) : ends[i];
        int64_t bin = 0;
        for (int64_t left = curves->entries - 1; left > 0; left /= 2)
            bin += sums[bin + (left - 1) / 2].f64 < rank ? left - left / 2 : 0;
        const double before = bin > 0 ? sums[bin - 1].f64 : 0;
        prefixes[i] = (by.is_first ? 0 : prefixes[i] << by.bits) | (bin & ((1 << by.bits) - 1));
        ends[i] = rank - before + (prefixes[i] != prefixes[0] ? in_first_bin : 0);
        in_first_bin = sums[bin].f64 - before;
        if (by.shift == 0) {
            const gw_element found = gw_order_element(prefixes[i], curves->dtype);
            ends[i] = rank > 0 ? gw_element_to_double(found, curves->dtype) : NAN;
        }
    }
}

/* ---- Otsu's threshold (IEEE Trans. Syst. Man Cybern. 9, 62, 1979) ---- */

/* How many values a class has, and the sum of their positions. */
typedef struct gw_class {
    double count, moment;
} gw_class;

GW_INLINE gw_class gw_class_add(gw_class to, double count, double position) {
    const gw_class sum = {to.count + count, to.moment + count * position};
    return sum;
}

/* The variance between the dark class and the rest, times the square of all the values' count. */
GW_INLINE double gw_between_class_variance(gw_class dark, gw_class all) {
    if (dark.count == all.count)
        return 0;
    const double gap =
        (all.moment - dark.moment) / (all.count - dark.count) - dark.moment / dark.count;
    return dark.count * (all.count - dark.count) * (gap * gap);
}

/* Entry i of a layer of 8- or 16-bit integers. Positions are whole, so their sums are exact in any
 * order. */
typedef struct gw_level {
    double count, position;
    bool can_split; /* it has values, and no later entry has the same one */
} gw_level;

GW_INLINE gw_level gw_level_at(const gw_curves *curves, int64_t layer, int64_t i) {
    if (!curves->sorted) {
        const int64_t count = curves->counts[layer * curves->entries + i].i64;
        const gw_level level = {(double)count, (double)i, count > 0};
        return level;
    }
    const uint32_t *key = (const uint32_t *)curves->sorted + layer * curves->entries + i;
    const int64_t after = curves->valid[layer] - 1 - i;
    const gw_level level = {after >= 0 ? 1.0 : 0.0, (double)key[0],
                            after == 0 || (after > 0 && key[1] != key[0])};
    return level;
}

#endif
