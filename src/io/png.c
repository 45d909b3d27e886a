/* PNG through libpng's low-level calls, which give the stored values: no gamma, no stretching.
 * libpng fails by longjmp, so each function that calls it sets the jump first. */
#include "io/feed.h"
#include "io/picture.h"

#include <ctype.h>
#include <png.h>
#include <string.h>

enum {
    COMPRESSION_LEVEL = 3 /* the last of zlib's fast levels */
};

typedef struct png_state {
    png_structp png;
    png_infop info;
    int passes;
} png_state;

static void fail_reading(png_structp png, png_const_charp message) {
    gw_error_set(GW_ERROR_FILE, "is a damaged PNG file: %s", message);
    png_longjmp(png, 1);
}

static void fail_writing(png_structp png, png_const_charp message) {
    gw_error_set(GW_ERROR_FILE, "cannot be written: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep data, size_t bytes) {
    if (fread(data, 1, bytes, png_get_io_ptr(png)) != bytes) {
        gw_error_set(GW_ERROR_FILE, "is cut off: its PNG data ends early");
        png_longjmp(png, 1);
    }
}

static void write_bytes(png_structp png, png_bytep data, size_t bytes) {
    if (gw_sink_write(png_get_io_ptr(png), data, (int64_t)bytes) != GW_OK)
        png_longjmp(png, 1);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

static void keep_orientation(const png_state *state, gw_metadata *metadata) {
    png_uint_32 bytes;
    png_bytep exif;
    if (png_get_eXIf_1(state->png, state->info, &bytes, &exif))
        gw_exif_read(exif, bytes, metadata);
}

static gw_status keep_metadata(const png_state *state, gw_image *image) {
    gw_metadata *metadata = image->metadata;
    png_uint_32 across, down, bytes;
    if (png_get_pHYs(state->png, state->info, &across, &down, &metadata->resolution_unit) &&
        across > 0 && down > 0) {
        metadata->pixel_size[GW_SIZE_X] = 1.0 / across;
        metadata->pixel_size[GW_SIZE_Y] = 1.0 / down;
    }
    keep_orientation(state, metadata);
    png_charp name;
    png_bytep profile;
    int compression;
    if (png_get_iCCP(state->png, state->info, &name, &compression, &profile, &bytes))
        return gw_metadata_keep_profile(image, profile, bytes);
    return GW_OK;
}

static void name_unread_chunk(gw_reader *reader, const char *name) {
    static const char *const UNREAD[][2] = {{"tRNS", "the transparent colours"},
                                            {"tEXt zTXt iTXt", "the PNG text"},
                                            {"gAMA cHRM sRGB cICP", "the gamma and colour space"},
                                            {"sCAL pCAL oFFs sBIT", "the PNG calibration"}};
    for (int i = 0; i < GW_COUNT_OF(UNREAD); i++)
        if (strstr(UNREAD[i][0], name))
            gw_list_add_once(&reader->image.metadata->lost, UNREAD[i][1]);
    if (strcmp(name, "fdAT") == 0 && reader->notes.count == 0)
        gw_notes_add(&reader->notes, "read its first picture, and left out the animation's frames");
}

/* Finds a cut-off file from its chunks' lengths, without the time that decoding it would take. */
static gw_status survey_chunks(gw_reader *reader) {
    enum {
        SIGNATURE_BYTES = 8,
        FRAME_BYTES = 12 /* a chunk's length, name and checksum */
    };
    char start[9] = "";
    for (int64_t at = SIGNATURE_BYTES; memcmp(start + 4, "IEND", 4) != 0;) {
        GW_TRY(gw_source_read(&reader->source, at, start, sizeof start - 1));
        if (!isalpha((unsigned char)start[4]))
            return GW_BAD_FILE("is a damaged PNG file: a chunk has no name");
        name_unread_chunk(reader, start + 4);
        at += FRAME_BYTES + (int64_t)gw_unsigned_at(start, 4, true);
    }
    return GW_OK;
}

static gw_status png_header(gw_reader *reader) {
    png_state *state = reader->state;
    GW_TRY(survey_chunks(reader));
    state->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, fail_reading, ignore_warning);
    state->info = png_create_info_struct(state->png);
    if (!state->info)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    png_structp png = state->png;
    png_infop info = state->info;
    if (setjmp(png_jmpbuf(png)))
        return GW_ERROR_FILE;
    png_set_read_fn(png, reader->source.stream, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    const int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    if ((double)height * (double)png_get_rowbytes(png, info) >
        (double)reader->source.size * GW_DEFLATE_MOST_RATIO)
        return GW_BAD_FILE("is cut off or damaged: %lld bytes cannot hold %lld x %lld pixels",
                           (long long)reader->source.size, (long long)height, (long long)width);
    png_set_packing(png);
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE) {
        png_set_palette_to_rgb(png);
        png_set_strip_alpha(png);
    }
    if (!GW_HOST_BIG_ENDIAN)
        png_set_swap(png);
    state->passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    GW_TRY(gw_reader_declare_picture(reader,
                                     png_get_bit_depth(png, info) == 16 ? GW_UINT16 : GW_UINT8,
                                     height, width, png_get_channels(png, info)));
    if (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) {
        reader->image.metadata->alpha = GW_ALPHA_STRAIGHT;
        reader->image.metadata->alpha_sample = png_get_channels(png, info) - 1;
    }
    return keep_metadata(state, &reader->image);
}

static gw_status png_pixels(gw_reader *reader) {
    const png_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    if (setjmp(png_jmpbuf(state->png)))
        return GW_ERROR_FILE;
    for (int pass = 0; pass < state->passes; pass++)
        for (int64_t y = 0; y < view->shape[0]; y++)
            png_read_row(state->png, (png_bytep)view->data + y * view->strides[0], NULL);
    png_read_end(state->png, state->info);
    keep_orientation(state, reader->image.metadata); /* it may follow the pixels */
    return GW_OK;
}

static void png_close(gw_reader *reader) {
    png_state *state = reader->state;
    png_destroy_read_struct(&state->png, &state->info, NULL);
}

static gw_status png_check(gw_writer *writer) {
    return gw_picture_check(writer, &(gw_picture_limits){"PNG", "1234", PNG_UINT_31_MAX, true});
}

static void describe(gw_writer *writer, png_structp png, png_infop info) {
    static const int COLOUR_TYPES[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    const gw_image *image = &writer->image;
    const gw_view *view = &image->view;
    const bool mask = view->dtype == GW_BOOL && view->shape[2] == 1; /* so that true shows white */
    png_set_IHDR(png, info, view->shape[1], view->shape[0],
                 mask ? 1 : 8 * (int)gw_dtype_size(view->dtype), COLOUR_TYPES[view->shape[2] - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    uint32_t density[2];
    if (gw_picture_density(writer, PNG_UINT_31_MAX, density))
        png_set_pHYs(png, info, density[0], density[1], writer->own->resolution_unit);
    uint8_t exif[GW_EXIF_BYTES];
    if (gw_exif_make(image, exif))
        png_set_eXIf_1(png, info, sizeof exif, exif);
    if (gw_image_has_profile(image))
        png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, image->metadata->profile,
                     image->metadata->profile_bytes);
}

static gw_status encode(gw_writer *writer, png_structp png, png_infop info, gw_feed *feed) {
    if (setjmp(png_jmpbuf(png)))
        return GW_ERROR_FILE;
    png_set_write_fn(png, &writer->sink, write_bytes, flush_nothing);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_benign_errors(png, 1); /* a profile that libpng dislikes is left out */
    png_set_compression_level(png, COMPRESSION_LEVEL);
    describe(writer, png, info);
    png_write_info(png, info);
    png_set_packing(png);
    while (feed->left > 0) {
        uint8_t *row;
        GW_TRY(gw_feed_row(feed, &row));
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    return GW_OK;
}

static gw_status png_write(gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail_writing, ignore_warning);
    png_infop info = png_create_info_struct(png);
    gw_feed feed;
    gw_status status =
        gw_feed_open(&writer->sink, view, 2, gw_number_dtype(view->dtype), true, &feed);
    if (status == GW_OK)
        status =
            info ? encode(writer, png, info, &feed) : GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    gw_feed_close(&feed);
    png_destroy_write_struct(&png, &info);
    return status;
}

const gw_codec gw_png_codec = {.state_bytes = sizeof(png_state),
                               .compact = true,
                               .for_show = true,
                               .header = png_header,
                               .pixels = png_pixels,
                               .close = png_close,
                               .check = png_check,
                               .write = png_write};
