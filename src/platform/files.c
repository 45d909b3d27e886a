#define _CRT_RAND_S /* NOLINT(bugprone-reserved-identifier): Windows then declares rand_s() */
#include "platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

static void name_draft(const char *target, unsigned long long tag, gw_draft *draft) {
    (void)snprintf(draft->path, sizeof draft->path, "%.*s.gridwave-%016llx",
                   gw_folder_length(target), target, tag);
}

#ifdef _WIN32
#include "platform/errors.h"

#include <io.h>

static int open_file(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    HANDLE handle = CreateFileA(path, access, GW_SHARE_ALL, NULL, disposition, flags, NULL);
    if (!gw_windows_ok(handle != INVALID_HANDLE_VALUE))
        return -1;
    const int file = _open_osfhandle((intptr_t)handle, _O_NOINHERIT);
    if (file < 0)
        CloseHandle(handle);
    return file;
}

FILE *gw_file_open_to_read(const char *path) {
    const int file = open_file(path, GENERIC_READ, OPEN_EXISTING, 0);
    FILE *stream = file < 0 ? NULL : _fdopen(file, "rb");
    if (file >= 0 && !stream)
        _close(file);
    return stream;
}

int gw_file_open_to_write(const char *path) {
    return open_file(path, GENERIC_WRITE, OPEN_EXISTING, 0);
}

int64_t gw_file_read_at(int file, void *data, int64_t most, int64_t offset) {
    const int64_t position = _telli64(file);
    if (position < 0 || _lseeki64(file, offset, SEEK_SET) < 0)
        return -1;
    const int got = _read(file, data, most < 1 << 30 ? (unsigned)most : 1 << 30);
    return _lseeki64(file, position, SEEK_SET) < 0 ? -1 : got;
}

bool gw_file_sync(int file) {
    return _commit(file) == 0;
}

bool gw_file_make_temporary(char path[GW_PATH_BYTES]) {
    return gw_windows_ok(GetTempFileNameA(gw_temporary_folder(), "gw", 0, path));
}

int gw_file_open_temporary(void) {
    char path[GW_PATH_BYTES];
    return gw_file_make_temporary(path) ? open_file(path, GENERIC_READ | GENERIC_WRITE,
                                                    OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE)
                                        : -1;
}

static bool set_doomed(int file, bool doomed) {
    FILE_DISPOSITION_INFO fate = {doomed};
    return gw_windows_ok(SetFileInformationByHandle((HANDLE)_get_osfhandle(file),
                                                    FileDispositionInfo, &fate, sizeof fate));
}

/* A server may refuse writes to a file that is marked for deletion. */
static bool is_remote(int file) {
    FILE_REMOTE_PROTOCOL_INFO protocol;
    return GetFileInformationByHandleEx((HANDLE)_get_osfhandle(file), FileRemoteProtocolInfo,
                                        &protocol, sizeof protocol);
}

/* It takes its permissions from its folder. */
int gw_draft_open(const char *target, const gw_file_facts *old, gw_draft *draft) {
    unsigned high, low;
    (void)old;
    if (rand_s(&high) != 0 || rand_s(&low) != 0)
        return -1;
    name_draft(target, (unsigned long long)high << 32 | low, draft);
    const int file = open_file(draft->path, GENERIC_READ | GENERIC_WRITE | DELETE, CREATE_NEW, 0);
    draft->lasting = file >= 0 && (is_remote(file) || !set_doomed(file, true));
    return file;
}

bool gw_draft_keep(int file, gw_draft *draft) {
    return draft->lasting = draft->lasting || set_doomed(file, false);
}

bool gw_draft_rename(const gw_draft *draft, const char *target) {
    return gw_windows_ok(MoveFileExA(draft->path, target, MOVEFILE_REPLACE_EXISTING));
}

#else
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

FILE *gw_file_open_to_read(const char *path) {
    return fopen(path, "rbe");
}

int gw_file_open_to_write(const char *path) {
    return open(path, O_WRONLY | O_CLOEXEC);
}

int64_t gw_file_read_at(int file, void *data, int64_t most, int64_t offset) {
    return pread(file, data, most, offset);
}

bool gw_file_sync(int file) {
    return fsync(file) == 0 || errno == EINVAL;
}

static int open_temporary(char *path) {
    (void)snprintf(path, GW_PATH_BYTES, "%s/gridwave-XXXXXX", gw_temporary_folder());
    return mkostemp(path, O_CLOEXEC);
}

bool gw_file_make_temporary(char path[GW_PATH_BYTES]) {
    const int file = open_temporary(path);
    return file >= 0 && close(file) == 0;
}

int gw_file_open_temporary(void) {
    char path[GW_PATH_BYTES];
    const int file = open_temporary(path);
    if (file >= 0)
        unlink(path);
    return file;
}

int gw_draft_open(const char *target, const gw_file_facts *old, gw_draft *draft) {
    unsigned long long tag;
    if (getentropy(&tag, sizeof tag) != 0)
        return -1;
    (void)snprintf(draft->path, sizeof draft->path, "%.*s.", gw_folder_length(target), target);
    int file = -1;
    if (access("/proc/self/fd", X_OK) == 0)
        file = open(draft->path, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    name_draft(target, tag, draft);
    if (file < 0) {
        file = open(draft->path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        draft->lasting = file >= 0;
    }
    if (file >= 0 && old) /* some file systems have no modes */
        (void)fchmod(file, old->mode);
    return file;
}

bool gw_draft_keep(int file, gw_draft *draft) {
    char open_file[32];
    (void)snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", file);
    return draft->lasting = draft->lasting || linkat(AT_FDCWD, open_file, AT_FDCWD, draft->path,
                                                     AT_SYMLINK_FOLLOW) == 0;
}

bool gw_draft_rename(const gw_draft *draft, const char *target) {
    return rename(draft->path, target) == 0;
}

#endif
