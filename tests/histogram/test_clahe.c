/* CLAHE against its definition, step by step, on random shapes, types and layouts. */
#include "gridwave/histogram.h"
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

/* One layer, always of three axes. Values are whole, so their bins are beyond doubt. */
typedef struct layer {
    const double *values, *mask;
    int64_t size[3], tiles[3], tile[3], bins;
    double clip, low, high;
} layer;

static int64_t bin_of(const layer *of, double value) {
    const double span = of->high > of->low ? of->high - of->low : 1;
    return (int64_t)fmax(0,
                         fmin((value - of->low) * (double)of->bins / span, (double)of->bins - 1));
}

static void fit_curve(const layer *of, const int64_t tile[3], double *curve) {
    const int64_t *size = of->tile, bins = of->bins;
    int64_t cells = 0, excess = 0;
    for (int64_t i = 0; i < size[0] * size[1] * size[2]; i++) {
        const int64_t within[] = {i / size[2] / size[1], i / size[2] % size[1], i % size[2]};
        int64_t at = 0;
        for (int axis = 0; axis < 3; axis++)
            at = at * of->size[axis] + test_boundary_index(GW_BOUNDARY_REFLECT101,
                                                           tile[axis] * size[axis] + within[axis],
                                                           of->size[axis]);
        if (!isnan(of->values[at]) && (!of->mask || of->mask[at] != 0)) {
            curve[bin_of(of, of->values[at])]++;
            cells++;
        }
    }
    const double limit = fmax(floor(of->clip * (double)cells / (double)bins), 1);
    for (int64_t bin = 0; bin < bins; bin++) {
        excess += (int64_t)fmax(curve[bin] - limit, 0);
        curve[bin] = cells ? fmin(curve[bin], limit) : 1;
    }
    const int64_t each = excess / bins, rest = excess % bins;
    for (int64_t i = 0; i < rest; i++)
        curve[i * (bins / rest)]++;
    double sum = 0;
    for (int64_t bin = 0; bin < bins; bin++) {
        sum += curve[bin] + (double)each;
        curve[bin] = sum / (double)(cells ? cells : bins);
    }
}

static void equalize_layer(const layer *of, double *wanted) {
    const int64_t *tiles = of->tiles, *size = of->size, count = tiles[0] * tiles[1] * tiles[2];
    double *curves = test_allocate(count * of->bins, sizeof *curves);
    for (int64_t i = 0; i < count; i++)
        fit_curve(of, (int64_t[]){i / tiles[2] / tiles[1], i / tiles[2] % tiles[1], i % tiles[2]},
                  curves + i * of->bins);
    for (int64_t i = 0; i < size[0] * size[1] * size[2]; i++) {
        const int64_t at[] = {i / size[2] / size[1], i / size[2] % size[1], i % size[2]};
        wanted[i] = isnan(of->values[i]) ? NAN : 0;
        for (int corner = 0; corner < 8 && !isnan(wanted[i]); corner++) {
            double weight = 1;
            int64_t tile = 0;
            for (int axis = 0; axis < 3; axis++) {
                const double place = (double)at[axis] / (double)of->tile[axis] - 0.5;
                const double near = floor(place) + (corner >> axis & 1);
                weight *= 1 - fabs(place - near);
                tile = tile * tiles[axis] + (int64_t)fmax(0, fmin(near, (double)tiles[axis] - 1));
            }
            wanted[i] += weight * curves[tile * of->bins + bin_of(of, of->values[i])];
        }
    }
    free(curves);
}

static void find_range(layer *of, gw_dtype dtype, int64_t cells) {
    const bool whole_type = gw_dtype_size(dtype) == 1;
    of->low = !whole_type ? INFINITY : dtype == GW_INT8 ? -128 : 0;
    of->high = !whole_type ? -INFINITY : dtype == GW_BOOL ? 2 : of->low + 256;
    for (int64_t i = 0; i < cells && !whole_type; i++) {
        if (!of->mask || of->mask[i] != 0) {
            of->low = fmin(of->low, of->values[i]);
            of->high = fmax(of->high, of->values[i]);
        }
    }
    if (of->low > of->high)
        of->low = of->high = 0;
}

