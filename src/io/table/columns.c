/* Which rows and columns of a sheet are the numbers, and which are title, header and labels. */
#include "io/table/table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LABEL_HEADINGS "id|index|idx|no|no.|nr|nr.|name|label|station|receiver|frame|unnamed: 0"

/* What the rows of numbers look like as a whole. */
typedef struct survey {
    const gw_sheet *sheet;
    gw_body *body;
    int width;
    uint8_t *kinds;       /* of each column: the most number-like kind of cell in it */
    int start, stop;      /* the columns from the first with numbers to the last */
    const gw_row *widest; /* a row that reaches `stop` */
    bool ordered;
} survey;

static bool has_digit(const gw_row *row) {
    return row->text + strcspn(row->text, "0123456789\r\n") < row->end;
}

/* Whether a row above the numbers is a title, beyond doubt. `model` is a row of numbers. */
static bool is_title(const gw_sheet *sheet, const gw_row *row, const gw_row *model,
                     bool header_follows) {
    int labels = 0, words = 0;
    while (gw_sheet_cell(sheet, model, labels)->kind < GW_CELL_BROKEN)
        labels++;
    for (int column = labels; column < row->count; column++)
        words +=
            gw_sheet_cell(sheet, row, column)->kind == GW_CELL_WORD &&
            (column >= model->count || gw_sheet_cell(sheet, model, column)->kind == GW_CELL_NUMBER);
    const gw_cell *first = gw_sheet_cell(sheet, row, 0);
    if (row->count == 0)
        return model->count > 1;
    if (row->numbers == 0)
        return row->broken == 0 || words > 0 ||
               (row->count < model->count && gw_cell_has(first, ' '));
    const bool starts_with_word = labels == 0 && first->kind == GW_CELL_WORD;
    if (starts_with_word && header_follows)
        return true;
    if (row->numbers >= model->numbers &&
        gw_sheet_cell(sheet, row, row->count - 1)->kind == GW_CELL_NUMBER)
        return false;
    return words >= 2 || (starts_with_word && row->count != model->count);
}

/* Anywhere else, a row of dashes stands for missing numbers. */
static bool is_units_under_header(const gw_sheet *sheet, const gw_row *row) {
    return row > sheet->rows && row[-1].numbers == 0 && row[-1].count >= row->count &&
           !gw_row_is_units(sheet, row - 1) && gw_row_is_units(sheet, row);
}

/* Whether a row of no numbers below them is a note, and not a label that has lost its own. */
static bool is_closing_note(const gw_sheet *sheet, const gw_row *row, const gw_row *model) {
    if (row->broken > 0 || (row->count == 0 && model->count == 1) ||
        (row->count > 1 && row->count == model->count))
        return false;
    const bool could_be_label = gw_sheet_cell(sheet, model, 0)->kind == GW_CELL_WORD &&
                                isalpha((unsigned char)*gw_sheet_cell(sheet, row, 0)->text);
    return memchr(row->text, ' ', row->end - row->text) || !(could_be_label || has_digit(row));
}

/* Whether the row is 0, 1, 2, ... from column `from` on: the header of an unnamed data frame. */
static bool counts_up(const gw_sheet *sheet, const gw_row *row, int from) {
    for (int column = from; column < row->count; column++) {
        char number[16];
        (void)snprintf(number, sizeof number, "%d", column - from);
        if (!gw_cell_is_among(gw_sheet_cell(sheet, row, column), number))
            return false;
    }
    return row->count > from;
}

static gw_status skip_counting_header(const gw_sheet *sheet, gw_body *body) {
    const gw_row *top = body->top, *next = top + 1;
    if (next == body->end || next->comment || next->count != top->count)
        return GW_OK;
    const gw_cell *below = gw_sheet_cell(sheet, next, 0);
    if (gw_sheet_cell(sheet, top, 0)->length == 0 && counts_up(sheet, top, 1) &&
        (below->kind == GW_CELL_WORD || gw_cell_is_among(below, "0"))) {
        body->top++;
        return GW_OK;
    }
    bool all_marked = top->count > 1 && counts_up(sheet, top, 0);
    for (int column = 0; column < next->count; column++)
        all_marked &= gw_cell_has(gw_sheet_cell(sheet, next, column), '.');
    if (all_marked && sheet->separator != ' ')
        return GW_BAD_FILE("line %d: 0, 1, ... may be column numbers or values; remove the line, "
                           "or write 0.0",
                           top->line);
    return GW_OK;
}

