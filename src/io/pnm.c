/* Netpbm's PBM, PGM and PPM: P1 to P3 as text, P4 to P6 as bytes. Values are not scaled by the
 * file's maximum, and a PBM's 1, which shows black, stays 1. */
#include "io/feed.h"
#include "io/picture.h"
#include "platform/files.h"

#include <ctype.h>
#include <string.h>

typedef struct pnm_state {
    bool plain, bits;
    int64_t maximum;
    gw_block block;
} pnm_state;

/* A comment reads as the line end that closes it. */
static int next_character(FILE *stream) {
    int character = getc_unlocked(stream);
    if (character == '#')
        while (character != '\n' && character != '\r' && character != EOF)
            character = getc_unlocked(stream);
    return character;
}

static int next_visible(FILE *stream) {
    int character = ' ';
    while (isspace(character))
        character = next_character(stream);
    return character;
}

/* Also takes the one space after the number, except after a plain PBM's `single` digits. */
static gw_status read_number(FILE *stream, const char *what, int64_t least, int64_t most,
                             bool single, int64_t *number) {
    int character = next_visible(stream);
    if (character == EOF)
        return GW_BAD_FILE("is cut off where %s should be", what);
    bool valid = isdigit(character);
    for (*number = 0; isdigit(character) && *number <= most;) {
        *number = 10 * *number + character - '0';
        character = single ? ' ' : next_character(stream);
    }
    valid &= (isspace(character) || character == EOF) && *number >= least && *number <= most;
    return valid ? GW_OK
                 : GW_BAD_FILE("is damaged: %s is not a number from %lld to %lld", what,
                               (long long)least, (long long)most);
}

static gw_status pnm_header(gw_reader *reader) {
    pnm_state *state = reader->state;
    FILE *stream = reader->source.stream;
    const int kind = reader->head[1] - '1';
    *state = (pnm_state){.plain = kind < 3, .bits = kind % 3 == 0, .maximum = 1};
    int64_t width, height;
    if (fseeko(stream, 2, SEEK_SET) != 0)
        return GW_BAD_FILE("cannot be read");
    GW_TRY(read_number(stream, "the width", 1, INT32_MAX, false, &width));
    GW_TRY(read_number(stream, "the height", 1, INT32_MAX, false, &height));
    if (!state->bits)
        GW_TRY(read_number(stream, "the maximum", 1, UINT16_MAX, false, &state->maximum));
    const gw_dtype dtype = state->maximum > UINT8_MAX ? GW_UINT16 : GW_UINT8;
    state->block = (gw_block){ftello(stream), dtype, .swapped = !GW_HOST_BIG_ENDIAN};
    GW_TRY(gw_reader_declare_picture(reader, dtype, height, width, kind % 3 == 2 ? 3 : 1));

    const int64_t count = gw_view_count(&reader->image.view), offset = state->block.offset;
    if (state->plain)
        return gw_source_require(&reader->source, offset, count, 1);
    const int64_t bytes =
        state->bits ? (width + 7) / 8 * height : count * (1 + (dtype == GW_UINT16));
    GW_TRY(gw_source_require(&reader->source, offset, bytes, 1));
    /* A header with Windows line ends would move every value by one byte. */
    char around[2];
    GW_TRY(gw_source_read(&reader->source, offset - 1, around, 2));
    if (memcmp(around, "\r\n", 2) == 0 && offset + bytes < reader->source.size) {
        state->block.offset++;
        return fseeko(stream, 1, SEEK_CUR) == 0 ? GW_OK : GW_BAD_FILE("cannot be read");
    }
    return GW_OK;
}

static gw_status read_plain(FILE *stream, const pnm_state *state, const gw_view *view) {
    const int size = (int)gw_dtype_size(view->dtype);
    const int64_t count = gw_view_count(view);
    for (int64_t i = 0, value; i < count; i++) {
        GW_TRY(read_number(stream, "a value", 0, state->maximum, state->bits, &value));
        gw_integer_put((char *)view->data + i * size, size, GW_HOST_BIG_ENDIAN, value);
    }
    return GW_OK;
}

