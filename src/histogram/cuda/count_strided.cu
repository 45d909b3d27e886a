/* Counts 8-bit, 16-bit and float32 values at any stride, under a mask of bytes at any stride, into
 * the counters of counters.cuh; and any number of channels that fit them. Each lane has CELLS
 * single loads in flight, and the L1 cache, which serves both them and the counters, bounds the
 * speed. Blocks that count different channels or slices of the same memory run side by side, so it
 * is fetched once. */
#include "histogram/cuda/counters.cuh"

static const char NAME[] = "histogram strided";

enum {
    CELLS = 16,
    GROUP = 8, /* packed additions made before any result is looked at */
    TURNS = 2  /* in a segment */
};

template <typename Cell>
GW_DEVICE void count_packed(const gw_counting &all, const int (&indices)[GROUP]) {
    int differences = 0;
#pragma unroll
    for (int i = 1; i < GROUP; i++)
        differences |= indices[i] ^ indices[0];
    if (differences)
        gw_add_packed<Cell, true>(all.counters, indices, 1);
    else
        gw_add_packed_alike<Cell, true>(all.counters, indices[0], GROUP);
}

/* The lane's cells are a warp apart, from `at`; `left` cells of the segment lie from there on. */
template <typename Cell, bool PACKED, bool MASKED>
GW_DEVICE void count_turn(const gw_counting &all, const char *at, const char *mask, int left,
                          gw_channel_walk &channel) {
    const int64_t step = GW_WARP * all.scan.of[GW_VALUES].step;
    const int64_t mask_step = GW_WARP * all.scan.of[GW_MASK].step;
    unsigned cells[CELLS], wanted[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; i++, at += step, mask += mask_step) {
        const bool inside = i * GW_WARP < left;
        cells[i] = inside ? __ldg((const Cell *)at) : 0;
        wanted[i] = MASKED && inside ? __ldg((const uint8_t *)mask) : inside;
    }
    unsigned *counters = gw_lane_counters(all.counters, 0);
#pragma unroll
    for (int first = 0; first < CELLS; first += GROUP) {
        int indices[GROUP];
#pragma unroll
        for (int i = 0; i < GROUP; i++) {
            const int index = gw_index_of<Cell, PACKED>(all, cells[first + i], 0);
            if (PACKED) {
                indices[i] = wanted[first + i] ? index : -1;
            } else {
                const int word = index * all.counters.copies + (MASKED ? 0 : channel.next());
                atomicAdd(counters + (wanted[first + i] ? word : all.counters.words), 1);
            }
        }
        if (PACKED)
            count_packed<Cell>(all, indices);
    }
}

template <typename Cell, bool PACKED, bool MASKED>
static __global__ void __launch_bounds__(GW_COUNT_THREADS)
    count_strided_kernel(GW_PARAMETER gw_counting all) {
    const gw_scan &scan = all.scan;
    gw_count_block<Cell, PACKED>(all, [&](int64_t layer, int64_t index) {
        const gw_segment segment = gw_scan_segment(&scan, layer, index);
        gw_channel_walk channel(scan, segment, threadIdx.x % GW_WARP,
                                all.counters.indices * all.counters.copies);
#pragma unroll 1
        for (int x = threadIdx.x % GW_WARP; x < segment.count; x += CELLS * GW_WARP)
            count_turn<Cell, PACKED, MASKED>(
                all, segment.at[GW_VALUES] + x * scan.of[GW_VALUES].step,
                segment.at[GW_MASK] + x * scan.of[GW_MASK].step, segment.count - x, channel);
    });
}

bool gw_cuda_can_count_strided(const gw_job *job, const gw_scan *scan, const gw_binning *binning) {
    return !gw_probe_bars(job->probe, NAME) && gw_counters_slices(job, scan, binning) >= 0 &&
           (!scan->of[GW_MASK].data || gw_element_size(scan->of[GW_MASK].dtype) == 1);
}

template <typename Cell>
static auto kernel_for(bool packed, bool masked) {
    if constexpr (sizeof(Cell) > 1)
        if (packed)
            return masked ? count_strided_kernel<Cell, true, true>
                          : count_strided_kernel<Cell, true, false>;
    return masked ? count_strided_kernel<Cell, false, true>
                  : count_strided_kernel<Cell, false, false>;
}

gw_status gw_cuda_count_strided(const gw_job *job, const gw_scan *scan, const gw_binning *binning,
                                const gw_tallies *tallies) {
    const int size = gw_element_size(scan->of[GW_VALUES].dtype);
    const bool packed = gw_counters_slices(job, scan, binning) > 0, masked = scan->of[GW_MASK].data;
    const auto kernel = size == 1   ? kernel_for<uint8_t>(packed, masked)
                        : size == 2 ? kernel_for<uint16_t>(packed, masked)
                                    : kernel_for<uint32_t>(packed, masked);
    return gw_counters_launch(job, NAME, kernel, scan, TURNS * CELLS * GW_WARP, binning, tallies);
}
