/* Maps: their window, and the amplitude and phase of a steady tone.
 *
 * The solver sums each node's pressure times the tone's cosine and sine. The maps are the least
 * squares fit from those sums, which unlike a Fourier transform is exact in a window that is no
 * whole number of periods. */
#include "wave/simulation.h"

#include <stdlib.h>

static const double TIME_TOLERANCE = 1e-6; /* of a step or a sample */
static const unsigned ALL_MAPS = GW_WAVE_PEAK | GW_WAVE_RMS | GW_WAVE_TONE_MAPS;

gw_status gw_wave_map_parse(const char *name, gw_wave_map_kind *kind) {
    static const char *const names[] = {[GW_WAVE_PEAK] = "peak",
                                        [GW_WAVE_RMS] = "rms",
                                        [GW_WAVE_AMPLITUDE] = "amplitude",
                                        [GW_WAVE_PHASE] = "phase"};
    int index;
    GW_REQUIRE(kind);
    GW_TRY(gw_name_find("a map", name, names, GW_COUNT_OF(names), &index));
    *kind = (gw_wave_map_kind)index;
    return GW_OK;
}

gw_status gw_wave_configure_maps(gw_wave_simulation *wave, const gw_wave_options *options) {
    if (options->maps & ~ALL_MAPS)
        return GW_FAIL(GW_ERROR_VALUE, "maps is %u; use values of gw_wave_map_kind, or-ed together",
                       options->maps);
    if (options->maps & GW_WAVE_TONE_MAPS && !wave->frequency)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the maps of amplitude and phase need frequency: the tone's, in Hz");
    if (options->map_window && !options->maps)
        return GW_FAIL(GW_ERROR_VALUE, "map_window is given, but no maps; name some");
    wave->maps = options->maps;
    wave->windowed = options->map_window;
    for (int i = 0; i < 2 && wave->windowed; i++)
        wave->map_window[i] = options->map_window[i] + 0.0;
    return GW_OK;
}

/* The first and last multiples of `interval` in the window, whose times are multiplied by `warp`.
 */
static void find_window(const gw_wave_simulation *wave, const gw_wave_extent *extent,
                        double interval, double warp, int64_t range[2]) {
    const double record = (double)gw_max(extent->samples - 1, 0) * wave->dt;
    const double end = wave->windowed ? fmin(wave->map_window[1], record) : record;
    range[0] = (int64_t)ceil(wave->map_window[0] * warp / interval - TIME_TOLERANCE);
    range[1] = (int64_t)floor(end * warp / interval + TIME_TOLERANCE);
}

gw_status gw_wave_check_window(const gw_wave_simulation *wave, const gw_wave_extent *extent) {
    const double *window = wave->map_window;
    const double record = (double)gw_max(extent->samples - 1, 0) * wave->dt;
    int64_t samples[2];
    /* The end is often given as samples * dt. */
    if (wave->windowed && !(window[0] >= 0 && window[0] <= window[1] &&
                            window[1] <= record + wave->dt * (1 + TIME_TOLERANCE)))
        return GW_FAIL(GW_ERROR_VALUE,
                       "map_window is (%g, %g) s; use a start and then an end within the record, "
                       "which runs from 0 to %g s",
                       window[0], window[1], record);
    find_window(wave, extent, wave->dt, 1, samples);
    if (samples[0] > samples[1])
        return GW_FAIL(
            GW_ERROR_VALUE,
            "map_window is (%g, %g) s, which holds none of the samples %g s apart from 0 "
            "to %g s; widen it",
            window[0], window[1], wave->dt, record);
    const double length = (wave->windowed ? fmin(window[1], record) : record) - window[0];
    if (wave->maps & GW_WAVE_TONE_MAPS && length * wave->frequency < 0.5)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s lasts %g s; amplitude and phase need at least half a period of "
                       "frequency, %g s",
                       wave->windowed ? "map_window" : "the record", length, 0.5 / wave->frequency);
    return GW_OK;
}

/* The tone's angle after `step` steps, in the solver's field. */
static double angle_at(const gw_wave_simulation *wave, int64_t step) {
    const double half = M_PI * wave->frequency * wave->step;
    return 2 * (wave->correct ? asin(half) : half) * (double)step;
}

/* A corrected tone ends early in the solver, so its window does too. */
gw_status gw_wave_load_window(const gw_wave_simulation *wave, const gw_job *job,
                              gw_wave_loaded *shot) {
    gw_wave_points *points = &shot->points;
    find_window(wave, &shot->extent, wave->dt, 1, points->mapped);
    for (int i = 0; i < 2; i++)
        points->mapped[i] *= wave->ratio;
    if (!(wave->maps & GW_WAVE_TONE_MAPS) || points->tone) /* an earlier group's serves */
        return GW_OK;
    find_window(wave, &shot->extent, wave->step, gw_wave_warp_cosine(wave), points->toned);
    const int64_t steps = points->toned[1] - points->toned[0] + 1;
    double(*table)[2] = calloc(steps + 1, sizeof *table);
    if (!table)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a tone of %lld steps", (long long)steps);
    for (int64_t i = 0; i < steps; i++) {
        table[i][0] = cos(angle_at(wave, points->toned[0] + i));
        table[i][1] = sin(angle_at(wave, points->toned[0] + i));
    }
    const gw_status status =
        gw_buffer_fill(job, &shot->tone, table, steps * (int64_t)sizeof *table);
    free(table);
    points->tone = status == GW_OK ? shot->tone.data : NULL;
    return status;
}

/* Inverts the normal equations of the steps so far. Before there are two, the maps are 0. */
static gw_wave_tone_fit fit_so_far(const gw_wave_simulation *wave) {
    const int64_t *window = wave->shot.points.toned, last = gw_min(window[1], wave->steps_done);
    double cc = 0, cs = 0, ss = 0;
    for (int64_t step = window[0]; step <= last; step++) {
        const double c = cos(angle_at(wave, step)), s = sin(angle_at(wave, step));
        cc += c * c;
        cs += c * s;
        ss += s * s;
    }
    const double scale = last > window[0] ? gw_wave_warp_cosine(wave) / (cc * ss - cs * cs) : 0;
    return (gw_wave_tone_fit){.matrix = {{ss * scale, -cs * scale}, {cs * scale, -cc * scale}}};
}

gw_status gw_wave_make_map(const gw_wave_simulation *wave, gw_job *job, gw_wave_map_kind kind,
                           gw_view *map) {
    const gw_wave_grid *grid = &wave->grid;
    if (!(kind & GW_WAVE_TONE_MAPS)) {
        *map = gw_wave_map_view(wave, kind == GW_WAVE_PEAK ? grid->peak : grid->rms);
        return GW_OK;
    }
    const int64_t plane = (int64_t)grid->model[GW_Y] * grid->model[GW_X];
    gw_wave_tone_fit fit = fit_so_far(wave);
    int64_t planes[2];
    gw_wave_model_planes(grid, 0, planes);
    fit.gives_phase = kind == GW_WAVE_PHASE;
    fit.first = planes[0] * plane;
    fit.count = planes[1] * plane;
    *map = gw_wave_map_view(wave, grid->tone_map);
    return wave->backend->fit_tone(job, grid, &fit);
}
