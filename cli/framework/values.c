/* Reading the values of flags. */
#include "framework/state.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void cli_blame_usage(cli_run *run) {
    run->state->wrong_usage = true;
}

const char *cli_text_at(const cli_run *run, const char *name, int nth) {
    for (int i = 0; i < run->state->flag_count; i++)
        if (strcmp(run->state->flags[i].option->name, name) == 0 && nth-- == 0)
            return run->state->flags[i].value;
    return NULL;
}

const char *cli_text(const cli_run *run, const char *name) {
    return cli_text_at(run, name, 0);
}

gw_status cli_require(cli_run *run, const char *name) {
    int index;
    return cli_one_of(run, &name, 1, &index);
}

/* Ends the message with a list such as "a, b or c". */
static gw_status append_list(const char *prefix, const char *const *words, int count) {
    const char *separator = " ";
    for (int i = 0; i < count; i++) {
        if (words[i]) {
            gw_error_set(GW_ERROR_VALUE, "%s%s%s%s", gw_last_error(), separator, prefix, words[i]);
            separator = i == count - 2 ? " or " : ", ";
        }
    }
    return GW_ERROR_VALUE;
}

gw_status cli_one_of(cli_run *run, const char *const *names, int count, int *index) {
    int found = -1;
    for (int i = 0; i < count; i++) {
        if (!cli_text(run, names[i]))
            continue;
        if (found >= 0)
            return CLI_USAGE(run, "give --%s or --%s, not both", names[found], names[i]);
        found = i;
    }
    if (found < 0) {
        (void)CLI_USAGE(run, "%s needs", run->command->name);
        return append_list("--", names, count);
    }
    *index = found;
    return GW_OK;
}

static gw_status refuse_list(cli_run *run, const char *name, const char *text, const char *kind,
                             int least, int most) {
    if (most == 1)
        return CLI_USAGE(run, "--%s has \"%s\"; give a %s", name, text, kind);
    if (least == most)
        return CLI_USAGE(run, "--%s has \"%s\"; give %d %ss separated by commas", name, text, least,
                         kind);
    return CLI_USAGE(run, "--%s has \"%s\"; give %d to %d %ss separated by commas", name, text,
                     least, most, kind);
}

/* Reads up to `most` values into `numbers` or `integers`; -1 if the text is no such list. */
static int read_list(const char *text, int most, double *numbers, int64_t *integers) {
    for (int count = 0; count < most;) {
        char *end;
        errno = 0;
        const double value = strtod(text, &end);
        if (end == text || (errno == ERANGE && isinf(value)))
            return -1;
        if (numbers)
            numbers[count++] = value;
        else if (integers && value == trunc(value) && fabs(value) <= 0x1p53) /* 1e6 is whole */
            integers[count++] = (int64_t)value;
        else
            return -1;
        end += strspn(end, " ");
        if (*end != ',')
            return *end ? -1 : count;
        text = end + 1;
    }
    return -1;
}

gw_status cli_parse_numbers(cli_run *run, const char *name, const char *text, int least, int most,
                            double *values, int *count) {
    const int found = read_list(text, most, values, NULL);
    if (found < least)
        return refuse_list(run, name, text, "number", least, most);
    if (count)
        *count = found;
    return GW_OK;
}

gw_status cli_numbers(cli_run *run, const char *name, int least, int most, double *values,
                      int *count) {
    const char *text = cli_text(run, name);
    return text ? cli_parse_numbers(run, name, text, least, most, values, count) : GW_OK;
}

gw_status cli_integers(cli_run *run, const char *name, int least, int most, int64_t *values,
                       int *count) {
    const char *text = cli_text(run, name);
    if (!text)
        return GW_OK;
    const int found = read_list(text, most, NULL, values);
    if (found < least)
        return refuse_list(run, name, text, "whole number", least, most);
    if (count)
        *count = found;
    return GW_OK;
}

gw_status cli_number(cli_run *run, const char *name, double *value) {
    return cli_numbers(run, name, 1, 1, value, NULL);
}

gw_status cli_integer(cli_run *run, const char *name, int64_t low, int64_t high, int64_t *value) {
    GW_TRY(cli_integers(run, name, 1, 1, value, NULL));
    if (cli_text(run, name) && (*value < low || *value > high))
        return CLI_USAGE(run, "--%s is %lld; give %lld to %lld", name, (long long)*value,
                         (long long)low, (long long)high);
    return GW_OK;
}

gw_status cli_choice(cli_run *run, const char *name, const char *const *choices, int count,
                     int *index) {
    const char *text = cli_text(run, name);
    if (!text)
        return GW_OK;
    for (int i = 0; i < count; i++) {
        if (choices[i] && strcmp(choices[i], text) == 0) {
            *index = i;
            return GW_OK;
        }
    }
    (void)CLI_USAGE(run, "--%s is \"%s\"; use", name, text);
    return append_list("", choices, count);
}

gw_status cli_dtype(cli_run *run, const char *name, gw_dtype *dtype) {
    const char *text = cli_text(run, name);
    if (text && gw_dtype_parse(text, dtype) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    return GW_OK;
}

gw_status cli_boundary(cli_run *run, gw_boundary boundary[GW_MAX_SPATIAL_AXES]) {
    const char *text = cli_text(run, "boundary");
    for (int axis = 0; text; axis++) {
        char word[32];
        if (axis == GW_MAX_SPATIAL_AXES)
            return CLI_USAGE(run, "--boundary takes one rule, or one for each axis");
        text += strspn(text, " ");
        const int length = (int)strcspn(text, ",");
        (void)snprintf(word, sizeof word, "%.*s", length, text);
        if (gw_boundary_parse(word, &boundary[axis]) != GW_OK)
            return CLI_USAGE(run, "--%s", gw_last_error());
        text = text[length] ? text + length + 1 : NULL;
    }
    return GW_OK;
}
