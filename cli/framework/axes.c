/* Which axes of a file a command works along. */
#include "framework/state.h"

#include <ctype.h>
#include <string.h>

static char letter_of(const gw_image *image, int axis) {
    return (char)(image->axes[0] ? image->axes[axis] : '?');
}

gw_axes cli_spatial_axes(const gw_image *image, int most) {
    return gw_image_spatial_axes(image, most);
}

static gw_status read_letters(cli_run *run, const gw_image *image, const char *text,
                              gw_axes *axes) {
    for (; *text; text++) {
        if (*text == ',')
            continue;
        const char letter = (char)toupper((unsigned char)*text);
        const char *found = strchr(image->axes, letter);
        found = !found && letter == 'Z' ? strchr(image->axes, 'I') : found;
        if (!found || axes->count == GW_MAX_AXES)
            return CLI_USAGE(run,
                             "--axes names %c, but the input's axes are %s; --layout names them",
                             letter, image->axes);
        axes->index[axes->count++] = (int)(found - image->axes);
    }
    return GW_OK;
}

static gw_status read_axes_flag(cli_run *run, const gw_image *image, gw_axes *axes) {
    const char *text = cli_text(run, "axes");
    const int ndim = image->view.ndim;
    int64_t numbers[GW_MAX_AXES];
    *axes = (gw_axes){0};
    if (isalpha((unsigned char)text[0]))
        return read_letters(run, image, text, axes);
    GW_TRY(cli_integers(run, "axes", 1, GW_MAX_AXES, numbers, &axes->count));
    for (int i = 0; i < axes->count; i++) {
        if (numbers[i] < -ndim || numbers[i] >= ndim)
            return CLI_USAGE(run, "--axes names %lld, but the input's axes are 0 to %d",
                             (long long)numbers[i], ndim - 1);
        axes->index[i] = (int)(numbers[i] < 0 ? numbers[i] + ndim : numbers[i]);
    }
    return GW_OK;
}

static void warn_of_unnamed_colour(cli_run *run, const gw_image *image) {
    const gw_view *view = &image->view;
    const int last = view->ndim - 1;
    if (last >= 2 && letter_of(image, last) == '?' && view->shape[last - 1] > 4 &&
        (view->shape[last] == 3 || view->shape[last] == 4))
        cli_warn(run,
                 "the last axis, of %lld, is taken as columns; if it is colour, say so with a "
                 "--layout that ends in YXS",
                 (long long)view->shape[last]);
}

gw_status cli_axes(cli_run *run, const gw_image *image, int least, int most, gw_axes *axes) {
    if (cli_text(run, "axes")) {
        GW_TRY(read_axes_flag(run, image, axes));
        if (axes->count < least || axes->count > most)
            return CLI_USAGE(run, "--axes names %d axes; this needs %s %d", axes->count,
                             least == most         ? "exactly"
                             : axes->count < least ? "at least"
                                                   : "at most",
                             axes->count < least ? least : most);
        return GW_OK;
    }
    *axes = cli_spatial_axes(image, most);
    if (axes->count < least)
        return GW_FAIL(
            GW_ERROR_VALUE,
            "this needs %d axes in space, but %s (%s, %s) has %d; choose them with --axes", least,
            run->operands[0], image->axes, cli_shape_text(&image->view).text, axes->count);
    if (most <= GW_MAX_SPATIAL_AXES)
        warn_of_unnamed_colour(run, image);
    return GW_OK;
}

bool cli_has_axis(const gw_axes *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->index[i] == axis)
            return true;
    return false;
}

void cli_note_axis_order(cli_run *run, const gw_image *image, const gw_axes *axes) {
    char numbers[2 * GW_MAX_AXES] = "", letters[GW_MAX_AXES + 1] = "";
    bool in_order = true;
    for (int i = 0; i < axes->count; i++) {
        numbers[2 * i] = (char)('0' + axes->index[i]);
        numbers[2 * i + 1] = i + 1 < axes->count ? ',' : '\0';
        letters[i] = letter_of(image, axes->index[i]);
        in_order &= i == 0 || axes->index[i - 1] < axes->index[i];
    }
    if (!in_order && !cli_text(run, "axes"))
        cli_note(run, "%s is %s (%s), and its axes are taken as %s, which is --axes %s",
                 run->operands[0], cli_shape_text(&image->view).text, image->axes, letters,
                 numbers);
    if (gw_image_orientation(image) > 1)
        cli_warn(run,
                 "%s has orientation %d, and is filtered as stored, not as shown; gridwave warp "
                 "--rotate 0 turns it upright",
                 run->operands[0], gw_image_orientation(image));
}
