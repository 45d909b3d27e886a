/* The steps, cell by cell, that make a complex convolution out of real ones. */
#ifndef GW_CONVOLVE_COMPLEX_STEPS_H
#define GW_CONVOLVE_COMPLEX_STEPS_H

#include "runtime/job.h"

typedef enum gw_complex_rule {
    GW_ADD_TURNED,      /* z = z + i w */
    GW_SUBTRACT_TURNED, /* z = z - i w */
    GW_CONJUGATE,       /* z = conj(w) */
    GW_JOIN_HOLES       /* z = w, with NaN in both parts if either is not finite */
} gw_complex_rule;

/* On dense, native arrays of one complex type on the job's device, which may be one array. */
typedef struct gw_complex_step {
    gw_complex_rule rule;
    gw_dtype dtype;
    int64_t count;
    void *z;
    const void *w;
} gw_complex_step;

/* Takes the step for the cell whose parts `z` and `w` point to. */
#define GW_COMPLEX_STEP(Real, rule, z, w)                                                          \
    do {                                                                                           \
        const Real re = (w)[0], im = (w)[1], sign = (rule) == GW_ADD_TURNED ? 1 : -1;              \
        const Real hole = (rule) == GW_JOIN_HOLES ? 0 * re + 0 * im : 0;                           \
        const bool adds = (rule) <= GW_SUBTRACT_TURNED;                                            \
        (z)[0] = adds ? (z)[0] - sign * im : re + hole;                                            \
        (z)[1] = adds ? (z)[1] + sign * re : (rule) == GW_CONJUGATE ? -im : im + hole;             \
    } while (0)

typedef gw_status gw_complex_stepper(gw_job *job, const gw_complex_step *step);

GW_BEGIN_C

gw_complex_stepper gw_complex_step_cpu, gw_complex_step_cuda;

GW_END_C

#endif
