/* A matrix pasted from a program: [[1, 2], [3, 4]] from Python or JSON, NumPy's printout of it,
 * [1 2; 3 4] from MATLAB or Julia, or C's braces. */
#include "io/table/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define BLANKS " \t\r\n"

/* NumPy wraps a printed row at 75 characters, so a line about that long may go on in the next. */
enum {
    LEAST_WRAPPED = 60,
    MOST_WRAPPED = 75
};

static bool ends_line(const char *at) {
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

static const char *line_start(const char *text, const char *at) {
    while (at > text && !strchr("\r\n", at[-1]))
        at--;
    return at;
}

static const char *past_comments(const char *at) {
    for (at += strspn(at, BLANKS); gw_comment_mark_bytes(at); at += strspn(at, BLANKS))
        at += strcspn(at, "\r\n");
    return at;
}

/* The bracket that opens the matrix, or NULL. No line above it has a number. */
static const char *find_opening(const char *text) {
    for (const char *at = past_comments(text); *at;) {
        const size_t length = strcspn(at, "\r\n");
        const char *equals = memchr(at, '=', length), *from = equals ? equals : at;
        const char *open = from + strcspn(from, "[{\r\n");
        if (*open == '[' || *open == '{') {
            const char *first = past_comments(open + strspn(open, "[{" BLANKS));
            first += strspn(first, "[{+-." BLANKS);
            if (isdigit((unsigned char)*first) || strncmp(first, "nan", 3) == 0)
                return open;
        }
        if (strcspn(at, "0123456789") < length)
            return NULL;
        at = past_comments(at + length);
    }
    return NULL;
}

/* Just past the last of the groups that start at `at`, or NULL if one is not closed. */
static const char *find_closing(const char *at) {
    for (int depth = 0; *at; at = past_comments(at + 1)) {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        const char *next = depth ? at : past_comments(at + 1 + (at[1] == ',' || at[1] == ';'));
        if (depth == 0 && *next != '[' && *next != '{')
            return at + 1;
        at = depth ? at : next - 1;
    }
    return NULL;
}

/* Whether there is no more before the bracket than "k = np.array(". */
static bool is_plain_head(const char *at, const char *open) {
    const char *equals = memchr(at, '=', open - at);
    at = equals ? equals + 1 : at;
    at += strspn(at, " \t");
    if (isalpha((unsigned char)*at) && at[strspn(at, NAME_CHARACTERS)] == '(')
        at += strspn(at, NAME_CHARACTERS) + 1;
    return at + strspn(at, " \t") == open;
}

/* Passes over ", dtype=float32) / 16;" and takes its divisor. */
static const char *read_tail(const char *at, double *divisor) {
    at += strspn(at, "," BLANKS);
    if (strncmp(at, "dtype", 5) == 0)
        at += strspn(at, NAME_CHARACTERS " ='\"");
    at += strspn(at, ") \t");
    char *end = NULL;
    if (*at == '/' && strtod(at + 1, &end) > 0) {
        *divisor = strtod(at + 1, NULL);
        at = end;
    }
    return past_comments(at + strspn(at, "; \t"));
}

static gw_status end_row(gw_sheet *sheet, gw_row *row, const char *at) {
    gw_row ended = *row;
    ended.end = at;
    row->text = NULL;
    return ended.text ? gw_sheet_add_row(sheet, &ended) : GW_OK;
}

/* Leaves only the cells and spaces between them. */
static gw_status cut_rows(char *at, const char *close, int line, gw_sheet *sheet) {
    gw_row row = {0};
    const char *start = at;
    char last = '['; /* that is not blank */
    for (int depth = 0; at < close; at++) {
        if (gw_comment_mark_bytes(at))
            memset(at, ' ', strcspn(at, "\r\n"));
        const char now = *at;
        const bool breaks = ends_line(at) && depth == 1 && row.text;
        depth += (now == '[' || now == '{') - (now == ']' || now == '}');
        if (depth > 2)
            return GW_BAD_FILE("line %d: brackets three deep are no table; use .npy", line);
        if (now == ',' && strchr(",;[{", last))
            return GW_BAD_FILE("line %d: a cell is empty", line);
        if (breaks && (last == ',' || (at - start >= LEAST_WRAPPED && at - start <= MOST_WRAPPED)))
            return GW_BAD_FILE("line %d may end a row or go on in the next; give each row brackets "
                               "of its own, or remove them all",
                               line);
        if (breaks || strchr("[]{};", now))
            GW_TRY(end_row(sheet, &row, at));
        line += ends_line(at);
        start = ends_line(at) ? at + 1 : start;
        last = (char)(strchr(BLANKS, now) ? last : now);
        if (strchr("[]{};," BLANKS, now))
            *at = ' ';
        else if (!row.text)
            row = (gw_row){.text = at, .line = line};
    }
    return GW_OK;
}

gw_status gw_sheet_find_bracketed_rows(char *text, gw_sheet *sheet) {
    const char *open = find_opening(text), *close = open ? find_closing(open) : NULL;
    if (!close)
        return GW_OK;
    double divisor = 1;
    const char *rest = read_tail(close, &divisor);
    if (*past_comments(rest + strcspn(rest, "\r\n")))
        return GW_OK; /* the brackets were part of a title */
    int line = 1;
    for (const char *at = text; at < open; at++)
        line += ends_line(at);
    if (*rest || !is_plain_head(line_start(text, open), open))
        return GW_BAD_FILE("line %d: the matrix is part of a formula; give its values alone", line);
    sheet->bracketed = true;
    sheet->divisor = divisor;
    return cut_rows(text + (open - text), close, line, sheet);
}
