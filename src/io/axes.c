#include "io/axes.h"

#include "io/bytes.h"

#include <ctype.h>
#include <string.h>

bool gw_letters_are_valid(const char *letters, int ndim) {
    for (const char *at = letters; *at; at++)
        if (!strchr(GW_AXIS_LETTERS, *at) || (!strchr("I?", *at) && strchr(at + 1, *at)))
            return false;
    return strlen(letters) == (size_t)ndim;
}

gw_status gw_image_name_axes(gw_image *image, const char *argument, const char *letters) {
    char upper[GW_MAX_AXES + 2] = "";
    for (int i = 0; i <= GW_MAX_AXES && letters[i]; i++)
        upper[i] = (char)toupper((unsigned char)letters[i]);
    if (!gw_letters_are_valid(upper, image->view.ndim))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is \"%s\" and the shape is %s; give each of the %d axes its own letter "
                       "from T, Z, C, I, Y, X, S and ?",
                       argument, upper, gw_image_shape_words(image).text, image->view.ndim);
    memcpy(image->axes, upper, sizeof image->axes);
    return GW_OK;
}

void gw_image_guess_axes(gw_image *image) {
    const int ndim = image->view.ndim;
    const int64_t *end = image->view.shape + ndim;
    memset(image->axes, 0, sizeof image->axes);
    memset(image->axes, '?', ndim);
    if (ndim == 2)
        strcpy(image->axes, "YX");
    else if (ndim >= 3 && (end[-1] == 3 || end[-1] == 4) && end[-2] > 4 && end[-3] > 4)
        memcpy(image->axes + ndim - 3, "YXS", sizeof "YXS");
}

gw_axes gw_image_spatial_axes(const gw_image *image, int most) {
    gw_axes axes = {0};
    for (const char *letter = "?IZYX"; image && *letter; letter++)
        for (int axis = 0; axis < gw_min(image->view.ndim, GW_MAX_AXES); axis++)
            if ((image->axes[0] ? image->axes[axis] : '?') == *letter)
                axes.index[axes.count++] = axis;
    const int extra = (int)gw_clamp((int64_t)axes.count - most, 0, axes.count);
    axes.count -= extra;
    memmove(axes.index, axes.index + extra, axes.count * sizeof *axes.index);
    return axes;
}

int gw_image_find_axis(const gw_image *image, char letter) {
    const char *found = strchr(image->axes, letter);
    return found ? (int)(found - image->axes) : -1;
}

int64_t gw_image_extent(const gw_image *image, char letter) {
    const int axis = gw_image_find_axis(image, letter);
    return axis < 0 ? 1 : image->view.shape[axis];
}

void gw_image_move_last(gw_image *image, char letter) {
    const gw_image old = *image;
    const int moved = gw_image_find_axis(image, letter), last = old.view.ndim - 1;
    for (int axis = moved; moved >= 0 && axis <= last; axis++) {
        const int from = axis < last ? axis + 1 : moved;
        image->view.shape[axis] = old.view.shape[from];
        image->view.strides[axis] = old.view.strides[from];
        image->axes[axis] = old.axes[from];
    }
}

bool gw_view_size_is_sane(const gw_view *view) {
    int64_t room = (int64_t)1 << 59;
    for (int axis = 0; axis < view->ndim && room > 0; axis++)
        room /= view->shape[axis] == 0 ? 1 : view->shape[axis];
    return room > 0;
}

gw_shape_words gw_image_shape_words(const gw_image *image) {
    gw_shape_words words = {"a single value"};
    int used = 0;
    for (int axis = 0; axis < image->view.ndim; axis++)
        used += snprintf(words.text + used, sizeof words.text - used, "%s%lld", axis ? " x " : "",
                         (long long)image->view.shape[axis]);
    if (image->axes[0])
        (void)snprintf(words.text + used, sizeof words.text - used, " (%s)", image->axes);
    return words;
}
