/* 8-bit grey and colour JPEG through libjpeg. It fails by longjmp, so each function that calls it
 * sets the jump first. */
#include "io/feed.h"
#include "io/picture.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum {
    DEFAULT_QUALITY = 95,
    EXIF_MARKER = JPEG_APP0 + 1,
    PROFILE_MARKER = JPEG_APP0 + 2,
    IPTC_MARKER = JPEG_APP0 + 13
};

static const char EXIF_NAME[6] = "Exif\0";

typedef struct jpeg_errors {
    struct jpeg_error_mgr manager; /* first, so that libjpeg's pointer to it is one to this */
    jmp_buf escape;
    gw_status status;
} jpeg_errors;

typedef struct jpeg_state {
    struct jpeg_decompress_struct jpeg;
    jpeg_errors errors;
} jpeg_state;

static void fail(j_common_ptr jpeg) {
    jpeg_errors *errors = (jpeg_errors *)jpeg->err;
    const int code = errors->manager.msg_code;
    char text[JMSG_LENGTH_MAX];
    errors->manager.format_message(jpeg, text);
    if (code == JERR_FILE_WRITE)
        errors->status = gw_write_failure();
    else if (code == JERR_OUT_OF_MEMORY)
        errors->status = GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    else if (code == JERR_BAD_PRECISION)
        errors->status = GW_BAD_FILE("is a %d-bit JPEG; only 8-bit ones are read",
                                     errors->manager.msg_parm.i[0]);
    else if (jpeg->is_decompressor)
        errors->status = GW_BAD_FILE("is cut off, damaged or beyond libjpeg: %s", text);
    else
        errors->status = GW_BAD_FILE("cannot be written: %s", text);
    longjmp(errors->escape, 1);
}

/* libjpeg only warns of missing or damaged data, and goes on with grey. */
static void warn(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_NOT_SEQUENTIAL && code != JWRN_BOGUS_ICC)
        fail(jpeg);
}

static struct jpeg_error_mgr *catch_errors(jpeg_errors *errors) {
    jpeg_std_error(&errors->manager);
    errors->manager.error_exit = fail;
    errors->manager.emit_message = warn;
    return &errors->manager;
}

static bool is_named(jpeg_saved_marker_ptr marker, const char *name, size_t bytes) {
    return marker->data_length > bytes && memcmp(marker->data, name, bytes) == 0;
}

static gw_status keep_metadata(j_decompress_ptr jpeg, gw_image *image) {
    gw_metadata *metadata = image->metadata;
    if (jpeg->saw_JFIF_marker && jpeg->X_density > 0 && jpeg->Y_density > 0 &&
        (jpeg->density_unit != 0 || jpeg->X_density != jpeg->Y_density)) {
        metadata->resolution_unit = jpeg->density_unit;
        metadata->pixel_size[GW_SIZE_X] = 1.0 / jpeg->X_density;
        metadata->pixel_size[GW_SIZE_Y] = 1.0 / jpeg->Y_density;
    }
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next)
        if (marker->marker == EXIF_MARKER && is_named(marker, EXIF_NAME, sizeof EXIF_NAME))
            gw_exif_read(marker->data + sizeof EXIF_NAME, marker->data_length - sizeof EXIF_NAME,
                         metadata);
        else if (marker->marker != PROFILE_MARKER)
            gw_list_add_once(&metadata->lost, "the comments, XMP and IPTC data");
        else if (is_named(marker, "MPF", sizeof "MPF"))
            gw_list_add_once(&metadata->lost, "the further pictures (MPF)");
    JOCTET *profile;
    unsigned bytes;
    if (!jpeg_read_icc_profile(jpeg, &profile, &bytes))
        return GW_OK;
    const gw_status status = gw_metadata_keep_profile(image, profile, bytes);
    free(profile);
    return status;
}

