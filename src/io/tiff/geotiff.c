/* How GeoTIFF's placement follows a geometric operation (OGC 19-008r4).
 *
 * A 4 x 4 matrix maps raster coordinates (column, row, 0, 1) to the model's. A north-up one is
 * stored as a pixel scale and one tie point instead. A set of control points is not followed. */
#include "io/tiff/tiff.h"

#include <string.h>

enum {
    SCALE_TAG = 33550,
    TIE_TAG = 33922,
    MATRIX_TAG = 34264,
    KEYS_TAG = 34735,
    RASTER_TYPE_KEY = 1025,
    PIXEL_IS_POINT = 2
};

static bool get_doubles(const gw_tiff_detail *detail, int code, int count, void *values) {
    const gw_tiff_tag *tag = gw_tiff_find_tag(detail, code);
    if (!tag || tag->count != count)
        return false;
    memcpy(values, detail->values + tag->at, count * sizeof(double));
    if (GW_HOST_BIG_ENDIAN)
        gw_bytes_swap(values, count, sizeof(double));
    return true;
}

/* `first` counts doubles within the room that is kept for them. */
static void put_doubles(gw_tiff_detail *detail, int code, int first, int count,
                        const void *values) {
    const int64_t at = first * (int64_t)sizeof(double);
    memcpy(detail->values + at, values, count * sizeof(double));
    if (GW_HOST_BIG_ENDIAN)
        gw_bytes_swap(detail->values + at, count, sizeof(double));
    detail->tags[detail->tag_count++] = (gw_tiff_tag){code, TIFF_DOUBLE, count, at};
}

static bool remove_tags(gw_tiff_detail *detail, int first, int last) {
    const int count = detail->tag_count;
    detail->tag_count = 0;
    for (int i = 0; i < count; i++)
        if (detail->tags[i].code < first || detail->tags[i].code > last)
            detail->tags[detail->tag_count++] = detail->tags[i];
    return detail->tag_count < count;
}

/* The raster coordinate of the first pixel's centre. A key is four shorts, its value the last. */
static double first_centre(const gw_tiff_detail *detail) {
    const gw_tiff_tag *keys = gw_tiff_find_tag(detail, KEYS_TAG);
    for (int64_t i = 4; keys && i + 4 <= keys->count; i += 4) {
        const uint8_t *key = detail->values + keys->at + 2 * i;
        if (gw_unsigned_at(key, 2, false) == RASTER_TYPE_KEY)
            return gw_unsigned_at(key + 6, 2, false) == PIXEL_IS_POINT ? 0 : 0.5;
    }
    return 0.5;
}

static bool get_matrix(const gw_tiff_detail *detail, double matrix[4][4], bool *tied) {
    double scale[3], tie[6]; /* the point in the raster, then in the model */
    *tied = get_doubles(detail, SCALE_TAG, 3, scale) && get_doubles(detail, TIE_TAG, 6, tie);
    for (int i = 0; *tied && i < 3; i++) {
        matrix[i][i] = i == 1 ? -scale[i] : scale[i];
        matrix[i][3] = tie[3 + i] - matrix[i][i] * tie[i];
    }
    return *tied || get_doubles(detail, MATRIX_TAG, 16, matrix);
}

static bool follow(gw_tiff_detail *detail, const gw_change *change) {
    double matrix[4][4] = {[3][3] = 1};
    bool tied;
    if (!change->affine || !get_matrix(detail, matrix, &tied))
        return false;
    const double centre = first_centre(detail);
    for (int i = 0; i < 3; i++) {
        const double old[] = {matrix[i][0], matrix[i][1]};
        for (int j = 0; j < 2; j++) {
            matrix[i][j] = old[0] * change->matrix[0][j] + old[1] * change->matrix[1][j];
            matrix[i][3] += old[j] * (change->offset[j] + centre) - matrix[i][j] * centre;
        }
    }
    remove_tags(detail, SCALE_TAG, MATRIX_TAG);
    if (tied && matrix[0][0] > 0 && matrix[1][1] < 0 && matrix[0][1] == 0 && matrix[1][0] == 0) {
        put_doubles(detail, SCALE_TAG, 0, 3, (double[]){matrix[0][0], -matrix[1][1], matrix[2][2]});
        put_doubles(detail, TIE_TAG, 3, 6,
                    (double[]){0, 0, 0, matrix[0][3], matrix[1][3], matrix[2][3]});
    } else {
        put_doubles(detail, MATRIX_TAG, 0, 16, matrix);
    }
    return true;
}

bool gw_geotiff_warp(gw_tiff_detail *detail, const gw_change *change, const int axes[2]) {
    const gw_change plane = gw_change_along(change, 2, axes);
    return (gw_change_spares(change, axes[0]) && gw_change_spares(change, axes[1])) ||
           follow(detail, &plane) || !remove_tags(detail, SCALE_TAG, KEYS_TAG + 2);
}
