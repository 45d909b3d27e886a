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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_grids_stay_resident),
        cmocka_unit_test(the_march_serves_small_grids_too),
        cmocka_unit_test(both_halves_of_a_gradient_have_their_kernels),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
