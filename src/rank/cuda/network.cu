/* Ranks of small windows. A block loads a tile, and each thread marches down a strip of one column:
 * for a median with the sorting network of rank/network.h, and else sorting each window whole. The
 * rate of comparisons bounds them. */
#include "rank/cuda/gpu.cuh"

/* Gives each size of cell a type of its own, by which the network finds its comparisons. */
template <typename Cell>
struct key_lanes {
    typename gw_words<Cell>::Word word;
};

template <typename Cell>
GW_DEVICE key_lanes<Cell> lanes_min(key_lanes<Cell> a, key_lanes<Cell> b) {
    return {gw_words<Cell>::least(a.word, b.word)};
}

template <typename Cell>
GW_DEVICE key_lanes<Cell> lanes_max(key_lanes<Cell> a, key_lanes<Cell> b) {
    return {gw_words<Cell>::greatest(a.word, b.word)};
}

#define GW_NETWORK                                                                                 \
    template <typename lanes>                                                                      \
    GW_DEVICE
#define GW_UNROLL _Pragma("unroll")
#include "rank/network.h"

static const char NETWORK[] = "median network", SORTING[] = "rank by sorting";

enum {
    TILE_BYTES = 44 << 10,
    LOADS = 20, /* that a thread has in flight */
    MOST_SORTED = 49,
    MOST_WIDE_SORTED = 27 /* more 64-bit keys would spill */
};

/* Of a tile that is output, for sorting to beat bit planes. */
static const double LEAST_SHARE = 0.2;

/* Where a window's cells lie in the tile, from its first corner. */
struct window_cells {
    int count, offset[MOST_SORTED];
};

/* ---- NaNs ---- */

/* The values below `bound` in one lane of the window that starts at `from`. */
template <typename Cell, typename Word>
GW_DEVICE int count_below(const window_cells &cells, const Word *from, int lane, Cell bound) {
    int count = 0;
#pragma unroll 1
    for (int i = 0; i < cells.count; i++)
        count += gw_words<Cell>::lane(from[cells.offset[i]], lane) < bound;
    return count;
}

/* Puts right a result whose window may hold NaNs, which were ranked last. */
template <typename Cell, typename Word>
GW_RARELY Word mend(const window_cells &cells, bool omits, const Word *from, Word result) {
    typedef gw_words<Cell> W;
    const Cell nan = (Cell)-1;
    Cell found[] = {W::lane(result, 0), W::lane(result, W::LANES - 1)};
#pragma unroll
    for (int lane = 0; lane < W::LANES; lane++) {
        const int numbers = count_below(cells, from, lane, nan);
        if (numbers == cells.count)
            continue;
        found[lane] = omits ? 0 : nan;
#pragma unroll 1
        for (Cell bit = nan - nan / 2; bit && omits; bit >>= 1)
            if (count_below(cells, from, lane, (Cell)(found[lane] | bit)) <= numbers / 2)
                found[lane] |= bit;
    }
    return W::pack(found[0], found[1]);
}

/* ---- Sorting whole windows ---- */

/* Batcher's merge exchange (Knuth, The Art of Computer Programming, 5.2.2 M), from one pass on. */
template <int HALF, int BIT, int FAR, typename lanes, int COUNT>
GW_DEVICE void sort_from(lanes (&v)[COUNT]) {
    constexpr int APART = FAR ? FAR - BIT : BIT, NEXT = FAR ? FAR / 2 : HALF;
#pragma unroll
    for (int i = 0; i + APART < COUNT; i++)
        if ((i & BIT) == (FAR ? BIT : 0))
            GW_EXCHANGE(i, i + APART)
    if constexpr (NEXT > BIT)
        sort_from<HALF, BIT, NEXT>(v);
    else if constexpr (BIT > 1)
        sort_from<HALF, BIT / 2, 0>(v);
}

