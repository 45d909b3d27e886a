/* The tile loader: brings rows and boxes of any stack into plain float32 or float64 memory and
 * back, so that inner loops never see a border, a stride or an odd type.
 *
 * A vector source calls GW_REAL_NAME(gw_tiles).load_box(...); other code uses GW_REAL_TABLE. */
#ifndef GW_CPU_TILE_H
#define GW_CPU_TILE_H

#include "base/stack.h"
#include "cpu/isa.h"
#include "rules/boundary.h"
#include "rules/element.h"

/* Cells of a layer, and where they lie in a tile. */
typedef struct gw_box {
    int64_t origin[3]; /* in the layer; a box to be loaded may lie partly or wholly outside it */
    int64_t size[3];
    int64_t row_pitch, plane_pitch; /* in the tile, in elements */
} gw_box;

typedef struct gw_tile_kernels {
    /* `count` cells along x from the cell at `at`, all inside the stack. */
    void (*load_row)(const gw_stack *stack, const char *at, int64_t count, void *row);
    void (*store_row)(const gw_stack *stack, char *at, int64_t count, const void *row);
    /* `layer` comes from gw_stack_layer(). A box to be stored lies inside the layer. */
    void (*load_box)(const gw_stack *stack, const char *layer, const gw_border *border,
                     const gw_box *box, void *tile);
    void (*store_box)(const gw_stack *stack, char *layer, const gw_box *box, const void *tile);
} gw_tile_kernels;

GW_REAL_DECLARE(gw_tile_kernels, gw_tiles);

#endif
