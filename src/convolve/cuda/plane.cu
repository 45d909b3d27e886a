/* A separable 2D float32 filter in one pass. A warp walks down a strip of 128 columns, whose rows
 * pass through shared memory. A lane filters four cells of a row along x, and feeds them to sums
 * along y that stay in its registers. Memory bounds it up to about 21 taps, and arithmetic beyond.
 *
 * Plain float32 rows are copied in the background, three ahead. Other arrays go a few rows at a
 * time, which share the tests of type and layout. Interleaved colours then have a warp each, and a
 * transposed input is filtered as it lies and turned on the way out. */
#include "convolve/cuda/strip.cuh"
#include "cuda/tile.cuh"

enum {
    LAYOUT_SIDE = 17, /* tiles are faster on colours and transposed arrays beyond */
    RING_ROWS = 4,
    AHEAD = RING_ROWS - 1,
    SPARE_PITCH = GW_STRIP + GW_QUAD,
    TURNED_SHIFT = 4 /* 16 rows of results make two whole sectors of a transposed output */
};

template <int MOST, int ROWS = RING_ROWS>
struct alignas(gw_quad) strip_memory {
    float rows[ROWS][GW_STRIP_LOADS<MOST> * GW_WARP];
    gw_ends<MOST - 1> ends;
};

/* ---- Summing ---- */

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

/* The longer factor has LEAST to MOST taps. */
template <int LEAST, int MOST>
struct strip_filter {
    gw_chain<MOST, GW_QUAD> down;

    /* Takes a lane's first cell of the next row. Returns the outputs whose last row that is. */
    __device__ __forceinline__ gw_quad operator()(const gw_short_factors &factors,
                                                  const float *cells) {
        const int height = factors.count[GW_Y], width = factors.count[GW_X];
        const gw_window<MOST> window(cells);
        gw_quad along;
        with_bound<LEAST, MOST>(width, [&](auto bound) {
            along = window.template filter<decltype(bound)::TAPS>(factors.taps[GW_X], width);
        });
        with_bound<LEAST, MOST>(height, [&](auto bound) {
            down.template push<decltype(bound)::TAPS>(along.at, factors.taps[GW_Y], height);
        });
        return {{down.sums[0][0], down.sums[0][1], down.sums[0][2], down.sums[0][3]}};
    }
};

/* ---- Plain rows ---- */

/* As many as the registers for the sums allow. */
template <int MOST>
constexpr int PLAIN_WARPS = MOST <= 17   ? 16
                            : MOST <= 25 ? 12
                                         : 8;

/* The rows before the first hold the fill, and reach no output that is stored. */
template <int LEAST, int MOST>
static __global__ void GW_BOUNDS(GW_WARP, PLAIN_WARPS<MOST>)
    plain_kernel(GW_PARAMETER gw_marching march, int64_t first_layer) {
    constexpr int LOADS = GW_STRIP_LOADS<MOST>;
    strip_memory<MOST> &own = *gw_shared<strip_memory<MOST>>();
    const gw_corner corner = gw_block_corner(march.tiling, first_layer);
    const int lane = gw_fresh(threadIdx.x), lead_in = march.factors.count[GW_Y] - 1;
    gw_feed<LOADS, GW_WARP> feed;
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
        const int x = lane + i * GW_WARP;
        feed.offset[i] = gw_feed_offset(march, GW_X, corner.x, x);
#pragma unroll
        for (int row = 0; row < RING_ROWS; row++)
            own.rows[row][x] = (float)march.padding.border.fill;
    }
    feed.settle();
    own.ends.resolve(march, GW_Y);
    const gw_stretch stretch = gw_stretch_at(march, corner);
    char *to = stretch.output;
    strip_filter<LEAST, MOST> filter;
