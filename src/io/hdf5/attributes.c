/* The attributes of a dataset that have a common meaning: the axes' labels, as h5py and ilastik
 * give them, and the voxel size, as Fiji and ilastik do. */
#include "io/hdf5/codec.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LABELS "DIMENSION_LABELS"
#define TAGS "axistags"         /* JSON, with a "key" for each axis */
#define SIZES "element_size_um" /* z, y, x */

enum {
    MOST_TEXT_BYTES = 1 << 16
};

static const double MICROMETRE = 1e-6;

typedef struct attribute {
    hid_t id, type;
    int64_t count;
} attribute;

typedef struct findings {
    gw_hdf5 *h5;
    int ndim;
    char letters[GW_MAX_AXES + 1];
    double sizes[GW_SIZES];
    gw_list others;
} findings;

static char letter_of(const char *label, size_t length) {
    static const char *const WORDS[] = {"time", "zplane", "channel", "channels"};
    const char first = (char)toupper((unsigned char)*label);
    bool known = length == 1 && strchr(GW_AXIS_LETTERS, first);
    for (int i = 0; i < GW_COUNT_OF(WORDS); i++)
        known |= length == strlen(WORDS[i]) && strncasecmp(label, WORDS[i], length) == 0;
    return (char)(known ? first : '?');
}

/* Each text is for free(), and stays NULL on a failure. */
static void read_texts(gw_hdf5 *h5, const attribute *from, char **texts) {
    if (h5->H5Tget_class(from->type) != H5T_STRING)
        return;
    if (h5->H5Tis_variable_str(from->type) > 0) {
        char *own[GW_MAX_AXES] = {0};
        const bool read = h5->H5Aread(from->id, from->type, own) >= 0;
        for (int i = 0; read && i < from->count; i++) {
            texts[i] = strdup(own[i] ? own[i] : "");
            h5->H5free_memory(own[i]);
        }
        return;
    }
    const size_t size = h5->H5Tget_size(from->type);
    char *all = size <= MOST_TEXT_BYTES ? calloc(from->count, size + 1) : NULL;
    const bool read = all && h5->H5Aread(from->id, from->type, all) >= 0;
    for (int i = 0; read && i < from->count; i++)
        if ((texts[i] = calloc(size + 1, 1)))
            memcpy(texts[i], all + i * size, size);
    free(all);
}

static bool take_letters(findings *found, const char *letters) {
    const bool valid = gw_letters_are_valid(letters, found->ndim);
    if (valid)
        memcpy(found->letters, letters, found->ndim + 1);
    return valid;
}

static bool read_labels(findings *found, const attribute *from) {
    char *texts[GW_MAX_AXES] = {0}, letters[GW_MAX_AXES + 1] = "";
    bool understood = true;
    read_texts(found->h5, from, texts);
    for (int i = 0; i < found->ndim && texts[i]; i++) {
        letters[i] = letter_of(texts[i], strlen(texts[i]));
        understood &= letters[i] != '?' || !*texts[i];
    }
    for (int i = 0; i < found->ndim; i++)
        free(texts[i]);
    return take_letters(found, letters) && understood;
}

/* The tags say more than the letters, so they count as left out all the same. */
static void read_tags(findings *found, const attribute *from) {
    char *text = NULL, letters[GW_MAX_AXES + 2] = "";
    read_texts(found->h5, from, &text);
    const char *at = text;
    for (int i = 0; at && i <= GW_MAX_AXES && (at = strstr(at, "\"key\"")); i++) {
        at += strlen("\"key\"");
        at += strspn(at, ": \"");
        letters[i] = letter_of(at, strcspn(at, "\""));
    }
    take_letters(found, letters);
    free(text);
}

static bool read_sizes(findings *found, const attribute *from) {
    gw_hdf5 *h5 = found->h5;
    double sizes[GW_SIZES] = {0};
    bool plain = false; /* the library trusts a type's fields when it converts */
    for (int i = 0; i < 8; i++) {
        const gw_dtype dtype =
            (const gw_dtype[]){GW_FLOAT32, GW_FLOAT64, GW_INT32, GW_INT64}[i / 2];
        plain = plain || h5->H5Tequal(from->type, gw_hdf5_make_type(h5, dtype, i % 2)) > 0;
    }
    if (!plain || h5->H5Aread(from->id, gw_hdf5_constant(h5, "H5T_NATIVE_DOUBLE_g"), sizes) < 0)
        return false;
    for (int i = 0; i < from->count; i++)
        found->sizes[from->count - 1 - i] = isnormal(sizes[i]) ? fabs(sizes[i]) : 0;
    return true;
}

