/* The FFT goes forward by decimation in frequency and back by decimation in time, so nothing is
 * ever reordered: the spectrum is in whatever order the forward stages leave.
 *
 * Every stage, along z, y or x, splits a contiguous block of the tile into `radix` smaller ones
 * that never meet again until the way back. So the work recurses depth first, and each stage runs
 * from the smallest cache that holds its block. Vector lanes lie along x. The last stage would mix
 * the lanes of one vector; it takes a square of vectors, transposes it, and transforms, multiplies
 * and transforms back before putting it down. */
#include "cpu/parallel.h"
#include "cpu/simd_transpose.h"
#include "fft/cpu/butterfly.h"
#include "fft/cpu/fft.h"

#include <math.h>

enum {
    SQUARE = GW_LANES * GW_LANES,
    L1_POINTS = (16 << 10) / (2 * GW_REAL_BYTES), /* a block this small is not split further */
    TEAM_SPAN = 2048                              /* butterflies in one task of a shared stage */
};

/* ---- Planning ---- */

/* For each butterfly, or each vector of them along x: for each leg but the first, re then im. */
static void write_twiddles(const gw_fft_stage *stage, real *twiddles) {
    const int64_t count = stage->span / stage->run, lanes = stage->run == 1 ? GW_LANES : 1;
    const double unit = -2 * M_PI / (double)(count * stage->radix);
    for (int64_t first = 0; first < count; first += lanes) {
        for (int leg = 1; leg < stage->radix; leg++, twiddles += 2 * lanes) {
            for (int64_t lane = 0; lane < lanes; lane++) {
                const double angle = unit * (double)((first + lane) * leg);
                twiddles[lane] = (real)cos(angle);
                twiddles[lanes + lane] = (real)sin(angle);
            }
        }
    }
}

static void set_twiddles(gw_fft *fft, void *table) {
    for (int i = 0; i < fft->stages; i++)
        write_twiddles(&fft->stage[i], (real *)table + fft->stage[i].twiddles);
    fft->twiddles = table;
}

static int64_t block_points(const gw_fft *fft, int stage) {
    return stage == 0 ? fft->points : fft->stage[stage - 1].span;
}

static bool splits(const gw_fft *fft, int stage) {
    return stage < fft->stages && block_points(fft, stage) > L1_POINTS &&
           (!fft->along_x || fft->stage[stage].span % SQUARE == 0);
}

/* One before each stage of the smallest blocks, and one before their turning point. */
static int64_t prefetch_parts(const gw_fft *fft) {
    int stage = 0;
    while (splits(fft, stage))
        stage++;
    return fft->points / block_points(fft, stage) * (2 * (fft->stages - stage) + 1);
}

/* ---- Stages ---- */

typedef enum twiddling {
    NONE,
    SHARED, /* by the lanes */
    PER_LANE
} twiddling;

GW_INLINE void butterfly(int radix, bool back, twiddling kind, real *re_at, real *im_at,
                         int64_t span, const real *twiddles) {
    vreal re[8], im[8];
    GW_UNROLL for (int leg = 0; leg < radix; leg++) {
        re[leg] = vload(re_at + leg * span);
        im[leg] = vload(im_at + leg * span);
    }
    if (!back)
        dft(radix, re, im);
    GW_UNROLL for (int leg = 1; leg < radix; leg++) {
        const real *at = twiddles + (leg - 1) * 2 * (kind == SHARED ? 1 : GW_LANES);
        if (kind == SHARED)
            vmultiply(&re[leg], &im[leg], vsplat(at[0]), vsplat(at[1]));
        if (kind == PER_LANE)
            vmultiply(&re[leg], &im[leg], vload(at), vload(at + GW_LANES));
    }
    if (back)
        dft(radix, re, im);
    GW_UNROLL for (int leg = 0; leg < radix; leg++) {
        vstore(re_at + leg * span, re[leg]);
        vstore(im_at + leg * span, im[leg]);
    }
}

