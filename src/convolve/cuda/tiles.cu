/* 2D correlation with the whole FFT in shared memory. A block of 4 N threads takes a pair of N x N
 * tiles, N being 64 or 128, and each thread holds N / 4 points in registers. Three steps make the
 * transform: radix N / 4 down the columns; radix 4 down by radix N / 16 along; radix 16 along,
 * which goes on to the product and its own inverse. The last two stay within four rows and half a
 * warp, so a pair costs four exchanges and two barriers. Instruction issue bounds it. */
#include "convolve/cuda/fft.h"
#include "convolve/cuda/rounds.cuh"
#include "fft/cuda/butterfly.cuh"

typedef gw_complex<float> point;

/* The rows, and the run of points along them, that the inner steps work on. */
enum {
    BAND = 4,
    RUN = GW_LAST_RADIX,
    RUN_PITCH = RUN + 2 /* so that 16-byte reads of successive runs miss each other's banks */
};

struct alignas(16) two_points {
    point at[2];
};

template <int N>
constexpr int PITCH = N / RUN *RUN_PITCH;

size_t gw_tile_shared_bytes(int64_t side) {
    return (side * side / RUN * RUN_PITCH + side) * sizeof(point);
}

/* This thread's column of the first (0) or the second (1) tile: every fourth cell. */
template <int N>
GW_DEVICE gw_walk own_column(const gw_blocks &blocks, const gw_corner &corner, int tile) {
    return {corner.layer,
            corner.z,
            corner.x + tile * blocks.apart[GW_X] + threadIdx.x % N,
            corner.y + tile * blocks.apart[GW_Y] + threadIdx.x / N,
            GW_Y,
            BAND,
            N / BAND};
}

/* The part of that column which holds results. */
template <int N>
GW_DEVICE gw_walk own_results(const gw_blocks &blocks, const gw_corner &corner, int tile) {
    gw_walk walk = own_column<N>(blocks, corner, tile);
    const int rows = ((int)blocks.valid[GW_Y] - (int)threadIdx.x / N + BAND - 1) / BAND;
    walk.count = threadIdx.x % N < (int)blocks.valid[GW_X] ? rows : 0;
    return walk;
}

/* The bytes from a cell of the first tile to its partner in the second. */
GW_DEVICE int64_t pair_stride(const gw_blocks &blocks, const gw_stack &stack) {
    return gw_stack_offset(&stack, 0, blocks.apart[GW_Y], blocks.apart[GW_X]);
}

template <int N>
GW_DEVICE bool covers_pair(const gw_blocks &blocks, const gw_stack &input, const gw_corner &at) {
    return gw_stack_covers(input, at, N + (int)blocks.apart[GW_Y], N + (int)blocks.apart[GW_X]);
}

/* The cell of this thread that is first among a tile's. */
template <int N>
GW_DEVICE gw_corner own_cell(const gw_corner &corner) {
    return {corner.layer, corner.z, corner.y + threadIdx.x / N, corner.x + threadIdx.x % N};
}

/* The usual case, straight into registers. */
template <int N>
GW_DEVICE bool load_directly(const gw_operands &operands, const gw_blocks &blocks,
                             const gw_corner &corner, point (&v)[N / BAND]) {
    const gw_stack &input = operands.arrays.input;
    const gw_corner at = gw_padded_corner(operands.padding, corner);
    if (!covers_pair<N>(blocks, input, at))
        return false;
    const char *first = gw_cell_at(input, own_cell<N>(at));
    const char *second = first + pair_stride(blocks, input);
    const auto load = [&](auto decode) {
        typedef typename decltype(decode)::Raw Raw;
#pragma unroll
        for (int i = 0; i < N / BAND; i++) {
            v[i] = {decode(__ldg((const Raw *)first)), decode(__ldg((const Raw *)second))};
            first += BAND * input.stride[GW_Y];
            second += BAND * input.stride[GW_Y];
        }
    };
    if (gw_is_native<float>(input))
        load(gw_native_decoder<float>());
    else if (gw_cell_bytes(input.dtype) == 2)
        load(gw_decoder<uint16_t, float>(input));
    else
        return false;
    return true;
}

/* Any case, into the thread's own slots. Returns whether sifting met a non-finite input. */
template <int N>
GW_DEVICE bool load_slots(const gw_operands &operands, const gw_blocks &blocks,
                          const gw_corner &corner, gw_round round, point *slots) {
    bool met = false;
#pragma unroll 1
    for (int tile = 0; tile < 2; tile++) {
        const gw_walk walk = own_column<N>(blocks, corner, tile);
        float *values = (float *)slots + tile;
        gw_walk_load(operands.arrays.input, operands.padding, walk, values, 2 * BAND * PITCH<N>);
        if (round != GW_ROUND_PLAIN) {
            gw_async_wait_all();
            met |= gw_round_prepare(operands, walk, round, true, values, 2 * BAND * PITCH<N>);
        }
    }
    gw_async_wait_all();
    return met;
}

