/* The parts of gridwave wave: setup.c reads the flags, with model.c, places.c and wavelet.c; wave.c
 * runs the shots, and watch.c watches over a long run. gradient.c is gridwave gradient. */
#ifndef GW_CLI_WAVE_H
#define GW_CLI_WAVE_H

#include "framework/command.h"
#include "gridwave/wave.h"

enum {
    CLI_WAVE_MOST_SAMPLES = 10000000 /* more than the library takes steps */
};

/* The flags that cli_wave_read_setup() reads. */
/* clang-format off */
#define CLI_WAVE_OPTIONS \
    {"spacing", "H", "metres between nodes: one number, or one for each axis, depth first " \
     "(default: as the model's file says)", \
     .kind = CLI_SETTING}, \
    {"origin", "O", "the first node's position, likewise (default 0)", .kind = CLI_SETTING}, \
    {"velocity-unit", "UNIT", "m/s (the default) or km/s", .kind = CLI_SETTING}, \
    {"density", "RHO", "in kg/m^3: a number, or a file laid out as the model's", .kind = CLI_INPUT}, \
    {"q", "Q", "the quality factor at --frequency, likewise", .kind = CLI_INPUT}, \
    {"attenuation", "A", "or the loss there in dB/cm, likewise", .kind = CLI_INPUT}, \
    {"frequency", "HZ", "of the loss, the velocity, and maps of a tone (default: --tone's)", \
     .kind = CLI_SETTING}, \
    {"power", "Y", "loss grows as frequency^Y (default 1)", .kind = CLI_SETTING}, \
    {"band", "LO,HI", "follow --power across these Hz, not only near --frequency", \
     .kind = CLI_SETTING}, \
    {"source", "Z,[Y,]X", "a source's position in metres; repeat it for more", .repeats = true}, \
    {"bowl", "APEX:CENTRE:D", \
     "a focused source: its apex and centre of curvature as positions, and its diameter; repeat " \
     "it for more", .repeats = true}, \
    {"sources", "FILE", "a table of sources that fire together", .kind = CLI_INPUT}, \
    {"shots", "FILE", "a table of sources that each fire a shot of their own", \
     .kind = CLI_INPUT}, \
    {"receivers", "FILE", \
     "a table with columns z, x or z, y, x, in metres unless it names its unit", .kind = CLI_INPUT}, \
    {"source-shape", "S", \
     "point (the default), bowl, disc or rectangle. After its position, a bowl has its centre of " \
     "curvature and its diameter; a disc, a point that it faces and its diameter; a rectangle, " \
     "its sides as vectors", .kind = CLI_SETTING}, \
    {"receiver-shape", "S", "the same for the rows of --receivers", .kind = CLI_SETTING}, \
    {"ricker", "HZ", "a Ricker wavelet of this peak frequency", .kind = CLI_SETTING}, \
    {"tone-burst", "HZ,CYCLES", "a sine under a Hann window", .kind = CLI_SETTING}, \
    {"tone", "HZ[,PEAK]", "a steady sine that rises over three cycles; a transducer's PEAK is in Pa", \
     .kind = CLI_SETTING}, \
    {"wavelet", "FILE", \
     "amplitudes --dt apart: one series, or one for each source, and any time column", \
     .kind = CLI_INPUT}, \
    {"delays", "FILE", "a table of the seconds by which each source fires late", .kind = CLI_INPUT}, \
    {"dt", "S", "seconds between samples", .kind = CLI_SETTING}, \
    {"duration", "S", "seconds to record (default: the length of --wavelet)", .kind = CLI_SETTING}, \
    {"order", "N", "of the differences in space: even, 2 to 20 (default 8)", .kind = CLI_SETTING}, \
    {"absorb", "N", "cells of absorbing layer (default 20), or two numbers for each axis", \
     .kind = CLI_SETTING}, \
    {"free-surface", NULL, "hold the pressure at zero on the first depth node", \
     .kind = CLI_SETTING}, \
    {"step", "S", "the solver's own step, which must divide --dt (default: a stable one)", \
     .kind = CLI_SETTING}, \
    {"max-velocity", "V", "make the step and the layers for V m/s (default: the model's greatest)", \
     .kind = CLI_SETTING}, \
    {"no-correct", NULL, "leave the time step's dispersion in the traces", .kind = CLI_SETTING}, \
    {"dtype", "T", "float32 or float64 (default: as suits the velocity's type)", \
     .kind = CLI_SETTING}
