/* gw_warp(), gw_rotate() and gw_shift(). */
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MATRIX_ROOM = 5 * 16
};

/* Its entries are multiples of a power of two, so that whole pixels and ties are exact, or not. */
static void random_matrix(test_random *random, const reference *from, int rows, double *matrix) {
    static const double SCALES[] = {1, 1, 1, 1, 0.3, 2, 7};
    const int dims = from->dims;
    const double scale = SCALES[test_integer(random, 0, 6)];
    const bool round = test_integer(random, 0, 2) == 0;
    for (int row = 0; row < dims; row++) {
        double *entries = matrix + row * (dims + 1);
        for (int column = 0; column < dims; column++)
            entries[column] = scale * test_uniform(random, -1, 1);
        entries[dims] = test_uniform(random, -0.2, 1.2) * (double)from->size[row];
        for (int column = 0; column <= dims && round; column++)
            entries[column] = rint(entries[column] * 2) / 2;
    }
    for (int column = 0; column <= dims && rows > dims; column++)
        matrix[dims * (dims + 1) + column] = column == dims ? 1.1 : test_uniform(random, 0, 0.01);
}

typedef struct warp_case {
    reference from;
    int64_t size[3];
    int rows;
    bool per_layer;
    double matrix[MATRIX_ROOM];
} warp_case;

static void check_warp(gw_context *context, const warp_case *c, const test_array *input,
                       test_array *output, test_array *mask, int round) {
    const reference *from = &c->from;
    const int dims = from->dims;
    const int64_t shape[] = {c->per_layer ? from->layers : 1, c->rows, dims + 1};
    const gw_view matrix = gw_view_dense(c->matrix, GW_FLOAT64, 3, shape);
    const gw_sample_options options = options_for(from);
    assert_ok(gw_warp(context, &input->view, &matrix, &output->view, mask ? &mask->view : NULL,
                      &options, NULL));
    const double *got = test_array_read(output), *inside = mask ? test_array_read(mask) : NULL;
    const double slack = slack_for(input->view.dtype, output->view.dtype);
    for (int64_t layer = 0; layer < from->layers; layer++)
        for (int64_t i = 0; i < cell_count(dims, c->size); i++) {
            int64_t cell[3];
            double position[3];
            cell_at(dims, c->size, i, cell);
            reference_position(c->matrix + (c->per_layer ? layer : 0) * c->rows * (dims + 1),
                               c->rows, dims, cell, position);
            const int64_t index = layer_index(from, c->size, layer, i);
            check_value(got[index], reference_sample(from, layer, position), slack,
                        output->view.dtype, round, index);
            bool within = true;
            for (int axis = 0; axis < dims; axis++)
                within &= position[axis] >= 0 && position[axis] <= (double)from->size[axis] - 1;
            if (mask)
                check_value(inside[index], within, 0, GW_BOOL, round, index);
        }
}

static void check_random_warp(const test_target *target, test_random *random, int dims, int round) {
    const int64_t longest = dims == 2 ? 150 : 24;
    warp_case c = {.from = random_reference(random, dims, longest),
                   .rows = dims + (round % 5 == 0),
                   .per_layer = round % 4 == 1};
    for (int axis = 0; axis < dims; axis++)
        c.size[axis] = test_side(random, axis == 2 ? 40 : longest);
    for (int64_t layer = 0; layer < c.from.layers; layer++)
        random_matrix(random, &c.from, c.rows, c.matrix + layer * c.rows * (dims + 1));
    const test_target *home = round % 7 == 0 ? &HOST : target;
    const gw_dtype dtype = usual_dtype(random), result = output_dtype(random, dtype);
    test_array input = make_layers(home, &c.from, c.from.size, dtype, test_any_layout(random));
    test_array output = make_layers(home, &c.from, c.size, result, test_any_layout(random));
    test_array mask = make_layers(home, &c.from, c.size, GW_BOOL, test_any_layout(random));
    test_array_fill(&input, random, -100, 250);
    if (round % 3 == 0) {
        input.values[test_integer(random, 0, input.count - 1)] = NAN;
        test_array_set(&input, input.values);
    }
    c.from.values = input.values;
    check_warp(target->context, &c, &input, &output, round % 6 < 2 ? &mask : NULL, round);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&mask);
}

