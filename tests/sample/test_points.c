/* gw_sample() and textures. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

/* A smooth map or scattered points; some on whole pixels and ties, and a few hostile. */
static void random_coords(test_random *random, const reference *from, test_array *coords,
                          bool normalized) {
    static const double HOSTILE[] = {NAN,   INFINITY,   -INFINITY, 1e30,
                                     -1e30, 3e9 + 0.25, -0x1p31,   1e300};
    const int64_t count = coords->count / from->dims;
    const bool smooth = test_integer(random, 0, 1);
    for (int axis = 0; axis < from->dims; axis++) {
        const double n = (double)from->size[axis];
        double at = test_uniform(random, 0, n);
        for (int64_t i = 0; i < count; i++) {
            at = smooth ? at + test_uniform(random, -0.5, 0.5)
                        : test_uniform(random, -0.3, 1.3) * (n + 4);
            const int64_t kind = test_integer(random, 0, 99);
            const double position = kind < 20 ? rint(2 * at) / 2 : at;
            coords->values[axis * count + i] = normalized  ? (at + 0.5) / n
                                               : kind < 98 ? position
                                                           : HOSTILE[test_integer(random, 0, 7)];
        }
    }
    test_array_set(coords, coords->values);
}

/* The shape of some points, after one leading axis. Returns the number of axes. */
static int random_points(test_random *random, int64_t *shape) {
    static const int64_t LONGEST[] = {1, 3000, 80, 20, 7, 5};
    const int axes = (int)test_integer(random, 0, 5);
    for (int axis = 1; axis <= axes; axis++)
        shape[axis] = test_side(random, LONGEST[axes]);
    return axes + 1;
}

static gw_dtype coords_dtype(test_random *random) {
    const int64_t pick = test_integer(random, 0, 6);
    return pick < 3 ? GW_FLOAT32 : pick < 6 ? GW_FLOAT64 : GW_INT16;
}

static void random_points_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {5};
    for (int round = 0; round < 400; round++) {
        const int dims = round % 3 ? 2 : 3;
        reference from = random_reference(&random, dims, dims == 2 ? 200 : 30);
        const gw_dtype dtype = usual_dtype(&random), result = output_dtype(&random, dtype);
        int64_t shape[GW_MAX_AXES] = {dims};
        int ndim = random_points(&random, shape);
        test_array input = make_layers(round % 7 ? target : &HOST, &from, from.size, dtype,
                                       test_any_layout(&random));
        const gw_dtype given = coords_dtype(&random);
        test_array coords = test_array_make(round % 5 ? target : &HOST, given, ndim, shape,
                                            test_any_layout(&random));
        const gw_sample_options options = options_for(&from);
        assert_ok(gw_sample_shape(&input.view, &coords.view, &options, &ndim, shape));
        test_array output = test_array_make(round % 11 ? target : &HOST, result, ndim, shape,
                                            test_any_layout(&random));
        test_array_fill(&input, &random, -100, 250);
        input.values[test_integer(&random, 0, input.count - 1)] = round % 2 ? NAN : 1;
        test_array_set(&input, input.values);
        from.values = input.values;
        random_coords(&random, &from, &coords, false);
        assert_ok(
            gw_sample(target->context, &input.view, &coords.view, &output.view, &options, NULL));
        const double *got = test_array_read(&output);
        const int64_t count = coords.count / dims;
        assert_int_equal(output.count, count * from.layers);
        for (int64_t i = 0; i < output.count; i++) {
            double position[3];
            for (int axis = 0; axis < dims; axis++)
                position[axis] = coords.values[axis * count + i % count];
            check_value(got[i], reference_sample(&from, i / count, position),
                        slack_for(dtype, result), result, round, i);
        }
        test_array_free(&input);
        test_array_free(&coords);
        test_array_free(&output);
    }
}

/* ---- Textures ---- */

