/* The filters that most HDF5 chunks are packed with. Each is false for data that is damaged. */
#ifndef GW_IO_HDF5_FILTERS_H
#define GW_IO_HDF5_FILTERS_H

#include "io/bytes.h"

/* Gathers the first bytes of all values, then their second bytes, and so on; or undoes that. Bytes
 * after the last whole value stay last. */
void gw_shuffle(const uint8_t *from, size_t bytes, size_t value_bytes, uint8_t *to);
void gw_unshuffle(const uint8_t *from, size_t bytes, size_t value_bytes, uint8_t *to);

/* Takes the checksum off the end. */
bool gw_fletcher32_strip(const uint8_t *data, size_t *bytes);

/* `*bytes` is the input's length, and then the output's. */
bool gw_lzf_unpack(const uint8_t *from, size_t *bytes, uint8_t *to, size_t room);

#endif
