/* The seams within the CPU back end: between its tiling, its march and its sums. */
#ifndef GW_STENCIL_CPU_CPU_H
#define GW_STENCIL_CPU_CPU_H

#include "cpu/isa.h"
#include "stencil/backend.h"

enum {
    GW_STENCIL_LINE = 64, /* bytes in a cache line and in the widest vector */
    /* Planes summed together. They share their neighbours along z, which come from the L2 cache;
     * with more, their neighbours along y would no longer fit the L1 cache. */
    GW_STENCIL_BATCH = 2
};

/* One pass over the grid, as its tiles see it. */
typedef struct gw_stencil_pass {
    const gw_star *star;
    int steps;
    const gw_stack *input, *output;
    bool stream; /* the output is plain rows, to be stored past the caches */
    /* The planes of the rings, in cells. `margin` lies before a tile's first cell in each row. */
    int64_t margin, row_pitch, plane_pitch;
} gw_stencil_pass;

typedef struct gw_stencil_tile {
    int64_t layer, first[3], size[3];
} gw_stencil_tile;

static inline int gw_stencil_ring_planes(const gw_star *star) {
    return 2 * star->radius + GW_STENCIL_BATCH;
}

typedef struct gw_stencil_kernels {
    /* `scratch` holds a ring for each step, then GW_STENCIL_BATCH planes for the results. */
    void (*march)(const gw_stencil_pass *pass, const gw_stencil_tile *tile, void *scratch);
} gw_stencil_kernels;

GW_REAL_DECLARE(gw_stencil_kernels, gw_stencil_vector);

#endif
