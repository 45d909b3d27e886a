/* Reading one dataset of an HDF5 file. libhdf5 finds the values. Those that lie plainly in the file
 * are then read or mapped as any other format's, and most chunks are unpacked here, on all threads.
 */
#include "io/hdf5/codec.h"

#include <string.h>

typedef struct hdf5_state {
    gw_hdf5 h5;
    gw_hdf5_dataset dataset;
    gw_hdf5_chunks chunks;
    bool plain;   /* the values are the dataset's block */
    bool chunked; /* in chunks whose filters are all known here */
} hdf5_state;

/* A link may have led to another. */
static bool is_in_this_file(const gw_reader *reader) {
    const hdf5_state *state = reader->state;
    char name[GW_PATH_BYTES] = "";
    return state->h5.H5Fget_name(state->dataset.id, name, sizeof name) > 0 &&
           strcmp(name, reader->path) == 0;
}

static gw_status find_block(gw_reader *reader) {
    hdf5_state *state = reader->state;
    gw_hdf5_dataset *dataset = &state->dataset;
    const haddr_t offset = state->h5.H5Dget_offset(dataset->id);
    if (state->h5.H5Dget_storage_size(dataset->id) == 0 || offset == HADDR_UNDEF ||
        !is_in_this_file(reader))
        return GW_OK;
    dataset->block.offset = (int64_t)offset;
    state->plain = !dataset->padded;
    return gw_block_require(&reader->source, &dataset->block, &reader->image.view);
}

static gw_status find_filters(hdf5_state *state, hid_t layout) {
    gw_hdf5 *h5 = &state->h5;
    gw_hdf5_chunks *chunks = &state->chunks;
    const int count = h5->H5Pget_nfilters(layout);
    char name[64] = "";
    int lacking = -1;
    state->chunked &= count >= 0 && count <= GW_HDF5_MOST_FILTERS;
    for (int i = 0; i < count; i++) {
        unsigned flags, first = 0;
        size_t settings = 1;
        char own[sizeof name] = "";
        const int filter =
            h5->H5Pget_filter2(layout, i, &flags, &settings, &first, sizeof own, own, NULL);
        state->chunked &=
            gw_hdf5_knows_filter(filter) &&
            (filter != H5Z_FILTER_SHUFFLE || first == gw_dtype_size(chunks->block.dtype));
        if (state->chunked)
            chunks->filters[chunks->filter_count++] = filter;
        if (h5->H5Zfilter_avail(filter) <= 0) {
            lacking = filter;
            memcpy(name, own, sizeof name);
        }
    }
    if (state->chunked || lacking < 0)
        return GW_OK;
    return GW_BAD_FILE("is packed with HDF5 filter %d (%.*s), which needs its plugin in "
                       "$HDF5_PLUGIN_PATH",
                       lacking,
                       (int)strspn(name, "abcdefghijklmnopqrstuvwxyz"
                                         "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -_"),
                       name);
}

static gw_status find_chunks(gw_reader *reader, hid_t layout) {
    hdf5_state *state = reader->state;
    const gw_hdf5_dataset *dataset = &state->dataset;
    gw_hdf5 *h5 = &state->h5;
    gw_hdf5_chunks *chunks = &state->chunks;
    *chunks = (gw_hdf5_chunks){h5, dataset->id, dataset->block, .threads = reader->options.threads};
    hsize_t sizes[GW_MAX_AXES] = {0};
    unsigned unfiltered_edges = 0;
    double bytes = (double)gw_dtype_size(dataset->block.dtype);
    if (h5->H5Pget_chunk(layout, GW_MAX_AXES, sizes) != dataset->ndim ||
        h5->H5Pget_chunk_opts(layout, &unfiltered_edges) < 0)
        bytes = 0;
    for (int axis = 0; axis < dataset->ndim; axis++) {
        chunks->shape[axis] = (int64_t)sizes[axis];
        bytes *= (double)sizes[axis];
    }
    if (dataset->ndim == 0 || bytes == 0 || bytes > UINT32_MAX)
        return GW_BAD_FILE("is damaged: its chunks do not fit its dataset");
    state->chunked = !dataset->padded && !unfiltered_edges;
    return find_filters(state, layout);
}

static gw_status find_values(gw_reader *reader) {
    hdf5_state *state = reader->state;
    gw_hdf5 *h5 = &state->h5;
    const hid_t id = state->dataset.id, layout = gw_hdf5_hold(h5, h5->H5Dget_create_plist(id));
    const H5D_layout_t kind = h5->H5Pget_layout(layout);
    const gw_view *view = &reader->image.view;
    const hsize_t bytes = gw_view_count(view) * gw_dtype_size(view->dtype);
    if (kind == H5D_LAYOUT_ERROR)
        return gw_hdf5_failure(h5);
    if (h5->H5Pget_external_count(layout) != 0) /* which could name any file on the machine */
        return GW_BAD_FILE("keeps its values in raw files beside it; read those (--raw-shape, "
                           "--raw-dtype)");
    if (kind == H5D_VIRTUAL)
        gw_notes_add(&reader->notes, "its dataset is a view of others; where one is missing, the "
                                     "fill value is read");
    if (kind == H5D_COMPACT && h5->H5Dget_storage_size(id) < bytes)
        return GW_BAD_FILE("is damaged: its dataset is shorter than its shape");
    return kind == H5D_CONTIGUOUS ? find_block(reader)
           : kind == H5D_CHUNKED  ? find_chunks(reader, layout)
                                  : GW_OK;
}

