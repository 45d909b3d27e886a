/* A file's datasets: which hold arrays of numbers, and which of them is read. */
#include "io/hdf5/codec.h"

#include <stdlib.h>
#include <string.h>

enum {
    OBVIOUS_RATIO = 16 /* beyond the 8 between the levels of a volume's pyramid */
};

/* ---- Types ---- */

static bool is_big_endian(const gw_hdf5 *h5, hid_t type) {
    return h5->H5Tget_order(type) == H5T_ORDER_BE;
}

static gw_dtype float_dtype(gw_hdf5 *h5, hid_t type) {
    const size_t size = h5->H5Tget_size(type);
    const gw_dtype dtype = size == 2 ? GW_FLOAT16 : size == 4 ? GW_FLOAT32 : GW_FLOAT64;
    const bool standard =
        h5->H5Tequal(type, gw_hdf5_make_type(h5, dtype, is_big_endian(h5, type))) > 0;
    return standard ? dtype : GW_DTYPE_DEFAULT;
}

static gw_dtype integer_dtype(const gw_hdf5 *h5, hid_t type, bool *padded) {
    static const gw_dtype TYPES[][2] = {[1] = {GW_UINT8, GW_INT8},
                                        [2] = {GW_UINT16, GW_INT16},
                                        [4] = {GW_UINT32, GW_INT32},
                                        [8] = {GW_UINT64, GW_INT64}};
    const size_t size = h5->H5Tget_size(type), bits = h5->H5Tget_precision(type);
    const int offset = h5->H5Tget_offset(type);
    *padded = bits != 8 * size;
    if (size > 8 || bits == 0 || offset < 0 || offset + bits > 8 * size)
        return GW_DTYPE_DEFAULT;
    return TYPES[size][h5->H5Tget_sign(type) == H5T_SGN_2];
}

/* Two like floats, under the names that h5py, MATLAB and Octave give them. */
static gw_dtype complex_dtype(gw_hdf5 *h5, hid_t type, hid_t *part) {
    if (h5->H5Tget_nmembers(type) != 2 ||
        (h5->H5Tget_member_index(type, "r") != 0 && h5->H5Tget_member_index(type, "real") != 0))
        return GW_DTYPE_DEFAULT;
    *part = gw_hdf5_hold(h5, h5->H5Tget_member_type(type, 0));
    const gw_dtype real = float_dtype(h5, *part);
    const size_t size = gw_dtype_size(real);
    if (size < 4 || h5->H5Tget_size(type) != 2 * size || h5->H5Tget_member_offset(type, 0) != 0 ||
        h5->H5Tget_member_offset(type, 1) != size ||
        h5->H5Tequal(*part, gw_hdf5_hold(h5, h5->H5Tget_member_type(type, 1))) <= 0)
        return GW_DTYPE_DEFAULT;
    return size == 4 ? GW_COMPLEX64 : GW_COMPLEX128;
}

static void read_type(gw_hdf5 *h5, gw_hdf5_dataset *dataset) {
    const int held = h5->held_count;
    const H5T_class_t kind = h5->H5Tget_class(dataset->type);
    gw_dtype *dtype = &dataset->block.dtype;
    hid_t number = dataset->type;
    if (kind == H5T_ENUM)
        number = gw_hdf5_hold(h5, h5->H5Tget_super(dataset->type));
    if (kind == H5T_FLOAT)
        *dtype = float_dtype(h5, number);
    else if (kind == H5T_COMPOUND)
        *dtype = complex_dtype(h5, dataset->type, &number);
    else if (h5->H5Tget_class(number) == H5T_INTEGER)
        *dtype = integer_dtype(h5, number, &dataset->padded);
    if (gw_dtype_size(*dtype) != h5->H5Tget_size(dataset->type))
        *dtype = GW_DTYPE_DEFAULT;
    if (kind == H5T_ENUM && *dtype == GW_INT8 && h5->H5Tget_nmembers(dataset->type) == 2 &&
        h5->H5Tget_member_index(dataset->type, "TRUE") >= 0)
        *dtype = GW_BOOL;
    dataset->block.swapped = gw_dtype_size(*dtype) > 1 && !dataset->padded &&
                             is_big_endian(h5, number) != GW_HOST_BIG_ENDIAN;
    gw_hdf5_release(h5, held);
}

/* False if there is no dataset of that name. */
static bool open_dataset(gw_hdf5 *h5, hid_t file, const char *name, gw_hdf5_dataset *dataset) {
    *dataset = (gw_hdf5_dataset){.id = gw_hdf5_hold(h5, h5->H5Oopen(file, name, H5P_DEFAULT))};
    if (dataset->id < 0 || h5->H5Iget_type(dataset->id) != H5I_DATASET)
        return false;
    dataset->type = gw_hdf5_hold(h5, h5->H5Dget_type(dataset->id));
    dataset->space = gw_hdf5_hold(h5, h5->H5Dget_space(dataset->id));
    const int ndim = h5->H5Sget_simple_extent_ndims(dataset->space);
    hsize_t sizes[GW_MAX_AXES];
    if (ndim < 0 || ndim > GW_MAX_AXES ||
        (ndim == 0 && h5->H5Sget_simple_extent_npoints(dataset->space) != 1) ||
        h5->H5Sget_simple_extent_dims(dataset->space, sizes, NULL) < 0)
        return true;
    dataset->ndim = ndim;
    for (int axis = 0; axis < ndim; axis++)
        dataset->shape[axis] = sizes[axis] > INT64_MAX ? INT64_MAX : (int64_t)sizes[axis];
    read_type(h5, dataset);
    return true;
}

/* ---- The list ---- */

