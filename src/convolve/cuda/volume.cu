/* A separable 3D float32 filter of up to 9 taps a side, in one pass. A block marches along z with a
 * tile of 32 by 64 cells, whose planes pass through a ring in shared memory. It filters each along
 * x into a second tile. A thread then filters 2 by 4 cells of that along y, and feeds them to sums
 * along z that stay in its registers. Memory and shared memory bound it about equally. */
#include "convolve/cuda/feed.cuh"

enum {
    THREADS = 256,
    BLOCKS = 2,
    SIDE = GW_VOLUME_SIDE,
    LANES = 16, /* across the tile */
    OWN_ROWS = 2,
    WIDTH = LANES * GW_QUAD,
    HEIGHT = THREADS / LANES * OWN_ROWS,
    PITCH = WIDTH + SIDE - 1,
    ROWS = HEIGHT + SIDE - 1,
    LOADS = (ROWS * PITCH + THREADS - 1) / THREADS,
    RING_PLANES = 3
};

struct tile_memory {
    alignas(gw_quad) float ring[RING_PLANES][LOADS * THREADS];
    gw_quad halfway[ROWS * LANES];
    gw_ends<SIDE - 1> ends;
};

static_assert(sizeof(tile_memory) <= GW_PLAIN_SHARED_BYTES);

GW_DEVICE void prepare(const gw_marching &march, const gw_corner &corner, tile_memory &own,
                       gw_feed<LOADS, THREADS> &feed) {
    int *rows = (int *)own.halfway, *columns = rows + ROWS;
    if (threadIdx.x < ROWS + PITCH) {
        const int axis = threadIdx.x < ROWS ? GW_Y : GW_X,
                  i = threadIdx.x - (axis == GW_Y ? 0 : ROWS);
        rows[threadIdx.x] = gw_feed_offset(march, axis, axis == GW_Y ? corner.y : corner.x, i);
    }
    own.ends.resolve(march, GW_Z);
#pragma unroll 1
    for (int i = threadIdx.x; i < RING_PLANES * LOADS * THREADS; i += THREADS)
        ((float *)own.ring)[i] = (float)march.padding.border.fill;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
        const int cell = threadIdx.x + i * THREADS, column = columns[cell % PITCH];
        const int row = rows[min(cell / PITCH, ROWS - 1)];
        feed.offset[i] = row == GW_UNREAD || column == GW_UNREAD ? GW_UNREAD : row + column;
    }
    feed.settle();
}

template <int LEAST>
GW_DEVICE void filter_rows(const gw_short_factors &factors, const float *plane, gw_quad *halfway) {
    const float *cells = plane + threadIdx.x / LANES * PITCH + threadIdx.x % LANES * GW_QUAD;
#pragma unroll
    for (int i = 0; i < ROWS * LANES; i += THREADS)
        if (i + THREADS <= ROWS * LANES || i + threadIdx.x < ROWS * LANES)
            halfway[i + threadIdx.x] = gw_window<SIDE>(cells + i / LANES * PITCH)
                                           .filter<LEAST>(factors.taps[GW_X], factors.count[GW_X]);
}

/* The taps run from the last to the first. */
template <int LEAST>
GW_DEVICE void filter_columns(const gw_short_factors &factors, const gw_quad *first,
                              float (&sums)[OWN_ROWS * GW_QUAD]) {
    const gw_quad *last = first + ((LEAST == SIDE ? SIDE : factors.count[GW_Y]) - 1) * LANES;
    gw_quad lower = last[LANES];
#pragma unroll
    for (float &sum : sums)
        sum = -0.0F;
#pragma unroll
    for (int tap = 0; tap < SIDE; tap++) {
        if (tap >= LEAST && tap >= factors.count[GW_Y])
            break;
        const gw_quad upper = last[-tap * LANES];
#pragma unroll
        for (int x = 0; x < GW_QUAD; x++) {
            sums[x] += factors.taps[GW_Y][tap] * upper.at[x];
            sums[GW_QUAD + x] += factors.taps[GW_Y][tap] * lower.at[x];
        }
        lower = upper;
    }
}

/* LANES lanes store the first `width` cells of their quads in the row at `to`. Unless they go as
 * they are, they pass through `spare`, so that neighbouring lanes write neighbouring cells. Every
 * lane of the warp calls this. */
