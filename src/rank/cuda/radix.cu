/* Any rank of any window, found from the key's highest digit down.
 *
 * By bit planes: a block holds its tile with one bit of 32 neighbours in each word. A thread keeps
 * a mask of its window's cells that still match the result, so that one population count weighs up
 * to 32 of them. That costs the key's bits times the window's rows, whatever its shape.
 *
 * By histograms, for a window too large for that: a warp counts one output's values by byte. */
#include "rank/cuda/gpu.cuh"

#include <initializer_list>
#include <stdlib.h>

static const char PLANES[] = "rank by bit planes", HISTOGRAM[] = "rank by histograms";
static const unsigned WARP_MASK = 0xffffffffU;

enum {
    MOST_HELD = 32, /* masks that a thread keeps in registers; more go in shared memory */
    LEAST_THREADS = 128,
    USUAL_BYTES = 40 << 10,
    WARP_ROWS = 64, /* of 32 outputs, in a tile */
    WARPS = GW_RANK_THREADS / GW_WARP,
    BINS = 256
};

/* Up to 32 of the window's cells, from x on. For bit planes, `x` becomes their place in the tile.
 */
struct alignas(16) stretch {
    int32_t z, y, x;
    uint32_t mask;
};

struct held_stretches {
    int32_t offset[MOST_HELD];
    uint32_t mask[MOST_HELD];
};

/* A tile's planes. Each 32 columns of a row have, for each bit and then for NaN, a pair of words:
 * their own and the next 32's. Any 32 neighbours are one load and a shift. */
struct planes_shape {
    int bits, pairs; /* in a row */
    int stretches, count;
    const stretch *table;
};

/* ---- Keys of any size ---- */

template <typename Cell>
GW_DEVICE uint64_t read_key_as(const gw_rank_frame &frame, const char *column, int64_t y) {
    typedef gw_words<Cell> W;
    typename W::Word word[] = {gw_rank_read<Cell>(frame, column, y)};
    W::encode(frame, frame.input.swapped, word);
    return W::lane(word[0], 0);
}

GW_DEVICE uint64_t read_key(const gw_rank_frame &frame, int bits, const char *layer, int64_t z,
                            int64_t y, int64_t x) {
    const char *column =
        gw_rank_column(frame, layer, z + frame.origin[GW_Z], x + frame.origin[GW_X]);
    y += frame.origin[GW_Y];
    return bits == 8    ? read_key_as<uint8_t>(frame, column, y)
           : bits == 16 ? read_key_as<uint16_t>(frame, column, y)
           : bits == 32 ? read_key_as<uint32_t>(frame, column, y)
                        : read_key_as<uint64_t>(frame, column, y);
}

template <typename Cell>
GW_DEVICE void write_key_as(const gw_rank_frame &frame, char *at, uint64_t key) {
    *(Cell *)at = (Cell)gw_words<Cell>::decode(frame, (Cell)key);
}

GW_DEVICE void write_key(const gw_rank_frame &frame, int bits, char *at, uint64_t key) {
    if (bits == 8)
        write_key_as<uint8_t>(frame, at, key);
    else if (bits == 16)
        write_key_as<uint16_t>(frame, at, key);
    else if (bits == 32)
        write_key_as<uint32_t>(frame, at, key);
    else
        write_key_as<uint64_t>(frame, at, key);
}

GW_DEVICE bool is_nan(const gw_rank_frame &frame, int bits, uint64_t key) {
    return frame.keys.is_float && key == UINT64_MAX >> (64 - bits);
}

/* ---- Bit planes ---- */

/* Bit j of lane i becomes bit i of lane j. */
GW_DEVICE uint32_t transpose_bits(uint32_t word, int lane) {
    uint32_t low = 0xffff;
#pragma unroll
    for (int half = 16; half > 0; half /= 2, low ^= low << half) {
        const uint32_t other = __shfl_xor_sync(WARP_MASK, word, half);
        word = lane & half ? (word & ~low) | (other >> half & low)
                           : (word & low) | (other << half & ~low);
    }
    return word;
}

