/* The tile loader's walk. The boundary rules cut a box into blocks whose cells are evenly spaced in
 * the array. A block moves one sheet at a time: x by whichever other axis suits its strides. A
 * sheet is interleaved colours, a transposed plane, or plain rows. */
#include "cpu/cells.h"
#include "cpu/simd_transpose.h"
#include "cpu/tile.h"

#include <stdlib.h>

enum {
    /* Columns and rows of a transposed sheet that move together, through the L1 cache. */
    BAND_COLUMNS = GW_LINE_CELLS,
    BAND_ROWS = 1024 / GW_REAL_BYTES,
    COLUMN_PITCH = BAND_ROWS + GW_LINE_CELLS,
    FETCH_BYTES = 3072, /* how far prefetches run ahead of the loads: a memory latency's worth */
    PIXELS = 512        /* split or joined at a time */
};

typedef struct block {
    const gw_stack *stack; /* for its type */
    char *at;
    real *tile;
    gw_block_axis outer[3], x; /* layers, z and y */
    bool stream;
} block;

typedef void sheet_mover(const block *cells, char *at, real *tile, gw_block_axis rows);

static const gw_block_axis ONE_ROW = {.count = 1};
static const gw_stack REALS = {.dtype = GW_REAL_DTYPE};

/* Whether the columns from `at` on can be read as `real`. */
static bool is_plain(const block *cells, const char *at) {
    return cells->stack->dtype == GW_REAL_DTYPE && !cells->stack->swapped &&
           ((uintptr_t)at | (uintptr_t)cells->x.stride) % GW_REAL_BYTES == 0;
}

/* ---- Interleaved colours ---- */

static bool are_colours(const block *cells, gw_block_axis rows) {
    return rows.count <= GW_MOST_COLOURS && cells->x.count >= GW_LANES &&
           llabs(rows.stride) == gw_element_size(cells->stack->dtype) &&
           cells->x.stride == rows.count * llabs(rows.stride);
}

/* For a vector of pixels or more. The last vector overlaps the one before it. */
GW_INLINE void shuffle_pixels(bool split, int colours, real *pixels, int64_t count, real *tile,
                              int64_t pitch) {
    for (int64_t next = 0; next < count; next += GW_LANES) {
        const int64_t x = gw_min(next, count - GW_LANES);
        vreal vectors[GW_MOST_COLOURS];
        GW_UNROLL for (int c = 0; c < colours; c++) vectors[c] =
            vload(split ? pixels + x * colours + c * GW_LANES : tile + c * pitch + x);
        if (split)
            vdeinterleave(vectors, colours);
        else
            vinterleave(vectors, colours);
        GW_UNROLL for (int c = 0; c < colours; c++)
            vstore(split ? tile + c * pitch + x : pixels + x * colours + c * GW_LANES, vectors[c]);
    }
}

GW_INLINE void move_colours(bool load, const block *cells, char *at, real *tile,
                            gw_block_axis rows) {
    const bool plain = load && is_plain(cells, at);
    _Alignas(GW_LINE_BYTES) real buffer[GW_MOST_COLOURS * (PIXELS + GW_LANES)];
    for (int64_t x = 0, count; x < cells->x.count; x += count) {
        count = cells->x.count - x < PIXELS + GW_LANES ? cells->x.count - x : PIXELS;
        char *first = at + x * cells->x.stride;
        real *pixels = plain ? (real *)first : buffer;
        if (load && !plain)
            gw_load_reals(cells->stack, first, &ONE_ROW, rows.stride, count * rows.count, buffer);
        if (rows.count == 2)
            shuffle_pixels(load, 2, pixels, count, tile + x, rows.pitch);
        else if (rows.count == 3)
            shuffle_pixels(load, 3, pixels, count, tile + x, rows.pitch);
        else
            shuffle_pixels(load, 4, pixels, count, tile + x, rows.pitch);
        if (!load)
            gw_store_reals(cells->stack, first, &ONE_ROW, rows.stride, count * rows.count, buffer,
                           cells->stream);
    }
}

/* ---- Transposed planes ---- */

static bool are_transposed(const block *cells, gw_block_axis rows) {
    return rows.count >= GW_LANES && cells->x.count >= GW_LANES && rows.stride != 0 &&
           llabs(rows.stride) < llabs(cells->x.stride);
}

/* From `count` runs of `length` cells, both a vector or more. A vector of runs is finished before
 * the next is begun, because runs a power of two apart share one set of the cache. The last squares
 * overlap. With `fetch`, prefetches lead along the runs and on into the next ones. */
