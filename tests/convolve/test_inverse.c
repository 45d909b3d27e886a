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

/* The layer of each cell, numbered by the first cell in it. */
static int64_t layer_of(const problem *task, int64_t index) {
    int64_t first = index;
    for (int i = 0; i < task->options.axes.count; i++) {
        int64_t stride = 1;
        for (int axis = task->ndim - 1; axis > task->options.axes.index[i]; axis--)
            stride *= task->shape[axis];
        first -= index / stride % task->shape[task->options.axes.index[i]] * stride;
    }
    return first;
}

/* The taps sum to 1. */
static double *richardson_lucy(const problem *task, const double *data, int64_t count,
                               int iterations, double background, bool accelerate) {
    double *x = test_allocate(count, sizeof *x), *memory = test_allocate(6 * count, sizeof *x);
    double *sum = memory, *cells = sum + count, *coverage = cells + count;
    double *ratio = coverage + count, *gathered = ratio + count, *previous = gathered + count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t layer = layer_of(task, i);
        sum[layer] += fmax(data[i], 0);
        cells[layer] += !isnan(data[i]);
        ratio[i] = 1;
    }
    reference_transpose(task, ratio, coverage);
    for (int64_t i = 0; i < count; i++)
        x[i] = sum[layer_of(task, i)] / fmax(cells[layer_of(task, i)], 1);
    for (int step = 0; step < iterations; step++) {
        for (int64_t i = 0; i < count && accelerate; i++) {
            const double now = x[i];
            x[i] = fmax(now + step / (step + 3.0) * (now - previous[i]), now / 2);
            previous[i] = now;
        }
        reference_apply(task, x, ratio);
        for (int64_t i = 0; i < count; i++) {
            const double divisor = ratio[i] + background;
            ratio[i] = isnan(data[i]) ? 1 : data[i] > 0 ? data[i] / divisor : 0;
        }
        reference_transpose(task, ratio, gathered);
        for (int64_t i = 0; i < count; i++)
            x[i] = coverage[i] < 1e-6 ? 0 : fmax(x[i] * gathered[i] / coverage[i], 0);
    }
    free(memory);
    return x;
}

static void normalize_taps(problem *task) {
    const gw_view kernel = problem_kernel(task);
    double total = 0;
    for (int64_t i = 0; i < gw_view_count(&kernel); i++)
        total += task->taps[i];
    for (int64_t i = 0; i < gw_view_count(&kernel); i++)
        task->taps[i] /= total;
}

static void check_deconvolution(const test_target *target, problem *task, const test_array *input,
                                test_array *output, int iterations, double background,
                                bool accelerate) {
    const gw_convolve_options *blur = &task->options;
    const gw_deconvolve_options options = {
        .size = sizeof options,
        .axes = blur->axes,
        .boundary = {blur->boundary[0], blur->boundary[1], blur->boundary[2]},
        .anchor = blur->anchor,
        .background = background,
        .accelerate = accelerate,
        .method = blur->method};
    const gw_view psf = problem_kernel(task);
    assert_ok(gw_deconvolve(target->context, &input->view, &psf, iterations, &output->view,
                            &options, NULL));
    normalize_taps(task);
    double *wanted =
        richardson_lucy(task, input->values, input->count, iterations, background, accelerate);
    const double error = test_relative_error(test_array_read(output), wanted, output->count);
    if (!(error < (output->view.dtype == GW_FLOAT64 ? 1e-11 : 1e-4)))
        problem_fail(task, "deconvolution", error);
    free(wanted);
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
    normalize_taps(&task);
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
