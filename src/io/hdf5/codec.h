/* The parts of the HDF5 codec. */
#ifndef GW_IO_HDF5_H
#define GW_IO_HDF5_H

#include "io/format.h"

/* Its constants would otherwise call into the library, which is not linked. */
#define H5private_H
#define _H5private_H /* NOLINT(bugprone-reserved-identifier) */
#include <hdf5.h>

/* ---- The library (library.c) ---- */

#if H5_VERSION_GE(2, 0, 0)
#define GW_HDF5_READ_CHUNK H5Dread_chunk1
#else
#define GW_HDF5_READ_CHUNK H5Dread_chunk
#endif

/* Some of these are macros for the version that the header describes. */
/* clang-format off */
#define GW_HDF5_CALLS(X)                                                                           \
    X(H5open) X(H5Eget_auto2) X(H5Eset_auto2) X(H5Ewalk2) X(H5Idec_ref) X(H5Iget_type)             \
    X(H5Fopen) X(H5Fcreate) X(H5Fclose) X(H5Fget_name) X(H5Lvisit) X(H5Oopen) X(H5Zfilter_avail)   \
    X(H5Dcreate2) X(H5Dget_type) X(H5Dget_space) X(H5Dget_create_plist) X(H5Dget_offset)           \
    X(H5Dget_storage_size) X(H5Dread) X(H5Dwrite_chunk) X(H5Dget_chunk_storage_size)               \
    X(GW_HDF5_READ_CHUNK) X(H5Screate_simple) X(H5Sget_simple_extent_ndims)                        \
    X(H5Sget_simple_extent_dims) X(H5Sget_simple_extent_npoints) X(H5Sselect_hyperslab)            \
    X(H5Tcopy) X(H5Tcreate) X(H5Tequal) X(H5Tget_class) X(H5Tget_size) X(H5Tget_sign)              \
    X(H5Tget_super) X(H5Tget_nmembers) X(H5Tget_member_type) X(H5Tget_member_offset)               \
    X(H5Tget_member_index) X(H5Tis_variable_str) X(H5Tinsert) X(H5Tenum_insert) X(H5Tset_size)     \
    X(H5Tset_fields) X(H5Tset_ebias) X(H5Tget_order) X(H5Tget_precision)           \
    X(H5Tget_offset) X(H5Pcreate) X(H5Pget_layout) X(H5Pget_chunk) X(H5Pget_nfilters)              \
    X(H5Pget_filter2) X(H5Pget_external_count) X(H5Pget_chunk_opts) X(H5Pset_chunk)                \
    X(H5Pset_shuffle) X(H5Pset_deflate) X(H5Pset_alloc_time) X(H5Pset_fill_time)                   \
    X(H5Pset_alignment) X(H5Pset_obj_track_times) X(H5Pset_create_intermediate_group)              \
    X(H5Aiterate2) X(H5Aopen) X(H5Acreate2) X(H5Aget_type) X(H5Aget_space) X(H5Aread) X(H5Awrite)  \
    X(H5free_memory)
/* clang-format on */

enum {
    GW_HDF5_MOST_HELD = 48
};

/* The library, which one thread has at a time, as it may have been built without locks. */
typedef struct gw_hdf5 {
    void *library;
#define GW_HDF5_DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    GW_HDF5_CALLS(GW_HDF5_DECLARE)
    bool locked, silenced;
    H5E_auto2_t printer; /* the program's own way to report errors */
    void *printer_data;
    hid_t held[GW_HDF5_MOST_HELD];
    int held_count;
    char cause[200]; /* of the first failure since it was last taken */
} gw_hdf5;

/* Starts from zeros. Leave it after a failure too. */
gw_status gw_hdf5_enter(gw_hdf5 *h5);
void gw_hdf5_leave(gw_hdf5 *h5);

/* Keeps the library from printing this thread's errors, as entering does for the caller's. */
bool gw_hdf5_silence(gw_hdf5 *h5);

/* Returns the identifier, which is closed by the release of an earlier `held_count`, or on leaving.
 * A failed call's -1 passes through, and fails every call that it is given to. */
hid_t gw_hdf5_hold(gw_hdf5 *h5, hid_t id);
void gw_hdf5_release(gw_hdf5 *h5, int held_count);

/* One of the library's own identifiers, by the name of its variable, such as "H5T_C_S1_g". */
hid_t gw_hdf5_constant(const gw_hdf5 *h5, const char *name);

/* The failure of a read, with the library's cause. */
gw_status gw_hdf5_failure(gw_hdf5 *h5);

/* A held type for these values, as h5py stores them. */
hid_t gw_hdf5_make_type(gw_hdf5 *h5, gw_dtype dtype, bool big_endian);

/* ---- Datasets (datasets.c) ---- */

typedef struct gw_hdf5_dataset {
    hid_t id, type, space; /* held */
    gw_block block;        /* without its offset; no `dtype` if it does not hold numbers */
    bool padded;           /* its integers have unused bits, so the library must convert them */
    int ndim;
    int64_t shape[GW_MAX_AXES];
} gw_hdf5_dataset;

/* An HDF5 file's metadata: where the dataset lay. */
typedef struct gw_hdf5_detail {
    char name[1024];
} gw_hdf5_detail;

/* Lists the datasets, and opens the one that the reader's `part` names, or the obvious one. */
gw_status gw_hdf5_choose(gw_reader *reader, gw_hdf5 *h5, hid_t file, gw_hdf5_dataset *dataset);

/* ---- Attributes (attributes.c) ---- */

/* Names the declared image's axes and gives it its voxel size, and lists the rest as lost. */
void gw_hdf5_read_attributes(gw_reader *reader, gw_hdf5 *h5, hid_t dataset);

/* False if the library fails. */
bool gw_hdf5_write_attributes(gw_writer *writer, gw_hdf5 *h5, hid_t dataset);

/* ---- Chunks (chunks.c) ---- */

enum {
    GW_HDF5_MOST_FILTERS = 4,
    GW_HDF5_LZF = 32000 /* h5py's own filter */
};

typedef struct gw_hdf5_chunks {
    gw_hdf5 *h5;
    hid_t dataset;
    gw_block block; /* the type and byte order of their values */
    int64_t shape[GW_MAX_AXES];
    int filter_count;
    int filters[GW_HDF5_MOST_FILTERS]; /* in the order in which a writer applies them */
    int threads;
} gw_hdf5_chunks;

/* Whether gw_hdf5_read_chunks() undoes this filter. */
bool gw_hdf5_knows_filter(int filter);

gw_status gw_hdf5_read_chunks(const gw_hdf5_chunks *chunks, hid_t type, const gw_image *image);

/* Shuffled and deflated. */
gw_status gw_hdf5_write_chunks(const gw_hdf5_chunks *chunks, const gw_view *view,
                               const gw_watch *watch);

/* Reads a box of the dataset through the library, as `type`, into a dense array. */
gw_status gw_hdf5_read_box(gw_hdf5 *h5, hid_t dataset, hid_t type, const int64_t *start,
                           const gw_view *to);

/* ---- Writing (write.c) ---- */

gw_status gw_hdf5_check(gw_writer *writer);
gw_status gw_hdf5_write(gw_writer *writer);

#endif
