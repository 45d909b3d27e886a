/* Files: arrays, number tables, and outputs that appear whole or not at all. Link gridwave_io.
 *
 * A path is only a path: no character in it has a meaning of its own. The message of every
 * failure starts with it. Nothing here depends on the locale.
 */
#ifndef GRIDWAVE_IO_H
#define GRIDWAVE_IO_H

#include <stdio.h>

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Arrays ---- */

/* What a file says beside its values: pixel size, FITS header, NIfTI affine, EXIF orientation. */
typedef struct gw_metadata gw_metadata;

/* An array in host memory, and what its file said of it. `axes` has a letter for each axis:
 *   T time   Z depth   C channel   I page of unknown meaning
 *   Y row    X column  S sample of one pixel (colour)   ? no meaning known
 * For writing it may be empty, which is all '?', and `metadata` may be NULL or another image's. */
typedef struct gw_image {
    gw_view view;
    char axes[GW_MAX_AXES + 1];
    gw_metadata *metadata;
} gw_image;

/* Told one line, which starts with the path, on each thing that a read or a write leaves out or
 * fills in. It is called only if that succeeds, and `note` lasts until it returns. */
typedef void gw_note_fn(void *data, const char *note);

/* The cells from `start` up to but without `stop`. A negative index counts from the end. */
typedef struct gw_range {
    char axis; /* its letter, or 0 */
    int64_t start, stop;
} gw_range;

#define GW_RANGE_END INT64_MAX

/* Ranges without a letter lie along the last axes in space, in the order Z, Y, X. If there are more
 * of them, they lie along the last axes as stored, and colour comes in only when all are given. */
typedef struct gw_crop {
    int count;
    gw_range ranges[GW_MAX_AXES];
} gw_crop;

/* From text such as "10:50,:,100:-100" or "T=0:10,C=1". */
GW_API gw_status gw_crop_parse(const char *text, gw_crop *crop);

/* One of a file's arrays: a FITS HDU, an OME series or an HDF5 dataset. */
typedef struct gw_part {
    int64_t number;   /* from 0 */
    const char *name; /* may be empty */
    gw_dtype dtype;   /* GW_DTYPE_DEFAULT if only reading it would tell */
    int ndim;
    int64_t shape[GW_MAX_AXES];
    bool chosen; /* it is read, alone or with others */
} gw_part;

/* `part` lasts until it returns. It must not read or write an HDF5 file. */
typedef void gw_part_fn(void *data, const gw_part *part);

typedef struct gw_read_options {
    size_t size;
    /* A file without a header, in C order. Given a shape, the file is read as raw whatever it
     * holds, and must be exactly that long. Given neither shape nor type, it must have a header. */
    int raw_ndim;
    int64_t raw_shape[GW_MAX_AXES];
    gw_dtype raw_dtype;
    bool raw_swapped;   /* the byte order is not this machine's */
    const char *layout; /* a letter for each axis, such as "TCYX", in place of the file's own */
    /* An NPY, raw, TIFF, MRC or HDF5 array of this many bytes or more is mapped instead of read: it
     * stays in the file, read-only, with the file's strides and byte order, and the file must not
     * shrink meanwhile. One whose values do not lie plainly one after another is first unpacked
     * into a temporary file. Default: none is. */
    size_t map_bytes;
    gw_note_fn *note; /* of other series, pages, extensions and files */
    void *note_data;
    /* The number or the name of the part to read. Default: FITS's first image, the OME series that
     * are alike, or HDF5's one obvious dataset. A file without parts has only "0". */
    const char *part;
    gw_part_fn *list; /* told of each part, also if the read then fails */
    void *list_data;
    /* Only this box is read, and the metadata is brought up to date. If it is mapped, it has gaps.
     */
    gw_crop crop;
    int threads; /* that unpack an HDF5 file's chunks; default 1 */
} gw_read_options;

/* Reads a file, whose format is told from its content, into an array in C order and this
 * machine's byte order. A missing or damaged file is GW_ERROR_FILE, one that memory cannot hold
 * GW_ERROR_MEMORY, and options that do not fit it GW_ERROR_VALUE. A failure zeroes `image`. */
GW_API gw_status gw_image_read(const char *path, const gw_read_options *options, gw_image *image);

