/* Reading MRC. The axes come out as z, y, x, in whatever order the file stores them. */
#include "io/mrc/mrc.h"

#include <math.h>
#include <stdlib.h>

typedef struct mrc_state {
    gw_block block; /* of the array's type, which the two modes below are not stored in */
    bool nibbles, complex_shorts;
} mrc_state;

static gw_dtype find_dtype(const gw_mrc_head *head) {
    for (int i = 0; i < GW_COUNT_OF(GW_MRC_TYPES); i++)
        if (GW_MRC_TYPES[i].mode == gw_mrc_integer(head, GW_MRC_MODE, 0))
            return GW_MRC_TYPES[i].dtype;
    return GW_DTYPE_DEFAULT;
}

/* Small numbers look huge in the wrong byte order. */
static int count_small_fields(const gw_mrc_head *head) {
    int count = 0;
    for (int word = 0; word < 3; word++)
        count += ((uint64_t)gw_mrc_integer(head, GW_MRC_COUNTS, word) - 1 < 1 << 24) +
                 (llabs(gw_mrc_integer(head, GW_MRC_AXES, word)) <= 3);
    return count + ((uint64_t)gw_mrc_integer(head, GW_MRC_MODE, 0) <= UINT8_MAX);
}

/* Many programs leave the machine stamp out, or get it wrong, so it only settles a tie. */
static gw_mrc_head load_head(const gw_reader *reader) {
    gw_mrc_head head = {.big_endian = true};
    memcpy(head.bytes, reader->head, sizeof head.bytes);
    const int if_big = count_small_fields(&head);
    head.big_endian = false;
    const int if_little = count_small_fields(&head);
    head.big_endian = if_big == if_little ? head.bytes[GW_MRC_MACHINE] == 0x11 : if_big > if_little;
    return head;
}

static bool has_magic(const gw_mrc_head *head) {
    return memcmp(head->bytes + GW_MRC_MAGIC, "MAP", 3) == 0;
}

bool gw_mrc_sniff(const gw_reader *reader, bool named) {
    const gw_mrc_head head = load_head(reader);
    const int small = count_small_fields(&head); /* of 7 */
    return has_magic(&head) ? small >= 5 : named && small == 7;
}

bool gw_mrc_is_crystal(const gw_mrc_head *head) {
    const int64_t group = gw_mrc_integer(head, GW_MRC_SPACE_GROUP, 0);
    bool crystal = group > GW_MRC_VOLUME && group != GW_MRC_VOLUMES;
    for (int word = 0; word < 3; word++) {
        const double angle = gw_mrc_real(head, GW_MRC_ANGLES, word);
        crystal |= angle != 0 && angle != 90;
    }
    return crystal;
}

/* Gives the counts, and sets the start, in x, y, z. `along` is the axis of the columns, rows and
 * sections, from 0. IMOD marks rows that run downwards with -2, and some programs leave zeros. */
static gw_status sort_axes(gw_mrc_head *head, int along[3], int64_t counts[3]) {
    const gw_mrc_head stored = *head;
    int64_t named[3];
    for (int i = 0; i < 3; i++)
        named[i] = llabs(gw_mrc_integer(head, GW_MRC_AXES, i));
    const bool unset = named[0] + named[1] + named[2] == 0;
    if (!unset && (named[0] + named[1] + named[2] != 6 || named[0] * named[1] * named[2] != 6))
        return GW_BAD_FILE("is damaged: its axes (MAPC, MAPR, MAPS) are %lld, %lld and %lld",
                           (long long)named[0], (long long)named[1], (long long)named[2]);
    for (int i = 0; i < 3; i++) {
        along[i] = unset ? i : (int)named[i] - 1;
        counts[along[i]] = gw_mrc_integer(head, GW_MRC_COUNTS, i);
        if (counts[along[i]] < 1)
            return GW_BAD_FILE("is damaged: it claims %lld %s", (long long)counts[along[i]],
                               (const char *[]){"columns", "rows", "sections"}[i]);
        gw_mrc_put_integer(head, GW_MRC_START, along[i], gw_mrc_integer(&stored, GW_MRC_START, i));
        if (unset || named[0] != 1 || named[1] != 2)
            gw_mrc_put_integer(head, GW_MRC_AXES, i, i + 1);
    }
    return GW_OK;
}

/* An image, a volume, or a stack of either. Many volumes have the space group of images, but not
 * their one interval along z. */
