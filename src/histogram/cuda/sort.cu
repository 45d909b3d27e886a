/* Sorts each layer's keys in place with a bitonic network whose comparisons all face one way, so a
 * layer of any length acts as if padded with the largest key. Stages that stay within a tile run in
 * shared memory; each of the others is a pass over memory, and those bound the speed. */
#include "histogram/cuda/gpu.cuh"

enum {
    THREADS = 512,
    TILE = 4096, /* keys; 32 KB of the widest */
    BLOCKS_PER_MULTIPROCESSOR = 32
};

/* Orders pair number `pair` of the stage that compares at `distance` while merging runs of `run`.
 * A merge's first stage compares mirror images. */
template <typename Key, typename Index>
GW_DEVICE void order_pair(Key *keys, Index count, Index pair, Index distance, int64_t run) {
    const Index low = 2 * pair - (pair & (distance - 1));
    const Index high = low ^ (distance == run ? 2 * distance - 1 : distance);
    if (high >= count)
        return;
    const Key first = keys[low], second = keys[high];
    if (second < first) {
        keys[low] = second;
        keys[high] = first;
    }
}

/* For the runs from `first_run` to `last_run`, the stages that stay within a tile. */
template <typename Key>
static __global__ void __launch_bounds__(THREADS)
    tile_kernel(Key *keys, int64_t layers, int64_t cells, int64_t first_run, int64_t last_run) {
    __shared__ Key tile[TILE];
    const int64_t tiles = gw_divide_up(cells, TILE);
    for (int64_t t = blockIdx.x; t < layers * tiles; t += gridDim.x) {
        Key *own = keys + t / tiles * cells + t % tiles * TILE;
        const int count = (int)gw_min(TILE, cells - t % tiles * TILE);
        for (int i = threadIdx.x; i < count; i += THREADS)
            tile[i] = own[i];
        for (int64_t run = first_run; run <= last_run; run *= 2) {
            for (int distance = (int)gw_min(run, TILE / 2); distance > 0; distance /= 2) {
                __syncthreads();
                for (int pair = threadIdx.x; pair < min(count, TILE / 2); pair += THREADS)
                    order_pair(tile, count, pair, distance, run);
            }
        }
        __syncthreads();
        for (int i = threadIdx.x; i < count; i += THREADS)
            own[i] = tile[i];
    }
}

/* A layer has 2^pair_bits pairs, counting its padding. */
template <typename Key>
static __global__ void __launch_bounds__(THREADS)
    stage_kernel(Key *keys, int64_t layers, int64_t cells, int pair_bits, int64_t distance,
                 int64_t run) {
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < layers << pair_bits;
         i += gridDim.x * THREADS)
        order_pair(keys + (i >> pair_bits) * cells, cells, i & (((int64_t)1 << pair_bits) - 1),
                   distance, run);
}

template <typename Key>
static gw_status sort(const gw_job *job, Key *keys, int64_t layers, int64_t cells) {
    const unsigned blocks = (unsigned)gw_min(layers * gw_divide_up(cells, TILE),
                                             job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    int pair_bits = 0;
    while ((int64_t)2 << pair_bits < cells)
        pair_bits++;
    GW_TRY(gw_launch(job, "sort", tile_kernel<Key>, blocks, THREADS, 0, keys, layers, cells, 1,
                     gw_min(cells - 1, TILE / 2)));
    for (int64_t run = TILE; run < cells; run *= 2) {
        for (int64_t distance = run; distance >= TILE; distance /= 2)
            GW_TRY(gw_launch(job, "sort", stage_kernel<Key>, blocks, THREADS, 0, keys, layers,
                             cells, pair_bits, distance, run));
        GW_TRY(gw_launch(job, "sort", tile_kernel<Key>, blocks, THREADS, 0, keys, layers, cells,
                         run, run));
    }
    return GW_OK;
}

gw_status gw_cuda_sort_keys(const gw_job *job, void *keys, int key_bytes, int64_t layers,
                            int64_t cells) {
    return key_bytes == 8 ? sort(job, (uint64_t *)keys, layers, cells)
                          : sort(job, (uint32_t *)keys, layers, cells);
}
