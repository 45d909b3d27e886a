/* An FFT's stages, and the sizes that are fast. */
#include "fft/cpu/fft.h"

#include <math.h>

enum {
    /* Real and imaginary parts lie this far from a multiple of a page apart, so that they use other
     * sets of the cache, and so that loads do not seem to depend on stores. */
    PAGE_BYTES = 4096,
    SKEW_BYTES = 21 * GW_LINE_BYTES,
    L2_BYTES = 400 << 10, /* a tile that fits there beside its spectrum */
    L3_BYTES = 8 << 20
};

/* Nanoseconds there and back, measured with AVX-512: a stage on a vector of points, by its radix,
 * and the turning point on one point. */
static const double STAGE[] = {[2] = 1.3, [3] = 1.7, [4] = 1.8, [5] = 2.3, [8] = 2.5};
static const double TURN = 0.3;

/* Nanoseconds for each byte of a tile, for one more trip beyond L2 or L3. */
static const double BEYOND_L2 = 0.05, BEYOND_L3 = 0.06;

/* Odd radices come first, which leaves blocks that hold whole squares of vectors. */
static int next_radix(int64_t length) {
    if (length % 5 == 0)
        return 5;
    if (length % 3 == 0)
        return 3;
    return length == 16 ? 4 : length >= 8 ? 8 : (int)length;
}

gw_fft gw_fft_plan(const int64_t size[3], const bool along[3], int lanes, int real_bytes) {
    gw_fft fft = {.points = size[GW_Z] * size[GW_Y] * size[GW_X], .along_x = along[GW_X]};
    fft.imaginary = (gw_round_up(fft.points * real_bytes, PAGE_BYTES) + SKEW_BYTES) / real_bytes;
    fft.tile_cells = 2 * fft.imaginary;
    int64_t run = fft.points;
    for (int axis = 0; axis < 3; axis++) {
        run /= size[axis];
        const int64_t unit = axis == GW_X ? lanes : run;
        for (int64_t length = size[axis] * run / unit; length > 1 && along[axis];) {
            const int radix = next_radix(length);
            length /= radix;
            fft.stage[fft.stages++] = (gw_fft_stage){radix, length * unit, run, fft.twiddle_cells};
            fft.twiddle_cells += gw_round_up(length * unit / run * (radix - 1) * 2, lanes);
        }
    }
    return fft;
}

void gw_fft_find_bins(const gw_fft *fft, int32_t *places) {
    int64_t known = 1;
    places[0] = 0;
    for (const gw_fft_stage *stage = fft->stage; stage < fft->stage + fft->stages; stage++) {
        const int32_t step = (int32_t)(stage->span / stage->run);
        for (int64_t bin = known; bin < known * stage->radix; bin++)
            places[bin] = places[bin - known] + step;
        known *= stage->radix;
    }
}

int64_t gw_fft_fast_size(int64_t least, int64_t unit) {
    static const int64_t ODD[] = {1, 3, 5, 9, 15};
    int64_t best = INT64_MAX;
    for (int i = 0; i < GW_COUNT_OF(ODD); i++) {
        int64_t size = ODD[i] * unit;
        while (size < least)
            size *= 2;
        best = gw_min(best, size);
    }
    return best;
}

double gw_fft_axis_cost(int64_t length) {
    double cost = 0;
    for (; length > 1; length /= next_radix(length))
        cost += STAGE[next_radix(length)];
    return cost;
}

double gw_fft_cost(double points, double axis_costs, int lanes, int real_bytes) {
    const double bytes = points * 2 * real_bytes;
    const double trips = (bytes > L2_BYTES ? BEYOND_L2 * log2(2 * bytes / L2_BYTES) / 2 : 0) +
                         (bytes > L3_BYTES ? BEYOND_L3 * log2(bytes / L3_BYTES) / 2 : 0);
    return points * (axis_costs / lanes + TURN) + bytes * trips;
}
