#include "io/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void gw_metadata_free(gw_metadata *metadata) {
    if (!metadata)
        return;
    gw_mapping_close(&metadata->mapping);
    free(metadata->profile);
    free(metadata->detail);
    free(metadata);
}

const char *gw_image_format(const gw_image *image) {
    return image && image->metadata ? image->metadata->format->name : NULL;
}

gw_alpha gw_image_alpha(const gw_image *image, int *sample) {
    const gw_metadata *metadata = image ? image->metadata : NULL;
    if (!metadata || !metadata->alpha || gw_image_extent(image, 'S') <= metadata->alpha_sample)
        return GW_ALPHA_NONE;
    if (sample)
        *sample = metadata->alpha_sample;
    return metadata->alpha;
}

gw_spacing gw_image_spacing(const gw_image *image, int axis) {
    const gw_metadata *metadata = image ? image->metadata : NULL;
    gw_spacing spacing = {0};
    if (metadata && metadata->format->codec->spacing && axis >= 0 && axis < metadata->ndim)
        metadata->format->codec->spacing(metadata, axis, &spacing);
    return isnormal(spacing.size) ? spacing : (gw_spacing){0};
}

void gw_metadata_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing) {
    const char *letters = "XYZ", *letter = strchr(letters, metadata->axes[axis]);
    if (!letter || !metadata->length_unit)
        return;
    spacing->size = metadata->pixel_size[letter - letters];
    (void)snprintf(spacing->unit, sizeof spacing->unit, "%s", metadata->length_unit);
}

bool gw_metadata_metres(const gw_metadata *metadata, double metres[GW_SIZES]) {
    const gw_image image = {.metadata = (gw_metadata *)metadata};
    const int depth = metadata ? gw_metadata_lettered_axis(metadata, 'Z') : -1;
    for (int i = 0; i < GW_SIZES; i++) {
        const int axis = metadata ? gw_metadata_axis(metadata, i) : -1;
        metres[i] = gw_spacing_metres(
            gw_image_spacing(&image, i == GW_SIZE_Z && depth >= 0 ? depth : axis));
    }
    return metres[GW_SIZE_X] > 0 && metres[GW_SIZE_Y] > 0;
}

int gw_image_orientation(const gw_image *image) {
    const int code = image && image->metadata ? image->metadata->orientation : 0;
    return code >= 1 && code <= 8 ? code : 1;
}

gw_status gw_metadata_keep_profile(gw_image *image, const void *profile, uint32_t bytes) {
    gw_metadata *metadata = image->metadata;
    GW_TRY(gw_io_allocate(bytes, 1, &metadata->profile));
    memcpy(metadata->profile, profile, bytes);
    metadata->profile_bytes = bytes;
    metadata->profile_samples = gw_image_extent(image, 'S');
    return GW_OK;
}

bool gw_image_has_profile(const gw_image *image) {
    return image->metadata && image->metadata->profile_bytes > 0 &&
           image->metadata->profile_samples == gw_image_extent(image, 'S');
}

int gw_metadata_axis(const gw_metadata *metadata, int rank) {
    const int axis = metadata->ndim - 1 - rank - (strchr(metadata->axes, 'S') != NULL);
    return axis < 0 ? -1 : axis;
}

int gw_metadata_lettered_axis(const gw_metadata *metadata, char letter) {
    const char *found = strchr(metadata->axes, letter);
    return found ? (int)(found - metadata->axes) : -1;
}

gw_status gw_metadata_resize_detail(gw_metadata *metadata, size_t bytes) {
    void *moved = realloc(metadata->detail, bytes);
    if (!moved)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    metadata->detail = moved;
    return GW_OK;
}

gw_change gw_change_along(const gw_change *change, int count, const int *axes) {
    gw_change part = {.linear = true, .affine = true, .crop = change->crop};
    bool listed[GW_MAX_AXES] = {false};
    for (int i = 0; i < count; i++)
        if (axes[i] >= 0)
            listed[axes[i]] = true;
    for (int i = 0; i < count; i++) {
        part.matrix[i][i] = 1;
        if (axes[i] < 0 || !change->moved[axes[i]])
            continue;
        part.moved[i] = true;
        part.offset[i] = change->offset[axes[i]];
        part.linear &= change->linear;
        part.affine &= change->affine;
        for (int j = 0; j < count; j++)
            part.matrix[i][j] = axes[j] < 0 ? 0 : change->matrix[axes[i]][axes[j]];
        for (int other = 0; other < GW_MAX_AXES; other++)
            part.linear &= listed[other] || change->matrix[axes[i]][other] == 0;
    }
    part.affine &= part.linear;
    return part;
}