/* The first of four axes counts layers, and those before the last `axes` have size 1. */
static void check(const test_target *target, test_random *random, const int64_t shape[4], int axes,
                  int64_t most_tiles, int64_t bins) {
    gw_clahe_options options = {
        sizeof options, {axes, {0}}, axes, .clip = test_uniform(random, 0.5, 5), .bins = bins};
    layer of = {.tiles = {1, 1, 1}, .bins = bins, .clip = options.clip};
    bool grows = false;
    for (int i = 0, axis = 3 - axes; i < axes; i++, axis++) {
        options.axes.index[i] = axis + 1;
        of.tiles[axis] = options.tiles[i] = test_integer(random, 1, most_tiles);
        grows |= shape[axis + 1] % of.tiles[axis] != 0;
    }
    for (int axis = 0; axis < 3; axis++) {
        of.size[axis] = shape[axis + 1];
        of.tile[axis] = of.size[axis] / of.tiles[axis] + (grows && axis >= 3 - axes);
    }
    const gw_dtype dtype = test_dtype(random);
    test_array input = test_array_make(target, dtype, 4, shape, test_any_layout(random));
    test_array mask = test_array_make(target, test_dtype(random), 3, shape + 1, TEST_DENSE);
    test_array output = test_array_make(target, GW_FLOAT32, 4, shape, test_any_layout(random));
    for (int64_t i = 0; i < input.count; i++) {
        const double value = (double)(test_integer(random, -9, 12) * test_integer(random, 0, 12));
        input.values[i] = test_integer(random, 0, 30) ? value : NAN;
        mask.values[i % mask.count] = test_integer(random, 0, 3) > 0;
    }
    test_array_set(&input, input.values);
    test_array_set(&mask, mask.values);
    of.mask = test_integer(random, 0, 2) ? NULL : mask.values;
    assert_ok(gw_clahe(target->context, &input.view, of.mask ? &mask.view : NULL, &output.view,
                       &options, NULL));
    double *wanted = test_allocate(input.count, sizeof *wanted);
    for (int64_t i = 0; i < shape[0]; i++) {
        of.values = input.values + i * mask.count;
        find_range(&of, dtype, mask.count);
        equalize_layer(&of, wanted + i * mask.count);
    }
    assert_true(test_relative_error(test_array_read(&output), wanted, input.count) < 1e-6);
    free(wanted);
    test_array_free(&input);
    test_array_free(&mask);
    test_array_free(&output);
}

static void lines_images_and_volumes_follow_the_definition(void **state) {
    static const int64_t MOST[][3] = {{1, 1, 600}, {1, 70, 90}, {9, 20, 30}};
    static const int64_t BINS[] = {256, 7, 100, 256, 2000};
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int turn = 0; turn < 45; turn++) {
        int64_t shape[4] = {test_integer(&random, 1, 3)};
        for (int axis = 0; axis < 3; axis++)
            shape[axis + 1] = test_side(&random, MOST[turn % 3][axis]);
        check(target, &random, shape, turn % 3 + 1, 4, BINS[turn % 5]);
    }
}

static void large_tiles_and_many_bins_follow_it_too(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {2};
    check(target, &random, (int64_t[]){1, 1, 66, 4200}, 2, 1, 256);
    check(target, &random, (int64_t[]){2, 1, 40, 50}, 2, 2, 16384);
}

static void host_layers_beyond_the_budget_are_streamed(void **state) {
    test_target small = *test_begin(state);
    test_random random = {3};
    small.options.memory_bytes = 100 << 10;
    small.device = (gw_device){GW_DEVICE_CPU, 0};
    assert_ok(gw_context_create(&small.options, &small.context));
    check(&small, &random, (int64_t[]){15, 1, 40, 50}, 2, 2, 256);
    gw_context_destroy(small.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_images_and_volumes_follow_the_definition),
        cmocka_unit_test(large_tiles_and_many_bins_follow_it_too),
        cmocka_unit_test(host_layers_beyond_the_budget_are_streamed)};
    return TEST_ON_EVERY_TARGET(tests);
}
