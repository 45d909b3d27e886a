/* SciPy's conventions, against sums in 64-bit integers and float64. */
#include "gridwave/smooth.h"
#include "reference.h"

#include <math.h>
#include <stdlib.h>

static const int64_t SHAPE[3] = {5, 21, 83};
static const gw_dtype WHOLE_TYPES[] = {GW_UINT8, GW_INT8, GW_UINT16, GW_INT16, GW_INT32};

static double wrapped(double value, gw_dtype dtype) {
    const int64_t whole = (int64_t)value;
    switch (dtype) {
    case GW_UINT8: return (uint8_t)whole;
    case GW_INT8: return (int8_t)whole;
    case GW_UINT16: return (uint16_t)whole;
    case GW_INT16: return (int16_t)whole;
    default: return (int32_t)whole;
    }
}

static void casts_truncate_and_wrap(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {40};
    for (int round = 0; round < 30; round++) {
        const gw_dtype type = WHOLE_TYPES[round % 5];
        test_array input =
            test_array_make(target, test_dtype(&random), 2, SHAPE + 1, test_any_layout(&random));
        test_array output = test_array_make(target, type, 2, SHAPE + 1, test_any_layout(&random));
        test_array_fill(&input, &random, -1e5, 1e5);
        assert_ok(gw_cast(target->context, &input.view, &output.view, NULL));
        test_array_read(&output);
        for (int64_t i = 0; i < output.count; i++)
            assert_true(output.values[i] == wrapped(input.values[i], type));
        test_array_free(&input);
        test_array_free(&output);
    }
}

static void whole_taps_give_exact_sums_by_every_method(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {41};
    for (int round = 0; round < 15; round++) {
        const gw_dtype type = WHOLE_TYPES[round % 5];
        const int64_t size[3] = {1 + round % 2, test_integer(&random, 1, 7),
                                 test_integer(&random, 2, 7)};
        problem task = problem_make(&random, 3, SHAPE, 3, size, test_boundary(&random), false);
        for (int64_t i = 0; i < size[0] * size[1] * size[2]; i++)
            task.taps[i] = (double)test_integer(&random, -3, 3);
        task.options.conventions = GW_CONVOLVE_TRUNCATE;
        task.options.method = round % 3 ? GW_CONVOLVE_DIRECT : GW_CONVOLVE_FFT;
        const gw_view kernel = problem_kernel(&task);
        test_array input = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        test_array output = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        test_array_fill(&input, &random, -3000, 3000);
        assert_ok(
            gw_convolve(target->context, &input.view, &kernel, &output.view, &task.options, NULL));
        test_array_read(&output);
        for (int64_t i = 0; i < output.count; i++)
            assert_true(output.values[i] ==
                        wrapped(reference_output(&task, input.values, NULL, i).value, type));
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

/* Replaces each value by its box's sum along one axis, divided as C divides integers. */
static void divide_box_sums(const gw_convolve_options *options, int axis, int64_t size,
                            double *values) {
    const int64_t count = SHAPE[0] * SHAPE[1] * SHAPE[2];
    const int64_t step = axis == 0 ? SHAPE[1] * SHAPE[2] : axis == 1 ? SHAPE[2] : 1;
    int64_t *sums = test_allocate(count, sizeof *sums);
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = i / step % SHAPE[axis];
        for (int64_t j = 0; j < size; j++) {
            const int64_t from =
                test_boundary_index(options->boundary[0], at - size / 2 + j, SHAPE[axis]);
            sums[i] += (int64_t)(from < 0 ? options->fill : values[i + (from - at) * step]);
        }
        sums[i] /= size;
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)sums[i];
    free(sums);
}

static void a_box_is_truncated_after_each_axis(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {42};
    for (int round = 0; round < 15; round++) {
        const gw_dtype type = WHOLE_TYPES[round % 5];
        const int64_t size[3] = {test_integer(&random, 1, 4), test_integer(&random, 2, 30),
                                 test_integer(&random, 2, 30)};
        const gw_convolve_options options = {
            .size = sizeof options,
            .axes = round % 4 ? (gw_axes){3, {0, 1, 2}} : (gw_axes){3, {2, 0, 1}},
            .boundary = {test_boundary(&random)},
            .fill = 9,
            .conventions = GW_CONVOLVE_TRUNCATE | GW_CONVOLVE_STEPWISE};
        test_array input = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        test_array output = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        test_array_fill(&input, &random, -1e5, 1e5);
        assert_ok(gw_box_mean(target->context, &input.view, 3, size, &output.view, &options, NULL));
        for (int i = 0; i < 3; i++)
            divide_box_sums(&options, options.axes.index[i], size[i], input.values);
        assert_true(test_relative_error(test_array_read(&output), input.values, output.count) == 0);
        test_array_free(&input);
        test_array_free(&output);
    }
}

/* One NaN and one lit cell lie far apart among zeros. */
static void zero_taps_and_zero_regions_stay_clean(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {43};
    for (int round = 0; round < 8; round++) {
        const gw_dtype type = round % 2 ? GW_FLOAT32 : GW_FLOAT64;
        const int64_t size[3] = {1 + round / 4, 5, 9}, taps = size[0] * size[1] * size[2];
        problem task = problem_make(&random, 3, SHAPE, 3, size, GW_BOUNDARY_WRAP, false);
        int64_t used = 0, spoilt = 0, lit = 0;
        for (int64_t i = 0; i < taps; i++)
            used += (int64_t)(task.taps[i] = task.taps[i] > 0 && i % 3 == 1);
        task.options.conventions = GW_CONVOLVE_SKIP_ZEROS | GW_CONVOLVE_FLUSH;
        task.options.method = round / 2 % 2 ? GW_CONVOLVE_DIRECT : GW_CONVOLVE_FFT;
        const gw_view kernel = problem_kernel(&task);
        test_array input = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        test_array output = test_array_make(target, type, 3, SHAPE, test_any_layout(&random));
        double *values = test_allocate(input.count, sizeof *values);
        values[3] = NAN;
        values[40] = 1000;
        test_array_set(&input, values);
        assert_ok(
            gw_convolve(target->context, &input.view, &kernel, &output.view, &task.options, NULL));
        test_array_read(&output);
        for (int64_t i = 0; i < output.count; i++) {
            spoilt += isnan(output.values[i]) != 0;
            lit += fabs(output.values[i]) > 0;
        }
        assert_int_equal(spoilt, used);
        assert_int_equal(lit, used);
        free(values);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts_truncate_and_wrap),
        cmocka_unit_test(whole_taps_give_exact_sums_by_every_method),
        cmocka_unit_test(a_box_is_truncated_after_each_axis),
        cmocka_unit_test(zero_taps_and_zero_regions_stay_clean),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
