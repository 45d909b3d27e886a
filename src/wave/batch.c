/* Batches: their public functions, and the way of each group from its tables to its results. */
#include "wave/batch.h"

#include <stdlib.h>

/* ---- Creating ---- */

static gw_status load_group(gw_wave_batch *batch, gw_job *job, gw_wave_group group) {
    gw_wave_simulation *wave = &batch->wave;
    const bool there = batch->loaded.first == group.first && batch->loaded.count == group.count;
    batch->held = false;
    batch->loaded.count = -1;
    if (!there && wave->own_models && group.count > 0)
        GW_TRY(gw_wave_set_model(wave, job, group.first, group.count));
    if (!there)
        GW_TRY(gw_wave_load(wave, job, &batch->values, group, &wave->shot));
    gw_wave_rewind(wave, group.count);
    batch->loaded = group;
    return GW_OK;
}

static gw_wave_group group_from(const gw_wave_batch *batch, int64_t first) {
    return (gw_wave_group){first, gw_min(batch->wave.group, batch->values.extent.shots - first)};
}

static gw_status allocate(gw_wave_batch *batch, gw_job *job) {
    if (!batch->wave.own_models)
        GW_TRY(gw_wave_set_model(&batch->wave, job, 0, 1));
    GW_TRY(load_group(batch, job, group_from(batch, 0)));
    return gw_wave_allocate_state(&batch->wave, job);
}

static gw_status create(gw_wave_batch *batch, const gw_view *velocity, const gw_wave_shot *shots,
                        const gw_wave_options *options, const gw_call *call) {
    gw_wave_simulation *wave = &batch->wave;
    gw_wave_extent extent;
    gw_job job;
    GW_TRY(gw_team_read(options->team, &wave->team_copy));
    if (wave->team_copy.ranks)
        return GW_FAIL(GW_ERROR_VALUE, "a team cannot share a batch; give each rank its own shots");
    if (batch->options.every < 0)
        return GW_FAIL(GW_ERROR_VALUE, "every is %lld; use 1 or more steps",
                       (long long)batch->options.every);
    wave->for_density = batch->options.density;
    wave->for_loss = batch->options.loss;
    if (wave->for_density && !options->density)
        return GW_FAIL(GW_ERROR_VALUE, "a gradient in density needs a density; give one");
    if (wave->for_loss && !options->q && !options->attenuation)
        return GW_FAIL(GW_ERROR_VALUE, "a gradient in the loss needs q or attenuation; give one");
    GW_TRY(gw_wave_set_up(wave, velocity, shots, options, call, &extent));
    batch->options.every = gw_max(batch->options.every, 1);
    if (batch->options.every > gw_max(extent.steps, 1))
        return GW_FAIL(GW_ERROR_VALUE, "every is %lld; the run has only %lld steps",
                       (long long)batch->options.every, (long long)extent.steps);
    wave->images_sources = wave->for_gradients && extent.emitters;
    batch->wavelet_form = *shots->wavelet;
    batch->loaded.count = -1;
    GW_TRY(gw_wave_begin(&job, wave, call));
    GW_TRY(gw_job_end(&job, gw_wave_read_values(wave, &job, shots, &extent, &batch->values)));
    GW_TRY(gw_wave_choose_device(wave, velocity, &extent, gw_wave_fit_batch, batch));
    GW_TRY(gw_wave_begin(&job, wave, call));
    return gw_job_end(&job, allocate(batch, &job));
}

gw_status gw_wave_batch_create(gw_context *context, const gw_view *velocity,
                               const gw_wave_shot *shots, const gw_wave_options *options,
                               const gw_wave_gradient_options *gradient, const gw_call *call,
                               gw_wave_batch **batch) {
    gw_wave_options all_options;
    gw_wave_gradient_options all_gradient;
    gw_wave_shot all_shots;
    GW_REQUIRE(batch);
    *batch = NULL;
    GW_REQUIRE(context);
    GW_TRY(gw_view_check("velocity", velocity));
    GW_TRY(gw_options_read("options", options, &all_options, sizeof all_options));
    GW_TRY(gw_options_read("gradient", gradient, &all_gradient, sizeof all_gradient));
    GW_TRY(gw_options_read("shots", shots, &all_shots, sizeof all_shots));
    gw_wave_batch *made = calloc(1, sizeof *made);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a batch");
    made->wave.context = context;
    made->wave.for_gradients = gradient;
    made->options = all_gradient;
    const gw_status status = create(made, velocity, &all_shots, &all_options, call);
    if (status == GW_OK)
        *batch = made;
    else
        gw_wave_batch_destroy(made);
    return status;
}

