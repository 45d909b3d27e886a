/* Reading TIFF through libtiff: which pages make up the image, and what they say of it. */
#include "io/tiff/tiff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    METAMORPH_PLANES_TAG = 33629 /* one entry for each plane, starting with its Z distance */
};

typedef struct tiff_state {
    TIFF *tiff;
    gw_tiff_page form;
    uint64_t *pages; /* the offsets of the directories that make up the image */
    int64_t count, capacity;
    bool colours;  /* a palette is applied */
    bool unlisted; /* the planes follow the only page, as `block` */
    gw_block block;
} tiff_state;

static void keep_message(const char *module, const char *format, va_list arguments) {
    char text[256];
    (void)module;
    (void)vsnprintf(text, sizeof text, format, arguments);
    gw_error_set(GW_ERROR_FILE, "%s", text + strspn(text, ": "));
}

/* Mode "m" reads without mapping, which would count against an address-space cap. */
#if TIFFLIB_VERSION >= 20221213
static int on_report(TIFF *tiff, void *is_error, const char *module, const char *format,
                     va_list arguments) {
    (void)tiff;
    if (is_error)
        keep_message(module, format, arguments);
    return 1;
}

static TIFF *open_tiff(int file) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_report, "error");
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_report, NULL);
    TIFF *tiff = TIFFFdOpenExt(file, "", "rm", options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else /* before 4.5, libtiff has only handlers for the whole process */
static TIFF *open_tiff(int file) {
    TIFFSetErrorHandler(keep_message);
    TIFFSetWarningHandler(NULL);
    return TIFFFdOpen(file, "", "rm");
}
#endif

gw_status gw_tiff_failure(void) {
    return GW_BAD_FILE("is cut off, damaged or beyond libtiff: %s", gw_last_error());
}

/* libtiff takes a directory that ends before its link to be the last, which would lose pages. */
static gw_status require_whole_directory(TIFF *tiff, gw_source *source) {
    const bool big = TIFFIsBigTIFF(tiff);
    const int count_bytes = big ? 8 : 2, entry_bytes = big ? 20 : 12, link_bytes = big ? 8 : 4;
    const int64_t offset = (int64_t)TIFFCurrentDirOffset(tiff);
    uint8_t count[8];
    GW_TRY(gw_source_read(source, offset, count, count_bytes));
    return gw_source_require(source, offset + count_bytes + link_bytes,
                             (int64_t)gw_unsigned_at(count, count_bytes, TIFFIsBigEndian(tiff)),
                             entry_bytes);
}

static bool is_thumbnail_of(const gw_tiff_page *small, const gw_tiff_page *large) {
    return small->width <= large->width - large->width / 2 &&
           small->height <= large->height - large->height / 2 &&
           (small->width < large->width || small->height < large->height);
}

static bool is_alike(const gw_tiff_page *a, const gw_tiff_page *b) {
    return a->width == b->width && a->height == b->height && a->samples == b->samples &&
           a->bits == b->bits && a->sample_format == b->sample_format &&
           (a->photometric == PHOTOMETRIC_PALETTE) == (b->photometric == PHOTOMETRIC_PALETTE);
}

static gw_status consider_page(tiff_state *state, gw_source *source, long long number) {
    uint32_t kind = 0;
    TIFFGetField(state->tiff, TIFFTAG_SUBFILETYPE, &kind);
    const gw_tiff_page page = gw_tiff_page_form(state->tiff);
    const gw_tiff_page *first = &state->form;
    if (state->count == 0 || (state->count == 1 && is_thumbnail_of(first, &page))) {
        state->form = page;
        state->count = 0;
    } else if (kind & FILETYPE_MASK || is_thumbnail_of(&page, first) ||
               (kind & FILETYPE_REDUCEDIMAGE && !is_alike(&page, first))) {
        return GW_OK;
    } else if (!is_alike(&page, first)) {
        return GW_BAD_FILE("its pages are not one stack: page %lld is %u x %u x %u of %u bits, and "
                           "the first is %u x %u x %u of %u bits",
                           number, page.height, page.width, page.samples, page.bits, first->height,
                           first->width, first->samples, first->bits);
    }
    GW_TRY(gw_tiff_page_require(state->tiff, source));
    GW_TRY(gw_io_grow(state->count, sizeof *state->pages, &state->pages, &state->capacity));
    state->pages[state->count++] = TIFFCurrentDirOffset(state->tiff);
    return GW_OK;
}

static gw_status list_pages(tiff_state *state, gw_source *source) {
    for (long long number = 1;; number++) {
        GW_TRY(require_whole_directory(state->tiff, source));
        GW_TRY(consider_page(state, source, number));
        if (TIFFLastDirectory(state->tiff))
            return GW_OK;
        gw_error_set(GW_ERROR_FILE, "the list of pages runs in a circle");
        if (!TIFFReadDirectory(state->tiff))
            return gw_tiff_failure();
    }
}

static gw_status go_to_page(const tiff_state *state, int64_t index) {
    const uint64_t offset = state->pages[index];
    if (TIFFCurrentDirOffset(state->tiff) == offset)
        return GW_OK;
    return TIFFSetSubDirectory(state->tiff, offset) ? GW_OK : gw_tiff_failure();
}

/* libtiff has no fixed form for this private tag, so its entry is read from the file, which
 * MetaMorph always writes as classic little-endian TIFF. */
static gw_status find_metamorph_planes(gw_reader *reader, gw_tiff_stack *stack) {
    const tiff_state *state = reader->state;
    if (state->count > 1 || memcmp(reader->head, "II*", 3) != 0)
        return GW_OK;
    int64_t at = (int64_t)state->pages[0];
    uint8_t entry[12], distance[4];
    GW_TRY(gw_source_read(&reader->source, at, entry, 2));
    at += 2;
    for (uint64_t left = gw_unsigned_at(entry, 2, false); left > 0; left--, at += sizeof entry) {
        GW_TRY(gw_source_read(&reader->source, at, entry, sizeof entry));
        const int64_t planes = (int64_t)gw_unsigned_at(entry + 4, 4, false);
        if (gw_unsigned_at(entry, 2, false) != METAMORPH_PLANES_TAG || planes < 2)
            continue;
        GW_TRY(gw_source_read(&reader->source, (int64_t)gw_unsigned_at(entry + 8, 4, false),
                              distance, sizeof distance));
        *stack = gw_tiff_flat_stack(&state->form, planes,
                                    gw_unsigned_at(distance, 4, false) ? 'Z' : 'T');
    }
    return GW_OK;
}

/* Whether the current page holds the values as an array does. */
static bool is_plain(const tiff_state *state, gw_dtype dtype) {
    const gw_tiff_page page = gw_tiff_page_form(state->tiff);
    uint16_t order;
    TIFFGetFieldDefaulted(state->tiff, TIFFTAG_FILLORDER, &order);
    return page.compression == COMPRESSION_NONE && !page.planar && !state->colours &&
           page.photometric != PHOTOMETRIC_YCBCR && order == FILLORDER_MSB2LSB &&
           !TIFFIsTiled(state->tiff) && page.bits == 8 * gw_dtype_size(dtype);
}

static gw_block block_from_page(const tiff_state *state, gw_dtype dtype) {
    return (gw_block){.offset = (int64_t)TIFFGetStrileOffset(state->tiff, 0),
                      .dtype = dtype,
                      .swapped = TIFFIsByteSwapped(state->tiff)};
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

static void keep_tags(const tiff_state *state, gw_metadata *metadata) {
    static const uint32_t RESOLUTIONS[] = {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION};
    for (int axis = GW_SIZE_X; axis <= GW_SIZE_Y; axis++) {
        float resolution;
        if (TIFFGetField(state->tiff, RESOLUTIONS[axis], &resolution) && isnormal(resolution))
            metadata->pixel_size[axis] = 1 / fabs((double)resolution);
    }
    uint16_t code, extra_count, *extras;
    TIFFGetFieldDefaulted(state->tiff, TIFFTAG_RESOLUTIONUNIT, &code);
    metadata->resolution_unit = code;
    if (TIFFGetField(state->tiff, TIFFTAG_ORIENTATION, &code))
        metadata->orientation = code;
    gw_tiff_detail *detail = metadata->detail;
    detail->photometric = state->form.photometric;
    detail->samples = state->form.samples;
    detail->has_alpha = TIFFGetField(state->tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) &&
                        extra_count > 0 && extras[0] != EXTRASAMPLE_UNSPECIFIED;
    if (detail->has_alpha) {
        metadata->alpha =
            extras[0] == EXTRASAMPLE_ASSOCALPHA ? GW_ALPHA_ASSOCIATED : GW_ALPHA_STRAIGHT;
        metadata->alpha_sample = state->form.samples - extra_count;
    }
}

static gw_status declare(gw_reader *reader) {
    tiff_state *state = reader->state;
    gw_metadata *metadata = reader->image.metadata;
    GW_TRY(gw_io_allocate(1, sizeof(gw_tiff_detail), &metadata->detail));
    keep_tags(state, metadata);
    const char *description = "";
    TIFFGetField(state->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);

    gw_dtype dtype;
    gw_tiff_page plane = state->form;
    GW_TRY(gw_tiff_page_dtype(&plane, &dtype));
    /* In a microscope's files a palette only tints the display; the index is the measurement. */
    state->colours = plane.photometric == PHOTOMETRIC_PALETTE && plane.samples == 1 &&
                     strncmp(description, "ImageJ=", 7) != 0 && !strstr(description, "<OME");
    if (state->colours) {
        plane.samples = 3;
        dtype = GW_UINT8;
    }
    gw_tiff_stack stack;
    GW_TRY(gw_tiff_interpret(description, &plane, state->pages, state->count, &stack, metadata));
    GW_TRY(find_metamorph_planes(reader, &stack));
    GW_TRY(gw_reader_declare(reader, dtype, stack.ndim, stack.shape, stack.axes));
    if (stack.planes > state->count)
        GW_TRY(find_unlisted_planes(reader, stack.planes));

    uint32_t bytes;
    void *profile;
    if (plane.photometric <= PHOTOMETRIC_PALETTE &&
        TIFFGetField(state->tiff, TIFFTAG_ICCPROFILE, &bytes, &profile))
        return gw_metadata_keep_profile(&reader->image, profile, bytes);
    return GW_OK;
}

static gw_status tiff_header(gw_reader *reader) {
    tiff_state *state = reader->state;
    const int file = dup(fileno(reader->source.stream));
    gw_error_set(GW_ERROR_FILE, "it has no page");
    state->tiff = open_tiff(file);
    if (!state->tiff) {
        close(file);
        return gw_tiff_failure();
    }
    GW_TRY(list_pages(state, &reader->source));
    GW_TRY(go_to_page(state, 0));
    return declare(reader);
}

static gw_status tiff_pixels(gw_reader *reader) {
    const tiff_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    if (state->unlisted)
        return gw_block_read(&reader->source, &state->block, view);
    const int64_t page_bytes =
        gw_view_count(view) / state->count * (int64_t)gw_dtype_size(view->dtype);
    for (int64_t index = 0; index < state->count; index++) {
        GW_TRY(go_to_page(state, index));
        const gw_tiff_page page = gw_tiff_page_form(state->tiff);
        if (!is_alike(&page, &state->form))
            return GW_BAD_FILE("changed while it was being read");
        GW_TRY(gw_tiff_page_read(state->tiff, state->colours,
                                 (uint8_t *)view->data + index * page_bytes));
        gw_mapping_evict(&reader->image.metadata->mapping);
    }
    return GW_OK;
}

static gw_status tiff_locate(gw_reader *reader, const gw_block **block) {
    tiff_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    const int64_t page_bytes =
        gw_view_count(view) / state->count * (int64_t)gw_dtype_size(view->dtype);
    *block = NULL;
    for (int64_t index = 0; index < state->count && !state->unlisted; index++) {
        GW_TRY(go_to_page(state, index));
        if (index == 0)
            state->block = block_from_page(state, view->dtype);
        const int64_t row_bytes = page_bytes / state->form.height;
        uint32_t rows;
        TIFFGetFieldDefaulted(state->tiff, TIFFTAG_ROWSPERSTRIP, &rows);
        bool follows = is_plain(state, view->dtype);
        for (int64_t row = 0, strip = 0; follows && row < state->form.height; row += rows)
            follows = (int64_t)TIFFGetStrileOffset(state->tiff, strip++) ==
                      state->block.offset + index * page_bytes + row * row_bytes;
        if (!follows)
            return GW_OK;
    }
    *block = &state->block;
    return gw_block_require(&reader->source, *block, view);
}

static void tiff_close(gw_reader *reader) {
    tiff_state *state = reader->state;
    if (state->tiff)
        TIFFClose(state->tiff);
    free(state->pages);
}

const gw_codec gw_tiff_codec = {.state_bytes = sizeof(tiff_state),
                                .for_show = true,
                                .header = tiff_header,
                                .pixels = tiff_pixels,
                                .locate = tiff_locate,
                                .close = tiff_close,
                                .check = gw_tiff_check,
                                .write = gw_tiff_write};
