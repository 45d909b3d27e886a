/* Plain loops, which the compiler vectorises. Memory bounds them. */
#include "convolve/complex_steps.h"

#include "cpu/parallel.h"

enum {
    TASK_CELLS = 1 << 15
};

GW_INLINE void step_cells(const gw_complex_step *step, gw_complex_rule rule, int64_t first,
                          int64_t end) {
    void *z = step->z;
    const void *w = step->w;
    if (step->dtype == GW_COMPLEX64)
        for (int64_t i = first; i < end; i++)
            GW_COMPLEX_STEP(float, rule, (float *)z + 2 * i, (const float *)w + 2 * i);
    else
        for (int64_t i = first; i < end; i++)
            GW_COMPLEX_STEP(double, rule, (double *)z + 2 * i, (const double *)w + 2 * i);
}

static void step_task(void *data, int64_t task, int worker) {
    const gw_complex_step *step = data;
    const int64_t first = task * TASK_CELLS, end = gw_min(first + TASK_CELLS, step->count);
    (void)worker;
    switch (step->rule) {
    case GW_ADD_TURNED: step_cells(step, GW_ADD_TURNED, first, end); break;
    case GW_SUBTRACT_TURNED: step_cells(step, GW_SUBTRACT_TURNED, first, end); break;
    case GW_CONJUGATE: step_cells(step, GW_CONJUGATE, first, end); break;
    case GW_JOIN_HOLES: step_cells(step, GW_JOIN_HOLES, first, end); break;
    }
}

gw_status gw_complex_step_cpu(gw_job *job, const gw_complex_step *step) {
    return gw_parallel_for(job, gw_divide_up(step->count, TASK_CELLS), step_task, (void *)step);
}