bool gw_change_spares(const gw_change *change, int axis) {
    const gw_change part = gw_change_along(change, 1, &axis);
    return part.affine && part.matrix[0][0] == 1 && part.offset[0] == 0;
}

void gw_metadata_drop(gw_metadata *metadata, const char **dropped, const char *phrase) {
    if (*dropped)
        gw_list_add_once(&metadata->lost, *dropped);
    *dropped = phrase;
}

/* The scalar product, in physical units, of one step along each of two output axes. */
static double step_product(const gw_change *change, const double *sizes, int a, int b) {
    double sum = 0;
    for (int i = 0; i < GW_SIZES; i++)
        sum += sizes[i] * sizes[i] * change->matrix[i][a] * change->matrix[i][b];
    return sum;
}

/* A pixel size describes a box, so it lasts while the new axes are at right angles. */
static bool resize_pixels(const gw_change *change, const double *old, double *sizes) {
    bool kept = change->linear;
    for (int j = 0; j < GW_SIZES; j++) {
        sizes[j] = sqrt(step_product(change, old, j, j));
        kept &= isfinite(sizes[j]) && (sizes[j] > 0) == (old[j] > 0);
        for (int i = 0; i < GW_SIZES; i++)
            kept &= i == j || old[i] > 0 || change->matrix[i][j] == 0;
        for (int i = 0; i < j; i++)
            kept &= fabs(step_product(change, old, i, j)) <= GW_MOST_COSINE * sizes[i] * sizes[j];
    }
    return kept;
}

static gw_status read_change(int ndim, const gw_axes *axes, const double *matrix, int rows,
                             gw_change *change) {
    const int n = axes->count;
    if (n < 1 || n > ndim)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d axes; the image has %d", n, ndim);
    if (matrix && rows != n && rows != n + 1)
        return GW_FAIL(GW_ERROR_VALUE, "rows is %d; for %d axes it is %d or %d", rows, n, n, n + 1);
    *change = (gw_change){.linear = matrix != NULL};
    int index[GW_MAX_AXES];
    for (int i = 0; i < n; i++) {
        index[i] = axes->index[i] + (axes->index[i] < 0 ? ndim : 0);
        if (index[i] < 0 || index[i] >= ndim || change->moved[index[i]])
            return GW_FAIL(GW_ERROR_VALUE, "axes has %d; use each of the image's %d axes once",
                           axes->index[i], ndim);
        change->moved[index[i]] = true;
    }
    const double *last_row = matrix && rows > n ? matrix + n * (n + 1) : NULL;
    for (int i = 0; matrix && i < n; i++) {
        change->linear &= !last_row || last_row[i] == 0;
        for (int j = 0; j <= n; j++) {
            const double entry = matrix[i * (n + 1) + j] / (last_row ? last_row[n] : 1);
            change->linear &= isfinite(entry) != 0;
            *(j < n ? &change->matrix[index[i]][index[j]] : &change->offset[index[i]]) = entry;
        }
    }
    change->affine = change->linear;
    return GW_OK;
}

static gw_change spatial_part(const gw_metadata *metadata, const gw_change *change) {
    const int sized[GW_SIZES] = {gw_metadata_axis(metadata, 0), gw_metadata_axis(metadata, 1),
                                 gw_metadata_lettered_axis(metadata, 'Z')};
    return gw_change_along(change, GW_SIZES, sized);
}

/* Whether one more layer's change gives these pixel sizes too. */
static bool gives_sizes(const gw_metadata *metadata, const gw_change *layer, const double *sizes) {
    const gw_change spatial = spatial_part(metadata, layer);
    double own[GW_SIZES];
    bool same = resize_pixels(&spatial, metadata->pixel_size, own);
    for (int i = 0; i < GW_SIZES; i++)
        same &= fabs(own[i] - sizes[i]) <= GW_MOST_COSINE * sizes[i];
    return same;
}