/* The bits that are set in some key of the tile, and those clear in some; low words first. */
struct bit_survey {
    uint32_t set[2], clear[2];
};

GW_DEVICE void survey_bits(uint32_t *all, uint32_t mine, int lane) {
    const uint32_t any = __ballot_sync(WARP_MASK, transpose_bits(mine, lane) != 0);
    if (lane == 0)
        atomicOr(all, any);
}

GW_DEVICE void store_plane(uint2 *pair, int pair_index, const planes_shape &shape, uint32_t word) {
    if (pair_index < shape.pairs)
        pair->x = word;
    if (pair_index > 0)
        pair[-shape.bits - 1].y = word;
}

/* Returns whether this thread met a NaN. */
GW_DEVICE bool load_planes(const gw_rank_frame &frame, const planes_shape &shape,
                           const gw_corner &corner, uint2 *planes, bit_survey *survey) {
    const int lane = threadIdx.x % GW_WARP, words = shape.pairs + 1;
    const int last = frame.size[GW_X] + frame.window[GW_X] - 2;
    const char *layer = gw_layer_at(frame.input, corner.layer);
    uint64_t set = 0, clear = 0;
    bool has_nan = false;
    for (int i = threadIdx.x / GW_WARP; i < frame.planes * frame.rows * words;
         i += blockDim.x / GW_WARP) {
        const int row = gw_small_quotient(i, words), word = i - row * words;
        const int z = gw_small_quotient(row, frame.rows), y = row - z * frame.rows;
        const uint64_t key = read_key(frame, shape.bits, layer, corner.z + z, corner.y + y,
                                      corner.x + min(word * GW_WARP + lane, last));
        uint2 *pair = planes + (row * shape.pairs + word) * (shape.bits + 1);
        for (int first = 0; first < shape.bits; first += GW_WARP) {
            const uint32_t plane = transpose_bits((uint32_t)(key >> first), lane);
            if (lane < shape.bits)
                store_plane(pair + first + lane, word, shape, plane);
        }
        const uint32_t nans = __ballot_sync(WARP_MASK, is_nan(frame, shape.bits, key));
        if (lane == 0)
            store_plane(pair + shape.bits, word, shape, nans);
        has_nan |= nans != 0;
        set |= key;
        clear |= ~key;
    }
    for (int half = 0; half * GW_WARP < shape.bits; half++) {
        survey_bits(&survey->set[half], (uint32_t)(set >> 32 * half), lane);
        survey_bits(&survey->clear[half], (uint32_t)(clear >> 32 * half), lane);
    }
    return has_nan;
}

/* A thread's masks of the cells that are still in the running: HELD in registers, or for 0, any
 * number in shared memory. */
template <int HELD>
struct candidates {
    uint32_t mask[HELD], ones[HELD];
    const held_stretches &held;

    __device__ __forceinline__ candidates(const planes_shape &, const held_stretches &given,
                                          uint32_t *)
        : held(given) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            ones[i] = mask[i] = held.mask[i];
    }

    /* How many have a 1 in this plane. */
    __device__ __forceinline__ int count(const uint2 *plane, int lane) {
        int sum = 0;
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            const uint2 pair = plane[held.offset[i]];
            ones[i] = __funnelshift_r(pair.x, pair.y, lane) & mask[i];
            sum += __popc(ones[i]);
        }
        return sum;
    }

    /* Keeps those that were just counted, or if `zeros` is all ones, the others. */
    __device__ __forceinline__ void keep(const uint2 *, int, uint32_t zeros) {
#pragma unroll
        for (int i = 0; i < HELD; i++)
            mask[i] = ones[i] ^ (mask[i] & zeros);
    }
};

template <>
struct candidates<0> {
    const planes_shape &shape;
    uint32_t *mask;

