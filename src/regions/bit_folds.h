/* The rules of binary morphology. A mask is one long string of bits, with zeros between its rows,
 * planes and so on, as far as the structure reaches. A neighbour is then a fixed number of bits
 * away, whatever the number of axes, and a step is a few ANDs of shifted copies of the string.
 *
 * Those zeros are the border, so a mask whose border is set is held as its complement. */
#ifndef GW_REGIONS_BIT_FOLDS_H
#define GW_REGIONS_BIT_FOLDS_H

#include "regions/mask.h"

enum {
    GW_FOLD_TAPS = 32,
    GW_FOLD_BITS = 2048 /* a fold starts and ends at a multiple of this */
};

/* Where a mask's rows lie in a string. Places count bits from the start of the plan's memory. */
typedef struct gw_bit_rows {
    gw_mask mask; /* without data, all its cells are set */
    bool flipped; /* the bits are the complement of the cells */
    int axes;     /* before the rows */
    int64_t size[GW_MAX_AXES], stride[GW_MAX_AXES];
    int64_t first; /* this and the strides are multiples of 64 */
} gw_bit_rows;

GW_INLINE int64_t gw_bit_row_start(const gw_bit_rows *rows, int64_t row) {
    int64_t start = rows->first;
    for (int axis = rows->axes - 1; axis > 0; axis--) {
        /* A 64-bit division takes a GPU several times as long. */
        const int64_t size = rows->size[axis];
        const int64_t rest = (row | size) >> 32 ? row / size : (uint32_t)row / (uint32_t)size;
        start += (row - rest * size) * rows->stride[axis];
        row = rest;
    }
    return start + row * rows->stride[0];
}

/* Bit to + i becomes the AND of bits tap + i, for i from `first` up to `end`. */
typedef struct gw_bit_fold {
    int64_t to, first, end;
    int taps;
    uint32_t negated; /* bit n stands for tap n */
    int64_t tap[GW_FOLD_TAPS];

    /* A step's last fold negates its result if asked, and then takes bit kept + i instead wherever
     * bit movable + i is 0. All three places are aligned as `first` is. */
    bool last, negates;
    int64_t kept, movable;
} gw_bit_fold;

/* The values of i among which a step changed bits; none if `first` is not below `end`. */
typedef struct gw_bit_range {
    int64_t first, end;
} gw_bit_range;

#endif