GW_INLINE void transpose(const real *from, int64_t from_pitch, int64_t count, int64_t length,
                         real *to, int64_t to_pitch, bool fetch) {
    const int64_t lead = gw_min(FETCH_BYTES / GW_VECTOR_BYTES, length);
    for (int64_t i = 0; i < count; i += GW_LANES) {
        const int64_t run = gw_min(i, count - GW_LANES);
        const real *runs = from + run * from_pitch;
        for (int64_t j = 0; j < length; j += GW_LANES) {
            const int64_t cell = gw_min(j, length - GW_LANES);
            const int64_t ahead =
                j + lead < length ? j + lead : j + lead - length + GW_LANES * from_pitch;
            if (fetch && j % GW_LINE_CELLS == 0) {
                GW_UNROLL
                for (int k = 0; k < GW_LANES; k++)
                    __builtin_prefetch(
                        (const void *)((uintptr_t)runs + (k * from_pitch + ahead) * GW_REAL_BYTES));
            }
            vtranspose_cells(runs + cell, from_pitch, to + cell * to_pitch + run, to_pitch);
        }
    }
}

/* Columns a power of two apart share the caches' sets, so each is read whole before the next. */
static void load_columns(const block *cells, const char *at, int64_t step, int64_t width,
                         int64_t height, real *columns) {
    const int64_t bytes = height * step, ahead = gw_divide_up(FETCH_BYTES, bytes) * cells->x.stride;
    for (int64_t x = 0; x < width; x++, at += cells->x.stride) {
        for (int64_t byte = 0; byte < bytes + GW_LINE_BYTES && step < GW_LINE_BYTES;
             byte += GW_LINE_BYTES)
            __builtin_prefetch((const void *)((uintptr_t)at + ahead + gw_min(byte, bytes - 1)));
        gw_load_reals(cells->stack, at, &ONE_ROW, step, height, columns + x * COLUMN_PITCH);
    }
}

GW_INLINE void move_transposed(bool load, const block *cells, char *at, real *tile,
                               gw_block_axis rows) {
    _Alignas(GW_LINE_BYTES) real columns[BAND_COLUMNS * COLUMN_PITCH];
    for (int64_t y = 0, height; y < rows.count; y += height) {
        height = rows.count - y < BAND_ROWS + GW_LANES ? rows.count - y : BAND_ROWS;
        for (int64_t left = 0; left < cells->x.count; left += BAND_COLUMNS) {
            const int64_t x = gw_min(left, cells->x.count - GW_LANES);
            const gw_block_axis band = {gw_min(BAND_COLUMNS, cells->x.count - x), cells->x.stride,
                                        COLUMN_PITCH};
            char *corner = at + y * rows.stride + x * cells->x.stride;
            real *in_tile = tile + y * rows.pitch + x;
            if (load) {
                load_columns(cells, corner, rows.stride, band.count, height, columns);
                transpose(columns, COLUMN_PITCH, band.count, height, in_tile, rows.pitch, false);
            } else {
                transpose(in_tile, rows.pitch, height, band.count, columns, COLUMN_PITCH, false);
                gw_store_reals(cells->stack, corner, &band, rows.stride, height, columns,
                               cells->stream);
            }
        }
    }
}

/* ---- Blocks ---- */

static void load_colours(const block *cells, char *at, real *tile, gw_block_axis rows) {
    move_colours(true, cells, at, tile, rows);
}

static void store_colours(const block *cells, char *at, real *tile, gw_block_axis rows) {
    move_colours(false, cells, at, tile, rows);
}

static void load_transposed(const block *cells, char *at, real *tile, gw_block_axis rows) {
    if (is_plain(cells, at) && rows.stride == GW_REAL_BYTES)
        transpose((const real *)at, cells->x.stride / GW_REAL_BYTES, cells->x.count, rows.count,
                  tile, rows.pitch, true);
    else
        move_transposed(true, cells, at, tile, rows);
}

static void store_transposed(const block *cells, char *at, real *tile, gw_block_axis rows) {
    move_transposed(false, cells, at, tile, rows);
}

GW_INLINE void move_block(bool load, const block *cells) {
    sheet_mover *move = NULL; /* for plain rows */
    int inner = cells->outer[2].count > 1 ? 2 : 1;
    const bool contiguous = cells->x.stride == gw_element_size(cells->stack->dtype);
    for (int i = 2; i >= 0 && !contiguous; i--) {
        const gw_block_axis rows = cells->outer[i];
        if (rows.count == 1)
            continue;
        if (are_colours(cells, rows)) {
            move = load ? load_colours : store_colours;
            inner = i;
            break;
        }
        if (are_transposed(cells, rows) &&
            (!move || llabs(rows.stride) < llabs(cells->outer[inner].stride))) {
            move = load ? load_transposed : store_transposed;
            inner = i;
        }
    }
    const gw_block_axis a = cells->outer[inner == 0], b = cells->outer[inner == 2 ? 1 : 2];
    gw_block_axis rows = cells->outer[inner];
    const int64_t first = move && rows.stride < 0 ? rows.count - 1 : 0; /* the lowest in memory */
    char *corner = cells->at + first * rows.stride;
    real *tile_corner = cells->tile + first * rows.pitch;
    if (first)
        rows = (gw_block_axis){rows.count, -rows.stride, -rows.pitch};
    for (int64_t i = 0; i < a.count; i++)
        for (int64_t j = 0; j < b.count; j++) {
            char *at = corner + i * a.stride + j * b.stride;
            real *tile = tile_corner + i * a.pitch + j * b.pitch;
            if (move)
                move(cells, at, tile, rows);
            else if (load)
                gw_load_reals(cells->stack, at, &rows, cells->x.stride, cells->x.count, tile);
            else
                gw_store_reals(cells->stack, at, &rows, cells->x.stride, cells->x.count, tile,
                               cells->stream);
        }
}