static gw_status find_rows(const gw_sheet *sheet, gw_body *body) {
    const gw_row *end = sheet->rows + sheet->row_count, *model = NULL, *header = NULL;
    for (const gw_row *row = sheet->rows; row < end; row++)
        if (!row->comment && row->numbers > 0)
            model = row;
    for (const gw_row *row = sheet->rows; !model && row < end; row++)
        for (int column = 0; !row->comment && column < row->count; column++)
            if (gw_sheet_cell(sheet, row, column)->kind == GW_CELL_BROKEN)
                return GW_BAD_FILE("line %d: \"%s\" is not a number", row->line,
                                   gw_cell_shown(gw_sheet_cell(sheet, row, column)).text);
    if (!model)
        return GW_BAD_FILE("holds no numbers");
    for (const gw_row *row = sheet->rows; row < model; row++)
        if (!row->comment && row->numbers + row->broken == 0 && row->count == model->count)
            header = row;

    if (sheet->bracketed) {
        *body = (gw_body){.top = sheet->rows, .end = end};
        return GW_OK;
    }

    const gw_row *top = sheet->rows;
    while (top < model && (top->comment || is_title(sheet, top, model, header && top < header) ||
                           is_units_under_header(sheet, top)))
        top++;
    while (end - 1 > model && (end[-1].comment || is_closing_note(sheet, end - 1, model)))
        end--;
    *body = (gw_body){.top = top, .end = end};
    return skip_counting_header(sheet, body);
}

static gw_status survey_columns(survey *table) {
    gw_body *body = table->body;
    for (const gw_row *row = body->top; row < body->end; row++)
        if (!row->comment && row->count > table->width)
            table->width = row->count;
    GW_TRY(gw_io_allocate(table->width, 1, &table->kinds));
    GW_TRY(gw_io_allocate(table->width + GW_MOST_NAMES, sizeof(int), &body->columns));
    table->start = table->width;
    table->widest = body->top;
    for (const gw_row *row = body->top; row < body->end; row++) {
        body->rows += !row->comment;
        for (int column = 0; !row->comment && column < row->count; column++) {
            const uint8_t kind = gw_sheet_cell(table->sheet, row, column)->kind;
            if (kind > table->kinds[column])
                table->kinds[column] = kind;
            if (kind >= GW_CELL_BROKEN && column < table->start)
                table->start = column;
            if (kind >= GW_CELL_BROKEN && column >= table->stop) {
                table->stop = column + 1;
                table->widest = row;
            }
        }
    }
    return GW_OK;
}

/* ---- Names ---- */

static bool word_is(const char *word, int length, const gw_cell *name) {
    static const char *const OTHERS[] = {"col|column", "row", "depth"}; /* for x, y and z */
    const int letter = tolower((unsigned char)name->text[name->length - 1]);
    if (letter < 'x' || letter > 'z' || name->length > (tolower(*name->text) == 'd' ? 2 : 1))
        return length == name->length && strncasecmp(word, name->text, length) == 0;
    char forms[32];
    (void)snprintf(forms, sizeof forms, "%c|d%c|%cpos|pos%c|%s", letter, letter, letter, letter,
                   OTHERS[letter - 'x']);
    return gw_cell_is_among(&(gw_cell){.text = word, .length = length}, forms);
}

/* The first word from `text` to `end` that is the name, or NULL. A capital starts a word. */
static const char *find_name(const char *text, const char *end, const gw_cell *name) {
    for (int length; text < end; text += length ? length : 1) {
        for (length = 0; text + length < end && isalnum((unsigned char)text[length]); length++)
            if (length > 0 && isupper((unsigned char)text[length]) &&
                islower((unsigned char)text[length - 1]))
                break;
        if (length > 0 && word_is(text, length, name))
            return text;
    }
    return NULL;
}

