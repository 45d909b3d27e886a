#include "convolve/factors.h"

#include "convolve/taps.h"

#include <stdlib.h>

const char *const GW_FACTOR_NAMES[GW_MAX_SPATIAL_AXES] = {"factors[0]", "factors[1]", "factors[2]"};

gw_status gw_product_read(gw_context *context, const gw_factors *factors, const gw_call *call,
                          gw_product *product) {
    for (int i = 0; i < gw_min(factors->count, GW_MAX_SPATIAL_AXES); i++) {
        const gw_view *given = &factors->along[i];
        GW_TRY(gw_view_read_doubles(context, GW_FACTOR_NAMES[i], given, call, &product->factor[i]));
        product->size[product->count++] = given->shape[0];
        const gw_view taps = gw_view_dense(product->factor[i], GW_FLOAT64, 1, given->shape);
        GW_TRY(gw_taps_check(GW_FACTOR_NAMES[i], &taps));
    }
    if (!isfinite(gw_product_norms(product).most))
        return GW_FAIL(GW_ERROR_VALUE, "the factors' product overflows; its taps must be finite");
    return GW_OK;
}

void gw_product_release(gw_product *product) {
    for (int i = 0; i < product->count; i++)
        free(product->factor[i]);
}

gw_status gw_product_expand(const gw_product *product, double **taps) {
    double count = 1;
    for (int i = 0; i < product->count; i++)
        count *= (double)product->size[i];
    if (count > GW_MOST_MADE_TAPS)
        return GW_FAIL(GW_ERROR_VALUE,
                       "method direct or fft would need a kernel of %.3g taps, and the most is "
                       "%.0f; use auto or separable",
                       count, GW_MOST_MADE_TAPS);
    double *all = *taps = malloc((size_t)count * sizeof *all);
    if (!all)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %.0f taps", count);
    for (int64_t at = 0; at < (int64_t)count; at++) {
        int64_t rest = at;
        all[at] = 1;
        for (int i = product->count - 1; i >= 0; rest /= product->size[i--])
            all[at] *= product->factor[i][rest % product->size[i]];
    }
    return GW_OK;
}

static bool is_bell(const double *taps, int64_t count) {
    bool bell = count % 2 == 1 && taps[count / 2] < 1;
    for (int64_t i = 0; i < count / 2; i++)
        bell &= taps[i] == taps[count - 1 - i] && taps[i] >= 0 && taps[i] < taps[i + 1];
    return bell;
}

/* From the middle outwards, each pair of taps makes up what it can of the others' rounding. */
void gw_product_round(gw_product *product) {
    for (int i = 0; i < product->count; i++) {
        const int64_t middle = product->size[i] / 2;
        double *taps = product->factor[i] + middle, lost = 0;
        if (middle == 0 || !is_bell(product->factor[i], product->size[i]))
            continue;
        for (int64_t j = 0; j <= middle; j++) {
            const double exact = taps[j], most = 2 * FLT_EPSILON * exact;
            taps[j] = taps[-j] = (float)(exact + fmin(fmax(lost / 2, -most), most));
            lost += (exact - taps[j]) * (j > 0 ? 2 : 1);
        }
    }
}

gw_status gw_product_normalize(gw_product *product) {
    for (int i = 0; i < gw_min(product->count, GW_MAX_SPATIAL_AXES); i++)
        GW_TRY(gw_taps_normalize(GW_FACTOR_NAMES[i], product->factor[i], product->size[i]));
    return GW_OK;
}

gw_tap_norms gw_product_norms(const gw_product *product) {
    gw_tap_norms all = {1, 1, 1};
    for (int i = 0; i < product->count; i++) {
        const gw_tap_norms own = gw_taps_norms(product->factor[i], product->size[i]);
        all = (gw_tap_norms){all.sum * own.sum, all.most * own.most, all.least * own.least};
    }
    return all;
}

double gw_product_sum(const gw_product *product) {
    double sum = 1;
    for (int i = 0; i < product->count; i++)
        sum *= gw_taps_sum(product->factor[i], product->size[i]);
    return sum;
}

bool gw_product_cancels(const gw_product *product) {
    return !(fabs(gw_product_sum(product)) > FLT_EPSILON * gw_product_norms(product).sum);
}

/* The least and the largest of some numbers. */
typedef struct span {
    double low, high;
} span;

static span scaled_span(span of, double scale) {
    return (span){fmin(of.low * scale, of.high * scale), fmax(of.low * scale, of.high * scale)};
}

void gw_product_find_peak(const gw_product *product, int64_t *index) {
    span rest[GW_MAX_SPATIAL_AXES + 1]; /* of the products of the factors from each on */
    rest[product->count] = (span){1, 1};
    for (int i = product->count - 1; i >= 0; i--) {
        rest[i] = (span){INFINITY, -INFINITY};
        for (int64_t j = 0; j < product->size[i]; j++) {
            const span own = scaled_span(rest[i + 1], product->factor[i][j]);
            rest[i] = (span){fmin(rest[i].low, own.low), fmax(rest[i].high, own.high)};
        }
    }
    double chosen = 1;
    for (int i = 0; i < product->count; i++) {
        const double *taps = product->factor[i];
        index[i] = 0;
        for (int64_t j = 1; j < product->size[i]; j++)
            if (scaled_span(rest[i + 1], chosen * taps[j]).high >
                scaled_span(rest[i + 1], chosen * taps[index[i]]).high)
                index[i] = j;
        chosen *= taps[index[i]];
    }
}

void gw_factor_fold(gw_correlation *problem, int axis, double *factor) {
    const int64_t cells = problem->input_size[axis];
    const int64_t period = gw_boundary_period(problem->border.rule[axis], cells);
    int64_t *count = &problem->kernel_size[axis], *origin = &problem->origin[axis];
    if (cells == 0 || problem->output_size[axis] != cells || *count <= 2 * cells + 1)
        return;
    if (period > 0) {
        for (int64_t i = period; i < *count; i++)
            factor[i % period] += factor[i];
        *count = period;
        *origin %= period;
        return;
    }
    /* From a whole axis away, every output's taps lie outside. */
    const int64_t first = gw_max(-cells - *origin, 0), last = gw_min(cells - *origin, *count - 1);
    factor[first] = gw_taps_sum(factor, first + 1);
    factor[last] = gw_taps_sum(factor + last, *count - last);
    *count = last - first + 1;
    *origin += first;
    memmove(factor, factor + first, *count * sizeof *factor);
}

void gw_factors_balance(const int64_t size[3], double gain, bool with_ones, double *factors) {
    const int scaled = gw_taps_scaled_axis(size);
    double *keeper = factors;
    for (int axis = 0; axis < 3; factors += size[axis++]) {
        if (axis == scaled) {
            keeper = factors;
            continue;
        }
        const double most = gw_taps_norms(factors, size[axis]).most;
        const bool ones = with_ones || size[axis] == 1 || most == 0;
        const double unit =
            ones && gw_taps_are_equal(factors, size[axis]) ? factors[0] : ldexp(2, ilogb(most));
        for (int64_t i = 0; i < size[axis]; i++)
            factors[i] = unit != 0 ? factors[i] / unit : 1;
        gain *= unit;
    }
    for (int64_t i = 0; i < size[scaled]; i++)
        keeper[i] *= gain;
}
