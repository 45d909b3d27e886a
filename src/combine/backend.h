/* What combining asks of a device, and the rules that both devices follow. A column is the values
 * that the frames have at one cell. */
#ifndef GW_COMBINE_BACKEND_H
#define GW_COMBINE_BACKEND_H

#include "base/stack.h"
#include "gridwave/combine.h"
#include "runtime/job.h"

/* Frames are counted along y, and the output has one row. No stack is empty but along y. */
typedef struct gw_columns {
    gw_stack input, mask, output; /* mask.data may be NULL */
    gw_combine_method method;
    double reach; /* of clipping, in median absolute deviations */
} gw_columns;

typedef struct gw_combine_backend {
    /* Reserves any scratch that runs on the job's device need. NULL if they reserve it themselves.
     */
    gw_status (*prepare)(gw_job *job, gw_combine_method method, gw_dtype dtype, int64_t frames,
                         gw_buffer *scratch);
    gw_status (*run)(gw_job *job, const gw_columns *columns, gw_buffer *scratch);
} gw_combine_backend;

GW_BEGIN_C
extern const gw_combine_backend gw_combine_cpu, gw_combine_cuda;
GW_END_C

GW_INLINE bool gw_combine_sorts(gw_combine_method method) {
    return method == GW_COMBINE_MEDIAN || method == GW_COMBINE_CLIPPED;
}

/* Where the sorting networks start: the largest power of two below a count, or 1. */
GW_INLINE int64_t gw_half_of(int64_t count) {
    int64_t half = 1;
    while (2 * half < count)
        half *= 2;
    return half;
}

/* The mean of the middle two, which cannot overflow. */
GW_INLINE double gw_middle_of(double lower, double upper) {
    return lower == upper ? lower : lower / 2 + upper / 2;
}

/* 0 between equal infinities. For float and double alike. */
#define GW_DISTANCE(value, median)                                                                 \
    ((value) == (median) ? 0 : (value) > (median) ? (value) - (median) : (median) - (value))

/* What a column's total starts as, and what it ends as. */
GW_INLINE double gw_total_start(gw_combine_method method) {
    return method == GW_COMBINE_MAX ? -INFINITY : method == GW_COMBINE_MIN ? INFINITY : 0;
}

GW_INLINE double gw_total_end(gw_combine_method method, double total, double count) {
    const bool divides = method == GW_COMBINE_MEAN || method == GW_COMBINE_CLIPPED;
    return count == 0 ? NAN : divides ? total / count : total;
}

#endif
