/* What the histogram's kernels share. A warp works on one segment of a row at a time, so rows of
 * any length and pitch keep it busy, and a block takes a run of consecutive segments. */
#ifndef GW_HISTOGRAM_CUDA_GPU_CUH
#define GW_HISTOGRAM_CUDA_GPU_CUH

#include "cuda/cells.cuh"
#include "histogram/backend.h"

enum : unsigned {
    GW_ALL_LANES = 0xffffffffU
};

enum {
    GW_LANE_CELLS = 4, /* loads in flight for each thread of the kernels that take any layout */
    GW_WARP_CELLS = GW_LANE_CELLS * GW_WARP
};

/* The ways of counting, fastest first. The last takes any scan, but several channels only if its
 * counters fit shared memory. */
bool gw_cuda_can_count_rows(const gw_job *job, const gw_scan *scan, const gw_binning *binning);
bool gw_cuda_can_count_strided(const gw_job *job, const gw_scan *scan, const gw_binning *binning);
bool gw_cuda_cells_fit_shared(const gw_job *job, const gw_scan *scan, const gw_binning *binning);
typedef gw_status gw_cuda_counter(const gw_job *job, const gw_scan *scan, const gw_binning *binning,
                                  const gw_tallies *tallies);
gw_cuda_counter gw_cuda_count_rows, gw_cuda_count_strided, gw_cuda_count_cells;

gw_status gw_cuda_clear(const gw_job *job, const gw_tallies *tallies);
gw_status gw_cuda_extremes(gw_job *job, const gw_scan *scan, uint64_t *keys);
gw_status gw_cuda_sort_bytes(gw_dtype dtype, int64_t layers, int64_t cells, int64_t *bytes);
gw_status gw_cuda_sort(gw_job *job, const gw_scan *scan, const gw_buffer *room, gw_curves *curves);
gw_status gw_cuda_fit(gw_job *job, const gw_curves *curves);
gw_status gw_cuda_map(gw_job *job, const gw_scan *scan, const gw_curves *curves);

/* Writes each layer's order keys, with all bits set in those that do not count. */
gw_status gw_cuda_gather(gw_job *job, const gw_scan *scan, void *keys, int64_t *valid);

/* Divides a cut scan among about `blocks`, each with at least `least_cells` and too few cells to
 * overflow a 32-bit counter. Returns the segments for each. */
static inline int64_t gw_block_segments(const gw_scan *scan, int64_t blocks, int64_t least_cells) {
    const int64_t least = gw_divide_up(least_cells, gw_min(scan->segment_cells, scan->length));
    const int64_t even = gw_max(gw_divide_up(scan->layers * scan->layer_segments, blocks), least);
    /* Whole layers where that costs little balance: each is then folded only once. */
    const int64_t whole = gw_round_up(even, scan->layer_segments);
    return gw_min(whole <= even + even / 8 ? whole : even, INT32_MAX / scan->segment_cells);
}

static inline unsigned gw_block_count(const gw_scan *scan, int64_t block_segments) {
    return (unsigned)gw_divide_up(scan->layers * scan->layer_segments, block_segments);
}

/* Calls visit(layer, first, end) with the block's segments in each layer that it reaches. */
template <typename Visit>
GW_DEVICE void gw_for_block_layers(const gw_scan &scan, int64_t block_segments, Visit visit) {
    const int64_t begin = blockIdx.x * block_segments;
    int64_t layer = begin / scan.layer_segments, first = begin - layer * scan.layer_segments;
    for (int64_t left = block_segments; left > 0 && layer < scan.layers; layer++, first = 0) {
        const int64_t end = gw_min(first + left, scan.layer_segments);
        left -= end - first;
        visit(layer, first, end);
    }
}

/* Calls visit(segment, x) with the first of each GW_LANE_CELLS cells, a warp apart, that the thread
 * has in those segments. They may lie past the segment's end. */
template <typename Visit>
GW_DEVICE void gw_for_lane_cells(const gw_scan &scan, int64_t layer, int64_t first, int64_t end,
                                 Visit visit) {
    for (int64_t i = first + threadIdx.x / GW_WARP; i < end; i += blockDim.x / GW_WARP) {
        const gw_segment segment = gw_scan_segment(&scan, layer, i);
        for (int x = threadIdx.x % GW_WARP; x < segment.count; x += GW_WARP_CELLS)
            visit(segment, x);
    }
}

