/* A mask, and the rules for joining its runs. Both back ends pack each row into words, with cell x
 * in bit x, and find regions by union-find over runs of set bits. A set's root is its least run, so
 * counting roots numbers the regions in C order, whatever the order of the unions. */
#ifndef GW_REGIONS_MASK_H
#define GW_REGIONS_MASK_H

#include "base/stack.h"

/* Layers of (z, y, x) cells in C order, on the job's device. */
typedef struct gw_mask {
    const char *data;
    int bytes;            /* of a cell */
    uint64_t significant; /* the bits that make a cell non-zero: not a float's sign */
    int axes;             /* the last so many of (z, y, x) are worked along, or of more */
    int64_t size[3];
    int64_t rows; /* of all layers */
} gw_mask;

typedef struct gw_labelling {
    gw_mask mask;
    int connectivity;
    /* With 1, holes are filled: the runs are the background's, and those on the border join a run
     * that stands for the outside. */
    int output_bytes;
    void *output;
    /* Instead, the output holds seeds, and gains each run of the foreground that is joined to one.
     * The runs that hold a seed join the outside. */
    bool floods;
} gw_labelling;

GW_INLINE bool gw_fills_holes(const gw_labelling *work) {
    return work->output_bytes == 1 && !work->floods;
}

/* The output of a flood. */
GW_INLINE gw_mask gw_seeds_of(const gw_labelling *work) {
    gw_mask seeds = work->mask;
    seeds.data = (const char *)work->output;
    seeds.bytes = 1;
    seeds.significant = UINT8_MAX;
    return seeds;
}

GW_INLINE bool gw_row_is_on_border(const gw_mask *mask, int64_t z, int64_t y) {
    return (mask->axes > 1 && (y == 0 || y == mask->size[GW_Y] - 1)) ||
           (mask->axes > 2 && (z == 0 || z == mask->size[GW_Z] - 1));
}

enum {
    /* The rows before a row that may touch it. */
    GW_ROW_ABOVE,
    GW_ROW_BEHIND,
    GW_ROW_BEHIND_ABOVE,
    GW_ROW_BEHIND_BELOW,
    GW_EARLIER_ROWS
};

typedef struct gw_earlier_row {
    int64_t back;  /* in rows; 0 if it is no neighbour */
    bool diagonal; /* cells that differ in x are neighbours too */
} gw_earlier_row;

GW_INLINE gw_earlier_row gw_earlier_row_of(const gw_labelling *work, int64_t z, int64_t y,
                                           int which) {
    const int dz = which != GW_ROW_ABOVE;
    const int dy = which == GW_ROW_BEHIND ? 0 : which == GW_ROW_BEHIND_BELOW ? -1 : 1;
    const int differing = dz + (dy != 0);
    const int64_t height = work->mask.size[GW_Y];
    const bool touches = differing <= work->connectivity && z >= dz && y >= dy && y - dy < height;
    const gw_earlier_row row = {touches ? dz * height + dy : 0, differing < work->connectivity};
    return row;
}

/* Where the runs of two rows meet, once for each pair. `a_left` and `b_left` hold the cells at
 * x - 1. The first marks where an overlap starts; the second where a run of `a` starts just after
 * one of `b` ends. */
#define GW_OVERLAPS(a, a_left, b, b_left) ((a) & (b) & ~((a_left) & (b_left)))
#define GW_CORNERS(a, a_left, b, b_left) ((a) & ~(a_left) & (b_left) & ~(b))

#endif
