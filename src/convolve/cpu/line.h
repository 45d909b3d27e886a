/* One factor's sums: down a stream of rows, or along one row. A long factor of equal taps costs
 * little at any length, by partial sums that only ever hold cells of their own window. */
#ifndef GW_CONVOLVE_CPU_LINE_H
#define GW_CONVOLVE_CPU_LINE_H

#include "cpu/simd.h"

#define gw_line_make GW_REAL_NAME(gw_line_make)
#define gw_line_along GW_REAL_NAME(gw_line_along)
#define gw_stream_push GW_REAL_NAME(gw_stream_push)

enum {
    LINE_ROWS = 4, /* of outputs, that share each load */
    LINE_VECTORS = GW_VECTOR_REGISTERS / 8,
    LINE_BLOCK = LINE_VECTORS * GW_LANES, /* rows are worked on in whole blocks of cells */
    FEWEST_BOX_TAPS = 14
};

typedef struct gw_line {
    const real *taps;
    int64_t count;
    bool box;
    bool odd; /* summed by gw_filter_odd() */
} gw_line;

gw_line gw_line_make(const real *taps, int64_t count, bool odd);

/* Cells that are wanted next. Asked for beside the sums, they cost no wait. */
typedef struct gw_upcoming {
    uintptr_t first; /* may be any address */
    int64_t cell_bytes;
} gw_upcoming;

/* out[x] = the sum of taps[i] * in[x + i * step], for `cells` in whole blocks. `in` has a block to
 * spare after the last that this needs, and is overwritten. */
void gw_line_along(const gw_line *line, int64_t step, int64_t cells, real *in, real *out,
                   gw_upcoming next);

/* Filters down rows as they arrive. Starts with `pushed`, `slot` and `waiting` at 0. */
typedef struct gw_stream {
    gw_line line;
    real *memory;         /* gw_stream_rows() rows */
    int64_t pitch, cells; /* in whole blocks */
    int64_t pushed, slot, waiting;
} gw_stream;

GW_INLINE int64_t gw_stream_slots(const gw_line *line) {
    return line->count + (line->box ? 0 : LINE_ROWS - 1);
}

GW_INLINE int64_t gw_stream_rows(const gw_line *line) {
    return LINE_ROWS + gw_stream_slots(line);
}

/* Where the next row is to be put. */
GW_INLINE real *gw_stream_inlet(const gw_stream *stream) {
    return stream->memory + (LINE_ROWS + stream->slot) * stream->pitch;
}

/* Takes that row in. Returns how many rows of outputs are now at the start of the memory, where the
 * caller may overwrite them. None is held back after the `last`. */
int gw_stream_push(gw_stream *stream, bool last);

#endif