/* Asks for a later pair's inputs, which then arrive in the cache while this one is transformed. */
template <int N>
GW_DEVICE void prefetch_pair(const gw_operands &operands, const gw_blocks &blocks, int64_t index) {
    const gw_stack &input = operands.arrays.input;
    gw_corner at = gw_padded_corner(operands.padding, gw_tiling_corner(blocks.tiling, index));
    at.y += threadIdx.x / 4;
    at.x += threadIdx.x % 4 * (N / 4) + N / 8;
    const char *first = gw_cell_at(input, at);
    if (gw_stack_covers(input, at, 1, 1))
        gw_prefetch(first);
    at.y += blocks.apart[GW_Y];
    at.x += blocks.apart[GW_X];
    if (gw_stack_covers(input, at, 1, 1))
        gw_prefetch(first + pair_stride(blocks, input));
}

/* The middle step, on a band's points that lie a run apart. */
template <bool INVERSE, int N>
GW_DEVICE void transform_band(point *band, const point *roots) {
    constexpr int RUNS = N / RUN;
    const int number = threadIdx.x / RUN, x = threadIdx.x % RUN;
    point v[BAND][RUNS];
#pragma unroll
    for (int y = 0; y < BAND; y++)
        gw_read_spaced(v[y], band + y * PITCH<N> + x, RUN_PITCH);
#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (half == (INVERSE ? 0 : 1)) {
#pragma unroll
            for (int y = 0; y < BAND; y++) {
                if (!INVERSE)
                    gw_dft<false>(v[y]);
#pragma unroll
                for (int k = 1; k < RUNS; k++)
                    v[y][k] = gw_times<INVERSE>(v[y][k], roots[k * x]);
                if (INVERSE)
                    gw_dft<true>(v[y]);
            }
            continue;
        }
#pragma unroll
        for (int k = 0; k < RUNS; k++) {
            point column[BAND];
#pragma unroll
            for (int y = 0; y < BAND; y++)
                column[y] = INVERSE || y == 0 ? v[y][k] : gw_times(v[y][k], roots[y * number]);
            gw_dft<INVERSE>(column);
#pragma unroll
            for (int y = 0; y < BAND; y++)
                v[y][k] =
                    INVERSE && y > 0 ? gw_times<true>(column[y], roots[y * number]) : column[y];
        }
    }
#pragma unroll
    for (int y = 0; y < BAND; y++)
        gw_write_spaced(band + y * PITCH<N> + x, RUN_PITCH, v[y]);
}

/* The last step forward, the product, and the first step back. */
template <int N>
GW_DEVICE void multiply_runs(point *band, two_points *spectrum, bool keeps) {
    constexpr int THREADS = BAND * N;
    constexpr float SCALE = 1.0F / (N * N);
    spectrum += threadIdx.x;
#pragma unroll
    for (int run = 0; run < BAND * N / RUN; run += RUN, spectrum += RUN / 2 * THREADS) {
        two_points *own = (two_points *)(band + (run + threadIdx.x % RUN) * RUN_PITCH);
        two_points factors[RUN / 2], held[RUN / 2];
        point v[RUN];
        gw_read_spaced(factors, spectrum, THREADS);
        gw_read_spaced(held, own, 1);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            v[i] = held[i / 2].at[i % 2];
        gw_dft<false>(v);
#pragma unroll
        for (int i = 0; i < RUN && keeps; i++)
            spectrum[i / 2 * THREADS].at[i % 2] = {SCALE * v[i].re, SCALE * v[i].im};
#pragma unroll
        for (int i = 0; i < RUN; i++)
            v[i] = gw_times<true>(v[i], factors[i / 2].at[i % 2]);
        gw_dft<true>(v);
#pragma unroll
        for (int i = 0; i < RUN; i += 2)
            own[i / 2] = {v[i], v[i + 1]};
    }
}

