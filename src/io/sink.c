#include "io/sink.h"

#include "io/feed.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#if GW_WITH_GZIP
#include <zlib.h>
#endif

gw_status gw_write_failure(void) {
    return GW_BAD_FILE("cannot be written: %s", strerror(errno ? errno : EIO));
}

gw_status gw_watch_ask(const gw_watch *watch, double done) {
    if (watch->progress && watch->progress(watch->data, done) != 0)
        return GW_FAIL(GW_ERROR_CANCELLED, "the write was cancelled");
    return GW_OK;
}

gw_status gw_sink_open(FILE *stream, bool compress, gw_sink *sink) {
    *sink = (gw_sink){.watch = sink->watch, .stream = stream};
    if (!compress)
        return GW_OK;
#if GW_WITH_GZIP
    const int file = dup(fileno(stream));
    /* Level 1: measurements are noisy, so higher levels cost time and save little. */
    sink->gzip = file < 0 ? NULL : gzdopen(file, "wb1");
    if (!sink->gzip && file >= 0)
        close(file);
#endif
    return sink->gzip ? GW_OK : gw_write_failure();
}

gw_status gw_sink_close(gw_sink *sink, gw_status status) {
#if GW_WITH_GZIP
    if (sink->gzip && gzclose(sink->gzip) != Z_OK && status == GW_OK)
        status = gw_write_failure();
#endif
    sink->gzip = NULL;
    return status;
}

gw_status gw_sink_write(gw_sink *sink, const void *data, int64_t bytes) {
    if (bytes == 0)
        return GW_OK;
    sink->written += bytes;
#if GW_WITH_GZIP
    if (sink->gzip)
        return gzfwrite(data, bytes, 1, sink->gzip) == 1 ? GW_OK : gw_write_failure();
#endif
    return fwrite(data, bytes, 1, sink->stream) == 1 ? GW_OK : gw_write_failure();
}

gw_status gw_sink_pad(gw_sink *sink, int64_t multiple, char byte) {
    while (sink->written % multiple != 0)
        GW_TRY(gw_sink_write(sink, &byte, 1));
    return GW_OK;
}

gw_status gw_sink_array(gw_sink *sink, const gw_view *view, gw_dtype dtype, bool big_endian) {
    gw_feed feed;
    if (sink->room) {
        *sink->room = (gw_room){sink->written, big_endian != GW_HOST_BIG_ENDIAN};
        sink->written += gw_view_count(view) * (int64_t)gw_dtype_size(dtype);
        return fseeko(sink->stream, sink->written, SEEK_SET) == 0 ? GW_OK : gw_write_failure();
    }
    gw_status status = gw_feed_open(sink, view, 0, dtype, big_endian, &feed);
    while (status == GW_OK && feed.left > 0) {
        uint8_t *data;
        int64_t bytes;
        status = gw_feed_chunk(&feed, &data, &bytes);
        if (status == GW_OK)
            status = gw_sink_write(sink, data, bytes);
    }
    gw_feed_close(&feed);
    return status;
}