static gw_status declare(gw_reader *reader, const gw_mrc_head *head, const int64_t counts[3]) {
    const mrc_state *state = reader->state;
    const int64_t group = gw_mrc_integer(head, GW_MRC_SPACE_GROUP, 0);
    const int64_t depth = gw_mrc_integer(head, GW_MRC_GRID, 2);
    const bool plain = !state->block.permuted, images = plain && group == GW_MRC_IMAGES;
    const bool volumes = plain && group >= GW_MRC_VOLUMES && depth > 0 && counts[2] % depth == 0;
    const int64_t shape[] = {volumes ? counts[2] / depth : 1, volumes ? depth : counts[2],
                             counts[1], counts[0], 3};
    char axes[] = "IZYXS";
    if ((images && depth == 1) || (plain && !volumes && gw_path_ends_with(reader->path, ".mrcs")))
        axes[1] = 'I';
    if (gw_mrc_integer(head, GW_MRC_MODE, 0) != GW_MRC_RGB)
        axes[4] = '\0';
    const int first = volumes ? 0 : images && counts[2] == 1 ? 2 : 1;
    return gw_reader_declare(reader, state->block.dtype, (int)strlen(axes) - first, shape + first,
                             axes + first);
}

static void keep_sizes(gw_metadata *metadata, const int64_t counts[3], bool has_depth) {
    gw_mrc_detail *detail = metadata->detail;
    const gw_mrc_head *head = &detail->head;
    detail->own_grid = gw_mrc_is_crystal(head);
    metadata->length_unit = "Å";
    for (int axis = 0; axis < GW_SIZES; axis++) {
        const int64_t intervals = gw_mrc_integer(head, GW_MRC_GRID, axis);
        const double size =
            intervals > 0 ? gw_mrc_real(head, GW_MRC_CELL, axis) / (double)intervals : 0;
        detail->voxel[axis] = isnormal(size) && size > 0 ? size : 0;
        metadata->pixel_size[axis] = axis < GW_SIZE_Z || has_depth ? detail->voxel[axis] : 0;
        detail->own_grid |= axis < GW_SIZE_Z && intervals > 0 && intervals != counts[axis];
    }
}

static gw_status keep_header(gw_reader *reader, gw_mrc_head *head, int64_t extended_bytes) {
    gw_metadata *metadata = reader->image.metadata;
    static const uint8_t ZEROS[GW_MRC_LABEL_COUNT - GW_MRC_ORIGIN];
    if (!has_magic(head) && memcmp(head->bytes + GW_MRC_ORIGIN, ZEROS, sizeof ZEROS) != 0) {
        gw_list_add(&metadata->lost, "the origin, as the header is older than 2000");
        memcpy(head->bytes + GW_MRC_ORIGIN, ZEROS, sizeof ZEROS);
    }
    GW_TRY(gw_io_allocate(1, sizeof(gw_mrc_detail) + extended_bytes, &metadata->detail));
    gw_mrc_detail *detail = metadata->detail;
    detail->head = *head;
    detail->extended_bytes = extended_bytes;
    gw_list_add(&metadata->held, "the MRC origin and labels");
    if (extended_bytes > 0)
        gw_list_add(&metadata->held, GW_MRC_EXTENDED);
    return gw_source_read(&reader->source, GW_MRC_HEAD_BYTES, detail->extended, extended_bytes);
}

static gw_status require_data(gw_reader *reader, int64_t columns) {
    const mrc_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    const int64_t count = gw_view_count(view), offset = state->block.offset;
    if (state->nibbles)
        return gw_source_require(&reader->source, offset, count / columns, (columns + 1) / 2);
    if (state->complex_shorts)
        return gw_source_require(&reader->source, offset, count, 2 * sizeof(int16_t));
    return gw_block_require(&reader->source, &state->block, view);
}

static gw_status read_mode(gw_mrc_head *head, mrc_state *state) {
    const int64_t mode = gw_mrc_integer(head, GW_MRC_MODE, 0), flags = gw_mrc_flags(head);
    const int64_t columns = gw_mrc_integer(head, GW_MRC_COUNTS, 0);
    const bool doubled = mode == GW_MRC_BYTES && flags & GW_IMOD_NIBBLES;
    state->block.dtype = find_dtype(head);
    if (!state->block.dtype)
        return GW_BAD_FILE("has MRC mode %lld; modes 0 to 4, 6, 12, 16 and 101 are read",
                           (long long)mode);
    if (mode == GW_MRC_BYTES && (doubled || !(flags & GW_IMOD_SIGNED_BYTES)))
        state->block.dtype = GW_UINT8;
    if (doubled) /* the header counts bytes */
        gw_mrc_put_integer(head, GW_MRC_COUNTS, 0, columns < 1 << 30 ? 2 * gw_max(columns, 0) : 0);
    state->nibbles = doubled || mode == GW_MRC_NIBBLES;
    state->complex_shorts = mode == GW_MRC_COMPLEX_SHORTS;
    state->block.swapped =
        head->big_endian != GW_HOST_BIG_ENDIAN && gw_dtype_size(state->block.dtype) > 1;
    return GW_OK;
}

