/* gridwave wave */
#include "commands/wave/wave.h"
#include "plot/shot.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

typedef struct job {
    cli_run *run;
    cli_wave_setup setup;
    cli_wave_watch watch;
    cli_wave_plot plot;
    gw_wave_simulation *wave;
    const char *output, *fields, *plot_path;
    int64_t snapshot_every, shots, shot;
    int64_t first_shot, shots_apart; /* those that this process runs */
    gw_image traces, field;          /* the field has no data */
} job;

typedef struct path {
    char text[PATH_MAX + 64];
} path;

/* Puts the shot's number, if there are several, and `tag` before a path's extension. */
static path name_file(const job *work, const char *like, const char *tag, const char *extension) {
    const char *name = strrchr(like, '/') ? strrchr(like, '/') + 1 : like;
    const char *dot = strrchr(name, '.') ? strrchr(name, '.') : name + strlen(name);
    if (strcmp(dot, ".gz") == 0 && strchr(name, '.') < dot)
        while (*--dot != '.')
            ;
    char number[24] = "";
    if (work->setup.separate)
        (void)snprintf(number, sizeof number, "-%04lld", (long long)work->shot);
    path made;
    (void)snprintf(made.text, sizeof made.text, "%.*s%s%s%s", (int)(dot - like), like, number, tag,
                   extension ? extension : dot);
    return made;
}

static path name_field(const job *work, const char *tag) {
    return work->fields ? name_file(work, work->fields, tag, NULL)
                        : name_file(work, work->output, tag, ".npy");
}

/* ---- Before the run ---- */

/* `sources` receives the present shot's. */
static gw_wave_shot shot_of(const job *work, gw_view *sources) {
    *sources = work->setup.sources;
    if (work->setup.separate) {
        sources->data = (char *)sources->data + work->shot * sources->strides[0];
        sources->shape[0] = 1;
    }
    return (gw_wave_shot){.size = sizeof(gw_wave_shot),
                          .sources = sources,
                          .wavelet = &work->setup.wavelet,
                          .receivers = &work->setup.receivers};
}

static gw_write_options geometry_of(const job *work) {
    gw_view sources;
    shot_of(work, &sources);
    return (gw_write_options){.size = sizeof(gw_write_options),
                              .sample_interval = work->setup.options.dt,
                              .position_ndim = work->setup.velocity.ndim,
                              .source = sources.shape[0] == 1 ? sources.data : NULL,
                              .receivers = work->setup.receivers.data};
}

static path name_snapshot(const job *work, int64_t sample) {
    char tag[24];
    (void)snprintf(tag, sizeof tag, "-%06lld", (long long)sample);
    return name_field(work, tag);
}

static gw_status check_names(job work) {
    cli_run *run = work.run;
    const int64_t every = work.snapshot_every;
    for (work.shot = 0; work.shot < work.shots; work.shot++) {
        const path output = name_file(&work, work.output, "", NULL);
        GW_TRY((work.shot ? cli_check_derived_path : cli_claim_path)(run, "OUT", output.text));
        for (int64_t sample = 0; every && sample < work.setup.samples; sample += every)
            GW_TRY(cli_check_derived_path(run, "a snapshot", name_snapshot(&work, sample).text));
        if (work.setup.options.maps & GW_WAVE_PEAK)
            GW_TRY(cli_check_derived_path(run, "a map", name_field(&work, "-peak").text));
        if (work.setup.options.maps & GW_WAVE_RMS)
            GW_TRY(cli_check_derived_path(run, "a map", name_field(&work, "-rms").text));
    }
    return GW_OK;
}

static gw_status check_outputs(job *work) {
    const cli_wave_setup *setup = &work->setup;
    const gw_dtype asked = setup->options.dtype, usual = gw_dtype_result(setup->velocity.dtype);
    const gw_write_options geometry = geometry_of(work);
    const int64_t shape[] = {setup->receivers.shape[0], setup->samples};
    const int ndim = setup->velocity.ndim;
    work->traces.view = gw_view_dense(NULL, asked ? asked : usual, 2, shape);
    work->field.view = gw_view_dense(NULL, work->traces.view.dtype, ndim, setup->velocity.shape);
    (void)snprintf(work->field.axes, sizeof work->field.axes, ndim == 3 ? "ZYX" : "YX");
    if (!asked && cli_check_output(work->run, &work->traces, &geometry) == GW_ERROR_TYPE)
        work->traces.view.dtype = GW_FLOAT32; /* all that SEG-Y holds */
    if (cli_check_output(work->run, &work->traces, &geometry) == GW_ERROR_TYPE)
        return GW_FAIL(GW_ERROR_TYPE, "%s; for a picture, add --plot", gw_last_error());
    GW_TRY(cli_check_output(work->run, &work->traces, &geometry));
    if (work->snapshot_every || setup->options.maps)
        return gw_image_check_write(name_snapshot(work, 0).text, &work->field, NULL);
    if (work->fields)
        return CLI_USAGE(work->run, "--fields needs --snapshot-every or --maps");
    return GW_OK;
}

