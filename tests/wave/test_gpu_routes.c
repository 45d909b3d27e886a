/* Each of the wave's GPU kernels, forced and checked by name at every order. */
#include "support/probe.h"
#include "wave/experiment.h"

#include <stdlib.h>

static test_probe probe;

static void check_orders(const test_target *target, const char *kernel) {
    for (int order = 2; order <= 20; order += 2) {
        test_random random = {order};
        experiment setup = experiment_random(&random, 3, order, (int64_t[]){12, 14, 70});
        gw_wave_simulation *wave;
        assert_ok(experiment_create(target->context, &setup, &wave));
        assert_ok(gw_wave_advance(wave, GW_WAVE_ALL, NULL));
        assert_launched(&probe, kernel);
        reference wanted = reference_run(&setup, describe(wave).peak_frequency);
        double *field = read_field(wave);
        assert_true(test_relative_error(field, wanted.field, experiment_nodes(&setup)) <
                    (setup.options.dtype == GW_FLOAT32 ? 2e-5 : 1e-8));
        free(field);
        reference_free(&wanted);
        gw_wave_destroy(wave);
        experiment_free(&setup);
    }
}

static void small_grids_stay_resident(void **state) {
    check_orders(test_probe_begin(state, &probe, TEST_BAR("marching wave")), "resident wave");
}

static void the_march_serves_small_grids_too(void **state) {
    check_orders(test_probe_begin(state, &probe, TEST_BAR("resident wave")), "marching wave");
}

static void the_march_has_the_bits_of_the_resident_kernel(void **state) {
    const char *const *barred[] = {TEST_BAR("marching wave"), TEST_BAR("resident wave")};
    const test_target *target = test_probe_begin(state, &probe, barred[0]);
    for (int round = 0; round < 10; round++) {
        test_random random = {200 + round};
        experiment setup =
            experiment_random(&random, 3, 4 + round / 2 * 4, (int64_t[]){12, 14, 70});
        setup.options.dtype = round % 2 ? GW_FLOAT64 : GW_FLOAT32;
        double *fields[2];
        for (int marches = 0; marches < 2; marches++) {
            gw_wave_simulation *wave;
            probe.probe.barred = barred[marches];
            assert_ok(experiment_create(target->context, &setup, &wave));
            assert_ok(gw_wave_advance(wave, GW_WAVE_ALL, NULL));
            assert_launched(&probe, barred[!marches][0]);
            fields[marches] = read_field(wave);
            gw_wave_destroy(wave);
        }
        assert_true(test_relative_error(fields[1], fields[0], experiment_nodes(&setup)) == 0);
        free(fields[0]);
        free(fields[1]);
        experiment_free(&setup);
    }
}

static void both_halves_of_a_gradient_have_their_kernels(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("wave on the chip"));
    const gw_wave_gradient_options options = {.size = sizeof options};
    test_random random = {1};
    experiment setup = experiment_random(&random, 2, 8, (int64_t[]){12, 70});
    double *values = test_allocate(setup.receivers * setup.samples, sizeof(double));
    const gw_view traces =
        gw_view_dense(values, GW_FLOAT64, 2, (int64_t[]){setup.receivers, setup.samples});
    arguments views;
    gw_wave_batch *batch;
    experiment_arguments(&setup, &views);
    assert_ok(gw_wave_batch_create(target->context, &views.velocity, &views.shot, &views.options,
                                   &options, NULL, &batch));
    assert_ok(gw_wave_forward(
        batch, &(gw_wave_results){.size = sizeof(gw_wave_results), .traces = &traces}, NULL));
    assert_launched(&probe, "batched wave");
    const gw_wave_results results = {.size = sizeof results, .velocity = &views.velocity};
    assert_ok(gw_wave_backward(batch, &traces, &results, NULL, NULL));
    assert_false(test_probe_saw(&probe, "batched wave"));
    assert_launched(&probe, "transposed wave");
    gw_wave_batch_destroy(batch);
    free(values);
    experiment_free(&setup);
}

/* The traces and a gradient, in one array: in a medium, the density's, and else the velocity's. */
static double *run_both_ways(gw_context *context, experiment *setup, bool in_a_medium) {
    const gw_wave_gradient_options options = {.size = sizeof options, .density = in_a_medium};
    const int64_t nodes = experiment_nodes(setup), samples = setup->receivers * setup->samples;
    double *values = test_allocate(samples + nodes, sizeof(double)), quality = 20;
    const gw_view traces =
        gw_view_dense(values, GW_FLOAT64, 2, (int64_t[]){setup->receivers, setup->samples});
    const gw_view gradient = gw_view_dense(values + samples, GW_FLOAT64, setup->ndim, setup->shape);
    const gw_view q = gw_view_dense(&quality, GW_FLOAT64, 0, setup->shape);
    gw_wave_results results = {.size = sizeof results};
    arguments views;
    gw_wave_batch *batch;
    experiment_arguments(setup, &views);
    *(in_a_medium ? &results.density : &results.velocity) = &gradient;
    if (in_a_medium) {
        views.options.density = &views.velocity;
        views.options.q = &q;
        views.options.frequency = 0.05 / setup->options.dt;
        views.options.step = 0;
    }
    assert_ok(gw_wave_batch_create(context, &views.velocity, &views.shot, &views.options, &options,
                                   NULL, &batch));
    assert_ok(gw_wave_forward(
        batch, &(gw_wave_results){.size = sizeof(gw_wave_results), .traces = &traces}, NULL));
    assert_ok(gw_wave_backward(batch, &traces, &results, NULL, NULL));
    gw_wave_batch_destroy(batch);
    return values;
}

