/* MRC2014 (Cheng et al., J. Struct. Biol. 192, 146), with the CCP4 maps that it grew from and
 * IMOD's additions: a header, an extended header of any length, then the sections. */
#ifndef GW_IO_MRC_H
#define GW_IO_MRC_H

#include "io/format.h"

#include <string.h>

/* The header's fields, by their first byte. Those with three words are x, y and z. */
enum {
    GW_MRC_COUNTS = 0, /* columns, rows and sections */
    GW_MRC_MODE = 12,
    GW_MRC_START =
        16, /* the first cell's place on the grid; in a file, in the order of the counts */
    GW_MRC_GRID = 28, /* the intervals of the unit cell */
    GW_MRC_CELL = 40, /* its sides, in ångströms */
    GW_MRC_ANGLES = 52,
    GW_MRC_AXES = 64,    /* of the columns, rows and sections: 1 to 3 for x to z */
    GW_MRC_FIGURES = 76, /* the least, greatest and mean value */
    GW_MRC_SPACE_GROUP = 88,
    GW_MRC_EXTENDED_BYTES = 92,
    GW_MRC_EXTENDED_TYPE = 104,
    GW_MRC_VERSION = 108,
    GW_MRC_RECORD = 128, /* two shorts, which size the records of SerialEM and Agard */
    GW_MRC_IMOD_STAMP = 152,
    GW_MRC_IMOD_FLAGS = 156,
    GW_MRC_ORIGIN = 196, /* the first cell's place in ångströms */
    GW_MRC_MAGIC = 208,
    GW_MRC_MACHINE = 212,
    GW_MRC_DEVIATION = 216,
    GW_MRC_LABEL_COUNT = 220,
    GW_MRC_LABELS = 224,
    GW_MRC_HEAD_BYTES = 1024
};

enum {
    GW_MRC_BYTES = 0,
    GW_MRC_COMPLEX_SHORTS = 3,
    GW_MRC_RGB = 16,
    GW_MRC_NIBBLES = 101
};

enum {
    GW_MRC_IMAGES = 0, /* space groups */
    GW_MRC_VOLUME = 1,
    GW_MRC_VOLUMES = 401,
    GW_MRC_LAST_GROUP = 230
};

enum {
    GW_IMOD_STAMP = 1146047817,
    GW_IMOD_SIGNED_BYTES = 1,
    GW_IMOD_STANDARD_ORIGIN = 4, /* without it, the origin has the other sign */
    GW_IMOD_NIBBLES = 16
};

/* Of a type's modes, the first is the one to write. */
static const struct {
    int mode;
    gw_dtype dtype;
} GW_MRC_TYPES[] = {{GW_MRC_BYTES, GW_INT8},
                    {1, GW_INT16},
                    {2, GW_FLOAT32},
                    {4, GW_COMPLEX64},
                    {6, GW_UINT16},
                    {12, GW_FLOAT16},
                    {GW_MRC_RGB, GW_UINT8},
                    {GW_MRC_COMPLEX_SHORTS, GW_COMPLEX64},
                    {GW_MRC_NIBBLES, GW_UINT8}};

typedef struct gw_mrc_head {
    bool big_endian;
    uint8_t bytes[GW_MRC_HEAD_BYTES];
} gw_mrc_head;

/* An MRC file's metadata. The voxel size is the metadata's own, and the start is in x, y, z. */
typedef struct gw_mrc_detail {
    gw_mrc_head head;
    double voxel[GW_SIZES]; /* the size that the start and the origin go with */
    bool own_grid;          /* the unit cell is not the array */
    int64_t extended_bytes;
    uint8_t extended[];
} gw_mrc_detail;

#define GW_MRC_EXTENDED "the MRC extended header"

static inline int64_t gw_mrc_integer(const gw_mrc_head *head, int field, int word) {
    return gw_signed_at(head->bytes + field + 4 * word, 4, head->big_endian);
}

static inline void gw_mrc_put_integer(gw_mrc_head *head, int field, int word, int64_t value) {
    gw_integer_put(head->bytes + field + 4 * word, 4, head->big_endian, value);
}

static inline double gw_mrc_real(const gw_mrc_head *head, int field, int word) {
    const int32_t bits = (int32_t)gw_mrc_integer(head, field, word);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline void gw_mrc_put_real(gw_mrc_head *head, int field, int word, double value) {
    const float single = (float)value;
    int32_t bits;
    memcpy(&bits, &single, sizeof bits);
    gw_mrc_put_integer(head, field, word, bits);
}

/* IMOD's flags, or what they would be in a file that follows the standard. */
static inline int64_t gw_mrc_flags(const gw_mrc_head *head) {
    return gw_mrc_integer(head, GW_MRC_IMOD_STAMP, 0) == GW_IMOD_STAMP
               ? gw_mrc_integer(head, GW_MRC_IMOD_FLAGS, 0)
               : GW_IMOD_SIGNED_BYTES | GW_IMOD_STANDARD_ORIGIN;
}

/* Whether the cell is a crystal's: it has a symmetry, or other angles than right ones. */
bool gw_mrc_is_crystal(const gw_mrc_head *head);

/* Older files have no signature, so one that is `named` as MRC needs only a likely header. */
bool gw_mrc_sniff(const gw_reader *reader, bool named);
gw_status gw_mrc_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
gw_status gw_mrc_check(gw_writer *writer);
gw_status gw_mrc_write(gw_writer *writer);

#endif
