/* The time loop, and reading its results. */
#include "cuda/runtime.h"
#include "wave/simulation.h"

/* Steps go to the device in stretches of about this long, with a look at its state after each. */
static const double STRETCH_SECONDS = 0.03, SWAP_SECONDS = 1e-4;
static const int64_t MOST_STRETCH_STEPS = 4096;

gw_status gw_wave_check_state(gw_wave_simulation *wave, gw_job *job) {
    const unsigned *flag = wave->grid.not_finite;
    unsigned copy;
    GW_TRY(gw_wave_clear(wave, job));
    if (job->device.kind == GW_DEVICE_CUDA) {
        GW_TRY(gw_cuda_move(job->call.stream, &copy, flag, sizeof copy));
        GW_TRY(gw_cuda_wait(job->call.stream));
        flag = &copy;
    }
    if (*flag)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the field turned non-finite within %lld steps (%g s); scale the wavelet "
                       "down to suit %s, or use a shorter step",
                       (long long)wave->steps_done, (double)wave->steps_done * wave->step,
                       gw_dtype_name(wave->grid.dtype));
    return GW_OK;
}

/* Counts the samples that the steps have reached, and takes the snapshot if one is due. */
static gw_status count_samples(gw_wave_simulation *wave, gw_job *job) {
    const gw_wave_loaded *shot = &wave->shot;
    const int64_t sample = wave->steps_done / wave->ratio;
    if (sample < wave->samples_done || wave->samples_done == shot->extent.samples)
        return GW_OK;
    wave->samples_done = gw_min(sample + 1, shot->extent.samples);
    if (!shot->snapshot_every || sample % shot->snapshot_every != 0 ||
        sample >= shot->extent.samples)
        return GW_OK;
    const gw_view field = gw_wave_field_view(wave, wave->steps_done, false);
    const gw_view snapshot =
        gw_wave_view_at(&shot->snapshots, shot->extent.batched, sample / shot->snapshot_every);
    return gw_job_copy(job, &field, &snapshot);
}

int64_t gw_wave_pause_at(const gw_wave_simulation *wave, int64_t step, int64_t last) {
    const double fitting = STRETCH_SECONDS / (gw_wave_step_seconds(&wave->grid, wave->device.kind) +
                                              (wave->team ? SWAP_SECONDS : 0));
    return gw_min(step + gw_clamp((int64_t)fitting, 1, MOST_STRETCH_STEPS), last);
}

/* The step at which the next stretch ends: no later than `last`, or the next snapshot. */
static int64_t stretch_end(const gw_wave_simulation *wave, int64_t last) {
    const int64_t every = gw_min(wave->shot.snapshot_every, wave->shot.extent.samples);
    if (every)
        last = gw_min(last, gw_round_up(wave->steps_done + 1, every * wave->ratio));
    return gw_wave_pause_at(wave, wave->steps_done, last);
}

gw_status gw_wave_step_to(gw_wave_simulation *wave, gw_job *job, gw_job *reporter, int64_t last) {
    const int64_t first = wave->steps_done;
    GW_TRY(gw_wave_check_state(wave, job));
    GW_TRY(count_samples(wave, job));
    while (wave->steps_done < last) {
        const double done = (double)(wave->steps_done - first) / (double)(last - first);
        if (gw_team_any(wave->team, gw_job_progress(reporter, done) != GW_OK))
            return GW_FAIL(GW_ERROR_CANCELLED, "cancelled");
        const int64_t end = stretch_end(wave, last);
        GW_TRY(gw_wave_take_steps(wave, job, wave->steps_done, end));
        wave->steps_done = end;
        GW_TRY(count_samples(wave, job));
        GW_TRY(gw_wave_check_state(wave, job));
    }
    return gw_device_synchronize(job->device, &job->call);
}

static gw_status run_to(gw_wave_simulation *wave, int64_t last, const gw_call *call) {
    gw_job reporter;
    GW_TRY(gw_job_begin(&reporter, wave->context, wave->device, call));
    gw_job job = reporter;
    job.call.progress = NULL;
    return gw_job_end(&reporter, gw_wave_step_to(wave, &job, &reporter, last));
}

