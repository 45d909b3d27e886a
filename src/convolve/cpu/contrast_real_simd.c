#include "convolve/cpu/contrast.h"

#include <tgmath.h>

enum {
    /* Sides of a block; for a kernel of one axis, multiply by LINE_FACTOR. */
    SHORTEST_CORE = 4,
    LONGEST_SIDE = 16,
    LINE_FACTOR = 4,
    SEGMENT = 256, /* columns of blocks that are read together */
    FRACTION_BITS = GW_REAL_BYTES == 8 ? DBL_MANT_DIG - 1 : FLT_MANT_DIG - 1,
    EXPONENTS = 1 << (8 * GW_REAL_BYTES - 1 - FRACTION_BITS)
};

/* What a block of zeros counts as. */
static const real BLACK = (real)(GW_OUTLIER_OVER_ZERO / GW_OUTLIER_GAP);

/* ---- The sky ---- */

/* A ball holds a cube of 0.58 times its width, and so a whole block of about half that. */
static void choose_block(const gw_correlation *problem, const gw_box *box, int64_t size[3]) {
    const int64_t *taps = problem->kernel_size;
    const int axes = (taps[GW_Z] > 1) + (taps[GW_Y] > 1) + (taps[GW_X] > 1);
    const int64_t factor = axes == 1 ? LINE_FACTOR : 1;
    const double core = gw_kernel_core(&problem->norms, taps);
    for (int axis = 0; axis < 3; axis++) {
        const int64_t most = gw_clamp((int64_t)(core * (double)taps[axis]), SHORTEST_CORE * factor,
                                      LONGEST_SIDE * factor);
        size[axis] =
            gw_min(taps[axis] == 1 ? 1 : gw_clamp((taps[axis] + 1) / 3, 2, most), box->size[axis]);
    }
}

/* The least peak of `count` blocks side by side. */
static real faintest_block(const gw_box *block, int64_t count, const real *values) {
    const int64_t width = block->size[GW_X], columns = count * width;
    real peaks[SEGMENT] = {0}, sky = INFINITY;
    int lit = 0;
    FOR_EACH_ROW(at, block) {
        for (int64_t x = 0; x < columns; x++)
            peaks[x] = fabs(values[at + x]) > peaks[x] ? fabs(values[at + x]) : peaks[x];
    }
    for (int64_t x = 0; x < columns; x++)
        lit |= peaks[x] > 0;
    for (int64_t left = 0; left < columns && lit; left += width) {
        real peak = 0;
        for (int64_t x = left; x < left + width; x++)
            peak = peaks[x] > peak ? peaks[x] : peak;
        peak = peak > 0 ? peak : BLACK;
        sky = peak < sky ? peak : sky;
    }
    return lit ? sky : BLACK;
}

/* In ordinary data a glance at a block's first or last cell shows that it is bright. */
static real faintest_in_row(const gw_box *block, int64_t columns, const real *values, real sky) {
    const int64_t width = block->size[GW_X];
    const int64_t last = (block->size[GW_Z] - 1) * block->plane_pitch +
                         (block->size[GW_Y] - 1) * block->row_pitch + width - 1;
    for (int64_t next = 0; next < columns; next += width) {
        const int64_t x = gw_min(next, columns - width);
        if (fabs(values[x]) >= sky || fabs(values[x + last]) >= sky)
            continue;
        const int64_t count = gw_min(columns - x, SEGMENT) / width;
        sky = fmin(sky, faintest_block(block, count, values + x));
        next += (count - 1) * width;
    }
    return sky;
}

/* The last block along each axis overlaps the one before it. */
real gw_contrast_sky(const gw_correlation *problem, const gw_box *box, const real *values,
                     real bright) {
    const int64_t *size = box->size;
    gw_box block = *box;
    choose_block(problem, box, block.size);
    real sky = bright;
    for (int64_t z = 0; z < size[GW_Z]; z += block.size[GW_Z])
        for (int64_t y = 0; y < size[GW_Y]; y += block.size[GW_Y]) {
            const int64_t at = gw_min(z, size[GW_Z] - block.size[GW_Z]) * box->plane_pitch +
                               gw_min(y, size[GW_Y] - block.size[GW_Y]) * box->row_pitch;
            sky = faintest_in_row(&block, size[GW_X], values + at, sky);
        }
    return sky;
}

