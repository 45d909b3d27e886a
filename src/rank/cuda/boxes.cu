/* Minima over a box in a plane. A thread reads down a column of words, straight from the array, and
 * forms 16 minima along y in registers. Shared memory turns these round, so that it can do the same
 * along x, and then turns them back. Memory bounds small boxes, and the L1 cache tall ones.
 *
 * Here two narrow cells of a word are neighbours across the way that the window slides. */
#include "rank/cuda/gpu.cuh"

static const char NAME[] = "box minimum";

enum {
    RUN = 16,   /* a thread's outputs along y, in words */
    RUN_X = 15, /* and along x: odd, so that runs start in different banks */
    SHORT = 5,  /* the longest side that the first reads of a run serve */
    LEAST_THREADS = 128,
    LONGEST_SIDE = 128
};

static const int64_t FILLED = INT64_MIN; /* in place of a row's offset */

/* ---- Sliding a window along a run ---- */

/* Widens minima over `span` words by SHIFT more, if `length` takes that many. */
template <typename W, int SHIFT, typename Word, int COUNT>
GW_DEVICE void widen(Word (&words)[COUNT], int &span, int length) {
    if (span + SHIFT > length)
        return;
    span += SHIFT;
#pragma unroll
    for (int i = 0; i + SHIFT < COUNT; i++)
        words[i] = W::least(words[i], words[i + SHIFT]);
}

template <typename W, int COUNT, typename Word, typename Read, typename Place>
GW_DEVICE Word least_of(Word least, Read read, Place place_of) {
    Word some[COUNT];
    read(some, place_of);
#pragma unroll
    for (const Word word : some)
        least = W::least(least, word);
    return least;
}

/* Leaves in words[i] the least of `length` words from i on, for i below OUTPUTS. read(to, place_of)
 * sets each to[i] to the word at place_of(i).
 *
 * Long windows share all but a suffix of the first words and a prefix of the last (van Herk,
 * Pattern Recognit. Lett. 13, 517, 1992). Short ones double. */
template <typename W, int OUTPUTS, typename Word, typename Read>
GW_DEVICE void slide(Word (&words)[2 * OUTPUTS - 1], int length, Read read) {
    Word shared = ~(Word)0;
    int first = OUTPUTS;
#pragma unroll 1
    for (; first + RUN <= length; first += RUN)
        shared = least_of<W, RUN>(shared, read, [&](int i) { return first + i; });
#pragma unroll 1
    for (; first < length; first += SHORT)
        shared =
            least_of<W, SHORT>(shared, read, [&](int i) { return min(first + i, length - 1); });
    const int skipped = max(length - OUTPUTS, 0);
    Word head[OUTPUTS + SHORT - 1], tail[OUTPUTS - SHORT] = {};
    read(head, [&](int i) { return i < OUTPUTS ? i : skipped + i; });
    if (length > SHORT)
        read(tail, [&](int i) { return skipped + OUTPUTS + SHORT - 1 + i; });
    memcpy(words, head, sizeof head);
    memcpy(words + OUTPUTS + SHORT - 1, tail, sizeof tail);
    if (length < OUTPUTS) {
        int span = 1;
        widen<W, 1>(words, span, length);
        widen<W, 2>(words, span, length);
        widen<W, 4>(words, span, length);
        widen<W, 4>(words, span, length);
        widen<W, 2>(words, span, length);
        widen<W, 1>(words, span, length);
        return;
    }
#pragma unroll
    for (int i = OUTPUTS - 1; i >= 0; i--)
        words[i] = shared = W::least(shared, words[i]);
    Word prefix = ~(Word)0;
#pragma unroll
    for (int i = 1; i < OUTPUTS; i++) {
        prefix = W::least(prefix, words[OUTPUTS - 1 + i]);
        words[i] = W::least(words[i], prefix);
    }
}

/* The rows or columns past a run's own that slide() reads. */
GW_INLINE int reach_of(int length) {
    return length <= SHORT ? SHORT - 1 : (length > RUN ? length : RUN) - 1;
}

/* ---- Words along x ---- */

template <typename Cell, typename Word = typename gw_words<Cell>::Word>
GW_DEVICE Word load_word(const char *at) {
    if constexpr (sizeof(Cell) == 1)
        return __byte_perm(__ldg((const uint16_t *)at), 0, 0x4140);
    else
        return __ldg((const Word *)at);
}

template <typename Cell, typename Word>
GW_DEVICE void store_word(char *at, Word word) {
    if constexpr (sizeof(Cell) == 1)
        __stwb((uint16_t *)at, (uint16_t)__byte_perm(word, 0, 0x20));
    else
        __stwb((Word *)at, word);
}

/* Between two rows of two cells, and two columns. */
GW_DEVICE void turn(uint32_t &a, uint32_t &b) {
    const uint32_t first = __byte_perm(a, b, 0x5410);
    b = __byte_perm(a, b, 0x7632);
    a = first;
}

