/* The parts of the TIFF codec. */
#ifndef GW_IO_TIFF_H
#define GW_IO_TIFF_H

#include "io/format.h"

#include <tiffio.h>

enum {
    GW_TIFF_WORD_BYTES = 128,
    GW_TIFF_NAMED_CHANNELS = 256,
    GW_TIFF_KEPT_TAGS = 16,
    GW_GEOTIFF_ROOM = 16 * sizeof(double) /* for a new placement, before the values of any tag */
};

/* Whose way of describing a stack the first page's description follows. */
typedef enum gw_tiff_dialect {
    GW_TIFF_PLAIN, /* none, or tifffile's JSON of shape and axes */
    GW_TIFF_IMAGEJ,
    GW_TIFF_OME
} gw_tiff_dialect;

/* A tag that carries over as it is. */
typedef struct gw_tiff_tag {
    int code;
    TIFFDataType type;
    int64_t count;
    int64_t at; /* in the detail's `values` */
} gw_tiff_tag;

/* A TIFF file's metadata. Words are kept as their dialect spells them. */
typedef struct gw_tiff_detail {
    gw_tiff_dialect dialect;
    uint16_t photometric;
    int64_t samples;
    gw_dtype dtype;
    double interval; /* between time points; 0 if not known */
    char units[GW_SIZES][GW_TIFF_WORD_BYTES];
    char time_unit[GW_TIFF_WORD_BYTES];
    char channels[GW_TIFF_NAMED_CHANNELS][GW_TIFF_WORD_BYTES];

    /* ImageJ's. */
    char mode[GW_TIFF_WORD_BYTES]; /* how channels are shown */
    double origin[GW_SIZES];       /* the pixel at coordinate 0 */
    char calibration[512];         /* the lines that turn a stored value into a measured one */

    int tag_count;
    gw_tiff_tag tags[GW_TIFF_KEPT_TAGS];
    uint8_t values[]; /* of the tags, little-endian */
} gw_tiff_detail;

#define GW_TIFF_CALIBRATION "ImageJ's calibration of the values"
#define GW_TIFF_ORIGIN "ImageJ's origin"
#define GW_TIFF_INTERVAL "the frame interval"
#define GW_TIFF_CHANNELS "the channel names"

/* ---- One page (page.c) ---- */

typedef struct gw_tiff_page {
    uint64_t offset; /* of its directory */
    uint32_t kind;   /* FILETYPE_ bits */
    uint32_t width, height;
    uint16_t samples, bits, sample_format, photometric, compression;
    bool planar, tiled;
    uint64_t series; /* if tifffile starts a series here, a hash of its shape and axes; else 0 */
} gw_tiff_page;

/* The form of libtiff's current page, but for `series`. */
gw_tiff_page gw_tiff_page_form(TIFF *tiff);

/* Whether both could be planes of one array. */
bool gw_tiff_pages_are_alike(const gw_tiff_page *a, const gw_tiff_page *b);

gw_status gw_tiff_page_dtype(const gw_tiff_page *page, gw_dtype *dtype);

/* Refuses a page whose strips or tiles are not all in the file, or are too short to be true. Adds
 * to `*sparse` those that the file leaves out on purpose. */
gw_status gw_tiff_page_require(TIFF *tiff, const gw_source *source, int64_t *sparse);

/* Decodes a box of the current page into `to`, which is YXS in C order; with `colours`, a palette
 * page as RGB. A sparse strip or tile is filled with the sample at `blank`. */
gw_status gw_tiff_page_read(TIFF *tiff, bool colours, const void *blank, const gw_box *box,
                            const gw_view *to);

/* ---- The files that hold an image (files.c) ---- */

typedef struct gw_tiff_file {
    char *path;
    gw_tiff_page *pages;
    int64_t count, capacity;
} gw_tiff_file;

/* Starts zeroed. File 0 is the one that was named. One is open at a time, as there may be many. */
typedef struct gw_tiff_files {
    gw_tiff_file *list;
    int64_t count, capacity;
    int64_t current;
    gw_source source;
    int64_t position; /* libtiff's, in that */
    TIFF *tiff;       /* of the current file, or NULL */
    bool big;         /* it is a BigTIFF, which libtiff tells only from 4.4 on */
} gw_tiff_files;

/* Where a plane is stored. */
typedef struct gw_tiff_plane {
    int64_t file;
    const gw_tiff_page *page; /* NULL if it is nowhere */
} gw_tiff_plane;

/* Finds the file among them, or adds it and lists its pages. */
gw_status gw_tiff_files_add(gw_tiff_files *files, const char *path, int64_t *index);

