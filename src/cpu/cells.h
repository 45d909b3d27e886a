/* Rows of cells of any type to and from `real`: the tile loader's inner loops. */
#ifndef GW_CPU_CELLS_H
#define GW_CPU_CELLS_H

#include "base/stack.h"
#include "cpu/simd.h"

/* One axis of a block of cells that lies both in an array and in a tile. */
typedef struct gw_block_axis {
    int64_t count;
    int64_t stride; /* bytes in the array */
    int64_t pitch;  /* elements in the tile; 1 along a row */
} gw_block_axis;

#define gw_load_reals GW_REAL_NAME(gw_load_reals)
#define gw_store_reals GW_REAL_NAME(gw_store_reals)

/* The stack gives the type and the byte order. */
void gw_load_reals(const gw_stack *stack, const char *at, const gw_block_axis *rows, int64_t step,
                   int64_t count, real *tile);
/* With `stream`, rows of `real` go past the caches. */
void gw_store_reals(const gw_stack *stack, char *at, const gw_block_axis *rows, int64_t step,
                    int64_t count, const real *tile, bool stream);

#endif
