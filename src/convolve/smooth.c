/* Filters that are given by their factors. The factors are made in kernels.c. */
#include "convolve/plan.h"

/* The shape of the factors' product, as a view without data. */
static gw_status product_form(const gw_factors *factors, const gw_convolve_options *given,
                              gw_view *form) {
    gw_convolve_options options;
    int64_t shape[GW_MAX_SPATIAL_AXES];
    GW_REQUIRE(factors);
    if (factors->count < 1 || factors->count > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "there are %d factors; give 1, 2 or 3", factors->count);
    GW_TRY(gw_options_read("options", given, &options, sizeof options));
    if (options.axes.count != 0 && options.axes.count != factors->count)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d, but there are %d factors; give one for each",
                       options.axes.count, factors->count);
    for (int i = 0; i < factors->count; i++) {
        const gw_view *factor = &factors->along[i];
        GW_TRY(gw_data_check_form(GW_FACTOR_NAMES[i], factor));
        if (factor->ndim != 1 || factor->shape[0] == 0)
            return GW_FAIL(GW_ERROR_VALUE, "%s has shape %s; it must have one axis, not empty",
                           GW_FACTOR_NAMES[i], gw_shape_text(factor->ndim, factor->shape).text);
        shape[i] = factor->shape[0];
    }
    *form = gw_view_dense(NULL, GW_UINT8, factors->count, shape);
    return GW_OK;
}

gw_status gw_separable_shape(const gw_view *input, const gw_factors *factors,
                             const gw_convolve_options *options, int64_t *shape) {
    gw_view form;
    GW_TRY(product_form(factors, options, &form));
    return gw_convolve_shape(input, &form, options, shape);
}

gw_status gw_separable(gw_context *context, const gw_view *input, const gw_factors *factors,
                       const gw_view *output, const gw_convolve_options *options,
                       const gw_call *call) {
    gw_view form;
    GW_TRY(product_form(factors, options, &form));
    return gw_convolve_once(context, input, &form, factors, output, options, false, call);
}

gw_status gw_separable_plan_create(gw_context *context, const gw_view *like,
                                   const gw_factors *factors, const gw_convolve_options *options,
                                   gw_convolve_plan **plan) {
    gw_view form;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(product_form(factors, options, &form));
    return gw_convolve_plan_make(context, like, &form, factors, options, plan);
}

gw_status gw_gaussian(gw_context *context, const gw_view *input, int count, const double *sigma,
                      const int64_t *order, double truncate, const gw_view *output,
                      const gw_convolve_options *options, const gw_call *call) {
    gw_factors factors;
    GW_TRY(gw_factors_gaussian(count, sigma, order, truncate, &factors));
    const gw_status status = gw_separable(context, input, &factors, output, options, call);
    gw_factors_free(&factors);
    return status;
}

gw_status gw_box_mean(gw_context *context, const gw_view *input, int count, const int64_t *size,
                      const gw_view *output, const gw_convolve_options *options,
                      const gw_call *call) {
    gw_factors factors;
    gw_view form;
    GW_TRY(gw_factors_box(count, size, &factors));
    gw_status status = product_form(&factors, options, &form);
    if (status == GW_OK)
        status = gw_convolve_once(context, input, &form, &factors, output, options, true, call);
    gw_factors_free(&factors);
    return status;
}
