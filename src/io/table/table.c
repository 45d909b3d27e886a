/* Number tables: the decimal mark, the order of the rows, the values, and the public calls. */
#include "io/table/table.h"
#include "platform/files.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A cell that shows how the table writes its numbers. */
typedef struct witness {
    const gw_cell *cell;
    int line;
} witness;

typedef struct evidence {
    witness point, comma;               /* can be read with that decimal mark only */
    witness either_point, either_comma; /* 1.500 and 1,500 */
    witness spaced;                     /* 1 500 */
    witness plain;                      /* 1500, which shows nothing */
    bool grouped;                       /* some number has a thousands mark beyond doubt */
} evidence;

static void note(evidence *seen, const gw_cell *cell, int line) {
    witness *kind = !cell->with_comma        ? &seen->point
                    : !cell->with_point      ? &seen->comma
                    : gw_cell_has(cell, '.') ? &seen->either_point
                    : gw_cell_has(cell, ',') ? &seen->either_comma
                                             : &seen->plain;
    if (!kind->cell)
        *kind = (witness){cell, line};
    if (!seen->spaced.cell && !cell->quoted && gw_cell_has(cell, ' '))
        seen->spaced = (witness){cell, line};
    char group;
    if (cell->with_point != cell->with_comma &&
        gw_cell_parse(cell, cell->with_point ? '.' : ',', NULL, &group))
        seen->grouped |= group == '.' || group == ',';
}

static gw_status refuse_mix(witness a, witness b) {
    return GW_BAD_FILE(
        "line %d has \"%s\" and line %d has \"%s\"; use one decimal mark throughout, "
        "and no thousands mark",
        a.line, gw_cell_shown(a.cell).text, b.line, gw_cell_shown(b.cell).text);
}

static gw_status choose_mark(const evidence *seen, char separator, char *mark) {
    if (seen->spaced.cell && separator != ';')
        return GW_BAD_FILE("line %d: \"%s\" may be one number or several; use one separator "
                           "throughout, and no thousands mark",
                           seen->spaced.line, gw_cell_shown(seen->spaced.cell).text);
    /* Beside a sure cell, a doubtful one with the other mark is thousands if others are too. */
    const witness none = {0};
    const witness point = seen->point.cell ? seen->point
                          : seen->grouped  ? none
                                           : seen->either_point;
    const witness comma = seen->comma.cell ? seen->comma
                          : seen->grouped  ? none
                                           : seen->either_comma;
    if (point.cell && comma.cell)
        return refuse_mix(point, comma);
    *mark = comma.cell ? ',' : '.';
    /* With no sure cell: semicolons go with decimal commas, other separators with points. */
    const witness doubt = separator == ';' ? point : comma;
    if (doubt.cell && !seen->point.cell && !seen->comma.cell)
        return GW_BAD_FILE(
            "line %d: \"%s\" may have a decimal mark or a thousands mark; remove the "
            "mark, or add a 0 after the decimals",
            doubt.line, gw_cell_shown(doubt.cell).text);
    return GW_OK;
}

/* ---- Order ---- */

typedef struct place {
    const gw_row *row;
    double key;
} place;

static int compare_places(const void *a, const void *b) {
    const place *first = a, *second = b;
    return first->key != second->key ? (first->key > second->key) - (first->key < second->key)
                                     : first->row->line - second->row->line;
}

static gw_status read_cell(const gw_sheet *sheet, const gw_row *row, int column, char mark,
                           double *value) {
    const gw_cell *cell = gw_sheet_cell(sheet, row, column);
    const bool spelled = gw_cell_has(cell, 'i') || gw_cell_has(cell, 'I');
    char group;
    if (!gw_cell_parse(cell, mark, value, &group) || (isinf(*value) && !spelled))
        return GW_BAD_FILE("line %d: \"%s\" is %s", row->line, gw_cell_shown(cell).text,
                           cell->kind == GW_CELL_NUMBER ? "beyond float64" : "not a number");
    return GW_OK;
}

/* A frame may be named by its file, as in t003.tif: then the last digits count. */
static bool read_key(const gw_cell *cell, gw_key kind, char mark, double *key) {
    char group;
    gw_cell digits = *cell;
    if (kind == GW_KEY_FRAME && cell->kind != GW_CELL_NUMBER) {
        const char *end = cell->text + cell->length;
        while (end > cell->text && !isdigit((unsigned char)end[-1]))
            end--;
        for (digits.text = end;
             digits.text > cell->text && isdigit((unsigned char)digits.text[-1]);)
            digits.text--;
        digits.length = (int)(end - digits.text);
    }
    return gw_cell_parse(&digits, mark, key, &group) && isfinite(*key);
}

/* By the first key that the rows have numbers for, if any. */
static gw_status sort_rows(const gw_sheet *sheet, const gw_body *body, char mark, place *places) {
    for (gw_key kind = 0; kind < GW_KEYS; kind++) {
        const int column = body->keys[kind];
        const gw_row *keyless = NULL;
        int64_t keyed = 0;
        for (place *at = places; column >= 0 && at < places + body->rows; at++) {
            const bool read = read_key(gw_sheet_cell(sheet, at->row, column), kind, mark, &at->key);
            keyed += read;
            keyless = read ? keyless : at->row;
        }
        if (keyed == 0)
            continue;
        const gw_cell_words name =
            gw_cell_shown(gw_sheet_cell(sheet, body->header, column - body->header_shift));
        if (keyless)
            return GW_BAD_FILE("line %d has no number for its %s", keyless->line, name.text);
        qsort(places, body->rows, sizeof *places, compare_places);
        for (const place *at = places + 1; at < places + body->rows; at++) {
            if (at->key == at[-1].key)
                return GW_BAD_FILE("lines %d and %d both have %s %.10g", at[-1].row->line,
                                   at->row->line, name.text, at->key);
            const bool counted = kind == GW_KEY_FRAME && at->key == floor(at->key);
            if (counted && at->key - at[-1].key != places[1].key - places[0].key)
                return GW_BAD_FILE("line %d: %s %.10g follows %.10g, which is another step than "
                                   "before; give a row for each",
                                   at->row->line, name.text, at->key, at[-1].key);
        }
        break;
    }
    return GW_OK;
}

