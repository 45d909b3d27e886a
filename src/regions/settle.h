/* The rules of what follows a sweep, for each label: storing its results, and preparing the next.
 */
#ifndef GW_REGIONS_SETTLE_H
#define GW_REGIONS_SETTLE_H

#include "regions/tally.h"

/* Merges the copies of a word of the first. */
GW_INLINE uint64_t gw_word_merge(const gw_tally *tally, int64_t label, const uint64_t *word,
                                 bool sums) {
    const int64_t place = word - gw_record(tally, 0, label);
    uint64_t merged = *word;
    for (int copy = gw_copies_of(tally, label) - 1; copy > 0; copy--) {
        const uint64_t part = gw_record(tally, copy, label)[place];
        merged = gw_words_merged(merged, part, sums);
    }
    return merged;
}

GW_INLINE void gw_result_store(const gw_tally *tally, int which, int64_t place, uint64_t bits) {
    if (tally->results[which])
        ((uint64_t *)tally->results[which])[place] = bits;
}

GW_INLINE void gw_result_store_real(const gw_tally *tally, int which, int64_t place, double value) {
    gw_result_store(tally, which, place, gw_double_word(value == value ? value : NAN));
}

GW_INLINE void gw_settle_place(const gw_tally *tally, int64_t label) {
    uint64_t *record = gw_record(tally, 0, label);
    const uint64_t cells = *record = gw_word_merge(tally, label, record, true);
    gw_result_store(tally, GW_OF_CELLS, label - 1, cells);
    for (int axis = 0; axis < tally->placed_axes; axis++) {
        uint64_t *words = record + 1 + GW_AXIS_WORDS * axis;
        const int64_t place = (label - 1) * tally->ndim + axis;
        const uint64_t sum = gw_word_merge(tally, label, words + GW_COORDINATE_SUM, true);
        const uint64_t start = ~gw_word_merge(tally, label, words + GW_NOT_START, false);
        gw_result_store_real(tally, GW_OF_CENTROID, place, (double)sum / (double)cells);
        gw_result_store(tally, GW_OF_BOX, 2 * place, cells ? start : 0);
        words[GW_STOP] = gw_word_merge(tally, label, words + GW_STOP, false);
        gw_result_store(tally, GW_OF_BOX, 2 * place + 1, words[GW_STOP]);
    }
}

/* Prepares to sum `cells` terms of at most `bound`. Each word takes as many bits of a term as
 * cannot overflow it: 52 for up to 1,023 cells, and 30 for 2^31. A scale of 0 sums nothing. */
GW_INLINE void gw_set_scales(uint64_t *words, uint64_t cells, double bound) {
    int cell_bits, exponent;
    const bool sums = bound > 0 && bound < INFINITY;
    (void)frexp((double)cells, &cell_bits);
    (void)frexp(sums ? bound : 1, &exponent);
    const int bits = (int)gw_min(62 - cell_bits, 52);
    words[GW_SUM_SCALE] = gw_double_word(sums ? ldexp(1.0, (int)gw_min(bits - exponent, 1023)) : 0);
    words[GW_LOW_SCALE] = gw_double_word(ldexp(1.0, bits));
}

/* The sweep's sum over `divisor`. */
GW_INLINE double gw_sum_over(const gw_tally *tally, int64_t label, double divisor) {
    const uint64_t *words = gw_value_words(tally, 0, label);
    const int64_t high = (int64_t)gw_word_merge(tally, label, words + GW_HIGH_SUM, true);
    const int64_t low = (int64_t)gw_word_merge(tally, label, words + GW_LOW_SUM, true);
    const double sum = (double)high + (double)low / gw_word_double(words[GW_LOW_SCALE]);
    return sum == 0 ? 0 : sum / divisor / gw_word_double(words[GW_SUM_SCALE]);
}

/* A label's values. Both extremes are NaN if it has none, or has a NaN. */
typedef struct gw_label_values {
    uint64_t cells;
    double least, most;
    bool finite;
} gw_label_values;

/* No value's squared deviation from the mean is greater. */
GW_INLINE double gw_spread_bound(const uint64_t *words, gw_label_values values) {
    const double centre = gw_word_double(words[GW_CENTRE]);
    const double reach = fmax(values.most - centre, centre - values.least);
    return reach * reach;
}

/* No value's moment is greater. */
GW_INLINE double gw_moment_bound(const gw_tally *tally, int64_t label, int axis,
                                 gw_label_values values) {
    const uint64_t stop = gw_record(tally, 0, label)[1 + GW_AXIS_WORDS * axis + GW_STOP];
    return fmax(-values.least, values.most) * (double)stop;
}

