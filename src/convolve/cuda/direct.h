/* The direct and separable methods: one stage, or up to three joined by a workspace. */
#ifndef GW_CONVOLVE_CUDA_DIRECT_H
#define GW_CONVOLVE_CUDA_DIRECT_H

#include "convolve/cuda/operands.h"

#define GW_SMALL_KERNEL "small-kernel correlation"
#define GW_DIRECT_KERNEL "direct correlation"
#define GW_SEPARABLE_KERNEL "fused separable correlation"

enum {
    GW_QUAD = 4,             /* a thread forms 4x4 outputs, and reads 4 cells at a time */
    GW_DIRECT_THREADS = 128, /* for each colour */
    GW_SMALL_SIDE = 9        /* FFT tiles are about as fast beyond */
};

/* A small 2D kernel, for small.cu. */
typedef struct gw_small_taps {
    int height, width; /* 0 if the problem does not suit it */
    int exponent;      /* of the headroom */
    float column[GW_SMALL_SIDE][GW_SMALL_SIDE];
} gw_small_taps;

/* One launch. The kernel is cut into pieces, each within one plane, small enough for the tile and
 * its halo to fit in shared memory. */
typedef struct gw_stage {
    int kernel_size[3];
    int piece_height, piece_width;
    /* Piece after piece, each of `piece_taps` with rows padded to whole quads. A separable stage
     * has one piece: the row of x factors, then a quad for each y factor. */
    const void *taps;
    int piece_taps;
    bool separable;
    int pieces_per_sum; /* pieces added up before they join the total; 0 if there are that few */

    int exponent; /* of the headroom that this stage and those before it made */

    int height;
    int width_shift; /* the tile is 2^width_shift wide */
    int pitch;       /* of its rows in shared memory */
    bool folded;     /* its rows are successive parts of one long row of the array */
    int plane;       /* cells of a tile, with its halo, in shared memory */
    gw_tiling tiling;

    bool first, last; /* whether it reads the caller's input, and writes the caller's output */

    /* Set for each launch */
    gw_layout reading, writing;
} gw_stage;

typedef struct gw_direct_plan {
    gw_small_taps small; /* used instead of the stages where a run's arrays allow */
    int stages;
    struct gw_direct_step {
        gw_correlation problem; /* its taps and factors are gone after planning */
        bool along_z;           /* the problem's y is the array's z */
        double gain;            /* the sum of its taps */
        gw_stage stage;
        gw_buffer taps, output;
    } step[3];
} gw_direct_plan;

GW_BEGIN_C

double gw_direct_seconds(const gw_job *job, const gw_correlation *problem, bool separable);
gw_status gw_direct_create(const gw_job *job, const gw_correlation *problem, bool separable,
                           gw_direct_plan *plan);
gw_status gw_direct_run(const gw_job *job, const gw_direct_plan *plan, const gw_operands *operands);
size_t gw_direct_bytes(const gw_direct_plan *plan);
void gw_direct_release(gw_direct_plan *plan);

gw_status gw_stage_launch(const gw_job *job, gw_dtype real, const gw_stage *stage,
                          const gw_operands *operands, gw_round round);

gw_status gw_small_launch(const gw_job *job, const gw_small_taps *taps,
                          const gw_operands *operands);

GW_END_C

#endif
