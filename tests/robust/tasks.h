/* One small task for every route through the library, for the tests of what they all promise. */
#ifndef GW_TESTS_TASKS_H
#define GW_TESTS_TASKS_H

#include "gridwave/gridwave.h"
#include "support/support.h"

enum {
    TASK_TAPS = 5 * 5
};

typedef struct task task;

typedef struct task_kind {
    const char *name;
    gw_status (*create)(task *); /* NULL without a plan */
    gw_status (*run)(task *, const gw_call *);
    int variant; /* a method, filter or precision */
} task_kind;

extern const task_kind task_kinds[];
extern const int task_kind_count;

/* It may not be moved, since the views of its numbers point into it. */
struct task {
    const task_kind *kind;
    gw_context *context;
    test_array input, output, coords;
    double numbers[TASK_TAPS]; /* seeded: the kernel, weights, angle or wavelet */
    gw_view kernel;
    gw_histogram_plan *histogram;
    gw_convolve_plan *convolve;
    gw_sample_plan *sample;
    gw_warp_plan *warp;
    gw_resize_plan *resize;
    gw_texture *texture;
    gw_stencil_plan *stencil;
    gw_rank_plan *rank;
    gw_clahe_plan *clahe;
    gw_combine_plan *combine;
};

/* Makes arrays of (3, side, side + 4) cells where `home` keeps them, for work in its context. */
void task_set_up(task *work, const task_kind *kind, const test_target *home, int side, int seed);
void task_tear_down(task *work);

/* These assert nothing, so any thread may call them. */
gw_status task_create(task *work);
void task_destroy(task *work);
gw_status task_create_run_destroy(task *work, const gw_call *call);

/* Returns a copy of the output, for free(), and overwrites the output. */
double *task_take_output(task *work);

/* Fails unless the output is `wanted`, and overwrites it. */
void task_check_output(task *work, const double *wanted);

#endif
