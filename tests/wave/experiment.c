#include "wave/experiment.h"

#include <math.h>
#include <stdlib.h>

experiment experiment_uniform(int ndim, int64_t z, int64_t y, int64_t x) {
    experiment setup = {.ndim = ndim,
                        .shape = {z, ndim == 3 ? y : x, ndim == 3 ? x : 1},
                        .options = {.size = sizeof setup.options,
                                    .spacing = {10, 10, 10},
                                    .order = 8,
                                    .dtype = GW_FLOAT32}};
    setup.velocity = test_allocate(experiment_nodes(&setup), sizeof(double));
    for (int64_t i = 0; i < experiment_nodes(&setup); i++)
        setup.velocity[i] = 1500;
    experiment_absorb(&setup, 20);
    return setup;
}

/* On a node, on a face, just inside one, or anywhere. */
static void place(const experiment *setup, test_random *random, double *position) {
    for (int axis = 0; axis < setup->ndim; axis++) {
        const double last = (double)(setup->shape[axis] - 1), any = test_uniform(random, 0, last);
        const double near = test_uniform(random, 0, fmin(last, 4));
        const double choices[] = {0, last, near, near, last - near, last - near, round(any), any};
        position[axis] = setup->options.origin[axis] +
                         choices[test_integer(random, 0, 7)] * setup->options.spacing[axis];
    }
}

experiment experiment_random(test_random *random, int ndim, int order, const int64_t *shape) {
    experiment setup = experiment_uniform(ndim, shape[0], shape[1], shape[ndim - 1]);
    experiment_shuffle_velocity(&setup, random, 1500, 2500);
    setup.options.order = order;
    setup.options.uncorrected = true;
    setup.options.free_surface = shape[0] > order / 2 && test_integer(random, 0, 3) == 0;
    setup.options.dtype = test_integer(random, 0, 1) ? GW_FLOAT32 : GW_FLOAT64;
    setup.options.maps = GW_WAVE_PEAK | GW_WAVE_RMS;
    for (int axis = 0; axis < ndim; axis++) {
        setup.options.spacing[axis] = test_uniform(random, 8, 12);
        setup.options.origin[axis] = test_uniform(random, -100, 100);
        for (int side = 0; side < 2; side++) {
            const bool may_be_free = shape[axis] > order / 2;
            setup.absorb[axis][side] = may_be_free && test_integer(random, 0, 2) == 0
                                           ? 0
                                           : test_integer(random, 1, ndim == 2 ? 22 : 6);
        }
    }
    setup.sources = setup.receivers = 12;
    for (int i = 0; i < 12; i++) {
        place(&setup, random, setup.source[i]);
        place(&setup, random, setup.receiver[i]);
    }
    setup.options.dt = setup.options.step = 0.9 * reference_courant_limit(ndim, order) * 8 / 2500;
    setup.samples = ndim == 2 ? 40 : 14;
    setup.wavelets = test_integer(random, 0, 1) ? 1 : setup.sources;
    setup.wavelet = test_allocate(setup.wavelets * setup.samples, sizeof(double));
    for (int64_t i = 0; i < setup.wavelets * setup.samples; i++)
        setup.wavelet[i] = test_uniform(random, -1, 1);
    return setup;
}

void experiment_free(experiment *setup) {
    free(setup->velocity);
    free(setup->wavelet);
}

int64_t experiment_nodes(const experiment *setup) {
    return setup->shape[0] * setup->shape[1] * setup->shape[2];
}

void experiment_ricker(experiment *setup, double frequency, double dt, int64_t samples) {
    free(setup->wavelet);
    setup->wavelet = test_allocate(samples, sizeof(double));
    setup->wavelets = 1;
    setup->samples = samples;
    setup->options.dt = dt;
    assert_ok(gw_ricker(frequency, dt, samples, setup->wavelet));
}

void experiment_absorb(experiment *setup, int64_t cells) {
    for (int face = 0; face < 6; face++)
        setup->absorb[face / 2][face % 2] = cells;
}

