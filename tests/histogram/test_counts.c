/* Histograms of every type, layout and kind of bins. */
#include "histogram/counts.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void random_stacks_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int round = 0; round < 500; round++) {
        problem given = {.stack = test_random_stack(&random)};
        const test_stack *stack = &given.stack;
        const gw_dtype dtype = test_dtype(&random);
        const test_target *place = test_place(target, &random);
        given.input =
            test_array_make(place, dtype, stack->ndim, stack->shape, test_any_layout(&random));
        test_array_fill(&given.input, &random, -150, round % 2 ? 300 : 70000);
        for (int64_t i = round % 50; dtype >= GW_FLOAT16 && i < given.input.count; i += 97)
            given.input.values[i] = (double[]){NAN, INFINITY, -INFINITY, -0.0}[i % 4];
        test_array_set(&given.input, given.input.values);
        if (round % 3 == 0)
            given.mask = test_broadcast_array(place, &random, stack,
                                              round % 2 ? GW_BOOL : test_dtype(&random), 0, 1);
        if (round % 5 == 0)
            given.weights = test_broadcast_array(target, &random, stack, test_dtype(&random), 0, 9);

        double edges[42] = {test_uniform(&random, -200, 10)};
        for (int i = 1; i < 42; i++)
            edges[i] = ceil(edges[i - 1]) + test_uniform(&random, 1, 12) * (i % 2) + 0.5;
        const int64_t bins = test_side(&random, test_layer_count(stack) > 30 ? 41 : 3000);
        const int style = (int)test_integer(&random, 0, 3);
        if (style == 0)
            given.options = even_bins(bins, edges[0], test_uniform(&random, 11, 400));
        else if (style == 1)
            given.options = even_bins(bins, -64, (double)(bins * 2 - 64));
        else if (style == 2)
            given.options = (gw_histogram_options){.bins = bins % 41 + 1, .edges = edges};
        else
            given.options.bins = test_layer_count(stack) > 4 ? 64 : round % 4 ? 0 : bins;
        given.options.accumulate = round % 7 == 0;
        check_counts(target, &given, &random);
    }
}

static double beside(double value, gw_dtype dtype, int side) {
    if (dtype == GW_FLOAT32)
        return side ? nextafterf((float)value, (float)side * INFINITY) : value;
    if (dtype == GW_FLOAT64)
        return side ? nextafter(value, side * HUGE_VAL) : value;
    return dtype == GW_FLOAT16 ? value * (1 + side * 0x1p-10) : value + side;
}

static void values_on_and_beside_every_edge(void **state) {
    const test_target *target = test_begin(state);
    static const double cases[][3] = {
        {3, 0, 147},         {999, 0, 1},         {256, -1.7, 3.3},     {4096, 0.1, 0.7},
        {7, -30000, 30000},  {256, 1e6, 1e6 + 1}, {1000, -3e38, 3e38},  {100, 0, 1e-42},
        {64, -1e300, 1e300}, {255, 0, 255},       {50, 1e15, 1e15 + 1}, {10, 4e9, 5e9},
        {1, -0.5, 0},        {70001, -5, 11.3}};
    test_random random = {2};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        for (gw_dtype dtype = cases[c][0] > 5000 ? GW_FLOAT32 : GW_BOOL; dtype <= GW_FLOAT64;
             dtype++) {
            if ((dtype == GW_INT64 || dtype == GW_UINT64) && cases[c][2] > 0x1p53)
                continue; /* the reference holds values as doubles */
            problem given = {.options = even_bins((int64_t)cases[c][0], cases[c][1], cases[c][2])};
            given.stack = (test_stack){.ndim = 1, .shape = {3 * (given.options.bins + 1)}};
            given.input = test_array_make(target, dtype, 1, given.stack.shape, TEST_DENSE);
            double *edges = reference_edges(&given.options);
            for (int64_t i = 0; i < given.input.count; i++)
                given.input.values[i] = beside(edges[i / 3], dtype, (int)(i % 3) - 1);
            test_array_set(&given.input, given.input.values);
            free(edges);
            check_counts(target, &given, &random);
        }
    }
}

