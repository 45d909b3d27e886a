/* Filters that are given by their factors. */
#include "gridwave/smooth.h"
#include "reference.h"

#include <math.h>
#include <stdlib.h>

static const int64_t SHAPE[3] = {7, 37, 84};

/* The reference's problem for the product of three factors. */
static problem problem_of(test_random *random, const gw_factors *factors) {
    const gw_view *along = factors->along;
    const int64_t size[3] = {along[0].shape[0], along[1].shape[0], along[2].shape[0]};
    problem task = problem_make(random, 3, SHAPE, 3, size, test_boundary(random), true);
    for (int64_t i = 0; i < size[0] * size[1] * size[2]; i++)
        task.taps[i] = ((double *)along[0].data)[i / size[2] / size[1]] *
                       ((double *)along[1].data)[i / size[2] % size[1]] *
                       ((double *)along[2].data)[i % size[2]];
    task.options.fill = 5;
    return task;
}

static void gaussians_and_boxes_match_their_dense_kernels(void **state) {
    const test_target *target = test_begin(state);
    const gw_dtype types[] = {GW_FLOAT32, GW_UINT8, GW_FLOAT64};
    test_random random = {15};
    for (int round = 0; round < 24; round++) {
        const bool box = round % 2;
        const int64_t size[3] = {test_integer(&random, 1, round % 3 ? 1 : 20),
                                 test_integer(&random, 1, 30), test_integer(&random, 1, 70)};
        const double sigma[3] = {(double)(size[0] - 1) / 8, (double)size[1] / 8,
                                 (double)size[2] / 16};
        const gw_dtype type = types[round / 2 % 3];
        gw_factors factors;
        assert_ok(box ? gw_factors_box(3, size, &factors)
                      : gw_factors_gaussian(3, sigma, NULL, 4, &factors));
        problem task = problem_of(&random, &factors);
        test_array input =
            test_array_make(target, type, 3, SHAPE, round % 5 ? TEST_DENSE : TEST_TRANSPOSED);
        test_array output = test_array_make(target, gw_dtype_result(type), 3, SHAPE, TEST_DENSE);
        test_array_fill(&input, &random, 0, 100);
        assert_ok(box ? gw_box_mean(target->context, &input.view, 3, size, &output.view,
                                    &task.options, NULL)
                      : gw_gaussian(target->context, &input.view, 3, sigma, NULL, 4, &output.view,
                                    &task.options, NULL));
        task.options.correlate = box;
        check_outputs(&task, &input, NULL, &output);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
        gw_factors_free(&factors);
    }
}

/* Rows are long enough to be read where they lie, and the last few do not fill a group. */
static void small_squares_match_their_dense_kernels(void **state) {
    const test_target *target = test_begin(state);
    const gw_dtype types[] = {GW_FLOAT32, GW_FLOAT64, GW_FLOAT32, GW_UINT16};
    test_random random = {17};
    for (int round = 0; round < 32; round++) {
        const int64_t side = 3 + round / 4 * 2, size[3] = {round % 3 ? 1 : 2, side, side};
        const int64_t shape[3] = {2, test_integer(&random, 9, 14), test_integer(&random, 150, 260)};
        problem task = problem_make(&random, 3, shape, 3, size, test_boundary(&random), true);
        const gw_dtype type = types[round % 4];
        const gw_view kernel = problem_kernel(&task);
        task.options.fill = 5;
        task.options.method = GW_CONVOLVE_SEPARABLE;
        test_array input = test_array_make(target, type, 3, shape, TEST_DENSE);
        test_array output = test_array_make(target, gw_dtype_result(type), 3, shape, TEST_DENSE);
        test_array_fill(&input, &random, 0, 100);
        assert_ok(
            gw_convolve(target->context, &input.view, &kernel, &output.view, &task.options, NULL));
        check_outputs(&task, &input, NULL, &output);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

/* The factor along z is longer than twice its axis. */
static void a_plan_of_factors_has_an_adjoint(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {16};
    for (int round = 0; round < 6; round++) {
        gw_factors factors;
        gw_convolve_plan *plan;
        assert_ok(
            gw_factors_gaussian(3, (double[]){2.2, 0.3, 0.5}, (int64_t[]){1, 0, 1}, 4, &factors));
        problem task = problem_of(&random, &factors);
        test_array input = test_array_make(target, GW_FLOAT64, 3, SHAPE, TEST_DENSE);
        test_array output = test_array_make(target, GW_FLOAT64, 3, SHAPE, TEST_DENSE);
        double *wanted = test_allocate(input.count, sizeof *wanted);
        test_array_fill(&input, &random, 0, 1);
        assert_ok(
            gw_separable_plan_create(target->context, &input.view, &factors, &task.options, &plan));
        gw_factors_free(&factors);
        assert_int_equal(gw_convolve_plan_method(plan), GW_CONVOLVE_SEPARABLE);
        assert_ok(gw_convolve_plan_adjoint(plan, &input.view, &output.view, NULL));
        reference_transpose(&task, input.values, wanted);
        test_array_read(&output);
        for (int64_t i = 0; i < output.count; i++)
            assert_true(fabs(output.values[i] - wanted[i]) < 1e-12);
        free(wanted);
        gw_convolve_plan_destroy(plan);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaussians_and_boxes_match_their_dense_kernels),
        cmocka_unit_test(small_squares_match_their_dense_kernels),
        cmocka_unit_test(a_plan_of_factors_has_an_adjoint),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