#pragma unroll 1
    for (int row = -AHEAD; row < stretch.rows; row++) {
        gw_async_wait(AHEAD);
        __syncwarp();
        if (row + AHEAD < stretch.rows)
            feed.start(march, true, stretch.input,
                       own.ends.at(stretch.top + row + AHEAD, (int)march.input.size[GW_Y]),
                       (int)march.input.stride[GW_Y],
                       own.rows[(row + AHEAD) & (RING_ROWS - 1)] + lane);
        gw_async_commit();
        gw_quad sums = filter(march.factors, own.rows[row & (RING_ROWS - 1)] + lane * GW_QUAD);
        if (row >= lead_in) {
            march.headroom.restore(sums.at);
            gw_store_quad(lane, sums, to, stretch.width);
            to += march.output.stride[GW_Y];
        }
    }
}

/* ---- Any rows ---- */

/* Each warp's shared memory is its strip_memory, and then the spare rows through which results pass
 * unless they are stored as quads. */
struct spare_rows {
    int warp_bytes, count;
    int shift;    /* 2^shift neighbouring lanes store a column: all the rows, or 1 */
    bool gathers; /* aligned float32 outputs, whose joined colours or columns hold whole quads */
};

/* Stores the first `rows` of a colour's spare rows. */
GW_DEVICE void store_spare(const gw_stack &output, const spare_rows &spare, const float *from,
                           int lane, int rows, int width, char *to) {
    int x = lane >> spare.shift, y = lane - (x << spare.shift);
    const int apart = GW_WARP >> spare.shift, along = (int)output.stride[GW_X];
    const int down = spare.shift ? 0 : 1, across = spare.shift ? GW_QUAD * apart : 0;
    gw_with_encoder<float>(output, [&](auto store) {
#pragma unroll 1
        for (; y < rows && x < width; y += down, x += across) {
            char *row = to + y * output.stride[GW_Y];
            float cells[GW_QUAD];
#pragma unroll
            for (int i = 0; i < GW_QUAD; i++)
                cells[i] = from[y * SPARE_PITCH + x + i * apart];
#pragma unroll
            for (int i = 0; i < GW_QUAD; i++)
                if (x + i * apart < width)
                    store(row + (int64_t)(x + i * apart) * along, cells[i]);
        }
    });
}

/* Stores `count` quads, each gathered from the spare rows at `from` bytes into shared memory. */
GW_DEVICE void gather_quads(const int (&from)[GW_QUAD], int step, char *to, int64_t stride,
                            int count) {
#pragma unroll 4
    for (int i = 0; i < count; i++, to += stride) {
        gw_quad quad;
#pragma unroll
        for (int k = 0; k < GW_QUAD; k++)
            quad.at[k] = *(const float *)(gw_shared<char>() + from[k] + i * step);
        __stwb((uint4 *)to, *(const uint4 *)&quad);
    }
}

/* For spare rows that start `first` bytes into a warp's memory. `to` is the thread's colour's. */
GW_DEVICE void gather_spare(const gw_stack &output, const spare_rows &spare, int first, int colour,
                            int rows, int width, char *to) {
    constexpr int CELL = sizeof(float), DOWN = (1 << TURNED_SHIFT) / GW_QUAD,
                  APART = GW_WARP / DOWN;
    const int thread = gw_fresh(threadIdx.x) + GW_WARP * threadIdx.z, colours = blockDim.z;
    int from[GW_QUAD];
    if (spare.shift) {
        const int y = thread % DOWN * GW_QUAD, x = thread / DOWN;
#pragma unroll
        for (int k = 0; k < GW_QUAD; k++)
            from[k] = first + ((y + k) * SPARE_PITCH + x) * CELL;
        return gather_quads(from, APART * CELL, to + y * CELL + x * output.stride[GW_X],
                            APART * output.stride[GW_X],
                            y < rows ? (width - x + APART - 1) / APART : 0);
    }
#pragma unroll
    for (int k = 0; k < GW_QUAD; k++) {
        const int cell = thread * GW_QUAD + k, x = gw_small_quotient(cell, colours);
        from[k] = first + (cell - x * colours) * spare.warp_bytes + x * CELL;
    }
    gather_quads(from, SPARE_PITCH * CELL, to + (thread * GW_QUAD - colour) * CELL,
                 output.stride[GW_Y], thread * GW_QUAD < width * colours ? rows : 0);
}

