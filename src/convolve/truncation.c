#include "convolve/truncation.h"

#include "convolve/taps.h"

/* Of the step between exact sums. It stays under a half, as 2^52 + 1.5 rounds up. */
static const double SHARE_OF_STEP = 0.45;

/* The share of results that a nudge may push over a step. */
static const double MOST_NUDGE = 1.0 / 512;

/* Beyond this, a step is lost in float64's rounding of common values. */
static const double MOST_DENOMINATOR = 0x1p24;

/* In roundings: what finding a kernel's factors may add to the error of float64 sums. */
static const double FACTORING_TERMS = 128;

static bool are_multiples(const double *taps, int64_t count, double denominator) {
    const double tolerance = denominator == 1 ? 0 : 4 * DBL_EPSILON;
    for (int64_t i = 0; i < count; i++) {
        const double multiple = taps[i] * denominator;
        if (fabs(multiple - rint(multiple)) > tolerance * fabs(multiple))
            return false;
    }
    return true;
}

double gw_taps_denominator(const double *taps, int64_t count) {
    if (are_multiples(taps, count, 1))
        return 1;
    const double denominator = rint(1 / gw_taps_norms(taps, count).least);
    return denominator > 1 && denominator <= MOST_DENOMINATOR &&
                   are_multiples(taps, count, denominator)
               ? denominator
               : 0;
}

bool gw_taps_are_dyadic(const double *taps, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (fabs(taps[i]) > FLT_MAX || (float)taps[i] != taps[i])
            return false;
    return true;
}

gw_pass gw_pass_of(const gw_correlation *problem, const double *taps, int64_t count) {
    gw_pass pass = {.input = problem->input_dtype,
                    .terms = (double)count,
                    .magnitude = gw_taps_norms(taps, count).sum,
                    .denominator = gw_taps_denominator(taps, count),
                    .dyadic = gw_taps_are_dyadic(taps, count)};
    for (int axis = 0; axis < 3; axis++)
        if (problem->border.rule[axis] == GW_BOUNDARY_CONSTANT)
            pass.fill = problem->border.fill;
    return pass;
}

/* The step between exact sums; 0 if they may lie anywhere. */
static double step_of(const gw_pass *pass) {
    const bool whole = gw_dtype_is_whole(pass->input) && pass->fill == rint(pass->fill);
    return whole && pass->denominator > 0 ? 1 / pass->denominator : 0;
}

/* Infinite for floats and 64-bit integers. */
static double largest_sum(const gw_pass *pass) {
    const int bytes = gw_element_size(pass->input);
    if (!gw_dtype_is_whole(pass->input) || bytes == 8 || !isfinite(pass->fill))
        return INFINITY;
    return fmax(pass->input == GW_BOOL ? 1 : ldexp(1, 8 * bytes), fabs(pass->fill)) *
           pass->magnitude;
}

/* Over the largest sum. The taps and the nudged sum are rounded too. */
static double relative_error(const gw_pass *pass, gw_dtype real) {
    return real == GW_FLOAT32 ? (pass->terms + 2) * FLT_EPSILON / 2
                              : (pass->terms + FACTORING_TERMS) * DBL_EPSILON / 2;
}

bool gw_pass_suits_float32(const gw_pass *pass) {
    const double step = step_of(pass), largest = largest_sum(pass);
    if (step > 0 && pass->dyadic && largest <= 0x1p22 * step)
        return true; /* nothing is rounded */
    return largest * relative_error(pass, GW_FLOAT32) <=
           (step > 0 ? SHARE_OF_STEP * step : MOST_NUDGE);
}

gw_truncation gw_pass_truncation(const gw_pass *pass, gw_dtype real) {
    const double step = step_of(pass), largest = largest_sum(pass);
    const double error = relative_error(pass, real);
    const bool narrow = gw_element_size(pass->input) <= 2 && largest * error <= MOST_NUDGE;
    gw_truncation rule = {.nudge = GW_NO_NUDGE, .gain = 1};
    if (step > 0)
        rule.nudge = (float)(SHARE_OF_STEP * step);
    else if (narrow)
        rule.nudge = fmaxf((float)(largest * error), GW_NO_NUDGE);
    else if (pass->denominator != 1)
        rule.gain += error;
    rule.allows_fft = largest * gw_fft_roundoff(real) <= rule.nudge;
    return rule;
}