/* Large enough for many tasks and blocks, in each arrangement that has a path of its own. */
static void large_images_of_every_texture(void **state) {
    const test_target *target = test_begin(state);
    static const struct {
        gw_dtype dtype;
        int64_t bins;
        double high;
        test_stack stack;
        test_layout layout;
        bool masked;
    } cases[] = {
        {GW_UINT8, 64, 256, {2, {701, 1003}, {0}}, TEST_PADDED, false},
        {GW_UINT8, 256, 256, {3, {97, 2501, 3}, {2, {0, 1}}}, TEST_PADDED, false},
        {GW_UINT8, 256, 256, {3, {97, 2501, 3}, {2, {0, 1}}}, TEST_DENSE, false},
        {GW_UINT8, 100, 256, {2, {600, 1001}, {0}}, TEST_DENSE, true},
        {GW_INT8, 50, 100, {2, {2, 300001}, {1, {1}}}, TEST_PADDED, false},
        {GW_INT16, 999, 30000, {1, {1200001}, {0}}, TEST_DENSE, false},
        {GW_INT8, 50, 100, {3, {300, 40, 50}, {2, {1, 2}}}, TEST_DENSE, false},
        {GW_UINT16, 65536, 65536, {2, {2, 300001}, {1, {1}}}, TEST_PADDED, false},
        {GW_UINT16, 1000, 65535, {1, {400001}, {0}}, TEST_SWAPPED, false},
        {GW_UINT16, 4096, 65536, {3, {200, 301, 4}, {2, {0, 1}}}, TEST_DENSE, false},
        {GW_UINT16, 4096, 4096, {3, {200, 301, 3}, {2, {0, 1}}}, TEST_DENSE, false},
        {GW_UINT16, 4096, 65536, {2, {300, 1001}, {0}}, TEST_PADDED, true},
        {GW_UINT16, 65536, 65536, {1, {300001}, {0}}, TEST_DENSE, true},
        {GW_UINT16, 65536, 65536, {3, {150, 301, 3}, {2, {0, 1}}}, TEST_DENSE, false},
        {GW_UINT8, 256, 256, {3, {150, 301, 3}, {2, {0, 1}}}, TEST_DENSE, true},
        {GW_FLOAT32, 65536, 1, {1, {100001}, {0}}, TEST_SPACED, true},
        {GW_FLOAT32, 256, 1, {3, {200, 301, 3}, {2, {0, 1}}}, TEST_DENSE, false},
        {GW_FLOAT32, 4096, 1, {2, {300, 1001}, {0}}, TEST_DENSE, true},
        {GW_FLOAT32, 65536, 1, {1, {300001}, {0}}, TEST_PADDED, false},
        {GW_FLOAT32, 1 << 20, 1, {1, {100001}, {0}}, TEST_DENSE, false},
        {GW_FLOAT64, 256, 1, {2, {300, 1001}, {0}}, TEST_REVERSED, false},
    };
    test_random random = {3};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        problem given = {.stack = cases[c].stack,
                         .options = even_bins(cases[c].bins, 0, cases[c].high)};
        const test_stack *stack = &given.stack;
        given.input =
            test_array_make(target, cases[c].dtype, stack->ndim, stack->shape, cases[c].layout);
        /* Stretches of uniform, constant and narrow data. */
        for (int64_t i = 0; i < given.input.count; i++) {
            const double noise = test_uniform(&random, -0.01, 1.01);
            given.input.values[i] =
                cases[c].high * (double[]){noise, 0.3, 0.7 + noise / 50}[i / 9001 % 3];
        }
        test_array_set(&given.input, given.input.values);
        if (cases[c].masked) {
            given.mask =
                test_array_make(target, GW_BOOL, stack->ndim, stack->shape, cases[c].layout);
            test_array_fill(&given.mask, &random, 0, 1);
        }
        check_counts(target, &given, &random);
    }
}

