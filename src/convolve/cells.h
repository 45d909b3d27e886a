/* Sizes of (z, y, x) boxes. */
#ifndef GW_CONVOLVE_CELLS_H
#define GW_CONVOLVE_CELLS_H

#include "base/stack.h"

static inline int64_t gw_box_cells(const int64_t size[3]) {
    return size[GW_Z] * size[GW_Y] * size[GW_X];
}

#endif
