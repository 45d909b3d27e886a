/* The stages of reading a number table: text, rows of cells, header and columns, units, values.
 *
 * One rule runs through them: a line or column is left out only if it cannot be damaged data.
 * Whatever could be read in two ways is refused. */
#ifndef GW_IO_TABLE_H
#define GW_IO_TABLE_H

#include "gridwave/io.h"
#include "io/bytes.h"

/* ---- Cells (number.c) ---- */

typedef enum gw_cell_kind {
    GW_CELL_EMPTY,
    GW_CELL_WORD,   /* a name, a label, a date */
    GW_CELL_BROKEN, /* stands for a number but is none: 1.2.3, 10m, N/A */
    GW_CELL_NUMBER
} gw_cell_kind;

typedef struct gw_cell {
    const char *text;
    int length;
    uint8_t kind;
    bool quoted;
    bool with_point, with_comma; /* it is a number if that is the decimal mark */
} gw_cell;

/* Trims the text and tells its kind. */
gw_cell gw_cell_make(const char *text, int64_t length, bool quoted);

/* Reads the cell with `mark` as its decimal mark. `*group` is its thousands mark, or 0. */
bool gw_cell_parse(const gw_cell *cell, char mark, double *value, char *group);

bool gw_cell_has(const gw_cell *cell, char character);

/* Whether the cell is one of the words between bars in `words`, in any letter case. */
bool gw_cell_is_among(const gw_cell *cell, const char *words);

/* Whether the text starts with a spreadsheet's #N/A, #DIV/0! or the like, and not a comment. */
bool gw_is_formula_error(const char *text);

typedef struct gw_cell_words {
    char text[48];
} gw_cell_words;

/* The cell's start, fit for a one-line message. */
gw_cell_words gw_cell_shown(const gw_cell *cell);

/* ---- Rows (text.c, rows.c, brackets.c) ---- */

/* Reads a stream as UTF-8 text for free(), with typographic spaces and signs made plain. */
gw_status gw_table_load(FILE *stream, char **text);

typedef struct gw_row {
    const char *text, *end;
    int line;
    bool comment;  /* kept, less its mark, since it may be the header */
    int first;     /* of its cells among the sheet's */
    int count;     /* up to the last that is not empty */
    int separated; /* with the empty ones after that */
    int numbers, broken;
} gw_row;

typedef struct gw_sheet {
    char separator; /* ' ' is any run of spaces and tabs */
    bool bracketed; /* so every row is numbers */
    double divisor; /* of every value: the 16 of [1 2 1; 2 4 2; 1 2 1] / 16 */
    gw_row *rows;
    gw_cell *cells;
    int64_t row_count, row_capacity, cell_count, cell_capacity;
} gw_sheet;

/* Finds the separator and splits the rows. `columns` is the number wanted, or 0. Free the sheet
 * after a failure too. */
gw_status gw_sheet_split(char *text, int64_t columns, gw_sheet *sheet);
void gw_sheet_free(gw_sheet *sheet);

size_t gw_comment_mark_bytes(const char *text);
gw_status gw_sheet_add_row(gw_sheet *sheet, const gw_row *row);

/* If the text is a matrix in brackets, adds its rows and blanks all in them but their cells. */
gw_status gw_sheet_find_bracketed_rows(char *text, gw_sheet *sheet);

/* Empty beyond the row's ends. */
const gw_cell *gw_sheet_cell(const gw_sheet *sheet, const gw_row *row, int column);

/* ---- Header and columns (columns.c) ---- */

enum {
    GW_MOST_NAMES = 16
};

typedef struct gw_names {
    const char *text;
    int count;
    gw_cell name[GW_MOST_NAMES];
} gw_names;

/* Columns that say where a row belongs in a series, the most telling first. */
typedef enum gw_key {
    GW_KEY_FRAME,
    GW_KEY_TIME,
    GW_KEY_INDEX,
    GW_KEYS
} gw_key;

/* The numbers' place in a sheet. Comment rows between `top` and `end` do not count. */
typedef struct gw_body {
    const gw_row *top, *end;
    int64_t rows;
    int *columns; /* for free(), also after a failure */
    int count;
    const gw_row *header; /* or NULL */
    int header_shift;     /* 1 if the header has no cell for the first column */
    int keys[GW_KEYS];    /* their columns, or -1; looked for only if the rows are `ordered` */
} gw_body;

gw_status gw_sheet_find_body(const gw_sheet *sheet, const gw_names *names, bool ordered,
                             gw_body *body);

/* ---- Units (units.c) ---- */

/* Whether each cell is a unit, a dash or empty. */
bool gw_row_is_units(const gw_sheet *sheet, const gw_row *row);

typedef struct gw_scale {
    double times, over;
} gw_scale;

/* What turns a column's values into the unit of this `name`, as in gw_table_options. */
gw_status gw_column_scale(const gw_sheet *sheet, const gw_body *body, int column, const char *name,
                          gw_scale *scale);

/* ---- Values (table.c) ---- */

/* gw_table_read() on an open stream, with no path in the message. */
gw_status gw_table_parse(FILE *stream, const gw_table_options *options, gw_table *table);

#endif
