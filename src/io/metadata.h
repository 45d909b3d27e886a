/* What is kept of a file beside its values, and how it follows a geometric operation. */
#ifndef GW_IO_METADATA_H
#define GW_IO_METADATA_H

#include "io/mapping.h"
#include "io/notes.h"

enum {
    GW_SIZE_X,
    GW_SIZE_Y,
    GW_SIZE_Z,
    GW_SIZES
};

struct gw_metadata {
    const struct gw_format *format;
    int ndim;
    char axes[GW_MAX_AXES + 1]; /* as the file names them */
    gw_box box;
    gw_mapping mapping; /* of the values, if they were not read */

    /* These carry over between TIFF, PNG and JPEG. */
    int orientation; /* EXIF's 1 to 8, or 0 */
    void *profile;   /* ICC */
    uint32_t profile_bytes;
    int64_t profile_samples; /* of each pixel that it describes */
    gw_alpha alpha;
    int alpha_sample;

    /* These stay within the format. */
    double pixel_size[GW_SIZES]; /* along the last axes and Z; 0 if not known */
    int resolution_unit;         /* of X and Y, in the format's own code */
    const char *length_unit;     /* of the pixel size, in a format that has just one; else NULL */
    void *detail;                /* one block, for free() */

    /* For a write's note. */
    gw_list held; /* what `detail` holds, which another format leaves out */
    gw_list lost; /* what was not read or could not follow a warp, which every format does */
};

/* Axes this near to a right angle count as one, so that a matrix typed with six digits passes. */
#define GW_MOST_COSINE 1e-5

/* input[i] = sum over j of matrix[i][j] * output[j] + offset[i], on all of an image's axes. */
typedef struct gw_change {
    bool linear; /* `matrix` is known and is that of every layer; otherwise only `moved` is */
    bool affine; /* and so is `offset` */
    bool crop;   /* the cells are the file's own, so the offsets are whole and the matrix is 1 */
    bool moved[GW_MAX_AXES];
    double matrix[GW_MAX_AXES][GW_MAX_AXES];
    double offset[GW_MAX_AXES];
} gw_change;

/* The change as it acts on `count` axes, in the order listed; an axis of -1 is one that the image
 * lacks. It is not linear if it mixes them with others. */
gw_change gw_change_along(const gw_change *change, int count, const int *axes);

/* The index of the axis that is `rank` from the fastest, not counting colour samples, or -1. */
int gw_metadata_axis(const gw_metadata *metadata, int rank);

/* The index of the axis that the file gives this letter, or -1. */
int gw_metadata_lettered_axis(const gw_metadata *metadata, char letter);

/* A codec's `spacing`, for metadata with a `length_unit`. */
void gw_metadata_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing);

/* The voxel size of any format that gives one as lengths, with 0 for a side that it leaves out.
 * False unless it has both X and Y. `metadata` may be NULL. */
bool gw_metadata_metres(const gw_metadata *metadata, double metres[GW_SIZES]);

/* Gives `detail` room for `bytes`, and keeps what it holds. */
gw_status gw_metadata_resize_detail(gw_metadata *metadata, size_t bytes);

/* Whether the change leaves that axis as it is. */
bool gw_change_spares(const gw_change *change, int axis);

/* Reports one more thing as dropped by a warp. The one before is left to the write's note. */
void gw_metadata_drop(gw_metadata *metadata, const char **dropped, const char *phrase);

gw_status gw_metadata_keep_profile(gw_image *image, const void *profile, uint32_t bytes);

/* Whether the image has a colour profile that still fits it. */
bool gw_image_has_profile(const gw_image *image);

void gw_metadata_free(gw_metadata *metadata);

#endif