/* A thread filters its warp's colour, but loads and stores that of its rank. The march starts early
 * enough for the first output to start a step. */
template <int LEAST, int MOST, int ROWS, int WARPS>
static __global__ void GW_BOUNDS(GW_WARP *GW_MOST_COLOURS, WARPS / GW_MOST_COLOURS)
    any_kernel(GW_PARAMETER gw_marching march, GW_PARAMETER spare_rows spare, int64_t first_layer) {
    typedef strip_memory<MOST, ROWS> Memory;
    const gw_rank rank = gw_own_rank();
    const int lane = threadIdx.x, lead_in = march.factors.count[GW_Y] - 1;
    Memory &own = *(Memory *)(gw_shared<char>() + gw_fresh(threadIdx.z * spare.warp_bytes));
    Memory &served = *(Memory *)(gw_shared<char>() + gw_fresh(rank.colour * spare.warp_bytes));
    gw_corner corner = gw_block_corner(march.tiling, first_layer);
    corner.layer = corner.layer * blockDim.z + rank.colour;
    gw_strip_feed<ROWS, GW_STRIP_LOADS<MOST>> feed(march, corner, rank.number);
    own.ends.resolve(march, GW_Y);
    const gw_stretch stretch = gw_stretch_at(march, corner);
    const int first = -(-lead_in & (ROWS - 1));
    char *to = stretch.output;
    strip_filter<LEAST, MOST> filter;
    __syncwarp();
#pragma unroll 1
    for (int row = first - ROWS, held = 0; row < stretch.rows; row += ROWS) {
        feed.start(march, stretch, own.ends, row + ROWS);
        const int count = row < first ? 0 : min(stretch.rows - row, ROWS);
#pragma unroll 1
        for (int i = 0; i < count; i++) {
            gw_quad sums = filter(march.factors, own.rows[i] + lane * GW_QUAD);
            if (row < lead_in)
                continue;
            march.headroom.restore(sums.at);
            if (march.stores_quads) {
                gw_store_quad(lane, sums, to, stretch.width);
                to += march.output.stride[GW_Y];
            } else {
                ((gw_quad *)(&own + 1))[held++ * (SPARE_PITCH / GW_QUAD) + lane] = sums;
            }
        }
        __syncthreads();
        feed.finish(march, served.rows[0] + rank.number, GW_COUNT_OF(served.rows[0]));
        if (held == spare.count || (held && row + ROWS >= stretch.rows)) {
            if (MOST <= LAYOUT_SIDE && spare.gathers)
                gather_spare(march.output, spare, sizeof own, rank.colour, held, stretch.width, to);
            else
                store_spare(march.output, spare, (const float *)(&served + 1), rank.number, held,
                            stretch.width, to);
            to += held * march.output.stride[GW_Y];
            held = 0;
        }
        __syncthreads();
    }
}

/* ---- Launching ---- */

/* A transposed input is filtered as it lies. */
static gw_marching follow_input(const gw_direct_step *step, const gw_operands *operands) {
    if (gw_stack_fast_axis(&operands->arrays.input) != GW_Y)
        return gw_marching_make(step, operands);
    gw_operands turned = *operands;
    gw_operands_swap_axes(&turned, GW_Y, GW_X);
    gw_marching march = gw_marching_make(step, &turned);
    for (int axis = GW_Y; axis <= GW_X; axis++) {
        const int other = GW_Y + GW_X - axis, count = step->factors.count[other];
        march.factors.count[axis] = count;
        for (int i = 0; i < count; i++)
            march.factors.taps[axis][i] = step->factors.taps[other][count - 1 - i];
    }
    return march;
}

