/* Both passes of a small square filter at once. The sums along y stay in registers, where each is
 * joined with the one before it to give the cells under every tap along x. The results have the
 * bits that convolve/cpu/line.h gives. */
#ifndef GW_CONVOLVE_CPU_SQUARE_H
#define GW_CONVOLVE_CPU_SQUARE_H

#include "convolve/cpu/line.h"

#define gw_square_suits GW_REAL_NAME(gw_square_suits)
#define gw_square_filter GW_REAL_NAME(gw_square_filter)

enum {
    SQUARE_MOST_TAPS = GW_LANES + 1, /* as far as two vectors reach */
    SQUARE_MOST_ROWS = SQUARE_MOST_TAPS + LINE_ROWS - 1
};

/* LINE_ROWS rows of outputs. */
typedef struct gw_square {
    const gw_line *down, *along;
    float halfway_nudge; /* as gw_correlation has it */
    real *out[LINE_ROWS];
    uintptr_t upcoming[LINE_ROWS]; /* rows to be fetched meanwhile; may be any address */
    int64_t upcoming_cell_bytes;
} gw_square;

bool gw_square_suits(const gw_line *down, const gw_line *along);

/* Forms whole vectors of outputs, from cell `from` to `to`. The rows `in` are read for one vector
 * further. */
void gw_square_filter(const gw_square *square, const real *const *in, int64_t from, int64_t to);

#endif
