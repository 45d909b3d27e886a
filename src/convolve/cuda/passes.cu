/* One pass over complex blocks that are too large for shared memory. A thread block holds a few
 * whole lines there and transforms them in place, a radix at a time. A 2D correlation is three
 * passes: along x with the boundary rule on loading; along y, forward, product and inverse in one;
 * back along x with the crop on storing. Radices are chosen at run time, so one kernel serves any
 * length and blocks fit the array closely. Memory bounds it. */
#include "convolve/cuda/fft.h"
#include "convolve/cuda/rounds.cuh"
#include "fft/cuda/butterfly.cuh"

enum {
    LAST_SHIFT = 4, /* of GW_LAST_RADIX */
    CACHE_LINE = 128,
    MULTIPLY_THREADS = 256
};

/* Where a point lies in shared memory. With under 16 columns, a row of them is skipped after every
 * 16 rows, which keeps the last radix free of bank conflicts. */
GW_DEVICE int slot_of(const gw_pass &pass, int point) {
    const int shift = pass.column_shift;
    return shift < LAST_SHIFT ? point + (point >> (shift + LAST_SHIFT) << shift) : point;
}

/* Root k of a butterfly is root k % 4 times root k - k % 4, which spares most of the loads. */
template <bool INVERSE, int RADIX, typename Point>
GW_DEVICE void turn(Point (&v)[RADIX], const Point (&roots)[RADIX]) {
#pragma unroll
    for (int k = 1; k < RADIX; k++)
        v[k] = gw_times<INVERSE>(
            v[k], k < 4 || k % 4 == 0 ? roots[k] : gw_times(roots[k % 4], roots[k - k % 4]));
}

template <bool INVERSE, int RADIX, typename Point>
GW_DEVICE void run_radix(const gw_pass &pass, const gw_pass::gw_radix &stage, const Point *table,
                         Point *points) {
    const int span = (int)stage.span.value, step = slot_of(pass, span);
    const int offsets = span >> pass.column_shift;
#pragma unroll 1
    for (int i = threadIdx.x; i * RADIX < pass.points; i += pass.threads) {
        const int group = gw_quotient(i, stage.span), offset = i - group * span;
        Point *own = points + slot_of(pass, group * span * RADIX + offset);
        Point v[RADIX], roots[RADIX];
#pragma unroll
        for (int k = 1; k < RADIX; k++)
            if (k < 4 || k % 4 == 0)
                roots[k] = table[(k - 1) * offsets + (offset >> pass.column_shift)];
        gw_read_spaced(v, own, step);
        if (INVERSE)
            turn<true>(v, roots);
        gw_dft<INVERSE>(v);
        if (!INVERSE)
            turn<false>(v, roots);
        gw_write_spaced(own, step, v);
    }
}

template <bool INVERSE, typename Point>
GW_DEVICE void run_radices(const gw_pass &pass, const Point *roots, Point *points) {
#pragma unroll 1
    for (int i = 0; i < pass.radices; i++) {
        const gw_pass::gw_radix &stage = pass.stage[INVERSE ? pass.radices - 1 - i : i];
        const Point *table = roots + stage.roots;
        switch (stage.radix) {
        case 2: run_radix<INVERSE, 2>(pass, stage, table, points); break;
        case 3: run_radix<INVERSE, 3>(pass, stage, table, points); break;
        case 4: run_radix<INVERSE, 4>(pass, stage, table, points); break;
        case 5: run_radix<INVERSE, 5>(pass, stage, table, points); break;
        case 6: run_radix<INVERSE, 6>(pass, stage, table, points); break;
        case 8: run_radix<INVERSE, 8>(pass, stage, table, points); break;
        case 10: run_radix<INVERSE, 10>(pass, stage, table, points); break;
        case 12: run_radix<INVERSE, 12>(pass, stage, table, points); break;
        default: run_radix<INVERSE, 16>(pass, stage, table, points);
        }
        __syncthreads();
    }
}

