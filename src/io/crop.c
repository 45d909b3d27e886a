/* Which box of a file's array a crop asks for, and what that does to the metadata. */
#include "io/format.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *skip_spaces(const char *at) {
    return at + strspn(at, " ");
}

/* Leaves `*value` alone if there is no number. */
static bool read_index(const char **at, int64_t *value) {
    char *end;
    errno = 0;
    const long long number = strtoll(*at, &end, 10);
    const bool found = end != *at && errno == 0;
    *value = found ? number : *value;
    *at = skip_spaces(found ? end : *at);
    return found;
}

static bool read_range(const char **at, gw_range *range) {
    *range = (gw_range){.stop = GW_RANGE_END};
    *at = skip_spaces(*at);
    if (isalpha((unsigned char)**at) && (*at)[1] == '=') {
        range->axis = (char)toupper((unsigned char)**at);
        *at += 2;
    }
    const bool started = read_index(at, &range->start);
    if (**at == ':') {
        ++*at;
        read_index(at, &range->stop);
        return true;
    }
    if (range->start != -1 && range->start < GW_RANGE_END)
        range->stop = range->start + 1;
    /* Without its letter, a lone number is more likely a corner or a size than one plane. */
    return started && range->axis;
}

gw_status gw_crop_parse(const char *text, gw_crop *crop) {
    GW_REQUIRE(text);
    GW_REQUIRE(crop);
    *crop = (gw_crop){0};
    for (const char *at = text; crop->count < GW_MAX_AXES; at++) {
        if (!read_range(&at, &crop->ranges[crop->count++]) || (*at && *at != ','))
            break;
        if (!*at)
            return GW_OK;
    }
    *crop = (gw_crop){0};
    return GW_FAIL(
        GW_ERROR_VALUE,
        "crop is \"%s\"; give up to %d ranges START:STOP, as in 10:50,:,100:-100, or name "
        "their axes, as in T=0:10,C=1",
        text, GW_MAX_AXES);
}

/* The axes that `count` ranges without letters lie along; fewer if there are not so many. */
static gw_axes unnamed_axes(const gw_image *image, int count) {
    gw_axes axes = gw_image_spatial_axes(image, count);
    if (axes.count == count)
        return axes;
    const int skipped = count < image->view.ndim ? gw_image_find_axis(image, 'S') : -1;
    const int first = (int)gw_max(image->view.ndim - (skipped >= 0) - count, 0);
    axes.count = 0;
    for (int axis = 0, rank = 0; axis < image->view.ndim; axis++)
        if (axis != skipped && rank++ >= first)
            axes.index[axes.count++] = axis;
    return axes;
}

static int named_axis(const gw_image *image, char letter) {
    const gw_axes spatial = gw_image_spatial_axes(image, GW_MAX_SPATIAL_AXES);
    const int axis = gw_image_find_axis(image, letter);
    const char *place = strchr("ZYX", letter);
    const int rank = place ? spatial.count - (int)strlen(place) : -1;
    if (axis < 0 && rank >= 0 && strchr("I?", image->axes[spatial.index[rank]]))
        return spatial.index[rank];
    return axis;
}

static gw_status find_axes(gw_reader *reader, gw_axes *axes) {
    const gw_crop *crop = &reader->options.crop;
    const gw_image *image = &reader->image;
    if (crop->count < 0 || crop->count > image->view.ndim)
        return GW_FAIL(GW_ERROR_VALUE, "crop has %d ranges, and the array is %s", crop->count,
                       gw_image_shape_words(image).text);
    int unnamed = 0;
    for (int i = 0; i < crop->count; i++)
        unnamed += !crop->ranges[i].axis;
    const gw_axes usual = unnamed_axes(image, unnamed);
    *axes = (gw_axes){.count = crop->count};
    for (int i = 0, next = 0; i < crop->count; i++) {
        const char letter = crop->ranges[i].axis;
        axes->index[i] = letter ? named_axis(image, letter) : usual.index[next++];
        if (axes->index[i] < 0)
            return GW_FAIL(GW_ERROR_VALUE, "crop names %c, but the array is %s", letter,
                           gw_image_shape_words(image).text);
        for (int j = 0; j < i; j++)
            if (axes->index[j] == axes->index[i])
                return GW_FAIL(GW_ERROR_VALUE, "crop has two ranges for axis %d of %s",
                               axes->index[i], gw_image_shape_words(image).text);
    }
    char letters[GW_MAX_AXES + 1] = "";
    bool in_order = true;
    for (int i = 0; i < usual.count; i++) {
        letters[i] = image->axes[usual.index[i]];
        in_order &= i == 0 || usual.index[i - 1] < usual.index[i];
    }
    if (!in_order)
        gw_notes_add(&reader->notes, "is %s, and the crop's ranges are taken as %s",
                     gw_image_shape_words(image).text, letters);
    return GW_OK;
}

