/* Files that appear whole or not at all: written beside their place, then renamed into it. */
#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40 /* as in the kernel */
};

struct gw_output {
    FILE *stream;
    char path[PATH_MAX];       /* as given, for messages */
    char target[PATH_MAX];     /* with links followed */
    char draft[PATH_MAX + 32]; /* a name beside the target */
    bool direct;               /* a device or pipe, which cannot be replaced */
    bool named;                /* the draft exists under its name */
    bool replaces;
    struct stat old;
    gw_mapping mapping;
    gw_watch watch;
    gw_finish_fn *finish;
    void *work;
};

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Unlike realpath(), this follows a link to a file that is not there yet. */
static gw_status follow_links(char *path) {
    char link[PATH_MAX];
    for (int links = 0; links < MOST_LINKS; links++) {
        const ssize_t length = readlink(path, link, sizeof link);
        if (length <= 0)
            return GW_OK;
        const int kept = link[0] == '/' ? 0 : folder_length(path);
        if (kept + length >= PATH_MAX)
            break;
        memcpy(path + kept, link, length);
        path[kept + length] = '\0';
    }
    errno = ELOOP;
    return gw_write_failure();
}

/* Standard output or error, if that is the file; otherwise -1. */
static int standard_stream(const struct stat *file) {
    struct stat own;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
        if (fstat(number, &own) == 0 && own.st_dev == file->st_dev && own.st_ino == file->st_ino)
            return number;
    return -1;
}

static gw_status locate(const char *path, gw_output *output) {
    if (!*path)
        return GW_BAD_FILE("the output's name is empty");
    output->replaces = stat(path, &output->old) == 0;
    if (!output->replaces && errno != ENOENT)
        return gw_write_failure();
    (void)snprintf(output->path, sizeof output->path, "%s", path);
    memcpy(output->target, output->path, sizeof output->target);
    if (output->replaces) {
        if (S_ISDIR(output->old.st_mode))
            return GW_BAD_FILE("is a folder, not a file");
        if (standard_stream(&output->old) < 0 && access(path, W_OK) != 0)
            return gw_write_failure();
        output->direct = gw_output_is_direct(path);
    }
    return output->direct ? GW_OK : follow_links(output->target);
}

/* Where the file system allows it, the draft has no name until it is complete, so a process that
 * is killed leaves nothing behind. */
static int open_draft(gw_output *output) {
    unsigned long long tag;
    if (getentropy(&tag, sizeof tag) != 0)
        return -1;
    const int folder = folder_length(output->target);
    (void)snprintf(output->draft, sizeof output->draft, "%.*s.", folder, output->target);
    int file = -1;
    if (access("/proc/self/fd", X_OK) == 0)
        file = open(output->draft, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    (void)snprintf(output->draft + folder, sizeof output->draft - folder, ".gridwave-%016llx", tag);
    if (file < 0) {
        file = open(output->draft, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        output->named = file >= 0;
    }
    if (file >= 0 && output->replaces) /* some file systems have no modes */
        (void)fchmod(file, output->old.st_mode & ACCESSPERMS);
    return file;
}

static gw_status open_stream(gw_output *output) {
    const int standard = output->direct ? standard_stream(&output->old) : -1;
    const int file = standard >= 0    ? dup(standard)
                     : output->direct ? open(output->target, O_WRONLY | O_CLOEXEC)
                                      : open_draft(output);
    if (file < 0)
        return errno == ENOENT ? GW_BAD_FILE("cannot be written: its folder does not exist")
                               : gw_write_failure();
    output->stream = fdopen(file, "wb");
    if (output->stream)
        return GW_OK;
    const gw_status status = gw_write_failure();
    close(file);
    return status;
}

static gw_status begin(const char *path, int64_t bytes, bool checking, gw_output *output) {
    GW_TRY(locate(path, output));
    /* Opening a pipe would wait for its reader, and closing it would end the reader's input. */
    if (output->direct)
        return checking ? GW_OK : open_stream(output);
    GW_TRY(open_stream(output));
    return gw_disk_require(fileno(output->stream), bytes);
}

gw_status gw_output_begin(const char *path, int64_t bytes, gw_watch watch, gw_output **output,
                          FILE **stream) {
    gw_output *made;
    gw_status status = gw_io_allocate(1, sizeof *made, &made);
    if (status == GW_OK) {
        made->watch = watch;
        status = begin(path, bytes, !output, made);
    }
    if (status != GW_OK || !output) {
        gw_output_discard(made);
        made = NULL;
    }
    if (output) {
        *output = made;
        *stream = made ? made->stream : NULL;
    }
    return gw_path_blame(path, status);
}

gw_status gw_output_check(const char *path) {
    GW_REQUIRE(path);
    return gw_output_begin(path, 0, (gw_watch){0}, NULL, NULL);
}

gw_status gw_output_open(const char *path, gw_output **output, FILE **stream) {
    GW_REQUIRE(path);
    GW_REQUIRE(output);
    GW_REQUIRE(stream);
    return gw_output_begin(path, 0, (gw_watch){0}, output, stream);
}

bool gw_output_is_direct(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && (!S_ISREG(file.st_mode) || standard_stream(&file) >= 0);
}

gw_status gw_output_map(gw_output *output, int64_t offset, int64_t bytes, void **data) {
    if (fflush(output->stream) != 0)
        return gw_write_failure();
    return gw_mapping_open(fileno(output->stream), offset, bytes, true, &output->mapping, data);
}

gw_status gw_output_map_temporary(gw_output *output, int64_t bytes, void **data) {
    return gw_mapping_open_temporary(bytes, &output->mapping, data);
}

void gw_output_defer(gw_output *output, gw_finish_fn *finish, void *work) {
    output->finish = finish;
    output->work = work;
}

static bool name_draft(gw_output *output) {
    char open_file[32];
    (void)snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", fileno(output->stream));
    output->named = linkat(AT_FDCWD, open_file, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW) == 0;
    return output->named;
}

static gw_status put_in_place(gw_output *output) {
    if (output->finish)
        GW_TRY(output->finish(output->work, &output->mapping));
    gw_mapping_close(&output->mapping);
    if (fflush(output->stream) != 0 || ferror(output->stream))
        return gw_write_failure();
    if (output->direct)
        return GW_OK;
    /* Only a file that replaces another waits for the disk: a power cut must not lose both. */
    if (output->replaces && fsync(fileno(output->stream)) != 0 && errno != EINVAL)
        return gw_write_failure();
    GW_TRY(gw_watch_ask(&output->watch, 1));
    if (!output->named && !name_draft(output))
        return gw_write_failure();
    const bool closed = fclose(output->stream) == 0;
    output->stream = NULL;
    if (!closed || rename(output->draft, output->target) != 0)
        return gw_write_failure();
    output->named = false;
    return GW_OK;
}

gw_status gw_output_commit(gw_output *output) {
    GW_REQUIRE(output);
    const gw_status status = gw_path_blame(output->path, put_in_place(output));
    gw_output_discard(output);
    return status;
}

void gw_output_discard(gw_output *output) {
    if (!output)
        return;
    gw_mapping_close(&output->mapping);
    if (output->stream)
        (void)fclose(output->stream);
    if (output->named)
        unlink(output->draft);
    free(output->work);
    free(output);
}
