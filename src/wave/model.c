/* The arrays of a model: their shapes, their values, and the grid's arrays that come of them. */
#include "wave/simulation.h"

const char *gw_wave_property_name(const gw_wave_simulation *wave, gw_wave_property property) {
    return property == GW_WAVE_VELOCITY  ? "velocity"
           : property == GW_WAVE_DENSITY ? "density"
           : wave->loss.attenuates       ? "attenuation"
                                         : "q";
}

/* ---- Shapes ---- */

/* Whether an array has an axis of shots, as well as one for each of a position's numbers. */
static bool differs_by_shot(const gw_view *array, const gw_view *sources) {
    return sources->ndim == 3 && array->ndim > 2 && array->ndim == sources->shape[2] + 1;
}

gw_status gw_wave_take_model(gw_wave_simulation *wave, const gw_view *velocity,
                             const gw_view *sources, const gw_wave_options *options) {
    const gw_view *given[] = {velocity, options->density,
                              options->q ? options->q : options->attenuation};
    gw_wave_model *model = &wave->model;
    if (options->q && options->attenuation)
        return GW_FAIL(GW_ERROR_VALUE, "q and attenuation are both given; they are two ways to "
                                       "state the loss, so give one");
    wave->loss.attenuates = options->attenuation;
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++) {
        model->has[i] = i == GW_WAVE_VELOCITY || given[i];
        if (!model->has[i])
            continue;
        GW_TRY(gw_view_check(gw_wave_property_name(wave, i), given[i]));
        model->given[i] = *given[i];
        wave->own_models |= differs_by_shot(given[i], sources) &&
                            (i == GW_WAVE_VELOCITY || velocity->ndim == sources->shape[2]);
    }
    if (differs_by_shot(velocity, sources) && velocity->shape[0] != sources->shape[0])
        return GW_FAIL(GW_ERROR_VALUE,
                       "velocity has shape %s, so %lld models for positions of %d numbers, but "
                       "sources has %lld shots",
                       gw_shape_text(velocity->ndim, velocity->shape).text,
                       (long long)velocity->shape[0], velocity->ndim - 1,
                       (long long)sources->shape[0]);
    const int added = wave->own_models && !differs_by_shot(velocity, sources);
    int64_t shape[GW_MAX_AXES + 1] = {sources->shape[0]};
    memcpy(shape + added, velocity->shape, velocity->ndim * sizeof *shape);
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        if (given[i])
            GW_TRY(gw_view_broadcast(gw_wave_property_name(wave, i), given[i],
                                     velocity->ndim + added, shape, &model->whole[i]));
    return GW_OK;
}

/* ---- Values ---- */

typedef struct rule {
    gw_wave_range allowed;
    const char *words;
} rule;

static rule rule_for(const gw_wave_simulation *wave, gw_wave_property property) {
    if (property == GW_WAVE_VELOCITY)
        return (rule){{DBL_TRUE_MIN, DBL_MAX}, "finite and positive"};
    if (property == GW_WAVE_DENSITY)
        return (rule){{GW_WAVE_LEAST_DENSITY, GW_WAVE_MOST_DENSITY},
                      "positive, from 0.001 to 1e9 kg/m^3"};
    return wave->loss.attenuates ? (rule){{0, DBL_MAX}, "finite, and 0 or more dB/cm"}
                                 : (rule){{DBL_TRUE_MIN, INFINITY}, "positive, or inf for no loss"};
}

static gw_status refuse_value(const gw_wave_simulation *wave, gw_job *job,
                              gw_wave_property property, int64_t index) {
    const gw_view *array = &wave->model.given[property];
    int64_t position[4] = {0};
    double value = NAN;
    gw_view cell = *array;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        position[axis] = index % array->shape[axis];
        index /= array->shape[axis];
        cell.data = (char *)cell.data + position[axis] * array->strides[axis];
    }
    cell.ndim = 0;
    const gw_view number = gw_view_dense(&value, GW_FLOAT64, 0, position);
    GW_TRY(gw_job_copy(job, &cell, &number));
    return GW_FAIL(GW_ERROR_VALUE, "%s is %g%s%s; it must be %s",
                   gw_wave_property_name(wave, property), value, array->ndim ? " at index " : "",
                   array->ndim ? gw_shape_text(array->ndim, position).text : "",
                   rule_for(wave, property).words);
}

static gw_status survey_own_planes(const gw_wave_simulation *wave, gw_job *job,
                                   const gw_view *values, gw_wave_range allowed,
                                   gw_wave_survey *survey) {
    int64_t range[2];
    gw_wave_model_planes(&wave->grid, 0, range);
    const gw_view own = gw_view_planes(values, range[0], range[1]);
    const gw_stack stack = gw_wave_stack(&own);
    const int64_t first_index = range[0] * stack.size[GW_Y] * stack.size[GW_X];
    GW_TRY(GW_BACKEND(job->device, gw_wave)->survey(job, &stack, first_index, allowed, survey));
    return gw_wave_merge_surveys(wave, survey);
}

