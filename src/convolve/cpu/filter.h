/* The multiply-add loops of the direct and separable methods, on plain tiles. */
#ifndef GW_CONVOLVE_CPU_FILTER_H
#define GW_CONVOLVE_CPU_FILTER_H

#include "cpu/simd.h"
#include "cpu/tile.h"

#define gw_filter_plane GW_REAL_NAME(gw_filter_plane)
#define gw_filter_passes GW_REAL_NAME(gw_filter_passes)
#define gw_filter_across GW_REAL_NAME(gw_filter_across)
#define gw_filter_odd GW_REAL_NAME(gw_filter_odd)

enum {
    /* The block of outputs held in registers: half of them, leaving room for a column of taps. */
    BLOCK_ROWS = 8,
    BLOCK_VECTORS = GW_VECTOR_REGISTERS / 16,
    BLOCK_COLUMNS = BLOCK_VECTORS * GW_LANES,
    BLOCKS_PER_FETCH = 4
};

typedef struct gw_filter {
    const real *taps;
    int64_t height, width;
    bool odd; /* for one row or column of taps, without `add`: as gw_filter_odd() does */
} gw_filter;

/* Rows of sums, and the inputs they start from. Both have the same pitch. */
typedef struct gw_band {
    int64_t rows;    /* up to BLOCK_ROWS */
    int64_t columns; /* a multiple of BLOCK_COLUMNS */
    int64_t pitch;
    gw_prefetch *fetch; /* takes a part beside every BLOCKS_PER_FETCH blocks */
} gw_band;

/* out[y][x] = the sum of taps[j][i] * in[y + j][x + i], on top of what is there with `add`. */
void gw_filter_plane(const gw_filter *filter, const gw_band *band, const real *in, real *out,
                     bool add);

/* The times that gw_filter_plane() visits each block. */
int64_t gw_filter_passes(int64_t height, int64_t width);

/* Planes in a circular buffer. */
typedef struct gw_ring {
    const real *cells;
    int64_t planes, plane_pitch;
} gw_ring;

/* out[y][x] = the sum of taps[j] * plane (first + j) of the ring, at [y][x]. */
void gw_filter_across(const real *taps, int64_t count, bool odd, gw_ring ring, int64_t first,
                      const gw_band *band, real *out);

/* The same for one row of cells, a multiple of BLOCK_COLUMNS, and taps that change sign about their
 * middle. Mirrored cells are subtracted first, so a flat region gives exactly 0. */
void gw_filter_odd(const real *taps, int64_t count, gw_ring ring, int64_t first, int64_t columns,
                   real *out);

#endif
