/* Each of the GPU's kernels for regions, forced and checked by name. */
#include "reference.h"
#include "support/probe.h"

static test_probe probe;

static void check_nodes(const test_target *target, const char *kernel) {
    test_random random = {4};
    for (int connectivity = 1; connectivity <= 3; connectivity++) {
        test_array mask = make_mask(target, &random, (int64_t[]){2, 4, 9, 1120 + connectivity % 2},
                                    0.97 / connectivity);
        check_labels(target, &random, &mask, connectivity);
        assert_launched(&probe, kernel);
        test_array_free(&mask);
    }
}

static void runs_are_joined_by_short_nodes(void **state) {
    check_nodes(test_probe_begin(state, &probe, TEST_BAR("packing with 64-bit nodes")),
                "packing with 32-bit nodes");
}

static void runs_are_joined_by_long_nodes(void **state) {
    check_nodes(test_probe_begin(state, &probe, TEST_BAR("packing with 32-bit nodes")),
                "packing with 64-bit nodes");
}

static void check_sparse_zeros(const test_target *target, const int64_t shape[4],
                               const char *kernel) {
    test_random random = {5};
    for (int turn = 0; turn < 2; turn++) {
        test_array mask = make_mask(target, &random, shape, 0.9999);
        check_distances(target, &random, &mask, (double[]){1, 1, 1}, turn);
        assert_launched(&probe, kernel);
        test_array_free(&mask);
    }
}

static void few_lines_are_searched_far(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("lower envelope"));
    check_sparse_zeros(target, (int64_t[]){1, 1, 400, 70}, "far search");
    check_sparse_zeros(target, (int64_t[]){2, 1, 4500, 5}, "bracketing of sites");
    check_sparse_zeros(target, (int64_t[]){2, 1, 1, 40000}, "summary of zeros");
}

static void lines_in_doubt_take_their_envelopes(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("far search"));
    check_sparse_zeros(target, (int64_t[]){1, 1, 400, 70}, "lower envelope");
    check_sparse_zeros(target, (int64_t[]){2, 150, 70, 3}, "lower envelope");
}

static void few_and_many_labels_are_swept(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("far search"));
    test_random random = {6};
    for (int64_t count = 1; count <= 40000; count *= 200) {
        check_measures(target, &random, (int64_t[]){1, 2, 100, 150}, count);
        assert_launched(&probe, "sweep of labels");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(runs_are_joined_by_short_nodes),
                                       cmocka_unit_test(runs_are_joined_by_long_nodes),
                                       cmocka_unit_test(few_lines_are_searched_far),
                                       cmocka_unit_test(lines_in_doubt_take_their_envelopes),
                                       cmocka_unit_test(few_and_many_labels_are_swept)};
    return TEST_ON_EVERY_TARGET(tests);
}
