/* Threads across a fork, and threads that cannot be started. */
#include "robust/tasks.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4,
    SIDE = 400,      /* enough for a task on every thread */
    WAVE_SIDE = 100, /* the same for a wave, which has more work in each cell */
    HANG_SECONDS = 60
};

static int started, most_started = THREADS;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names. */
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *data) {
    if (started == most_started)
        return EAGAIN;
    started++;
    return __real_pthread_create(thread, attributes, run, data);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* A context whose threads are yet to start, and of which `most` can. */
static test_target fresh_cpu(int most) {
    test_target cpu = {.name = "cpu", .device = {GW_DEVICE_CPU, 0}};
    cpu.options = (gw_context_options){sizeof cpu.options, cpu.device, .threads = THREADS};
    assert_ok(gw_context_create(&cpu.options, &cpu.context));
    started = 0;
    most_started = most;
    return cpu;
}

static void fewer_threads_do_the_work_of_those_that_cannot_start(void **state) {
    (void)state;
    for (int most = 0; most < THREADS - 1; most += 2) {
        const test_target all = fresh_cpu(THREADS), few = fresh_cpu(THREADS);
        int of_few = 0;
        for (int kind = 0; kind < task_kind_count; kind++) {
            task work;
            const bool is_wave = strstr(task_kinds[kind].name, "wave");
            task_set_up(&work, &task_kinds[kind], &all, is_wave ? WAVE_SIDE : SIDE, 1);
            most_started = -1;
            assert_ok(task_create_run_destroy(&work, NULL));
            double *wanted = task_take_output(&work);
            work.context = few.context;
            started = of_few;
            most_started = most;
            assert_ok(task_create_run_destroy(&work, NULL));
            of_few = started;
            task_check_output(&work, wanted);
            task_tear_down(&work);
            free(wanted);
        }
        assert_int_equal(of_few, most);
        gw_context_destroy(all.context);
        gw_context_destroy(few.context);
    }
}

/* The exit status of a child that runs the parent's plan in the parent's context. */
static int run_in_child(task *work, const double *wanted) {
    alarm(HANG_SECONDS);
    started = 0;
    const bool right =
        work->kind->run(work, NULL) == GW_OK && started == THREADS - 1 &&
        memcmp(test_array_read(&work->output), wanted, work->output.count * sizeof *wanted) == 0;
    task_destroy(work);
    gw_context_destroy(work->context);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void a_context_and_plan_serve_both_sides_of_a_fork(void **state) {
    (void)state;
    const test_target cpu = fresh_cpu(THREADS);
    const task_kind *kind = task_kinds;
    while (strcmp(kind->name, "rotate") != 0)
        kind++;
    task work;
    task_set_up(&work, kind, &cpu, SIDE, 1);
    assert_ok(task_create(&work));
    assert_ok(kind->run(&work, NULL));
    assert_int_equal(started, THREADS - 1);
    double *wanted = task_take_output(&work);
    const pid_t child = fork();
    if (child == 0)
        _exit(run_in_child(&work, wanted));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_ok(kind->run(&work, NULL));
    assert_int_equal(started, THREADS - 1);
    task_check_output(&work, wanted);
    task_tear_down(&work);
    gw_context_destroy(cpu.context);
    free(wanted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fewer_threads_do_the_work_of_those_that_cannot_start),
        cmocka_unit_test(a_context_and_plan_serve_both_sides_of_a_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
