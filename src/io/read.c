/* Reading an array: the steps that every format shares. */
#include "io/feed.h"
#include "io/format.h"

#include <stdlib.h>
#include <string.h>

gw_status gw_reader_declare(gw_reader *reader, gw_dtype dtype, int ndim, const int64_t *shape,
                            const char *axes) {
    gw_image *image = &reader->image;
    if (ndim > GW_MAX_AXES)
        return GW_BAD_FILE("has %d axes; the most is %d", ndim, GW_MAX_AXES);
    image->view = gw_view_dense(NULL, dtype, ndim, shape);
    if (axes)
        (void)snprintf(image->axes, sizeof image->axes, "%s", axes);
    else
        gw_image_guess_axes(image);
    if (!gw_view_size_is_sane(&image->view))
        return GW_BAD_FILE("is damaged: no array has the shape %s",
                           gw_image_shape_words(image).text);
    return GW_OK;
}

gw_status gw_reader_declare_picture(gw_reader *reader, gw_dtype dtype, int64_t height,
                                    int64_t width, int64_t samples) {
    const int64_t shape[] = {height, width, samples};
    return gw_reader_declare(reader, dtype, samples > 1 ? 3 : 2, shape, samples > 1 ? "YXS" : "YX");
}

static gw_status read_header(gw_reader *reader, const gw_read_options *options) {
    GW_TRY(gw_options_read("options", options, &reader->options, sizeof reader->options));
    if (reader->options.part && !*reader->options.part)
        reader->options.part = NULL;
    const bool raw = reader->options.raw_ndim != 0;
    if (raw != (reader->options.raw_dtype != GW_DTYPE_DEFAULT))
        return GW_FAIL(GW_ERROR_VALUE, "a raw file needs both its shape and its type "
                                       "(--raw-shape, --raw-dtype)");
    GW_TRY(gw_source_open(reader->path, !raw, &reader->source));
    GW_TRY(gw_source_read_some(&reader->source, 0, reader->head, sizeof reader->head,
                               &reader->head_bytes));
    const gw_format *format;
    GW_TRY(gw_format_for_reading(reader, &format));

    gw_image *image = &reader->image;
    GW_TRY(gw_io_allocate(1, sizeof *image->metadata, &image->metadata));
    image->metadata->format = format;
    GW_TRY(gw_io_allocate(1, format->codec->state_bytes, &reader->state));
    GW_TRY(format->codec->header(reader));
    if (reader->options.part && reader->parts.count == 0 && gw_reader_part_number(reader) != 0)
        return gw_reader_refuse_part(reader);
    image->metadata->ndim = image->view.ndim;
    memcpy(image->metadata->axes, image->axes, sizeof image->axes);
    const char *layout = reader->options.layout;
    if (layout && *layout)
        GW_TRY(gw_image_name_axes(image, "layout", layout));
    return gw_crop_begin(reader);
}

static gw_status map_pixels(gw_reader *reader, int64_t bytes) {
    gw_image *image = &reader->image;
    const gw_codec *codec = image->metadata->format->codec;
    const gw_block *block;
    GW_TRY(codec->locate(reader, &block));
    if (block)
        return gw_block_map(reader, block);
    GW_TRY(gw_mapping_open_temporary(bytes, &image->metadata->mapping, &image->view.data));
    GW_TRY(codec->pixels(reader));
    return gw_source_verify(&reader->source);
}

static gw_status decode(gw_reader *reader, const int64_t *shape) {
    gw_image *image = &reader->image;
    const gw_view form = gw_view_dense(NULL, image->view.dtype, image->view.ndim, shape);
    image->view = form;
    gw_view made;
    const gw_status status =
        gw_view_allocate(form.device, form.dtype, form.ndim, form.shape, &made);
    if (status != GW_OK)
        return GW_FAIL(status, "its %s array of %s does not fit: %s", gw_dtype_name(form.dtype),
                       gw_image_shape_words(image).text, gw_last_error());
    image->view = made;
    GW_TRY(image->metadata->format->codec->pixels(reader));
    return gw_source_verify(&reader->source);
}

static gw_status decode_and_crop(gw_reader *reader) {
    gw_view *view = &reader->image.view;
    const gw_box *box = &reader->image.metadata->box;
    const gw_view form = *view;
    GW_TRY(decode(reader, box->whole));
    gw_view whole = *view, kept;
    GW_TRY(gw_view_allocate(form.device, form.dtype, form.ndim, form.shape, &kept));
    *view = kept;
    const gw_view part = gw_box_within(box, &whole, form.shape);
    const gw_status status = gw_io_copy(&part, view);
    gw_view_free(&whole);
    return status;
}

static gw_status read_pixels(gw_reader *reader) {
    const gw_view *view = &reader->image.view;
    const gw_codec *codec = reader->image.metadata->format->codec;
    const size_t bytes = gw_view_count(view) * gw_dtype_size(view->dtype);
    if (reader->options.map_bytes && bytes >= reader->options.map_bytes && codec->locate)
        return map_pixels(reader, (int64_t)bytes);
    return reader->cropped && !codec->crops ? decode_and_crop(reader) : decode(reader, view->shape);
}

static gw_status read_image(const char *path, const gw_read_options *options, bool with_pixels,
                            gw_image *image) {
    GW_REQUIRE(image);
    *image = (gw_image){0};
    GW_REQUIRE(path);
    const gw_locale locale = gw_locale_enter();
    gw_reader reader = {.path = path};
    gw_status status = read_header(&reader, options);
    if (status == GW_OK && with_pixels)
        status = read_pixels(&reader);
    if (status == GW_OK)
        status = gw_crop_end(&reader);
    if (reader.state && reader.image.metadata->format->codec->close)
        reader.image.metadata->format->codec->close(&reader);
    free(reader.state);
    gw_source_close(&reader.source);
    gw_locale_leave(locale);
    if (status != GW_OK) {
        gw_image_free(&reader.image);
        return gw_path_blame(path, status);
    }
    *image = reader.image;
    gw_notes_send(&reader.notes, path, reader.options.note, reader.options.note_data);
    return GW_OK;
}

gw_status gw_image_read(const char *path, const gw_read_options *options, gw_image *image) {
    return read_image(path, options, true, image);
}

gw_status gw_image_read_header(const char *path, const gw_read_options *options, gw_image *image) {
    return read_image(path, options, false, image);
}

bool gw_image_is_mapped(const gw_image *image) {
    return image && image->metadata && image->metadata->mapping.start;
}

void gw_image_free(gw_image *image) {
    if (!image)
        return;
    if (!gw_image_is_mapped(image))
        gw_view_free(&image->view);
    gw_metadata_free(image->metadata);
    *image = (gw_image){0};
}
