/* A group's two sweeps for a gradient: forward with checkpoints, and back with the transposed
 * scheme. */
#include "wave/batch.h"

#include <stdlib.h>

static const gw_device HOST = {GW_DEVICE_CPU, 0};

void gw_wave_report_between(const gw_wave_batch *batch, gw_wave_pass *pass, double from,
                            double to) {
    const double shots = (double)batch->values.extent.shots;
    pass->reporter.progress_from =
        ((double)pass->group.first + from * (double)pass->group.count) / shots;
    pass->reporter.progress_to =
        ((double)pass->group.first + to * (double)pass->group.count) / shots;
}

/* A segment's first step; for the one after the last, the end of the run. */
static int64_t segment_start(const gw_wave_batch *batch, int64_t segment) {
    return gw_min(segment * batch->schedule.rows * batch->options.every,
                  batch->values.extent.steps);
}

static gw_wave_history history_of(const gw_wave_batch *batch, int64_t segment) {
    const gw_wave_simulation *wave = &batch->wave;
    const int64_t fields =
        wave->group * gw_wave_kept_cells(&wave->grid) + wave->grid.reach * wave->grid.plane;
    char *kept = batch->history.data;
    return (gw_wave_history){kept,
                             segment_start(batch, segment),
                             batch->options.every,
                             batch->values.extent.steps,
                             gw_wave_history_pitch(wave),
                             wave->for_density ? kept + fields * gw_wave_cell_bytes(wave) : NULL};
}

/* ---- Forward ---- */

static gw_status copy_state(gw_wave_batch *batch, gw_job *job, int64_t slot, bool saves) {
    const gw_wave_simulation *wave = &batch->wave;
    const int64_t cells = wave->grid.shots * wave->grid.apart[GW_WAVE_STATE];
    const gw_view state = gw_wave_view(wave, wave->arrays[GW_WAVE_STATE].data, 1, &cells);
    gw_view saved = state;
    saved.data = (char *)batch->checkpoints.data + slot * cells * gw_wave_cell_bytes(wave);
    return saves ? gw_job_copy(job, &state, &saved) : gw_job_copy(job, &saved, &state);
}

/* A `share` of 0 leaves the progress where it is. */
static gw_status step_to_segment(gw_wave_batch *batch, gw_wave_pass *pass, int64_t segment,
                                 double share) {
    const int64_t last = segment_start(batch, segment);
    const double each = share / (double)gw_max(batch->values.extent.steps, 1);
    if (share > 0)
        gw_wave_report_between(batch, pass, each * (double)batch->wave.steps_done,
                               each * (double)last);
    return gw_wave_step_to(&batch->wave, &pass->job, &pass->reporter, last);
}

/* From the start of segment `at`, steps through `target` and keeps its history. */
static gw_status reach(gw_wave_batch *batch, gw_wave_pass *pass, int64_t at, int64_t target,
                       double share) {
    while (at < target) {
        at += gw_wave_segments_to_skip(target + 1 - at, batch->schedule.slots - batch->saves);
        GW_TRY(step_to_segment(batch, pass, at, share));
        if (at < target) {
            GW_TRY(copy_state(batch, &pass->job, batch->saves, true));
            batch->saved[batch->saves++] = at;
        }
    }
    batch->wave.grid.history = history_of(batch, target);
    const gw_status status = step_to_segment(batch, pass, target + 1, share);
    batch->wave.grid.history.kept = NULL;
    return status;
}

gw_status gw_wave_sweep_forward(gw_wave_batch *batch, gw_wave_pass *pass, double share) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_schedule *schedule = &batch->schedule;
    const int64_t bytes = wave->group * gw_wave_cell_bytes(wave);
    GW_TRY(gw_buffer_reserve(&pass->job, &batch->history, schedule->rows,
                             gw_wave_history_pitch(wave) * gw_wave_cell_bytes(wave)));
    if (wave->for_density && !batch->saved) /* the zeros around its fields, once */
        GW_TRY(wave->backend->zero(&pass->job, batch->history.data, batch->history.bytes));
    GW_TRY(gw_buffer_reserve(&pass->job, &batch->checkpoints, schedule->slots,
                             bytes * wave->grid.apart[GW_WAVE_STATE]));
    if (!batch->saved)
        batch->saved = calloc(schedule->slots + 1, sizeof *batch->saved);
    if (!batch->saved)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a list of checkpoints");
    batch->saves = 0;
    return reach(batch, pass, 0, schedule->segments - 1, share);
}

/* Gets an earlier segment's history. The records and the summaries stay as they are. */
static gw_status replay(gw_wave_batch *batch, gw_wave_pass *pass, int64_t segment) {
    gw_wave_simulation *wave = &batch->wave;
    while (batch->saves > 0 && batch->saved[batch->saves - 1] > segment)
        batch->saves--;
    const int64_t at = batch->saves ? batch->saved[batch->saves - 1] : 0;
    GW_TRY(at ? copy_state(batch, &pass->job, batch->saves - 1, false)
              : gw_wave_zero(wave, &pass->job, GW_WAVE_STATE));
    const gw_wave_grid grid = wave->grid;
    wave->steps_done = segment_start(batch, at);
    const int64_t receivers = wave->shot.points.receivers;
    gw_wave_drop_summaries(&wave->grid);
    wave->shot.points.receivers = 0;
    const gw_status status = reach(batch, pass, at, segment, 0);
    wave->shot.points.receivers = receivers;
    wave->grid = grid;
    return status;
}

/* ---- Back ---- */

