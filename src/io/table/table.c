/* Number tables: the decimal mark, the values, and the public calls. */
#include "io/table/table.h"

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
    bool grouped;                       /* some number has a thousands mark beyond doubt */
} evidence;

static void note(evidence *seen, const gw_cell *cell, int line) {
    witness *kind = !cell->with_comma        ? &seen->point
                    : !cell->with_point      ? &seen->comma
                    : gw_cell_has(cell, '.') ? &seen->either_point
                    : gw_cell_has(cell, ',') ? &seen->either_comma
                                             : NULL;
    if (kind && !kind->cell)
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

static gw_status read_values(const gw_sheet *sheet, const gw_region *region, gw_table *table) {
    evidence seen = {0};
    for (const gw_row *row = region->top; row < region->end; row++)
        for (int i = 0; !row->comment && i < region->count; i++)
            note(&seen, gw_sheet_cell(sheet, row, region->columns[i]), row->line);
    char mark, group;
    GW_TRY(choose_mark(&seen, sheet->separator, &mark));

    GW_TRY(gw_io_allocate(region->rows * region->count, sizeof *table->values, &table->values));
    table->rows = region->rows;
    table->columns = region->count;
    double *value = table->values;
    for (const gw_row *row = region->top; row < region->end; row++) {
        for (int i = 0; !row->comment && i < region->count; i++, value++) {
            const gw_cell *cell = gw_sheet_cell(sheet, row, region->columns[i]);
            const bool spelled = gw_cell_has(cell, 'i') || gw_cell_has(cell, 'I');
            if (!gw_cell_parse(cell, mark, value, &group) || (isinf(*value) && !spelled))
                return GW_BAD_FILE("line %d: \"%s\" is beyond float64", row->line,
                                   gw_cell_shown(cell).text);
        }
    }
    return GW_OK;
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

static gw_status read_sheet(const char *text, const gw_table_options *options, gw_sheet *sheet,
                            gw_region *region, gw_table *table) {
    gw_names names;
    GW_TRY(read_names(options, &names));
    const int64_t wanted = names.count ? names.count : options->columns;
    GW_TRY(gw_sheet_split(text, wanted, sheet));
    GW_TRY(gw_sheet_find_region(sheet, &names, region));
    if (wanted && wanted != region->count)
        return GW_BAD_FILE("line %d has %d number%s, but each row needs %lld%s%s",
                           region->top->line, region->count, region->count == 1 ? "" : "s",
                           (long long)wanted, names.count ? ", or a header with " : "", names.text);
    return read_values(sheet, region, table);
}

gw_status gw_table_parse(FILE *stream, const gw_table_options *options, gw_table *table) {
    gw_table_options full;
    *table = (gw_table){0};
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    char *text;
    gw_sheet sheet = {0};
    gw_region region = {0};
    gw_status status = gw_table_load(stream, &text);
    if (status == GW_OK)
        status = read_sheet(text, &full, &sheet, &region, table);
    if (status != GW_OK)
        gw_table_free(table);
    free(region.columns);
    gw_sheet_free(&sheet);
    free(text);
    return status;
}

gw_status gw_table_read(const char *path, const gw_table_options *options, gw_table *table) {
    GW_REQUIRE(table);
    *table = (gw_table){0};
    GW_REQUIRE(path);
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return GW_BAD_FILE("%s: cannot be read: %s", path, strerror(errno));
    const locale_t locale = gw_locale_enter();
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
