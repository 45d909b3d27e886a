/* What PNG, JPEG and PNM share: one picture of 8- or 16-bit samples, and EXIF orientation. */
#ifndef GW_IO_PICTURE_H
#define GW_IO_PICTURE_H

#include "io/format.h"

typedef struct gw_picture_limits {
    const char *name;
    const char *samples; /* the counts allowed, as digits */
    int64_t side;
    bool sixteen_bits;
} gw_picture_limits;

/* Arranges the writer's image as YXS, or says why it is not such a picture. */
gw_status gw_picture_check(gw_writer *writer, const gw_picture_limits *limits);

/* Pixels to the unit across and down, if the format gave them and they lie in 1 to `most`. */
bool gw_picture_density(gw_writer *writer, uint32_t most, uint32_t density[2]);

/* Keeps the orientation of an EXIF block, which starts at its byte-order mark. */
void gw_exif_read(const uint8_t *exif, size_t bytes, gw_metadata *metadata);

enum {
    GW_EXIF_BYTES = 26
};

/* An EXIF block of the image's orientation alone. False if it has none. */
bool gw_exif_make(const gw_image *image, uint8_t exif[GW_EXIF_BYTES]);

#endif
