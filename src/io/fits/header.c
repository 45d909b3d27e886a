/* Reading a FITS file's headers: where each HDU lies, and which cards carry over to an output.
 * cfitsio's own way of undoing a compressed header depends on the order of its cards. */
#include "io/fits/fits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Cards that describe the stored data or its place in the file, and would be false of another. */
#define STORAGE_CARDS                                                                              \
    "SIMPLE XTENSION BITPIX NAXIS NAXIS# EXTEND NEXTEND PCOUNT GCOUNT GROUPS INHERIT BSCALE "      \
    "BZERO BLANK ZBLANK DATAMIN DATAMAX CHECKSUM DATASUM"

/* The same of a tile-compressed image, which is stored as a table. */
#define TILE_CARDS                                                                                 \
    "TFIELDS TTYPE# TFORM# TUNIT# TDIM# TSCAL# TZERO# TNULL# THEAP ZIMAGE ZCMPTYPE ZBITPIX "       \
    "ZNAXIS "                                                                                      \
    "ZNAXIS# ZTILE# ZNAME# ZVAL# ZMASKCMP ZSIMPLE ZTENSION ZEXTEND ZBLOCKED ZPCOUNT ZGCOUNT "      \
    "ZHECKSUM ZDATASUM ZQUANTIZ ZDITHER0 ZSCALE ZZERO"

const gw_card *gw_hdu_find(const gw_hdu *hdu, const char *keyword) {
    for (const gw_card *card = hdu->cards; card < hdu->cards + hdu->count; card++)
        if (strncmp(gw_card_keyword(card).text, keyword, GW_KEYWORD_BYTES) == 0)
            return card;
    return NULL;
}

double gw_hdu_number(const gw_hdu *hdu, const char *keyword, double absent) {
    const gw_card *card = gw_hdu_find(hdu, keyword);
    return card && isfinite(gw_card_number(card)) ? gw_card_number(card) : absent;
}

gw_card_value gw_hdu_text(const gw_hdu *hdu, const char *keyword) {
    const gw_card *card = gw_hdu_find(hdu, keyword);
    return card ? gw_card_text(card) : (gw_card_value){""};
}

static bool says(const gw_hdu *hdu, const char *keyword, const char *text) {
    return strcmp(gw_hdu_text(hdu, keyword).text, text) == 0;
}

/* The product of the sides from `first` on, under NAXIS or ZNAXIS; 0 with no axes. */
static double count_values(const gw_hdu *hdu, const char *stem, int first) {
    const int ndim = (int)fmin(fmax(gw_hdu_number(hdu, stem, 0), 0), 999);
    double count = ndim > 0;
    for (int axis = first; axis <= ndim; axis++) {
        char keyword[24];
        (void)snprintf(keyword, sizeof keyword, "%s%d", stem, axis);
        count *= fmax(gw_hdu_number(hdu, keyword, 0), 0);
    }
    return count;
}

/* Some programs fill the rest of the header with zeros instead of spaces. */
static bool is_end(const gw_card *card) {
    return memcmp(card->text, "END", 3) == 0 && strchr(" =", card->text[3]);
}

bool gw_hdu_next(const char *file, int64_t size, gw_hdu *hdu) {
    const int64_t start = hdu->end, most = (size - start) / GW_CARD_BYTES;
    if (most < 1 || (start > 0 && memcmp(file + start, "XTENSION", GW_KEYWORD_BYTES) != 0))
        return false;
    *hdu = (gw_hdu){.index = start ? hdu->index + 1 : 0, .cards = (const gw_card *)(file + start)};
    while (hdu->count < most && !is_end(&hdu->cards[hdu->count]))
        hdu->count++;
    const double values = count_values(hdu, "NAXIS", says(hdu, "GROUPS", "T") ? 2 : 1);
    const double bytes = fabs(gw_hdu_number(hdu, "BITPIX", 8)) / 8 *
                         gw_hdu_number(hdu, "GCOUNT", 1) *
                         (gw_hdu_number(hdu, "PCOUNT", 0) + values);
    hdu->end = start + gw_round_up((hdu->count + 1) * GW_CARD_BYTES, GW_FITS_BLOCK_BYTES) +
               gw_round_up((int64_t)fmin(fmax(bytes, 0), (double)size), GW_FITS_BLOCK_BYTES);
    hdu->has_data = values > 0;
    hdu->tiled = start > 0 && says(hdu, "ZIMAGE", "T");
    hdu->has_image = (start == 0 || hdu->tiled || says(hdu, "XTENSION", "IMAGE") ||
                      says(hdu, "XTENSION", "IUEIMAGE")) &&
                     count_values(hdu, hdu->tiled ? "ZNAXIS" : "NAXIS", 1) > 0;
    return true;
}

