/* Decoding one TIFF page: strips or tiles, planar or interleaved, of any bit depth. */
#include "io/tiff/tiff.h"

#include "io/feed.h"

#include <stdlib.h>
#include <string.h>

/* The strips or tiles of a page. */
typedef struct block_grid {
    gw_tiff_page page;
    int64_t width, height; /* of one block */
    int64_t across, down;
    int64_t samples; /* of one block's pixels */
    int64_t row_bytes;
} block_grid;

typedef struct decoder {
    block_grid grid;
    int size; /* bytes of one decoded sample */
    const uint16_t *palette[3];
    int palette_shift;
    const void *blank;
    int64_t top, left, height, width; /* of the pixels decoded: whole blocks, within the page */
} decoder;

gw_tiff_page gw_tiff_page_form(TIFF *tiff) {
    gw_tiff_page page = {.offset = TIFFCurrentDirOffset(tiff),
                         .photometric = PHOTOMETRIC_MINISBLACK,
                         .tiled = TIFFIsTiled(tiff)};
    uint16_t planar;
    TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &page.kind);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &page.width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &page.height);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &page.photometric);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &page.samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &page.bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &page.sample_format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &page.compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &planar);
    page.planar = planar == PLANARCONFIG_SEPARATE && page.samples > 1;
    if (page.photometric == PHOTOMETRIC_YCBCR && page.compression == COMPRESSION_JPEG &&
        !page.planar && TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB))
        page.photometric = PHOTOMETRIC_RGB;
    return page;
}

bool gw_tiff_pages_are_alike(const gw_tiff_page *a, const gw_tiff_page *b) {
    return a->width == b->width && a->height == b->height && a->samples == b->samples &&
           a->bits == b->bits && a->sample_format == b->sample_format &&
           (a->photometric == PHOTOMETRIC_PALETTE) == (b->photometric == PHOTOMETRIC_PALETTE);
}

gw_status gw_tiff_page_dtype(const gw_tiff_page *page, gw_dtype *dtype) {
    static const gw_dtype UNSIGNED[] = {GW_UINT8, GW_UINT16, GW_UINT32, GW_UINT64};
    static const gw_dtype SIGNED[] = {GW_INT8, GW_INT16, GW_INT32, GW_INT64};
    static const gw_dtype FLOATS[] = {GW_DTYPE_DEFAULT, GW_FLOAT16, GW_FLOAT32, GW_FLOAT64};
    const int bits = page->bits, rank = (bits > 8) + (bits > 16) + (bits > 32);
    const bool floating = page->sample_format == SAMPLEFORMAT_IEEEFP;
    if (page->sample_format >= SAMPLEFORMAT_COMPLEXINT)
        return GW_BAD_FILE(
            "holds complex values, which are read only from NPY, NIfTI, HDF5, MRC and raw files");
    *dtype = (floating                                  ? FLOATS
              : page->sample_format == SAMPLEFORMAT_INT ? SIGNED
                                                        : UNSIGNED)[rank];
    if (*dtype == GW_DTYPE_DEFAULT || bits == 0 || ((floating || bits > 32) && bits != 8 << rank))
        return GW_BAD_FILE("holds %d-bit %s, which are not read", bits,
                           floating ? "floats" : "integers");
    return GW_OK;
}

static gw_status find_grid(TIFF *tiff, block_grid *grid) {
    const gw_tiff_page page = gw_tiff_page_form(tiff);
    uint32_t width = page.width, height = 0;
    if (page.tiled) {
        TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &width);
        TIFFGetField(tiff, TIFFTAG_TILELENGTH, &height);
    } else {
        TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &height);
        height = gw_min(height, page.height);
    }
    if (width == 0 || height == 0 || page.width == 0 || page.height == 0)
        return GW_BAD_FILE("is damaged: a page, strip or tile has no pixels");
    uint32_t depth = 1;
    if (TIFFGetField(tiff, TIFFTAG_IMAGEDEPTH, &depth) && depth != 1)
        return GW_BAD_FILE("keeps a volume in one page, which is not read; save it as pages");
    if (!TIFFIsCODECConfigured(page.compression))
        return GW_BAD_FILE("uses TIFF compression %u, which this libtiff lacks", page.compression);
    uint16_t across = 1, down = 1;
    if (page.photometric == PHOTOMETRIC_YCBCR)
        TIFFGetFieldDefaulted(tiff, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    if (across != 1 || down != 1 || page.photometric == PHOTOMETRIC_LOGL ||
        page.photometric == PHOTOMETRIC_LOGLUV)
        return GW_BAD_FILE("holds subsampled or logarithmic colour, which is not read");
    *grid = (block_grid){.page = page,
                         .width = width,
                         .height = height,
                         .across = ((int64_t)page.width + width - 1) / width,
                         .down = ((int64_t)page.height + height - 1) / height,
                         .samples = page.planar ? 1 : page.samples};
    grid->row_bytes = (grid->width * grid->samples * gw_min(page.bits, 64) + 7) / 8;
    return GW_OK;
}

