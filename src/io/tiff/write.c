/* Writing TIFF: the header, the first directory, every plane, then the other directories.
 *
 * ImageJ reads only the first directory of its own stacks and takes the planes to follow one
 * another. libtiff would put a directory after each, so the file is laid out here. It is
 * little-endian and uncompressed, with one strip to a page. */
#include "io/tiff/tiff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ENTRIES = 20 + GW_TIFF_KEPT_TAGS,
    DATA_ALIGNMENT = 16,  /* so that the planes can be mapped as an array of any type */
    DIRECTORY_BYTES = 512 /* a bound, less what grows with the samples */
};

typedef struct tiff_plan {
    gw_writer *writer;
    int64_t width, height, samples, planes, plane_bytes;
    gw_dtype dtype;
    bool big;
    int64_t pages; /* those given a directory */
    char *description;
    int64_t data_offset;
} tiff_plan;

/* `count` values: those at `data`, or else `rest`, but for `one` at index `place`. */
typedef struct entry {
    int tag;
    TIFFDataType type;
    int64_t count;
    uint64_t one, rest;
    const void *data;
    int64_t place;
} entry;

typedef struct directory {
    entry entries[MOST_ENTRIES];
    int count;
} directory;

gw_status gw_tiff_check(gw_writer *writer) {
    gw_image *image = &writer->image;
    gw_image_move_last(image, 'S');
    const gw_view *view = &image->view;
    const int page_end = view->ndim - (strchr(image->axes, 'S') != NULL);
    if (page_end < view->ndim && page_end < 2)
        memset(image->axes, '?', view->ndim); /* a list of colours is stored as a grey picture */
    bool fits = view->ndim > 0 && gw_view_count(view) > 0;
    for (int axis = 0; axis < view->ndim; axis++)
        fits &= view->shape[axis] <= (image->axes[axis] == 'S' ? UINT16_MAX : INT32_MAX);
    if (!fits)
        return GW_FAIL(GW_ERROR_VALUE,
                       "TIFF holds sides of 1 to 2^31 - 1 and up to 65535 samples, and this is %s; "
                       "use .npy",
                       gw_image_shape_words(image).text);
    return GW_OK;
}

static void add(directory *list, int tag, TIFFDataType type, uint64_t value) {
    list->entries[list->count++] = (entry){.tag = tag, .type = type, .count = 1, .one = value};
}

static void add_shorts(directory *list, int tag, int64_t count, uint64_t value) {
    list->entries[list->count++] =
        (entry){.tag = tag, .type = TIFF_SHORT, .count = count, .one = value, .rest = value};
}

static void add_data(directory *list, int tag, TIFFDataType type, const void *data, int64_t count) {
    list->entries[list->count++] = (entry){.tag = tag, .type = type, .count = count, .data = data};
}

/* A positive number as a numerator in the low half and a denominator in the high one. */
static uint64_t rational(double value) {
    double denominator = 1e9;
    while (denominator > 1 && value * denominator > UINT32_MAX)
        denominator /= 10;
    return (uint64_t)fmin(fmax(round(value * denominator), 1), UINT32_MAX) | (uint64_t)denominator
                                                                                 << 32;
}

static int sample_format(gw_dtype dtype) {
    const char kind = gw_dtype_name(dtype)[0];
    return kind == 'f' ? SAMPLEFORMAT_IEEEFP : kind == 'i' ? SAMPLEFORMAT_INT : SAMPLEFORMAT_UINT;
}

/* How samples are to be shown: as in the source if it had as many, else grey or RGB. */
static void add_colour_model(const tiff_plan *plan, directory *list) {
    const gw_tiff_detail *detail = plan->writer->own ? plan->writer->own->detail : NULL;
    const int samples = (int)plan->samples;
    int code = samples == 3 || samples == 4 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
    int alpha_sample = samples - 1;
    gw_alpha alpha = samples == 2 || samples == 4 ? GW_ALPHA_STRAIGHT : GW_ALPHA_NONE;
    if (detail && detail->samples == samples) {
        alpha = gw_image_alpha(&plan->writer->image, &alpha_sample);
        if (detail->photometric <= PHOTOMETRIC_MINISBLACK ||
            (detail->photometric == PHOTOMETRIC_RGB && samples >= 3) ||
            (detail->photometric == PHOTOMETRIC_SEPARATED && samples >= 4))
            code = detail->photometric;
    }
    add(list, TIFFTAG_PHOTOMETRIC, TIFF_SHORT, code);
    const int colours = code == PHOTOMETRIC_SEPARATED ? 4 : code == PHOTOMETRIC_RGB ? 3 : 1;
    static const uint64_t MEANINGS[] = {[GW_ALPHA_NONE] = EXTRASAMPLE_UNSPECIFIED,
                                        [GW_ALPHA_STRAIGHT] = EXTRASAMPLE_UNASSALPHA,
                                        [GW_ALPHA_ASSOCIATED] = EXTRASAMPLE_ASSOCALPHA};
    if (samples > colours)
        list->entries[list->count++] = (entry){.tag = TIFFTAG_EXTRASAMPLES,
                                               .type = TIFF_SHORT,
                                               .count = samples - colours,
                                               .one = MEANINGS[alpha],
                                               .rest = EXTRASAMPLE_UNSPECIFIED,
                                               .place = alpha_sample - colours};
}

