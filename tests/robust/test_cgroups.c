/* Limits from cgroups. The library's fopen() finds only the files that a test lists, which are laid
 * out as Docker, Slurm and systemd do. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for cpu_set_t */
#include "robust/tasks.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CORES = 24,
    MIB = 1 << 20,
    MACHINE_MIB = 200,
    MOST_FILES = 12
};

typedef struct machine {
    const char *name;
    int threads, available_mib;
    const char *files[MOST_FILES][2]; /* path, contents */
} machine;

#define CGROUP "/proc/self/cgroup"
#define MOUNTS "/proc/self/mountinfo"
#define ROOT "/sys/fs/cgroup"
#define UNIFIED                                                                                    \
    "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 21 0:26 / " ROOT " rw shared:4 - cgroup2 cgroup2 "    \
    "rw\n"
#define SEPARATE(root)                                                                             \
    "31 30 0:27 / " ROOT "/unified rw - cgroup2 cgroup2 rw\n"                                      \
    "32 30 0:28 " root " " ROOT "/cpuset rw - cgroup cgroup rw,cpuset\n"                           \
    "33 30 0:29 " root " " ROOT "/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"                 \
    "34 30 0:30 " root " " ROOT "/memory rw - cgroup cgroup rw,memory\n"

static const machine machines[] = {
    {"no cgroups", CORES, MACHINE_MIB, {{0}}},
    {"version 2 without limits",
     CORES,
     MACHINE_MIB,
     {{CGROUP, "0::/user.slice\n"},
      {MOUNTS, UNIFIED},
      {ROOT "/user.slice/cpu.max", "max 100000\n"},
      {ROOT "/user.slice/memory.max", "max\n"}}},
    {"Docker, version 2, with cached files",
     3,
     64 - 32 + 8 + 4,
     {{CGROUP, "0::/\n"},
      {MOUNTS, UNIFIED},
      {ROOT "/cpu.max", "250000 100000\n"},
      {ROOT "/memory.max", "67108864\n"},
      {ROOT "/memory.high", "max\n"},
      {ROOT "/memory.current", "33554432\n"},
      {ROOT "/memory.stat", "anon 1\ninactive_file 8388608\nactive_file 4194304\n"}}},
    {"Slurm, version 2, limited above the task",
     1,
     16,
     {{CGROUP, "0::/job_7/step_0/task_0\n"},
      {MOUNTS, UNIFIED},
      {ROOT "/job_7/step_0/task_0/memory.max", "max\n"},
      {ROOT "/job_7/step_0/memory.max", "67108864\n"},
      {ROOT "/job_7/memory.high", "67108864\n"},
      {ROOT "/job_7/memory.current", "50331648\n"},
      {ROOT "/job_7/cpu.max", "5000 100000\n"}}},
    {"version 2, mounted at a name with a space, and a quota beyond the cores",
     CORES,
     64,
     {{CGROUP, "0::/a:b\n"},
      {MOUNTS, "30 21 0:26 / /my\\040groups rw - cgroup2 none rw\n"},
      {"/my groups/a:b/cpu.max", "6400000 100000\n"},
      {"/my groups/a:b/memory.max", "67108864\n"}}},
    {"version 1 without limits",
     CORES,
     MACHINE_MIB,
     {{CGROUP, "4:memory:/\n3:cpu,cpuacct:/\n0::/\n"},
      {MOUNTS, SEPARATE("/")},
      {ROOT "/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
      {ROOT "/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
      {ROOT "/memory/memory.limit_in_bytes", "9223372036854771712\n"}}},
    {"Docker, version 1, with its own group mounted",
     2,
     64 - 32 + 8,
     {{CGROUP, "5:cpuset:/other\n4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n0::/docker/ab\n"},
      {MOUNTS, SEPARATE("/docker/ab")},
      {ROOT "/cpu,cpuacct/cpu.cfs_quota_us", "100000\n"},
      {ROOT "/cpu,cpuacct/cpu.cfs_period_us", "50000\n"},
      {ROOT "/memory/memory.limit_in_bytes", "67108864\n"},
      {ROOT "/memory/memory.usage_in_bytes", "33554432\n"},
      {ROOT "/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 8388608\n"}}},
    {"Slurm, version 1, over its limit",
     CORES,
     0,
     {{CGROUP, "0::/\n4:memory:/slurm/job_7/step_0\n"},
      {MOUNTS, SEPARATE("/")},
      {ROOT "/memory/slurm/job_7/memory.limit_in_bytes", "67108864\n"},
      {ROOT "/memory/slurm/job_7/memory.usage_in_bytes", "67112960\n"}}},
};

static const machine small = {
    "8 MiB", CORES, 8, {{CGROUP, "0::/\n"}, {MOUNTS, UNIFIED}, {ROOT "/memory.max", "8388608\n"}}};

static const machine *current = machines;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names. */
FILE *__wrap_fopen64(const char *path, const char *mode) {
    const char *text =
        strcmp(path, "/proc/meminfo") == 0 ? "MemFree: 1 kB\nMemAvailable:  204800 kB\n" : NULL;
    for (int i = 0; i < MOST_FILES && current->files[i][0]; i++)
        if (strcmp(path, current->files[i][0]) == 0)
            text = current->files[i][1];
    return text ? fmemopen((char *)text, strlen(text), mode) : NULL;
}

int __wrap_sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *mask) {
    (void)process;
    CPU_ZERO_S(bytes, mask);
    for (size_t core = 0; core < CORES; core++)
        CPU_SET_S(100 * core, bytes, mask);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static test_target start_on(const machine *where) {
    test_target cpu = {.name = where->name, .device = {GW_DEVICE_CPU, 0}};
    cpu.options = (gw_context_options){.size = sizeof cpu.options, .device = cpu.device};
    current = where;
    assert_ok(gw_context_create(&cpu.options, &cpu.context));
    return cpu;
}

static void threads_and_memory_follow_the_tightest_limit(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        gw_context *context = start_on(&machines[i]).context;
        const size_t available = gw_memory_available();
        if (gw_context_threads(context) != current->threads ||
            available != (size_t)current->available_mib * MIB)
            fail_msg("%s: %d threads, %zu bytes", current->name, gw_context_threads(context),
                     available);
        assert_ok(gw_context_check_memory(context, available));
        assert_int_equal(gw_context_check_memory(context, available + (size_t)2 * MIB),
                         current->available_mib == MACHINE_MIB ? GW_OK : GW_ERROR_MEMORY);
        gw_context_destroy(context);
    }
}

static void omp_num_threads_overrides_the_quota(void **state) {
    (void)state;
    assert_int_equal(setenv("OMP_NUM_THREADS", "5,2", 1), 0);
    gw_context *context = start_on(&machines[2]).context;
    assert_int_equal(unsetenv("OMP_NUM_THREADS"), 0);
    assert_int_equal(gw_context_threads(context), 5);
    gw_context_destroy(context);
}

static void an_array_beyond_the_limit_is_refused_by_name(void **state) {
    (void)state;
    gw_view array;
    current = &small;
    assert_refused(gw_view_allocate((gw_device){GW_DEVICE_CPU, 0}, GW_FLOAT32, 1,
                                    (int64_t[]){(int64_t)8 * MIB}, &array),
                   GW_ERROR_MEMORY, "(its cgroup) of 8");
}

static void work_whose_scratch_passes_the_limit_goes_in_pieces(void **state) {
    (void)state;
    const test_target roomy = start_on(machines);
    const int64_t shape[] = {2000, 1200};
    const double weights[] = {0.6, 0.1};
    const gw_view coefficients = gw_view_dense(weights, GW_FLOAT64, 1, (int64_t[]){2});
    test_array input = test_array_make(&roomy, GW_FLOAT32, 2, shape, TEST_DENSE);
    test_array whole = test_array_make(&roomy, GW_FLOAT32, 2, shape, TEST_DENSE);
    test_array pieced = test_array_make(&roomy, GW_FLOAT32, 2, shape, TEST_DENSE);
    test_array_fill(&input, &(test_random){1}, 0, 1);
    assert_ok(gw_stencil(roomy.context, &input.view, &coefficients, 20, &whole.view, NULL, NULL));
    gw_context *limited = start_on(&small).context;
    assert_ok(gw_stencil(limited, &input.view, &coefficients, 20, &pieced.view, NULL, NULL));
    assert_memory_equal(test_array_read(&pieced), test_array_read(&whole),
                        whole.count * sizeof(double));
    assert_refused(gw_stencil(limited, &input.view, &coefficients, 5000, &pieced.view, NULL, NULL),
                   GW_ERROR_MEMORY, "cgroup");
    test_array_free(&input);
    test_array_free(&whole);
    test_array_free(&pieced);
    gw_context_destroy(limited);
    gw_context_destroy(roomy.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_memory_follow_the_tightest_limit),
        cmocka_unit_test(omp_num_threads_overrides_the_quota),
        cmocka_unit_test(an_array_beyond_the_limit_is_refused_by_name),
        cmocka_unit_test(work_whose_scratch_passes_the_limit_goes_in_pieces),
    };
    if (unsetenv("OMP_NUM_THREADS") != 0 || unsetenv("GRIDWAVE_MEMORY") != 0)
        return EXIT_FAILURE;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
