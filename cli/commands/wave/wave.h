/* The parts of gridwave wave: setup.c reads the flags and files, wave.c runs the shots,
 * and watch.c watches over a long run. */
#ifndef GW_CLI_WAVE_H
#define GW_CLI_WAVE_H

#include "framework/command.h"
#include "gridwave/wave.h"

enum {
    CLI_WAVE_MOST_SAMPLES = 10000000 /* more than the library takes steps */
};

typedef struct cli_wave_setup {
    gw_image *file;   /* that holds the velocity */
    gw_view velocity; /* depth first */
    gw_wave_options options;
    int64_t absorb[2 * GW_MAX_SPATIAL_AXES];
    gw_view sources, receivers; /* dense float64 */
    gw_view wavelet;
    int64_t samples;
    bool separate; /* each source is a shot of its own */
} cli_wave_setup;

gw_status cli_wave_read_setup(cli_run *run, cli_wave_setup *setup);

/* Its last part, from wavelet.c. Sets `samples` too if --duration has not. */
gw_status cli_wave_read_wavelet(cli_run *run, cli_wave_setup *setup);

/* Progress over the whole command, and --checkpoint. */
typedef struct cli_wave_watch {
    cli_run *run;
    gw_wave_simulation *wave;
    const gw_team *team; /* that shares the model */
    const char *checkpoint;
    double save_every, saved_at, started_at, noted_at; /* seconds */
    /* In steps, counted through all shots. */
    int64_t before_shot, resumed_at, total, call_from, call_to;
} cli_wave_watch;

/* Reads the flags and checks the checkpoint's path. */
gw_status cli_wave_watch_begin(cli_run *run, cli_wave_watch *watch);

/* Continues from the checkpoint if there is one, and starts the clock. */
gw_status cli_wave_watch_resume(cli_wave_watch *watch, gw_wave_simulation *wave, int64_t shots);

/* Advances until `samples` are done. Given `traces`, they are all done, and it reads those. */
gw_status cli_wave_watch_run(cli_wave_watch *watch, int64_t samples, double dt,
                             const gw_view *traces);

/* From here on a stop cancels a write. Before, a resumed run would lack that snapshot. */
void cli_wave_watch_writes(cli_wave_watch *watch);

/* Writes the checkpoint, and fails if a signal asked for that. */
gw_status cli_wave_watch_save(cli_wave_watch *watch);

/* Removes the checkpoint, once every output is written. */
void cli_wave_watch_end(cli_wave_watch *watch);

gw_wave_info cli_wave_info(const gw_wave_simulation *wave);

#endif
