/* What the rank filters' kernels share: keys in words, and moving tiles of them.
 *
 * Cells of one or two bytes go two to a word, one from each of two tiles that lie one below the
 * other. A neighbour along any axis is then a whole word away, and one instruction compares both.
 * A thread loads and stores down a column, so it applies the rule along x once. */
#ifndef GW_RANK_GPU_CUH
#define GW_RANK_GPU_CUH

#include "cuda/tiling.cuh"
#include "rank/backend.h"

#include <type_traits>

enum {
    GW_RANK_THREADS = 256,
    GW_RANK_SIGNAL_LOADS = 8 /* that a thread has in flight along x */
};

/* A pass's route. */
enum {
    GW_RANK_BY_NETWORK,
    GW_RANK_BY_SORTING,
    GW_RANK_BY_PLANES,
    GW_RANK_BY_HISTOGRAM
};

/* A pass as a kernel sees it. */
struct gw_rank_frame {
    gw_stack input, output;
    gw_tiling tiling;
    gw_rank_keys keys;
    gw_boundary rule[3];
    int64_t origin[3];
    uint64_t fill;
    uint64_t key_mask,
        magnitude; /* a word's GW_RANK_INTEGER_KEY() of 0; a float's bits but its sign, else 0 */
    uint32_t output_order; /* of a word's bytes, for __byte_perm() */
    int size[3], window[3], pitch, rows, planes;
    int span_shift; /* log2 of the threads along a row */
    int rank;
    bool merges, omits;
    bool signal; /* a layer and a tile are each one row, and the same one */
};

gw_rank_frame gw_rank_frame_of(const gw_rank_pass *pass, int lanes, const gw_stack *input,
                               const gw_stack *output);

gw_tile_limits gw_rank_fold_limits(const gw_job *job, gw_dtype dtype);
gw_status gw_rank_fold(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                       const gw_stack *output);

int64_t gw_rank_box_side(const gw_job *job);
void gw_rank_box_prepare(gw_rank_pass *pass);
gw_status gw_rank_box(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                      const gw_stack *output);

/* For a pass with a network, which takes the arrays that do not suit. */
bool gw_rank_suits_patches(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                           const gw_stack *output);
gw_status gw_rank_patches(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                          const gw_stack *output);

void gw_rank_raise_prepare(gw_rank_pass *pass);
gw_status gw_rank_raise(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                        const gw_stack *output);

/* Each `_prepare` sets the route and the tile; the first is false if the pass has no network. */
bool gw_rank_network_prepare(const gw_job *job, gw_rank_pass *pass);
gw_status gw_rank_network_run(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                              const gw_stack *output);
gw_status gw_rank_radix_prepare(const gw_job *job, gw_rank_pass *pass);
gw_status gw_rank_radix_run(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                            const gw_stack *output);

template <typename Use>
static gw_status gw_rank_with_cell(gw_dtype dtype, Use use) {
    switch (gw_element_size(dtype)) {
    case 1: return use(uint8_t());
    case 2: return use(uint16_t());
    case 4: return use(uint32_t());
    default: return use(uint64_t());
    }
}

static inline int gw_rank_lanes(gw_dtype dtype) {
    return gw_element_size(dtype) <= 2 ? 2 : 1;
}

static inline int gw_rank_word_bytes(gw_dtype dtype) {
    return gw_element_size(dtype) == 8 ? 8 : 4;
}

GW_RARELY int64_t gw_rank_outer_index(gw_boundary rule, int64_t i, int64_t n) {
    return gw_boundary_index(rule, i, n);
}

/* Of the input, along an axis. */
GW_DEVICE int64_t gw_rank_index(const gw_rank_frame &frame, int axis, int64_t i) {
    const int64_t n = frame.input.size[axis];
    return (uint64_t)i < (uint64_t)n ? i : gw_rank_outer_index(frame.rule[axis], i, n);
}

template <typename Cell>
struct gw_words {
    static constexpr int LANES = sizeof(Cell) <= 2 ? 2 : 1;
    typedef std::conditional_t<sizeof(Cell) == 8, uint64_t, uint32_t> Word;

    GW_DEVICE Word pack(Cell first, [[maybe_unused]] Cell second) {
        if constexpr (LANES == 2)
            return first | (Word)second << 16;
        else
            return first;
    }

    GW_DEVICE Cell lane(Word word, int nth) {
        return (Cell)(word >> 16 * nth);
    }

    GW_DEVICE Word least(Word a, Word b) {
        if constexpr (LANES == 2)
            return __vminu2(a, b);
        else
            return a < b ? a : b;
    }

    GW_DEVICE Word greatest(Word a, Word b) {
        if constexpr (LANES == 2)
            return __vmaxu2(a, b);
        else
            return a < b ? b : a;
    }

