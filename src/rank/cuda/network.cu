/* Small medians. A block loads a tile, and each thread marches down a strip of one column with the
 * sorting network of rank/network.h. The rate of comparisons bounds all but the smallest. */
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

static const char NAME[] = "median network";

enum {
    FLAT_CELLS = 40 * 128,
    DEEP_BYTES = 44 << 10
};

/* The values below `bound` in one lane of the window that starts at `from`. */
template <typename Cell, typename Word>
GW_DEVICE int count_below(const gw_rank_frame &frame, const Word *from, int lane, Cell bound) {
    int count = 0;
#pragma unroll 1
    for (int z = 0; z < frame.window[GW_Z]; z++)
#pragma unroll 1
        for (int y = 0; y < frame.window[GW_Y]; y++)
#pragma unroll 1
            for (int x = 0; x < frame.window[GW_X]; x++)
                count += gw_words<Cell>::lane(from[(z * frame.rows + y) * frame.pitch + x], lane) <
                         bound;
    return count;
}

/* Puts right a median whose window may hold NaNs, which the network ranked last. */
template <typename Cell, typename Word>
GW_RARELY Word mend(const gw_rank_frame &frame, const Word *from, Word median) {
    typedef gw_words<Cell> W;
    const Cell nan = (Cell)-1;
    Cell found[] = {W::lane(median, 0), W::lane(median, W::LANES - 1)};
#pragma unroll
    for (int lane = 0; lane < W::LANES; lane++) {
        const int numbers = count_below(frame, from, lane, nan);
        if (numbers == 2 * frame.rank + 1)
            continue;
        found[lane] = frame.omits ? 0 : nan;
#pragma unroll 1
        for (Cell bit = nan - nan / 2; bit && frame.omits; bit >>= 1)
            if (count_below(frame, from, lane, (Cell)(found[lane] | bit)) <= numbers / 2)
                found[lane] |= bit;
    }
    return W::pack(found[0], found[1]);
}

#define READ(y, i) (lanes{from[(y)*frame.pitch + (i) / SIDE * plane + (i) % SIDE]})
#define WRITE(y, value)                                                                            \
    if ((y) < rows)                                                                                \
        outputs.put(frame, at, first + (y), (value).word);                                         \
    at += stride

template <typename Cell, int SIDE, int COUNT>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, sizeof(Cell) == 8 || SIDE == 7 ? 2
                                                  : COUNT > 3                    ? 3
                                                                                 : 4)
    network_kernel(GW_PARAMETER gw_rank_frame frame, int strips, int strip_rows,
                   int64_t first_layer) {
    typedef key_lanes<Cell> lanes;
    auto *tile = gw_shared<typename gw_words<Cell>::Word>();
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    const bool has_nan = __syncthreads_or(
        gw_rank_load<Cell, FLAT_CELLS / GW_RANK_THREADS / (sizeof(Cell) == 4 ? 1 : 2)>(
            frame, corner, tile));
    const gw_rank_thread me = gw_rank_thread_of(frame);
    const gw_rank_outputs<Cell> outputs(frame, corner);
    const int plane = frame.rows * frame.pitch;
    const int64_t stride = frame.output.stride[GW_Y];
    for (int item = me.group; item < outputs.size[GW_Z] * strips; item += me.groups) {
        const int z = gw_small_quotient(item, strips), first = (item - z * strips) * strip_rows;
        const int rows = min(strip_rows, outputs.size[GW_Y] - first);
        for (int x = me.x; x < outputs.size[GW_X] && rows > 0; x += me.span) {
            const auto *from = tile + z * plane + first * frame.pitch + x;
            char *at = outputs.corner + gw_stack_offset(&frame.output, z, first, x);
            GW_NETWORK_MARCH(SIDE, COUNT, rows, READ, WRITE);
#pragma unroll 1
            for (int y = 0; sizeof(Cell) > 1 && has_nan && y < rows; y++) {
                at = outputs.corner + gw_stack_offset(&frame.output, z, first + y, x);
                outputs.put(
                    frame, at, first + y,
                    mend<Cell>(frame, from + y * frame.pitch, outputs.get(frame, at, first + y)));
            }
        }
    }
}

/* A march over an odd number of rows reads one more. */
static size_t shared_bytes_of(const gw_rank_pass *pass) {
    return (pass->tile.cells + pass->tile.pitch) * gw_rank_word_bytes(pass->dtype);
}

bool gw_rank_network_prepare(const gw_job *job, gw_rank_pass *pass) {
    const gw_network network = gw_rank_network(pass);
    const int bytes = gw_rank_word_bytes(pass->dtype);
    const bool deep = network == GW_NETWORK_3X3X3;
    /* The larger networks would spill 64-bit keys. */
    if (!network || (bytes == 8 && network > GW_NETWORK_5X5) || gw_probe_bars(job->probe, NAME))
        return false;
    const gw_tile_limits limits = {
        0, 0, deep ? 64 : 128, 0, gw_rank_lanes(pass->dtype), GW_RANK_THREADS};
    pass->route = GW_RANK_BY_NETWORK;
    return gw_rank_fit_tile(&limits, deep ? DEEP_BYTES / bytes : (int)FLAT_CELLS, pass->size,
                            pass->window.size, &pass->tile) > 0 &&
           shared_bytes_of(pass) <= job->gpu.shared_bytes;
}

gw_status gw_rank_network_run(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                              const gw_stack *output) {
    const gw_rank_frame frame = gw_rank_frame_of(pass, gw_rank_lanes(pass->dtype), input, output);
    const gw_network network = gw_rank_network(pass);
    const int strips = (int)gw_divide_up(GW_RANK_THREADS >> frame.span_shift, frame.size[GW_Z]);
    const int strip_rows = (int)gw_round_up(gw_divide_up(frame.size[GW_Y], strips), 2);
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        typedef decltype(cell) Cell;
        auto kernel =
            network == GW_NETWORK_3X3 ? network_kernel<Cell, 3, 3> : network_kernel<Cell, 5, 5>;
        if constexpr (sizeof(Cell) < 8)
            if (network > GW_NETWORK_5X5)
                kernel = network == GW_NETWORK_7X7 ? network_kernel<Cell, 7, 7>
                                                   : network_kernel<Cell, 3, 9>;
        return gw_launch_layers(job, NAME, kernel, frame.tiling, input->layers, GW_RANK_THREADS,
                                shared_bytes_of(pass), frame, strips, strip_rows);
    });
}
