/* Convolution straight from its formula, in float64, and random problems to try it on. */
#ifndef GW_TESTS_CONVOLVE_REFERENCE_H
#define GW_TESTS_CONVOLVE_REFERENCE_H

#include "gridwave/convolve.h"
#include "support/support.h"

typedef struct problem {
    int ndim;
    int64_t shape[GW_MAX_AXES];
    int64_t kernel_shape[GW_MAX_SPATIAL_AXES];
    double *taps;
    bool separable;
    gw_convolve_options options; /* with its axes, boundary rules and anchor all given */
} problem;

/* A kernel on the last axes, with the usual anchor. Its taps are random, and 0 or more. */
problem problem_make(test_random *random, int ndim, const int64_t *shape, int kernel_ndim,
                     const int64_t *kernel_shape, gw_boundary rule, bool separable);

/* Any axes, sizes, rules, anchor and extent, with up to about `cells` inputs. */
problem problem_random(test_random *random, int64_t cells);
void problem_free(problem *task);

void problem_normalize(problem *task);
gw_view problem_kernel(const problem *task);

/* Returns the number of outputs. */
int64_t problem_output_shape(const problem *task, int64_t *shape);

/* Prints the problem, then fails the test. */
void problem_fail(const problem *task, const char *what, double error);

typedef struct expected {
    double value; /* NaN if the box covers a NaN that counts, else infinite if an infinity */
    double share; /* of the kernel's sum that lies on inputs that count */
} expected;

/* Output `index` in C order. `mask` may be NULL. */
expected reference_output(const problem *task, const double *input, const double *mask,
                          int64_t index);

/* Whole arrays: output = A input, and output = A' input. `fill` counts as 0. */
void reference_apply(const problem *task, const double *input, double *output);
void reference_transpose(const problem *task, const double *input, double *output);

/* Checks the outputs against the documented bounds: all of them, or a spread of them if many. */
void check_outputs(const problem *task, const test_array *input, const double *mask,
                   test_array *output);

/* Deconvolves, and compares with a plain loop: as a whole, and over a background cell by cell. */
void check_deconvolution(const test_target *target, problem *task, const test_array *input,
                         test_array *output, int iterations, double background, bool accelerate);

/* Gives `count` random cells this value. */
void set_some(test_random *random, test_array *array, int count, double value);

#endif
