/* Reading TIFF through libtiff: the planes of one image, and what its first page says of it. */
#include "io/tiff/tiff.h"
#include "io/feed.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct tiff_state {
    gw_tiff_files files;
    gw_tiff_series series;
    bool colours;  /* a palette is applied */
    bool unlisted; /* the planes follow the only page, as `block` */
    gw_block block;
} tiff_state;

static gw_status refuse_unlike(const gw_tiff_files *files, gw_tiff_plane plane,
                               const gw_tiff_page *first) {
    const gw_tiff_page *page = plane.page;
    return GW_BAD_FILE("its pages are not one stack: page %lld is %u x %u x %u of %u bits, and "
                       "the first is %u x %u x %u of %u bits",
                       (long long)(page - files->list[plane.file].pages) + 1, page->height,
                       page->width, page->samples, page->bits, first->height, first->width,
                       first->samples, first->bits);
}

static gw_status require_planes(tiff_state *state, int64_t *sparse) {
    gw_tiff_files *files = &state->files;
    const gw_tiff_series *series = &state->series;
    for (const gw_tiff_plane *at = series->planes; at < series->planes + series->count; at++) {
        if (!at->page)
            continue;
        GW_TRY(gw_tiff_files_go(files, *at));
        GW_TRY(gw_tiff_files_blame(files,
                                   gw_tiff_pages_are_alike(at->page, series->first.page)
                                       ? gw_tiff_page_require(files->tiff, &files->source, sparse)
                                       : refuse_unlike(files, *at, series->first.page)));
    }
    return GW_OK;
}

/* Whether the current page holds the values as an array does. */
static bool is_plain(const tiff_state *state, gw_dtype dtype) {
    TIFF *tiff = state->files.tiff;
    const gw_tiff_page page = gw_tiff_page_form(tiff);
    uint16_t order;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_FILLORDER, &order);
    return page.compression == COMPRESSION_NONE && !page.planar && !state->colours &&
           page.photometric != PHOTOMETRIC_YCBCR && order == FILLORDER_MSB2LSB && !page.tiled &&
           page.bits == 8 * gw_dtype_size(dtype) && TIFFGetStrileByteCount(tiff, 0) != 0 &&
           state->files.current == 0;
}

static gw_block block_from_page(const tiff_state *state, gw_dtype dtype) {
    return (gw_block){.offset = (int64_t)TIFFGetStrileOffset(state->files.tiff, 0),
                      .dtype = dtype,
                      .swapped = TIFFIsByteSwapped(state->files.tiff)};
}

/* ImageJ past 4 GB and MetaMorph list one page, and put the other planes right after it. */
static gw_status find_unlisted_planes(gw_reader *reader, int64_t planes) {
    tiff_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    if (!is_plain(state, view->dtype))
        return GW_BAD_FILE("lists one page for %lld planes, which is read only if they are "
                           "uncompressed whole bytes",
                           (long long)planes);
    state->unlisted = true;
    state->block = block_from_page(state, view->dtype);
    return gw_block_require(&reader->source, &state->block, view);
}

static void keep_resolution(TIFF *tiff, gw_metadata *metadata) {
    static const uint32_t RESOLUTIONS[] = {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION};
    const bool from_xml = ((gw_tiff_detail *)metadata->detail)->dialect == GW_TIFF_OME;
    for (int axis = GW_SIZE_X; axis <= GW_SIZE_Y; axis++) {
        float resolution;
        if (!TIFFGetField(tiff, RESOLUTIONS[axis], &resolution) || !isnormal(resolution))
            continue;
        if (!from_xml)
            metadata->pixel_size[axis] = 1 / fabs((double)resolution);
        else if (metadata->pixel_size[axis] == 0 && resolution != 1)
            gw_list_add_once(&metadata->lost, "the resolution tags");
    }
    uint16_t unit;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    metadata->resolution_unit = unit;
}

/* How the values are to be shown. */
static gw_status keep_display(TIFF *tiff, const gw_tiff_page *page, gw_image *image) {
    gw_metadata *metadata = image->metadata;
    gw_tiff_detail *detail = metadata->detail;
    detail->photometric = page->photometric;
    detail->samples = page->samples;
    if (page->photometric == PHOTOMETRIC_MINISWHITE)
        gw_list_add(&metadata->held, "that 0 is shown white");
    else if (page->photometric == PHOTOMETRIC_SEPARATED)
        gw_list_add(&metadata->held, "that the samples are inks (CMYK)");
    else if (page->photometric > PHOTOMETRIC_SEPARATED)
        gw_list_add(&metadata->lost, "the colour model (photometric %u)", page->photometric);
    uint16_t code, extra_count = 0, *extras;
    if (TIFFGetField(tiff, TIFFTAG_ORIENTATION, &code))
        metadata->orientation = code;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    for (int i = extra_count - 1; i >= 0 && extra_count < page->samples; i--) {
        if (extras[i] == EXTRASAMPLE_UNSPECIFIED)
            continue;
        metadata->alpha =
            extras[i] == EXTRASAMPLE_ASSOCALPHA ? GW_ALPHA_ASSOCIATED : GW_ALPHA_STRAIGHT;
        metadata->alpha_sample = page->samples - extra_count + i;
    }
    uint32_t bytes;
    void *profile;
    if (!TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &bytes, &profile))
        return GW_OK;
    if (page->photometric <= PHOTOMETRIC_PALETTE)
        return gw_metadata_keep_profile(image, profile, bytes);
    gw_list_add(&metadata->lost, "the colour profile");
    return GW_OK;
}