static gw_status hdf5_header(gw_reader *reader) {
    hdf5_state *state = reader->state;
    gw_hdf5 *h5 = &state->h5;
    gw_hdf5_dataset *dataset = &state->dataset;
    GW_TRY(gw_io_allocate(1, sizeof(gw_hdf5_detail), &reader->image.metadata->detail));
    GW_TRY(gw_hdf5_enter(h5));
    const hid_t file = gw_hdf5_hold(h5, h5->H5Fopen(reader->path, H5F_ACC_RDONLY, H5P_DEFAULT));
    if (file < 0 && strstr(h5->cause, "unable to lock"))
        return GW_BAD_FILE("is open for writing in another program, or on a disk without locks; "
                           "close it, or set HDF5_USE_FILE_LOCKING=FALSE");
    if (file < 0)
        return gw_hdf5_failure(h5);
    GW_TRY(gw_hdf5_choose(reader, h5, file, dataset));
    GW_TRY(gw_reader_declare(reader, dataset->block.dtype, dataset->ndim, dataset->shape, NULL));
    gw_hdf5_read_attributes(reader, h5, dataset->id);
    h5->cause[0] = '\0';
    return find_values(reader);
}

gw_status gw_hdf5_read_box(gw_hdf5 *h5, hid_t dataset, hid_t type, const int64_t *start,
                           const gw_view *to) {
    const int held = h5->held_count;
    hsize_t first[GW_MAX_AXES] = {0}, counts[GW_MAX_AXES] = {0};
    for (int axis = 0; axis < to->ndim; axis++) {
        first[axis] = start[axis];
        counts[axis] = to->shape[axis];
    }
    h5->cause[0] = '\0';
    const hid_t stored = gw_hdf5_hold(h5, h5->H5Dget_space(dataset));
    const hid_t dense = gw_hdf5_hold(h5, h5->H5Screate_simple(to->ndim, counts, NULL));
    /* Cells that were never written stay as they are, if the dataset has no fill value. */
    memset(to->data, 0, gw_view_count(to) * gw_dtype_size(to->dtype));
    const bool read = (to->ndim == 0 || h5->H5Sselect_hyperslab(stored, H5S_SELECT_SET, first, NULL,
                                                                counts, NULL) >= 0) &&
                      h5->H5Dread(dataset, type, dense, stored, H5P_DEFAULT, to->data) >= 0;
    gw_hdf5_release(h5, held);
    return read ? GW_OK : gw_hdf5_failure(h5);
}

/* A mapped array is filled a slab at a time, each of whole chunks. */
static gw_status read_through_library(gw_reader *reader) {
    hdf5_state *state = reader->state;
    const gw_hdf5_dataset *dataset = &state->dataset;
    const gw_metadata *metadata = reader->image.metadata;
    const gw_view *view = &reader->image.view;
    const hid_t type = dataset->padded
                           ? gw_hdf5_make_type(&state->h5, view->dtype, GW_HOST_BIG_ENDIAN)
                           : dataset->type;
    const int64_t length = view->ndim ? view->shape[0] : 1, first = metadata->box.start[0];
    int64_t step = first + length;
    if (metadata->mapping.start && view->ndim > 0)
        step = gw_round_up((int64_t)reader->options.map_bytes / view->strides[0] + 1,
                           gw_max(state->chunks.shape[0], 1));
    gw_box box = metadata->box;
    for (gw_view slab = *view; box.start[0] < first + length; box.start[0] += slab.shape[0]) {
        slab.shape[0] = gw_min(step - box.start[0] % step, first + length - box.start[0]);
        slab.data = (char *)view->data + (box.start[0] - first) * view->strides[0];
        GW_TRY(gw_hdf5_read_box(&state->h5, dataset->id, type, box.start, &slab));
        if (dataset->block.swapped)
            gw_values_swap(slab.data, gw_view_count(&slab), slab.dtype);
        gw_mapping_evict(&metadata->mapping);
    }
    return GW_OK;
}

static gw_status hdf5_pixels(gw_reader *reader) {
    const hdf5_state *state = reader->state;
    if (gw_view_count(&reader->image.view) == 0)
        return GW_OK;
    if (state->plain)
        return gw_block_read(reader, &state->dataset.block);
    if (state->chunked)
        return gw_hdf5_read_chunks(&state->chunks, state->dataset.type, &reader->image);
    return read_through_library(reader);
}

static gw_status hdf5_locate(gw_reader *reader, const gw_block **block) {
    const hdf5_state *state = reader->state;
    *block = state->plain ? &state->dataset.block : NULL;
    return GW_OK;
}

static void hdf5_close(gw_reader *reader) {
    gw_hdf5_leave(&((hdf5_state *)reader->state)->h5);
}

const gw_codec gw_hdf5_codec = {.state_bytes = sizeof(hdf5_state),
                                .holds_complex = true,
                                .compresses = true,
                                .crops = true,
                                .header = hdf5_header,
                                .pixels = hdf5_pixels,
                                .locate = hdf5_locate,
                                .close = hdf5_close,
                                .check = gw_hdf5_check,
                                .write = gw_hdf5_write,
                                .spacing = gw_metadata_spacing};
