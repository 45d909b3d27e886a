/* A separable 2D float32 filter in one pass, with no barrier between warps. A warp walks down a
 * strip of 128 columns, whose rows pass through a ring in shared memory, loaded three ahead. A lane
 * filters four cells of a row along x, and feeds them to sums along y that stay in its registers.
 * Memory bounds it up to about 21 taps, and arithmetic beyond.
 *
 * A box costs less at any size, by partial sums that only ever hold cells of their own window (van
 * Herk, Pattern Recognition Letters 13, 1992). */
#include "convolve/cuda/feed.cuh"

enum {
    WIDTH = GW_WARP * GW_QUAD,
    RING_ROWS = 4,
    AHEAD = RING_ROWS - 1,
    RESERVED_BYTES = 1024 /* of shared memory, that each block costs beyond its own */
};

template <int MOST>
struct strip_memory {
    static constexpr int LOADS = (WIDTH + MOST - 1 + GW_WARP - 1) / GW_WARP;
    alignas(gw_quad) float ring[RING_ROWS][LOADS * GW_WARP];
    gw_quad spare[GW_WARP];
    gw_ends<MOST - 1> ends;
};

/* Takes the block's strip through filter(cells), which is given a lane's first cell of each row in
 * turn, and returns the outputs whose last row that is. */
template <bool PLAIN, int MOST, typename Filter>
GW_DEVICE void walk_strip(const gw_marching &march, int64_t first_layer, strip_memory<MOST> &own,
                          Filter filter) {
    constexpr int LOADS = strip_memory<MOST>::LOADS;
    const gw_corner corner = gw_block_corner(march.tiling, first_layer);
    const int lane = gw_fresh(threadIdx.x), lead_in = march.factors.count[GW_Y] - 1;
    gw_feed<LOADS, GW_WARP> feed;
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
        const int x = lane + i * GW_WARP;
        feed.offset[i] = gw_feed_offset(march, GW_X, corner.x, x);
#pragma unroll
        for (int row = 0; row < RING_ROWS; row++)
            own.ring[row][x] = (float)march.padding.border.fill;
    }
    feed.settle();
    own.ends.resolve(march, GW_Y);
    const char *plane = gw_cell_at(march.input, {corner.layer, corner.z, 0, 0});
    char *to = gw_cell_at(march.output, corner);
    const int top = (int)(corner.y + march.padding.origin[GW_Y]);
    const int rows =
        lead_in + min((int)march.tiling.step[GW_Y], (int)(march.output.size[GW_Y] - corner.y));
    const int width = (int)(march.output.size[GW_X] - corner.x);
    const bool native = PLAIN || gw_is_native<float>(march.input);
#pragma unroll 1
    for (int row = -AHEAD; row < rows; row++) {
        gw_async_wait(AHEAD);
        __syncwarp();
        float *landing = own.ring[(row + AHEAD) & (RING_ROWS - 1)] + lane;
        int y = GW_OUTSIDE;
        if (row + AHEAD < rows) {
            y = own.ends.at(top + row + AHEAD, (int)march.input.size[GW_Y]);
            feed.start(march, native, plane, y, (int)march.input.stride[GW_Y], landing);
        }
        gw_async_commit();
        const gw_quad sums = filter(own.ring[row & (RING_ROWS - 1)] + lane * GW_QUAD, row);
        if (!native && y >= 0)
            feed.finish(march, landing);
        if (row >= lead_in) {
            gw_march_store<GW_WARP, PLAIN>(march, lane, sums, to, width, own.spare);
            to += march.output.stride[GW_Y];
        }
    }
}

/* ---- Any taps ---- */

/* As many as the registers for the sums allow. */
template <int MOST>
constexpr int BLOCKS = MOST <= 9    ? 24
                       : MOST <= 17 ? 16
                       : MOST <= 25 ? 12
                                    : 8;

template <int COUNT>
struct at_least {
    static constexpr int TAPS = COUNT;
};

/* Calls use(at_least) with the most taps that need no test. */
template <int LEAST, int MOST, typename Use>
GW_DEVICE void with_bound(int count, Use use) {
    if (count == MOST)
        use(at_least<MOST>());
    else if (LEAST > 2 && count >= LEAST)
        use(at_least<LEAST>());
    else
        use(at_least<2>());
}

/* The longer factor has LEAST to MOST taps. The rows before the first hold the fill, and reach no
 * output that is stored. */
template <int LEAST, int MOST, bool PLAIN>
static __global__ void GW_BOUNDS(GW_WARP, BLOCKS<MOST>)
    plane_kernel(GW_PARAMETER gw_marching march, int64_t first_layer) {
    const gw_short_factors &factors = march.factors;
    const int height = factors.count[GW_Y], width = factors.count[GW_X];
    gw_chain<MOST, GW_QUAD> down;
    walk_strip<PLAIN>(
        march, first_layer, *gw_shared<strip_memory<MOST>>(), [&](const float *cells, int) {
            const gw_window<MOST> window(cells);
            gw_quad along;
            with_bound<LEAST, MOST>(width, [&](auto bound) {
                along = window.template filter<decltype(bound)::TAPS>(factors.taps[GW_X], width);
            });
            with_bound<LEAST, MOST>(height, [&](auto bound) {
                down.template push<decltype(bound)::TAPS>(along.at, factors.taps[GW_Y], height);
            });
            return gw_quad{{down.sums[0][0], down.sums[0][1], down.sums[0][2], down.sums[0][3]}};
        });
}

