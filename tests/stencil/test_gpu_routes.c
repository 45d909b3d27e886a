/* Each of the stencil's GPU kernels, forced and checked by name. */
#include "reference.h"
#include "support/probe.h"

static test_probe probe;

/* Every type in every layout, and as interleaved colours, on grids with inner tiles. */
static void check_layouts(const test_target *target, int axes, const char *kernel) {
    test_random random = {axes};
    for (int i = 0; i < GW_FLOAT64 * (TEST_LAYOUTS + 1); i++) {
        const int turn = i / GW_FLOAT64;
        const bool coloured = turn == TEST_LAYOUTS;
        const int64_t shape[] = {23, axes == 2 ? 150 : 45, 148 + i % 2 * 3, 2 + i % 3};
        problem p = make_problem(&random, axes + coloured, shape + 3 - axes, axes,
                                 1 + i % GW_STENCIL_MAX_RADIUS, 1);
        for (int axis = 0; axis < axes; axis++)
            p.options.axes.index[axis] = axis;
        check_random(target, &random, &p, (gw_dtype)(GW_BOOL + i % GW_FLOAT64),
                     coloured ? TEST_DENSE : (test_layout)turn);
        assert_launched(&probe, kernel);
    }
}

static void flat_steps_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR("marching stencil")), 2, "flat stencil");
}

static void marching_steps_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR("fused stencil")), 3,
                  "marching stencil");
}

static void wide_flat_stars_march(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("flat stencil"));
    test_random random = {6};
    for (int radius = 5; radius <= GW_STENCIL_MAX_RADIUS; radius++) {
        const problem p =
            make_problem(&random, 2, (int64_t[]){150, 400 + radius % 2}, 2, radius, 1);
        test_array input = make_array(target, &p, GW_FLOAT32, TEST_DENSE);
        test_array_fill(&input, &random, 0, 100);
        check(target, &p, input, make_array(target, &p, GW_FLOAT32, TEST_DENSE));
        assert_launched(&probe, "marching stencil");
    }
}

static void check_steps(const test_target *target, int axes, const char *kernel) {
    const int64_t shape[] = {20, 70, 150};
    test_random random = {5};
    for (int layout = 0; layout < TEST_LAYOUTS; layout++) {
        problem p = make_problem(&random, axes, shape + 3 - axes, axes, 1 + layout % 2, 8);
        set_rule(&p, layout % 3 ? GW_BOUNDARY_FIXED : GW_BOUNDARY_WRAP);
        check_random(target, &random, &p, GW_FLOAT32, (test_layout)layout);
        assert_launched(&probe, kernel);
    }
}

static void steps_are_fused(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("flat stencil"));
    check_steps(target, 2, "fused stencil");
    if (!target->options.shared_memory_bytes) /* 48 KB do not hold a 3D tile's stages */
        check_steps(target, 3, "fused stencil");
}

static void the_same_steps_are_taken_singly(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("fused stencil"));
    check_steps(target, 2, "flat stencil");
    check_steps(target, 3, "marching stencil");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flat_steps_take_every_type_and_layout),
        cmocka_unit_test(marching_steps_take_every_type_and_layout),
        cmocka_unit_test(wide_flat_stars_march),
        cmocka_unit_test(steps_are_fused),
        cmocka_unit_test(the_same_steps_are_taken_singly),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
