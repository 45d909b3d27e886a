/* Files that appear whole or not at all: written beside their place, then renamed into it. */
#include "io/output.h"

#include "platform/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct gw_output {
    FILE *stream;
    char path[GW_PATH_BYTES];   /* as given, for messages */
    char target[GW_PATH_BYTES]; /* with links followed */
    gw_draft draft;
    bool direct; /* a device or pipe, which cannot be replaced */
    bool replaces;
    gw_file_facts old;
    gw_mapping mapping;
    gw_watch watch;
    gw_finish_fn *finish;
    void *work;
};

/* Standard output or error, if that is the file; otherwise -1. */
static int standard_stream(const gw_file_facts *file) {
    gw_file_facts own;
    for (int number = STDOUT_FILENO; number <= STDERR_FILENO; number++)
        if (gw_descriptor_facts(number, &own) && own.device == file->device &&
            own.number == file->number)
            return number;
    return -1;
}

static gw_status locate(const char *path, gw_output *output) {
    if (!*path)
        return GW_BAD_FILE("the output's name is empty");
    output->replaces = gw_path_facts(path, &output->old);
    if (!output->replaces && errno != ENOENT)
        return gw_write_failure();
    (void)snprintf(output->path, sizeof output->path, "%s", path);
    memcpy(output->target, output->path, sizeof output->target);
    if (output->replaces) {
        if (output->old.folder)
            return GW_BAD_FILE("is a folder, not a file");
        if (standard_stream(&output->old) < 0 && access(path, W_OK) != 0)
            return gw_write_failure();
        output->direct = gw_output_is_direct(path);
    }
    return output->direct || gw_path_follow_links(output->target) ? GW_OK : gw_write_failure();
}

static gw_status open_stream(gw_output *output) {
    const int standard = output->direct ? standard_stream(&output->old) : -1;
    const gw_file_facts *old = output->replaces ? &output->old : NULL;
    const int file = standard >= 0    ? dup(standard)
                     : output->direct ? gw_file_open_to_write(output->target)
                                      : gw_draft_open(output->target, old, &output->draft);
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
    return gw_disk_require(output->target, bytes);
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
    gw_file_facts file;
    return gw_path_facts(path, &file) && (!file.regular || standard_stream(&file) >= 0);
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

static gw_status put_in_place(gw_output *output) {
    if (output->finish)
        GW_TRY(output->finish(output->work, &output->mapping));
    gw_mapping_close(&output->mapping);
    if (fflush(output->stream) != 0 || ferror(output->stream))
        return gw_write_failure();
    if (output->direct)
        return GW_OK;
    /* Only a file that replaces another waits for the disk: a power cut must not lose both. */
    if (output->replaces && !gw_file_sync(fileno(output->stream)))
        return gw_write_failure();
    GW_TRY(gw_watch_ask(&output->watch, 1));
    if (!gw_draft_keep(fileno(output->stream), &output->draft))
        return gw_write_failure();
    const bool closed = fclose(output->stream) == 0;
    output->stream = NULL;
    if (!closed || !gw_draft_rename(&output->draft, output->target))
        return gw_write_failure();
    output->draft.lasting = false;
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
    if (output->draft.lasting)
        unlink(output->draft.path);
    free(output->work);
    free(output);
}
