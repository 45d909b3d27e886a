/* FITS header cards, and writing a file: one primary HDU. */
#include "io/feed.h"
#include "io/fits/fits.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool fits_pattern(const char *keyword, const char *pattern, gw_keyword *parts) {
    *parts = (gw_keyword){.version = ' '};
    for (int numbers = 0; *pattern && *pattern != ' '; pattern++) {
        if (*pattern == '*')
            return true;
        if (*pattern == '@') {
            if (isupper((unsigned char)*keyword))
                parts->version = *keyword++;
        } else if (*pattern == '#' && isdigit((unsigned char)*keyword)) {
            char *end;
            parts->index[numbers++] = (int)strtol(keyword, &end, 10);
            keyword = end;
        } else if (*pattern == '#' || *pattern != *keyword++) {
            return false;
        }
    }
    return *keyword == ' ' || *keyword == '\0';
}

bool gw_card_is(const gw_card *card, const char *patterns, gw_keyword *parts) {
    char keyword[GW_KEYWORD_BYTES + 1] = "";
    memcpy(keyword, card->text, GW_KEYWORD_BYTES);
    gw_keyword unused;
    for (; *patterns; patterns += strcspn(patterns, " "), patterns += *patterns == ' ')
        if (fits_pattern(keyword, patterns, parts ? parts : &unused))
            return true;
    return false;
}

double gw_card_number(const gw_card *card) {
    char value[GW_CARD_BYTES] = "", *end;
    memcpy(value, card->text + GW_KEYWORD_BYTES + 1, GW_CARD_BYTES - GW_KEYWORD_BYTES - 1);
    char *exponent = strpbrk(value, "Dd"); /* Fortran's */
    if (exponent)
        *exponent = 'E';
    const double number = strtod(value, &end);
    return card->text[GW_KEYWORD_BYTES] == '=' && end > value ? number : NAN;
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
    const gw_cards *cards = writer->own ? writer->own->detail : NULL;
    if (cards)
        GW_TRY(gw_sink_write(sink, cards->card, cards->count * GW_CARD_BYTES));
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