    GW_DEVICE Word swap(Word word) {
        if constexpr (sizeof(Cell) == 8)
            return gw_swap64(word);
        else
            return __byte_perm(word, 0, LANES == 2 ? 0x2301 : 0x0123);
    }

    /* Inverts the magnitude of each negative float. */
    GW_DEVICE Word flip(const gw_rank_frame &frame, Word word) {
        return word ^ (word >> (8 * sizeof(Cell) - 1) & pack(1, 1)) * (Word)frame.magnitude;
    }

    /* Replaces each NaN by the one that has keys.nan as its key. */
    GW_RARELY Word with_one_nan(const gw_rank_keys &keys, Word word) {
        const Cell a = lane(word, 0), b = lane(word, LANES - 1);
        const Cell nan = GW_RANK_FLOAT_BITS(Cell, keys, (Cell)keys.nan);
        return pack(GW_RANK_IS_NAN(Cell, keys, a) ? nan : a,
                    GW_RANK_IS_NAN(Cell, keys, b) ? nan : b);
    }

    /* From an array's bits to the keys of rank/keys.h. Returns whether it met a NaN. Integer
     * instructions bound these kernels, so one test serves all the words. */
    template <int COUNT>
    GW_DEVICE bool encode(const gw_rank_frame &frame, bool swapped, Word (&words)[COUNT]) {
        if (sizeof(Cell) > 1 && swapped)
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                words[i] = swap(words[i]);
        if (sizeof(Cell) == 1 && frame.keys.is_bool)
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                words[i] = least(words[i], pack(1, 1));
        if (sizeof(Cell) == 1 || !frame.keys.is_float) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                words[i] ^= (Word)frame.key_mask;
            return false;
        }
        /* Doubling drops the sign; the first lane's becomes the second's lowest bit. */
        const Cell top = (Cell)(2 * frame.keys.infinity + 1);
        Word most = pack(top, top);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            most = greatest(most, 2 * words[i]);
        const bool has_nan = most != pack(top, top);
        if (has_nan)
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                words[i] = with_one_nan(frame.keys, words[i]);
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            words[i] = flip(frame, words[i]) ^ (Word)frame.key_mask;
        return has_nan;
    }

    /* From keys to the output's bits, without a branch. */
    GW_DEVICE Word decode(const gw_rank_frame &frame, Word word) {
        word ^= (Word)frame.key_mask;
        if constexpr (sizeof(Cell) == 1)
            return word;
        else if constexpr (sizeof(Cell) == 8)
            return frame.output.swapped ? swap(flip(frame, word)) : flip(frame, word);
        else
            return __byte_perm(flip(frame, word), 0, frame.output_order);
    }
};

/* A column whose stride fits 32 bits, so that one instruction finds a row. The compiler is kept
 * from seeing where its parts come from, or it takes several. */
struct gw_rank_rows {
    char *first;
    int stride;

    __device__ __forceinline__ gw_rank_rows(const char *column, const gw_stack &stack)
        : first((char *)column), stride((int)gw_fresh((unsigned)stack.stride[GW_Y])) {
        asm volatile("" : "+l"(first));
    }

    __device__ __forceinline__ char *operator[](int row) const {
        return first + (int64_t)row * stride;
    }
};

/* NULL for a column that is all fill. */
GW_DEVICE const char *gw_rank_column(const gw_rank_frame &frame, const char *layer, int64_t z,
                                     int64_t x) {
    z = gw_rank_index(frame, GW_Z, z);
    x = gw_rank_index(frame, GW_X, x);
    return z == GW_OUTSIDE || x == GW_OUTSIDE ? NULL
                                              : layer + gw_stack_offset(&frame.input, z, 0, x);
}

/* The input's bits in row y of a column. */
template <typename Cell>
GW_DEVICE Cell gw_rank_read(const gw_rank_frame &frame, const char *column, int64_t y) {
    y = gw_rank_index(frame, GW_Y, y);
    return !column || y == GW_OUTSIDE ? (Cell)frame.fill
                                      : *(const Cell *)(column + y * frame.input.stride[GW_Y]);
}

/* A thread's place in a block that works down the columns of a tile. */
struct gw_rank_thread {
    int x, span, group, groups;
};

GW_DEVICE gw_rank_thread gw_rank_thread_of(const gw_rank_frame &frame) {
    const int span = 1 << frame.span_shift;
    return {(int)threadIdx.x & (span - 1), span, (int)threadIdx.x >> frame.span_shift,
            GW_RANK_THREADS >> frame.span_shift};
}

/* A column's cells in one lane of a tile. Rows outside the array read the nearest inside. */
struct gw_rank_lane {
    int64_t offset; /* bytes from the column to the first row that is read */
    int row, last;  /* the thread's first row and the last that is read, counted from that one */

