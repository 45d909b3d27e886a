/* Checking the arrays of a shot or a batch, and reading them to the host. */
#include "wave/simulation.h"

#include <stdlib.h>

enum {
    WAVELET_CONTINUED = 32 /* samples */
};

static const double BAND_EDGE = 0.05; /* of the peak amplitude */

/* ---- Shapes ---- */

static gw_status count_positions(const char *name, const gw_view *view, int ndim, int64_t *count) {
    const bool none = view->ndim == 1 || view->ndim == 2 ? view->shape[0] == 0 : false;
    if (!none && ((view->ndim != 2 && view->ndim != 3) || view->shape[view->ndim - 1] != ndim))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has shape %s; use (n, %d): a row %s for each; or (shots, n, %d)", name,
                       gw_shape_text(view->ndim, view->shape).text, ndim,
                       ndim == 2 ? "(z, x)" : "(z, y, x)", ndim);
    *count = view->shape[view->ndim == 3];
    return GW_OK;
}

static gw_status count_receivers(const gw_view *view, int ndim, gw_wave_extent *extent) {
    GW_TRY(gw_view_check("receivers", view));
    GW_TRY(count_positions("receivers", view, ndim, &extent->receivers));
    extent->own_receivers = view->ndim == 3 && view->shape[0] != 1;
    if (view->ndim == 3 && !extent->batched)
        return GW_FAIL(GW_ERROR_VALUE,
                       "receivers has shape %s, but sources has no axis of shots; use (n, %d)",
                       gw_shape_text(view->ndim, view->shape).text, ndim);
    if (extent->own_receivers && view->shape[0] != extent->shots)
        return GW_FAIL(GW_ERROR_VALUE, "receivers has shape %s; use (m, %d) or (%lld, m, %d)",
                       gw_shape_text(view->ndim, view->shape).text, ndim, (long long)extent->shots,
                       ndim);
    return GW_OK;
}

static gw_status count_samples(const gw_view *wavelet, gw_wave_extent *extent) {
    GW_TRY(gw_view_check("wavelet", wavelet));
    const int ndim = wavelet->ndim;
    const long long sources = extent->sources, shots = extent->shots;
    extent->wavelets = ndim > 1 ? wavelet->shape[ndim - 2] : 1;
    extent->own_wavelets = ndim == 3 && wavelet->shape[0] != 1;
    if (!extent->batched && ndim != 1 && (ndim != 2 || extent->wavelets != sources))
        return GW_FAIL(GW_ERROR_VALUE,
                       "wavelet has shape %s; use (samples,), or (%lld, samples) for one to each "
                       "source",
                       gw_shape_text(ndim, wavelet->shape).text, sources);
    if (ndim < 1 || ndim > 3 || (extent->wavelets != 1 && extent->wavelets != sources) ||
        (extent->own_wavelets && wavelet->shape[0] != shots))
        return GW_FAIL(
            GW_ERROR_VALUE,
            "wavelet has shape %s; use one that broadcasts to (%lld, %lld, samples), for "
            "shots and their sources",
            gw_shape_text(ndim, wavelet->shape).text, shots, sources);
    extent->samples = wavelet->shape[ndim - 1];
    return GW_OK;
}

static gw_status count_steps(const gw_wave_simulation *wave, gw_wave_extent *extent) {
    const int64_t intervals = gw_max(extent->samples - 1, 0);
    if (intervals > GW_WAVE_MAX_STEPS / wave->ratio)
        return GW_FAIL(GW_ERROR_VALUE,
                       "wavelet has %lld samples, or %.3g steps of %g s; a run may take %d",
                       (long long)extent->samples, (double)intervals * (double)wave->ratio,
                       wave->step, GW_WAVE_MAX_STEPS);
    const int64_t steps = intervals * wave->ratio;
    if (wave->correct && extent->receivers > 0 && extent->samples > 0) {
        /* The warp smears an instant over about the cube root of its step number. The root is
         * taken in integers, because checkpoints must agree on it everywhere. */
        int64_t four_roots = 0;
        while (four_roots * four_roots * four_roots < 64 * steps)
            four_roots++;
        extent->margin = 8 + four_roots;
    }
    extent->steps = steps + 2 * extent->margin;
    extent->records = wave->correct ? extent->steps + 1 : intervals + 1;
    return GW_OK;
}

static gw_status check_snapshots(const gw_wave_simulation *wave, const gw_wave_shot *shot,
                                 const gw_wave_extent *extent) {
    if (!shot->snapshots && shot->snapshot_every == 0)
        return GW_OK;
    if (shot->snapshot_every < 1)
        return GW_FAIL(GW_ERROR_VALUE, "snapshot_every is %lld; use 1 or more samples",
                       (long long)shot->snapshot_every);
    const int64_t samples = extent->samples;
    int64_t shape[5] = {extent->shots, samples ? (samples - 1) / shot->snapshot_every + 1 : 0};
    gw_wave_shape(wave->grid.ndim, wave->grid.model, shape + 2);
    return gw_view_check_output("snapshots", shot->snapshots, wave->grid.ndim + 1 + extent->batched,
                                shape + !extent->batched);
}

