/* Each of the GPU's kernels, forced and checked by name, with and without inputs left out. */
#include "reference.h"
#include "support/probe.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SMALL "small-kernel correlation"
#define STRIPS "correlation in strips"
#define CUBE "marching cube of taps"
#define GRADIENT "gradient in the taps"
#define DIRECT "direct correlation"
#define FUSED "fused separable correlation"
#define PLANE "separable correlation in strips"
#define BOX "box in strips"
#define VOLUME "separable correlation of volumes"
#define LINES "correlation along lines"
#define BOX_LINES "box along lines"
#define SMOOTH_LINES "smooth factor along lines"
#define SMALL_TILES "FFT tiles 64"
#define LARGE_TILES "FFT tiles 128"
#define PASSES "FFT pass"
#define CYCLE "deconvolution pass"
#define LIBRARY "cuFFT"
#define COUNT(list) (sizeof(list) / sizeof *(list))

static test_probe probe;

typedef struct sizes {
    int64_t shape[3], kernel[3];
} sizes;

typedef enum flaw {
    NO_FLAW,
    PROPAGATED,
    INTERPOLATED,
    MASKED, /* and propagated */
    FLAWS
} flaw;

typedef struct trial {
    gw_convolve_method method;
    gw_dtype from, to;
    flaw flaw;
    test_layout layout; /* of the input */
    bool flat;          /* the taps are equal */
} trial;

static void check(const test_target *target, test_random *random, const sizes *size, trial run) {
    problem task = problem_make(random, 3, size->shape, 3, size->kernel, test_boundary(random),
                                run.method == GW_CONVOLVE_SEPARABLE);
    test_array input = test_array_make(target, run.from, 3, size->shape, run.layout);
    test_array output = test_array_make(target, run.to, 3, size->shape, TEST_DENSE);
    test_array mask = test_array_make(target, GW_UINT8, 3, size->shape, TEST_DENSE);
    test_array_fill(&input, random, 0, 100);
    test_array_fill(&mask, random, 0, 3);
    set_some(random, &input, run.flaw == NO_FLAW ? 0 : 1, NAN);
    for (int64_t i = 0; run.flat && i < size->kernel[0] * size->kernel[1] * size->kernel[2]; i++)
        task.taps[i] = 1;
    task.options.method = run.method;
    task.options.normalize = true;
    task.options.fill = run.flaw == INTERPOLATED ? NAN : 7;
    task.options.nan = run.flaw == INTERPOLATED ? GW_NAN_INTERPOLATE : GW_NAN_PROPAGATE;
    task.options.mask = run.flaw == MASKED ? &mask.view : NULL;
    const gw_view kernel = problem_kernel(&task);
    assert_ok(
        gw_convolve(target->context, &input.view, &kernel, &output.view, &task.options, NULL));
    check_outputs(&task, &input, task.options.mask ? mask.values : NULL, &output);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&mask);
    problem_free(&task);
}

/* Each size meets each flaw, and in turn each pair of types. */
static void check_all(const test_target *target, gw_convolve_method method, const char *kernel,
                      const sizes *list, size_t count) {
    const gw_dtype types[][2] = {{GW_FLOAT32, GW_FLOAT32},
                                 {GW_FLOAT32, GW_UINT8},
                                 {GW_FLOAT64, GW_FLOAT64},
                                 {GW_FLOAT32, GW_FLOAT32},
                                 {GW_UINT16, GW_FLOAT32}};
    const bool single = strcmp(kernel, SMALL_TILES) == 0 || strcmp(kernel, LARGE_TILES) == 0;
    test_random random = {method};
    for (size_t i = 0; i < count * FLAWS; i++) {
        const gw_dtype *pair = types[single && i % 5 == 2 ? 0 : i % 5];
        check(target, &random, &list[i / FLAWS],
              (trial){method, pair[0], pair[1], (flaw)(i % FLAWS), TEST_DENSE, false});
        assert_launched(&probe, kernel);
    }
}

/* Every float32 input type in every layout, and as 2 to 4 interleaved colours. The arrays hold
 * inner tiles as well as those at the borders. */