static void random_warps_of_layers_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int round = 0; round < 300; round++)
        check_random_warp(target, &random, 2, round);
}

static void random_warps_of_volumes_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {2};
    for (int round = 0; round < 100; round++)
        check_random_warp(target, &random, 3, round);
}

static void splines_and_lanczos_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {11};
    for (int round = 0; round < 30; round++) {
        const int dims = round % 6 ? 2 : 3;
        warp_case c = {.from = random_reference(&random, dims, dims == 2 ? 30 : 7),
                       .size = {3, dims == 2 ? 19 : 2, 5},
                       .rows = dims + (round % 7 == 0),
                       .per_layer = round % 4 == 1};
        c.from.filter = (gw_filter)(GW_FILTER_SPLINE2 + round % 5);
        c.from.layers = dims == 2 ? c.from.layers : 1;
        c.from.fill = 7;
        for (int64_t layer = 0; layer < c.from.layers; layer++)
            random_matrix(&random, &c.from, c.rows, c.matrix + layer * c.rows * (dims + 1));
        const gw_dtype dtype = usual_dtype(&random), result = gw_dtype_result(dtype);
        test_array input =
            make_layers(target, &c.from, c.from.size, dtype, test_any_layout(&random));
        test_array output = make_layers(target, &c.from, c.size, result, test_any_layout(&random));
        test_array_fill(&input, &random, -30, 60);
        c.from.values = input.values;
        check_warp(target->context, &c, &input, &output, NULL, round);
        test_array_free(&input);
        test_array_free(&output);
    }
}

static void assert_values(test_array *array, const double *wanted) {
    assert_memory_equal(test_array_read(array), wanted, array->count * sizeof *wanted);
}

