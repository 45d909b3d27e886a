#include "io/mapping.h"

#include "io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

static double in_unit(double bytes, const char **unit) {
    static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    int rank = 0;
    for (bytes /= 1024; bytes >= 1024 && rank + 1 < GW_COUNT_OF(UNITS); bytes /= 1024)
        rank++;
    *unit = UNITS[rank];
    return bytes;
}

gw_status gw_disk_require(int file, int64_t bytes) {
    struct statvfs disk;
    if (fstatvfs(file, &disk) != 0 || disk.f_blocks == 0) /* some file systems do not say */
        return GW_OK;
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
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
    const int64_t lead = offset % sysconf(_SC_PAGESIZE);
    if (writable && (errno = posix_fallocate(file, offset, bytes)) != 0)
        return gw_write_failure();
    void *start = mmap(NULL, lead + bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED,
                       file, offset - lead);
    if (start == MAP_FAILED)
        return GW_FAIL(errno == ENOMEM ? GW_ERROR_MEMORY : GW_ERROR_FILE,
                       "its %lld bytes cannot be mapped into memory: %s", (long long)bytes,
                       strerror(errno));
    *mapping = (gw_mapping){start, lead + bytes};
    *data = (char *)start + lead;
    return GW_OK;
}

const char *gw_temporary_folder(void) {
    const char *named = getenv("TMPDIR");
    return named && *named ? named : "/var/tmp";
}

int gw_temporary_file(char *path) {
    (void)snprintf(path, PATH_MAX, "%s/gridwave-XXXXXX", gw_temporary_folder());
    return mkostemp(path, O_CLOEXEC);
}

gw_status gw_mapping_open_temporary(int64_t bytes, gw_mapping *mapping, void **data) {
    char path[PATH_MAX];
    const int file = gw_temporary_file(path);
    gw_status status = file < 0 ? gw_write_failure() : gw_disk_require(file, bytes);
    if (file >= 0) {
        unlink(path);
        if (status == GW_OK)
            status = gw_mapping_open(file, 0, bytes, true, mapping, data);
        close(file);
    }
    if (status != GW_OK)
        return GW_FAIL(status, "is unpacked into %s ($TMPDIR), where %s%s", gw_temporary_folder(),
                       status == GW_ERROR_FILE ? "it " : "", gw_last_error());
    return GW_OK;
}

void gw_mapping_evict(const gw_mapping *mapping) {
    if (mapping->start) /* a hint: the data is safe either way */
        (void)madvise(mapping->start, mapping->bytes, MADV_DONTNEED);
}

void gw_mapping_close(gw_mapping *mapping) {
    if (mapping->start)
        munmap(mapping->start, mapping->bytes);
    *mapping = (gw_mapping){0};
}
