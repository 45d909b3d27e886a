/* A block's counters in shared memory, for any rule whose keys are cheap to find.
 *
 * They are laid out [channel][index][copy]. With a copy for each lane no two lanes meet in a bank,
 * whatever the data; with fewer, the GPU merges increments of one counter. A spare index takes the
 * cells that are left out, which is cheaper than branching around them.
 *
 * Counters too many for 32 bits each are *packed* two to a word. A thread that sees its addition
 * wrap a half notes that in a list, so nothing is lost and no barrier is needed. Where even packed
 * words do not fit, each row of the grid reads all the data and keeps one *slice* of them. */
#ifndef GW_HISTOGRAM_CUDA_COUNTERS_CUH
#define GW_HISTOGRAM_CUDA_COUNTERS_CUH

#include "histogram/cuda/gpu.cuh"

enum {
    GW_COUNT_THREADS = 1024,         /* on a multiprocessor, which leaves each 64 registers */
    GW_PACKED_BLOCK_CELLS = 1 << 26, /* between folds; they wrap a half at most 1,024 times, */
    GW_WRAP_LIST_WORDS = 1040        /* and the list also holds its length and wraps by carries */
};

struct gw_counters {
    int indices; /* counters in one copy of a channel */
    int copies;
    int words;  /* that hold counts; the spare index, or the list of wraps, follows them */
    int halves; /* 0, or where packed: index i + halves is the upper half of word i */
    int slices;
    int threads;
    int64_t block_segments;
    bool clears; /* each block has whole layers, and zeroes their results itself */
};

/* A counting kernel's arguments. */
struct gw_counting {
    gw_scan scan;
    gw_binning binning;
    gw_placer<float> placer;
    gw_placer<double> wide_placer;
    gw_order order;
    gw_tallies tallies;
    gw_counters counters;
    unsigned selectors[2]; /* for __byte_perm(): the wider values of a word, in native order */
};

/* Whether keys come from the bits of 8- and 16-bit values or from a float32 guess. Only those have
 * kernels for vectors, masks and packed counters. */
static inline bool gw_is_narrow(const gw_binning *binning) {
    return binning->kind == GW_BY_BITS ||
           (binning->kind == GW_BY_LIMITS && binning->limits.can_guess &&
            binning->limits.real == GW_FLOAT32);
}

/* How many slices the counters for a scan need: 0 if they fit unpacked, and -1 if they will not
 * serve for its rule or size. */
int gw_counters_slices(const gw_job *job, const gw_scan *scan, const gw_binning *binning);

/* Lays out the counters, divides the scan into segments of `segment_cells`, and launches. */
gw_status gw_counters_launch(const gw_job *job, const char *name, void (*kernel)(gw_counting),
                             const gw_scan *scan, int segment_cells, const gw_binning *binning,
                             const gw_tallies *tallies);

/* The counter for value `place` of a word. `Cell` is the unsigned type of the element's size.
 * Bytes, and 16-bit values when packed, are their own index: the key is found when folding. */
template <typename Cell, bool PACKED>
GW_DEVICE int gw_index_of(const gw_counting &all, unsigned word, int place) {
    if (sizeof(Cell) == 1)
        return (int)__byte_perm(word, 0, 0x4440 + place);
    const unsigned bits = __byte_perm(word, 0, all.selectors[place]);
    if (sizeof(Cell) == 4)
        return all.placer.guess(__uint_as_float(bits));
    return PACKED ? (int)bits : gw_bits_key(&all.binning.bits, bits);
}

/* Indices past the last key add up to nothing, so they may share its slot. */
template <typename Cell, bool PACKED>
GW_DEVICE int gw_slot_of(const gw_counting &all, int index) {
    const bool is_pattern = sizeof(Cell) == 1 || (sizeof(Cell) == 2 && PACKED);
    const int key = is_pattern ? gw_bits_key(&all.binning.bits, index) : index;
    return gw_key_slot(&all.binning, min(key, all.binning.keys - 1));
}

/* The lane's copy of a channel's counter 0. */
GW_DEVICE unsigned *gw_lane_counters(const gw_counters &counters, int channel) {
    return gw_shared<unsigned>() + channel * counters.indices * counters.copies +
           (threadIdx.x & (counters.copies - 1));
}

/* ---- Packed counters ---- */

enum : unsigned {
    GW_TOP_BITS = 0x80008000U,
    GW_LOWER_WRAPPED = 1U << 30, /* flags beside a word's number in the list */
    GW_WORD_WRAPPED = 1U << 31
};

struct gw_addition {
    int word;
    unsigned increment;
};

/* With SLICED, an index outside the block's slice, or a negative one, adds nothing. */
template <typename Cell, bool SLICED>
GW_DEVICE gw_addition gw_addition_at(const gw_counters &counters, int index, unsigned amount) {
    const int halves = sizeof(Cell) == 2 ? 1 << 15 : counters.halves;
    const int upper = sizeof(Cell) == 2 && !SLICED ? index >> 15 : index >= halves;
    const int word = index - upper * halves - (SLICED ? blockIdx.y * counters.words : 0);
    if (SLICED && (unsigned)word >= (unsigned)counters.words)
        return {(int)(threadIdx.x % GW_WARP), 0};
    return {word, amount + upper * (amount * 0xffff)};
}

