/* One test for each target that a machine may lack, so that CTest names those that did not run. */
#include "support/support.h"

#include <string.h>

static void check_target(void **state, const char *name) {
    const test_target *target = test_begin(state);
    if (strcmp(target->name, name) != 0)
        skip();
    const int64_t shape[] = {3};
    const double values[] = {1, -2, 3};
    test_array array = test_array_make(target, GW_FLOAT32, 1, shape, TEST_DENSE);
    test_array_set(&array, values);
    assert_memory_equal(test_array_read(&array), values, sizeof values);
    test_array_free(&array);
}

static void cpu_avx2_runs(void **state) {
    check_target(state, "cpu-avx2");
}

static void cpu_avx512_runs(void **state) {
    check_target(state, "cpu-avx512");
}

static void cuda_runs(void **state) {
    check_target(state, "cuda");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(cpu_avx2_runs),
                                       cmocka_unit_test(cpu_avx512_runs),
                                       cmocka_unit_test(cuda_runs)};
    return TEST_ON_EVERY_TARGET(tests);
}
