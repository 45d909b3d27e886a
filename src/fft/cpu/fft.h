/* Complex FFTs of a (z, y, x) tile along any of its axes, in place.
 *
 * A tile is its real parts in C order, then, `imaginary` cells on, its imaginary parts. Vector
 * lanes lie along x, so a tile that is not transformed along x is a batch of signals. Spectra stay
 * in digit-reversed order, which a product of two does not mind. */
#ifndef GW_FFT_CPU_FFT_H
#define GW_FFT_CPU_FFT_H

#include "base/job.h"
#include "cpu/tile.h"

enum {
    GW_FFT_MOST_STAGES = 48 /* each at least halves the points */
};

/* One pass of butterflies, on blocks of radix * span points. */
typedef struct gw_fft_stage {
    int radix;
    int64_t span;     /* between a butterfly's legs */
    int64_t run;      /* neighbouring points that share a twiddle factor: 1 along x */
    int64_t twiddles; /* where its factors start in the table */
} gw_fft_stage;

typedef struct gw_fft {
    int64_t points, imaginary, tile_cells;
    bool along_x;
    int stages;
    gw_fft_stage stage[GW_FFT_MOST_STAGES];
    int64_t twiddle_cells;
    const void *twiddles;
} gw_fft;

/* With a `team`, all its threads share the work, and the result is the same. Only a team can fail,
 * by being cancelled. */
typedef struct gw_fft_kernels {
    int lanes;
    /* Fills a table of fft->twiddle_cells, which the caller keeps for as long as the plan. */
    void (*set_twiddles)(gw_fft *fft, void *table);
    gw_status (*forward)(gw_job *team, const gw_fft *fft, void *tile);
    /* Transforms, multiplies by the conjugate of `spectrum`, and transforms back, which scales by
     * the points transformed. One thread also takes prefetch_parts() parts of each of the
     * two `fetches`, if they are given. */
    gw_status (*correlate)(gw_job *team, const gw_fft *fft, void *tile, const void *spectrum,
                           gw_prefetch *fetches);
    int64_t (*prefetch_parts)(const gw_fft *fft);
} gw_fft_kernels;

GW_REAL_DECLARE(gw_fft_kernels, gw_ffts);

/* A transform along each axis that is marked. Their sizes are products of 2, 3 and 5, and that of x
 * is a multiple of `lanes`. If x is transformed, the points are a multiple of `lanes` squared. */
gw_fft gw_fft_plan(const int64_t size[3], const bool along[3], int lanes, int real_bytes);

/* Where each bin lies, as an index along the axis, for a transform along y or z alone. */
void gw_fft_find_bins(const gw_fft *fft, int32_t *places);

/* The least size from `least` up that is fast: `unit` times 1, 3, 5, 9 or 15 times a power of 2. */
int64_t gw_fft_fast_size(int64_t least, int64_t unit);

/* The cost model, in nanoseconds on one core there and back. The first is that of a vector of
 * points along one axis, whose length is counted in vectors along x. The second takes their sum. */
double gw_fft_axis_cost(int64_t length);
double gw_fft_cost(double points, double axis_costs, int lanes, int real_bytes);

#endif