void gw_wave_batch_destroy(gw_wave_batch *batch) {
    if (!batch)
        return;
    gw_buffer *const buffers[] = {&batch->traces,  &batch->given,       &batch->trace_sums,
                                  &batch->history, &batch->checkpoints, &batch->illumination};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        gw_buffer_release(&batch->gradient[i]);
    gw_wave_unload(&batch->adjoint);
    gw_wave_unload(&batch->wave.shot);
    gw_wave_release(&batch->wave);
    gw_wave_release_values(&batch->values);
    free(batch->saved);
    free(batch);
}

const gw_wave_simulation *gw_wave_batch_simulation(const gw_wave_batch *batch) {
    return batch ? &batch->wave : NULL;
}

/* ---- Checking a call ---- */

static const char *given_name(const gw_wave_pass *pass) {
    return pass->subtracts ? "observed" : "cotangent";
}

static gw_status check_result(const char *name, const gw_view *view, bool offered, int ndim,
                              const int64_t *shape) {
    if (view && !offered)
        return GW_FAIL(GW_ERROR_VALUE, "results.%s is set, but this call on this batch gives none",
                       name);
    return view ? gw_view_check_output(name, view, ndim, shape) : GW_OK;
}

static gw_status check_given(const gw_wave_batch *batch, const gw_wave_pass *pass, int ndim,
                             const int64_t *shape) {
    const gw_view *given = pass->given;
    if (!batch->wave.for_gradients)
        return GW_FAIL(GW_ERROR_VALUE, "the batch was made without gradient options");
    GW_TRY(gw_view_check(given_name(pass), given));
    if (given->ndim == ndim && memcmp(given->shape, shape, ndim * sizeof *shape) == 0)
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE,
                   "%s has shape %s; it must be that of the traces, %s: (%sreceivers, samples), "
                   "with samples %g s apart",
                   given_name(pass), gw_shape_text(given->ndim, given->shape).text,
                   gw_shape_text(ndim, shape).text, ndim == 3 ? "shots, " : "", batch->wave.dt);
}

static gw_status check_call(const gw_wave_batch *batch, const gw_wave_pass *pass) {
    const gw_wave_simulation *wave = &batch->wave;
    const gw_wave_extent *extent = &batch->values.extent;
    const gw_wave_results *results = &pass->results;
    const int64_t all[] = {extent->shots, extent->receivers, extent->samples},
                  *traces = all + !extent->batched;
    int64_t shape[4];
    if (pass->given)
        GW_TRY(check_given(batch, pass, 2 + extent->batched, traces));
    GW_TRY(check_result("traces", results->traces, true, 2 + extent->batched, traces));
    int ndim = gw_wave_model_shape(&wave->grid, extent->batched, extent->shots, shape);
    GW_TRY(check_result("peak", results->peak, wave->maps & GW_WAVE_PEAK, ndim, shape));
    GW_TRY(check_result("rms", results->rms, wave->maps & GW_WAVE_RMS, ndim, shape));
    GW_TRY(
        check_result("amplitude", results->amplitude, wave->maps & GW_WAVE_AMPLITUDE, ndim, shape));
    GW_TRY(check_result("phase", results->phase, wave->maps & GW_WAVE_PHASE, ndim, shape));
    ndim = gw_wave_model_shape(&wave->grid, false, 0, shape);
    GW_TRY(check_result("illumination", results->illumination, wave->for_gradients, ndim, shape));
    const char *const names[] = {"velocity", "density", "loss"};
    const bool offered[] = {true, wave->for_density, wave->for_loss};
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        GW_TRY(check_result(names[i], pass->gradients[i], pass->given && offered[i],
                            wave->model.given[i].ndim, wave->model.given[i].shape));
    return check_result("wavelet", results->wavelet, pass->given, batch->wavelet_form.ndim,
                        batch->wavelet_form.shape);
}

/* ---- Observed traces and cotangents ---- */

/* Room for the group's traces. */
static gw_status dense_traces(gw_wave_batch *batch, gw_wave_pass *pass, gw_buffer *buffer,
                              gw_view *dense) {
    const gw_view like = gw_wave_part(batch, pass->given, pass->group);
    GW_TRY(gw_buffer_reserve(&pass->job, buffer, gw_view_count(&like),
                             gw_wave_cell_bytes(&batch->wave)));
    *dense = gw_wave_view(&batch->wave, buffer->data, like.ndim, like.shape);
    return GW_OK;
}

