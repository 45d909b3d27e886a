#include "convolve/taps.h"

#include "convolve/cells.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    PEDESTAL_SAMPLES = 1024,
    FEWEST_PEDESTAL_TAPS = 16 /* a smaller kernel has no room for one beside its peak */
};

/* A peak stands this many interquartile ranges above a pedestal; Gaussian noise reaches 3.5. */
static const double PEAK_PROMINENCE = 4;

/* Knuth's two-sum, which needs no branch. */
static void add_exactly(double term, double *sum, double *lost) {
    const double next = *sum + term, taken = next - *sum;
    *lost += (*sum - (next - taken)) + (term - taken);
    *sum = next;
}

/* Several sums go side by side, so that few steps wait for the one before. */
double gw_taps_sum(const double *taps, int64_t count) {
    double sums[4] = {0}, losses[4] = {0}, sum = 0, lost = 0;
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int k = 0; k < 4; k++)
            add_exactly(taps[i + k], &sums[k], &losses[k]);
    for (int k = 0; k < 4; k++) {
        add_exactly(sums[k], &sum, &lost);
        lost += losses[k];
    }
    for (; i < count; i++)
        add_exactly(taps[i], &sum, &lost);
    return sum + lost;
}

static void unravel(int64_t flat, int ndim, const int64_t *shape, int64_t *index) {
    for (int axis = ndim - 1; axis >= 0; axis--) {
        index[axis] = flat % shape[axis];
        flat /= shape[axis];
    }
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

static double smaller(double a, double b) {
    return a < b ? a : b;
}

static gw_tap_norms norms_of(double tap) {
    return (gw_tap_norms){
        .sum = fabs(tap), .most = fabs(tap), .least = tap != 0 ? fabs(tap) : INFINITY};
}

static gw_tap_norms joined(gw_tap_norms a, gw_tap_norms b) {
    return (gw_tap_norms){
        .sum = a.sum + b.sum, .most = larger(b.most, a.most), .least = smaller(b.least, a.least)};
}

/* Several runs go side by side, which the compiler turns into vectors. */
gw_tap_norms gw_taps_norms(const double *taps, int64_t count) {
    double sums[4] = {0}, mosts[4] = {0}, leasts[4] = {INFINITY, INFINITY, INFINITY, INFINITY};
    gw_tap_norms norms = norms_of(0);
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
#pragma GCC unroll 1
        for (int k = 0; k < 4; k++) {
            const gw_tap_norms own = norms_of(taps[i + k]);
            sums[k] += own.sum;
            mosts[k] = larger(own.most, mosts[k]);
            leasts[k] = smaller(own.least, leasts[k]);
        }
    for (int k = 0; k < 4; k++)
        norms = joined(norms, (gw_tap_norms){sums[k], mosts[k], leasts[k]});
    for (; i < count; i++)
        norms = joined(norms, norms_of(taps[i]));
    norms.least = smaller(norms.least, norms.most);
    return norms;
}

gw_status gw_taps_check(const char *name, const gw_view *taps) {
    const double *values = taps->data;
    const int64_t count = gw_view_count(taps);
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i]))
            continue;
        int64_t index[GW_MAX_AXES];
        unravel(i, taps->ndim, taps->shape, index);
        return GW_FAIL(GW_ERROR_VALUE, "%s holds %g at %s; its taps must be finite", name,
                       values[i], gw_shape_text(taps->ndim, index).text);
    }
    return GW_OK;
}

static bool is_only_rounding(double sum, gw_tap_norms norms) {
    return !(fabs(sum) > FLT_EPSILON * norms.sum);
}

bool gw_taps_cancel(const double *taps, int64_t count) {
    return is_only_rounding(gw_taps_sum(taps, count), gw_taps_norms(taps, count));
}

bool gw_taps_are_equal(const double *taps, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (taps[i] != taps[0])
            return false;
    return true;
}

bool gw_taps_are_odd(const double *taps, int64_t count) {
    bool odd = count % 2 == 1 && count > 1;
    for (int64_t i = 0; i <= count / 2 && odd; i++)
        odd = taps[i] == -taps[count - 1 - i];
    return odd;
}

