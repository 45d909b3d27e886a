/* Complex data and kernels, against the sum of complex products. */
#include "gridwave/convolve.h"
#include "support/support.h"

#include <complex.h>
#include <stdlib.h>

/* A complex array is a real one with a last axis of two, in a layout that keeps those together. */
static test_array make_pairs(const test_target *target, test_random *random, gw_dtype part,
                             const int64_t size[2]) {
    const test_layout layouts[] = {TEST_DENSE, TEST_PADDED, TEST_SWAPPED};
    test_array pairs = test_array_make(target, part, 3, (int64_t[]){size[0], size[1], 2},
                                       layouts[test_integer(random, 0, 2)]);
    test_array_fill(&pairs, random, -1, 1);
    return pairs;
}

/* The complex array, or its real part. */
static gw_view view_of(const test_array *pairs, bool whole) {
    gw_view view = pairs->view;
    view.ndim = 2;
    if (whole)
        view.dtype = view.dtype == GW_FLOAT32 ? GW_COMPLEX64 : GW_COMPLEX128;
    return view;
}

static double complex value_at(const test_array *pairs, bool whole, int64_t y, int64_t x) {
    const double *parts = pairs->values + 2 * (y * pairs->view.shape[1] + x);
    return parts[0] + (whole ? parts[1] : 0) * I;
}

static double complex sum_at(const test_array *input, const test_array *kernel, const bool whole[2],
                             const gw_convolve_options *options, int64_t y, int64_t x) {
    const int64_t *size = input->view.shape, *taps = kernel->view.shape,
                  sign = options->correlate ? 1 : -1;
    double complex sum = 0;
    for (int64_t j = 0; j < taps[0]; j++)
        for (int64_t i = 0; i < taps[1]; i++) {
            const int64_t row =
                test_boundary_index(options->boundary[0], y + sign * (j - taps[0] / 2), size[0]);
            const int64_t column =
                test_boundary_index(options->boundary[1], x + sign * (i - taps[1] / 2), size[1]);
            const double complex tap = value_at(kernel, whole[1], j, i);
            sum += (options->correlate ? conj(tap) : tap) *
                   (row < 0 || column < 0 ? options->fill : value_at(input, whole[0], row, column));
        }
    return sum;
}

static void check_random(const test_target *target, test_random *random, const bool whole[2]) {
    const int64_t size[] = {test_side(random, 40), test_side(random, 70)};
    const int64_t taps[] = {test_side(random, 5), test_side(random, 6)};
    const gw_dtype part = test_integer(random, 0, 1) ? GW_FLOAT32 : GW_FLOAT64;
    gw_convolve_options options = {.size = sizeof options};
    for (int axis = 0; axis < 2; axis++)
        options.boundary[axis] = test_boundary(random);
    options.fill = (double)test_integer(random, 0, 1);
    options.correlate = test_integer(random, 0, 1);
    options.method = test_integer(random, 0, 1) ? GW_CONVOLVE_DIRECT : GW_CONVOLVE_FFT;
    test_array input = make_pairs(target, random, part, size);
    test_array output = make_pairs(target, random, part, size);
    test_array kernel = make_pairs(target, random, part, taps);
    const gw_view views[] = {view_of(&input, whole[0]), view_of(&kernel, whole[1]),
                             view_of(&output, true)};
    assert_ok(gw_convolve(target->context, &views[0], &views[1], &views[2], &options, NULL));
    double complex *wanted = test_allocate(size[0] * size[1], sizeof *wanted);
    for (int64_t i = 0; i < size[0] * size[1]; i++)
        wanted[i] = sum_at(&input, &kernel, whole, &options, i / size[1], i % size[1]);
    const double error =
        test_relative_error(test_array_read(&output), (const double *)wanted, output.count);
    assert_true(error < (part == GW_FLOAT32 ? 1e-5 : 1e-13));
    free(wanted);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&kernel);
}

static void real_and_complex_arrays_mix(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {15};
    for (int round = 0; round < 60; round++)
        check_random(target, &random, (bool[]){round & 1, round & 2});
}

static void a_part_is_never_dropped(void **state) {
    const test_target *target = test_begin(state);
    const int64_t count = 2;
    double numbers[4] = {1, 2, 3, 4}, results[4];
    const gw_view real = gw_view_dense(numbers, GW_FLOAT64, 1, &count);
    const gw_view whole = gw_view_dense(numbers, GW_COMPLEX128, 1, &count);
    const gw_view output = gw_view_dense(results, GW_FLOAT64, 1, &count);
    const char *words = "output is float64, which cannot hold complex";
    assert_refused(gw_convolve(target->context, &whole, &real, &output, NULL, NULL), GW_ERROR_TYPE,
                   words);
    assert_refused(gw_convolve(target->context, &real, &whole, &output, NULL, NULL), GW_ERROR_TYPE,
                   words);
    assert_refused(gw_copy(target->context, &whole, &output, NULL), GW_ERROR_TYPE, words);
    assert_refused(gw_deconvolve(target->context, &real, &whole, 1, &output, NULL, NULL),
                   GW_ERROR_TYPE, "psf is complex128");
    assert_int_equal(gw_convolve_dtype(GW_UINT8, GW_COMPLEX128), GW_COMPLEX64);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(real_and_complex_arrays_mix),
                                       cmocka_unit_test(a_part_is_never_dropped)};
    return TEST_ON_EVERY_TARGET(tests);
}