typedef struct texture_case {
    reference from;
    gw_texture_options options;
    gw_texture *texture;
    test_array layers;
    double gains[5], offset;
    bool gain_per_layer;
    int round;
} texture_case;

/* A texture unit's weights, in whole 256ths: the far corner's is rounded, and the rest follow. */
static double hardware_sample(const reference *from, int64_t layer, const double *position) {
    if (from->filter == GW_FILTER_NEAREST || !isfinite(position[0]) || !isfinite(position[1]))
        return reference_sample(from, layer, position);
    const double top = floor(position[0]), left = floor(position[1]);
    const double down = floor((position[0] - top) * 256 + 0.5),
                 across = floor((position[1] - left) * 256 + 0.5);
    const double far = floor(down * across / 256 + 0.5);
    const double weights[] = {256 - down - across + far, across - far, down - far, far};
    double sum = 0;
    for (int i = 0; i < 4; i++)
        if (weights[i] != 0)
            sum += weights[i] / 256 *
                   reference_sample(from, layer, (double[]){top + (i >> 1), left + (i & 1)});
    return sum;
}

static void check_texel(const texture_case *c, double got, int64_t layer, double y, double x,
                        int64_t index) {
    const reference *from = &c->from;
    const double position[] = {c->options.normalized ? y * (double)from->size[0] - 0.5 : y,
                               c->options.normalized ? x * (double)from->size[1] - 0.5 : x};
    const bool exists = layer >= 0 && layer < from->layers;
    const double gain = !c->gain_per_layer || from->layers == 1 ? c->gains[0]
                        : exists                                ? c->gains[layer]
                                                                : 1;
    const double value = c->options.precision == GW_PRECISION_HARDWARE
                             ? hardware_sample(from, layer, position)
                             : reference_sample(from, layer, position);
    check_value(got, gain * value + c->offset, 3e-4, GW_FLOAT32, c->round, index);
}

static void open_texture(const test_target *target, test_random *random, gw_dtype dtype,
                         texture_case *c) {
    c->from.interleaved = false;
    c->layers = make_layers(c->round % 4 ? target : &HOST, &c->from, c->from.size, dtype,
                            test_any_layout(random));
    test_array_fill(&c->layers, random, -100, 250);
    c->layers.values[0] = c->round % 3 ? 1 : NAN;
    test_array_set(&c->layers, c->layers.values);
    c->from.values = c->layers.values;
    c->options.size = sizeof c->options;
    c->options.filter = c->from.filter;
    c->options.boundary[0] = c->from.rule[0];
    c->options.boundary[1] = c->from.rule[1];
    c->options.fill = c->from.fill;
    for (int i = 0; i < 5; i++)
        c->gains[i] = test_uniform(random, -1, 1);
    c->offset = test_uniform(random, -9, 9);
    assert_ok(gw_texture_create(target->context, &c->layers.view, &c->options, NULL, &c->texture));
    assert_int_equal(gw_texture_device(c->texture).kind, target->device.kind);
}

static void replace_a_layer(const test_target *target, test_random *random, texture_case *c) {
    const int64_t layer = c->round % 2 ? c->from.layers - 1 : 0;
    test_array values = test_array_make(c->round % 3 ? target : &HOST, c->layers.view.dtype, 2,
                                        c->from.size, test_any_layout(random));
    test_array_fill(&values, random, -100, 250);
    assert_ok(gw_texture_replace(c->texture, layer, &values.view, NULL));
    for (int64_t i = 0; i < values.count; i++)
        c->layers.values[layer * values.count + i] = values.values[i];
    test_array_free(&values);
}