/* The butterflies that start at from..to in each of `blocks` blocks. */
typedef struct sweep {
    real *re, *im; /* exchanged on the way back, which conjugates the transform and its twiddles */
    const real *table;
    int64_t blocks, from, to;
} sweep;

GW_INLINE void sweep_blocks(int radix, bool back, const gw_fft_stage *stage, sweep part) {
    const int64_t span = stage->span, run = stage->run, each = 2 * (radix - 1);
    const real *twiddles = part.table + stage->twiddles;
    const int64_t first = part.from ? part.from / run : 0;
    for (; part.blocks > 0; part.blocks--, part.re += radix * span, part.im += radix * span) {
        int64_t at = part.from;
        for (; run == 1 && at < part.to; at += GW_LANES)
            butterfly(radix, back, PER_LANE, part.re + at, part.im + at, span,
                      twiddles + at * each);
        for (; at < gw_min(run, part.to); at += GW_LANES)
            butterfly(radix, back, NONE, part.re + at, part.im + at, span, twiddles);
        for (int64_t row = first; at < part.to; row++)
            for (; at < gw_min((row + 1) * run, part.to); at += GW_LANES)
                butterfly(radix, back, SHARED, part.re + at, part.im + at, span,
                          twiddles + row * each);
    }
}

GW_INLINE void sweep_any_radix(bool back, const gw_fft_stage *stage, sweep part) {
    switch (stage->radix) {
    case 2: sweep_blocks(2, back, stage, part); break;
    case 3: sweep_blocks(3, back, stage, part); break;
    case 4: sweep_blocks(4, back, stage, part); break;
    case 5: sweep_blocks(5, back, stage, part); break;
    default: sweep_blocks(8, back, stage, part);
    }
}

static __attribute__((noinline)) void run_stage(const gw_fft_stage *stage, bool back, sweep part) {
    if (back)
        sweep_any_radix(true, stage,
                        (sweep){part.im, part.re, part.table, part.blocks, part.from, part.to});
    else
        sweep_any_radix(false, stage, part);
}

/* ---- The turning point ---- */

GW_INLINE void load_square(const real *at, vreal *rows) {
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) rows[i] = vload(at + i * GW_LANES);
    vtranspose(rows);
}

GW_INLINE void store_square(real *at, const vreal *rows) {
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) vstore(at + i * GW_LANES, rows[i]);
}

static void turn_squares(real *tile, const real *spectrum, int64_t imaginary, int64_t points) {
    for (int64_t at = 0; at < points; at += SQUARE) {
        vreal re[GW_LANES], im[GW_LANES];
        load_square(tile + at, re);
        load_square(tile + at + imaginary, im);
        dft(GW_LANES, re, im);
        if (spectrum) {
            GW_UNROLL for (int i = 0; i < GW_LANES; i++) {
                const real *by = spectrum + at + i * GW_LANES;
                vmultiply(&im[i], &re[i], vload(by), vload(by + imaginary));
            }
            dft(GW_LANES, im, re);
            vtranspose(re);
            vtranspose(im);
        }
        store_square(tile + at, re);
        store_square(tile + at + imaginary, im);
    }
}

/* The turning point when x is not transformed. */
static void turn_vectors(real *tile, const real *spectrum, int64_t imaginary, int64_t points) {
    for (int64_t at = 0; at < points && spectrum; at += GW_LANES) {
        vreal re = vload(tile + at), im = vload(tile + at + imaginary);
        vmultiply(&im, &re, vload(spectrum + at), vload(spectrum + at + imaginary));
        vstore(tile + at, re);
        vstore(tile + at + imaginary, im);
    }
}

/* ---- Recursion ---- */

typedef struct work {
    const gw_fft *fft;
    real *tile;
    const real *spectrum;
    gw_prefetch *fetches;
    int stage; /* the one that a team is at */
    bool back;
} work;

static void prefetch(const work *shared) {
    for (int i = 0; i < 2 && shared->fetches; i++)
        gw_prefetch_part(&shared->fetches[i]);
}

