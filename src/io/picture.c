#include "io/picture.h"

#include <math.h>
#include <string.h>

/* Leaves out axes of length 1, or adds them, until there are rows, columns and samples. */
static bool arrange(const gw_image *image, gw_view *picture) {
    gw_image moved = *image;
    gw_image_move_last(&moved, 'S');
    const gw_view *view = &moved.view;
    const bool colour = strchr(moved.axes, 'S') || (strcmp(moved.axes, "???") == 0 &&
                                                    view->shape[0] > 1 && view->shape[2] <= 4);
    *picture = *view;
    picture->ndim = 3;
    picture->shape[0] = picture->shape[1] = picture->shape[2] = 1;
    int spare = view->ndim - colour - 2; /* negative if an axis is lacking */
    int to = spare < 0 ? -spare : 0;
    for (int from = 0; from < view->ndim; from++) {
        if (spare > 0 && view->shape[from] == 1 && from < view->ndim - colour) {
            spare--;
        } else if (to < 3) {
            picture->shape[to] = view->shape[from];
            picture->strides[to++] = view->strides[from];
        }
    }
    return spare <= 0 && gw_view_count(view) > 0;
}

gw_status gw_picture_check(gw_writer *writer, const gw_picture_limits *limits) {
    gw_image *image = &writer->image;
    gw_view picture;
    if (!arrange(image, &picture))
        return GW_FAIL(GW_ERROR_VALUE, "%s holds one picture, and this is %s; use .tif or .npy",
                       limits->name, gw_image_shape_words(image).text);
    if (picture.shape[2] > 4 || !strchr(limits->samples, '0' + (int)picture.shape[2]))
        return GW_FAIL(GW_ERROR_VALUE, "%s cannot hold %lld samples to a pixel; use .tif or .npy",
                       limits->name, (long long)picture.shape[2]);
    if (picture.shape[0] > limits->side || picture.shape[1] > limits->side)
        return GW_FAIL(GW_ERROR_VALUE, "%s holds up to %lld pixels a side, and this is %s",
                       limits->name, (long long)limits->side, gw_image_shape_words(image).text);
    const gw_dtype dtype = picture.dtype;
    if (dtype != GW_BOOL && dtype != GW_UINT8 && !(dtype == GW_UINT16 && limits->sixteen_bits))
        return GW_FAIL(GW_ERROR_TYPE, "%s holds uint8%s, not %s", limits->name,
                       limits->sixteen_bits ? " or uint16" : "", gw_dtype_name(dtype));
    image->view = picture;
    strcpy(image->axes, "YXS");
    return GW_OK;
}

bool gw_picture_density(gw_writer *writer, uint32_t most, uint32_t density[2]) {
    for (int axis = GW_SIZE_X; axis <= GW_SIZE_Y; axis++) {
        const double size = writer->own ? writer->own->pixel_size[axis] : 0;
        const double count = size > 0 ? round(1 / size) : 0;
        if (count < 1 || count > most) {
            if (size > 0)
                gw_list_add(&writer->lost, "the pixel size");
            return false;
        }
        density[axis] = (uint32_t)count;
    }
    return true;
}

/* EXIF is a small TIFF file: a header, then a count and that many entries. */
enum {
    FIRST_ENTRY_AT = 10,
    ENTRY_BYTES = 12,
    VALUE_AT = 8, /* within an entry */
    ORIENTATION_TAG = 274
};

void gw_exif_read(const uint8_t *exif, size_t bytes, gw_metadata *metadata) {
    if (bytes < FIRST_ENTRY_AT)
        return;
    const bool big = exif[0] == 'M';
    uint64_t at = gw_unsigned_at(exif + 4, 4, big);
    uint64_t entries = at + 2 <= bytes ? gw_unsigned_at(exif + at, 2, big) : 0;
    for (at += 2; entries > 0 && at + ENTRY_BYTES <= bytes; entries--, at += ENTRY_BYTES) {
        const int value = (int)gw_unsigned_at(exif + at + VALUE_AT, 2, big);
        if (gw_unsigned_at(exif + at, 2, big) != ORIENTATION_TAG)
            gw_list_add_once(&metadata->lost, "the EXIF details");
        else if (value <= 8 && !metadata->orientation)
            metadata->orientation = value;
    }
}

bool gw_exif_make(const gw_image *image, uint8_t exif[GW_EXIF_BYTES]) {
    static const uint8_t ONE_SHORT[GW_EXIF_BYTES] = "MM\0*\0\0\0\x08\0\1\0\0\0\3\0\0\0\1";
    if (gw_image_orientation(image) == 1)
        return false;
    memcpy(exif, ONE_SHORT, GW_EXIF_BYTES);
    gw_integer_put(exif + FIRST_ENTRY_AT, 2, true, ORIENTATION_TAG);
    gw_integer_put(exif + FIRST_ENTRY_AT + VALUE_AT, 2, true, image->metadata->orientation);
    return true;
}
