/* The unit of a table's column: "x (km)", "x_km", a row of units under the header, or a title.
 * An image's spacing has the same names for its unit. */
#include "io/table/table.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MICRO(rest) "u" rest "|\xC2\xB5" rest "|\xCE\xBC" rest "|\xB5" rest
#define METRE(prefix) prefix "meter|" prefix "meters|" prefix "metre|" prefix "metres"
#define SECOND(prefix) prefix "second|" prefix "seconds"

/* Said of a coordinate where its unit could stand, as in "z (depth)". */
#define REMARKS                                                                                    \
    "depth|offset|easting|northing|east|north|down|right|horizontal|vertical|lateral|"             \
    "inline|crossline|local|utm|position|shift|row|rows|col|cols|column|columns|float|double"

typedef enum quantity {
    PLAIN,
    LENGTH,
    TIME,
    SPEED,
    PIXELS,
    ANGLE,
    UNKNOWN
} quantity;

typedef struct unit {
    quantity quantity;
    double times, over; /* in SI units, as a ratio so that 5 mm is 0.005 m to the last bit */
    gw_cell name;
} unit;

static const struct {
    quantity quantity;
    double times, over;
    const char *names;
} UNITS[] = {
    {LENGTH, 1, 1, "m|" METRE("")},
    {LENGTH, 1e3, 1, "km|kms|" METRE("kilo")},
    {LENGTH, 1, 1e1, "dm"},
    {LENGTH, 1, 1e2, "cm|" METRE("centi")},
    {LENGTH, 1, 1e3, "mm|" METRE("milli")},
    {LENGTH, 1, 1e6, MICRO("m") "|micron|microns|" METRE("micro")},
    {LENGTH, 1, 1e9, "nm|" METRE("nano")},
    {LENGTH, 1, 1e10, "angstrom|angstroms|\xC3\x85|\xE2\x84\xAB"},
    /* The international yard of 1959, and the US survey foot. */
    {LENGTH, 254, 1e4, "in|inch|inches"},
    {LENGTH, 3048, 1e4, "ft|foot|feet"},
    {LENGTH, 3048, 1e1, "kft"},
    {LENGTH, 9144, 1e4, "yd|yard|yards"},
    {LENGTH, 1609344, 1e3, "mi|mile|miles"},
    {LENGTH, 1200, 3937, "ftus|usft"},
    {TIME, 1, 1, "s|sec|secs|" SECOND("")},
    {TIME, 1, 1e3, "ms|msec|" SECOND("milli")},
    {TIME, 1, 1e6, MICRO("s") "|usec|" SECOND("micro")},
    {TIME, 1, 1e9, "ns|" SECOND("nano")},
    {SPEED, 1, 1, "mps"},
    {PIXELS, 1, 1, "px|pix|pixel|pixels|vox|voxel|voxels|cells|nodes|samples|slices"},
    {ANGLE, 1, 1, "deg|degree|degrees|\xC2\xB0|\xB0|rad|radians|arcsec|arcmin|mas"},
};

static bool is_letter(char character) {
    return isalpha((unsigned char)character) || (character & 0x80);
}

/* A capital after two small letters, or after an axis's name, starts another word. */
static gw_cell word_at(const char *at, const char *end) {
    int length = 0;
    while (at + length < end && is_letter(at[length]) &&
           !(length > 0 && isupper((unsigned char)at[length]) &&
             islower((unsigned char)at[length - 1]) &&
             (length > 2 || strchr("xyz", at[length - 1]))))
        length++;
    return (gw_cell){.text = at, .length = length};
}

static unit simple_unit_at(const char *at, const char *end) {
    const gw_cell word = word_at(at, end);
    for (int i = 0; i < GW_COUNT_OF(UNITS); i++)
        if (gw_cell_is_among(&word, UNITS[i].names))
            return (unit){UNITS[i].quantity, UNITS[i].times, UNITS[i].over, word};
    return (unit){UNKNOWN, 1, 1, word};
}

