/* How SEG-Y's headers follow a geometric operation. The sample interval and the delay follow one
 * along the traces, so that each event keeps its time. Trace headers last while each trace stays.
 */
#include "io/segy/segy.h"

#include <math.h>
#include <string.h>

enum {
    TIMES = 10,          /* that the time scalar applies to */
    FINEST_SCALE = 10000 /* the standard's */
};

static double get(const gw_segy_detail *detail, const uint8_t *head, gw_segy_field field) {
    return (double)gw_signed_at(head + field.first - 1, field.bytes, detail->big_endian);
}

static void put(const gw_segy_detail *detail, uint8_t *head, gw_segy_field field, double value) {
    gw_integer_put(head + field.first - 1, field.bytes, detail->big_endian, llround(value));
}

static gw_segy_field time_field(int index) {
    return (gw_segy_field){GW_SEGY_FIRST_TIME.first + 2 * index, 2};
}

/* In milliseconds. Before revision 1, the scalar's bytes were free for any use. */
static double get_time(const gw_segy_detail *detail, const uint8_t *head, gw_segy_field field) {
    const double scalar = get(detail, head, GW_SEGY_TIME_SCALAR), time = get(detail, head, field);
    for (int scale = 10; scale <= FINEST_SCALE; scale *= 10)
        if (fabs(scalar) == scale)
            return scalar < 0 ? time / scale : time * scale; /* negative divides */
    return time;
}

/* Stores the delay at the coarsest scale that is exact, or else the finest that fits, and the
 * other times with it. Says whether it is exact. */
static bool put_delay(const gw_segy_detail *detail, uint8_t *head, double delay) {
    double times[TIMES], largest = 0, scale = 1;
    for (int i = 0; i < TIMES; i++) {
        const gw_segy_field field = time_field(i);
        times[i] = field.first == GW_SEGY_DELAY.first ? delay : get_time(detail, head, field);
        largest = fmax(largest, fabs(times[i]));
    }
    while (largest * scale > INT16_MAX && scale * FINEST_SCALE > 2)
        scale /= 10;
    if (!(largest * scale <= INT16_MAX)) {
        put(detail, head, GW_SEGY_DELAY, 0);
        return false;
    }
    bool exact;
    for (;; scale *= 10) {
        exact = true;
        for (int i = 0; i < TIMES; i++)
            exact &= fabs(times[i] * scale - round(times[i] * scale)) < 1e-6;
        if (exact || scale >= FINEST_SCALE || largest * scale * 10 > INT16_MAX)
            break;
    }
    for (int i = 0; i < TIMES; i++)
        put(detail, head, time_field(i), times[i] * scale);
    if (scale != 1 || get(detail, head, GW_SEGY_TIME_SCALAR) != 0)
        put(detail, head, GW_SEGY_TIME_SCALAR, scale > 1 ? -scale : 1 / scale);
    return exact;
}

static uint8_t *trace_head(gw_segy_detail *detail, int64_t trace) {
    return detail->traces ? detail->rest + gw_segy_trace_head_at(detail, trace)
                          : detail->blank_trace_head;
}

/* Keeps of the trace headers only the delay, if all have the same. */
static void drop_trace_heads(gw_metadata *metadata, const char **dropped) {
    gw_segy_detail *detail = metadata->detail;
    const double delay = get_time(detail, trace_head(detail, 0), GW_SEGY_DELAY);
    bool shared = true;
    for (int64_t trace = 1; trace < detail->traces; trace++)
        shared &= get_time(detail, trace_head(detail, trace), GW_SEGY_DELAY) == delay;
    detail->traces = 0;
    put_delay(detail, detail->blank_trace_head, shared ? delay : 0);
    put(detail, detail->head, GW_SEGY_ENSEMBLE_TRACES, 0);
    if (!shared)
        gw_list_add_once(&metadata->lost, "the traces' delays");
    gw_metadata_drop(metadata, dropped, "the geometry in the SEG-Y headers of the traces");
}

gw_status gw_segy_warp(gw_metadata *metadata, const gw_change *change, const char **dropped) {
    gw_segy_detail *detail = metadata->detail;
    const int last = metadata->ndim - 1;
    bool in_place = true;
    for (int axis = 0; axis < last; axis++)
        in_place &= gw_change_spares(change, axis);
    if (change->crop && change->moved[last - 1]) /* only the headers of its traces were read */
        put(detail, detail->head, GW_SEGY_ENSEMBLE_TRACES, 0);
    if (!in_place && !change->crop)
        drop_trace_heads(metadata, dropped);
    if (gw_change_spares(change, last))
        return GW_OK;

    const gw_change time = gw_change_along(change, 1, &last);
    const bool even = time.linear && time.matrix[0][0] > 0, follows = even && time.affine;
    const double later = time.offset[0] * detail->interval / 1000;
    bool exact = true;
    for (int64_t trace = 0; trace < gw_max(detail->traces, 1); trace++) {
        uint8_t *head = trace_head(detail, trace);
        exact &=
            put_delay(detail, head, follows ? get_time(detail, head, GW_SEGY_DELAY) + later : 0);
    }
    detail->interval *= even ? time.matrix[0][0] : 0;
    if (!follows)
        gw_metadata_drop(metadata, dropped,
                         even ? "the delay in the SEG-Y headers"
                              : "the time axis in the SEG-Y headers");
    else if (!exact)
        gw_list_add_once(&metadata->lost, "the last digits of the delay");
    return GW_OK;
}