/* Counts a file unless it is there already, as after a resumed run, or may be compressed. */
static void count_file(const char *name, const gw_view *view, int64_t *files, double *bytes) {
    const char *dot = strrchr(name, '.');
    if (access(name, F_OK) == 0 || (dot && strcmp(dot, ".gz") == 0))
        return;
    ++*files;
    *bytes += (double)gw_view_count(view) * (double)gw_dtype_size(view->dtype);
}

/* Each file fits its disk; this is for all the snapshots, and all the gathers. */
static gw_status check_room(job work) {
    const int64_t every = work.snapshot_every;
    int64_t snapshots = 0, gathers = 0;
    double snapshot_bytes = 0, gather_bytes = 0;
    for (work.shot = 0; work.shot < work.shots; work.shot++) {
        count_file(name_file(&work, work.output, "", NULL).text, &work.traces.view, &gathers,
                   &gather_bytes);
        for (int64_t sample = 0; every && sample < work.setup.samples; sample += every)
            count_file(name_snapshot(&work, sample).text, &work.field.view, &snapshots,
                       &snapshot_bytes);
    }
    work.shot = 0;
    GW_TRY(cli_check_room(name_snapshot(&work, 0).text, snapshots, snapshot_bytes));
    return cli_check_room(name_file(&work, work.output, "", NULL).text, gathers, gather_bytes);
}

static void release_wave(void *wave) {
    gw_wave_destroy(wave);
}

static gw_status start_shot(job *work) {
    gw_view sources;
    const gw_wave_shot shot = shot_of(work, &sources);
    const cli_wave_setup *setup = &work->setup;
    const gw_status status = work->wave ? gw_wave_start(work->wave, &shot, NULL)
                                        : gw_wave_create(work->run->context, &setup->velocity,
                                                         &shot, &setup->options, NULL, &work->wave);
    if (status != GW_OK && work->shot > 0)
        return GW_FAIL(status, "shot %lld: %s", (long long)work->shot, gw_last_error());
    return status;
}

static void report_setup(const job *work) {
    cli_run *run = work->run;
    const gw_wave_info info = cli_wave_info(work->wave);
    const gw_view grid = gw_view_dense(NULL, info.dtype, info.ndim, info.grid);
    const char *device = info.device.kind == GW_DEVICE_CUDA ? "cuda" : "cpu";
    cli_note(run, "grid %s (%s with its layers), order %d, %.6g to %.6g m/s",
             cli_shape_text(&work->field.view).text, cli_shape_text(&grid).text, info.order,
             info.min_velocity, info.max_velocity);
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
    for (int i = 0; (text = gw_wave_warning(work->wave, i)); i++) {
        cli_warn(run, "%s%s", text, strstr(text, "km/s") ? ", as --velocity-unit km/s does" : "");
        cli_json_text(run, NULL, text);
    }
    cli_json_close(run, ']');
}

static gw_status prepare(job *work) {
    cli_run *run = work->run;
    GW_TRY(check_names(*work));
    GW_TRY(check_outputs(work));
    GW_TRY(check_room(*work));
    GW_TRY(start_shot(work));
    GW_TRY(cli_own(run, work->wave, release_wave));
    const gw_wave_info info = cli_wave_info(work->wave);
    if (work->plot_path)
        GW_TRY(cli_wave_plot_begin(run, &work->setup.velocity, work->setup.sources.data,
                                   &work->setup.options, &info, work->plot_path, &work->plot));
    if (work->setup.file->metadata && !gw_image_is_mapped(work->setup.file)) /* not a table */
        gw_image_free(work->setup.file);
    /* A position outside the model is found now, not hours later. */
    for (work->shot = 1; work->shot < work->shots; work->shot++)
        GW_TRY(start_shot(work));
    const gw_view traces = work->traces.view;
    GW_TRY(cli_allocate_scratch(run, traces.dtype, 2, traces.shape, &work->traces.view));
    report_setup(work);
    return cli_wave_watch_resume(&work->watch, work->wave,
                                 gw_divide_up(work->shots, work->shots_apart));
}

/* ---- The run ---- */