/* Calls visit(zero), of the unsigned type of the elements' size. */
template <typename Visit>
GW_DEVICE void gw_with_bits(gw_dtype dtype, Visit visit) {
    switch (gw_cell_bytes(dtype)) {
    case 1: return visit(uint8_t());
    case 2: return visit(uint16_t());
    case 4: return visit(uint32_t());
    default: return visit(uint64_t());
    }
}

/* Between the operand's byte order and the GPU's. */
template <int COUNT>
GW_DEVICE void gw_order_bytes(const gw_operand &of, gw_element (&cells)[COUNT]) {
    if (of.swapped)
        for (gw_element &cell : cells)
            cell.u64 = gw_swap64(cell.u64) >> (64 - 8 * gw_cell_bytes(of.dtype));
}

/* Cell i is cell place(i) of the row. All are asked for before any is looked at. */
template <int COUNT, typename Place>
GW_DEVICE void gw_load_cells(const gw_operand &of, const char *row, gw_element (&cells)[COUNT],
                             Place place) {
    gw_with_bits(of.dtype, [&](auto bits) {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            cells[i].u64 = __ldg((const decltype(bits) *)(row + (unsigned)place(i) * of.step));
    });
    gw_order_bytes(of, cells);
}

/* Replaces the bits of cells, in the GPU's byte order, by their values. */
template <int COUNT>
GW_DEVICE void gw_decode_cells(gw_dtype dtype, gw_element (&cells)[COUNT]) {
    gw_stack native = {};
    native.dtype = dtype;
    gw_with_decoder<double>(native, [&](auto decode) {
        for (gw_element &cell : cells)
            cell.f64 = decode((typename decltype(decode)::Raw)cell.u64);
    });
}

/* The thread's cells of an operand; the segment's last cell stands in for those past it. */
GW_DEVICE void gw_load_lane(const gw_scan &scan, const gw_segment &segment, int operand, int x,
                            gw_element (&cells)[GW_LANE_CELLS]) {
    gw_load_cells(scan.of[operand], segment.at[operand], cells,
                  [&](int i) { return min(x + i * GW_WARP, segment.count - 1); });
}

/* Bit i is set if the thread's cell i is in the segment and not masked. */
GW_DEVICE unsigned gw_cells_wanted(const gw_scan &scan, const gw_segment &segment, int x) {
    unsigned wanted =
        (1U << min((segment.count - x + GW_WARP - 1) / GW_WARP, (int)GW_LANE_CELLS)) - 1;
    if (!segment.at[GW_MASK])
        return wanted;
    gw_element mask[GW_LANE_CELLS];
    gw_load_lane(scan, segment, GW_MASK, x, mask);
    const gw_order order = gw_order_of(scan.of[GW_MASK].dtype, true);
#pragma unroll
    for (int i = 0; i < GW_LANE_CELLS; i++)
        if (GW_ORDER_KEY(mask[i].u64, order.sign, order.is_float) == order.sign)
            wanted &= ~(1U << i);
    return wanted;
}

/* Follows the channel of a lane's cells, which lie a warp apart, as a multiple of `unit`. */
struct gw_channel_walk {
    unsigned at, step, period;

    __device__ __forceinline__ gw_channel_walk(const gw_scan &scan, const gw_segment &segment,
                                               int x, unsigned unit)
        : at(0), step(0), period(scan.channels * unit) {
        if (scan.channels > 1) {
            at = ((unsigned)(segment.first % scan.channels) + x) % scan.channels * unit;
            step = (unsigned)GW_WARP % scan.channels * unit;
        }
    }

    __device__ __forceinline__ unsigned next() {
        const unsigned now = at;
        at = min(at + step, at + step - period);
        return now;
    }
};

/* The entries of a sorted table that are at or under `value`. */
template <typename Value, typename Index>
GW_DEVICE Index gw_search(const Value *table, Index entries, Value value) {
    Index found = 0;
    for (Index left = entries; left > 0; left /= 2) {
        const Index step = left - left / 2;
        found += __ldg(table + found + step - 1) <= value ? step : 0;
    }
    return found;
}

/* gw_by_limits in the type that it computes in. */
template <typename Real>
struct gw_placer {
    const Real *limits;
    int bins;
    Real origin, scale, offset, margin, most;