/* Adds `amount`, under 2^15, at each index. A half can then only wrap from a set top bit. */
template <typename Cell, bool SLICED, int COUNT>
GW_DEVICE void gw_add_packed(const gw_counters &counters, const int (&indices)[COUNT],
                             unsigned amount) {
    unsigned before[COUNT], seen = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const gw_addition add = gw_addition_at<Cell, SLICED>(counters, indices[i], amount);
        seen |= before[i] = atomicAdd(gw_shared<unsigned>() + add.word, add.increment);
    }
    if (!(seen & GW_TOP_BITS))
        return;
    unsigned *list = gw_shared<unsigned>() + counters.words;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const gw_addition add = gw_addition_at<Cell, SLICED>(counters, indices[i], amount);
        const unsigned fallen = before[i] & ~(before[i] + add.increment) & GW_TOP_BITS;
        if (fallen)
            list[1 + atomicAdd(list, 1)] =
                add.word | (fallen & GW_WORD_WRAPPED) | (fallen & 0xffff ? GW_LOWER_WRAPPED : 0);
    }
}

/* For `cells` with one index. Additions to a word take turns, so lanes that agree add together. */
template <typename Cell, bool SLICED>
GW_DEVICE void gw_add_packed_alike(const gw_counters &counters, int index, int cells) {
#if __CUDA_ARCH__ >= 700
    const unsigned alike = __match_any_sync(__activemask(), index);
#else
    const unsigned alike = 1U << threadIdx.x % GW_WARP; /* each lane adds for itself */
#endif
    if (threadIdx.x % GW_WARP == __ffs((int)alike) - 1)
        gw_add_packed<Cell, SLICED, 1>(counters, {index}, cells * __popc(alike));
}

/* A word is the sum of its increments modulo 2^32. So a lower half that wrapped has lost 65,536
 * and given the upper half 1, and a word that wrapped has lost 65,536 from the upper. */
template <typename Cell>
GW_DEVICE void gw_fold_wraps(const gw_counting &all, int64_t layer) {
    unsigned *list = gw_shared<unsigned>() + all.counters.words;
    for (unsigned i = threadIdx.x; i < list[0]; i += blockDim.x) {
        const unsigned entry = list[1 + i];
        const int lower = blockIdx.y * all.counters.words + (entry & (GW_LOWER_WRAPPED - 1));
        const int64_t carries = (entry & GW_LOWER_WRAPPED) != 0;
        gw_add_to_slot(all.tallies, layer, gw_slot_of<Cell, true>(all, lower), carries << 16);
        gw_add_to_slot(all.tallies, layer, gw_slot_of<Cell, true>(all, lower + all.counters.halves),
                       (entry & GW_WORD_WRAPPED ? 1 << 16 : 0) - carries);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        list[0] = 0;
}

/* ---- A block's work ---- */

/* Moves the counters into the results, leaving them zero. */
template <typename Cell, bool PACKED>
GW_DEVICE void gw_fold_counters(const gw_counting &all, int64_t layer) {
    const gw_counters &counters = all.counters;
    const int count = counters.words / counters.copies;
    for (int start = threadIdx.x / GW_WARP * GW_WARP; start < count; start += blockDim.x) {
        const int i = start + threadIdx.x % GW_WARP;
        const unsigned sum =
            i < count ? gw_take_copies(gw_shared<unsigned>() + i * counters.copies, counters.copies)
                      : 0;
        if (!__any_sync(GW_ALL_LANES, sum))
            continue;
        if (PACKED) {
            const int lower = blockIdx.y * counters.words + i, upper = lower + counters.halves;
            gw_fold_warp(all.tallies, layer, 0, gw_slot_of<Cell, true>(all, lower), sum & 0xffff);
            gw_fold_warp(all.tallies, layer, 0, gw_slot_of<Cell, true>(all, upper), sum >> 16);
        } else {
            const int channel = all.scan.channels == 1 ? 0 : i / counters.indices;
            gw_fold_warp(all.tallies, layer * all.scan.channels, channel,
                         gw_slot_of<Cell, false>(all, i - channel * counters.indices), sum);
        }
    }
    if (PACKED)
        gw_fold_wraps<Cell>(all, layer);
}

/* Zeroed just before they are added to, the results are written to memory only once. */
GW_DEVICE void gw_clear_layer(const gw_counting &all, int64_t layer) {
#pragma unroll 1
    for (int channel = 0; channel < all.scan.channels; channel++)
#pragma unroll 1
        for (int slot = threadIdx.x; slot < all.binning.bins + GW_EXTRA_SLOTS; slot += blockDim.x)
            if (void *total =
                    gw_slot_address(&all.tallies, layer * all.scan.channels + channel, slot))
                *(int64_t *)total = 0;
}

/* A kernel's body. Each warp calls count_segment(layer, segment) on its share. */
template <typename Cell, bool PACKED, typename CountSegment>
GW_DEVICE void gw_count_block(const gw_counting &all, CountSegment count_segment) {
    for (int i = threadIdx.x; i <= all.counters.words; i += blockDim.x)
        gw_shared<unsigned>()[i] = 0;
    gw_for_block_layers(
        all.scan, all.counters.block_segments, [&](int64_t layer, int64_t first, int64_t end) {
            if (all.counters.clears)
                gw_clear_layer(all, layer);
            __syncthreads();
            for (int64_t i = first + threadIdx.x / GW_WARP; i < end; i += blockDim.x / GW_WARP)
                count_segment(layer, i);
            __syncthreads();
            gw_fold_counters<Cell, PACKED>(all, layer);
        });
}

#endif
