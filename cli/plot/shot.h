/* The picture of a wave's shot, or of a residual and a gradient in place of its gather and field.
 */
#ifndef GW_CLI_PLOT_SHOT_H
#define GW_CLI_PLOT_SHOT_H

#include "framework/command.h"
#include "gridwave/wave.h"

/* Any gather, beside the pressure over the model. A 3D model is cut through the first source. */
typedef struct cli_wave_plot {
    int64_t sample; /* at which to take the field */
    int64_t y;
    gw_view model, field, gather; /* float32, at the size they are drawn */
    bool is_map;
    gw_image picture;
} cli_wave_plot;

/* Checks that `path` can be written. */
gw_status cli_wave_plot_begin(cli_run *run, const gw_view *velocity, const double *source,
                              const gw_wave_options *options, const gw_wave_info *info,
                              const char *path, cli_wave_plot *plot);
gw_status cli_wave_plot_field(cli_run *run, cli_wave_plot *plot, const gw_view *field, bool is_map);
gw_status cli_wave_plot_write(cli_run *run, cli_wave_plot *plot, const gw_view *traces,
                              const char *path);

#endif