/* libtiff has checked that this fits 32 bits. */
static int64_t block_count(const block_grid *grid) {
    return grid->across * grid->down * (grid->page.planar ? grid->page.samples : 1);
}

/* The rows of a block that lie inside the page. */
static int64_t block_rows(const block_grid *grid, int64_t block) {
    const int64_t top = block / grid->across % grid->down * grid->height;
    return gw_min(grid->height, grid->page.height - top);
}

/* The most that one stored byte can decode to. */
static double most_ratio(uint16_t compression) {
    switch (compression) {
    case COMPRESSION_NONE: return 1;
    case COMPRESSION_PACKBITS: return 64;
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE: return GW_DEFLATE_MOST_RATIO;
    case COMPRESSION_LZW: return 4096;
    default: return 1 << 24; /* others store a flat block in a few dozen bytes */
    }
}

/* GDAL and slide scanners leave out a block that holds nothing, and give it no bytes. libtiff
 * also answers 0 for one that a cut-off list does not reach. */
static bool is_sparse(TIFF *tiff, int64_t block) {
    int failed = 0;
    return TIFFGetStrileByteCountWithErr(tiff, block, &failed) == 0 && !failed;
}

gw_status gw_tiff_page_require(TIFF *tiff, const gw_source *source, int64_t *sparse) {
    block_grid grid;
    GW_TRY(find_grid(tiff, &grid));
    for (int64_t block = 0; block < block_count(&grid); block++) {
        if (is_sparse(tiff, block)) {
            ++*sparse;
            continue;
        }
        const int64_t stored = (int64_t)TIFFGetStrileByteCount(tiff, block);
        GW_TRY(gw_source_require(source, (int64_t)TIFFGetStrileOffset(tiff, block), stored, 1));
        const int64_t rows = grid.page.tiled ? grid.height : block_rows(&grid, block);
        const double decoded = (double)rows * (double)grid.row_bytes;
        if (decoded > (double)stored * most_ratio(grid.page.compression))
            return GW_BAD_FILE("is cut off or damaged: a %s of %lld bytes should give %.0f",
                               grid.page.tiled ? "tile" : "strip", (long long)stored, decoded);
    }
    return GW_OK;
}

static uint64_t sample_at(const gw_tiff_page *page, const uint8_t *row, int64_t index) {
    const int bits = page->bits;
    const uint8_t *first = row + index * bits / 8;
    uint64_t value;
    if (bits % 8 == 0) { /* libtiff has put whole bytes in this machine's order */
        value = gw_unsigned_at(first, bits / 8, GW_HOST_BIG_ENDIAN);
    } else {
        const int end = (int)(index * bits % 8) + bits, bytes = (end + 7) / 8;
        value = gw_unsigned_at(first, bytes, true) >> (8 * bytes - end) & ((1ULL << bits) - 1);
    }
    const uint64_t sign = page->sample_format == SAMPLEFORMAT_INT ? 1ULL << (bits - 1) : 0;
    return (value ^ sign) - sign;
}

/* Puts `count` samples of a block's row at `to`, `step` samples apart. */
static void place_row(const decoder *how, const uint8_t *row, int64_t count, uint8_t *to,
                      int64_t step) {
    const gw_tiff_page *page = &how->grid.page;
    if (how->palette[0]) {
        for (int64_t i = 0; i < count; i++) {
            const uint64_t index = sample_at(page, row, i) & ((1U << page->bits) - 1);
            for (int colour = 0; colour < 3; colour++)
                *to++ = (uint8_t)(how->palette[colour][index] >> how->palette_shift);
        }
    } else if (page->bits != 8 * how->size) {
        for (int64_t i = 0; i < count; i++)
            gw_integer_put(to + i * step * how->size, how->size, GW_HOST_BIG_ENDIAN,
                           sample_at(page, row, i));
    } else if (step == 1) {
        memcpy(to, row, count * how->size);
    } else {
        for (int byte = 0; byte < how->size; byte++)
            for (int64_t i = 0; i < count; i++)
                to[i * step * how->size + byte] = row[i * how->size + byte];
    }
}

