/* Writing an array: the steps that every format shares. */
#include "io/format.h"
#include "io/output.h"

#include <string.h>

static gw_status take_image(const gw_image *image, gw_image *taken) {
    const gw_view *view = &image->view;
    if (view->ndim < 0 || view->ndim > GW_MAX_AXES || !gw_view_size_is_sane(view))
        return GW_FAIL(GW_ERROR_VALUE, "the image needs 0 to %d axes and a size that can exist",
                       GW_MAX_AXES);
    if (gw_dtype_size(view->dtype) == 0)
        return GW_FAIL(GW_ERROR_TYPE,
                       "the image has dtype %d; use one from GW_BOOL to GW_COMPLEX128",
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
    writer->sink.watch = (gw_watch){writer->options.progress, writer->options.progress_data};
    GW_TRY(gw_format_for_writing(writer->path, format));
    GW_TRY(take_image(image, &writer->image));
    if (gw_dtype_is_complex(image->view.dtype) && !(*format)->codec->holds_complex)
        return GW_FAIL(GW_ERROR_TYPE, "%s files are not written in %s; use NPY, NIfTI or raw",
                       (*format)->name, gw_dtype_name(image->view.dtype));
    const gw_metadata *metadata = image->metadata;
    if (metadata && metadata->format == *format && metadata->ndim == image->view.ndim)
        writer->own = metadata;
    return (*format)->codec->check ? (*format)->codec->check(writer) : GW_OK;
}

/* Opens the output, or with NULL only tries to, unless it is sure not to fit its disk. */
static gw_status begin(gw_writer *writer, const gw_format *format, gw_output **output) {
    const gw_view *view = &writer->image.view;
    const bool compact = format->codec->compact || gw_path_ends_with(writer->path, ".gz") ||
                         gw_path_ends_with(writer->path, ".pbm");
    /* Text has at least a digit and a separator for each value. */
    const int64_t value_bytes =
        format->codec == &gw_text_codec ? 2 : (int64_t)gw_dtype_size(view->dtype);
    const int64_t bytes = compact ? 0 : gw_view_count(view) * value_bytes;
    return gw_output_begin(writer->path, bytes, writer->sink.watch, output, &writer->sink.stream);
}

/* Adds what the codec cannot know of to what it left out itself. */
static void list_losses(gw_writer *writer, const gw_format *format) {
    const gw_image *image = &writer->image;
    const gw_metadata *metadata = image->metadata;
    gw_list *lost = &writer->lost;
    const double *sizes = metadata->pixel_size;
    const bool sized = (sizes[GW_SIZE_X] > 0 && sizes[GW_SIZE_X] != 1) ||
                       (sizes[GW_SIZE_Y] > 0 && sizes[GW_SIZE_Y] != 1) || sizes[GW_SIZE_Z] > 0;
    if (!writer->own && sized)
        gw_list_add(lost, "the pixel size");
    if (!writer->own && metadata->held.count > 0)
        gw_list_add(lost, "%s", metadata->held.text);
    if (!format->codec->for_show && gw_image_orientation(image) > 1)
        gw_list_add(lost, "the orientation (the values are as stored, not as shown)");
    if (metadata->profile && !(format->codec->for_show && gw_image_has_profile(image)))
        gw_list_add(lost, "the colour profile");
    if (gw_image_alpha(image, NULL) == GW_ALPHA_ASSOCIATED && format != metadata->format)
        gw_list_add(lost, "that the colours are multiplied by alpha");
    if (metadata->lost.count > 0)
        gw_list_add(lost, "%s", metadata->lost.text);
}

static bool is_widened(const gw_writer *writer, const gw_format *format) {
    return writer->image.view.dtype == GW_BFLOAT16 && format->codec != &gw_raw_codec;
}

static void send_notes(gw_writer *writer, const gw_format *format) {
    if (is_widened(writer, format))
        gw_notes_add(&writer->notes, "holds the bfloat16 values as float32");
    if (writer->image.metadata)
        list_losses(writer, format);
    if (writer->lost.count > 0)
        gw_notes_add(&writer->notes, "leaves out %s", writer->lost.text);
    gw_notes_send(&writer->notes, writer->path, writer->options.note, writer->options.note_data);
}

gw_status gw_image_check_write(const char *path, const gw_image *image,
                               const gw_write_options *options) {
    GW_REQUIRE(path);
    GW_REQUIRE(image);
    const locale_t locale = gw_locale_enter();
    gw_writer writer = {.path = path};
    const gw_format *format;
    const gw_status status = prepare(&writer, image, options, &format);
    gw_locale_leave(locale);
    if (status == GW_OK)
        return begin(&writer, format, NULL);
    if (status == GW_ERROR_TYPE)
        GW_TRY(gw_output_check(path));
    return gw_path_blame(path, status);
}

static gw_status encode(gw_writer *writer, const gw_format *format) {
    const gw_view *view = &writer->image.view;
    if (view->device.kind != GW_DEVICE_CPU || (!view->data && gw_view_count(view) > 0))
        return GW_FAIL(GW_ERROR_VALUE, "the image's data must be in host memory");
    GW_TRY(
        gw_sink_open(writer->sink.stream, gw_path_ends_with(writer->path, ".gz"), &writer->sink));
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
    GW_TRY(begin(&writer, format, &output));
    const gw_status status = encode(&writer, format);
    if (status != GW_OK) {
        gw_output_discard(output);
        return gw_path_blame(path, status);
    }
    GW_TRY(gw_output_commit(output));
    send_notes(&writer, format);
    return GW_OK;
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
        is_widened(writer, format) ||
        memcmp(view->strides, dense.strides, view->ndim * sizeof *view->strides) != 0)
        return GW_FAIL(GW_ERROR_TYPE, "%s: only an NPY, raw or TIFF file is written in place",
                       writer->path);
    GW_TRY(begin(writer, format, output));
    writer->sink.room = &room;
    GW_TRY(gw_path_blame(writer->path, format->codec->write(writer)));
    image->view.swapped = room.swapped;
    GW_TRY(
        gw_path_blame(writer->path, gw_output_map(*output, room.offset, bytes, &image->view.data)));
    send_notes(writer, format);
    return GW_OK;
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