    __device__ __forceinline__ gw_rank_lane(const gw_rank_frame &frame, int64_t top, int group) {
        const int64_t end = frame.input.size[GW_Y] - 1, first = gw_clamp(top, 0, end);
        offset = first * frame.input.stride[GW_Y];
        row = (int)gw_clamp(top - first, -frame.rows, 0) + group;
        last = (int)(gw_clamp(top + frame.rows - 1, 0, end) - first);
    }

    __device__ __forceinline__ int clamped(int down) const {
        return max(min(row + down, last), 0);
    }
};

/* Loads every `groups`th row of a column from `first` on, up to BATCH, all in flight at once.
 * Reading too many costs less than a test for each. */
template <typename Cell, int BATCH, typename Word>
GW_DEVICE bool gw_rank_load_run(const gw_rank_frame &frame, const char *column,
                                const gw_rank_lane (&lanes)[2], int groups, int first, int count,
                                Word *to) {
    typedef gw_words<Cell> W;
    const gw_rank_rows upper(column + lanes[0].offset, frame.input);
    const gw_rank_rows lower(column + lanes[1].offset, frame.input);
    Word words[BATCH];
    groups = (int)gw_fresh(groups);
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const int down = (first + i) * groups;
        words[i] = __ldg((const Cell *)upper[lanes[0].clamped(down)]);
        if constexpr (W::LANES == 2)
            words[i] =
                __byte_perm(words[i], __ldg((const Cell *)lower[lanes[1].clamped(down)]), 0x5410);
    }
    const bool has_nan = W::encode(frame, frame.input.swapped, words);
    const int step = (int)gw_fresh(groups * frame.pitch * (int)sizeof(Word));
    const int last = (int)gw_fresh(count - 1 - first);
    char *start = (char *)to + first * step;
#pragma unroll
    for (int i = BATCH - 1; i >= 0; i--) /* those past the last are overwritten */
        *(Word *)(start + min(i, last) * step) = words[i];
    return has_nan;
}

/* Loads a signal's tile. With no column to go down, a thread's batches lie along x. */
template <typename Cell, typename Word>
GW_DEVICE bool gw_rank_load_signal(const gw_rank_frame &frame, const char *layer, int64_t left,
                                   int width, Word *tile) {
    typedef gw_words<Cell> W;
    bool has_nan = false;
#pragma unroll 1
    for (int first = threadIdx.x; first < width; first += GW_RANK_SIGNAL_LOADS * GW_RANK_THREADS) {
        int64_t cells[GW_RANK_SIGNAL_LOADS];
        Word words[GW_RANK_SIGNAL_LOADS];
#pragma unroll
        for (int i = 0; i < GW_RANK_SIGNAL_LOADS; i++)
            cells[i] =
                gw_rank_index(frame, GW_X, left + min(first + i * GW_RANK_THREADS, width - 1));
#pragma unroll
        for (int i = 0; i < GW_RANK_SIGNAL_LOADS; i++)
            words[i] = cells[i] == GW_OUTSIDE
                           ? (Cell)frame.fill
                           : __ldg((const Cell *)(layer + cells[i] * frame.input.stride[GW_X]));
        has_nan |= W::encode(frame, frame.input.swapped, words);
#pragma unroll
        for (int i = 0; i < GW_RANK_SIGNAL_LOADS; i++)
            if (first + i * GW_RANK_THREADS < width)
                tile[first + i * GW_RANK_THREADS] = words[i];
    }
    return has_nan;
}

/* Whether a row lies outside the array, and in some output's window. */
GW_DEVICE bool gw_rank_is_ruled(const gw_rank_frame &frame, int64_t y) {
    return (uint64_t)y >= (uint64_t)frame.input.size[GW_Y] &&
           y < frame.output.size[GW_Y] + frame.origin[GW_Y] + frame.window[GW_Y] - 1;
}

/* Loads the tile of the outputs from `corner` on. Returns whether this thread may have met a NaN. A
 * block spends most of its life waiting for its loads, so BATCH should be a thread's whole share.
 * Rows outside the array are clamped, and then put right one by one if the rule is another. */
