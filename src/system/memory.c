#include "system/memory.h"

#include "system/cgroups.h"

#include <stdlib.h>

enum {
    LINE_BYTES = 64
};

#ifdef _WIN32
#include <malloc.h>
#include <windows.h>

void *gw_aligned_allocate(size_t bytes) {
    return _aligned_malloc(bytes, LINE_BYTES);
}

void gw_aligned_free(void *data) {
    _aligned_free(data);
}

double gw_system_memory(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (double)status.ullTotalPhys : INFINITY;
}

double gw_system_memory_available(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (double)status.ullAvailPhys : INFINITY;
}

#else
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

void *gw_aligned_allocate(size_t bytes) {
    const bool huge = bytes >= 2 * (size_t)HUGE_PAGE;
    void *data;
    if (posix_memalign(&data, huge ? HUGE_PAGE : LINE_BYTES, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge) /* a hint: it saves most page faults, and TLB misses on walks down columns */
        (void)madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return data;
}

void gw_aligned_free(void *data) {
    free(data);
}

double gw_system_memory(void) {
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

double gw_system_memory_available(void) {
#ifdef __linux__
    return fmin(gw_system_memory(), gw_linux_memory_available());
#else
    return gw_system_memory(); /* macOS compresses what others hold */
#endif
}

#endif
