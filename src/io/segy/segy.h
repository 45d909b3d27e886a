/* SEG-Y, revisions 0 to 2: a text header, a binary header, then traces of one length, each after a
 * header of its own. */
#ifndef GW_IO_SEGY_H
#define GW_IO_SEGY_H

#include "io/format.h"

enum {
    GW_SEGY_TEXT_BYTES = 3200,
    GW_SEGY_HEAD_BYTES = 3600,
    GW_SEGY_TRACE_HEAD_BYTES = 240,
    GW_SEGY_IBM_FLOAT = 1,
    GW_SEGY_CODES = 17
};

/* A field's first byte, counted from 1 as the standard does, and its length. */
typedef struct gw_segy_field {
    int first, bytes;
} gw_segy_field;

#define GW_SEGY_FIELD(name, first, bytes) static const gw_segy_field GW_SEGY_##name = {first, bytes}

/* In the file's header. Those marked 2 are unassigned, and may hold anything, before revision 2. */
GW_SEGY_FIELD(ENSEMBLE_TRACES, 3213, 2);
GW_SEGY_FIELD(INTERVAL, 3217, 2); /* microseconds */
GW_SEGY_FIELD(SAMPLES, 3221, 2);
GW_SEGY_FIELD(CODE, 3225, 2);
GW_SEGY_FIELD(SORTING, 3229, 2);
GW_SEGY_FIELD(LENGTH_UNIT, 3255, 2);
GW_SEGY_FIELD(LONG_ENSEMBLE_TRACES, 3261, 4); /* 2 */
GW_SEGY_FIELD(LONG_SAMPLES, 3269, 4);         /* 2 */
GW_SEGY_FIELD(REAL_INTERVAL, 3273, 8);        /* 2; a double */
GW_SEGY_FIELD(BYTE_ORDER, 3297, 4);           /* 2 */
GW_SEGY_FIELD(REVISION, 3501, 1);
GW_SEGY_FIELD(FIXED_LENGTH, 3503, 2);
GW_SEGY_FIELD(EXTRA_TEXTS, 3505, 2);
GW_SEGY_FIELD(EXTRA_TRACE_HEADS, 3507, 4); /* 2; from 2.1 on, its first two bytes */
GW_SEGY_FIELD(TRACES, 3513, 8);            /* 2 */
GW_SEGY_FIELD(FIRST_TRACE, 3521, 8);       /* 2 */
GW_SEGY_FIELD(TRAILERS, 3529, 4);          /* 2 */

/* In a trace's header. */
GW_SEGY_FIELD(NUMBER_IN_LINE, 1, 4);
GW_SEGY_FIELD(NUMBER_IN_FILE, 5, 4);
GW_SEGY_FIELD(RECORD, 9, 4);
GW_SEGY_FIELD(NUMBER_IN_RECORD, 13, 4);
GW_SEGY_FIELD(KIND, 29, 2);
GW_SEGY_FIELD(OFFSET, 37, 4);
GW_SEGY_FIELD(RECEIVER_ELEVATION, 41, 4);
GW_SEGY_FIELD(SOURCE_DEPTH, 49, 4);
GW_SEGY_FIELD(DEPTH_SCALAR, 69, 2);
GW_SEGY_FIELD(COORDINATE_SCALAR, 71, 2);
GW_SEGY_FIELD(SOURCE_X, 73, 4);
GW_SEGY_FIELD(SOURCE_Y, 77, 4);
GW_SEGY_FIELD(RECEIVER_X, 81, 4);
GW_SEGY_FIELD(RECEIVER_Y, 85, 4);
GW_SEGY_FIELD(COORDINATE_UNIT, 89, 2);
GW_SEGY_FIELD(FIRST_TIME, 95, 2); /* of ten in a row, in milliseconds */
GW_SEGY_FIELD(DELAY, 109, 2);     /* one of them: the time of the first sample */
GW_SEGY_FIELD(TRACE_SAMPLES, 115, 2);
GW_SEGY_FIELD(TRACE_INTERVAL, 117, 2);
GW_SEGY_FIELD(INLINE, 189, 4);
GW_SEGY_FIELD(CROSSLINE, 193, 4);
GW_SEGY_FIELD(TIME_SCALAR, 215, 2);

/* The type that each sample code is read as. */
static const gw_dtype GW_SEGY_TYPES[GW_SEGY_CODES] = {
    [1] = GW_FLOAT32, [2] = GW_INT32,   [3] = GW_INT16, [5] = GW_FLOAT32,
    [6] = GW_FLOAT64, [8] = GW_INT8,    [9] = GW_INT64, [10] = GW_UINT32,
    [11] = GW_UINT16, [12] = GW_UINT64, [16] = GW_UINT8};

/* A SEG-Y file's metadata: its headers, in its own byte order. */
typedef struct gw_segy_detail {
    bool big_endian;
    double interval; /* microseconds */
    int64_t texts;   /* extended text headers */
    int64_t traces;  /* that have their headers; 0 after a warp across traces */
    uint8_t head[GW_SEGY_HEAD_BYTES];
    uint8_t blank_trace_head[GW_SEGY_TRACE_HEAD_BYTES]; /* without them: the delay that all share */
    uint8_t rest[]; /* the extended text headers, then those of the traces */
} gw_segy_detail;

static inline int64_t gw_segy_trace_head_at(const gw_segy_detail *detail, int64_t trace) {
    return detail->texts * GW_SEGY_TEXT_BYTES + trace * GW_SEGY_TRACE_HEAD_BYTES;
}

bool gw_segy_sniff(const gw_reader *reader);
gw_status gw_segy_warp(gw_metadata *metadata, const gw_change *change, const char **dropped);
gw_status gw_segy_check(gw_writer *writer);
gw_status gw_segy_write(gw_writer *writer);

#endif
