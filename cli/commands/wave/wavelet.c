/* The wavelets of gridwave wave: by formula, or from a file that may have a column of times. */
#include "commands/wave/wave.h"

#include <math.h>

static const double TIME_TOLERANCE = 0.1; /* of --dt; times are often saved with few digits */

typedef struct wavelets {
    gw_view values; /* (wavelets, samples), float64 */
    int64_t delay;  /* samples before the first */
} wavelets;

static gw_view transposed(gw_view view) {
    return (gw_view){.data = view.data,
                     .dtype = view.dtype,
                     .device = view.device,
                     .ndim = 2,
                     .shape = {view.shape[1], view.shape[0]},
                     .strides = {view.strides[1], view.strides[0]}};
}

/* From the first row. */
static double time_at(const gw_view *times, int64_t sample) {
    return *(const double *)((const char *)times->data + sample * times->strides[1]);
}

/* The first sample that is not `interval` after the one before, or the count if all are. */
static int64_t first_uneven(const gw_view *times, double interval) {
    int64_t sample = 1;
    while (sample < times->shape[1] && fabs(time_at(times, sample) - time_at(times, 0) -
                                            (double)sample * interval) <= TIME_TOLERANCE * interval)
        sample++;
    return sample;
}

/* Without a header, the first of several long series is a time if it rises evenly. */
static bool starts_with_times(const gw_view *series) {
    const int64_t samples = series->shape[1];
    if (series->shape[0] < 2 || samples <= gw_max(series->shape[0], 3))
        return false;
    const double interval =
        (time_at(series, samples - 1) - time_at(series, 0)) / (double)(samples - 1);
    return interval > 0 && first_uneven(series, interval) == samples;
}

static gw_status check_times(const char *path, const gw_view *times, double dt, int64_t *delay) {
    const int64_t uneven = first_uneven(times, dt);
    const double start = time_at(times, 0), delayed = round(start / dt);
    if (uneven < times->shape[1])
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has its sample %lld at time %g s, but with --dt %g that is %g s; "
                       "change --dt, resample the wavelet, or name its unit as in \"time (ms)\"",
                       path, (long long)uneven, time_at(times, uneven), dt,
                       start + (double)uneven * dt);
    if (!(delayed >= 0 && delayed <= CLI_WAVE_MOST_SAMPLES &&
          fabs(start / dt - delayed) <= TIME_TOLERANCE))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s starts at time %g s; a wavelet starts at 0, or a whole number of --dt "
                       "later",
                       path, start);
    *delay = (int64_t)delayed;
    return GW_OK;
}

static gw_status read_series(cli_run *run, const char *path, double dt, gw_table *column,
                             wavelets *given) {
    gw_view read;
    GW_TRY(cli_read_doubles(
        run, path, (gw_table_options){.unit = "", .ordered = true, .times = column}, &read));
    if (read.ndim < 1 || read.ndim > 2 || gw_view_count(&read) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --wavelet needs 1 or 2 axes of amplitudes", path,
                       cli_shape_text(&read).text);
    const int64_t shape[] = {read.shape[0], read.ndim == 2 ? read.shape[1] : 1};
    const gw_view rows = gw_view_dense(read.data, GW_FLOAT64, 2, shape);
    gw_view times = gw_view_dense(column->values, GW_FLOAT64, 2, (int64_t[]){1, column->rows});
    given->values = transposed(rows);
    if (!column->rows) {
        const gw_view series = shape[0] < shape[1] ? rows : given->values;
        if (!starts_with_times(&series))
            return GW_OK;
        times = series;
        given->values = cli_slice(&series, 0, 1, series.shape[0] - 1);
    }
    return check_times(path, &times, dt, &given->delay);
}

static gw_status read_file(cli_run *run, const char *path, int64_t sources, double dt,
                           wavelets *given) {
    gw_table times = {0};
    const gw_status status = read_series(run, path, dt, &times, given);
    gw_table_free(&times);
    GW_TRY(status);
    /* A table has a row for each wavelet as often as a column. */
    const int64_t *shape = given->values.shape;
    if (shape[0] > 1 && (shape[1] == 1 || shape[1] == sources))
        given->values = transposed(given->values);
    if (shape[0] != 1 && shape[0] != sources)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s; --wavelet needs amplitudes --dt apart: one series, or one for "
                       "each of the %lld sources of a shot",
                       path, cli_shape_text((gw_view[]){transposed(given->values)}).text,
                       (long long)sources);
    return GW_OK;
}

/* A file's wavelets are cut to the duration, or padded with zeros. */
gw_status cli_wave_read_wavelet(cli_run *run, cli_wave_setup *setup) {
    const char *path = cli_text(run, "wavelet");
    const double dt = setup->options.dt;
    wavelets given = {.values.shape = {1}};
    if (path)
        GW_TRY(read_file(run, path, setup->separate ? 1 : setup->sources.shape[0], dt, &given));
    if (!setup->samples)
        setup->samples = given.delay + given.values.shape[1];
    const int64_t shape[] = {given.values.shape[0], setup->samples};
    double *values = cli_allocate(run, shape[0] * shape[1], sizeof *values), numbers[2] = {0};
    if (!values)
        return GW_ERROR_MEMORY;
    const int shared = shape[0] == 1;
    setup->wavelet = gw_view_dense(values, GW_FLOAT64, 2 - shared, shape + shared);
    if (path) {
        const int64_t delay = gw_min(given.delay, setup->samples);
        gw_view place = gw_view_dense(values + delay, GW_FLOAT64, 2, shape);
        place.shape[1] = given.values.shape[1] = gw_min(given.values.shape[1], shape[1] - delay);
        return gw_copy(run->context, &given.values, &place, NULL);
    }
    if (cli_text(run, "ricker")) {
        GW_TRY(cli_number(run, "ricker", numbers));
        return gw_ricker(numbers[0], dt, setup->samples, values);
    }
    if (cli_text(run, "tone")) {
        numbers[1] = 1;
        GW_TRY(cli_numbers(run, "tone", 1, 2, numbers, NULL));
        GW_TRY(gw_tone(numbers[0], dt, setup->samples, values));
        for (int64_t n = 0; n < setup->samples; n++)
            values[n] *= numbers[1];
        return GW_OK;
    }
    GW_TRY(cli_numbers(run, "tone-burst", 2, 2, numbers, NULL));
    return gw_tone_burst(numbers[0], numbers[1], dt, setup->samples, values);
}