static gw_status spread_delays(const gw_view *delays, const gw_wave_extent *extent, gw_view *all) {
    const int64_t shape[] = {extent->shots, extent->sources};
    GW_TRY(gw_view_check("delays", delays));
    return gw_view_broadcast("delays", delays, 1 + extent->batched, shape + !extent->batched, all);
}

/* Counts the terms of `count` places in a shot, and adds to `parts` if they are transducers. */
static double count_terms(const gw_wave_simulation *wave, const gw_wave_transducer *transducers,
                          int64_t shots, int64_t count, double *parts) {
    double most = transducers ? 0 : (double)count * pow(GW_WAVE_TAPS, wave->grid.ndim);
    for (int64_t shot = 0; transducers && shot < shots; shot++) {
        double terms = 0, own_parts = 0;
        for (int64_t i = 0; i < count; i++)
            gw_wave_size_transducer(wave, &transducers[shot * count + i], &terms, &own_parts);
        most = fmax(most, terms);
        *parts = fmax(*parts, own_parts);
    }
    return most;
}

static void size_points(const gw_wave_simulation *wave, const gw_wave_shot *shot,
                        gw_wave_extent *extent) {
    double source_parts = 0; /* which a gradient records */
    extent->emitters = shot->source_transducers && extent->sources > 0;
    extent->listeners = shot->receiver_transducers && extent->receivers > 0;
    extent->source_terms =
        count_terms(wave, shot->source_transducers, extent->shots, extent->sources, &source_parts);
    extent->receiver_terms =
        count_terms(wave, shot->receiver_transducers, extent->own_receivers ? extent->shots : 1,
                    extent->receivers, &extent->parts);
    extent->parts += wave->for_gradients ? source_parts : 0;
}

gw_status gw_wave_measure(const gw_wave_simulation *wave, const gw_wave_shot *shot,
                          gw_wave_extent *extent) {
    gw_view delays;
    *extent = (gw_wave_extent){.delayed = shot->delays};
    GW_TRY(gw_view_check("sources", shot->sources));
    GW_TRY(count_positions("sources", shot->sources, wave->grid.ndim, &extent->sources));
    extent->batched = shot->sources->ndim == 3;
    extent->shots = extent->batched ? shot->sources->shape[0] : 1;
    if (shot->receivers)
        GW_TRY(count_receivers(shot->receivers, wave->grid.ndim, extent));
    GW_TRY(count_samples(shot->wavelet, extent));
    GW_TRY(count_steps(wave, extent));
    if (shot->delays)
        GW_TRY(spread_delays(shot->delays, extent, &delays));
    size_points(wave, shot, extent);
    GW_TRY(gw_wave_check_window(wave, extent));
    return check_snapshots(wave, shot, extent);
}

/* ---- Values ---- */

static gw_status read_array(const gw_job *job, const char *name, const gw_view *view, double **into,
                            gw_wave_values *values) {
    GW_TRY(gw_view_read_doubles(job->context, name, view, &job->call, into));
    const int64_t count = gw_view_count(view);
    values->hash += gw_wave_hash_word(values->hashed++, count);
    for (int64_t i = 0; i < count; i++)
        values->hash += gw_wave_hash_number(values->hashed++, (*into)[i] + 0.0);
    return GW_OK;
}

/* Only the members that its kind has are read. */
static gw_wave_transducer copy_transducer(const gw_wave_transducer *given, int ndim,
                                          gw_wave_values *values) {
    gw_wave_transducer copy = {.kind = given->kind};
    const bool round = copy.kind == GW_WAVE_BOWL || copy.kind == GW_WAVE_DISC;
    copy.diameter = round ? given->diameter : 0;
    values->hash += gw_wave_hash_word(values->hashed++, copy.kind);
    values->hash += gw_wave_hash_number(values->hashed++, copy.diameter);
    for (int axis = 0; axis < ndim; axis++) {
        copy.towards[axis] = round ? given->towards[axis] + 0.0 : 0;
        values->hash += gw_wave_hash_number(values->hashed++, copy.towards[axis]);
        for (int side = 0; side < 2 && copy.kind == GW_WAVE_RECTANGLE; side++) {
            copy.sides[side][axis] = given->sides[side][axis] + 0.0;
            values->hash += gw_wave_hash_number(values->hashed++, copy.sides[side][axis]);
        }
    }
    return copy;
}

static gw_status read_transducers(const gw_wave_simulation *wave, const gw_wave_transducer *given,
                                  gw_wave_places *places, gw_wave_values *values) {
    const int64_t count = places->count * (places->own ? values->extent.shots : 1);
    places->transducers = calloc(count + 1, sizeof *places->transducers);
    if (!places->transducers)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld transducers", (long long)count);
    for (int64_t i = 0; i < count; i++)
        places->transducers[i] = copy_transducer(&given[i], wave->grid.ndim, values);
    return GW_OK;
}