void experiment_shuffle_velocity(experiment *setup, test_random *random, double low, double high) {
    for (int64_t i = 0; i < experiment_nodes(setup); i++)
        setup->velocity[i] = (float)test_uniform(random, low, high);
}

static void set_point(const experiment *setup, double *point, double z, double y, double x) {
    point[0] = z;
    point[1] = y;
    point[setup->ndim - 1] = x;
}

void experiment_add_source(experiment *setup, double z, double y, double x) {
    set_point(setup, setup->source[setup->sources++], z, y, x);
}

void experiment_add_receiver(experiment *setup, double z, double y, double x) {
    set_point(setup, setup->receiver[setup->receivers++], z, y, x);
}

static gw_view points_view(const experiment *setup, const double points[][3], int64_t count) {
    gw_view view = gw_view_dense(points, GW_FLOAT64, 2, (int64_t[]){count, 3});
    view.shape[1] = setup->ndim;
    return view;
}

void experiment_arguments(const experiment *setup, arguments *views) {
    const int64_t shape[] = {setup->wavelets, setup->samples};
    const int shared = setup->wavelets == 1;
    views->velocity = gw_view_dense(setup->velocity, GW_FLOAT64, setup->ndim, setup->shape);
    views->sources = points_view(setup, setup->source, setup->sources);
    views->receivers = points_view(setup, setup->receiver, setup->receivers);
    views->wavelet = gw_view_dense(setup->wavelet, GW_FLOAT64, 2 - shared, shape + shared);
    views->shot = (gw_wave_shot){sizeof views->shot,
                                 &views->sources,
                                 &views->wavelet,
                                 &views->receivers,
                                 setup->snapshots,
                                 setup->snapshot_every,
                                 NULL,
                                 NULL,
                                 NULL};
    views->options = setup->options;
    views->options.absorb = (const int64_t *)setup->absorb;
}

gw_status experiment_create(gw_context *context, const experiment *setup,
                            gw_wave_simulation **wave) {
    arguments views;
    experiment_arguments(setup, &views);
    return gw_wave_create(context, &views.velocity, &views.shot, &views.options, NULL, wave);
}

static gw_view doubles(int ndim, const int64_t *shape) {
    gw_view view = gw_view_dense(NULL, GW_FLOAT64, ndim, shape);
    view.data = test_allocate(gw_view_count(&view), sizeof(double));
    return view;
}

double *experiment_run(gw_context *context, const experiment *setup) {
    arguments views;
    experiment_arguments(setup, &views);
    const gw_view traces = doubles(2, (int64_t[]){setup->receivers, setup->samples});
    assert_ok(gw_wave(context, &views.velocity, &views.shot, &traces, &views.options, NULL));
    return traces.data;
}

double *read_traces(gw_wave_simulation *wave) {
    const gw_wave_info info = describe(wave);
    const gw_view traces = doubles(2, (int64_t[]){info.receivers, info.samples_done});
    assert_ok(gw_wave_traces(wave, &traces, NULL));
    return traces.data;
}

double *read_field(gw_wave_simulation *wave) {
    const gw_wave_info info = describe(wave);
    const gw_view field = doubles(info.ndim, info.shape);
    assert_ok(gw_wave_field(wave, &field, NULL));
    return field.data;
}

gw_wave_info describe(const gw_wave_simulation *wave) {
    gw_wave_info info = {.size = sizeof info};
    assert_ok(gw_wave_describe(wave, &info));
    return info;
}

double peak_of(const double *values, int64_t count) {
    double peak = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fabs(values[i]) <= peak ? peak : fabs(values[i]);
    return peak;
}

const test_target *begin_on_best(void **state) {
    const test_target *target = test_begin(state);
    const gw_context_options options = {.size = sizeof options, .device = {GW_DEVICE_CPU, 0}};
    gw_context *usual;
    assert_ok(gw_context_create(&options, &usual));
    const bool best = target->device.kind == GW_DEVICE_CUDA
                          ? target->options.shared_memory_bytes == 0
                          : target->options.isa == gw_context_isa(usual);
    gw_context_destroy(usual);
    if (!best)
        skip();
    return target;
}