static void check_layouts(const test_target *target, gw_convolve_method method, const char *kernel,
                          int64_t least_side, int64_t most_side) {
    const gw_dtype types[] = {GW_BOOL,  GW_UINT8,   GW_INT8,   GW_UINT16,
                              GW_INT16, GW_FLOAT16, GW_FLOAT32};
    test_random random = {9};
    for (size_t i = 0; i < COUNT(types) * (TEST_LAYOUTS + 3); i++) {
        const int64_t turn = (int64_t)(i / COUNT(types)), colours = turn - TEST_LAYOUTS + 2;
        const int64_t rows = test_integer(&random, 130, 200), columns = 272 + (int64_t)i % 3;
        const int64_t height = test_integer(&random, least_side, most_side);
        const int64_t width = test_integer(&random, least_side, most_side);
        const sizes size = colours > 1 ? (sizes){{rows, columns, colours}, {height, width, 1}}
                                       : (sizes){{1, rows, columns}, {1, height, width}};
        check(target, &random, &size,
              (trial){method, types[i % COUNT(types)], i % 4 ? GW_FLOAT32 : types[1 + i % 5],
                      (flaw)(i % 3), colours > 1 ? TEST_DENSE : (test_layout)turn, false});
        assert_launched(&probe, kernel);
    }
}

static void small_kernels_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR(STRIPS)), GW_CONVOLVE_DIRECT, SMALL, 2,
                  9);
}

/* Wide enough for teams of a whole warp, with rows that mostly hold no whole number of quads. */
static void small_kernels_walk_down_wide_strips(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(DIRECT));
    const gw_dtype types[] = {GW_UINT8, GW_UINT16, GW_INT16, GW_FLOAT32, GW_FLOAT16, GW_FLOAT32};
    test_random random = {9};
    for (int round = 0; round < 60; round++) {
        const sizes size = {
            {2, test_integer(&random, 8, 70), 128 * (1 + round % 3) - test_integer(&random, 0, 9)},
            {1, test_integer(&random, 1, 9), test_integer(&random, 1, 9)}};
        check(target, &random, &size,
              (trial){GW_CONVOLVE_DIRECT, types[round % 6], round % 7 ? GW_FLOAT32 : GW_UINT8,
                      round % 4 ? NO_FLAW : PROPAGATED, round % 5 ? TEST_DENSE : TEST_SWAPPED,
                      false});
        assert_launched(&probe, STRIPS);
    }
}

static void direct_kernels_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR(SMALL)), GW_CONVOLVE_DIRECT, DIRECT, 2,
                  12);
}

static void separable_kernels_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR("unfused stages", PLANE)),
                  GW_CONVOLVE_SEPARABLE, FUSED, 2, 17);
}

static void fft_tiles_take_every_type_and_layout(void **state) {
    check_layouts(test_probe_begin(state, &probe, TEST_BAR(LARGE_TILES, PASSES, LIBRARY)),
                  GW_CONVOLVE_FFT, SMALL_TILES, 5, 25);
}

static void direct_kernels_are_cut_into_slices(void **state) {
    const sizes list[] = {{{1, 70, 200}, {1, 67, 90}},
                          {{1, 2, 9000}, {1, 1, 1500}},
                          {{1, 700, 40}, {1, 600, 1}},
                          {{40, 36, 68}, {37, 3, 3}},
                          {{90, 100, 3}, {7, 7, 1}}};
    check_all(test_probe_begin(state, &probe, TEST_BAR(SMALL)), GW_CONVOLVE_DIRECT, DIRECT, list,
              COUNT(list));
}

static void separable_kernels_fuse_two_stages(void **state) {
    const sizes list[] = {
        {{2, 200, 300}, {1, 17, 21}}, {{1, 300, 460}, {1, 35, 49}}, {{40, 50, 72}, {9, 7, 5}}};
    check_all(test_probe_begin(state, &probe, TEST_BAR("unfused stages", PLANE, VOLUME)),
              GW_CONVOLVE_SEPARABLE, FUSED, list, COUNT(list));
}

static void separable_kernels_run_in_stages(void **state) {
    const sizes list[] = {{{2, 200, 300}, {1, 17, 21}},
                          {{1, 300, 260}, {1, 121, 99}},
                          {{40, 50, 72}, {9, 7, 5}},
                          {{20, 90, 100}, {3, 85, 81}},
                          {{50, 40, 64}, {11, 13, 1}}};
    check_all(test_probe_begin(state, &probe, TEST_BAR(FUSED, VOLUME, LINES, "high bands")),
              GW_CONVOLVE_SEPARABLE, DIRECT, list, COUNT(list));
}