static gw_status read_bits(FILE *stream, const gw_view *view) {
    uint8_t *to = view->data;
    int byte = 0;
    for (int64_t y = 0; y < view->shape[0]; y++) {
        for (int64_t x = 0; x < view->shape[1]; x++) {
            byte = x % 8 == 0 ? getc_unlocked(stream) : byte;
            if (byte == EOF)
                return GW_BAD_FILE("is cut off");
            *to++ = byte >> (7 - x % 8) & 1;
        }
    }
    return GW_OK;
}

static gw_status pnm_pixels(gw_reader *reader) {
    const pnm_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    FILE *stream = reader->source.stream;
    if (state->plain) {
        GW_TRY(read_plain(stream, state, view));
    } else if (state->bits) {
        GW_TRY(read_bits(stream, view));
    } else {
        gw_box whole = reader->image.metadata->box;
        memset(whole.start, 0, sizeof whole.start);
        GW_TRY(gw_block_read_into(reader, &state->block, whole, *view));
        if (fseeko(stream, view->shape[0] * view->strides[0], SEEK_CUR) != 0)
            return GW_BAD_FILE("cannot be read");
    }
    const int after = next_visible(stream);
    if (after == 'P' || (state->plain && isdigit(after)))
        return GW_BAD_FILE("holds more than the one picture that its header describes");
    return GW_OK;
}

static gw_status pnm_check(gw_writer *writer) {
    const char *path = writer->path;
    const gw_picture_limits limits =
        gw_path_ends_with(path, ".pbm")   ? (gw_picture_limits){"PBM", "1", INT32_MAX, false}
        : gw_path_ends_with(path, ".pgm") ? (gw_picture_limits){"PGM", "1", INT32_MAX, true}
        : gw_path_ends_with(path, ".ppm") ? (gw_picture_limits){"PPM", "13", INT32_MAX, true}
                                          : (gw_picture_limits){"PNM", "13", INT32_MAX, true};
    GW_TRY(gw_picture_check(writer, &limits));
    gw_view *view = &writer->image.view;
    if (gw_path_ends_with(path, ".ppm") && view->shape[2] == 1) { /* grey, three times */
        view->shape[2] = 3;
        view->strides[2] = 0;
    }
    return GW_OK;
}

static gw_status write_bit_rows(gw_sink *sink, gw_feed *feed) {
    while (feed->left > 0) {
        uint8_t *row;
        GW_TRY(gw_feed_row(feed, &row));
        for (int64_t x = 0; x < feed->row_bytes; x++) {
            const int value = row[x];
            if (value > 1)
                return GW_FAIL(GW_ERROR_VALUE, "PBM holds 0 and 1, not %d; use .pgm", value);
            row[x / 8] = (x % 8 ? row[x / 8] : 0) | value << (7 - x % 8);
        }
        GW_TRY(gw_sink_write(sink, row, (feed->row_bytes + 7) / 8));
    }
    return GW_OK;
}

static gw_status pnm_write(gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    const bool bits = gw_path_ends_with(writer->path, ".pbm");
    const char *maximum = view->dtype == GW_UINT16 ? "65535\n" : "255\n";
    char header[64];
    const int length =
        snprintf(header, sizeof header, "P%d\n%lld %lld\n%s", bits ? 4 : 5 + (view->shape[2] == 3),
                 (long long)view->shape[1], (long long)view->shape[0], bits ? "" : maximum);
    GW_TRY(gw_sink_write(&writer->sink, header, length));
    if (!bits)
        return gw_sink_array(&writer->sink, view, gw_number_dtype(view->dtype), true);
    gw_feed feed;
    gw_status status = gw_feed_open(&writer->sink, view, 2, GW_UINT8, true, &feed);
    if (status == GW_OK)
        status = write_bit_rows(&writer->sink, &feed);
    gw_feed_close(&feed);
    return status;
}

const gw_codec gw_pnm_codec = {.state_bytes = sizeof(pnm_state),
                               .header = pnm_header,
                               .pixels = pnm_pixels,
                               .check = pnm_check,
                               .write = pnm_write};
