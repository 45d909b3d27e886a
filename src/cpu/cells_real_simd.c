/* The loops are plain; each is inlined with a constant type, byte order and step, which lets the
 * compiler vectorise it. Contiguous rows of every type are vectorised, and so are loads of one
 * colour from RGB and RGBA images. */
#include "cpu/cells.h"

#include "cpu/simd_convert.h"
#include "cpu/tile.h"
#include "rules/truncate.h"

#if GW_REAL_BYTES == 8
#define load_real gw_load_double
#define store_real gw_store_double
#define truncate_real gw_element_truncate_double
#else
#define load_real gw_load_float
#define store_real gw_store_float
#define truncate_real gw_element_truncate_float
#endif

/* For a vector or more. The last vector overlaps the one before it. */
GW_INLINE void copy_row(const char *from, int64_t count, char *to) {
    const int64_t last = (count - GW_LANES) * GW_REAL_BYTES;
    for (int64_t i = 0; i < last; i += GW_VECTOR_BYTES)
        vstore((real *)(to + i), vload((const real *)(from + i)));
    vstore((real *)(to + last), vload((const real *)(from + last)));
}

GW_INLINE void load_rows(const char *at, gw_block_axis rows, int64_t step, gw_dtype dtype,
                         bool swapped, int64_t count, real *tile) {
    for (int64_t y = 0; y < rows.count; y++) {
        const char *restrict from = at + y * rows.stride;
        real *restrict row = tile + y * rows.pitch;
        if (dtype == GW_REAL_DTYPE && !swapped && step == GW_REAL_BYTES && count >= GW_LANES)
            copy_row(from, count, (char *)row);
        else if (!vload_row(from, step, dtype, swapped, count, row))
            for (int64_t x = 0; x < count; x++)
                row[x] = load_real(from + x * step, dtype, swapped);
    }
}

GW_INLINE void load_typed(const char *at, gw_block_axis rows, int64_t step, gw_dtype dtype,
                          bool swapped, int64_t count, real *tile) {
    const int64_t size = gw_element_size(dtype);
    const bool colour = GW_REAL_BYTES == 4 && !swapped &&
                        (dtype == GW_UINT8 || dtype == GW_UINT16 || dtype == GW_FLOAT32);
    if (step == 0 || count == 1)
        load_rows(at, rows, 0, dtype, swapped, count, tile);
    else if (step == size && swapped && size > 1)
        load_rows(at, rows, size, dtype, true, count, tile);
    else if (step == size)
        load_rows(at, rows, size, dtype, false, count, tile);
    else if (colour && step == 3 * size)
        load_rows(at, rows, 3 * size, dtype, false, count, tile);
    else if (colour && step == 4 * size)
        load_rows(at, rows, 4 * size, dtype, false, count, tile);
    else
        for (int64_t y = 0; y < rows.count; y++)
            for (int64_t x = 0; x < count; x++)
                tile[y * rows.pitch + x] =
                    load_real(at + y * rows.stride + x * step, dtype, swapped);
}

void gw_load_reals(const gw_stack *stack, const char *at, const gw_block_axis *rows, int64_t step,
                   int64_t count, real *tile) {
#define LOAD(dtype, ...)                                                                           \
    case dtype: load_typed(at, *rows, step, dtype, stack->swapped, count, tile); break;
    switch (stack->dtype) {
        GW_TYPE_TABLE(LOAD)
    GW_CASES_NOT_REAL:
        break;
    }
}

/* Only whole lines may be streamed; the ends of the row are stored as usual. */
GW_INLINE bool stream_row(char *to, int64_t count, const real *row) {
    const int64_t head = (int64_t)(-(uintptr_t)to % GW_LINE_BYTES / GW_REAL_BYTES);
    const int64_t tail = (count - head) % GW_LINE_CELLS, end = count - tail;
    if ((uintptr_t)to % GW_REAL_BYTES ||
        (count < GW_STREAMED_LINES * GW_LINE_CELLS && (head || tail)))
        return false;
    for (int64_t x = head; x < end; x += GW_LANES)
        vstream((real *)to + x, vload(row + x));
    if (head)
        memcpy(to, row, head * sizeof(real));
    if (tail)
        memcpy((real *)to + end, row + end, tail * sizeof(real));
    return true;
}