/* The kernels for plain float32 sums. Only some of the rows hold whole quads. */
static void check_route(const test_target *target, const char *kernel, bool flat, const sizes *list,
                        size_t count) {
    const gw_dtype types[] = {GW_FLOAT32, GW_UINT8, GW_FLOAT32, GW_INT16, GW_FLOAT16};
    test_random random = {count};
    for (size_t i = 0; i < count * 6; i++) {
        sizes size = list[i / 6];
        size.shape[2] += (int64_t)i % 3;
        check(target, &random, &size,
              (trial){GW_CONVOLVE_SEPARABLE, types[i % 5], i % 4 == 3 ? GW_UINT16 : GW_FLOAT32,
                      i % 2 ? NO_FLAW : PROPAGATED, i % 7 == 6 ? TEST_SWAPPED : TEST_DENSE, flat});
        assert_launched(&probe, kernel);
    }
}

static void planes_are_filtered_in_strips(void **state) {
    const sizes list[] = {{{2, 70, 260}, {1, 9, 9}},  {{1, 90, 128}, {1, 2, 5}},
                          {{1, 5, 140}, {1, 17, 12}}, {{1, 150, 76}, {1, 3, 25}},
                          {{1, 99, 200}, {1, 33, 4}}, {{1, 80, 300}, {1, 41, 41}},
                          {{1, 50, 132}, {1, 34, 38}}};
    check_route(test_probe_begin(state, &probe, TEST_BAR("unfused stages")), PLANE, false, list,
                COUNT(list));
}

static void boxes_are_summed_in_strips(void **state) {
    const sizes list[] = {{{2, 170, 260}, {1, 51, 51}},
                          {{1, 90, 128}, {1, 26, 8}},
                          {{1, 40, 140}, {1, 65, 65}},
                          {{1, 30, 100}, {1, 2, 42}}};
    check_route(test_probe_begin(state, &probe, TEST_BAR("unfused stages")), BOX, true, list,
                COUNT(list));
}

static void small_volume_filters_take_one_pass(void **state) {
    const sizes list[] = {
        {{30, 70, 132}, {9, 9, 9}}, {{3, 33, 64}, {8, 2, 5}}, {{25, 20, 40}, {2, 7, 1}}};
    check_route(test_probe_begin(state, &probe, TEST_BAR(FUSED)), VOLUME, false, list, COUNT(list));
}

static void long_factors_go_along_lines(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(FUSED, "high bands"));
    const sizes list[] = {{{1, 40, 300}, {1, 1, 161}},
                          {{1, 690, 40}, {1, 64, 1}},
                          {{1, 33, 50}, {1, 1, 131}},
                          {{1, 261, 70}, {1, 35, 34}},
                          {{40, 20, 36}, {33, 10, 8}}};
    check_route(target, LINES, false, list, COUNT(list));
    check_route(target, BOX_LINES, true, list, COUNT(list));
}

static void strips_take_every_type_and_layout(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("unfused stages"));
    const gw_dtype types[] = {GW_FLOAT32, GW_UINT8, GW_INT16, GW_FLOAT16, GW_FLOAT32};
    test_random random = {14};
    for (int i = 0; i < 40; i++) {
        const int64_t colours = 1 + i % 4;
        const int64_t unit = i / 4 % 2 ? 1 : 4; /* whole quads, or any size */
        const int64_t rows = unit * test_integer(&random, 72 / unit, 200 / unit);
        const int64_t columns = unit * test_integer(&random, 72 / unit, 300 / unit);
        const int64_t height = test_integer(&random, 2, 17);
        const int64_t width = test_integer(&random, 2, 17);
        const sizes size = colours > 1 ? (sizes){{rows, columns, colours}, {height, width, 1}}
                                       : (sizes){{1, rows, columns}, {1, height, width}};
        check(target, &random, &size,
              (trial){GW_CONVOLVE_SEPARABLE, types[i % 5], i % 3 ? GW_FLOAT32 : GW_UINT16,
                      i % 11 % 2 ? NO_FLAW : PROPAGATED,
                      size.shape[0] > 1 ? TEST_DENSE : TEST_TRANSPOSED, false});
        assert_launched(&probe, PLANE);
    }
}

