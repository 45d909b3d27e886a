/* Making a shot, or a group of them, ready on the device. */
#include "wave/simulation.h"

static const gw_device HOST = {GW_DEVICE_CPU, 0};

/* Tables on their way to the device. */
typedef struct staging {
    gw_view wavelets, signal, profiles;
} staging;

/* ---- Wavelets ---- */

gw_status gw_wave_step_wavelets(const gw_wave_simulation *wave, const gw_job *job,
                                const gw_signals *wavelets, const gw_view *stepped,
                                bool transposed) {
    gw_job host = gw_job_on_host(job);
    const int64_t steps = stepped->shape[0], count = wavelets->count;
    if (wave->correct || wave->ratio > 1 || wavelets->delays || wavelets->differentiated) {
        const gw_signals signal = {stepped->data, GW_FLOAT64, count, steps, 1,
                                   count,         0,          0,     NULL,  false};
        const gw_warp warp = wave->correct ? GW_WARP_TO_STEPS : GW_WARP_NONE;
        return (transposed ? gw_signals_resample_back
                           : gw_signals_resample)(&host, wavelets, wave->ratio, warp, &signal, 1);
    }
    gw_view given = *stepped;
    given.data = wavelets->data;
    given.strides[0] = sizeof(double);
    given.strides[1] = wavelets->length * (int64_t)sizeof(double);
    if (!transposed)
        return gw_job_copy(&host, &given, stepped);
    /* No step takes the last sample. */
    memset(wavelets->data, 0, count * wavelets->length * sizeof(double));
    return gw_job_copy(&host, stepped, &given);
}

/* With delays, every source of the group needs a wavelet of its own. */
static gw_status repeat_wavelets(const gw_wave_values *values, gw_wave_group group, gw_view *all) {
    const gw_wave_extent *extent = &values->extent;
    const int64_t shape[] = {group.count * extent->sources, extent->samples};
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, shape, all));
    for (int64_t i = 0; i < shape[0]; i++) {
        const int64_t row = gw_wave_wavelet_row(extent, group, i);
        memcpy((double *)all->data + i * shape[1], values->wavelet + row * shape[1],
               shape[1] * sizeof(double));
    }
    return GW_OK;
}

static gw_status load_wavelets(const gw_wave_simulation *wave, gw_job *job,
                               const gw_wave_values *values, gw_wave_group group, staging *staged,
                               gw_wave_loaded *shot) {
    const gw_wave_extent *extent = &values->extent;
    const bool own = extent->own_wavelets || extent->delayed;
    const int64_t each = extent->delayed ? extent->sources : extent->wavelets;
    const int64_t shape[] = {extent->steps, own ? group.count * each : each};
    if (!own && shot->points.signal) /* an earlier group's serves */
        return GW_OK;
    gw_signals given = gw_wave_wavelets(extent, values->wavelet, shape[1]);
    if (extent->delayed) {
        GW_TRY(repeat_wavelets(values, group, &staged->wavelets));
        given.data = staged->wavelets.data;
        given.delays = values->delays + group.first * each;
    } else if (own) {
        given.data = values->wavelet + group.first * each * extent->samples;
    }
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, shape, &staged->signal));
    GW_TRY(gw_wave_step_wavelets(wave, job, &given, &staged->signal, false));
    GW_TRY(gw_buffer_fill(job, &shot->signal, staged->signal.data,
                          gw_view_count(&staged->signal) * (int64_t)sizeof(double)));
    shot->points.wavelets = shape[1];
    shot->points.wavelets_apart = own ? each : 0;
    shot->points.signal = shot->signal.data;
    return GW_OK;
}

/* ---- Layers ---- */

/* Where a face's profiles start among a shot's; for face 6, their end. Those along x come first,
 * and so start on whole vectors. */
static int64_t profile_start(const gw_wave_grid *grid, int face) {
    int64_t cells = 0;
    for (int before = 0; before < face; before++)
        cells += (int64_t)GW_WAVE_PROFILES * grid->slab[GW_X - before / 2][before % 2].size;
    return cells;
}