gw_status gw_crop_begin(gw_reader *reader) {
    gw_image *image = &reader->image;
    gw_box *box = &image->metadata->box;
    gw_axes axes;
    int64_t shape[GW_MAX_AXES];
    memcpy(box->whole, image->view.shape, sizeof box->whole);
    memcpy(shape, image->view.shape, sizeof shape);
    GW_TRY(find_axes(reader, &axes));
    for (int i = 0; i < axes.count; i++) {
        const gw_range *range = &reader->options.crop.ranges[i];
        const int axis = axes.index[i];
        const int64_t size = box->whole[axis];
        const int64_t given = range->stop == GW_RANGE_END ? size : range->stop;
        const int64_t start = range->start + (range->start < 0 ? size : 0);
        const int64_t stop = given + (given < 0 ? size : 0);
        if (start < 0 || start >= stop || stop > size)
            return GW_FAIL(GW_ERROR_VALUE,
                           "crop has %lld:%lld for axis %d of %s; give a range within 0:%lld that "
                           "is not empty",
                           (long long)range->start, (long long)given, axis,
                           gw_image_shape_words(image).text, (long long)size);
        box->start[axis] = start;
        shape[axis] = stop - start;
        reader->cropped |= shape[axis] < size;
    }
    if (reader->cropped && gw_image_orientation(image) > 1)
        gw_notes_add(&reader->notes, "has orientation %d, and is cropped as stored, not as shown",
                     gw_image_orientation(image));
    image->view = gw_view_dense(NULL, image->view.dtype, image->view.ndim, shape);
    return GW_OK;
}

gw_status gw_crop_end(gw_reader *reader) {
    const gw_view *view = &reader->image.view;
    gw_metadata *metadata = reader->image.metadata;
    const int samples = gw_metadata_lettered_axis(metadata, 'S');
    if (samples >= 0)
        metadata->alpha_sample -= (int)metadata->box.start[samples];
    if (samples >= 0 && metadata->box.start[samples] > 0 && metadata->alpha_sample < 1)
        metadata->alpha = GW_ALPHA_NONE; /* no colour is left for it to cover */
    gw_change change = {.linear = true, .affine = true, .crop = true};
    for (int axis = 0; axis < view->ndim; axis++) {
        change.moved[axis] = view->shape[axis] < metadata->box.whole[axis];
        change.matrix[axis][axis] = 1;
        change.offset[axis] = (double)metadata->box.start[axis];
    }
    const gw_codec *codec = metadata->format->codec;
    const char *dropped = NULL;
    if (reader->cropped && codec->warp && metadata->detail)
        GW_TRY(codec->warp(metadata, &change, &dropped));
    gw_metadata_drop(metadata, &dropped, NULL);
    return GW_OK;
}

gw_view gw_box_within(const gw_box *box, const gw_view *whole, const int64_t *shape) {
    gw_view part = *whole;
    for (int axis = 0; axis < part.ndim; axis++) {
        part.data = (char *)part.data + box->start[axis] * part.strides[axis];
        part.shape[axis] = shape[axis];
    }
    return part;
}

int64_t gw_box_index(const gw_box *box, const int64_t *shape, int ndim, int64_t cell) {
    int64_t index = 0, step = 1;
    for (int axis = ndim - 1; axis >= 0; axis--) {
        index += (box->start[axis] + cell % shape[axis]) * step;
        cell /= shape[axis];
        step *= box->whole[axis];
    }
    return index;
}

gw_box gw_image_box(const gw_image *image) {
    return image && image->metadata ? image->metadata->box : (gw_box){0};
}
