/* The self-test's reference cases, and what measures them. */
#ifndef GW_CLI_SELFTEST_H
#define GW_CLI_SELFTEST_H

#include "framework/command.h"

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

/* ---- selftest.c ---- */

/* Copies `input` to the trial's device, and makes room there for an output like `wanted`. */
gw_status selftest_place(selftest *test, const gw_view *input, gw_dtype output_type,
                         selftest_trial *trial);

/* Times a trial, compares its output and reports both. A wrong result is counted, not returned. */
gw_status selftest_measure(selftest *test, const selftest_trial *trial);

/* ---- cases.c. Each runs on every device. ---- */

gw_status selftest_histogram(selftest *test);
gw_status selftest_convolution(selftest *test);
gw_status selftest_texture(selftest *test);
gw_status selftest_stencil(selftest *test);

#endif
