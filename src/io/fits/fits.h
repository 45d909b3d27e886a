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

/* The numbers and the last letter in a keyword such as CD1_2A. */
typedef struct gw_keyword {
    int index[2];
    char version; /* ' ' for none */
} gw_keyword;

/* Whether the card's keyword fits one of the patterns, which are parted by spaces. In a pattern,
 * # is a number, @ an optional letter, and * anything. `parts` may be NULL. */
bool gw_card_is(const gw_card *card, const char *patterns, gw_keyword *parts);

/* NaN if its value is not a number. */
double gw_card_number(const gw_card *card);

gw_card gw_card_make(const char *keyword, const char *value);

gw_status gw_fits_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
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
