/* NIfTI-1 and -2, as one file or a .hdr and .img pair, and Analyze 7.5, which NIfTI-1 extends.
 *
 * nifti_clib supplies the headers' layout and the quaternions. Its reader is not used: it looks
 * for other files by name, prints its errors, and turns NaN into 0. */
#include "io/nifti/nifti.h"

#include <math.h>
#include <nifti2_io.h>
#include <stddef.h>
#include <string.h>

enum {
    EXTENSION_FLAG_BYTES = 4 /* after the header; the first says whether extensions follow */,
    EXTENSION_UNIT = 16 /* of their sizes */
};

typedef struct nifti_state {
    gw_source header_file; /* of a pair that was named by its .img */
    gw_block block;
    double slope, intercept; /* a slope of 0 means no scaling */
} nifti_state;

static const struct {
    int code;
    gw_dtype dtype;
    int samples;
} TYPES[] = {{DT_UINT8, GW_UINT8, 1},         {DT_INT8, GW_INT8, 1},
             {DT_UINT16, GW_UINT16, 1},       {DT_INT16, GW_INT16, 1},
             {DT_UINT32, GW_UINT32, 1},       {DT_INT32, GW_INT32, 1},
             {DT_UINT64, GW_UINT64, 1},       {DT_INT64, GW_INT64, 1},
             {DT_FLOAT32, GW_FLOAT32, 1},     {DT_FLOAT64, GW_FLOAT64, 1},
             {DT_RGB24, GW_UINT8, 3},         {DT_RGBA32, GW_UINT8, 4},
             {DT_COMPLEX64, GW_COMPLEX64, 1}, {DT_COMPLEX128, GW_COMPLEX128, 1}};

#define TYPE_COUNT GW_COUNT_OF(TYPES)

/* The fields that the two versions share by name, but not by type. */
/* clang-format off */
#define SHARED_NUMBERS(X)                                                                          \
    X(datatype) X(bitpix) X(intent_p1) X(intent_p2) X(intent_p3) X(intent_code) X(scl_slope)       \
    X(scl_inter) X(slice_duration) X(slice_start) X(slice_end) X(slice_code) X(toffset)            \
    X(xyzt_units) X(dim_info) X(qform_code) X(sform_code) X(quatern_b) X(quatern_c) X(quatern_d)   \
    X(qoffset_x) X(qoffset_y) X(qoffset_z) X(cal_min) X(cal_max)
#define SHARED_ARRAYS(X)                                                                           \
    X(dim) X(pixdim) X(srow_x) X(srow_y) X(srow_z) X(descrip) X(aux_file) X(intent_name)
/* clang-format on */
#define COPY_NUMBER(field) to->field = (__typeof__(to->field))from->field;
#define COPY_ARRAY(field)                                                                          \
    for (size_t i = 0; i < sizeof to->field / sizeof *to->field; i++)                              \
        to->field[i] = (__typeof__(*to->field))from->field[i];

static void widen(const nifti_1_header *from, nifti_2_header *to) {
    SHARED_NUMBERS(COPY_NUMBER) /* NOLINT(bugprone-signed-char-misuse): small codes */
    SHARED_ARRAYS(COPY_ARRAY)
    to->vox_offset = fabsf(from->vox_offset) < 1e18F ? (int64_t)from->vox_offset : -1;
}

static void narrow(const nifti_2_header *from, nifti_1_header *to) {
    SHARED_NUMBERS(COPY_NUMBER)
    SHARED_ARRAYS(COPY_ARRAY)
    COPY_NUMBER(vox_offset)
}

/* ---- Reading ---- */

