/* SciPy's modes, through each kernel that has them, against the reference. */
#include "reference.h"

#include <math.h>
#include <string.h>

static const gw_boundary RULES[] = {
    [GW_MODE_CONSTANT] = GW_BOUNDARY_REFLECT101, [GW_MODE_GRID_CONSTANT] = GW_BOUNDARY_CONSTANT,
    [GW_MODE_NEAREST] = GW_BOUNDARY_CLAMP,       [GW_MODE_MIRROR] = GW_BOUNDARY_REFLECT101,
    [GW_MODE_REFLECT] = GW_BOUNDARY_SYMMETRIC,   [GW_MODE_WRAP] = GW_BOUNDARY_REFLECT101,
    [GW_MODE_GRID_WRAP] = GW_BOUNDARY_WRAP};

typedef struct problem {
    reference from;
    gw_sample_options options;
    int64_t size[3];
    double matrix[3 * 4];
    test_array input, output;
} problem;

/* Positions are odd multiples of 1/16, so none is a tie or on an edge. */
static void choose_matrix(test_random *random, bool diagonal, problem *p) {
    const int dims = p->from.dims;
    for (int row = 0; row < dims; row++) {
        double *entries = p->matrix + row * (dims + 1);
        for (int column = 0; column < dims; column++)
            entries[column] = diagonal ? 0 : (double)test_integer(random, -3, 3) / 8;
        entries[row] = (double)test_integer(random, -4, test_integer(random, 0, 5) ? 14 : 90) / 8;
        entries[dims] = (double)(2 * test_integer(random, -24, 24) + 1) / 16;
    }
}

static problem make_problem(const test_target *target, int round, bool layered) {
    static const gw_filter FILTERS[] = {GW_FILTER_NEAREST, GW_FILTER_LINEAR,  GW_FILTER_LINEAR,
                                        GW_FILTER_SPLINE3, GW_FILTER_SPLINE2, GW_FILTER_SPLINE5};
    test_random random = {round + 1};
    const gw_sample_mode mode = GW_MODE_CONSTANT + round % 7;
    const bool pads = mode == GW_MODE_NEAREST || mode == GW_MODE_GRID_CONSTANT;
    const gw_filter filter = FILTERS[test_integer(&random, 0, pads ? 4 : 5)];
    const bool small = filter > GW_FILTER_LINEAR; /* the reference's splines are slow */
    const int dims = small || round % 3 ? 2 : 3, longest = small ? 20 : dims == 2 ? 90 : 20;
    problem p = {.from = random_reference(&random, dims, longest)};
    p.from.filter = filter;
    p.from.fill = 2.25;
    p.from.layers = layered ? p.from.layers : 1;
    for (int axis = 0; axis < dims; axis++) {
        p.from.rule[axis] = RULES[mode];
        p.size[axis] = test_integer(&random, 1, longest);
    }
    p.options = options_for(&p.from);
    p.options.mode = mode;
    memset(p.options.boundary, 0, sizeof p.options.boundary);
    choose_matrix(&random, round % 2, &p);
    const gw_dtype dtype = usual_dtype(&random);
    p.input =
        make_layers(target, &p.from, p.from.size, dtype, round % 5 ? TEST_DENSE : TEST_TRANSPOSED);
    p.output =
        make_layers(target, &p.from, p.size,
                    round % 4 || dtype == GW_BOOL ? gw_dtype_result(dtype) : dtype, TEST_DENSE);
    test_array_fill(&p.input, &random, -100, 250);
    p.from.values = p.input.values;
    return p;
}

static double wanted_at(const problem *p, int64_t layer, const int64_t *cell) {
    double position[3];
    reference_position(p->matrix, p->from.dims, p->from.dims, cell, position);
    for (int axis = 0; axis < p->from.dims; axis++) {
        const double last = (double)p->from.size[axis] - 1, at = position[axis];
        if (p->options.mode == GW_MODE_CONSTANT && (at < 0 || at > last))
            return p->from.fill;
        if (p->options.mode == GW_MODE_WRAP)
            position[axis] = last > 0 ? at - last * floor(at / last) : 0;
    }
    return reference_sample(&p->from, layer, position);
}

/* The slack of a spline allows for its pad. */
static void check_and_free(problem *p, int round) {
    const gw_dtype dtype = p->output.view.dtype;
    const double slack =
        p->from.filter > GW_FILTER_LINEAR ? 4e-3 : slack_for(p->input.view.dtype, dtype);
    const double *got = test_array_read(&p->output);
    for (int64_t layer = 0; layer < p->from.layers; layer++)
        for (int64_t i = 0; i < cell_count(p->from.dims, p->size); i++) {
            int64_t cell[3];
            cell_at(p->from.dims, p->size, i, cell);
            const int64_t index = layer_index(&p->from, p->size, layer, i);
            check_value(got[index], wanted_at(p, layer, cell), slack, dtype, round, index);
        }
    test_array_free(&p->input);
    test_array_free(&p->output);
}

static gw_view matrix_view(const problem *p) {
    return gw_view_dense(p->matrix, GW_FLOAT64, 2, (int64_t[]){p->from.dims, p->from.dims + 1});
}

static void warps_follow_each_mode(void **state) {
    const test_target *target = test_begin(state);
    for (int round = 0; round < 210; round++) {
        problem p = make_problem(target, round, true);
        const gw_view matrix = matrix_view(&p);
        assert_ok(gw_warp(target->context, &p.input.view, &matrix, &p.output.view, NULL, &p.options,
                          NULL));
        check_and_free(&p, round);
    }
}

static gw_view without_layers(const problem *p, gw_view view) {
    view.ndim--;
    for (int axis = 0; axis < view.ndim && !p->from.interleaved; axis++) {
        view.shape[axis] = view.shape[axis + 1];
        view.strides[axis] = view.strides[axis + 1];
    }
    return view;
}

static void warps_along_all_axes_follow_each_mode(void **state) {
    const test_target *target = test_begin(state);
    for (int round = 0; round < 42; round++) {
        problem p = make_problem(target, round, false);
        const gw_view matrix = matrix_view(&p), input = without_layers(&p, p.input.view),
                      output = without_layers(&p, p.output.view);
        p.options.axes.count = 1;
        assert_int_equal(gw_warp_nd(target->context, &input, &matrix, &output, &p.options, NULL),
                         GW_ERROR_VALUE);
        p.options.axes.count = 0;
        assert_ok(gw_warp_nd(target->context, &input, &matrix, &output, &p.options, NULL));
        check_and_free(&p, round);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(warps_follow_each_mode),
                                       cmocka_unit_test(warps_along_all_axes_follow_each_mode)};
    return TEST_ON_EVERY_TARGET(tests);
}