gw_status gw_taps_rescale(const char *name, double *taps, int64_t count, gw_tap_norms *norms) {
    const double sum = gw_taps_sum(taps, count);
    if (is_only_rounding(sum, *norms))
        return GW_FAIL(GW_ERROR_VALUE, "%s sums to %g, so normalize cannot scale it to sum 1", name,
                       sum);
    for (int64_t i = 0; i < count; i++)
        taps[i] /= sum;
    norms->sum /= fabs(sum);
    norms->most /= fabs(sum);
    norms->least = larger(norms->least / fabs(sum), DBL_TRUE_MIN);
    return GW_OK;
}

gw_status gw_taps_normalize(const char *name, double *taps, int64_t count) {
    gw_tap_norms norms = gw_taps_norms(taps, count);
    return gw_taps_rescale(name, taps, count, &norms);
}

void gw_taps_find_peak(const gw_view *taps, int64_t *index) {
    const double *values = taps->data;
    const int64_t count = gw_view_count(taps);
    int64_t peak = 0;
    for (int64_t i = 1; i < count; i++)
        peak = values[i] > values[peak] ? i : peak;
    unravel(peak, taps->ndim, taps->shape, index);
}

static gw_misfit misfit(const double *taps, const int64_t size[3], const double *factors,
                        double largest, double hopeless) {
    const double *along_y = factors + size[GW_Z], *along_x = along_y + size[GW_Y];
    const double rounding = 4 * DBL_EPSILON * largest;
    double wrong = 0, magnitude = 0, worst = 0;
    for (int64_t z = 0; z < size[GW_Z]; z++) {
        for (int64_t y = 0; y < size[GW_Y]; y++) {
            for (int64_t x = 0; x < size[GW_X]; x++, taps++) {
                const double error = fabs(factors[z] * along_y[y] * along_x[x] - *taps);
                wrong += error;
                magnitude += fabs(*taps);
                if (error - rounding > worst * fabs(*taps))
                    worst = (error - rounding) / fabs(*taps);
            }
            if (wrong > hopeless)
                return (gw_misfit){INFINITY, INFINITY};
        }
    }
    return (gw_misfit){magnitude > 0 ? wrong / magnitude : 0, worst};
}

int gw_taps_scaled_axis(const int64_t size[3]) {
    return size[GW_X] > 1 ? GW_X : size[GW_Y] > 1 ? GW_Y : size[GW_Z] > 1 ? GW_Z : GW_X;
}

/* The factors are the lines through the largest tap. */
gw_misfit gw_taps_factorize(const double *taps, const int64_t size[3], double largest,
                            double hopeless, double *factors) {
    const int64_t step[3] = {size[GW_Y] * size[GW_X], size[GW_X], 1};
    int64_t pivot = 0, index[3];
    while (fabs(taps[pivot]) < largest)
        pivot++;
    unravel(pivot, 3, size, index);
    const int scaled = gw_taps_scaled_axis(size);
    double *factor = factors;
    for (int axis = 0; axis < 3; axis++) {
        for (int64_t i = 0; i < size[axis]; i++) {
            const double tap = taps[pivot + (i - index[axis]) * step[axis]];
            *factor++ = axis == scaled ? tap : taps[pivot] != 0 ? tap / taps[pivot] : 1;
        }
    }
    return misfit(taps, size, factors, largest, hopeless);
}

static int compare_taps(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The pedestal is the median tap. A prime stride samples all rows and columns of a large PSF. */
double gw_taps_pedestal(const double *taps, int64_t count) {
    const int64_t stride = 1000000007, taken = gw_min(count, PEDESTAL_SAMPLES);
    if (count < FEWEST_PEDESTAL_TAPS)
        return 0;
    double sample[PEDESTAL_SAMPLES];
    for (int64_t i = 0; i < taken; i++)
        sample[i] = taps[i * stride % count];
    qsort(sample, taken, sizeof *sample, compare_taps);
    const double median = sample[taken / 2], spread = sample[3 * taken / 4] - sample[taken / 4];
    const gw_tap_norms norms = gw_taps_norms(taps, count);
    const bool has_peak = norms.most - median > PEAK_PROMINENCE * spread;
    /* Half of a widefield PSF can lie under its median too, in a haze that is not flat. */
    const double floor_level = sample[taken / 10];
    return has_peak && floor_level * (double)count > norms.sum / 2 ? median : 0;
}

void gw_taps_reverse(double *taps, int64_t count) {
    for (int64_t i = 0; i < count / 2; i++) {
        const double tap = taps[i];
        taps[i] = taps[count - 1 - i];
        taps[count - 1 - i] = tap;
    }
}
