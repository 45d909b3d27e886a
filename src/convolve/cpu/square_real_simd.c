#include "convolve/cpu/square.h"

#include "convolve/cpu/rows.h"
#include "cpu/simd_fused.h"
#include "cpu/simd_shift.h"

/* Narrower instruction sets take two steps to join vectors, or have too few lanes. */
static const bool JOINS_CHEAPLY = GW_VECTOR_BYTES == 64;

bool gw_square_suits(const gw_line *down, const gw_line *along) {
    const int64_t taps = down->count;
    return JOINS_CHEAPLY && taps == along->count && taps % 2 == 1 && taps > 1 &&
           taps <= SQUARE_MOST_TAPS && !down->box && !along->box && !down->odd && !along->odd;
}

GW_INLINE void sum_down(int count, const real *taps, float nudge, const real *const *in, int64_t x,
                        vreal sums[LINE_ROWS]) {
    GW_UNROLL for (int i = 0; i < LINE_ROWS; i++) sums[i] = vsplat((real)-0.0);
    GW_UNROLL for (int row = 0; row < count + LINE_ROWS - 1; row++) {
        const vreal cells = vload(in[row] + x);
        GW_UNROLL for (int i = 0; i < LINE_ROWS; i++) {
            if (row >= i && row - i < count)
                sums[i] = vadd_product(sums[i], taps[row - i], cells);
        }
    }
    if (nudge > 0) {
        GW_UNROLL for (int i = 0; i < LINE_ROWS; i++) sums[i] = vtruncate(sums[i], nudge);
    }
}

GW_INLINE vreal sum_along(int count, const real *taps, vreal low, vreal high) {
    const vreal both[3] = {low, high};
    vreal sum = vsplat((real)-0.0);
    GW_UNROLL for (int i = 0; i < count; i++) sum =
        vadd_product(sum, taps[i], vload_shifted((const real *)both, i));
    return sum;
}

GW_INLINE void filter(int count, const gw_square *square, const real *const *in, int64_t from,
                      int64_t to) {
    if (!JOINS_CHEAPLY || count > SQUARE_MOST_TAPS)
        return;
    real down[SQUARE_MOST_TAPS], along[SQUARE_MOST_TAPS]; /* which no store can change */
    GW_UNROLL for (int i = 0; i < count; i++) {
        down[i] = square->down->taps[i];
        along[i] = square->along->taps[i];
    }
    vreal low[LINE_ROWS], high[LINE_ROWS];
    sum_down(count, down, square->halfway_nudge, in, from, low);
    for (int64_t x = from; x < to; x += GW_LANES) {
        sum_down(count, down, square->halfway_nudge, in, x + GW_LANES, high);
        GW_UNROLL for (int i = 0; i < LINE_ROWS; i++) {
            const vreal sum = sum_along(count, along, low[i], high[i]);
            __builtin_prefetch(
                (const void *)(square->upcoming[i] + x * square->upcoming_cell_bytes), 0, 2);
            vstore(square->out[i] + x, sum);
            low[i] = high[i];
        }
    }
}

void gw_square_filter(const gw_square *square, const real *const *in, int64_t from, int64_t to) {
    switch (square->down->count) {
    case 3: filter(3, square, in, from, to); break;
    case 5: filter(5, square, in, from, to); break;
    case 7: filter(7, square, in, from, to); break;
    case 9: filter(9, square, in, from, to); break;
    case 11: filter(11, square, in, from, to); break;
    case 13: filter(13, square, in, from, to); break;
    case 15: filter(15, square, in, from, to); break;
    default: filter(17, square, in, from, to); break;
    }
}
