/* The files are described in cgroups(7), proc(5) and the kernel's admin-guide/cgroup-v2. */
#include "system/cgroups.h"

#include "base/status.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __linux__

enum {
    LINE_BYTES = 2 * PATH_MAX
};

static const double NO_LIMIT = 0x1p62; /* version 1 writes "none" as a number near 2^63 */

/* The process's group under one controller. */
typedef struct cgroup {
    int version;
    char folder[PATH_MAX];
    size_t mount_length; /* the start of `folder` that is the highest group in sight */
} cgroup;

/* The number after `key` at the start of a line of the file. NaN if there is none, as for "max". */
static double read_number(const char *folder, const char *name, const char *key, int column) {
    char line[LINE_BYTES];
    double number = NAN;
    (void)snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return NAN;
    while (isnan(number) && fgets(line, sizeof line, file)) {
        char *end = line + strlen(key);
        for (int i = 0; i <= column && strncmp(line, key, strlen(key)) == 0; i++) {
            const char *start = end;
            const long long value = strtoll(start, &end, 10);
            number = end == start || value < 0 ? NAN : (double)value;
        }
    }
    (void)fclose(file);
    return number;
}

static bool is_listed(const char *word, char *commas) {
    for (const char *item; (item = strsep(&commas, ","));)
        if (strcmp(item, word) == 0)
            return true;
    return false;
}

/* From lines of "ID:CONTROLLERS:PATH". Version 2 lists no controllers, and has those that version
 * 1 does not. Returns the version, or 0. */
static int find_path(const char *controller, char path[PATH_MAX]) {
    char line[LINE_BYTES];
    int version = 0;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return 0;
    while (version != 1 && fgets(line, sizeof line, file)) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const bool unified = rest && !*controllers;
        if (unified || (rest && is_listed(controller, controllers))) {
            version = unified ? 2 : 1;
            (void)snprintf(path, PATH_MAX, "%s", strsep(&rest, "\n"));
        }
    }
    (void)fclose(file);
    return version;
}

/* mountinfo writes a space or a backslash as three octal digits after a backslash. */
static char *unescape(char *text) {
    for (char *at = text; (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return text;
}

/* A line is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". In a container ROOT is often
 * the container's own group, which the path then starts with. */
static void read_mount(char *line, const char *controller, const char *path, cgroup *group) {
    char *tail = strstr(line, group->version == 1 ? " - cgroup " : " - cgroup2 "), *field[5];
    if (!tail || (group->version == 1 && !is_listed(controller, strrchr(tail, ' ') + 1)))
        return;
    for (int i = 0; i < GW_COUNT_OF(field); i++)
        if (!(field[i] = strsep(&line, " ")))
            return;
    const char *root = unescape(field[3]), *point = unescape(field[4]);
    const size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, shared) == 0 && (path[shared] == '/' || path[shared] == '\0') &&
        snprintf(group->folder, PATH_MAX, "%s%s", point, path + shared) < PATH_MAX)
        group->mount_length = strlen(point);
}

static bool find_group(const char *controller, cgroup *group) {
    char path[PATH_MAX], line[LINE_BYTES];
    group->version = find_path(controller, path);
    group->mount_length = 0;
    FILE *file = group->version ? fopen("/proc/self/mountinfo", "re") : NULL;
    if (!file)
        return false;
    while (!group->mount_length && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        read_mount(line, controller, path, group);
    }
    (void)fclose(file);
    return group->mount_length > 0;
}

/* The least over the process's group and those above it, whose limits hold too. `measure` gives
 * NaN for a group without a limit. */
static double least(const char *controller, double measure(const cgroup *)) {
    cgroup group;
    double found = INFINITY;
    for (bool more = find_group(controller, &group); more;) {
        found = fmin(found, measure(&group));
        char *slash = strrchr(group.folder + group.mount_length, '/');
        if ((more = slash != NULL))
            *slash = '\0';
    }
    return found;
}

static double cpu_quota(const cgroup *group) {
    const char *folder = group->folder;
    if (group->version == 2)
        return read_number(folder, "cpu.max", "", 0) / read_number(folder, "cpu.max", "", 1);
    return read_number(folder, "cpu.cfs_quota_us", "", 0) /
           read_number(folder, "cpu.cfs_period_us", "", 0);
}

/* Past memory.high a group is not killed, but slowed almost to a halt. */
static double memory_limit(const cgroup *group) {
    const char *folder = group->folder;
    const double limit = group->version == 1 ? read_number(folder, "memory.limit_in_bytes", "", 0)
                                             : fmin(read_number(folder, "memory.max", "", 0),
                                                    read_number(folder, "memory.high", "", 0));
    return limit < NO_LIMIT ? limit : NAN;
}

/* The usage includes cached files, which the kernel drops when memory is needed. */
static double memory_left(const cgroup *group) {
    static const char *const names[][3] = {
        {"memory.usage_in_bytes", "total_active_file ", "total_inactive_file "},
        {"memory.current", "active_file ", "inactive_file "}};
    const char *const *name = names[group->version - 1];
    const double limit = memory_limit(group);
    if (isnan(limit))
        return NAN;
    double used = read_number(group->folder, name[0], "", 0);
    for (int i = 1; i <= 2; i++)
        used -= fmax(read_number(group->folder, "memory.stat", name[i], 0), 0);
    return fmax(limit - fmax(used, 0), 0);
}

double gw_cgroup_cores(void) {
    return least("cpu", cpu_quota);
}

double gw_cgroup_memory_limit(void) {
    return least("memory", memory_limit);
}

double gw_cgroup_memory_left(void) {
    return least("memory", memory_left);
}

double gw_linux_memory_available(void) {
    return 1024 * read_number("/proc", "meminfo", "MemAvailable:", 0);
}

#endif