/* Each output is checked by itself, beside stars, NaNs, infinities and the largest numbers. */
static void smooth_factors_are_summed_at_nodes(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(FUSED));
    const double odd_cells[] = {1e9, NAN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY};
    test_random random = {15};
    for (int i = 0; i < 15; i++) {
        const int64_t taps = 100 + 13 * i, side = test_integer(&random, 200, 700);
        const sizes size = i % 3 ? (sizes){{1, side, 33}, {1, taps, 1}}
                                 : (sizes){{1, 17, side + taps}, {1, 1, taps}};
        problem task =
            problem_make(&random, 3, size.shape, 3, size.kernel, test_boundary(&random), true);
        for (int64_t k = 0; k < taps; k++) /* a Gaussian, off centre */
            task.taps[k] = exp(-0.5 * pow(7.0 * (double)k / (double)taps - 3.2, 2));
        task.options.method = GW_CONVOLVE_SEPARABLE;
        task.options.normalize = true;
        task.options.fill = 1;
        test_array input = test_array_make(target, GW_FLOAT32, 3, size.shape, TEST_DENSE);
        test_array output = test_array_make(target, GW_FLOAT32, 3, size.shape, TEST_DENSE);
        test_array_fill(&input, &random, 1, 2);
        const double odd = odd_cells[i % COUNT(odd_cells)];
        set_some(&random, &input, i % 5 ? 20 : 0, odd);
        const gw_view kernel = problem_kernel(&task);
        assert_ok(
            gw_convolve(target->context, &input.view, &kernel, &output.view, &task.options, NULL));
        assert_launched(&probe, SMOOTH_LINES);
        check_outputs(&task, &input, NULL, &output);
        for (int64_t at = 0; at < output.count; at += 7) {
            const double wanted = reference_output(&task, input.values, NULL, at).value;
            const double got = output.values[at];
            if (isinf(wanted) ? got != odd : fabs(got / wanted - 1) > 1e-4)
                problem_fail(&task, "one output", got);
        }
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

static void a_fortran_order_stack_is_reordered_first(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(SMALL));
    const sizes list[] = {{{40, 50, 72}, {1, 5, 5}}, {{33, 20, 45}, {3, 3, 3}}};
    test_random random = {4};
    for (size_t i = 0; i < COUNT(list); i++) {
        check(target, &random, &list[i],
              (trial){GW_CONVOLVE_DIRECT, GW_INT16, GW_FLOAT32, NO_FLAW, TEST_TRANSPOSED, false});
        assert_launched(&probe, "transposing copy");
    }
}

static const sizes LARGE_PLANES[] = {
    {{1, 1500, 1400}, {1, 9, 12}}, {{1, 1300, 1500}, {1, 41, 38}}, {{300, 200, 3}, {25, 25, 1}}};

static void small_tiles_cover_large_arrays(void **state) {
    check_all(test_probe_begin(state, &probe, TEST_BAR(LARGE_TILES, PASSES, LIBRARY)),
              GW_CONVOLVE_FFT, SMALL_TILES, LARGE_PLANES, COUNT(LARGE_PLANES));
}

static void large_tiles_cover_large_arrays(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, PASSES, LIBRARY));
    gw_job job;
    assert_ok(gw_job_begin(&job, target->context, target->device, NULL));
    assert_ok(gw_job_end(&job, GW_OK));
    if (job.gpu.shared_bytes < 160 << 10) /* too little for such a tile */
        skip();
    check_all(target, GW_CONVOLVE_FFT, LARGE_TILES, LARGE_PLANES, COUNT(LARGE_PLANES));
}

static void passes_cover_large_arrays(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, LARGE_TILES));
    const sizes list[] = {{{1, 900, 700}, {1, 140, 131}},
                          {{1, 900, 300}, {1, 200, 1}},
                          {{3, 21, 700}, {1, 1, 90}},
                          {{45, 60, 70}, {12, 20, 17}}};
    check_all(target, GW_CONVOLVE_FFT, PASSES, LARGE_PLANES, COUNT(LARGE_PLANES));
    check_all(target, GW_CONVOLVE_FFT, PASSES, list, COUNT(list));
}

/* A kernel about as long as the array leaves the planner little choice of length. */
static void lines_of_many_lengths_use_every_radix(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, LARGE_TILES));
    test_random random = {7};
    for (int64_t i = 0, side = 5; side < 3000; i++, side += side / 8 + 1) {
        const sizes along_x = {{1, 3, side}, {1, 1, side}}, along_y = {{1, side, 32}, {1, side, 1}};
        const gw_dtype real = i % 3 ? GW_FLOAT32 : GW_FLOAT64;
        check(target, &random, i % 2 ? &along_x : &along_y,
              (trial){GW_CONVOLVE_FFT, real, real, NO_FLAW, TEST_DENSE, false});
        assert_launched(&probe, PASSES);
    }
}