    __device__ __forceinline__ candidates(const planes_shape &given, const held_stretches &,
                                          uint32_t *room)
        : shape(given), mask(room + threadIdx.x) {
        for (int i = 0; i < shape.stretches; i++)
            mask[i * blockDim.x] = shape.table[i].mask;
    }

    __device__ __forceinline__ uint32_t bits_of(const uint2 *plane, int lane, int i) const {
        const uint2 pair = plane[__ldg(&shape.table[i].x)];
        return __funnelshift_r(pair.x, pair.y, lane);
    }

    __device__ __forceinline__ int count(const uint2 *plane, int lane) {
        int sum = 0;
#pragma unroll 8
        for (int i = 0; i < shape.stretches; i++)
            sum += __popc(bits_of(plane, lane, i) & mask[i * blockDim.x]);
        return sum;
    }

    __device__ __forceinline__ void keep(const uint2 *plane, int lane, uint32_t zeros) {
#pragma unroll 8
        for (int i = 0; i < shape.stretches; i++)
            mask[i * blockDim.x] &= bits_of(plane, lane, i) ^ zeros;
    }
};

template <int HELD>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, HELD > 16 ? 2 : 3)
    planes_kernel(GW_PARAMETER gw_rank_frame frame, GW_PARAMETER planes_shape shape,
                  GW_PARAMETER held_stretches held, int64_t first_layer) {
    bit_survey *survey = gw_shared<bit_survey>();
    uint2 *planes = (uint2 *)(survey + 1);
    const int lane = threadIdx.x % GW_WARP, row_pairs = shape.pairs * (shape.bits + 1);
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    if (threadIdx.x == 0)
        *survey = {};
    __syncthreads();
    const bool has_nan = __syncthreads_or(load_planes(frame, shape, corner, planes, survey));
    const uint64_t set = survey->set[0] | (uint64_t)survey->set[1] << 32;
    const uint64_t varying = set & (survey->clear[0] | (uint64_t)survey->clear[1] << 32);
    const gw_rank_outputs<uint32_t> outputs(frame, corner);
    const int across = (outputs.size[GW_X] + GW_WARP - 1) / GW_WARP;
    for (int i = threadIdx.x / GW_WARP; i < outputs.size[GW_Z] * outputs.size[GW_Y] * across;
         i += blockDim.x / GW_WARP) {
        const int row = gw_small_quotient(i, across), word = i - row * across;
        const int z = gw_small_quotient(row, outputs.size[GW_Y]), y = row - z * outputs.size[GW_Y];
        const uint2 *first = planes + (z * frame.rows + y) * row_pairs + word * (shape.bits + 1);
        candidates<HELD> left(shape, held,
                              (uint32_t *)(planes + frame.planes * frame.rows * row_pairs));
        const int nans = has_nan ? left.count(first + shape.bits, lane) : 0;
        int above =
            shape.count - 1 - (int)gw_rank_among(frame.rank, shape.count, nans, frame.omits);
        uint64_t key = set & ~varying;
        for (uint64_t sought = varying; sought;) {
            const int bit = 63 - __clzll(sought), ones = left.count(first + bit, lane);
            const bool one = ones > above;
            left.keep(first + bit, lane, one ? 0 : ~0U);
            above -= one ? 0 : ones;
            sought ^= (uint64_t)1 << bit;
            key |= (uint64_t)one << bit;
        }
        const int x = word * GW_WARP + lane;
        if (x < outputs.size[GW_X])
            write_key(frame, shape.bits, outputs.corner + gw_stack_offset(&frame.output, z, y, x),
                      key);
    }
}

/* ---- Histograms ---- */

