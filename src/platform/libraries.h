/* Libraries that are loaded on need. They then stay until the process ends. */
#ifndef GW_PLATFORM_LIBRARIES_H
#define GW_PLATFORM_LIBRARIES_H

/* Both give NULL on a failure, whose cause the third tells. */
void *gw_library_open(const char *name);
void *gw_library_find(void *library, const char *symbol);
const char *gw_library_failure(void);

#endif