/* ---- Values ---- */

static gw_status find_mark(const gw_sheet *sheet, const gw_body *body, char *mark) {
    evidence seen = {0};
    for (const gw_row *row = body->top; row < body->end; row++) {
        for (int i = 0; !row->comment && i < body->count; i++)
            note(&seen, gw_sheet_cell(sheet, row, body->columns[i]), row->line);
        const gw_cell *time = gw_sheet_cell(sheet, row, body->keys[GW_KEY_TIME]);
        if (!row->comment && time->kind == GW_CELL_NUMBER)
            note(&seen, time, row->line);
    }
    return choose_mark(&seen, sheet->separator, mark);
}

static gw_status read_columns(const gw_sheet *sheet, const gw_body *body, const place *places,
                              char mark, const char *unit, gw_table *table) {
    GW_TRY(gw_io_allocate(body->rows * body->count, sizeof *table->values, &table->values));
    table->rows = body->rows;
    table->columns = body->count;
    for (int i = 0; i < body->count; i++) {
        gw_scale scale;
        GW_TRY(gw_column_scale(sheet, body, body->columns[i], unit, &scale));
        for (int64_t row = 0; row < body->rows; row++) {
            double *value = table->values + row * body->count + i;
            GW_TRY(read_cell(sheet, places[row].row, body->columns[i], mark, value));
            *value = *value * scale.times / (scale.over * sheet->divisor);
        }
    }
    return GW_OK;
}

static gw_status read_values(const gw_sheet *sheet, const gw_body *body,
                             const gw_table_options *options, gw_table *table) {
    char mark;
    place *places;
    GW_TRY(find_mark(sheet, body, &mark));
    GW_TRY(gw_io_allocate(body->rows, sizeof *places, &places));
    place *next = places;
    for (const gw_row *row = body->top; row < body->end; row++)
        if (!row->comment)
            next++->row = row;
    gw_status status = sort_rows(sheet, body, mark, places);
    if (status == GW_OK)
        status = read_columns(sheet, body, places, mark, options->unit, table);
    gw_body times = *body;
    times.columns = &times.keys[GW_KEY_TIME];
    times.count = 1;
    if (status == GW_OK && options->times && *times.columns >= 0)
        status = read_columns(sheet, &times, places, mark, "s", options->times);
    free(places);
    return status;
}

static gw_status read_names(const gw_table_options *options, gw_names *names) {
    *names = (gw_names){.text = options->names ? options->names : ""};
    for (const char *at = names->text; *at;) {
        const size_t length = strcspn(at, ",");
        const gw_cell name = gw_cell_make(at, (int64_t)length, false);
        if (name.length == 0 || names->count == GW_MOST_NAMES)
            return GW_FAIL(GW_ERROR_VALUE, "names is \"%.100s\"; give 1 to %d between commas",
                           names->text, GW_MOST_NAMES);
        names->name[names->count++] = name;
        at += length + (at[length] == ',');
    }
    if (options->columns < 0 ||
        (options->columns && names->count && options->columns != names->count))
        return GW_FAIL(GW_ERROR_VALUE, "columns is %lld; use 0, or as many as there are names",
                       (long long)options->columns);
    return GW_OK;
}

static gw_status read_sheet(char *text, const gw_table_options *options, gw_sheet *sheet,
                            gw_body *body, gw_table *table) {
    gw_names names;
    GW_TRY(read_names(options, &names));
    const int64_t wanted = names.count ? names.count : options->columns;
    GW_TRY(gw_sheet_split(text, wanted, sheet));
    GW_TRY(gw_sheet_find_body(sheet, &names, options->ordered, body));
    if (wanted && wanted != body->count)
        return GW_BAD_FILE("line %d has %d number%s, but each row needs %lld%s%s", body->top->line,
                           body->count, body->count == 1 ? "" : "s", (long long)wanted,
                           names.count ? ", or a header with " : "", names.text);
    return read_values(sheet, body, options, table);
}

gw_status gw_table_parse(FILE *stream, const gw_table_options *options, gw_table *table) {
    gw_table_options full;
    *table = (gw_table){0};
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    if (full.times)
        *full.times = (gw_table){0};
    char *text;
    gw_sheet sheet = {0};
    gw_body body = {0};
    gw_status status = gw_table_load(stream, &text);
    if (status == GW_OK)
        status = read_sheet(text, &full, &sheet, &body, table);
    if (status != GW_OK) {
        gw_table_free(table);
        gw_table_free(full.times);
    }
    free(body.columns);
    gw_sheet_free(&sheet);
    free(text);
    return status;
}

gw_status gw_table_read(const char *path, const gw_table_options *options, gw_table *table) {
    GW_REQUIRE(table);
    *table = (gw_table){0};
    GW_REQUIRE(path);
    FILE *stream = gw_file_open_to_read(path);
    if (!stream)
        return GW_BAD_FILE("%s: cannot be read: %s", path, strerror(errno));
    const gw_locale locale = gw_locale_enter();
    const gw_status status = gw_table_parse(stream, options, table);
    gw_locale_leave(locale);
    (void)fclose(stream);
    return gw_path_blame(path, status);
}

void gw_table_free(gw_table *table) {
    if (!table)
        return;
    free(table->values);
    *table = (gw_table){0};
}