GW_INLINE void gw_store_sums(const gw_tally *tally, int64_t label, gw_label_values values) {
    uint64_t *words = gw_value_words(tally, 0, label);
    const double share = gw_sum_over(tally, label, (double)values.cells);
    const double mean =
        values.finite ? fmin(fmax(share, values.least), values.most) : values.least + values.most;
    const double sum = values.finite || values.cells == 0 ? gw_sum_over(tally, label, 1) : mean;
    gw_result_store_real(tally, GW_OF_SUM, label - 1, sum);
    gw_result_store_real(tally, GW_OF_MEAN, label - 1, mean);
    words[GW_CENTRE] = gw_double_word(mean);
    words[GW_MASS] = gw_double_word(sum);
}

GW_INLINE void gw_store_values(const gw_tally *tally, gw_sweep sweep, int64_t label,
                               gw_label_values values) {
    const uint64_t *words = gw_value_words(tally, 0, label);
    if (sweep == GW_SWEEP_EXTENT) {
        gw_result_store_real(tally, GW_OF_MIN, label - 1, values.least);
        gw_result_store_real(tally, GW_OF_MAX, label - 1, values.most);
    } else if (sweep == GW_SWEEP_SUM) {
        gw_store_sums(tally, label, values);
    } else if (sweep == GW_SWEEP_SPREAD) {
        const double bound = gw_spread_bound(words, values);
        gw_result_store_real(tally, GW_OF_VARIANCE, label - 1,
                             !values.finite     ? NAN
                             : bound < INFINITY ? gw_sum_over(tally, label, (double)values.cells)
                                                : bound);
    } else if (sweep == GW_SWEEP_MOMENT) {
        const int axis = tally->moment_axis;
        const bool summed = gw_moment_bound(tally, label, axis, values) < INFINITY;
        gw_result_store_real(tally, GW_OF_CENTRE_OF_MASS, (label - 1) * tally->ndim + axis,
                             summed ? gw_sum_over(tally, label, 1) / gw_word_double(words[GW_MASS])
                                    : NAN);
    } else {
        for (int i = 0; i < 2; i++)
            gw_result_store(tally, GW_OF_MIN_AT + i, label - 1,
                            ~gw_word_merge(tally, label, words + GW_HIGH_SUM + i, false));
    }
}

GW_INLINE void gw_prepare_next(const gw_tally *tally, gw_sweep sweep, int64_t label,
                               gw_label_values values) {
    uint64_t *words = gw_value_words(tally, 0, label);
    if (tally->next == GW_SWEEP_PLACE) {
        words[GW_SUM_SCALE] = gw_double_word(values.least);
        words[GW_LOW_SCALE] = gw_double_word(values.most);
    } else {
        gw_set_scales(words, values.cells,
                      !values.finite                ? 0
                      : tally->next == GW_SWEEP_SUM ? fmax(-values.least, values.most)
                      : tally->next == GW_SWEEP_SPREAD
                          ? gw_spread_bound(words, values)
                          : gw_moment_bound(tally, label, tally->moment_axis + 1, values));
    }
    for (int copy = gw_copies_of(tally, label) - 1; copy >= 0 && sweep != GW_SWEEP_EXTENT; copy--) {
        words = gw_value_words(tally, copy, label);
        words[GW_HIGH_SUM] = words[GW_LOW_SUM] = 0;
    }
}

GW_INLINE void gw_settle_values(const gw_tally *tally, gw_sweep sweep, int64_t label) {
    uint64_t *words = gw_value_words(tally, 0, label);
    for (int i = GW_NOT_LEAST; i <= GW_MOST && sweep == GW_SWEEP_EXTENT; i++)
        words[i] = gw_word_merge(tally, label, words + i, false);
    gw_label_values values = {*gw_record(tally, 0, label),
                              gw_order_element(~words[GW_NOT_LEAST], GW_FLOAT64).f64,
                              gw_order_element(words[GW_MOST], GW_FLOAT64).f64, false};
    if (values.cells == 0 || values.least != values.least || values.most != values.most)
        values.least = values.most = NAN;
    values.finite = values.least > -INFINITY && values.most < INFINITY;
    gw_store_values(tally, sweep, label, values);
    if (tally->next != GW_NO_SWEEP)
        gw_prepare_next(tally, sweep, label, values);
}

GW_INLINE void gw_settle(const gw_tally *tally, gw_sweep sweep, int64_t label) {
    if (sweep == GW_SWEEP_EXTENT)
        gw_settle_place(tally, label);
    if (tally->value_dtype)
        gw_settle_values(tally, sweep, label);
}

#endif