static void add_first_page_entries(const tiff_plan *plan, directory *list) {
    const gw_image *image = &plan->writer->image;
    add_data(list, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, plan->description,
             (int64_t)strlen(plan->description) + 1);
    if (gw_image_has_profile(image))
        add_data(list, TIFFTAG_ICCPROFILE, TIFF_UNDEFINED, image->metadata->profile,
                 image->metadata->profile_bytes);
    const gw_tiff_detail *detail = plan->writer->own ? plan->writer->own->detail : NULL;
    for (int i = 0; detail && i < detail->tag_count; i++) {
        const gw_tiff_tag *tag = &detail->tags[i];
        if (gw_tiff_tag_holds(plan->writer, tag))
            add_data(list, tag->code, tag->type, detail->values + tag->at, tag->count);
    }
}

static int compare_tags(const void *a, const void *b) {
    return ((const entry *)a)->tag - ((const entry *)b)->tag;
}

static directory list_entries(const tiff_plan *plan, int64_t page) {
    const gw_image *image = &plan->writer->image;
    const gw_metadata *own = plan->writer->own;
    const bool sized = own && ((gw_tiff_detail *)own->detail)->dialect != GW_TIFF_OME &&
                       own->pixel_size[GW_SIZE_X] > 0 && own->pixel_size[GW_SIZE_Y] > 0;
    const TIFFDataType offset_type = plan->big ? TIFF_LONG8 : TIFF_LONG;
    const uint64_t bits = 8 * gw_dtype_size(plan->dtype), format = sample_format(plan->dtype);
    directory list = {0};
    add(&list, TIFFTAG_IMAGEWIDTH, TIFF_LONG, plan->width);
    add(&list, TIFFTAG_IMAGELENGTH, TIFF_LONG, plan->height);
    add_shorts(&list, TIFFTAG_BITSPERSAMPLE, plan->samples, bits);
    add(&list, TIFFTAG_COMPRESSION, TIFF_SHORT, COMPRESSION_NONE);
    add_colour_model(plan, &list);
    add(&list, TIFFTAG_STRIPOFFSETS, offset_type, plan->data_offset + page * plan->plane_bytes);
    if (gw_image_orientation(image) > 1)
        add(&list, TIFFTAG_ORIENTATION, TIFF_SHORT, image->metadata->orientation);
    add(&list, TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, plan->samples);
    add(&list, TIFFTAG_ROWSPERSTRIP, TIFF_LONG, plan->height);
    add(&list, TIFFTAG_STRIPBYTECOUNTS, offset_type, plan->plane_bytes);
    add(&list, TIFFTAG_XRESOLUTION, TIFF_RATIONAL,
        rational(sized ? 1 / own->pixel_size[GW_SIZE_X] : 1));
    add(&list, TIFFTAG_YRESOLUTION, TIFF_RATIONAL,
        rational(sized ? 1 / own->pixel_size[GW_SIZE_Y] : 1));
    add(&list, TIFFTAG_PLANARCONFIG, TIFF_SHORT, PLANARCONFIG_CONTIG);
    add(&list, TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, sized ? own->resolution_unit : RESUNIT_NONE);
    if (format != SAMPLEFORMAT_UINT)
        add_shorts(&list, TIFFTAG_SAMPLEFORMAT, plan->samples, format);
    if (page == 0)
        add_first_page_entries(plan, &list);
    qsort(list.entries, list.count, sizeof *list.entries, compare_tags); /* as TIFF demands */
    return list;
}

/* Bytes of an offset, of a count of values, and of the values that an entry holds itself. */
static int word_bytes(const tiff_plan *plan) {
    return plan->big ? 8 : 4;
}

/* The count, the entries and the link to the next directory. */
static int64_t table_bytes(const tiff_plan *plan, const directory *list) {
    return (plan->big ? 8 : 2) + list->count * (4 + 2 * word_bytes(plan)) + word_bytes(plan);
}

/* Bytes of an entry's values if they lie after the table, kept even; otherwise 0. */
static int64_t outside_bytes(const tiff_plan *plan, const entry *field) {
    const int64_t bytes = field->count * TIFFDataWidth(field->type);
    return bytes > word_bytes(plan) ? bytes + bytes % 2 : 0;
}

static int64_t directory_bytes(const tiff_plan *plan, const directory *list) {
    int64_t bytes = table_bytes(plan, list);
    for (int i = 0; i < list->count; i++)
        bytes += outside_bytes(plan, &list->entries[i]);
    return bytes;
}

static uint8_t *put(uint8_t *at, int bytes, uint64_t value) {
    gw_integer_put(at, bytes, false, value);
    return at + bytes;
}

