/* Creating a simulation, giving it a shot, and describing it. */
#include "runtime/context.h"
#include "wave/simulation.h"

#include <stdlib.h>

/* Cells stepped in a second, and the least that a step takes on a GPU. */
static const double CORE_RATE = 1e9, GPU_RATE = 5e10, GPU_STEP_SECONDS = 4e-6;

gw_status gw_wave_begin(gw_job *job, const gw_wave_simulation *wave, const gw_call *call) {
    GW_REQUIRE(wave);
    GW_TRY(gw_job_begin(job, wave->context, wave->device, call));
    job->call.progress = NULL;
    return GW_OK;
}

double gw_wave_step_seconds(const gw_wave_grid *grid, gw_device_kind kind) {
    const double cells =
        (double)grid->shots * grid->size[GW_Z] * grid->size[GW_Y] * grid->size[GW_X];
    return kind == GW_DEVICE_CUDA ? GPU_STEP_SECONDS + cells / GPU_RATE : cells / CORE_RATE;
}

static gw_status settle_on(gw_wave_simulation *wave, gw_device device, gw_wave_fitter *fit,
                           void *data) {
    gw_job job;
    wave->device = device;
    wave->backend = GW_BACKEND(device, gw_wave);
    gw_wave_lay_out(wave);
    GW_TRY(gw_wave_begin(&job, wave, NULL));
    wave->on_chip = !wave->team && !wave->dense && !wave->grid.relaxation.count &&
                    wave->backend->shots_on_chip(&job, &wave->grid, false, 1);
    return gw_job_end(&job, fit(wave, &job, data));
}

gw_status gw_wave_choose_device(gw_wave_simulation *wave, const gw_view *velocity,
                                const gw_wave_extent *extent, gw_wave_fitter *fit, void *data) {
    gw_wave_grid all = wave->grid;
    all.shots = (int)gw_min(extent->shots, INT32_MAX);
    const double steps = (double)extent->steps * (wave->for_gradients ? 3 : 1);
    const gw_cost cost = {steps * gw_wave_step_seconds(&all, GW_DEVICE_CPU),
                          steps * gw_wave_step_seconds(&all, GW_DEVICE_CUDA),
                          (double)gw_view_count(velocity) * (double)gw_dtype_size(velocity->dtype),
                          0};
    const gw_status status =
        settle_on(wave, gw_device_choose(wave->context, velocity, cost), fit, data);
    if (status != GW_ERROR_MEMORY || velocity->device.kind != GW_DEVICE_CPU ||
        gw_context_device(wave->context).kind != GW_DEVICE_AUTO)
        return status;
    return settle_on(wave, velocity->device, fit, data);
}

gw_status gw_wave_set_up(gw_wave_simulation *wave, const gw_view *velocity,
                         const gw_wave_shot *shot, const gw_wave_options *options,
                         const gw_call *call, gw_wave_extent *extent) {
    GW_TRY(gw_view_check("sources", shot->sources));
    GW_TRY(gw_wave_take_model(wave, velocity, shot->sources, options));
    const gw_view *whole = &wave->model.whole[GW_WAVE_VELOCITY];
    const gw_view model = wave->own_models ? gw_wave_view_at(whole, 0, 0) : *whole;
    GW_TRY(gw_wave_configure(wave, &model, options));
    GW_TRY(gw_wave_survey_model(wave, call));
    GW_TRY(gw_wave_choose_step(wave, options->step));
    return gw_wave_measure(wave, shot, extent);
}

static gw_status fit_one_shot(gw_wave_simulation *wave, const gw_job *job, void *data) {
    const gw_wave_extent *extent = data;
    if (extent->batched)
        return GW_FAIL(GW_ERROR_VALUE,
                       "sources has an axis of %lld shots, but a simulation runs one at a time; "
                       "use (n, %d), or fire the batch in one call",
                       (long long)extent->shots, wave->grid.ndim);
    return gw_wave_check_memory(wave, job, extent);
}

/* A failure changes nothing. The first shot is checked before the model is filled in, and loaded
 * after it, since transducers need that. */
static gw_status load_one_shot(gw_wave_simulation *wave, gw_job *job, const gw_wave_shot *shot,
                               const gw_wave_extent *extent) {
    gw_wave_values values = {0};
    gw_wave_loaded loaded = {0};
    gw_status status = gw_wave_read_values(wave, job, shot, extent, &values);
    if (status == GW_OK && !wave->arrays[GW_WAVE_MODEL].data)
        status = gw_wave_set_model(wave, job, 0, 1);
    if (status == GW_OK)
        status = gw_wave_load(wave, job, &values, (gw_wave_group){0, 1}, &loaded);
    gw_wave_release_values(&values);
    gw_wave_unload(status == GW_OK ? &wave->shot : &loaded);
    if (status != GW_OK)
        return status;
    wave->shot = loaded;
    gw_wave_rewind(wave, 1);
    return GW_OK;
}

