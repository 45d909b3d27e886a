/* A window in the (z, y, x) of the stacks that it lies on. */
#ifndef GW_RANK_WINDOW_H
#define GW_RANK_WINDOW_H

#include "base/stack.h"

typedef struct gw_footprint {
    int64_t size[3];
    int64_t origin[3];    /* of its cell (0, 0, 0), from the output */
    int64_t count;        /* of the cells that count; at most INT64_MAX */
    const uint8_t *cells; /* borrowed; NULL if all count */
    int64_t stride[3];
} gw_footprint;

/* Neighbouring cells along x that all count. */
typedef struct gw_chord {
    int64_t z, y, x, length;
} gw_chord;

GW_INLINE bool gw_footprint_has(const gw_footprint *window, int64_t z, int64_t y, int64_t x) {
    const int64_t *stride = window->stride;
    return !window->cells || window->cells[z * stride[GW_Z] + y * stride[GW_Y] + x * stride[GW_X]];
}

GW_BEGIN_C

/* Steps through the chords in C order, from a zeroed one. False after the last. */
bool gw_footprint_next(const gw_footprint *window, gw_chord *chord);

/* Counts the cells and drops empty margins. A window that is then full becomes a box. */
void gw_footprint_trim(gw_footprint *window);

/* The cells from `first` up to `end` along an axis, trimmed. */
gw_footprint gw_footprint_slice(const gw_footprint *window, int axis, int64_t first, int64_t end);

/* Reflected through the output's cell. */
gw_footprint gw_footprint_mirror(const gw_footprint *window);

/* Whether it is symmetric about the output along each axis, and holds every cell between one of its
 * own and the output, as a centred box, cross or ball does. Steps with such a window may share a
 * halo that is loaded once, under any boundary rule. */
bool gw_footprint_is_round(const gw_footprint *window);

GW_END_C

#endif
