/* The rules of measuring. Each label has a record of 64-bit words, which start at 0 and change only
 * by integer sums and maxima, so the order of the cells cannot matter.
 *
 * Values are therefore summed in fixed point. The first sweep finds each label's extremes, which
 * set its scale; later ones sum its values, their squared deviations or their moments. */
#ifndef GW_REGIONS_TALLY_H
#define GW_REGIONS_TALLY_H

#include "gridwave/regions.h"
#include "rules/order.h"

typedef enum gw_sweep {
    GW_SWEEP_EXTENT,
    GW_SWEEP_SUM,
    GW_SWEEP_SPREAD,
    GW_SWEEP_MOMENT, /* along one axis */
    GW_SWEEP_PLACE,  /* finds the cells that hold the extremes */
    GW_NO_SWEEP
} gw_sweep;

/* A record holds its count of cells, then these for each placed axis, then those for the values. A
 * minimum is kept as the maximum of the complements. */
enum {
    GW_COORDINATE_SUM,
    GW_NOT_START,
    GW_STOP,
    GW_AXIS_WORDS
};

enum {
    GW_NOT_LEAST,
    GW_MOST,
    GW_HIGH_SUM,
    GW_LOW_SUM,
    GW_SUM_SCALE, /* the rest are doubles, which an earlier sweep has set */
    GW_LOW_SCALE,
    GW_CENTRE,
    GW_MASS,
    GW_VALUE_WORDS
};

/* The words before the records. The first two are for labels outside 1..count. */
enum {
    GW_NEGATED_LOWEST,
    GW_HIGHEST,
    GW_COMMON =
        8, /* the labels that have copies when not all do, each at its place modulo the next */
    GW_COMMON_LABELS = 64,
    GW_HEAD_WORDS = GW_COMMON + GW_COMMON_LABELS
};

enum {
    GW_OF_CELLS,
    GW_OF_CENTROID,
    GW_OF_BOX,
    GW_OF_SUM,
    GW_OF_MEAN,
    GW_OF_VARIANCE,
    GW_OF_MIN,
    GW_OF_MAX,
    GW_OF_MIN_AT,
    GW_OF_MAX_AT,
    GW_OF_CENTRE_OF_MASS,
    GW_MEASURES
};

/* All arrays are in C order on the job's device. */
typedef struct gw_tally {
    const void *labels; /* NULL for 1 everywhere */
    bool long_labels;   /* int64, not int32 */
    const char *values;
    gw_dtype value_dtype; /* GW_DTYPE_DEFAULT without values */
    int ndim;
    int placed_axes; /* all, or 0 if no wanted measure depends on places */
    int64_t shape[GW_MAX_AXES];
    int64_t planes, height, width; /* the same, with all axes but the last two as one */
    gw_rows rows;
    int64_t first, count;
    gw_sweep next;   /* after the one in hand */
    int moment_axis; /* of the sweep in hand, if it is one of moments; else -1 */
    int record_words;
    int copies;       /* of a record, so that threads seldom meet in one */
    bool only_common; /* other labels have just the first */
    uint64_t *words;
    void *results[GW_MEASURES]; /* int64 cells, box and places, else float64; NULL if not wanted */
} gw_tally;

/* Cells of one label in one plane, which a thread gathers before it touches the record. */
typedef struct gw_batch {
    int64_t label;
    uint64_t cells, x_sum, y_sum;
    int64_t left, right, top, bottom; /* all included */
    uint64_t value[2];                /* the two words that the sweep gathers */
    double scale, low_scale, centre;  /* the first two are the extremes in a sweep of places */
} gw_batch;

GW_INLINE uint64_t gw_words_merged(uint64_t a, uint64_t b, bool sums) {
    return sums ? a + b : b > a ? b : a;
}

GW_INLINE void gw_word_add(uint64_t *word, uint64_t amount, bool shared) {
#ifdef __CUDA_ARCH__
    (void)shared;
    atomicAdd((unsigned long long *)word, amount);
#else
    if (shared)
        __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
    else
        *word += amount;
#endif
}

GW_INLINE void gw_word_raise(uint64_t *word, uint64_t least, bool shared) {
#ifdef __CUDA_ARCH__
    (void)shared;
    atomicMax((unsigned long long *)word, least);
#else
    uint64_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    if (!shared)
        *word = seen < least ? least : seen;
    while (shared && seen < least &&
           !__atomic_compare_exchange_n(word, &seen, least, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED)) {
    }
#endif
}

