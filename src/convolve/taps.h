/* A kernel's values on the host: float64, in C order. */
#ifndef GW_CONVOLVE_TAPS_H
#define GW_CONVOLVE_TAPS_H

#include "base/view.h"

/* With the rounding error of each addition carried along. */
double gw_taps_sum(const double *taps, int64_t count);

/* Refuses non-finite taps, and negative ones unless they are allowed. */
gw_status gw_taps_check(const char *name, const gw_view *taps, bool allow_negative);

/* Scales the taps to sum 1. */
gw_status gw_taps_normalize(const char *name, double *taps, int64_t count);

/* The index of the first largest tap, along each axis. */
void gw_taps_find_peak(const gw_view *taps, int64_t *index);

/* Writes one factor for each of (z, y, x), end to end, whose product is the kernel if that has rank
 * 1. Returns the share of the kernel's absolute sum that the product gets wrong. */
double gw_taps_factorize(const double *taps, const int64_t size[3], double *factors);

void gw_taps_reverse(double *taps, int64_t count);

#endif
