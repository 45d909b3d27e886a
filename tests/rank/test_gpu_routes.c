/* Each of the rank filters' GPU kernels, forced and checked by name. */
#include "reference.h"
#include "support/probe.h"

static test_probe probe;

/* Cells of each size in each layout, on an array with inner tiles if `p` is large. */
static void check_layouts(const test_target *target, problem p, const char *kernel) {
    static const gw_dtype types[] = {GW_INT8,   GW_FLOAT16, GW_FLOAT32,
                                     GW_UINT16, GW_FLOAT64, GW_BOOL};
    test_random random = {p.window[2]};
    for (int i = 0; i < TEST_LAYOUTS; i++) {
        p.dtype = types[(i + p.window[2]) % 6];
        p.layout = (test_layout)i;
        if (p.dtype == GW_FLOAT64 && p.kind <= GW_RANK_NTH &&
            p.window[0] * p.window[1] > 5) /* which has no such network */
            p.dtype = GW_INT32;
        check_problem(target, &random, &p);
        assert_launched(&probe, kernel);
    }
}

static problem median_of(int64_t depth, int64_t rows, int64_t columns, int64_t side) {
    return (problem){.shape = {depth == 1 ? 1 : 14, side, side + 9},
                     .window = {depth, rows, columns},
                     .density = 1};
}

static void small_medians_take_networks(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("median in registers", "rank by bit planes"));
    for (int side = 3; side <= 7; side += 2)
        check_layouts(target, median_of(1, side, side, side == 3 ? 250 : 90), "median network");
    check_layouts(target, median_of(3, 3, 3, 25), "median network");
}

/* From one vector to several blocks along x, with a last patch of any height. */
static void plain_rows_take_patches(void **state) {
    static const gw_dtype types[] = {GW_INT8,  GW_FLOAT16, GW_FLOAT32, GW_UINT16,
                                     GW_INT32, GW_BOOL,    GW_FLOAT32};
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("rank by sorting"));
    test_random random = {3};
    for (int i = 0; i < 42; i++) {
        const problem p = {.shape = {1 + i % 3, 1 + i, i % 5 ? 8 * (1 + i % 9) : 1064},
                           .window = {1, 3, 3},
                           .density = 1,
                           .dtype = types[i % 7],
                           .layout = i % 4 ? TEST_DENSE : TEST_SWAPPED,
                           .usual = true};
        check_problem(target, &random, &p);
        assert_launched(&probe, "median in registers");
    }
}

/* Each size of sorting network, filled and not; as medians, which may omit NaNs, and other ranks.
 */
static void small_windows_are_sorted(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("median network", "rank by bit planes"));
    static const int64_t windows[][3] = {{1, 1, 3}, {1, 3, 3}, {1, 2, 5}, {1, 4, 4},
                                         {1, 5, 5}, {3, 3, 3}, {1, 7, 4}, {1, 7, 7},
                                         {1, 2, 2}, {1, 5, 1}, {1, 2, 3}};
    for (int i = 0; i < 11; i++) {
        const int64_t *sides = windows[i];
        problem p = median_of(sides[0], sides[1], sides[2], sides[0] > 1 ? 14 : 60);
        p.kind = i % 2 ? GW_RANK_NTH : GW_RANK_MEDIAN;
        p.n = sides[0] * sides[1] * sides[2] - 2;
        p.density = i == 4 ? 0.8 : 1;
        check_layouts(target, p, "rank by sorting");
    }
}

/* Shorter than a block, and longer than a tile. */
static void signals_are_loaded_along_x(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("rank by histograms"));
    for (int64_t length = 90; length < 20000; length *= 200) {
        problem p = {.n = 1, .shape = {1, 1, length}, .window = {1, 1, 5}, .density = 1};
        check_layouts(target, p, "rank by sorting");
        p.kind = GW_RANK_ERODE;
        check_layouts(target, p, "folded minimum");
    }
}

static void any_rank_takes_bit_planes(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("median network", "rank by sorting"));
    for (int rows = 5; rows <= 35; rows += 5) /* each number of masks in registers, and more */
        check_layouts(target, median_of(1, rows, 1 + rows % 4, 36), "rank by bit planes");
    check_layouts(target, median_of(1, 2, 70, 28), "rank by bit planes");
    check_layouts(target, median_of(3, 3, 3, 12), "rank by bit planes");
}

static void the_largest_windows_take_histograms(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("rank by sorting", "rank by bit planes"));
    check_layouts(target, median_of(3, 4, 3, 6), "rank by histograms");
    check_layouts(target, median_of(1, 3, 40, 25), "rank by histograms");
}

/* Each way to slide a window, along each axis, and the narrowest and widest tiles. */
static void boxes_slide_in_registers(void **state) {
    static const int64_t cases[][4] = {{150, 530, 5, 4},  {70, 300, 2, 15}, {90, 140, 11, 1},
                                       {60, 150, 1, 128}, {120, 18, 51, 6}, {50, 70, 16, 17}};
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("folded minimum"));
    for (int i = 0; i < 6; i++) {
        const int64_t *sides = cases[i];
        const problem p = {.kind = i % 2 ? GW_RANK_DILATE : GW_RANK_ERODE,
                           .n = 1,
                           .shape = {1, sides[0], sides[1]},
                           .window = {1, sides[2], sides[3]},
                           .density = 1};
        check_layouts(target, p, "box minimum");
    }
}

static void minima_are_folded(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("box minimum"));
    problem p = {
        .kind = GW_RANK_DILATE, .n = 1, .shape = {1, 260, 140}, .window = {1, 3, 4}, .density = 1};
    check_layouts(target, p, "folded minimum");
    p = (problem){
        .kind = GW_RANK_TOP_HAT, .n = 1, .shape = {7, 20, 30}, .window = {2, 2, 9}, .density = 0.9};
    check_layouts(target, p, "sum or difference");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_medians_take_networks),
        cmocka_unit_test(plain_rows_take_patches),
        cmocka_unit_test(small_windows_are_sorted),
        cmocka_unit_test(signals_are_loaded_along_x),
        cmocka_unit_test(any_rank_takes_bit_planes),
        cmocka_unit_test(the_largest_windows_take_histograms),
        cmocka_unit_test(boxes_slide_in_registers),
        cmocka_unit_test(minima_are_folded),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