/* ---- Outliers ---- */

/* As stored, with its bias. */
static int exponent_of(real value) {
    real_int bits;
    memcpy(&bits, &value, sizeof bits);
    return (int)((uint64_t)bits >> FRACTION_BITS & (EXPONENTS - 1));
}

/* They start after the first gap in the exponents above the sky's. */
real gw_outliers_find(const gw_correlation *problem, const gw_box *box, const real *values,
                      real peak) {
    const real bright = (real)(peak / GW_OUTLIER_GAP);
    const real sky = gw_contrast_sky(problem, box, values, bright);
    if (sky >= bright)
        return INFINITY;
    bool seen[EXPONENTS] = {0};
    FOR_EACH_ROW(at, box) {
        for (int64_t x = at; x < at + box->size[GW_X]; x++)
            seen[exponent_of(values[x])] = true;
    }
    for (int below = exponent_of(sky), exponent = below; exponent < EXPONENTS; exponent++) {
        if (seen[exponent] && exponent - below >= ilogb(GW_OUTLIER_GAP))
            return ldexp((real)1, exponent - exponent_of(1));
        below = seen[exponent] ? exponent : below;
    }
    return INFINITY;
}

void gw_outliers_split(const gw_outliers *outliers, int64_t start, int64_t count,
                       real *restrict values) {
    const real least = outliers->least, gain = outliers->gain;
    real *restrict cells = outliers->cells + start;
    uint8_t *restrict covered = outliers->covered + start;
    for (int64_t i = 0; i < count; i++) {
        const bool out = fabs(values[i]) >= least;
        covered[i] = out;
        cells[i] = out ? values[i] * gain : 0;
        values[i] = out ? 0 : values[i];
    }
    memcpy(outliers->sums + start, cells, count * sizeof *cells);
}

/* The sum for the output at `at` in the tile, beyond which lie only zeros. */
static real direct_sum(const gw_correlation *problem, const gw_outliers *outliers, int64_t at) {
    const int64_t *size = outliers->size, *taps = problem->kernel_size;
    const int64_t row = at / size[GW_X], width = gw_min(taps[GW_X], size[GW_X] - at % size[GW_X]);
    const int64_t depth = gw_min(taps[GW_Z], size[GW_Z] - row / size[GW_Y]);
    const int64_t height = gw_min(taps[GW_Y], size[GW_Y] - row % size[GW_Y]);
    double sums[GW_LANES] = {0}, sum = 0;
    for (int64_t z = 0; z < depth; z++)
        for (int64_t y = 0; y < height; y++) {
            const double *tap = problem->taps + (z * taps[GW_Y] + y) * taps[GW_X];
            const real *cell = outliers->cells + at + (z * size[GW_Y] + y) * size[GW_X];
            int64_t x = 0;
            for (; x + GW_LANES <= width; x += GW_LANES)
                for (int lane = 0; lane < GW_LANES; lane++)
                    sums[lane] += tap[x + lane] * cell[x + lane];
            for (; x < width; x++)
                sum += tap[x] * cell[x];
        }
    for (int lane = 0; lane < GW_LANES; lane++)
        sum += sums[lane];
    return (real)sum;
}

/* A sum that the FFT does not resolve is 0, unless the least tap on the least outlier is as small.
 */
void gw_outliers_add(const gw_rows *rows, const gw_outliers *outliers, const gw_box *box,
                     int64_t start, const real *weights, real *results) {
    const gw_tap_norms *norms = &rows->problem->norms;
    const double resolved = gw_fft_roundoff(GW_REAL_DTYPE) * norms->sum / GW_CONTRAST_TOLERANCE;
    const bool may_hide = norms->least * (outliers->least * outliers->gain) < 2 * resolved;
    real *sums = outliers->sums + start;
    FOR_EACH_ROW(at, box) {
        for (int64_t x = at; x < at + box->size[GW_X]; x++)
            if (fabs(sums[x]) < resolved)
                sums[x] = may_hide && outliers->covered[start + x]
                              ? direct_sum(rows->problem, outliers, start + x)
                              : 0;
    }
    gw_rows_restore(rows, box, sums, weights, 1 / outliers->gain);
    FOR_EACH_ROW(at, box) {
        for (int64_t x = at; x < at + box->size[GW_X]; x++)
            results[x] += sums[x];
    }
}
