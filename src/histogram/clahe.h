/* What CLAHE (Zuiderveld, Graphics Gems IV, 474, 1994) asks of a device, and the rules that both
 * devices follow. */
#ifndef GW_HISTOGRAM_CLAHE_H
#define GW_HISTOGRAM_CLAHE_H

#include "base/stack.h"
#include "cpu/isa.h"
#include "runtime/job.h"

/* A group of layers, on the job's device. Tiles are numbered in C order, through all layers. */
typedef struct gw_clahe_work {
    gw_stack input, mask, output; /* mask.data may be NULL */
    int64_t tiles[3], tile[3];    /* how many, and their size; they may pass a layer's end */
    int64_t layer_tiles;
    int bins;
    double clip, white;
    /* Bins run from low to high: these, or if `ranges` is given each layer's extremes. */
    double low, high;
    uint64_t *ranges; /* by gw_range_key(): each layer's greatest -value, and greatest value */
    uint64_t *counts; /* (tiles, bins) */
    void *curves;     /* (tiles, bins), in the input's type of arithmetic */
} gw_clahe_work;

/* The ranges and counts start as zeros. */
typedef struct gw_clahe_backend {
    gw_status (*measure)(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch);
    gw_status (*count)(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch);
    gw_status (*fit)(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch);
    gw_status (*map)(gw_job *job, const gw_clahe_work *work, gw_buffer *scratch);
} gw_clahe_backend;

GW_BEGIN_C
GW_REAL_DECLARE(gw_clahe_backend, gw_clahe_cpu);
extern const gw_clahe_backend gw_clahe_cuda;
GW_END_C

/* ---- Bins ---- */

/* Sorts as finite values do, and is never 0. */
GW_INLINE uint64_t gw_range_key(double value) {
    gw_element bits;
    bits.f64 = value;
    return bits.u64 >> 63 ? ~bits.u64 : bits.u64 | (uint64_t)1 << 63;
}

GW_INLINE double gw_range_value(uint64_t key) {
    gw_element bits;
    bits.u64 = key == 0 ? 0 : key >> 63 ? key ^ (uint64_t)1 << 63 : ~key;
    return bits.f64;
}

/* A value lies (value * scale - low) * bins / span bins up. The scale is a power of two that keeps
 * all of this finite, and the division makes it exact for 16-bit values in 256 bins. */
typedef struct gw_clahe_bins {
    double scale, low, span;
} gw_clahe_bins;

GW_INLINE gw_clahe_bins gw_clahe_bins_of(const gw_clahe_work *work, int64_t layer) {
    const double low = work->ranges ? -gw_range_value(work->ranges[2 * layer]) : work->low;
    const double high = work->ranges ? gw_range_value(work->ranges[2 * layer + 1]) : work->high;
    const double half = high / 2 - low / 2;
    const double scale = half > 0x1p64 ? 0x1p-64 : 1;
    const gw_clahe_bins bins = {scale, low * scale, high > low ? high * scale - low * scale : 1};
    return bins;
}

/* ---- Curves ---- */

/* The most that a bin keeps of a tile's `cells` values. */
GW_INLINE int64_t gw_clahe_limit(const gw_clahe_work *work, int64_t cells) {
    const double limit = work->clip * (double)cells / work->bins;
    return limit < (double)cells ? gw_max((int64_t)limit, 1) : cells;
}

/* The curve at a bin, given what the bins up to it kept. Of the `excess`, all bins get the same,
 * and evenly spaced ones from the first get one more. */
GW_INLINE double gw_clahe_level(const gw_clahe_work *work, int64_t cells, int64_t excess, int bin,
                                int64_t kept) {
    if (cells == 0)
        return (bin + 1.0) / work->bins * work->white;
    const int64_t each = excess / work->bins;
    const int rest = (int)(excess - each * work->bins);
    const int64_t more = rest ? gw_min(bin / (work->bins / rest) + 1, rest) : 0;
    return (double)(kept + each * (bin + 1) + more) / (double)cells * work->white;
}

/* ---- Interpolation ---- */

/* The tiles either side of a cell along an axis, and the share of the second. */
typedef struct gw_between {
    int64_t first, second;
    double share;
    int64_t end; /* the first cell that lies between other tiles */
} gw_between;

GW_INLINE gw_between gw_clahe_between(const gw_clahe_work *work, int axis, int64_t cell) {
    const int64_t size = work->tile[axis], next = (cell + size / 2) / size;
    const gw_between between = {gw_max(next - 1, 0), gw_min(next, work->tiles[axis] - 1),
                                (double)(2 * cell + size - 2 * next * size) / (double)(2 * size),
                                (next + 1) * size - size / 2};
    return between;
}

#endif