/* The last radix forward, the product and the first radix back, as far as the pass has them. The
 * spectrum lies in the order in which it is read here. */
template <typename Real>
GW_DEVICE void run_middle(const gw_pass &pass, const gw_batch &batch, Real scale,
                          gw_complex<Real> *spectrum, gw_complex<Real> *points) {
    const int columns = 1 << pass.column_shift, butterflies = pass.points / GW_LAST_RADIX;
#pragma unroll 1
    for (int i = threadIdx.x; i < butterflies; i += pass.threads) {
        gw_complex<Real> *own =
            points + slot_of(pass, (i & -columns) * GW_LAST_RADIX + (i & (columns - 1)));
        gw_complex<Real> v[GW_LAST_RADIX];
        gw_read_spaced(v, own, columns);
        if (pass.forward)
            gw_dft<false>(v);
        if (pass.multiplies && batch.keeps) {
#pragma unroll
            for (int k = 0; k < GW_LAST_RADIX; k++)
                spectrum[k * butterflies + i] = {scale * v[k].re, scale * v[k].im};
        } else if (pass.multiplies) {
#pragma unroll
            for (int k = 0; k < GW_LAST_RADIX; k++)
                v[k] = gw_times<true>(v[k], spectrum[k * butterflies + i]);
        }
        if (pass.inverse)
            gw_dft<true>(v);
        gw_write_spaced(own, columns, v);
    }
    __syncthreads();
}

/* Copies the first `count` points from or to the workspace. */
template <bool STORES, typename Point>
GW_DEVICE void move_points(const gw_pass &pass, Point *workspace, int64_t stride, int count,
                           Point *points) {
    const int shift = pass.column_shift, step = slot_of(pass, pass.threads);
    Point *far = workspace + (threadIdx.x >> shift) * stride + (threadIdx.x & ((1 << shift) - 1));
    Point *near = points + slot_of(pass, threadIdx.x);
    stride *= pass.threads >> shift;
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += pass.threads, far += stride, near += step) {
        if (STORES)
            *far = *near;
        else
            gw_async_copy(near, far);
    }
}

/* A thread's cells in one of the rows that a pass along x holds. The lines of the first tile are
 * numbered before those of the second, and a warp or more shares each. */
template <typename Real>
struct row_share {
    gw_walk walk;
    Real *values;
    int step;
};

GW_DEVICE int lane_shift(const gw_pass &pass) {
    return 31 - __clz(max(pass.threads / pass.lines, GW_WARP));
}

/* `part` is the thread block's corner within the block, of which `extent` counts. */
template <typename Real>
GW_DEVICE row_share<Real> share_of(const gw_pass &pass, const gw_blocks &blocks,
                                   const gw_corner &block, const gw_corner &part,
                                   const int64_t extent[3], int line, int tile,
                                   gw_complex<Real> *points) {
    const int shift = lane_shift(pass), lane = threadIdx.x & ((1 << shift) - 1);
    const int64_t y = part.y + line, x = part.x + lane;
    const int count = gw_steps_before(gw_min(extent[GW_X] - x, pass.length - lane), 1 << shift,
                                      (pass.length >> shift) + 1);
    return {{block.layer, block.z + tile * blocks.apart[GW_Z] + part.z,
             block.y + tile * blocks.apart[GW_Y] + y, block.x + tile * blocks.apart[GW_X] + x, GW_X,
             1 << shift, y < extent[GW_Y] ? count : 0},
            (Real *)(points + slot_of(pass, line * pass.length + lane)) + tile,
            2 * slot_of(pass, 1 << shift)};
}

/* Whether any of the thread's loaded points is not finite: the quick look that clean data gets. */
template <typename Real>
GW_DEVICE bool has_strays(const row_share<Real> &share) {
    Real probe = 0;
#pragma unroll 4
    for (int i = 0; i < share.walk.count; i++) {
        const gw_complex<Real> value = *(gw_complex<Real> *)(share.values + i * share.step);
        probe += 0 * value.re + 0 * value.im;
    }
    return probe != 0;
}

