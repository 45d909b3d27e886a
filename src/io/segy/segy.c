/* Reading SEG-Y as (traces, samples), or as (lines, traces, samples) if three axes are named. */
#include "io/segy/segy.h"

#include <math.h>
#include <string.h>

typedef struct segy_state {
    bool big_endian;
    int code;
    int64_t first, traces, samples;
    int64_t head_bytes, trace_bytes; /* of one trace: its headers, and all of it */
} segy_state;

static int64_t get(const segy_state *state, const uint8_t *head, gw_segy_field field) {
    return (int64_t)gw_unsigned_at(head + field.first - 1, field.bytes, state->big_endian);
}

/* The sample code is under 256, so the place of its zero byte tells the byte order. */
static segy_state begin(const gw_reader *reader) {
    segy_state state = {.big_endian = reader->head[GW_SEGY_CODE.first - 1] == 0};
    state.code = (int)get(&state, reader->head, GW_SEGY_CODE);
    return state;
}

/* SEG-Y has no signature, so a valid code must come with the right name or a text header, whose
 * lines start with C in ASCII or EBCDIC, or else with a length that its traces fill. */
bool gw_segy_sniff(const gw_reader *reader) {
    const segy_state state = begin(reader);
    const uint8_t *head = reader->head;
    if (reader->head_bytes < GW_SEGY_HEAD_BYTES || state.code < 1 || state.code >= GW_SEGY_CODES)
        return false;
    const int64_t data_bytes =
        get(&state, head, GW_SEGY_SAMPLES) * (int64_t)gw_dtype_size(GW_SEGY_TYPES[state.code]);
    const bool filled =
        (reader->source.size - GW_SEGY_HEAD_BYTES) % (GW_SEGY_TRACE_HEAD_BYTES + data_bytes) == 0;
    return gw_path_ends_with(reader->path, ".sgy") || gw_path_ends_with(reader->path, ".segy") ||
           ((head[0] == 'C' || head[0] == 0xC3) && head[80] == head[0] && head[1] != head[0]) ||
           (filled && data_bytes > 0 && head[GW_SEGY_EXTRA_TEXTS.first - 1] == 0 &&
            memchr(head, 0, GW_SEGY_TEXT_BYTES) == NULL);
}

static bool is_revision_2(const gw_reader *reader) {
    const uint8_t *revision = reader->head + GW_SEGY_REVISION.first - 1;
    return revision[0] == 2 || (revision[0] == 0 && revision[1] == 2); /* or as one short */
}

/* A field of revision 2, or 0. */
static int64_t get_newer(const gw_reader *reader, gw_segy_field field) {
    return is_revision_2(reader) ? get(reader->state, reader->head, field) : 0;
}

static gw_status find_first_trace(gw_reader *reader) {
    segy_state *state = reader->state;
    const int64_t texts = (int16_t)get(state, reader->head, GW_SEGY_EXTRA_TEXTS);
    state->first = get_newer(reader, GW_SEGY_FIRST_TRACE);
    if (state->first == 0 && texts < 0)
        return GW_BAD_FILE("does not say how many text headers it has, which is not read");
    if (state->first == 0)
        state->first = GW_SEGY_HEAD_BYTES + texts * GW_SEGY_TEXT_BYTES;
    return gw_source_require(&reader->source, state->first, 1, GW_SEGY_TRACE_HEAD_BYTES);
}

static gw_status measure_traces(gw_reader *reader, const uint8_t *trace_head) {
    segy_state *state = reader->state;
    state->samples = get_newer(reader, GW_SEGY_LONG_SAMPLES);
    if (state->samples == 0)
        state->samples = get(state, reader->head, GW_SEGY_SAMPLES);
    if (state->samples == 0)
        state->samples = get(state, trace_head, GW_SEGY_TRACE_SAMPLES);
    if (state->samples == 0)
        return GW_BAD_FILE("is damaged: its traces have no samples");
    gw_segy_field extra_heads = GW_SEGY_EXTRA_TRACE_HEADS;
    if (reader->head[GW_SEGY_REVISION.first] == 1)
        extra_heads.bytes = 2;
    state->head_bytes = (1 + get_newer(reader, extra_heads)) * GW_SEGY_TRACE_HEAD_BYTES;
    state->trace_bytes =
        state->head_bytes + state->samples * (int64_t)gw_dtype_size(GW_SEGY_TYPES[state->code]);

    state->traces = get_newer(reader, GW_SEGY_TRACES);
    if (state->traces != 0)
        return gw_source_require(&reader->source, state->first, state->traces, state->trace_bytes);
    const int64_t bytes = reader->source.size - state->first -
                          get_newer(reader, GW_SEGY_TRAILERS) * GW_SEGY_TEXT_BYTES;
    state->traces = bytes / state->trace_bytes;
    if (state->traces < 1 || bytes % state->trace_bytes != 0)
        return GW_BAD_FILE("is cut off, or its traces differ in length: %lld bytes are not whole "
                           "traces of %lld samples",
                           (long long)bytes, (long long)state->samples);
    return GW_OK;
}