static gw_status write_directory(const tiff_plan *plan, gw_sink *sink, int64_t page) {
    const directory list = list_entries(plan, page);
    const int word = word_bytes(plan);
    const int64_t bytes = directory_bytes(plan, &list);
    const int64_t data_end = plan->data_offset + plan->planes * plan->plane_bytes;
    const int64_t next = page == 0 ? data_end + data_end % 2 : sink->written + bytes;
    uint8_t *block;
    GW_TRY(gw_io_allocate(bytes, 1, &block));
    uint8_t *at = put(block, plan->big ? 8 : 2, list.count);
    int64_t outside = table_bytes(plan, &list);
    for (const entry *field = list.entries; field < list.entries + list.count; field++) {
        uint8_t *values = put(put(put(at, 2, field->tag), 2, field->type), word, field->count);
        at = values + word;
        if (outside_bytes(plan, field) > 0) {
            put(values, word, sink->written + outside);
            values = block + outside;
            outside += outside_bytes(plan, field);
        }
        if (field->data)
            memcpy(values, field->data, field->count * TIFFDataWidth(field->type));
        for (int64_t i = 0; !field->data && i < field->count; i++)
            values = put(values, TIFFDataWidth(field->type),
                         i == field->place ? field->one : field->rest);
    }
    put(at, word, page + 1 < plan->pages ? next : 0);
    const gw_status status = gw_sink_write(sink, block, bytes);
    free(block);
    return status;
}

static gw_status write_file(tiff_plan *plan, gw_sink *sink) {
    if (plan->big)
        GW_TRY(gw_sink_write(sink, "II+\0\x08\0\0\0\x10\0\0\0\0\0\0\0", 16));
    else
        GW_TRY(gw_sink_write(sink, "II*\0\x08\0\0\0", 8));
    const directory first = list_entries(plan, 0);
    const int64_t first_end = sink->written + directory_bytes(plan, &first);
    plan->data_offset = gw_round_up(first_end, DATA_ALIGNMENT);
    GW_TRY(write_directory(plan, sink, 0));
    GW_TRY(gw_sink_pad(sink, DATA_ALIGNMENT, 0));
    GW_TRY(gw_sink_array(sink, &plan->writer->image.view, plan->dtype, false));
    GW_TRY(gw_sink_pad(sink, 2, 0));
    for (int64_t page = 1; page < plan->pages; page++)
        GW_TRY(write_directory(plan, sink, page));
    return GW_OK;
}

static gw_status plan_and_write(gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    const int page_end = view->ndim - (strchr(writer->image.axes, 'S') != NULL);
    tiff_plan plan = {.writer = writer,
                      .width = view->shape[page_end - 1],
                      .height = page_end > 1 ? view->shape[page_end - 2] : 1,
                      .samples = gw_image_extent(&writer->image, 'S'),
                      .dtype = gw_number_dtype(view->dtype)};
    const int64_t plane_count = plan.width * plan.height * plan.samples;
    plan.pages = plan.planes = gw_view_count(view) / plane_count;
    plan.plane_bytes = plane_count * (int64_t)gw_dtype_size(plan.dtype);

    /* Past 4 GB, a stack for ImageJ keeps only its first directory, as ImageJ's own do; anything
     * else becomes BigTIFF. */
    const double room = UINT32_MAX - (double)(32 << 20); /* less a description and a profile */
    const double page_bytes = (double)(plan.plane_bytes + DIRECTORY_BYTES + 6 * plan.samples);
    plan.big = gw_path_ends_with(writer->path, ".btf") || page_bytes > room;
    const gw_tiff_dialect dialect = gw_tiff_choose_dialect(writer, plan.big);
    if (page_bytes * (double)plan.planes > room && dialect == GW_TIFF_IMAGEJ)
        plan.pages = 1;
    else if (page_bytes * (double)plan.planes > room)
        plan.big = true;

    GW_TRY(gw_tiff_describe(writer, dialect, &plan.description));
    const gw_status status = write_file(&plan, &writer->sink);
    free(plan.description);
    return status;
}

/* The voxel size of an MRC or HDF5 file is written as if it had come from ImageJ. */
gw_status gw_tiff_write(gw_writer *writer) {
    const gw_metadata *source = writer->image.metadata;
    gw_metadata adopted = {.resolution_unit = RESUNIT_NONE};
    if (!source || !source->length_unit || !gw_metadata_metres(source, adopted.pixel_size))
        return plan_and_write(writer);
    GW_TRY(gw_io_allocate(1, sizeof(gw_tiff_detail), &adopted.detail));
    gw_tiff_detail *detail = adopted.detail;
    const bool fine = adopted.pixel_size[GW_SIZE_X] < 1e-8;
    detail->dialect = GW_TIFF_IMAGEJ;
    (void)snprintf(detail->units[GW_SIZE_X], GW_TIFF_WORD_BYTES, "%s", fine ? "nm" : "micron");
    for (int axis = 0; axis < GW_SIZES; axis++)
        adopted.pixel_size[axis] *= fine ? 1e9 : 1e6;
    writer->own = &adopted;
    writer->keeps_size = true;
    const gw_status status = plan_and_write(writer);
    writer->own = NULL;
    free(detail);
    return status;
}