template <typename Real>
GW_DEVICE void gather(const gw_pass &pass, const gw_blocks &blocks, const gw_operands &operands,
                      gw_round round, const gw_corner &block, const gw_corner &part,
                      gw_complex<Real> *points) {
    const int first = threadIdx.x >> lane_shift(pass), turns = pass.threads >> lane_shift(pass);
#pragma unroll 1
    for (int i = 0; first + i / 2 * turns < pass.lines; i++) {
        const row_share<Real> share =
            share_of(pass, blocks, block, part, blocks.size, first + i / 2 * turns, i % 2, points);
        gw_walk_load(operands.arrays.input, operands.padding, share.walk, share.values, share.step);
    }
    gw_async_wait_all();
    const bool always = round == GW_ROUND_WEIGHTS || operands.weighting.masked;
#pragma unroll 1
    for (int line = first; line < pass.lines && round != GW_ROUND_PLAIN; line += turns) {
        if (!always &&
            !has_strays(share_of(pass, blocks, block, part, blocks.size, line, 0, points)))
            continue;
#pragma unroll 1
        for (int tile = 0; tile < 2; tile++) {
            const row_share<Real> share =
                share_of(pass, blocks, block, part, blocks.size, line, tile, points);
            if (gw_round_prepare(operands, share.walk, round, true, share.values, share.step))
                gw_flag_raise(operands);
        }
    }
}

template <typename Real>
GW_DEVICE void scatter(const gw_pass &pass, const gw_blocks &blocks, const gw_operands &operands,
                       gw_round round, const gw_corner &block, const gw_corner &part,
                       gw_complex<Real> *points) {
    const int first = threadIdx.x >> lane_shift(pass), turns = pass.threads >> lane_shift(pass);
#pragma unroll 1
    for (int i = 0; first + i / 2 * turns < pass.lines; i++) {
        const row_share<Real> share =
            share_of(pass, blocks, block, part, blocks.valid, first + i / 2 * turns, i % 2, points);
        gw_round_store(operands, share.walk, round, (Real)0, share.values, share.step);
    }
}

/* The numbers of a thread block's part of a block, and of that block in the batch. */
struct numbering {
    gw_divisor parts, blocks;
    bool blocks_fastest, backwards;
};

template <typename Real>
static __global__ void GW_BOUNDS(GW_PASS_MAX_THREADS, sizeof(Real) == 4 ? 2 : 1)
    pass_kernel(GW_PARAMETER gw_pass pass, GW_PARAMETER gw_blocks blocks,
                GW_PARAMETER gw_operands operands, GW_PARAMETER gw_batch batch,
                GW_PARAMETER numbering order, Real scale) {
    typedef gw_complex<Real> Point;
    Point *points = gw_shared<Point>();
    const int64_t *size = blocks.size, items = order.parts.value * order.blocks.value;
    const int64_t stride =
        pass.axis == GW_X ? 1 : size[GW_X] * (pass.axis == GW_Y ? 1 : size[GW_Y]);
    if (batch.round == GW_ROUND_WEIGHTS && !operands.weighting.masked && !gw_flag_is_up(operands))
        return;
    for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
        int64_t slow = order.backwards ? items - 1 - item : item;
        const int64_t fast = gw_take_digit(slow, order.blocks_fastest ? order.blocks : order.parts);
        const int64_t number = order.blocks_fastest ? fast : slow;
        const int64_t part_number = order.blocks_fastest ? slow : fast;
        const gw_corner part = gw_tiling_corner(pass.tiling, part_number);
        Point *workspace = (Point *)batch.workspace + part.x +
                           ((number * size[GW_Z] + part.z) * size[GW_Y] + part.y) * size[GW_X];
        Point *spectrum = (Point *)batch.spectrum + part_number * pass.points;

        if (pass.gathers)
            gather(pass, blocks, operands, batch.round,
                   gw_tiling_corner(blocks.tiling, batch.first + number), part, points);
        else
            move_points<false>(pass, workspace, stride, pass.points, points);
        constexpr int LINE = CACHE_LINE / sizeof(Point);
#pragma unroll 1
        for (int i = threadIdx.x * LINE; i < pass.points && pass.multiplies;
             i += pass.threads * LINE)
            gw_prefetch(spectrum + i);
        gw_async_wait_all();
        __syncthreads();

        if (pass.forward)
            run_radices<false>(pass, (const Point *)batch.roots, points);
        if (pass.forward || pass.inverse)
            run_middle(pass, batch, scale, spectrum, points);
        if (pass.inverse)
            run_radices<true>(pass, (const Point *)batch.roots, points);

        if (pass.scatters)
            scatter(pass, blocks, operands, batch.round,
                    gw_tiling_corner(blocks.tiling, batch.first + number), part, points);
        else
            move_points<true>(pass, workspace, stride,
                              pass.inverse ? (int)blocks.valid[pass.axis] << pass.column_shift
                                           : pass.points,
                              points);
        if (item + gridDim.x < items)
            __syncthreads();
    }
}

