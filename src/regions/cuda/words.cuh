/* A mask as 32-bit words, one for each thread. Each row starts a word, and the bits past its end
 * are 0. The words of a warp cover consecutive cells, which it reads and writes together. */
#ifndef GW_REGIONS_WORDS_CUH
#define GW_REGIONS_WORDS_CUH

#include "cuda/cells.cuh"
#include "cuda/tiling.cuh"
#include "regions/cuda/gpu.h"

enum {
    GW_WORD_THREADS = 256
};

constexpr unsigned GW_ALL_LANES = ~0U;

struct gw_words {
    gw_mask mask;
    gw_divisor per_row, height, depth;
    int64_t count, blocks;
    uint32_t *bits;
};

static inline gw_words gw_words_carve(const gw_mask &mask, gw_carving *carving) {
    const int64_t per_row = gw_divide_up(mask.size[GW_X], GW_WARP), count = per_row * mask.rows;
    return {mask,
            gw_divisor_make(per_row),
            gw_divisor_make(mask.size[GW_Y]),
            gw_divisor_make(mask.size[GW_Z]),
            count,
            gw_divide_up(count, GW_WORD_THREADS),
            (uint32_t *)gw_carve(carving, count, sizeof(uint32_t))};
}

/* A thread for each of `count` items. */
template <typename Kernel, typename... Arguments>
static gw_status gw_launch_each(const gw_job *job, const char *name, Kernel kernel, int64_t count,
                                const Arguments &...arguments) {
    const int64_t blocks = gw_divide_up(count, GW_WORD_THREADS);
    if (blocks > INT32_MAX)
        return GW_FAIL(GW_ERROR_MEMORY, "the input is too large for a GPU's %s", name);
    return blocks ? gw_launch(job, name, kernel, (unsigned)blocks, GW_WORD_THREADS, 0, arguments...)
                  : GW_OK;
}

GW_DEVICE int64_t gw_thread_item() {
    return (int64_t)blockIdx.x * GW_WORD_THREADS + threadIdx.x;
}

struct gw_word_place {
    int64_t word, row, x, cell;
    int cells; /* 0 past the last word */
};

GW_DEVICE gw_word_place gw_own_word(const gw_words &words) {
    gw_word_place at;
    at.word = at.row = gw_thread_item();
    at.x = gw_take_digit(at.row, words.per_row) * GW_WARP;
    at.cell = at.row * words.mask.size[GW_X] + at.x;
    at.cells = at.word < words.count ? (int)gw_min(words.mask.size[GW_X] - at.x, GW_WARP) : 0;
    return at;
}

/* Calls visit(lane, first cell, cells) for the words of a warp, SHARING lanes at a time to each. */
template <int SHARING, typename Visit>
GW_DEVICE void gw_each_warp_word(const gw_word_place &at, Visit visit) {
    const int64_t first = __shfl_sync(GW_ALL_LANES, at.cell, 0);
    const int span = (int)(at.cell - first) << 6 | at.cells;
#pragma unroll 8
    for (int i = 0; i < SHARING; i++) {
        const int lane = i * (GW_WARP / SHARING) + threadIdx.x % GW_WARP / SHARING;
        const int other = __shfl_sync(GW_ALL_LANES, span, lane);
        visit(lane, first + (other >> 6), other & 63);
    }
}

template <typename Cell>
GW_DEVICE uint32_t gw_vote_word(const gw_mask &mask, const gw_word_place &at) {
    const int own = threadIdx.x % GW_WARP;
    uint32_t column = 0, word = 0; /* bit i of the first is this lane's cell of word i */
    gw_each_warp_word<GW_WARP>(at, [&](int lane, int64_t cell, int cells) {
        const Cell value = own < cells ? __ldg((const Cell *)mask.data + cell + own) : 0;
        column |= (uint32_t)((value & (Cell)mask.significant) != 0) << lane;
    });
#pragma unroll 8
    for (int lane = 0; lane < GW_WARP; lane++) {
        const uint32_t votes = __ballot_sync(GW_ALL_LANES, column >> lane & 1);
        word = lane == own ? votes : word;
    }
    return word;
}

GW_DEVICE uint32_t gw_pack_bytes(const char *from, int cells) {
    uint32_t word = 0;
#pragma unroll
    for (int first = 0; first < GW_WARP; first += GW_VECTOR_BYTES) {
        const uint4 bytes = first < cells ? __ldg((const uint4 *)(from + first)) : uint4{};
        const uint32_t fours[] = {bytes.x, bytes.y, bytes.z, bytes.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const uint32_t tops = (((fours[i] & 0x7f7f7f7f) + 0x7f7f7f7f) | fours[i]) & 0x80808080;
            word |= tops * 0x00204081 >> 28 << (first + 4 * i);
        }
    }
    return word;
}

/* The thread's word of the foreground or of the zeros. The whole warp calls it. */
GW_DEVICE uint32_t gw_pack_word(const gw_mask &mask, const gw_word_place &at, bool of_zeros) {
    const bool vectors = ((uintptr_t)mask.data | mask.size[GW_X]) % GW_VECTOR_BYTES == 0;
    const uint32_t word = mask.bytes == 8   ? gw_vote_word<uint64_t>(mask, at)
                          : mask.bytes == 4 ? gw_vote_word<uint32_t>(mask, at)
                          : mask.bytes == 2 ? gw_vote_word<uint16_t>(mask, at)
                          : vectors         ? gw_pack_bytes(mask.data + at.cell, at.cells)
                                            : gw_vote_word<uint8_t>(mask, at);
    return of_zeros ? ~word & (uint32_t)((1ULL << at.cells) - 1) : word;
}

/* Stores value(thread, bit) in each cell of the warp's words, where `thread` is the word's. A lane
 * takes LANES cells at once if all rows are aligned for that. */
template <int LANES, typename Cell, typename Value>
GW_DEVICE void gw_unpack_words(const gw_mask &mask, const gw_word_place &at, Cell *to,
                               Value value) {
    const int warp_start = threadIdx.x / GW_WARP * GW_WARP;
    const auto store = [&](auto vector) {
        constexpr int COUNT = sizeof vector / sizeof(Cell);
        const int bit = threadIdx.x * COUNT % GW_WARP;
        gw_each_warp_word<GW_WARP / COUNT>(at, [&](int lane, int64_t cell, int cells) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                vector.at[i] = value(warp_start + lane, bit + i);
            if (bit < cells)
                *(decltype(vector) *)(to + cell + bit) = vector;
        });
    };
    __syncwarp();
    if (((uintptr_t)to / sizeof(Cell) | mask.size[GW_X]) % LANES == 0)
        store(gw_vector<Cell, LANES>());
    else
        store(gw_vector<Cell, 1>());
}

#endif
