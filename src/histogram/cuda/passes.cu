/* The passes that treat each cell on its own: extremes, gathering keys to sort, and mapping values
 * through a curve. They take any type and layout, and memory bounds them for 4- and 8-byte types.
 */
#include "histogram/cuda/gpu.cuh"

enum {
    THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 24, /* several waves, for balance */
    PIECE = 8 * GW_WARP_CELLS
};

template <typename... Parameters, typename... Arguments>
static gw_status launch_pass(const gw_job *job, const char *name, void (*kernel)(Parameters...),
                             const gw_scan *given, const Arguments &...arguments) {
    const gw_scan scan = gw_scan_cut(given, PIECE);
    const int64_t block_pieces = gw_block_pieces(
        &scan, job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, THREADS * PIECE / GW_WARP);
    return gw_launch(job, name, kernel, gw_block_count(&scan, block_pieces), THREADS, 0, scan,
                     block_pieces, arguments...);
}

/* Calls visit(piece, x, key, counts) for each of the thread's cells in some pieces of a layer. */
template <typename Key, typename Visit>
GW_DEVICE void for_each_key(const gw_scan &scan, const gw_order &order, int64_t layer,
                            int64_t first, int64_t end, Visit visit) {
    const Key sign = (Key)order.sign, least = (Key)order.least, most = (Key)order.most;
    gw_for_lane_cells(scan, layer, first, end, [&](const gw_row_piece &piece, int x) {
        gw_element cells[GW_LANE_CELLS];
        gw_load_cells(scan, piece, GW_VALUES, x, cells);
        const unsigned wanted = gw_cells_wanted(scan, piece, x);
#pragma unroll
        for (int i = 0; i < GW_LANE_CELLS; i++) {
            const Key key = GW_ORDER_KEY((Key)cells[i].u64, sign, order.is_float);
            visit(piece, x + i * GW_WARP, key, wanted >> i & 1 && key >= least && key <= most);
        }
    });
}

template <typename Key>
static __global__ void __launch_bounds__(THREADS)
    extremes_kernel(GW_PARAMETER gw_scan scan, int64_t block_pieces, gw_order order,
                    unsigned long long *keys) {
    Key low = ~(Key)0, high = 0;
    gw_for_block_layers(scan, block_pieces, [&](int64_t layer, int64_t first, int64_t end) {
        for_each_key<Key>(scan, order, layer, first, end,
                          [&](const gw_row_piece &, int, Key key, bool counts) {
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
    gather_kernel(GW_PARAMETER gw_scan scan, int64_t block_pieces, gw_order order, void *keys,
                  unsigned long long *valid) {
    const bool wide = gw_sort_key_bytes(scan.of[GW_VALUES].dtype) == 8;
    gw_for_block_layers(scan, block_pieces, [&](int64_t layer, int64_t first, int64_t end) {
        unsigned counted = 0;
        for_each_key<uint64_t>(scan, order, layer, first, end,
                               [&](const gw_row_piece &piece, int x, uint64_t key, bool counts) {
                                   const int64_t cell =
                                       layer * scan.rows * scan.length + piece.first + x;
                                   counted += counts;
                                   if (x < piece.count && wide)
                                       ((uint64_t *)keys)[cell] = counts ? key : UINT64_MAX;
                                   else if (x < piece.count)
                                       ((uint32_t *)keys)[cell] =
                                           counts ? (uint32_t)key : UINT32_MAX;
                               });
        for (int distance = 1; distance < GW_WARP; distance *= 2)
            counted += __shfl_xor_sync(GW_ALL_LANES, counted, distance);
        if (threadIdx.x % GW_WARP == 0 && counted)
            atomicAdd(valid + layer, (unsigned long long)counted);
    });
}

gw_status gw_cuda_sort(gw_job *job, const gw_scan *scan, void *keys, int64_t *valid) {
    const gw_dtype dtype = scan->of[GW_VALUES].dtype;
    GW_TRY(gw_cuda_zero(job->call.stream, valid, scan->layers * sizeof *valid));
    GW_TRY(launch_pass(job, "gather", gather_kernel, scan, gw_order_of(dtype, true), keys,
                       (unsigned long long *)valid));
    return gw_cuda_sort_keys(job, keys, gw_sort_key_bytes(dtype), scan->layers,
                             scan->rows * scan->length);
}

static __device__ __noinline__ double rank_share(const gw_curve &curve, gw_dtype dtype,
                                                 int64_t layer, gw_element cell) {
    const gw_order order = gw_order_of(dtype, true);
    const uint64_t key = GW_ORDER_KEY(cell.u64, order.sign, order.is_float);
    const int64_t valid = curve.valid[layer], start = layer * curve.entries;
    if (key < order.least || key > order.most)
        return NAN;
    const int64_t rank =
        gw_sort_key_bytes(dtype) == 8
            ? gw_search((const uint64_t *)curve.table + start, valid, key)
            : gw_search((const uint32_t *)curve.table + start, valid, (uint32_t)key);
    return (double)rank / (double)valid;
}

GW_DEVICE double share_of(const gw_curve &curve, gw_dtype dtype, int64_t layer, gw_element cell) {
    if (curve.kind == GW_CURVE_RANK)
        return rank_share(curve, dtype, layer, cell);
    const double value = gw_element_to_double(cell, dtype);
    const double *table = (const double *)curve.table + layer * curve.entries;
    return curve.kind == GW_CURVE_RAMP ? gw_ramp(value, __ldg(table), __ldg(table + 1))
                                       : __ldg(table + ((int)value - curve.first));
}

static __device__ __noinline__ void store_any(char *at, gw_dtype dtype, bool swapped,
                                              double value) {
    gw_store_double(at, dtype, swapped, value);
}

static __global__ void __launch_bounds__(THREADS)
    map_kernel(GW_PARAMETER gw_scan scan, int64_t block_pieces, GW_PARAMETER gw_curve curve) {
    const gw_operand &output = scan.of[GW_PAIRED];
    gw_for_block_layers(scan, block_pieces, [&](int64_t layer, int64_t first, int64_t end) {
        gw_for_lane_cells(scan, layer, first, end, [&](const gw_row_piece &piece, int x) {
            gw_element cells[GW_LANE_CELLS];
            gw_load_cells(scan, piece, GW_VALUES, x, cells);
#pragma unroll
            for (int i = 0; i < GW_LANE_CELLS; i++, x += GW_WARP) {
                if (x >= piece.count)
                    break;
                const double share =
                    share_of(curve, scan.of[GW_VALUES].dtype, layer, cells[i]) * curve.white;
                char *at = piece.at[GW_PAIRED] + x * output.step;
                if (output.dtype == GW_FLOAT32 && !output.swapped)
                    *(float *)at = (float)share;
                else
                    store_any(at, output.dtype, output.swapped, share);
            }
        });
    });
}

gw_status gw_cuda_map(gw_job *job, const gw_scan *scan, const gw_curve *curve) {
    return launch_pass(job, "contrast", map_kernel, scan, *curve);
}