/* A name may come with its version, as in SCI,2. */
static bool is_asked_for(const gw_reader *reader, const gw_hdu *hdu, const char *name) {
    const char *part = reader->options.part;
    if (!part || gw_reader_part_number(reader) >= 0)
        return !part || gw_reader_part_number(reader) == hdu->index;
    char versioned[2 * GW_CARD_BYTES];
    (void)snprintf(versioned, sizeof versioned, "%s,%g", name, gw_hdu_number(hdu, "EXTVER", 1));
    return strcasecmp(part, name) == 0 || strcasecmp(part, versioned) == 0 ||
           (hdu->index == 0 && strcasecmp(part, "PRIMARY") == 0);
}

int gw_hdu_shape(const gw_hdu *hdu, int64_t shape[GW_MAX_AXES]) {
    const char *stem = hdu->tiled ? "ZNAXIS" : "NAXIS";
    const int ndim = (int)fmin(gw_hdu_number(hdu, stem, 0), GW_MAX_AXES);
    for (int axis = 0; axis < ndim; axis++) {
        char keyword[24];
        (void)snprintf(keyword, sizeof keyword, "%s%d", stem, ndim - axis);
        shape[axis] = (int64_t)fmin(gw_hdu_number(hdu, keyword, 0), 0x1p62);
    }
    return ndim;
}

gw_status gw_fits_choose_hdu(gw_reader *reader, const char *file, int64_t size, gw_hdu *chosen) {
    *chosen = (gw_hdu){0};
    gw_list namesakes = {0};
    for (gw_hdu hdu = {0}; gw_hdu_next(file, size, &hdu);) {
        if (!hdu.has_image)
            continue;
        const gw_card_value name = gw_hdu_text(&hdu, "EXTNAME");
        const bool asked = is_asked_for(reader, &hdu, name.text);
        gw_part part = {hdu.index, name.text, .chosen = asked && !chosen->has_image};
        part.ndim = gw_hdu_shape(&hdu, part.shape);
        gw_reader_list_part(reader, &part);
        if (part.chosen)
            *chosen = hdu;
        else if (asked && reader->options.part)
            gw_list_add(&namesakes, "%d", hdu.index);
    }
    if (reader->parts.count == 0)
        return GW_BAD_FILE("holds no image: it has only headers and tables, or is cut off");
    if (namesakes.count > 0)
        gw_notes_add(&reader->notes, "read HDU %d, and left out HDU %s of the same name",
                     chosen->index, namesakes.text);
    return chosen->has_image ? GW_OK : gw_reader_refuse_part(reader);
}

/* Such as "2 (ERR)", counted from 0. */
static void name_hdu(const gw_hdu *hdu, gw_list *list) {
    const gw_card_value name = gw_hdu_text(hdu, "EXTNAME");
    gw_list_add(list, "%d%s%s%s", hdu->index, *name.text ? " (" : "", name.text,
                *name.text ? ")" : "");
}

void gw_fits_note_other_hdus(const char *file, int64_t size, const gw_hdu *read, gw_notes *notes) {
    gw_list own = {0}, others = {0};
    for (gw_hdu hdu = {0}; gw_hdu_next(file, size, &hdu);)
        if (hdu.index > 0 || hdu.has_data)
            name_hdu(&hdu, hdu.index == read->index ? &own : &others);
    if (others.count > 0)
        gw_notes_add(notes, "read HDU %s, and left out HDU %s", own.text, others.text);
}

