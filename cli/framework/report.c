/* What a command says: results, notes and warnings. */
#include "framework/state.h"
#include "platform/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void cli_print(cli_run *run, const char *format, ...) {
    if (run->json)
        return;
    cli_progress_clear(run->state);
    if (run->state->file)
        printf("%s: ", run->operands[0]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

void cli_print_line(const char *label, const char *text) {
    fflush(stdout);
    fprintf(stderr, "gridwave: %s", label);
    while (*text) {       /* a file name may hold a line end or a terminal's escape */
        size_t plain = 0; /* written at once, as a console may not join the bytes of a letter */
        while ((unsigned char)text[plain] >= ' ')
            plain++;
        fwrite(plain ? text : "?", 1, plain ? plain : 1, stderr);
        text += plain ? plain : 1;
    }
    fputc('\n', stderr);
}

void cli_say(cli_run *run, const char *label, const char *text) {
    cli_state *state = run->state;
    char line[2048];
    cli_progress_clear(state);
    if (!state->file) {
        cli_print_line(label, text);
        return;
    }
    const bool named = strstr(text, run->operands[0]) || strstr(text, run->operands[1]);
    (void)snprintf(line, sizeof line, "[%d/%d] %s%s%s%s", state->file, state->files, label,
                   named ? "" : run->operands[0], named ? "" : ": ", text);
    cli_print_line("", line);
}

static void say(cli_run *run, const char *label, const char *format, va_list arguments) {
    char text[1024];
    (void)vsnprintf(text, sizeof text, format, arguments);
    cli_say(run, label, text);
}

void cli_note(cli_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!run->quiet)
        say(run, "", format, arguments);
    va_end(arguments);
}

void cli_pass_note(void *data, const char *note) {
    cli_note(data, "%s", note);
}

void cli_warn(cli_run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (gw_team_is_first(run->team))
        say(run, "warning: ", format, arguments);
    va_end(arguments);
}

cli_words cli_number_text(double value) {
    cli_words words;
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(words.text, sizeof words.text, "%.*g", digits, isnan(value) ? NAN : value);
        if (strtod(words.text, NULL) == value)
            break;
    }
    return words;
}

cli_words cli_shape_text(const gw_view *view) {
    cli_words words = {"one value"};
    for (int axis = 0, used = 0; axis < view->ndim; axis++)
        used += snprintf(words.text + used, sizeof words.text - used, "%s%lld", axis ? " x " : "",
                         (long long)view->shape[axis]);
    return words;
}

void cli_write_escaped(FILE *stream, const char *text, const char *special,
                       void (*escape)(FILE *stream, unsigned character)) {
    while (*text) {
        unsigned character;
        const int length = gw_utf8_next(text, &character);
        if (length == 0)
            fputs("\xEF\xBF\xBD", stream);
        else if (character < ' ' || character == 0xFFFE || character == 0xFFFF ||
                 (character < 0x80 && strchr(special, (int)character)))
            escape(stream, character);
        else
            fwrite(text, 1, length, stream);
        text += gw_max(length, 1);
    }
}