/* How well a heading fits a name: 3 for "X", 2 for "x (m)" or "depth", 1 for "source_x". */
static int fit(const gw_cell *heading, const gw_cell *name) {
    const char *found = find_name(heading->text, heading->text + heading->length, name);
    return !found ? 0 : found > heading->text ? 1 : heading->length > name->length ? 2 : 3;
}

static int count_names(const gw_row *row, const gw_names *names) {
    int count = 0;
    for (int i = 0; i < names->count; i++)
        count += find_name(row->text, row->end, &names->name[i]) != NULL;
    return count;
}

/* The one cell of a row that starts with a word for this key, as in "Frame no."; or -1. */
static int find_key(const gw_sheet *sheet, const gw_row *row, gw_key key) {
    static const char *const WORDS[GW_KEYS] = {"frame|frames|timepoint|slice|image",
                                               "t|time|times|twt|seconds",
                                               "index|idx|sample|step|no|nr|n|i|id"};
    int found = -1;
    for (int column = 0; column < row->count; column++) {
        gw_cell word = *gw_sheet_cell(sheet, row, column);
        int length = 0;
        while (length < word.length && isalnum((unsigned char)word.text[length]) &&
               !(length > 0 && isupper((unsigned char)word.text[length]) &&
                 islower((unsigned char)word.text[length - 1])))
            length++;
        word.length = length;
        /* Further right, a lone letter may be one of a matrix's a, b, c, ... */
        if (!gw_cell_is_among(&word, WORDS[key]) || (length == 1 && column > 1))
            continue;
        if (found >= 0)
            return -1;
        found = column;
    }
    return found;
}

static int count_keys(const survey *table, const gw_row *row) {
    int count = 0;
    for (gw_key key = 0; table->ordered && key < GW_KEYS; key++)
        count += find_key(table->sheet, row, key) >= 0;
    return count;
}

/* How many columns a row's headings are moved by, or -1 if it is not over the columns. */
static int header_shift(const survey *table, const gw_row *row) {
    const gw_cell *corner = gw_sheet_cell(table->sheet, table->body->top, 0);
    const bool spaced = table->sheet->separator == ' ' || row->comment;
    if (row->count == table->width || (row->count >= table->stop && !spaced))
        return 0;
    const bool row_names =
        corner->kind == GW_CELL_WORD ||
        (corner->quoted && !gw_sheet_cell(table->sheet, table->body->top, 1)->quoted);
    return row->count == table->width - 1 && row->count > 1 && row_names ? 1 : -1;
}

/* The row over the columns with the most names; among equals the nearest that is no comment. */
static void find_header(survey *table, const gw_names *names) {
    int best = 0;
    for (const gw_row *row = table->sheet->rows; row < table->body->top; row++) {
        const int shift = header_shift(table, row);
        const int score = 2 * (count_names(row, names) + count_keys(table, row)) + !row->comment;
        const bool counted = row + 1 == table->body->top && counts_up(table->sheet, row, 1);
        if (table->body->header && gw_row_is_units(table->sheet, row))
            continue;
        if (shift >= 0 && score > 0 && score >= best && (row->numbers == 0 || counted)) {
            best = score;
            table->body->header = row;
            table->body->header_shift = shift;
        }
    }
}

static const gw_cell *heading(const survey *table, int column) {
    return gw_sheet_cell(table->sheet, table->body->header, column - table->body->header_shift);
}

static gw_status choose_by_name(const survey *table, const gw_names *names) {
    gw_body *body = table->body;
    for (const gw_cell *name = names->name; name < names->name + names->count; name++) {
        int best = 0, chosen = 0, ties = 0;
        for (int column = 0; column < table->body->header->count + table->body->header_shift;
             column++) {
            const int score = fit(heading(table, column), name);
            ties = score > best ? 1 : ties + (score == best);
            chosen = score > best ? column : chosen;
            best = score > best ? score : best;
        }
        for (int i = 0; i < body->count; i++)
            best = body->columns[i] == chosen ? 0 : best;
        if (best == 0 || ties > 1)
            return GW_BAD_FILE("line %d: %s column is headed %.*s; the header needs %s",
                               table->body->header->line, best ? "more than one" : "no",
                               name->length, name->text, names->text);
        body->columns[body->count++] = chosen;
    }
    return GW_OK;
}

