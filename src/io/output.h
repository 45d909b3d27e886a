/* What writing an array needs of an output, beyond the public calls. */
#ifndef GW_IO_OUTPUT_H
#define GW_IO_OUTPUT_H

#include "gridwave/io.h"
#include "io/mapping.h"
#include "io/sink.h"

/* gw_output_open() for a file of at least `bytes`, whose commit asks `watch`. With NULL `output`
 * it is gw_output_check(). */
gw_status gw_output_begin(const char *path, int64_t bytes, gw_watch watch, gw_output **output,
                          FILE **stream);

/* Whether the path names a device or pipe, which is written to as it is. */
bool gw_output_is_direct(const char *path);

/* Maps part of an output's file until it is committed or discarded. */
gw_status gw_output_map(gw_output *output, int64_t offset, int64_t bytes, void **data);

/* The same for a temporary file. */
gw_status gw_output_map_temporary(gw_output *output, int64_t bytes, void **data);

/* Has the commit start with `finish`, while the values are still mapped. The output frees `work`.
 */
typedef gw_status gw_finish_fn(void *work, const gw_mapping *values);
void gw_output_defer(gw_output *output, gw_finish_fn *finish, void *work);

#endif
