#include "runtime/host.h"

#include "system/cgroups.h"
#include "system/memory.h"
#include "system/threads.h"

#include <stdlib.h>

static size_t as_bytes(double bytes) {
    return isfinite(bytes) ? (size_t)bytes : SIZE_MAX;
}

int64_t gw_host_threads(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    const int64_t asked = setting ? strtoll(setting, NULL, 10) : 0; /* the first of a list */
    if (asked > 0)
        return asked;
    return (int64_t)fmax(fmin(gw_system_cores(), ceil(gw_cgroup_cores())), 1);
}

size_t gw_host_memory_limit(void) {
    return as_bytes(gw_cgroup_memory_limit());
}

size_t gw_host_memory_left(void) {
    return as_bytes(gw_cgroup_memory_left());
}

gw_status gw_host_memory_check(size_t bytes) {
    const size_t left = gw_host_memory_left();
    if (bytes <= left)
        return GW_OK;
    return GW_FAIL(GW_ERROR_MEMORY,
                   "out of memory: %s more is needed, and %s is left of this job's or container's "
                   "limit (its cgroup) of %s",
                   gw_bytes_text((double)bytes).text, gw_bytes_text((double)left).text,
                   gw_bytes_text((double)gw_host_memory_limit()).text);
}

size_t gw_memory_available(void) {
    return as_bytes(fmin(gw_system_memory_available(), gw_cgroup_memory_left()));
}