/* Counts by the byte at `shift` the keys that match `key` above it. Returns the NaNs. */
GW_DEVICE int count_bytes(const gw_rank_frame &frame, const planes_shape &shape,
                          const gw_corner &at, uint64_t key, int shift, int *bins) {
    const int lane = threadIdx.x % GW_WARP;
    const char *layer = gw_layer_at(frame.input, at.layer);
    int nans = 0;
    for (int i = lane; i < BINS; i += GW_WARP)
        bins[i] = 0;
    __syncwarp();
    /* Lanes go along a stretch, unless the window is so narrow that each had better take one. */
    const bool narrow = frame.window[GW_X] < GW_WARP / 2;
    for (int i = narrow ? lane : 0; i < shape.stretches; i += narrow ? GW_WARP : 1) {
        const stretch s = shape.table[i];
        for (uint32_t mask = narrow ? s.mask : s.mask & 1U << lane; mask; mask &= mask - 1) {
            const uint64_t value = read_key(frame, shape.bits, layer, at.z + s.z, at.y + s.y,
                                            at.x + s.x + __ffs(mask) - 1);
            nans += is_nan(frame, shape.bits, value);
            if ((value ^ key) >> shift < BINS)
                atomicAdd(&bins[value >> shift & (BINS - 1)], 1);
        }
    }
    __syncwarp();
    for (int half = GW_WARP / 2; half > 0; half /= 2)
        nans += __shfl_xor_sync(WARP_MASK, nans, half);
    return nans;
}

static __global__ void GW_BOUNDS(GW_RANK_THREADS, 4)
    histogram_kernel(GW_PARAMETER gw_rank_frame frame, GW_PARAMETER planes_shape shape,
                     int64_t first_layer) {
    const int warp = threadIdx.x / GW_WARP;
    int *bins = gw_shared<int>() + warp * BINS;
    gw_corner at = gw_block_corner(frame.tiling, first_layer);
    const int64_t end = gw_min(at.x + frame.size[GW_X], frame.output.size[GW_X]);
    for (at.x += warp; at.x < end; at.x += WARPS) {
        uint64_t key = 0;
        for (int shift = shape.bits - 8, rank = 0; shift >= 0; shift -= 8) {
            const int nans = count_bytes(frame, shape, at, key, shift, bins);
            if (shift == shape.bits - 8)
                rank = (int)gw_rank_among(frame.rank, shape.count, nans, frame.omits);
            int bin = 0;
            for (; bins[bin] <= rank; bin++)
                rank -= bins[bin];
            key |= (uint64_t)bin << shift;
            __syncwarp();
        }
        if (threadIdx.x % GW_WARP == 0)
            write_key(frame, shape.bits, gw_cell_at(frame.output, at), key);
    }
}

/* ---- The host ---- */

static int pairs_of(const gw_rank_pass *pass) {
    return (int)(pass->tile.size[GW_X] / GW_WARP + (pass->window.size[GW_X] - 1) / GW_WARP);
}

/* Calls use(stretch) for each. */
template <typename Use>
static void for_stretches(const gw_rank_pass *pass, Use use) {
    const gw_footprint *window = &pass->window;
    const int64_t planes = 8 * gw_element_size(pass->dtype) + 1;
    for (int32_t z = 0; z < window->size[GW_Z]; z++)
        for (int32_t y = 0; y < window->size[GW_Y]; y++)
            for (int32_t x = 0; x < window->size[GW_X]; x += GW_WARP) {
                stretch s = {z, y, x, 0};
                for (int i = 0; i < gw_min(GW_WARP, window->size[GW_X] - x); i++)
                    s.mask |= (uint32_t)gw_footprint_has(window, z, y, x + i) << i;
                if (pass->route == GW_RANK_BY_PLANES)
                    s.x = (int32_t)(((z * pass->tile.rows + y) * pairs_of(pass) + x / GW_WARP) *
                                    planes);
                if (s.mask)
                    use(s);
            }
}

static int threads_of(const gw_rank_pass *pass) {
    return pass->entries <= 2 * MOST_HELD ? (int)GW_RANK_THREADS : (int)LEAST_THREADS;
}

static int64_t shared_bytes_of(const gw_rank_pass *pass) {
    const int64_t planes = 8 * gw_element_size(pass->dtype) + 1;
    const int64_t masks = pass->entries > MOST_HELD ? pass->entries * threads_of(pass) : 0;
    return sizeof(bit_survey) + masks * sizeof(uint32_t) +
           pass->tile.planes * pass->tile.rows * pairs_of(pass) * planes * sizeof(uint2);
}

