/* One pass over complex blocks that are too large for shared memory. A thread block holds a few
 * whole lines there, as pass.cuh has it. A 2D correlation is three passes: along x with the
 * boundary rule on loading; along y, forward, product and inverse in one; back along x with the
 * crop on storing. Memory bounds it.
 *
 * The first pass also notes the contrast of the whole input. One cooperative launch follows the
 * passes and, if that was too high, does them all again in float64. */
#include "convolve/cuda/pass.cuh"
#include "convolve/cuda/pass_outliers.cuh"

#include <cooperative_groups.h>

enum {
    THREADS = 256
};

/* A thread's cells in one of the rows that a pass along x holds. The lines of the first tile are
 * numbered before those of the second, and a warp or more shares each. */
template <typename Real>
struct row_share {
    gw_walk walk;
    Real *values;
    int step;
};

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

/* A pass, and the order of its work. */
struct stage {
    gw_pass pass;
    gw_divisor parts, blocks; /* a thread block takes one part of one block at a time */
    bool blocks_fastest, backwards;
};

/* What changes within a launch. */
struct position {
    gw_round round;
    int64_t first, count; /* blocks */
    unsigned cap;
    bool records; /* the findings are added to */
};

template <typename Real>
GW_DEVICE void gather(const gw_pass &pass, const gw_blocks &blocks, const gw_operands &operands,
                      const gw_contrast &contrast, const position &now, const gw_corner &block,
                      const gw_corner &part, gw_complex<Real> *points) {
    const int first = threadIdx.x >> lane_shift(pass), turns = pass.threads >> lane_shift(pass);
    const auto visit_shares = [&](auto visit) {
#pragma unroll 1
        for (int i = 0; first + i / 2 * turns < pass.lines; i++)
            visit(share_of(pass, blocks, block, part, blocks.size, first + i / 2 * turns, i % 2,
                           points));
    };
    visit_shares([&](const row_share<Real> &share) {
        gw_walk_load(operands.arrays.input, operands.padding, share.walk, share.values, share.step);
    });
    gw_range *found = &contrast.findings->range, range;
    const gw_range known = {__ldcg(&found->most), __ldcg(&found->negated_least)};
    const int length = contrast.long_segments ? GW_LAST_RADIX : 4;
    const int64_t start = block.x + part.x + operands.padding.origin[GW_X];
    const int64_t starts[2] = {start, start + blocks.apart[GW_X]};
    const int64_t width = gw_max(operands.arrays.input.size[GW_X], 2 * length);
    gw_async_wait_all();
    for (bool prepares = now.round == GW_ROUND_WEIGHTS || operands.weighting.masked;;
         prepares = true) {
        if (prepares)
            visit_shares([&](const row_share<Real> &share) {
                if (gw_round_prepare(operands, share.walk, now.round, true, share.values,
                                     share.step))
                    gw_flag_raise(operands);
            });
        if (now.round == GW_ROUND_WEIGHTS)
            return;
        __syncthreads();
        range = screen(pass, length, starts, width, points);
        if (!__syncthreads_or(!isfinite(gw_magnitude<Real>(range.most))) || prepares ||
            now.round == GW_ROUND_PLAIN)
            break;
    }
    if (now.records)
        record_range<Real>(found, known, range);
    if (sizeof(Real) == sizeof(double) && now.cap != NO_CAP) {
        Real *values = (Real *)points;
#pragma unroll 1
        for (int i = threadIdx.x; i < 2 * slot_of(pass, pass.points); i += pass.threads)
            values[i] = gw_key(fabs(values[i])) < now.cap ? values[i] : 0;
    }
}

