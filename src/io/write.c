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
        return GW_FAIL(GW_ERROR_TYPE,
                       "%s files are not written in %s; use NPY, NIfTI, HDF5, MRC or raw",
                       (*format)->name, gw_dtype_name(image->view.dtype));
    if (writer->options.compress && !(*format)->codec->compresses)
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s files take no compress option; use .h5, or .gz after .nii, .fits or .mrc",
            (*format)->name);
    const gw_metadata *metadata = image->metadata;
    if (metadata && metadata->format == *format && metadata->ndim == image->view.ndim)
        writer->own = metadata;
    return (*format)->codec->check ? (*format)->codec->check(writer) : GW_OK;
}

/* Opens the output, or with NULL only tries to, unless it is sure not to fit its disk. */
static gw_status begin(gw_writer *writer, const gw_format *format, gw_output **output) {
    const gw_view *view = &writer->image.view;
    const bool compact = format->codec->compact || writer->options.compress ||
                         gw_path_ends_with(writer->path, ".gz") ||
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
    double metres[GW_SIZES];
    const bool sized = gw_metadata_metres(metadata, metres) ||
                       (sizes[GW_SIZE_X] > 0 && sizes[GW_SIZE_X] != 1) ||
                       (sizes[GW_SIZE_Y] > 0 && sizes[GW_SIZE_Y] != 1) || sizes[GW_SIZE_Z] > 0;
    if (!writer->own && sized && !writer->keeps_size)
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
    const gw_locale locale = gw_locale_enter();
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
    const gw_locale locale = gw_locale_enter();
    const gw_status status = write_image(path, image, options);
    gw_locale_leave(locale);
    return status;
}

/* A write that waits for its values. */
typedef struct deferred {
    gw_writer writer;
    const gw_format *format;
    char path[GW_PATH_BYTES];
    gw_watch watch;
    const gw_mapping *values;
    bool in_place;
} deferred;

static int evict_and_ask(void *data, double done) {
    const deferred *later = data;
    gw_mapping_evict(later->values);
    return later->watch.progress ? later->watch.progress(later->watch.data, done) : 0;
}

/* Values that are in place are skipped, so that only their header is written again. */
static gw_status finish(void *work, const gw_mapping *values) {
    deferred *later = work;
    gw_writer *writer = &later->writer;
    gw_room room;
    later->values = values;
    later->watch = writer->sink.watch;
    writer->sink = (gw_sink){{evict_and_ask, later}, writer->sink.stream, .room = &room};
    if (fseeko(writer->sink.stream, 0, SEEK_SET) != 0)
        return gw_write_failure();
    const gw_locale locale = gw_locale_enter();
    const gw_status status =
        later->in_place ? later->format->codec->write(writer) : encode(writer, later->format);
    if (status == GW_OK && !later->in_place)
        send_notes(writer, later->format);
    gw_locale_leave(locale);
    return status;
}

static gw_status defer(const gw_writer *writer, const gw_format *format, const gw_view *values,
                       gw_output *output) {
    deferred *later;
    GW_TRY(gw_io_allocate(1, sizeof *later, &later));
    *later = (deferred){*writer, format, .in_place = !writer->recodes};
    (void)snprintf(later->path, sizeof later->path, "%s", writer->path);
    later->writer.path = later->path;
    later->writer.image.view.data = values->data;
    later->writer.image.view.swapped = values->swapped;
    gw_output_defer(output, finish, later);
    return GW_OK;
}

static gw_status make_room(gw_writer *writer, const gw_format *format, gw_view *values,
                           gw_output *output) {
    const int64_t bytes = gw_view_count(values) * (int64_t)gw_dtype_size(values->dtype);
    gw_room room = {0};
    writer->image.view.data = NULL;
    writer->sink.room = &room;
    if (!writer->recodes)
        GW_TRY(format->codec->write(writer));
    writer->sink.room = NULL;
    values->swapped = room.swapped;
    GW_TRY(writer->recodes ? gw_output_map_temporary(output, bytes, &values->data)
                           : gw_output_map(output, room.offset, bytes, &values->data));
    if (writer->recodes || format->codec->summarises)
        GW_TRY(defer(writer, format, values, output));
    if (!writer->recodes)
        send_notes(writer, format);
    return GW_OK;
}

static gw_status lay_out(gw_writer *writer, gw_image *image, const gw_write_options *options,
                         gw_output **output) {
    const gw_format *format;
    const gw_view *view = &writer->image.view;
    const gw_status prepared = prepare(writer, image, options, &format);
    if (prepared != GW_OK) {
        (void)gw_path_blame(writer->path, prepared);
        return prepared;
    }
    const gw_view dense = gw_view_dense(NULL, view->dtype, view->ndim, view->shape);
    writer->recodes |= gw_path_ends_with(writer->path, ".gz");
    if (!format->codec->locate || gw_output_is_direct(writer->path) || gw_view_count(view) == 0 ||
        (is_widened(writer, format) && !writer->recodes) ||
        memcmp(view->strides, dense.strides, view->ndim * sizeof *view->strides) != 0)
        return GW_FAIL(GW_ERROR_TYPE,
                       "%s: only an NPY, raw, TIFF, MRC or HDF5 file is written in place",
                       writer->path);
    GW_TRY(begin(writer, format, output));
    return gw_path_blame(writer->path, make_room(writer, format, &image->view, *output));
}

gw_status gw_output_open_image(const char *path, gw_image *image, const gw_write_options *options,
                               gw_output **output) {
    GW_REQUIRE(path);
    GW_REQUIRE(image);
    GW_REQUIRE(output);
    *output = NULL;
    const gw_locale locale = gw_locale_enter();
    gw_writer writer = {.path = path};
    const gw_status status = lay_out(&writer, image, options, output);
    gw_locale_leave(locale);
    if (status != GW_OK) {
        gw_output_discard(*output);
        *output = NULL;
    }
    return status;
}
