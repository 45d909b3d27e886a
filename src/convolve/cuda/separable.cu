/* A separable 2D filter in one pass over memory. A block loads a tile of 32 rows (16 in float64)
 * with its halo. Each thread first filters one column, and then 32 cells of one row, sliding a
 * window of registers along by one read of shared memory for every 32 multiply-adds. Interleaved
 * colours stay so, as a row whose taps lie a pixel apart, and a transposed input is filtered as it
 * lies and turned on the way out. Memory bounds it up to about 13 taps, and arithmetic beyond. */
#include "convolve/cuda/stage.cuh"

template <typename Real>
constexpr int ROWS = GW_SEPARABLE_ROW_BYTES / sizeof(Real);

/* What a launch adds to its stage. Sizes along x count cells, not pixels. */
struct sweep {
    gw_sweep_shape shape;
    int taps[2], first_tap[2]; /* down, then along */
    int lead;                  /* cells before the halo, which start the tile at a whole vector */
};

/* `taps` has room for one more than `count`. */
template <typename Real, int N>
GW_DEVICE void slide(const Real *cells, int step, const Real *taps, int count, Real (&sums)[N]) {
    Real window[N], tap = taps[0];
#pragma unroll
    for (int i = 0; i < N; i++)
        sums[i] = -(Real)0;
#pragma unroll
    for (int i = 0; i < N - 1; i++, cells += step)
        window[i] = *cells;
#pragma unroll 1
    for (;; taps += N, count -= N) {
#pragma unroll
        for (int k = 0; k < N; k++, cells += step) {
            const Real next = taps[k + 1];
            window[(k + N - 1) % N] = *cells;
#pragma unroll
            for (int i = 0; i < N; i++)
                sums[i] += tap * window[(k + i) % N];
            if (k + 1 == count)
                return;
            tap = next;
        }
    }
}

/* Filters the loaded tile in place. Its results then have an odd pitch, which keeps the threads of
 * successive rows in different banks. Returns whether this thread's are all finite. */
template <typename Real>
GW_DEVICE bool filter(const sweep &plan, const gw_operands &operands, const gw_tile<Real> &tile,
                      float halfway_nudge, const gw_headroom<Real> &headroom) {
    constexpr int N = ROWS<Real>;
    const int colours = max(operands.padding.colours, 1), pitch = tile.pitch + 1;
    const int64_t left = operands.arrays.output.size[GW_X] - tile.corner.x;
    const int width = (int)gw_min(left, plan.shape.width);
    const unsigned thread = gw_fresh(threadIdx.x);
    const int run = thread / N, group = gw_small_quotient(run, colours);
    const int column = group * N * colours + (run - group * colours);
    const int halo = (plan.taps[1] - 1) * colours;
    bool finite = true;
#pragma unroll 1
    for (int along = 0; along < 2; along++) {
        const int own = along ? thread % N * pitch + column : thread;
        const int needed = gw_small_quotient(width + N * colours - 1, N * colours) * N * colours;
        const bool works = along ? column < width : own < needed + halo;
        Real sums[N] = {};
        if (works)
            slide(tile.cells + own + (along ? 0 : plan.lead), along ? colours : tile.pitch,
                  gw_shared<Real>() + plan.first_tap[along], plan.taps[along], sums);
        if (works && along) {
            finite = !operands.weighting.interpolate || gw_all_finite(sums);
            headroom.restore(sums);
        } else if (halfway_nudge > 0) {
#pragma unroll
            for (Real &sum : sums)
                sum = trunc(sum + copysign((Real)halfway_nudge, sum));
        }
        __syncthreads();
        Real *to = tile.cells + own;
#pragma unroll
        for (int i = 0; i < N && works; i++, to += along ? colours : pitch)
            *to = sums[i];
        __syncthreads();
    }
    return finite;
}

