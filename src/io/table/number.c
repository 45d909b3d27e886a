/* Numbers as people and spreadsheets write them. */
#include "io/table/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MOST_NUMBER_BYTES = 400 /* the largest double, written out in full */
};

/* A cell being copied into the form that strtod() takes. */
typedef struct scanner {
    const char *at, *end;
    char *out;
} scanner;

static bool next_is(const scanner *scan, const char *choices) {
    return scan->at < scan->end && strchr(choices, *scan->at);
}

static int copy_digits(scanner *scan) {
    int count = 0;
    for (; scan->at < scan->end && isdigit((unsigned char)*scan->at); count++)
        *scan->out++ = *scan->at++;
    return count;
}

static bool copy_number(scanner *scan, char mark, char *group) {
    if (next_is(scan, "+-"))
        *scan->out++ = *scan->at++;
    const bool from_zero = next_is(scan, "0");
    int digits = copy_digits(scan);
    if (digits >= 1 && digits <= 3 && !from_zero && next_is(scan, mark == '.' ? ",' " : ".' "))
        *group = *scan->at;
    while (*group && scan->at < scan->end && *scan->at == *group) {
        scan->at++;
        if (copy_digits(scan) != 3)
            return false;
    }
    if (scan->at < scan->end && *scan->at == mark) {
        scan->at++;
        *scan->out++ = '.';
        const int decimals = copy_digits(scan);
        if (decimals == 0 && mark == ',')
            return false;
        digits += decimals;
    }
    if (digits > 0 && next_is(scan, "eEdD")) { /* D is Fortran's */
        scan->at++;
        *scan->out++ = 'e';
        if (next_is(scan, "+-"))
            *scan->out++ = *scan->at++;
        return copy_digits(scan) > 0;
    }
    return digits > 0;
}

bool gw_cell_parse(const gw_cell *cell, char mark, double *value, char *group) {
    char plain[MOST_NUMBER_BYTES + 1], *divisor = NULL;
    scanner scan = {cell->text, cell->text + cell->length, plain};
    *group = 0;
    if (cell->length == 0 || cell->length > MOST_NUMBER_BYTES)
        return false;
    if (!isdigit((unsigned char)scan.end[-1]) &&
        gw_cell_is_among(cell, "nan|-nan|+nan|inf|-inf|+inf|infinity|-infinity|+infinity")) {
        memcpy(plain, cell->text, cell->length);
        scan.out += cell->length;
    } else {
        if (!copy_number(&scan, mark, group))
            return false;
        if (next_is(&scan, "/")) { /* a kernel's 1/9 */
            *scan.out++ = *scan.at++;
            divisor = scan.out;
            if (next_is(&scan, "0") || copy_digits(&scan) == 0)
                return false;
        }
        if (scan.at != scan.end)
            return false;
    }
    *scan.out = '\0';
    if (value)
        *value = strtod(plain, NULL) / (divisor ? strtod(divisor, NULL) : 1);
    return true;
}

bool gw_cell_has(const gw_cell *cell, char character) {
    return memchr(cell->text, character, cell->length) != NULL;
}

bool gw_cell_is_among(const gw_cell *cell, const char *words) {
    for (size_t length; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (length == (size_t)cell->length && strncasecmp(words, cell->text, length) == 0)
            return true;
    }
    return false;
}

bool gw_is_formula_error(const char *text) {
    if (*text != '#')
        return false;
    const size_t length = strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return (length >= 3 && (text[length + 1] == '!' || text[length + 1] == '?')) ||
           (length == 3 && strncmp(text, "#N/A", 4) == 0) ||
           (length == 2 && strncmp(text, "#NV", 3) == 0);
}

/* 2024-03-01, 1/3/2024, 01.03.2024 or 12:30, and whatever follows. */
static bool is_date_or_time(const gw_cell *cell) {
    const char *at = cell->text;
    size_t digits[3];
    char marks[3];
    for (int part = 0; part < 3; part++) {
        digits[part] = strspn(at, "0123456789");
        marks[part] = at[digits[part]];
        at += digits[part] + (marks[part] && strchr("-/.:", marks[part]));
    }
    return digits[0] > 0 && digits[1] > 0 &&
           (marks[0] == ':' || (marks[0] == marks[1] && digits[2] >= 2 && digits[1] <= 2));
}

static bool stands_for_number(const gw_cell *cell) {
    if (gw_is_formula_error(cell->text) || gw_cell_is_among(cell, "na|n/a|null|none|-|--|?|..."))
        return true;
    /* A letter typed for the digit it looks like, as in O.5. */
    int alike = 0;
    while (alike < cell->length && strchr("0123456789+-.,OolI", cell->text[alike]))
        alike++;
    if (alike == cell->length && alike > 2 && (gw_cell_has(cell, '.') || gw_cell_has(cell, ',')))
        return !is_date_or_time(cell);
    /* A digit before any letter, as in $5, (5) and 5%. */
    for (int i = 0; i < cell->length; i++) {
        const unsigned char byte = cell->text[i];
        if (isalpha(byte) || (byte >= 0xC3 && byte != 0xE2)) /* past Latin-1's and other signs */
            return false;
        if (isdigit(byte))
            return !is_date_or_time(cell);
    }
    return false;
}

gw_cell gw_cell_make(const char *text, int64_t length, bool quoted) {
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    for (; length > 0 && isspace((unsigned char)*text); length--)
        text++;
    gw_cell cell = {.text = text, .length = (int)length, .quoted = quoted};
    char group;
    cell.with_point = gw_cell_parse(&cell, '.', NULL, &group);
    cell.with_comma = gw_cell_parse(&cell, ',', NULL, &group);
    cell.kind = length == 0                          ? GW_CELL_EMPTY
                : cell.with_point || cell.with_comma ? GW_CELL_NUMBER
                : stands_for_number(&cell)           ? GW_CELL_BROKEN
                                                     : GW_CELL_WORD;
    return cell;
}

gw_cell_words gw_cell_shown(const gw_cell *cell) {
    gw_cell_words shown = {""};
    for (int i = 0; i < cell->length && i < (int)sizeof shown.text - 1; i++) {
        const unsigned char byte = cell->text[i];
        shown.text[i] = (char)(isprint(byte) ? byte : isspace(byte) ? ' ' : '?');
    }
    return shown;
}
