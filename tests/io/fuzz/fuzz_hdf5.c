/* libFuzzer harness for our side of HDF5. Damage to a file's structure would only test libhdf5, so
 * an input is a recipe for a well-formed file with any shape, type, filters, names, attributes and
 * bytes in its chunks. */
#include "arrays.h"

#include <hdf5.h>
#include <string.h>

enum {
    LZF = 32000,
    MOST_CHUNKS = 6
};

typedef struct recipe {
    const uint8_t *at, *end;
} recipe;

typedef struct piece {
    char text[256];
    size_t bytes;
} piece;

static unsigned take_byte(recipe *from) {
    return from->at < from->end ? *from->at++ : 0;
}

static piece take_piece(recipe *from) {
    piece made = {.bytes = take_byte(from)};
    for (size_t i = 0; i < made.bytes; i++)
        made.text[i] = (char)take_byte(from);
    return made;
}

static hid_t make_type(unsigned code) {
    const hid_t types[] = {H5T_STD_U8LE,  H5T_STD_I8LE,   H5T_STD_U16LE,  H5T_STD_I16BE,
                           H5T_STD_I32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_STD_U64BE};
    const hid_t number = types[code % 8];
    const size_t size = H5Tget_size(number);
    if (code / 8 == 1) {
        const hid_t pair = H5Tcreate(H5T_COMPOUND, 2 * size);
        H5Tinsert(pair, "r", 0, number);
        H5Tinsert(pair, "i", size, number);
        return pair;
    }
    const hid_t type = H5Tcopy(number);
    if (code / 8 == 2)
        H5Tset_precision(type, 8 * size - 3);
    return type;
}

/* An octal digit for each filter, or 1 for chunks without any. */
static hid_t make_layout(int ndim, const hsize_t *chunk, unsigned filters) {
    const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
    if (filters)
        H5Pset_chunk(layout, ndim, chunk);
    for (; filters; filters /= 8) {
        switch (filters % 8) {
        case 2: H5Pset_deflate(layout, 1); break;
        case 3: H5Pset_shuffle(layout); break;
        case 4: H5Pset_filter(layout, LZF, H5Z_FLAG_OPTIONAL, 0, NULL); break;
        case 5: H5Pset_fletcher32(layout); break;
        default: break;
        }
    }
    return layout;
}

static bool shuffles_twice(unsigned filters) {
    int count = 0;
    for (; filters; filters /= 8)
        count += filters % 8 == 3;
    return count > 1;
}

static void put_attribute(hid_t dataset, const char *name, hid_t type, hsize_t count,
                          const void *values) {
    const hid_t space = H5Screate_simple(1, &count, NULL);
    const hid_t id = H5Acreate2(dataset, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    H5Awrite(id, type, values);
    H5Aclose(id);
    H5Sclose(space);
}

static void put_attributes(recipe *from, hid_t dataset, int ndim, unsigned variant) {
    const piece label = take_piece(from), tags = take_piece(from);
    const char *labels[GW_MAX_AXES + 1];
    for (int i = 0; i <= GW_MAX_AXES; i++)
        labels[i] = label.text + 2 * i;
    const hid_t text = H5Tcopy(H5T_C_S1), json = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, variant & 1 ? H5T_VARIABLE : 1 + label.bytes % 8);
    put_attribute(dataset, "DIMENSION_LABELS", text, ndim,
                  variant & 1 ? (const void *)labels : label.text);
    H5Tset_size(json, tags.bytes);
    if (variant & 2)
        put_attribute(dataset, "axistags", json, 1, tags.text);
    if (variant & 4)
        put_attribute(dataset, "element_size_um", H5T_NATIVE_FLOAT, 2 + tags.bytes % 3, tags.text);
    H5Tclose(text);
    H5Tclose(json);
}

/* Others than the first few stay unwritten. */
static void put_chunks(recipe *from, hid_t dataset, int ndim, const hsize_t *shape,
                       const hsize_t *chunk) {
    hsize_t corner[GW_MAX_AXES + 1] = {0};
    for (int i = 0, axis = 0; i < MOST_CHUNKS && axis >= 0 && from->at < from->end; i++) {
        const piece stored = take_piece(from);
        const unsigned skipped = take_byte(from);
        if (stored.bytes > 0)
            H5Dwrite_chunk(dataset, H5P_DEFAULT, skipped, corner, stored.bytes, stored.text);
        for (axis = ndim - 1; axis >= 0 && (corner[axis] += chunk[axis]) >= shape[axis]; axis--)
            corner[axis] = 0;
    }
}

/* Returns the recipe's variant. */
static unsigned add_dataset(recipe *from, hid_t file) {
    const int ndim = (int)(take_byte(from) % (GW_MAX_AXES + 2));
    hsize_t shape[GW_MAX_AXES + 1], chunk[GW_MAX_AXES + 1];
    for (int axis = 0; axis < 2 * ndim; axis++)
        *(axis < ndim ? &shape[axis] : &chunk[axis - ndim]) = take_byte(from) % (ndim > 4 ? 3 : 8);
    const unsigned code = take_byte(from), low = take_byte(from);
    const unsigned filters = low | take_byte(from) << 8, variant = take_byte(from);
    const hid_t type = make_type(code), layout = make_layout(ndim, chunk, filters);
    const hid_t space = H5Screate_simple(ndim, shape, NULL), links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    const hid_t id =
        H5Dcreate2(file, take_piece(from).text, type, space, links, layout, H5P_DEFAULT);
    put_attributes(from, id, ndim, variant);
    /* libhdf5 trusts the length of the chunks that it unpacks itself, as for padded integers and a
     * second shuffle. */
    if (id >= 0 && H5Pget_layout(layout) == H5D_CHUNKED && code / 8 != 2 && filters < 010000 &&
        !shuffles_twice(filters) && H5Sget_simple_extent_npoints(space) > 0)
        put_chunks(from, id, ndim, shape, chunk);
    else if (H5Sget_simple_extent_npoints(space) * H5Tget_size(type) <= sizeof(piece){0}.text)
        H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, take_piece(from).text);
    const hid_t held[] = {id, links, space, layout, type};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        H5Idec_ref(held[i]);
    return variant;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_choice choice;
    fuzz_take_choice(data, &size, &choice);
    recipe from = {data, data + size};
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* a recipe's impossible steps just fail */
    const hid_t file = H5Fcreate(FUZZ_FILE, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const unsigned variant = add_dataset(&from, file);
    for (int i = 0; i < 2 && from.at < from.end; i++)
        add_dataset(&from, file);
    fuzz_require(H5Fclose(file) >= 0);
    fuzz_check_file(&choice, variant);
    return 0;
}
