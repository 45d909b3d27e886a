/* The adjoint, and deconvolution against a plain float64 loop. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

static const test_target host = {.device = {GW_DEVICE_CPU, 0}};

static gw_convolve_method any_method(test_random *random, const problem *task) {
    const gw_convolve_method method = test_integer(random, GW_CONVOLVE_AUTO, GW_CONVOLVE_FFT);
    return method == GW_CONVOLVE_SEPARABLE && !task->separable ? GW_CONVOLVE_FFT : method;
}

static void check_adjoint(const test_target *target, test_random *random, problem *task,
                          gw_dtype dtype) {
    int64_t shape[GW_MAX_AXES];
    problem_output_shape(task, shape);
    test_array input = test_array_make(target, dtype, task->ndim, shape, test_any_layout(random));
    test_array output =
        test_array_make(target, dtype, task->ndim, task->shape, test_any_layout(random));
    double *wanted = test_allocate(output.count, sizeof *wanted);
    const gw_view kernel = problem_kernel(task);
    gw_convolve_plan *plan;
    test_array_fill(&input, random, 0.5, 1);
    assert_ok(
        gw_convolve_plan_create(target->context, &output.view, &kernel, &task->options, &plan));
    assert_ok(gw_convolve_plan_adjoint(plan, &input.view, &output.view, NULL));
    reference_transpose(task, input.values, wanted);
    const double error = test_relative_error(test_array_read(&output), wanted, output.count);
    if (!(error < (dtype == GW_FLOAT64 ? 1e-13 : 2e-6)))
        problem_fail(task, "adjoint", error);
    gw_convolve_plan_destroy(plan);
    free(wanted);
    test_array_free(&input);
    test_array_free(&output);
}

static void the_adjoint_is_the_transposed_matrix(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int round = 0; round < 200; round++) {
        problem task = problem_random(&random, round % 20 ? 600 : 20000);
        task.options.method = any_method(&random, &task);
        task.options.adjoint = round % 2;
        check_adjoint(target, &random, &task, round % 3 ? GW_FLOAT32 : GW_FLOAT64);
        problem_free(&task);
    }
    for (gw_boundary rule = GW_BOUNDARY_CONSTANT; rule <= GW_BOUNDARY_REFLECT101; rule++) {
        problem task = problem_make(&random, 2, (const int64_t[]){3, 2060}, 2,
                                    (const int64_t[]){8, 41}, rule, false);
        task.options.extent = GW_EXTENT_FULL;
        check_adjoint(target, &random, &task, GW_FLOAT32);
        problem_free(&task);
    }
}

static void deconvolution_matches_a_plain_loop(void **state) {
    const test_target *target = test_begin(state);
    const gw_dtype types[] = {GW_FLOAT32, GW_UINT16, GW_FLOAT64};
    test_random random = {2};
    for (int round = 0; round < 45; round++) {
        problem task = problem_random(&random, 800);
        const gw_dtype dtype = types[round % 3];
        const test_target *place = round % 4 ? target : &host;
        test_array input =
            test_array_make(place, dtype, task.ndim, task.shape, test_any_layout(&random));
        test_array output = test_array_make(place, gw_dtype_result(dtype), task.ndim, task.shape,
                                            test_any_layout(&random));
        double *values = test_allocate(input.count, sizeof *values);
        for (int64_t i = 0; i < input.count; i++)
            values[i] = i % 97 == 50 ? NAN : i % 31 == 30 ? -5 : test_uniform(&random, 20, 100);
        test_array_set(&input, values);
        task.options.extent = GW_EXTENT_SAME;
        task.options.correlate = false;
        task.options.method = any_method(&random, &task);
        /* A background keeps the ratios moderate where the model is dark for lack of taps. */
        check_deconvolution(target, &task, &input, &output, round % 5, round % 2 ? 3 : 10,
                            round % 7 < 3);
        free(values);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

static void a_blurred_phantom_is_restored(void **state) {
    const test_target *target = test_begin(state);
    const int64_t shape[] = {2, 8, 18, 20}, cells = 8 * 18 * 20, bead = (4 * 18 + 9) * 20 + 7;
    test_random random = {3};
    problem task = problem_make(&random, 4, shape, 3, (const int64_t[]){3, 5, 4},
                                GW_BOUNDARY_SYMMETRIC, false);
    test_array input = test_array_make(target, GW_FLOAT32, 4, shape, TEST_DENSE);
    test_array output = test_array_make(target, GW_FLOAT32, 4, shape, TEST_DENSE);
    double *phantom = test_allocate(2 * input.count, sizeof *phantom);
    for (int64_t i = 0; i < cells; i++) /* the second layer stays black */
        phantom[i] = i == bead ? 1000 : i % 20 > 14 ? 30 : 1;
    problem_normalize(&task);
    reference_apply(&task, phantom, phantom + input.count);
    test_array_set(&input, phantom + input.count);
    task.options.method = GW_CONVOLVE_FFT;
    check_deconvolution(target, &task, &input, &output, 25, 0, false);
    assert_true(input.values[bead] < 50 && output.values[bead] > 800);
    assert_true(output.values[cells + bead] == 0);
    free(phantom);
    test_array_free(&input);
    test_array_free(&output);
    problem_free(&task);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_adjoint_is_the_transposed_matrix),
        cmocka_unit_test(deconvolution_matches_a_plain_loop),
        cmocka_unit_test(a_blurred_phantom_is_restored),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
