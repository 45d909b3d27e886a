/* The stencil as a plain float64 loop, and random problems to try it on. */
#ifndef GW_TESTS_STENCIL_REFERENCE_H
#define GW_TESTS_STENCIL_REFERENCE_H

#include "gridwave/stencil.h"
#include "support/support.h"

typedef struct problem {
    int ndim;
    int64_t shape[GW_MAX_AXES];
    gw_stencil_options options; /* with every axis and rule spelled out */
    int radius, rows;           /* of the table */
    double table[3 * (GW_STENCIL_MAX_RADIUS + 1)];
    int64_t steps;
} problem;

gw_view table_view(const problem *p);

/* The result in C order, to be freed. */
double *reference(const problem *p, const test_array *input);

/* Along the last `axes` axes, with weights that sum to about 1 and a rule for each axis. */
problem make_problem(test_random *random, int ndim, const int64_t *shape, int axes, int radius,
                     int64_t steps);

void set_rule(problem *p, gw_boundary rule);

void shuffle_axes(test_random *random, problem *p);

void compare(const problem *p, const test_array *input, test_array *output);

test_array make_array(const test_target *where, const problem *p, gw_dtype dtype,
                      test_layout layout);

/* Runs the problem in one call, and frees both arrays. */
void check(const test_target *target, const problem *p, test_array input, test_array output);

void check_random(const test_target *target, test_random *random, const problem *p, gw_dtype dtype,
                  test_layout layout);

#endif
