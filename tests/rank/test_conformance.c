/* Rank filters against sorted windows, on every target. */
#include "reference.h"

static void random_filters_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int i = 0; i < 84; i++) {
        const bool deep = i % 4 == 0;
        problem p = {.kind = (gw_rank_kind)(i % 7), .n = 1 + i % 5 / 3, .density = i % 3 ? 1 : 0.6};
        p.dtype = test_dtype(&random);
        p.layout = test_any_layout(&random);
        for (int axis = 0; axis < 3; axis++) {
            p.shape[axis] = test_side(&random, (const int64_t[]){deep ? 6 : 2, 14, 70}[axis]);
            p.window[axis] = test_integer(&random, 1, (const int64_t[]){deep ? 3 : 1, 5, 9}[axis]);
        }
        if (p.kind == GW_RANK_NTH) {
            p.density = 1;
            p.n = test_integer(&random, 0, p.window[0] * p.window[1] * p.window[2] - 1);
        }
        check_problem(target, &random, &p);
    }
}

static void small_medians_of_every_width(void **state) {
    static const gw_dtype types[] = {GW_UINT8, GW_BFLOAT16, GW_FLOAT32, GW_INT64};
    const test_target *target = test_begin(state);
    test_random random = {2};
    for (int i = 0; i < 16; i++) {
        const int64_t side = i < 12 ? 3 + i / 4 * 2 : 3, depth = i < 12 ? 1 : 3;
        check_problem(target, &random,
                      &(problem){.shape = {depth, 9 + i % 3, 70},
                                 .window = {depth, side, side},
                                 .density = 1,
                                 .dtype = types[i % 4]});
    }
}

/* Rows longer than a tile, and windows that are cut into slices, binned or slid. */
static void large_rows_and_windows(void **state) {
    static const problem problems[] = {
        {GW_RANK_TOP_HAT, false, 1, {1, 3, 5000}, {1, 2, 3}, 1, GW_FLOAT64, TEST_PADDED},
        {GW_RANK_MEDIAN, false, 0, {1, 3, 3000}, {1, 3, 3}, 1, GW_FLOAT64, TEST_DENSE},
        {GW_RANK_DILATE, false, 1, {1, 8, 20}, {1, 31, 33}, 0.5, GW_INT16, TEST_SWAPPED},
        {GW_RANK_ERODE, false, 1, {1, 2, 300}, {1, 2, 70}, 0.97, GW_FLOAT32, TEST_DENSE},
        {GW_RANK_MEDIAN, false, 0, {1, 5, 600}, {1, 13, 15}, 1, GW_UINT8, TEST_PADDED},
        {GW_RANK_NTH, false, 300, {5, 6, 20}, {6, 7, 8}, 1, GW_INT8, TEST_REVERSED},
        {GW_RANK_MEDIAN, false, 0, {1, 8, 20}, {1, 19, 35}, 0.9, GW_FLOAT32, TEST_REVERSED}};
    const test_target *target = test_begin(state);
    test_random random = {3};
    for (size_t i = 0; i < sizeof problems / sizeof *problems; i++)
        check_problem(target, &random, &problems[i]);
}

static void bad_calls_are_refused(void **state) {
    gw_context *context = test_begin(state)->context;
    uint8_t in[6] = {0}, out[6];
    const gw_view a = gw_view_dense(in, GW_UINT8, 2, (int64_t[]){2, 3});
    const gw_view b = gw_view_dense(out, GW_UINT8, 2, a.shape);
    const gw_window box = {.size = {3}}, empty = {.cells = &a};
    assert_refused(gw_rank_filter(context, &a, GW_RANK_ERODE, &empty, 1, &b, NULL, NULL),
                   GW_ERROR_VALUE, "window is empty");
    assert_refused(gw_rank_filter(context, &a, GW_RANK_NTH, &box, 9, &b, NULL, NULL),
                   GW_ERROR_VALUE, "rank is 9");
    assert_refused(gw_rank_filter(context, &a, (gw_rank_kind)7, &box, 1, &b, NULL, NULL),
                   GW_ERROR_VALUE, "kind is 7");
    assert_refused(gw_rank_filter(context, &a, GW_RANK_ERODE, NULL, 1, &b, NULL, NULL),
                   GW_ERROR_VALUE, "window");
    assert_refused(gw_rank_filter(context, &a, GW_RANK_ERODE, &box, 1, &a, NULL, NULL),
                   GW_ERROR_VALUE, "output");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_filters_match_the_reference),
        cmocka_unit_test(small_medians_of_every_width),
        cmocka_unit_test(large_rows_and_windows),
        cmocka_unit_test(bad_calls_are_refused),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