/* Receivers become sources of the cotangent, last row first, and sources become receivers. */
static gw_status load_adjoint(gw_wave_batch *batch, gw_wave_pass *pass, const gw_view *cotangent) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_extent *extent = &batch->values.extent;
    const gw_wave_places none = {0}, *sources = pass->wavelet ? &batch->values.sources : &none;
    const int64_t bytes = gw_wave_cell_bytes(wave), pitch = pass->group.count * extent->receivers;
    gw_wave_loaded *adjoint = &batch->adjoint;
    gw_wave_points *points = &adjoint->points;
    gw_job *job = &pass->job;
    adjoint->extent = *extent;
    GW_TRY(
        gw_wave_place_sources(wave, job, &batch->values.receivers, pass->group, false, 1, adjoint));
    GW_TRY(gw_wave_place_receivers(wave, job, sources, pass->group, adjoint));
    GW_TRY(gw_buffer_reserve(job, &adjoint->signal, extent->records * pitch, bytes));
    GW_TRY(gw_wave_reserve_records(wave, job, extent->steps + 1, adjoint));
    /* No step records the field at rest, but a transducer's parts are added up in every row. */
    GW_TRY(wave->backend->zero(job, adjoint->records.data, points->record_pitch * bytes));
    points->signal = (char *)adjoint->signal.data + (extent->records - 1) * pitch * bytes;
    points->wavelets = -pitch;
    points->wavelets_apart = extent->receivers;
    points->signal_every = wave->shot.points.record_every;
    points->fired = wave->images_sources && pass->keeps ? &wave->shot.points : NULL;
    points->record_every = points->sample_every = 1;
    return gw_wave_traces_to_records(wave, job, cotangent, adjoint->signal.data);
}

static gw_status undo_segment(gw_wave_batch *batch, gw_wave_pass *pass, int64_t segment,
                              double share_done) {
    gw_wave_simulation *wave = &batch->wave;
    gw_wave_grid grid = wave->grid;
    grid.transposed = true;
    memcpy(grid.field, grid.adjoint, sizeof grid.field);
    memcpy(grid.relaxed, grid.adjoint_relaxed, sizeof grid.relaxed);
    gw_wave_drop_summaries(&grid);
    if (pass->keeps)
        grid.history = history_of(batch, segment);
    const int64_t steps = batch->values.extent.steps, last = steps - segment_start(batch, segment);
    for (int64_t step = steps - segment_start(batch, segment + 1); step < last;) {
        const int64_t end = gw_wave_pause_at(wave, step, last);
        const double done = share_done + (1 - share_done) * (double)end / (double)steps;
        GW_TRY(wave->backend->advance(&pass->job, &grid, &batch->adjoint.points, step, end));
        GW_TRY(gw_wave_check_state(wave, &pass->job));
        gw_wave_report_between(batch, pass, done, done);
        GW_TRY(gw_job_progress(&pass->reporter, 0));
        step = end;
    }
    return GW_OK;
}

/* `room` receives the cotangents of the group's signals at each step, and then of their wavelets.
 */
static gw_status add_wavelets(const gw_wave_batch *batch, gw_wave_pass *pass, gw_view room[2]) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_extent *extent = &batch->values.extent;
    const int64_t count = pass->group.count * extent->sources, samples = extent->samples;
    void *records;
    GW_TRY(gw_wave_whole_records(wave, &pass->job, &batch->adjoint, extent->steps + 1, &records));
    gw_view heard = gw_wave_view(wave, records, 2, (int64_t[]){extent->steps, count});
    heard.data = (char *)heard.data + extent->steps * count * gw_wave_cell_bytes(wave);
    heard.strides[0] = -heard.strides[0];
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, heard.shape, &room[0]));
    GW_TRY(gw_view_allocate(HOST, GW_FLOAT64, 2, (int64_t[]){count, samples}, &room[1]));
    GW_TRY(gw_job_copy(&pass->job, &heard, &room[0]));
    gw_signals wavelets = gw_wave_wavelets(extent, room[1].data, count);
    if (extent->delayed)
        wavelets.delays = batch->values.delays + pass->group.first * extent->sources;
    GW_TRY(gw_wave_step_wavelets(wave, &pass->job, &wavelets, &room[0], true));
    const double delta = gw_wave_delta(wave), *own = room[1].data;
    for (int64_t i = 0; i < count; i++) {
        double *sum = pass->wavelet + gw_wave_wavelet_row(extent, pass->group, i) * samples;
        for (int64_t n = 0; n < samples; n++)
            sum[n] += delta * own[i * samples + n];
    }
    return GW_OK;
}

gw_status gw_wave_sweep_back(gw_wave_batch *batch, gw_wave_pass *pass, const gw_view *cotangent,
                             double share_done) {
    const int64_t last = batch->schedule.segments - 1;
    GW_TRY(load_adjoint(batch, pass, cotangent));
    GW_TRY(gw_wave_zero(&batch->wave, &pass->job, GW_WAVE_ADJOINT));
    batch->held &= last == 0 || !pass->keeps;
    for (int64_t segment = last; segment >= 0; segment--) {
        if (segment < last && pass->keeps)
            GW_TRY(replay(batch, pass, segment));
        GW_TRY(undo_segment(batch, pass, segment, share_done));
    }
    if (!pass->wavelet)
        return GW_OK;
    gw_view room[2] = {{0}};
    const gw_status status = add_wavelets(batch, pass, room);
    gw_view_free(&room[0]);
    gw_view_free(&room[1]);
    return status;
}
