/* What this process may use of the machine. */
#ifndef GW_RUNTIME_HOST_H
#define GW_RUNTIME_HOST_H

#include "base/view.h"

/* $OMP_NUM_THREADS, else the cores in the affinity mask, within the CPU quota. */
int64_t gw_host_threads(void);

/* The tightest limit on memory, and what is left under the limits. SIZE_MAX without any. */
size_t gw_host_memory_limit(void);
size_t gw_host_memory_left(void);

/* Refuses more memory than is left. Linux would grant it, and kill the process when it is used. */
gw_status gw_host_memory_check(size_t bytes);

#endif