template <typename Cell, int BATCH>
GW_DEVICE bool gw_rank_load(const gw_rank_frame &frame, const gw_corner &corner,
                            typename gw_words<Cell>::Word *tile) {
    typedef gw_words<Cell> W;
    const char *layer = gw_layer_at(frame.input, corner.layer);
    const int width = frame.size[GW_X] + frame.window[GW_X] - 1;
    if (frame.signal)
        return gw_rank_load_signal<Cell>(frame, layer, corner.x + frame.origin[GW_X], width, tile);
    gw_rank_thread me = gw_rank_thread_of(frame);
    /* Where sharing out the rows would leave batches half empty, each group takes whole planes. */
    const bool by_plane = frame.planes >= me.groups && 2 * frame.rows <= BATCH * me.groups;
    const int first_plane = by_plane ? me.group : 0, plane_step = by_plane ? me.groups : 1;
    if (by_plane)
        me = {me.x, me.span, 0, 1};
    const int64_t top = corner.y + frame.origin[GW_Y], stride = frame.input.stride[GW_Y];
    const int below = (W::LANES - 1) * frame.size[GW_Y];
    const gw_rank_lane lanes[] = {{frame, top, me.group}, {frame, top + below, me.group}};
    const bool clamped = frame.rule[GW_Y] == GW_BOUNDARY_CLAMP ||
                         (top >= 0 && top + below + frame.rows <= frame.input.size[GW_Y]);
    const int mine = (frame.rows - me.group + me.groups - 1) >> (__ffs(me.groups) - 1);
    bool has_nan = false;
    for (int z = first_plane; z < frame.planes; z += plane_step)
        for (int x = me.x; x < width; x += me.span) {
            const char *column = gw_rank_column(frame, layer, corner.z + frame.origin[GW_Z] + z,
                                                corner.x + frame.origin[GW_X] + x);
            auto *to = tile + (z * frame.rows + me.group) * frame.pitch + x;
            const bool batched = column && stride == (int)stride;
#pragma unroll 1
            for (int i = 0; batched && i < mine && mine > 2; i += BATCH)
                has_nan |=
                    gw_rank_load_run<Cell, BATCH>(frame, column, lanes, me.groups, i, mine, to);
            if (batched && (mine == 1 || mine == 2))
                has_nan |= gw_rank_load_run<Cell, 2>(frame, column, lanes, me.groups, 0, mine, to);
            if (batched && clamped)
                continue;
#pragma unroll 1
            for (int y = me.group; y < frame.rows; y += me.groups, to += me.groups * frame.pitch) {
                if (batched && !gw_rank_is_ruled(frame, top + y) &&
                    !gw_rank_is_ruled(frame, top + below + y))
                    continue;
                const Cell first = gw_rank_read<Cell>(frame, column, top + y);
                typename W::Word word[] = {W::pack(
                    first, W::LANES == 2 ? gw_rank_read<Cell>(frame, column, top + below + y) : 0)};
                has_nan |= W::encode(frame, frame.input.swapped, word);
                *to = word[0];
            }
        }
    return has_nan;
}

GW_RARELY int64_t gw_rank_layer_offset(const gw_stack &stack, int64_t layer) {
    return gw_stack_layer(&stack, layer) - stack.data;
}

/* A tile's outputs that lie in the array. */
template <typename Cell>
struct gw_rank_outputs {
    typedef gw_words<Cell> W;
    char *corner;
    int64_t below;           /* bytes from the first lane to the second */
    int size[3], lower_rows; /* the second lane's rows; 0 or less if it has none */

    __device__ __forceinline__ gw_rank_outputs(const gw_rank_frame &frame, const gw_corner &at) {
        const int64_t first[] = {at.z, at.y, at.x}, *whole = frame.output.size;
        /* Unlike gw_cell_at(), this lets the compiler see that stores go to global memory. */
        const gw_stack &stack = frame.output;
        corner = stack.data + gw_stack_offset(&stack, at.z, at.y, at.x) +
                 (stack.layer_axes == 1 ? at.layer * stack.layer_stride[0]
                                        : gw_rank_layer_offset(stack, at.layer));
        below = frame.size[GW_Y] * frame.output.stride[GW_Y];
#pragma unroll
        for (int axis = 0; axis < 3; axis++)
            size[axis] = (int)gw_min(frame.size[axis], whole[axis] - first[axis]);
        lower_rows = (int)gw_min(frame.size[GW_Y], whole[GW_Y] - at.y - frame.size[GW_Y]);
    }

    /* `at` is in row y, which is below size[GW_Y]. */
    __device__ __forceinline__ void put(const gw_rank_frame &frame, char *at, int y,
                                        typename W::Word key) const {
        const auto bits = W::decode(frame, key);
        *(Cell *)at = W::lane(bits, 0);
        if (W::LANES == 2 && y < lower_rows)
            *(Cell *)(at + below) = W::lane(bits, 1);
    }

    __device__ __forceinline__ typename W::Word get(const gw_rank_frame &frame, const char *at,
                                                    int y) const {
        const bool both = W::LANES == 2 && y < lower_rows;
        typename W::Word word[] = {
            W::pack(*(const Cell *)at, both ? *(const Cell *)(at + below) : 0)};
        W::encode(frame, frame.output.swapped, word);
        return word[0];
    }
};

#endif