/* For a window of LEAST to COUNT cells. */
template <typename Cell, int LEAST, int COUNT, typename Word>
GW_DEVICE Word sorted_rank(const window_cells &cells, int rank, const Word *from) {
    constexpr int HALF = COUNT > 32 ? 32 : COUNT > 16 ? 16 : COUNT > 8 ? 8 : COUNT > 4 ? 4 : 2;
    key_lanes<Cell> v[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        v[i].word = i < LEAST || i < cells.count ? from[cells.offset[i]] : ~(Word)0;
    sort_from<HALF, HALF, 0>(v);
#pragma unroll
    for (int step = 1; step < COUNT; step *= 2) /* an index would move `v` out of registers */
#pragma unroll
        for (int i = 0; i + step < COUNT; i += 2 * step)
            v[i].word = rank & step ? v[i + step].word : v[i].word;
    return v[0].word;
}

/* Calls put(y, key) for each of a strip's rows, which lie `down` words apart. The smallest windows
 * go several at a time, so that their loads overlap. */
template <typename Cell, int LEAST, int COUNT, typename Word, typename Put>
GW_DEVICE void sort_rows(const gw_rank_frame &frame, const window_cells &cells, const Word *from,
                         int down, int rows, Put put) {
#pragma unroll(COUNT <= 5 ? 4 : 1)
    for (int y = 0; y < rows; y++, from += down)
        put(y, sorted_rank<Cell, LEAST, COUNT>(cells, frame.rank, from));
}

template <typename Cell, typename Word, typename Put>
GW_DEVICE void sort_strip(const gw_rank_frame &frame, const window_cells &cells, const Word *from,
                          int down, int rows, Put put) {
    if (cells.count <= 3)
        sort_rows<Cell, 1, 3>(frame, cells, from, down, rows, put);
    else if (cells.count <= 5)
        sort_rows<Cell, 4, 5>(frame, cells, from, down, rows, put);
    else if (cells.count <= 9)
        sort_rows<Cell, 6, 9>(frame, cells, from, down, rows, put);
    else if (cells.count <= 16)
        sort_rows<Cell, 10, 16>(frame, cells, from, down, rows, put);
    else if (cells.count <= MOST_WIDE_SORTED)
        sort_rows<Cell, 17, MOST_WIDE_SORTED>(frame, cells, from, down, rows, put);
    else if constexpr (sizeof(Cell) < 8)
        sort_rows<Cell, MOST_WIDE_SORTED + 1, MOST_SORTED>(frame, cells, from, down, rows, put);
}

/* ---- The kernel ---- */

#define READ(y, i) (lanes{from[(y)*frame.pitch + (i) / SIDE * plane + (i) % SIDE]})
/* With an odd number of rows, the one too many is written first, and over the last. */
#define WRITE(y, value) put(min(y, rows - 1), (value).word)

/* A network takes SIDE rows of COUNT values. With a SIDE of 0, windows are sorted whole. */
template <typename Cell, int SIDE, int COUNT>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, sizeof(Cell) == 8 || SIDE == 7 ? 2
                                                  : COUNT != 3                   ? 3
                                                                                 : 4)
    network_kernel(GW_PARAMETER gw_rank_frame frame, GW_PARAMETER window_cells cells, int strips,
                   int strip_rows, int64_t first_layer) {
    typedef key_lanes<Cell> lanes;
    auto *tile = gw_shared<typename gw_words<Cell>::Word>();
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    const bool has_nan = __syncthreads_or(
        gw_rank_load<Cell, LOADS / (sizeof(Cell) == 4 ? 1 : 2)>(frame, corner, tile));
    const gw_rank_thread me = gw_rank_thread_of(frame);
    const gw_rank_outputs<Cell> outputs(frame, corner);
    const int plane = frame.rows * frame.pitch;
    /* A signal is taken as rows of a cell for each thread. */
    const bool signal = SIDE == 0 && frame.signal;
    const int down = signal ? me.span : frame.pitch;
    const int width = signal ? min(me.span, outputs.size[GW_X]) : outputs.size[GW_X];
    const int64_t stride = signal ? me.span * frame.output.stride[GW_X] : frame.output.stride[GW_Y];
    for (int item = me.group; item < outputs.size[GW_Z] * strips; item += me.groups) {
        const int z = gw_small_quotient(item, strips), first = (item - z * strips) * strip_rows;
        const int rows = signal && first == 0
                             ? (outputs.size[GW_X] - me.x + me.span - 1) >> frame.span_shift
                             : min(strip_rows, outputs.size[GW_Y] - first);
        for (int x = me.x; x < width && rows > 0; x += me.span) {
            const auto *from = tile + z * plane + first * frame.pitch + x;
            char *column = outputs.corner + gw_stack_offset(&frame.output, z, first, x);
            const auto put = [&](unsigned y, auto key) {
                outputs.put(frame, column + y * stride, first + y, key);
            };
            if constexpr (SIDE > 0)
                GW_NETWORK_MARCH(SIDE, COUNT, rows, READ, WRITE);
            else
                sort_strip<Cell>(frame, cells, from, down, rows, put);
#pragma unroll 1
            for (int y = 0; sizeof(Cell) > 1 && has_nan && y < rows; y++)
                put(y, mend<Cell>(cells, frame.omits, from + y * down,
                                  outputs.get(frame, column + y * stride, first + y)));
        }
    }
}

