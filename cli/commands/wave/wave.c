/* gridwave wave */
#include "commands/wave/wave.h"
#include "plot/shot.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    BATCH_BYTES = 256 << 20,     /* of a batch's traces, unless one shot has more */
    MOST_BATCHED_CELLS = 4 << 20 /* a larger grid keeps a device busy alone */
};

/* The shots in hand, when they run in batches. */
typedef struct volley {
    int64_t most, first, count;
    gw_wave_batch *batch;
    const cli_owned *mark; /* before the batch */
    gw_view traces;
    bool fired;
} volley;

typedef struct job {
    cli_run *run;
    cli_wave_setup setup;
    cli_wave_watch watch;
    cli_wave_plot plot;
    gw_wave_simulation *wave;
    const char *output, *fields, *plot_path;
    int64_t snapshot_every, shots, shot;
    int64_t first_shot, end_shot; /* those that this process runs */
    bool by_shots;
    volley volley;
    gw_image traces, field; /* the field has no data */
} job;

typedef cli_wave_path path;

static const struct {
    gw_wave_map_kind kind;
    const char *tag;
} MAPS[] = {{GW_WAVE_PEAK, "-peak"},
            {GW_WAVE_RMS, "-rms"},
            {GW_WAVE_AMPLITUDE, "-amplitude"},
            {GW_WAVE_PHASE, "-phase"}};

/* Without receivers, OUT is the first map. */
static bool has_traces(const job *work) {
    return work->setup.receivers.shape[0] > 0;
}

static bool has_own_file(const job *work, gw_wave_map_kind map) {
    return work->setup.options.maps & map && (has_traces(work) || map != work->setup.first_map);
}

static path name_file(const job *work, const char *like, const char *tag, const char *extension) {
    return cli_wave_name(like, work->setup.separate ? work->shot : -1, tag, extension);
}

static path name_field(const job *work, const char *tag) {
    return work->fields ? name_file(work, work->fields, tag, NULL)
                        : name_file(work, work->output, tag, has_traces(work) ? ".npy" : NULL);
}

/* ---- Before the run ---- */

static gw_write_options geometry_of(const job *work) {
    cli_wave_shots one;
    cli_wave_take_shots(&work->setup, work->shot, CLI_WAVE_ALONE, &one);
    return (gw_write_options){.size = sizeof(gw_write_options),
                              .sample_interval = work->setup.options.dt,
                              .position_ndim = work->setup.velocity.ndim,
                              .source = one.sources.shape[0] == 1 ? one.sources.data : NULL,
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
        for (int i = 0; i < GW_COUNT_OF(MAPS); i++)
            if (has_own_file(&work, MAPS[i].kind))
                GW_TRY(cli_check_derived_path(run, "a map", name_field(&work, MAPS[i].tag).text));
    }
    return GW_OK;
}

static gw_status check_traces(job *work) {
    const gw_write_options geometry = geometry_of(work);
    if (!work->setup.options.dtype &&
        cli_check_output(work->run, &work->traces, &geometry) == GW_ERROR_TYPE)
        work->traces.view.dtype = GW_FLOAT32; /* all that SEG-Y holds */
    if (cli_check_output(work->run, &work->traces, &geometry) == GW_ERROR_TYPE)
        return GW_FAIL(GW_ERROR_TYPE, "%s; for a picture, add --plot", gw_last_error());
    return cli_check_output(work->run, &work->traces, &geometry);
}

