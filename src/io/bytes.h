/* Numbers as files store them, and other small things that every format needs. */
#ifndef GW_IO_BYTES_H
#define GW_IO_BYTES_H

#include "gridwave/support.h"
#include "platform/paths.h"
#include "platform/text.h"

#define GW_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* A file that is not what it says it is. The caller that knows the path puts it in front. */
#define GW_BAD_FILE(...) GW_FAIL(GW_ERROR_FILE, __VA_ARGS__)

/* An integer of 1 to 8 bytes at any alignment. */
uint64_t gw_unsigned_at(const void *at, int bytes, bool big_endian);
int64_t gw_signed_at(const void *at, int bytes, bool big_endian);
void gw_integer_put(void *at, int bytes, bool big_endian, uint64_t value);

/* Reverses the bytes of each of `count` elements. */
void gw_bytes_swap(void *data, int64_t count, size_t element_bytes);

/* The same for values, of which a complex one is two elements. */
void gw_values_swap(void *data, int64_t count, gw_dtype dtype);

/* Zeroed memory for free(). `memory` is the address of a pointer. */
gw_status gw_io_allocate(int64_t count, size_t item_bytes, void *memory);

/* Makes room for item `used` of such an array, doubling `*capacity` when it is reached. */
gw_status gw_io_grow(int64_t used, size_t item_bytes, void *memory, int64_t *capacity);

/* Whether `path` ends with `suffix` in any letter case. */
bool gw_path_ends_with(const char *path, const char *suffix);

/* Finds the file named as `path` is, but with the extension `other` in place of `own`. Either may
 * have .gz after it. `partner` has room for GW_PATH_BYTES bytes. */
bool gw_path_find_partner(const char *path, const char *own, const char *other, char *partner);

/* Puts the path in front of a failure's message. */
gw_status gw_path_blame(const char *path, gw_status status);

#endif