GW_INLINE int64_t gw_label_at(const gw_tally *tally, int64_t cell) {
    return !tally->labels       ? 1
           : tally->long_labels ? ((const int64_t *)tally->labels)[cell]
                                : ((const int32_t *)tally->labels)[cell];
}

/* From here on a label is the number of its row, from 1. This gives 0 for one that is left out. */
GW_INLINE int64_t gw_row_of(const gw_tally *tally, int64_t label) {
    const uint64_t row = (uint64_t)label - (uint64_t)tally->first;
    return tally->rows == GW_ROWS_FROM_1     ? label
           : tally->rows == GW_ROWS_POSITIVE ? label > 0
           : row < (uint64_t)tally->count    ? (int64_t)row + 1
                                             : 0;
}

/* What a sweep wants to know of a cell's place: its number, or its coordinate along an axis. */
GW_INLINE int64_t gw_place_of(const gw_tally *tally, gw_sweep sweep, int64_t plane, int64_t y,
                              int64_t x) {
    const int axis = tally->moment_axis;
    if (sweep != GW_SWEEP_MOMENT)
        return (plane * tally->height + y) * tally->width + x;
    if (axis >= tally->ndim - 2)
        return axis == tally->ndim - 1 ? x : y;
    for (int later = tally->ndim - 3; later > axis; later--)
        plane /= tally->shape[later];
    return axis ? plane % tally->shape[axis] : plane;
}

/* The records in each copy but the first. */
GW_INLINE int64_t gw_copied_records(const gw_tally *tally) {
    return tally->only_common ? (int64_t)GW_COMMON_LABELS : tally->count;
}

GW_INLINE uint64_t *gw_common_word(const gw_tally *tally, int64_t label) {
    return tally->words + GW_COMMON + (uint64_t)label % GW_COMMON_LABELS;
}

GW_INLINE int gw_copies_of(const gw_tally *tally, int64_t label) {
    return !tally->only_common || *gw_common_word(tally, label) == (uint64_t)label ? tally->copies
                                                                                   : 1;
}

GW_INLINE uint64_t *gw_record(const gw_tally *tally, int copy, int64_t label) {
    const int64_t place = copy && tally->only_common ? label % GW_COMMON_LABELS : label - 1;
    const int64_t before = copy ? tally->count + (copy - 1) * gw_copied_records(tally) : 0;
    return tally->words + GW_HEAD_WORDS + (before + place) * tally->record_words;
}

GW_INLINE uint64_t *gw_value_words(const gw_tally *tally, int copy, int64_t label) {
    return gw_record(tally, copy, label) + 1 + GW_AXIS_WORDS * tally->placed_axes;
}

GW_INLINE double gw_word_double(uint64_t word) {
    return gw_element_of_bits(word, GW_FLOAT64).f64;
}

GW_INLINE uint64_t gw_double_word(double value) {
    return gw_element_from_double(value, GW_FLOAT64).u64;
}

GW_INLINE gw_batch gw_batch_begin(const gw_tally *tally, gw_sweep sweep, int64_t label) {
    gw_batch batch = {label, 0, 0, 0, INT64_MAX, 0, INT64_MAX, 0, {0, 0}, 0, 0, 0};
    if (sweep != GW_SWEEP_EXTENT && label > 0 && label <= tally->count) {
        const uint64_t *words = gw_value_words(tally, 0, label);
        batch.scale = gw_word_double(words[GW_SUM_SCALE]);
        batch.low_scale = gw_word_double(words[GW_LOW_SCALE]);
        batch.centre = gw_word_double(words[GW_CENTRE]);
    }
    return batch;
}

/* For the first sweep only. */
GW_INLINE void gw_batch_add_run(gw_batch *batch, int64_t y, int64_t x, int64_t cells) {
    batch->cells += cells;
    batch->x_sum += cells * x + cells * (cells - 1) / 2;
    batch->y_sum += cells * y;
    batch->left = gw_min(batch->left, x);
    batch->right = gw_max(batch->right, x + cells - 1);
    batch->top = gw_min(batch->top, y);
    batch->bottom = gw_max(batch->bottom, y);
}

