/* The arrays of a correlation as the GPU kernels take them, and the rounds that leave inputs out.
 *
 * Clean data takes one round. A kernel that does a whole correlation repeats just the tiles in
 * which it meets a non-finite input. A route of several kernels raises a flag instead, and queues
 * its later rounds in any case: they end at once unless the flag is up, so the host never waits. */
#ifndef GW_CONVOLVE_CUDA_OPERANDS_H
#define GW_CONVOLVE_CUDA_OPERANDS_H

#include "convolve/backend.h"
#include "cuda/tiling.h"

#include <stdlib.h>

typedef enum gw_round {
    GW_ROUND_PLAIN,   /* the inputs as they are */
    GW_ROUND_VALUES,  /* 0 for the inputs left out; stored in `output` and in `sums` */
    GW_ROUND_WEIGHTS, /* 1 for the inputs kept, else 0; `output` becomes the weighted `sums` */
    GW_ROUND_BOXES    /* 1 for kept non-finite inputs, under taps of 1; NaN where any is counted */
} gw_round;

typedef struct gw_operands {
    gw_correlation_arrays arrays;
    gw_stack sums; /* the output itself, unless its type would round them */
    gw_padding padding;
    gw_weighting weighting;
    /* The flag is up if it holds this run's stamp, which saves clearing it. In a replayed graph it
     * may stay up, which costs only time. NULL counts as up. */
    uint32_t *flag;
    uint32_t stamp;
    bool flushes; /* the problem does, and goes by FFT */
} gw_operands;

/* Blocks for a kernel that loops over `items`. One that mostly ends at once is given only as many
 * as run together. */
static inline unsigned gw_grid_for(const gw_job *job, int64_t items, bool mostly_idle) {
    return (unsigned)gw_min(items, mostly_idle ? 6 * job->gpu.multiprocessors : INT32_MAX);
}

/* Exact up to 2^53, and free of overflow beyond. */
static inline double gw_cell_count(int64_t layers, const int64_t size[3]) {
    return (double)layers * (double)size[GW_Z] * (double)size[GW_Y] * (double)size[GW_X];
}

static inline bool gw_fill_is_finite(const gw_border *border) {
    for (int axis = 0; axis < 3; axis++)
        if (border->rule[axis] == GW_BOUNDARY_CONSTANT && !isfinite(border->fill))
            return false;
    return true;
}

GW_BEGIN_C

void gw_operands_swap_axes(gw_operands *operands, int a, int b);
void gw_correlation_swap_axes(gw_correlation *problem, int a, int b);

/* Sets the padding's origin and reach. */
void gw_operands_set_extent(gw_operands *operands, const gw_correlation *problem);

/* Queues the upload of a plan's table as `real`, overwriting `values` on the way. */
gw_status gw_table_upload(const gw_job *job, gw_buffer *buffer, gw_dtype real, double *values,
                          int64_t count);

/* Zeroed host memory for a table, for free(). */
gw_status gw_table_allocate(int64_t count, double **values);

GW_END_C

#endif
