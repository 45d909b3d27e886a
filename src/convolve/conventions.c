/* What SciPy's conventions ask of a resolved problem. */
#include "convolve/cells.h"
#include "convolve/request.h"
#include "convolve/taps.h"
#include "convolve/truncation.h"

/* More taps than this may be worth float64, if that allows an FFT. */
static const int64_t MOST_DIRECT_TAPS = 256;

static const char *const NAMES[] = {"truncate", "stepwise", "skip_zeros", "flush"};

gw_status gw_conventions_parse(const char *names, uint64_t *conventions) {
    GW_REQUIRE(names);
    GW_REQUIRE(conventions);
    *conventions = 0;
    for (names += strspn(names, ", "); *names; names += strspn(names, ", ")) {
        char name[32] = "";
        const size_t length = strcspn(names, ", ");
        int index;
        memcpy(name, names, length < sizeof name ? length : sizeof name - 1);
        GW_TRY(gw_name_find("conventions", name, NAMES, GW_COUNT_OF(NAMES), &index));
        *conventions |= 1U << index;
        names += length;
    }
    return GW_OK;
}

gw_status gw_conventions_check(const gw_convolve_options *options) {
    if (options->conventions >> GW_COUNT_OF(NAMES))
        return GW_FAIL(GW_ERROR_VALUE,
                       "conventions is %llu; it may hold only the bits of gw_convention",
                       (unsigned long long)options->conventions);
    if (options->conventions &&
        (options->mask || options->nan != GW_NAN_PROPAGATE || options->normalize))
        return GW_FAIL(GW_ERROR_VALUE,
                       "conventions cannot go with a mask, normalize, or nan other than propagate");
    if (options->conventions & GW_CONVOLVE_STEPWISE && options->extent != GW_EXTENT_SAME)
        return GW_FAIL(GW_ERROR_VALUE, "conventions holds stepwise, for which extent must be same");
    return GW_OK;
}

bool gw_request_truncates(const gw_convolve_request *request) {
    return request->options.conventions & GW_CONVOLVE_TRUNCATE &&
           gw_dtype_is_whole(request->options.dtype);
}

static void amplify(double *taps, int64_t count, double gain) {
    for (int64_t i = 0; i < count; i++)
        taps[i] *= gain;
}

/* A factor of the problem, which the request owns. */
static double *factor_of(const gw_convolve_request *request, int axis) {
    return request->taps + (request->problem.factors[axis] - request->taps);
}

static bool has_dyadic_factors(const gw_correlation *problem) {
    bool dyadic = true;
    for (int axis = 0; axis < 3 && problem->factors[0]; axis++)
        dyadic &= gw_taps_are_dyadic(problem->factors[axis], problem->kernel_size[axis]);
    return dyadic;
}

static void truncate_once(gw_convolve_request *request, const gw_product *product) {
    gw_correlation *problem = &request->problem;
    const int64_t *size = problem->kernel_size, count = product ? 0 : gw_box_cells(size);
    gw_pass pass = gw_pass_of(problem, problem->taps, count);
    for (int i = 0; product && i < product->count; i++) {
        pass.terms += (double)product->size[i];
        pass.denominator *= gw_taps_denominator(product->factor[i], product->size[i]);
    }
    pass.magnitude = problem->norms.sum;
    if (!product && pass.dyadic && !has_dyadic_factors(problem) && gw_element_size(pass.input) == 8)
        problem->factors[GW_Z] = problem->factors[GW_Y] = problem->factors[GW_X] = NULL;
    pass.dyadic &= has_dyadic_factors(problem);
    const bool wants_fft = !problem->factors[0] && count > MOST_DIRECT_TAPS;
    const bool single = gw_pass_suits_float32(&pass) &&
                        (!wants_fft || gw_pass_truncation(&pass, GW_FLOAT32).allows_fft);
    problem->real = single ? GW_FLOAT32 : GW_FLOAT64;
    const gw_truncation rule = gw_pass_truncation(&pass, problem->real);
    problem->nudge = rule.nudge;
    problem->bars_fft = !rule.allows_fft;
    amplify(request->taps, count, rule.gain);
    if (problem->factors[0])
        amplify(factor_of(request, gw_taps_scaled_axis(size)), size[gw_taps_scaled_axis(size)],
                rule.gain);
}

/* The second pass has the first one's results for inputs, which are of the same type. */
static void truncate_twice(gw_convolve_request *request) {
    gw_correlation *problem = &request->problem;
    const int64_t *size = problem->kernel_size;
    const gw_pass down = gw_pass_of(problem, problem->factors[GW_Y], size[GW_Y]);
    const gw_pass along = gw_pass_of(problem, problem->factors[GW_X], size[GW_X]);
    problem->real =
        gw_pass_suits_float32(&down) && gw_pass_suits_float32(&along) ? GW_FLOAT32 : GW_FLOAT64;
    const gw_truncation first = gw_pass_truncation(&down, problem->real);
    const gw_truncation second = gw_pass_truncation(&along, problem->real);
    problem->halfway_nudge = first.nudge;
    problem->nudge = second.nudge;
    amplify(factor_of(request, GW_Y), size[GW_Y], first.gain);
    amplify(factor_of(request, GW_X), size[GW_X], second.gain);
}

static bool has_zero_taps(const gw_correlation *problem) {
    for (int64_t i = 0; problem->taps && i < gw_box_cells(problem->kernel_size); i++)
        if (problem->taps[i] == 0)
            return true;
    return false;
}

/* The central difference needs no help to cancel, if its products are exact. */
static bool needs_differences(const double *factor, int64_t count) {
    int exponent;
    return factor && gw_taps_are_odd(factor, count) &&
           (count > 3 || fabs(frexp(factor[0], &exponent)) != 0.5);
}

void gw_conventions_apply(gw_convolve_request *request, const gw_product *product) {
    gw_correlation *problem = &request->problem;
    const uint64_t asked = request->options.conventions;
    const bool finite = !gw_dtype_is_float(problem->input_dtype) && isfinite(problem->border.fill);
    problem->flushes = asked & GW_CONVOLVE_FLUSH;
    problem->skips_zeros =
        asked & GW_CONVOLVE_SKIP_ZEROS && !finite && (request->unread || has_zero_taps(problem));
    if (problem->skips_zeros)
        problem->factors[GW_Z] = problem->factors[GW_Y] = problem->factors[GW_X] = NULL;
    for (int axis = 0; axis < 3 && problem->flushes && !gw_request_truncates(request); axis++)
        problem->odd[axis] = needs_differences(problem->factors[axis], problem->kernel_size[axis]);
    if (request->halfway)
        truncate_twice(request);
    else if (gw_request_truncates(request) && !request->unread)
        truncate_once(request, product);
}
