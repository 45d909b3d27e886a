/* Kernels that lie on the target's device and replace a plan's own, and the gradient in them. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void check_dot(const problem *task, const char *what, double got, double wanted) {
    if (!(fabs(got - wanted) <= 1e-5 * fabs(wanted)))
        problem_fail(task, what, got / wanted - 1);
}

static void new_taps_and_both_adjoints_match_the_formula(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {15};
    for (int i = 0; i < 60; i++) {
        problem task = problem_random(&random, 3000);
        const gw_dtype real = i % 2 ? GW_FLOAT32 : GW_FLOAT64;
        const gw_view first = problem_kernel(&task);
        int64_t shape[GW_MAX_AXES];
        task.options.method =
            (gw_convolve_method[]){GW_CONVOLVE_AUTO, GW_CONVOLVE_DIRECT, GW_CONVOLVE_FFT}[i % 3];
        task.options.fill = 0;
        task.options.normalize = false;
        problem_output_shape(&task, shape);
        test_array a =
            test_array_make(target, real, task.ndim, task.shape, test_any_layout(&random));
        test_array b = test_array_make(target, real, task.ndim, shape, test_any_layout(&random));
        test_array out = test_array_make(target, real, task.ndim, shape, TEST_DENSE);
        test_array back = test_array_make(target, real, task.ndim, task.shape, TEST_DENSE);
        test_array taps =
            test_array_make(target, real, first.ndim, first.shape, test_any_layout(&random));
        test_array slope =
            test_array_make(target, real, first.ndim, first.shape, test_any_layout(&random));
        test_array_fill(&a, &random, 1, 2);
        test_array_fill(&b, &random, 1, 2);
        gw_convolve_plan *plan;
        assert_ok(gw_convolve_plan_create(target->context, &a.view, &first, &task.options, &plan));
        for (int turn = 0; turn < 2; turn++) {
            test_array_fill(&taps, &random, 0, 1);
            memcpy(task.taps, taps.values, taps.count * sizeof *task.taps);
            assert_ok(gw_convolve_plan_set_kernel(plan, &taps.view, NULL));
            assert_ok(gw_convolve_plan_run(plan, &a.view, &out.view, NULL));
            assert_ok(gw_convolve_plan_adjoint(plan, &b.view, &back.view, NULL));
            assert_ok(gw_convolve_plan_kernel_adjoint(plan, &a.view, &b.view, &slope.view, NULL));
            check_outputs(&task, &a, NULL, &out);
            /* The operator is linear in the data and in the taps. */
            const double wanted = dot(test_array_read(&out), b.values, b.count);
            check_dot(&task, "adjoint", dot(test_array_read(&back), a.values, a.count), wanted);
            check_dot(&task, "gradient", dot(test_array_read(&slope), task.taps, taps.count),
                      wanted);
        }
        gw_convolve_plan_destroy(plan);
        test_array *arrays[] = {&a, &b, &out, &back, &taps, &slope};
        for (int j = 0; j < 6; j++)
            test_array_free(arrays[j]);
        problem_free(&task);
    }
}

/* Kernel c is c + 1 at its centre, so layer (n, c) is only scaled. */
static void each_layer_takes_its_own_kernel(void **state) {
    const test_target *target = test_begin(state);
    const int64_t shape[] = {2, 3, 9, 10};
    test_random random = {16};
    double values[3][5][5] = {{{0}}};
    for (int c = 0; c < 3; c++)
        values[c][2][2] = c + 1;
    test_array a = test_array_make(target, GW_UINT8, 4, shape, TEST_PADDED);
    test_array out = test_array_make(target, GW_FLOAT32, 4, shape, TEST_DENSE);
    test_array taps = test_array_make(target, GW_INT16, 3, (int64_t[]){3, 5, 5}, TEST_TRANSPOSED);
    test_array_fill(&a, &random, 0, 255);
    test_array_set(&taps, (const double *)values);
    for (int i = 0; i < 6; i++) {
        const gw_convolve_options options = {.size = sizeof options,
                                             .axes = {2, {2, 3}},
                                             .method = i % 3 + GW_CONVOLVE_DIRECT,
                                             .normalize = i >= 3};
        assert_ok(gw_convolve(target->context, &a.view, &taps.view, &out.view, &options, NULL));
        const double *got = test_array_read(&out);
        for (int64_t j = 0; j < a.count; j++)
            assert_true(fabs(got[j] - a.values[j] * (i >= 3 ? 1 : values[j / 90 % 3][2][2])) <
                        1e-3);
    }
    test_array_free(&a);
    test_array_free(&out);
    test_array_free(&taps);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_taps_and_both_adjoints_match_the_formula),
        cmocka_unit_test(each_layer_takes_its_own_kernel),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
