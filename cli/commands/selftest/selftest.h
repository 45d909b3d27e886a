/* The self-test's reference cases, and what measures them. */
#ifndef GW_CLI_SELFTEST_H
#define GW_CLI_SELFTEST_H

#include "framework/command.h"

#include <math.h>

/* One way of running a case on one device, with every array lying there. */
typedef struct selftest_trial {
    const char *name, *variant;
    gw_context *context;
    gw_view input, output;
    const void *settings; /* the case's own */
    gw_status (*work)(const struct selftest_trial *trial);
    double points;    /* handled by one call of `work` */
    const char *unit; /* of the points */
    const gw_view *wanted;
    double (*error)(double got, double wanted); /* its largest counts; NULL for relative L2 */
    double tolerance;
} selftest_trial;

typedef struct selftest {
    cli_run *run;
    gw_context *contexts[2]; /* one for each device under test */
    int devices;
    int trials, failures;
} selftest;

/* The top half of a 64-bit linear congruential generator, with Knuth's constants. */
static inline uint32_t selftest_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

static inline double selftest_absolute_error(double got, double wanted) {
    return fabs(got - wanted);
}

/* ---- selftest.c ---- */

/* Copies `input` to the trial's device, and makes room there for an output like `wanted`. */
gw_status selftest_place(selftest *test, const gw_view *input, gw_dtype output_type,
                         selftest_trial *trial);

/* Times a trial, compares its output and reports both. A wrong result is counted, not returned. */
gw_status selftest_measure(selftest *test, const selftest_trial *trial);

/* Measures a trial whose settings are a plan or texture, and then destroys that. */
#define MEASURE_AND_DESTROY(test, trial, plan, destroy)                                            \
    do {                                                                                           \
        (trial).settings = &(plan);                                                                \
        const gw_status measured = selftest_measure(test, &(trial));                               \
        destroy(plan);                                                                             \
        GW_TRY(measured);                                                                          \
    } while (0)

/* ---- cases.c and exact_cases.c. Each runs on every device. ---- */

gw_status selftest_histogram(selftest *test);
gw_status selftest_convolution(selftest *test);
gw_status selftest_texture(selftest *test);
gw_status selftest_stencil(selftest *test);
gw_status selftest_rank(selftest *test);
gw_status selftest_label(selftest *test);
gw_status selftest_distance(selftest *test);

#endif
