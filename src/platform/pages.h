/* Files mapped into memory. Those that return an address give NULL on a failure. */
#ifndef GW_PLATFORM_PAGES_H
#define GW_PLATFORM_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the offset of a mapping is a multiple of. */
int64_t gw_pages_granule(void);

/* A writable range gets its disk space now, so that a full disk is not a signal later. */
void *gw_pages_map(int file, int64_t offset, size_t bytes, bool writable);

/* A whole file of `size` bytes, read-only, with zeros after it up to `bytes`. */
void *gw_pages_map_padded(int file, size_t size, size_t bytes);

void gw_pages_unmap(void *start, size_t bytes);

/* Hands the pages around a mapped range back to their file. A hint: the data is safe either way. */
void gw_pages_evict(const void *data, size_t bytes);

/* The resident bytes of files, programs and libraries, and on Windows of all else too; 0 if the
 * system does not tell. */
int64_t gw_pages_resident(void);

#endif
