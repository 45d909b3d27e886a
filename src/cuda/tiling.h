/* What the host prepares for a kernel that works in tiles: their numbering, which spares it a slow
 * division, and how an array is padded and laid out. */
#ifndef GW_CUDA_TILING_H
#define GW_CUDA_TILING_H

#include "base/colours.h"
#include "gridwave/support.h"
#include "rules/boundary.h"

/* For n below 2^31, n / value is n * factor >> shift. */
typedef struct gw_divisor {
    int64_t value;
    uint32_t factor;
    int shift;
} gw_divisor;

typedef struct gw_tiling {
    gw_divisor count[3];
    uint32_t step[3];
    /* Tiles are numbered in C order, or with z running fastest where those along z share memory,
     * as the planes under a 3D kernel do. */
    bool z_fastest;
} gw_tiling;

typedef struct gw_corner {
    int64_t layer, z, y, x;
} gw_corner;

/* The least exponent whose power of two reaches `count`. */
static inline int gw_shift_for(int64_t count) {
    int shift = 0;
    while ((int64_t)1 << shift < count)
        shift++;
    return shift;
}

static inline gw_divisor gw_divisor_make(int64_t value) {
    gw_divisor divisor = {value, 0, 0};
    if (value <= INT32_MAX) {
        divisor.shift = 31 + gw_shift_for(value);
        divisor.factor = (uint32_t)gw_divide_up((int64_t)1 << divisor.shift, value);
    }
    return divisor;
}

static inline gw_tiling gw_tiling_make(const int64_t size[3], const int64_t step[3]) {
    gw_tiling tiling;
    for (int axis = 0; axis < 3; axis++) {
        tiling.count[axis] = gw_divisor_make(gw_divide_up(size[axis], step[axis]));
        tiling.step[axis] = (uint32_t)step[axis];
    }
    tiling.z_fastest = false;
    return tiling;
}

/* The tiles of one layer. */
GW_INLINE int64_t gw_tiling_count(const gw_tiling *tiling) {
    return tiling->count[GW_Z].value * tiling->count[GW_Y].value * tiling->count[GW_X].value;
}

/* An input as its boundary rules continue it. Output i reads from input i + origin on. */
typedef struct gw_padding {
    gw_border border;
    int64_t origin[3];
    int64_t reach[3]; /* the cells from `origin` on that some output needs */
    int colours;      /* if not 0, x counts cells and its rule applies to pixels of this many */
} gw_padding;

/* Moves the origin back to a whole vector of `lanes` cells. Returns by how many. */
static inline int gw_padding_align(gw_padding *padding, int lanes) {
    const int lead = (int)(padding->origin[GW_X] & (lanes - 1));
    padding->origin[GW_X] -= lead;
    padding->reach[GW_X] += lead;
    return lead;
}

static inline void gw_padding_swap_axes(gw_padding *padding, int a, int b) {
    const gw_padding given = *padding;
    for (int i = 0; i < 2; i++) {
        const int to = i ? a : b, from = i ? b : a;
        padding->border.rule[to] = given.border.rule[from];
        padding->origin[to] = given.origin[from];
        padding->reach[to] = given.reach[from];
    }
}

typedef struct gw_layout {
    bool aligned;    /* rows are plain and start at whole vectors */
    bool transposed; /* neighbours lie closest along y */
} gw_layout;

/* For vectors of `lanes` cells. */
static inline gw_layout gw_layout_of(const gw_stack *stack, int lanes) {
    gw_stack unswapped = *stack;
    unswapped.swapped = false;
    const gw_layout layout = {
        gw_stack_has_plain_rows(&unswapped, stack->dtype, lanes * gw_element_size(stack->dtype)),
        gw_stack_fast_axis(stack) == GW_Y};
    return layout;
}

/* The interleaved colours that a block takes together, if it has room for them; else 1. */
static inline int gw_tile_colours(const gw_stack *input, const gw_stack *output, int room) {
    const int colours = (int)gw_max(gw_stack_colours(input), gw_stack_colours(output));
    return colours <= room && output->layers % colours == 0 ? colours : 1;
}

/* The distance between colours' tiles of this many cells, which puts them 8 banks apart. */
GW_INLINE int gw_colour_plane(int cells) {
    return ((cells + 23) & -32) + 8;
}

#endif
