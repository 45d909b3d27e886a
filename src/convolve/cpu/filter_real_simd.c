/* A block of 8 rows of sums stays in registers while a strip of the kernel, a few taps high, slides
 * along x. Each input vector then feeds one multiply-add for every tap of the strip's column, so
 * the multipliers bound the speed, not the unaligned loads. */
#include "convolve/cpu/filter.h"

#include "gridwave/support.h"

/* Otherwise GCC repeats an unaligned load in every multiply-add that uses it. */
#ifdef __x86_64__
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

enum {
    STRIP_HEIGHT = GW_VECTOR_REGISTERS == 32 ? 7 : 4, /* taps that fit beside the block */
    /* Sums start afresh for each stretch of a strip, which bounds their rounding error. */
    STRIP_WIDTH = 96,
    ROW_VECTORS = 8 /* independent sums that keep two multipliers of latency 4 busy */
};

typedef struct strip {
    const real *taps;
    int64_t tap_pitch, height, width;
    bool add;
} strip;

GW_INLINE void filter_block(int height, int rows, int vectors, const strip *part, const real *in,
                            real *out, int64_t pitch) {
    vreal sums[BLOCK_ROWS * BLOCK_VECTORS];
    GW_UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vsplat(0);
    for (int64_t i = 0; i < part->width; i++) {
        vreal taps[STRIP_HEIGHT];
        GW_UNROLL for (int j = 0; j < height; j++) taps[j] =
            vsplat(part->taps[j * part->tap_pitch + i]);
        const real *row = in + i;
        GW_UNROLL for (int y = 0; y < rows + height - 1; y++, row += pitch) {
            GW_UNROLL for (int v = 0; v < vectors; v++) {
                vreal cells = vload(row + v * GW_LANES);
                if (height > 1)
                    KEEP_IN_REGISTER(cells);
                GW_UNROLL for (int j = 0; j < height; j++) {
                    if (y - j >= 0 && y - j < rows)
                        sums[(y - j) * vectors + v] += taps[j] * cells;
                }
            }
        }
    }
    if (part->add) {
        GW_UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] +=
            vload(out + i / vectors * pitch + i % vectors * GW_LANES);
    }
    GW_UNROLL for (int i = 0; i < rows * vectors; i++)
        vstore(out + i / vectors * pitch + i % vectors * GW_LANES, sums[i]);
}

GW_INLINE void filter_blocks(int height, strip part, const gw_band *band, const real *in,
                             real *out) {
    const int64_t columns = band->columns, pitch = band->pitch;
    for (int64_t x = 0; x < columns; x += BLOCK_COLUMNS) {
        if (x % (BLOCKS_PER_FETCH * BLOCK_COLUMNS) == 0)
            gw_prefetch_part(band->fetch);
        filter_block(height, BLOCK_ROWS, BLOCK_VECTORS, &part, in + x, out + x, pitch);
    }
}

static void filter_full_band(strip part, const gw_band *band, const real *in, real *out) {
    switch (part.height) {
    case 1: filter_blocks(1, part, band, in, out); break;
    case 2: filter_blocks(2, part, band, in, out); break;
    case 3: filter_blocks(3, part, band, in, out); break;
#if GW_VECTOR_REGISTERS == 32
    case 4: filter_blocks(4, part, band, in, out); break;
    case 5: filter_blocks(5, part, band, in, out); break;
    case 6: filter_blocks(6, part, band, in, out); break;
#endif
    default: filter_blocks(STRIP_HEIGHT, part, band, in, out);
    }
}

/* One row of sums, in the order of filter_block(): equal windows give equal bits in any band. */
GW_INLINE void row_block(int vectors, const strip *part, const real *in, real *out, int64_t pitch) {
    vreal sums[ROW_VECTORS];
    GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vsplat(0);
    for (int64_t i = 0; i < part->width; i++) {
        for (int64_t j = 0; j < part->height; j++) {
            GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] +=
                part->taps[j * part->tap_pitch + i] * vload(in + j * pitch + i + v * GW_LANES);
        }
    }
    GW_UNROLL for (int v = 0; v < vectors; v++)
        vstore(out + v * GW_LANES, part->add ? sums[v] + vload(out + v * GW_LANES) : sums[v]);
}

static void filter_row(strip part, const gw_band *band, const real *in, real *out) {
    int64_t x = 0;
    for (; x + ROW_VECTORS * GW_LANES <= band->columns; x += ROW_VECTORS * GW_LANES)
        row_block(ROW_VECTORS, &part, in + x, out + x, band->pitch);
    for (; x < band->columns; x += BLOCK_COLUMNS)
        row_block(BLOCK_VECTORS, &part, in + x, out + x, band->pitch);
}

