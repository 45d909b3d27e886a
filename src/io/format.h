/* What a file format provides. Reading goes sniff, header, pixels; writing goes check, write. */
#ifndef GW_IO_FORMAT_H
#define GW_IO_FORMAT_H

#include "io/axes.h"
#include "io/metadata.h"
#include "io/sink.h"
#include "io/source.h"

enum {
    GW_HEAD_BYTES = 4096 /* reaches SEG-Y's binary header, the latest place a format shows */
};

typedef struct gw_reader {
    const char *path;
    gw_read_options options;
    gw_source source;
    uint8_t head[GW_HEAD_BYTES]; /* the file's start, then zeros */
    int64_t head_bytes;
    gw_image image; /* its metadata is there from the start, its data for `pixels` */
    void *state;    /* `state_bytes`, zeroed */
    bool cropped;   /* after `header`: the image is less than the whole of its metadata's box */
    gw_list parts;
    gw_notes notes;
} gw_reader;

typedef struct gw_writer {
    const char *path;
    gw_write_options options;
    gw_image image;         /* every axis has a letter; `check` may rearrange it by strides */
    const gw_metadata *own; /* its metadata, if that is this format's and has as many axes */
    gw_sink sink;
    bool recodes;    /* set by `check`: the file will not hold the values as they are in memory */
    bool keeps_size; /* set by `write`: it has another format's voxel size */
    gw_list lost;    /* what `write` leaves out of `own` */
    gw_notes notes;
} gw_writer;

/* Values that lie in a file with no gaps. */
typedef struct gw_block {
    int64_t offset;
    gw_dtype dtype;
    bool swapped;
    bool permuted;
    int order[GW_MAX_AXES]; /* if so, the image's axes as they are stored, slowest first */
} gw_block;

typedef struct gw_codec {
    size_t state_bytes;
    bool compact; /* a file may be smaller than its array */
    bool holds_complex;
    bool compresses; /* if the options ask */
    bool summarises; /* the header has figures of the values, so it is written again after them */
    bool crops;      /* `pixels` reads just the box; otherwise it is handed the whole array */
    bool for_show;   /* holds an orientation and a colour profile, and says which sample is alpha */
    /* Declares the array, once it is sure that the file can hold it. */
    gw_status (*header)(gw_reader *reader);
    gw_status (*pixels)(gw_reader *reader);
    /* Only for a format whose files can be mapped, which `write` must then store as one plain run.
     * Sets `*block` to NULL if this file's values need decoding. */
    gw_status (*locate)(gw_reader *reader, const gw_block **block);
    void (*close)(gw_reader *reader); /* optional; also called after a failure */
    /* Optional. Judges the shape before the type, and does not touch the data. */
    gw_status (*check)(gw_writer *writer);
    gw_status (*write)(gw_writer *writer);
    /* Optional. Brings `detail` up to date. */
    gw_status (*warp)(gw_metadata *metadata, const gw_change *change, const char **dropped);
    /* Optional. Leaves `spacing` zeroed if the file does not give it. */
    void (*spacing)(const gw_metadata *metadata, int axis, gw_spacing *spacing);
} gw_codec;

typedef struct gw_format {
    const char *name;
    const char *extensions[10];
    bool (*sniff)(const gw_reader *reader);
    const gw_codec *codec; /* NULL if left out of the build */
    const char *library;   /* what it would need */
    bool gzip;             /* may be compressed as a whole */
} gw_format;

gw_status gw_format_for_reading(const gw_reader *reader, const gw_format **format);
gw_status gw_format_for_writing(const char *path, const gw_format **format);

/* Sets the type, shape and axes of what is being read. With NULL `axes` they are guessed. */
gw_status gw_reader_declare(gw_reader *reader, gw_dtype dtype, int ndim, const int64_t *shape,
                            const char *axes);

/* The same for rows of pixels: YX, or YXS with more than one sample. */
gw_status gw_reader_declare_picture(gw_reader *reader, gw_dtype dtype, int64_t height,
                                    int64_t width, int64_t samples);

/* ---- Parts (parts.c) ---- */

/* The number that the options' `part` is; -1 for a name, or for none. */
int64_t gw_reader_part_number(const gw_reader *reader);

/* A codec with parts lists each, and then refuses a `part` that is none of them. */
void gw_reader_list_part(gw_reader *reader, const gw_part *part);
gw_status gw_reader_refuse_part(const gw_reader *reader);

/* ---- Crops (crop.c) ---- */

/* The first sets the box and narrows the image, and the second brings the metadata up to date. */
gw_status gw_crop_begin(gw_reader *reader);
gw_status gw_crop_end(gw_reader *reader);

/* The box, which has this shape, as part of the whole array. */
gw_view gw_box_within(const gw_box *box, const gw_view *whole, const int64_t *shape);

/* The index in the whole of the box's cell, both counted in C order over the first `ndim` axes. */
int64_t gw_box_index(const gw_box *box, const int64_t *shape, int ndim, int64_t cell);

/* ---- Blocks (block.c) ---- */

/* Refuses a block of the view's shape that the source cannot hold. */
gw_status gw_block_require(const gw_source *source, const gw_block *block, const gw_view *view);

/* Puts the axes of both in the stored order. */
void gw_block_order(const gw_block *block, gw_box *box, gw_view *view);

/* Reads or maps the image's box. */
gw_status gw_block_read(gw_reader *reader, const gw_block *block);
gw_status gw_block_map(gw_reader *reader, const gw_block *block);

/* Reads into another view of the image's values, which is in C order. */
gw_status gw_block_read_into(gw_reader *reader, const gw_block *block, gw_box box, gw_view view);

/* `pixels` and `locate` for a format whose state is a gw_block. */
gw_status gw_block_pixels(gw_reader *reader);
gw_status gw_block_locate(gw_reader *reader, const gw_block **block);

/* ---- Types ---- */

/* The type to store in a format that has no bfloat16, which only a raw file has. */
static inline gw_dtype gw_standard_dtype(gw_dtype dtype) {
    return dtype == GW_BFLOAT16 ? GW_FLOAT32 : dtype;
}

/* The same in one that has no bool either. */
static inline gw_dtype gw_number_dtype(gw_dtype dtype) {
    return dtype == GW_BOOL ? GW_UINT8 : gw_standard_dtype(dtype);
}

/* The same in one that also lacks float16. */
static inline gw_dtype gw_common_dtype(gw_dtype dtype) {
    return dtype == GW_FLOAT16 ? GW_FLOAT32 : gw_number_dtype(dtype);
}

extern const gw_codec gw_fits_codec, gw_hdf5_codec, gw_jpeg_codec, gw_mrc_codec, gw_nifti_codec,
    gw_npy_codec, gw_png_codec, gw_pnm_codec, gw_raw_codec, gw_segy_codec, gw_text_codec,
    gw_tiff_codec;

#endif
