/* Preloaded into the tool, this shows it the cgroup files under ./machine in place of the system's.
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

FILE *fopen64(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");
    char moved[PATH_MAX];
    (void)snprintf(moved, sizeof moved, "machine%s", path);
    return real(strstr(path, "cgroup") || strstr(path, "mountinfo") ? moved : path, mode);
}