/* Cells that repeat along z or y are loaded once, and then copied within the tile. */
static void load_block(block *cells) {
    for (int axis = 1; axis < 3 && cells->x.stride != 0; axis++) {
        const gw_block_axis repeated = cells->outer[axis];
        if (repeated.stride != 0 || repeated.count == 1)
            continue;
        block copies = {&REALS, (char *)cells->tile, cells->tile + repeated.pitch,
                        .x = {cells->x.count, GW_REAL_BYTES, 1}};
        for (int i = 0; i < 3; i++) {
            copies.outer[i] = cells->outer[i];
            copies.outer[i].stride = copies.outer[i].pitch * GW_REAL_BYTES;
        }
        copies.outer[axis] = (gw_block_axis){repeated.count - 1, 0, repeated.pitch};
        cells->outer[axis].count = 1;
        load_block(cells);
        *cells = copies;
        break;
    }
    move_block(true, cells);
}

/* ---- Boxes ---- */

/* Places along an axis that a boundary rule fills from evenly spaced cells. */
typedef struct run {
    int64_t source; /* the first one's cell, or GW_OUTSIDE */
    int64_t count, direction;
} run;

/* The run from place `at` of a box on. */
GW_INLINE run run_from(const gw_stack *stack, const gw_border *border, const gw_box *box, int axis,
                       int64_t at) {
    const gw_boundary rule = border->rule[axis];
    const int64_t n = stack->size[axis], index = box->origin[axis] + at,
                  rest = box->size[axis] - at;
    if (index >= 0 && index < n)
        return (run){index, gw_min(rest, n - index), 1};
    const int64_t source = gw_boundary_index(rule, index, n);
    const int64_t most = index < 0 ? gw_min(rest, -index) : rest;
    if (most == 1 || n == 1 || gw_boundary_period(rule, n) == 0)
        return (run){source, most, 0};
    const int64_t direction =
        rule == GW_BOUNDARY_WRAP ? 1 : gw_boundary_index(rule, index + 1, n) - source;
    const int64_t room = direction > 0 ? n - source : direction < 0 ? source + 1 : 1;
    return (run){source, gw_min(most, room), direction};
}

static void load_box(const gw_stack *stack, const char *layer, const gw_border *border,
                     const gw_box *box, void *tile) {
    const real fill = (real)border->fill;
    run z, y, x;
    for (int64_t k = 0; k < box->size[GW_Z]; k += z.count) {
        z = run_from(stack, border, box, GW_Z, k);
        for (int64_t j = 0; j < box->size[GW_Y]; j += y.count) {
            y = run_from(stack, border, box, GW_Y, j);
            for (int64_t i = 0; i < box->size[GW_X]; i += x.count) {
                x = run_from(stack, border, box, GW_X, i);
                const bool held = (z.source | y.source | x.source) >= 0;
                block cells = {
                    .stack = held ? stack : &REALS,
                    .at = held
                              ? (char *)layer + gw_stack_offset(stack, z.source, y.source, x.source)
                              : (char *)&fill,
                    .tile = (real *)tile + k * box->plane_pitch + j * box->row_pitch + i,
                    .outer = {{gw_max(box->layers, 1), held * gw_stack_layer_step(stack),
                               box->layer_pitch},
                              {z.count, held * z.direction * stack->stride[GW_Z], box->plane_pitch},
                              {y.count, held * y.direction * stack->stride[GW_Y], box->row_pitch}},
                    .x = {x.count, held * x.direction * stack->stride[GW_X], 1}};
                load_block(&cells);
            }
        }
    }
}

static void store_box(const gw_stack *stack, char *layer, const gw_box *box, const void *tile) {
    const int64_t *origin = box->origin;
    const block cells = {
        .stack = stack,
        .at = layer + gw_stack_offset(stack, origin[GW_Z], origin[GW_Y], origin[GW_X]),
        .tile = (real *)tile,
        .outer = {{gw_max(box->layers, 1), gw_stack_layer_step(stack), box->layer_pitch},
                  {box->size[GW_Z], stack->stride[GW_Z], box->plane_pitch},
                  {box->size[GW_Y], stack->stride[GW_Y], box->row_pitch}},
        .x = {box->size[GW_X], stack->stride[GW_X], 1},
        .stream = gw_stack_is_large(stack)};
    move_block(false, &cells);
}

static void load_row(const gw_stack *stack, const char *at, int64_t count, void *row) {
    gw_load_reals(stack, at, &ONE_ROW, stack->stride[GW_X], count, row);
}

static void store_row(const gw_stack *stack, char *at, int64_t count, const void *row) {
    gw_store_reals(stack, at, &ONE_ROW, stack->stride[GW_X], count, row, false);
}

const gw_tile_kernels GW_REAL_NAME(gw_tiles) = {load_row, store_row, load_box, store_box};