static void very_long_kernels_go_through_cufft(void **state) {
    const sizes list[] = {{{1, 2, 50000}, {1, 1, 9000}},
                          {{1, 20000, 40}, {1, 8500, 1}},
                          {{1, 9000, 7}, {1, 8300, 2}},
                          {{3, 4, 30000}, {2, 2, 8200}}};
    check_all(test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, LARGE_TILES)), GW_CONVOLVE_FFT,
              LIBRARY, list, COUNT(list));
}

static void a_small_memory_budget_makes_batches(void **state) {
    const sizes list[] = {{{9, 150, 160}, {1, 130, 129}}};
    test_target target = *test_probe_begin(state, &probe, TEST_BAR(LIBRARY));
    target.options.memory_bytes = 2 << 20;
    assert_ok(gw_context_create(&target.options, &target.context));
    target.context->probe = &probe.probe;
    check_all(&target, GW_CONVOLVE_FFT, PASSES, list, 1);
    gw_context_destroy(target.context);
}

static void cubes_march_through_every_type_and_layout(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR(DIRECT));
    const gw_dtype types[] = {GW_FLOAT32, GW_UINT16, GW_FLOAT32, GW_UINT8, GW_FLOAT16};
    test_random random = {11};
    for (int i = 0; i < 60; i++) {
        const int64_t side = i / TEST_LAYOUTS % 2 ? 5 : 3;
        const sizes size = {{test_side(&random, 12), test_side(&random, 80),
                             i % 4 ? 4 * test_side(&random, 50) : test_side(&random, 150)},
                            {side, side, side}};
        check(target, &random, &size,
              (trial){GW_CONVOLVE_DIRECT, types[i % 5], GW_FLOAT32, (flaw)(i % 7 == 0),
                      (test_layout)(i % TEST_LAYOUTS), false});
        assert_launched(&probe, CUBE);
    }
}

/* Each route packs a kernel that stays on the GPU, and then another. The second input has a
 * no-data value, which an FFT sums from a table of its own. */
static void check_unread(void **state, gw_convolve_method method, const char *kernel, sizes size,
                         const char *const *barred, bool holes) {
    const test_target *target = test_probe_begin(state, &probe, barred);
    test_random random = {12};
    problem task = problem_make(&random, 3, size.shape, 3, size.kernel, GW_BOUNDARY_CLAMP, false);
    test_array input = test_array_make(target, GW_FLOAT32, 3, size.shape, TEST_DENSE);
    test_array output = test_array_make(target, GW_FLOAT32, 3, size.shape, TEST_DENSE);
    test_array taps = test_array_make(target, GW_FLOAT32, 3, size.kernel, TEST_PADDED);
    gw_convolve_plan *plan;
    task.options.method = method;
    task.options.nan = holes ? GW_NAN_INTERPOLATE : GW_NAN_PROPAGATE;
    task.options.normalize = !holes;
    test_array_fill(&input, &random, 1, 100);
    assert_ok(
        gw_convolve_plan_create(target->context, &input.view, &taps.view, &task.options, &plan));
    for (int turn = 0; turn < 2; turn++) {
        test_array_fill(&taps, &random, 0, 1 / (double)taps.count);
        memcpy(task.taps, taps.values, taps.count * sizeof *task.taps);
        set_some(&random, &input, turn, -3e38);
        set_some(&random, &input, 20 * holes, NAN);
        assert_ok(gw_convolve_plan_set_kernel(plan, &taps.view, NULL));
        assert_ok(gw_convolve_plan_run(plan, &input.view, &output.view, NULL));
        check_outputs(&task, &input, NULL, &output);
        assert_true(test_probe_saw(&probe, "packing taps"));
        assert_launched(&probe, kernel);
    }
    if (!holes) {
        assert_ok(
            gw_convolve_plan_kernel_adjoint(plan, &input.view, &output.view, &taps.view, NULL));
        assert_launched(&probe, GRADIENT);
    }
    gw_convolve_plan_destroy(plan);
    test_array_free(&input);
    test_array_free(&output);
    test_array_free(&taps);
    problem_free(&task);
}

static void kernels_on_the_gpu_take_every_route(void **state) {
    const sizes plane = {{1, 100, 110}, {1, 21, 18}};
    for (int64_t side = 3; side <= 5; side += 2)
        check_unread(state, GW_CONVOLVE_DIRECT, CUBE, (sizes){{9, 40, 70}, {side, side, side}},
                     TEST_BAR(DIRECT), false);
    for (int holes = 0; holes < 2; holes++) {
        check_unread(state, GW_CONVOLVE_DIRECT, DIRECT, (sizes){{3, 30, 40}, {2, 90, 85}},
                     TEST_BAR(SMALL), holes);
        check_unread(state, GW_CONVOLVE_FFT, SMALL_TILES, plane,
                     TEST_BAR(LARGE_TILES, PASSES, LIBRARY), holes);
        check_unread(state, GW_CONVOLVE_FFT, PASSES, plane, TEST_BAR(SMALL_TILES, LARGE_TILES),
                     holes);
        check_unread(state, GW_CONVOLVE_FFT, LIBRARY, (sizes){{1, 1, 9000}, {1, 1, 8300}},
                     TEST_BAR(SMALL_TILES, LARGE_TILES), holes);
    }
}

