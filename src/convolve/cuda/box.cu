/* A 2D box in float32, at a cost that hardly grows with its size, by partial sums that only ever
 * hold cells of their own window (van Herk, Pattern Recognition Letters 13, 1992). A block walks
 * down a strip of 128 columns, eight rows at a time. Each warp sums two rows along x, and each
 * thread then one column along y. Shared memory bounds it.
 *
 * Rows come in groups of the box's height. A window is the end of one group, whose sums from each
 * row on are kept in shared memory, and the start of the next, summed as it comes. */
#include "convolve/cuda/strip.cuh"

enum {
    THREADS = GW_STRIP,
    BLOCKS = 6,
    OWN_ROWS = 2,
    ROWS = OWN_ROWS * THREADS / GW_WARP,
    RUN = GW_BOX_LEAST_WIDTH, /* a lane's sums along x */
    LOADS = GW_STRIP_LOADS<GW_PLANE_BOX_SIDE>,
    PITCH = LOADS * GW_WARP + GW_QUAD /* the runs of two rows then fill the banks */
};

static_assert(RUN * GW_WARP == OWN_ROWS * GW_STRIP);

/* The sums that are kept follow. */
struct alignas(gw_quad) box_memory {
    float rows[ROWS][PITCH];
    gw_ends<GW_PLANE_BOX_SIDE - 1> ends;
};

/* `tail` starts at a whole quad, REST cells before the end of the first window. */
template <int REST>
GW_DEVICE void add_tail(const float *tail, float tap, float (&sums)[RUN]) {
    const gw_window<REST + RUN - GW_QUAD> cells(tail);
    float sum = -0.0F;
#pragma unroll
    for (int i = 0; i < REST + RUN - 1; i++) {
        sum += tap * cells.quads[i / GW_QUAD].at[i % GW_QUAD];
        if (i + 1 >= REST)
            sums[i + 1 - REST] += sum;
    }
}

/* RUN neighbouring sums of `count` cells, times `tap`. They share all but their ends. */
GW_DEVICE void sum_along(const float *cells, int count, float tap, float (&sums)[RUN]) {
    const gw_window<RUN - GW_QUAD + 1> head(cells);
    const float *tail = cells + (count & -GW_QUAD);
    gw_quad parts = {{-0.0F, -0.0F, -0.0F, -0.0F}};
#pragma unroll 5
    for (int i = RUN / GW_QUAD; i < count / GW_QUAD; i++) {
        const gw_quad middle = ((const gw_quad *)cells)[i];
#pragma unroll
        for (int x = 0; x < GW_QUAD; x++)
            parts.at[x] += tap * middle.at[x];
    }
    float sum = (parts.at[0] + parts.at[1]) + (parts.at[2] + parts.at[3]);
#pragma unroll
    for (int i = RUN - 1; i >= 0; i--)
        sums[i] = sum += tap * head.quads[i / GW_QUAD].at[i % GW_QUAD];
    switch (count % GW_QUAD) {
    case 0: return add_tail<0>(tail, tap, sums);
    case 1: return add_tail<1>(tail, tap, sums);
    case 2: return add_tail<2>(tail, tap, sums);
    default: return add_tail<3>(tail, tap, sums);
    }
}

/* Replaces a warp's rows by their sums along x. */
GW_DEVICE void sum_rows(const gw_short_factors &factors, float *rows) {
    const int lane = threadIdx.x % GW_WARP;
    float *cells = rows + lane % OWN_ROWS * PITCH + lane / OWN_ROWS * RUN, sums[RUN];
    __syncwarp();
    sum_along(cells, factors.count[GW_X], factors.taps[GW_Y][0] * factors.taps[GW_X][0], sums);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < RUN; i += GW_QUAD)
        *(gw_quad *)(cells + i) = {{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]}};
}

/* Takes `count` rows of a column into their group, and replaces each by the window that it ends. */
GW_DEVICE void sum_down(int count, float *kept, float &start, float (&cells)[ROWS]) {
#pragma unroll
    for (int y = 0; y < ROWS; y++)
        if (y < count) {
            start += cells[y];
            kept[y * THREADS] = cells[y];
            cells[y] = start + kept[(y + 1) * THREADS];
        }
}

GW_DEVICE void close_group(int height, float *kept) {
    float sum = -0.0F;
#pragma unroll 10
    for (int y = height - 1; y > 0; y--)
        kept[y * THREADS] = sum += kept[y * THREADS];
}

static __global__ void GW_BOUNDS(THREADS, BLOCKS)
    box_kernel(GW_PARAMETER gw_marching march, int64_t first_layer) {
    box_memory &own = *gw_shared<box_memory>();
    const int height = march.factors.count[GW_Y];
    const int lane = threadIdx.x % GW_WARP, own_row = threadIdx.x / GW_WARP * OWN_ROWS;
    const gw_corner corner = gw_block_corner(march.tiling, first_layer);
    gw_strip_feed<OWN_ROWS, LOADS> feed(march, corner, lane);
    own.ends.resolve(march, GW_Y);
    const gw_stretch stretch = gw_stretch_at(march, corner);
    char *column = stretch.output + threadIdx.x * march.output.stride[GW_X];
    float *kept = (float *)(&own + 1) + threadIdx.x, start = -0.0F;
    kept[height * THREADS] = -0.0F;
    __syncthreads();
    feed.start(march, stretch, own.ends, own_row);
#pragma unroll 1
    for (int row = 0, place = 0; row < stretch.rows;) {
        const int count = min(min(height - place, stretch.rows - row), ROWS);
        feed.finish(march, own.rows[own_row] + lane, PITCH);
        feed.start(march, stretch, own.ends, row + count + own_row);
        if (own_row < count)
            sum_rows(march.factors, own.rows[own_row]);
        __syncthreads();
        float cells[ROWS];
#pragma unroll
        for (int y = 0; y < ROWS; y++)
            cells[y] = own.rows[y][threadIdx.x];
        __syncthreads();
        sum_down(count, kept + place * THREADS, start, cells);
        march.headroom.restore(cells);
        const int first = row - (height - 1), last = (int)threadIdx.x < stretch.width ? count : 0;
        gw_with_encoder<float>(march.output, [&](auto store) {
#pragma unroll
            for (int y = 0; y < ROWS; y++)
                if (y >= -first && y < last)
                    store(column + (int64_t)(first + y) * (int)march.output.stride[GW_Y], cells[y]);
        });
        row += count;
        place += count;
        if (place == height) {
            close_group(height, kept);
            place = 0;
            start = -0.0F;
        }
    }
}

gw_status gw_box_launch(const gw_job *job, const gw_direct_step *step,
                        const gw_operands *operands) {
    gw_marching march = gw_marching_make(step, operands);
    const size_t bytes =
        sizeof(box_memory) + (march.factors.count[GW_Y] + 1) * THREADS * sizeof(float);
    gw_strips_divide(job, 1, BLOCKS, bytes, ROWS, 1, &march);
    return gw_launch_layers(job, GW_BOX_KERNEL, box_kernel, march.tiling, march.output.layers,
                            THREADS, bytes, march);
}
