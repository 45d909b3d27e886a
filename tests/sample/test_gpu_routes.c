/* Each of the sampling kernels of a GPU, forced and checked by name. */
#include "reference.h"
#include "support/probe.h"

#include <gridwave/adjoint.h>
#include <gridwave/support.h>
#include <math.h>
#include <stdlib.h>

enum {
    TYPES = GW_FLOAT64 - GW_BOOL + 1
};

static test_probe probe;

/* How an input's layers lie in memory. The tiled kernel serves all but the last. */
typedef struct arrangement {
    int layers;
    bool interleaved;
    test_layout layout;
} arrangement;

static const arrangement ARRANGEMENTS[] = {{2, false, TEST_DENSE},      {1, false, TEST_PADDED},
                                           {1, false, TEST_SWAPPED},    {1, false, TEST_TRANSPOSED},
                                           {3, true, TEST_DENSE},       {4, true, TEST_SWAPPED},
                                           {3, true, TEST_TRANSPOSED},  {8, true, TEST_DENSE},
                                           {8, false, TEST_TRANSPOSED}, {2, false, TEST_REVERSED}};

enum {
    EVERY_ARRANGEMENT = sizeof ARRANGEMENTS / sizeof *ARRANGEMENTS
};

typedef struct problem {
    reference from;
    int64_t size[3];
    test_array input, output;
    int round;
} problem;

/* Rules differ from axis to axis. */
static problem make_laid(const test_target *target, int dims, int round, const arrangement *laid,
                         gw_dtype dtype) {
    static const int64_t SIZES[][2][3] = {{{45, 83}, {38, 70}}, {{13, 11, 21}, {9, 6, 18}}};
    static const double FILLS[] = {1, -2.5, NAN};
    test_random random = {round + 1};
    problem p = {
        .from = {.dims = dims,
                 .layers = laid->layers,
                 .interleaved = laid->interleaved,
                 .filter = (gw_filter)test_integer(&random, GW_FILTER_LINEAR, GW_FILTER_CUBIC),
                 .fill = FILLS[test_integer(&random, 0, 2)]},
        .round = round};
    for (int axis = 0; axis < dims; axis++) {
        p.from.size[axis] = SIZES[dims - 2][0][axis];
        p.size[axis] = SIZES[dims - 2][1][axis];
        p.from.rule[axis] = test_boundary(&random);
    }
    p.input = make_layers(target, &p.from, p.from.size, dtype, laid->layout);
    p.output = make_layers(target, &p.from, p.size, gw_dtype_result(dtype), TEST_DENSE);
    test_array_fill(&p.input, &random, -100, 250);
    p.from.values = p.input.values;
    return p;
}

/* Rounds go through every type in each arrangement. */
static problem make_problem(const test_target *target, int dims, int round) {
    return make_laid(target, dims, round, &ARRANGEMENTS[round / TYPES],
                     (gw_dtype)(GW_BOOL + round % TYPES));
}

static void free_problem(problem *p) {
    test_array_free(&p->input);
    test_array_free(&p->output);
}

/* `matrix` is NULL for a resize. */
static void check_output(problem *p, const double *matrix) {
    /* The spline coefficients of noise are several times its values, and so are their errors. */
    const bool spline = p->from.filter >= GW_FILTER_SPLINE2 && p->from.filter <= GW_FILTER_SPLINE5;
    const double slack = slack_for(p->input.view.dtype, p->output.view.dtype) * (spline ? 8 : 1);
    const int dims = p->from.dims;
    const double *got = test_array_read(&p->output);
    for (int64_t layer = 0; layer < p->from.layers; layer++)
        for (int64_t i = 0; i < cell_count(dims, p->size); i++) {
            int64_t cell[3];
            double position[3];
            cell_at(dims, p->size, i, cell);
            if (matrix)
                reference_position(matrix, dims, dims, cell, position);
            const int64_t index = layer_index(&p->from, p->size, layer, i);
            check_value(got[index],
                        matrix ? reference_sample(&p->from, layer, position)
                               : reference_resize(&p->from, p->size, layer, cell),
                        slack, p->output.view.dtype, p->round, index);
        }
}

