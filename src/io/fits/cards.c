/* FITS header cards, and writing a file: one primary HDU. */
#include "io/feed.h"
#include "io/fits/fits.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* As CASA, MIRIAD, AIPS and single-dish pipelines name them. */
#define BEAM_CARDS "BMAJ BMIN BPA CLEANB* BEAM* PPBEAM"

/* A typed card may be in lower case or have its `=` early, and cfitsio and astropy take both. */
gw_card_value gw_card_keyword(const gw_card *card) {
    gw_card_value keyword = {""};
    for (int i = 0; i < GW_KEYWORD_BYTES && !strchr(" =", card->text[i]); i++)
        keyword.text[i] = (char)toupper((unsigned char)card->text[i]);
    return keyword;
}

/* What follows the `=`, if the card has one. */
static void copy_value(const gw_card *card, char value[GW_CARD_BYTES]) {
    const char *sign = memchr(card->text, '=', GW_KEYWORD_BYTES + 1);
    memset(value, 0, GW_CARD_BYTES);
    if (sign)
        memcpy(value, sign + 1, card->text + GW_CARD_BYTES - (sign + 1));
}

static bool fits_pattern(const char *keyword, const char *pattern, gw_keyword *parts) {
    *parts = (gw_keyword){.version = ' '};
    for (int numbers = 0; *pattern && *pattern != ' '; pattern++) {
        if (*pattern == '*')
            return true;
        if (*pattern == '@' || *pattern == '+') {
            if (isupper((unsigned char)*keyword))
                parts->version = *keyword++;
            else if (*pattern == '+')
                return false;
        } else if (*pattern == '#' && isdigit((unsigned char)*keyword)) {
            char *end;
            parts->index[numbers++] = (int)strtol(keyword, &end, 10);
            keyword = end;
        } else if (*pattern == '#' || *pattern != *keyword++) {
            return false;
        }
    }
    return *keyword == '\0';
}

bool gw_card_is(const gw_card *card, const char *patterns, gw_keyword *parts) {
    const gw_card_value keyword = gw_card_keyword(card);
    gw_keyword unused;
    for (; *patterns; patterns += strcspn(patterns, " "), patterns += *patterns == ' ')
        if (fits_pattern(keyword.text, patterns, parts ? parts : &unused))
            return true;
    return false;
}

double gw_card_number(const gw_card *card) {
    char value[GW_CARD_BYTES], *end;
    copy_value(card, value);
    char *exponent = strpbrk(value, "Dd"); /* Fortran's */
    if (exponent)
        *exponent = 'E';
    const double number = strtod(value, &end);
    return end > value ? number : NAN;
}

gw_card_value gw_card_text(const gw_card *card) {
    gw_card_value value = {""};
    char rest[GW_CARD_BYTES];
    copy_value(card, rest);
    const char *start = rest + strspn(rest, " ");
    const bool quoted = *start == '\'';
    size_t length = strcspn(start + quoted, quoted ? "'" : "/");
    while (length > 0 && start[quoted + length - 1] == ' ')
        length--;
    memcpy(value.text, start + quoted, length);
    return value;
}

bool gw_cards_have(const gw_cards *cards, const char *patterns) {
    for (int64_t i = 0; i < cards->count; i++)
        if (gw_card_is(&cards->card[i], patterns, NULL))
            return true;
    return false;
}

bool gw_cards_remove(gw_cards *cards, const char *patterns, char version) {
    const int64_t count = cards->count;
    gw_keyword parts;
    bool removing = false;
    cards->count = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!gw_card_is(&cards->card[i], "CONTINUE", NULL))
            removing = gw_card_is(&cards->card[i], patterns, &parts) &&
                       (!version || parts.version == version);
        if (!removing)
            cards->card[cards->count++] = cards->card[i];
    }
    return cards->count < count;
}

gw_card gw_card_make(const char *keyword, const char *value) {
    gw_card card;
    char text[GW_CARD_BYTES];
    const int length = snprintf(text, sizeof text, "%-8.8s= %20.60s", keyword, value);
    memset(card.text, ' ', sizeof card.text);
    memcpy(card.text, text, length);
    return card;
}

gw_status gw_fits_check(gw_writer *writer) {
    if (writer->image.view.ndim > 0 && gw_view_count(&writer->image.view) > 0)
        return GW_OK;
    return GW_FAIL(GW_ERROR_VALUE, "FITS holds one or more axes, none empty, and this is %s",
                   gw_image_shape_words(&writer->image).text);
}

static gw_status write_integer(gw_sink *sink, const char *keyword, double value) {
    char text[32];
    (void)snprintf(text, sizeof text, "%.0f", value);
    return gw_sink_write(sink, gw_card_make(keyword, text).text, GW_CARD_BYTES);
}

