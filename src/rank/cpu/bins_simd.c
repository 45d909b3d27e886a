/* Any rank of a box of bytes, at a cost that does not grow with its width or height. Each column
 * keeps a histogram, which a step along y changes by a cell, and the window's changes by a column
 * (Perreault and Hebert, "Median filtering in constant time", 2007).
 *
 * Here the histograms are cumulative, so a result is the number of bins that do not exceed the
 * rank, and nothing branches on the data. A column's bins are bytes, and the window's 16 bits. */
#include "rank/cpu/cpu.h"

#define GW_KEY_BITS 16
#include "cpu/simd_order.h"

enum {
    LANES = GW_KEY_LANES,
    VECTORS = GW_RANK_BINS / GW_VECTOR_BYTES /* of a column */
};

typedef uint8_t vbytes __attribute__((vector_size(GW_VECTOR_BYTES)));

typedef struct histogram {
    vbytes bins[VECTORS];
} histogram;

/* The order of the bins does not matter to a count, so these are the low and high bytes' bins. */
typedef struct wide_histogram {
    vkey low[VECTORS], high[VECTORS];
} wide_histogram;

GW_INLINE vbytes levels(int vector) {
    vbytes all;
    GW_UNROLL
    for (int i = 0; i < GW_VECTOR_BYTES; i++)
        all[i] = (uint8_t)(vector * GW_VECTOR_BYTES + i);
    return all;
}

/* A comparison that holds is -1. */
GW_INLINE void count_cell(histogram *column, uint8_t value, bool enters) {
    GW_UNROLL
    for (int i = 0; i < VECTORS; i++) {
        const vbytes reached = (vbytes)(levels(i) >= value);
        column->bins[i] = enters ? column->bins[i] - reached : column->bins[i] + reached;
    }
}

GW_INLINE void count_column(wide_histogram *window, const histogram *column, bool enters) {
    GW_UNROLL
    for (int i = 0; i < VECTORS; i++) {
        const vkey low = (vkey)column->bins[i] & UINT8_MAX, high = (vkey)column->bins[i] >> 8;
        window->low[i] = enters ? window->low[i] + low : window->low[i] - low;
        window->high[i] = enters ? window->high[i] + high : window->high[i] - high;
    }
}

GW_INLINE uint8_t value_of_rank(const wide_histogram *window, key rank) {
    const vkey bound = (vkey){0} + (key)(rank + 1);
    vkey below = {0};
    key sum = 0;
    GW_UNROLL
    for (int i = 0; i < VECTORS; i++)
        below =
            vkey_count_less(vkey_count_less(below, window->low[i], bound), window->high[i], bound);
    for (int i = 0; i < LANES; i++)
        sum += below[i];
    return (uint8_t)sum;
}

/* Counts a row of each of the window's planes, in place of the one that is `leaving`, if any. */
static void count_row(const gw_rank_pass *pass, const uint8_t *row, const uint8_t *leaving,
                      int64_t width, histogram *restrict columns) {
    const int64_t plane = pass->tile.rows * pass->tile.pitch, end = pass->window.size[GW_Z] * plane;
    for (int64_t x = 0; x < width; x++) {
        histogram column = columns[x];
        for (int64_t at = x; at < end; at += plane) {
            count_cell(&column, row[at], true);
            if (leaving)
                count_cell(&column, leaving[at], false);
        }
        columns[x] = column;
    }
}

static void rank_row(const histogram *columns, int64_t side, key rank, int64_t count,
                     uint8_t *restrict result) {
    wide_histogram window = {0};
    for (int64_t x = 0; x < side - 1; x++)
        count_column(&window, &columns[x], true);
    for (int64_t x = 0; x < count; x++) {
        count_column(&window, &columns[x + side - 1], true);
        result[x] = value_of_rank(&window, rank);
        count_column(&window, &columns[x], false);
    }
}

static void bin(const gw_rank_pass *pass, const int64_t size[3], const void *tile, void *result,
                void *scratch) {
    const int64_t *side = pass->window.size, pitch = pass->tile.pitch;
    const int64_t width = size[GW_X] + side[GW_X] - 1;
    for (int64_t z = 0; z < size[GW_Z]; z++) {
        const int64_t plane = z * pass->tile.rows * pitch;
        const uint8_t *row = (const uint8_t *)tile + plane;
        memset(scratch, 0, width * sizeof(histogram));
        for (int64_t y = 1 - side[GW_Y]; y < size[GW_Y]; y++, row += pitch) {
            count_row(pass, row, y > 0 ? row - side[GW_Y] * pitch : NULL, width, scratch);
            if (y >= 0)
                rank_row(scratch, side[GW_X], (key)pass->rank, size[GW_X],
                         (uint8_t *)result + plane + y * pitch);
        }
    }
}

const gw_rank_binner GW_SIMD_NAME(gw_rank_binning) = {bin};
