/* Sums over the shots of a call, in float64 and in their order. They are formed on the device in
 * the model's shape. The gradient of an array that was broadcast is then reduced on the host.
 *
 * With one group, the illumination and then the velocity's gradient are formed in the place of the
 * forward fields, which are spent by then. That leaves room for more checkpoints. */
#include "wave/batch.h"

#include <stdlib.h>

static gw_buffer *illumination_of(gw_wave_batch *batch) {
    return gw_wave_one_group(batch) ? &batch->wave.arrays[GW_WAVE_STATE] : &batch->illumination;
}

static gw_buffer *gradient_of(gw_wave_batch *batch, gw_wave_property property) {
    return gw_wave_one_group(batch) && property == GW_WAVE_VELOCITY
               ? &batch->wave.arrays[GW_WAVE_STATE]
               : &batch->gradient[property];
}

/* Whether the gradients' sums go on from group to group. */
static bool carries_gradients(const gw_wave_batch *batch) {
    return !batch->wave.own_models && !gw_wave_one_group(batch);
}

static gw_status clear_sums(gw_wave_batch *batch, gw_job *job, gw_buffer *sums, int64_t models) {
    GW_TRY(gw_buffer_reserve(job, sums, models * gw_wave_nodes(&batch->wave.grid), sizeof(double)));
    return batch->wave.backend->zero(job, sums->data, sums->bytes);
}

static gw_view view_of_sums(const gw_job *job, const gw_buffer *sums, const gw_view *like) {
    gw_view dense = gw_view_dense(sums->data, GW_FLOAT64, like->ndim, like->shape);
    dense.device = job->device;
    return dense;
}

static gw_status write_sums(gw_job *job, const gw_buffer *sums, const gw_view *result) {
    const gw_view dense = view_of_sums(job, sums, result);
    return gw_job_copy(job, &dense, result);
}

gw_status gw_wave_begin_totals(gw_wave_batch *batch, gw_wave_pass *pass) {
    const gw_wave_simulation *wave = &batch->wave;
    if (pass->results.illumination && !gw_wave_one_group(batch))
        GW_TRY(clear_sums(batch, &pass->job, &batch->illumination, 1));
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++) {
        const gw_view *result = pass->gradients[i], *whole = &wave->model.whole[i];
        if (!result)
            continue;
        if (carries_gradients(batch))
            GW_TRY(clear_sums(batch, &pass->job, &batch->gradient[i], 1));
        if (result->ndim == whole->ndim && gw_view_count(result) == gw_view_count(whole))
            continue;
        pass->reduced[i] = calloc(gw_view_count(result) + 1, sizeof(double));
        if (!pass->reduced[i])
            return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the gradient in %s",
                           gw_wave_property_name(wave, i));
    }
    return GW_OK;
}

gw_status gw_wave_add_energies(gw_wave_batch *batch, gw_wave_pass *pass) {
    gw_buffer *sums = illumination_of(batch);
    if (gw_wave_one_group(batch))
        GW_TRY(clear_sums(batch, &pass->job, sums, 1));
    const gw_wave_totals energies = {.sums = {sums->data}};
    GW_TRY(batch->wave.backend->add_up(&pass->job, &batch->wave.grid, &energies));
    return gw_wave_one_group(batch) ? write_sums(&pass->job, sums, pass->results.illumination)
                                    : GW_OK;
}

/* Adds dense values to a view whose strides may be 0. */
static void add_into(const double *values, const gw_view *sums) {
    const int last = sums->ndim - 1;
    const int64_t width = sums->shape[last], rows = gw_view_count(sums) / width;
    for (int64_t row = 0; row < rows; row++) {
        char *start = sums->data;
        int64_t rest = row;
        for (int axis = last - 1; axis >= 0; rest /= sums->shape[axis--])
            start += rest % sums->shape[axis] * sums->strides[axis];
        for (int64_t x = 0; x < width; x++)
            *(double *)(start + x * sums->strides[last]) += values[row * width + x];
    }
}

/* Takes one gradient off the device: the group's part if the shots have their own models. */
static gw_status deliver(gw_wave_batch *batch, gw_wave_pass *pass, gw_wave_property property) {
    const gw_view *result = pass->gradients[property], *whole = &batch->wave.model.whole[property];
    gw_view part = *result;
    if (pass->reduced[property]) {
        const gw_view reduced =
            gw_view_dense(pass->reduced[property], GW_FLOAT64, result->ndim, result->shape);
        GW_TRY(gw_view_broadcast("a gradient", &reduced, whole->ndim, whole->shape, &part));
    }
    if (batch->wave.own_models)
        part = gw_wave_part(batch, &part, pass->group);
    if (!pass->reduced[property])
        return write_sums(&pass->job, gradient_of(batch, property), &part);
    const gw_view sums = view_of_sums(&pass->job, gradient_of(batch, property), &part);
    double *values;
    GW_TRY(gw_view_read_doubles(pass->job.context, "a gradient", &sums, &pass->job.call, &values));
    add_into(values, &part);
    free(values);
    return GW_OK;
}

gw_status gw_wave_add_images(gw_wave_batch *batch, gw_wave_pass *pass) {
    const gw_wave_simulation *wave = &batch->wave;
    gw_wave_totals totals = {.apart = wave->own_models ? gw_wave_nodes(&wave->grid) : 0,
                             .scale = gw_wave_scale(wave),
                             .every = (double)batch->options.every};
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++) {
        gw_buffer *sums = gradient_of(batch, i);
        if (pass->gradients[i] && !carries_gradients(batch))
            GW_TRY(clear_sums(batch, &pass->job, sums, wave->own_models ? wave->group : 1));
        totals.sums[i] = pass->gradients[i] ? sums->data : NULL;
    }
    GW_TRY(wave->backend->add_up(&pass->job, &wave->grid, &totals));
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES && wave->own_models; i++)
        if (pass->gradients[i])
            GW_TRY(deliver(batch, pass, i));
    return GW_OK;
}

gw_status gw_wave_write_totals(gw_wave_batch *batch, gw_wave_pass *pass) {
    if (pass->results.illumination && !gw_wave_one_group(batch))
        GW_TRY(write_sums(&pass->job, &batch->illumination, pass->results.illumination));
    for (gw_wave_property i = 0; i < GW_WAVE_PROPERTIES; i++) {
        const gw_view *result = pass->gradients[i];
        if (result && !batch->wave.own_models)
            GW_TRY(deliver(batch, pass, i));
        if (!result || !pass->reduced[i])
            continue;
        const gw_view reduced =
            gw_view_dense(pass->reduced[i], GW_FLOAT64, result->ndim, result->shape);
        GW_TRY(gw_job_copy(&pass->job, &reduced, result));
    }
    return GW_OK;
}
