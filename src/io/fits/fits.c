/* Reading FITS through cfitsio: the first HDU that holds an image, tile-compressed or not.
 *
 * cfitsio is handed the file's bytes and never its name, which it would read as a URL or a filter.
 * It is loaded only when a FITS file is read: with the network libraries that it drags in, loading
 * it takes three times as long as all the rest of a small command. */
#include "io/fits/fits.h"
#include "platform/libraries.h"
#include "platform/pages.h"

#include <errno.h>
#include <fitsio.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define QUOTED(text) #text
#ifdef _WIN32
#define LIBRARY(version) "libcfitsio.dll"
#else
#define LIBRARY(version) "libcfitsio.so." QUOTED(version)
#endif

/* cfitsio exports only these short forms of its names. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(open_memory, ffomem) X(close, ffclos) X(move_to_hdu, ffmahd) X(image_form, ffgiprll)         \
    X(hdu_offsets, ffghadll) X(read_image, ffgpv) X(read_box, ffgsv) X(error_text, ffgerr)         \
    X(set_scale, ffpscl)
/* clang-format on */
#define DECLARE_CALL(name, symbol)                                                                 \
    __typeof__(symbol) *name; /* NOLINT(bugprone-macro-parentheses) */
#define LOAD_CALL(name, symbol)                                                                    \
    loaded =                                                                                       \
        loaded && (state->name = (__typeof__(symbol) *)gw_library_find(state->library, #symbol));

typedef struct fits_state {
    void *library;
    CALLS(DECLARE_CALL)
    void *bytes; /* the whole file, mapped or inflated, then zeros to the end of a block */
    size_t padded_size;
    int64_t size;
    fitsfile *file;
    bool has_blanks; /* integers that stand for NaN */
} fits_state;

static gw_status load_library(fits_state *state) {
    state->library = gw_library_open(LIBRARY(CFITSIO_SONAME));
    bool loaded = state->library != NULL;
    CALLS(LOAD_CALL)
    return loaded ? GW_OK : GW_BAD_FILE("reading FITS needs cfitsio: %s", gw_library_failure());
}

static gw_status failure(const fits_state *state, int status) {
    char text[FLEN_STATUS];
    state->error_text(status, text);
    if (status == MEMORY_ALLOCATION)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    return GW_BAD_FILE("is cut off, damaged or beyond cfitsio: %s", text);
}

/* Some programs leave out the last block's padding, which cfitsio reads. */
static size_t whole_blocks(int64_t bytes) {
    return gw_round_up(bytes, GW_FITS_BLOCK_BYTES);
}

static gw_status inflate_file(gw_source *source, fits_state *state) {
    int64_t blocks = 0;
    while (state->size == blocks * GW_FITS_BLOCK_BYTES) {
        GW_TRY(gw_io_grow(blocks, GW_FITS_BLOCK_BYTES, &state->bytes, &blocks));
        int64_t got;
        GW_TRY(gw_source_read_some(source, state->size, (char *)state->bytes + state->size,
                                   blocks * GW_FITS_BLOCK_BYTES - state->size, &got));
        state->size += got;
    }
    state->padded_size = whole_blocks(state->size);
    memset((char *)state->bytes + state->size, 0, state->padded_size - state->size);
    return GW_OK;
}

static gw_status map_file(const gw_source *source, fits_state *state) {
    state->size = source->size;
    state->padded_size = whole_blocks(state->size);
    state->bytes = gw_pages_map_padded(fileno(source->stream), state->size, state->padded_size);
    if (!state->bytes && errno == ENOMEM)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory: its %lld bytes cannot be mapped",
                       (long long)state->size);
    return state->bytes ? GW_OK : GW_BAD_FILE("cannot be read: %s", strerror(errno));
}

static gw_status refuse_tiles(const char *method, const char *content) {
    return GW_BAD_FILE("holds %s tiles%s, which cfitsio cannot unpack; save it without tile "
                       "compression, as with astropy",
                       method, content);
}

/* Rice's parameters are named, in any order; cfitsio goes by their place. */
static gw_status prepare_tiles(const gw_hdu *hdu, FITSfile *tiles) {
    const int method = tiles->compress_type;
    if (tiles->zbitpix < 0 && !tiles->cn_zscale && method != GZIP_1 && method != GZIP_2 &&
        method != NOCOMPRESS)
        return GW_BAD_FILE("holds floats in %s tiles without a scale (ZSCALE), and that method "
                           "takes only integers",
                           gw_hdu_text(hdu, "ZCMPTYPE").text);
    for (char digit = '1'; method == RICE_1 && digit <= '3'; digit++) {
        const gw_card_value name = gw_hdu_text(hdu, (char[]){'Z', 'N', 'A', 'M', 'E', digit, 0});
        const double value = gw_hdu_number(hdu, (char[]){'Z', 'V', 'A', 'L', digit, 0}, 0);
        if (digit == '1' && strcmp(name.text, "BLOCKSIZE") != 0)
            tiles->rice_blocksize = 32;
        if (strcmp(name.text, "BLOCKSIZE") == 0 && value >= 1 && value <= UINT16_MAX)
            tiles->rice_blocksize = (int)value;
        if (strcmp(name.text, "BYTEPIX") == 0 && (value == 1 || value == 2 || value == 4))
            tiles->rice_bytepix = (int)value;
    }
    return GW_OK;
}

static gw_status find_image(gw_reader *reader, gw_hdu *primary, gw_hdu *hdu) {
    const fits_state *state = reader->state;
    *primary = (gw_hdu){0};
    gw_hdu_next(state->bytes, state->size, primary);
    GW_TRY(gw_fits_choose_hdu(reader, state->bytes, state->size, hdu));
    /* cfitsio calls some of these damaged, and returns others as whatever was in memory. */
    if (hdu->tiled && gw_hdu_number(hdu, "ZBITPIX", 0) == 64)
        return refuse_tiles(gw_hdu_text(hdu, "ZCMPTYPE").text, " of 64-bit integers");
    int kind, status = 0;
    if (state->move_to_hdu(state->file, hdu->index + 1, &kind, &status) != 0)
        return failure(state, status);
    return state->file->Fptr->compressimg ? prepare_tiles(hdu, state->file->Fptr) : GW_OK;
}

static gw_dtype choose_dtype(fits_state *state, const gw_hdu *hdu, int bitpix) {
    /* Tile compression turns floats into integers when it has a scale for them. */
    const FITSfile *tiles = state->file->Fptr->compressimg ? state->file->Fptr : NULL;
    state->has_blanks = bitpix > 0 ? gw_hdu_find(hdu, "BLANK") || (tiles && tiles->cn_zblank)
                                   : tiles && tiles->cn_zscale;
    if (gw_hdu_number(hdu, "BSCALE", 1) != 1 || (bitpix > 0 && state->has_blanks))
        return GW_FLOAT64;
    const double zero = gw_hdu_number(hdu, "BZERO", 0);
    for (gw_dtype dtype = GW_UINT8; dtype < GW_FLOAT64; dtype++)
        if (GW_FITS_TYPES[dtype].bitpix == bitpix && GW_FITS_TYPES[dtype].zero == zero && bitpix)
            return dtype;
    return GW_FLOAT64;
}

static gw_status require_data(const gw_reader *reader, int bitpix) {
    const fits_state *state = reader->state;
    const gw_source whole = {.size = state->size};
    LONGLONG header, start, end;
    int status = 0;
    if (state->hdu_offsets(state->file, &header, &start, &end, &status) != 0)
        return failure(state, status);
    const FITSfile *tiles = state->file->Fptr;
    if (!tiles->compressimg)
        return gw_source_require(&whole, start, gw_view_count(&reader->image.view),
                                 abs(bitpix) / 8);
    GW_TRY(gw_source_require(&whole, start, tiles->heapstart, 1));
    return gw_source_require(&whole, start + tiles->heapstart, tiles->heapsize, 1);
}

/* cfitsio reads the pixels, so it must see the shape that we do. It can crash on an empty HDU. */
static gw_status declare_form(gw_reader *reader, const gw_hdu *hdu, int *bitpix) {
    fits_state *state = reader->state;
    int ndim, status = 0;
    LONGLONG sizes[GW_MAX_AXES] = {0}; /* fastest first */
    if (state->image_form(state->file, GW_MAX_AXES, bitpix, &ndim, sizes, &status) != 0)
        return failure(state, status);
    int64_t shape[GW_MAX_AXES];
    bool agreed = gw_hdu_shape(hdu, shape) == ndim;
    for (int axis = 0; agreed && axis < ndim; axis++)
        agreed = shape[axis] == sizes[ndim - 1 - axis];
    if (!agreed && ndim <= GW_MAX_AXES)
        return GW_BAD_FILE("is damaged: its NAXIS cards do not give one clear shape");
    GW_TRY(gw_reader_declare(reader, choose_dtype(state, hdu, *bitpix), ndim, shape, NULL));
    /* Of a repeated card cfitsio takes the last, where astropy and our type go by the first. */
    state->set_scale(state->file, gw_hdu_number(hdu, "BSCALE", 1), gw_hdu_number(hdu, "BZERO", 0),
                     &status);
    return status == 0 ? GW_OK : failure(state, status);
}

static gw_status declare(gw_reader *reader) {
    fits_state *state = reader->state;
    gw_hdu primary, hdu;
    int bitpix;
    GW_TRY(find_image(reader, &primary, &hdu));
    GW_TRY(declare_form(reader, &hdu, &bitpix));
    const int ndim = reader->image.view.ndim;
    if (!strchr(reader->image.axes, 'S'))
        memcpy(reader->image.axes, &"?????ZYX"[GW_MAX_AXES - ndim], ndim);
    GW_TRY(require_data(reader, bitpix));
    if (bitpix == 64 && reader->image.view.dtype == GW_FLOAT64)
        gw_notes_add(&reader->notes, "its 64-bit integers have a BLANK, BSCALE or BZERO, so they "
                                     "are read as float64, which rounds those beyond 2^53");
    if (!reader->options.part)
        gw_fits_note_other_hdus(state->bytes, state->size, &hdu, &reader->notes);
    return gw_fits_keep_cards(&primary, &hdu, reader->image.metadata);
}

static gw_status fits_header(gw_reader *reader) {
    fits_state *state = reader->state;
    GW_TRY(load_library(state));
    GW_TRY((reader->source.gzip ? inflate_file(&reader->source, state)
                                : map_file(&reader->source, state)));
    int opened = 0;
    if (state->open_memory(&state->file, "image", READONLY, &state->bytes, &state->padded_size, 0,
                           NULL, &opened) != 0)
        return failure(state, opened);
    return declare(reader);
}

static gw_status fits_pixels(gw_reader *reader) {
    static const int CODES[] = {
        [GW_UINT8] = TBYTE,       [GW_INT8] = TSBYTE,     [GW_UINT16] = TUSHORT,
        [GW_INT16] = TSHORT,      [GW_UINT32] = TUINT,    [GW_INT32] = TINT,
        [GW_UINT64] = TULONGLONG, [GW_INT64] = TLONGLONG, [GW_FLOAT32] = TFLOAT,
        [GW_FLOAT64] = TDOUBLE};
    const fits_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    /* Stored floats get no blank value: cfitsio would put it in place of infinities too. */
    float nan32 = NAN;
    double nan64 = NAN;
    void *blank = view->dtype == GW_FLOAT32 ? (void *)&nan32 : &nan64;
    int any_blank, status = 0;
    long first[GW_MAX_AXES], last[GW_MAX_AXES], steps[GW_MAX_AXES]; /* from 1, fastest first */
    for (int i = 0, axis = view->ndim - 1; axis >= 0; i++, axis--) {
        first[i] = (long)reader->image.metadata->box.start[axis] + 1;
        last[i] = first[i] + (long)view->shape[axis] - 1;
        steps[i] = 1;
    }
    blank = state->has_blanks ? blank : NULL;
    if (reader->cropped)
        state->read_box(state->file, CODES[view->dtype], first, last, steps, blank, view->data,
                        &any_blank, &status);
    else
        state->read_image(state->file, CODES[view->dtype], 1, gw_view_count(view), blank,
                          view->data, &any_blank, &status);
    /* cfitsio takes them only from UNCOMPRESSED_DATA, and astropy uses COMPRESSED_DATA. */
    if (status == DATA_DECOMPRESSION_ERR && state->file->Fptr->compress_type == NOCOMPRESS)
        return refuse_tiles("NOCOMPRESS", " in the column for compressed ones");
    return status == 0 ? GW_OK : failure(state, status);
}

static void fits_close(gw_reader *reader) {
    fits_state *state = reader->state;
    int status = 0;
    if (state->file)
        state->close(state->file, &status);
    if (reader->source.gzip)
        free(state->bytes);
    else if (state->bytes)
        gw_pages_unmap(state->bytes, state->padded_size);
}

const gw_codec gw_fits_codec = {.state_bytes = sizeof(fits_state),
                                .crops = true,
                                .header = fits_header,
                                .pixels = fits_pixels,
                                .close = fits_close,
                                .check = gw_fits_check,
                                .write = gw_fits_write,
                                .warp = gw_fits_warp,
                                .spacing = gw_fits_spacing};
