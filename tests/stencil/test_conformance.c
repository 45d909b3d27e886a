/* The stencil against a plain float64 loop, on every target. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const test_target host = {.device = {GW_DEVICE_CPU, 0}};

/* ---- Tests ---- */

static void any_shape_type_layout_and_device_matches_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int round = 0; round < 300; round++) {
        const int ndim = (int)test_integer(&random, 2, 5);
        int64_t shape[GW_MAX_AXES];
        for (int axis = 0; axis < ndim; axis++)
            shape[axis] = test_side(&random, ndim == 2 ? 140 : ndim == 3 ? 34 : ndim == 4 ? 11 : 6);
        problem p = make_problem(&random, ndim, shape, ndim == 2 || round % 3 == 0 ? 2 : 3,
                                 (int)test_integer(&random, 1, round % 2 ? 2 : 10),
                                 test_integer(&random, 0, round % 2 ? 10 : 4));
        if (round % 5 < 2)
            shuffle_axes(&random, &p);
        test_array arrays[2];
        for (int i = 0; i < 2; i++) {
            const test_target *where = test_integer(&random, 0, 3) ? target : &host;
            const gw_dtype dtype = test_integer(&random, 0, 1) ? GW_FLOAT32 : test_dtype(&random);
            arrays[i] = make_array(where, &p, dtype, test_any_layout(&random));
        }
        test_array_fill(&arrays[0], &random, 0, 100);
        check(target, &p, arrays[0], arrays[1]);
    }
}

/* Every kernel, on grids of several tiles: with aligned rows, then with odd ones. */
static void every_radius_matches_across_tiles(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {2};
    for (int radius = 1; radius <= GW_STENCIL_MAX_RADIUS; radius++) {
        for (int kind = 0; kind < 8; kind++) {
            const int axes = 2 + kind % 2, odd = kind / 4;
            const int64_t width = 4 * test_integer(&random, 17, 35) + odd * (1 + radius % 3);
            const int64_t volume[] = {2 * radius + 4, test_integer(&random, 33, 45), width};
            const int64_t image[] = {test_integer(&random, 30, 60), width + 520};
            const problem p =
                make_problem(&random, axes, axes == 2 ? image : volume, axes, radius, 1);
            check_random(target, &random, &p, kind & 2 ? GW_FLOAT64 : GW_FLOAT32, TEST_DENSE);
            if (kind >= 6 && radius % 3 == 1)
                check_random(target, &random, &p, radius % 2 ? GW_UINT8 : GW_UINT16, TEST_DENSE);
        }
    }
}

static void fused_steps_match_under_every_rule(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {3};
    for (gw_boundary rule = GW_BOUNDARY_CONSTANT; rule <= GW_BOUNDARY_FIXED; rule++) {
        for (int kind = 0; kind < 8; kind++) {
            const int axes = 2 + kind % 2, radius = 1 + kind / 4;
            const int64_t volume[] = {9, 67, test_integer(&random, 58, 64)};
            const int64_t image[] = {24, test_integer(&random, 1100, 1108)};
            problem p = make_problem(&random, axes, axes == 2 ? image : volume, axes, radius,
                                     (axes == 2 ? 15 : 7) / radius);
            set_rule(&p, rule);
            check_random(target, &random, &p, kind & 2 ? GW_FLOAT64 : GW_FLOAT32, TEST_DENSE);
        }
    }
}

/* Several chunks along z; several CPU tiles along x; more layers than a GPU's grid holds; and an
 * output large enough to be stored past the caches. */
static void long_wide_and_many_layered_grids_match(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {4};
    const int64_t shapes[][3] = {{700, 9, 12}, {6, 7, 1301}, {66000, 3, 3}, {1, 1031, 2051}};
    for (int i = 0; i < 4; i++) {
        const problem p = make_problem(&random, 3, shapes[i], i < 2 ? 3 : 2, 1, i < 2 ? 5 : 1);
        check_random(target, &random, &p, i < 3 ? GW_FLOAT32 : GW_FLOAT64, TEST_DENSE);
    }
}

