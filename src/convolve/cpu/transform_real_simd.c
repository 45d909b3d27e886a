/* The FFT goes forward by decimation in frequency and back by decimation in time, so nothing is
 * ever reordered: the spectrum is in whatever order the forward stages leave.
 *
 * Every stage, along z, y or x, splits a contiguous block of the tile into `radix` smaller ones
 * that never meet again until the way back. So the work recurses depth first, and each stage runs
 * from the smallest cache that holds its block. Vector lanes lie along x. The last stage would mix
 * the lanes of one vector; it takes a square of vectors, transposes it, and transforms, multiplies
 * and transforms back before putting it down. */
#include "convolve/cpu/transform.h"

#include "cpu/parallel.h"
#include "cpu/simd_transpose.h"
#include "fft/cpu/butterfly.h"

enum {
    SQUARE = GW_LANES * GW_LANES,
    L1_POINTS = (16 << 10) / (2 * GW_REAL_BYTES), /* a block this small is not split further */
    TEAM_SPAN = 2048,                             /* butterflies in one task of a shared stage */
    /* Real and imaginary parts lie this far from a multiple of 4 KiB apart, so that they use other
     * sets of the cache, and so that loads do not seem to depend on stores. */
    PAGE_CELLS = 4096 / GW_REAL_BYTES,
    SKEW_CELLS = 21 * 64 / GW_REAL_BYTES
};

/* ---- Planning ---- */

/* Odd radices come first, which leaves blocks that hold whole squares. */
int gw_transform_radix(int64_t length) {
    if (length % 5 == 0)
        return 5;
    if (length % 3 == 0)
        return 3;
    return length == 16 ? 4 : length >= 8 ? 8 : (int)length;
}

static int64_t twiddle_cells(const gw_stage *stage) {
    return gw_round_up(stage->span / stage->run * (stage->radix - 1) * 2, GW_LANES);
}

