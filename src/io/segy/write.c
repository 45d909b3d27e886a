/* Writing SEG-Y: revision 1 if its 16-bit fields can hold everything, and otherwise revision 2. A
 * field that cannot hold its value is 0, never a wrapped or rounded one. */
#include "io/feed.h"
#include "io/segy/segy.h"

#include <math.h>
#include <string.h>

enum {
    LINE_BYTES = 80,
    LINES = GW_SEGY_TEXT_BYTES / LINE_BYTES,
    FINEST_SCALE = 10000 /* the standard's: positions in tenths of a millimetre */
};

typedef struct segy_plan {
    const gw_write_options *options;
    const gw_segy_detail *source; /* whose headers carry over, or NULL */
    bool big_endian;
    gw_dtype dtype;
    int code;
    int64_t traces, samples, line_traces;
    double interval;        /* microseconds */
    int64_t short_interval; /* the same, or 0 */
    bool revision_2;
    int scale;     /* units to the metre */
    int64_t texts; /* extended text headers */
} segy_plan;

typedef struct position {
    double z, y, x;
} position;

/* Index -1 is the source. One that is not given lies at 0. */
static position position_of(const gw_write_options *options, int64_t index) {
    const double *given = index < 0 ? options->source : options->receivers;
    if (!given)
        return (position){0};
    const int ndim = options->position_ndim;
    given += index < 0 ? 0 : index * ndim;
    return (position){given[0], ndim == 3 ? given[1] : 0, given[ndim - 1]};
}

/* The coarsest scale that is exact, or else the finest that fits 32 bits. */
static gw_status choose_scale(segy_plan *plan) {
    const gw_write_options *options = plan->options;
    if (options->position_ndim != 2 && options->position_ndim != 3)
        return GW_FAIL(GW_ERROR_VALUE, "position_ndim is %d; use 2 or 3", options->position_ndim);
    for (plan->scale = 1;; plan->scale *= 10) {
        double largest = 0, error = 0;
        for (int64_t index = -1; index < plan->traces; index++) {
            const position at = position_of(options, index);
            const double numbers[] = {at.z, at.y, at.x};
            for (int i = 0; i < 3; i++) {
                const double units = fabs(numbers[i]) * plan->scale;
                if (!(units <= INT32_MAX / 4)) /* an offset can be 2.83 times as long */
                    return GW_FAIL(GW_ERROR_VALUE, "SEG-Y cannot hold a position of %g m",
                                   numbers[i]);
                largest = fmax(largest, units);
                error = fmax(error, fabs(units - round(units)));
            }
        }
        if (error <= 1e-9 * largest || largest * 10 > INT32_MAX / 4)
            return GW_OK;
        if (plan->scale == FINEST_SCALE && error > 1e-3 * largest)
            return GW_FAIL(GW_ERROR_VALUE,
                           "SEG-Y holds positions to 0.1 mm, too coarse for ones "
                           "within %g m; use .npy",
                           largest / plan->scale);
        if (plan->scale == FINEST_SCALE)
            return GW_OK;
    }
}

static gw_status make_plan(const gw_writer *writer, segy_plan *plan) {
    const gw_view *view = &writer->image.view;
    const gw_write_options *options = &writer->options;
    const int64_t count = gw_view_count(view);
    const int64_t samples = view->ndim ? view->shape[view->ndim - 1] : 1;
    if (view->ndim < 1 || view->ndim > 3 || strchr(writer->image.axes, 'S') || count == 0 ||
        samples > INT32_MAX || count / samples > INT32_MAX)
        return GW_FAIL(GW_ERROR_VALUE, "SEG-Y holds a line or grid of traces, and this is %s",
                       gw_image_shape_words(&writer->image).text);
    if (!(options->sample_interval >= 0 && options->sample_interval < 1e300))
        return GW_FAIL(GW_ERROR_VALUE, "sample_interval is %g; use a positive time in seconds",
                       options->sample_interval);
    *plan = (segy_plan){.options = options,
                        .big_endian = true,
                        .dtype = gw_common_dtype(view->dtype),
                        .code = GW_SEGY_CODES - 1,
                        .traces = count / samples,
                        .samples = samples,
                        .line_traces = view->ndim == 3 ? view->shape[1] : 0,
                        .interval = options->sample_interval * 1e6};
    while (GW_SEGY_TYPES[plan->code] != plan->dtype)
        plan->code--;
    const bool placed = options->source || options->receivers;
    const gw_segy_detail *source = writer->own ? writer->own->detail : NULL;
    if (source && (source->traces == plan->traces || source->traces == 0) && !placed &&
        plan->interval == 0) {
        plan->source = source;
        plan->big_endian = source->big_endian;
        plan->interval = source->interval;
        plan->texts = source->texts;
    }
    const double whole = round(plan->interval);
    if (whole <= INT16_MAX && fabs(plan->interval - whole) <= 1e-12 * whole)
        plan->short_interval = (int64_t)(plan->interval = whole);
    plan->revision_2 = (double)plan->short_interval != plan->interval || samples > INT16_MAX ||
                       (placed && plan->traces > INT16_MAX) || !plan->big_endian ||
                       plan->code == 6 || plan->code > 8;
    return placed ? choose_scale(plan) : GW_OK;
}

