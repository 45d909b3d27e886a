/* Writing one dataset as an HDF5 file.
 *
 * libhdf5 writes only to a path, and an output has none until it is complete. So the library makes
 * the file in the temporary folder, and that is copied. Uncompressed values are only a hole there,
 * and go straight to the output. */
#include "io/hdf5/codec.h"
#include "platform/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ALIGNMENT = 64,        /* so that the values can be mapped as an array of any type */
    CHUNK_BYTES = 1 << 20, /* the most that the library's readers cache by default */
    COPY_BYTES = 1 << 20
};

typedef struct draft {
    gw_writer *writer;
    gw_hdf5 h5;
    gw_dtype dtype;
    char path[GW_PATH_BYTES];
    bool lingers; /* Windows does not remove a file that the library has open */
    int64_t hole, hole_bytes;
} draft;

static bool is_packed(const gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    return writer->options.compress && view->ndim > 0 && gw_view_count(view) > 0;
}

gw_status gw_hdf5_check(gw_writer *writer) {
    const gw_dtype dtype = writer->image.view.dtype;
    writer->recodes = is_packed(writer) || gw_standard_dtype(dtype) != dtype;
    return GW_OK;
}

/* Halves the slowest axes first, and then the longer side of the plane. Colour stays together. */
static void choose_chunks(const gw_image *image, gw_hdf5_chunks *chunks) {
    gw_view chunk = image->view;
    const int last = chunk.ndim - 1, end = last - (last > 0 && image->axes[last] == 'S');
    while (gw_view_count(&chunk) * gw_dtype_size(chunks->block.dtype) > CHUNK_BYTES) {
        int axis = 0;
        while (chunk.shape[axis] == 1)
            axis++;
        axis += axis == end - 1 && chunk.shape[end] > chunk.shape[axis];
        chunk.shape[axis] = gw_divide_up(chunk.shape[axis], 2);
    }
    for (int axis = 0; axis < chunk.ndim; axis++)
        chunks->shape[axis] = chunk.shape[axis];
}

static hid_t make_list(gw_hdf5 *h5, const char *kind) {
    return gw_hdf5_hold(h5, h5->H5Pcreate(gw_hdf5_constant(h5, kind)));
}

/* Without times, so that like runs give like files. */
static hid_t make_dataset(draft *made, hid_t file, const gw_hdf5_chunks *chunks) {
    gw_hdf5 *h5 = &made->h5;
    const gw_writer *writer = made->writer;
    const gw_view *view = &writer->image.view;
    const gw_hdf5_detail *detail = writer->own ? writer->own->detail : NULL;
    hsize_t shape[GW_MAX_AXES], chunk[GW_MAX_AXES];
    for (int axis = 0; axis < view->ndim; axis++) {
        shape[axis] = view->shape[axis];
        chunk[axis] = chunks->shape[axis];
    }
    const hid_t links = make_list(h5, "H5P_CLS_LINK_CREATE_ID_g");
    const hid_t layout = make_list(h5, "H5P_CLS_DATASET_CREATE_ID_g");
    const bool set = is_packed(writer)
                         ? h5->H5Pset_chunk(layout, view->ndim, chunk) >= 0 &&
                               h5->H5Pset_shuffle(layout) >= 0 && h5->H5Pset_deflate(layout, 1) >= 0
                         : h5->H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY) >= 0 &&
                               h5->H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER) >= 0;
    if (!set || h5->H5Pset_obj_track_times(layout, false) < 0 ||
        h5->H5Pset_create_intermediate_group(links, 1) < 0)
        return H5I_INVALID_HID;
    const hid_t space = gw_hdf5_hold(h5, h5->H5Screate_simple(view->ndim, shape, NULL));
    const hid_t type = gw_hdf5_make_type(h5, made->dtype, false);
    const char *name = detail && detail->name[0] ? detail->name : "data";
    return gw_hdf5_hold(h5, h5->H5Dcreate2(file, name, type, space, links, layout, H5P_DEFAULT));
}

