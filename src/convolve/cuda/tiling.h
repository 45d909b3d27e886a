/* Numbering the tiles of a stack, so that a kernel finds its tile without a slow division. */
#ifndef GW_CONVOLVE_CUDA_TILING_H
#define GW_CONVOLVE_CUDA_TILING_H

#include "base/stack.h"
#include "gridwave/support.h"

/* For n below 2^31, n / value is n * factor >> shift. */
typedef struct gw_divisor {
    int64_t value;
    uint32_t factor;
    int shift;
} gw_divisor;

typedef struct gw_tiling {
    gw_divisor count[3];
    uint32_t step[3];
    /* Tiles are numbered in C order, or with z running fastest where those along z share memory:
     * the channels of a colour image, the planes under a 3D kernel. */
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

#endif