static gw_status read_line_numbers(gw_reader *reader, int64_t trace, int64_t numbers[2]) {
    const segy_state *state = reader->state;
    uint8_t head[GW_SEGY_TRACE_HEAD_BYTES];
    GW_TRY(gw_source_read(&reader->source, state->first + trace * state->trace_bytes, head,
                          sizeof head));
    numbers[0] = get(state, head, GW_SEGY_INLINE);
    numbers[1] = get(state, head, GW_SEGY_CROSSLINE);
    return GW_OK;
}

/* One of the two numbers stays the same along a line, and the other repeats from line to line. */
static gw_status declare_volume(gw_reader *reader) {
    const segy_state *state = reader->state;
    int64_t previous[2], now[2], above[2], length = 0;
    GW_TRY(read_line_numbers(reader, 0, previous));
    int slow = 0;
    bool regular = true;
    for (int64_t trace = 1; trace < state->traces && regular; trace++) {
        GW_TRY(read_line_numbers(reader, trace, now));
        slow = trace == 1 ? now[0] != previous[0] && now[1] == previous[1] : slow;
        const bool new_line = now[slow] != previous[slow];
        length = length == 0 && new_line ? trace : length;
        GW_TRY(read_line_numbers(reader, length ? trace - length : trace - 1, above));
        regular = length ? new_line == (trace % length == 0) && now[!slow] == above[!slow]
                         : now[!slow] != above[!slow];
        memcpy(previous, now, sizeof now);
    }
    length = length ? length : state->traces;
    if (!regular || state->traces % length != 0)
        return GW_BAD_FILE("is not a volume: the line numbers in bytes 189 to 196 of its trace "
                           "headers do not fill a grid");
    const int64_t shape[] = {state->traces / length, length, state->samples};
    return gw_reader_declare(reader, GW_SEGY_TYPES[state->code], 3, shape, "YXZ");
}

static void name_unread(gw_reader *reader) {
    static const uint8_t ZEROS[GW_SEGY_TRACE_HEAD_BYTES];
    const segy_state *state = reader->state;
    gw_list *lost = &reader->image.metadata->lost;
    const int unassigned = GW_SEGY_LONG_ENSEMBLE_TRACES.first - 1; /* up to the revision */
    if (!is_revision_2(reader) && memcmp(reader->head + unassigned, ZEROS, sizeof ZEROS) != 0)
        gw_list_add(lost, "the unassigned bytes of the SEG-Y binary header");
    if (state->head_bytes > GW_SEGY_TRACE_HEAD_BYTES)
        gw_list_add(lost, "the SEG-Y trace header extensions");
    if (get_newer(reader, GW_SEGY_TRAILERS) != 0)
        gw_list_add(lost, "the SEG-Y trailers");
}

static gw_status keep_headers(gw_reader *reader, const uint8_t *trace_head) {
    const segy_state *state = reader->state;
    gw_metadata *metadata = reader->image.metadata;
    const gw_segy_detail form = {
        .texts = gw_clamp((state->first - GW_SEGY_HEAD_BYTES) / GW_SEGY_TEXT_BYTES, 0, INT16_MAX)};
    GW_TRY(gw_io_allocate(1, sizeof form + gw_segy_trace_head_at(&form, state->traces),
                          &metadata->detail));
    gw_segy_detail *detail = metadata->detail;
    detail->texts = form.texts;
    GW_TRY(gw_source_read(&reader->source, GW_SEGY_HEAD_BYTES, detail->rest,
                          detail->texts * GW_SEGY_TEXT_BYTES));
    gw_list_add(&metadata->held, "the SEG-Y headers with the sample interval");
    if (detail->texts > 0)
        gw_list_add(&metadata->held, "the extended text headers");
    name_unread(reader);
    detail->big_endian = state->big_endian;
    memcpy(detail->head, reader->head, sizeof detail->head);
    const int64_t bits = get_newer(reader, GW_SEGY_REAL_INTERVAL);
    memcpy(&detail->interval, &bits, sizeof bits);
    if (!isnormal(detail->interval) || detail->interval < 0)
        detail->interval = (double)get(state, reader->head, GW_SEGY_INTERVAL);
    if (detail->interval == 0)
        detail->interval = (double)get(state, trace_head, GW_SEGY_TRACE_INTERVAL);
    return GW_OK;
}

