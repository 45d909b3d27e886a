/* Running out of memory, and giving all of it back. */
#include "robust/ledger.h"
#include "robust/tasks.h"

#include <stdlib.h>

enum {
    ROUNDS = 10000,
    SMALL_SIDE = 8,
    PIECED_SIDE = 300,
    PIECED_BUDGET = 1 << 20, /* under half of what those arrays take */
    MOST_BALLAST = 256
};

/* A task that the budget rules out has nothing to test. */
static void fail_each_allocation(task *work) {
    if (task_create_run_destroy(work, NULL) == GW_ERROR_MEMORY &&
        gw_context_memory_bytes(work->context))
        return;
    double *wanted = task_take_output(work);
    const long held = ledger_held();
    for (long count = 0;; count++) {
        ledger_fail_after(count);
        const gw_status status = task_create_run_destroy(work, NULL);
        const bool failed = ledger_stop_failing();
        if (status != (failed ? GW_ERROR_MEMORY : GW_OK) || ledger_held() != held)
            fail_msg("%s, allocation %ld: status %d (%s), %ld leaked", work->kind->name, count,
                     status, gw_last_error(), ledger_held() - held);
        if (!failed) {
            assert_true(count > 0);
            break;
        }
    }
    task_check_output(work, wanted);
    free(wanted);
}

static void fail_each_allocation_of_each_task(const test_target *home, int side) {
    for (int kind = 0; kind < task_kind_count; kind++) {
        task work;
        task_set_up(&work, &task_kinds[kind], home, side, 1);
        fail_each_allocation(&work);
        task_tear_down(&work);
    }
}

static void any_allocation_may_fail(void **state) {
    fail_each_allocation_of_each_task(test_begin(state), SMALL_SIDE);
}

static void any_allocation_may_fail_with_host_arrays_under_a_budget(void **state) {
    test_target host = *test_begin(state);
    host.device.kind = GW_DEVICE_CPU;
    host.options.memory_bytes = PIECED_BUDGET;
    assert_ok(gw_context_create(&host.options, &host.context));
    fail_each_allocation_of_each_task(&host, PIECED_SIDE);
    gw_context_destroy(host.context);
}

static void any_allocation_of_a_context_may_fail(void **state) {
    gw_context_options options = test_begin(state)->options;
    const long held = ledger_held();
    options.cufft_path = "libcufft.so";
    for (long count = 0; count < 2; count++) {
        gw_context *context;
        ledger_fail_after(count);
        assert_refused(gw_context_create(&options, &context), GW_ERROR_MEMORY, "memory");
        assert_true(ledger_stop_failing());
        assert_int_equal(ledger_held(), held);
    }
}

static void ten_thousand_rounds_hold_nothing(void **state) {
    const test_target *target = test_begin(state);
    for (int kind = 0; kind < task_kind_count; kind++) {
        task work;
        task_set_up(&work, &task_kinds[kind], target, SMALL_SIDE, 1);
        assert_ok(task_create_run_destroy(&work, NULL)); /* the context's threads start on need */
        const long held = ledger_held();
        for (int round = kind; round < ROUNDS; round += task_kind_count)
            assert_ok(task_create_run_destroy(&work, NULL));
        assert_int_equal(ledger_held(), held);
        task_tear_down(&work);
    }
}

/* Takes all of the GPU's memory, down to the scraps, and returns the number of blocks. */
static int take_ballast(gw_device device, gw_view ballast[MOST_BALLAST]) {
    int count = 0;
    for (int64_t bytes = INT64_C(1) << 38; bytes >= 64 << 10; bytes /= 2)
        while (count < MOST_BALLAST &&
               gw_view_allocate(device, GW_UINT8, 1, &bytes, &ballast[count]) == GW_OK)
            count++;
    return count;
}

/* The arrays are on the host, so that every task needs room on the GPU. */
static void a_full_gpu_is_an_error_that_passes(void **state) {
    test_target host = *test_begin(state);
    const gw_device gpu = host.device;
    if (gpu.kind != GW_DEVICE_CUDA)
        skip();
    host.device.kind = GW_DEVICE_CPU;
    for (int kind = 0; kind < task_kind_count; kind++) {
        task work;
        gw_view ballast[MOST_BALLAST];
        task_set_up(&work, &task_kinds[kind], &host, PIECED_SIDE, 1);
        assert_ok(task_create_run_destroy(&work, NULL));
        double *wanted = task_take_output(&work);
        const long held = ledger_held();
        const int blocks = take_ballast(gpu, ballast);
        const gw_status status = task_create_run_destroy(&work, NULL);
        for (int i = 0; i < blocks; i++)
            gw_view_free(&ballast[i]);
        assert_refused(status, GW_ERROR_MEMORY, "memory");
        assert_int_equal(ledger_held(), held);
        assert_ok(task_create_run_destroy(&work, NULL));
        task_check_output(&work, wanted);
        task_tear_down(&work);
        free(wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_may_fail_with_host_arrays_under_a_budget),
        cmocka_unit_test(any_allocation_of_a_context_may_fail),
        cmocka_unit_test(ten_thousand_rounds_hold_nothing),
        cmocka_unit_test(a_full_gpu_is_an_error_that_passes),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