GW_INLINE void store_rows(char *at, gw_block_axis rows, int64_t step, gw_dtype dtype, bool swapped,
                          int64_t count, const real *tile, bool stream) {
    for (int64_t y = 0; y < rows.count; y++) {
        char *restrict to = at + y * rows.stride;
        const real *restrict row = tile + y * rows.pitch;
        if (dtype == GW_REAL_DTYPE && !swapped && step == GW_REAL_BYTES && count >= GW_LANES) {
            if (!stream || !stream_row(to, count, row))
                copy_row((const char *)row, count, to);
        } else if (!vstore_row(to, step, dtype, swapped, count, row)) {
            for (int64_t x = 0; x < count; x++)
                store_real(to + x * step, dtype, swapped, row[x]);
        }
    }
}

GW_INLINE void store_typed(char *at, gw_block_axis rows, int64_t step, gw_dtype dtype, bool swapped,
                           int64_t count, const real *tile, bool stream) {
    const int64_t size = gw_element_size(dtype);
    if (step == size && swapped && size > 1)
        store_rows(at, rows, size, dtype, true, count, tile, stream);
    else if (step == size)
        store_rows(at, rows, size, dtype, false, count, tile, stream);
    else
        for (int64_t y = 0; y < rows.count; y++)
            for (int64_t x = 0; x < count; x++)
                store_real(at + y * rows.stride + x * step, dtype, swapped,
                           tile[y * rows.pitch + x]);
}

GW_INLINE void truncate_row(char *restrict to, int64_t step, gw_dtype dtype, bool swapped,
                            float nudge, int64_t count, const real *restrict row) {
    for (int64_t x = 0; x < count; x++)
        gw_element_write(to + x * step, dtype, swapped, truncate_real(row[x], dtype, nudge));
}

GW_INLINE void truncate_typed(const gw_stack *stack, char *at, gw_block_axis rows, int64_t step,
                              gw_dtype dtype, int64_t count, const real *tile) {
    const int64_t size = gw_element_size(dtype);
    for (int64_t y = 0; y < rows.count; y++, at += rows.stride, tile += rows.pitch) {
        if (step != size || stack->swapped)
            truncate_row(at, step, dtype, stack->swapped, stack->nudge, count, tile);
        else if (!vtruncate_row(at, dtype, stack->nudge, count, tile))
            truncate_row(at, size, dtype, false, stack->nudge, count, tile);
    }
}

/* Signed and unsigned types keep the same bits. */
static void truncate_reals(const gw_stack *stack, char *at, gw_block_axis rows, int64_t step,
                           int64_t count, const real *tile) {
    const int size = gw_element_size(stack->dtype);
    if (stack->dtype == GW_BOOL)
        truncate_typed(stack, at, rows, step, GW_BOOL, count, tile);
    else if (size == 1)
        truncate_typed(stack, at, rows, step, GW_UINT8, count, tile);
    else if (size == 2)
        truncate_typed(stack, at, rows, step, GW_UINT16, count, tile);
    else if (size == 4)
        truncate_typed(stack, at, rows, step, GW_UINT32, count, tile);
    else
        truncate_typed(stack, at, rows, step, GW_UINT64, count, tile);
}

void gw_store_reals(const gw_stack *stack, char *at, const gw_block_axis *rows, int64_t step,
                    int64_t count, const real *tile, bool stream) {
    if (stack->nudge > 0) {
        truncate_reals(stack, at, *rows, step, count, tile);
        return;
    }
#define STORE(dtype, ...)                                                                          \
    case dtype: store_typed(at, *rows, step, dtype, stack->swapped, count, tile, stream); break;
    switch (stack->dtype) {
        GW_TYPE_TABLE(STORE)
    GW_CASES_NOT_REAL:
        break;
    }
}
