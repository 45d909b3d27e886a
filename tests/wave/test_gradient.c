/* Gradients on every target, against central differences of a single shot's own traces. */
#include "wave/experiment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct gradients {
    double *velocity, *wavelet, sum;
} gradients;

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* With `halves`, the forward run comes first, apart, and the backward one is done twice. */
static gradients differentiate(gw_context *context, const experiment *setup,
                               const double *cotangent, size_t memory, bool halves) {
    const gw_wave_gradient_options options = {.size = sizeof options, .memory_bytes = memory};
    arguments views;
    gw_wave_batch *batch;
    experiment_arguments(setup, &views);
    gradients made = {calloc(experiment_nodes(setup), sizeof(double)),
                      calloc(setup->wavelets * setup->samples, sizeof(double)), 0};
    const gw_view velocity = gw_view_dense(made.velocity, GW_FLOAT64, setup->ndim, setup->shape);
    const gw_view wavelet =
        gw_view_dense(made.wavelet, GW_FLOAT64, views.wavelet.ndim, views.wavelet.shape);
    const gw_view given =
        gw_view_dense(cotangent, GW_FLOAT64, 2, (int64_t[]){setup->receivers, setup->samples});
    const gw_wave_results results = {
        .size = sizeof results, .velocity = &velocity, .wavelet = &wavelet};
    assert_ok(gw_wave_batch_create(context, &views.velocity, &views.shot, &views.options, &options,
                                   NULL, &batch));
    if (memory)
        assert_true(describe(gw_wave_batch_simulation(batch)).sweeps > 1);
    if (halves) {
        assert_int_equal(gw_wave_forward(batch, &results, NULL), GW_ERROR_VALUE);
        assert_ok(gw_wave_forward(batch, NULL, NULL));
    }
    for (int i = 0; i <= halves; i++)
        assert_ok(gw_wave_backward(batch, &given, &results, &made.sum, NULL));
    gw_wave_batch_destroy(batch);
    return made;
}

static size_t stored_bytes(gw_context *context, const experiment *setup) {
    const gw_wave_gradient_options options = {.size = sizeof options};
    arguments views;
    gw_wave_batch *batch;
    experiment_arguments(setup, &views);
    assert_ok(gw_wave_batch_create(context, &views.velocity, &views.shot, &views.options, &options,
                                   NULL, &batch));
    const size_t bytes = describe(gw_wave_batch_simulation(batch)).memory_bytes;
    gw_wave_batch_destroy(batch);
    return bytes;
}

/* Of sum(traces * cotangent), as each velocity moves by `size` times its own sine. */
static double sum_after_nudge(gw_context *context, experiment setup, const double *cotangent,
                              double size) {
    const double *velocity = setup.velocity;
    setup.velocity = calloc(experiment_nodes(&setup), sizeof(double));
    for (int64_t i = 0; i < experiment_nodes(&setup); i++)
        setup.velocity[i] = velocity[i] + size * sin(velocity[i]);
    double *traces = experiment_run(context, &setup);
    const double sum = dot(traces, cotangent, setup.receivers * setup.samples);
    free(traces);
    free(setup.velocity);
    return sum;
}

static void check(gw_context *context, int ndim, int order, const int64_t *shape) {
    test_random random = {order};
    experiment setup = experiment_random(&random, ndim, order, shape);
    const int64_t nodes = experiment_nodes(&setup), values = setup.wavelets * setup.samples;
    setup.options.dtype = GW_FLOAT64;
    setup.options.uncorrected = order % 4 != 0;
    setup.options.step = 0;
    setup.options.max_velocity = peak_of(setup.velocity, nodes) + 1;
    double *cotangent = experiment_run(context, &setup), slope = 0, scale = 0;
    const gradients got = differentiate(context, &setup, cotangent, 0, false);
    /* The traces are linear in the wavelet. */
    assert_true(got.sum > 0 &&
                fabs(dot(got.wavelet, setup.wavelet, values) - got.sum) < 1e-10 * got.sum);
    for (int64_t i = 0; i < nodes; i++) {
        slope += got.velocity[i] * sin(setup.velocity[i]);
        scale += fabs(got.velocity[i]);
    }
    const double change = sum_after_nudge(context, setup, cotangent, 0.01) -
                          sum_after_nudge(context, setup, cotangent, -0.01);
    assert_true(fabs(change / 0.02 - slope) < 1e-7 * scale);
    const gradients again =
        differentiate(context, &setup, cotangent, stored_bytes(context, &setup) - 1, true);
    assert_memory_equal(again.velocity, got.velocity, nodes * sizeof(double));
    assert_memory_equal(again.wavelet, got.wavelet, values * sizeof(double));
    double *const held[] = {cotangent, got.velocity, got.wavelet, again.velocity, again.wavelet};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        free(held[i]);
    experiment_free(&setup);
}

static void gradients_are_exact_at_every_reach(void **state) {
    const test_target *target = test_begin(state);
    static const int orders[] = {2, 8, 10, 16, 18};
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++)
        check(target->context, 2, orders[i], (int64_t[]){13, 21});
}

static void gradients_are_exact_in_3d(void **state) {
    check(begin_on_best(state)->context, 3, 6, (int64_t[]){6, 7, 9});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_are_exact_at_every_reach),
        cmocka_unit_test(gradients_are_exact_in_3d),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