/* From the ends inwards, where the taps are usually largest. The middle one passes on a NaN. */
GW_INLINE void odd_block(int vectors, const real *taps, int64_t count, gw_ring ring, int64_t first,
                         int64_t last, int64_t x, real *out) {
    vreal sums[ROW_VECTORS];
    GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vsplat(0);
    for (int64_t j = 0; j <= count / 2; j++) {
        const real *early = ring.cells + first * ring.plane_pitch + x;
        const real *late = ring.cells + last * ring.plane_pitch + x;
        GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] +=
            taps[j] * (vload(early + v * GW_LANES) - vload(late + v * GW_LANES));
        first = first + 1 < ring.planes ? first + 1 : 0;
        last = (last > 0 ? last : ring.planes) - 1;
    }
    GW_UNROLL for (int v = 0; v < vectors; v++) vstore(out + x + v * GW_LANES, sums[v]);
}

void gw_filter_odd(const real *taps, int64_t count, gw_ring ring, int64_t first, int64_t columns,
                   real *out) {
    const int64_t last = (first + count - 1) % ring.planes;
    int64_t x = 0;
    first %= ring.planes;
    for (; x + ROW_VECTORS * GW_LANES <= columns; x += ROW_VECTORS * GW_LANES)
        odd_block(ROW_VECTORS, taps, count, ring, first, last, x, out);
    for (; x < columns; x += BLOCK_COLUMNS)
        odd_block(BLOCK_VECTORS, taps, count, ring, first, last, x, out);
}

int64_t gw_filter_passes(int64_t height, int64_t width) {
    return gw_divide_up(height, STRIP_HEIGHT) * gw_divide_up(width, STRIP_WIDTH);
}

void gw_filter_plane(const gw_filter *filter, const gw_band *band, const real *in, real *out,
                     bool add) {
    if (filter->odd) {
        const gw_ring lines = {in, filter->height * filter->width,
                               filter->width > 1 ? 1 : band->pitch};
        gw_filter_across(filter->taps, lines.planes, true, lines, 0, band, out);
        return;
    }
    const bool full = band->rows == BLOCK_ROWS;
    int64_t strips = gw_divide_up(filter->height, STRIP_HEIGHT);
    strip part = {.tap_pitch = filter->width, .add = add};
    for (int64_t j = 0; strips > 0; j += part.height, strips--) {
        part.height = strips == 1 ? filter->height - j : gw_divide_up(filter->height - j, strips);
        for (int64_t i = 0; i < filter->width; i += STRIP_WIDTH, part.add = true) {
            const real *corner = in + j * band->pitch + i;
            part.taps = filter->taps + j * filter->width + i;
            part.width = gw_min(STRIP_WIDTH, filter->width - i);
            if (full)
                filter_full_band(part, band, corner, out);
            for (int64_t y = 0; y < band->rows && !full; y++)
                filter_row(part, band, corner + y * band->pitch, out + y * band->pitch);
        }
    }
}

GW_INLINE void across_block(int vectors, const real *taps, int64_t count, gw_ring ring,
                            int64_t plane, int64_t x, real *out) {
    vreal sums[ROW_VECTORS];
    GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vsplat(0);
    for (int64_t j = 0; j < count; j++, plane = plane + 1 < ring.planes ? plane + 1 : 0) {
        GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] +=
            taps[j] * vload(ring.cells + plane * ring.plane_pitch + x + v * GW_LANES);
    }
    GW_UNROLL for (int v = 0; v < vectors; v++) vstore(out + x + v * GW_LANES, sums[v]);
}

void gw_filter_across(const real *taps, int64_t count, bool odd, gw_ring ring, int64_t first,
                      const gw_band *band, real *out) {
    const int64_t plane = first % ring.planes;
    for (int64_t y = 0; y < band->rows; y++, ring.cells += band->pitch, out += band->pitch) {
        if (odd) {
            gw_filter_odd(taps, count, ring, plane, band->columns, out);
            continue;
        }
        int64_t x = 0;
        for (; x + ROW_VECTORS * GW_LANES <= band->columns; x += ROW_VECTORS * GW_LANES)
            across_block(ROW_VECTORS, taps, count, ring, plane, x, out);
        for (; x < band->columns; x += BLOCK_COLUMNS)
            across_block(BLOCK_VECTORS, taps, count, ring, plane, x, out);
    }
}
