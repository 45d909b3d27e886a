/* The ready-made kernels and factors. */
#include "convolve/taps.h"
#include "gridwave/smooth.h"

#include <math.h>

enum {
    HIGHEST_ORDER = 3
};

/* A sigma up to this counts as 0, as it does in SciPy. */
static const double NO_SIGMA = 1e-15;

/* A tap, from its squared distance to the middle. */
typedef double profile(double squared, double radius);

static double bell(double squared, double radius) {
    (void)radius;
    return exp(-0.5 * squared);
}

static double ball(double squared, double radius) {
    return sqrt(squared) <= radius;
}

static gw_status check_ndim(int ndim, gw_view *kernel) {
    GW_REQUIRE(kernel);
    *kernel = (gw_view){0};
    if (ndim < 1 || ndim > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "ndim is %d; a kernel has 1, 2 or 3 axes", ndim);
    return GW_OK;
}

static double gaussian_side(double sigma, double truncate) {
    return 2 * floor(truncate * sigma + 0.5) + 1;
}

static gw_status check_length(const char *name, double length) {
    if (!(isfinite(length) && length >= 0))
        return GW_FAIL(GW_ERROR_VALUE, "%s is %g; it must be finite, and 0 or more", name, length);
    return GW_OK;
}

/* `name` is the argument that set the sides. Distances along each axis are divided by its `unit`.
 */
static gw_status make(const char *name, int ndim, const double *sides, const double *unit,
                      profile *tap, double radius, gw_view *kernel) {
    double count = 1;
    for (int axis = 0; axis < ndim; axis++)
        count *= sides[axis];
    if (count > GW_MOST_MADE_TAPS)
        return GW_FAIL(GW_ERROR_VALUE, "%s gives a kernel of %.3g taps; the most is %.0f", name,
                       count, GW_MOST_MADE_TAPS);
    int64_t shape[GW_MAX_SPATIAL_AXES];
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = (int64_t)sides[axis];
    GW_TRY(gw_view_allocate((gw_device){GW_DEVICE_CPU, 0}, GW_FLOAT64, ndim, shape, kernel));
    double *taps = kernel->data;
    for (int64_t i = 0; i < (int64_t)count; i++) {
        double squared = 0;
        int64_t rest = i;
        for (int axis = ndim - 1; axis >= 0; rest /= shape[axis--]) {
            const int64_t offset = rest % shape[axis] - shape[axis] / 2;
            const double distance = offset ? (double)offset / unit[axis] : 0;
            squared += distance * distance;
        }
        taps[i] = tap(squared, radius);
    }
    return gw_taps_normalize("kernel", taps, (int64_t)count);
}

static const double CELLS[GW_MAX_SPATIAL_AXES] = {1, 1, 1};

gw_status gw_kernel_gaussian(int ndim, const double *sigma, gw_view *kernel) {
    double sides[GW_MAX_SPATIAL_AXES];
    GW_TRY(check_ndim(ndim, kernel));
    GW_REQUIRE(sigma);
    for (int axis = 0; axis < ndim; axis++) {
        GW_TRY(check_length("sigma", sigma[axis]));
        sides[axis] = gaussian_side(sigma[axis], 4);
    }
    return make("sigma", ndim, sides, sigma, bell, 0, kernel);
}

gw_status gw_kernel_disk(int ndim, double radius, gw_view *kernel) {
    GW_TRY(check_ndim(ndim, kernel));
    GW_TRY(check_length("radius", radius));
    const double side = 2 * floor(radius) + 1;
    return make("radius", ndim, (const double[]){side, side, side}, CELLS, ball, radius, kernel);
}

gw_status gw_kernel_box(int ndim, const int64_t *size, gw_view *kernel) {
    double sides[GW_MAX_SPATIAL_AXES];
    GW_TRY(check_ndim(ndim, kernel));
    GW_REQUIRE(size);
    for (int axis = 0; axis < ndim; axis++) {
        if (size[axis] < 1)
            return GW_FAIL(GW_ERROR_VALUE, "size is %lld; it must be 1 or more",
                           (long long)size[axis]);
        sides[axis] = (double)size[axis];
    }
    return make("size", ndim, sides, CELLS, ball, INFINITY, kernel);
}

/* ---- Factors ---- */

/* The Gaussian's derivatives are it times a Hermite polynomial of x / sigma, over (-sigma)^order.
 */
static void differentiate(double sigma, int64_t order, const gw_view *factor) {
    double *taps = factor->data;
    const int64_t radius = factor->shape[0] / 2;
    for (int64_t i = -radius; i <= radius; i++) {
        const double x = (double)i / sigma;
        const double hermite[] = {1, x, x * x - 1, x * (x * x - 3)};
        taps[radius + i] *= hermite[order] / pow(-sigma, (double)order);
    }
}

static gw_status make_gaussian_factor(double sigma, int64_t order, double truncate,
                                      gw_view *factor) {
    GW_TRY(check_length("sigma", sigma));
    if (order < 0 || order > HIGHEST_ORDER)
        return GW_FAIL(GW_ERROR_VALUE, "order is %lld; it must be from 0 to %d", (long long)order,
                       HIGHEST_ORDER);
    const double side = gaussian_side(sigma, truncate);
    GW_TRY(make("sigma", 1, &side, &sigma, bell, 0, factor));
    if (order > 0 && sigma > NO_SIGMA)
        differentiate(sigma, order, factor);
    return GW_OK;
}

static gw_status start_factors(int count, gw_factors *factors) {
    GW_REQUIRE(factors);
    *factors = (gw_factors){0};
    if (count < 1 || count > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "%d axes are to be filtered; 1, 2 or 3 can be", count);
    factors->count = count;
    return GW_OK;
}

static gw_status finish_factors(gw_status status, gw_factors *factors) {
    if (status != GW_OK)
        gw_factors_free(factors);
    return status;
}

gw_status gw_factors_gaussian(int count, const double *sigma, const int64_t *order, double truncate,
                              gw_factors *factors) {
    GW_TRY(start_factors(count, factors));
    GW_REQUIRE(sigma);
    gw_status status = check_length("truncate", truncate);
    for (int i = 0; i < count && status == GW_OK; i++)
        status = make_gaussian_factor(sigma[i], order ? order[i] : 0, truncate, &factors->along[i]);
    return finish_factors(status, factors);
}

gw_status gw_factors_box(int count, const int64_t *size, gw_factors *factors) {
    GW_TRY(start_factors(count, factors));
    GW_REQUIRE(size);
    gw_status status = GW_OK;
    for (int i = 0; i < count && status == GW_OK; i++)
        status = gw_kernel_box(1, &size[i], &factors->along[i]);
    return finish_factors(status, factors);
}

void gw_factors_free(gw_factors *factors) {
    for (int i = 0; factors && i < gw_min(factors->count, GW_MAX_SPATIAL_AXES); i++)
        gw_view_free(&factors->along[i]);
}