static bool holds_quads(gw_stack output) {
    const int colours = gw_stack_colours(&output);
    if (colours == 1)
        gw_stack_swap_axes(&output, GW_Y, GW_X);
    else if (gw_stack_fast_axis(&output) != GW_X || !gw_stack_join_colours(&output, colours))
        return false;
    return output.size[GW_X] % GW_QUAD == 0 &&
           gw_stack_has_plain_rows(&output, GW_FLOAT32, sizeof(gw_quad));
}

template <int LEAST, int MOST, int ROWS, int WARPS>
static gw_status launch_any(const gw_job *job, gw_marching march) {
    const int colours = gw_stack_colours(&march.output);
    const int shift = gw_stack_fast_axis(&march.output) == GW_Y ? TURNED_SHIFT : 0;
    const int count = shift ? 1 << shift : ROWS;
    const int cells = (int)(sizeof(strip_memory<MOST, ROWS>) / sizeof(float)) + count * SPARE_PITCH;
    const spare_rows spare = {gw_colour_plane(cells) * (int)sizeof(float), count, shift,
                              holds_quads(march.output)};
    const size_t bytes = (size_t)colours * spare.warp_bytes;
    gw_strips_divide(job, colours, WARPS / colours, bytes, 2 * ROWS, count, &march);
    return gw_launch_layers(job, GW_PLANE_KERNEL, any_kernel<LEAST, MOST, ROWS, WARPS>,
                            march.tiling, march.output.layers / colours, dim3(GW_WARP, 1, colours),
                            bytes, march, spare);
}

template <int LEAST, int MOST>
static gw_status launch_plain(const gw_job *job, gw_marching march) {
    gw_strips_divide(job, 1, PLAIN_WARPS<MOST>, sizeof(strip_memory<MOST>), AHEAD, 1, &march);
    return gw_launch_layers(job, GW_PLANE_KERNEL, plain_kernel<LEAST, MOST>, march.tiling,
                            march.output.layers, GW_WARP, sizeof(strip_memory<MOST>), march);
}

/* Takes the first of the lengths that is enough. */
template <int FEWER, int MOST, int... LONGER>
static gw_status launch(const gw_job *job, gw_marching march) {
    if constexpr (sizeof...(LONGER) > 0)
        if (gw_max(march.factors.count[GW_Y], march.factors.count[GW_X]) > MOST)
            return launch<MOST, LONGER...>(job, march);
    if constexpr (MOST > 9) /* memory bounds fewer taps, and more rows on their way help that */
        if (gw_marching_is_plain(march))
            return launch_plain<FEWER + 1, MOST>(job, march);
    /* The rows on their way take registers too. */
    constexpr int ROWS = MOST <= 33 ? 4 : 2, WARPS = MOST <= 9 ? 16 : MOST <= 17 ? 12 : 8;
    return launch_any<FEWER + 1, MOST, ROWS, WARPS>(job, march);
}

bool gw_plane_suits(const gw_direct_step *step, const gw_operands *operands) {
    const gw_marching march = follow_input(step, operands);
    const bool rows =
        gw_stack_fast_axis(&march.output) == GW_X && gw_stack_colours(&march.output) == 1;
    return (rows || gw_max(march.factors.count[GW_Y], march.factors.count[GW_X]) <= LAYOUT_SIDE) &&
           gw_stack_fast_axis(&march.input) == GW_X &&
           gw_stack_colours(&march.output) == gw_stack_colours(&march.input) &&
           march.output.size[GW_X] >= GW_NARROWEST_STRIP && gw_suits_march(&march.input, false) &&
           llabs(march.output.stride[GW_X]) < INT32_MAX;
}

gw_status gw_plane_launch(const gw_job *job, const gw_direct_step *step,
                          const gw_operands *operands) {
    return launch<1, 9, 17, 25, 33, GW_PLANE_SIDE>(job, follow_input(step, operands));
}