/* Counts a host row repeated `rows` times by a stride of 0. */
static void count_repeated(const test_target *target, const gw_view *row, int64_t rows,
                           const gw_histogram_options *options, int64_t *counts) {
    gw_view input;
    assert_ok(gw_view_allocate(target->device, row->dtype, 1, row->shape, &input));
    assert_ok(gw_copy(target->context, row, &input, NULL));
    input.ndim = 2;
    input.shape[1] = rows;
    input.strides[1] = 0;
    const gw_view output = gw_view_dense(counts, GW_INT64, 1, &options->bins);
    assert_ok(gw_histogram(target->context, &input, NULL, NULL, &output, NULL, options, NULL));
    gw_view_free(&input);
}

static void one_bin_counts_past_32_bits(void **state) {
    const test_target *target = test_begin(state);
    static uint8_t row[1 << 16];
    const int64_t length = sizeof row, rows = 65539;
    const gw_histogram_options options = even_bins(4, 0, 4);
    const gw_view view = gw_view_dense(memset(row, 3, length), GW_UINT8, 1, &length);
    int64_t counts[4] = {0};
    row[77] = 1;
    count_repeated(target, &view, rows, &options, counts);
    assert_true(counts[3] == (length - 1) * rows && counts[3] > UINT32_MAX && counts[1] == rows);
    assert_true(counts[0] == 0 && counts[2] == 0);
}

/* A GPU packs these pairs of values into the halves of one word, and each half wraps many times. */
static void a_few_values_among_65536_bins(void **state) {
    const test_target *target = test_begin(state);
    enum {
        LENGTH = 1 << 14,
        BINS = 1 << 16
    };
    static const uint16_t values[] = {5, 5 + 32768, 5 + 32770, 65535};
    static uint16_t whole[LENGTH];
    static float fractional[LENGTH];
    const int64_t length = LENGTH, rows = target->device.kind == GW_DEVICE_CUDA ? 8000 : 100;
    int64_t *wanted = test_allocate(BINS, sizeof *wanted), *got = test_allocate(BINS, sizeof *got);
    test_random random = {4};
    for (int i = 0; i < LENGTH; i++) {
        whole[i] = values[i < LENGTH / 2 ? test_integer(&random, 0, 3) : i / 1000 % 4];
        fractional[i] = (float)whole[i] + 0.5F;
        wanted[whole[i]] += rows;
    }
    const gw_histogram_options options = even_bins(BINS, 0, BINS);
    const gw_view views[] = {gw_view_dense(whole, GW_UINT16, 1, &length),
                             gw_view_dense(fractional, GW_FLOAT32, 1, &length)};
    for (int i = 0; i < 2; i++) {
        count_repeated(target, &views[i], rows, &options, got);
        assert_true(memcmp(got, wanted, BINS * sizeof *got) == 0);
    }
    free(wanted);
    free(got);
}

static void integers_beyond_float64_are_compared_exactly(void **state) {
    const test_target *target = test_begin(state);
    const int64_t big = (int64_t)1 << 60, count = 7;
    const int64_t values[] = {-big - 1, -big, big - 1, big, 2 * big, 2 * big + 1, INT64_MAX};
    const double edges[] = {-0x1p60, 0x1p60, 0x1p61};
    const gw_view input = gw_view_dense(values, GW_INT64, 1, &count);
    gw_histogram_options options = {.size = sizeof options, .bins = 2, .edges = edges};
    int64_t counts[2] = {0}, outside[3] = {0};
    const gw_view counts_view = gw_view_dense(counts, GW_INT64, 1, &options.bins);
    const gw_view outside_view = gw_view_dense(outside, GW_INT64, 1, &(int64_t){3});
    assert_ok(gw_histogram(target->context, &input, NULL, NULL, &counts_view, &outside_view,
                           &options, NULL));
    assert_true(counts[0] == 2 && counts[1] == 2 && outside[0] == 1 && outside[1] == 2);

    options.edges = NULL; /* the automatic range encloses both ends */
    assert_ok(gw_histogram(target->context, &input, NULL, NULL, &counts_view, &outside_view,
                           &options, NULL));
    assert_true(counts[0] + counts[1] == count);
    const uint64_t top[] = {UINT64_MAX, UINT64_MAX - 5000};
    const gw_view top_view = gw_view_dense(top, GW_UINT64, 1, &options.bins);
    assert_ok(
        gw_histogram(target->context, &top_view, NULL, NULL, &counts_view, NULL, &options, NULL));
    assert_true(counts[0] == 1 && counts[1] == 1);
}