static gw_status draft_failure(const draft *made) {
    return GW_BAD_FILE("cannot be written: libhdf5 failed on its draft in %s ($TMPDIR): %s",
                       gw_temporary_folder(), made->h5.cause);
}

static gw_status fill_draft(draft *made, hid_t file) {
    gw_hdf5 *h5 = &made->h5;
    gw_writer *writer = made->writer;
    const gw_view *view = &writer->image.view;
    gw_hdf5_chunks chunks = {.h5 = h5,
                             .block = {.dtype = made->dtype, .swapped = GW_HOST_BIG_ENDIAN},
                             .threads = writer->options.threads};
    if (is_packed(writer))
        choose_chunks(&writer->image, &chunks);
    chunks.dataset = make_dataset(made, file, &chunks);
    if (chunks.dataset < 0 || !gw_hdf5_write_attributes(writer, h5, chunks.dataset))
        return draft_failure(made);
    if (is_packed(writer)) {
        const gw_status status = gw_hdf5_write_chunks(&chunks, view, &writer->sink.watch);
        return status == GW_ERROR_FILE ? draft_failure(made) : status;
    }
    made->hole_bytes = gw_view_count(view) * (int64_t)gw_dtype_size(made->dtype);
    made->hole = made->hole_bytes ? (int64_t)h5->H5Dget_offset(chunks.dataset) : 0;
    return made->hole < 0 ? draft_failure(made) : GW_OK;
}

/* The name goes as soon as both sides have the file open, so that nothing is left behind. */
static gw_status make_draft(draft *made, gw_source *source) {
    gw_hdf5 *h5 = &made->h5;
    GW_TRY(gw_hdf5_enter(h5));
    if (!gw_file_make_temporary(made->path))
        return GW_BAD_FILE("needs a draft in %s ($TMPDIR), which cannot be written: %s",
                           gw_temporary_folder(), strerror(errno));
    const hid_t access = make_list(h5, "H5P_CLS_FILE_ACCESS_ID_g");
    h5->H5Pset_alignment(access, 1, ALIGNMENT);
    const hid_t file = h5->H5Fcreate(made->path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    gw_status status = file < 0 ? draft_failure(made) : gw_source_open(made->path, false, source);
    made->lingers = unlink(made->path) != 0;
    if (status == GW_OK)
        status = fill_draft(made, file);
    gw_hdf5_release(h5, 0);
    if (file >= 0 && h5->H5Fclose(file) < 0 && status == GW_OK)
        status = draft_failure(made);
    if (status == GW_OK && fseeko(source->stream, 0, SEEK_END) == 0)
        source->size = ftello(source->stream);
    return status;
}

static gw_status copy_bytes(gw_source *source, int64_t at, int64_t end, gw_sink *sink) {
    char *buffer;
    gw_status status = gw_io_allocate(gw_clamp(end - at, 1, COPY_BYTES), 1, &buffer);
    for (; status == GW_OK && at < end; at += COPY_BYTES) {
        const int64_t bytes = gw_min(end - at, COPY_BYTES);
        status = gw_source_read(source, at, buffer, bytes);
        if (status == GW_OK)
            status = gw_sink_write(sink, buffer, bytes);
    }
    free(buffer);
    return status;
}

static gw_status copy_draft(const draft *made, gw_source *source) {
    gw_sink *sink = &made->writer->sink;
    if (source->size < gw_max(made->hole + made->hole_bytes, 1))
        return draft_failure(made);
    GW_TRY(copy_bytes(source, 0, made->hole, sink));
    if (made->hole_bytes > 0)
        GW_TRY(gw_sink_array(sink, &made->writer->image.view, made->dtype, false));
    return copy_bytes(source, made->hole + made->hole_bytes, source->size, sink);
}

gw_status gw_hdf5_write(gw_writer *writer) {
    draft made = {.writer = writer, .dtype = gw_standard_dtype(writer->image.view.dtype)};
    gw_source source = {0};
    gw_status status = make_draft(&made, &source);
    gw_hdf5_leave(&made.h5);
    if (status == GW_OK)
        status = copy_draft(&made, &source);
    gw_source_close(&source);
    if (made.lingers)
        unlink(made.path);
    return status;
}