static gw_status load_header(gw_source *source, nifti_2_header *header, bool *swapped,
                             gw_list *lost) {
    int32_t size;
    GW_TRY(gw_source_read(source, 0, &size, sizeof size));
    *swapped = size != sizeof(nifti_1_header) && size != sizeof(nifti_2_header);
    size = *swapped ? (int32_t)__builtin_bswap32(size) : size;
    if (size == sizeof *header) {
        GW_TRY(gw_source_read(source, 0, header, size));
        if (*swapped)
            swap_nifti_header(header, 2);
        return GW_OK;
    }
    nifti_1_header old;
    if (size != sizeof old)
        return GW_BAD_FILE("its .hdr file is not a NIfTI or Analyze header");
    GW_TRY(gw_source_read(source, 0, &old, size));
    if (*swapped)
        swap_nifti_header(&old, 1);
    if (!NIFTI_VERSION(old)) {         /* Analyze has other things in NIfTI's fields */
        static const char NO_PLACE[7]; /* a byte for the orientation, and SPM's three shorts */
        if (memcmp((char *)&old + offsetof(nifti_1_header, qform_code), NO_PLACE,
                   sizeof NO_PLACE) != 0)
            gw_list_add(lost, "the Analyze orientation and origin");
        nifti_1_header kept = {.datatype = old.datatype,
                               .vox_offset = old.vox_offset,
                               .scl_slope = old.scl_slope,
                               .scl_inter = old.scl_inter};
        memcpy(kept.dim, old.dim, sizeof old.dim);
        memcpy(kept.pixdim, old.pixdim, sizeof old.pixdim);
        old = kept;
    }
    widen(&old, header);
    header->sizeof_hdr = size;
    memcpy(header->magic, old.magic, sizeof old.magic);
    return GW_OK;
}

static gw_status open_partner(const char *path, const char *own, const char *other,
                              gw_source *source) {
    char partner[GW_PATH_BYTES];
    if (!gw_path_find_partner(path, own, other, partner))
        return GW_BAD_FILE("is half of a pair, and there is no %s file of the same name", other);
    return gw_path_blame(partner, gw_source_open(partner, true, source));
}

/* Each starts with its size and its code. They end at `end`, or with the file. */
static gw_status load_extensions(gw_source *source, int64_t at, int64_t end, bool swapped,
                                 gw_metadata *metadata, int64_t *bytes) {
    int64_t got;
    uint8_t flag[EXTENSION_FLAG_BYTES] = {0};
    GW_TRY(gw_source_read_some(source, at, flag, sizeof flag, &got));
    for (at += sizeof flag; flag[0] && at + EXTENSION_UNIT <= end;) {
        int32_t start[2] = {0};
        GW_TRY(gw_source_read_some(source, at, start, sizeof start, &got));
        if (swapped)
            gw_bytes_swap(start, 2, sizeof *start);
        const int64_t size = start[0], padded = gw_round_up(size, EXTENSION_UNIT);
        if (size == 0)
            break;
        if (size < (int64_t)sizeof start || size > end - at || padded > INT32_MAX ||
            gw_source_require(source, at, size, 1) != GW_OK) {
            gw_list_add(&metadata->lost, "a damaged NIfTI extension");
            break;
        }
        GW_TRY(gw_metadata_resize_detail(metadata, sizeof(nifti_2_header) + *bytes + padded));
        char *kept = (char *)metadata->detail + sizeof(nifti_2_header) + *bytes;
        start[0] = (int32_t)padded;
        memcpy(kept, start, sizeof start);
        GW_TRY(gw_source_read(source, at + (int64_t)sizeof start, kept + sizeof start,
                              size - (int64_t)sizeof start));
        memset(kept + size, 0, padded - size);
        *bytes += padded;
        at += size;
    }
    return GW_OK;
}

/* Leaves the reader's source at the file with the values. */
static gw_status open_files(gw_reader *reader) {
    nifti_state *state = reader->state;
    gw_metadata *metadata = reader->image.metadata;
    nifti_2_header header = {0};
    const bool given_values =
        (gw_path_ends_with(reader->path, ".img") || gw_path_ends_with(reader->path, ".img.gz")) &&
        !gw_nifti_has_header(reader);
    gw_source *source = given_values ? &state->header_file : &reader->source;
    if (given_values)
        GW_TRY(open_partner(reader->path, ".img", ".hdr", source));
    GW_TRY(load_header(source, &header, &state->block.swapped, &metadata->lost));
    const bool single = !given_values && header.magic[1] == '+';
    if (single && header.vox_offset >= 0 && header.vox_offset < header.sizeof_hdr)
        header.vox_offset = header.sizeof_hdr + EXTENSION_FLAG_BYTES;
    state->block.offset = header.vox_offset;
    int64_t bytes = 0;
    GW_TRY(gw_io_allocate(1, sizeof header, &metadata->detail));
    GW_TRY(load_extensions(source, header.sizeof_hdr, single ? header.vox_offset : INT64_MAX,
                           state->block.swapped, metadata, &bytes));
    header.vox_offset = bytes;
    *(nifti_2_header *)metadata->detail = header;
    gw_list_add(&metadata->held, "the NIfTI header with its affine");
    if (bytes > 0)
        gw_list_add(&metadata->held, GW_NIFTI_EXTENSIONS);
    if (single || given_values)
        return GW_OK;
    gw_source_close(source);
    return open_partner(reader->path, ".hdr", ".img", source);
}