static gw_status add_trace_sums(gw_wave_batch *batch, gw_wave_pass *pass, const gw_view *sums) {
    const gw_wave_extent *extent = &batch->values.extent;
    double *each;
    GW_TRY(gw_view_read_doubles(pass->job.context, "the sums", sums, &pass->job.call, &each));
    int64_t i = 0;
    for (; i < sums->shape[0] && isfinite(each[i]); i++)
        pass->sum += each[i];
    free(each);
    if (i == sums->shape[0])
        return GW_OK;
    return GW_FAIL(
        GW_ERROR_VALUE, "%s is not finite in %s at receiver %lld of shot %lld; use finite values",
        given_name(pass), gw_dtype_name(batch->wave.grid.dtype), (long long)(i % extent->receivers),
        (long long)(pass->group.first + i / extent->receivers));
}

/* Brings the group's given traces to the device as the cotangent of `traces`, and adds to the sum.
 * Without `traces` it takes them from themselves, which leaves only what is not finite. */
static gw_status compare(gw_wave_batch *batch, gw_wave_pass *pass, const gw_view *traces,
                         gw_view *cotangent) {
    const gw_wave_extent *extent = &batch->values.extent;
    const gw_view given = gw_wave_part(batch, pass->given, pass->group);
    const int64_t count = pass->group.count * extent->receivers;
    GW_TRY(dense_traces(batch, pass, &batch->given, cotangent));
    GW_TRY(gw_job_copy(&pass->job, &given, cotangent));
    GW_TRY(gw_buffer_reserve(&pass->job, &batch->trace_sums, count, sizeof(double)));
    const gw_wave_comparison work = {cotangent->dtype,      count,
                                     extent->samples,       (traces ? traces : cotangent)->data,
                                     cotangent->data,       pass->subtracts || !traces,
                                     batch->trace_sums.data};
    gw_view sums = gw_view_dense(work.sums, GW_FLOAT64, 1, &count);
    sums.device = batch->wave.device;
    GW_TRY(batch->wave.backend->compare(&pass->job, &work));
    return add_trace_sums(batch, pass, &sums);
}

static gw_status check_finite(gw_wave_batch *batch, gw_wave_pass *pass) {
    gw_view scratch;
    for (int64_t first = 0; first < batch->values.extent.shots; first += batch->wave.group) {
        pass->group = group_from(batch, first);
        GW_TRY(compare(batch, pass, NULL, &scratch));
    }
    return GW_OK;
}

/* ---- A group ---- */

static gw_status run_forward(gw_wave_batch *batch, gw_wave_pass *pass, double share) {
    if (batch->held && pass->given)
        return GW_OK;
    GW_TRY(load_group(batch, &pass->job, pass->group));
    if (!pass->keeps) {
        gw_wave_report_between(batch, pass, 0, share);
        return gw_wave_step_to(&batch->wave, &pass->job, &pass->reporter,
                               batch->values.extent.steps);
    }
    GW_TRY(gw_wave_sweep_forward(batch, pass, share));
    batch->held = pass->group.count == batch->values.extent.shots;
    return GW_OK;
}

static gw_status write_part(const gw_wave_batch *batch, gw_wave_pass *pass, gw_view made,
                            const gw_view *result) {
    if (!result)
        return GW_OK;
    const gw_view part = gw_wave_part(batch, result, pass->group);
    return gw_job_copy(&pass->job, &made, &part);
}

static gw_status write_summaries(gw_wave_batch *batch, gw_wave_pass *pass) {
    const gw_wave_results *results = &pass->results;
    const gw_view *const maps[] = {results->peak, results->rms, results->amplitude, results->phase};
    for (int i = 0; i < GW_COUNT_OF(maps); i++) { /* in the order of their bits */
        gw_view made;
        if (!maps[i])
            continue;
        GW_TRY(gw_wave_make_map(&batch->wave, &pass->job, 1 << i, &made));
        GW_TRY(write_part(batch, pass, made, maps[i]));
    }
    return results->illumination ? gw_wave_add_energies(batch, pass) : GW_OK;
}