/* Makes the plane libtiff's current page. */
gw_status gw_tiff_files_go(gw_tiff_files *files, gw_tiff_plane plane);

/* Puts the current file's path in front of a failure's message, unless it is file 0. */
gw_status gw_tiff_files_blame(const gw_tiff_files *files, gw_status status);

/* The current page's; it lasts while that page is current. */
const char *gw_tiff_description(const gw_tiff_files *files);

/* Accepts zeroed ones. */
void gw_tiff_files_close(gw_tiff_files *files);

/* The failure for a libtiff call, whose error callback has left its message. */
gw_status gw_tiff_failure(void);

/* ---- What the pages mean (series.c, interpret.c, ome.c) ---- */

/* The axes that run across pages, then those of a page. */
typedef struct gw_tiff_stack {
    int ndim;
    int64_t shape[GW_MAX_AXES];
    char axes[GW_MAX_AXES + 1];
    int64_t planes; /* more than the pages if they follow the only page with no directory */
} gw_tiff_stack;

/* The image that is read: its planes in C order, and the axes that they lie along. */
typedef struct gw_tiff_series {
    gw_tiff_plane *planes; /* for free() */
    int64_t count;
    gw_tiff_plane first; /* that is stored */
    gw_tiff_stack stack;
} gw_tiff_series;

/* Adds an axis across pages unless its length is 1. A count past 64 bits becomes 0. */
void gw_tiff_add_planes(gw_tiff_stack *stack, int64_t size, char letter);
void gw_tiff_add_page_axes(gw_tiff_stack *stack, const gw_tiff_page *plane);

/* Puts `size` planes, named `letter`, in front of one page's axes. */
gw_tiff_stack gw_tiff_flat_stack(const gw_tiff_page *plane, int64_t size, char letter);

/* Takes the first image of file 0 and the pages that continue it, with no `stack` yet. */
gw_status gw_tiff_choose_pages(gw_tiff_files *files, gw_tiff_series *series);

/* Notes the pages of file 0 that the series does not use. */
gw_status gw_tiff_note_other_pages(gw_reader *reader, const gw_tiff_file *file,
                                   const gw_tiff_series *series);

/* The axes of the pages by ImageJ's or tifffile's description, whose other facts go to the
 * reader's metadata. `plane` is one page as it is returned. A description that does not fit the
 * pages leaves them as one axis of unknown meaning. */
gw_tiff_stack gw_tiff_interpret(gw_reader *reader, const char *description,
                                const gw_tiff_page *plane, const gw_tiff_series *series);

uint64_t gw_tiff_series_hash(const char *description);

/* Follows the OME-XML of the current page. If that cannot place the planes, it leaves a note and
 * `series` without any. */
gw_status gw_tiff_follow_ome(gw_reader *reader, gw_tiff_files *files, gw_tiff_series *series);

/* A count or index; `absent` for an empty text, and -1 for one out of range. */
int64_t gw_tiff_count(const char *text, int64_t absent);

/* A positive length or time, or 0. */
double gw_tiff_measure(const char *text);

/* ---- Tags (tags.c, geotiff.c) ---- */

/* Keeps or names the current page's tags. A MetaMorph file's planes replace `*stack`. */
gw_status gw_tiff_read_tags(gw_reader *reader, gw_tiff_files *files, bool colours,
                            gw_tiff_stack *stack);

/* A kept one, or NULL. */
const gw_tiff_tag *gw_tiff_find_tag(const gw_tiff_detail *detail, int code);

/* GDAL's value for missing data, or 0. */
double gw_tiff_no_data(const gw_tiff_detail *detail);

/* Whether a kept tag still holds for what is being written. If not, it is named as lost. */
bool gw_tiff_tag_holds(gw_writer *writer, const gw_tiff_tag *tag);

/* `axes` are those of the columns and the rows. False if the GeoTIFF tags had to be removed. */
bool gw_geotiff_warp(gw_tiff_detail *detail, const gw_change *change, const int axes[2]);

gw_status gw_tiff_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
void gw_tiff_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing);

/* ---- Writing (describe.c, write.c) ---- */

/* The dialect that best holds the image. */
gw_tiff_dialect gw_tiff_choose_dialect(const gw_writer *writer, bool big);

/* The first page's description, for free(). */
gw_status gw_tiff_describe(gw_writer *writer, gw_tiff_dialect dialect, char **description);

gw_status gw_tiff_check(gw_writer *writer);
gw_status gw_tiff_write(gw_writer *writer);

#endif
