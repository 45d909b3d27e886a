/* The passes that look at each cell's order key: extremes, and gathering keys to sort. They take
 * any type and layout, and memory bounds them for 4- and 8-byte types. */
#include "histogram/cuda/gpu.cuh"

enum {
    THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 24, /* several waves, for balance */
    SEGMENT = 8 * GW_WARP_CELLS
};

template <typename... Parameters, typename... Arguments>
static gw_status launch_pass(const gw_job *job, const char *name, void (*kernel)(Parameters...),
                             const gw_scan *given, const Arguments &...arguments) {
    const gw_scan scan = gw_scan_cut(given, SEGMENT);
    const int64_t block_segments = gw_block_segments(
        &scan, job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, THREADS * SEGMENT / GW_WARP);
    return gw_launch(job, name, kernel, gw_block_count(&scan, block_segments), THREADS, 0, scan,
                     block_segments, arguments...);
}

/* Calls visit(segment, x, key, counts) for each of the thread's cells in some segments of a layer.
 */
template <typename Key, typename Visit>
GW_DEVICE void for_each_key(const gw_scan &scan, const gw_order &order, int64_t layer,
                            int64_t first, int64_t end, Visit visit) {
    const Key sign = (Key)order.sign, least = (Key)order.least, most = (Key)order.most;
    gw_for_lane_cells(scan, layer, first, end, [&](const gw_segment &segment, int x) {
        gw_element cells[GW_LANE_CELLS];
        gw_load_lane(scan, segment, GW_VALUES, x, cells);
        const unsigned wanted = gw_cells_wanted(scan, segment, x);
#pragma unroll
        for (int i = 0; i < GW_LANE_CELLS; i++) {
            const Key key = GW_ORDER_KEY((Key)cells[i].u64, sign, order.is_float);
            visit(segment, x + i * GW_WARP, key, wanted >> i & 1 && key >= least && key <= most);
        }
    });
}

template <typename Key>
static __global__ void __launch_bounds__(THREADS)
    extremes_kernel(GW_PARAMETER gw_scan scan, int64_t block_segments, gw_order order,
                    unsigned long long *keys) {
    Key low = ~(Key)0, high = 0;
    gw_for_block_layers(scan, block_segments, [&](int64_t layer, int64_t first, int64_t end) {
        for_each_key<Key>(scan, order, layer, first, end,
                          [&](const gw_segment &, int, Key key, bool counts) {
                              low = counts ? min(low, key) : low;
                              high = counts ? max(high, key) : high;
                          });
    });
    for (int distance = 1; distance < GW_WARP; distance *= 2) {
        low = min(low, __shfl_xor_sync(GW_ALL_LANES, low, distance));
        high = max(high, __shfl_xor_sync(GW_ALL_LANES, high, distance));
    }
    /* Looking first spares most warps the queue at these two addresses. */
    if (threadIdx.x % GW_WARP == 0 && low <= high) {
        if (low < __ldcg(keys))
            atomicMin(keys, (unsigned long long)low);
        if (high > __ldcg(keys + 1))
            atomicMax(keys + 1, (unsigned long long)high);
    }
}

gw_status gw_cuda_extremes(gw_job *job, const gw_scan *scan, uint64_t *keys) {
    const gw_dtype dtype = scan->of[GW_VALUES].dtype;
    return launch_pass(job, "extremes",
                       gw_sort_key_bytes(dtype) == 8 ? extremes_kernel<uint64_t>
                                                     : extremes_kernel<uint32_t>,
                       scan, gw_order_of(dtype, false), (unsigned long long *)keys);
}

static __global__ void __launch_bounds__(THREADS)
    gather_kernel(GW_PARAMETER gw_scan scan, int64_t block_segments, gw_order order, void *keys,
                  unsigned long long *valid) {
    const bool wide = gw_sort_key_bytes(scan.of[GW_VALUES].dtype) == 8;
    gw_for_block_layers(scan, block_segments, [&](int64_t layer, int64_t first, int64_t end) {
        unsigned counted = 0;
        for_each_key<uint64_t>(scan, order, layer, first, end,
                               [&](const gw_segment &segment, int x, uint64_t key, bool counts) {
                                   const int64_t cell =
                                       layer * scan.rows * scan.length + segment.first + x;
                                   counted += counts;
                                   if (x < segment.count && wide)
                                       ((uint64_t *)keys)[cell] = counts ? key : UINT64_MAX;
                                   else if (x < segment.count)
                                       ((uint32_t *)keys)[cell] =
                                           counts ? (uint32_t)key : UINT32_MAX;
                               });
        for (int distance = 1; distance < GW_WARP; distance *= 2)
            counted += __shfl_xor_sync(GW_ALL_LANES, counted, distance);
        if (threadIdx.x % GW_WARP == 0 && counted)
            atomicAdd(valid + layer, (unsigned long long)counted);
    });
}

gw_status gw_cuda_gather(gw_job *job, const gw_scan *scan, void *keys, int64_t *valid) {
    GW_TRY(gw_cuda_zero(job->call.stream, valid, scan->layers * sizeof *valid));
    return launch_pass(job, "gather", gather_kernel, scan,
                       gw_order_of(scan->of[GW_VALUES].dtype, true), keys,
                       (unsigned long long *)valid);
}