/* `picking` is 0 for every layer, 1 for one layer, and 2 for a layer for each point. */
static void check_texture_points(const test_target *target, test_random *random,
                                 const texture_case *c, const gw_texture_scaling *scaling,
                                 int picking) {
    int64_t shape[GW_MAX_AXES] = {2, 9};
    const int ndim = c->from.layers > 5 && !picking ? 2 : random_points(random, shape);
    const gw_dtype given = coords_dtype(random);
    test_array coords = test_array_make(target, given, ndim, shape, test_any_layout(random));
    test_array picks = test_array_make(target, GW_INT32, picking == 2 ? ndim - 1 : 0, shape + 1,
                                       test_any_layout(random));
    shape[0] = c->from.layers;
    test_array output = test_array_make(target, GW_FLOAT32, ndim - !!picking, shape + !!picking,
                                        test_any_layout(random));
    random_coords(random, &c->from, &coords, c->options.normalized);
    test_array_fill(&picks, random, -1, (double)c->from.layers);
    assert_ok(gw_texture_sample(c->texture, &coords.view, picking ? &picks.view : NULL,
                                &output.view, scaling, NULL));
    const double *got = test_array_read(&output);
    const int64_t count = coords.count / 2;
    for (int64_t i = 0; i < output.count; i++)
        check_texel(c, got[i], picking ? (int64_t)picks.values[i % picks.count] : i / count,
                    coords.values[i % count], coords.values[count + i % count], i);
    test_array_free(&coords);
    test_array_free(&picks);
    test_array_free(&output);
}

/* The matrix and the sizes keep every position exact, so that none rounds two ways. */
static void check_texture_warp(const test_target *target, test_random *random,
                               const texture_case *c, const gw_texture_scaling *scaling) {
    const bool normalized = c->options.normalized;
    const int64_t size[] = {c->from.layers > 5 ? 1 : 32, c->from.layers > 5 ? 2 : 128},
                  count = size[0] * size[1];
    double entries[6];
    for (int i = 0; i < 6; i++) {
        const int64_t reach = i % 3 == 2 && !normalized ? c->from.size[i / 3] : 1;
        entries[i] = rint(test_uniform(random, -1, 1) * 1024) / 1024 * (double)reach;
    }
    const gw_view matrix = gw_view_dense(entries, GW_FLOAT64, 2, (int64_t[]){2, 3});
    test_array output = make_layers(target, &c->from, size, GW_FLOAT32, test_any_layout(random));
    assert_ok(gw_texture_warp(c->texture, &matrix, &output.view, scaling, NULL));
    const double *got = test_array_read(&output);
    for (int64_t i = 0; i < output.count; i++) {
        int64_t cell[2];
        cell_at(2, size, i % count, cell);
        const double y = normalized ? ((double)cell[0] + 0.5) / (double)size[0] : (double)cell[0];
        const double x = normalized ? ((double)cell[1] + 0.5) / (double)size[1] : (double)cell[1];
        check_texel(c, got[i], i / count, entries[0] * y + entries[1] * x + entries[2],
                    entries[3] * y + entries[4] * x + entries[5], i);
    }
    test_array_free(&output);
}

static void check_texture(const test_target *target, test_random *random, texture_case c) {
    open_texture(target, random, usual_dtype(random), &c);
    const gw_view gain = gw_view_dense(c.gains, GW_FLOAT64, c.gain_per_layer, &c.from.layers);
    const gw_view offset = gw_view_dense(&c.offset, GW_FLOAT64, 0, NULL);
    const gw_texture_scaling scaling = {sizeof scaling, &gain, &offset};
    replace_a_layer(target, random, &c);
    for (int picking = 0; picking < 3; picking++)
        check_texture_points(target, random, &c, &scaling, picking);
    check_texture_warp(target, random, &c, &scaling);
    gw_texture_destroy(c.texture);
    test_array_free(&c.layers);
}

static void random_textures_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {6};
    for (int round = 0; round < 100; round++) {
        texture_case c = {.from = random_reference(&random, 2, 100), .round = round};
        c.gain_per_layer = test_integer(&random, 0, 1);
        c.options.normalized = test_integer(&random, 0, 2) == 0;
        if (c.from.filter != GW_FILTER_CUBIC && test_integer(&random, 0, 2))
            c.options.precision = GW_PRECISION_HARDWARE;
        check_texture(target, &random, c);
    }
}

