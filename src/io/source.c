#include "io/source.h"

#include "platform/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#if GW_WITH_GZIP
#include <zlib.h>

static gw_status start_inflating(gw_source *source) {
    const int file = dup(fileno(source->stream));
    source->gzip = file < 0 ? NULL : gzdopen(file, "rb");
    if (source->gzip)
        return GW_OK;
    const int cause = errno;
    if (file >= 0)
        close(file);
    return GW_BAD_FILE("cannot be read: %s", strerror(cause));
}

static gw_status inflate_some(gw_source *source, int64_t offset, void *data, int64_t most,
                              int64_t *bytes) {
    const bool there = gzseek(source->gzip, offset, SEEK_SET) >= 0;
    *bytes = there ? (int64_t)gzfread(data, 1, most, source->gzip) : 0;
    int code;
    gzerror(source->gzip, &code);
    if (code == Z_OK)
        return GW_OK;
    return GW_BAD_FILE("its gzip stream is %s", code == Z_BUF_ERROR ? "cut off" : "damaged");
}
#else
static gw_status start_inflating(gw_source *source) {
    (void)source;
    return GW_BAD_FILE("gzip files are left out of this build; build with zlib");
}
#endif

gw_status gw_source_open(const char *path, bool inflate, gw_source *source) {
    *source = (gw_source){0};
    gw_file_facts facts;
    if (!gw_path_facts(path, &facts))
        return GW_BAD_FILE("cannot be read: %s", strerror(errno));
    if (!facts.regular)
        return GW_BAD_FILE("is a %s, not a file", facts.folder ? "folder" : "pipe or device");
    source->size = facts.size;
    source->stream = gw_file_open_to_read(path);
    if (!source->stream)
        return GW_BAD_FILE("cannot be read: %s", strerror(errno));
    char magic[3];
    if (inflate && gw_file_read_at(fileno(source->stream), magic, 3, 0) == 3 &&
        memcmp(magic, "\x1f\x8b\x08", 3) == 0)
        return start_inflating(source);
    return GW_OK;
}

void gw_source_close(gw_source *source) {
#if GW_WITH_GZIP
    if (source->gzip)
        gzclose(source->gzip);
#endif
    if (source->stream)
        (void)fclose(source->stream);
    *source = (gw_source){0};
}

gw_status gw_source_require(const gw_source *source, int64_t offset, int64_t count,
                            int64_t item_bytes) {
    const int64_t most = source->size * (source->gzip ? GW_DEFLATE_MOST_RATIO : 1);
    int64_t bytes;
    if (offset >= 0 && count >= 0 && !__builtin_mul_overflow(count, item_bytes, &bytes) &&
        offset <= most && bytes <= most - offset)
        return GW_OK;
    return GW_BAD_FILE("is cut off or damaged: it should have %.0f bytes, and has %lld%s",
                       (double)(uint64_t)offset + (double)(uint64_t)count * (double)item_bytes,
                       (long long)source->size, source->gzip ? " to inflate" : "");
}

gw_status gw_source_read_some(gw_source *source, int64_t offset, void *data, int64_t most,
                              int64_t *bytes) {
#if GW_WITH_GZIP
    if (source->gzip)
        return inflate_some(source, offset, data, most, bytes);
#endif
    for (*bytes = 0; *bytes < most;) {
        const int64_t got = gw_file_read_at(fileno(source->stream), (char *)data + *bytes,
                                            most - *bytes, offset + *bytes);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return GW_BAD_FILE("cannot be read: %s", strerror(errno));
        *bytes += gw_max(got, 0);
    }
    return GW_OK;
}

gw_status gw_source_read(gw_source *source, int64_t offset, void *data, int64_t bytes) {
    int64_t got;
    GW_TRY(gw_source_require(source, offset, bytes, 1));
    GW_TRY(gw_source_read_some(source, offset, data, bytes, &got));
    if (got < bytes)
        return GW_BAD_FILE("is cut off: it should hold %lld bytes", (long long)(offset + bytes));
    return GW_OK;
}

gw_status gw_source_verify(gw_source *source) {
#if GW_WITH_GZIP
    char rest[1 << 14];
    for (int64_t got = sizeof rest; source->gzip && got == sizeof rest;)
        GW_TRY(inflate_some(source, gztell(source->gzip), rest, sizeof rest, &got));
#endif
    (void)source;
    return GW_OK;
}
