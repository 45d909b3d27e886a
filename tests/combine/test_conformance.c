/* Combining frames, against sorting each column, on random shapes, types and layouts. */
#include "gridwave/combine.h"
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_of(double *values, int64_t count) {
    qsort(values, count, sizeof *values, compare);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* `values` has room for as many again. */
static double combined(gw_combine_method method, double *values, int64_t count, double sigma) {
    if (count == 0)
        return NAN;
    const double median = median_of(values, count);
    if (method == GW_COMBINE_MEDIAN)
        return median;
    if (method == GW_COMBINE_MAX || method == GW_COMBINE_MIN)
        return values[method == GW_COMBINE_MAX ? count - 1 : 0];
    for (int64_t i = 0; i < count; i++)
        values[count + i] = fabs(values[i] - median);
    const double reach = sigma * 1.4826 * median_of(values + count, count);
    double sum = 0, kept = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool keeps = method != GW_COMBINE_CLIPPED || fabs(values[i] - median) <= reach;
        sum += keeps ? values[i] : 0;
        kept += keeps;
    }
    return method == GW_COMBINE_SUM ? sum : sum / kept;
}

static void check(const test_target *target, test_random *random, gw_combine_method method,
                  gw_dtype dtype, const int64_t shape[3], int axis) {
    const gw_combine_options options = {sizeof options, axis - 3, test_uniform(random, 0.8, 3)};
    const bool masked = test_integer(random, 0, 1);
    test_array frames = test_array_make(target, dtype, 3, shape, test_any_layout(random));
    test_array mask = test_array_make(target, test_dtype(random), 2, shape + 1, TEST_PADDED);
    test_array_fill(&frames, random, -100, 100);
    for (int64_t i = 0; i < frames.count; i += test_integer(random, 1, 20))
        frames.values[i] = NAN;
    test_array_set(&frames, frames.values);
    for (int64_t i = 0; i < mask.count; i++)
        mask.values[i] = test_integer(random, 0, 4) > 0;
    test_array_set(&mask, mask.values);
    int64_t kept[GW_MAX_AXES];
    int ndim;
    assert_ok(gw_combine_shape(&frames.view, &options, &ndim, kept));
    test_array output = test_array_make(target, GW_FLOAT64, ndim, kept, test_any_layout(random));
    assert_ok(gw_combine(target->context, &frames.view, masked ? &mask.view : NULL, method,
                         &output.view, &options, NULL));

    const int64_t inner = axis == 0 ? shape[1] * shape[2] : axis == 1 ? shape[2] : 1;
    double *column = test_allocate(2 * shape[axis] + 1, sizeof *column);
    double *wanted = test_allocate(output.count, sizeof *wanted);
    for (int64_t cell = 0; cell < output.count; cell++) {
        int64_t count = 0;
        for (int64_t frame = 0; frame < shape[axis]; frame++) {
            const int64_t i = (cell / inner * shape[axis] + frame) * inner + cell % inner;
            if (!isnan(frames.values[i]) && (!masked || mask.values[i % mask.count] != 0))
                column[count++] = frames.values[i];
        }
        wanted[cell] = combined(method, column, count, options.sigma);
    }
    assert_true(test_relative_error(test_array_read(&output), wanted, output.count) < 1e-12);
    free(column);
    free(wanted);
    test_array_free(&frames);
    test_array_free(&mask);
    test_array_free(&output);
}

static void every_method_matches_sorted_columns(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int turn = 0; turn < 72; turn++) {
        const int64_t shape[] = {test_side(&random, 40), test_side(&random, 6),
                                 test_side(&random, 70)};
        check(target, &random, (gw_combine_method)(turn % 6), test_dtype(&random), shape,
              turn / 6 % 3);
    }
}

/* The last is too tall for a GPU's shared memory. */
static void tall_and_wide_stacks_match(void **state) {
    static const int64_t SHAPES[][3] = {{5, 2, 2500}, {300, 1, 37}, {2100, 3, 1}, {29000, 1, 2}};
    const test_target *target = test_begin(state);
    test_random random = {2};
    for (int turn = 0; turn < 8; turn++)
        check(target, &random, turn % 2 ? GW_COMBINE_CLIPPED : GW_COMBINE_MEAN,
              turn < 4 ? GW_FLOAT32 : GW_FLOAT64, SHAPES[turn / 2], 0);
}

static void a_host_stack_beyond_the_budget_is_streamed(void **state) {
    static const int64_t SHAPE[] = {9, 100, 120};
    test_target small = *test_begin(state);
    test_random random = {3};
    small.options.memory_bytes = 200 << 10;
    small.device = (gw_device){GW_DEVICE_CPU, 0};
    assert_ok(gw_context_create(&small.options, &small.context));
    for (int axis = 0; axis < 3; axis++)
        check(&small, &random, GW_COMBINE_MEDIAN, GW_FLOAT32, SHAPE, axis);
    gw_context_destroy(small.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_method_matches_sorted_columns),
        cmocka_unit_test(tall_and_wide_stacks_match),
        cmocka_unit_test(a_host_stack_beyond_the_budget_is_streamed)};
    return TEST_ON_EVERY_TARGET(tests);
}
