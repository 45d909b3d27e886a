/* Distances here are in units of 1 / (2 * to) input cells. Every one is then whole, so a weight of
 * 0 is exactly that. */
#include "sample/windows.h"

#include <stdlib.h>

/* The filter's cell: an input's, or an output's if that is wider. */
static double width_of(gw_axis_scale scale) {
    return 2 * (double)gw_max(scale.from, scale.to);
}

/* From an output's centre to the nearest input centre that has no weight. */
static double radius_of(gw_axis_scale scale) {
    if (scale.filter == GW_FILTER_AREA || scale.from == scale.to)
        return (double)scale.from + (double)scale.to;
    return width_of(scale) * gw_interpolant_of(scale.filter).taps / 2;
}

static double centre_of(gw_axis_scale scale, int64_t output) {
    return (double)(2 * output + 1) * (double)scale.from - (double)scale.to;
}

/* The inputs within the radius, which may lie outside. */
static gw_window span_of(gw_axis_scale scale, int64_t output) {
    const double unit = 2 * (double)scale.to, centre = centre_of(scale, output);
    const int64_t first = (int64_t)floor((centre - radius_of(scale)) / unit) + 1;
    return (gw_window){first, (int64_t)ceil((centre + radius_of(scale)) / unit) - first};
}

gw_window gw_axis_inputs(gw_axis_scale scale, gw_window outputs) {
    const gw_window last = span_of(scale, outputs.first + outputs.count - 1);
    const int64_t first = gw_clamp(span_of(scale, outputs.first).first, 0, scale.from - 1);
    return (gw_window){first, gw_clamp(last.first + last.count, 1, scale.from) - first};
}

/* In proportion to the weight at a distance within the radius. */
static double weight_at(gw_axis_scale scale, double distance) {
    if (scale.filter == GW_FILTER_AREA) /* the overlap of the two cells */
        return fmin(radius_of(scale) - distance, 2 * (double)gw_min(scale.from, scale.to));
    const double x = distance / width_of(scale), fraction = x - floor(x);
    if (scale.filter == GW_FILTER_LANCZOS3)
        return fraction == 0 ? x == 0
                             : 3 * sin(M_PI * x) * sin(M_PI * x / 3) / (M_PI * M_PI * x * x);
    const int taps = gw_interpolant_of(scale.filter).taps;
    double weights[4];
    GW_TAP_WEIGHTS(double, taps, fraction, weights);
    return weights[gw_taps_before(taps) - (int)x];
}

/* One output's taps. Those outside the input add their weight to its edge. */
static gw_window weigh(gw_axis_scale scale, int64_t output, double *weights) {
    const gw_window span = span_of(scale, output);
    const gw_window window = gw_axis_inputs(scale, (gw_window){output, 1});
    const double unit = 2 * (double)scale.to, centre = centre_of(scale, output);
    double sum = 0;
    for (int64_t i = span.first; i < span.first + span.count; i++) {
        const double distance = fabs((double)i * unit - centre);
        const double weight = distance < radius_of(scale) ? weight_at(scale, distance) : 0;
        weights[gw_clamp(i, 0, scale.from - 1) - window.first] += weight;
        sum += weight;
    }
    for (int64_t i = 0; i < window.count; i++)
        weights[i] /= sum;
    return window;
}

gw_status gw_axis_table_make(const gw_job *job, gw_axis_scale scale, gw_window outputs,
                             int64_t origin, gw_axis_table *table) {
    if (table->outputs.first == outputs.first && table->outputs.count == outputs.count &&
        table->origin == origin)
        return GW_OK;
    const int64_t pitch =
        gw_min((int64_t)ceil(radius_of(scale) / (double)scale.to) + 1, scale.from);
    const size_t each = sizeof(gw_window) + pitch * sizeof(double);
    gw_window *windows = calloc(outputs.count, each); /* the weights follow them */
    if (!windows)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the filters of %lld cells",
                       (long long)outputs.count);
    double *weights = (double *)(windows + outputs.count);
    for (int64_t i = 0; i < outputs.count; i++) {
        windows[i] = weigh(scale, outputs.first + i, weights + i * pitch);
        windows[i].first -= origin;
    }
    table->outputs.count = 0;
    const gw_status status =
        gw_buffer_fill(job, &table->buffer, windows, outputs.count * (int64_t)each);
    free(windows);
    GW_TRY(status);
    const gw_window *placed = table->buffer.data;
    table->windows = (gw_windows){placed, (const double *)(placed + outputs.count), pitch};
    table->outputs = outputs;
    table->origin = origin;
    return GW_OK;
}