/* Fields are depth first, unless they keep the geometry of the model's file. */
static gw_status check_outputs(job *work) {
    const cli_wave_setup *setup = &work->setup;
    const gw_dtype dtype =
        setup->options.dtype ? setup->options.dtype : gw_dtype_result(setup->velocity.dtype);
    const int64_t shape[] = {setup->receivers.shape[0], setup->samples};
    const int ndim = setup->velocity.ndim;
    work->traces.view = gw_view_dense(NULL, dtype, 2, shape);
    work->field.view = gw_view_dense(NULL, dtype, ndim, setup->velocity.shape);
    (void)snprintf(work->field.axes, sizeof work->field.axes, ndim == 3 ? "ZYX" : "YX");
    if (setup->own_spacing)
        work->field = cli_wave_like_model(setup, dtype);
    GW_TRY(has_traces(work) ? check_traces(work) : cli_check_output(work->run, &work->field, NULL));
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
        count_file(name_file(&work, work.output, "", NULL).text,
                   has_traces(&work) ? &work.traces.view : &work.field.view, &gathers,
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
    cli_wave_shots one;
    cli_wave_take_shots(&work->setup, work->shot, CLI_WAVE_ALONE, &one);
    const cli_wave_setup *setup = &work->setup;
    const gw_status status = work->wave
                                 ? gw_wave_start(work->wave, &one.shot, NULL)
                                 : gw_wave_create(work->run->context, &setup->velocity, &one.shot,
                                                  &setup->options, NULL, &work->wave);
    if (status != GW_OK && work->shot > 0)
        return GW_FAIL(status, "shot %lld: %s", (long long)work->shot, gw_last_error());
    return status;
}

/* Shots run together unless their fields are wanted, or ranks share each. */
static int64_t count_batched(const job *work, const gw_wave_info *info) {
    const gw_view grid = gw_view_dense(NULL, info->dtype, info->ndim, info->grid);
    const int64_t bytes = gw_view_count(&work->traces.view) * (int64_t)gw_dtype_size(info->dtype);
    const int64_t shots = work->end_shot - work->first_shot;
    if (shots < 2 || work->snapshot_every || work->setup.options.maps || work->watch.team ||
        gw_view_count(&grid) > MOST_BATCHED_CELLS)
        return 0;
    return gw_clamp(BATCH_BYTES / gw_max(bytes, 1), 1, shots);
}

static gw_status open_volley(job *work, int64_t first) {
    volley *next = &work->volley;
    const gw_view *one = &work->traces.view;
    if (next->batch)
        cli_release_since(work->run, next->mark);
    *next = (volley){next->most, first, gw_min(next->most, work->end_shot - first),
                     .mark = cli_mark(work->run)};
    const int64_t shape[] = {next->count, one->shape[0], one->shape[1]};
    GW_TRY(cli_allocate_scratch(work->run, one->dtype, 3, shape, &next->traces));
    return cli_wave_open_batch(work->run, &work->setup, first, next->count, NULL, &next->batch);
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
    work->volley.most = count_batched(work, &info);
    if (!work->volley.most && work->setup.file->metadata && !work->setup.own_spacing &&
        !gw_image_is_mapped(work->setup.file)) /* not a table */
        gw_image_free(work->setup.file);
    /* A position outside the model is found now, not hours later. */
    for (work->shot = 1; work->shot < work->shots; work->shot++)
        GW_TRY(start_shot(work));
    const gw_view traces = work->traces.view;
    GW_TRY(cli_allocate_scratch(run, traces.dtype, 2, traces.shape, &work->traces.view));
    const gw_status status = work->volley.most ? open_volley(work, work->first_shot) : GW_OK;
    if (status == GW_ERROR_MEMORY) /* a batch needs a little more than a shot alone, which fits */
        work->volley.most = 0;
    else
        GW_TRY(status);
    cli_wave_report(run,
                    work->volley.most ? gw_wave_batch_simulation(work->volley.batch) : work->wave);
    return cli_wave_watch_resume(&work->watch, work->wave, work->end_shot - work->first_shot);
}

/* ---- The run ---- */

/* The map that --plot draws, or 0 for the field. */
static gw_wave_map_kind plotted_map(const job *work) {
    return work->setup.first_map == GW_WAVE_PHASE ? 0 : work->setup.first_map;
}

/* Reads a map, or with no `kind` the field, into the file that it may be saved as. */
static gw_status read_field(job *work, gw_wave_map_kind kind, const char *file, bool plotted,
                            gw_image *field) {
    *field = work->field;
    GW_TRY(cli_allocate_output(work->run, file, field));
    const gw_view nodes =
        work->setup.own_spacing ? cli_wave_depth_first(&work->setup, &field->view) : field->view;
    GW_TRY(kind ? gw_wave_map(work->wave, kind, &nodes, NULL)
                : gw_wave_field(work->wave, &nodes, NULL));
    return plotted && work->run->writes ? cli_wave_plot_field(work->run, &work->plot, &nodes, kind)
                                        : GW_OK;
}

static gw_status take_field(job *work, gw_wave_map_kind kind, const char *file, bool plotted,
                            bool saved) {
    const cli_owned *mark = cli_mark(work->run);
    gw_image field;
    GW_TRY(read_field(work, kind, file, plotted, &field));
    if (saved)
        GW_TRY(cli_save(work->run, file, &field, NULL));
    cli_release_since(work->run, mark);
    return GW_OK;
}

/* Goes through the samples left, stopping at those whose field is wanted. */
static gw_status run_samples(job *work) {
    const int64_t samples = work->setup.samples, every = work->snapshot_every;
    int64_t done = cli_wave_info(work->wave).samples_done;
    const int64_t plotted =
        work->plot_path && !plotted_map(work) ? gw_max(work->plot.sample, done) : -1;
    while (done < samples) {
        int64_t sample = gw_min(every ? gw_round_up(done, every) : samples, samples - 1);
        sample = plotted >= done ? gw_min(sample, plotted) : sample;
        done = sample + 1;
        GW_TRY(cli_wave_watch_run(&work->watch, done, work->setup.options.dt, NULL));
        const bool snapshot = every && sample % every == 0;
        if (snapshot || sample == plotted)
            GW_TRY(
                take_field(work, 0, name_snapshot(work, sample).text, sample == plotted, snapshot));
    }
    return GW_OK;
}

static gw_status write_maps(job *work) {
    for (int i = 0; i < GW_COUNT_OF(MAPS); i++) {
        const gw_wave_map_kind kind = MAPS[i].kind;
        if (!has_own_file(work, kind))
            continue;
        const path file = name_field(work, MAPS[i].tag);
        GW_TRY(
            take_field(work, kind, file.text, work->plot_path && kind == plotted_map(work), true));
        cli_note(work->run, "wrote %s", file.text);
    }
    return GW_OK;
}

static gw_status write_results(job *work) {
    cli_run *run = work->run;
    const gw_write_options geometry = geometry_of(work);
    const path output = name_file(work, work->output, "", NULL);
    const cli_owned *mark = cli_mark(run);
    gw_image result = work->traces;
    if (work->snapshot_every)
        cli_note(run, "wrote %s and on, numbered by sample", name_snapshot(work, 0).text);
    GW_TRY(write_maps(work));
    if (!has_traces(work))
        GW_TRY(read_field(work, work->setup.first_map, output.text,
                          work->plot_path && plotted_map(work), &result));
    if (work->plot_path && run->writes) {
        GW_TRY(cli_wave_plot_write(run, &work->plot, &work->traces.view, work->plot_path));
        cli_note(run, "wrote %s", work->plot_path);
    }
    work->plot_path = NULL; /* it shows the first shot */
    run->operands[1] = output.text;
    const gw_status status = cli_write_output(run, &result, has_traces(work) ? &geometry : NULL);
    run->operands[1] = work->output;
    cli_release_since(run, mark);
    return status;
}

static gw_status take_from_volley(job *work) {
    volley *shots = &work->volley;
    if (work->shot >= shots->first + shots->count)
        GW_TRY(open_volley(work, work->shot));
    if (!shots->fired)
        GW_TRY(cli_wave_watch_batch(&work->watch, shots->batch, &shots->traces));
    shots->fired = true;
    gw_view own = work->traces.view;
    own.data = cli_slice(&shots->traces, 0, work->shot - shots->first, 1).data;
    GW_TRY(gw_copy(work->run->context, &own, &work->traces.view, NULL));
    return write_results(work);
}

static gw_status run_shot(job *work) {
    work->watch.before_shot = (work->shot - work->first_shot) * cli_wave_info(work->wave).steps;
    if (work->volley.most && !work->plot_path)
        return take_from_volley(work);
    if (work->shots > 1)
        GW_TRY(start_shot(work));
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
        if (work->shot >= work->first_shot && work->shot < work->end_shot)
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
    work->by_shots = by_shots;
    work->plot_path = by_shots && !gw_team_is_first(team) ? NULL : work->plot_path;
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
    work.first_shot = cli_wave_first_shot(work.by_shots ? run->team : NULL, 0, work.shots);
    work.end_shot = cli_wave_first_shot(work.by_shots ? run->team : NULL, 1, work.shots);
    GW_TRY(prepare(&work));
    work.shot = 0;
    GW_TRY(work.setup.separate ? run_separate_shots(&work) : run_shot(&work));
    cli_json_number(run, "seconds", cli_seconds() - work.watch.started_at);
    cli_wave_watch_end(&work.watch);
    return GW_OK;
}

static const cli_option options[] = {
    CLI_WAVE_OPTIONS,
    {"snapshot-every", "N", "write the field every N samples, as the run goes",
     .kind = CLI_SETTING},
    {"maps", "NAMES", "write any of the pressure's peak,rms,amplitude,phase at each node",
     .kind = CLI_SETTING},
    {"map-window", "T0,T1", "the seconds that the maps cover (default: all)", .kind = CLI_SETTING},
    {"fields", "FILE",
     "name snapshots and maps after FILE (default: OUT, as .npy if that has traces)",
     .kind = CLI_SETTING},
    {"plot", "PNG", "draw the gather, and the first map or a wavefield over the model",
     .kind = CLI_OUTPUT},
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
               "and writes one trace for each receiver; without --receivers, OUT is the first of "
               "--maps. A model stored in another order needs "
               "--layout, such as XZ. Each of --shots goes into a numbered OUT. Units are metres "
               "and seconds. With --checkpoint, SIGINT or "
               "SIGTERM saves the run, and the same command resumes it.",
    .example = "gridwave wave model.npy gather.sgy --spacing 10 --source 20,500 --receivers "
               "line.csv --ricker 15 --dt 0.002 --duration 2 --plot shot.png",
    .options = options,
    .shared = CLI_READS,
    .shared_by_ranks = true,
    .rescales = true,
    .derives_names = true,
    .run = wave,
};
