/* The parts of the TIFF codec. */
#ifndef GW_IO_TIFF_H
#define GW_IO_TIFF_H

#include "io/format.h"

#include <tiffio.h>

enum {
    GW_TIFF_WORD_BYTES = 64,
    GW_TIFF_NAMED_CHANNELS = 64
};

/* Whose way of describing a stack the first page's description follows. */
typedef enum gw_tiff_dialect {
    GW_TIFF_PLAIN, /* none, or tifffile's JSON of shape and axes */
    GW_TIFF_IMAGEJ,
    GW_TIFF_OME
} gw_tiff_dialect;

/* A TIFF file's metadata. Words are kept as their dialect spells them. */
typedef struct gw_tiff_detail {
    gw_tiff_dialect dialect;
    uint16_t photometric;
    int64_t samples;
    bool has_alpha;
    double interval; /* between time points; 0 if not known */
    char units[GW_SIZES][GW_TIFF_WORD_BYTES];
    char time_unit[GW_TIFF_WORD_BYTES];
    char mode[GW_TIFF_WORD_BYTES]; /* how ImageJ shows channels */
    char channels[GW_TIFF_NAMED_CHANNELS][GW_TIFF_WORD_BYTES];
} gw_tiff_detail;

/* ---- One page (page.c) ---- */

typedef struct gw_tiff_page {
    uint32_t width, height;
    uint16_t samples, bits, sample_format, photometric, compression;
    bool planar;
} gw_tiff_page;

/* The form of libtiff's current page. */
gw_tiff_page gw_tiff_page_form(TIFF *tiff);

gw_status gw_tiff_page_dtype(const gw_tiff_page *page, gw_dtype *dtype);

/* Refuses a page whose strips or tiles are not all in the file, or are too short to be true. */
gw_status gw_tiff_page_require(TIFF *tiff, const gw_source *source);

/* Decodes the current page as YXS; with `colours`, a palette page as RGB. */
gw_status gw_tiff_page_read(TIFF *tiff, bool colours, uint8_t *data);

/* The failure for a libtiff call, whose error callback has left its message. */
gw_status gw_tiff_failure(void);

/* ---- What the pages mean (interpret.c) ---- */

/* The axes that run across pages, then those of a page. */
typedef struct gw_tiff_stack {
    int ndim;
    int64_t shape[GW_MAX_AXES];
    char axes[GW_MAX_AXES + 1];
    int64_t planes; /* more than the pages if they follow the only page with no directory */
} gw_tiff_stack;

/* Reads a description into `stack` and `metadata`, whose detail is a gw_tiff_detail. `plane` is
 * one page as it is returned. `pages`, the offsets of `count` directories, is put in plane order.
 * A description that does not fit the pages leaves them as one axis of unknown meaning. */
gw_status gw_tiff_interpret(const char *description, const gw_tiff_page *plane, uint64_t *pages,
                            int64_t count, gw_tiff_stack *stack, gw_metadata *metadata);

/* Puts `size` planes, named `letter`, in front of one page's axes. */
gw_tiff_stack gw_tiff_flat_stack(const gw_tiff_page *plane, int64_t size, char letter);

/* ---- Writing (describe.c, write.c) ---- */

/* The dialect that best holds the image. */
gw_tiff_dialect gw_tiff_choose_dialect(const gw_writer *writer, bool big);

/* The first page's description, for free(). */
gw_status gw_tiff_describe(const gw_writer *writer, gw_tiff_dialect dialect, char **description);

gw_status gw_tiff_check(gw_writer *writer);
gw_status gw_tiff_write(gw_writer *writer);

#endif
