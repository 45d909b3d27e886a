/* Opening, reading and replacing files. Those that return a descriptor give -1 on a failure. */
#ifndef GW_PLATFORM_FILES_H
#define GW_PLATFORM_FILES_H

#include "platform/paths.h"

#include <stdio.h>

#ifdef _WIN32
#define getc_unlocked _getc_nolock
#endif

FILE *gw_file_open_to_read(const char *path);

/* Of a device or a pipe. */
int gw_file_open_to_write(const char *path);

/* As pread(), which leaves the file's position alone. */
int64_t gw_file_read_at(int file, void *data, int64_t most, int64_t offset);

/* Waits until the file is on its disk. */
bool gw_file_sync(int file);

/* A new file in the temporary folder, which goes when it is closed and no longer mapped. */
int gw_file_open_temporary(void);

/* Makes an empty one that stays, for a library that takes only a path. */
bool gw_file_make_temporary(char path[GW_PATH_BYTES]);

/* A file beside the one that it is to become. Where the file system allows it, it is not `lasting`
 * until it is complete, so a process that is killed leaves nothing behind. */
typedef struct gw_draft {
    char path[GW_PATH_BYTES + 32];
    bool lasting;
} gw_draft;

/* `old` is of the file that it replaces, or NULL. */
int gw_draft_open(const char *target, const gw_file_facts *old, gw_draft *draft);
bool gw_draft_keep(int file, gw_draft *draft);

/* Once it is kept and closed. */
bool gw_draft_rename(const gw_draft *draft, const char *target);

#endif