/* Columns are about to be taken in order, so nothing above them may suggest another order. */
static gw_status require_no_other_names(const survey *table, const gw_names *names) {
    for (const gw_row *row = table->sheet->rows; row < table->body->top; row++) {
        const char *previous = row->text;
        for (int i = 0; i < names->count; i++) {
            const char *found = find_name(row->text, row->end, &names->name[i]);
            if (found && found < previous)
                return GW_BAD_FILE("line %d names columns, but not one above each; make it a "
                                   "header such as %s",
                                   row->line, names->text);
            previous = found ? found : previous;
        }
    }
    const gw_cell *last = table->body->header ? heading(table, table->stop - 1) : NULL;
    if (names->count > 1 && last && last->length > 0 && table->sheet->separator != ' ' &&
        !isdigit((unsigned char)last->text[last->length - 1])) /* not V1, V2 */
        return GW_BAD_FILE("line %d: the header has none of the names %s; use them, in any order",
                           table->body->header->line, names->text);
    return GW_OK;
}

static bool is_label_column(const survey *table, int column) {
    const bool headed = table->body->header && !table->body->header->comment;
    /* Between spaces, "Receiver positions" over two columns is a title. */
    const int least = table->sheet->separator == ' ' ? 3 : 2;
    if (headed && table->stop - table->start >= least && column == table->start &&
        (heading(table, column)->length == 0 ||
         gw_cell_is_among(heading(table, column), LABEL_HEADINGS)))
        return true;
    if (table->kinds[column] >= GW_CELL_BROKEN)
        return false;
    /* With no header, words or gaps among the numbers are more likely a slip than labels. */
    return headed || column < table->start || (column >= table->stop && table->body->rows > 1);
}

/* A lone column headed "sample" or the like is the values. */
static void find_keys(const survey *table) {
    gw_body *body = table->body;
    for (gw_key key = 0; key < GW_KEYS; key++) {
        const int cell =
            table->ordered && body->header ? find_key(table->sheet, body->header, key) : -1;
        const int column = cell + body->header_shift;
        const bool alone =
            key == GW_KEY_INDEX && column == table->start && table->stop == column + 1;
        body->keys[key] = cell >= 0 && column < table->width && !alone ? column : -1;
    }
}

static bool is_key(const gw_body *body, int column) {
    return column == body->keys[GW_KEY_FRAME] || column == body->keys[GW_KEY_TIME] ||
           column == body->keys[GW_KEY_INDEX];
}

/* Whether it is fine for a column with this heading to be empty. The last three are what pandas,
 * readr and Excel call one that had none. */
static bool needs_no_values(const gw_cell *heading) {
    gw_cell stem = *heading;
    while (stem.length > 0 && strchr("0123456789 ", stem.text[stem.length - 1]))
        stem.length--;
    return heading->length == 0 ||
           gw_cell_is_among(&stem, "note|notes|comment|comments|remark|remarks|" LABEL_HEADINGS
                                   "|unnamed:|...|column");
}

/* Whether two like headings run backwards: m10 before m01, b before
 * a, or tx before ty. */
static bool are_out_of_order(const gw_cell *a, const gw_cell *b) {
    int at = 0;
    while (at < a->length && at < b->length && a->text[at] == b->text[at])
        at++;
    if (a->length != b->length || at == a->length)
        return false;
    const int first = tolower((unsigned char)a->text[at]),
              second = tolower((unsigned char)b->text[at]);
    if (strchr("xyz", first) && strchr("xyz", second))
        return first < second &&
               strncmp(a->text + at + 1, b->text + at + 1, a->length - at - 1) == 0;
    return first > second && (a->length == 1 || (isdigit(first) && isdigit(second)));
}