/* ---- Boxes ---- */

GW_DEVICE gw_quad operator+(const gw_quad &a, const gw_quad &b) {
    return {{a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]}};
}

/* Four neighbouring sums of `count` cells, 4 or more, times `tap`. They share all but their ends.
 */
GW_DEVICE gw_quad box_along(const float *cells, int count, float tap) {
    const gw_quad *quads = (const gw_quad *)cells;
    const int whole = count / GW_QUAD, rest = count % GW_QUAD;
    const gw_quad head = quads[0], tail = quads[whole], last = quads[whole + (rest > 1)];
    gw_quad parts = {{tap * head.at[3], -0.0F, -0.0F, -0.0F}};
#pragma unroll 4
    for (int i = 1; i < whole; i++) {
        const gw_quad middle = quads[i];
#pragma unroll
        for (int x = 0; x < GW_QUAD; x++)
            parts.at[x] += tap * middle.at[x];
    }
    gw_quad sums;
    sums.at[3] = (parts.at[0] + parts.at[1]) + (parts.at[2] + parts.at[3]);
#pragma unroll
    for (int x = GW_QUAD - 2; x >= 0; x--)
        sums.at[x] = sums.at[x + 1] + tap * head.at[x];
#pragma unroll
    for (int x = 0; x < GW_QUAD; x++)
#pragma unroll
        for (int i = 0; i < x + GW_QUAD - 1; i++)
            if (i - x < rest)
                sums.at[x] += tap * (i < GW_QUAD ? tail : last).at[i % GW_QUAD];
    return sums;
}

typedef strip_memory<GW_PLANE_BOX_SIDE> box_memory;

/* Rows come in groups of the box's height. A window is the end of one group, whose sums from each
 * row on are kept in shared memory, and the start of the next, summed as it comes. */
template <bool PLAIN>
static __global__ void GW_BOUNDS(GW_WARP, 16)
    box_kernel(GW_PARAMETER gw_marching march, int64_t first_layer) {
    const gw_short_factors &factors = march.factors;
    const int height = factors.count[GW_Y];
    const float tap = factors.taps[GW_Y][0] * factors.taps[GW_X][0];
    gw_quad *kept = (gw_quad *)(gw_shared<box_memory>() + 1) + threadIdx.x;
    gw_quad start = {};
    int place = 0;
    walk_strip<PLAIN>(march, first_layer, *gw_shared<box_memory>(),
                      [&](const float *cells, int row) {
                          if (row < 0)
                              return start;
                          gw_quad along = box_along(cells, factors.count[GW_X], tap);
                          start = place ? start + along : along;
                          kept[place * GW_WARP] = along;
                          if (++place < height)
                              return start + kept[place * GW_WARP];
#pragma unroll 8
                          for (int i = height - 2; i > 0; i--)
                              kept[i * GW_WARP] = along = along + kept[i * GW_WARP];
                          place = 0;
                          return start;
                      });
}

/* ---- Launching ---- */

template <typename Kernel>
static gw_status launch(const gw_job *job, const char *name, Kernel kernel, int blocks,
                        size_t bytes, gw_marching march) {
    const gw_stack *output = &march.output;
    const int64_t resident =
        gw_clamp((int64_t)(job->gpu.shared_bytes / (bytes + RESERVED_BYTES)), 1, blocks);
    const int64_t strips =
        output->layers * output->size[GW_Z] * gw_divide_up(output->size[GW_X], WIDTH);
    const int64_t step[3] = {1,
                             gw_march_length(output->size[GW_Y], strips,
                                             resident * job->gpu.multiprocessors,
                                             march.factors.count[GW_Y] + AHEAD),
                             WIDTH};
    march.tiling = gw_tiling_make(output->size, step);
    return gw_launch_layers(job, name, kernel, march.tiling, output->layers, GW_WARP, bytes, march);
}

/* Takes the first of the lengths that is enough. */
template <int FEWER, int MOST, int... LONGER>
static gw_status launch_taps(const gw_job *job, const gw_marching &march) {
    if constexpr (sizeof...(LONGER) > 0)
        if (gw_max(march.factors.count[GW_Y], march.factors.count[GW_X]) > MOST)
            return launch_taps<MOST, LONGER...>(job, march);
    return launch(job, GW_PLANE_KERNEL,
                  gw_marching_is_plain(march) ? plane_kernel<FEWER + 1, MOST, true>
                                              : plane_kernel<FEWER + 1, MOST, false>,
                  BLOCKS<MOST>, sizeof(strip_memory<MOST>), march);
}

gw_status gw_plane_launch(const gw_job *job, const gw_direct_step *step,
                          const gw_operands *operands) {
    const gw_marching march = gw_marching_make(step, operands);
    if (step->route == GW_ROUTE_PLANE)
        return launch_taps<1, 9, 17, 25, 33, GW_PLANE_SIDE>(job, march);
    return launch(
        job, GW_BOX_KERNEL, gw_marching_is_plain(march) ? box_kernel<true> : box_kernel<false>, 16,
        sizeof(box_memory) + march.factors.count[GW_Y] * GW_WARP * sizeof(gw_quad), march);
}