static gw_status check_wavelets(const double *wavelet, const gw_wave_extent *extent) {
    const int64_t each = extent->wavelets * extent->samples;
    for (int64_t i = 0; i < each * (extent->own_wavelets ? extent->shots : 1); i++) {
        if (isfinite(wavelet[i]))
            continue;
        const long long sample = i % extent->samples, source = i % each / extent->samples;
        if (extent->own_wavelets)
            return GW_FAIL(GW_ERROR_VALUE,
                           "wavelet is %g at sample %lld of source %lld of shot %lld; use finite "
                           "values",
                           wavelet[i], sample, source, (long long)(i / each));
        return GW_FAIL(GW_ERROR_VALUE,
                       "wavelet is %g at sample %lld of source %lld; use finite values", wavelet[i],
                       sample, source);
    }
    return GW_OK;
}

static gw_status read_delays(const gw_wave_simulation *wave, const gw_job *job,
                             const gw_view *given, gw_wave_values *values) {
    const gw_wave_extent *extent = &values->extent;
    gw_view all;
    GW_TRY(spread_delays(given, extent, &all));
    GW_TRY(read_array(job, "delays", &all, &values->delays, values));
    for (int64_t i = 0; i < extent->shots * extent->sources; i++) {
        const int64_t index[] = {i / extent->sources, i % extent->sources};
        if (!(values->delays[i] >= 0 && isfinite(values->delays[i])))
            return GW_FAIL(GW_ERROR_VALUE, "delays is %g at index %s; use 0 or more seconds",
                           values->delays[i],
                           gw_shape_text(all.ndim, index + !extent->batched).text);
        values->delays[i] /= wave->dt;
    }
    return GW_OK;
}

gw_signals gw_wave_wavelets(const gw_wave_extent *extent, double *data, int64_t count) {
    return (gw_signals){data,
                        GW_FLOAT64,
                        count,
                        extent->samples,
                        extent->samples,
                        1,
                        WAVELET_CONTINUED,
                        WAVELET_CONTINUED,
                        NULL,
                        extent->emitters};
}

/* Each shot's layers are tuned to its own wavelets, as they would be if it ran alone. */
static gw_status find_bands(const gw_wave_simulation *wave, gw_job *job, gw_wave_values *values) {
    const gw_wave_extent *extent = &values->extent;
    const int64_t count = extent->own_wavelets ? extent->shots : 1;
    const int64_t each = extent->wavelets * extent->samples;
    values->band = calloc(count + 1, sizeof *values->band);
    if (!values->band)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld shots", (long long)count);
    for (int64_t shot = 0; shot < count; shot++) {
        double *own = values->wavelet + shot * each;
        gw_wave_band *band = &values->band[shot];
        if (shot > 0 && memcmp(own, own - each, each * sizeof *own) == 0) {
            *band = band[-1];
            continue;
        }
        const gw_signals given = gw_wave_wavelets(extent, own, extent->wavelets);
        GW_TRY(gw_signals_band(job, &given, BAND_EDGE, &band->peak, &band->highest));
        band->peak /= wave->dt;
        band->highest /= wave->dt;
    }
    return GW_OK;
}

gw_status gw_wave_read_values(const gw_wave_simulation *wave, gw_job *job, const gw_wave_shot *shot,
                              const gw_wave_extent *extent, gw_wave_values *values) {
    values->extent = *extent;
    values->sources =
        (gw_wave_places){.count = extent->sources, .own = true, .emit = extent->emitters};
    values->receivers = (gw_wave_places){.count = extent->receivers, .own = extent->own_receivers};
    values->snapshot_every = shot->snapshot_every;
    if (shot->snapshots)
        values->snapshots = *shot->snapshots;
    GW_TRY(read_array(job, "sources", shot->sources, &values->sources.positions, values));
    GW_TRY(read_array(job, "wavelet", shot->wavelet, &values->wavelet, values));
    if (extent->receivers > 0)
        GW_TRY(read_array(job, "receivers", shot->receivers, &values->receivers.positions, values));
    if (shot->delays)
        GW_TRY(read_delays(wave, job, shot->delays, values));
    if (extent->emitters)
        GW_TRY(read_transducers(wave, shot->source_transducers, &values->sources, values));
    if (extent->listeners)
        GW_TRY(read_transducers(wave, shot->receiver_transducers, &values->receivers, values));
    GW_TRY(gw_wave_check_places(wave, "sources", extent, &values->sources));
    GW_TRY(gw_wave_check_places(wave, "receivers", extent, &values->receivers));
    GW_TRY(check_wavelets(values->wavelet, extent));
    return find_bands(wave, job, values);
}

void gw_wave_release_values(gw_wave_values *values) {
    free(values->sources.positions);
    free(values->receivers.positions);
    free(values->sources.transducers);
    free(values->receivers.transducers);
    free(values->wavelet);
    free(values->delays);
    free(values->band);
}