static gw_status find_palette(TIFF *tiff, decoder *how) {
    const uint16_t **palette = how->palette;
    if (how->grid.page.bits > 16 ||
        !TIFFGetField(tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2]))
        return GW_BAD_FILE("is damaged: a palette page has no palette");
    /* Entries should span 16 bits, but some programs store 8. */
    for (int index = 0; index < 1 << how->grid.page.bits; index++)
        if ((palette[0][index] | palette[1][index] | palette[2][index]) > UINT8_MAX)
            how->palette_shift = 8;
    return GW_OK;
}

/* Puts the blank value in `count` samples of the result, `step` samples apart. */
static void blank_row(const decoder *how, int64_t count, uint8_t *to, int64_t step) {
    if (how->palette[0])
        memset(to, 0, 3 * count);
    for (int64_t i = 0; !how->palette[0] && i < count; i++)
        memcpy(to + i * step * how->size, how->blank, how->size);
}

/* With no `buffer`, blocks are rows of the result, and are decoded straight into it. */
static gw_status read_blocks(TIFF *tiff, const decoder *how, uint8_t *buffer, uint8_t *data) {
    const block_grid *grid = &how->grid;
    const gw_tiff_page *page = &grid->page;
    const int64_t pixel_bytes = how->palette[0] ? 3 : page->samples * how->size;
    for (int64_t block = 0; block < block_count(grid); block++) {
        const int64_t left = block % grid->across * grid->width;
        const int64_t top = block / grid->across % grid->down * grid->height;
        const int64_t sample = block / (grid->across * grid->down), rows = block_rows(grid, block);
        if (top < how->top || top >= how->top + how->height || left < how->left ||
            left >= how->left + how->width)
            continue;
        uint8_t *corner = data + ((top - how->top) * how->width + left - how->left) * pixel_bytes +
                          sample * how->size;
        const int64_t bytes = (page->tiled ? grid->height : rows) * grid->row_bytes;
        const bool sparse = is_sparse(tiff, block);
        gw_error_set(GW_ERROR_FILE, "a strip or tile is too short");
        if (!sparse && (page->tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
                           tiff, block, buffer ? buffer : corner, bytes) != bytes)
            return gw_tiff_failure();
        const int64_t count = gw_min(grid->width, page->width - left) * grid->samples;
        const int64_t step = page->planar ? page->samples : 1;
        for (int64_t y = 0; (buffer || sparse) && y < rows; y++) {
            uint8_t *to = corner + y * how->width * pixel_bytes;
            if (sparse)
                blank_row(how, count, to, step);
            else
                place_row(how, buffer + y * grid->row_bytes, count, to, step);
        }
    }
    return GW_OK;
}

/* Decodes the blocks that the box touches, and takes it from them. */
static gw_status read_box(TIFF *tiff, decoder *how, uint8_t *buffer, gw_box box,
                          const gw_view *to) {
    const block_grid *grid = &how->grid;
    how->top = box.start[0] / grid->height * grid->height;
    how->left = box.start[1] / grid->width * grid->width;
    how->height =
        gw_min(gw_round_up(box.start[0] + to->shape[0], grid->height), box.whole[0]) - how->top;
    how->width =
        gw_min(gw_round_up(box.start[1] + to->shape[1], grid->width), box.whole[1]) - how->left;
    const int64_t shape[] = {how->height, how->width, box.whole[2]};
    if (memcmp(shape, to->shape, sizeof shape) == 0)
        return read_blocks(tiff, how, buffer, to->data);
    gw_view blocks;
    GW_TRY(gw_view_allocate(to->device, to->dtype, 3, shape, &blocks));
    box.start[0] -= how->top;
    box.start[1] -= how->left;
    const gw_view part = gw_box_within(&box, &blocks, to->shape);
    gw_status status = read_blocks(tiff, how, buffer, blocks.data);
    if (status == GW_OK)
        status = gw_io_copy(&part, to);
    gw_view_free(&blocks);
    return status;
}

gw_status gw_tiff_page_read(TIFF *tiff, bool colours, const void *blank, const gw_box *box,
                            const gw_view *to) {
    decoder how = {.blank = blank};
    gw_dtype dtype;
    GW_TRY(find_grid(tiff, &how.grid));
    GW_TRY(gw_tiff_page_dtype(&how.grid.page, &dtype));
    how.size = (int)gw_dtype_size(dtype);
    if (colours)
        GW_TRY(find_palette(tiff, &how));
    uint8_t *buffer = NULL;
    if (colours || how.grid.page.tiled || how.grid.page.planar ||
        how.grid.page.bits != 8 * how.size)
        GW_TRY(gw_io_allocate(how.grid.height, how.grid.row_bytes, &buffer));
    const gw_status status = read_box(tiff, &how, buffer, *box, to);
    free(buffer);
    return status;
}
