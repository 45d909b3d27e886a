/* Each of the GPU's ways of counting, forced in turn on the same arrays. */
#include "histogram/counts.h"
#include "support/probe.h"

#define ROWS "histogram rows"
#define STRIDED "histogram strided"
#define CELLS "histogram cells"
#define GLOBAL "histogram cells, global"

static test_probe probe;

/* Layers of 40 x 160 cells, with the channels last. */
static void check_route(const test_target *target, const char *kernel, gw_dtype dtype,
                        int64_t channels, bool masked) {
    test_random random = {(uint64_t)channels};
    problem given = {.stack = {4, {2, 40, 160, channels}, {2, {1, 2}}},
                     .options = even_bins(90, 10, 100)};
    given.input = test_array_make(target, dtype, 4, given.stack.shape, TEST_DENSE);
    test_array_fill(&given.input, &random, 0, 120);
    if (masked) {
        given.mask = test_array_make(target, GW_BOOL, 4, given.stack.shape, TEST_DENSE);
        test_array_fill(&given.mask, &random, 0, 1);
    }
    check_counts(target, &given, &random);
    assert_launched(&probe, kernel);
}

static void check_image_types(const test_target *target, const char *kernel, int most_channels) {
    static const gw_dtype dtypes[] = {GW_UINT8, GW_INT16, GW_FLOAT32};
    static const int channels[] = {1, 2, 3, 4, 5, 35};
    for (size_t t = 0; t < sizeof dtypes / sizeof *dtypes; t++) {
        check_route(target, kernel, dtypes[t], 1, true);
        for (size_t c = 0; c < sizeof channels / sizeof *channels && channels[c] <= most_channels;
             c++)
            check_route(target, kernel, dtypes[t], channels[c], false);
    }
}

static void whole_vectors_are_the_first_choice(void **state) {
    check_image_types(test_probe_begin(state, &probe, TEST_BAR(GLOBAL)), ROWS, 4);
}

static void single_loads_take_any_number_of_channels(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(ROWS));
    check_image_types(target, STRIDED, 35);
    for (gw_dtype dtype = GW_BOOL; dtype <= GW_FLOAT64; dtype++)
        if (dtype != GW_FLOAT16) /* which has more keys than these layers have cells */
            check_route(target, STRIDED, dtype, 1 + dtype % 5, false);
}

static void shared_counters_take_every_type(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(ROWS, STRIDED));
    check_image_types(target, CELLS, 35);
    for (gw_dtype dtype = GW_BOOL; dtype <= GW_FLOAT64; dtype++)
        if (dtype != GW_FLOAT16)
            check_route(target, CELLS, dtype, 3, dtype % 2);
}

static void threads_can_add_straight_into_the_results(void **state) {
    check_image_types(test_probe_begin(state, &probe, TEST_BAR(ROWS, STRIDED, CELLS)), GLOBAL, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_vectors_are_the_first_choice),
        cmocka_unit_test(single_loads_take_any_number_of_channels),
        cmocka_unit_test(shared_counters_take_every_type),
        cmocka_unit_test(threads_can_add_straight_into_the_results),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
