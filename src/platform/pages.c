#include "platform/pages.h"

#ifdef _WIN32
#include "platform/errors.h"
#include "platform/files.h"

#include <io.h>
#include <psapi.h>

int64_t gw_pages_granule(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwAllocationGranularity;
}

void *gw_pages_map(int file, int64_t offset, size_t bytes, bool writable) {
    const uint64_t end = offset + bytes;
    HANDLE section = CreateFileMappingA((HANDLE)_get_osfhandle(file), NULL,
                                        writable ? PAGE_READWRITE : PAGE_READONLY,
                                        (DWORD)(end >> 32), (DWORD)end, NULL);
    if (!gw_windows_ok(section))
        return NULL;
    void *start = MapViewOfFile(section, writable ? FILE_MAP_WRITE : FILE_MAP_READ,
                                (DWORD)(offset >> 32), (DWORD)offset, bytes);
    gw_windows_ok(start);
    CloseHandle(section);
    return start;
}

/* A view cannot pass its file's end, so a file that is short is read. */
void *gw_pages_map_padded(int file, size_t size, size_t bytes) {
    if (size == bytes)
        return gw_pages_map(file, 0, size, false);
    char *start = VirtualAlloc(NULL, bytes, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE);
    int64_t got = gw_windows_ok(start);
    for (size_t done = 0; got > 0 && done < size; done += got)
        got = gw_file_read_at(file, start + done, size - done, done);
    if (start && got < 0)
        VirtualFree(start, 0, MEM_RELEASE);
    return got < 0 ? NULL : start;
}

void gw_pages_unmap(void *start, size_t bytes) {
    (void)bytes;
    if (!UnmapViewOfFile(start))
        VirtualFree(start, 0, MEM_RELEASE);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void gw_pages_evict(const void *data, size_t bytes) {
    VirtualUnlock((void *)data, bytes);
}

int64_t gw_pages_resident(void) {
    PROCESS_MEMORY_COUNTERS counters;
    return K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters)
               ? (int64_t)counters.WorkingSetSize
               : 0;
}

#else
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int64_t gw_pages_granule(void) {
    return sysconf(_SC_PAGESIZE);
}

void *gw_pages_map(int file, int64_t offset, size_t bytes, bool writable) {
    if (writable && (errno = posix_fallocate(file, offset, (off_t)bytes)) != 0)
        return NULL;
    void *start =
        mmap(NULL, bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, offset);
    return start == MAP_FAILED ? NULL : start;
}

void *gw_pages_map_padded(int file, size_t size, size_t bytes) {
    void *zeros = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return NULL;
    if (mmap(zeros, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED)
        return zeros;
    munmap(zeros, bytes);
    return NULL;
}

void gw_pages_unmap(void *start, size_t bytes) {
    munmap(start, bytes);
}

void gw_pages_evict(const void *data, size_t bytes) {
    const size_t lead = (uintptr_t)data % gw_pages_granule();
    (void)madvise((char *)data - lead, lead + bytes, MADV_DONTNEED);
}

int64_t gw_pages_resident(void) {
    char line[128], *at = line;
    FILE *file = fopen("/proc/self/statm", "r");
    const bool known = file && fgets(line, sizeof line, file);
    if (file)
        (void)fclose(file);
    for (int skipped = 0; known && skipped < 2; skipped++)
        (void)strtoll(at, &at, 10);
    return known ? strtoll(at, NULL, 10) * gw_pages_granule() : 0;
}

#endif