/* The same without the values: `view.data` is NULL. */
GW_API gw_status gw_image_read_header(const char *path, const gw_read_options *options,
                                      gw_image *image);

/* Releases the values and the metadata of an image that was read, and zeroes it. Accepts a zeroed
 * one. An image that borrows either is not given to this. */
GW_API void gw_image_free(gw_image *image);

/* Whether an image that was read lies in its file. */
GW_API bool gw_image_is_mapped(const gw_image *image);

/* Where an image that was read lay in its file's array. */
typedef struct gw_box {
    int64_t whole[GW_MAX_AXES]; /* the shape before any crop */
    int64_t start[GW_MAX_AXES];
} gw_box;

/* Zeros for an image without metadata. */
GW_API gw_box gw_image_box(const gw_image *image);

/* The last `most` of the axes in space, in the order Z, Y, X. Pages and unnamed axes count, and
 * come before those. */
GW_API gw_axes gw_image_spatial_axes(const gw_image *image, int most);

/* The format that an image was read from, such as "TIFF"; NULL if it has no metadata. */
GW_API const char *gw_image_format(const gw_image *image);

/* The seconds between the samples of traces that were read from SEG-Y; 0 if that is not known. */
GW_API double gw_image_sample_interval(const gw_image *image);

typedef enum gw_alpha {
    GW_ALPHA_NONE = 0,
    GW_ALPHA_STRAIGHT,  /* the colours are independent of it, so a filter must weight them by it */
    GW_ALPHA_ASSOCIATED /* the colours are already multiplied by it */
} gw_alpha;

/* Whether the file calls one of a pixel's samples its opacity. If so `*sample`, unless NULL, is
 * that one's index along S, and the samples before it are the colours. */
GW_API gw_alpha gw_image_alpha(const gw_image *image, int *sample);

typedef struct gw_spacing {
    double size;   /* 0 if the file does not say */
    char unit[32]; /* such as "µm" or "deg", in the file's own words; may be empty */
} gw_spacing;

/* The distance between cells along an axis, counted from 0, of a TIFF, NIfTI, FITS, MRC or HDF5
 * image. Dots per inch are for printing, and do not count. */
GW_API gw_spacing gw_image_spacing(const gw_image *image, int axis);

/* A spacing's size in metres; 0 if its unit is not a known length. */
GW_API double gw_spacing_metres(gw_spacing spacing);

/* How the stored picture is turned for showing: EXIF's and TIFF's 1 to 8, where 1 is not at all. */
GW_API int gw_image_orientation(const gw_image *image);

/* Makes `upright` the picture as it is shown, by strides. It borrows the values and the metadata
 * of `image`, and that metadata now describes `upright`. */
GW_API gw_status gw_image_upright(const gw_image *image, gw_image *upright);

/* Brings the metadata up to date after a geometric operation along `axes` (n of them) of `image`.
 * `matrix` maps output to input coordinates, slowest axis first, in `rows` rows (n, or n + 1 if
 * projective) of n + 1 numbers. It is NULL for a general map.
 * What cannot follow the change is dropped: `*dropped` is then a constant phrase such as "the
 * pixel size", and otherwise NULL. If more is dropped, a write's note names the rest. */
GW_API gw_status gw_image_warp_metadata(gw_image *image, const gw_axes *axes, const double *matrix,
                                        int rows, const char **dropped);

/* The same for `count` matrices, one after another, each for some of the layers. What all of them
 * agree on is kept, such as the pixel size under a drift correction. */
GW_API gw_status gw_image_warp_metadata_layers(gw_image *image, const gw_axes *axes,
                                               const double *matrices, int rows, int64_t count,
                                               const char **dropped);