template <typename Real>
GW_DEVICE void scatter(const gw_pass &pass, const gw_blocks &blocks, const gw_operands &operands,
                       const gw_contrast &contrast, const position &now, const gw_corner &block,
                       const gw_corner &part, gw_complex<Real> *points) {
    const int first = threadIdx.x >> lane_shift(pass), turns = pass.threads >> lane_shift(pass);
    const bool weighs = now.records && now.round == GW_ROUND_WEIGHTS;
    unsigned *found = &contrast.findings->weights.negated_least;
    const unsigned known = weighs ? __ldcg(found) : 0;
    Real roundoff = 0, thinnest = INFINITY;
    if (operands.arrays.observed.data || operands.flushes)
        roundoff =
            (Real)(gw_fft_roundoff(GW_DTYPE_OF<Real>) * contrast.norm *
                   gw_magnitude<double>(min(__ldcg(&contrast.findings->range.most), now.cap)));
#pragma unroll 1
    for (int i = 0; first + i / 2 * turns < pass.lines; i++) {
        const row_share<Real> share =
            share_of(pass, blocks, block, part, blocks.valid, first + i / 2 * turns, i % 2, points);
        if (weighs)
            thinnest =
                fmin(thinnest, gw_thinnest_weight(operands, share.walk, share.values, share.step));
        gw_round_store(operands, share.walk, now.round, roundoff, share.values, share.step);
    }
    if (weighs)
        record(found, known, -gw_key((double)thinnest));
}

/* Multiplies a butterfly's points by the spectrum's conjugate, unless they are kept as it. */
template <typename Real>
GW_DEVICE void multiply(const gw_pass &pass, bool keeps, Real scale, gw_complex<Real> *spectrum,
                        gw_complex<Real> (&v)[GW_LAST_RADIX]) {
    const int butterflies = pass.points / GW_LAST_RADIX;
    if (keeps) {
#pragma unroll
        for (int k = 0; k < GW_LAST_RADIX; k++)
            spectrum[k * butterflies] = {scale * v[k].re, scale * v[k].im};
    } else {
#pragma unroll
        for (int k = 0; k < GW_LAST_RADIX; k++)
            v[k] = gw_times<true>(v[k], spectrum[k * butterflies]);
    }
}

/* Passes along y and z neither gather nor scatter. A kernel for such COLUMNS alone spills no
 * registers. */
template <typename Real, bool COLUMNS = false>
GW_DEVICE void run_pass(const stage &order, const gw_blocks &blocks, const gw_operands &operands,
                        const gw_batch &batch, const gw_contrast &contrast, const position &now) {
    typedef gw_complex<Real> Point;
    Point *points = gw_shared<Point>();
    const gw_pass &pass = order.pass;
    const int64_t *size = blocks.size, items = order.parts.value * order.blocks.value;
    const int64_t stride =
        pass.axis == GW_X ? 1 : size[GW_X] * (pass.axis == GW_Y ? 1 : size[GW_Y]);
    const int rows = pass.points >> pass.column_shift;
    for (int64_t item = blockIdx.x; item < items; item += gridDim.x) {
        int64_t slow = order.backwards ? items - 1 - item : item;
        const int64_t fast = gw_take_digit(slow, order.blocks_fastest ? order.blocks : order.parts);
        const int64_t number = order.blocks_fastest ? fast : slow;
        const int64_t part_number = order.blocks_fastest ? slow : fast;
        if (number >= now.count)
            continue;
        const gw_corner part = gw_tiling_corner(pass.tiling, part_number);
        Point *workspace = (Point *)batch.workspace + part.x +
                           ((number * size[GW_Z] + part.z) * size[GW_Y] + part.y) * size[GW_X];
        Point *spectrum = (Point *)batch.spectrum + part_number * pass.points;

        if (!COLUMNS && pass.gathers)
            gather(pass, blocks, operands, contrast, now,
                   gw_blocks_corner(blocks, now.first + number), part, points);
        else
            move_points<false>(pass, workspace, stride, rows, points);
        prefetch_items(pass, spectrum, pass.multiplies ? pass.points : 0);
        gw_async_wait_all();
        __syncthreads();

        if (pass.forward)
            run_radices<false>(pass, (const Point *)batch.roots, points);
        if (pass.forward || pass.inverse)
            run_middle(pass, pass.forward, pass.inverse, points, [&](auto &v, int i) {
                if (pass.multiplies)
                    multiply(pass, batch.keeps, (Real)blocks.scale, spectrum + i, v);
            });
        if (pass.inverse)
            run_radices<true>(pass, (const Point *)batch.roots, points);

        if (!COLUMNS && pass.scatters)
            scatter(pass, blocks, operands, contrast, now,
                    gw_blocks_corner(blocks, now.first + number), part, points);
        else
            move_points<true>(pass, workspace, stride,
                              pass.inverse ? (int)blocks.valid[pass.axis] : rows, points);
        if (item + gridDim.x < items)
            __syncthreads();
    }
}

