/* How precisely sums must be formed, and how far nudged, if a store truncates them.
 *
 * A sum that should be a whole number must not end just short of it, or a flat region would lose 1
 * in each pass. So sums are nudged away from 0 by a bound on their rounding error. Where the taps
 * are multiples of 1 / d, so are the sums of integers: a nudge of under half that makes every
 * result exact. */
#ifndef GW_CONVOLVE_TRUNCATION_H
#define GW_CONVOLVE_TRUNCATION_H

#include "convolve/backend.h"
#include "rules/truncate.h"

/* One pass, as far as its rounding errors go. */
typedef struct gw_pass {
    gw_dtype input;
    double fill;        /* 0 if no rule is constant */
    double terms;       /* added one after another for each output */
    double magnitude;   /* the sum of the taps' */
    double denominator; /* from gw_taps_denominator() */
    bool dyadic;        /* no tap or factor changes as a float32 */
} gw_pass;

typedef struct gw_truncation {
    float nudge;
    double gain; /* for the taps: where the inputs have no useful bound, the nudge is relative */
    bool allows_fft; /* the nudge covers its round-off */
} gw_truncation;

/* 1 for whole numbers, d for multiples of the least of them if that is 1 / d, and else 0. */
double gw_taps_denominator(const double *taps, int64_t count);

bool gw_taps_are_dyadic(const double *taps, int64_t count);

gw_pass gw_pass_of(const gw_correlation *problem, const double *taps, int64_t count);

/* Whether float32 sums give exact results, or all but a few in a thousand. */
bool gw_pass_suits_float32(const gw_pass *pass);

gw_truncation gw_pass_truncation(const gw_pass *pass, gw_dtype real);

#endif