/* A length and then a time, as in km/s, m_s or "m s-1", is a speed. */
static unit unit_at(const char *at, const char *end) {
    unit found = simple_unit_at(at, end);
    const char *next = at + found.name.length;
    if (found.quantity != LENGTH || next == end || !strchr("/_. ", *next))
        return found;
    const unit per = simple_unit_at(next + 1, end);
    found.name.length += per.quantity == TIME ? 1 + per.name.length : 0;
    return per.quantity == TIME
               ? (unit){SPEED, found.times * per.over, found.over * per.times, found.name}
               : found;
}

double gw_spacing_metres(gw_spacing spacing) {
    const size_t length = strnlen(spacing.unit, sizeof spacing.unit);
    const unit found = simple_unit_at(spacing.unit, spacing.unit + length);
    /* The list ignores case, but OME and FITS mean megametres by this. */
    const bool mega = strncmp(spacing.unit, "Mm", 2) == 0;
    return found.quantity == LENGTH && (size_t)found.name.length == length && !mega
               ? spacing.size * found.times / found.over
               : 0;
}

/* The unit that the next word is, known or not. False at the end. */
static bool next_unit(const char **at, const char *end, unit *found) {
    while (*at < end && !is_letter(**at))
        ++*at;
    *found = unit_at(*at, end);
    *at += found->name.length;
    return found->name.length > 0;
}

static bool says_no_unit(const gw_cell *cell) {
    return strspn(cell->text, "-_=()[] ") >= (size_t)cell->length ||
           gw_cell_is_among(cell, "\xE2\x80\x94|n/a|none|unit|units|(1)|[1]");
}

bool gw_row_is_units(const gw_sheet *sheet, const gw_row *row) {
    for (int column = 0; column < row->count; column++) {
        const gw_cell *cell = gw_sheet_cell(sheet, row, column);
        const char *at = cell->text, *end = at + cell->length;
        unit found;
        if (!says_no_unit(cell) && !(next_unit(&at, end, &found) && found.quantity != UNKNOWN &&
                                     !next_unit(&at, end, &found)))
            return false;
    }
    return row->count > 0 && row->numbers == 0;
}

/* Outside brackets a lone letter is a unit only if it fits: x_m is in metres, x_s is a source's. */
static unit unit_in_cell(const gw_cell *cell, bool under_header, quantity wanted) {
    const char *at = cell->text, *end = at + cell->length;
    const char *bracket = at + strcspn(at, "([");
    unit found, doubt = {PLAIN, 1, 1, {0}};
    if (says_no_unit(cell))
        return doubt;
    while (next_unit(&at, end, &found)) {
        const bool first = found.name.text == cell->text;
        const bool set_apart = found.name.text > bracket || (under_header && first && at == end);
        if (gw_cell_is_among(&found.name, "in") && !(set_apart && (at == end || *at != ' ')))
            found.quantity = UNKNOWN; /* as in "x in km" or x_in */
        if (found.quantity != UNKNOWN &&
            (set_apart || (!first && (found.name.length > 1 || found.quantity == wanted))))
            return found;
        if (wanted != PLAIN && !gw_cell_is_among(&found.name, REMARKS) &&
            (set_apart || (at == end && gw_cell_is_among(&found.name, "in"))))
            doubt = found;
    }
    return doubt;
}

static bool is_same(const unit *a, const unit *b) {
    return a->quantity == b->quantity && a->times * b->over == b->times * a->over;
}

/* After "Units:" it holds for every column. Elsewhere it may be that of something else, so unless
 * it is the wanted one or follows a number, as in "a 3 km line", the table is refused. */
