/* The input that a tile of output reads, for the CPU back end: a box, or scattered taps. */
#ifndef GW_SAMPLE_CPU_BOXES_H
#define GW_SAMPLE_CPU_BOXES_H

#include "cpu/partition.h"
#include "sample/backend.h"

enum {
    GW_BOX_CELLS = 1 << 16, /* of one layer; a box stays in the L2 cache */
    GW_BOXES_BYTES =
        3 << 19, /* of all layers; a thread's scratch stays within gw_job_tile_room() */
    GW_MOST_TAPS = GW_WIDEST_FILTER * GW_WIDEST_FILTER * GW_WIDEST_FILTER
};

typedef struct gw_sample_tile {
    gw_box made;                 /* the output cells */
    int64_t output_layer, layer; /* the first in the output, and in the input or GW_OUTSIDE */
    const gw_matrix *matrix;
    enum {
        GW_TILE_BOXED,
        GW_TILE_SCATTERED,
        GW_TILE_BLANK
    } kind;
    gw_box box;
    bool meets_limit; /* some position may lie beyond the outermost centres, under a limit */
    bool pixels;      /* the box is copied as it lies, with its colours interleaved */
} gw_sample_tile;

/* Sets the tile's kind, and the fields after that. `picking` says that the layer varies between
 * points. */
void gw_sample_find_box(const gw_sampling *work, bool picking, gw_sample_tile *at);

/* For a tile with `pixels`. */
void gw_sample_copy_pixels(const gw_stack *input, const gw_sample_tile *at, char *to);

/* Copies the taps of each point in C order and in the input's type. A point's first tap lies
 * offsets[i] bytes from `base`. */
void gw_sample_gather_taps(const gw_sampling *work, const char *base, const int64_t *offsets,
                           int count, char *to);

#endif
