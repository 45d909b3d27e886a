/* NumPy's format, versions 1 to 3: a signature, a Python dict of type, order and shape, values. */
#include "io/format.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    VERSION_AT = 6,
    LENGTH_AT = 8,
    MOST_HEADER_BYTES = 1 << 16, /* only records, which are refused, need more */
    ALIGNMENT = 64
};

static const char *const TYPE_CODES[] = {
    [GW_BOOL] = "b1",      [GW_UINT8] = "u1",      [GW_INT8] = "i1",    [GW_UINT16] = "u2",
    [GW_INT16] = "i2",     [GW_UINT32] = "u4",     [GW_INT32] = "i4",   [GW_UINT64] = "u8",
    [GW_INT64] = "i8",     [GW_FLOAT16] = "f2",    [GW_FLOAT32] = "f4", [GW_FLOAT64] = "f8",
    [GW_COMPLEX64] = "c8", [GW_COMPLEX128] = "c16"};

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static gw_status find_value(const char *dict, const char *key, const char **value) {
    const char *at = strstr(dict, key);
    if (at && (at[strlen(key)] == '\'' || at[strlen(key)] == '"')) {
        at = skip_spaces(at + strlen(key) + 1);
        if (*at == ':') {
            *value = skip_spaces(at + 1);
            return GW_OK;
        }
    }
    return GW_BAD_FILE("is damaged: its NPY header has no '%s'", key);
}

static gw_status refuse_type(const char *code) {
    const char *advice =
        "gridwave takes bool, integers, float16 to float64, complex64 and complex128";
    const long bytes = code[0] ? strtol(code + 1, NULL, 10) : 0;
    if ((code[0] == 'c' || code[0] == 'f') && bytes > 0 && bytes <= 32)
        return GW_BAD_FILE("holds %s%ld values; %s", code[0] == 'c' ? "complex" : "float",
                           8 * bytes, advice);
    return GW_BAD_FILE("holds text, dates, objects or records; %s", advice);
}

static gw_status parse_type(const char *text, gw_block *block) {
    const char quote = *text;
    if (quote != '\'' && quote != '"')
        return refuse_type("");
    text++;
    block->swapped = *text == (GW_HOST_BIG_ENDIAN ? '<' : '>');
    if (*text && strchr("<>|=", *text))
        text++;
    for (block->dtype = GW_BOOL; block->dtype < GW_COUNT_OF(TYPE_CODES); block->dtype++) {
        const char *code = TYPE_CODES[block->dtype];
        if (code && strncmp(text, code, strlen(code)) == 0 && text[strlen(code)] == quote)
            return GW_OK;
    }
    return refuse_type(text);
}

static gw_status parse_shape(const char *text, int *ndim, int64_t *shape) {
    bool more = *text == '(';
    for (*ndim = 0; more;) {
        text = skip_spaces(text + 1);
        if (*text == ')')
            return GW_OK;
        if (!isdigit((unsigned char)*text))
            break;
        if (*ndim == GW_MAX_AXES)
            return GW_BAD_FILE("has more than %d axes", GW_MAX_AXES);
        char *end;
        shape[(*ndim)++] = strtoll(text, &end, 10);
        text = skip_spaces(end + (*end == 'L')); /* as Python 2 wrote it */
        if (*text == ')')
            return GW_OK;
        more = *text == ',';
    }
    return GW_BAD_FILE("is damaged: the shape in its NPY header is not a list of sizes");
}

static gw_status parse_dict(gw_reader *reader, const char *dict) {
    gw_block *block = reader->state;
    const char *value;
    GW_TRY(find_value(dict, "descr", &value));
    GW_TRY(parse_type(value, block));
    GW_TRY(find_value(dict, "fortran_order", &value));
    block->permuted = strncmp(value, "True", 4) == 0;
    if (!block->permuted && strncmp(value, "False", 5) != 0)
        return GW_BAD_FILE("is damaged: its fortran_order is neither True nor False");
    int ndim;
    int64_t shape[GW_MAX_AXES];
    GW_TRY(find_value(dict, "shape", &value));
    GW_TRY(parse_shape(value, &ndim, shape));
    GW_TRY(gw_reader_declare(reader, block->dtype, ndim, shape, NULL));
    for (int i = 0; i < ndim; i++)
        block->order[i] = ndim - 1 - i;
    return gw_block_require(&reader->source, block, &reader->image.view);
}

static gw_status npy_header(gw_reader *reader) {
    const int version = reader->head[VERSION_AT], length_bytes = version == 1 ? 2 : 4;
    GW_TRY(gw_source_require(&reader->source, LENGTH_AT, length_bytes, 1));
    if (version < 1 || version > 3)
        return GW_BAD_FILE("is NPY version %d; versions 1 to 3 are read", version);
    const int64_t length = (int64_t)gw_unsigned_at(reader->head + LENGTH_AT, length_bytes, false);
    if (length > MOST_HEADER_BYTES)
        return GW_BAD_FILE("is damaged: its NPY header claims %lld bytes", (long long)length);
    ((gw_block *)reader->state)->offset = LENGTH_AT + length_bytes + length;
    char *dict;
    GW_TRY(gw_io_allocate(length + 1, 1, &dict));
    gw_status status = gw_source_read(&reader->source, LENGTH_AT + length_bytes, dict, length);
    if (status == GW_OK)
        status = parse_dict(reader, dict);
    free(dict);
    return status;
}

static gw_status npy_write(gw_writer *writer) {
    const gw_view *view = &writer->image.view;
    const gw_dtype dtype = gw_standard_dtype(view->dtype);
    const int start = LENGTH_AT + 2;
    char header[6 * ALIGNMENT] = "\x93NUMPY\1"; /* holds 8 sizes of 19 digits */
    int used = start + snprintf(header + start, sizeof header - start,
                                "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                                gw_dtype_size(dtype) == 1 ? '|' : '<', TYPE_CODES[dtype]);
    for (int axis = 0; axis < view->ndim; axis++)
        used += snprintf(header + used, sizeof header - used, "%s%lld", axis ? ", " : "",
                         (long long)view->shape[axis]);
    used += snprintf(header + used, sizeof header - used, "%s), }", view->ndim == 1 ? "," : "");
    const int total = (used / ALIGNMENT + 1) * ALIGNMENT;
    memset(header + used, ' ', total - used);
    header[total - 1] = '\n';
    gw_integer_put(header + LENGTH_AT, 2, false, total - start);
    GW_TRY(gw_sink_write(&writer->sink, header, total));
    return gw_sink_array(&writer->sink, view, dtype, false);
}

const gw_codec gw_npy_codec = {.state_bytes = sizeof(gw_block),
                               .holds_complex = true,
                               .crops = true,
                               .header = npy_header,
                               .pixels = gw_block_pixels,
                               .locate = gw_block_locate,
                               .write = npy_write};