/* ---- The kernel ---- */

struct boxing {
    gw_rank_frame frame;
    int lead; /* cells before the halo, so that words are aligned */
    int tile_bytes;
    bool reads_words, writes_words; /* and not only cells */
};

/* Gives a warp the offsets of its rows from `top` on, under the boundary rule. */
GW_DEVICE const int64_t *list_rows(const boxing &all, int64_t top) {
    const gw_rank_frame &frame = all.frame;
    const int warp = (threadIdx.y * blockDim.x + threadIdx.x) / GW_WARP;
    int64_t *offsets = (int64_t *)(gw_shared<char>() + all.tile_bytes) + warp * frame.rows;
    for (int i = threadIdx.x % GW_WARP; i < frame.rows; i += GW_WARP) {
        const int64_t y = gw_rank_index(frame, GW_Y, top + i);
        offsets[i] = y == GW_OUTSIDE ? FILLED : y * frame.input.stride[GW_Y];
    }
    __syncwarp();
    return offsets;
}

/* The minima along y of the thread's column of words, from cell `x` of the tile. */
template <typename Cell, typename Word>
GW_DEVICE void slide_down(const boxing &all, const gw_corner &corner, int x,
                          Word (&words)[2 * RUN - 1]) {
    typedef gw_words<Cell> W;
    const gw_rank_frame &frame = all.frame;
    const char *layer = gw_layer_at(frame.input, corner.layer), *columns[W::LANES];
    const int64_t left = corner.x + frame.origin[GW_X] - all.lead + x;
    const int64_t top = corner.y + frame.origin[GW_Y] + threadIdx.y * RUN;
#pragma unroll
    for (int lane = 0; lane < W::LANES; lane++)
        columns[lane] = gw_rank_column(frame, layer, corner.z + frame.origin[GW_Z], left + lane);
    const bool inside = top >= 0 && columns[0] && top + frame.rows <= frame.input.size[GW_Y] &&
                        (W::LANES == 1 || (left >= 0 && left + 1 < frame.input.size[GW_X]));
    const bool plain = __all_sync(~0U, all.reads_words && inside);
    const Word fill = (Cell)frame.fill;
    const int64_t *offsets = plain ? nullptr : list_rows(all, top);
    slide<W, RUN>(words, frame.window[GW_Y], [&](auto &to, auto row_of) {
        constexpr int COUNT = sizeof to / sizeof *to;
        if (plain) {
            const gw_rank_rows rows(columns[0] + top * frame.input.stride[GW_Y], frame.input);
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                to[i] = load_word<Cell>(rows[row_of(i)]);
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const int64_t offset = offsets[row_of(i)];
                const auto read = [&](const char *column) {
                    return column && offset != FILLED ? (Word)__ldg((const Cell *)(column + offset))
                                                      : fill;
                };
                to[i] = read(columns[0]);
                if constexpr (W::LANES == 2)
                    to[i] = __byte_perm(to[i], read(columns[1]), 0x5410);
            }
        }
        W::encode(frame, frame.input.swapped, to);
    });
}

/* Stores the thread's column of words. */
template <typename Cell, typename Word>
GW_DEVICE void store_down(const boxing &all, const gw_rank_outputs<Cell> &outputs, int x,
                          Word (&words)[2 * RUN - 1]) {
    typedef gw_words<Cell> W;
    const gw_stack &output = all.frame.output;
    const int rows = outputs.size[GW_Y] - threadIdx.y * RUN;
    const bool whole = x + W::LANES <= outputs.size[GW_X];
    char *at = outputs.corner + gw_stack_offset(&output, 0, threadIdx.y * RUN, x);
#pragma unroll
    for (int i = 0; i < RUN; i++)
        words[i] ^= (Word)all.frame.key_mask;
    if (all.frame.keys.is_float || output.swapped)
#pragma unroll
        for (int i = 0; i < RUN; i++)
            words[i] = W::decode(all.frame, words[i] ^ (Word)all.frame.key_mask);
    if (all.writes_words && whole && rows >= RUN) {
        const gw_rank_rows to(at, output);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            store_word<Cell>(to[i], words[i]);
        return;
    }
#pragma unroll
    for (int i = 0; i < RUN; i++, at += output.stride[GW_Y]) {
        if (i < rows)
            *(Cell *)at = W::lane(words[i], 0);
        if (W::LANES == 2 && i < rows && whole)
            *(Cell *)(at + output.stride[GW_X]) = W::lane(words[i], 1);
    }
}

