/* gw_resize(). */
#include "reference.h"

#include <math.h>

/* The types and layouts are the input's and the output's. */
static void check_arrays(const test_target *target, test_random *random, reference from,
                         const int64_t *size, const gw_dtype types[2], const test_layout layouts[2],
                         int round) {
    const gw_dtype dtype = types[0], result = types[1];
    const test_target *home = round % 7 ? target : &HOST;
    test_array input = make_layers(home, &from, from.size, dtype, layouts[0]);
    test_array output = make_layers(home, &from, size, result, layouts[1]);
    test_array_fill(&input, random, -100, 250);
    input.values[input.count / 2] = round % 2 ? NAN : 0;
    test_array_set(&input, input.values);
    from.values = input.values;
    const int first = !from.interleaved;
    const gw_resize_options options = {
        sizeof options, {from.dims, {first, first + 1, first + 2}}, from.filter};
    assert_ok(gw_resize(target->context, &input.view, &output.view, &options, NULL));
    const double *got = test_array_read(&output);
    for (int64_t layer = 0; layer < from.layers; layer++)
        for (int64_t i = 0; i < cell_count(from.dims, size); i++) {
            int64_t cell[3];
            cell_at(from.dims, size, i, cell);
            const int64_t index = layer_index(&from, size, layer, i);
            check_value(got[index], reference_resize(&from, size, layer, cell),
                        slack_for(dtype, result), result, round, index);
        }
    test_array_free(&input);
    test_array_free(&output);
}

static void check_resize(const test_target *target, test_random *random, reference from,
                         const int64_t *size, int round) {
    const gw_dtype dtype = usual_dtype(random), result = output_dtype(random, dtype);
    const test_layout first = test_any_layout(random), second = test_any_layout(random);
    check_arrays(target, random, from, size, (gw_dtype[]){dtype, result},
                 (test_layout[]){first, second}, round);
}

static void random_resizes_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {8};
    for (int round = 0; round < 200; round++) {
        const int dims = round % 3 ? 2 : 3;
        const reference from = random_reference(&random, dims, dims == 2 ? 70 : 12);
        int64_t size[3] = {0};
        for (int axis = 0; axis < dims; axis++)
            size[axis] = test_integer(&random, 0, 5) ? test_side(&random, dims == 2 ? 70 : 12)
                                                     : from.size[axis];
        check_resize(target, &random, from, size, round);
    }
}

static void long_rows_shrink_by_any_factor(void **state) {
    const test_target *target = test_begin(state);
    static const int64_t WIDTHS[] = {1, 2, 9, 700, 1000, 2999, 4000};
    test_random random = {9};
    for (int round = 0; round < 7; round++) {
        const reference from = {.dims = 2,
                                .layers = 1,
                                .size = {5, 3000},
                                .filter = round % 2 ? GW_FILTER_CUBIC : GW_FILTER_LINEAR};
        check_resize(target, &random, from, (int64_t[]){3, WIDTHS[round], 0}, round);
    }
}

/* Unbroken rows have a kernel of their own on the CPU, which cuts long ones into strips. */
static void wide_pictures_grow_and_shrink(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {10};
    for (int round = 0; round < 24; round++) {
        const reference from = {.dims = 2,
                                .layers = 1 + round % 4,
                                .interleaved = true,
                                .size = {4, test_integer(&random, 20, 1500)},
                                .filter = round % 3 ? GW_FILTER_LINEAR : GW_FILTER_CUBIC};
        const int64_t size[] = {test_integer(&random, 1, 6),
                                test_integer(&random, from.size[1] / 4, 2 * from.size[1]), 0};
        const gw_dtype dtype = round % 5 ? GW_UINT8 : GW_FLOAT32;
        check_arrays(target, &random, from, size, (gw_dtype[]){dtype, dtype},
                     (test_layout[]){TEST_DENSE, TEST_DENSE}, round);
    }
}

static void pictures_of_bytes_are_halved(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {12};
    for (int round = 0; round < 8; round++) {
        const int64_t size[] = {3, round % 3 ? 3 + 9 * round : 1030, 0};
        const reference from = {.dims = 2,
                                .layers = 1 + round % 4,
                                .interleaved = true,
                                .size = {2 * size[0], 2 * size[1]},
                                .filter = GW_FILTER_LINEAR};
        check_arrays(target, &random, from, size, (gw_dtype[]){GW_UINT8, GW_UINT8},
                     (test_layout[]){TEST_DENSE, TEST_DENSE}, round);
    }
}

static void bad_arguments_are_refused(void **state) {
    gw_context *context = test_begin(state)->context;
    float in[24] = {0}, out[12];
    int64_t shape[GW_MAX_AXES];
    const gw_view input = gw_view_dense(in, GW_FLOAT32, 3, (int64_t[]){2, 3, 4});
    const gw_view output = gw_view_dense(out, GW_FLOAT32, 3, (int64_t[]){3, 2, 2});
    const gw_resize_options along_one = {.size = sizeof along_one, .axes = {1, {0}}};
    assert_refused(gw_resize(context, &input, &output, NULL, NULL), GW_ERROR_VALUE, "(2, 2, 2)");
    assert_refused(gw_resize(context, &input, &output, &along_one, NULL), GW_ERROR_VALUE, "2 or 3");
    assert_refused(gw_warp_shape(&input, NULL, 2, (int64_t[]){-1, 5}, shape), GW_ERROR_VALUE,
                   "negative");
    assert_ok(gw_warp_shape(&input, &(gw_axes){2, {1, 0}}, 2, (int64_t[]){7, 5}, shape));
    assert_true(shape[0] == 5 && shape[1] == 7 && shape[2] == 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_resizes_match_the_reference),
        cmocka_unit_test(long_rows_shrink_by_any_factor),
        cmocka_unit_test(wide_pictures_grow_and_shrink),
        cmocka_unit_test(pictures_of_bytes_are_halved),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