/* Reads a map, or with no `kind` the field, into the file that it may be saved as. */
static gw_status read_field(job *work, gw_wave_map_kind kind, const char *file, bool plotted,
                            bool saved) {
    cli_run *run = work->run;
    const cli_owned *mark = cli_mark(run);
    gw_image field = work->field;
    GW_TRY(cli_allocate_output(run, file, &field));
    GW_TRY(kind ? gw_wave_map(work->wave, kind, &field.view, NULL)
                : gw_wave_field(work->wave, &field.view, NULL));
    if (plotted && run->writes)
        GW_TRY(cli_wave_plot_field(run, &work->plot, &field.view));
    if (saved)
        GW_TRY(cli_save(run, file, &field, NULL));
    cli_release_since(run, mark);
    return GW_OK;
}

/* Goes through the samples left, stopping at those whose field is wanted. */
static gw_status run_samples(job *work) {
    const int64_t samples = work->setup.samples, every = work->snapshot_every;
    int64_t done = cli_wave_info(work->wave).samples_done;
    const int64_t plotted = work->plot_path ? gw_max(work->plot.sample, done) : -1;
    while (done < samples) {
        int64_t sample = gw_min(every ? gw_round_up(done, every) : samples, samples - 1);
        sample = plotted >= done ? gw_min(sample, plotted) : sample;
        done = sample + 1;
        GW_TRY(cli_wave_watch_run(&work->watch, done, work->setup.options.dt, NULL));
        const bool snapshot = every && sample % every == 0;
        if (snapshot || sample == plotted)
            GW_TRY(
                read_field(work, 0, name_snapshot(work, sample).text, sample == plotted, snapshot));
    }
    return GW_OK;
}

static gw_status write_map(job *work, gw_wave_map_kind kind, const char *tag) {
    if (!(work->setup.options.maps & kind))
        return GW_OK;
    const path file = name_field(work, tag);
    GW_TRY(read_field(work, kind, file.text, false, true));
    cli_note(work->run, "wrote %s", file.text);
    return GW_OK;
}

static gw_status write_results(job *work) {
    cli_run *run = work->run;
    const gw_write_options geometry = geometry_of(work);
    const path output = name_file(work, work->output, "", NULL);
    if (work->snapshot_every)
        cli_note(run, "wrote %s and on, numbered by sample", name_snapshot(work, 0).text);
    GW_TRY(write_map(work, GW_WAVE_PEAK, "-peak"));
    GW_TRY(write_map(work, GW_WAVE_RMS, "-rms"));
    if (work->plot_path && run->writes) {
        GW_TRY(cli_wave_plot_write(run, &work->plot, &work->traces.view, work->plot_path));
        cli_note(run, "wrote %s", work->plot_path);
    }
    work->plot_path = NULL; /* it shows the first shot */
    run->operands[1] = output.text;
    const gw_status status = cli_write_output(run, &work->traces, &geometry);
    run->operands[1] = work->output;
    return status;
}

static gw_status run_shot(job *work) {
    if (work->shots > 1)
        GW_TRY(start_shot(work));
    work->watch.before_shot = work->shot / work->shots_apart * cli_wave_info(work->wave).steps;
    GW_TRY(run_samples(work));
    GW_TRY(cli_wave_watch_run(&work->watch, work->setup.samples, work->setup.options.dt,
                              &work->traces.view));
    cli_wave_watch_writes(&work->watch);
    const gw_status status = write_results(work);
    return status == GW_ERROR_CANCELLED ? cli_wave_watch_save(&work->watch) : status;
}

static gw_status run_separate_shots(job *work) {
    cli_json_open(work->run, "shots", '[');
    for (work->shot = 0; work->shot < work->shots; work->shot++) {
        cli_json_open(work->run, NULL, '{');
        if (work->shot % work->shots_apart == work->first_shot)
            GW_TRY(run_shot(work));
        else
            cli_json_text(work->run, "output", name_file(work, work->output, "", NULL).text);
        cli_json_close(work->run, '}');
    }
    cli_json_close(work->run, ']');
    (void)gw_team_any(work->run->team, false); /* waits for the other ranks' shots */
    return GW_OK;
}

static gw_status divide_work(job *work) {
    static const char *const ways[] = {"model", "shots"};
    cli_run *run = work->run;
    const gw_team *team = run->team;
    int by_shots = 0;
    GW_TRY(cli_choice(run, "split", ways, GW_COUNT_OF(ways), &by_shots));
    if (by_shots)
        GW_TRY(cli_require(run, "shots"));
    work->shots_apart = by_shots && team ? team->ranks : 1;
    work->first_shot = by_shots && team ? team->rank : 0;
    work->plot_path = work->first_shot ? NULL : work->plot_path;
    work->watch.team = by_shots ? NULL : team;
    run->writes |= by_shots;
    return GW_OK;
}

