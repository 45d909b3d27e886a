/* Counts or weighs cells of any type and layout, one load each. Counters are in shared memory, with
 * copies for the lanes, where they fit and the layer repays folding them; otherwise threads add
 * straight into the results. Either way a thread first gathers successive cells with one key, so
 * flat data does not queue at one address. Finding the keys bounds the speed. */
#include "histogram/cuda/gpu.cuh"

enum {
    THREADS = 512,
    RESIDENT = 2, /* blocks on a multiprocessor */
    LEFT_OUT = -1,
    SEGMENT = 4 * GW_WARP_CELLS,
    COPIED_BYTES = 32 << 10 /* no more copies than fill this, which leaves the L1 to the limits */
};

struct arguments {
    gw_scan scan;
    gw_binning binning;
    gw_placer<float> single;
    gw_placer<double> twice;
    gw_order order;
    gw_tallies tallies;
    int copies; /* 0 without shared counters */
    int64_t block_segments;
};

template <typename Real>
GW_DEVICE int place(const arguments &all, const gw_placer<Real> &placer, Real value) {
    return all.binning.limits.can_guess ? placer.guess(value) : placer.search(value);
}

GW_RARELY double binned_value(gw_element cell, gw_dtype dtype, double high) {
    return gw_binned_value(cell, dtype, high);
}

GW_DEVICE int key_of(const arguments &all, int64_t layer, gw_element cell) {
    const gw_binning &binning = all.binning;
    const gw_dtype dtype = all.scan.of[GW_VALUES].dtype;
    if (binning.kind == GW_BY_BITS)
        return gw_bits_key(&binning.bits, cell.u32);
    if (binning.kind == GW_BY_DIGIT)
        return gw_digit_slot(binning.digit, all.order, layer, cell.u64);
    if (binning.limits.real == GW_FLOAT32)
        return place(all, all.single, cell.f32);
    const double value = dtype == GW_FLOAT64  ? cell.f64
                         : dtype == GW_INT32  ? cell.i32
                         : dtype == GW_UINT32 ? cell.u32
                                              : binned_value(cell, dtype, binning.limits.high);
    return place(all, all.twice, value);
}

template <typename Sum>
GW_DEVICE void add(const arguments &all, int64_t layer, int key, Sum sum) {
    if (key == LEFT_OUT)
        return;
    if (all.copies)
        atomicAdd(gw_shared<Sum>() + key * all.copies + (threadIdx.x & (all.copies - 1)), sum);
    else
        gw_add_to_slot(all.tallies, layer, gw_key_slot(&all.binning, key), sum);
}

template <typename Sum>
GW_DEVICE void count_layer(const arguments &all, int64_t layer, int64_t first, int64_t end) {
    constexpr bool WEIGHTED = sizeof(Sum) == sizeof(double);
    const gw_scan &scan = all.scan;
    int held = LEFT_OUT;
    Sum sum = 0;
    gw_for_lane_cells(scan, layer, first, end, [&](const gw_segment &segment, int x) {
        gw_element cells[GW_LANE_CELLS], weights[GW_LANE_CELLS];
        gw_load_lane(scan, segment, GW_VALUES, x, cells);
        if (WEIGHTED)
            gw_load_lane(scan, segment, GW_PAIRED, x, weights);
        const unsigned wanted = gw_cells_wanted(scan, segment, x);
        if (WEIGHTED)
            gw_decode_cells(scan.of[GW_PAIRED].dtype, weights);
        gw_channel_walk channels(scan, segment, x, 1);
#pragma unroll
        for (int i = 0; i < GW_LANE_CELLS; i++) {
            const int channel = WEIGHTED ? 0 : channels.next();
            if (!(wanted >> i & 1))
                continue;
            int key = key_of(all, layer * scan.channels + channel, cells[i]);
            key += key == LEFT_OUT ? 0 : channel * all.binning.keys;
            if (key != held) {
                add(all, layer, held, sum);
                held = key;
                sum = 0;
            }
            sum += WEIGHTED ? (Sum)weights[i].f64 : 1;
        }
    });
    add(all, layer, held, sum);
}

template <typename Sum>
GW_DEVICE void fold(const arguments &all, int64_t layer) {
    const int keys = all.binning.keys, count = keys * all.scan.channels;
    for (int start = threadIdx.x / GW_WARP * GW_WARP; start < count; start += THREADS) {
        const int i = start + threadIdx.x % GW_WARP;
        const Sum sum =
            i < count ? gw_take_copies(gw_shared<Sum>() + i * all.copies, all.copies) : 0;
        gw_fold_warp(all.tallies, layer * all.scan.channels, i / keys,
                     gw_key_slot(&all.binning, i % keys), sum);
    }
}

/* `Sum` is unsigned for counts, double for weights. */
template <typename Sum>
static __global__ void GW_BOUNDS(THREADS, RESIDENT) count_cells_kernel(GW_PARAMETER arguments all) {
    for (int i = threadIdx.x; i < all.binning.keys * all.scan.channels * all.copies; i += THREADS)
        gw_shared<Sum>()[i] = 0;
    gw_for_block_layers(all.scan, all.block_segments,
                        [&](int64_t layer, int64_t first, int64_t end) {
                            if (all.copies)
                                __syncthreads();
                            count_layer<Sum>(all, layer, first, end);
                            if (all.copies) {
                                __syncthreads();
                                fold<Sum>(all, layer);
                            }
                        });
}

static int64_t sum_bytes_of(const gw_scan *scan) {
    return scan->of[GW_PAIRED].data ? sizeof(double) : sizeof(unsigned);
}

bool gw_cuda_cells_fit_shared(const gw_job *job, const gw_scan *scan, const gw_binning *binning) {
    const int64_t keys = (int64_t)binning->keys * scan->channels;
    return !gw_probe_bars(job->probe, "histogram cells") &&
           keys * sum_bytes_of(scan) <= (int64_t)job->gpu.shared_bytes &&
           scan->rows * scan->length >= keys / 2;
}

gw_status gw_cuda_count_cells(const gw_job *job, const gw_scan *given, const gw_binning *binning,
                              const gw_tallies *tallies) {
    if (tallies->stale)
        GW_TRY(gw_cuda_clear(job, tallies));
    const gw_scan scan = gw_scan_cut(given, SEGMENT);
    const bool weighted = scan.of[GW_PAIRED].data;
    const int64_t sum_bytes = sum_bytes_of(&scan);
    const int64_t keys = (int64_t)binning->keys * scan.channels, cells = scan.rows * scan.length;
    const bool in_shared = gw_cuda_cells_fit_shared(job, &scan, binning);
    const int64_t block_segments =
        gw_block_segments(&scan, job->gpu.multiprocessors * RESIDENT,
                          gw_max(in_shared ? keys : 0, THREADS * SEGMENT / GW_WARP));
    const int copies =
        gw_choose_copies(keys, COPIED_BYTES / sum_bytes, gw_min(cells, block_segments * SEGMENT));
    const arguments all = {scan,
                           *binning,
                           gw_placer<float>(*binning),
                           gw_placer<double>(*binning),
                           gw_order_of(scan.of[GW_VALUES].dtype, false),
                           *tallies,
                           in_shared ? copies : 0,
                           block_segments};
    return gw_launch(job, in_shared ? "histogram cells" : "histogram cells, global",
                     weighted ? count_cells_kernel<double> : count_cells_kernel<unsigned>,
                     gw_block_count(&scan, block_segments), THREADS, keys * all.copies * sum_bytes,
                     all);
}