/* One keeps near the axes, and one crosses them. Both reach past the input. */
static const double *matrix_for(const problem *p) {
    static const double MATRICES[][2][12] = {
        {{1, 0.125, -3.25, -0.125, 1.25, -2.5}, {0.5, 0.875, -20.25, -1.75, 0.5, 50.5}},
        {{1.5, 0, 0.125, -2.25, 0, 1.75, 0, -0.5, 0.125, 0, 1.25, -1.75},
         {0.25, 0, 0.875, -2.25, 0, 1.5, 0.25, -1.5, -2.25, 0.5, 0, 17.75}}};
    return MATRICES[p->from.dims - 2][p->round % 5 % 2];
}

static gw_view matrix_view(const problem *p) {
    const int64_t shape[] = {p->from.dims, p->from.dims + 1};
    return gw_view_dense(matrix_for(p), GW_FLOAT64, 2, shape);
}

static void check_warp(const test_target *target, problem *p, const char *kernel) {
    const gw_view matrix = matrix_view(p);
    const gw_sample_options options = options_for(&p->from);
    assert_ok(
        gw_warp(target->context, &p->input.view, &matrix, &p->output.view, NULL, &options, NULL));
    assert_launched(&probe, kernel);
    check_output(p, matrix_for(p));
}

static void tiles_take_every_float32_type_and_arrangement(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("direct sampling"));
    for (int round = 0; round < TYPES * (EVERY_ARRANGEMENT - 1); round++) {
        problem p = make_problem(target, 2, round);
        if (p.output.view.dtype == GW_FLOAT32)
            check_warp(target, &p, "tiled warp");
        free_problem(&p);
    }
}

static void tiles_take_pairs_as_complex_data_has(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("direct sampling"));
    static const arrangement PAIRS = {2, true, TEST_DENSE};
    for (int round = 0; round < 8; round++) {
        problem p = make_laid(target, 2, round, &PAIRS, GW_FLOAT32);
        check_warp(target, &p, "tiled warp");
        free_problem(&p);
    }
}

static void direct_sampling_takes_every_type_and_arrangement(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("tiled warp", "volume warp"));
    for (int dims = 2; dims <= 3; dims++)
        for (int round = 0; round < TYPES * EVERY_ARRANGEMENT; round++) {
            problem p = make_problem(target, dims, round);
            p.from.filter = round % 7 ? p.from.filter : GW_FILTER_NEAREST;
            check_warp(target, &p, "direct sampling");
            free_problem(&p);
        }
}

static void check_wide_filters(const test_target *target, gw_filter first, const char *kernel) {
    for (gw_filter filter = first; filter <= GW_FILTER_LANCZOS3; filter++) {
        problem p = make_problem(target, 2, (int)filter % 4 * TYPES + GW_FLOAT32 - GW_BOOL);
        p.from.filter = filter;
        p.from.fill = -2.5;
        check_warp(target, &p, kernel);
        free_problem(&p);
    }
}

static void tiles_take_splines_and_lanczos(void **state) {
    check_wide_filters(test_probe_begin(state, &probe, TEST_BAR("direct sampling")),
                       GW_FILTER_SPLINE3, "tiled warp");
}

static void direct_sampling_takes_splines_and_lanczos(void **state) {
    check_wide_filters(test_probe_begin(state, &probe, TEST_BAR("tiled warp", "spline by points")),
                       GW_FILTER_SPLINE2, "direct sampling");
}

/* Small sizes, as the reference is slow. Most positions then lie outside. */
static void check_splines(void **state, int most_dims, int layers, const char *kernel) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("tiled warp"));
    for (int round = 0; round < 16; round++) {
        const gw_dtype dtype = round % 4 == 3 ? GW_FLOAT64 : GW_FLOAT32;
        problem p = make_problem(target, round % 3 ? 2 : most_dims, round);
        test_random random = {round};
        free_problem(&p);
        for (int axis = 0; axis < p.from.dims; axis++) {
            p.from.size[axis] = 4 + (round + 5 * axis) % 9;
            p.size[axis] = 5 + 2 * axis;
        }
        p.from.layers = layers + round % 2 * layers * 3;
        p.from.interleaved = layers > 1;
        p.from.filter = round % 5 ? GW_FILTER_SPLINE3 : GW_FILTER_SPLINE2;
        p.from.fill = -2.5;
        p.input = make_layers(target, &p.from, p.from.size, dtype, TEST_DENSE);
        p.output = make_layers(target, &p.from, p.size, dtype, TEST_DENSE);
        test_array_fill(&p.input, &random, -100, 250);
        p.from.values = p.input.values;
        check_warp(target, &p, kernel);
        free_problem(&p);
    }
}