typedef struct catalogue {
    gw_hdf5 *h5;
    gw_part *parts; /* whose names are for free() */
    int64_t count, capacity;
    gw_list unopened;
    gw_status status;
} catalogue;

static gw_status add_part(catalogue *list, const char *name, const gw_hdf5_dataset *dataset) {
    char *path;
    GW_TRY(gw_io_grow(list->count, sizeof *list->parts, &list->parts, &list->capacity));
    GW_TRY(gw_io_allocate((int64_t)strlen(name) + 2, 1, &path));
    (void)snprintf(path, strlen(name) + 2, "/%s", name);
    gw_part *part = &list->parts[list->count];
    *part = (gw_part){list->count++, path, dataset->block.dtype, .ndim = dataset->ndim};
    memcpy(part->shape, dataset->shape, sizeof part->shape);
    return GW_OK;
}

/* A soft link is only another name, while an external one may be all that a master file has. */
static herr_t visit_link(hid_t file, const char *name, const H5L_info_t *link, void *data) {
    catalogue *list = data;
    const int held = list->h5->held_count;
    gw_hdf5_dataset dataset = {0};
    if (link->type != H5L_TYPE_SOFT && open_dataset(list->h5, file, name, &dataset) &&
        dataset.block.dtype)
        list->status = add_part(list, name, &dataset);
    if (dataset.id < 0)
        gw_list_add(&list->unopened, "/%.200s", name);
    gw_hdf5_release(list->h5, held);
    return list->status == GW_OK ? 0 : -1;
}

/* Counts only the cells of a part with at least that many axes longer than 1. */
static double count_cells(const gw_part *part, int least_axes) {
    double cells = 1;
    for (int axis = 0; axis < part->ndim; axis++) {
        cells *= (double)part->shape[axis];
        least_axes -= part->shape[axis] > 1;
    }
    return least_axes > 0 ? 0 : cells;
}

/* The only image, or one far larger than the others. Without images, the same among the lines, and
 * then among single values. -1 if there is none. */
static int64_t find_obvious(const catalogue *list) {
    for (int least_axes = 2; least_axes >= 0; least_axes--) {
        int64_t found = -1;
        double most = 0, next = 0;
        for (int64_t i = 0; i < list->count; i++) {
            const double cells = count_cells(&list->parts[i], least_axes);
            next = cells > most ? most : cells > next ? cells : next;
            found = cells > most ? i : found;
            most = cells > most ? cells : most;
        }
        if (found >= 0)
            return most >= OBVIOUS_RATIO * next ? found : -1;
    }
    return list->count == 1 ? 0 : -1;
}

/* By its path, its number, or a last name that only one has. */
static int64_t find_named(const gw_reader *reader, const catalogue *list) {
    const char *part = reader->options.part;
    const int64_t number = gw_reader_part_number(reader);
    int64_t found = -1, namesakes = 0;
    if (number >= 0 && number < list->count)
        return number;
    for (int64_t i = 0; i < list->count; i++) {
        const char *name = list->parts[i].name;
        if (strcmp(name + (*part != '/'), part) == 0)
            return i;
        if (strcmp(strrchr(name, '/') + 1, part) == 0 && namesakes++ == 0)
            found = i;
    }
    return namesakes == 1 ? found : -1;
}

static void list_parts(gw_reader *reader, catalogue *list, int64_t chosen) {
    gw_list others = {0};
    for (int64_t i = 0; i < list->count; i++) {
        list->parts[i].chosen = i == chosen;
        gw_reader_list_part(reader, &list->parts[i]);
        if (i != chosen)
            gw_list_add(&others, "%.200s", list->parts[i].name);
    }
    if (chosen >= 0 && others.count > 0 && !reader->options.part)
        gw_notes_add(&reader->notes, "read %.200s, and left out %s", list->parts[chosen].name,
                     others.text);
}

static gw_status refuse_choice(const gw_reader *reader, const catalogue *list) {
    if (list->unopened.count > 0)
        return GW_BAD_FILE("cannot open %s, which is damaged or in a missing file: %s",
                           list->unopened.text, list->h5->cause);
    if (list->count == 0)
        return GW_BAD_FILE("holds no dataset of numbers with up to %d axes", GW_MAX_AXES);
    if (reader->options.part)
        return gw_reader_refuse_part(reader);
    return GW_FAIL(GW_ERROR_VALUE, "has several datasets; choose one (--part) from %s",
                   reader->parts.text);
}

/* What could not be opened may be the image, so then no other is obvious. */
static gw_status choose(gw_reader *reader, catalogue *list, hid_t file, gw_hdf5_dataset *dataset) {
    gw_hdf5 *h5 = list->h5;
    if (h5->H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, visit_link, list) < 0)
        return list->status == GW_OK ? gw_hdf5_failure(h5) : list->status;
    const char *part = reader->options.part;
    const int64_t chosen = part                       ? find_named(reader, list)
                           : list->unopened.count > 0 ? -1
                                                      : find_obvious(list);
    list_parts(reader, list, chosen);
    const char *name = chosen >= 0 ? list->parts[chosen].name : part; /* which may be a link */
    if (!name || !open_dataset(h5, file, name, dataset) || !dataset->block.dtype)
        return refuse_choice(reader, list);
    gw_hdf5_detail *detail = reader->image.metadata->detail;
    if (strlen(name) < sizeof detail->name)
        memcpy(detail->name, name, strlen(name));
    return GW_OK;
}

gw_status gw_hdf5_choose(gw_reader *reader, gw_hdf5 *h5, hid_t file, gw_hdf5_dataset *dataset) {
    catalogue list = {.h5 = h5};
    const gw_status status = choose(reader, &list, file, dataset);
    for (int64_t i = 0; i < list.count; i++)
        free((char *)list.parts[i].name);
    free(list.parts);
    return status;
}
