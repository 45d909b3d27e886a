/* The bins of a histogram: checks, defaults and edges. */
#include "histogram/front.h"

#include <float.h>

static gw_status check_edges(const gw_histogram_options *options) {
    const double *edges = options->edges;
    if (options->has_range)
        return GW_FAIL(GW_ERROR_VALUE, "range cannot be given together with edges");
    if (options->bins == 0)
        return GW_FAIL(GW_ERROR_VALUE, "bins is 0 with edges given; n bins need n + 1 edges");
    for (int64_t i = 0; i <= options->bins; i++) {
        if (!isfinite(edges[i]))
            return GW_FAIL(GW_ERROR_VALUE, "edge %lld of bins is %g; edges must be finite",
                           (long long)i, edges[i]);
        if (i > 0 && edges[i] <= edges[i - 1])
            return GW_FAIL(GW_ERROR_VALUE, "edge %lld of bins is %g, after %g; edges must increase",
                           (long long)i, edges[i], edges[i - 1]);
    }
    return GW_OK;
}

static gw_status read_checked(const gw_histogram_options *given, gw_histogram_options *options) {
    GW_TRY(gw_options_read("options", given, options, sizeof *options));
    const double low = options->range[0], high = options->range[1];
    if (options->bins < 0 || options->bins > GW_MAX_BINS)
        return GW_FAIL(GW_ERROR_VALUE, "bins is %lld; use 1 to %d", (long long)options->bins,
                       GW_MAX_BINS);
    if (options->edges)
        return check_edges(options);
    if (options->has_range && !(isfinite(low) && isfinite(high) && low < high))
        return GW_FAIL(GW_ERROR_VALUE,
                       "range is (%g, %g); give two finite numbers, the lower first", low, high);
    if (!options->has_range && (low != 0 || high != 0))
        return GW_FAIL(GW_ERROR_VALUE, "range is (%g, %g), but has_range is not set", low, high);
    return GW_OK;
}

static void set_range(gw_histogram_options *options, double low, double high) {
    options->has_range = true;
    options->range[0] = low;
    options->range[1] = high;
}

gw_status gw_bins_read(const gw_view *like, const gw_histogram_options *given,
                       gw_histogram_options *options) {
    GW_TRY(read_checked(given, options));
    GW_TRY(gw_axes_resolve(&options->axes, like->ndim, like->ndim, &options->axes));
    const bool few = gw_has_few_values(like->dtype);
    if (few && !options->has_range && !options->edges) {
        const gw_order order = gw_order_of(like->dtype, false);
        const double low = 0 - (double)order.sign;
        set_range(options, low, like->dtype == GW_BOOL ? 2 : low + (double)order.most + 1);
    }
    if (options->bins)
        return GW_OK;
    const double low = options->range[0], high = options->range[1];
    const double bins =
        few && low == floor(low) && high == floor(high) ? high - low : GW_USUAL_BINS;
    if (bins > GW_MAX_BINS)
        return GW_FAIL(GW_ERROR_VALUE,
                       "range is (%g, %g), too wide for one bin per value; give bins, up to %d",
                       low, high, GW_MAX_BINS);
    options->bins = (int64_t)bins;
    return GW_OK;
}

/* The nearest double on the side of `outwards`, for the 64-bit integers that lie between two. */
static double enclosing_value(uint64_t key, gw_dtype dtype, double outwards) {
    const gw_element element = gw_order_element(key, dtype);
    const double under = gw_binned_value(element, dtype, NAN);
    const bool exact = gw_binned_value(element, dtype, under) == under;
    return exact || outwards < 0 ? under : nextafter(under, outwards);
}

static gw_status find_extremes(gw_job *job, const gw_view arrays[GW_OPERANDS], gw_buffer *buffer,
                               uint64_t keys[2]) {
    const gw_view on_host = gw_view_dense(keys, GW_UINT64, 1, &(int64_t){2});
    gw_view on_device;
    gw_axes all;
    GW_TRY(gw_axes_resolve(NULL, arrays->ndim, arrays->ndim, &all));
    const gw_scan scan = gw_scan_make(arrays, GW_VALUES, &all);
    GW_TRY(gw_stage_input(job, &on_host, buffer, &on_device));
    GW_TRY(GW_BACKEND(job->device, gw_histogram)->extremes(job, &scan, on_device.data));
    return gw_stage_finish(job, &on_device, &on_host);
}

gw_status gw_bins_measure(gw_job *job, const gw_view arrays[GW_OPERANDS], gw_buffer *buffer,
                          gw_histogram_options *options) {
    uint64_t keys[2] = {UINT64_MAX, 0};
    if (gw_view_count(&arrays[GW_VALUES]) > 0)
        GW_TRY(find_extremes(job, arrays, buffer, keys));
    if (keys[0] > keys[1]) {
        set_range(options, 0, 1);
        return GW_OK;
    }
    const double low = enclosing_value(keys[0], arrays[GW_VALUES].dtype, -INFINITY);
    const double high = enclosing_value(keys[1], arrays[GW_VALUES].dtype, INFINITY);
    if (low < high)
        set_range(options, low, high);
    else if (low - 0.5 < high + 0.5)
        set_range(options, low - 0.5, high + 0.5);
    else /* too large for a half to show */
        set_range(options, nextafter(low, -DBL_MAX), nextafter(high, DBL_MAX));
    return GW_OK;
}

double gw_bins_edge(const gw_histogram_options *options, int64_t i) {
    if (options->edges)
        return options->edges[i];
    const double low = options->range[0], high = options->range[1], bins = (double)options->bins;
    if (i == options->bins)
        return high;
    const double edge = isfinite(high - low)
                            ? (double)i * ((high - low) / bins) + low
                            : 2 * ((double)i * ((high / 2 - low / 2) / bins) + low / 2);
    return edge < high ? edge : high;
}

void gw_bins_edges(const gw_histogram_options *options, double *restrict edges) {
    const gw_histogram_options unaliased = *options; /* so that the width is divided out once */
    for (int64_t i = 0; i <= unaliased.bins; i++)
        edges[i] = gw_bins_edge(&unaliased, i);
}

gw_status gw_histogram_edges(const gw_histogram_options *given, double *edges) {
    gw_histogram_options options;
    GW_REQUIRE(edges);
    GW_TRY(read_checked(given, &options));
    if (options.bins == 0 || !(options.has_range || options.edges))
        return GW_FAIL(GW_ERROR_VALUE, "options lack bins or a range; call gw_histogram_resolve()");
    gw_bins_edges(&options, edges);
    return GW_OK;
}