static bool describes_storage(const gw_hdu *hdu, const gw_card *card) {
    return gw_card_is(card, STORAGE_CARDS, NULL) ||
           (hdu->tiled && (gw_card_is(card, TILE_CARDS, NULL) ||
                           (gw_card_is(card, "EXTNAME", NULL) &&
                            strcmp(gw_card_text(card).text, "COMPRESSED_IMAGE") == 0)));
}

static bool is_overridden(const gw_card *card, const gw_hdu *by) {
    if (gw_card_is(card, GW_WCS_CARDS, NULL)) /* a mixture of two would be neither */
        for (const gw_card *own = by->cards; own < by->cards + by->count; own++)
            if (gw_card_is(own, GW_WCS_CARDS, NULL))
                return true;
    return !gw_card_is(card, "COMMENT HISTORY HIERARCH", NULL) &&
           gw_hdu_find(by, gw_card_keyword(card).text);
}

/* Appends the cards that carry over, less those that `overriding` has too. */
static void append_cards(gw_cards *to, const gw_hdu *from, const gw_hdu *overriding) {
    bool kept = false;
    int64_t filled = to->count; /* up to the blank cards that only reserve room */
    for (const gw_card *card = from->cards; card < from->cards + from->count; card++) {
        if (!gw_card_is(card, "CONTINUE", NULL))
            kept =
                !describes_storage(from, card) && !(overriding && is_overridden(card, overriding));
        if (!kept)
            continue;
        char *text = to->card[to->count++].text;
        for (int i = 0; i < GW_CARD_BYTES; i++) { /* FITS allows only printable ASCII */
            text[i] = (char)(card->text[i] >= ' ' && card->text[i] <= '~' ? card->text[i] : '?');
            filled = text[i] == ' ' ? filled : to->count;
        }
    }
    to->count = filled;
}

/* An output has one HDU, so no card may point to a table in another. */
static void remove_table_cards(gw_metadata *metadata) {
    gw_cards *cards = metadata->detail;
    gw_cards_remove(cards, "CASAMBM", 0); /* a beam for each channel; the read names that table */
    bool removed = gw_cards_remove(cards, "D2IMDIS# D2IM# D2IMERR* D2IMEXT AXISCORR NPOLEXT", 0);
    for (int64_t i = 0; i < cards->count; i++) {
        const gw_card *card = &cards->card[i];
        const gw_card_value value = gw_card_text(card);
        gw_keyword parts;
        char patterns[96];
        if (gw_card_is(card, "CPDIS#@ CQDIS#@", &parts) && strcasecmp(value.text, "Lookup") == 0) {
            const char stage = card->text[1];
            (void)snprintf(patterns, sizeof patterns, "C%cDIS#@ C%cERR#@ D%c#@ DVERR@", stage,
                           stage, stage);
            removed = true;
        } else if (gw_card_is(card, "CTYPE#@", &parts) && strstr(value.text, "-TAB")) {
            const int axis = parts.index[0];
            (void)snprintf(patterns, sizeof patterns, "CTYPE%d@ CUNIT%d@ PS%d_#@ PV%d_#@", axis,
                           axis, axis, axis);
            gw_list_add_once(&metadata->lost, "the tabulated coordinates (-TAB)");
        } else {
            continue;
        }
        i = gw_cards_remove(cards, patterns, parts.version) ? -1 : i;
    }
    if (removed)
        gw_list_add(&metadata->lost, "the distortion tables (the WCS is approximate without them)");
}

gw_status gw_fits_keep_cards(const gw_hdu *primary, const gw_hdu *own, gw_metadata *metadata) {
    GW_TRY(gw_io_allocate(1, sizeof(gw_cards) + (own->count + primary->count) * sizeof(gw_card),
                          &metadata->detail));
    gw_cards *cards = metadata->detail;
    append_cards(cards, own, NULL);
    if (own->index > 0)
        append_cards(cards, primary, own);
    remove_table_cards(metadata);
    if (cards->count > 0)
        gw_list_add(&metadata->held, "the FITS header%s",
                    gw_cards_have(cards, GW_WCS_CARDS) ? " with its WCS" : "");
    return GW_OK;
}
