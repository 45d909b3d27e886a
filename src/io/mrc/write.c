/* Writing MRC2014, with the axes in their usual order. A file that came from MRC keeps its header,
 * and its byte order, which the extended header is in. */
#include "io/feed.h"
#include "io/mrc/mrc.h"

#include <math.h>

enum {
    VERSION = 20141, /* the first with mode 12 */
    MOST_LABELS = 10,
    LABEL_BYTES = 80,
    LANES = 16,   /* independent running figures, which the compiler keeps in vectors */
    BLOCK = 1024, /* values summed in float32 before they join the total */
};

static const double ANGSTROM = 1e-10;

static const gw_mrc_detail *detail_of(const gw_writer *writer) {
    return writer->own ? writer->own->detail : NULL;
}

static bool is_rgb(const gw_image *image) {
    return strchr(image->axes, 'S') != NULL;
}

/* The standard's bytes are signed, so unsigned ones are widened unless IMOD marked the source so.
 */
static gw_dtype stored_dtype(const gw_writer *writer) {
    const gw_dtype dtype = writer->image.view.dtype;
    const gw_mrc_detail *detail = detail_of(writer);
    if (dtype == GW_UINT8 && !is_rgb(&writer->image))
        return detail && !(gw_mrc_flags(&detail->head) & GW_IMOD_SIGNED_BYTES) ? dtype : GW_UINT16;
    return dtype == GW_BOOL ? GW_INT8 : gw_standard_dtype(dtype);
}

/* -1 if there is none. */
static int find_mode(const gw_writer *writer) {
    const gw_dtype dtype = stored_dtype(writer);
    if (is_rgb(&writer->image))
        return dtype == GW_UINT8 ? GW_MRC_RGB : -1;
    for (int i = 0; i < GW_COUNT_OF(GW_MRC_TYPES); i++)
        if (GW_MRC_TYPES[i].dtype == (dtype == GW_UINT8 ? GW_INT8 : dtype))
            return GW_MRC_TYPES[i].mode;
    return -1;
}

/* Columns, rows and sections. */
static void count_cells(const gw_image *image, int64_t counts[3]) {
    const int ndim = image->view.ndim - is_rgb(image);
    counts[0] = counts[1] = counts[2] = 1;
    for (int axis = 0; axis < ndim; axis++)
        counts[gw_min(ndim - 1 - axis, 2)] *= image->view.shape[axis];
}

gw_status gw_mrc_check(gw_writer *writer) {
    gw_image *image = &writer->image;
    const gw_shape_words shape = gw_image_shape_words(image);
    gw_image_move_last(image, 'S');
    if (is_rgb(image) && gw_image_extent(image, 'S') == 1)
        image->axes[--image->view.ndim] = '\0';
    const int ndim = image->view.ndim - is_rgb(image);
    int64_t counts[3];
    count_cells(image, counts);
    if (ndim < 1 || ndim > 4 || gw_view_count(&image->view) == 0 ||
        (counts[0] | counts[1] | counts[2]) > INT32_MAX ||
        (is_rgb(image) && gw_image_extent(image, 'S') != 3))
        return GW_FAIL(GW_ERROR_VALUE,
                       "MRC holds 1 to 4 axes of 1 to 2^31 - 1 cells, grey or RGB, and this is %s",
                       shape.text);
    if (find_mode(writer) < 0)
        return GW_FAIL(GW_ERROR_TYPE, "MRC holds %s, not %s",
                       is_rgb(image) ? "colour as uint8"
                                     : "8- and 16-bit integers, float16, float32 and complex64",
                       gw_dtype_name(image->view.dtype));
    writer->recodes = stored_dtype(writer) != image->view.dtype;
    return GW_OK;
}

/* ---- The figures in the header ---- */

/* The sums are of the values less `level`, so that the variance does not cancel. */
typedef struct figures {
    double least, most, level, sum, squares;
    int64_t count;
} figures;

static void add_value(figures *total, float value) {
    if (isnan(value))
        return;
    const double rest = value - total->level;
    total->least = fmin(total->least, value);
    total->most = fmax(total->most, value);
    total->sum += rest;
    total->squares += rest * rest;
    total->count++;
}