static void a_run_may_bring_its_own_matrices(void **state) {
    const test_target *target = test_begin(state);
    const int64_t shape[] = {2, 2, 1, 3};
    test_array input = test_array_make(target, GW_FLOAT32, 4, shape, TEST_DENSE);
    test_array output = test_array_make(target, GW_FLOAT32, 4, shape, TEST_DENSE);
    test_array moves = test_array_make(target, GW_FLOAT32, 3, (int64_t[]){2, 1, 2}, TEST_REVERSED);
    test_array matrix = test_array_make(target, GW_INT16, 2, (int64_t[]){3, 3}, TEST_TRANSPOSED);
    const gw_view own = gw_view_dense((double[]){0, 2}, GW_FLOAT64, 1, (int64_t[]){2});
    const gw_sample_options options = {.size = sizeof options, .fill = 99};
    gw_warp_plan *plan;
    test_array_set(&input, (double[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
    assert_ok(gw_shift_plan_create(target->context, &input.view, &own, &options, &plan));
    test_array_set(&moves, (double[]){0, 1, 0, -1});
    assert_ok(gw_warp_plan_run_with(plan, &input.view, &moves.view, &output.view, NULL, NULL));
    assert_values(&output, (double[]){99, 1, 2, 99, 4, 5, 8, 9, 99, 11, 12, 99});
    assert_ok(gw_warp_plan_run(plan, &input.view, &output.view, NULL, NULL));
    assert_values(&output, (double[]){99, 99, 1, 99, 99, 4, 99, 99, 7, 99, 99, 10});

    test_array_set(&moves, (double[]){INFINITY, 0, 0, 0});
    const gw_status bad =
        gw_warp_plan_run_with(plan, &input.view, &moves.view, &output.view, NULL, NULL);
    if (target->device.kind == GW_DEVICE_CUDA) {
        assert_ok(bad);
        assert_values(&output, (double[]){99, 99, 99, 99, 99, 99, 7, 8, 9, 10, 11, 12});
    } else {
        assert_refused(bad, GW_ERROR_VALUE, "offsets holds inf");
    }
    gw_warp_plan_destroy(plan);

    const gw_view form = gw_view_dense(NULL, GW_FLOAT64, 2, (int64_t[]){2, 3});
    test_array_set(&matrix, (double[]){2, 0, 0, 0, -2, 4, 0, 0, 2});
    assert_ok(gw_warp_plan_create(target->context, &input.view, &form, NULL, NULL, &plan));
    assert_refused(gw_warp_plan_run(plan, &input.view, &output.view, NULL, NULL), GW_ERROR_VALUE,
                   "no data");
    assert_ok(gw_warp_plan_run_with(plan, &input.view, &matrix.view, &output.view, NULL, NULL));
    assert_values(&output, (double[]){3, 2, 1, 6, 5, 4, 9, 8, 7, 12, 11, 10});
    gw_warp_plan_destroy(plan);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&moves);
    test_array_free(&matrix);
}

static void check_case(const test_target *target, warp_case c, gw_dtype dtype, test_layout layout,
                       int round) {
    test_random random = {3};
    test_array input = make_layers(target, &c.from, c.from.size, dtype, layout);
    test_array output = make_layers(target, &c.from, c.size, GW_FLOAT32, TEST_DENSE);
    test_array_fill(&input, &random, 0, 250);
    c.from.values = input.values;
    check_warp(target->context, &c, &input, &output, NULL, round);
    test_array_free(&input);
    test_array_free(&output);
}

/* Several tiles each way, for every kernel that stages its input. */
static void rotations_match_for_each_colour_type_and_filter(void **state) {
    const test_target *target = test_begin(state);
    static const gw_dtype DTYPES[] = {GW_UINT8, GW_UINT16, GW_FLOAT32};
    static const int COLOURS[] = {1, 3, 4};
    for (int round = 0; round < 18; round++) {
        const gw_boundary rule = (gw_boundary)(GW_BOUNDARY_CONSTANT + round % 5);
        warp_case c = {.from = {.dims = 2,
                                .layers = COLOURS[round / 3 % 3],
                                .size = {141, 160 - round % 2},
                                .interleaved = true,
                                .filter = round < 9 ? GW_FILTER_LINEAR : GW_FILTER_CUBIC,
                                .rule = {rule, rule},
                                .fill = 9},
                       .size = {133, 150},
                       .rows = 2};
        assert_ok(gw_rotation_matrix(30 + 47 * round, 141, 160, c.matrix));
        check_case(target, c, DTYPES[round % 3], TEST_DENSE, round);
    }
}

static void long_sides_and_many_layers_keep_their_positions(void **state) {
    const test_target *target = test_begin(state);
    for (gw_filter filter = GW_FILTER_NEAREST; filter <= GW_FILTER_CUBIC; filter++) {
        warp_case c = {.from = {.dims = 2,
                                .layers = 1,
                                .size = {2, 70001},
                                .filter = filter,
                                .rule = {GW_BOUNDARY_CLAMP, GW_BOUNDARY_WRAP}},
                       .size = {1, 70001},
                       .rows = 2,
                       .matrix = {1, 1.234567e-5, 0.0123, 0, 1.000123457, 0.321}};
        check_case(target, c, GW_FLOAT32, TEST_DENSE, (int)filter);
    }
    const warp_case many = {.from = {.dims = 2,
                                     .layers = 66000,
                                     .size = {2, 2},
                                     .filter = GW_FILTER_LINEAR,
                                     .rule = {GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}},
                            .size = {1, 2},
                            .rows = 2,
                            .matrix = {1, 0, 0.25, 0, 1, 0.5}};
    check_case(target, many, GW_UINT8, TEST_DENSE, 0);
}

/* The first has its horizon on column 16; the others reach far beyond any integer. */
static void horizons_and_huge_matrices_follow_the_rules(void **state) {
    const test_target *target = test_begin(state);
    static const double MATRICES[][9] = {{1, 0, 0.3125, 0, 1, 0.1875, 0, -0.0625, 1},
                                         {0x1p70, 0, 0, 0, 0x1p1020, 0, 0, 0, 1},
                                         {1, 0, 0x1p40 + 0.25, 0, 1, -0x1p33 + 0.75, 0, 0, 1},
                                         {0, 0, 0, 0, 0, 0, 0, 0, 0}};
    for (int round = 0; round < 60; round++) {
        const gw_boundary rule = (gw_boundary)(GW_BOUNDARY_CONSTANT + round % 5);
        warp_case c = {.from = {.dims = 2,
                                .layers = 1,
                                .size = {13, 21},
                                .filter = (gw_filter)(1 + round % 3),
                                .rule = {rule, rule},
                                .fill = 5},
                       .size = {20, 40},
                       .rows = 3};
        memcpy(c.matrix, MATRICES[round % 4], sizeof MATRICES[0]);
        check_case(target, c, GW_FLOAT32, TEST_PADDED, round);
    }
}

static void quarter_turns_and_whole_shifts_move_every_value_exactly(void **state) {
    const test_target *target = test_begin(state);
    const int64_t n = 70, shape[] = {n, n}, two = 2;
    const double offsets[] = {3, -5};
    const gw_view by = gw_view_dense(offsets, GW_FLOAT64, 1, &two);
    test_random random = {4};
    test_array input = test_array_make(target, GW_FLOAT32, 2, shape, TEST_DENSE);
    test_array output = test_array_make(target, GW_FLOAT32, 2, shape, TEST_DENSE);
    test_array_fill(&input, &random, -1, 1);
    input.values[500] = NAN;
    input.values[900] = INFINITY;
    test_array_set(&input, input.values);
    for (gw_filter filter = GW_FILTER_NEAREST; filter <= GW_FILTER_CUBIC; filter++) {
        const gw_sample_options options = {.size = sizeof options, .filter = filter, .fill = NAN};
        assert_ok(
            gw_rotate(target->context, &input.view, -270, &output.view, NULL, &options, NULL));
        const double *got = test_array_read(&output);
        for (int64_t i = 0; i < n * n; i++)
            check_value(got[i], input.values[i % n * n + n - 1 - i / n], 0, GW_FLOAT32, 0, i);
        assert_ok(gw_shift(target->context, &input.view, &by, &output.view, NULL, &options, NULL));
        got = test_array_read(&output);
        for (int64_t i = 0; i < n * n; i++)
            check_value(got[i], i / n < 3 || i % n >= n - 5 ? NAN : input.values[i - 3 * n + 5], 0,
                        GW_FLOAT32, 1, i);
    }
    test_array_free(&input);
    test_array_free(&output);
}

/* Large enough for streaming stores, into an output that starts off a cache line. */
static void results_do_not_depend_on_the_thread_count(void **state) {
    const test_target *target = test_begin(state);
    if (target->device.kind != GW_DEVICE_CPU)
        return;
    const int64_t shape[] = {2048, 2064}, count = shape[0] * shape[1];
    float *memory = test_allocate(3 * count + 8, sizeof *memory);
    for (int64_t i = 0; i < count; i++)
        memory[i] = (float)(i * 7919 % 1009);
    const gw_view input = gw_view_dense(memory, GW_FLOAT32, 2, shape);
    float *results[] = {memory + count, memory + 2 * count + 5};
    for (int i = 0; i < 2; i++) {
        gw_context_options options = target->options;
        gw_context *context;
        options.threads = 1 + 2 * i;
        assert_ok(gw_context_create(&options, &context));
        const gw_view output = gw_view_dense(results[i], GW_FLOAT32, 2, shape);
        assert_ok(gw_rotate(context, &input, 17, &output, NULL, NULL, NULL));
        gw_context_destroy(context);
    }
    assert_true(results[0][count / 2 + 999] > 0 &&
                memcmp(results[0], results[1], count * sizeof *memory) == 0);
    free(memory);
}

static void bad_arguments_are_refused_and_empty_arrays_pass(void **state) {
    gw_context *context = test_begin(state)->context;
    float in[24] = {0}, out[24];
    double entries[18] = {1, 0, 0, 0, 1, 0};
    const gw_view input = gw_view_dense(in, GW_FLOAT32, 3, (int64_t[]){2, 3, 4});
    const gw_view output = gw_view_dense(out, GW_FLOAT32, 3, (int64_t[]){2, 4, 3});
    const gw_view one_layer = gw_view_dense(out, GW_FLOAT32, 3, (int64_t[]){1, 3, 4});
    const gw_view empty = gw_view_dense(NULL, GW_FLOAT32, 3, (int64_t[]){2, 0, 4});
    const gw_view matrix = gw_view_dense(entries, GW_FLOAT64, 2, (int64_t[]){2, 3});
    const gw_view square = gw_view_dense(entries, GW_FLOAT64, 2, (int64_t[]){2, 2});
    const gw_view three = gw_view_dense(entries, GW_FLOAT64, 3, (int64_t[]){3, 2, 3});
    const gw_sample_options volume = {.size = sizeof volume, .axes = {3, {0, 1, 2}}};
    const gw_sample_options fixed = {.size = sizeof fixed, .boundary = {GW_BOUNDARY_FIXED}};
    assert_ok(gw_warp(context, &empty, &matrix, &empty, NULL, NULL, NULL));
    assert_ok(gw_warp(context, &input, &matrix, &empty, NULL, NULL, NULL));
    assert_refused(gw_warp(context, &empty, &matrix, &output, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "nothing to sample");
    assert_refused(gw_warp(context, &input, &square, &output, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "(2, 2)");
    assert_refused(gw_warp(context, &input, &three, &output, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "broadcast");
    assert_refused(gw_warp(context, &input, &matrix, &one_layer, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "(2, 3, 4)");
    assert_refused(gw_warp(context, &input, &matrix, &input, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "overlaps");
    assert_refused(gw_warp(context, &input, &matrix, &output, &output, NULL, NULL), GW_ERROR_VALUE,
                   "mask overlaps");
    assert_refused(gw_warp(context, &input, &matrix, &output, NULL, &volume, NULL), GW_ERROR_VALUE,
                   "3 entries");
    assert_refused(gw_warp(context, &input, &matrix, &output, NULL, &fixed, NULL), GW_ERROR_VALUE,
                   "fixed");
    assert_refused(gw_rotate(context, &empty, NAN, &empty, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "degrees");
    entries[2] = INFINITY;
    assert_refused(gw_warp(context, &input, &matrix, &output, NULL, NULL, NULL), GW_ERROR_VALUE,
                   "finite");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_warps_of_layers_match_the_reference),
        cmocka_unit_test(random_warps_of_volumes_match_the_reference),
        cmocka_unit_test(splines_and_lanczos_match_the_reference),
        cmocka_unit_test(a_run_may_bring_its_own_matrices),
        cmocka_unit_test(rotations_match_for_each_colour_type_and_filter),
        cmocka_unit_test(long_sides_and_many_layers_keep_their_positions),
        cmocka_unit_test(horizons_and_huge_matrices_follow_the_rules),
        cmocka_unit_test(quarter_turns_and_whole_shifts_move_every_value_exactly),
        cmocka_unit_test(results_do_not_depend_on_the_thread_count),
        cmocka_unit_test(bad_arguments_are_refused_and_empty_arrays_pass),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