static gw_status mrc_header(gw_reader *reader) {
    mrc_state *state = reader->state;
    gw_block *block = &state->block;
    gw_mrc_head head = load_head(reader);
    int along[3];
    int64_t counts[3] = {0};
    const int64_t extended_bytes = gw_mrc_integer(&head, GW_MRC_EXTENDED_BYTES, 0);
    GW_TRY(gw_source_require(&reader->source, GW_MRC_HEAD_BYTES, extended_bytes, 1));
    GW_TRY(read_mode(&head, state));
    GW_TRY(sort_axes(&head, along, counts));
    block->offset = GW_MRC_HEAD_BYTES + extended_bytes;
    block->permuted = along[0] != 0 || along[1] != 1;
    for (int i = 0; i < GW_MAX_AXES; i++)
        block->order[i] = i < 3 ? 2 - along[2 - i] : i;
    GW_TRY(declare(reader, &head, counts));
    GW_TRY(require_data(reader, counts[along[0]]));
    GW_TRY(keep_header(reader, &head, extended_bytes));
    keep_sizes(reader->image.metadata, counts, strchr(reader->image.axes, 'Z') != NULL);
    if (block->permuted)
        gw_notes_add(&reader->notes, "is stored as %c%c%c, and read as ZYX", "XYZ"[along[2]],
                     "XYZ"[along[1]], "XYZ"[along[0]]);
    return GW_OK;
}

/* Two to a byte, the low half first. Each row starts a byte. */
static gw_status read_nibbles(gw_reader *reader, gw_box box, gw_view view) {
    const mrc_state *state = reader->state;
    gw_block_order(&state->block, &box, &view);
    const int last = view.ndim - 1;
    const int64_t width = view.shape[last], first = box.start[last];
    const int64_t bytes = (first + width + 1) / 2 - first / 2, rows = gw_view_count(&view) / width;
    uint8_t *packed;
    gw_status status = gw_io_allocate(bytes, 1, &packed);
    for (int64_t row = 0; status == GW_OK && row < rows; row++) {
        const int64_t at = gw_box_index(&box, view.shape, last, row) * ((box.whole[last] + 1) / 2);
        status =
            gw_source_read(&reader->source, state->block.offset + at + first / 2, packed, bytes);
        uint8_t *to = view.data;
        for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= view.shape[axis--])
            to += rest % view.shape[axis] * view.strides[axis];
        for (int64_t x = first % 2, end = x + width; x < end; x++, to += view.strides[last])
            *to = packed[x >> 1] >> 4 * (x & 1) & 15;
        if (row % 1024 == 1023)
            gw_mapping_evict(&reader->image.metadata->mapping);
    }
    free(packed);
    return status;
}

static gw_status mrc_pixels(gw_reader *reader) {
    const mrc_state *state = reader->state;
    gw_block block = state->block;
    gw_box box = reader->image.metadata->box;
    gw_view view = reader->image.view;
    if (state->nibbles)
        return read_nibbles(reader, box, view);
    if (state->complex_shorts) { /* the parts become a last axis */
        block.dtype = GW_INT16;
        view.dtype = GW_FLOAT32;
        box.whole[view.ndim] = view.shape[view.ndim] = 2;
        view.strides[view.ndim++] = sizeof(float);
    }
    return gw_block_read_into(reader, &block, box, view);
}

static gw_status mrc_locate(gw_reader *reader, const gw_block **block) {
    const mrc_state *state = reader->state;
    *block = state->nibbles || state->complex_shorts || reader->source.gzip ? NULL : &state->block;
    return GW_OK;
}

const gw_codec gw_mrc_codec = {.state_bytes = sizeof(mrc_state),
                               .holds_complex = true,
                               .crops = true,
                               .summarises = true,
                               .header = mrc_header,
                               .pixels = mrc_pixels,
                               .locate = mrc_locate,
                               .check = gw_mrc_check,
                               .write = gw_mrc_write,
                               .warp = gw_mrc_warp,
                               .spacing = gw_metadata_spacing};