gw_status gw_pass_launch(const gw_job *job, gw_dtype real, const gw_pass *pass,
                         const gw_blocks *blocks, const gw_operands *operands,
                         const gw_batch *batch) {
    /* Passes along y start where the last one ended, which is still in the cache. */
    const numbering order = {gw_divisor_make(gw_tiling_count(&pass->tiling)),
                             gw_divisor_make(batch->count),
                             pass->multiplies && batch->count <= GW_FEW_BLOCKS, pass->axis == GW_Y};
    const bool mostly_idle = batch->round == GW_ROUND_WEIGHTS && !operands->weighting.masked;
    const unsigned grid = gw_grid_for(job, order.parts.value * batch->count, mostly_idle);
    if (real == GW_FLOAT32)
        return gw_launch(job, "FFT pass", pass_kernel<float>, grid, pass->threads,
                         pass->shared_bytes, *pass, *blocks, *operands, *batch, order,
                         (float)blocks->scale);
    return gw_launch(job, "FFT pass", pass_kernel<double>, grid, pass->threads, pass->shared_bytes,
                     *pass, *blocks, *operands, *batch, order, blocks->scale);
}

template <typename Real>
static __global__ void __launch_bounds__(MULTIPLY_THREADS)
    multiply_kernel(GW_PARAMETER gw_batch batch, int64_t points, double scale) {
    const int64_t i = (int64_t)blockIdx.x * MULTIPLY_THREADS + threadIdx.x;
    if (i >= points)
        return;
    const gw_complex<Real> factor = ((const gw_complex<Real> *)batch.spectrum)[i];
    for (int64_t block = blockIdx.y; block < batch.count; block += gridDim.y) {
        gw_complex<Real> *at = (gw_complex<Real> *)batch.workspace + block * points + i;
        *at = gw_times<true>(*at, {(Real)scale * factor.re, (Real)scale * factor.im});
    }
}

gw_status gw_multiply_launch(const gw_job *job, gw_dtype real, const gw_blocks *blocks,
                             const gw_batch *batch) {
    const int64_t points = (int64_t)gw_cell_count(1, blocks->size);
    const dim3 grid((unsigned)gw_divide_up(points, MULTIPLY_THREADS),
                    (unsigned)gw_min(batch->count, GW_MAX_GRID_YZ));
    return gw_launch(job, "spectrum product",
                     real == GW_FLOAT32 ? multiply_kernel<float> : multiply_kernel<double>, grid,
                     MULTIPLY_THREADS, 0, *batch, points, blocks->scale);
}