gw_status gw_wave_advance(gw_wave_simulation *wave, int64_t samples, const gw_call *call) {
    GW_REQUIRE(wave);
    if (samples < 0)
        return GW_FAIL(GW_ERROR_VALUE, "samples is %lld; use 0 or more", (long long)samples);
    samples = gw_min(samples, wave->shot.extent.samples - wave->samples_done);
    if (samples == 0)
        return GW_OK;
    return run_to(wave, (wave->samples_done + samples - 1) * wave->ratio, call);
}

/* ---- Results ---- */

/* A map, or with no `kind` the field. */
static gw_status copy_model_on(gw_job *job, gw_wave_simulation *wave, gw_wave_map_kind kind,
                               gw_view to) {
    gw_wave_array array = {gw_wave_field_view(wave, wave->steps_done, false),
                           wave->grid.layer[GW_Z][0], 0};
    GW_TRY(gw_wave_check_state(wave, job));
    if (kind)
        GW_TRY(gw_wave_make_map(wave, job, kind, &array.view));
    GW_TRY(wave->team ? gw_wave_collect(wave, job, &array, gw_store_planes, &to)
                      : gw_job_copy(job, &array.view, &to));
    return gw_device_synchronize(job->device, &job->call);
}

/* In a team, only rank 0 receives it. */
static gw_status copy_model(gw_wave_simulation *wave, gw_wave_map_kind kind, const gw_view *to,
                            const gw_call *call) {
    int64_t shape[3];
    gw_job job;
    gw_wave_shape(wave->grid.ndim, wave->grid.model, shape);
    if (gw_team_is_first(wave->team))
        GW_TRY(gw_view_check_output(kind ? "map" : "field", to, wave->grid.ndim, shape));
    GW_TRY(gw_wave_begin(&job, wave, call));
    return gw_job_end(&job, copy_model_on(&job, wave, kind, *to));
}

gw_status gw_wave_field(gw_wave_simulation *wave, const gw_view *field, const gw_call *call) {
    GW_REQUIRE(wave);
    if (wave->steps_done > wave->shot.points.last_sample_step)
        return GW_FAIL(GW_ERROR_VALUE, "the field has moved past the last sample, to correct the "
                                       "traces; read it before them");
    return copy_model(wave, 0, field, call);
}

gw_status gw_wave_map(gw_wave_simulation *wave, gw_wave_map_kind kind, const gw_view *map,
                      const gw_call *call) {
    GW_REQUIRE(wave);
    if (kind & (kind - 1) || !(wave->maps & kind))
        return GW_FAIL(GW_ERROR_VALUE, "kind is %d; use one of the maps that the options name",
                       (int)kind);
    return copy_model(wave, kind, map, call);
}

/* Records as the traces that they are when nothing is corrected. */
static gw_view as_traces(const gw_wave_simulation *wave, void *records, const gw_view *like) {
    gw_view turned = gw_wave_view(wave, records, like->ndim, like->shape);
    const int64_t bytes = gw_wave_cell_bytes(wave);
    turned.strides[0] = wave->shot.extent.receivers * bytes; /* if this is the axis of shots */
    turned.strides[like->ndim - 2] = bytes;
    turned.strides[like->ndim - 1] = wave->grid.shots * wave->shot.extent.receivers * bytes;
    return turned;
}

/* The correction, between records and dense traces on the device. */
static gw_status correct(const gw_wave_simulation *wave, gw_job *job, void *records, int64_t steps,
                         const gw_view *traces, bool transposed) {
    const gw_wave_extent *extent = &wave->shot.extent;
    const gw_dtype dtype = wave->grid.dtype;
    const int64_t count = wave->grid.shots * extent->receivers,
                  samples = traces->shape[traces->ndim - 1];
    const int64_t missing = steps == extent->steps ? 0 : 2 * extent->margin;
    const gw_signals input = {records, dtype,   count,          steps + 1, 1,
                              count,   missing, extent->margin, NULL,      false};
    const gw_signals output = {traces->data, dtype, count, samples, samples, 1, 0, 0, NULL, false};
    return (transposed ? gw_signals_resample_back : gw_signals_resample)(
        job, &input, 1, GW_WARP_FROM_STEPS, &output, wave->ratio);
}

