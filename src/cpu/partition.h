/* Cutting the output of a pass into tiles, and the tiles into tasks. */
#ifndef GW_CPU_PARTITION_H
#define GW_CPU_PARTITION_H

#include "cpu/tile.h"

enum {
    GW_MOST_TILE_LAYERS = 16 /* a cache line of interleaved float32 */
};

typedef struct gw_partition {
    /* Set by the caller. No tile spans two runs of evenly spaced layers. */
    int64_t run, layers, tile[3];
    bool aligns; /* the first tile along x may be short, so that the others store whole lines */
    /* Set by gw_partition_cut(). */
    int64_t size[3], count[3], phase, groups, tiles, per_task, tasks;
} gw_partition;

/* Starts a partition whose tiles take layers together if either stack interleaves them. */
gw_partition gw_partition_layers(const gw_stack *input, const gw_stack *output);

/* A task has enough tiles for about `task_cells` cells. */
void gw_partition_cut(gw_partition *partition, const gw_stack *output, int64_t task_cells);

/* Sets the box's origin, size and layers, and returns its first layer. x runs fastest. */
int64_t gw_partition_tile(const gw_partition *partition, int64_t index, gw_box *box);

/* A task's tiles run from task * per_task up to this. */
GW_INLINE int64_t gw_partition_end(const gw_partition *partition, int64_t task) {
    return gw_min((task + 1) * partition->per_task, partition->tiles);
}

/* The size of the fewest equal parts of at most `most`. */
GW_INLINE int64_t gw_even_part(int64_t size, int64_t most) {
    return gw_divide_up(size, gw_divide_up(size, gw_max(most, 1)));
}

#endif