template <bool PLAIN>
GW_DEVICE void store_row(const gw_marching &march, int lane, gw_quad sums, char *to, int width,
                         gw_quad *spare) {
    march.headroom.restore(sums.at);
    if (PLAIN || march.stores_quads)
        return gw_store_quad(lane, sums, to, width);
    spare[lane] = sums;
    __syncwarp();
    gw_with_encoder<float>(march.output, [&](auto store) {
#pragma unroll
        for (int i = 0; i < GW_QUAD; i++)
            if (const int x = lane + i * LANES; x < width)
                store(to + x * (int)march.output.stride[GW_X], ((const float *)spare)[x]);
    });
    __syncwarp();
}

/* Every factor has LEAST taps or more. */
template <int LEAST, bool PLAIN>
static __global__ void GW_BOUNDS(THREADS, BLOCKS)
    volume_kernel(GW_PARAMETER gw_marching march, int64_t first_layer) {
    tile_memory &own = *gw_shared<tile_memory>();
    const gw_short_factors &factors = march.factors;
    const gw_corner corner = gw_block_corner(march.tiling, first_layer);
    gw_feed<LOADS, THREADS> feed;
    prepare(march, corner, own, feed);
    const int own_row = threadIdx.x / LANES * OWN_ROWS, lead_in = factors.count[GW_Z] - 1;
    const int first = (int)(corner.z + march.padding.origin[GW_Z]);
    const int planes =
        lead_in + min((int)march.tiling.step[GW_Z], (int)(march.output.size[GW_Z] - corner.z));
    const int height = (int)(march.output.size[GW_Y] - corner.y) - own_row;
    const int width = (int)(march.output.size[GW_X] - corner.x);
    const char *layer = gw_layer_at(march.input, corner.layer);
    char *to = gw_cell_at(march.output, {corner.layer, corner.z, corner.y + own_row, corner.x});
    const bool native = PLAIN || gw_is_native<float>(march.input);
    gw_chain<SIDE, OWN_ROWS * GW_QUAD> across;
#pragma unroll 1
    for (int plane = -RING_PLANES, slot = 0; plane < planes;
         plane++, slot = slot + 1 < RING_PLANES ? slot + 1 : 0) {
        gw_async_wait(RING_PLANES);
        __syncthreads();
        filter_rows<LEAST>(factors, own.ring[slot], own.halfway);
        __syncthreads();
        float *landing = own.ring[slot] + threadIdx.x;
        int z = GW_OUTSIDE;
        if (plane + RING_PLANES < planes) {
            z = own.ends.at(first + plane + RING_PLANES, (int)march.input.size[GW_Z]);
            feed.start(march, native, layer, z, (int)march.input.stride[GW_Z], landing);
        }
        gw_async_commit();
        float sums[OWN_ROWS * GW_QUAD];
        filter_columns<LEAST>(factors, own.halfway + own_row * LANES + threadIdx.x % LANES, sums);
        across.push<LEAST>(sums, factors.taps[GW_Z], factors.count[GW_Z]);
        if (!native && z >= 0)
            feed.finish(march, landing);
        if (plane < lead_in)
            continue;
        if (!PLAIN && !march.stores_quads) /* whose rows pass through the second tile */
            __syncthreads();
#pragma unroll
        for (int y = 0; y < OWN_ROWS; y++) {
            const float *done = across.sums[0] + y * GW_QUAD;
            store_row<PLAIN>(march, threadIdx.x % LANES, {{done[0], done[1], done[2], done[3]}},
                             to + y * march.output.stride[GW_Y], y < height ? width : 0,
                             own.halfway + threadIdx.x / LANES * LANES);
        }
        to += march.output.stride[GW_Z];
    }
}

gw_status gw_volume_launch(const gw_job *job, const gw_direct_step *step,
                           const gw_operands *operands) {
    gw_marching march = gw_marching_make(step, operands);
    const int64_t *size = march.output.size;
    const int *count = march.factors.count;
    const int64_t tiles =
        march.output.layers * gw_divide_up(size[GW_Y], HEIGHT) * gw_divide_up(size[GW_X], WIDTH);
    const int64_t extent[3] = {gw_march_length(size[GW_Z], tiles, BLOCKS * job->gpu.multiprocessors,
                                               count[GW_Z] + RING_PLANES),
                               HEIGHT, WIDTH};
    march.tiling = gw_tiling_make(size, extent);
    const bool full = count[GW_Z] == SIDE && count[GW_Y] == SIDE && count[GW_X] == SIDE;
    const auto kernel = !gw_marching_is_plain(march) ? volume_kernel<1, false>
                        : full                       ? volume_kernel<SIDE, true>
                                                     : volume_kernel<1, true>;
    return gw_launch_layers(job, GW_VOLUME_KERNEL, kernel, march.tiling, march.output.layers,
                            THREADS, sizeof(tile_memory), march);
}