/* Replaces the tile's rows by their minima along x. Holds barriers. */
template <typename W, typename Word>
GW_DEVICE void slide_across(const boxing &all, int width, Word *tile) {
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int lines = blockDim.y * RUN / W::LANES, left = (thread >> (__ffs(lines) - 1)) * RUN_X;
    Word *run = tile + (thread & (lines - 1)) * all.frame.pitch + left, words[2 * RUN_X - 1];
    __syncthreads();
    if (left < width)
        slide<W, RUN_X>(words, all.frame.window[GW_X], [&](auto &to, auto cell_of) {
#pragma unroll
            for (int i = 0; i < (int)(sizeof to / sizeof *to); i++)
                to[i] = run[all.lead + cell_of(i)];
        });
    __syncthreads();
    if (left < width)
#pragma unroll
        for (int i = 0; i < RUN_X; i++)
            run[i] = words[i];
    __syncthreads();
}

template <typename Cell>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, sizeof(Cell) == 8 ? 2 : 4)
    box_kernel(GW_PARAMETER boxing all, int64_t first_layer) {
    typedef gw_words<Cell> W;
    typedef typename W::Word Word;
    const gw_rank_frame &frame = all.frame;
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    const gw_rank_outputs<Cell> outputs(frame, corner);
    const int x = threadIdx.x * W::LANES;
    Word *tile = gw_shared<Word>(), words[2 * RUN - 1];
    Word *column = tile + threadIdx.y * (RUN / W::LANES) * frame.pitch + x;
    const int last = (all.lead + outputs.size[GW_X] + frame.window[GW_X] - 2) & -W::LANES;
    const bool has_rows = (int)threadIdx.y * RUN < outputs.size[GW_Y];
    if (has_rows && (x & -(GW_WARP * W::LANES)) <= last) {
        slide_down<Cell>(all, corner, min(x, last), words);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            if constexpr (W::LANES == 2)
                if (i % 2 == 0)
                    turn(words[i], words[i + 1]);
            column[i / W::LANES * frame.pitch + i % W::LANES] = words[i];
        }
    }
    slide_across<W>(all, outputs.size[GW_X], tile);
    if (!has_rows || x >= outputs.size[GW_X])
        return;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        words[i] = column[i / W::LANES * frame.pitch + i % W::LANES];
        if constexpr (W::LANES == 2)
            if (i % 2 == 1)
                turn(words[i - 1], words[i]);
    }
    store_down(all, outputs, x, words);
}

/* ---- The host ---- */

int64_t gw_rank_box_side(const gw_job *job) {
    return gw_probe_bars(job->probe, NAME) ? 0 : LONGEST_SIDE;
}

static int lead_of(const gw_rank_pass *pass) {
    return (int)(pass->window.origin[GW_X] & (gw_rank_lanes(pass->dtype) - 1));
}

/* Blocks are small, so that some load while others compare. A tile's `rows` are those that a thread
 * reads, and its pitch spreads a warp's runs over all the banks. */
void gw_rank_box_prepare(gw_rank_pass *pass) {
    const int lanes = gw_rank_lanes(pass->dtype);
    const int halo = lead_of(pass) + reach_of((int)pass->window.size[GW_X]);
    const int64_t whole = gw_round_up(pass->size[GW_X], RUN) + gw_max(halo, RUN);
    const int64_t wanted = gw_min(gw_max(8 * halo, LEAST_THREADS * lanes), whole);
    const int across =
        (int)gw_clamp(1 << gw_shift_for(gw_divide_up(wanted, lanes)), GW_WARP, GW_RANK_THREADS);

    const int groups = (int)gw_max(LEAST_THREADS / across, 1), columns = across * lanes;
    const int lines = groups * RUN / lanes, pitch = columns + (int)gw_max(GW_WARP / lines, 1);
    const int width = (int)gw_min(columns - halo, columns / RUN * RUN_X) / RUN * RUN;
    pass->tile = {{1, groups * RUN, width},
                  pitch,
                  RUN + reach_of((int)pass->window.size[GW_Y]),
                  1,
                  lines * pitch + RUN}; /* the last run may read past its row */
}

static bool has_words(const gw_stack *stack, int lanes) {
    return (lanes == 1 || gw_layout_of(stack, lanes).aligned) &&
           stack->stride[GW_Y] == (int)stack->stride[GW_Y];
}

gw_status gw_rank_box(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                      const gw_stack *output) {
    const int lanes = gw_rank_lanes(pass->dtype);
    const gw_rank_tile *tile = &pass->tile;
    const int tile_bytes = (int)tile->cells * gw_rank_word_bytes(pass->dtype);
    const boxing all = {gw_rank_frame_of(pass, 1, input, output), lead_of(pass), tile_bytes,
                        has_words(input, lanes), has_words(output, lanes)};
    const dim3 block((unsigned)tile->pitch / GW_WARP * GW_WARP / lanes,
                     (unsigned)tile->size[GW_Y] / RUN);
    const size_t shared_bytes =
        tile_bytes + block.x * block.y / GW_WARP * tile->rows * sizeof(int64_t);
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        return gw_launch_layers(job, NAME, box_kernel<decltype(cell)>, all.frame.tiling,
                                input->layers, block, shared_bytes, all);
    });
}
