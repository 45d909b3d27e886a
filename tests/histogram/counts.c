#include "histogram/counts.h"

#include <math.h>
#include <stdlib.h>

static const gw_view *view_of(const test_array *array) {
    return array->values ? &array->view : NULL;
}

gw_histogram_options even_bins(int64_t bins, double low, double high) {
    return (gw_histogram_options){.size = sizeof(gw_histogram_options),
                                  .bins = bins,
                                  .has_range = true,
                                  .range = {low, high}};
}

double *reference_edges(const gw_histogram_options *options) {
    const int64_t bins = options->bins;
    const double low = options->range[0], high = options->range[1];
    double *edges = test_allocate(bins + 1, sizeof *edges);
    for (int64_t i = 0; i <= bins; i++)
        edges[i] = options->edges ? options->edges[i]
                   : i == bins    ? high
                                  : (double)i * ((high - low) / (double)bins) + low;
    return edges;
}

/* The bin, or bins + the tally. */
static int64_t reference_place(double value, const double *edges, int64_t bins) {
    if (isnan(value))
        return bins + GW_OUTSIDE_NAN;
    if (value < edges[0] || value > edges[bins])
        return bins + (value < edges[0] ? GW_OUTSIDE_BELOW : GW_OUTSIDE_ABOVE);
    int64_t low = 0, high = bins;
    while (high - low > 1)
        *(edges[(low + high) / 2] <= value ? &low : &high) = (low + high) / 2;
    return low;
}

/* (layers, bins + tallies) */
static double *reference_sums(const problem *given, const gw_histogram_options *resolved) {
    const test_stack *stack = &given->stack;
    const int64_t width = resolved->bins + GW_OUTSIDE_TALLIES;
    double *edges = reference_edges(resolved);
    double *sums = test_allocate(test_layer_count(stack) * width, sizeof *sums);
    for (int64_t i = 0; i < given->input.count; i++)
        if (!given->mask.values || test_broadcast_value(&given->mask, stack, i) != 0)
            sums[test_layer_of(stack, i) * width +
                 reference_place(given->input.values[i], edges, resolved->bins)] +=
                given->weights.values ? test_broadcast_value(&given->weights, stack, i) : 1;
    free(edges);
    return sums;
}

static void compare(const problem *given, test_array *result, const double *wanted, int64_t width,
                    double start) {
    const int64_t last = result->view.shape[result->view.ndim - 1];
    const double *got = test_array_read(result);
    for (int64_t i = 0; i < result->count; i++) {
        const double sum = wanted[i / last * width + i % last] + start;
        if (!(fabs(got[i] - sum) <= (given->weights.values ? 1e-11 * sum : 0)))
            fail_msg(
                "%s, %lld cells, %lld bins: entry %lld of %lld in layer %lld is %.17g, not %.17g",
                gw_dtype_name(given->input.view.dtype), (long long)given->input.count,
                (long long)width - GW_OUTSIDE_TALLIES, (long long)(i % last), (long long)last,
                (long long)(i / last), got[i], sum);
    }
}

void check_counts(const test_target *target, problem *given, test_random *random) {
    const gw_view *input = &given->input.view, *mask = view_of(&given->mask);
    given->options.size = sizeof given->options;
    given->options.axes = given->stack.axes;
    gw_histogram_options resolved = given->options;
    assert_ok(gw_histogram_resolve(target->context, input, mask, &resolved, NULL));
    int ndim;
    int64_t shape[GW_MAX_AXES];
    assert_ok(gw_histogram_shape(input, &given->options, &ndim, shape));
    const double start = given->options.accumulate ? 7 : 0;
    test_array results[2];
    for (int i = 0; i < 2; i++, shape[ndim - 1] = GW_OUTSIDE_TALLIES) {
        const test_target *place = test_place(target, random);
        results[i] = test_array_make(place, given->weights.values ? GW_FLOAT64 : GW_INT64, ndim,
                                     shape, test_any_layout(random) % TEST_SWAPPED);
        if (given->options.accumulate)
            test_array_fill(&results[i], random, start, start);
    }
    const bool with_outside = test_integer(random, 0, 7);
    assert_ok(gw_histogram(target->context, input, mask, view_of(&given->weights), &results[0].view,
                           with_outside ? &results[1].view : NULL, &given->options, NULL));
    double *wanted = reference_sums(given, &resolved);
    compare(given, &results[0], wanted, resolved.bins + GW_OUTSIDE_TALLIES, start);
    if (with_outside)
        compare(given, &results[1], wanted + resolved.bins, resolved.bins + GW_OUTSIDE_TALLIES,
                start);
    free(wanted);
    test_array *arrays[] = {&results[0], &results[1], &given->input, &given->mask, &given->weights};
    for (size_t i = 0; i < sizeof arrays / sizeof(test_array *); i++)
        test_array_free(arrays[i]);
}
