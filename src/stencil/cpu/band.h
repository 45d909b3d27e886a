/* The seam between the tiling of the CPU's transposed steps and their sums. */
#ifndef GW_STENCIL_CPU_BAND_H
#define GW_STENCIL_CPU_BAND_H

#include "cpu/partition.h"
#include "stencil/band.h"

typedef struct gw_band_pass {
    const gw_banded *work;
    int steps;
    const gw_stack *first, *second; /* input and output; or state and cotangent */
    gw_partition partition;
    /* A worker's scratch is two boxes with these pitches. A tile starts `corner` cells into one. */
    gw_box layout;
    int64_t corner, box_cells;
} gw_band_pass;

typedef struct gw_band_kernels {
    gw_status (*steps)(gw_job *job, const gw_band_pass *pass);
    void (*products)(void *pass, int64_t task, int worker); /* adds to the task's partial sum */
} gw_band_kernels;

GW_REAL_DECLARE(gw_band_kernels, gw_band_vector);

#endif