/* Adds nothing, and says so, unless all the values and their squares are finite. */
static bool add_block(figures *total, const float *values) {
    float least[LANES], most[LANES], sum[LANES] = {0}, squares[LANES] = {0};
    const float level = (float)total->level;
    memcpy(least, values, sizeof least);
    memcpy(most, values, sizeof most);
    for (const float *at = values; at < values + BLOCK; at += LANES) {
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) {
            least[lane] = at[lane] < least[lane] ? at[lane] : least[lane];
            most[lane] = at[lane] > most[lane] ? at[lane] : most[lane];
            sum[lane] += at[lane] - level;
            squares[lane] += (at[lane] - level) * (at[lane] - level);
        }
    }
    figures next = *total;
    for (int lane = 0; lane < LANES; lane++) {
        next.least = least[lane] < next.least ? least[lane] : next.least;
        next.most = most[lane] > next.most ? most[lane] : next.most;
        next.sum += sum[lane];
        next.squares += squares[lane];
    }
    next.count += BLOCK;
    if (isfinite(next.squares))
        *total = next;
    return isfinite(next.squares);
}

static void add_chunk(figures *total, const float *values, int64_t count) {
    for (int64_t i = 0; total->count == 0 && i < count; i++) {
        total->level = isfinite(values[i]) ? values[i] : 0;
        if (!isnan(values[i]))
            break;
    }
    for (int64_t start = 0; start < count; start += BLOCK)
        if (count - start < BLOCK || !add_block(total, values + start))
            for (int64_t i = start; i < gw_min(start + BLOCK, count); i++)
                add_value(total, values[i]);
}

/* Viewers set their contrast by these. NaNs are left out. The standard's mark for figures that are
 * not known is an order that cannot be: the mean below the greatest, and that below the least. */
static gw_status put_figures(gw_writer *writer, gw_mrc_head *head) {
    const gw_view *view = &writer->image.view;
    figures total = {.least = INFINITY, .most = -INFINITY};
    gw_feed feed = {0};
    gw_status status = GW_OK;
    if (view->data && !gw_dtype_is_complex(view->dtype))
        status = gw_feed_open(&writer->sink, view, 0, GW_FLOAT32, GW_HOST_BIG_ENDIAN, &feed);
    while (status == GW_OK && feed.left > 0) {
        uint8_t *data;
        int64_t bytes;
        status = gw_feed_chunk(&feed, &data, &bytes);
        if (status == GW_OK)
            add_chunk(&total, (const float *)data, bytes / (int64_t)sizeof(float));
    }
    gw_feed_close(&feed);
    const bool known = total.count > 0 && isfinite(total.squares);
    const double count = (double)gw_max(total.count, 1), mean = total.sum / count;
    gw_mrc_put_real(head, GW_MRC_FIGURES, 0, known ? total.least : 0);
    gw_mrc_put_real(head, GW_MRC_FIGURES, 1, known ? total.most : -1);
    gw_mrc_put_real(head, GW_MRC_FIGURES, 2, known ? total.level + mean : -2);
    gw_mrc_put_real(head, GW_MRC_DEVIATION, 0,
                    known ? sqrt(fmax(total.squares / count - mean * mean, 0)) : -1);
    return status;
}

/* ---- The rest of the header ---- */

/* Pages of another format count as depth. */
static int64_t choose_group(const gw_writer *writer, const gw_mrc_head *head) {
    const gw_image *image = &writer->image;
    const int ndim = image->view.ndim - is_rgb(image);
    const int64_t group = gw_mrc_integer(head, GW_MRC_SPACE_GROUP, 0);
    if (ndim == 4)
        return gw_max(group, GW_MRC_VOLUMES);
    if (ndim < 3 || strchr(writer->own ? "TCI" : "TC", image->axes[0]) ||
        gw_path_ends_with(writer->path, ".mrcs"))
        return GW_MRC_IMAGES;
    return gw_clamp(group, GW_MRC_VOLUME, GW_MRC_LAST_GROUP);
}

