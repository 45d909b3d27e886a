/* Paths, and what they lead to. On Windows they are in the process's code page, which the tool's
 * manifest makes UTF-8. A failure here, as in all of this folder, sets errno. */
#ifndef GW_PLATFORM_PATHS_H
#define GW_PLATFORM_PATHS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#define GW_SEPARATORS "/\\"
#else
#define GW_SEPARATORS "/"
#endif

enum {
    GW_PATH_BYTES = 4096, /* Linux's limit */
    GW_NAME_BYTES = 768   /* Windows's 255 characters */
};

/* Up to and with the last separator, or a drive's colon. */
int gw_folder_length(const char *path);

/* Whether a relative path stays within the folder that it starts from, links aside. */
bool gw_path_stays_below(const char *path);

/* As strcmp(), but 0 for any two spellings of one name. */
int gw_name_compare(const char *a, const char *b);

/* Replaces a link with its target, which on Linux need not be there yet. `path` has room for
 * GW_PATH_BYTES. */
bool gw_path_follow_links(char *path);

typedef struct gw_file_facts {
    bool regular, folder;    /* a device or a pipe is neither */
    uint64_t device, number; /* which together tell a file from all others */
    int64_t size;
    unsigned mode;
} gw_file_facts;

bool gw_path_facts(const char *path, gw_file_facts *facts);
bool gw_descriptor_facts(int file, gw_file_facts *facts);

bool gw_make_folder(const char *path);

/* The free bytes on the disk of a path's folder; infinite if it does not say. */
double gw_disk_room(const char *path);

/* $TMPDIR, or else /var/tmp, which unlike /tmp is seldom held in memory; or Windows's %TEMP%. */
const char *gw_temporary_folder(void);

#endif
