/* Values with no header, in C order. They are written in this machine's byte order. */
#include "io/format.h"

static gw_status raw_header(gw_reader *reader) {
    const gw_read_options *options = &reader->options;
    if (options->raw_ndim < 1 || options->raw_ndim > GW_MAX_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "the raw shape has %d axes; use 1 to %d", options->raw_ndim,
                       GW_MAX_AXES);
    const int64_t size = (int64_t)gw_dtype_size(options->raw_dtype);
    if (size == 0)
        return GW_FAIL(GW_ERROR_TYPE, "raw_dtype is %d; use one from GW_BOOL to GW_COMPLEX128",
                       (int)options->raw_dtype);
    const gw_image *image = &reader->image;
    if (gw_reader_declare(reader, options->raw_dtype, options->raw_ndim, options->raw_shape,
                          NULL) != GW_OK)
        return GW_FAIL(GW_ERROR_VALUE, "no array has the raw shape %s",
                       gw_image_shape_words(image).text);
    const int64_t bytes = gw_view_count(&image->view) * size;
    if (bytes != reader->source.size)
        return GW_BAD_FILE("has %lld bytes, but a %s array of %s takes %lld",
                           (long long)reader->source.size, gw_dtype_name(options->raw_dtype),
                           gw_image_shape_words(image).text, (long long)bytes);
    *(gw_block *)reader->state =
        (gw_block){.dtype = options->raw_dtype, .swapped = options->raw_swapped};
    return GW_OK;
}

static gw_status raw_write(gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    return gw_sink_array(&writer->sink, view, view->dtype, GW_HOST_BIG_ENDIAN);
}

const gw_codec gw_raw_codec = {.state_bytes = sizeof(gw_block),
                               .holds_complex = true,
                               .crops = true,
                               .header = raw_header,
                               .pixels = gw_block_pixels,
                               .locate = gw_block_locate,
                               .write = raw_write};