/* A bright cell makes a run go on in float64, which alone keeps the faint ones right. */
static void check_steps(const test_target *target, const char *kernel, int rounds) {
    test_random random = {4};
    for (int round = 0; round < rounds; round++) {
        const int axes = 2 + round % 2;
        const int64_t shape[] = {test_integer(&random, 1, 3), test_integer(&random, 1, 9),
                                 test_integer(&random, 1, 40), test_integer(&random, 1, 90)};
        const int64_t sides[] = {test_integer(&random, 2, 3), test_integer(&random, 2, 7),
                                 test_integer(&random, 2, round % 7 ? 6 : 35)};
        problem task = problem_make(&random, axes + 1, shape + 3 - axes, axes, sides + 3 - axes,
                                    GW_BOUNDARY_CONSTANT + round % 5, false);
        const bool bright = round % 3 == 0;
        test_array input = test_array_make(target, round % 3 == 1 ? GW_UINT16 : GW_FLOAT32,
                                           task.ndim, task.shape, test_any_layout(&random));
        test_array output = test_array_make(target, GW_FLOAT32, task.ndim, task.shape, TEST_DENSE);
        double *values = test_allocate(input.count, sizeof *values);
        for (int64_t i = 0; i < input.count; i++)
            values[i] = bright && i == input.count / 2 ? 1e7
                        : i % 97 == 50                 ? NAN
                                                       : test_uniform(&random, 20, 100);
        test_array_set(&input, values);
        task.options.method = GW_CONVOLVE_FFT;
        check_deconvolution(target, &task, &input, &output, 1 + round % 4, 3, round % 7 < 3);
        assert_launched(&probe, kernel);
        free(values);
        test_array_free(&input);
        test_array_free(&output);
        problem_free(&task);
    }
}

static void deconvolution_takes_whole_steps_in_one_block(void **state) {
    check_steps(test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, LARGE_TILES)), CYCLE, 30);
}

static void deconvolution_also_goes_by_two_correlations(void **state) {
    check_steps(test_probe_begin(state, &probe, TEST_BAR(SMALL_TILES, LARGE_TILES, CYCLE)), PASSES,
                8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_kernels_take_every_type_and_layout),
        cmocka_unit_test(small_kernels_walk_down_wide_strips),
        cmocka_unit_test(direct_kernels_take_every_type_and_layout),
        cmocka_unit_test(separable_kernels_take_every_type_and_layout),
        cmocka_unit_test(fft_tiles_take_every_type_and_layout),
        cmocka_unit_test(direct_kernels_are_cut_into_slices),
        cmocka_unit_test(separable_kernels_fuse_two_stages),
        cmocka_unit_test(separable_kernels_run_in_stages),
        cmocka_unit_test(planes_are_filtered_in_strips),
        cmocka_unit_test(boxes_are_summed_in_strips),
        cmocka_unit_test(small_volume_filters_take_one_pass),
        cmocka_unit_test(long_factors_go_along_lines),
        cmocka_unit_test(strips_take_every_type_and_layout),
        cmocka_unit_test(smooth_factors_are_summed_at_nodes),
        cmocka_unit_test(a_fortran_order_stack_is_reordered_first),
        cmocka_unit_test(small_tiles_cover_large_arrays),
        cmocka_unit_test(large_tiles_cover_large_arrays),
        cmocka_unit_test(passes_cover_large_arrays),
        cmocka_unit_test(lines_of_many_lengths_use_every_radix),
        cmocka_unit_test(very_long_kernels_go_through_cufft),
        cmocka_unit_test(cubes_march_through_every_type_and_layout),
        cmocka_unit_test(kernels_on_the_gpu_take_every_route),
        cmocka_unit_test(a_small_memory_budget_makes_batches),
        cmocka_unit_test(deconvolution_takes_whole_steps_in_one_block),
        cmocka_unit_test(deconvolution_also_goes_by_two_correlations),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