static gw_status nifti_header(gw_reader *reader) {
    nifti_state *state = reader->state;
    GW_TRY(open_files(reader));
    gw_metadata *metadata = reader->image.metadata;
    const nifti_2_header *header = metadata->detail;
    int type = 0;
    while (type < TYPE_COUNT && TYPES[type].code != header->datatype)
        type++;
    if (type == TYPE_COUNT)
        return GW_BAD_FILE("holds NIfTI's type %s; gridwave takes integers, floats and RGB",
                           nifti_datatype_string(header->datatype));
    if (header->dim[0] < 1 || header->dim[0] > 7)
        return GW_BAD_FILE("is damaged: it claims %lld axes", (long long)header->dim[0]);

    int ndim = 0;
    int64_t shape[GW_MAX_AXES];
    char axes[GW_MAX_AXES + 1] = "";
    for (int64_t k = header->dim[0]; k >= 1; k--, ndim++) {
        shape[ndim] = header->dim[k] == 0 ? -1 : header->dim[k];
        axes[ndim] = " XYZTC??"[k];
    }
    if (TYPES[type].samples > 1) {
        shape[ndim] = TYPES[type].samples;
        axes[ndim++] = 'S';
        metadata->alpha = header->datatype == DT_RGBA32 ? GW_ALPHA_STRAIGHT : GW_ALPHA_NONE;
        metadata->alpha_sample = 3;
    } else if (isnormal(header->scl_slope)) {
        state->intercept = isfinite(header->scl_inter) ? header->scl_inter : 0;
        state->slope = header->scl_slope == 1 && state->intercept == 0 ? 0 : header->scl_slope;
    }
    state->block.dtype = TYPES[type].dtype;
    const gw_dtype scaled = gw_dtype_is_complex(TYPES[type].dtype) ? GW_COMPLEX128 : GW_FLOAT64;
    GW_TRY(gw_reader_declare(reader, state->slope != 0 ? scaled : TYPES[type].dtype, ndim, shape,
                             axes));
    return gw_block_require(&reader->source, &state->block, &reader->image.view);
}

static gw_status nifti_pixels(gw_reader *reader) {
    const nifti_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    GW_TRY(gw_block_read(reader, &state->block));
    /* nifti1.h has both parts of a complex number scaled alike. */
    const int64_t count = gw_view_count(view) * (gw_dtype_is_complex(view->dtype) ? 2 : 1);
    if (state->slope != 0)
        for (double *value = view->data, *end = value + count; value < end; value++)
            *value = *value * state->slope + state->intercept;
    return GW_OK;
}

static void nifti_close(gw_reader *reader) {
    gw_source_close(&((nifti_state *)reader->state)->header_file);
}

/* ---- Writing ---- */

static int find_type(const gw_image *image) {
    const int64_t samples = gw_image_extent(image, 'S');
    for (int type = 0; type < TYPE_COUNT; type++)
        if (TYPES[type].dtype == gw_common_dtype(image->view.dtype) &&
            TYPES[type].samples == samples)
            return type;
    return -1;
}

/* NIfTI's axes have fixed meanings, so time and channels are moved to theirs, with an axis of
 * length 1 for each that is lacking. Colour that is not 8-bit becomes channels. */
static void arrange(gw_image *image) {
    const int sample_axis = gw_image_find_axis(image, 'S');
    if (sample_axis >= 0 && (find_type(image) < 0 || image->view.shape[sample_axis] == 1))
        image->axes[sample_axis] = strchr(image->axes, 'C') ? '?' : 'C';
    gw_image_move_last(image, 'S');
    char *unnamed = strpbrk(image->axes, "I?");
    if (unnamed && !strpbrk(unnamed + 1, "I?") && !strchr(image->axes, 'Z'))
        *unnamed = 'Z';
    if (strpbrk(image->axes, "I?") || !strpbrk(image->axes, "TC"))
        return;
    const gw_image old = *image;
    const char *order = &"CTZYXS"[!strchr(old.axes, 'C')];
    image->view.ndim = (int)strlen(order) - !strchr(old.axes, 'S');
    (void)snprintf(image->axes, sizeof image->axes, "%.*s", image->view.ndim, order);
    for (int axis = 0; axis < image->view.ndim; axis++) {
        const int from = gw_image_find_axis(&old, order[axis]);
        image->view.shape[axis] = from < 0 ? 1 : old.view.shape[from];
        image->view.strides[axis] = from < 0 ? 0 : old.view.strides[from];
    }
}

