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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_grids_stay_resident),
        cmocka_unit_test(the_march_serves_small_grids_too),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
