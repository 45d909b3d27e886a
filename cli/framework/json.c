/* The --json object. It is gathered in memory, so that a run that fails prints none of it. */
#include "framework/state.h"
#include "platform/text.h"

#include <math.h>
#include <stdlib.h>

gw_status cli_json_begin(cli_run *run) {
    cli_state *state = run->state;
    if (run->json && !(state->json = gw_text_open(&state->json_text, &state->json_bytes)))
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    return GW_OK;
}

/* Ends the gathering, and starts the object on standard output if `print`. */
static gw_status release_gathered(cli_state *state, bool print) {
    const bool whole = gw_text_close(state->json, &state->json_text, &state->json_bytes);
    if (print && whole) {
        putchar('{');
        fwrite(state->json_text, 1, state->json_bytes, stdout);
    }
    free(state->json_text);
    state->json = stdout;
    return whole || !print ? GW_OK : GW_FAIL(GW_ERROR_MEMORY, "out of memory for the JSON report");
}

gw_status cli_json_stream(cli_run *run) {
    return run->json && run->state->json != stdout ? release_gathered(run->state, true) : GW_OK;
}

gw_status cli_json_end(cli_run *run, bool print) {
    if (run->json && run->state->json != stdout)
        GW_TRY(release_gathered(run->state, print));
    if (run->json && print)
        puts("}");
    return GW_OK;
}

int64_t cli_json_mark(cli_run *run) {
    return run->json ? ftello(run->state->json) : 0;
}

void cli_json_undo(cli_run *run, int64_t mark) {
    if (run->json)
        (void)fseeko(run->state->json, mark, SEEK_SET);
    run->state->json_needs_comma = true;
}

static void escape(FILE *stream, unsigned character) {
    fprintf(stream, "\\u%04x", character);
}

static void write_member(cli_run *run, const char *key, const char *value) {
    cli_state *state = run->state;
    if (!run->json)
        return;
    if (state->json_needs_comma)
        fputs(", ", state->json);
    if (key)
        fprintf(state->json, "\"%s\": ", key);
    fputs(value, state->json);
    state->json_needs_comma = true;
}

void cli_json_text(cli_run *run, const char *key, const char *text) {
    write_member(run, key, text ? "\"" : "null");
    if (!run->json || !text)
        return;
    cli_write_escaped(run->state->json, text, "\"\\", escape);
    fputc('"', run->state->json);
}

void cli_json_number(cli_run *run, const char *key, double value) {
    if (isfinite(value) && run->json)
        write_member(run, key, cli_number_text(value).text);
    else
        write_member(run, key, isnan(value) ? "null" : value > 0 ? "1e999" : "-1e999");
}

void cli_json_integer(cli_run *run, const char *key, int64_t value) {
    char text[24];
    (void)snprintf(text, sizeof text, "%lld", (long long)value);
    write_member(run, key, text);
}

void cli_json_bool(cli_run *run, const char *key, bool value) {
    write_member(run, key, value ? "true" : "false");
}

void cli_json_open(cli_run *run, const char *key, char bracket) {
    write_member(run, key, (char[]){bracket, '\0'});
    run->state->json_needs_comma = false;
}

void cli_json_close(cli_run *run, char bracket) {
    run->state->json_needs_comma = false;
    write_member(run, NULL, (char[]){bracket, '\0'});
}

void cli_json_integers(cli_run *run, const char *key, const int64_t *values, int64_t count) {
    cli_json_open(run, key, '[');
    for (int64_t i = 0; i < count && run->json; i++)
        cli_json_integer(run, NULL, values[i]);
    cli_json_close(run, ']');
}

void cli_json_numbers(cli_run *run, const char *key, const double *values, int64_t count) {
    cli_json_open(run, key, '[');
    for (int64_t i = 0; i < count && run->json; i++)
        cli_json_number(run, NULL, values[i]);
    cli_json_close(run, ']');
}