/* The scales are powers of two, so fusing a product with a sum changes nothing here. */
GW_INLINE void gw_batch_add_value(gw_batch *batch, gw_sweep sweep, double value, int64_t place) {
    if (sweep == GW_SWEEP_EXTENT) {
        const uint64_t bits = gw_double_word(value), key = GW_ORDER_KEY(bits, 1ULL << 63, true);
        batch->value[0] = ~key > batch->value[0] ? ~key : batch->value[0];
        batch->value[1] = key > batch->value[1] ? key : batch->value[1];
    } else if (sweep == GW_SWEEP_PLACE) { /* a NaN is both extremes */
        const uint64_t key = ~(uint64_t)place;
        if ((value == batch->scale || value != value) && key > batch->value[0])
            batch->value[0] = key;
        if ((value == batch->low_scale || value != value) && key > batch->value[1])
            batch->value[1] = key;
    } else if (batch->scale != 0) {
        const double off = value - batch->centre;
        const double term = sweep == GW_SWEEP_SUM      ? value
                            : sweep == GW_SWEEP_SPREAD ? off * off
                                                       : value * (double)place;
        const double scaled = term * batch->scale;
        const int64_t high = (int64_t)scaled;
        batch->value[0] += (uint64_t)high;
        batch->value[1] += (uint64_t)(int64_t)((scaled - (double)high) * batch->low_scale);
    }
}

GW_INLINE void gw_axis_add(uint64_t *words, uint64_t sum, int64_t first, int64_t last,
                           bool shared) {
    gw_word_add(words + GW_COORDINATE_SUM, sum, shared);
    gw_word_raise(words + GW_NOT_START, ~(uint64_t)first, shared);
    gw_word_raise(words + GW_STOP, last + 1, shared);
}

GW_INLINE void gw_batch_add_place(const gw_tally *tally, const gw_batch *batch, int64_t plane,
                                  uint64_t *record, bool shared) {
    gw_word_add(record, batch->cells, shared);
    uint64_t *axes = record + 1;
    const int x = tally->placed_axes - 1, y = x - 1;
    if (x >= 0)
        gw_axis_add(axes + GW_AXIS_WORDS * x, batch->x_sum, batch->left, batch->right, shared);
    if (y >= 0)
        gw_axis_add(axes + GW_AXIS_WORDS * y, batch->y_sum, batch->top, batch->bottom, shared);
    for (int axis = y - 1; axis >= 0; axis--) {
        const int64_t at = axis ? plane % tally->shape[axis] : plane;
        plane = axis ? plane / tally->shape[axis] : 0;
        gw_axis_add(axes + GW_AXIS_WORDS * axis, batch->cells * at, at, at, shared);
    }
}

/* `shared` says that other threads use the same copy. */
GW_INLINE void gw_batch_end(const gw_tally *tally, gw_sweep sweep, const gw_batch *batch,
                            int64_t plane, int copy, bool shared) {
    const int64_t label = batch->label;
    if (label <= 0 || label > tally->count) {
        uint64_t *stray = tally->words + (label < 0 ? GW_NEGATED_LOWEST : GW_HIGHEST);
        const uint64_t size = label < 0 ? 0 - (uint64_t)label : (uint64_t)label;
#ifdef __CUDA_ARCH__
        if (*(volatile uint64_t *)stray >= size) /* or all threads would queue at one word */
            return;
#endif
        gw_word_raise(stray, size, true);
        return;
    }
    copy = copy < gw_copies_of(tally, label) ? copy : 0;
    uint64_t *words = gw_value_words(tally, copy, label);
    if (sweep == GW_SWEEP_EXTENT)
        gw_batch_add_place(tally, batch, plane, gw_record(tally, copy, label), shared);
    for (int i = 0; i < 2 && tally->value_dtype; i++) {
        if (sweep == GW_SWEEP_EXTENT)
            gw_word_raise(words + GW_NOT_LEAST + i, batch->value[i], shared);
        else if (sweep == GW_SWEEP_PLACE && batch->value[i] != 0)
            gw_word_raise(words + GW_HIGH_SUM + i, batch->value[i], shared);
        else if (batch->value[i] != 0)
            gw_word_add(words + GW_HIGH_SUM + i, batch->value[i], shared);
    }
}

#endif