static void a_nan_spreads_along_the_star_and_no_further(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {5};
    const int64_t shape[] = {20, 21, 24};
    for (int round = 0; round < 12; round++) {
        const problem p = make_problem(&random, 3, shape, 2 + round % 2, 1 + round % 3, 2);
        test_array input = make_array(target, &p, GW_FLOAT32, TEST_DENSE);
        double *values = test_allocate(input.count, sizeof *values);
        for (int64_t i = 0; i < input.count; i++)
            values[i] = test_integer(&random, 0, 500) ? test_uniform(&random, 0, 1) : NAN;
        test_array_set(&input, values);
        check(target, &p, input, make_array(target, &p, GW_FLOAT32, TEST_DENSE));
        free(values);
    }
}

static void a_plan_serves_any_strides_without_growing(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {6};
    for (int64_t width = 20; width < 22; width++) {
        const problem p = make_problem(&random, 3, (int64_t[]){9, 13, width}, 3, 3, 4);
        const gw_view table = table_view(&p);
        gw_view like = gw_view_dense(NULL, GW_FLOAT32, 3, p.shape);
        gw_stencil_plan *plan;
        like.device = target->device;
        assert_ok(
            gw_stencil_plan_create(target->context, &like, &table, p.steps, &p.options, &plan));
        assert_int_equal(gw_stencil_plan_device(plan).kind, target->device.kind);
        const size_t bytes = gw_stencil_plan_workspace_bytes(plan);
        for (test_layout layout = TEST_DENSE; layout < TEST_SWAPPED; layout++) {
            test_array input = make_array(target, &p, GW_FLOAT32, (layout + width) % TEST_SWAPPED);
            test_array output = make_array(target, &p, GW_FLOAT32, layout);
            test_array_fill(&input, &random, 0, 1);
            assert_ok(gw_stencil_plan_run(plan, &input.view, &output.view, NULL));
            compare(&p, &input, &output);
            test_array_free(&input);
            test_array_free(&output);
        }
        if (target->device.kind == GW_DEVICE_CUDA)
            assert_int_equal(gw_stencil_plan_workspace_bytes(plan), bytes);
        gw_stencil_plan_destroy(plan);
    }
}

static void threads_do_not_change_a_bit(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {7};
    for (int round = 0; round < 12 && target->device.kind == GW_DEVICE_CPU; round++) {
        const problem p =
            make_problem(&random, 3, (int64_t[]){70, 50, 45}, 2 + round % 2, 1 + round % 5, 6);
        const gw_view table = table_view(&p);
        test_array input = make_array(target, &p, GW_FLOAT32, TEST_DENSE), outputs[2];
        test_array_fill(&input, &random, -1, 1);
        for (int i = 0; i < 2; i++) {
            gw_context_options options = target->options;
            gw_context *context;
            options.threads = i ? 5 : 1;
            outputs[i] = make_array(target, &p, GW_FLOAT32, TEST_DENSE);
            assert_ok(gw_context_create(&options, &context));
            assert_ok(gw_stencil(context, &input.view, &table, p.steps, &outputs[i].view,
                                 &p.options, NULL));
            gw_context_destroy(context);
        }
        assert_memory_equal(outputs[0].view.data, outputs[1].view.data,
                            input.count * sizeof(float));
        test_array_free(&input);
        test_array_free(&outputs[0]);
        test_array_free(&outputs[1]);
    }
}

/* The input lies against an unreadable page, at its start and then at its end. */
static void nothing_outside_the_input_is_read(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {8};
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), room = 1 << 20;
    char *block = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(block != MAP_FAILED && mprotect(block + page, room, PROT_READ) == 0);
    for (int round = 0; round < 200 && target->device.kind == GW_DEVICE_CPU; round++) {
        const int64_t shape[] = {test_integer(&random, 3, 12), test_integer(&random, 3, 12),
                                 test_integer(&random, 20, 90)};
        problem p =
            make_problem(&random, 3, shape, 2 + round / 2 % 2, 1 + round % 3, 1 + round % 5);
        set_rule(&p, GW_BOUNDARY_FIXED);
        test_array output = make_array(target, &p, GW_FLOAT32, TEST_DENSE);
        const size_t start = page + round % 2 * (room - output.count * sizeof(float));
        const gw_view input = gw_view_dense(block + start, GW_FLOAT32, 3, shape);
        const gw_view table = table_view(&p);
        assert_ok(
            gw_stencil(target->context, &input, &table, p.steps, &output.view, &p.options, NULL));
        test_array_free(&output);
    }
    assert_int_equal(munmap(block, room + 2 * page), 0);
}