GW_DEVICE bool needs_weights(const gw_operands &operands) {
    return operands.weighting.masked || (operands.weighting.interpolate && gw_flag_is_up(operands));
}

template <bool COLUMNS>
static __global__ void GW_BOUNDS(GW_PASS_MAX_THREADS, 2)
    float32_kernel(GW_PARAMETER stage order, GW_PARAMETER gw_blocks blocks,
                   GW_PARAMETER gw_operands operands, GW_PARAMETER gw_batch batch,
                   GW_PARAMETER gw_contrast contrast) {
    if (batch.round != GW_ROUND_WEIGHTS || needs_weights(operands))
        run_pass<float, COLUMNS>(order, blocks, operands, batch, contrast,
                                 {batch.round, batch.first, batch.count, NO_CAP, !batch.keeps});
}

/* One pass of a batch, or the redo of a run: every pass of every batch and round. */
struct schedule {
    bool redo;
    gw_dtype first_real; /* of the passes that came before a redo */
    int stages;
    stage order[GW_MAX_PASSES];
    gw_headroom<double> headroom;
};

/* Whether a redo is needed. If the findings hint at outliers, it looks for them and sets `cap`. */
GW_DEVICE bool needs_redo(const schedule &plan, const gw_operands &operands,
                          const gw_contrast &contrast, unsigned &cap) {
    const gw_findings &findings = *contrast.findings;
    const double level = gw_magnitude<double>(findings.range.most);
    const double sky = gw_range_least<double>(findings.range);
    if (!contrast.surveyed &&
        (!(level < contrast.ceiling) ||
         (contrast.seeks_gap && level > fmin(GW_OUTLIER_GAP * sky, GW_OUTLIER_OVER_ZERO)))) {
        survey(operands, contrast);
        cooperative_groups::this_grid().sync();
        cap = find_cap(contrast);
    }
    const double share = fmin(
        gw_range_least<double>(findings.weights) / gw_weighting_total(&operands.weighting), 1.0);
    return cap != NO_CAP || (plan.first_real == GW_FLOAT32 &&
                             gw_passes_need_float64(level, sky, share, contrast.norm));
}

/* The last thread block to finish leaves the findings clear for the next run. */
GW_DEVICE void clear_findings(gw_findings *findings) {
    __syncthreads();
    if (threadIdx.x == 0 && atomicAdd(&findings->finished, 1) == gridDim.x - 1)
        *findings = {};
}

static __global__ void GW_BOUNDS(GW_PASS_MAX_THREADS, 1)
    float64_kernel(GW_PARAMETER schedule plan, GW_PARAMETER gw_blocks blocks,
                   GW_PARAMETER gw_operands operands, GW_PARAMETER gw_batch batch,
                   GW_PARAMETER gw_contrast contrast) {
    position now = {batch.round, batch.first, batch.count, NO_CAP, !plan.redo && !batch.keeps};
    if (contrast.surveyed)
        now.cap = find_cap(contrast);
    bool due = plan.redo ? needs_redo(plan, operands, contrast, now.cap)
                         : batch.round != GW_ROUND_WEIGHTS || needs_weights(operands);
    for (; due && plan.stages; now.round = GW_ROUND_WEIGHTS) {
        const int64_t end = batch.first + batch.count, most = plan.order[0].blocks.value;
        for (now.first = batch.first; now.first < end; now.first += most) {
            now.count = end - now.first;
            for (int i = 0; i < plan.stages; i++) {
                run_pass<double>(plan.order[i], blocks, operands, batch, contrast, now);
                if (plan.redo)
                    cooperative_groups::this_grid().sync();
            }
        }
        due = plan.redo && now.round == GW_ROUND_VALUES && needs_weights(operands);
    }
    if (plan.redo && now.cap != NO_CAP)
        sum_near_outliers(operands, contrast, plan.headroom, now.cap);
    if (plan.redo)
        clear_findings(contrast.findings);
}