/* A series' unnamed columns are taken as they stand, as a matrix's entries are. */
static gw_status require_plain_order(const survey *table) {
    const gw_body *body = table->body;
    for (int i = 0; i < body->count && body->count <= GW_MOST_NAMES; i++) {
        for (int j = i + 1; j < body->count; j++) {
            const gw_cell *a = heading(table, body->columns[i]),
                          *b = heading(table, body->columns[j]);
            if (are_out_of_order(a, b))
                return GW_BAD_FILE(
                    "line %d has %s before %s, but the columns are taken as they stand: row by "
                    "row, and z, y, x; reorder them, or remove the header",
                    body->header->line, gw_cell_shown(a).text, gw_cell_shown(b).text);
        }
    }
    return GW_OK;
}

static gw_status choose_columns(survey *table, const gw_names *names) {
    find_header(table, names);
    find_keys(table);
    if (table->body->header && count_names(table->body->header, names) > 0 &&
        (!table->body->header->comment || count_names(table->body->header, names) > 1))
        return choose_by_name(table, names);
    GW_TRY(require_no_other_names(table, names));
    for (int column = 0; column < table->width; column++)
        if (!is_label_column(table, column) && !is_key(table->body, column))
            table->body->columns[table->body->count++] = column;
    /* A heading over nothing is a column of empty cells, unless it is one for notes. */
    const gw_cell *beyond = table->body->header ? heading(table, table->width) : NULL;
    if (beyond && !needs_no_values(beyond) && table->body->top->separated > table->width)
        table->body->columns[table->body->count++] = table->width;
    return table->ordered && table->body->header && !names->count ? require_plain_order(table)
                                                                  : GW_OK;
}

/* ---- Checks ---- */

static gw_status check_row(const survey *table, const gw_row *row) {
    const gw_body *body = table->body;
    if (row->separated < table->stop)
        return GW_BAD_FILE("line %d has %d cell%s, but line %d has %d", row->line, row->separated,
                           row->separated == 1 ? "" : "s", table->widest->line,
                           table->widest->count);
    if (gw_cell_is_among(gw_sheet_cell(table->sheet, row, 0), "total|totals|sum|mean|average"))
        return GW_BAD_FILE("line %d is a summary, not a row of the table; remove it", row->line);
    for (int i = 0; i < body->count; i++) {
        const int column = body->columns[i];
        const gw_cell *cell = gw_sheet_cell(table->sheet, row, column);
        if (cell->kind == GW_CELL_EMPTY)
            return GW_BAD_FILE("line %d: cell %d is empty", row->line, column + 1);
        if (cell->kind != GW_CELL_NUMBER)
            return GW_BAD_FILE("line %d: \"%s\" is not a number%s", row->line,
                               gw_cell_shown(cell).text,
                               cell->kind == GW_CELL_WORD ? "; start a note with #" : "");
    }
    return GW_OK;
}

static gw_status check_rows(const survey *table) {
    const gw_body *body = table->body;
    /* Under the header of a labelled table, a label alone has lost its numbers. */
    const bool labelled = table->body->header && table->start > 0 && table->sheet->separator != ' ';
    for (const gw_row *row = labelled ? table->body->header + 1 : body->top; row < body->end; row++)
        if (!row->comment && (row >= body->top ||
                              (row->count <= table->start && !gw_row_is_units(table->sheet, row))))
            GW_TRY(check_row(table, row));
    return body->count > 0 ? GW_OK : GW_BAD_FILE("holds no numbers beside its labels");
}

gw_status gw_sheet_find_body(const gw_sheet *sheet, const gw_names *names, bool ordered,
                             gw_body *body) {
    *body = (gw_body){0};
    GW_TRY(find_rows(sheet, body));
    survey table = {.sheet = sheet, .body = body, .ordered = ordered};
    gw_status status = survey_columns(&table);
    if (status == GW_OK)
        status = choose_columns(&table, names);
    if (status == GW_OK)
        status = check_rows(&table);
    free(table.kinds);
    return status;
}
