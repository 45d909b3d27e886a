/* Rank filters by sorting every window, in float64. */
#ifndef GW_TESTS_RANK_REFERENCE_H
#define GW_TESTS_RANK_REFERENCE_H

#include "gridwave/rank.h"
#include "support/support.h"

/* A window along all of an array's three axes. */
typedef struct problem {
    gw_rank_kind kind;
    bool usual; /* the window is centred, NaNs propagate, and the output has the input's layout */
    int64_t n, shape[3], window[3];
    double density; /* the share of the window's cells that count */
    gw_dtype dtype;
    test_layout layout;
} problem;

/* Draws the values, the window's cells, the rules and the anchor, and wants equal results. */
void check_problem(const test_target *target, test_random *random, const problem *p);

#endif
