#include "io/mapping.h"

#include "io/sink.h"
#include "platform/files.h"
#include "platform/pages.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static double in_unit(double bytes, const char **unit) {
    static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    int rank = 0;
    for (bytes /= 1024; bytes >= 1024 && rank + 1 < GW_COUNT_OF(UNITS); bytes /= 1024)
        rank++;
    *unit = UNITS[rank];
    return bytes;
}

gw_status gw_disk_require(const char *path, int64_t bytes) {
    const double room = gw_disk_room(path);
    if ((double)bytes <= room)
        return GW_OK;
    const char *units[2];
    const double needed = in_unit((double)bytes, &units[0]), left = in_unit(room, &units[1]);
    return GW_BAD_FILE(
        "cannot be written: it needs %.1f %s of space, and its disk has %.1f %s free", needed,
        units[0], left, units[1]);
}

gw_status gw_mapping_open(int file, int64_t offset, int64_t bytes, bool writable,
                          gw_mapping *mapping, void **data) {
    const int64_t lead = offset % gw_pages_granule();
    void *start = gw_pages_map(file, offset - lead, lead + bytes, writable);
    if (!start && writable && errno != ENOMEM)
        return gw_write_failure();
    if (!start)
        return GW_FAIL(errno == ENOMEM ? GW_ERROR_MEMORY : GW_ERROR_FILE,
                       "its %lld bytes cannot be mapped into memory: %s", (long long)bytes,
                       strerror(errno));
    *mapping = (gw_mapping){start, lead + bytes};
    *data = (char *)start + lead;
    return GW_OK;
}

gw_status gw_mapping_open_temporary(int64_t bytes, gw_mapping *mapping, void **data) {
    char inside[GW_PATH_BYTES];
    (void)snprintf(inside, sizeof inside, "%s/", gw_temporary_folder());
    const int file = gw_file_open_temporary();
    gw_status status = file < 0 ? gw_write_failure() : gw_disk_require(inside, bytes);
    if (status == GW_OK)
        status = gw_mapping_open(file, 0, bytes, true, mapping, data);
    if (file >= 0)
        close(file);
    if (status != GW_OK)
        return GW_FAIL(status, "is unpacked into %s ($TMPDIR), where %s%s", gw_temporary_folder(),
                       status == GW_ERROR_FILE ? "it " : "", gw_last_error());
    return GW_OK;
}

void gw_mapping_evict(const gw_mapping *mapping) {
    if (mapping->start)
        gw_pages_evict(mapping->start, mapping->bytes);
}

void gw_mapping_close(gw_mapping *mapping) {
    if (mapping->start)
        gw_pages_unmap(mapping->start, mapping->bytes);
    *mapping = (gw_mapping){0};
}
