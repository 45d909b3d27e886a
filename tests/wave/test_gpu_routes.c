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

static void both_halves_of_a_gradient_have_their_kernels(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("marching wave"));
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

/* The traces and the density's gradient, in one array. */
static double *run_in_a_medium(gw_context *context, experiment *setup) {
    const gw_wave_gradient_options options = {.size = sizeof options, .density = true};
    const int64_t nodes = experiment_nodes(setup), samples = setup->receivers * setup->samples;
    double *values = test_allocate(samples + nodes, sizeof(double)), quality = 20;
    const gw_view traces =
        gw_view_dense(values, GW_FLOAT64, 2, (int64_t[]){setup->receivers, setup->samples});
    const gw_view gradient = gw_view_dense(values + samples, GW_FLOAT64, setup->ndim, setup->shape);
    const gw_view q = gw_view_dense(&quality, GW_FLOAT64, 0, setup->shape);
    arguments views;
    gw_wave_batch *batch;
    experiment_arguments(setup, &views);
    views.options.density = &views.velocity;
    views.options.q = &q;
    views.options.frequency = 0.05 / setup->options.dt;
    views.options.step = 0;
    assert_ok(gw_wave_batch_create(context, &views.velocity, &views.shot, &views.options, &options,
                                   NULL, &batch));
    assert_ok(gw_wave_forward(
        batch, &(gw_wave_results){.size = sizeof(gw_wave_results), .traces = &traces}, NULL));
    const gw_wave_results results = {.size = sizeof results, .density = &gradient};
    assert_ok(gw_wave_backward(batch, &traces, &results, NULL, NULL));
    gw_wave_batch_destroy(batch);
    return values;
}

static void a_medium_has_its_kernels_and_the_hosts_results(void **state) {
    const test_target *target = test_probe_begin(state, &probe, TEST_BAR("marching wave"));
    gw_context *host;
    assert_ok(gw_context_create(
        &(gw_context_options){.size = sizeof(gw_context_options), .device.kind = GW_DEVICE_CPU},
        &host));
    for (int order = 4; order <= 20; order += 4) {
        test_random random = {order};
        experiment setup = experiment_random(&random, 2, order, (int64_t[]){14, 40});
        const int64_t samples = setup.receivers * setup.samples;
        const double bound = setup.options.dtype == GW_FLOAT32 ? 1e-4 : 1e-9;
        double *got = run_in_a_medium(target->context, &setup),
               *wanted = run_in_a_medium(host, &setup);
        assert_true(test_probe_saw(&probe, "wave in a medium"));
        assert_launched(&probe, "transposed wave in a medium");
        assert_true(test_relative_error(got, wanted, samples) < bound);
        assert_true(test_relative_error(got + samples, wanted + samples, experiment_nodes(&setup)) <
                    bound);
        free(got);
        free(wanted);
        experiment_free(&setup);
    }
    gw_context_destroy(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_grids_stay_resident),
        cmocka_unit_test(the_march_serves_small_grids_too),
        cmocka_unit_test(both_halves_of_a_gradient_have_their_kernels),
        cmocka_unit_test(a_medium_has_its_kernels_and_the_hosts_results),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