static int voxel_axes(const gw_image *image) {
    return image->view.ndim - (strchr(image->axes, 'S') != NULL);
}

static gw_status nifti_check(gw_writer *writer) {
    gw_image *image = &writer->image;
    const gw_shape_words shape = gw_image_shape_words(image);
    arrange(image);
    if (voxel_axes(image) < 1 || voxel_axes(image) > 7 || gw_view_count(&image->view) == 0)
        return GW_FAIL(GW_ERROR_VALUE, "NIfTI holds 1 to 7 axes, none empty, and this is %s",
                       shape.text);
    return GW_OK;
}

static void remove_stale_fields(gw_writer *writer, nifti_2_header *header) {
    if (!writer->options.rescaled && !writer->options.filtered)
        return;
    if (header->cal_min != 0 || header->cal_max != 0)
        gw_list_add(&writer->lost, "the NIfTI display range");
    header->cal_min = header->cal_max = 0;
    if (!writer->options.rescaled || header->intent_code == NIFTI_INTENT_NONE)
        return;
    gw_list_add(&writer->lost, "the NIfTI intent");
    header->intent_code = NIFTI_INTENT_NONE;
    header->intent_p1 = header->intent_p2 = header->intent_p3 = 0;
    memset(header->intent_name, 0, sizeof header->intent_name);
}

static gw_status nifti_write(gw_writer *writer) {
    const gw_image *image = &writer->image;
    const int type = find_type(image), ndim = voxel_axes(image);
    nifti_2_header header = {.pixdim = {1, 1, 1, 1, 1, 1, 1, 1}};
    if (writer->own)
        header = *(nifti_2_header *)writer->own->detail;
    const int64_t extension_bytes = header.vox_offset;
    /* Version 1 has the offset as a float, which holds multiples of 16 up to 2^28. */
    bool wide = header.sizeof_hdr == sizeof header || extension_bytes >= 1 << 27;
    header.dim[0] = ndim;
    for (int k = 1; k < 8; k++) {
        header.dim[k] = k <= ndim ? image->view.shape[ndim - k] : 1;
        wide |= header.dim[k] > INT16_MAX;
    }
    header.datatype = (int16_t)TYPES[type].code;
    header.bitpix = (int16_t)(8 * gw_dtype_size(TYPES[type].dtype) * TYPES[type].samples);
    header.scl_slope = 1;
    header.scl_inter = 0;
    remove_stale_fields(writer, &header);
    header.sizeof_hdr = wide ? sizeof header : sizeof(nifti_1_header);
    header.vox_offset = header.sizeof_hdr + EXTENSION_FLAG_BYTES + extension_bytes;
    memcpy(header.magic, "n+2\0\r\n\032\n", sizeof header.magic);
    nifti_1_header old = {.sizeof_hdr = sizeof old, .regular = 'r', .magic = "n+1"};
    narrow(&header, &old);
    GW_TRY(gw_sink_write(&writer->sink, wide ? (void *)&header : &old, header.sizeof_hdr));
    const uint8_t flag[EXTENSION_FLAG_BYTES] = {extension_bytes > 0};
    GW_TRY(gw_sink_write(&writer->sink, flag, sizeof flag));
    if (writer->own)
        GW_TRY(gw_sink_write(&writer->sink, (char *)writer->own->detail + sizeof header,
                             extension_bytes));
    return gw_sink_array(&writer->sink, &image->view, TYPES[type].dtype, GW_HOST_BIG_ENDIAN);
}

const gw_codec gw_nifti_codec = {.state_bytes = sizeof(nifti_state),
                                 .holds_complex = true,
                                 .crops = true,
                                 .header = nifti_header,
                                 .pixels = nifti_pixels,
                                 .close = nifti_close,
                                 .check = nifti_check,
                                 .write = nifti_write,
                                 .warp = gw_nifti_warp,
                                 .spacing = gw_nifti_spacing};