static void list_held(gw_metadata *metadata) {
    const gw_tiff_detail *detail = metadata->detail;
    const double *origin = detail->origin;
    if (detail->interval > 0)
        gw_list_add(&metadata->held, GW_TIFF_INTERVAL);
    if (detail->channels[0][0])
        gw_list_add(&metadata->held, GW_TIFF_CHANNELS);
    if (origin[GW_SIZE_X] != 0 || origin[GW_SIZE_Y] != 0 || origin[GW_SIZE_Z] != 0)
        gw_list_add(&metadata->held, GW_TIFF_ORIGIN);
    if (detail->calibration[0])
        gw_list_add(&metadata->held, GW_TIFF_CALIBRATION);
}

/* The series' first page is current. */
static gw_status declare(gw_reader *reader, bool ome) {
    tiff_state *state = reader->state;
    gw_metadata *metadata = reader->image.metadata;
    const char *description = gw_tiff_description(&state->files);
    gw_tiff_stack *stack = &state->series.stack;
    gw_dtype dtype;
    gw_tiff_page plane = *state->series.first.page;
    GW_TRY(gw_tiff_page_dtype(&plane, &dtype));
    /* In a microscope's files a palette only tints the display; the index is the measurement. */
    state->colours = plane.photometric == PHOTOMETRIC_PALETTE && plane.samples == 1 && !ome &&
                     strncmp(description, "ImageJ=", 7) != 0;
    if (state->colours) {
        plane.samples = 3;
        dtype = GW_UINT8;
    }
    ((gw_tiff_detail *)metadata->detail)->dtype = dtype;
    keep_resolution(state->files.tiff, metadata);
    if (stack->ndim == 0)
        *stack = gw_tiff_interpret(reader, description, &plane, &state->series);
    list_held(metadata);
    GW_TRY(gw_tiff_read_tags(reader, &state->files, state->colours, stack));
    GW_TRY(gw_reader_declare(reader, dtype, stack->ndim, stack->shape, stack->axes));
    if (stack->planes > state->series.count)
        GW_TRY(find_unlisted_planes(reader, stack->planes));
    return keep_display(state->files.tiff, state->series.first.page, &reader->image);
}

static gw_status tiff_header(gw_reader *reader) {
    tiff_state *state = reader->state;
    gw_tiff_files *files = &state->files;
    gw_metadata *metadata = reader->image.metadata;
    GW_TRY(gw_io_allocate(1, sizeof(gw_tiff_detail), &metadata->detail));
    GW_TRY(gw_tiff_files_add(files, reader->path, &(int64_t){0}));
    GW_TRY(gw_tiff_files_go(files, (gw_tiff_plane){0, files->list->pages}));
    const char *description = gw_tiff_description(files);
    const bool ome = strncmp(description, "ImageJ=", 7) != 0 && description[0] != '{' &&
                     (strstr(description, "<OME") || strstr(description, ":OME"));
    if (ome)
        GW_TRY(gw_tiff_follow_ome(reader, files, &state->series));
    if (!state->series.planes)
        GW_TRY(gw_tiff_choose_pages(files, &state->series));
    int64_t sparse = 0;
    GW_TRY(require_planes(state, &sparse));
    if (!reader->options.part || reader->parts.count == 0)
        GW_TRY(gw_tiff_note_other_pages(reader, files->list, &state->series));
    GW_TRY(gw_tiff_files_go(files, state->series.first));
    GW_TRY(declare(reader, ome));
    if (sparse > 0)
        gw_notes_add(&reader->notes,
                     "%lld of its tiles or strips are not stored, and are read as %g",
                     (long long)sparse, gw_tiff_no_data(metadata->detail));
    return GW_OK;
}

/* The image in the form that its header gives, before any crop. */
static gw_view whole_form(const gw_reader *reader) {
    const gw_view *view = &reader->image.view;
    return gw_view_dense(NULL, view->dtype, view->ndim, reader->image.metadata->box.whole);
}