typedef struct gw_write_options {
    size_t size;
    int jpeg_quality; /* 1 to 100; default 95 */
    /* A SEG-Y gather, of shape (traces, samples). Positions are in metres, `position_ndim`
     * numbers each: (z, x) or (z, y, x), with z the depth. Other formats ignore these. */
    double sample_interval; /* seconds */
    int position_ndim;
    const double *source;    /* one position, or NULL */
    const double *receivers; /* one position for each trace, or NULL */
    /* What was done since the metadata was read. */
    const char *history; /* in words, for FITS's HISTORY and MRC's labels; or NULL */
    bool filtered;       /* neighbours were mixed, so a recorded beam is stale */
    bool rescaled;       /* the values have lost their unit and calibration */
    gw_note_fn *note;    /* of metadata that the file leaves out, or that is stale */
    void *note_data;
    /* Asked for each MiB or so, and last just before the file takes its place. A non-zero return
     * is GW_ERROR_CANCELLED. */
    gw_progress_fn *progress;
    void *progress_data;
    bool compress; /* HDF5 only: in chunks, shuffled and deflated */
    int threads;   /* that compress; default 1 */
} gw_write_options;

/* Writes a host array of any strides and byte order, in the format that the path's extension
 * names. The file appears whole or not at all; a failure leaves an existing one as it was. */
GW_API gw_status gw_image_write(const char *path, const gw_image *image,
                                const gw_write_options *options);

/* Says, before any work, whether gw_image_write() would take this type, shape and axes, and
 * whether the folder can be written to and, unless the format compresses, has room. `view.data`
 * may be NULL. The status is GW_ERROR_TYPE when only the type is in the way, GW_ERROR_FILE for the
 * folder, and otherwise GW_ERROR_VALUE. */
GW_API gw_status gw_image_check_write(const char *path, const gw_image *image,
                                      const gw_write_options *options);

/* ---- Other outputs ---- */

/* A file being written, which takes the place of `path` only once it is complete. A link is
 * followed, and a device or pipe such as /dev/stdout is written to directly. */
typedef struct gw_output gw_output;

/* Says whether `path` could be written, and leaves nothing behind. */
GW_API gw_status gw_output_check(const char *path);

/* `*stream` belongs to the output, so do not close it. Writes to it need no checks of their own:
 * gw_output_commit() reports any that failed. */
GW_API gw_status gw_output_open(const char *path, gw_output **output, FILE **stream);

/* Opens an output that holds `image` but for its values, and points `image->view`, which must be
 * in C order, at their place in the file. They can then be written, in any order, until the output
 * is committed or discarded. Only NPY, raw, TIFF, MRC and HDF5 files allow that, and no pipe:
 * otherwise the status is GW_ERROR_TYPE. The options' `progress` is asked by the commit.
 * For the last two, the metadata and what the options point to must last until then, and values
 * that the file compresses or widens wait in a temporary file. */
GW_API gw_status gw_output_open_image(const char *path, gw_image *image,
                                      const gw_write_options *options, gw_output **output);

/* Puts the file in place. Releases `output`, also on failure. */
GW_API gw_status gw_output_commit(gw_output *output);

/* Releases `output` and leaves `path` as it was. Accepts NULL. */
GW_API void gw_output_discard(gw_output *output);

/* ---- Number tables ---- */

typedef struct gw_table {
    int64_t rows;
    int64_t columns;
    double *values; /* row by row */
} gw_table;

typedef struct gw_table_options {
    size_t size;
    /* The columns wanted, in order, such as "z,y,x". A file whose header has these names gives
     * them in any order and case, and its other columns are left out. A file without a header
     * must have just that many. */
    const char *names;
    int64_t columns; /* the number of columns there must be; default: any */
    /* The unit wanted: a length, time or speed such as "m" or "km/s", "px", or "" for plain
     * numbers. Columns whose heading or units row names another are converted, or else refused.
     * Default: units are not looked at. */
    const char *unit;
    /* The rows are a series. Columns headed frame, time, index or the like are not among the
     * values, but put the rows in order. */
    bool ordered;
    gw_table *times; /* with `ordered`, receives any column of times, in seconds; free it too */
} gw_table_options;

/* Reads a text table as people type or export it: commas, semicolons, tabs or spaces; decimal
 * commas; comments, blank rows, a title, a header and label columns; or a matrix in brackets, as
 * NumPy and MATLAB write it. It has at least one value.
 * An empty cell, a ragged row or an ambiguity is GW_ERROR_FILE, with the line and the cause. */
GW_API gw_status gw_table_read(const char *path, const gw_table_options *options, gw_table *table);

/* Releases the values and zeroes the table. Accepts a zeroed one. */
GW_API void gw_table_free(gw_table *table);

#ifdef __cplusplus
}
#endif

#endif