/* ---- The host ---- */

/* A march over an odd number of rows reads one more. */
static size_t shared_bytes_of(const gw_rank_pass *pass) {
    const int64_t spare = pass->route == GW_RANK_BY_NETWORK ? pass->tile.pitch : 0;
    return (pass->tile.cells + spare) * gw_rank_word_bytes(pass->dtype);
}

bool gw_rank_network_prepare(const gw_job *job, gw_rank_pass *pass) {
    const int bytes = gw_rank_word_bytes(pass->dtype);
    const gw_network network = gw_rank_network(pass);
    /* The larger networks would spill 64-bit keys. */
    const bool marches =
        network && (bytes < 8 || network <= GW_NETWORK_5X5) && !gw_probe_bars(job->probe, NETWORK);
    const bool sorts = pass->window.count <= (bytes < 8 ? MOST_SORTED : MOST_WIDE_SORTED) &&
                       !gw_probe_bars(job->probe, SORTING);
    if (!marches && !sorts)
        return false;
    const bool deep = pass->window.size[GW_Z] > 1;
    const gw_tile_limits limits = {
        0, 0, deep ? 64 : 128, 0, gw_rank_lanes(pass->dtype), GW_RANK_THREADS, 0, 0, 0};
    pass->route = marches ? GW_RANK_BY_NETWORK : GW_RANK_BY_SORTING;
    const double share =
        gw_rank_fit_tile(&limits, TILE_BYTES / bytes, pass->size, pass->window.size, &pass->tile);
    return share > (marches ? 0 : LEAST_SHARE) && shared_bytes_of(pass) <= job->gpu.shared_bytes;
}

static window_cells cells_of(const gw_rank_pass *pass) {
    const gw_rank_tile *tile = &pass->tile;
    window_cells cells = {};
    for (gw_chord chord = {}; gw_footprint_next(&pass->window, &chord);)
        for (int64_t x = chord.x; x < chord.x + chord.length; x++)
            cells.offset[cells.count++] = (int)((chord.z * tile->rows + chord.y) * tile->pitch + x);
    return cells;
}

gw_status gw_rank_network_run(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                              const gw_stack *output) {
    const gw_rank_frame frame = gw_rank_frame_of(pass, gw_rank_lanes(pass->dtype), input, output);
    const gw_network network =
        pass->route == GW_RANK_BY_NETWORK ? gw_rank_network(pass) : GW_NETWORK_NONE;
    const int strips = (int)gw_divide_up(GW_RANK_THREADS >> frame.span_shift, frame.size[GW_Z]);
    const int strip_rows = (int)gw_round_up(gw_divide_up(frame.size[GW_Y], strips), 2);
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        typedef decltype(cell) Cell;
        auto kernel = !network                    ? network_kernel<Cell, 0, 0>
                      : network == GW_NETWORK_3X3 ? network_kernel<Cell, 3, 3>
                                                  : network_kernel<Cell, 5, 5>;
        if constexpr (sizeof(Cell) < 8)
            if (network > GW_NETWORK_5X5)
                kernel = network == GW_NETWORK_7X7 ? network_kernel<Cell, 7, 7>
                                                   : network_kernel<Cell, 3, 9>;
        return gw_launch_layers(job, network ? NETWORK : SORTING, kernel, frame.tiling,
                                input->layers, GW_RANK_THREADS, shared_bytes_of(pass), frame,
                                cells_of(pass), strips, strip_rows);
    });
}
