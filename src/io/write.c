/* Writing an array: the steps that every format shares. */
#include "io/format.h"

#include <string.h>

static gw_status take_image(const gw_image *image, gw_image *taken) {
    const gw_view *view = &image->view;
    if (view->ndim < 0 || view->ndim > GW_MAX_AXES || !gw_view_size_is_sane(view))
        return GW_FAIL(GW_ERROR_VALUE, "the image needs 0 to %d axes and a size that can exist",
                       GW_MAX_AXES);
    if (gw_dtype_size(view->dtype) == 0)
        return GW_FAIL(GW_ERROR_TYPE, "the image has dtype %d; use one from GW_BOOL to GW_FLOAT64",
                       (int)view->dtype);
    *taken = (gw_image){.view = *view, .metadata = image->metadata};
    if (image->axes[0])
        GW_TRY(gw_image_name_axes(taken, "axes", image->axes));
    if (strspn(taken->axes, "?") == strlen(taken->axes))
        gw_image_guess_axes(taken);
    return GW_OK;
}

static gw_status prepare(gw_writer *writer, const gw_image *image, const gw_write_options *options,
                         const gw_format **format) {
    GW_TRY(gw_options_read("options", options, &writer->options, sizeof writer->options));
    GW_TRY(gw_format_for_writing(writer->path, format));
    GW_TRY(take_image(image, &writer->image));
    const gw_metadata *metadata = image->metadata;
    if (metadata && metadata->format == *format && metadata->ndim == image->view.ndim)
        writer->own = metadata;
    return (*format)->codec->check ? (*format)->codec->check(writer) : GW_OK;
}

gw_status gw_image_check_write(const char *path, const gw_image *image,
                               const gw_write_options *options) {
    GW_REQUIRE(path);
    GW_REQUIRE(image);
    const locale_t locale = gw_locale_enter();
    gw_writer writer = {.path = path};
    const gw_format *format;
    const gw_status status = gw_path_blame(path, prepare(&writer, image, options, &format));
    gw_locale_leave(locale);
    if (status == GW_OK || status == GW_ERROR_TYPE)
        GW_TRY(gw_output_check(path));
    return status;
}

static gw_status encode(gw_writer *writer, const gw_format *format, FILE *stream) {
    const gw_view *view = &writer->image.view;
    if (view->device.kind != GW_DEVICE_CPU || (!view->data && gw_view_count(view) > 0))
        return GW_FAIL(GW_ERROR_VALUE, "the image's data must be in host memory");
    GW_TRY(gw_sink_open(stream, gw_path_ends_with(writer->path, ".gz"), &writer->sink));
    return gw_sink_close(&writer->sink, format->codec->write(writer));
}

static gw_status write_image(const char *path, const gw_image *image,
                             const gw_write_options *options) {
    gw_writer writer = {.path = path};
    const gw_format *format;
    const gw_status prepared = prepare(&writer, image, options, &format);
    if (prepared != GW_OK)
        return gw_path_blame(path, prepared);
    gw_output *output;
    FILE *stream;
    GW_TRY(gw_output_open(path, &output, &stream));
    const gw_status status = encode(&writer, format, stream);
    if (status == GW_OK)
        return gw_output_commit(output);
    gw_output_discard(output);
    return gw_path_blame(path, status);
}

gw_status gw_image_write(const char *path, const gw_image *image, const gw_write_options *options) {
    GW_REQUIRE(path);
    GW_REQUIRE(image);
    const locale_t locale = gw_locale_enter();
    const gw_status status = write_image(path, image, options);
    gw_locale_leave(locale);
    return status;
}

static gw_status lay_out(gw_writer *writer, gw_image *image, const gw_write_options *options,
                         gw_output **output) {
    const gw_format *format;
    const gw_view *view = &writer->image.view;
    gw_room room = {0};
    const gw_status prepared = prepare(writer, image, options, &format);
    if (prepared != GW_OK) {
        (void)gw_path_blame(writer->path, prepared);
        return prepared;
    }
    const gw_view dense = gw_view_dense(NULL, view->dtype, view->ndim, view->shape);
    const int64_t bytes = gw_view_count(view) * (int64_t)gw_dtype_size(view->dtype);
    if (!format->codec->locate || gw_output_is_direct(writer->path) || bytes == 0 ||
        memcmp(view->strides, dense.strides, view->ndim * sizeof *view->strides) != 0)
        return GW_FAIL(GW_ERROR_TYPE, "%s: only an NPY, raw or TIFF file is written in place",
                       writer->path);
    GW_TRY(gw_output_open(writer->path, output, &writer->sink.stream));
    writer->sink.room = &room;
    GW_TRY(gw_path_blame(writer->path, format->codec->write(writer)));
    image->view.swapped = room.swapped;
    return gw_path_blame(writer->path,
                         gw_output_map(*output, room.offset, bytes, &image->view.data));
}

gw_status gw_output_open_image(const char *path, gw_image *image, const gw_write_options *options,
                               gw_output **output) {
    GW_REQUIRE(path);
    GW_REQUIRE(image);
    GW_REQUIRE(output);
    *output = NULL;
    const locale_t locale = gw_locale_enter();
    gw_writer writer = {.path = path};
    const gw_status status = lay_out(&writer, image, options, output);
    gw_locale_leave(locale);
    if (status != GW_OK) {
        gw_output_discard(*output);
        *output = NULL;
    }
    return status;
}
