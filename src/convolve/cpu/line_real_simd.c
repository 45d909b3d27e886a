#include "convolve/cpu/line.h"

#include "convolve/cpu/filter.h"
#include "gridwave/support.h"

enum {
    ROW_VECTORS = 8, /* independent sums that keep two multipliers of latency 4 busy */
    RADIX = 4,       /* cells that each level of a box's partial sums joins */
    STRETCH = 64     /* taps after which sums start afresh, which bounds their rounding error */
};

gw_line gw_line_make(const real *taps, int64_t count, bool odd) {
    gw_line line = {taps, count, count >= FEWEST_BOX_TAPS, odd};
    for (int64_t i = 1; i < count && line.box; i++)
        line.box = taps[i] == taps[0];
    return line;
}

/* The taps from `first` on that are summed together. None but a lone stretch is short. */
static gw_line stretch_from(const gw_line *line, int64_t first) {
    const int64_t rest = line->count - first;
    return (gw_line){.taps = line->taps + first,
                     .count = rest < STRETCH + STRETCH / 2 ? rest : STRETCH};
}

/* ---- Along a row ---- */

GW_INLINE void along_block(int vectors, bool add, const gw_line *line, int64_t step, const real *in,
                           real *out) {
    vreal sums[ROW_VECTORS];
    GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] = line->taps[0] * vload(in + v * GW_LANES);
    for (int64_t i = 1; i < line->count; i++) {
        in += step;
        GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] +=
            line->taps[i] * vload(in + v * GW_LANES);
    }
    if (add) {
        GW_UNROLL for (int v = 0; v < vectors; v++) sums[v] += vload(out + v * GW_LANES);
    }
    GW_UNROLL for (int v = 0; v < vectors; v++) vstore(out + v * GW_LANES, sums[v]);
}

/* out[x] = `tap` times the sum of `count` cells `step` apart, on top of out[x] with `add`. */
GW_INLINE void add_parts(int count, bool add, real tap, const real *in, int64_t step, int64_t cells,
                         real *out) {
    for (int64_t x = 0; x < cells; x += GW_LANES) {
        vreal sum = vload(in + x);
        GW_UNROLL for (int i = 1; i < count; i++) sum += vload(in + x + i * step);
        vstore(out + x, add ? vload(out + x) + tap * sum : tap * sum);
    }
}

GW_INLINE void add_digit(int64_t digit, bool add, real tap, const real *in, int64_t step,
                         int64_t cells, real *out) {
    if (digit == 1)
        add_parts(1, add, tap, in, step, cells, out);
    else if (digit == 2)
        add_parts(2, add, tap, in, step, cells, out);
    else if (digit == 3)
        add_parts(3, add, tap, in, step, cells, out);
}

/* The row becomes sums of 4, 16, ... cells, and each digit of the box's length takes its share. */
static void box_along(const gw_line *line, int64_t step, int64_t cells, real *in, real *out) {
    bool begun = false;
    for (int64_t rest = line->count; rest > 0; rest /= RADIX, step *= RADIX) {
        const int64_t digit = rest % RADIX;
        if (begun)
            add_digit(digit, true, line->taps[0], in, step, cells, out);
        else
            add_digit(digit, false, line->taps[0], in, step, cells, out);
        begun |= digit > 0;
        in += digit * step;
        if (rest >= RADIX)
            add_parts(RADIX, false, 1, in, step, cells + (rest - digit - RADIX) * step, in);
    }
}

GW_INLINE void fetch(gw_upcoming next, int64_t x, int64_t cells) {
    for (int64_t byte = x * next.cell_bytes; byte < (x + cells) * next.cell_bytes;
         byte += GW_LINE_BYTES)
        __builtin_prefetch((const void *)(next.first + byte), 0, 2);
}

void gw_line_along(const gw_line *line, int64_t step, int64_t cells, real *in, real *out,
                   gw_upcoming next) {
    if (line->box || line->odd) {
        fetch(next, 0, cells);
        if (line->box)
            box_along(line, step, cells, in, out);
        else
            gw_filter_odd(line->taps, line->count, (gw_ring){in, line->count, step}, 0, cells, out);
        return;
    }
    gw_line own;
    for (int64_t first = 0; first < line->count; first += own.count, in += own.count * step) {
        own = stretch_from(line, first);
        int64_t x = 0;
        for (; x + ROW_VECTORS * GW_LANES <= cells; x += ROW_VECTORS * GW_LANES) {
            fetch(next, x, ROW_VECTORS * GW_LANES);
            along_block(ROW_VECTORS, first > 0, &own, step, in + x, out + x);
        }
        for (; x < cells; x += LINE_BLOCK)
            along_block(LINE_VECTORS, first > 0, &own, step, in + x, out + x);
    }
}

/* ---- Down the rows ---- */

/* A place in the ring of rows. */
typedef struct cursor {
    const real *at, *end;
    int64_t pitch, length;
} cursor;

