/* Runs the tests that the environment selects, once on each target, and says if none ran. */
#include "support/support.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    gw_device_kind kind;
    gw_isa isa;
    size_t shared_bytes;
} targets[] = {
    {"cpu-baseline", GW_DEVICE_CPU, GW_ISA_BASELINE, 0},
    {"cpu-avx2", GW_DEVICE_CPU, GW_ISA_AVX2, 0},
    {"cpu-avx512", GW_DEVICE_CPU, GW_ISA_AVX512, 0},
    {"cuda", GW_DEVICE_CUDA, GW_ISA_DEFAULT, 0},
    {"cuda-48k", GW_DEVICE_CUDA, GW_ISA_DEFAULT, 48 << 10},
};

enum {
    TARGETS = sizeof targets / sizeof *targets
};

static test_target current;
static char absence[256]; /* why the current target cannot run; empty if it can */
static size_t started, skipped, failed;

static int enter_target(void **state) {
    *state = &current;
    absence[0] = '\0';
    if (gw_context_create(&current.options, &current.context) != GW_OK)
        (void)snprintf(absence, sizeof absence, "%s", gw_last_error());
    else if (current.options.isa && gw_context_isa(current.context) != current.options.isa)
        (void)snprintf(absence, sizeof absence, "this CPU or build lacks the instruction set");
    if (absence[0])
        print_message("%s cannot run: %s\n", current.name, absence);
    return absence[0] && current.device.kind == GW_DEVICE_CUDA && getenv("GRIDWAVE_TEST_GPU");
}

static int leave_target(void **state) {
    (void)state;
    gw_context_destroy(current.context);
    return 0;
}

static bool is_chosen(size_t target) {
    const char *prefix = getenv("GRIDWAVE_TEST_TARGET");
    return !prefix || strncmp(targets[target].name, prefix, strlen(prefix)) == 0;
}

static bool some_target_is_chosen(void) {
    for (size_t i = 0; i < TARGETS; i++)
        if (is_chosen(i))
            return true;
    print_error("GRIDWAVE_TEST_TARGET is \"%s\"; use the start of one of:",
                getenv("GRIDWAVE_TEST_TARGET"));
    for (size_t i = 0; i < TARGETS; i++)
        print_error(" %s", targets[i].name);
    print_error("\n");
    return false;
}

static void run_on_target(size_t target, const struct CMUnitTest *tests, size_t count) {
    const gw_device device = {targets[target].kind, 0};
    current = (test_target){.name = targets[target].name,
                            .device = device,
                            .options = {.size = sizeof current.options,
                                        .device = device,
                                        .isa = targets[target].isa,
                                        .shared_memory_bytes = targets[target].shared_bytes}};
    print_message("Target %s\n", current.name);
    started += count;
    failed += _cmocka_run_group_tests(current.name, tests, count, enter_target, leave_target) != 0;
}

static int run_chosen(const struct CMUnitTest *chosen, size_t kept, const test_group *once) {
    if (getenv("GRIDWAVE_TEST_LIST")) {
        for (size_t i = 0; i < kept; i++)
            print_message("%s\n", chosen[i].name);
        return EXIT_SUCCESS;
    }
    if (kept == 0) {
        print_error("GRIDWAVE_TEST_FILTER is \"%s\", which matches no test's whole name; "
                    "GRIDWAVE_TEST_LIST=1 lists the names\n",
                    getenv("GRIDWAVE_TEST_FILTER"));
        return EXIT_FAILURE;
    }
    started = skipped = failed = 0;
    if (once) {
        started = kept;
        failed = _cmocka_run_group_tests("tests", chosen, kept, once->set_up, once->tear_down) != 0;
    }
    for (size_t i = 0; i < TARGETS && !once; i++)
        if (is_chosen(i))
            run_on_target(i, chosen, kept);
    return failed ? EXIT_FAILURE : skipped == started ? TEST_EXIT_SKIPPED : EXIT_SUCCESS;
}

int test_run(const struct CMUnitTest *tests, size_t count, const test_group *once) {
    if (!some_target_is_chosen())
        return EXIT_FAILURE;
    const char *pattern = getenv("GRIDWAVE_TEST_FILTER");
    struct CMUnitTest *chosen = test_allocate((int64_t)count, sizeof *chosen);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!pattern || !pattern[0] || fnmatch(pattern, tests[i].name, 0) == 0)
            chosen[kept++] = tests[i];
    const int status = run_chosen(chosen, kept, once);
    free(chosen);
    return status;
}

void test_skip(const char *file, int line) {
    skipped++;
    _skip(file, line);
}

const test_target *test_begin(void **state) {
    if (absence[0])
        skip();
    return *state;
}

void test_check_status(gw_status got, gw_status wanted, const char *words, const char *file,
                       int line) {
    if (got == wanted && (got == GW_OK || strstr(gw_last_error(), words)))
        return;
    print_error("wanted status %d \"%s\", got %d \"%s\"\n", wanted, words, got,
                got == GW_OK ? "" : gw_last_error());
    _fail(file, line);
}

const char *test_data_path(const char *relative) {
    static char path[4096];
    const char *root = getenv("GRIDWAVE_TEST_DATA");
    if (!root) {
        print_message("GRIDWAVE_TEST_DATA is not set\n");
        skip();
    }
    (void)snprintf(path, sizeof path, "%s/%s", root, relative);
    return path;
}
