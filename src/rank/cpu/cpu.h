/* The rank filters' CPU kernels, which work on flat tiles of keys. */
#ifndef GW_RANK_CPU_H
#define GW_RANK_CPU_H

#include "cpu/isa.h"
#include "rank/backend.h"

enum {
    GW_MOST_COUNTED = 255 /* cells of a window, so that a byte holds their count */
        ,
    GW_RANK_BINS = 256
};

/* `tile` has pass->tile.cells cells, as has `result`, which takes each output where its window's
 * first corner was. `size` counts the outputs. Both may be overrun by GW_FOLD_CELLS. A cell is
 * `colours` keys side by side, except to the first three functions. */
typedef struct gw_rank_kernels {
    /* `count` cells between a row of keys and an array's, which are `stride` bytes apart. The first
     * returns whether it met a NaN. */
    bool (*load)(const gw_rank_keys *keys, void *row, const char *at, int64_t stride, int64_t count,
                 bool swapped);
    void (*store)(const gw_rank_keys *keys, const void *row, char *at, int64_t stride,
                  int64_t count, bool swapped);
    /* Meanwhile prefetches as many bytes from `ahead`, unless that is 0. */
    void (*fold)(void *memory, const int32_t *taps, int tap_count, int32_t to, int32_t count,
                 uintptr_t ahead);
    /* For tiles without NaNs. Reads one row more if the outputs' are odd. */
    void (*network)(const gw_rank_pass *pass, int colours, const int64_t size[3], const void *tile,
                    void *result);
    /* The pass's table holds the offset of each of the window's cells. */
    void (*count)(const gw_rank_pass *pass, int colours, const int64_t size[3], bool has_nan,
                  const void *tile, void *result);
    /* From a tile that is not encoded, to keys. */
    void (*raise)(const gw_rank_pass *pass, int colours, const int64_t size[3], const void *tile,
                  void *result);
    /* b = gw_rank_updated(update, a, b) */
    void (*accumulate)(gw_rank_update update, gw_dtype dtype, const void *a, void *b,
                       int64_t count);
} gw_rank_kernels;

GW_SIMD_DECLARE(gw_rank_kernels, gw_rank_keys8);
GW_SIMD_DECLARE(gw_rank_kernels, gw_rank_keys16);
GW_SIMD_DECLARE(gw_rank_kernels, gw_rank_keys32);
GW_SIMD_DECLARE(gw_rank_kernels, gw_rank_keys64);

/* The same as `count`, for large windows. The table holds the offsets of each chord's first cell
 * and of the one after its last. */
typedef struct gw_rank_slider {
    void (*slide)(const gw_rank_pass *pass, const int64_t size[3], const void *tile, void *result,
                  void *scratch);
} gw_rank_slider;

GW_SIMD_DECLARE(gw_rank_slider, gw_rank_sliding);

/* Its scratch: two numbers and a bit for each cell. */
GW_INLINE int64_t gw_rank_slide_bytes(const gw_rank_tile *tile) {
    return 2 * tile->cells * (int64_t)sizeof(uint32_t) + tile->cells / 8;
}

/* The same for a box of bytes, with at most 255 cells in a column across z and y, and 65,535 in
 * all. Its scratch has GW_RANK_BINS bytes for each of the tile's columns. */
typedef struct gw_rank_binner {
    void (*bin)(const gw_rank_pass *pass, const int64_t size[3], const void *tile, void *result,
                void *scratch);
} gw_rank_binner;

GW_SIMD_DECLARE(gw_rank_binner, gw_rank_binning);

#endif