/* For each butterfly, or each vector of them along x: for each leg but the first, re then im. */
static void write_twiddles(const gw_stage *stage, real *twiddles) {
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

static int64_t block_points(const gw_transform *transform, int stage) {
    return stage == 0 ? transform->points : transform->stage[stage - 1].span;
}

static bool splits(const gw_transform *transform, int stage) {
    return stage < transform->stages && block_points(transform, stage) > L1_POINTS &&
           (!transform->along_x || transform->stage[stage].span % SQUARE == 0);
}

/* One before each stage of the smallest blocks, and one before their turning point. */
static int64_t count_steps(const gw_transform *transform) {
    int stage = 0;
    while (splits(transform, stage))
        stage++;
    return transform->points / block_points(transform, stage) *
           (2 * (transform->stages - stage) + 1);
}

gw_status gw_transform_create(const gw_job *job, const int64_t size[3], const int64_t taps[3],
                              gw_buffer *memory) {
    gw_transform made = {.points = gw_box_cells(size), .along_x = taps[GW_X] > 1};
    made.imaginary = gw_round_up(made.points, PAGE_CELLS) + SKEW_CELLS;
    made.tile_cells = 2 * made.imaginary;
    const int64_t header = gw_round_up(sizeof made, 64) / GW_REAL_BYTES;
    int64_t cells = header, run = made.points;
    for (int axis = 0; axis < 3; axis++) {
        run /= size[axis];
        const int64_t unit = axis == GW_X ? GW_LANES : run;
        for (int64_t length = size[axis] * run / unit; length > 1 && taps[axis] > 1;) {
            const int radix = gw_transform_radix(length);
            length /= radix;
            made.stage[made.stages] = (gw_stage){.radix = radix, .span = length * unit, .run = run};
            cells += twiddle_cells(&made.stage[made.stages++]);
        }
    }
    made.steps = count_steps(&made);
    GW_TRY(gw_buffer_reserve(job, memory, cells, sizeof(real)));
    real *twiddles = (real *)memory->data + header;
    for (int i = 0; i < made.stages; twiddles += twiddle_cells(&made.stage[i++])) {
        write_twiddles(&made.stage[i], twiddles);
        made.stage[i].twiddles = twiddles;
    }
    memcpy(memory->data, &made, sizeof made);
    return GW_OK;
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
    int64_t blocks, from, to;
} sweep;

GW_INLINE void sweep_blocks(int radix, bool back, const gw_stage *stage, sweep part) {
    const int64_t span = stage->span, run = stage->run, each = 2 * (radix - 1);
    const real *twiddles = stage->twiddles;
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

GW_INLINE void sweep_any_radix(bool back, const gw_stage *stage, sweep part) {
    switch (stage->radix) {
    case 2: sweep_blocks(2, back, stage, part); break;
    case 3: sweep_blocks(3, back, stage, part); break;
    case 4: sweep_blocks(4, back, stage, part); break;
    case 5: sweep_blocks(5, back, stage, part); break;
    default: sweep_blocks(8, back, stage, part);
    }
}

static __attribute__((noinline)) void run_stage(const gw_stage *stage, bool back, sweep part) {
    if (back)
        sweep_any_radix(true, stage, (sweep){part.im, part.re, part.blocks, part.from, part.to});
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
    const gw_transform *transform;
    real *tile;
    const real *spectrum;
    gw_lookahead *ahead;
    int stage; /* the one that a team is at */
    bool back;
} work;

static void look_ahead(const work *shared) {
    for (int i = 0; i < 2 && shared->ahead; i++)
        gw_lookahead_step(&shared->ahead[i]);
}

static void run_whole_stage(const work *shared, int index, bool back, int64_t at, int64_t points) {
    const gw_stage *stage = &shared->transform->stage[index];
    real *re = shared->tile + at;
    run_stage(stage, back,
              (sweep){re, re + shared->transform->imaginary, points / (stage->radix * stage->span),
                      0, stage->span});
}

/* The remaining stages, on a block that stays in L1. */
static void finish_block(const work *shared, int stage, int64_t at, int64_t points) {
    const gw_transform *transform = shared->transform;
    for (int i = stage; i < transform->stages; i++) {
        look_ahead(shared);
        run_whole_stage(shared, i, false, at, points);
    }
    look_ahead(shared);
    (transform->along_x ? turn_squares : turn_vectors)(
        shared->tile + at, shared->spectrum ? shared->spectrum + at : NULL, transform->imaginary,
        points);
    for (int i = transform->stages - 1; i >= stage && shared->spectrum; i--) {
        look_ahead(shared);
        run_whole_stage(shared, i, true, at, points);
    }
}

/* Takes the block at `at` from the given stage to the turning point and back. */
static void descend(const work *shared, int stage, int64_t at) {
    const gw_transform *transform = shared->transform;
    const int64_t points = block_points(transform, stage);
    if (!splits(transform, stage)) {
        finish_block(shared, stage, at, points);
        return;
    }
    run_whole_stage(shared, stage, false, at, points);
    for (int64_t part = 0; part < points; part += transform->stage[stage].span)
        descend(shared, stage + 1, at + part);
    if (shared->spectrum)
        run_whole_stage(shared, stage, true, at, points);
}

static void descend_task(void *data, int64_t block, int worker) {
    const work *shared = data;
    (void)worker;
    descend(shared, shared->stage, block * block_points(shared->transform, shared->stage));
}

static void stage_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    const gw_stage *stage = &shared->transform->stage[shared->stage];
    const int64_t parts = gw_divide_up(stage->span, TEAM_SPAN), from = task % parts * TEAM_SPAN;
    real *re = shared->tile + task / parts * stage->radix * stage->span;
    (void)worker;
    run_stage(stage, shared->back,
              (sweep){re, re + shared->transform->imaginary, 1, from,
                      gw_min(from + TEAM_SPAN, stage->span)});
}

/* Threads share each stage until there are enough blocks for them to take some each. */
static gw_status descend_together(gw_job *team, work shared) {
    const gw_transform *transform = shared.transform;
    const int64_t blocks = transform->points / block_points(transform, shared.stage);
    if (blocks >= 4 * team->threads || !splits(transform, shared.stage))
        return gw_parallel_for(team, blocks, descend_task, &shared);
    const int64_t tasks = blocks * gw_divide_up(transform->stage[shared.stage].span, TEAM_SPAN);
    work below = shared;
    below.stage++;
    GW_TRY(gw_parallel_for(team, tasks, stage_task, &shared));
    GW_TRY(descend_together(team, below));
    shared.back = true;
    return shared.spectrum ? gw_parallel_for(team, tasks, stage_task, &shared) : GW_OK;
}

gw_status gw_transform_run(gw_job *team, const gw_transform *transform, real *tile,
                           const real *spectrum, gw_lookahead *ahead) {
    const work shared = {
        .transform = transform, .tile = tile, .spectrum = spectrum, .ahead = team ? NULL : ahead};
    if (team)
        return descend_together(team, shared);
    descend(&shared, 0, 0);
    return GW_OK;
}