static int stop_at_once(void *data, double done) {
    *(double *)data = done;
    return 1;
}

static void a_long_run_can_be_cancelled(void **state) {
    const test_target *target = test_begin(state);
    float cells[2][64] = {{0}};
    double done = -1;
    const double weights[] = {0.2, 0.2};
    const gw_view input = gw_view_dense(cells[0], GW_FLOAT32, 2, (int64_t[]){8, 8});
    const gw_view output = gw_view_dense(cells[1], GW_FLOAT32, 2, input.shape);
    const gw_view table = gw_view_dense(weights, GW_FLOAT64, 1, (int64_t[]){2});
    const gw_call call = {.size = sizeof call, .progress = stop_at_once, .progress_data = &done};
    assert_refused(gw_stencil(target->context, &input, &table, 1000000000, &output, NULL, &call),
                   GW_ERROR_CANCELLED, "cancelled");
    assert_true(done >= 0 && done < 0.5);
}

static void bad_arguments_are_refused_by_name(void **state) {
    gw_context *context = test_begin(state)->context;
    float cells[2][27] = {{0}};
    double weights[12] = {0};
    gw_view input = gw_view_dense(cells[0], GW_FLOAT32, 3, (int64_t[]){3, 3, 3});
    gw_view output = gw_view_dense(cells[1], GW_FLOAT32, 3, input.shape);
    gw_view table = gw_view_dense(weights, GW_FLOAT64, 1, (int64_t[]){2});
    gw_stencil_options options = {.size = sizeof options};
#define REFUSED(steps, status, words)                                                              \
    assert_refused(gw_stencil(context, &input, &table, steps, &output, &options, NULL), status,    \
                   words)
    REFUSED(-1, GW_ERROR_VALUE, "steps is -1");
    REFUSED(INT64_MAX, GW_ERROR_VALUE, "from 0 to 1000000000");
    assert_refused(gw_stencil(context, &input, &table, 1, &input, NULL, NULL), GW_ERROR_VALUE,
                   "overlap");
    options.dtype = GW_FLOAT64;
    REFUSED(1, GW_ERROR_TYPE, "output is float32");
    options = (gw_stencil_options){.size = sizeof options, .axes = {1, {0}}};
    REFUSED(1, GW_ERROR_VALUE, "2 or 3 axes");
    options.axes.count = 0;
    output.shape[0] = 2;
    REFUSED(1, GW_ERROR_VALUE, "output has shape (2, 3, 3)");
    input.shape[0] = output.shape[0] = 0;
    REFUSED(1, GW_OK, "");
    weights[1] = 1e39;
    REFUSED(1, GW_ERROR_VALUE, "holds 1e+39");
    weights[1] = NAN;
    REFUSED(1, GW_ERROR_VALUE, "must be finite");
    table.shape[0] = 1;
    REFUSED(1, GW_ERROR_VALUE, "coefficients has length 1;");
    table.shape[0] = 12;
    REFUSED(1, GW_ERROR_VALUE, "give 2 to 11");
    table = gw_view_dense(weights, GW_FLOAT64, 2, (int64_t[]){2, 2});
    REFUSED(1, GW_ERROR_VALUE, "each of the 3 axes");
    input.ndim = 1;
    REFUSED(1, GW_ERROR_VALUE, "2 or more axes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_shape_type_layout_and_device_matches_the_reference),
        cmocka_unit_test(every_radius_matches_across_tiles),
        cmocka_unit_test(fused_steps_match_under_every_rule),
        cmocka_unit_test(long_wide_and_many_layered_grids_match),
        cmocka_unit_test(a_nan_spreads_along_the_star_and_no_further),
        cmocka_unit_test(a_plan_serves_any_strides_without_growing),
        cmocka_unit_test(threads_do_not_change_a_bit),
        cmocka_unit_test(nothing_outside_the_input_is_read),
        cmocka_unit_test(a_long_run_can_be_cancelled),
        cmocka_unit_test(bad_arguments_are_refused_by_name),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