template <int N>
GW_DEVICE void store_pair(const gw_operands &operands, const gw_blocks &blocks,
                          const gw_corner &corner, gw_round round, point *slots,
                          const point (&v)[N / BAND]) {
    const gw_stack &output = operands.arrays.output;
    if (gw_stores_plainly<float>(operands, round)) {
        const gw_corner own = own_cell<N>(corner);
        char *first = gw_cell_at(output, own), *second = first + pair_stride(blocks, output);
        const int height = (int)gw_min(output.size[GW_Y] - corner.y, 2 * N);
        const int width = (int)gw_min(output.size[GW_X] - corner.x, 2 * N);
        int rows[2];
#pragma unroll
        for (int tile = 0; tile < 2; tile++) {
            const int columns =
                min(width - tile * (int)blocks.apart[GW_X], (int)blocks.valid[GW_X]);
            rows[tile] = min(height - tile * (int)blocks.apart[GW_Y], (int)blocks.valid[GW_Y]);
            rows[tile] = (int)(threadIdx.x % N) < columns ? rows[tile] - (int)(threadIdx.x / N) : 0;
        }
#pragma unroll
        for (int i = 0; i < N / BAND; i++) {
            if (i * BAND < rows[0])
                *(float *)first = v[i].re;
            if (i * BAND < rows[1])
                *(float *)second = v[i].im;
            first += BAND * output.stride[GW_Y];
            second += BAND * output.stride[GW_Y];
        }
        return;
    }
    gw_write_spaced(slots, BAND * PITCH<N>, v);
#pragma unroll 1
    for (int tile = 0; tile < 2; tile++)
        gw_round_store(operands, own_results<N>(blocks, corner, tile), round, 0.0F,
                       (float *)slots + tile, 2 * BAND * PITCH<N>);
}

/* The plain round stands for there being no other. */
GW_DEVICE gw_round round_after(gw_round round, const gw_weighting &weighting, bool met) {
    if (round == GW_ROUND_VALUES && gw_weighting_is_on(&weighting))
        return GW_ROUND_WEIGHTS;
    return met && !weighting.interpolate && round != GW_ROUND_BOXES ? GW_ROUND_BOXES
                                                                    : GW_ROUND_PLAIN;
}

template <int N>
static __global__ void GW_BOUNDS(BAND *N, N == GW_SMALL_TILE ? 3 : 1)
    tiles_kernel(GW_PARAMETER gw_blocks blocks, GW_PARAMETER gw_operands operands,
                 GW_PARAMETER gw_batch batch) {
    point *points = gw_shared<point>(), *roots = points + N * PITCH<N>;
    point *slots = points + threadIdx.x / RUN * RUN_PITCH + threadIdx.x % RUN;
    point *band = points + threadIdx.x / RUN * BAND * PITCH<N>;
    if (threadIdx.x < N)
        gw_async_copy(roots + threadIdx.x, (const point *)batch.roots + threadIdx.x);
    gw_round round = batch.round;
    for (int64_t index = blockIdx.x; index < batch.count;) {
        const gw_corner corner = gw_tiling_corner(blocks.tiling, index);
        point v[N / BAND];
        bool met = false;
        if (round != GW_ROUND_PLAIN || !load_directly<N>(operands, blocks, corner, v)) {
            met = load_slots<N>(operands, blocks, corner, round, slots);
            gw_read_spaced(v, slots, BAND * PITCH<N>);
        }
        gw_dft<false>(v);
        gw_write_spaced(slots, BAND * PITCH<N>, v);
        gw_async_wait_all();
        /* v[0] is the sum of the thread's inputs, so it shows a non-finite one for free. */
        met = __syncthreads_or(met || !isfinite(v[0].re) || !isfinite(v[0].im));
        if (met && round == GW_ROUND_PLAIN) {
            round = GW_ROUND_VALUES;
            continue;
        }
        if (index + gridDim.x < batch.count)
            prefetch_pair<N>(operands, blocks, index + gridDim.x);
        transform_band<false, N>(band, roots);
        __syncwarp();
        multiply_runs<N>(
            band, (two_points *)(round == GW_ROUND_BOXES ? batch.box_spectrum : batch.spectrum),
            batch.keeps);
        if (batch.keeps)
            return;
        __syncwarp();
        transform_band<true, N>(band, roots);
        __syncthreads();
        gw_read_spaced(v, slots, BAND * PITCH<N>);
        gw_dft<true>(v);
        store_pair<N>(operands, blocks, corner, round, slots, v);
        round = round_after(round, operands.weighting, met);
        if (round == GW_ROUND_PLAIN) {
            round = batch.round;
            index += gridDim.x;
        }
    }
}

gw_status gw_tiles_launch(const gw_job *job, const gw_blocks *blocks, const gw_operands *operands,
                          const gw_batch *batch) {
    const int side = (int)blocks->size[GW_X];
    const bool small = side == GW_SMALL_TILE;
    const int64_t resident = small ? INT32_MAX : job->gpu.multiprocessors;
    return gw_launch(job, "FFT tiles",
                     small ? tiles_kernel<GW_SMALL_TILE> : tiles_kernel<GW_LARGE_TILE>,
                     (unsigned)gw_min(batch->count, resident), BAND * side,
                     gw_tile_shared_bytes(side), *blocks, *operands, *batch);
}
