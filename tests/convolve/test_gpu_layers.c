/* The GPU's kernels for small layers and for the gradient in their taps, forced and checked by
 * name. */
#include "reference.h"
#include "support/probe.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIRECT "direct correlation"
#define GRADIENT "gradient in the taps"
#define TENSOR_GRADIENT "gradient in the taps, on tensor cores"
#define DEPTHWISE_GRADIENT "gradient in the taps, in strips"
#define DEPTHWISE "depthwise correlation in strips"
#define TOEPLITZ "correlation on tensor cores"
#define SHEETS "correlation of whole layers"

static test_probe probe;

/* Of layers under the constant rule, tap by tap. */
static void check_tap_gradient(const problem *task, const test_array *input,
                               const test_array *cotangent, test_array *gradient) {
    const int64_t *in = task->shape, *out = cotangent->view.shape, *sides = task->kernel_shape;
    const int64_t shift[] = {(out[1] - in[1]) ? 0 : sides[0] / 2,
                             (out[2] - in[2]) ? 0 : sides[1] / 2};
    double *wanted = test_allocate(gradient->count, sizeof *wanted);
    for (int64_t i = 0; i < cotangent->count; i++)
        for (int64_t tap = 0; tap < gradient->count; tap++) {
            const int64_t y = i / out[2] % out[1] + shift[0] - tap / sides[1];
            const int64_t x = i % out[2] + shift[1] - tap % sides[1], layer = i / out[2] / out[1];
            const bool inside = y >= 0 && y < in[1] && x >= 0 && x < in[2];
            wanted[tap] +=
                cotangent->values[i] *
                (inside ? input->values[(layer * in[1] + y) * in[2] + x] : task->options.fill);
        }
    const double error = test_relative_error(test_array_read(gradient), wanted, gradient->count);
    if (!(error < 2e-6))
        problem_fail(task, "the gradient in the taps", error);
    free(wanted);
}

/* Rounds take turns in the type and in the flaws. Only even ones are dense, centred and over 0. */
static void check_layers(const test_target *target, int round, const int64_t shape[3],
                         const int64_t sides[2], const char *forward, const char *backward) {
    static const gw_dtype TYPES[] = {GW_FLOAT32, GW_FLOAT32, GW_BFLOAT16, GW_UINT16, GW_FLOAT16};
    const gw_dtype from = TYPES[round % 5],
                   to = round % 4 < 2 || from != GW_FLOAT16 ? GW_FLOAT32 : from;
    test_random random = {13 + round};
    problem task = problem_make(&random, 3, shape, 2, sides, GW_BOUNDARY_CONSTANT, false);
    int64_t made[3];
    gw_convolve_plan *plan;
    task.options.method = GW_CONVOLVE_DIRECT;
    task.options.extent = round % 6 == 3 ? GW_EXTENT_FULL : GW_EXTENT_SAME;
    task.options.fill = round % 4 == 1 ? 7 : 0;
    task.options.dtype = to;
    problem_output_shape(&task, made);
    test_array input =
        test_array_make(target, from, 3, shape, round % 2 ? TEST_PADDED : TEST_DENSE);
    test_array output = test_array_make(target, to, 3, made, TEST_DENSE);
    test_array taps =
        test_array_make(target, round % 3 ? GW_FLOAT64 : GW_BFLOAT16, 2, sides, TEST_DENSE);
    test_array gradient = test_array_make(target, GW_FLOAT32, 2, sides, TEST_DENSE);
    test_array_set(&taps, task.taps);
    memcpy(task.taps, taps.values, taps.count * sizeof *task.taps);
    test_array_fill(&input, &random, 0, 100);
    test_array_fill(&output, &random, -1, 1);
    assert_ok(
        gw_convolve_plan_create(target->context, &input.view, &taps.view, &task.options, &plan));
    assert_ok(
        gw_convolve_plan_kernel_adjoint(plan, &input.view, &output.view, &gradient.view, NULL));
    check_tap_gradient(&task, &input, &output, &gradient);
    assert_launched(&probe, backward);
    if (from == GW_FLOAT32)
        set_some(&random, &input, 1, (double[]){NAN, INFINITY, -FLT_MAX, 1}[round / 5 % 4]);
    assert_ok(gw_convolve_plan_run(plan, &input.view, &output.view, NULL));
    check_outputs(&task, &input, NULL, &output);
    assert_launched(&probe, forward);
    gw_convolve_plan_destroy(plan);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&taps);
    test_array_free(&gradient);
    problem_free(&task);
}

static void small_layers_go_whole_under_the_constant_rule(void **state) {
    const test_target *target = test_probe_begin(
        state, &probe, TEST_BAR(DIRECT, DEPTHWISE, TOEPLITZ, DEPTHWISE_GRADIENT, TENSOR_GRADIENT));
    test_random random = {13};
    for (int round = 0; round < 40; round++) {
        const int64_t shape[] = {2, test_integer(&random, 1, 90), test_integer(&random, 16, 90)};
        const int64_t sides[] = {test_integer(&random, 2, 31), test_integer(&random, 2, 31)};
        check_layers(target, round, shape, sides, SHEETS, GRADIENT);
    }
}

static void small_layers_go_in_strips_under_small_kernels(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(DIRECT));
    test_random random = {14};
    for (int round = 0; round < 120; round += 2) {
        const int64_t shape[] = {test_integer(&random, 1, 9), test_integer(&random, 2, 90),
                                 4 * test_integer(&random, 2, 30) -
                                     (round % 8 < 4 ? 0 : test_integer(&random, 1, 3))};
        const int64_t side = 3 + 2 * test_integer(&random, 0, 2);
        if (round % 5 != 3) /* which has integers */
            check_layers(target, round, shape, (int64_t[]){side, side}, DEPTHWISE,
                         DEPTHWISE_GRADIENT);
    }
}

static void small_layers_go_through_tensor_cores_under_large_kernels(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(DIRECT));
    gw_cuda_info gpu = {.size = sizeof gpu};
    test_random random = {15};
    assert_ok(gw_cuda_describe(target->device.index, &gpu));
    if (gpu.capability != 80 && gpu.capability != 90 && gpu.capability / 10 != 10)
        skip();
    for (int round = 0; round < 40; round++) {
        const int64_t side = round % 7 < 3 ? test_integer(&random, 15, 16) : 31;
        const int64_t sides[] = {side - round % 3, side},
                      rows = 64 * test_integer(&random, 1, 2) - test_integer(&random, 0, 8);
        const int64_t shape[] = {2, rows - (round % 6 == 3 ? sides[0] - 1 : 0),
                                 test_integer(&random, 16, 90)};
        check_layers(target, round, shape, sides, TOEPLITZ, TENSOR_GRADIENT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_layers_go_whole_under_the_constant_rule),
        cmocka_unit_test(small_layers_go_in_strips_under_small_kernels),
        cmocka_unit_test(small_layers_go_through_tensor_cores_under_large_kernels),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