static gw_status read_title(const gw_row *row, const unit *wanted, unit *given) {
    const quantity kind = wanted->quantity == PIXELS ? LENGTH : wanted->quantity;
    bool declared = false;
    unit found;
    for (const char *at = row->text; next_unit(&at, row->end, &found);) {
        const char *before = found.name.text;
        while (before > row->text && strchr(" -", before[-1]))
            before--;
        const bool measures = before > row->text && isdigit((unsigned char)before[-1]);
        const bool named = found.quantity != UNKNOWN && !gw_cell_is_among(&found.name, "in");
        if (named && declared && (found.quantity == kind || found.quantity == wanted->quantity)) {
            *given = found;
            return GW_OK;
        }
        declared |= gw_cell_is_among(&found.name, "unit|units");
        if (named && found.quantity == kind && !measures && found.name.length > 1 &&
            !is_same(&found, wanted) && !(at < row->end && strchr("-/:", *at))) /* yyyy-mm-dd */
            return GW_BAD_FILE("line %d names %s, but not above a column; put each column's unit "
                               "in its heading, as in \"x (%s)\"",
                               row->line, gw_cell_shown(&found.name).text,
                               gw_cell_shown(&wanted->name).text);
    }
    return GW_OK;
}

static gw_status read_column(const gw_sheet *sheet, const gw_body *body, int column,
                             const unit *wanted, unit *given, int *line) {
    const gw_row *header = body->header;
    for (const gw_row *row = sheet->rows; row < body->top; row++) {
        const bool under = header && row > header && !row->comment && row->count > column;
        const bool aligned = sheet->separator != ' ' && !row->comment;
        const bool units = gw_row_is_units(sheet, row) && (aligned || row->count >= body->count);
        if (row != header && !under && !units)
            continue;
        /* Between spaces, a row of units has no cell under the labels. */
        const int width = header ? header->count + body->header_shift : body->top->count;
        const int shift = row == header ? body->header_shift : aligned ? 0 : width - row->count;
        const unit found = unit_in_cell(gw_sheet_cell(sheet, row, column - shift),
                                        row != header || units, wanted->quantity);
        if (found.quantity == PLAIN || (found.quantity == UNKNOWN && given->quantity != PLAIN))
            continue;
        if (given->quantity != PLAIN && given->quantity != UNKNOWN && !is_same(given, &found))
            return GW_BAD_FILE("line %d has column %d in %s, but line %d has it in %s", *line,
                               column + 1, gw_cell_shown(&given->name).text, row->line,
                               gw_cell_shown(&found.name).text);
        *given = found;
        *line = row->line;
    }
    for (const gw_row *row = sheet->rows; given->quantity == PLAIN && row < body->top; row++) {
        *line = row->line;
        if (row != header && !gw_row_is_units(sheet, row))
            GW_TRY(read_title(row, wanted, given));
    }
    return GW_OK;
}

gw_status gw_column_scale(const gw_sheet *sheet, const gw_body *body, int column, const char *name,
                          gw_scale *scale) {
    *scale = (gw_scale){1, 1};
    if (!name)
        return GW_OK;
    unit given = {PLAIN, 1, 1, {0}};
    const unit wanted = *name ? unit_at(name, name + strlen(name)) : given;
    if (wanted.quantity == UNKNOWN || (size_t)wanted.name.length != strlen(name))
        return GW_FAIL(GW_ERROR_VALUE, "unit is \"%.40s\"; use one such as m, s, m/s or px", name);
    int line = 0;
    GW_TRY(read_column(sheet, body, column, &wanted, &given, &line));
    if (given.quantity == PLAIN)
        return GW_OK;
    if (given.quantity != wanted.quantity)
        return GW_BAD_FILE("line %d: column %d is in \"%s\", which cannot be converted to %s; "
                           "convert the values, and change that line",
                           line, column + 1, gw_cell_shown(&given.name).text,
                           *name ? name : "plain numbers");
    if (!is_same(&given, &wanted))
        *scale = (gw_scale){given.times * wanted.over, given.over * wanted.times};
    return GW_OK;
}
