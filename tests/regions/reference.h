/* Checks of the operations on regions against flood filling and brute force. */
#ifndef GW_TESTS_REGIONS_REFERENCE_H
#define GW_TESTS_REGIONS_REFERENCE_H

#include "gridwave/regions.h"
#include "support/support.h"

/* Layers of (z, y, x) cells, of any type and layout, of which this share is not 0. */
test_array make_mask(const test_target *target, test_random *random, const int64_t shape[4],
                     double share);

void check_labels(const test_target *target, test_random *random, const test_array *mask,
                  int connectivity);

/* `spacing` is exact in a few bits, so that ties are ties in any arithmetic. */
void check_distances(const test_target *target, test_random *random, const test_array *mask,
                     const double spacing[3], bool with_indices);

/* With random labels up to `count`, and whole values. */
void check_measures(const test_target *target, test_random *random, const int64_t shape[4],
                    int64_t count);

#endif