/* Adds the next row to outputs `from` to `to`, of which output i takes window[i]. */
GW_INLINE void add_row(int from, int to, const vreal *window, cursor *row,
                       vreal sums[LINE_ROWS][LINE_VECTORS]) {
    GW_UNROLL for (int v = 0; v < LINE_VECTORS; v++) {
        const vreal cells = vload(row->at + v * GW_LANES);
        GW_UNROLL for (int i = from; i <= to; i++) sums[i][v] += window[i] * cells;
    }
    row->at += row->pitch;
    row->at -= row->at >= row->end ? row->length : 0;
}

GW_INLINE void shift_in(int rows, vreal *window, real tap) {
    GW_UNROLL for (int i = rows - 1; i > 0; i--) window[i] = window[i - 1];
    window[0] = vsplat(tap);
}

/* For `rows` - 1 taps or more. A sum has the same bits for any `rows`. */
GW_INLINE void down_stretch(int rows, bool add, gw_line part, const gw_stream *stream,
                            int64_t first_slot, real *out) {
    const int64_t count = part.count, pitch = stream->pitch, cells = stream->cells;
    const int64_t length = gw_stream_slots(&stream->line) * pitch;
    const real *taps = part.taps, *ring = stream->memory + LINE_ROWS * pitch;
    for (int64_t x = 0; x < cells; x += LINE_BLOCK) {
        cursor row = {ring + first_slot * pitch + x, ring + length, pitch, length};
        vreal sums[LINE_ROWS][LINE_VECTORS], window[LINE_ROWS] = {0};
        GW_UNROLL for (int i = 0; i < rows * LINE_VECTORS; i++)
            sums[i / LINE_VECTORS][i % LINE_VECTORS] = vsplat((real)-0.0);
        GW_UNROLL for (int j = 0; j < rows - 1; j++) {
            shift_in(rows, window, taps[j]);
            add_row(0, j, window, &row, sums);
        }
        for (int64_t j = rows - 1; j < count; j++) {
            shift_in(rows, window, taps[j]);
            add_row(0, rows - 1, window, &row, sums);
        }
        GW_UNROLL for (int j = 1; j < rows; j++) {
            shift_in(rows, window, 0);
            add_row(j, rows - 1, window, &row, sums);
        }
        GW_UNROLL for (int i = 0; i < rows * LINE_VECTORS; i++) {
            real *to = out + i / LINE_VECTORS * pitch + x + i % LINE_VECTORS * GW_LANES;
            const vreal sum = sums[i / LINE_VECTORS][i % LINE_VECTORS];
            vstore(to, add ? sum + vload(to) : sum);
        }
    }
}

GW_INLINE void down_rows(int rows, const gw_stream *stream, int64_t first_slot, real *out) {
    gw_line part = stretch_from(&stream->line, 0);
    down_stretch(rows, false, part, stream, first_slot, out);
    for (int64_t first = part.count; first < stream->line.count; first += part.count) {
        part = stretch_from(&stream->line, first);
        down_stretch(rows, true, part, stream,
                     (first_slot + first) % gw_stream_slots(&stream->line), out);
    }
}

/* Rows come in groups of the box's height. A window is the end of one group, whose rows become the
 * sums from each on, and the start of the next, which is summed as it comes (van Herk, Pattern
 * Recognition Letters 13, 1992). */
static int push_box(gw_stream *stream) {
    const int64_t count = stream->line.count, pitch = stream->pitch, cells = stream->cells;
    const real tap = stream->line.taps[0];
    real *out = stream->memory, *start = out + pitch, *row = gw_stream_inlet(stream);
    const bool first = stream->slot == 0, last = stream->slot == count - 1;
    for (int64_t x = 0; x < cells; x += GW_LANES) {
        const vreal sum = first ? vload(row + x) : vload(row + x) + vload(start + x);
        vstore(start + x, sum);
        vstore(out + x, tap * (last ? sum : sum + vload(row + pitch + x)));
    }
    for (int64_t i = count - 2; i > 0 && last; i--, row -= pitch)
        for (int64_t x = 0; x < cells; x += GW_LANES)
            vstore(row - pitch + x, vload(row - pitch + x) + vload(row + x));
    stream->slot = last ? 0 : stream->slot + 1;
    return ++stream->pushed >= count;
}

int gw_stream_push(gw_stream *stream, bool last) {
    const gw_line *line = &stream->line;
    if (line->box)
        return push_box(stream);
    const int64_t slots = gw_stream_slots(line);
    stream->slot = stream->slot + 1 < slots ? stream->slot + 1 : 0;
    stream->waiting += ++stream->pushed >= line->count;
    if (stream->waiting < LINE_ROWS && !last)
        return 0;
    const int ready = (int)stream->waiting;
    stream->waiting = 0;
    if (ready == LINE_ROWS && line->count >= LINE_ROWS - 1 && !line->odd) {
        down_rows(LINE_ROWS, stream, stream->slot, stream->memory);
        return ready;
    }
    const gw_ring ring = {stream->memory + LINE_ROWS * stream->pitch, slots, stream->pitch};
    for (int i = 0; i < ready; i++) {
        const int64_t first = (stream->slot + LINE_ROWS - ready + i) % slots;
        real *out = stream->memory + i * stream->pitch;
        if (line->odd)
            gw_filter_odd(line->taps, line->count, ring, first, stream->cells, out);
        else
            down_rows(1, stream, first, out);
    }
    return ready;
}