static herr_t visit_attribute(hid_t dataset, const char *name, const H5A_info_t *facts,
                              void *data) {
    findings *found = data;
    gw_hdf5 *h5 = found->h5;
    const int held = h5->held_count;
    bool taken = false;
    (void)facts;
    if (strcmp(name, LABELS) == 0 || strcmp(name, TAGS) == 0 || strcmp(name, SIZES) == 0) {
        attribute from = {.id = gw_hdf5_hold(h5, h5->H5Aopen(dataset, name, H5P_DEFAULT))};
        from.type = gw_hdf5_hold(h5, h5->H5Aget_type(from.id));
        from.count = h5->H5Sget_simple_extent_npoints(gw_hdf5_hold(h5, h5->H5Aget_space(from.id)));
        if (strcmp(name, LABELS) == 0 && from.count == found->ndim && from.count > 0)
            taken = read_labels(found, &from);
        else if (strcmp(name, TAGS) == 0 && from.count == 1)
            read_tags(found, &from);
        else if (strcmp(name, SIZES) == 0 && (from.count == 2 || from.count == 3))
            taken = read_sizes(found, &from);
    }
    if (!taken)
        gw_list_add(&found->others, "%.100s", name);
    gw_hdf5_release(h5, held);
    return 0;
}

/* Whether the last axes, but for colour, are the rows and the columns. */
static bool ends_in_a_plane(const char *axes) {
    const char *plane = strstr(axes, "YX");
    return plane && (!plane[2] || strcmp(plane + 2, "S") == 0);
}

void gw_hdf5_read_attributes(gw_reader *reader, gw_hdf5 *h5, hid_t dataset) {
    gw_image *image = &reader->image;
    gw_metadata *metadata = image->metadata;
    const int ndim = image->view.ndim;
    findings found = {.h5 = h5, .ndim = ndim};
    if (h5->H5Aiterate2(dataset, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_attribute, &found) < 0)
        gw_list_add(&found.others, "some that are damaged");
    const bool sized = found.sizes[GW_SIZE_X] > 0 && found.sizes[GW_SIZE_Y] > 0;
    const int named = (int)gw_min(ndim, found.sizes[GW_SIZE_Z] > 0 ? 3 : 2);
    if (strspn(found.letters, "?") < strlen(found.letters))
        memcpy(image->axes, found.letters, sizeof image->axes);
    else if (sized && !strchr(image->axes, 'S'))
        memcpy(image->axes + ndim - named, &"ZYX"[3 - named], named);
    if (ndim > 2 && strcmp(image->axes + ndim - 3, "YXC") == 0 && !strchr(image->axes, 'S'))
        image->axes[ndim - 1] = 'S'; /* channels that alternate cell by cell */
    if (sized && ends_in_a_plane(image->axes)) {
        memcpy(metadata->pixel_size, found.sizes, sizeof found.sizes);
        metadata->length_unit = "µm";
    } else if (sized) {
        gw_list_add(&found.others, SIZES);
    }
    if (found.others.count > 0)
        gw_list_add(&metadata->lost, "the dataset's attributes (%.600s)", found.others.text);
}

static bool write_attribute(gw_hdf5 *h5, hid_t dataset, const char *name, hid_t type, hsize_t count,
                            const void *values) {
    const hid_t space = gw_hdf5_hold(h5, h5->H5Screate_simple(1, &count, NULL));
    const hid_t id =
        gw_hdf5_hold(h5, h5->H5Acreate2(dataset, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    return h5->H5Awrite(id, type, values) >= 0;
}

static bool write_labels(const gw_image *image, gw_hdf5 *h5, hid_t dataset) {
    char letters[GW_MAX_AXES][2] = {{0}};
    const char *labels[GW_MAX_AXES];
    for (int axis = 0; axis < image->view.ndim; axis++) {
        const char letter = image->axes[axis];
        labels[axis] = letters[axis];
        if (letter == 'S' && !strchr(image->axes, 'C') && ends_in_a_plane(image->axes))
            letters[axis][0] = 'c';
        else if (letter != '?')
            letters[axis][0] = (char)tolower(letter);
    }
    const hid_t text = gw_hdf5_hold(h5, h5->H5Tcopy(gw_hdf5_constant(h5, "H5T_C_S1_g")));
    return h5->H5Tset_size(text, H5T_VARIABLE) >= 0 &&
           write_attribute(h5, dataset, LABELS, text, image->view.ndim, labels);
}

bool gw_hdf5_write_attributes(gw_writer *writer, gw_hdf5 *h5, hid_t dataset) {
    const gw_image *image = &writer->image;
    if (strspn(image->axes, "?") < strlen(image->axes) && !write_labels(image, h5, dataset))
        return false;
    double metres[GW_SIZES], sizes[GW_SIZES];
    writer->keeps_size =
        gw_metadata_metres(image->metadata, metres) && ends_in_a_plane(image->axes);
    if (!writer->keeps_size)
        return true;
    const int count = metres[GW_SIZE_Z] > 0 ? 3 : 2;
    for (int i = 0; i < count; i++)
        sizes[count - 1 - i] = writer->own ? writer->own->pixel_size[i] : metres[i] / MICROMETRE;
    return write_attribute(h5, dataset, SIZES, gw_hdf5_constant(h5, "H5T_NATIVE_DOUBLE_g"), count,
                           sizes);
}
