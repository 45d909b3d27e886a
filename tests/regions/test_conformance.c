/* The operations on regions, on random shapes, types and layouts. */
#include "reference.h"

static void choose_shape(test_random *random, int turn, int64_t shape[4]) {
    static const int64_t MOST[][3] = {{1, 1, 1200}, {1, 90, 140}, {9, 9, 70}, {80, 3, 20}};
    shape[0] = test_integer(random, 1, 2);
    for (int axis = 0; axis < 3; axis++)
        shape[axis + 1] = test_side(random, MOST[turn % 4][axis]);
}

static void labels_and_holes_match_flood_filling(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int64_t turn = 0, shape[4]; turn < 48; turn++) {
        choose_shape(&random, (int)turn, shape);
        test_array mask = make_mask(target, &random, shape, test_uniform(&random, 0.1, 1.1));
        check_labels(target, &random, &mask, 1 + (int)turn % 3);
        test_array_free(&mask);
    }
}

static void distances_match_brute_force(void **state) {
    static const double SPACINGS[][3] = {{1, 1, 1}, {2, 0.5, 0.5}, {1.25, 1, 1.5}};
    const test_target *target = test_begin(state);
    test_random random = {2};
    for (int64_t turn = 0, shape[4]; turn < 60; turn++) {
        choose_shape(&random, (int)turn, shape);
        const double zeros = turn % 5 ? 2 : 60, cells = (double)(shape[1] * shape[2] * shape[3]);
        test_array mask = make_mask(target, &random, shape, 1 - zeros / (cells + zeros));
        check_distances(target, &random, &mask, SPACINGS[turn % 3], test_integer(&random, 0, 1));
        test_array_free(&mask);
    }
}

static void measures_match_plain_sums(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {3};
    for (int64_t turn = 0, shape[4]; turn < 24; turn++) {
        choose_shape(&random, (int)turn, shape);
        check_measures(target, &random, shape, test_side(&random, 500));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(labels_and_holes_match_flood_filling),
                                       cmocka_unit_test(distances_match_brute_force),
                                       cmocka_unit_test(measures_match_plain_sums)};
    return TEST_ON_EVERY_TARGET(tests);
}
