/* The parts of the NIfTI codec. */
#ifndef GW_IO_NIFTI_H
#define GW_IO_NIFTI_H

#include "io/format.h"

#include <string.h>

/* Whether it has the magic string of either version, which an Analyze header lacks. */
static inline bool gw_nifti_has_mark(const gw_reader *reader) {
    const uint8_t *first = reader->head + 344, *second = reader->head + 4; /* by version */
    return !memcmp(first, "n+1", 4) || !memcmp(first, "ni1", 4) || !memcmp(second, "n+2", 4) ||
           !memcmp(second, "ni2", 4);
}

/* Whether the file starts as a NIfTI or Analyze header does: with that header's size, in either
 * byte order, and a count of axes in the same order. */
static inline bool gw_nifti_has_header(const gw_reader *reader) {
    const bool big_endian = reader->head[0] == 0;
    const uint64_t size = gw_unsigned_at(reader->head, 4, big_endian);
    const uint64_t axes = size == 348   ? gw_unsigned_at(reader->head + 40, 2, big_endian)
                          : size == 540 ? gw_unsigned_at(reader->head + 16, 8, big_endian)
                                        : 0;
    return axes >= 1 && axes <= 7;
}

/* A NIfTI file's metadata is a nifti_2_header, which holds all that either version says, and then
 * its extensions as a single file has them, in this machine's byte order. The header's `vox_offset`
 * counts their bytes. */
#define GW_NIFTI_EXTENSIONS "the NIfTI extensions"

gw_status gw_nifti_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
void gw_nifti_spacing(const gw_metadata *metadata, int axis, gw_spacing *spacing);

#endif
