/* The star's sum on the CPU, unrolled for each radius. Loads from the L2 cache bound it. */
#include "stencil/cpu/rows.h"

#include "cpu/simd_shift.h"

/* Opposite neighbours are added first, so that a mirrored halo steps to the very same bits.
 * `column` holds the cells along z, with those at `at` in its middle. */
GW_INLINE vreal sum_vector(int axes, int radius, const gw_row_source *source, const real *at,
                           const vreal *column) {
    vreal along_x = source->centre * column[radius], across = {0};
    GW_UNROLL
    for (int r = 1; r <= radius; r++) {
        const vreal pair = column[radius - r] + column[radius + r];
        across = r == 1 ? source->along[GW_Z][r] * pair : across + source->along[GW_Z][r] * pair;
        along_x += source->along[GW_X][r] * (vload_shifted(at, -r) + vload_shifted(at, r));
        if (axes == 3)
            across += source->along[GW_Y][r] *
                      (vload(at - r * source->pitch) + vload(at + r * source->pitch));
    }
    return along_x + across;
}

GW_INLINE void sum_row(int axes, int radius, const gw_row_source *restrict source, int64_t offset,
                       int64_t count, real *const *restrict out, const uintptr_t *restrict ahead) {
    for (int64_t x = 0; x < count; x += GW_LANES) {
        vreal column[GW_COUNT_OF(source->planes)], sums[GW_STENCIL_BATCH];
        GW_UNROLL
        for (int k = 0; k < 2 * radius + GW_STENCIL_BATCH; k++)
            column[k] = vload(source->planes[k] + offset + x);
        GW_UNROLL
        for (int j = 0; j < GW_STENCIL_BATCH; j++)
            sums[j] = sum_vector(axes, radius, source, source->planes[radius + j] + offset + x,
                                 column + j);
        GW_UNROLL
        for (int j = 0; j < GW_STENCIL_BATCH; j++) {
            __builtin_prefetch((const void *)(ahead[j] + x * sizeof(real)));
            vstore(out[j] + x, sums[j]);
        }
    }
}

#define FOR_EACH_RADIUS(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10)
#define DEFINE_ROW(axes, radius)                                                                   \
    static void row_##axes##_##radius(const gw_row_source *restrict source, int64_t offset,        \
                                      int64_t count, real *const out[restrict GW_STENCIL_BATCH],   \
                                      const uintptr_t ahead[restrict GW_STENCIL_BATCH]) {          \
        sum_row(axes, radius, source, offset, count, out, ahead);                                  \
    }
#define DEFINE_ROWS(radius) DEFINE_ROW(2, radius) DEFINE_ROW(3, radius)
#define NAME_ROWS(radius) {row_2_##radius, row_3_##radius},

FOR_EACH_RADIUS(DEFINE_ROWS)

gw_row_sum *const GW_REAL_NAME(gw_row_sums)[GW_STENCIL_MAX_RADIUS][2] = {
    FOR_EACH_RADIUS(NAME_ROWS)};
