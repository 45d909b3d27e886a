#include "plot/preview.h"

#include "gridwave/histogram.h"

#include <math.h>
#include <string.h>

/* Rows, columns and any colour of the middle layer. */
static gw_image middle_layer(const gw_image *image) {
    const gw_view *view = &image->view;
    const gw_axes axes = cli_spatial_axes(image, 2);
    const int colour = cli_sample_axis(image);
    int colours = colour < 0 ? 1 : (int)gw_min(view->shape[colour], 3);
    (void)gw_image_alpha(image, &colours); /* which are the samples before alpha */
    gw_image layer = {.view = *view, .axes = "YX"};
    gw_view *plane = &layer.view;
    int place[GW_MAX_AXES]; /* of each axis in the layer, or -1 */
    memset(place, -1, sizeof place);
    plane->ndim = 2;
    plane->shape[0] = plane->shape[1] = 1;
    for (int i = 0; i < axes.count; i++)
        place[axes.index[i]] = 2 - axes.count + i;
    if (colours >= 3) {
        layer.axes[2] = 'S';
        place[colour] = plane->ndim++;
    }
    for (int axis = 0; axis < view->ndim; axis++) {
        if (place[axis] >= 0) {
            plane->shape[place[axis]] = place[axis] == 2 ? 3 : view->shape[axis];
            plane->strides[place[axis]] = view->strides[axis];
        } else if (view->data) {
            const int64_t middle = image->axes[axis] == 'S' ? 0 : view->shape[axis] / 2;
            plane->data = (char *)plane->data + middle * view->strides[axis];
        }
    }
    return layer;
}

/* Shows the picture over black, with the largest alpha as opaque. */
static gw_status apply_alpha(cli_run *run, const gw_view *alpha, const gw_view *picture) {
    gw_view dense;
    GW_TRY(cli_allocate_scratch(run, GW_FLOAT32, alpha->ndim, alpha->shape, &dense));
    GW_TRY(gw_copy(run->context, alpha, &dense, NULL));
    const float *weights = dense.data;
    const int64_t count = gw_view_count(&dense), colours = gw_view_count(picture) / count;
    float opaque = 0;
    for (int64_t i = 0; i < count; i++)
        opaque = fmaxf(opaque, weights[i]);
    uint8_t *value = picture->data;
    for (int64_t i = 0; i < count; i++)
        for (int64_t colour = 0; colour < colours; colour++, value++)
            *value = weights[i] > 0 ? (uint8_t)lrintf((float)*value * weights[i] / opaque) : 0;
    return GW_OK;
}

/* Hues a golden angle apart, so that labels close in number, and so in place, differ most. */
static void colour_label(int64_t label, uint8_t rgb[3]) {
    const double hue = 6 * fmod((double)label * 0.6180339887498949, 1);
    const double value = label % 3 == 2 ? 0.7 : 1, saturation = label % 3 == 0 ? 0.5 : 0.85;
    for (int i = 0; i < 3; i++) {
        const double sector = fmod(hue + 5 - 2 * i, 6);
        const double dip = fmax(fmin(fmin(sector, 4 - sector), 1), 0);
        rgb[i] = label ? (uint8_t)lrint(UINT8_MAX * value * (1 - saturation * dip)) : 0;
    }
}

/* Of several colours' labels, the first's are shown. */
static gw_status write_labels(cli_run *run, const char *path, gw_image picture, gw_view labels) {
    const int64_t shape[] = {labels.shape[0], labels.shape[1], 3};
    gw_view dense;
    labels.ndim = 2;
    picture.view = gw_view_dense(NULL, GW_UINT8, 3, shape);
    picture.axes[2] = 'S';
    if (!labels.data)
        return gw_image_check_write(path, &picture, NULL);
    GW_TRY(cli_allocate_scratch(run, GW_INT64, 2, shape, &dense));
    GW_TRY(cli_allocate_scratch(run, GW_UINT8, 3, shape, &picture.view));
    GW_TRY(gw_copy(run->context, &labels, &dense, NULL));
    for (int64_t i = 0; i < shape[0] * shape[1]; i++)
        colour_label(((const int64_t *)dense.data)[i], (uint8_t *)picture.view.data + 3 * i);
    return cli_save(run, path, &picture, NULL);
}

gw_status cli_write_preview(cli_run *run, const char *path, const gw_image *image) {
    const gw_image layer = middle_layer(image);
    gw_image picture = layer;
    picture.view = gw_view_dense(NULL, GW_UINT8, layer.view.ndim, layer.view.shape);
    picture.metadata = gw_image_orientation(image) > 1 ? image->metadata : NULL;
    if (gw_view_count(&image->view) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "the output is empty, so it has no --preview");
    if (gw_dtype_is_complex(image->view.dtype))
        return GW_FAIL(GW_ERROR_TYPE, "the output is %s, so it has no --preview",
                       gw_dtype_name(image->view.dtype));
    if (run->command->writes_labels)
        return write_labels(run, path, picture, layer.view);
    if (!image->view.data)
        return gw_image_check_write(path, &picture, NULL);
    int sample;
    const gw_alpha kind = gw_image_alpha(image, &sample);
    gw_view alpha = layer.view;
    if (kind) {
        alpha.data = (char *)alpha.data + sample * image->view.strides[cli_sample_axis(image)];
        alpha.shape[2] = 1;
    }
    GW_TRY(cli_allocate_scratch(run, GW_UINT8, layer.view.ndim, layer.view.shape, &picture.view));
    const gw_contrast_options options = {.size = sizeof options, .white = UINT8_MAX};
    GW_TRY(gw_stretch(run->context, &layer.view, kind ? &alpha : NULL, 0.5, 99.5, &picture.view,
                      &options, NULL));
    if (kind == GW_ALPHA_STRAIGHT)
        GW_TRY(apply_alpha(run, &alpha, &picture.view));
    return cli_save(run, path, &picture, NULL);
}
