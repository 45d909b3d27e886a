/* How a NIfTI header's two affines follow a geometric operation, so that each voxel keeps its
 * place in the scanner. */
#include "io/nifti/nifti.h"

#include <math.h>
#include <nifti2_io.h>
#include <string.h>

static nifti_dmat44 get_sform(const nifti_2_header *header) {
    nifti_dmat44 affine = {0};
    for (int j = 0; j < 4; j++) {
        affine.m[0][j] = header->srow_x[j];
        affine.m[1][j] = header->srow_y[j];
        affine.m[2][j] = header->srow_z[j];
    }
    return affine;
}

static void set_sform(nifti_2_header *header, const nifti_dmat44 *affine) {
    for (int j = 0; j < 4; j++) {
        header->srow_x[j] = affine->m[0][j];
        header->srow_y[j] = affine->m[1][j];
        header->srow_z[j] = affine->m[2][j];
    }
}

/* With no qform, this is the voxel size alone. */
static nifti_dmat44 get_qform(const nifti_2_header *header) {
    const bool given = header->qform_code > 0;
    return nifti_quatern_to_dmat44(given ? header->quatern_b : 0, given ? header->quatern_c : 0,
                                   given ? header->quatern_d : 0, header->qoffset_x,
                                   header->qoffset_y, header->qoffset_z, header->pixdim[1],
                                   header->pixdim[2], header->pixdim[3], header->pixdim[0]);
}

static void set_qform(nifti_2_header *header, const nifti_dmat44 *affine) {
    double q[10]; /* the header is packed, so its fields have no usable addresses */
    nifti_dmat44_to_quatern(*affine, q, q + 1, q + 2, q + 3, q + 4, q + 5, q + 6, q + 7, q + 8,
                            q + 9);
    header->quatern_b = q[0];
    header->quatern_c = q[1];
    header->quatern_d = q[2];
    header->qoffset_x = q[3];
    header->qoffset_y = q[4];
    header->qoffset_z = q[5];
    header->pixdim[0] = q[9];
}

static nifti_dmat44 follow(nifti_dmat44 affine, const gw_change *change) {
    nifti_dmat44 moved = {.m[3][3] = 1};
    for (int i = 0; i < 3; i++) {
        moved.m[i][3] = affine.m[i][3];
        for (int j = 0; j < 4; j++)
            for (int k = 0; k < 3; k++)
                moved.m[i][j] +=
                    affine.m[i][k] * (j < 3 ? change->matrix[k][j] : change->offset[k]);
    }
    return moved;
}

static double column_product(const nifti_dmat44 *affine, int a, int b) {
    return affine->m[0][a] * affine->m[0][b] + affine->m[1][a] * affine->m[1][b] +
           affine->m[2][a] * affine->m[2][b];
}

/* A qform is a rotation and a voxel size, so it cannot hold a shear. */
static bool has_right_angles(const nifti_dmat44 *affine) {
    for (int a = 0; a < 3; a++) {
        const int b = (a + 1) % 3;
        const double lengths = sqrt(column_product(affine, a, a) * column_product(affine, b, b));
        if (!isnormal(lengths) || !(fabs(column_product(affine, a, b)) <= GW_MOST_COSINE * lengths))
            return false;
    }
    return true;
}

static void warp_space(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    nifti_2_header *header = metadata->detail;
    if (header->slice_code != 0 || header->dim_info != 0)
        gw_list_add_once(&metadata->lost, "the NIfTI slice order and encoding directions");
    header->slice_code = 0; /* the slices are no longer those acquired */
    header->dim_info = 0;
    header->slice_start = header->slice_end = 0;
    if (!change->linear) {
        header->qform_code = header->sform_code = NIFTI_XFORM_UNKNOWN;
        header->xyzt_units = XYZT_TO_TIME(header->xyzt_units);
        for (int k = 0; k < 4; k++)
            header->pixdim[k] = 1;
        gw_metadata_drop(metadata, dropped, "the NIfTI affine and voxel size");
        return;
    }
    const nifti_dmat44 qform = follow(get_qform(header), change);
    const nifti_dmat44 sform = header->sform_code > 0 ? follow(get_sform(header), change) : qform;
    if (!change->affine) {
        if (header->qform_code > 0 || header->sform_code > 0)
            gw_metadata_drop(metadata, dropped, "the NIfTI affine (the voxel size is kept)");
        header->qform_code = header->sform_code = NIFTI_XFORM_UNKNOWN;
    } else if (has_right_angles(&qform)) {
        if (header->qform_code > 0)
            set_qform(header, &qform);
    } else {
        if (header->sform_code <= 0) /* only the sform can hold the result */
            header->sform_code =
                header->qform_code > 0 ? header->qform_code : NIFTI_XFORM_ALIGNED_ANAT;
        else if (header->qform_code > 0)
            gw_metadata_drop(metadata, dropped, "the NIfTI qform (the sform is kept)");
        header->qform_code = NIFTI_XFORM_UNKNOWN;
    }
    if (header->sform_code > 0)
        set_sform(header, &sform);
    for (int k = 0; k < 3; k++)
        header->pixdim[k + 1] = sqrt(column_product(&qform, k, k));
}

gw_status gw_nifti_warp(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    nifti_2_header *header = metadata->detail;
    int axes[4];
    for (int rank = 0; rank < 4; rank++)
        axes[rank] = gw_metadata_axis(metadata, rank);
    const gw_change space = gw_change_along(change, 3, axes);
    const gw_change time = gw_change_along(change, 1, axes + 3);
    if (time.moved[0] && time.affine) {
        header->toffset += time.offset[0] * header->pixdim[4];
        header->pixdim[4] *= fabs(time.matrix[0][0]);
    } else if (time.moved[0]) {
        header->toffset = header->pixdim[4] = 0;
        gw_metadata_drop(metadata, dropped, "the NIfTI time step");
    }
    if (space.moved[0] || space.moved[1] || space.moved[2])
        warp_space(metadata, &space, dropped);
    if (header->vox_offset > 0) /* those of AFNI, CIFTI and DICOM hold the old geometry */
        gw_list_add_once(&metadata->lost, GW_NIFTI_EXTENSIONS);
    header->vox_offset = 0;
    return GW_OK;
}

void gw_nifti_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing) {
    static const char *const UNITS[8] = {
        [NIFTI_UNITS_METER] = "m", [NIFTI_UNITS_MM] = "mm", [NIFTI_UNITS_MICRON] = "µm"};
    const nifti_2_header *header = metadata->detail;
    const char *unit = UNITS[XYZT_TO_SPACE(header->xyzt_units)];
    for (int rank = 0; rank < 3; rank++)
        if (gw_metadata_axis(metadata, rank) == axis)
            spacing->size = fabs(header->pixdim[rank + 1]);
    (void)snprintf(spacing->unit, sizeof spacing->unit, "%s", unit ? unit : "");
}
