/* The vector sum of a star over one row in each of GW_STENCIL_BATCH planes. */
#ifndef GW_STENCIL_CPU_ROWS_H
#define GW_STENCIL_CPU_ROWS_H

#include "cpu/simd.h"
#include "stencil/cpu/cpu.h"

typedef struct gw_row_source {
    real centre, along[3][GW_STENCIL_MAX_RADIUS + 1];
    /* Cell (0, 0) of each plane, from R before the batch to R after it. */
    const real *planes[2 * GW_STENCIL_MAX_RADIUS + GW_STENCIL_BATCH];
    int64_t pitch, layer_pitch;
} gw_row_source;

/* Sums the vectors that cover `count` cells from `offset` in the planes, and stores them at `out`.
 * Reads up to two vectors past either end in the middle planes, and prefetches as many cells from
 * the addresses `ahead`. */
typedef void gw_row_sum(const gw_row_source *source, int64_t offset, int64_t count,
                        real *const out[GW_STENCIL_BATCH], const uintptr_t ahead[GW_STENCIL_BATCH]);

typedef enum gw_row_form {
    GW_ROW_2D,
    GW_ROW_3D,
    GW_ROW_TURNED, /* adds y's terms before z's, as they were before the axes changed places */
    GW_ROW_FORMS
} gw_row_form;

/* By radius - 1. */
extern gw_row_sum *const GW_REAL_NAME(gw_row_sums)[GW_STENCIL_MAX_RADIUS][GW_ROW_FORMS];

/* After a gw_row_sum, takes the sums that are not finite again with the cells times `scale`. */
void GW_REAL_NAME(gw_row_rescale)(const gw_row_source *source, gw_row_form form, int radius,
                                  real scale, int64_t offset, int64_t count,
                                  real *const out[GW_STENCIL_BATCH]);

#endif