static void splines_go_by_points(void **state) {
    check_splines(state, 3, 1, "spline by points");
}

static void splines_go_across_interleaved_layers(void **state) {
    check_splines(state, 2, 35, "spline across layers");
}

/* For unbroken rows of every type whose arithmetic is float32. */
static void check_volumes(void **state, const double *entries, gw_filter widest,
                          const char *kernel) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("direct sampling"));
    const gw_view matrix = gw_view_dense(entries, GW_FLOAT64, 2, (int64_t[]){3, 4});
    for (int round = 0; round < TYPES * 3; round++) {
        problem p = make_problem(target, 3, round);
        p.from.filter = (gw_filter)gw_min(p.from.filter, widest);
        const gw_sample_options options = options_for(&p.from);
        if (p.output.view.dtype == GW_FLOAT32) {
            assert_ok(gw_warp(target->context, &p.input.view, &matrix, &p.output.view, NULL,
                              &options, NULL));
            assert_launched(&probe, kernel);
            check_output(&p, entries);
        }
        free_problem(&p);
    }
}

static void tiles_take_a_volume_whose_planes_stay_apart(void **state) {
    static const double SHEAR[] = {1, 0, 0, 0, 0.25, 1, 0.125, -1, -1.375, 0, 1, 4.5};
    check_volumes(state, SHEAR, GW_FILTER_CUBIC, "tiled warp");
}

static void the_volume_kernel_takes_every_float32_type(void **state) {
    static const double TURN[] = {1.5,   0.25, 0.25,  -3.25, -0.5, 1.75,
                                  0.375, -0.5, 0.125, -0.5,  1.5,  -1.75};
    check_volumes(state, TURN, GW_FILTER_LINEAR, "volume warp");
}

/* Under a mode whose rule is that of the reference. */
static void the_grid_kernel_takes_zooms(void **state) {
    static const double ZOOMS[][12] = {{0.75, 0, -2.375, 0, 1.25, -3.125},
                                       {1.5, 0, 0, -1.375, 0, 0.25, 0, 1.125, 0, 0, -0.75, 12.125}};
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("tiled warp", "volume warp"));
    for (int dims = 2; dims <= 3; dims++)
        for (int round = 0; round < TYPES; round++) {
            problem p = make_problem(target, dims, round);
            const bool spline = round == GW_FLOAT32 - GW_BOOL;
            p.from.filter = spline ? GW_FILTER_SPLINE3 : GW_FILTER_NEAREST + round % 2;
            p.from.rule[0] = p.from.rule[1] = p.from.rule[2] =
                spline ? GW_BOUNDARY_WRAP : GW_BOUNDARY_CONSTANT;
            gw_sample_options options = options_for(&p.from);
            memset(options.boundary, 0, sizeof options.boundary);
            options.mode = spline ? GW_MODE_GRID_WRAP : GW_MODE_GRID_CONSTANT;
            const gw_view matrix =
                gw_view_dense(ZOOMS[dims - 2], GW_FLOAT64, 2, (int64_t[]){dims, dims + 1});
            assert_ok(gw_warp(target->context, &p.input.view, &matrix, &p.output.view, NULL,
                              &options, NULL));
            assert_launched(&probe, "grid sampling");
            check_output(&p, ZOOMS[dims - 2]);
            free_problem(&p);
        }
}

static void a_texture_leaves_its_matrix_on_the_gpu(void **state) {
    /* On these sizes, the pixels' matrix is the second. */
    static const double NORMALIZED[] = {38.0 / 45, 0, 2.25 / 45, 0, 70.0 / 83, -3.5 / 83},
                        PIXELS[] = {1, 0, 2.25, 0, 1, -3.5};
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("tiled warp"));
    problem p = make_problem(target, 2, GW_FLOAT32 - GW_BOOL);
    p.from.fill = 1;
    const gw_texture_options options = {.size = sizeof options,
                                        .filter = p.from.filter,
                                        .boundary = {p.from.rule[0], p.from.rule[1]},
                                        .fill = p.from.fill,
                                        .normalized = true};
    test_array matrix = test_array_make(target, GW_FLOAT64, 2, (int64_t[]){2, 3}, TEST_DENSE);
    gw_texture *texture;
    test_array_set(&matrix, NORMALIZED);
    assert_ok(gw_texture_create(target->context, &p.input.view, &options, NULL, &texture));
    assert_ok(gw_texture_warp(texture, &matrix.view, &p.output.view, NULL, NULL));
    assert_launched(&probe, "matrices to pixels");
    check_output(&p, PIXELS);
    gw_texture_destroy(texture);
    test_array_free(&matrix);
    free_problem(&p);
}

