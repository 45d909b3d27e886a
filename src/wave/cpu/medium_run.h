/* The run of a row that a step with density or loss works on, and hands to its images. */
#ifndef GW_WAVE_CPU_MEDIUM_RUN_H
#define GW_WAVE_CPU_MEDIUM_RUN_H

#include "cpu/simd.h"
#include "wave/cpu/cpu.h"

enum {
    STREAMS = 3,
    LINES = 2 * GW_WAVE_MAX_REACH + 1
};

typedef struct weights {
    real second[3][GW_WAVE_MAX_REACH + 1], first[3][GW_WAVE_MAX_REACH + 1];
    real rate[GW_WAVE_MAX_MECHANISMS], share[GW_WAVE_MAX_MECHANISMS];
} weights;

typedef struct run {
    const gw_wave_grid *grid;
    weights weight;
    int parity;
    real *kept, *kept_field; /* this step's row of the history, or NULL */
    /* What no earlier row has read, for the passes along z and x to prefetch. A run's own passes
     * are too short for the hardware to do so. */
    const real *fresh[2][STREAMS];
    int at[3], count; /* whole vectors */
    int64_t cell;
} run;

typedef struct lines {
    const real *at; /* the run's own */
    int64_t stride;
} lines;

GW_INLINE int64_t stride_of(const gw_wave_grid *grid, int axis) {
    return axis == GW_Z ? grid->plane : axis == GW_Y ? grid->pitch : 1;
}

/* The bound keeps the compiler from unrolling further. */
GW_INLINE int any_reach(const gw_wave_grid *grid) {
    return (int)gw_clamp(grid->reach, 2, GW_WAVE_MAX_REACH);
}

#define gw_wave_image_density GW_REAL_NAME(gw_wave_image_density)
#define gw_wave_image_strength GW_REAL_NAME(gw_wave_image_strength)

/* Adds one axis's share, from the lines of q + u and of the forward field. */
void gw_wave_image_density(const run *here, int axis, lines q, lines p);

/* Takes the new field through the recursion in transposed.h. */
void gw_wave_image_strength(const run *here, const real *q);

#endif