static gw_status run_group(gw_wave_batch *batch, gw_wave_pass *pass) {
    const gw_wave_results *results = &pass->results;
    const bool goes_back = pass->given && (pass->keeps || results->wavelet);
    const double share = goes_back ? 1 / (double)(1 + batch->schedule.sweeps) : 1;
    gw_view traces, cotangent;
    GW_TRY(run_forward(batch, pass, share));
    GW_TRY(write_summaries(batch, pass));
    if (!pass->given && results->traces) {
        traces = gw_wave_part(batch, results->traces, pass->group);
        return gw_wave_write_traces(&batch->wave, &pass->job, &traces, &batch->traces);
    }
    if (!pass->given)
        return GW_OK;
    GW_TRY(dense_traces(batch, pass, &batch->traces, &traces));
    GW_TRY(gw_wave_write_traces(&batch->wave, &pass->job, &traces, &batch->given));
    GW_TRY(compare(batch, pass, &traces, &cotangent));
    GW_TRY(write_part(batch, pass, traces, results->traces));
    if (goes_back)
        GW_TRY(gw_wave_sweep_back(batch, pass, &cotangent, share));
    return pass->keeps ? gw_wave_add_images(batch, pass) : GW_OK;
}

/* ---- A call ---- */

static gw_status run_groups(gw_wave_batch *batch, gw_wave_pass *pass) {
    const gw_wave_results *results = &pass->results;
    gw_job *job = &pass->job;
    if (pass->given)
        GW_TRY(check_finite(batch, pass));
    GW_TRY(gw_wave_begin_totals(batch, pass));
    for (int64_t first = 0; first < batch->values.extent.shots; first += batch->wave.group) {
        pass->group = group_from(batch, first);
        GW_TRY(run_group(batch, pass));
    }
    GW_TRY(gw_wave_write_totals(batch, pass));
    if (results->wavelet) {
        const gw_view sums = gw_view_dense(pass->wavelet, GW_FLOAT64, results->wavelet->ndim,
                                           results->wavelet->shape);
        GW_TRY(gw_job_copy(job, &sums, results->wavelet));
    }
    return gw_device_synchronize(job->device, &job->call);
}

static gw_status run(gw_wave_batch *batch, gw_wave_pass pass, const gw_wave_results *results,
                     double *sum, const gw_call *call) {
    GW_REQUIRE(batch);
    const gw_wave_simulation *wave = &batch->wave;
    GW_TRY(gw_options_read("results", results, &pass.results, sizeof pass.results));
    pass.gradients[GW_WAVE_VELOCITY] = pass.results.velocity;
    pass.gradients[GW_WAVE_DENSITY] = pass.results.density;
    pass.gradients[GW_WAVE_LOSS] = pass.results.loss;
    GW_TRY(check_call(batch, &pass));
    pass.keeps = pass.given ? pass.results.velocity || pass.results.density || pass.results.loss
                            : wave->for_gradients && wave->group >= batch->values.extent.shots;
    GW_TRY(gw_job_begin(&pass.reporter, wave->context, wave->device, call));
    pass.job = pass.reporter;
    pass.job.call.progress = NULL;
    if (pass.results.wavelet)
        pass.wavelet = calloc(gw_view_count(pass.results.wavelet) + 1, sizeof *pass.wavelet);
    const gw_status status =
        pass.results.wavelet && !pass.wavelet
            ? GW_FAIL(GW_ERROR_MEMORY, "out of memory for the wavelet's gradient")
            : run_groups(batch, &pass);
    free(pass.wavelet);
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        free(pass.reduced[i]);
    batch->held &= status == GW_OK;
    if (status == GW_OK && sum)
        *sum = pass.sum;
    return gw_job_end(&pass.reporter, status);
}

gw_status gw_wave_forward(gw_wave_batch *batch, const gw_wave_results *results,
                          const gw_call *call) {
    return run(batch, (gw_wave_pass){0}, results, NULL, call);
}

gw_status gw_wave_backward(gw_wave_batch *batch, const gw_view *cotangent,
                           const gw_wave_results *results, double *sum, const gw_call *call) {
    GW_REQUIRE(cotangent);
    return run(batch, (gw_wave_pass){.given = cotangent}, results, sum, call);
}

gw_status gw_wave_gradient(gw_wave_batch *batch, const gw_view *observed,
                           const gw_wave_results *results, double *misfit, const gw_call *call) {
    GW_REQUIRE(observed);
    return run(batch, (gw_wave_pass){.given = observed, .subtracts = true}, results, misfit, call);
}