/* Passes along y start where the last one ended, which is still in the cache. */
static stage stage_of(const gw_pass &pass, int64_t blocks) {
    return {pass, gw_divisor_make(gw_tiling_count(&pass.tiling)), gw_divisor_make(blocks),
            pass.multiplies && blocks <= GW_FEW_BLOCKS, pass.axis == GW_Y};
}

gw_status gw_pass_launch(const gw_job *job, gw_dtype real, const gw_pass *pass,
                         const gw_blocks *blocks, const gw_operands *operands,
                         const gw_batch *batch, const gw_contrast *contrast) {
    const schedule plan = {false, real, 1, {stage_of(*pass, batch->count)}, {}};
    const bool mostly_idle = batch->round == GW_ROUND_WEIGHTS && !operands->weighting.masked;
    const unsigned grid = gw_grid_for(job, plan.order->parts.value * batch->count, mostly_idle);
    if (real == GW_FLOAT32)
        return gw_launch(job, GW_PASS_NAME,
                         pass->axis == GW_X ? float32_kernel<false> : float32_kernel<true>, grid,
                         pass->threads, pass->shared_bytes, plan.order[0], *blocks, *operands,
                         *batch, *contrast);
    return gw_launch(job, GW_PASS_NAME, float64_kernel, grid, pass->threads, pass->shared_bytes,
                     plan, *blocks, *operands, *batch, *contrast);
}

gw_status gw_redo_launch(const gw_job *job, const gw_fft_plan *fft, const gw_blocks *blocks,
                         const gw_operands *operands, const gw_batch *batch) {
    const gw_fft_scheme &redo = fft->redo;
    schedule plan = {
        true, fft->usual.real, redo.passes, {}, gw_contrast_headroom<double>(fft->contrast)};
    size_t shared_bytes = 0;
    int threads = redo.passes ? 0 : THREADS;
    for (int i = 0; i < redo.passes; i++) {
        shared_bytes = (size_t)gw_max(shared_bytes, redo.pass[i].shared_bytes);
        threads = (int)gw_clamp(redo.pass[i].threads, threads, THREADS);
    }
    for (int i = 0; i < redo.passes; i++) {
        plan.order[i] = stage_of(redo.pass[i], gw_min(redo.batch, batch->count));
        plan.order[i].pass.threads = threads;
    }
    return gw_launch_cooperative(job, "FFT redo", float64_kernel, INT32_MAX, threads, shared_bytes,
                                 plan, *blocks, *operands, *batch, fft->contrast);
}

static __global__ void __launch_bounds__(THREADS)
    survey_kernel(GW_PARAMETER gw_operands operands, GW_PARAMETER gw_contrast contrast) {
    survey(operands, contrast);
}

gw_status gw_survey_launch(const gw_job *job, const gw_operands *operands,
                           const gw_contrast *contrast) {
    return gw_launch(job, "FFT survey", survey_kernel, gw_grid_for(job, INT32_MAX, true), THREADS,
                     0, *operands, *contrast);
}

static __global__ void __launch_bounds__(THREADS)
    multiply_kernel(GW_PARAMETER gw_batch batch, int64_t points, double scale) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i >= points)
        return;
    const gw_complex<double> factor = ((const gw_complex<double> *)batch.spectrum)[i];
    for (int64_t block = blockIdx.y; block < batch.count; block += gridDim.y) {
        gw_complex<double> *at = (gw_complex<double> *)batch.workspace + block * points + i;
        *at = gw_times<true>(*at, {scale * factor.re, scale * factor.im});
    }
}

gw_status gw_multiply_launch(const gw_job *job, const gw_blocks *blocks, const gw_batch *batch) {
    const int64_t points = (int64_t)gw_cell_count(1, blocks->size);
    const dim3 grid((unsigned)gw_divide_up(points, THREADS),
                    (unsigned)gw_min(batch->count, GW_MAX_GRID_YZ));
    return gw_launch(job, "spectrum product", multiply_kernel, grid, THREADS, 0, *batch, points,
                     blocks->scale);
}
