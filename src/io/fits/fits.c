/* Reading FITS through cfitsio: the first HDU that holds an image, tile-compressed or not.
 *
 * cfitsio is handed the file's bytes and never its name, which it would read as a URL or a filter.
 * It is loaded only when a FITS file is read: with the network libraries that it drags in, loading
 * it takes three times as long as all the rest of a small command. */
#include "io/fits/fits.h"

#include <dlfcn.h>
#include <errno.h>
#include <fitsio.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define QUOTED(text) #text
#define LIBRARY(version) "libcfitsio.so." QUOTED(version)

/* Cards that describe the stored data or its place in the file, and would be false of another. */
#define STORAGE_CARDS                                                                              \
    "SIMPLE XTENSION BITPIX NAXIS NAXIS# EXTEND NEXTEND PCOUNT GCOUNT GROUPS INHERIT BSCALE "      \
    "BZERO BLANK ZBLANK DATAMIN DATAMAX CHECKSUM DATASUM END"

/* cfitsio exports only these short forms of its names. */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(open_memory, ffomem) X(close, ffclos) X(move_to_hdu, ffmahd) X(image_form, ffgiprll)         \
    X(hdu_offsets, ffghadll) X(header_text, ffcnvthdr2str) X(free, fffree) X(read_image, ffgpv)    \
    X(error_text, ffgerr)
/* clang-format on */
#define DECLARE_CALL(name, symbol)                                                                 \
    __typeof__(symbol) *name; /* NOLINT(bugprone-macro-parentheses) */