static gw_status load_profiles(const gw_wave_simulation *wave, gw_job *job,
                               const gw_wave_values *values, gw_wave_group group, gw_view *staged,
                               gw_wave_loaded *shot) {
    const bool own = values->extent.own_wavelets;
    const int64_t shape[] = {own ? group.count : 1, profile_start(&wave->grid, 6)};
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, shape, staged));
    for (int64_t i = 0; i < shape[0]; i++)
        for (int face = 0; face < 6; face++)
            if (wave->grid.layer[GW_X - face / 2][face % 2])
                gw_wave_profile(
                    wave, GW_X - face / 2, face % 2, values->band[own ? group.first + i : 0].peak,
                    (double *)staged->data + i * shape[1] + profile_start(&wave->grid, face));
    GW_TRY(
        gw_buffer_reserve(job, &shot->profiles, gw_view_count(staged), gw_wave_cell_bytes(wave)));
    const gw_view there = gw_wave_view(wave, shot->profiles.data, 2, shape);
    return gw_job_copy(job, staged, &there);
}

/* ---- The whole ---- */

static void describe(const gw_wave_values *values, gw_wave_group group, gw_wave_loaded *shot) {
    const gw_wave_extent *extent = &values->extent;
    const gw_wave_band *band = values->band;
    for (int64_t i = 1; extent->own_wavelets && i < extent->shots; i++)
        band = values->band[i].highest > band->highest ? &values->band[i] : band;
    shot->extent = *extent;
    shot->peak_frequency = band->peak;
    shot->highest_frequency = band->highest;
    shot->hash = values->hash;
    shot->snapshot_every = values->snapshot_every;
    shot->snapshots = extent->batched && values->snapshot_every
                          ? gw_view_planes(&values->snapshots, group.first, group.count)
                          : values->snapshots;
}

static gw_status load(const gw_wave_simulation *wave, gw_job *job, const gw_wave_values *values,
                      gw_wave_group group, staging *staged, gw_wave_loaded *shot) {
    const gw_wave_extent *extent = &values->extent;
    const bool one_wavelet = extent->wavelets == 1 && !extent->delayed;
    describe(values, group, shot);
    GW_TRY(gw_wave_place_sources(wave, job, &values->sources, group, one_wavelet,
                                 gw_wave_delta(wave), shot));
    GW_TRY(gw_wave_place_receivers(wave, job, &values->receivers, group, shot));
    GW_TRY(load_wavelets(wave, job, values, group, staged, shot));
    GW_TRY(load_profiles(wave, job, values, group, &staged->profiles, shot));
    GW_TRY(gw_wave_reserve_records(wave, job, extent->records, shot));
    shot->points.record_every = wave->correct ? 1 : wave->ratio;
    shot->points.sample_every = wave->ratio;
    shot->points.last_sample_step = extent->steps - 2 * extent->margin;
    return gw_wave_load_window(wave, job, shot);
}

gw_status gw_wave_load(const gw_wave_simulation *wave, gw_job *job, const gw_wave_values *values,
                       gw_wave_group group, gw_wave_loaded *shot) {
    staging staged = {0};
    const gw_status status = load(wave, job, values, group, &staged, shot);
    gw_view_free(&staged.wavelets);
    gw_view_free(&staged.signal);
    gw_view_free(&staged.profiles);
    return status;
}

void gw_wave_rewind(gw_wave_simulation *wave, int64_t shots) {
    gw_wave_grid *grid = &wave->grid;
    wave->steps_done = wave->samples_done = 0;
    wave->cleared = false;
    grid->shots = (int)shots;
    grid->profiles_apart = wave->shot.extent.own_wavelets ? profile_start(grid, 6) : 0;
    for (int face = 0; face < 6; face++)
        grid->slab[GW_X - face / 2][face % 2].profile = gw_wave_moved(
            wave->shot.profiles.data, profile_start(grid, face) * gw_wave_cell_bytes(wave));
    gw_wave_review(wave);
}

void gw_wave_unload(gw_wave_loaded *shot) {
    gw_buffer *const buffers[] = {&shot->first_term, &shot->terms,     &shot->signal,
                                  &shot->receiver,   &shot->records,   &shot->profiles,
                                  &shot->feed,       &shot->first_tap, &shot->taps,
                                  &shot->first_part, &shot->summed,    &shot->tone};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
}