/* 2D models go together, as one of 3D. */
static gw_status survey_whole(gw_job *job, const gw_view *values, gw_wave_range allowed,
                              gw_wave_survey *survey) {
    const int64_t parts = values->ndim == 4 ? values->shape[0] : values->shape[0] > 0;
    *survey = gw_wave_survey_empty();
    for (int64_t i = 0; i < parts; i++) {
        const gw_view model = values->ndim == 4 ? gw_wave_view_at(values, 0, i) : *values;
        const gw_stack stack = gw_wave_stack(&model);
        gw_wave_survey part;
        GW_TRY(GW_BACKEND(job->device, gw_wave)
                   ->survey(job, &stack, i * gw_view_count(&model), allowed, &part));
        gw_wave_survey_merge(survey, part);
    }
    return GW_OK;
}

/* Visits a value once, however far it is broadcast. */
static gw_status survey_property(const gw_wave_simulation *wave, gw_job *job,
                                 gw_wave_property property, gw_wave_survey *survey) {
    const gw_view *given = &wave->model.given[property];
    const gw_wave_range allowed = rule_for(wave, property).allowed;
    gw_view values = wave->model.whole[property];
    for (int axis = 0, own = given->ndim - values.ndim; axis < values.ndim; axis++, own++)
        values.shape[axis] = own < 0 ? 1 : given->shape[own];
    GW_TRY(wave->own_models || values.shape[0] < wave->grid.model[GW_Z]
               ? survey_whole(job, &values, allowed, survey)
               : survey_own_planes(wave, job, &values, allowed, survey));
    return survey->first_bad == INT64_MAX ? GW_OK
                                          : refuse_value(wave, job, property, survey->first_bad);
}

gw_status gw_wave_survey_model(gw_wave_simulation *wave, const gw_call *call) {
    gw_wave_survey *const surveys[] = {&wave->survey, &wave->density_survey, &wave->loss_survey};
    const gw_view *velocity = &wave->model.given[GW_WAVE_VELOCITY];
    /* A broadcast model may have far more cells than any memory, and the survey would visit each.
     */
    if (gw_view_count(velocity) > (int64_t)1 << 38)
        return GW_FAIL(GW_ERROR_MEMORY, "velocity has shape %s, which needs over 3 TiB of memory",
                       gw_shape_text(velocity->ndim, velocity->shape).text);
    for (int i = GW_WAVE_PROPERTIES - 1; i >= 0; i--) { /* which leaves the velocity's device */
        gw_job job;
        if (!wave->model.has[i])
            continue;
        wave->device = wave->model.given[i].device;
        GW_TRY(gw_wave_begin(&job, wave, call));
        GW_TRY(gw_job_end(&job, survey_property(wave, &job, i, surveys[i])));
    }
    wave->survey.least *= wave->velocity_unit;
    wave->survey.most *= wave->velocity_unit;
    wave->dense = wave->for_density || wave->density_survey.least < wave->density_survey.most;
    return GW_OK;
}

/* ---- The grid's arrays ---- */

static bool is_used(const gw_wave_grid *grid, gw_wave_property property) {
    return property == GW_WAVE_VELOCITY ||
           (property == GW_WAVE_DENSITY ? grid->density : grid->strength);
}

/* Stages `count` planes from `first`. A rank whose planes all lie in a layer reads the nearest. */
static gw_status stage(gw_job *job, const gw_view *whole, const int64_t range[2], gw_buffer *copy,
                       gw_view *staged) {
    const int64_t first = gw_min(range[0], whole->shape[0] - 1);
    const gw_view needed = gw_view_planes(whole, first, gw_max(range[1], 1));
    GW_TRY(gw_stage_input(job, &needed, copy, staged));
    *staged = gw_view_planes(staged, -first, whole->shape[0]);
    return GW_OK;
}

static gw_status fill(const gw_wave_simulation *wave, gw_job *job, int64_t first, int64_t count,
                      gw_buffer *copies) {
    gw_wave_grid grid = wave->grid;
    gw_view staged[GW_WAVE_PROPERTIES];
    int64_t range[] = {first, count};
    if (!wave->own_models)
        gw_wave_model_planes(&grid, wave->dense ? grid.reach : 0, range);
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        if (is_used(&grid, i))
            GW_TRY(stage(job, &wave->model.whole[i], range, &copies[i], &staged[i]));
    for (int64_t shot = first; shot < first + count; shot++) {
        gw_wave_filling filling = {.scale = gw_wave_scale(wave)};
        void **const arrays[] = {&grid.factor, &grid.density, &grid.strength};
        for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++) {
            if (!is_used(&grid, i))
                continue;
            const gw_view own = wave->own_models ? gw_wave_view_at(&staged[i], 0, shot) : staged[i];
            filling.property[i] = gw_wave_stack(&own);
            if (shot > first)
                *arrays[i] =
                    gw_wave_moved(*arrays[i], grid.apart[GW_WAVE_MODEL] * gw_wave_cell_bytes(wave));
        }
        GW_TRY(wave->backend->fill(job, &grid, &filling));
    }
    return gw_device_synchronize(job->device, &job->call);
}

/* A host model's copy on the GPU is gone before the fields are allocated. */
gw_status gw_wave_set_model(gw_wave_simulation *wave, gw_job *job, int64_t first, int64_t count) {
    gw_buffer copies[GW_WAVE_PROPERTIES] = {0};
    GW_TRY(gw_wave_zero(wave, job, GW_WAVE_MODEL));
    const gw_status status = fill(wave, job, first, count, copies);
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++)
        gw_buffer_release(&copies[i]);
    return status;
}