gw_status gw_wave_write_traces(const gw_wave_simulation *wave, gw_job *job, const gw_view *traces,
                               gw_buffer *scratch) {
    void *records;
    GW_TRY(gw_wave_whole_records(wave, job, &wave->shot,
                                 gw_wave_records_view(wave, wave->steps_done).shape[0], &records));
    gw_view made = as_traces(wave, records, traces);
    if (wave->correct) {
        if (traces->dtype == made.dtype && !traces->swapped && gw_view_is_dense(traces) &&
            gw_view_is_aligned(traces) && gw_device_equal(traces->device, job->device))
            return correct(wave, job, records, wave->steps_done, traces, false);
        GW_TRY(gw_buffer_reserve(job, scratch, gw_view_count(traces), gw_wave_cell_bytes(wave)));
        made = gw_wave_view(wave, scratch->data, traces->ndim, traces->shape);
        GW_TRY(correct(wave, job, records, wave->steps_done, &made, false));
    }
    return gw_job_copy(job, &made, traces);
}

gw_status gw_wave_traces_to_records(const gw_wave_simulation *wave, gw_job *job,
                                    const gw_view *traces, void *records) {
    const gw_view turned = as_traces(wave, records, traces);
    return wave->correct ? correct(wave, job, records, wave->shot.extent.steps, traces, true)
                         : gw_job_copy(job, traces, &turned);
}

static gw_status check_traces(const gw_wave_simulation *wave, const gw_view *traces,
                              int64_t samples) {
    const int64_t shape[] = {wave->shot.extent.receivers, samples};
    return gw_view_check_output("traces", traces, 2, shape);
}

static gw_status read_traces(gw_wave_simulation *wave, gw_job *job, const gw_view *traces,
                             gw_buffer *scratch) {
    GW_TRY(gw_wave_check_state(wave, job));
    GW_TRY(gw_wave_merge_records(wave, job));
    GW_TRY(gw_wave_write_traces(wave, job, traces, scratch));
    return gw_device_synchronize(job->device, &job->call);
}

gw_status gw_wave_traces(gw_wave_simulation *wave, const gw_view *traces, const gw_call *call) {
    GW_REQUIRE(wave);
    GW_TRY(check_traces(wave, traces, wave->samples_done));
    if (wave->correct && wave->samples_done == wave->shot.extent.samples)
        GW_TRY(run_to(wave, wave->shot.extent.steps, call));
    gw_job job;
    gw_buffer scratch = {0};
    GW_TRY(gw_wave_begin(&job, wave, call));
    const gw_status status = read_traces(wave, &job, traces, &scratch);
    gw_buffer_release(&scratch);
    return gw_job_end(&job, status);
}

static gw_status run_shot(gw_wave_simulation *wave, const gw_view *traces, const gw_call *call) {
    GW_TRY(check_traces(wave, traces, wave->shot.extent.samples));
    GW_TRY(run_to(wave, wave->shot.extent.steps, call));
    return gw_wave_traces(wave, traces, call);
}

static gw_status run_batch(gw_context *context, const gw_view *velocity, const gw_wave_shot *shots,
                           const gw_view *traces, const gw_wave_options *options,
                           const gw_call *call) {
    const gw_wave_results results = {.size = sizeof results, .traces = traces};
    gw_wave_batch *batch;
    GW_REQUIRE(traces);
    GW_TRY(gw_wave_batch_create(context, velocity, shots, options, NULL, call, &batch));
    const gw_status status = gw_wave_forward(batch, &results, call);
    gw_wave_batch_destroy(batch);
    return status;
}

gw_status gw_wave(gw_context *context, const gw_view *velocity, const gw_wave_shot *shot,
                  const gw_view *traces, const gw_wave_options *options, const gw_call *call) {
    gw_wave_simulation *wave;
    gw_wave_shot all;
    GW_TRY(gw_options_read("shot", shot, &all, sizeof all));
    if (all.sources && all.sources->ndim == 3)
        return run_batch(context, velocity, shot, traces, options, call);
    GW_TRY(gw_wave_create(context, velocity, shot, options, call, &wave));
    const gw_status status = run_shot(wave, traces, call);
    gw_wave_destroy(wave);
    return status;
}