static void shrinking_takes_every_type_and_arrangement(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("direct sampling"));
    for (int dims = 2; dims <= 3; dims++)
        for (int round = 0; round < TYPES * EVERY_ARRANGEMENT; round++) {
            problem p = make_problem(target, dims, round);
            const int first = !p.from.interleaved;
            const gw_resize_options options = {
                sizeof options, {dims, {first, first + 1, first + 2}}, p.from.filter};
            assert_ok(gw_resize(target->context, &p.input.view, &p.output.view, &options, NULL));
            assert_launched(&probe, "shrink");
            check_output(&p, NULL);
            free_problem(&p);
        }
}

/* The matrices' positions are multiples of 1/8, whose weights the texture units hold exactly. */
static void check_textures(const test_target *target, const char *kernel) {
    for (int round = 0; round < TYPES; round++) {
        problem p = make_problem(target, 2, round);
        p.from.filter = round % 3 ? GW_FILTER_LINEAR : GW_FILTER_NEAREST;
        p.from.rule[0] = GW_BOUNDARY_CONSTANT;
        p.from.rule[1] = GW_BOUNDARY_CLAMP;
        p.from.fill = 1;
        const gw_texture_options options = {.size = sizeof options,
                                            .filter = p.from.filter,
                                            .boundary = {p.from.rule[0], p.from.rule[1]},
                                            .fill = p.from.fill,
                                            .precision = GW_PRECISION_HARDWARE};
        const gw_view matrix = matrix_view(&p);
        gw_texture *texture;
        if (p.output.view.dtype == GW_FLOAT32) {
            assert_ok(gw_texture_create(target->context, &p.input.view, &options, NULL, &texture));
            assert_launched(&probe, "texture upload");
            assert_ok(gw_texture_warp(texture, &matrix, &p.output.view, NULL, NULL));
            assert_launched(&probe, kernel);
            check_output(&p, matrix_for(&p));
            gw_texture_destroy(texture);
        }
        free_problem(&p);
    }
}

static void texture_units_warp_alone(void **state) {
    check_textures(test_probe_begin(state, &probe, TEST_BAR("hardware sampling")), "hardware warp");
}

static void texture_units_sample_point_by_point(void **state) {
    check_textures(test_probe_begin(state, &probe, TEST_BAR("hardware warp")), "hardware sampling");
}

/* Point by point: each tap gets the point's cotangent times its weight, if that is not 0. */
static double *transpose_of_warp(const reference *from, const double *matrix, const int64_t *size,
                                 const double *cotangent) {
    const int dims = from->dims;
    double *sums = test_allocate(from->layers * cell_count(dims, from->size), sizeof *sums), at[3];
    int64_t cell[3];
    for (int64_t nth = 0; nth < cell_count(dims, size) << dims; nth++) {
        double weight = 1;
        int64_t index = 0;
        cell_at(dims, size, nth >> dims, cell);
        reference_position(matrix, dims, dims, cell, at);
        for (int axis = 0; axis < dims; axis++) {
            const double tap = floor(at[axis]) + (double)(nth >> axis & 1);
            weight *= tap >= 0 && tap < (double)from->size[axis] ? 1 - fabs(at[axis] - tap) : 0;
            index = index * from->size[axis] + (int64_t)tap;
        }
        for (int64_t layer = 0; layer < from->layers && weight != 0; layer++)
            sums[layer_index(from, from->size, layer, index)] +=
                weight * cotangent[layer_index(from, size, layer, nth >> dims)];
    }
    return sums;
}