static gw_status tiff_locate(gw_reader *reader, const gw_block **block) {
    tiff_state *state = reader->state;
    const gw_view whole = whole_form(reader), *view = &whole;
    const int64_t height = state->series.first.page->height;
    const int64_t page_bytes =
        gw_view_count(view) / state->series.count * (int64_t)gw_dtype_size(view->dtype);
    *block = NULL;
    for (int64_t index = 0; index < state->series.count && !state->unlisted; index++) {
        if (!state->series.planes[index].page)
            return GW_OK;
        GW_TRY(gw_tiff_files_go(&state->files, state->series.planes[index]));
        if (index == 0)
            state->block = block_from_page(state, view->dtype);
        uint32_t rows;
        TIFFGetFieldDefaulted(state->files.tiff, TIFFTAG_ROWSPERSTRIP, &rows);
        bool follows = is_plain(state, view->dtype);
        for (int64_t row = 0, strip = 0; follows && row < height; row += rows)
            follows = (int64_t)TIFFGetStrileOffset(state->files.tiff, strip++) ==
                      state->block.offset + index * page_bytes + row * (page_bytes / height);
        if (!follows)
            return GW_OK;
    }
    *block = &state->block;
    return gw_block_require(&reader->source, *block, view);
}

/* The part of the image's box that lies in each page, as YXS. Returns the axes across pages. A
 * description may leave out a page's one row, or give its one sample an axis. */
static int split_box(const gw_reader *reader, gw_box *in_page, gw_view *plane) {
    const tiff_state *state = reader->state;
    const gw_tiff_page *page = state->series.first.page;
    const gw_box *box = &reader->image.metadata->box;
    int axis = reader->image.view.ndim;
    int64_t shape[] = {1, 1, 1};
    *in_page = (gw_box){.whole = {page->height, page->width, state->colours ? 3 : page->samples}};
    const bool has_samples = in_page->whole[2] > 1 || box->whole[axis - 1] != page->width ||
                             (axis > 1 && box->whole[axis - 2] != page->height);
    for (int i = has_samples ? 2 : 1; i >= 0 && axis > 0; i--) {
        in_page->start[i] = box->start[--axis];
        shape[i] = reader->image.view.shape[axis];
    }
    *plane = gw_view_dense(reader->image.view.data, reader->image.view.dtype, 3, shape);
    return axis;
}

static gw_status read_plane(tiff_state *state, gw_tiff_plane plane, const void *blank,
                            const gw_box *box, const gw_view *to) {
    gw_tiff_files *files = &state->files;
    GW_TRY(gw_tiff_files_go(files, plane));
    const gw_tiff_page page = gw_tiff_page_form(files->tiff);
    return gw_tiff_files_blame(files,
                               gw_tiff_pages_are_alike(&page, plane.page)
                                   ? gw_tiff_page_read(files->tiff, state->colours, blank, box, to)
                                   : GW_BAD_FILE("changed while it was being read"));
}

static gw_status tiff_pixels(gw_reader *reader) {
    tiff_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    const gw_metadata *metadata = reader->image.metadata;
    const gw_block *block = NULL;
    if (state->unlisted || reader->cropped) /* libtiff would read whole strips */
        GW_TRY(tiff_locate(reader, &block));
    if (block)
        return gw_block_read(reader, block);
    const double no_data = gw_tiff_no_data(metadata->detail);
    uint64_t blank = 0;
    const gw_view from = gw_view_dense(&no_data, GW_FLOAT64, 1, (int64_t[]){1});
    const gw_view to = gw_view_dense(&blank, view->dtype, 1, from.shape);
    GW_TRY(gw_io_copy(&from, &to));
    gw_box in_page;
    gw_view part;
    const int leading = split_box(reader, &in_page, &part);
    const int64_t cells = gw_view_count(&part), bytes = cells * (int64_t)gw_dtype_size(part.dtype);
    for (int64_t i = 0; i < gw_view_count(view) / cells; i++) {
        const gw_tiff_plane plane =
            state->series.planes[gw_box_index(&metadata->box, view->shape, leading, i)];
        part.data = (char *)view->data + i * bytes;
        if (plane.page)
            GW_TRY(read_plane(state, plane, &blank, &in_page, &part));
        else
            memset(part.data, 0, bytes);
        gw_mapping_evict(&metadata->mapping);
    }
    return GW_OK;
}

static void tiff_close(gw_reader *reader) {
    tiff_state *state = reader->state;
    gw_tiff_files_close(&state->files);
    free(state->series.planes);
}

const gw_codec gw_tiff_codec = {.state_bytes = sizeof(tiff_state),
                                .for_show = true,
                                .crops = true,
                                .header = tiff_header,
                                .pixels = tiff_pixels,
                                .locate = tiff_locate,
                                .close = tiff_close,
                                .check = gw_tiff_check,
                                .write = gw_tiff_write,
                                .warp = gw_tiff_warp,
                                .spacing = gw_tiff_spacing};