static void put_geometry(gw_writer *writer, gw_mrc_head *head) {
    const gw_mrc_detail *detail = detail_of(writer);
    const int64_t group = choose_group(writer, head);
    int64_t counts[3];
    double metres[GW_SIZES];
    count_cells(&writer->image, counts);
    writer->keeps_size = gw_metadata_metres(writer->image.metadata, metres);
    gw_mrc_put_integer(head, GW_MRC_SPACE_GROUP, 0, group);
    for (int axis = 0; axis < GW_SIZES; axis++) {
        const int64_t given = gw_mrc_integer(head, GW_MRC_GRID, axis);
        int64_t intervals = detail && detail->own_grid && given > 0 ? given : counts[axis];
        if (axis == GW_SIZE_Z && (group == GW_MRC_IMAGES || group >= GW_MRC_VOLUMES))
            intervals = group == GW_MRC_IMAGES ? 1 : writer->image.view.shape[1];
        gw_mrc_put_integer(head, GW_MRC_COUNTS, axis, counts[axis]);
        gw_mrc_put_integer(head, GW_MRC_GRID, axis, intervals);
        gw_mrc_put_real(head, GW_MRC_CELL, axis,
                        (double)intervals *
                            (detail ? detail->voxel[axis] : metres[axis] / ANGSTROM));
        if (gw_mrc_real(head, GW_MRC_ANGLES, axis) == 0)
            gw_mrc_put_real(head, GW_MRC_ANGLES, axis, 90);
        if (!detail)
            gw_mrc_put_integer(head, GW_MRC_AXES, axis, axis + 1);
    }
}

/* Labels are ASCII, padded with spaces. A full list keeps those that it has. */
static void add_label(gw_mrc_head *head, const char *text) {
    const int64_t count = gw_clamp(gw_mrc_integer(head, GW_MRC_LABEL_COUNT, 0), 0, MOST_LABELS);
    const bool adds = text && *text && count < MOST_LABELS;
    uint8_t *label = head->bytes + GW_MRC_LABELS + count * LABEL_BYTES;
    for (int i = 0; adds && i < LABEL_BYTES; i++, text += *text != '\0')
        label[i] = !*text ? ' ' : *text >= ' ' && *text <= '~' ? *text : '?';
    gw_mrc_put_integer(head, GW_MRC_LABEL_COUNT, 0, count + adds);
}

static void put_type(const gw_writer *writer, gw_mrc_head *head) {
    gw_mrc_put_integer(head, GW_MRC_MODE, 0, find_mode(writer));
    gw_mrc_put_integer(head, GW_MRC_VERSION, 0, VERSION);
    memcpy(head->bytes + GW_MRC_MAGIC, head->big_endian ? "MAP \x11\x11\0\0" : "MAP DD\0\0", 8);
    if (gw_mrc_integer(head, GW_MRC_IMOD_STAMP, 0) == GW_IMOD_STAMP)
        gw_mrc_put_integer(head, GW_MRC_IMOD_FLAGS, 0,
                           (gw_mrc_flags(head) & ~GW_IMOD_NIBBLES) |
                               (stored_dtype(writer) == GW_INT8 ? GW_IMOD_SIGNED_BYTES : 0));
}

gw_status gw_mrc_write(gw_writer *writer) {
    const gw_mrc_detail *detail = detail_of(writer);
    const gw_view *view = &writer->image.view;
    const int64_t extended_bytes = detail ? detail->extended_bytes : 0;
    gw_mrc_head head = detail ? detail->head : (gw_mrc_head){0};
    put_type(writer, &head);
    put_geometry(writer, &head);
    add_label(&head, writer->options.history);
    GW_TRY(put_figures(writer, &head));
    gw_mrc_put_integer(&head, GW_MRC_EXTENDED_BYTES, 0, extended_bytes);
    if (extended_bytes == 0) {
        gw_mrc_put_integer(&head, GW_MRC_EXTENDED_TYPE, 0, 0);
        gw_mrc_put_integer(&head, GW_MRC_RECORD, 0, 0);
    } else if (!gw_mrc_integer(&head, GW_MRC_EXTENDED_TYPE, 0) && gw_mrc_is_crystal(&head)) {
        memcpy(head.bytes + GW_MRC_EXTENDED_TYPE, "CCP4", 4);
    }
    if (view->dtype == GW_UINT8 && writer->recodes)
        gw_notes_add(&writer->notes,
                     "holds the uint8 values as uint16, since MRC's bytes are signed");
    GW_TRY(gw_sink_write(&writer->sink, head.bytes, sizeof head.bytes));
    if (detail)
        GW_TRY(gw_sink_write(&writer->sink, detail->extended, extended_bytes));
    return gw_sink_array(&writer->sink, view, stored_dtype(writer), head.big_endian);
}