static gw_status jpeg_header(gw_reader *reader) {
    jpeg_state *state = reader->state;
    j_decompress_ptr jpeg = &state->jpeg;
    jpeg->err = catch_errors(&state->errors);
    if (setjmp(state->errors.escape))
        return state->errors.status;
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, reader->source.stream);
    jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
    jpeg_save_markers(jpeg, PROFILE_MARKER, UINT16_MAX);
    jpeg_save_markers(jpeg, IPTC_MARKER, 1);
    jpeg_save_markers(jpeg, JPEG_COM, 1);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->data_precision != 8)
        ERREXIT1(jpeg, JERR_BAD_PRECISION, jpeg->data_precision);
    if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_RGB)
        return GW_BAD_FILE("is a JPEG of CMYK or other inks; save it as RGB or grey");
    GW_TRY(gw_reader_declare_picture(reader, GW_UINT8, jpeg->image_height, jpeg->image_width,
                                     jpeg->num_components));
    return keep_metadata(jpeg, &reader->image);
}

static gw_status jpeg_pixels(gw_reader *reader) {
    jpeg_state *state = reader->state;
    j_decompress_ptr jpeg = &state->jpeg;
    const gw_view *view = &reader->image.view;
    if (setjmp(state->errors.escape))
        return state->errors.status;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = (JSAMPROW)view->data + jpeg->output_scanline * view->strides[0];
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    return GW_OK;
}

static void jpeg_close(gw_reader *reader) {
    jpeg_destroy_decompress(&((jpeg_state *)reader->state)->jpeg);
}

static gw_status jpeg_check(gw_writer *writer) {
    const int quality = writer->options.jpeg_quality;
    if (quality < 0 || quality > 100)
        return GW_FAIL(GW_ERROR_VALUE, "jpeg_quality is %d; use 1 to 100", quality);
    return gw_picture_check(writer, &(gw_picture_limits){"JPEG", "13", JPEG_MAX_DIMENSION, false});
}

static void start(gw_writer *writer, j_compress_ptr jpeg) {
    const gw_image *image = &writer->image;
    jpeg->image_height = image->view.shape[0];
    jpeg->image_width = image->view.shape[1];
    jpeg->input_components = (int)image->view.shape[2];
    jpeg->in_color_space = jpeg->input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    const int quality = writer->options.jpeg_quality;
    jpeg_set_quality(jpeg, quality ? quality : DEFAULT_QUALITY, TRUE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* colour in full */
    uint32_t density[2];
    if (gw_picture_density(writer, UINT16_MAX, density)) {
        jpeg->density_unit = writer->own->resolution_unit;
        jpeg->X_density = density[0];
        jpeg->Y_density = density[1];
    }
    jpeg_start_compress(jpeg, TRUE);
    uint8_t exif[sizeof EXIF_NAME + GW_EXIF_BYTES];
    memcpy(exif, EXIF_NAME, sizeof EXIF_NAME);
    if (gw_exif_make(image, exif + sizeof EXIF_NAME))
        jpeg_write_marker(jpeg, EXIF_MARKER, exif, sizeof exif);
    if (gw_image_has_profile(image))
        jpeg_write_icc_profile(jpeg, image->metadata->profile, image->metadata->profile_bytes);
}

static gw_status encode(gw_writer *writer, j_compress_ptr jpeg, jpeg_errors *errors,
                        gw_feed *feed) {
    jpeg->err = catch_errors(errors);
    if (setjmp(errors->escape))
        return errors->status;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, writer->sink.stream);
    start(writer, jpeg);
    while (feed->left > 0) {
        uint8_t *row;
        GW_TRY(gw_feed_row(feed, &row));
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return GW_OK;
}

static gw_status jpeg_write(gw_writer *writer) {
    struct jpeg_compress_struct jpeg = {0};
    jpeg_errors errors;
    gw_feed feed;
    gw_status status = gw_feed_open(&writer->sink, &writer->image.view, 2, GW_UINT8, true, &feed);
    if (status == GW_OK)
        status = encode(writer, &jpeg, &errors, &feed);
    jpeg_destroy_compress(&jpeg);
    gw_feed_close(&feed);
    return status;
}

const gw_codec gw_jpeg_codec = {.state_bytes = sizeof(jpeg_state),
                                .compact = true,
                                .for_show = true,
                                .header = jpeg_header,
                                .pixels = jpeg_pixels,
                                .close = jpeg_close,
                                .check = jpeg_check,
                                .write = jpeg_write};
