/* Progress and checkpoints for gridwave wave. A checkpoint is taken by cancelling the library's
 * call, which stops between two steps, and then calling again. */
#include "commands/wave/wave.h"
#include "framework/process.h"
#include "platform/files.h"
#include "platform/pages.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static const double USUAL_SAVE_SECONDS = 600;
/* Without a terminal, progress is a line each time the run has lasted twice as long, up to here. */
static const double FIRST_NOTE_SECONDS = 2, MOST_NOTE_SECONDS = 300;

static volatile sig_atomic_t stop_signal;

static void ask_to_stop(int number) {
    stop_signal = number;
}

gw_wave_info cli_wave_info(const gw_wave_simulation *wave) {
    gw_wave_info info = {.size = sizeof info};
    (void)gw_wave_describe(wave, &info); /* which fails only on a wrong argument */
    return info;
}

gw_status cli_wave_watch_begin(cli_run *run, cli_wave_watch *watch) {
    *watch = (cli_wave_watch){
        .run = run, .checkpoint = cli_text(run, "checkpoint"), .save_every = USUAL_SAVE_SECONDS};
    GW_TRY(cli_number(run, "checkpoint-every", &watch->save_every));
    if (!(watch->save_every > 0))
        return CLI_USAGE(run, "--checkpoint-every is %g; use a positive number of seconds",
                         watch->save_every);
    if (!watch->checkpoint)
        return cli_text(run, "checkpoint-every") ? cli_require(run, "checkpoint") : GW_OK;
    if (cli_text(run, "shots"))
        return CLI_USAGE(run, "a --checkpoint holds one shot; run each of --shots on its own");
    /* A second signal ends the run at once. */
    cli_catch_once(SIGINT, ask_to_stop);
    cli_catch_once(SIGTERM, ask_to_stop);
    return gw_output_check(watch->checkpoint);
}

/* ---- Checkpoints ---- */

static gw_status restore(const cli_wave_watch *watch, const gw_file_facts *file) {
    if (!file->regular)
        return GW_FAIL(GW_ERROR_FILE, "a checkpoint must be a regular file");
    if (file->size == 0) /* as mktemp leaves it */
        return GW_OK;
    FILE *stream = gw_file_open_to_read(watch->checkpoint);
    void *bytes = stream ? gw_pages_map(fileno(stream), 0, file->size, false) : NULL;
    const gw_status status = bytes ? gw_wave_restore(watch->wave, bytes, file->size, NULL)
                                   : GW_FAIL(GW_ERROR_FILE, "%s", strerror(errno));
    if (bytes)
        gw_pages_unmap(bytes, file->size);
    if (stream)
        (void)fclose(stream);
    return status;
}

static gw_status restore_if_there(const cli_wave_watch *watch) {
    gw_file_facts file;
    if (!gw_path_facts(watch->checkpoint, &file))
        return errno == ENOENT
                   ? GW_OK
                   : GW_FAIL(GW_ERROR_FILE, "%s: %s", watch->checkpoint, strerror(errno));
    const gw_status status = restore(watch, &file);
    if (status != GW_OK)
        return GW_FAIL(status, "%s: %s; to start afresh, name another --checkpoint",
                       watch->checkpoint, gw_last_error());
    return GW_OK;
}

gw_status cli_wave_watch_resume(cli_wave_watch *watch, gw_wave_simulation *wave, int64_t shots) {
    watch->wave = wave;
    if (watch->checkpoint)
        GW_TRY(restore_if_there(watch));
    const gw_wave_info info = cli_wave_info(wave);
    if (info.samples_done > 0)
        cli_note(watch->run, "resumed from %s at step %lld of %lld", watch->checkpoint,
                 (long long)info.steps_done, (long long)info.steps);
    watch->resumed_at = info.steps_done;
    watch->total = shots * info.steps;
    watch->started_at = watch->saved_at = watch->noted_at = cli_seconds();
    return GW_OK;
}

/* A failed write is left for the commit to report, with its cause. */
static int write_piece(void *stream, const void *bytes, size_t count) {
    (void)fwrite(bytes, 1, count, stream);
    return 0;
}

