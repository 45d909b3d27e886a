/* Richardson-Lucy on layers that each fit one FFT block. The estimate and the ratio then stay
 * transformed along x between the passes that form them, so a step is two passes along x and six
 * across it (two in 2D), where two correlations and a fold would be eleven.
 *
 * Padding along an axis commutes with the transforms along the others, as does its transpose, the
 * fold. So each pass pads or folds only its own axis, in shared memory. The adjoint takes the same
 * spectrum, without the conjugate. */
#ifndef GW_CONVOLVE_CUDA_CYCLE_H
#define GW_CONVOLVE_CUDA_CYCLE_H

#include "convolve/cuda/fft.h"

#define GW_CYCLE_NAME "deconvolution pass"

/* A line has a slot for each point, or along x for each part of one: the real parts hold the first
 * half of a row, and the imaginary parts the second. A ratio's cells fill the first slots. An
 * estimate's start `before` slots on, and the other slots are its margins. */
typedef struct gw_slot {
    int home; /* the slot of the cell that this one stands for; negative for the fill */
    int next; /* the next slot in the list that starts at that home; negative at its end */
} gw_slot;

typedef struct gw_cycle_axis {
    int cells, before;
    const gw_slot *slots;
} gw_cycle_axis;

/* What a pass along x forms. */
typedef enum gw_cycle_task {
    GW_CYCLE_START,    /* the estimate, as it is stored */
    GW_CYCLE_RATIO,    /* from the blurred estimate */
    GW_CYCLE_UPDATE,   /* the next estimate, from the adjoint of the ratio */
    GW_CYCLE_ONES,     /* a ratio of 1 */
    GW_CYCLE_COVERAGE, /* stores its adjoint in place of the estimate */
} gw_cycle_task;

/* Of the inputs of a step's two correlations. */
typedef struct gw_cycle_ranges {
    gw_range estimate, ratio;
} gw_cycle_ranges;

/* What one launch works on. */
typedef struct gw_cycle_pass {
    gw_pass pass;
    gw_cycle_axis along;
    int64_t layers, block[3], size[3];
    void *workspace;
    const void *roots, *spectrum;
} gw_cycle_pass;

typedef struct gw_cycle_rows {
    gw_cycle_task task;
    float *estimate;
    gw_update update;
    gw_stack observed;
    double background;
    gw_cycle_ranges *ranges;
    bool long_segments;
} gw_cycle_rows;

GW_BEGIN_C

extern const gw_cycle_backend gw_cycle_cuda;

gw_status gw_cycle_rows_launch(const gw_job *job, gw_dtype real, const gw_cycle_pass *pass,
                               const gw_cycle_rows *rows);
gw_status gw_cycle_columns_launch(const gw_job *job, gw_dtype real, const gw_cycle_pass *pass,
                                  bool adjoint);

GW_END_C

#endif