#define LOAD_CALL(name, symbol)                                                                    \
    loaded = loaded && (state->name = (__typeof__(symbol) *)dlsym(state->library, #symbol));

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
    state->library = dlopen(LIBRARY(CFITSIO_SONAME), RTLD_LAZY | RTLD_NODELETE);
    bool loaded = state->library != NULL;
    CALLS(LOAD_CALL)
    return loaded ? GW_OK : GW_BAD_FILE("reading FITS needs cfitsio: %s", dlerror());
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
    return (bytes + GW_FITS_BLOCK_BYTES - 1) / GW_FITS_BLOCK_BYTES * GW_FITS_BLOCK_BYTES;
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
    void *zeros = mmap(NULL, state->padded_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory: its %lld bytes cannot be mapped",
                       (long long)state->size);
    state->bytes = zeros;
    if (mmap(zeros, state->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fileno(source->stream), 0) ==
        MAP_FAILED)
        return GW_BAD_FILE("cannot be read: %s", strerror(errno));
    return GW_OK;
}

/* The current HDU's header, as it would be without tile compression. */
static gw_status read_cards(const fits_state *state, gw_cards **cards) {
    char *text = NULL;
    int count = 0, status = 0;
    if (state->header_text(state->file, 0, NULL, 0, &text, &count, &status) != 0)
        return failure(state, status);
    const size_t bytes = strlen(text) / GW_CARD_BYTES * GW_CARD_BYTES;
    const gw_status allocated = gw_io_allocate(1, sizeof **cards + bytes, cards);
    for (size_t i = 0; allocated == GW_OK && i < bytes; i++) {
        (*cards)->card[i / GW_CARD_BYTES].text[i % GW_CARD_BYTES] =
            (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?'); /* all that FITS allows */
        (*cards)->count = (int64_t)(i / GW_CARD_BYTES + 1);
    }
    state->free(text, &status);
    return allocated;
}

static const gw_card *find_card(const gw_cards *cards, const char *keyword) {
    for (const gw_card *card = cards->card; card < cards->card + cards->count; card++)
        if (memcmp(card->text, keyword, GW_KEYWORD_BYTES) == 0)
            return card;
    return NULL;
}

static double number_or(const gw_cards *cards, const char *keyword, double absent) {
    const gw_card *card = find_card(cards, keyword);
    return card && isfinite(gw_card_number(card)) ? gw_card_number(card) : absent;
}

/* Appends the cards that carry over, less those that `overriding` has too. */
static void append_cards(gw_cards *to, const gw_cards *from, const gw_cards *overriding) {
    bool kept = false;
    for (const gw_card *card = from->card; card < from->card + from->count; card++) {
        if (!gw_card_is(card, "CONTINUE", NULL))
            kept = !gw_card_is(card, STORAGE_CARDS, NULL) &&
                   (!overriding || gw_card_is(card, "COMMENT HISTORY HIERARCH", NULL) ||
                    !find_card(overriding, card->text));
        if (kept)
            to->card[to->count++] = *card;
    }
}

/* An image in an extension also keeps the primary header, which describes the observation. */
static gw_status keep_cards(const gw_cards *primary, const gw_cards *own, gw_metadata *metadata) {
    const int64_t count = own->count + (primary ? primary->count : 0);
    GW_TRY(gw_io_allocate(1, sizeof *own + count * sizeof(gw_card), &metadata->detail));
    append_cards(metadata->detail, own, NULL);
    if (primary)
        append_cards(metadata->detail, primary, own);
    return GW_OK;
}

typedef struct image_form {
    int bitpix, ndim;
    LONGLONG sizes[GW_MAX_AXES]; /* fastest first */
} image_form;

static gw_status find_image(const fits_state *state, gw_cards **primary, image_form *form) {
    for (int hdu = 1;; hdu++) {
        int kind, status = 0;
        if (state->move_to_hdu(state->file, hdu, &kind, &status) == END_OF_FILE)
            return GW_BAD_FILE("holds no image: it has only headers and tables, or is cut off");
        *form = (image_form){0};
        if (status == 0 && kind == IMAGE_HDU)
            state->image_form(state->file, GW_MAX_AXES, &form->bitpix, &form->ndim, form->sizes,
                              &status);
        if (status != 0)
            return failure(state, status);
        if (form->ndim > GW_MAX_AXES)
            return GW_BAD_FILE("has %d axes; the most is %d", form->ndim, GW_MAX_AXES);
        bool has_pixels = form->ndim > 0;
        for (int axis = 0; axis < form->ndim; axis++)
            has_pixels &= form->sizes[axis] > 0;
        if (has_pixels)
            return GW_OK;
        if (hdu == 1)
            GW_TRY(read_cards(state, primary));
    }
}

static gw_dtype choose_dtype(fits_state *state, const gw_cards *cards, int bitpix) {
    /* Tile compression turns floats into integers when it has a scale for them. */
    const FITSfile *tiles = state->file->Fptr->compressimg ? state->file->Fptr : NULL;
    state->has_blanks = bitpix > 0 ? find_card(cards, "BLANK   ") || (tiles && tiles->cn_zblank)
                                   : tiles && tiles->cn_zscale;
    if (number_or(cards, "BSCALE  ", 1) != 1 || (bitpix > 0 && state->has_blanks))
        return GW_FLOAT64;
    const double zero = number_or(cards, "BZERO   ", 0);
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

static gw_status declare(gw_reader *reader, gw_cards **primary, gw_cards **own) {
    fits_state *state = reader->state;
    image_form form;
    GW_TRY(find_image(state, primary, &form));
    GW_TRY(read_cards(state, own));
    int64_t shape[GW_MAX_AXES];
    for (int axis = 0; axis < form.ndim; axis++)
        shape[axis] = form.sizes[form.ndim - 1 - axis];
    GW_TRY(
        gw_reader_declare(reader, choose_dtype(state, *own, form.bitpix), form.ndim, shape, NULL));
    if (!strchr(reader->image.axes, 'S'))
        memcpy(reader->image.axes, &"?????ZYX"[GW_MAX_AXES - form.ndim], form.ndim);
    GW_TRY(require_data(reader, form.bitpix));
    return keep_cards(*primary, *own, reader->image.metadata);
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
    gw_cards *primary = NULL, *own = NULL;
    const gw_status status = declare(reader, &primary, &own);
    free(primary);
    free(own);
    return status;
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
    state->read_image(state->file, CODES[view->dtype], 1, gw_view_count(view),
                      state->has_blanks ? blank : NULL, view->data, &any_blank, &status);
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
        munmap(state->bytes, state->padded_size);
    if (state->library)
        dlclose(state->library);
}

const gw_codec gw_fits_codec = {.state_bytes = sizeof(fits_state),
                                .header = fits_header,
                                .pixels = fits_pixels,
                                .close = fits_close,
                                .check = gw_fits_check,
                                .write = gw_fits_write,
                                .warp = gw_fits_warp};