    __host__ __device__ explicit gw_placer(const gw_binning &binning)
        : limits((const Real *)binning.limits.limits), bins(binning.bins),
          origin((Real)binning.limits.origin), scale((Real)binning.limits.scale),
          offset((Real)binning.limits.offset), margin((Real)binning.limits.margin),
          most((Real)(binning.bins + 1.5)) {
    }

    __device__ __forceinline__ int guess(Real value) const {
        const Real position = fmin(fmax(fma(value - origin, scale, offset), (Real)0.5), most);
        int slot = (int)position;
        if ((int)(position + margin) != slot)
            slot += value >= __ldg(limits + slot);
        return value == value ? slot : bins + 2;
    }

    __device__ __forceinline__ int search(Real value) const {
        return value == value ? gw_search(limits, bins + 1, value) : bins + 2;
    }
};

/* The slot of a cell of a layer under gw_by_digit; negative if it is left out. */
template <typename Key>
GW_DEVICE int gw_digit_slot(const gw_by_digit &by, const gw_order &order, int64_t layer, Key bits) {
    const Key key = GW_ORDER_KEY(bits, (Key)order.sign, order.is_float);
    const Key prefix = key >> by.shift >> by.bits;
    const ulonglong2 wanted =
        by.is_first ? ulonglong2{} : __ldg((const ulonglong2 *)by.prefixes + layer);
    const int digits = 1 << by.bits, slot = 1 + ((int)(key >> by.shift) & (digits - 1));
    const int matched = prefix == (Key)wanted.x   ? slot
                        : prefix == (Key)wanted.y ? slot + digits
                                                  : -1;
    return key >= (Key)order.least && key <= (Key)order.most ? matched : -1;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
/* These GPUs cannot add float64 atomically. Bits are compared, as a NaN equals nothing. */
GW_DEVICE void atomicAdd(double *total, double amount) {
    unsigned long long *word = (unsigned long long *)total, found = *word, expected;
    do {
        expected = found;
        const double sum = __longlong_as_double(expected) + amount;
        found = atomicCAS(word, expected, __double_as_longlong(sum));
    } while (found != expected);
}
#endif

/* `Sum` is double for weights, else an integer. */
template <typename Sum>
GW_DEVICE void gw_add_to_slot(const gw_tallies &tallies, int64_t layer, int slot, Sum sum) {
    void *total = gw_slot_address(&tallies, layer, slot);
    if (total && (Sum)0.5 != 0)
        atomicAdd((double *)total, (double)sum);
    else if (total)
        atomicAdd((unsigned long long *)total, (unsigned long long)sum);
}

/* Adds each lane's sum to its slot of its channel, with one atomic for a run of lanes that share
 * both. The whole warp calls it. */
template <typename Sum>
GW_DEVICE void gw_fold_warp(const gw_tallies &tallies, int64_t first_layer, int channel, int slot,
                            Sum sum) {
    const int lane = threadIdx.x % GW_WARP;
    const int64_t place = (int64_t)channel << 32 | slot;
    const bool starts_run = __shfl_up_sync(GW_ALL_LANES, place, 1) != place || lane == 0;
    const unsigned starts = __ballot_sync(GW_ALL_LANES, starts_run);
    if (starts != GW_ALL_LANES) {
        const unsigned later = starts >> lane >> 1;
        const int run = later ? __ffs((int)later) : GW_WARP - lane;
        for (int distance = 1; distance < GW_WARP; distance *= 2) {
            const Sum other = __shfl_down_sync(GW_ALL_LANES, sum, distance);
            sum += distance < run ? other : 0;
        }
    }
    if (starts_run && sum != 0)
        gw_add_to_slot(tallies, first_layer + channel, slot, sum);
}

/* Sums and zeroes a counter's copies, each lane starting in a different bank. */
template <typename Sum>
GW_DEVICE Sum gw_take_copies(Sum *counter, int copies) {
    Sum sum = 0;
    for (int i = 0; i < copies; i++) {
        const int copy = (i + threadIdx.x * copies / GW_WARP) & (copies - 1);
        sum += counter[copy];
        counter[copy] = 0;
    }
    return sum;
}

/* The most copies of `counters`, up to one for each lane, that fit and that `cells` repay. */
static inline int gw_choose_copies(int64_t counters, int64_t room, int64_t cells) {
    int copies = 1;
    while (copies < GW_WARP && 2 * copies * counters <= gw_min(room, cells / 4))
        copies *= 2;
    return copies;
}

#endif
