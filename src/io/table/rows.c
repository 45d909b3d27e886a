/* Splitting a table's text into rows and cells, and finding its separator. */
#include "io/table/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_QUOTED_BYTES = 500, /* a quote that is not closed by then is only a character */
    VOTING_ROWS = 200
};

static bool is_blank(char character) {
    return character == ' ' || character == '\t';
}

/* The quote that closes the one at `at`, or NULL. */
static const char *closing_quote(const char *at) {
    for (int i = 1; i < MOST_QUOTED_BYTES && at[i]; i++)
        if (at[i] == '"' && at[++i] != '"')
            return strchr(" \t,;\r\n", at[i]) ? at + i - 1 : NULL;
    return NULL;
}

size_t gw_comment_mark_bytes(const char *text) {
    return gw_is_formula_error(text) ? 0 : strncmp(text, "//", 2) == 0 ? 2 : strspn(text, "#%!");
}

/* Where a row's cells end: at its line's end, or at a comment. A quoted cell may span lines. */
static const char *find_end(const char *start, int *line) {
    const char *at = start;
    for (; *at && *at != '\r' && *at != '\n'; at++) {
        if (at > start && !strchr(" \t,;", at[-1]))
            continue;
        /* "#3" between separators is a label. */
        if (at > start && is_blank(at[-1]) && *at != '!' && *at != '%' &&
            gw_comment_mark_bytes(at) && !isdigit((unsigned char)at[1]))
            break;
        for (const char *quote = *at == '"' ? closing_quote(at) : NULL; quote && at < quote; at++)
            *line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    }
    return at;
}

gw_status gw_sheet_add_row(gw_sheet *sheet, const gw_row *row) {
    GW_TRY(gw_io_grow(sheet->row_count, sizeof *row, &sheet->rows, &sheet->row_capacity));
    sheet->rows[sheet->row_count++] = *row;
    return GW_OK;
}

static gw_status find_rows(const char *text, gw_sheet *sheet) {
    for (int line = 1; *text; line++) {
        const char *start = text + strspn(text, " \t");
        const size_t mark = gw_comment_mark_bytes(start);
        gw_row row = {.text = mark ? start + mark : text, .line = line, .comment = mark > 0};
        row.end = mark ? row.text + strcspn(row.text, "\r\n") : find_end(text, &line);
        /* A row of empty cells is a blank row, but a lone "" is how one column marks a gap. */
        const bool gap = !mark && row.end - row.text == 2 && strncmp(row.text, "\"\"", 2) == 0;
        if (gap || row.text + strspn(row.text, " \t,;\"") < row.end)
            GW_TRY(gw_sheet_add_row(sheet, &row));
        text = row.end + strcspn(row.end, "\r\n");
        text += text[0] == '\r' && text[1] == '\n' ? 2 : *text != '\0';
    }
    return GW_OK;
}

/* Takes the cell at `*at`, and moves past its separator. `*at` is NULL after the last. */
static gw_cell next_cell(const char **at, const char *end, char separator) {
    const char *start = *at;
    while (start < end && is_blank(*start) && (separator == ' ' || *start != separator))
        start++;
    const char *quote = start < end && *start == '"' ? closing_quote(start) : NULL;
    const char *stop = quote && quote < end ? quote : start;
    while (stop < end && (separator == ' ' ? !is_blank(*stop) : *stop != separator))
        stop++;
    *at = stop < end ? stop + 1 : NULL;
    if (quote && quote < stop && quote + 1 + strspn(quote + 1, " \t") >= stop)
        return gw_cell_make(start + 1, quote - start - 1, true);
    return gw_cell_make(start, stop - start, false);
}

/* Whether a cell is several numbers that another separator would part. */
static bool is_several(const gw_cell *cell, char separator) {
    if (cell->kind == GW_CELL_NUMBER)
        return separator == ',' && !cell->quoted && gw_cell_has(cell, ' ');
    int plain = 0;
    while (plain < cell->length && strchr("0123456789+-.eE ,;\t", cell->text[plain]))
        plain++;
    return cell->kind == GW_CELL_BROKEN && plain == cell->length && !cell->quoted &&
           strcspn(cell->text, " ,;\t") < (size_t)cell->length;
}

static bool splits_well(const gw_row *row, char separator) {
    int cells = 0, numbers = 0;
    for (const char *at = row->text; at;) {
        const gw_cell cell = next_cell(&at, row->end, separator);
        if (is_several(&cell, separator))
            return false;
        cells += separator != ' ' || cell.length > 0;
        numbers += cell.kind == GW_CELL_NUMBER;
    }
    return cells > 1 && numbers > 0;
}

/* Each of the last rows, where no title is, votes for the first separator that splits it into
 * numbers. Rows of one number vote for none, which is as good as spaces. */
static char find_separator(const gw_sheet *sheet) {
    static const char SEPARATORS[] = "\t;, ";
    int votes[4] = {0}, best = 3, asked = 0;
    for (int64_t i = sheet->row_count - 1; i >= 0 && asked < VOTING_ROWS; i--) {
        if (sheet->rows[i].comment)
            continue;
        asked++;
        int choice = 0;
        while (choice < 4 && !splits_well(&sheet->rows[i], SEPARATORS[choice]))
            choice++;
        if (choice < 4 && ++votes[choice] > votes[best])
            best = choice;
    }
    return SEPARATORS[best];
}

