/* How an MRC header follows a geometric operation.
 *
 * Programs place the first cell at the origin or, where that is 0, at the start times the voxel
 * size. Either describes only a box along the axes, so it follows a shift or a scaling. */
#include "io/mrc/mrc.h"

#include <math.h>

static bool is_set(const gw_mrc_head *head, int field) {
    static const uint8_t ZEROS[12];
    return memcmp(head->bytes + field, ZEROS, sizeof ZEROS) != 0;
}

/* Whether it scales and shifts each axis by itself; with `unit`, only shifts. */
static bool keeps_axes(const gw_change *space, bool unit) {
    bool keeps = space->linear;
    for (int i = 0; i < GW_SIZES; i++)
        for (int j = 0; j < GW_SIZES; j++)
            keeps &= i != j || unit ? space->matrix[i][j] == (i == j) : space->matrix[i][j] > 0;
    return keeps;
}

static bool move_start(gw_mrc_head *head, const gw_change *space) {
    double starts[GW_SIZES];
    for (int axis = 0; axis < GW_SIZES; axis++) {
        starts[axis] = (double)gw_mrc_integer(head, GW_MRC_START, axis) + space->offset[axis];
        if (starts[axis] != floor(starts[axis]) || fabs(starts[axis]) > INT32_MAX)
            return false;
    }
    for (int axis = 0; axis < GW_SIZES; axis++)
        gw_mrc_put_integer(head, GW_MRC_START, axis, (int64_t)starts[axis]);
    return true;
}

static void move_origin(gw_mrc_detail *detail, const gw_change *space) {
    gw_mrc_head *head = &detail->head;
    const bool from_start = !is_set(head, GW_MRC_ORIGIN);
    const double sign = gw_mrc_flags(head) & GW_IMOD_STANDARD_ORIGIN ? 1 : -1;
    for (int axis = 0; axis < GW_SIZES; axis++) {
        const double start = from_start ? (double)gw_mrc_integer(head, GW_MRC_START, axis) : 0;
        gw_mrc_put_real(head, GW_MRC_ORIGIN, axis,
                        gw_mrc_real(head, GW_MRC_ORIGIN, axis) +
                            sign * (start + space->offset[axis]) * detail->voxel[axis]);
        if (from_start)
            gw_mrc_put_integer(head, GW_MRC_START, axis, 0);
    }
}

/* Zeros place a crop in its map, but after any other change they still mean "not known". */
static bool follow(gw_mrc_detail *detail, const gw_change *space) {
    gw_mrc_head *head = &detail->head;
    const bool crystal = gw_mrc_is_crystal(head), started = is_set(head, GW_MRC_START);
    const bool by_origin = is_set(head, GW_MRC_ORIGIN);
    if (!space->crop && !crystal && !started && !by_origin)
        return true;
    if (!space->affine || !keeps_axes(space, crystal))
        return false;
    if (!by_origin && (crystal || started || detail->voxel[GW_SIZE_X] == 0) &&
        keeps_axes(space, true) && move_start(head, space))
        return true;
    if (!crystal)
        move_origin(detail, space);
    return !crystal;
}

static bool has_type(const gw_mrc_head *head, const char *start) {
    return memcmp(head->bytes + GW_MRC_EXTENDED_TYPE, start, strlen(start)) == 0;
}

/* The bytes that the extended header has for each section; 0 if that is not known. */
static int64_t record_bytes(const gw_mrc_detail *detail) {
    const gw_mrc_head *head = &detail->head;
    const int64_t first = gw_signed_at(head->bytes + GW_MRC_RECORD, 2, head->big_endian);
    const int64_t second = gw_signed_at(head->bytes + GW_MRC_RECORD + 2, 2, head->big_endian);
    if (has_type(head, "FEI") && detail->extended_bytes >= 4) /* a record starts with its size */
        return gw_signed_at(detail->extended, 4, false);
    return has_type(head, "SERI") ? first : has_type(head, "AGAR") ? 4 * (first + second) : 0;
}

/* The extended header describes the sections one by one, with their pixel size; or a crystal. */
static bool follow_extended(gw_metadata *metadata, const gw_change *change, bool same_size) {
    gw_mrc_detail *detail = metadata->detail;
    const int rows = gw_metadata_axis(metadata, 1);
    if (gw_mrc_is_crystal(&detail->head) || has_type(&detail->head, "CCP4"))
        return same_size;
    bool spared = true;
    for (int axis = 0; axis < rows; axis++)
        spared &= !change->moved[axis] || (!change->crop && gw_change_spares(change, axis));
    if (spared || !change->crop || rows != 1)
        return spared && same_size;
    const int64_t record = record_bytes(detail), cut = (int64_t)change->offset[0] * record;
    if (record <= 0 || metadata->box.whole[0] > detail->extended_bytes / record)
        return false;
    memmove(detail->extended, detail->extended + cut, detail->extended_bytes - cut);
    detail->extended_bytes -= cut;
    return true;
}

gw_status gw_mrc_warp(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    gw_mrc_detail *detail = metadata->detail;
    gw_mrc_head *head = &detail->head;
    const int axes[GW_SIZES] = {gw_metadata_axis(metadata, 0), gw_metadata_axis(metadata, 1),
                                gw_metadata_lettered_axis(metadata, 'Z')};
    const gw_change space = gw_change_along(change, GW_SIZES, axes);
    const bool followed = follow(detail, &space), crystal = gw_mrc_is_crystal(head);
    bool same_size = followed || !crystal;
    for (int axis = 0; axis < GW_SIZES && axes[axis] >= 0; axis++) {
        same_size &= metadata->pixel_size[axis] == detail->voxel[axis];
        detail->voxel[axis] = metadata->pixel_size[axis];
    }
    detail->own_grid &= same_size;
    if (detail->extended_bytes > 0 && !follow_extended(metadata, change, same_size)) {
        detail->extended_bytes = 0;
        gw_metadata_drop(metadata, dropped, GW_MRC_EXTENDED);
    }
    if (followed)
        return GW_OK;
    for (int axis = 0; axis < GW_SIZES; axis++) {
        gw_mrc_put_integer(head, GW_MRC_START, axis, 0);
        gw_mrc_put_real(head, GW_MRC_ORIGIN, axis, 0);
        gw_mrc_put_real(head, GW_MRC_ANGLES, axis, 90);
    }
    if (crystal)
        gw_mrc_put_integer(head, GW_MRC_SPACE_GROUP, 0, GW_MRC_VOLUME);
    gw_metadata_drop(metadata, dropped,
                     crystal ? "the crystal's unit cell and origin" : "the MRC origin");
    return GW_OK;
}
