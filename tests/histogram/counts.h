/* Counts against a search of the float64 edges, one value at a time. */
#ifndef GW_TESTS_HISTOGRAM_COUNTS_H
#define GW_TESTS_HISTOGRAM_COUNTS_H

#include "histogram/layers.h"

typedef struct problem {
    test_stack stack;
    test_array input, mask, weights; /* the last two may be zeroed */
    gw_histogram_options options;
} problem;

gw_histogram_options even_bins(int64_t bins, double low, double high);

/* The caller frees them. */
double *reference_edges(const gw_histogram_options *options);

/* Frees the problem's arrays. */
void check_counts(const test_target *target, problem *given, test_random *random);

#endif