static gw_status wave(cli_run *run) {
    job work = {.run = run,
                .output = run->operands[1],
                .fields = cli_text(run, "fields"),
                .plot_path = cli_text(run, "plot")};
    GW_TRY(cli_integer(run, "snapshot-every", 1, INT32_MAX, &work.snapshot_every));
    GW_TRY(cli_wave_watch_begin(run, &work.watch));
    GW_TRY(divide_work(&work));
    GW_TRY(cli_wave_read_setup(run, &work.setup));
    work.setup.options.team = work.watch.team;
    work.shots = work.setup.separate ? work.setup.sources.shape[0] : 1;
    GW_TRY(prepare(&work));
    work.shot = 0;
    GW_TRY(work.setup.separate ? run_separate_shots(&work) : run_shot(&work));
    cli_json_number(run, "seconds", cli_seconds() - work.watch.started_at);
    cli_wave_watch_end(&work.watch);
    return GW_OK;
}

static const cli_option options[] = {
    {"spacing", "H", "metres between nodes: one number, or one for each axis, depth first",
     .kind = CLI_SETTING},
    {"origin", "O", "the first node's position, likewise (default 0)", .kind = CLI_SETTING},
    {"velocity-unit", "UNIT", "m/s (the default) or km/s", .kind = CLI_SETTING},
    {"source", "Z,[Y,]X", "a source's position in metres; repeat it for more", .repeats = true},
    {"sources", "FILE", "a table of sources that fire together", .kind = CLI_INPUT},
    {"shots", "FILE", "a table of sources that fire in turn, each into a numbered OUT",
     .kind = CLI_INPUT},
    {"receivers", "FILE",
     "a table with columns z, x or z, y, x, in metres unless it names its unit", .kind = CLI_INPUT},
    {"ricker", "HZ", "a Ricker wavelet of this peak frequency", .kind = CLI_SETTING},
    {"tone-burst", "HZ,CYCLES", "a sine under a Hann window", .kind = CLI_SETTING},
    {"wavelet", "FILE",
     "amplitudes --dt apart: one series, or one for each source, and any time column",
     .kind = CLI_INPUT},
    {"dt", "S", "seconds between samples", .kind = CLI_SETTING},
    {"duration", "S", "seconds to record (default: the length of --wavelet)", .kind = CLI_SETTING},
    {"order", "N", "of the differences in space: even, 2 to 20 (default 8)", .kind = CLI_SETTING},
    {"absorb", "N", "cells of absorbing layer (default 20), or two numbers for each axis",
     .kind = CLI_SETTING},
    {"free-surface", NULL, "hold the pressure at zero on the first depth node",
     .kind = CLI_SETTING},
    {"step", "S", "the solver's own step, which must divide --dt (default: a stable one)",
     .kind = CLI_SETTING},
    {"no-correct", NULL, "leave the time step's dispersion in the traces", .kind = CLI_SETTING},
    {"dtype", "T", "float32 or float64 (default: as suits the velocity's type)",
     .kind = CLI_SETTING},
    {"snapshot-every", "N", "write the field every N samples, as the run goes",
     .kind = CLI_SETTING},
    {"maps", "NAMES", "write the pressure's peak, rms or peak,rms at each node",
     .kind = CLI_SETTING},
    {"fields", "FILE", "name snapshots and maps after FILE (default: OUT, as .npy)",
     .kind = CLI_SETTING},
    {"plot", "PNG", "draw the gather and a wavefield", .kind = CLI_OUTPUT},
    {"checkpoint", "FILE", "resume from FILE if it exists; save to it when stopped",
     .kind = CLI_OUTPUT},
    {"checkpoint-every", "S", "also save every S seconds (default 600)", .kind = CLI_SETTING},
    {"split", "WHAT", "what the ranks of gridwave-mpi share out: model (the default) or shots",
     .kind = CLI_SETTING},
    {0},
};

const cli_command cli_wave_command = {
    .name = "wave",
    .summary = "record acoustic waves in a velocity model",
    .operands = {"VELOCITY", "OUT"},
    .details = "Solves the acoustic wave equation in a 2D or 3D model whose first axis is depth, "
               "and writes one trace for each receiver. A model stored in another order needs "
               "--layout, such as XZ. Units are metres and seconds. With --checkpoint, SIGINT or "
               "SIGTERM saves the run, and the same command resumes it.",
    .example = "gridwave wave model.npy gather.sgy --spacing 10 --source 20,500 --receivers "
               "line.csv --ricker 15 --dt 0.002 --duration 2 --plot shot.png",
    .options = options,
    .shared = CLI_READS,
    .shared_by_ranks = true,
    .derives_names = true,
    .run = wave,
};
