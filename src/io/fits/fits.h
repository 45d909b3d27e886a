/* The parts of the FITS codec. */
#ifndef GW_IO_FITS_H
#define GW_IO_FITS_H

#include "io/format.h"

enum {
    GW_CARD_BYTES = 80,
    GW_KEYWORD_BYTES = 8,
    GW_FITS_BLOCK_BYTES = 2880
};

/* Padded with spaces, with no zero at its end. */
typedef struct gw_card {
    char text[GW_CARD_BYTES];
} gw_card;

/* A FITS file's metadata: its header, less the cards that describe how the data is stored. */
typedef struct gw_cards {
    int64_t count;
    gw_card card[];
} gw_cards;

/* The cards of a world coordinate system, as patterns for gw_card_is(). */
#define GW_MATRIX_CARDS "CD#_#@ PC#_#@ CROTA#"

/* A polynomial about CRPIX: it follows a shift, and nothing else. */
#define GW_SIP_CARDS                                                                               \
    "A_ORDER@ B_ORDER@ AP_ORDER BP_ORDER A_DMAX@ B_DMAX@ A_#_#@ B_#_#@ AP_#_#@ BP_#_#@"

/* Distortion functions, which follow nothing. */
#define GW_DISTORTION_CARDS "CPDIS#@ CQDIS#@ DP#@ DQ#@"

/* With them, plate solutions and draft forms of the matrix, which follow only a crop. */
#define GW_PLATE_CARDS "AMDX# AMDY# AMDREX# AMDREY# PPO# PLTRA* PLTDEC*"
#define GW_FIXED_CARDS GW_DISTORTION_CARDS " " GW_PLATE_CARDS " PC# CD#"

/* The frame of an alternate system, which wcslib takes for a system even if it is alone. The
 * primary one's also describes the observation. */
#define GW_ALTERNATE_CARDS                                                                         \
    "RADESYS+ EQUINOX+ EPOCH+ RESTFRQ+ RESTWAV+ SPECSYS+ SSYSOBS+ SSYSSRC+ VELOSYS+ VELREF+ "      \
    "VELANGL+ ZSOURCE+"

/* wcslib takes even a plate's pixel size or name to announce a whole plate solution. */
#define GW_WCS_CARDS                                                                               \
    "CRPIX#@ CDELT#@ CTYPE#@ CRVAL#@ CUNIT#@ CRDER#@ CSYER#@ CNAME#@ PV#_#@ PS#_#@ WCSAXES@ "      \
    "WCSNAME@ LONPOLE@ LATPOLE@ PROJP# WAT#_# WCSDIM CPERR#@ CQERR#@ DVERR@ CNPIX# XPIXELSZ "      \
    "YPIXELSZ PLATEID CZPHS#@ CPERI#@ " GW_MATRIX_CARDS " " GW_SIP_CARDS " " GW_FIXED_CARDS        \
    " " GW_ALTERNATE_CARDS

/* The numbers and the last letter in a keyword such as CD1_2A. */
typedef struct gw_keyword {
    int index[2];
    char version; /* ' ' for none */
} gw_keyword;

/* Whether the card's keyword fits one of the patterns, which are parted by spaces. In a pattern,
 * # is a number, + a letter, @ an optional one, and * anything. `parts` may be NULL. */
bool gw_card_is(const gw_card *card, const char *patterns, gw_keyword *parts);

/* NaN if its value is not a number. */
double gw_card_number(const gw_card *card);

typedef struct gw_card_value {
    char text[GW_CARD_BYTES];
} gw_card_value;

gw_card_value gw_card_keyword(const gw_card *card);

/* Without quotes, comment and padding. */
gw_card_value gw_card_text(const gw_card *card);

gw_card gw_card_make(const char *keyword, const char *value);

bool gw_cards_have(const gw_cards *cards, const char *patterns);

/* Of one version, or with 0 of all. Says whether there were any. */
bool gw_cards_remove(gw_cards *cards, const char *patterns, char version);

/* A header and its data, within a file's bytes. */
typedef struct gw_hdu {
    int index; /* from 0 */
    const gw_card *cards;
    int64_t count;
    int64_t end; /* where the next one would start */
    bool has_data, has_image;
    bool tiled; /* the image is compressed, and stored as a table */
} gw_hdu;

/* Moves to the next HDU, or from a zeroed one to the first. False if there is none. */
bool gw_hdu_next(const char *file, int64_t size, gw_hdu *hdu);

/* The first card with this keyword, or NULL. */
const gw_card *gw_hdu_find(const gw_hdu *hdu, const char *keyword);
double gw_hdu_number(const gw_hdu *hdu, const char *keyword, double absent);
gw_card_value gw_hdu_text(const gw_hdu *hdu, const char *keyword);

/* Of an HDU that has an image, slowest axis first. Returns the number of axes. */
int gw_hdu_shape(const gw_hdu *hdu, int64_t shape[GW_MAX_AXES]);

/* The image that the reader's `part` names, or else the first. */
gw_status gw_fits_choose_hdu(gw_reader *reader, const char *file, int64_t size, gw_hdu *chosen);

void gw_fits_note_other_hdus(const char *file, int64_t size, const gw_hdu *read, gw_notes *notes);

/* An image in an extension also keeps the primary header, which describes the observation. */
gw_status gw_fits_keep_cards(const gw_hdu *primary, const gw_hdu *own, gw_metadata *metadata);

gw_status gw_fits_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
void gw_fits_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing);
gw_status gw_fits_check(gw_writer *writer);
gw_status gw_fits_write(gw_writer *writer);

/* How FITS stores a type: its BITPIX, and the BZERO that an integer of the other sign needs. */
typedef struct gw_fits_type {
    int bitpix;
    double zero;
} gw_fits_type;

static const gw_fits_type GW_FITS_TYPES[] = {
    [GW_UINT8] = {8, 0},        [GW_INT8] = {8, -0x1p7},    [GW_UINT16] = {16, 0x1p15},
    [GW_INT16] = {16, 0},       [GW_UINT32] = {32, 0x1p31}, [GW_INT32] = {32, 0},
    [GW_UINT64] = {64, 0x1p63}, [GW_INT64] = {64, 0},       [GW_FLOAT32] = {-32, 0},
    [GW_FLOAT64] = {-64, 0}};

#endif
