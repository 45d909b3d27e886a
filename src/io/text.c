/* A number table as an array. It is written with commas for .csv, and otherwise with tabs. */
#include "io/feed.h"
#include "io/format.h"
#include "io/table/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static gw_status text_header(gw_reader *reader) {
    gw_table *table = reader->state;
    GW_TRY(gw_table_parse(reader->source.stream, NULL, table));
    return gw_reader_declare_picture(reader, GW_FLOAT64, table->rows, table->columns, 1);
}

static gw_status text_pixels(gw_reader *reader) {
    const gw_table *table = reader->state;
    memcpy(reader->image.view.data, table->values, table->rows * table->columns * sizeof(double));
    return GW_OK;
}

static void text_close(gw_reader *reader) {
    gw_table_free(reader->state);
}

static gw_status text_check(gw_writer *writer) {
    if (writer->image.view.ndim > 2 || gw_view_count(&writer->image.view) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "a table has rows and columns, and this is %s; use .npy",
                       gw_image_shape_words(&writer->image).text);
    return GW_OK;
}

/* With the fewest digits, from the type's sure ones up, that read back as the same value. */
static int print_real(char *text, size_t room, double value, bool single) {
    for (int digits = single ? 6 : 15;; digits++) {
        const int length = snprintf(text, room, "%.*g", digits, value);
        if (isnan(value) || (single ? strtof(text, NULL) : strtod(text, NULL)) == value)
            return length;
    }
}

/* `at` holds the value in the widest type of its kind. */
static int print_value(char *text, size_t room, const void *at, gw_dtype dtype) {
    if (dtype == GW_UINT64)
        return snprintf(text, room, "%llu", (unsigned long long)*(const uint64_t *)at);
    if (dtype < GW_FLOAT16)
        return snprintf(text, room, "%lld", (long long)*(const int64_t *)at);
    return print_real(text, room, *(const double *)at, dtype != GW_FLOAT64);
}

static gw_status write_cells(gw_writer *writer, gw_feed *feed) {
    const gw_view *view = &writer->image.view;
    const int64_t columns = view->ndim == 2 ? view->shape[1] : 1;
    /* Two integers with only a comma between could be one number with a decimal comma. */
    const char *separator = !gw_path_ends_with(writer->path, ".csv") ? "\t"
                            : columns == 2                           ? ", "
                                                                     : ",";
    for (int64_t index = 1; feed->left > 0; index++) {
        uint8_t *value;
        char text[40];
        GW_TRY(gw_feed_row(feed, &value));
        int length = print_value(text, sizeof text, value, view->dtype);
        length +=
            snprintf(text + length, sizeof text - length, "%s", index % columns ? separator : "\n");
        GW_TRY(gw_sink_write(&writer->sink, text, length));
    }
    return GW_OK;
}

static gw_status text_write(gw_writer *writer) {
    const gw_dtype dtype = writer->image.view.dtype;
    const gw_dtype wide = dtype == GW_UINT64 ? dtype : dtype < GW_FLOAT16 ? GW_INT64 : GW_FLOAT64;
    gw_feed feed;
    gw_status status =
        gw_feed_open(&writer->sink, &writer->image.view, 0, wide, GW_HOST_BIG_ENDIAN, &feed);
    if (status == GW_OK)
        status = write_cells(writer, &feed);
    gw_feed_close(&feed);
    return status;
}

const gw_codec gw_text_codec = {.state_bytes = sizeof(gw_table),
                                .header = text_header,
                                .pixels = text_pixels,
                                .close = text_close,
                                .check = text_check,
                                .write = text_write};