static void set_tile(gw_rank_pass *pass, int axis, int64_t size) {
    gw_rank_tile *tile = &pass->tile;
    tile->size[axis] = size;
    tile->planes = tile->size[GW_Z] + pass->window.size[GW_Z] - 1;
    tile->rows = tile->size[GW_Y] + pass->window.size[GW_Y] - 1;
}

/* Doubles the tile while it fits: along y and z, and else along x. Past the usual size it grows
 * only to give each warp a row or two. */
static void grow_tile(gw_rank_pass *pass, int64_t most_bytes) {
    const int64_t *size = pass->tile.size;
    for (bool grew = true; grew;) {
        grew = false;
        for (int axis : {GW_Y, GW_Z, GW_X}) {
            const int64_t was = size[axis], rows = size[GW_Z] * size[GW_Y] * size[GW_X] / GW_WARP;
            if (rows >= WARP_ROWS || was >= pass->size[axis] ||
                (grew && (axis == GW_X || pass->window.size[axis] == 1)))
                continue;
            set_tile(pass, axis, 2 * was);
            if (shared_bytes_of(pass) > (rows < 2 * WARPS ? most_bytes : (int64_t)USUAL_BYTES))
                set_tile(pass, axis, was);
            grew |= size[axis] > was;
        }
    }
}

gw_status gw_rank_radix_prepare(const gw_job *job, gw_rank_pass *pass) {
    pass->route = GW_RANK_BY_HISTOGRAM;
    pass->tile = {{1, 1, GW_WARP}, 1, 1, 1, 1};
    set_tile(pass, GW_X, GW_WARP);
    for_stretches(pass, [&](stretch) { pass->entries++; });
    if (shared_bytes_of(pass) <= (int64_t)job->gpu.shared_bytes &&
        !gw_probe_bars(job->probe, PLANES)) {
        pass->route = GW_RANK_BY_PLANES;
        grow_tile(pass, job->gpu.shared_bytes);
        if (pass->entries <= MOST_HELD)
            return GW_OK;
    }
    stretch *table = (stretch *)malloc(pass->entries * sizeof *table), *next = table;
    if (!table)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the window");
    for_stretches(pass, [&](stretch s) { *next++ = s; });
    const gw_status status =
        gw_buffer_fill(job, &pass->table, table, pass->entries * sizeof *table);
    free(table);
    return status;
}

gw_status gw_rank_radix_run(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                            const gw_stack *output) {
    const gw_rank_frame frame = gw_rank_frame_of(pass, 1, input, output);
    const int count = (int)pass->entries;
    const planes_shape shape = {8 * gw_element_size(pass->dtype), pairs_of(pass), count,
                                (int)pass->window.count, (const stretch *)pass->table.data};
    if (pass->route == GW_RANK_BY_HISTOGRAM)
        return gw_launch_layers(job, HISTOGRAM, histogram_kernel, frame.tiling, input->layers,
                                GW_RANK_THREADS, WARPS * BINS * sizeof(int), frame, shape);
    held_stretches held = {};
    int next = 0;
    if (count <= MOST_HELD)
        for_stretches(pass, [&](stretch s) {
            held.offset[next] = s.x;
            held.mask[next++] = s.mask;
        });
    const auto kernel = count <= 5           ? planes_kernel<5>
                        : count <= 11        ? planes_kernel<11>
                        : count <= 16        ? planes_kernel<16>
                        : count <= 25        ? planes_kernel<25>
                        : count <= MOST_HELD ? planes_kernel<MOST_HELD>
                                             : planes_kernel<0>;
    return gw_launch_layers(job, PLANES, kernel, frame.tiling, input->layers, threads_of(pass),
                            shared_bytes_of(pass), frame, shape, held);
}
