/* The seam between the rank filters' front end and their back ends. Every filter is a series of
 * passes, each of which takes either a minimum or one rank of a window. */
#ifndef GW_RANK_BACKEND_H
#define GW_RANK_BACKEND_H

#include "rank/keys.h"
#include "rank/window.h"
#include "runtime/job.h"

enum {
    GW_MOST_FOLDS = 20,
    GW_MOST_FOLD_TAPS = 192,
    GW_FOLD_CELLS = 256 /* a tile's buffers are a multiple of this many cells apart */
};

/* The outputs of a tile, and how they lie with their halo in a flat buffer. */
typedef struct gw_rank_tile {
    int64_t size[3];
    int64_t pitch, rows, planes; /* halo included */
    int64_t cells;               /* their product, rounded up to GW_FOLD_CELLS */
} gw_rank_tile;

/* One step of a minimum: memory[to + i] = the least of memory[tap + i] over some taps, for i below
 * `count`. Its taps run from the previous fold's `end` to its own. */
typedef struct gw_fold_step {
    int32_t to, count, end;
} gw_fold_step;

/* A minimum over any window as a few folds of a flat tile, which is loaded at cell 0. The last
 * fold leaves each output where its window's first corner was. */
typedef struct gw_folds {
    int count, buffers;
    gw_fold_step step[GW_MOST_FOLDS];
    int32_t tap[GW_MOST_FOLD_TAPS];
} gw_folds;

typedef struct gw_rank_pass {
    int64_t size[3]; /* of a layer */
    bool turned;     /* its y is the array's z, and the reverse */
    gw_dtype dtype;
    gw_rank_keys keys;
    gw_border border;
    uint64_t fill; /* the bits of border.fill */
    gw_footprint window;
    gw_rank_tile tile;

    /* A minimum has folds. If it merges, the output's present value takes part too. */
    gw_folds folds;
    bool merges;

    /* A minimum that the back end takes whole, without folds. */
    bool boxed;

    /* Any other rank has NaNs last. If it omits them, it is the median of the rest. */
    int64_t rank;
    bool omits;
    int route; /* the back end's own, as is the table */
    gw_buffer table;
    int64_t entries;

    /* An extreme of a window that is not flat has a gw_raised_cell for each cell in its table. */
    bool raised;
    double first_offset;
} gw_rank_pass;

/* What a back end allows a tile, in cells. */
typedef struct gw_tile_limits {
    int64_t usual, most;  /* in all its buffers; the second if halos would waste the first */
    int64_t least_pitch;  /* a power of two */
    int64_t pitch_step;   /* a pitch is a multiple of this; 0 if it is a power of two */
    int lanes;            /* tiles, one below the other, that share a buffer's cells */
    int64_t good_pitch;   /* longer rows are slower; 0 if they are not */
    int64_t box_side;     /* a box in a plane needs no folds up to this; 0 if all do */
    int64_t band_pitch;   /* the longest rows that folds take if their halo allows, or 0 */
    int64_t least_banded; /* a smaller layer has too few such tiles to share out */
} gw_tile_limits;

/* The medians that have a sorting network. */
typedef enum gw_network {
    GW_NETWORK_NONE,
    GW_NETWORK_3X3,
    GW_NETWORK_5X5,
    GW_NETWORK_7X7,
    GW_NETWORK_3X3X3
} gw_network;

typedef struct gw_rank_backend {
    gw_tile_limits (*fold_limits)(const gw_job *job, gw_dtype dtype);
    /* Chooses the route and tile of a pass without folds, and fills its table unless it is raised.
     */
    gw_status (*prepare)(const gw_job *job, gw_rank_pass *pass);
    /* Both stacks have the pass's type. `workspace` lasts as long as the plan. */
    gw_status (*run)(gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                     const gw_stack *output, gw_buffer *workspace);
    /* Sets the output to gw_rank_updated(update, input, output). */
    gw_status (*accumulate)(gw_job *job, gw_rank_update update, const gw_stack *input,
                            const gw_stack *output);
} gw_rank_backend;

GW_BEGIN_C

extern const gw_rank_backend gw_rank_cpu, gw_rank_cuda;

/* Chooses the tile of at most `cells` that wastes least on its halo. Returns the share of it that
 * is output: 1 if it takes a whole layer, and 0 if none fits, when the tile is the least there is.
 */
double gw_rank_fit_tile(const gw_tile_limits *limits, int64_t cells, const int64_t layer[3],
                        const int64_t window[3], gw_rank_tile *tile);

/* Sets the pass's tile and folds for `steps` minima in a row, and widens its window to their reach.
 * Returns what gw_rank_fit_tile() does, or 0 if the folds are too many. */
double gw_rank_fit_folds(const gw_tile_limits *limits, int steps, gw_rank_pass *pass);

gw_network gw_rank_network(const gw_rank_pass *pass);

GW_END_C

#endif
