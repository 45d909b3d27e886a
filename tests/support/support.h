/* The conformance harness: runs a list of tests on every instruction set and on the GPU, with
 * seeded arrays in awkward layouts. It shares no code with src/rules/.
 *
 *     static void box_blur_matches_reference(void **state) {
 *         const test_target *target = test_begin(state);
 *         ...
 *     }
 *     int main(void) {
 *         const struct CMUnitTest tests[] = {cmocka_unit_test(box_blur_matches_reference)};
 *         return TEST_ON_EVERY_TARGET(tests);
 *     }
 *
 * $GRIDWAVE_TEST_TARGET keeps the targets whose name starts with it, and $GRIDWAVE_TEST_FILTER the
 * tests that match its shell pattern; one that keeps nothing fails. With $GRIDWAVE_TEST_GPU set, a
 * missing GPU fails instead of skipping. $GRIDWAVE_TEST_LIST prints the tests' names instead of
 * running them, for discover.cmake. */
#ifndef GW_TESTS_SUPPORT_H
#define GW_TESTS_SUPPORT_H

#include "gridwave/core.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* ---- Targets: "cpu-baseline", "cpu-avx2", "cpu-avx512", "cuda", "cuda-48k" ---- */

typedef struct test_target {
    const char *name;
    gw_context_options options; /* for a test that makes a context of its own */
    gw_context *context;
    gw_device device;
} test_target;

/* The exit status if every test was skipped, as in Automake. */
enum {
    TEST_EXIT_SKIPPED = 77
};

typedef struct test_group {
    CMFixtureFunction set_up, tear_down;
} test_group;

/* Runs the tests on every target or, given `once`, once without one. Returns main's status. */
int test_run(const struct CMUnitTest *tests, size_t count, const test_group *once);
void test_skip(const char *file, int line);

#define TEST_ON_EVERY_TARGET(tests) test_run(tests, sizeof(tests) / sizeof((tests)[0]), NULL)

/* cmocka's own forms neither list tests nor tell a skip from a pass by their status. */
#undef cmocka_run_group_tests
#define cmocka_run_group_tests(tests, set_up, tear_down)                                           \
    test_run(tests, sizeof(tests) / sizeof((tests)[0]), &(test_group){set_up, tear_down})
#undef skip
#define skip() test_skip(__FILE__, __LINE__)

/* The test's target. Skips the test if this machine lacks it. */
const test_target *test_begin(void **state);

/* Fails with the library's message. */
#define assert_ok(call) test_check_status((call), GW_OK, "", __FILE__, __LINE__)

/* The call fails with `status`, and its message holds `words`. */
#define assert_refused(call, status, words)                                                        \
    test_check_status((call), (status), (words), __FILE__, __LINE__)
void test_check_status(gw_status got, gw_status wanted, const char *words, const char *file,
                       int line);

/* A path under $GRIDWAVE_TEST_DATA, valid until the next call. Skips the test without it. */
const char *test_data_path(const char *relative);

/* ---- Seeded numbers ---- */

typedef struct test_random {
    uint64_t state; /* the seed */
} test_random;

double test_uniform(test_random *random, double low, double high);

/* Both ends included. */
int64_t test_integer(test_random *random, int64_t low, int64_t high);

/* A side from 1 to `most`, often 1, 2, or on or next to a power of two. */
int64_t test_side(test_random *random, int64_t most);

/* One of the five rules; any element type. */
gw_boundary test_boundary(test_random *random);
gw_dtype test_dtype(test_random *random);

/* ---- Arrays ---- */

typedef enum test_layout {
    TEST_DENSE,
    TEST_PADDED,     /* odd pitches, and a start one element off alignment */
    TEST_REVERSED,   /* negative strides */
    TEST_TRANSPOSED, /* Fortran order */
    TEST_SPACED,     /* every third element along the last axis */
    TEST_SWAPPED,    /* the other byte order */
    TEST_LAYOUTS
} test_layout;

/* Dense half of the time. */
test_layout test_any_layout(test_random *random);

typedef struct test_array {
    gw_view view;   /* on the target's device */
    int64_t count;  /* elements */
    double *values; /* in C order, as of the latest test_array_set, _fill or _read */
    gw_context *context;
    gw_view host_block, device_block; /* all the bytes, guards and gaps included */
    size_t start;                     /* of element 0 in the blocks */
    void *mapping;                    /* the host block and the unreadable pages around it */
    size_t mapped_bytes;
} test_array;

/* An array full of a poison byte, between guard bytes and an unreadable page. */
test_array test_array_make(const test_target *target, gw_dtype dtype, int ndim,
                           const int64_t *shape, test_layout layout);
void test_array_free(test_array *array);

/* Stores values in C order; `array->values` then holds them as the type rounded them. */
void test_array_set(test_array *array, const double *values);

/* Uniform values, within the part of low..high that the type holds. */
void test_array_fill(test_array *array, test_random *random, double low, double high);

/* Waits for the device, fails if a guard or gap byte changed, and returns `array->values`. */
const double *test_array_read(test_array *array);

/* ---- References ---- */

/* Zeroed memory; fails the test if there is none. Release it with free(). */
void *test_allocate(int64_t count, size_t item_bytes);

/* The cell at index i of an axis of n, found by walking there; -1 for the fill value. */
int64_t test_boundary_index(gw_boundary rule, int64_t i, int64_t n);

/* The value that storing in `dtype` leaves. */
double test_stored(double value, gw_dtype dtype);

/* Relative L2 error over the cells where `wanted` is finite. Infinite if the two differ in where
 * they are finite, or if `got` is not NaN where `wanted` is. */
double test_relative_error(const double *got, const double *wanted, int64_t count);

#endif
