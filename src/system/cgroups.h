/* The limits that Slurm, Docker and systemd set through Linux's control groups (cgroups), of
 * version 1 or 2. Each is infinite if there is none. */
#ifndef GW_SYSTEM_CGROUPS_H
#define GW_SYSTEM_CGROUPS_H

#include <math.h>

#ifdef __linux__
double gw_cgroup_cores(void);
double gw_cgroup_memory_limit(void);
double gw_cgroup_memory_left(void);

/* The machine's, by the kernel's estimate; NaN without /proc. */
double gw_linux_memory_available(void);
#else
#define gw_cgroup_cores() INFINITY
#define gw_cgroup_memory_limit() INFINITY
#define gw_cgroup_memory_left() INFINITY
#endif

#endif
