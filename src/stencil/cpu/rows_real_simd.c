/* The star's sum on the CPU, unrolled for each radius. Loads from the L2 cache bound it. */
#include "stencil/cpu/rows.h"

#include "cpu/simd_overflow.h"
#include "cpu/simd_shift.h"

/* Opposite neighbours are added first, so that a mirrored halo steps to the very same bits.
 * `column` holds the cells along z, with those at `at` in its middle. */
GW_INLINE vreal sum_vector(gw_row_form form, int radius, const gw_row_source *source,
                           const real *at, const vreal *column) {
    const bool turned = form == GW_ROW_TURNED;
    const real *first = source->along[turned ? GW_Y : GW_Z],
               *second = source->along[turned ? GW_Z : GW_Y];
    vreal along_x = source->centre * column[radius], across = {0};
    GW_UNROLL
    for (int r = 1; r <= radius; r++) {
        vreal pairs[2] = {column[radius - r] + column[radius + r]};
        if (form != GW_ROW_2D)
            pairs[GW_Y] = vload(at - r * source->pitch) + vload(at + r * source->pitch);
        across = r == 1 ? first[r] * pairs[turned] : across + first[r] * pairs[turned];
        along_x += source->along[GW_X][r] * (vload_shifted(at, -r) + vload_shifted(at, r));
        if (form != GW_ROW_2D)
            across += second[r] * pairs[!turned];
    }
    return along_x + across;
}

GW_INLINE void sum_row(gw_row_form form, int radius, const gw_row_source *restrict source,
                       int64_t offset, int64_t count, real *const *restrict out,
                       const uintptr_t *restrict ahead) {
    for (int64_t x = 0; x < count; x += GW_LANES) {
        vreal column[GW_COUNT_OF(source->planes)], sums[GW_STENCIL_BATCH];
        GW_UNROLL
        for (int k = 0; k < 2 * radius + GW_STENCIL_BATCH; k++)
            column[k] = vload(source->planes[k] + offset + x);
        GW_UNROLL
        for (int j = 0; j < GW_STENCIL_BATCH; j++)
            sums[j] = sum_vector(form, radius, source, source->planes[radius + j] + offset + x,
                                 column + j);
        GW_UNROLL
        for (int j = 0; j < GW_STENCIL_BATCH; j++) {
            __builtin_prefetch((const void *)(ahead[j] + x * sizeof(real)));
            vstore(out[j] + x, sums[j]);
        }
    }
}

#define FOR_EACH_RADIUS(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10)
#define DEFINE_ROW(form, radius)                                                                   \
    static void row_##form##_##radius(const gw_row_source *restrict source, int64_t offset,        \
                                      int64_t count, real *const out[restrict GW_STENCIL_BATCH],   \
                                      const uintptr_t ahead[restrict GW_STENCIL_BATCH]) {          \
        sum_row(GW_ROW_##form, radius, source, offset, count, out, ahead);                         \
    }
#define DEFINE_ROWS(radius) DEFINE_ROW(2D, radius) DEFINE_ROW(3D, radius) DEFINE_ROW(TURNED, radius)
#define NAME_ROWS(radius) {row_2D_##radius, row_3D_##radius, row_TURNED_##radius},

FOR_EACH_RADIUS(DEFINE_ROWS)

gw_row_sum *const GW_REAL_NAME(gw_row_sums)[GW_STENCIL_MAX_RADIUS][GW_ROW_FORMS] = {
    FOR_EACH_RADIUS(NAME_ROWS)};

GW_INLINE vreal scaled_pair(const real *a, const real *b, real scale) {
    return scale * vload(a) + scale * vload(b);
}

/* `planes` points at the cells' own. */
static vreal sum_scaled(const gw_row_source *source, gw_row_form form, int radius, real scale,
                        const real *const *planes, int64_t offset) {
    const real *at = planes[0] + offset;
    vreal sums[3] = {{0}, {0}, source->centre * (scale * vload(at))};
    for (int r = 1; r <= radius; r++) {
        const int64_t rows = form == GW_ROW_2D ? 0 : r * source->pitch;
        sums[GW_Z] +=
            source->along[GW_Z][r] * scaled_pair(planes[-r] + offset, planes[r] + offset, scale);
        if (form != GW_ROW_2D)
            sums[GW_Y] += source->along[GW_Y][r] * scaled_pair(at - rows, at + rows, scale);
        sums[GW_X] += source->along[GW_X][r] * scaled_pair(at - r, at + r, scale);
    }
    return sums[GW_X] + (sums[GW_Y] + sums[GW_Z]);
}

void GW_REAL_NAME(gw_row_rescale)(const gw_row_source *source, gw_row_form form, int radius,
                                  real scale, int64_t offset, int64_t count,
                                  real *const out[GW_STENCIL_BATCH]) {
    for (int j = 0; j < GW_STENCIL_BATCH; j++)
        for (int64_t x = 0; x < count; x += GW_LANES) {
            const vreal plain = vload(out[j] + x);
            if (!vany(~vis_finite(plain)))
                continue;
            const vreal scaled =
                sum_scaled(source, form, radius, scale, source->planes + radius + j, offset + x);
            vstore(out[j] + x, vrescale(plain, scaled, scale));
        }
}