/* Runs a gradient with one list of kernels barred, and then without those two halves. */
static void check_halves(const test_target *target, experiment setup, const char *const *barred,
                         const char *forward, const char *back) {
    setup.options.dtype = GW_FLOAT32;
    setup.options.maps = 0;
    experiment_ricker(&setup, 0.05 / setup.options.dt, setup.options.dt, 200);
    const int64_t samples = setup.receivers * setup.samples;
    probe.probe.barred = barred;
    double *got = run_both_ways(target->context, &setup, false);
    assert_true(test_probe_saw(&probe, forward));
    assert_launched(&probe, back);
    probe.probe.barred = TEST_BAR(forward, back);
    double *wanted = run_both_ways(target->context, &setup, false);
    assert_launched(&probe, "transposed wave");
    probe.probe.barred = barred;
    assert_true(peak_of(wanted, samples) > 0);
    assert_true(test_relative_error(got, wanted, samples) == 0);
    assert_true(test_relative_error(got + samples, wanted + samples, experiment_nodes(&setup)) <
                1e-4);
    free(got);
    free(wanted);
    experiment_free(&setup);
}

static void shots_on_the_chip_have_the_bits_of_those_off_it(void **state) {
    const char *const *barred = TEST_BAR("batched wave");
    const test_target *target = test_probe_begin(state, &probe, barred);
    for (int round = 0; round < 12; round++) {
        test_random random = {300 + round};
        const int64_t shape[] = {test_integer(&random, 30, 90), test_integer(&random, 30, 90)};
        experiment setup = experiment_random(&random, 2, 2 + round % 4 * 2, shape);
        for (int face = 0; face < 4; face++) /* so that a corner fits any GPU's shared memory */
            setup.absorb[face / 2][face % 2] = (setup.absorb[face / 2][face % 2] + 1) / 2;
        check_halves(target, setup, barred, "wave on the chip", "transposed wave on the chip");
    }
}

static void the_march_takes_both_halves_of_a_gradient(void **state) {
    const char *const *barred = TEST_BAR("resident wave");
    const test_target *target = test_probe_begin(state, &probe, barred);
    for (int round = 0; round < 4; round++) {
        test_random random = {500 + round};
        const int64_t shape[] = {21, 16 + round, 65 + round};
        experiment setup = experiment_random(&random, 3, 8 - round % 2 * 2, shape);
        for (int face = 0; face < 6; face++) /* the march takes no layer thinner than its reach */
            if (setup.absorb[face / 2][face % 2])
                setup.absorb[face / 2][face % 2] = 4 + (face + round) % 7;
        check_halves(target, setup, barred, "marching wave", "transposed marching wave");
    }
}

static void check_medium(const test_target *target, experiment setup, const char *kernel) {
    const int64_t samples = setup.receivers * setup.samples;
    const double bound = setup.options.dtype == GW_FLOAT32 ? 1e-4 : 1e-9;
    gw_context *host;
    assert_ok(gw_context_create(
        &(gw_context_options){.size = sizeof(gw_context_options), .device.kind = GW_DEVICE_CPU},
        &host));
    double *got = run_both_ways(target->context, &setup, true),
           *wanted = run_both_ways(host, &setup, true);
    assert_true(test_probe_saw(&probe, kernel));
    assert_launched(&probe, "transposed wave in a medium");
    assert_true(test_relative_error(got, wanted, samples) < bound);
    assert_true(test_relative_error(got + samples, wanted + samples, experiment_nodes(&setup)) <
                bound);
    free(got);
    free(wanted);
    experiment_free(&setup);
    gw_context_destroy(host);
}

static void a_medium_has_its_kernels_and_the_hosts_results(void **state) {
    const test_target *target =
        test_probe_begin(state, &probe, TEST_BAR("marching wave in a medium"));
    for (int order = 4; order <= 20; order += 4) {
        test_random random = {order};
        check_medium(target, experiment_random(&random, 2, order, (int64_t[]){14, 40}),
                     "wave in a medium");
        check_medium(target, experiment_random(&random, 3, order, (int64_t[]){12, 13, 35}),
                     "wave in a medium");
    }
}

static void a_medium_in_3d_is_marched(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("wave in a medium"));
    gw_job job;
    assert_ok(gw_job_begin(&job, target->context, target->device, NULL));
    assert_ok(gw_job_end(&job, GW_OK));
    if (job.gpu.shared_bytes < 63 << 10) /* too little for the ring */
        skip();
    for (int round = 0; round < 6; round++) {
        test_random random = {400 + round};
        experiment setup = experiment_random(&random, 3, 8 - round % 2 * 2,
                                             (int64_t[]){21, 18 + round, 65 + round});
        setup.options.dtype = GW_FLOAT32;
        check_medium(target, setup, "marching wave in a medium");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_grids_stay_resident),
        cmocka_unit_test(the_march_serves_small_grids_too),
        cmocka_unit_test(the_march_has_the_bits_of_the_resident_kernel),
        cmocka_unit_test(both_halves_of_a_gradient_have_their_kernels),
        cmocka_unit_test(shots_on_the_chip_have_the_bits_of_those_off_it),
        cmocka_unit_test(the_march_takes_both_halves_of_a_gradient),
        cmocka_unit_test(a_medium_has_its_kernels_and_the_hosts_results),
        cmocka_unit_test(a_medium_in_3d_is_marched),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