/* Narrows `change` to what it shares with one more layer's. */
static void share(gw_change *change, const gw_change *layer) {
    change->linear &= layer->linear;
    for (int i = 0; i < GW_MAX_AXES; i++) {
        change->affine &= change->offset[i] == layer->offset[i];
        for (int j = 0; j < GW_MAX_AXES; j++)
            change->linear &= change->matrix[i][j] == layer->matrix[i][j];
    }
    change->affine &= change->linear;
}

gw_status gw_image_warp_metadata_layers(gw_image *image, const gw_axes *axes,
                                        const double *matrices, int rows, int64_t count,
                                        const char **dropped) {
    GW_REQUIRE(image);
    GW_REQUIRE(axes);
    GW_REQUIRE(dropped);
    *dropped = NULL;
    if (count < 1)
        return GW_FAIL(GW_ERROR_VALUE, "count is %lld; give 1 or more matrices", (long long)count);
    gw_metadata *metadata = image->metadata;
    if (!metadata)
        return GW_OK;
    gw_change change, layer;
    GW_TRY(read_change(metadata->ndim, axes, matrices, rows, &change));
    const gw_change spatial = spatial_part(metadata, &change);
    double sizes[GW_SIZES];
    bool sized = resize_pixels(&spatial, metadata->pixel_size, sizes);
    for (int64_t i = 1; matrices && i < count; i++) {
        GW_TRY(read_change(metadata->ndim, axes, matrices + i * rows * (axes->count + 1), rows,
                           &layer));
        sized &= gives_sizes(metadata, &layer, sizes);
        share(&change, &layer);
    }
    for (int i = 0; i < GW_SIZES; i++) {
        if (!sized && spatial.moved[i] && metadata->pixel_size[i] > 0)
            *dropped = "the pixel size";
        if (sized || spatial.moved[i])
            metadata->pixel_size[i] = sized ? sizes[i] : 0;
    }

    const gw_codec *codec = metadata->format->codec;
    if (!codec->warp || !metadata->detail)
        return GW_OK;
    const gw_locale locale = gw_locale_enter();
    const gw_status status = codec->warp(metadata, &change, dropped);
    gw_locale_leave(locale);
    return status;
}

gw_status gw_image_warp_metadata(gw_image *image, const gw_axes *axes, const double *matrix,
                                 int rows, const char **dropped) {
    return gw_image_warp_metadata_layers(image, axes, matrix, rows, 1, dropped);
}

gw_status gw_image_upright(const gw_image *image, gw_image *upright) {
    GW_REQUIRE(image);
    GW_REQUIRE(upright);
    const int code = gw_image_orientation(image);
    const gw_view stored = image->view;
    *upright = *image;
    if (code == 1)
        return GW_OK;
    gw_metadata *metadata = image->metadata;
    const gw_axes axes = {2, {gw_metadata_axis(metadata, 1), gw_metadata_axis(metadata, 0)}};
    if (stored.ndim != metadata->ndim || axes.index[0] < 0)
        return GW_FAIL(GW_ERROR_VALUE, "the image is %s, which is not its file's rows and columns",
                       gw_image_shape_words(image).text);
    /* Whether the stored rows, and the stored columns, are shown last first (TIFF 6.0, tag 274). */
    const bool reversed[] = {strchr("3467", '0' + code) != NULL,
                             strchr("2378", '0' + code) != NULL};
    const int transposed = code >= 5;
    double matrix[2][3] = {{0}};
    gw_view *view = &upright->view;
    for (int i = 0; i < 2; i++) {
        const int from = axes.index[i], to = axes.index[i ^ transposed];
        const int64_t step = reversed[i] ? -1 : 1, first = reversed[i] ? stored.shape[from] - 1 : 0;
        view->shape[to] = stored.shape[from];
        view->strides[to] = step * stored.strides[from];
        if (view->data)
            view->data = (char *)view->data + first * stored.strides[from];
        matrix[i][i ^ transposed] = (double)step;
        matrix[i][2] = (double)first;
    }
    metadata->orientation = 0;
    const char *dropped;
    GW_TRY(gw_image_warp_metadata(upright, &axes, matrix[0], 2, &dropped));
    gw_metadata_drop(metadata, &dropped, NULL);
    return GW_OK;
}
