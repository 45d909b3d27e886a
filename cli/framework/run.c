/* The life of a run: set-up, the command, and releasing what it acquired. */
#include "framework/state.h"
#include "platform/text.h"

#include <stdlib.h>
#include <unistd.h>

gw_status cli_own(cli_run *run, void *thing, void (*release)(void *thing)) {
    cli_owned *owned = malloc(sizeof *owned);
    if (!owned) {
        release(thing);
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    }
    *owned = (cli_owned){thing, release, run->state->owned};
    run->state->owned = owned;
    return GW_OK;
}

const cli_owned *cli_mark(const cli_run *run) {
    return run->state->owned;
}

void cli_release_since(cli_run *run, const cli_owned *mark) {
    while (run->state->owned != mark) {
        cli_owned *owned = run->state->owned;
        run->state->owned = owned->earlier;
        owned->release(owned->thing);
        free(owned);
    }
}

void *cli_allocate(cli_run *run, int64_t count, size_t item_bytes) {
    void *memory = count < 0 ? NULL : calloc(gw_max(count, 1), item_bytes);
    if (!memory)
        gw_error_set(GW_ERROR_MEMORY, "out of memory for %lld values", (long long)count);
    return memory && cli_own(run, memory, free) == GW_OK ? memory : NULL;
}

void cli_free_view(void *view) {
    gw_view_free(view);
}

gw_status cli_allocate_on(cli_run *run, gw_device device, gw_dtype dtype, int ndim,
                          const int64_t *shape, gw_view *view) {
    gw_view *kept = cli_allocate(run, 1, sizeof *kept);
    if (!kept)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_view_allocate(device, dtype, ndim, shape, kept));
    *view = *kept;
    return cli_own(run, kept, cli_free_view);
}

gw_status cli_allocate_view(cli_run *run, gw_dtype dtype, int ndim, const int64_t *shape,
                            gw_view *view) {
    return cli_allocate_on(run, (gw_device){GW_DEVICE_CPU, 0}, dtype, ndim, shape, view);
}

static gw_status record_history(cli_run *run) {
    cli_state *state = run->state;
    size_t bytes;
    FILE *stream = gw_text_open(&state->history, &bytes);
    if (!stream)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    fprintf(stream, "gridwave %s %s", gw_version(), run->command->name);
    for (const cli_flag *flag = state->flags; flag < state->flags + state->flag_count; flag++)
        if (flag->option->kind == CLI_SETTING || flag->option->kind == CLI_INPUT)
            fprintf(stream, " --%s%s%s", flag->option->name, *flag->value ? " " : "", flag->value);
    const bool whole = gw_text_close(stream, &state->history, &bytes);
    GW_TRY(cli_own(run, state->history, free));
    return whole ? GW_OK : GW_FAIL(GW_ERROR_MEMORY, "out of memory");
}

static gw_status parse_and_run(cli_run *run, int count, char **arguments) {
    GW_TRY(cli_parse_arguments(run, count, arguments));
    if (run->state->wants_help) {
        if (gw_team_is_first(run->team))
            cli_print_help(run->command);
        return GW_OK;
    }
    if (run->team && !run->command->shared_by_ranks)
        return CLI_USAGE(run, "only wave and stencil run on several ranks; use gridwave %s",
                         run->command->name);
    run->json = cli_text(run, "json") && gw_team_is_first(run->team);
    run->quiet = cli_text(run, "quiet") || !gw_team_is_first(run->team);
    run->writes = gw_team_is_first(run->team);
    run->call = (gw_call){.size = sizeof run->call, .progress_data = run->state};
    run->state->progress_started = cli_seconds();
    if (!run->quiet && isatty(STDERR_FILENO))
        run->call.progress = cli_progress_draw;
    const bool batch = run->state->files > 0;
    if (batch && run->team)
        return CLI_USAGE(run, "--output-dir is for one process; use gridwave %s",
                         run->command->name);
    if (!batch)
        GW_TRY(cli_check_paths(run));
    GW_TRY(record_history(run));
    GW_TRY(cli_context_from_flags(run));
    GW_TRY(cli_json_begin(run));
    const gw_status status = batch ? cli_run_batch(run) : run->command->run(run);
    cli_progress_clear(run->state);
    GW_TRY(cli_json_end(run, status == GW_OK || run->json_despite_failure));
    return status;
}

gw_status cli_execute(cli_run *run, int count, char **arguments) {
    const gw_status status = parse_and_run(run, count, arguments);
    cli_drop_plan(run->state);
    cli_release_since(run, NULL);
    gw_context_destroy(run->state->budgeted);
    return status;
}