static gw_status create(gw_wave_simulation *wave, const gw_view *velocity, const gw_wave_shot *shot,
                        const gw_wave_options *options, const gw_call *call) {
    gw_wave_extent extent;
    gw_job job;
    GW_TRY(gw_team_read(options->team, &wave->team_copy));
    wave->team = wave->team_copy.ranks ? &wave->team_copy : NULL;
    GW_TRY(gw_wave_set_up(wave, velocity, shot, options, call, &extent));
    GW_TRY(gw_wave_choose_device(wave, velocity, &extent, fit_one_shot, &extent));
    GW_TRY(gw_wave_begin(&job, wave, call));
    gw_status status = load_one_shot(wave, &job, shot, &extent);
    if (status == GW_OK)
        status = gw_wave_allocate_state(wave, &job);
    return gw_job_end(&job, status);
}

gw_status gw_wave_create(gw_context *context, const gw_view *velocity, const gw_wave_shot *shot,
                         const gw_wave_options *options, const gw_call *call,
                         gw_wave_simulation **wave) {
    gw_wave_options all_options;
    gw_wave_shot all_shot;
    GW_REQUIRE(wave);
    *wave = NULL;
    GW_REQUIRE(context);
    GW_TRY(gw_view_check("velocity", velocity));
    GW_TRY(gw_options_read("options", options, &all_options, sizeof all_options));
    GW_TRY(gw_options_read("shot", shot, &all_shot, sizeof all_shot));
    gw_wave_simulation *made = calloc(1, sizeof *made);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a simulation");
    made->context = context;
    const gw_status status = create(made, velocity, &all_shot, &all_options, call);
    if (status == GW_OK)
        *wave = made;
    else
        gw_wave_destroy(made);
    return status;
}

void gw_wave_destroy(gw_wave_simulation *wave) {
    if (!wave)
        return;
    gw_wave_unload(&wave->shot);
    gw_wave_release(wave);
    free(wave);
}

gw_status gw_wave_start(gw_wave_simulation *wave, const gw_wave_shot *shot, const gw_call *call) {
    gw_wave_shot all_shot;
    gw_wave_extent extent;
    gw_job job;
    GW_REQUIRE(wave);
    GW_TRY(gw_options_read("shot", shot, &all_shot, sizeof all_shot));
    GW_TRY(gw_wave_measure(wave, &all_shot, &extent));
    GW_TRY(gw_wave_begin(&job, wave, call));
    const gw_status status = fit_one_shot(wave, &job, &extent);
    return gw_job_end(&job,
                      status == GW_OK ? load_one_shot(wave, &job, &all_shot, &extent) : status);
}

gw_status gw_wave_describe(const gw_wave_simulation *wave, gw_wave_info *info) {
    GW_REQUIRE(wave);
    GW_REQUIRE(info);
    if (info->size < offsetof(gw_wave_info, memory_bytes) + sizeof info->memory_bytes)
        return GW_FAIL(GW_ERROR_VALUE, "info.size is %zu; set it to the struct's sizeof",
                       info->size);
    const gw_wave_extent *extent = &wave->shot.extent;
    gw_wave_info all = {.size = info->size,
                        .device = wave->device,
                        .dtype = wave->grid.dtype,
                        .ndim = wave->grid.ndim,
                        .order = wave->order,
                        .step = wave->step,
                        .step_limit = wave->step_limit,
                        .steps = extent->steps,
                        .steps_done = wave->steps_done,
                        .samples = extent->samples,
                        .samples_done = wave->samples_done,
                        .receivers = extent->receivers,
                        .min_velocity = wave->survey.least,
                        .max_velocity = wave->survey.most,
                        .peak_frequency = wave->shot.peak_frequency,
                        .highest_frequency = wave->shot.highest_frequency,
                        .cells_per_wavelength = gw_wave_cells_per_wavelength(wave),
                        .memory_bytes = (size_t)(gw_wave_memory(wave, extent) + wave->batch_bytes),
                        .shots = extent->shots,
                        .shots_at_once = wave->group,
                        .sweeps = gw_max(wave->sweeps, 1)};
    gw_wave_shape(all.ndim, wave->grid.model, all.shape);
    gw_wave_shape(all.ndim, wave->grid.size, all.grid);
    memcpy(info, &all, info->size < sizeof all ? info->size : sizeof all);
    return GW_OK;
}
