/* Small medians by sorting networks, marching down a tile. C and CUDA share this code.
 *
 * Each row of the window is sorted once, and each two rows are merged once. Two outputs, one above
 * the other, share all rows but one each. Of the shared values only the middle few can be either
 * median, and the compiler drops the comparisons that lead to the others. The ideas are those of
 * Adams, "Fast median filters using separable sorting networks" (2021).
 *
 * The includer defines GW_NETWORK, which starts a function; the type `lanes`, of several keys; and
 * lanes_min() and lanes_max(). */
#ifndef GW_RANK_NETWORK_H
#define GW_RANK_NETWORK_H

#include "rank/comparators.h"

enum {
    GW_LONGEST_ROW = 9, /* a row of a 3 x 3 x 3 window takes in its three planes */
    GW_MOST_PAIRS = 3
};

#define GW_EXCHANGE(i, j)                                                                          \
    {                                                                                              \
        const lanes lesser = lanes_min(v[i], v[j]);                                                \
        v[j] = lanes_max(v[i], v[j]);                                                              \
        v[i] = lesser;                                                                             \
    }

GW_NETWORK void gw_network_copy(lanes *to, const lanes *from, int count) {
    GW_UNROLL
    for (int i = 0; i < count; i++)
        to[i] = from[i];
}

GW_NETWORK void gw_network_sort(lanes *v, int count) {
    if (count == 3) {
        GW_SORT_3(GW_EXCHANGE)
    } else if (count == 5) {
        GW_SORT_5(GW_EXCHANGE)
    } else if (count == 7) {
        GW_SORT_7(GW_EXCHANGE)
    } else {
        GW_SORT_9(GW_EXCHANGE)
    }
}

GW_NETWORK void gw_network_merge_rows(lanes *v, const lanes *a, const lanes *b, int count) {
    gw_network_copy(v, a, count);
    gw_network_copy(v + count, b, count);
    if (count == 3) {
        GW_MERGE_3_3(GW_EXCHANGE)
    } else if (count == 5) {
        GW_MERGE_5_5(GW_EXCHANGE)
    } else if (count == 7) {
        GW_MERGE_7_7(GW_EXCHANGE)
    } else {
        GW_MERGE_9_9(GW_EXCHANGE)
    }
}

/* The `count` + 1 middle values of side / 2 merged pairs of rows, which lie 2 * count apart. */
GW_NETWORK void gw_network_middle(lanes *middle, const lanes *pairs, int side, int count) {
    lanes v[39];
    gw_network_copy(v, pairs, (side == 3 ? 2 : 4) * count);
    if (side == 3) {
        gw_network_copy(middle, v + count / 2, count + 1);
    } else if (side == 5) {
        GW_MERGE_10_10(GW_EXCHANGE)
        gw_network_copy(middle, v + 7, 6);
    } else {
        GW_MERGE_14_14(GW_EXCHANGE)
        gw_network_copy(v, v + 3, 22); /* three at each end of 28 cannot be the median of 49 */
        gw_network_copy(v + 22, pairs + 28, 14);
        GW_MERGE_22_14(GW_EXCHANGE)
        gw_network_copy(middle, v + 14, 8);
    }
}

/* The median of `count` + 1 sorted values and `count` more. */
GW_NETWORK lanes gw_network_pick(const lanes *middle, const lanes *row, int count) {
    lanes median = middle[count];
    GW_UNROLL
    for (int i = 0; i < count; i++)
        median = lanes_min(median, lanes_max(middle[i], row[count - 1 - i]));
    return median;
}

/* Declares and runs a march over `rows` outputs, rounded up to even. READ(y, i) is value i of the
 * window's row y, and WRITE(y, value) takes an output, the lower of two first. `side` and `count`
 * are constants. */
#define GW_NETWORK_MARCH(side, count, rows, READ, WRITE)                                           \
    do {                                                                                           \
        lanes pairs[GW_MOST_PAIRS * 2 * GW_LONGEST_ROW], middle[GW_LONGEST_ROW + 1];               \
        lanes evens[(GW_MOST_PAIRS + 1) * GW_LONGEST_ROW], odd[GW_LONGEST_ROW];                    \
        const int last = (side) / 2;                                                               \
        GW_NETWORK_ROW(evens, 0, count, READ);                                                     \
        GW_NETWORK_ROW(odd, 1, count, READ);                                                       \
        GW_UNROLL                                                                                  \
        for (int pair = 1; pair < last; pair++) {                                                  \
            GW_NETWORK_PAIR(pair, 2 * pair, count, READ);                                          \
        }                                                                                          \
        for (int top = 0; top < (rows); top += 2) {                                                \
            GW_NETWORK_PAIR(last, top + 2 * last, count, READ);                                    \
            gw_network_middle(middle, pairs, side, count);                                         \
            WRITE(top + 1, gw_network_pick(middle, odd, count));                                   \
            WRITE(top, gw_network_pick(middle, evens, count));                                     \
            gw_network_copy(pairs, pairs + 2 * (count), (last - 1) * 2 * (count));                 \
            gw_network_copy(evens, evens + (count), last * (count));                               \
        }                                                                                          \
    } while (0)

#define GW_NETWORK_ROW(row, y, count, READ)                                                        \
    GW_UNROLL                                                                                      \
    for (int i = 0; i < (count); i++)                                                              \
        (row)[i] = READ(y, i);                                                                     \
    gw_network_sort(row, count)

/* Merges the even row y with the odd one above it, and reads the one below. */
#define GW_NETWORK_PAIR(nth, y, count, READ)                                                       \
    GW_NETWORK_ROW(evens + (nth) * (count), y, count, READ);                                       \
    gw_network_merge_rows(pairs + ((nth)-1) * 2 * (count), odd, evens + (nth) * (count), count);   \
    GW_NETWORK_ROW(odd, (y) + 1, count, READ)

#endif