static gw_status split_row(gw_sheet *sheet, gw_row *row, char separator) {
    row->first = (int)sheet->cell_count;
    row->count = row->separated = row->numbers = row->broken = 0;
    for (const char *at = row->text; at;) {
        const gw_cell cell = next_cell(&at, row->end, separator);
        const bool is_unit = cell.kind == GW_CELL_WORD && strchr("([", cell.text[0]);
        if (separator == ' ' && cell.length == 0 && !cell.quoted)
            continue;
        gw_cell *last = row->count > 0 ? &sheet->cells[sheet->cell_count - 1] : NULL;
        if (separator == ' ' && is_unit && last && row->numbers == 0 &&
            !strchr("([-", *last->text)) { /* "x (m)" is one heading */
            last->length = (int)(cell.text + cell.length - last->text);
            continue;
        }
        GW_TRY(gw_io_grow(sheet->cell_count, sizeof cell, &sheet->cells, &sheet->cell_capacity));
        sheet->cells[sheet->cell_count++] = cell;
        row->separated++;
        row->count = cell.length > 0 ? row->separated : row->count;
        row->numbers += cell.kind == GW_CELL_NUMBER;
        row->broken += cell.kind == GW_CELL_BROKEN;
    }
    return GW_OK;
}

static bool row_has(const gw_row *row, char character) {
    return memchr(row->text, character, row->end - row->text) != NULL;
}

static gw_status split_rows(gw_sheet *sheet, char separator) {
    sheet->separator = separator;
    sheet->cell_count = 0;
    for (int64_t i = 0; i < sheet->row_count; i++) {
        gw_row *row = &sheet->rows[i];
        GW_TRY(split_row(sheet, row, separator));
        /* A typed header need not be separated as the numbers are. */
        for (const char *other = "\t;, "; *other && row->count == 1 && row->numbers == 0; other++)
            if (*other != separator && row_has(row, *other) && row->broken == 0 &&
                (row->comment || *other != ' '))
                GW_TRY(split_row(sheet, row, *other));
    }
    return GW_OK;
}

/* Lines such as "1,5" are two columns, or one with decimal commas. */
static gw_status weigh_lone_commas(const gw_sheet *sheet, int64_t columns, bool *decimal) {
    const gw_row *heading = NULL, *example = NULL;
    bool no_integer = false, below_one = true, some_whole = false;
    int pairs = 0;
    *decimal = false;
    for (const gw_row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
        const gw_cell whole = gw_cell_make(row->text, row->end - row->text, false);
        if (row->comment || row->numbers == 0 ||
            (!example && whole.kind == GW_CELL_WORD && row->count != 2 && row->numbers < 2)) {
            heading = example || row->comment ? heading : row;
            continue;
        }
        if (!whole.with_comma || gw_cell_has(&whole, '.') || row->numbers != row->separated)
            return GW_OK;
        some_whole |= row->count == 1;
        if (row->count == 1)
            continue;
        const gw_cell *before = gw_sheet_cell(sheet, row, 0), *after = before + 1;
        no_integer |= gw_cell_is_among(before, "-0") || (after->length > 1 && *after->text == '0');
        below_one &= gw_cell_is_among(before, "0|-0");
        example = example ? example : row;
        pairs++;
    }
    if (!example || (heading && heading->count == 2) || (columns == 2 && !no_integer))
        return GW_OK;
    *decimal = no_integer || (some_whole && below_one) ||
               (columns == 1 && (some_whole || heading || (below_one && pairs > 1)));
    if (*decimal || !(heading || columns == 1 || (below_one && pairs > 1)))
        return GW_OK;
    const gw_cell whole = gw_cell_make(example->text, example->end - example->text, false);
    return GW_BAD_FILE("line %d: \"%s\" may be two numbers or one with a decimal comma; put a "
                       "space after the comma, or use a decimal point",
                       example->line, gw_cell_shown(&whole).text);
}

/* A spreadsheet puts as many tabs in every row. Rows with as many numbers but more or fewer tabs
 * were lined up by hand, and have no empty cells. */
static bool is_lined_up(const gw_sheet *sheet) {
    const gw_row *first = NULL;
    bool uneven = false;
    for (const gw_row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
        if (row->comment || row->numbers == 0)
            continue;
        first = first ? first : row;
        if (row->numbers != first->numbers)
            return false;
        uneven |= row->count != first->count && row->separated != first->separated;
    }
    return uneven;
}

gw_status gw_sheet_split(char *text, int64_t columns, gw_sheet *sheet) {
    *sheet = (gw_sheet){.divisor = 1};
    GW_TRY(gw_sheet_find_bracketed_rows(text, sheet));
    if (sheet->bracketed)
        return split_rows(sheet, ' ');
    GW_TRY(find_rows(text, sheet));
    if (sheet->row_count == 0)
        return GW_BAD_FILE("holds no numbers");
    GW_TRY(split_rows(sheet, find_separator(sheet)));
    bool by_spaces = sheet->separator == '\t' && is_lined_up(sheet);
    if (sheet->separator == ',')
        GW_TRY(weigh_lone_commas(sheet, columns, &by_spaces));
    return by_spaces ? split_rows(sheet, ' ') : GW_OK;
}

void gw_sheet_free(gw_sheet *sheet) {
    free(sheet->rows);
    free(sheet->cells);
}

const gw_cell *gw_sheet_cell(const gw_sheet *sheet, const gw_row *row, int column) {
    static const gw_cell EMPTY = {.text = ""};
    return column >= 0 && column < row->count ? &sheet->cells[row->first + column] : &EMPTY;
}
