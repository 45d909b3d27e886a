/* A file being written from start to end, compressed or not. */
#ifndef GW_IO_SINK_H
#define GW_IO_SINK_H

#include "io/bytes.h"

#include <stdio.h>

/* Where an array is to be stored later. */
typedef struct gw_room {
    int64_t offset;
    bool swapped;
} gw_room;

/* A caller's way to follow a write, and to stop it. */
typedef struct gw_watch {
    gw_progress_fn *progress; /* or NULL */
    void *data;
} gw_watch;

gw_status gw_watch_ask(const gw_watch *watch, double done);

typedef struct gw_sink {
    gw_watch watch;
    FILE *stream;
    struct gzFile_s *gzip;
    int64_t written; /* before compression */
    gw_room *room;   /* if set, gw_sink_array() skips the values and notes their place */
} gw_sink;

/* Keeps the sink's `watch`. */
gw_status gw_sink_open(FILE *stream, bool compress, gw_sink *sink);

/* Ends the compressed stream, and returns the first failure, starting from `status`. */
gw_status gw_sink_close(gw_sink *sink, gw_status status);

gw_status gw_sink_write(gw_sink *sink, const void *data, int64_t bytes);

/* Writes `byte` up to the next multiple of `multiple`. */
gw_status gw_sink_pad(gw_sink *sink, int64_t multiple, char byte);

/* Writes an array of any layout in C order, as `dtype`. */
gw_status gw_sink_array(gw_sink *sink, const gw_view *view, gw_dtype dtype, bool big_endian);

/* The failure for a write that set errno. */
gw_status gw_write_failure(void);

#endif