gw_status gw_segy_check(gw_writer *writer) {
    gw_image *image = &writer->image;
    gw_image_move_last(image, strchr(image->axes, 'T') ? 'T' : 'Z'); /* what traces run along */
    segy_plan plan;
    return make_plan(writer, &plan);
}

static void put(const segy_plan *plan, uint8_t *head, gw_segy_field field, int64_t value) {
    gw_integer_put(head + field.first - 1, field.bytes, plan->big_endian, value);
}

static int64_t or_zero(int64_t value, int64_t most) {
    return value <= most ? value : 0;
}

static gw_status make_text(const segy_plan *plan, uint8_t *head) {
    char lines[LINES][LINE_BYTES] = {"WRITTEN BY GRIDWAVE"}, text[GW_SEGY_TEXT_BYTES + 1];
    (void)snprintf(lines[1], LINE_BYTES, "%lld TRACES OF %lld SAMPLES", (long long)plan->traces,
                   (long long)plan->samples);
    if (plan->interval > 0)
        (void)snprintf(lines[2], LINE_BYTES, "SAMPLE INTERVAL %.15G MICROSECONDS", plan->interval);
    if (plan->scale > 0)
        strcpy(lines[3], "METRES: SOURCE X Y 73-80, DEPTH 49; RECEIVER X Y 81-88, ELEVATION 41");
    if (plan->line_traces > 0)
        strcpy(lines[4], "INLINE NUMBER IN BYTES 189-192, CROSSLINE NUMBER IN 193-196");
    (void)snprintf(lines[LINES - 2], LINE_BYTES, plan->revision_2 ? "SEG-Y_REV2.0" : "SEG Y REV1");
    strcpy(lines[LINES - 1], "END TEXTUAL HEADER");
    for (unsigned line = 0; line < LINES; line++)
        (void)snprintf(text + line * LINE_BYTES, LINE_BYTES + 1, "C%2u %-76.76s", line + 1,
                       lines[line]);

    if (!gw_ascii_to_ebcdic(text, GW_SEGY_TEXT_BYTES, (char *)head)) /* which every reader takes */
        return GW_BAD_FILE("cannot be written: this system cannot convert text to EBCDIC");
    return GW_OK;
}

static gw_status write_head(const segy_plan *plan, gw_sink *sink) {
    uint8_t head[GW_SEGY_HEAD_BYTES] = {0};
    if (plan->source) /* up to the fields that describe the layout */
        memcpy(head, plan->source->head, GW_SEGY_LONG_ENSEMBLE_TRACES.first - 1);
    else
        GW_TRY(make_text(plan, head));
    if (plan->scale > 0) {
        put(plan, head, GW_SEGY_ENSEMBLE_TRACES, or_zero(plan->traces, INT16_MAX));
        put(plan, head, GW_SEGY_SORTING, 1);     /* as recorded */
        put(plan, head, GW_SEGY_LENGTH_UNIT, 1); /* metres */
    }
    put(plan, head, GW_SEGY_INTERVAL, plan->short_interval);
    put(plan, head, GW_SEGY_SAMPLES, or_zero(plan->samples, UINT16_MAX));
    put(plan, head, GW_SEGY_CODE, plan->code);
    put(plan, head, GW_SEGY_REVISION, 1 + plan->revision_2);
    put(plan, head, GW_SEGY_FIXED_LENGTH, 1);
    put(plan, head, GW_SEGY_EXTRA_TEXTS, plan->texts);
    if (plan->revision_2) {
        int64_t bits;
        memcpy(&bits, &plan->interval, sizeof bits);
        put(plan, head, GW_SEGY_REAL_INTERVAL, bits);
        put(plan, head, GW_SEGY_LONG_ENSEMBLE_TRACES, plan->scale > 0 ? plan->traces : 0);
        put(plan, head, GW_SEGY_LONG_SAMPLES, plan->samples);
        put(plan, head, GW_SEGY_BYTE_ORDER, 0x01020304);
        put(plan, head, GW_SEGY_TRACES, plan->traces);
        put(plan, head, GW_SEGY_FIRST_TRACE, GW_SEGY_HEAD_BYTES + plan->texts * GW_SEGY_TEXT_BYTES);
    }
    GW_TRY(gw_sink_write(sink, head, sizeof head));
    return plan->source ? gw_sink_write(sink, plan->source->rest, plan->texts * GW_SEGY_TEXT_BYTES)
                        : GW_OK;
}