template <typename Real>
static __global__ void GW_BOUNDS(GW_SEPARABLE_MOST_THREADS, 2)
    separable_kernel(GW_PARAMETER gw_stage stage, GW_PARAMETER sweep plan,
                     GW_PARAMETER gw_operands operands, gw_headroom<Real> headroom,
                     gw_round first_round, int64_t tiles) {
    const int colours = max(operands.padding.colours, 1);
    const auto tile_at = [&](const gw_corner &corner) -> gw_tile<Real> {
        return {gw_shared<Real>() + stage.slice_taps,
                corner,
                ROWS<Real> + plan.taps[0] - 1,
                plan.lead + plan.shape.width + (plan.taps[1] - 1) * colours,
                plan.shape.pitch,
                0,
                0};
    };
    gw_stage_run(
        stage, operands, first_round, tiles,
        [&](const gw_corner &corner, gw_round round) {
            const gw_tile<Real> tile = tile_at(corner);
            gw_stage_load_taps<Real>(stage, 0);
            gw_stage_load<false>(stage, operands, round, tile);
            return filter(plan, operands, tile, stage.halfway_nudge, headroom);
        },
        [&](const gw_corner &corner, gw_round round) {
            gw_tile<Real> results = tile_at(corner);
            results.rows = ROWS<Real>;
            results.columns = plan.shape.width;
            results.pitch++;
            gw_stage_store(stage, operands, round, results);
        });
}

/* Only if every array of the round has the same interleaved colours. */
static void join_colours(gw_operands *operands) {
    gw_operands joined = *operands;
    const int colours = gw_stack_colours(&operands->arrays.input);
    if (operands->weighting.masked || operands->arrays.observed.data ||
        !gw_stack_join_colours(&joined.arrays.input, colours) ||
        !gw_stack_join_colours(&joined.arrays.output, colours) ||
        !gw_stack_join_colours(&joined.sums, colours))
        return;
    joined.padding.colours = colours;
    joined.padding.origin[GW_X] *= colours;
    joined.padding.reach[GW_X] *= colours;
    *operands = joined;
}

/* Lets the tile's rows run along the input's, where such a tile fits and the order is free. */
static sweep follow_input(const gw_job *job, gw_dtype real, const gw_stage &stage,
                          gw_operands *operands) {
    const int height = stage.slice_height, width = stage.slice_width;
    gw_operands other = *operands;
    sweep plan = {{}, {height, width}, {width, 0}, 0};
    if (gw_stack_fast_axis(&other.arrays.input) == GW_Y && stage.halfway_nudge == 0) {
        gw_operands_swap_axes(&other, GW_Y, GW_X);
        plan = {{}, {width, height}, {0, width}, 0};
    } else {
        join_colours(&other);
    }
    plan.shape = gw_sweep_shape_for(job, real, plan.taps[0], plan.taps[1],
                                    other.arrays.output.size[GW_X], other.padding.colours);
    if (plan.shape.threads) {
        *operands = other;
        return plan;
    }
    return {gw_sweep_shape_for(job, real, height, width, operands->arrays.output.size[GW_X], 1),
            {height, width},
            {width, 0},
            0};
}

template <typename Real>
static gw_status launch(const gw_job *job, gw_stage stage, gw_operands operands, gw_round round) {
    sweep plan = follow_input(job, GW_DTYPE_OF<Real>, stage, &operands);
    const gw_stack *input = &operands.arrays.input, *output = &operands.arrays.output;
    const int64_t step[3] = {1, ROWS<Real>, plan.shape.width};
    plan.lead = gw_padding_align(&operands.padding, GW_LANES<Real>);
    stage.tiling = gw_tiling_make(output->size, step);
    stage.reading = gw_layout_of(input, GW_LANES<Real>);
    stage.writing = gw_layout_of(output, GW_LANES<Real>);
    const int64_t tiles = output->layers * gw_tiling_count(&stage.tiling);
    return gw_launch(job, GW_SEPARABLE_KERNEL, separable_kernel<Real>,
                     gw_grid_for(job, tiles, round == GW_ROUND_WEIGHTS && operands.flag),
                     plan.shape.threads, plan.shape.shared_bytes, stage, plan, operands,
                     gw_stage_headroom<Real>(&stage), round, tiles);
}

gw_status gw_separable_launch(const gw_job *job, gw_dtype real, const gw_stage *stage,
                              const gw_operands *operands, gw_round round) {
    return real == GW_FLOAT32 ? launch<float>(job, *stage, *operands, round)
                              : launch<double>(job, *stage, *operands, round);
}
