/* The TIFF files that hold an image, and the lists of their pages. */
#include "io/tiff/tiff.h"

#include <stdlib.h>
#include <string.h>

static void keep_message(const char *module, const char *format, va_list arguments) {
    char text[256];
    (void)module;
    (void)vsnprintf(text, sizeof text, format, arguments);
    gw_error_set(GW_ERROR_FILE, "%s", text + strspn(text, ": "));
}

/* libtiff reads through the source, since on Windows its builds differ on what a descriptor is. */
static tmsize_t read_on(thandle_t handle, void *data, tmsize_t most) {
    gw_tiff_files *files = handle;
    int64_t bytes;
    if (gw_source_read_some(&files->source, files->position, data, most, &bytes) != GW_OK)
        return -1;
    files->position += bytes;
    return bytes;
}

static toff_t size_of(thandle_t handle) {
    return ((const gw_tiff_files *)handle)->source.size;
}

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    gw_tiff_files *files = handle;
    offset += whence == SEEK_CUR   ? (toff_t)files->position
              : whence == SEEK_END ? size_of(files)
                                   : 0;
    if (offset > INT64_MAX / 2)
        return (toff_t)-1;
    files->position = (int64_t)offset;
    return offset;
}

static int leave_open(thandle_t handle) {
    (void)handle;
    return 0;
}

/* It insists on a way to write, which it does not use. */
#define ACCESSORS read_on, read_on, seek, leave_open, size_of, NULL, NULL

/* Mode "m" reads without mapping, which would count against an address-space cap. */
#if TIFFLIB_VERSION >= 20221213
static int on_report(TIFF *tiff, void *is_error, const char *module, const char *format,
                     va_list arguments) {
    (void)tiff;
    if (is_error)
        keep_message(module, format, arguments);
    return 1;
}

static TIFF *open_tiff(gw_tiff_files *files) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_report, "error");
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_report, NULL);
    TIFF *tiff = TIFFClientOpenExt("", "rm", files, ACCESSORS, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else /* before 4.5, libtiff has only handlers for the whole process */
static TIFF *open_tiff(gw_tiff_files *files) {
    TIFFSetErrorHandler(keep_message);
    TIFFSetWarningHandler(NULL);
    return TIFFClientOpen("", "rm", files, ACCESSORS);
}
#endif

gw_status gw_tiff_failure(void) {
    return GW_BAD_FILE("is cut off, damaged or beyond libtiff: %s", gw_last_error());
}

/* libtiff takes a directory that ends before its link to be the last, which would lose pages. */
static gw_status require_whole_directory(TIFF *tiff, bool big, gw_source *source) {
    const int count_bytes = big ? 8 : 2, entry_bytes = big ? 20 : 12, link_bytes = big ? 8 : 4;
    const int64_t offset = (int64_t)TIFFCurrentDirOffset(tiff);
    uint8_t count[8];
    GW_TRY(gw_source_read(source, offset, count, count_bytes));
    return gw_source_require(source, offset + count_bytes + link_bytes,
                             (int64_t)gw_unsigned_at(count, count_bytes, TIFFIsBigEndian(tiff)),
                             entry_bytes);
}

static void close_current(gw_tiff_files *files) {
    if (files->tiff)
        TIFFClose(files->tiff);
    files->tiff = NULL;
    gw_source_close(&files->source);
}

static gw_status open_file(gw_tiff_files *files, int64_t index) {
    if (files->tiff && files->current == index)
        return GW_OK;
    close_current(files);
    files->current = index;
    GW_TRY(gw_source_open(files->list[index].path, false, &files->source));
    files->position = 0;
    gw_error_set(GW_ERROR_FILE, "it has no page");
    files->tiff = open_tiff(files);
    if (!files->tiff)
        return gw_tiff_failure();
    uint8_t version[2];
    GW_TRY(gw_source_read(&files->source, 2, version, sizeof version));
    files->big = gw_unsigned_at(version, 2, TIFFIsBigEndian(files->tiff)) == TIFF_VERSION_BIG;
    return GW_OK;
}

static gw_status list_pages(gw_tiff_files *files, int64_t index) {
    gw_tiff_file *file = &files->list[index];
    GW_TRY(open_file(files, index));
    for (;;) {
        GW_TRY(require_whole_directory(files->tiff, files->big, &files->source));
        GW_TRY(gw_io_grow(file->count, sizeof *file->pages, &file->pages, &file->capacity));
        file->pages[file->count] = gw_tiff_page_form(files->tiff);
        file->pages[file->count++].series = gw_tiff_series_hash(gw_tiff_description(files));
        if (TIFFLastDirectory(files->tiff))
            return GW_OK;
        gw_error_set(GW_ERROR_FILE, "the list of pages runs in a circle");
        if (!TIFFReadDirectory(files->tiff))
            return gw_tiff_failure();
    }
}

gw_status gw_tiff_files_add(gw_tiff_files *files, const char *path, int64_t *index) {
    for (*index = files->count - 1; *index >= 0; --*index)
        if (strcmp(files->list[*index].path, path) == 0)
            return GW_OK;
    GW_TRY(gw_io_grow(files->count, sizeof *files->list, &files->list, &files->capacity));
    *index = files->count;
    files->list[*index] = (gw_tiff_file){.path = strdup(path)};
    if (!files->list[*index].path)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory");
    files->count++;
    return gw_tiff_files_blame(files, list_pages(files, *index));
}

gw_status gw_tiff_files_go(gw_tiff_files *files, gw_tiff_plane plane) {
    gw_status status = open_file(files, plane.file);
    if (status == GW_OK && TIFFCurrentDirOffset(files->tiff) != plane.page->offset &&
        !TIFFSetSubDirectory(files->tiff, plane.page->offset))
        status = gw_tiff_failure();
    return gw_tiff_files_blame(files, status);
}

gw_status gw_tiff_files_blame(const gw_tiff_files *files, gw_status status) {
    return files->current == 0 ? status : gw_path_blame(files->list[files->current].path, status);
}

const char *gw_tiff_description(const gw_tiff_files *files) {
    const char *description = "";
    TIFFGetField(files->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    return description;
}

void gw_tiff_files_close(gw_tiff_files *files) {
    close_current(files);
    for (int64_t i = 0; i < files->count; i++) {
        free(files->list[i].path);
        free(files->list[i].pages);
    }
    free(files->list);
}
