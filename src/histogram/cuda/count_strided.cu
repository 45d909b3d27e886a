/* Counts values at any stride, in any number of channels or under a mask of bytes, into the
 * counters of counters.cuh. Each lane has several single loads in flight, and the L1 cache, which
 * serves both them and the counters, bounds the speed. Blocks that count different layers or slices
 * of the same memory run side by side, so it is fetched once. */
#include "histogram/cuda/counters.cuh"

static const char NAME[] = "histogram strided";

enum {
    CELLS = 16,
    WIDE_CELLS = 8,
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

/* Radix digits, or a float64 guess. */
template <typename Cell, bool BY_DIGIT>
static __global__ void __launch_bounds__(GW_COUNT_THREADS)
    count_wide_kernel(GW_PARAMETER gw_counting all) {
    const gw_scan &scan = all.scan;
    const gw_operand &values = scan.of[GW_VALUES];
    const gw_decoder<Cell, double> decode(gw_operand_rows(&values));
    unsigned *counters = gw_lane_counters(all.counters, 0);
    gw_count_block<Cell, false>(all, [&](int64_t layer, int64_t index) {
        const gw_segment segment = gw_scan_segment(&scan, layer, index);
        const char *at = segment.at[GW_VALUES] + threadIdx.x % GW_WARP * values.step;
        gw_channel_walk channels(scan, segment, threadIdx.x % GW_WARP, 1);
#pragma unroll 1
        for (int left = segment.count - threadIdx.x % GW_WARP; left > 0;
             left -= WIDE_CELLS * GW_WARP) {
            Cell cells[WIDE_CELLS];
#pragma unroll
            for (int i = 0; i < WIDE_CELLS; i++, at += GW_WARP * values.step)
                cells[i] = i * GW_WARP < left ? __ldg((const Cell *)at) : 0;
#pragma unroll
            for (int i = 0; i < WIDE_CELLS; i++) {
                const int channel = channels.next();
                const int slot = BY_DIGIT
                                     ? gw_digit_slot(all.binning.digit, all.order,
                                                     layer * scan.channels + channel,
                                                     __byte_perm(cells[i], 0, all.selectors[0]))
                                     : all.wide_placer.guess(decode(cells[i]));
                if (i * GW_WARP < left && slot >= 0)
                    atomicAdd(counters +
                                  (channel * all.counters.indices + slot) * all.counters.copies,
                              1);
            }
        }
    });
}

/* NULL if there is none. */
static auto wide_kernel_for(const gw_scan *scan, const gw_binning *binning)
    -> void (*)(gw_counting) {
    const int size = gw_element_size(scan->of[GW_VALUES].dtype);
    if (scan->of[GW_MASK].data)
        return nullptr;
    if (binning->kind == GW_BY_DIGIT)
        return size == 2   ? count_wide_kernel<uint16_t, true>
               : size == 4 ? count_wide_kernel<uint32_t, true>
                           : nullptr;
    if (!binning->limits.can_guess || binning->limits.may_round)
        return nullptr;
    return size == 4 ? count_wide_kernel<uint32_t, false> : count_wide_kernel<uint64_t, false>;
}

bool gw_cuda_can_count_strided(const gw_job *job, const gw_scan *scan, const gw_binning *binning) {
    const gw_operand &mask = scan->of[GW_MASK];
    if (gw_probe_bars(job->probe, NAME) || gw_counters_slices(job, scan, binning) < 0)
        return false;
    return gw_is_narrow(binning) ? !mask.data || gw_element_size(mask.dtype) == 1
                                 : wide_kernel_for(scan, binning) != nullptr;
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
    const auto kernel = !gw_is_narrow(binning) ? wide_kernel_for(scan, binning)
                        : size == 1            ? kernel_for<uint8_t>(packed, masked)
                        : size == 2            ? kernel_for<uint16_t>(packed, masked)
                                               : kernel_for<uint32_t>(packed, masked);
    return gw_counters_launch(job, NAME, kernel, scan, TURNS * CELLS * GW_WARP, binning, tallies);
}
