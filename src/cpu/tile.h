/* The tile loader: brings rows and boxes of any stack into plain float32 or float64 memory and
 * back, so that inner loops never see a border, a stride or an odd type.
 *
 * A box is read and written along the stack's fastest axis. If that is not x it is transposed,
 * which is fast for boxes of 64 cells or more along both. Interleaved colours are fast when one box
 * takes them all.
 *
 * A vector source calls GW_REAL_NAME(gw_tiles).load_box(...); other code uses GW_REAL_TABLE. */
#ifndef GW_CPU_TILE_H
#define GW_CPU_TILE_H

#include "base/stack.h"
#include "cpu/isa.h"
#include "rules/boundary.h"
#include "rules/element.h"

enum {
    /* In a shorter row, the part-filled lines at its ends would outweigh those stored past the
     * caches. */
    GW_STREAMED_LINES = 8
};

/* Cells of one or more layers, and where they lie in a tile. */
typedef struct gw_box {
    int64_t origin[3]; /* in the layer; a box to be loaded may lie partly or wholly outside it */
    int64_t size[3];
    int64_t row_pitch, plane_pitch; /* in the tile, in elements */
    int layers;                     /* gw_stack_layer_step() apart; 0 means 1 */
    int64_t layer_pitch;
} gw_box;

typedef struct gw_tile_kernels {
    /* `count` cells along x from the cell at `at`, all inside the stack. */
    void (*load_row)(const gw_stack *stack, const char *at, int64_t count, void *row);
    void (*store_row)(const gw_stack *stack, char *at, int64_t count, const void *row);
    /* `layer`, the box's first, comes from gw_stack_layer(). */
    void (*load_box)(const gw_stack *stack, const char *layer, const gw_border *border,
                     const gw_box *box, void *tile);
    /* The box lies inside the layer. A large stack is written past the caches, so a task that
     * stores boxes ends with gw_store_fence(). */
    void (*store_box)(const gw_stack *stack, char *layer, const gw_box *box, const void *tile);
} gw_tile_kernels;

GW_REAL_DECLARE(gw_tile_kernels, gw_tiles);

void gw_store_fence(void);

/* Whether a stack would not stay in the last cache anyway. */
GW_INLINE bool gw_stack_is_large(const gw_stack *stack) {
    const int64_t cells = stack->layers * stack->size[GW_Z] * stack->size[GW_Y] * stack->size[GW_X];
    return cells * gw_element_size(stack->dtype) >= 16 << 20;
}

/* The cache lines under a box, to be asked for a few at a time while the box before it is worked
 * on. They lie in runs along the stack's fastest axis. */
typedef struct gw_prefetch {
    const char *corner;
    int64_t run_bytes;
    int64_t count[3], stride[3], index[3]; /* of the runs, the last axis running fastest */
    int64_t runs, parts, owed;
} gw_prefetch;

/* Aims at the cells of a box that lie inside the stack, to be fetched in `parts` calls. */
gw_prefetch gw_prefetch_aim(const gw_stack *stack, const char *layer, const gw_box *box,
                            int64_t parts);
/* Does nothing once all is fetched, or on a zeroed gw_prefetch. */
void gw_prefetch_part(gw_prefetch *fetch);

#endif