static void run_whole_stage(const work *shared, int index, bool back, int64_t at, int64_t points) {
    const gw_fft_stage *stage = &shared->fft->stage[index];
    real *re = shared->tile + at;
    run_stage(stage, back,
              (sweep){re, re + shared->fft->imaginary, shared->fft->twiddles,
                      points / (stage->radix * stage->span), 0, stage->span});
}

/* The remaining stages, on a block that stays in L1. */
static void finish_block(const work *shared, int stage, int64_t at, int64_t points) {
    const gw_fft *fft = shared->fft;
    for (int i = stage; i < fft->stages; i++) {
        prefetch(shared);
        run_whole_stage(shared, i, false, at, points);
    }
    prefetch(shared);
    (fft->along_x ? turn_squares : turn_vectors)(
        shared->tile + at, shared->spectrum ? shared->spectrum + at : NULL, fft->imaginary, points);
    for (int i = fft->stages - 1; i >= stage && shared->spectrum; i--) {
        prefetch(shared);
        run_whole_stage(shared, i, true, at, points);
    }
}

/* Takes the block at `at` from the given stage to the turning point and back. */
static void descend(const work *shared, int stage, int64_t at) {
    const gw_fft *fft = shared->fft;
    const int64_t points = block_points(fft, stage);
    if (!splits(fft, stage)) {
        finish_block(shared, stage, at, points);
        return;
    }
    run_whole_stage(shared, stage, false, at, points);
    for (int64_t part = 0; part < points; part += fft->stage[stage].span)
        descend(shared, stage + 1, at + part);
    if (shared->spectrum)
        run_whole_stage(shared, stage, true, at, points);
}

static void descend_task(void *data, int64_t block, int worker) {
    const work *shared = data;
    (void)worker;
    descend(shared, shared->stage, block * block_points(shared->fft, shared->stage));
}

static void stage_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    const gw_fft_stage *stage = &shared->fft->stage[shared->stage];
    const int64_t parts = gw_divide_up(stage->span, TEAM_SPAN), from = task % parts * TEAM_SPAN;
    real *re = shared->tile + task / parts * stage->radix * stage->span;
    (void)worker;
    run_stage(stage, shared->back,
              (sweep){re, re + shared->fft->imaginary, shared->fft->twiddles, 1, from,
                      gw_min(from + TEAM_SPAN, stage->span)});
}

/* Threads share each stage until there are enough blocks for them to take some each. */
static gw_status descend_together(gw_job *team, work shared) {
    const gw_fft *fft = shared.fft;
    const int64_t blocks = fft->points / block_points(fft, shared.stage);
    if (blocks >= 4 * team->threads || !splits(fft, shared.stage))
        return gw_parallel_for(team, blocks, descend_task, &shared);
    const int64_t tasks = blocks * gw_divide_up(fft->stage[shared.stage].span, TEAM_SPAN);
    work below = shared;
    below.stage++;
    GW_TRY(gw_parallel_for(team, tasks, stage_task, &shared));
    GW_TRY(descend_together(team, below));
    shared.back = true;
    return shared.spectrum ? gw_parallel_for(team, tasks, stage_task, &shared) : GW_OK;
}

/* Without a spectrum, stops at the turning point. */
static gw_status correlate(gw_job *team, const gw_fft *fft, void *tile, const void *spectrum,
                           gw_prefetch *fetches) {
    const work shared = {
        .fft = fft, .tile = tile, .spectrum = spectrum, .fetches = team ? NULL : fetches};
    if (team)
        return descend_together(team, shared);
    descend(&shared, 0, 0);
    return GW_OK;
}

static gw_status forward(gw_job *team, const gw_fft *fft, void *tile) {
    return correlate(team, fft, tile, NULL, NULL);
}

const gw_fft_kernels GW_REAL_NAME(gw_ffts) = {GW_LANES, set_twiddles, forward, correlate,
                                              prefetch_parts};