/* clang-format on */

typedef struct cli_wave_setup {
    gw_image *file;          /* that holds the velocity */
    gw_view velocity;        /* depth first */
    gw_axes axes;            /* of the file, that the velocity's are */
    bool own_spacing;        /* the file gives it */
    gw_view density, loss;   /* as the velocity, or 0-d */
    gw_wave_options options; /* which point into this struct */
    int64_t absorb[2 * GW_MAX_SPATIAL_AXES];
    double power, band[2], map_window[2];
    gw_wave_map_kind first_map;               /* as --maps names them */
    gw_view sources, receivers;               /* dense float64; there may be no receivers */
    gw_wave_transducer *emitters, *listeners; /* one for each of those, or NULL for points */
    gw_view wavelet;
    gw_view delays; /* one for each source; without data if there are none */
    int64_t samples;
    bool separate; /* each source is a shot of its own */
} cli_wave_setup;

gw_status cli_wave_read_setup(cli_run *run, cli_wave_setup *setup);

/* Its parts, in order. The last sets `samples` too if --duration has not. */
gw_status cli_wave_read_model(cli_run *run, cli_wave_setup *setup);
gw_status cli_wave_read_places(cli_run *run, cli_wave_setup *setup);
gw_status cli_wave_read_wavelet(cli_run *run, cli_wave_setup *setup);

static inline const char *cli_wave_axis_names(int ndim) {
    return ndim == 2 ? "z,x" : "z,y,x";
}

/* An image like the model's file, without data. It keeps the metadata if that gave the spacing. */
gw_image cli_wave_like_model(const cli_wave_setup *setup, gw_dtype dtype);

/* An array of the file's shape, with the velocity's axes. */
gw_view cli_wave_depth_first(const cli_wave_setup *setup, const gw_view *stored);

/* Shots as the library takes them. `shot` points into the rest. */
typedef struct cli_wave_shots {
    gw_wave_shot shot;
    gw_view sources, delays;
} cli_wave_shots;

/* A batch of `count` shots, or with a `count` of CLI_WAVE_ALONE, one without an axis of shots. */
#define CLI_WAVE_ALONE (-1)
void cli_wave_take_shots(const cli_wave_setup *setup, int64_t first, int64_t count,
                         cli_wave_shots *shots);

/* The first shot of the rank that comes `after` this one. Rank 0 always has shot 0. */
static inline int64_t cli_wave_first_shot(const gw_team *team, int after, int64_t shots) {
    return team ? gw_divide_up(shots * (team->rank + after), team->ranks) : shots * after;
}

/* A batch that the run owns. */
gw_status cli_wave_open_batch(cli_run *run, const cli_wave_setup *setup, int64_t first,
                              int64_t count, const gw_wave_gradient_options *gradient,
                              gw_wave_batch **batch);

typedef struct cli_wave_path {
    char text[GW_PATH_BYTES + 64];
} cli_wave_path;

/* Puts a shot's number, unless it is negative, and `tag` before a path's extension. */
cli_wave_path cli_wave_name(const char *like, int64_t shot, const char *tag, const char *extension);

/* Tells of the grid, the step, the memory and what looks wrong. */
void cli_wave_report(cli_run *run, const gw_wave_simulation *wave);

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

/* Runs a batch forward, after `before_shot` steps of the command. */
gw_status cli_wave_watch_batch(cli_wave_watch *watch, gw_wave_batch *batch, const gw_view *traces);

/* From here on a stop cancels a write. Before, a resumed run would lack that snapshot. */
void cli_wave_watch_writes(cli_wave_watch *watch);

/* Writes the checkpoint, and fails if a signal asked for that. */
gw_status cli_wave_watch_save(cli_wave_watch *watch);

/* Removes the checkpoint, once every output is written. */
void cli_wave_watch_end(cli_wave_watch *watch);

gw_wave_info cli_wave_info(const gw_wave_simulation *wave);

#endif
