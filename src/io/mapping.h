/* Arrays that stay in a file, and are paged in as they are touched. */
#ifndef GW_IO_MAPPING_H
#define GW_IO_MAPPING_H

#include "gridwave/io.h"
#include "io/bytes.h"

/* Starts zeroed. */
typedef struct gw_mapping {
    void *start;
    size_t bytes;
} gw_mapping;

/* Refuses, with both sizes, `bytes` more than the disk of a path's folder has free. */
gw_status gw_disk_require(const char *path, int64_t bytes);

/* `*data` is the file's byte `offset`. A writable range gets its disk space now, so that a full
 * disk is an error here and not a signal later. */
gw_status gw_mapping_open(int file, int64_t offset, int64_t bytes, bool writable,
                          gw_mapping *mapping, void **data);

/* The same in a new file without a name, in the temporary folder. */
gw_status gw_mapping_open_temporary(int64_t bytes, gw_mapping *mapping, void **data);

/* Hands the pages touched so far back to the file. */
void gw_mapping_evict(const gw_mapping *mapping);
void gw_mapping_close(gw_mapping *mapping);

#endif