/* Other ranks hand their planes to the first. */
static gw_status write_checkpoint(const cli_wave_watch *watch) {
    gw_output *output;
    FILE *stream;
    if (!gw_team_is_first(watch->team))
        return gw_wave_save(watch->wave, write_piece, NULL, NULL);
    GW_TRY(gw_output_open(watch->checkpoint, &output, &stream));
    const gw_status status = gw_wave_save(watch->wave, write_piece, stream, NULL);
    if (status == GW_OK)
        return gw_output_commit(output);
    gw_output_discard(output);
    return status;
}

gw_status cli_wave_watch_save(cli_wave_watch *watch) {
    GW_TRY(write_checkpoint(watch));
    watch->saved_at = cli_seconds();
    const gw_wave_info info = cli_wave_info(watch->wave);
    if (gw_team_any(watch->team, stop_signal))
        return GW_FAIL(GW_ERROR_CANCELLED,
                       "stopped at step %lld of %lld and saved %s; the same command resumes",
                       (long long)info.steps_done, (long long)info.steps, watch->checkpoint);
    return GW_OK;
}

static bool must_save(const cli_wave_watch *watch) {
    return watch->checkpoint &&
           (stop_signal || cli_seconds() - watch->saved_at > watch->save_every);
}

static int is_stopped(void *data, double done) {
    (void)data;
    (void)done;
    return stop_signal;
}

/* A team's other ranks have left by then and could not help to save, so it finishes instead. */
void cli_wave_watch_writes(cli_wave_watch *watch) {
    watch->run->is_stopped = watch->team ? NULL : is_stopped;
}

void cli_wave_watch_end(cli_wave_watch *watch) {
    if (watch->checkpoint && gw_team_is_first(watch->team) && unlink(watch->checkpoint) != 0 &&
        errno != ENOENT)
        cli_warn(watch->run, "%s could not be removed: %s", watch->checkpoint, strerror(errno));
}

/* ---- Progress ---- */

static void show(cli_wave_watch *watch, double steps) {
    const gw_call *bar = &watch->run->call;
    const double now = cli_seconds(), spent = now - watch->started_at;
    const double done = ((double)(watch->before_shot - watch->resumed_at) + steps) /
                        (double)gw_max(watch->total - watch->resumed_at, 1);
    const double wait = fmin(watch->noted_at - watch->started_at, MOST_NOTE_SECONDS);
    if (bar->progress) {
        bar->progress(bar->progress_data, done);
    } else if (done > 0 && now - watch->noted_at > fmax(wait, FIRST_NOTE_SECONDS)) {
        const long long left = (long long)(spent * (1 - done) / done) + 1;
        cli_note(watch->run, "%.0f%% done, %lld:%02lld left", 100 * done, left / 60, left % 60);
        watch->noted_at = now;
    }
}

static int on_progress(void *data, double done) {
    cli_wave_watch *watch = data;
    show(watch, (double)watch->call_from + done * (double)(watch->call_to - watch->call_from));
    return done > 0 && must_save(watch);
}

gw_status cli_wave_watch_run(cli_wave_watch *watch, int64_t samples, double dt,
                             const gw_view *traces) {
    const gw_call call = {.size = sizeof call, .progress = on_progress, .progress_data = watch};
    gw_status status;
    do {
        if (watch->checkpoint && gw_team_any(watch->team, must_save(watch)))
            GW_TRY(cli_wave_watch_save(watch));
        const gw_wave_info info = cli_wave_info(watch->wave);
        watch->call_from = info.steps_done;
        watch->call_to = traces ? info.steps : (samples - 1) * llround(dt / info.step);
        show(watch, (double)info.steps_done); /* a short call reports nothing itself */
        status = traces ? gw_wave_traces(watch->wave, traces, &call)
                        : gw_wave_advance(watch->wave, samples - info.samples_done, &call);
    } while (status == GW_ERROR_CANCELLED);
    return status;
}

gw_status cli_wave_watch_batch(cli_wave_watch *watch, gw_wave_batch *batch, const gw_view *traces) {
    const gw_call call = {.size = sizeof call, .progress = on_progress, .progress_data = watch};
    const gw_wave_results results = {.size = sizeof results, .traces = traces};
    const gw_wave_info info = cli_wave_info(gw_wave_batch_simulation(batch));
    watch->call_from = 0;
    watch->call_to = info.shots * info.steps;
    return gw_wave_forward(batch, &results, &call);
}