static void put_geometry(const segy_plan *plan, int64_t trace, uint8_t *head) {
    const position source = position_of(plan->options, -1);
    const position receiver = position_of(plan->options, trace);
    const int scale = plan->scale, scalar = scale == 1 ? 1 : -scale; /* negative divides */
    put(plan, head, GW_SEGY_DEPTH_SCALAR, scalar);
    put(plan, head, GW_SEGY_COORDINATE_SCALAR, scalar);
    put(plan, head, GW_SEGY_COORDINATE_UNIT, 1); /* a length */
    put(plan, head, GW_SEGY_SOURCE_DEPTH, llround(source.z * scale));
    put(plan, head, GW_SEGY_SOURCE_Y, llround(source.y * scale));
    put(plan, head, GW_SEGY_SOURCE_X, llround(source.x * scale));
    put(plan, head, GW_SEGY_RECEIVER_ELEVATION, llround(-receiver.z * scale));
    put(plan, head, GW_SEGY_RECEIVER_Y, llround(receiver.y * scale));
    put(plan, head, GW_SEGY_RECEIVER_X, llround(receiver.x * scale));
    const double along = receiver.x - source.x;
    if (plan->options->source && plan->options->receivers) /* it has no scalar: whole metres */
        put(plan, head, GW_SEGY_OFFSET,
            llround(copysign(hypot(along, receiver.y - source.y), along)));
}

static void make_trace_head(const segy_plan *plan, int64_t trace, uint8_t *head) {
    const gw_segy_detail *source = plan->source;
    if (source && source->traces > 0) {
        memcpy(head, source->rest + gw_segy_trace_head_at(source, trace), GW_SEGY_TRACE_HEAD_BYTES);
    } else {
        if (source)
            memcpy(head, source->blank_trace_head, GW_SEGY_TRACE_HEAD_BYTES);
        put(plan, head, GW_SEGY_NUMBER_IN_LINE, trace + 1);
        put(plan, head, GW_SEGY_NUMBER_IN_FILE, trace + 1);
        put(plan, head, GW_SEGY_RECORD, 1);
        put(plan, head, GW_SEGY_NUMBER_IN_RECORD, trace + 1);
        put(plan, head, GW_SEGY_KIND, 1); /* seismic data */
        const int64_t length = plan->line_traces ? plan->line_traces : plan->traces;
        put(plan, head, GW_SEGY_INLINE, trace / length + 1);
        put(plan, head, GW_SEGY_CROSSLINE, trace % length + 1);
    }
    if (plan->scale > 0)
        put_geometry(plan, trace, head);
    put(plan, head, GW_SEGY_TRACE_SAMPLES, or_zero(plan->samples, UINT16_MAX));
    put(plan, head, GW_SEGY_TRACE_INTERVAL, plan->short_interval);
}

static gw_status write_traces(const segy_plan *plan, gw_feed *feed, gw_sink *sink) {
    for (int64_t trace = 0; trace < plan->traces; trace++) {
        uint8_t head[GW_SEGY_TRACE_HEAD_BYTES] = {0}, *samples;
        make_trace_head(plan, trace, head);
        GW_TRY(gw_sink_write(sink, head, sizeof head));
        GW_TRY(gw_feed_row(feed, &samples));
        GW_TRY(gw_sink_write(sink, samples, feed->row_bytes));
    }
    return GW_OK;
}

gw_status gw_segy_write(gw_writer *writer) {
    segy_plan plan;
    GW_TRY(make_plan(writer, &plan));
    if (writer->own && !plan.source)
        gw_list_add(&writer->lost, "%s", writer->own->held.text);
    GW_TRY(write_head(&plan, &writer->sink));
    gw_feed feed;
    gw_status status =
        gw_feed_open(&writer->sink, &writer->image.view, 1, plan.dtype, plan.big_endian, &feed);
    if (status == GW_OK)
        status = write_traces(&plan, &feed, &writer->sink);
    gw_feed_close(&feed);
    return status;
}
