/* The parts of registration's CPU back end. */
#ifndef GW_REGISTER_CPU_CPU_H
#define GW_REGISTER_CPU_CPU_H

#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "register/backend.h"

typedef struct gw_level_kernels {
    gw_status (*halve)(gw_job *job, gw_register_room *room, const gw_stack *input,
                       const gw_stack *output);
    gw_status (*blend)(gw_job *job, const void *values, void *means, void *counts, int64_t cells);
} gw_level_kernels;

typedef struct gw_search_kernels {
    gw_status (*search)(gw_job *job, gw_register_room *room, const gw_pairs *pairs);
} gw_search_kernels;

typedef struct gw_compare_kernels {
    gw_status (*compare)(gw_job *job, gw_register_room *room, const gw_pairs *pairs);
} gw_compare_kernels;

GW_REAL_DECLARE(gw_level_kernels, gw_register_levels);
GW_REAL_DECLARE(gw_search_kernels, gw_register_searches);
GW_REAL_DECLARE(gw_compare_kernels, gw_register_comparisons);

static inline gw_border gw_clamped(void) {
    return (gw_border){{GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}, 0};
}

/* The corner of tile `index` of a grid that is numbered in C order. */
static inline void gw_tile_corner(const int64_t across[3], const int64_t step[3], int64_t index,
                                  int64_t corner[3]) {
    for (int axis = GW_X; axis >= GW_Z; index /= across[axis--])
        corner[axis] = index % across[axis] * step[axis];
}

/* Counts the tiles along each axis, and returns how many there are in all. */
static inline int64_t gw_tile_grid(const int64_t size[3], const int64_t step[3],
                                   int64_t across[3]) {
    for (int axis = 0; axis < 3; axis++)
        across[axis] = gw_divide_up(size[axis], step[axis]);
    return across[GW_Z] * across[GW_Y] * across[GW_X];
}

#endif