static void hardware_limits_are_handled_inside(void **state) {
    const test_target *target = test_begin(state);
    static const int64_t SHAPES[][3] = {{4500, 3, 2}, {2, 2, 32768}, {2, 2, 40000}};
    test_random random = {7};
    for (int round = 0; round < 3; round++) {
        const int64_t *shape = SHAPES[round];
        const texture_case c = {.from = {.dims = 2,
                                         .layers = shape[0],
                                         .size = {shape[1], shape[2]},
                                         .filter = GW_FILTER_LINEAR,
                                         .rule = {GW_BOUNDARY_CLAMP, GW_BOUNDARY_WRAP}},
                                .options.precision = GW_PRECISION_HARDWARE,
                                .round = round + 1};
        check_texture(target, &random, c);
    }
}

static void bad_arguments_are_refused(void **state) {
    gw_context *context = test_begin(state)->context;
    float in[24] = {0}, at[8] = {0}, out[4];
    const gw_view input = gw_view_dense(in, GW_FLOAT32, 3, (int64_t[]){2, 3, 4});
    const gw_view row = gw_view_dense(in, GW_FLOAT32, 1, (int64_t[]){4});
    const gw_view coords = gw_view_dense(at, GW_FLOAT32, 2, (int64_t[]){2, 2});
    const gw_view last = gw_view_dense(at, GW_FLOAT32, 2, (int64_t[]){4, 2});
    const gw_view output = gw_view_dense(out, GW_FLOAT32, 2, (int64_t[]){2, 2});
    const gw_view pair = gw_view_dense(out, GW_FLOAT32, 1, (int64_t[]){2});
    const gw_view one = gw_view_dense(in, GW_FLOAT32, 0, NULL);
    const gw_texture_options cubic = {
        .size = sizeof cubic, .filter = GW_FILTER_CUBIC, .precision = GW_PRECISION_HARDWARE};
    const gw_texture_scaling four = {.size = sizeof four, .gain = &row};
    gw_texture *texture;
    gw_filter filter;
    assert_refused(gw_filter_parse("bilinear", &filter), GW_ERROR_VALUE,
                   "nearest, linear, cubic, spline2");
    assert_refused(gw_sample(context, &input, &last, &output, NULL, NULL), GW_ERROR_VALUE,
                   "first axis");
    assert_refused(gw_sample(context, &input, &coords, &coords, NULL, NULL), GW_ERROR_VALUE,
                   "overlaps");
    assert_refused(gw_texture_create(context, &row, NULL, NULL, &texture), GW_ERROR_VALUE, "(4)");
    assert_refused(gw_texture_create(context, &input, &cubic, NULL, &texture), GW_ERROR_VALUE,
                   "cubic");
    assert_ok(gw_texture_create(context, &input, NULL, NULL, &texture));
    assert_refused(gw_texture_sample(texture, &coords, &one, &pair, NULL, NULL), GW_ERROR_TYPE,
                   "integers");
    assert_refused(gw_texture_sample(texture, &coords, NULL, &output, &four, NULL), GW_ERROR_VALUE,
                   "2 layers");
    assert_refused(gw_texture_replace(texture, 0, &coords, NULL), GW_ERROR_VALUE, "(3, 4)");
    const gw_view layer = gw_view_dense(in, GW_FLOAT32, 2, (int64_t[]){3, 4});
    assert_refused(gw_texture_replace(texture, 2, &layer, NULL), GW_ERROR_VALUE, "0 to 1");
    gw_texture_destroy(texture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_points_match_the_reference),
        cmocka_unit_test(random_textures_match_the_reference),
        cmocka_unit_test(hardware_limits_are_handled_inside),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