static gw_status write_history(gw_sink *sink, const char *text) {
    const size_t room = GW_CARD_BYTES - GW_KEYWORD_BYTES;
    while (text && *text) {
        size_t length = strnlen(text, room);
        size_t space = text[length] ? room : 0;
        while (space > 0 && text[space] != ' ')
            space--;
        length = space > 0 ? space : length;
        GW_TRY(gw_sink_write(sink, "HISTORY ", GW_KEYWORD_BYTES));
        for (; length > 0; length--, text++)
            GW_TRY(gw_sink_write(sink, *text >= ' ' && *text <= '~' ? text : "?", 1));
        GW_TRY(gw_sink_pad(sink, GW_CARD_BYTES, ' '));
        text += *text == ' ';
    }
    return GW_OK;
}

static bool names_a_beam(const char *unit) {
    while (*unit && strncasecmp(unit, "beam", strlen("beam")) != 0)
        unit++;
    return *unit;
}

/* The source's cards, then what has been done since. */
static gw_status write_cards(gw_writer *writer, const gw_cards *cards) {
    const gw_write_options *options = &writer->options;
    gw_list beam = {0};
    for (const gw_card *card = cards->card; card < cards->card + cards->count; card++) {
        if (options->rescaled && gw_card_is(card, "BUNIT", NULL)) {
            gw_list_add_once(&writer->lost, "the unit (BUNIT)");
            continue;
        }
        if (gw_card_is(card, BEAM_CARDS, NULL))
            gw_list_add(&beam, "%s", gw_card_keyword(card).text);
        else if (gw_card_is(card, "BUNIT", NULL) && names_a_beam(gw_card_text(card).text))
            gw_list_add(&beam, "BUNIT");
        GW_TRY(gw_sink_write(&writer->sink, card->text, GW_CARD_BYTES));
    }
    GW_TRY(write_history(&writer->sink, options->history));
    if (!options->filtered || beam.count == 0)
        return GW_OK;
    gw_notes_add(&writer->notes,
                 "the beam keywords (%s) are stale: they describe the beam before "
                 "filtering",
                 beam.text);
    return write_history(&writer->sink, "The beam keywords describe the beam before this filter.");
}

static gw_status write_header(gw_writer *writer, gw_fits_type type) {
    const gw_view *view = &writer->image.view;
    gw_sink *sink = &writer->sink;
    GW_TRY(gw_sink_write(sink, gw_card_make("SIMPLE", "T").text, GW_CARD_BYTES));
    GW_TRY(write_integer(sink, "BITPIX", type.bitpix));
    GW_TRY(write_integer(sink, "NAXIS", view->ndim));
    for (int axis = 1; axis <= view->ndim; axis++) {
        char keyword[16];
        (void)snprintf(keyword, sizeof keyword, "NAXIS%d", axis);
        GW_TRY(write_integer(sink, keyword, (double)view->shape[view->ndim - axis]));
    }
    if (type.zero != 0) {
        GW_TRY(write_integer(sink, "BSCALE", 1));
        GW_TRY(write_integer(sink, "BZERO", type.zero));
    }
    static const gw_cards NONE;
    GW_TRY(write_cards(writer, writer->own ? writer->own->detail : &NONE));
    GW_TRY(gw_sink_write(sink, "END", 3));
    return gw_sink_pad(sink, GW_FITS_BLOCK_BYTES, ' ');
}

/* Taking off BZERO, which is half the type's range, flips the top bit. */
static gw_status write_values(gw_sink *sink, gw_feed *feed, gw_fits_type type) {
    while (feed->left > 0) {
        uint8_t *data;
        int64_t bytes;
        GW_TRY(gw_feed_chunk(feed, &data, &bytes));
        for (int64_t i = 0; type.zero != 0 && i < bytes; i += type.bitpix / 8)
            data[i] ^= 0x80;
        GW_TRY(gw_sink_write(sink, data, bytes));
    }
    return gw_sink_pad(sink, GW_FITS_BLOCK_BYTES, 0);
}

gw_status gw_fits_write(gw_writer *writer) {
    const gw_dtype dtype = gw_common_dtype(writer->image.view.dtype);
    GW_TRY(write_header(writer, GW_FITS_TYPES[dtype]));
    gw_feed feed;
    gw_status status = gw_feed_open(&writer->sink, &writer->image.view, 0, dtype, true, &feed);
    if (status == GW_OK)
        status = write_values(&writer->sink, &feed, GW_FITS_TYPES[dtype]);
    gw_feed_close(&feed);
    return status;
}