static void check_defaults(const test_target *target, gw_dtype dtype, const double values[4],
                           gw_histogram_options options, int64_t bins, double low, double high) {
    test_array input = test_array_make(target, dtype, 1, &(int64_t){4}, TEST_DENSE);
    test_array_set(&input, values);
    options.size = sizeof options;
    assert_ok(gw_histogram_resolve(target->context, &input.view, NULL, &options, NULL));
    assert_int_equal(options.bins, bins);
    assert_true(options.range[0] == low && options.range[1] == high);
    test_array_free(&input);
}

static void defaults_follow_the_type(void **state) {
    const test_target *target = test_begin(state);
    const gw_histogram_options none = {0};
    const double some[] = {3, -2, 9, 4}, odd[] = {NAN, 2, INFINITY, -INFINITY};
    check_defaults(target, GW_BOOL, some, none, 2, 0, 2);
    check_defaults(target, GW_UINT8, some, none, 256, 0, 256);
    check_defaults(target, GW_INT16, some, none, 65536, -32768, 32768);
    check_defaults(target, GW_UINT16, some, even_bins(0, 0, 4096), 4096, 0, 4096);
    check_defaults(target, GW_UINT16, some, even_bins(0, 0.5, 4096), 256, 0.5, 4096);
    check_defaults(target, GW_INT32, some, even_bins(0, 0, 10), 256, 0, 10);
    for (gw_dtype dtype = GW_INT64; dtype <= GW_FLOAT64; dtype++)
        check_defaults(target, dtype, some, none, 256, -2, 9);
    check_defaults(target, GW_FLOAT16, odd, none, 256, 1.5, 2.5);
    check_defaults(target, GW_FLOAT32, (double[]){NAN, NAN, NAN, INFINITY}, none, 256, 0, 1);
    check_defaults(target, GW_FLOAT64, (double[]){DBL_MAX, 0, NAN, -DBL_MAX}, none, 256, -DBL_MAX,
                   DBL_MAX);

    double edges[5];
    const gw_histogram_options widest = even_bins(4, -DBL_MAX, DBL_MAX);
    assert_ok(gw_histogram_edges(&widest, edges));
    assert_true(edges[0] == -DBL_MAX && edges[1] == -DBL_MAX / 2 && edges[2] == 0);
}

static void weighted_sums_do_not_depend_on_threads(void **state) {
    const test_target *target = test_begin(state);
    if (target->device.kind != GW_DEVICE_CPU)
        return;
    test_random random = {5};
    test_array input = test_array_make(target, GW_FLOAT64, 1, &(int64_t){900001}, TEST_DENSE);
    test_array_fill(&input, &random, 0, 1);
    const gw_histogram_options options = even_bins(5, 0, 1);
    double sums[2][5] = {{0}};
    for (int i = 0; i < 2; i++) {
        gw_context_options settings = target->options;
        gw_context *context;
        settings.threads = 1 + 4 * i;
        assert_ok(gw_context_create(&settings, &context));
        const gw_view output = gw_view_dense(sums[i], GW_FLOAT64, 1, &options.bins);
        assert_ok(
            gw_histogram(context, &input.view, NULL, &input.view, &output, NULL, &options, NULL));
        gw_context_destroy(context);
    }
    assert_memory_equal(sums[0], sums[1], sizeof sums[0]);
    assert_true(fabs(sums[0][4] / (900001 * 0.2 * 0.9) - 1) < 0.01);
    test_array_free(&input);
}

