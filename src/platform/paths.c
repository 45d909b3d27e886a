#include "platform/paths.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *variable_or(const char *name, const char *usual) {
    const char *value = getenv(name);
    return value && *value ? value : usual;
}

#ifdef _WIN32
#include "platform/errors.h"

#include <direct.h>
#include <io.h>

static int drive_length(const char *path) {
    return path[0] && path[1] == ':' ? 2 : 0;
}

int gw_name_compare(const char *a, const char *b) {
    wchar_t wide[2][GW_NAME_BYTES];
    if (!MultiByteToWideChar(CP_ACP, 0, a, -1, wide[0], GW_NAME_BYTES) ||
        !MultiByteToWideChar(CP_ACP, 0, b, -1, wide[1], GW_NAME_BYTES))
        return strcmp(a, b);
    return CompareStringOrdinal(wide[0], -1, wide[1], -1, TRUE) - CSTR_EQUAL;
}

static HANDLE open_for_facts(const char *path) {
    return CreateFileA(path, FILE_READ_ATTRIBUTES, GW_SHARE_ALL, NULL, OPEN_EXISTING,
                       FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

bool gw_path_follow_links(char *path) {
    const DWORD attributes = GetFileAttributesA(path);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return true;
    char target[GW_PATH_BYTES];
    HANDLE file = open_for_facts(path);
    if (!gw_windows_ok(file != INVALID_HANDLE_VALUE))
        return false;
    const DWORD length = GetFinalPathNameByHandleA(file, target, sizeof target, 0);
    const bool found = gw_windows_ok(length > 0 && length < sizeof target);
    CloseHandle(file);
    if (found)
        strcpy(path, target);
    return found;
}

/* The C library's stat() gives every file the number 0. */
static bool handle_facts(HANDLE file, gw_file_facts *facts) {
    BY_HANDLE_FILE_INFORMATION about;
    *facts = (gw_file_facts){.device = UINT64_MAX, .number = (uintptr_t)file};
    if (GetFileType(file) != FILE_TYPE_DISK)
        return true;
    if (!gw_windows_ok(GetFileInformationByHandle(file, &about)))
        return false;
    facts->folder = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    facts->regular = !facts->folder;
    facts->device = about.dwVolumeSerialNumber;
    facts->number = (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow;
    facts->size = (int64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow;
    return true;
}

bool gw_path_facts(const char *path, gw_file_facts *facts) {
    HANDLE file = open_for_facts(path);
    if (!gw_windows_ok(file != INVALID_HANDLE_VALUE))
        return false;
    const bool known = handle_facts(file, facts);
    CloseHandle(file);
    facts->number *= facts->device != UINT64_MAX; /* a device is not known by a passing handle */
    return known;
}

bool gw_descriptor_facts(int file, gw_file_facts *facts) {
    return handle_facts((HANDLE)_get_osfhandle(file), facts);
}

bool gw_make_folder(const char *path) {
    return _mkdir(path) == 0;
}

static double folder_room(const char *folder) {
    ULARGE_INTEGER bytes;
    return GetDiskFreeSpaceExA(folder, &bytes, NULL, NULL) ? (double)bytes.QuadPart : INFINITY;
}

const char *gw_temporary_folder(void) {
    return variable_or("TMPDIR", variable_or("TEMP", "."));
}

#else
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40 /* as in the kernel */
};

static int drive_length(const char *path) {
    (void)path;
    return 0;
}

int gw_name_compare(const char *a, const char *b) {
    return strcmp(a, b);
}

bool gw_path_follow_links(char *path) {
    char link[GW_PATH_BYTES];
    for (int links = 0; links < MOST_LINKS; links++) {
        const ssize_t length = readlink(path, link, sizeof link);
        if (length <= 0)
            return true;
        const int kept = link[0] == '/' ? 0 : gw_folder_length(path);
        if (kept + length >= GW_PATH_BYTES)
            break;
        memcpy(path + kept, link, length);
        path[kept + length] = '\0';
    }
    errno = ELOOP;
    return false;
}

static bool take_facts(int result, const struct stat *file, gw_file_facts *facts) {
    if (result == 0)
        *facts = (gw_file_facts){S_ISREG(file->st_mode), S_ISDIR(file->st_mode),
                                 file->st_dev,           file->st_ino,
                                 file->st_size,          file->st_mode & ACCESSPERMS};
    return result == 0;
}

bool gw_path_facts(const char *path, gw_file_facts *facts) {
    struct stat file;
    return take_facts(stat(path, &file), &file, facts);
}

bool gw_descriptor_facts(int file, gw_file_facts *facts) {
    struct stat own;
    return take_facts(fstat(file, &own), &own, facts);
}

bool gw_make_folder(const char *path) {
    return mkdir(path, 0777) == 0;
}

static double folder_room(const char *folder) {
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks > 0
               ? (double)disk.f_bavail * (double)disk.f_frsize
               : INFINITY;
}

const char *gw_temporary_folder(void) {
    return variable_or("TMPDIR", "/var/tmp");
}

#endif

int gw_folder_length(const char *path) {
    int length = (int)strlen(path);
    while (length > drive_length(path) && !strchr(GW_SEPARATORS, path[length - 1]))
        length--;
    return length;
}

bool gw_path_stays_below(const char *path) {
    if (drive_length(path) > 0 || strspn(path, GW_SEPARATORS) > 0)
        return false;
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if (strspn(dots + 2, GW_SEPARATORS) > 0)
            return false;
    return true;
}

double gw_disk_room(const char *path) {
    char folder[GW_PATH_BYTES];
    (void)snprintf(folder, sizeof folder, "%.*s./", gw_folder_length(path), path);
    return folder_room(folder);
}