static gw_status segy_header(gw_reader *reader) {
    segy_state *state = reader->state;
    *state = begin(reader);
    if (GW_SEGY_TYPES[state->code] == GW_DTYPE_DEFAULT)
        return GW_BAD_FILE("has SEG-Y sample format %d, which is not read", state->code);
    uint8_t trace_head[GW_SEGY_TRACE_HEAD_BYTES];
    GW_TRY(find_first_trace(reader));
    GW_TRY(gw_source_read(&reader->source, state->first, trace_head, sizeof trace_head));
    GW_TRY(measure_traces(reader, trace_head));
    GW_TRY(keep_headers(reader, trace_head));
    if (reader->options.layout && strlen(reader->options.layout) == 3)
        return declare_volume(reader);
    const int64_t shape[] = {state->traces, state->samples};
    return gw_reader_declare(reader, GW_SEGY_TYPES[state->code], 2, shape, "XZ");
}

/* A sign, a 7-bit power of 16 biased by 64, and a 24-bit fraction. */
static void from_ibm(void *data, int64_t count) {
    double scales[256];
    for (int top = 0; top < 256; top++)
        scales[top] = ldexp(top < 128 ? 1 : -1, 4 * (top % 128 - 64) - 24);
    for (char *at = data; count > 0; count--, at += sizeof(float)) {
        uint32_t bits;
        memcpy(&bits, at, sizeof bits);
        const float value = (float)((bits & 0xFFFFFF) * scales[bits >> 24]);
        memcpy(at, &value, sizeof value);
    }
}

static gw_status segy_pixels(gw_reader *reader) {
    const segy_state *state = reader->state;
    const gw_view *view = &reader->image.view;
    gw_segy_detail *detail = reader->image.metadata->detail;
    const gw_box *box = &reader->image.metadata->box;
    const int last = view->ndim - 1;
    const int64_t size = (int64_t)gw_dtype_size(view->dtype), data_bytes = view->shape[last] * size;
    detail->traces = 1;
    for (int axis = 0; axis < last; axis++)
        detail->traces *= view->shape[axis];
    for (int64_t trace = 0; trace < detail->traces; trace++) {
        const int64_t at =
            state->first + gw_box_index(box, view->shape, last, trace) * state->trace_bytes;
        GW_TRY(gw_source_read(&reader->source, at,
                              detail->rest + gw_segy_trace_head_at(detail, trace),
                              GW_SEGY_TRACE_HEAD_BYTES));
        GW_TRY(gw_source_read(&reader->source, at + state->head_bytes + box->start[last] * size,
                              (char *)view->data + trace * data_bytes, data_bytes));
    }
    if (state->big_endian != GW_HOST_BIG_ENDIAN)
        gw_bytes_swap(view->data, gw_view_count(view), gw_dtype_size(view->dtype));
    if (state->code == GW_SEGY_IBM_FLOAT)
        from_ibm(view->data, gw_view_count(view));
    return GW_OK;
}

const gw_codec gw_segy_codec = {.state_bytes = sizeof(segy_state),
                                .crops = true,
                                .header = segy_header,
                                .pixels = segy_pixels,
                                .check = gw_segy_check,
                                .write = gw_segy_write,
                                .warp = gw_segy_warp};

double gw_image_sample_interval(const gw_image *image) {
    const char *format = gw_image_format(image);
    if (!format || strcmp(format, "SEG-Y") != 0 || !image->metadata->detail)
        return 0;
    return ((const gw_segy_detail *)image->metadata->detail)->interval / 1e6;
}
