/* Forces GPU kernels and asserts by name that they ran. For the test_gpu_*.c, which alone see the
 * library's private headers.
 *
 *     test_probe probe;
 *     const test_target *target = test_probe_begin(state, &probe, TEST_BAR("fused stencil"));
 *     ...
 *     assert_launched(&probe, "marching stencil");
 */
#ifndef GW_TESTS_PROBE_H
#define GW_TESTS_PROBE_H

#include "runtime/context.h"
#include "support/support.h"

#include <stdio.h>

/* The kernels that planners are to pass over. */
#define TEST_BAR(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct test_probe {
    gw_probe probe;
    char seen[1024]; /* each name once, in brackets */
} test_probe;

static inline bool test_probe_saw(const test_probe *probe, const char *kernel) {
    char entry[128];
    (void)snprintf(entry, sizeof entry, "[%s]", kernel);
    return strstr(probe->seen, entry) != NULL;
}

static inline void test_probe_note(gw_probe *base, const char *kernel) {
    test_probe *probe = (test_probe *)base;
    const size_t length = strlen(probe->seen);
    if (!test_probe_saw(probe, kernel))
        (void)snprintf(probe->seen + length, sizeof probe->seen - length, "[%s]", kernel);
}

/* test_begin(), which also skips the CPU's targets. Each test of the program must start so. */
static inline const test_target *test_probe_begin(void **state, test_probe *probe,
                                                  const char *const *barred) {
    const test_target *target = test_begin(state);
    if (target->device.kind != GW_DEVICE_CUDA)
        skip();
    *probe = (test_probe){.probe = {barred, test_probe_note}};
    target->context->probe = &probe->probe;
    return target;
}

/* Fails unless the kernel ran since the last such check, and no barred one did. */
static inline void assert_launched(test_probe *probe, const char *kernel) {
    if (!test_probe_saw(probe, kernel))
        fail_msg("wanted [%s], got %s", kernel, probe->seen);
    for (const char *const *barred = probe->probe.barred; *barred; barred++)
        if (test_probe_saw(probe, *barred))
            fail_msg("[%s] ran although it was barred", *barred);
    probe->seen[0] = '\0';
}

#endif