/* Matrices turn and scale; or step by whole cells, past a NaN; or are too flat to invert. */
static void check_transposes(const test_target *target, const char *kernel) {
    static const int64_t SIZES[][2][3] = {{{145, 83}, {138, 70}}, {{13, 21, 19}, {15, 18, 22}}};
    static const gw_dtype DTYPES[] = {GW_FLOAT32, GW_BFLOAT16, GW_FLOAT32, GW_FLOAT16, GW_FLOAT32};
    test_random random = {9};
    for (int round = 0; round < 48; round++) {
        const int dims = 2 + round % 2, kind = round / 2 % 4;
        const int64_t *size = SIZES[dims - 2][1];
        reference from = {
            .dims = dims,
            .layers = test_integer(&random, 1, 4),
            .interleaved = round % 3 == 0,
            .filter = GW_FILTER_LINEAR,
            .rule = {GW_BOUNDARY_CONSTANT, GW_BOUNDARY_CONSTANT, GW_BOUNDARY_CONSTANT}};
        memcpy(from.size, SIZES[dims - 2][0], sizeof from.size);
        double entries[12];
        for (int i = 0; i < dims * (dims + 1); i++) {
            const int row = i / (dims + 1), column = i % (dims + 1);
            const double jitter =
                column == dims ? test_uniform(&random, -4, 4) : test_uniform(&random, -0.4, 0.4);
            entries[i] = kind == 3 && row == 0
                             ? 1e-3 * jitter
                             : (row == column) + (kind == 2 ? rint(jitter) : jitter);
        }
        const gw_view matrix = gw_view_dense(entries, GW_FLOAT64, 2, (int64_t[]){dims, dims + 1});
        test_array gradient =
            make_layers(target, &from, from.size, GW_FLOAT32, test_any_layout(&random));
        test_array cotangent = make_layers(target, &from, size, DTYPES[round % 5],
                                           round % 7 ? TEST_DENSE : TEST_REVERSED);
        test_array_fill(&cotangent, &random, -1, 1);
        if (kind == 2) {
            double *values = memcpy(test_allocate(cotangent.count, sizeof *values),
                                    cotangent.values, cotangent.count * sizeof *values);
            values[cotangent.count / 2 + 7] = NAN;
            test_array_set(&cotangent, values);
            free(values);
        }
        gw_view like = gradient.view;
        like.data = NULL;
        const gw_adjoint_arrays arrays = {sizeof arrays,  &like,
                                          &matrix,        &cotangent.view,
                                          &gradient.view, .deterministic = round / 8 % 2};
        const gw_sample_options options = options_for(&from);
        assert_ok(gw_warp_adjoint(target->context, &arrays, &options, NULL));
        double *wanted = transpose_of_warp(&from, entries, size, cotangent.values);
        const double error =
            test_relative_error(test_array_read(&gradient), wanted, gradient.count);
        if (!(error < (kind == 3 ? 2e-5 : 1e-6)))
            fail_msg("round %d is off by %g", round, error);
        assert_launched(&probe, kernel);
        free(wanted);
        test_array_free(&gradient);
        test_array_free(&cotangent);
    }
}

static void a_linear_warps_transpose_is_gathered(void **state) {
    check_transposes(test_probe_begin(state, &probe, TEST_BAR("spread")), "gather");
}

static void a_linear_warps_transpose_is_spread(void **state) {
    check_transposes(test_probe_begin(state, &probe, TEST_BAR("gather")), "linear spread");
    check_transposes(test_probe_begin(state, &probe, TEST_BAR("linear transposes")), "spread");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_take_every_float32_type_and_arrangement),
        cmocka_unit_test(tiles_take_pairs_as_complex_data_has),
        cmocka_unit_test(direct_sampling_takes_every_type_and_arrangement),
        cmocka_unit_test(tiles_take_splines_and_lanczos),
        cmocka_unit_test(direct_sampling_takes_splines_and_lanczos),
        cmocka_unit_test(splines_go_by_points),
        cmocka_unit_test(splines_go_across_interleaved_layers),
        cmocka_unit_test(tiles_take_a_volume_whose_planes_stay_apart),
        cmocka_unit_test(the_volume_kernel_takes_every_float32_type),
        cmocka_unit_test(the_grid_kernel_takes_zooms),
        cmocka_unit_test(a_texture_leaves_its_matrix_on_the_gpu),
        cmocka_unit_test(shrinking_takes_every_type_and_arrangement),
        cmocka_unit_test(a_linear_warps_transpose_is_gathered),
        cmocka_unit_test(a_linear_warps_transpose_is_spread),
        cmocka_unit_test(texture_units_warp_alone),
        cmocka_unit_test(texture_units_sample_point_by_point)};
    return TEST_ON_EVERY_TARGET(tests);
}
