/* Complex data in an operation with real weights, which treats the two parts alike. Back ends see
 * only real arrays: the parts as one more axis, which is to them two interleaved colours, or else
 * one part at a time. A front end checks with gw_data_check(), stages and cuts the complex arrays
 * as any others, and calls gw_run_parts() where it would make its stacks. */
#ifndef GW_RUNTIME_PARTS_H
#define GW_RUNTIME_PARTS_H

#include "runtime/job.h"

typedef enum gw_part {
    GW_REAL_PART, /* which is all of a real array */
    GW_IMAGINARY_PART,
    GW_BOTH_PARTS /* along a new last axis */
} gw_part;

/* Works on real views. */
typedef gw_status gw_part_fn(gw_job *job, void *operation, gw_part part, const gw_view *input,
                             const gw_view *output);

GW_BEGIN_C

/* A real array, such as a mask, goes with either part and is repeated for both. */
gw_view gw_view_part(const gw_view *view, gw_part part);

/* Moves the axis of the parts from the end to before the last `axes` others. */
gw_view gw_view_move_parts(const gw_view *view, int axes);

/* The complex type that holds results of this one. */
static inline gw_dtype gw_complex_result(gw_dtype dtype) {
    return gw_traits_of(dtype).real == GW_FLOAT32 ? GW_COMPLEX64 : GW_COMPLEX128;
}

/* The part that gw_run_parts() starts with. Both go together unless they differ in what lies
 * outside, or the arrays have no axis to spare. */
gw_part gw_first_part(const gw_view *input, const gw_view *output, double fill);

/* `fill` is a real number. */
static inline double gw_part_fill(gw_part part, double fill) {
    return part == GW_IMAGINARY_PART ? 0 : fill;
}

/* Sets one part of an array on any device to 0, without waiting for a GPU. */
gw_status gw_clear_part(gw_job *job, const gw_view *output, gw_part which);

/* Calls `run` once or twice, sharing out the job's progress. A real input may have a complex
 * output, whose imaginary part becomes 0. */
gw_status gw_run_parts(gw_job *job, gw_part_fn *run, void *operation, const gw_view *input,
                       const gw_view *output, double fill);

GW_END_C

#endif
