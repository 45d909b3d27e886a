/* Hands a writer an array of any strides, type and byte order as dense pieces in C order, so that
 * writing never needs a second copy of the whole. The writer may change a piece. */
#ifndef GW_IO_FEED_H
#define GW_IO_FEED_H

#include "io/sink.h"

typedef struct gw_feed {
    int64_t left;      /* bytes still to hand out */
    int64_t row_bytes; /* the last `row_axes` axes, which no chunk splits */
    gw_watch watch;
    gw_context *context;
    gw_view view;
    gw_view chunk; /* the buffer, shaped like view[..., 0:n, ...] from `axis` on */
    int axis;
    int64_t index[GW_MAX_AXES]; /* where the next chunk starts */
    int64_t filled, taken;      /* bytes of the buffer */
} gw_feed;

/* The sink's watch is asked before each chunk. Close the feed after a failure too. */
gw_status gw_feed_open(const gw_sink *sink, const gw_view *view, int row_axes, gw_dtype dtype,
                       bool big_endian, gw_feed *feed);
void gw_feed_close(gw_feed *feed);

gw_status gw_feed_chunk(gw_feed *feed, uint8_t **data, int64_t *bytes);
gw_status gw_feed_row(gw_feed *feed, uint8_t **row);

/* One that works on the calling thread. */
gw_status gw_io_context(gw_context **context);

/* gw_copy() between host arrays, on the calling thread. */
gw_status gw_io_copy(const gw_view *input, const gw_view *output);

#endif
