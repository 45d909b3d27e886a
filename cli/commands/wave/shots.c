/* The shots of gridwave wave and gridwave gradient: taking some, naming their files, and telling of
 * them. */
#include "commands/wave/wave.h"

#include <string.h>

void cli_wave_take_shots(const cli_wave_setup *setup, int64_t first, int64_t count,
                         cli_wave_shots *shots) {
    const int alone = count == CLI_WAVE_ALONE;
    const int64_t each = setup->separate ? 1 : setup->sources.shape[0],
                  ndim = setup->sources.shape[1];
    const int64_t shape[] = {count, each, ndim};
    shots->sources = gw_view_dense((double *)setup->sources.data + first * each * ndim, GW_FLOAT64,
                                   3 - alone, shape + alone);
    shots->shot = (gw_wave_shot){.size = sizeof shots->shot,
                                 .sources = &shots->sources,
                                 .wavelet = &setup->wavelet,
                                 .receivers = &setup->receivers,
                                 .source_transducers =
                                     setup->emitters ? setup->emitters + first * each : NULL,
                                 .receiver_transducers = setup->listeners};
    if (!setup->delays.data)
        return;
    shots->delays = gw_view_dense((double *)setup->delays.data + first * each, GW_FLOAT64,
                                  2 - alone, shape + alone);
    shots->shot.delays = &shots->delays;
}

static void release_batch(void *batch) {
    gw_wave_batch_destroy(batch);
}

gw_status cli_wave_open_batch(cli_run *run, const cli_wave_setup *setup, int64_t first,
                              int64_t count, const gw_wave_gradient_options *gradient,
                              gw_wave_batch **batch) {
    cli_wave_shots shots;
    cli_wave_take_shots(setup, first, count, &shots);
    const gw_status status = gw_wave_batch_create(run->context, &setup->velocity, &shots.shot,
                                                  &setup->options, gradient, NULL, batch);
    if (status != GW_OK && first > 0)
        return GW_FAIL(status, "counting from shot %lld: %s", (long long)first, gw_last_error());
    GW_TRY(status);
    return cli_own(run, *batch, release_batch);
}

cli_wave_path cli_wave_name(const char *like, int64_t shot, const char *tag,
                            const char *extension) {
    const char *name = like + gw_folder_length(like);
    const char *dot = strrchr(name, '.') ? strrchr(name, '.') : name + strlen(name);
    if (strcmp(dot, ".gz") == 0 && strchr(name, '.') < dot)
        while (*--dot != '.')
            ;
    char number[24] = "";
    if (shot >= 0)
        (void)snprintf(number, sizeof number, "-%04lld", (long long)shot);
    cli_wave_path made;
    (void)snprintf(made.text, sizeof made.text, "%.*s%s%s%s", (int)(dot - like), like, number, tag,
                   extension ? extension : dot);
    return made;
}

void cli_wave_report(cli_run *run, const gw_wave_simulation *wave) {
    const gw_wave_info info = cli_wave_info(wave);
    const gw_view grid = gw_view_dense(NULL, info.dtype, info.ndim, info.grid);
    const gw_view model = gw_view_dense(NULL, info.dtype, info.ndim, info.shape);
    const char *device = info.device.kind == GW_DEVICE_CUDA ? "cuda" : "cpu";
    cli_note(run, "grid %s (%s with its layers), order %d, %.6g to %.6g m/s",
             cli_shape_text(&model).text, cli_shape_text(&grid).text, info.order, info.min_velocity,
             info.max_velocity);
    cli_note(run, "step %.6g s (limit %.6g s), %lld steps for %lld samples", info.step,
             info.step_limit, (long long)info.steps, (long long)info.samples);
    cli_note(run, "%.1f cells per wavelength at %.4g Hz", info.cells_per_wavelength,
             info.highest_frequency);
    cli_note(run, "memory %.1f MiB%s, %s on %s", (double)info.memory_bytes / (1 << 20),
             run->team ? " for each rank" : "", gw_dtype_name(info.dtype), device);
    cli_json_text(run, "device", device);
    cli_json_integers(run, "grid", info.grid, info.ndim);
    cli_json_number(run, "step", info.step);
    cli_json_number(run, "step_limit", info.step_limit);
    cli_json_integer(run, "steps", info.steps);
    cli_json_number(run, "cells_per_wavelength", info.cells_per_wavelength);
    cli_json_integer(run, "memory_bytes", (int64_t)info.memory_bytes);
    cli_json_open(run, "warnings", '[');
    const char *text;
    for (int i = 0; (text = gw_wave_warning(wave, i)); i++) {
        cli_warn(run, "%s%s", text, strstr(text, "km/s") ? ", as --velocity-unit km/s does" : "");
        cli_json_text(run, NULL, text);
    }
    cli_json_close(run, ']');
}
