/* The seams within the CPU back end: between its tiling, its march and its sums. */
#ifndef GW_STENCIL_CPU_CPU_H
#define GW_STENCIL_CPU_CPU_H

#include "cpu/partition.h"
#include "stencil/backend.h"

enum {
    /* Planes summed together. They share their neighbours along z, which come from the L2 cache;
     * with more, their neighbours along y would no longer fit the L1 cache. */
    GW_STENCIL_BATCH = 2
};

/* One pass over the grid. */
typedef struct gw_stencil_pass {
    gw_star star;
    int steps;
    gw_stack input, output;
    bool turned; /* z and y have changed places in the star and the stacks */
    gw_partition partition;
    /* The planes of the rings, in cells. `margin` lies before a tile's first cell in each row. */
    int64_t margin, row_pitch, plane_pitch, layer_pitch;
    int64_t load_planes; /* loaded at a time: GW_STENCIL_BATCH, or all that a tile reads */
    int64_t load_slots;  /* planes in the first ring */
    char *scratch;
    int64_t scratch_bytes; /* for each worker */
} gw_stencil_pass;

static inline int gw_stencil_ring_planes(const gw_star *star) {
    return 2 * star->radius + GW_STENCIL_BATCH;
}

typedef struct gw_stencil_kernels {
    /* A task of the pass. For each of a tile's layers, the scratch holds a ring for each step and
     * then GW_STENCIL_BATCH planes for the results. */
    void (*march)(void *pass, int64_t task, int worker);
} gw_stencil_kernels;

GW_REAL_DECLARE(gw_stencil_kernels, gw_stencil_vector);

#endif
