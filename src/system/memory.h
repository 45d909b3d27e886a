/* The host's memory, on Linux, macOS and Windows. */
#ifndef GW_SYSTEM_MEMORY_H
#define GW_SYSTEM_MEMORY_H

#include <stddef.h>

/* Aligned to a cache line of 64 bytes, or NULL. Only gw_aligned_free() can release it. */
void *gw_aligned_allocate(size_t bytes);
void gw_aligned_free(void *data);

/* In bytes: all that the machine has, and what it can give without swapping. */
double gw_system_memory(void);
double gw_system_memory_available(void);

#endif