static void a_plan_adds_frames_up(void **state) {
    const test_target *target = test_begin(state);
    const uint16_t frames[2][4] = {{0, 1, 1, 9}, {1, 2, 3, 4}};
    gw_histogram_options options = even_bins(4, 0, 4);
    int64_t counts[4] = {0};
    const gw_view output = gw_view_dense(counts, GW_INT64, 1, &options.bins);
    gw_view frame = gw_view_dense(NULL, GW_UINT16, 1, &options.bins);
    gw_histogram_plan *plan;
    options.accumulate = true;
    assert_ok(gw_histogram_plan_create(target->context, &frame, &options, &plan));
    for (int i = 0; i < 2; i++) {
        frame.data = (void *)frames[i];
        assert_ok(gw_histogram_plan_run(plan, &frame, NULL, NULL, &output, NULL, NULL));
    }
    assert_memory_equal(counts, ((int64_t[]){1, 3, 1, 2}), sizeof counts);
    frame.dtype = GW_UINT8;
    assert_true(gw_histogram_plan_run(plan, &frame, NULL, NULL, &output, NULL, NULL) != GW_OK);
    gw_histogram_plan_destroy(plan);
}

static void wrong_arguments_are_refused(void **state) {
    gw_context *context = test_begin(state)->context;
    const float values[4] = {0};
    int64_t counts[4] = {1, 2, 3, 4};
    const gw_view input = gw_view_dense(values, GW_FLOAT32, 1, &(int64_t){4});
    const gw_view three = gw_view_dense(values, GW_BOOL, 1, &(int64_t){3});
    const gw_view output = gw_view_dense(counts, GW_INT64, 1, &(int64_t){4});
    const struct {
        gw_histogram_options options;
        const char *words;
    } cases[] = {
        {{.bins = -1}, "bins is -1"},
        {{.bins = GW_MAX_BINS + 1}, "1 to 16777216"},
        {{.bins = 5}, "counts has shape"},
        {{.bins = 4, .range = {0, 1}}, "has_range"},
        {even_bins(4, 1, 1), "range is (1, 1)"},
        {even_bins(4, 0, INFINITY), "finite"},
        {{.bins = 4, .edges = (double[]){0, 1, 1, 2, 3}}, "must increase"},
        {{.bins = 4, .edges = (double[]){0, 1, NAN, 2, 3}}, "finite"},
        {{.bins = 4, .has_range = true, .edges = (double[]){0, 1, 2, 3, 4}}, "together"},
        {{.bins = 4, .axes = {1, {1}}}, "axes holds 1"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        gw_histogram_options options = cases[i].options;
        options.size = sizeof options;
        assert_refused(gw_histogram(context, &input, NULL, NULL, &output, NULL, &options, NULL),
                       GW_ERROR_VALUE, cases[i].words);
    }
    const gw_histogram_options four = even_bins(4, 0, 1);
    gw_histogram_plan *plan;
    assert_refused(gw_histogram(context, &input, &three, NULL, &output, NULL, &four, NULL),
                   GW_ERROR_VALUE, "mask has shape");
    assert_refused(gw_histogram(context, &input, NULL, &input, &output, NULL, &four, NULL),
                   GW_ERROR_TYPE, "must be float64");
    assert_refused(gw_histogram(context, &output, NULL, NULL, &output, NULL, &four, NULL),
                   GW_ERROR_VALUE, "overlaps");
    assert_refused(gw_histogram_plan_create(context, &input, NULL, &plan), GW_ERROR_VALUE,
                   "needs a range");
    assert_true(counts[0] == 1 && counts[3] == 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_stacks_match_the_reference),
        cmocka_unit_test(values_on_and_beside_every_edge),
        cmocka_unit_test(large_images_of_every_texture),
        cmocka_unit_test(one_bin_counts_past_32_bits),
        cmocka_unit_test(a_few_values_among_65536_bins),
        cmocka_unit_test(integers_beyond_float64_are_compared_exactly),
        cmocka_unit_test(defaults_follow_the_type),
        cmocka_unit_test(weighted_sums_do_not_depend_on_threads),
        cmocka_unit_test(a_plan_adds_frames_up),
        cmocka_unit_test(wrong_arguments_are_refused),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
