/* 2D correlation with the whole FFT in shared memory. A block of 4 N threads takes a pair of N x N
 * tiles, N being 64 or 128, and each thread holds N / 4 points in registers. Three steps make the
 * transform: radix N / 4 down the columns; radix 4 down by radix N / 16 along; radix 16 along,
 * which goes on to the product and its own inverse. The last two stay within four rows and half a
 * warp, so a pair costs four exchanges and two barriers. Instruction issue bounds it. */
#include "convolve/cuda/tile_cells.cuh"

/* In place of a number of strips, while outliers are not looked for. */
enum {
    UNSOUGHT = -1
};

struct alignas(16) two_points {
    point at[2];
};

size_t gw_tile_shared_bytes(int64_t side) {
    return side == GW_SMALL_TILE ? sizeof(tile_memory<GW_SMALL_TILE>)
                                 : sizeof(tile_memory<GW_LARGE_TILE>);
}

/* A long segment is four of the thread's cells, and any 25 rows hold one. A short one is two, and
 * two of the next column. Any 9 rows hold one, and in a margin it is not a single cell repeated. */
template <int COUNT>
GW_DEVICE gw_range screen_points(bool long_segments, const point (&v)[COUNT]) {
    gw_range range = {};
    const auto screen = [&](auto join) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            gw_range_add(range, gw_key(join(fabsf(v[i].re) + fabsf(v[i + 1].re),
                                            fabsf(v[i + 2].re) + fabsf(v[i + 3].re))));
            gw_range_add(range, gw_key(join(fabsf(v[i].im) + fabsf(v[i + 1].im),
                                            fabsf(v[i + 2].im) + fabsf(v[i + 3].im))));
        }
    };
    const bool odd = threadIdx.x % 2;
    if (long_segments)
        screen([](float upper, float lower) { return upper + lower; });
    else
        screen([&](float upper, float lower) {
            return (odd ? lower : upper) + __shfl_xor_sync(~0U, odd ? upper : lower, 1);
        });
    return range;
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
        /* Small tiles have too few registers to ask for all of the factors this early. */
        constexpr int EARLY = N == GW_SMALL_TILE ? RUN / 4 : RUN / 2;
#pragma unroll
        for (int i = 0; i < EARLY; i++)
            factors[i] = spectrum[i * THREADS];
        gw_read_spaced(held, own, 1);
#pragma unroll
        for (int i = 0; i < RUN; i++)
            v[i] = held[i / 2].at[i % 2];
        gw_dft<false>(v);
#pragma unroll
        for (int i = 0; i < RUN && keeps; i++)
            spectrum[i / 2 * THREADS].at[i % 2] = {SCALE * v[i].re, SCALE * v[i].im};
#pragma unroll
        for (int i = EARLY; i < RUN / 2; i++)
            factors[i] = spectrum[i * THREADS];
#pragma unroll
        for (int i = 0; i < RUN; i++)
            v[i] = gw_times<true>(v[i], factors[i / 2].at[i % 2]);
        gw_dft<true>(v);
#pragma unroll
        for (int i = 0; i < RUN; i += 2)
            own[i / 2] = {v[i], v[i + 1]};
    }
}

/* Turns weights into results in registers, for sums that are far from overflow. Returns as above.
 */
template <int N>
GW_DEVICE float divide_sums(const gw_operands &operands, const gw_blocks &blocks,
                            const gw_corner &corner, point (&v)[N / BAND]) {
    const float total = (float)gw_weighting_total(&operands.weighting),
                least = (float)gw_weighting_least(&operands.weighting);
    float thinnest = total;
    visit_results<N>(operands.arrays.output, blocks, corner, v,
                     [&](bool valid, float &value, const float *sum) {
                         const bool enough = valid && value >= least;
                         thinnest = enough ? fminf(thinnest, value) : thinnest;
                         value = (enough ? *sum : NAN) * __fdividef(total, value);
                     });
    return thinnest;
}

/* Whether the transformed cells have little enough contrast. `faintest` is gw_fft_faintest() at a
 * level of 1. */
GW_DEVICE bool is_resolved(const gw_contrast &contrast, gw_range range, float faintest) {
    const float level = gw_magnitude<float>(range.most);
    return level <= fminf((float)contrast.ceiling, (float)GW_OUTLIER_OVER_ZERO) &&
           level * faintest <= gw_range_least<float>(range);
}

/* Dividing by a thin weight magnifies the round-off. Returns whether the values must be redone. */
template <int N>
GW_DEVICE bool is_too_thin(const gw_operands &operands, const gw_contrast &contrast, float thinnest,
                           float &faintest) {
    pool_range<N>(WEIGHTS, {0, -gw_key(thinnest)});
    const gw_range range = pooled_range<N>(SEGMENTS);
    __syncthreads();
    const float before = faintest;
    faintest = (float)gw_fft_faintest(1, gw_range_least<float>(pooled_range<N>(WEIGHTS)) /
                                             (float)gw_weighting_total(&operands.weighting));
    return __syncthreads_or(faintest > before && !is_resolved(contrast, range, faintest));
}

/* The round that follows. The plain one stands for there being none. */
GW_DEVICE gw_round round_after(gw_round round, const gw_weighting &weighting, bool met) {
    if (round == GW_ROUND_VALUES && (weighting.masked || (weighting.interpolate && met)))
        return GW_ROUND_WEIGHTS;
    return met && !weighting.interpolate && round != GW_ROUND_BOXES ? GW_ROUND_BOXES
                                                                    : GW_ROUND_PLAIN;
}

/* From the first step's results in the slots to the last step's inputs. */
template <int N>
GW_DEVICE void multiply_bands(const gw_batch &batch, gw_round round) {
    point *band = memory<N>().points + threadIdx.x / RUN * BAND * PITCH<N>;
    transform_band<false, N>(band, memory<N>().roots);
    __syncwarp();
    multiply_runs<N>(band,
                     (two_points *)(round == GW_ROUND_BOXES ? batch.box_spectrum : batch.spectrum),
                     batch.keeps);
    __syncwarp();
    transform_band<true, N>(band, memory<N>().roots);
    __syncthreads();
}

/* The other threads may read it after a barrier. */
template <int N>
GW_DEVICE gw_corner find_corner(const gw_blocks &blocks, int64_t index, bool turn) {
    const gw_corner corner = gw_blocks_corner(blocks, index);
    if (threadIdx.x == 0)
        memory<N>().corners[turn] = corner;
    return corner;
}

/* Each trip of the loop is one round of a pair. A pair is first tried as clean data, unless the one
 * before it was not, and starts again if its inputs turn out to need more care. */
template <int N>
static __global__ void GW_BOUNDS(BAND *N, N == GW_SMALL_TILE ? 3 : 1)
    tiles_kernel(GW_PARAMETER gw_blocks blocks, GW_PARAMETER gw_operands operands,
                 GW_PARAMETER gw_batch batch, GW_PARAMETER gw_contrast contrast,
                 gw_headroom<float> headroom) {
    constexpr bool MANY = N == GW_LARGE_TILE; /* pairs for a block */
    const float usual = (float)gw_fft_faintest(1, 1);
    const bool masked = operands.weighting.masked;
    point *slots = own_slots<N>();
    if (threadIdx.x < N)
        gw_async_copy(memory<N>().roots + threadIdx.x, (const point *)batch.roots + threadIdx.x);
    gw_round round = batch.round;
    int strips = UNSOUGHT;
    float faintest = usual;
    bool turn = false;
    if (threadIdx.x == 0)
        find_corner<N>(blocks, blockIdx.x, turn);
    __syncthreads();
    for (int64_t index = blockIdx.x; !MANY || index < batch.count;) {
        const bool values = round <= GW_ROUND_VALUES, separates = values && strips != UNSOUGHT;
        point v[N / BAND];
        bool met = false, in_slots = false, inner = true;
        const gw_corner &corner = memory<N>().corners[turn];
        if (masked || separates || !load_directly<N>(operands, blocks, corner, v)) {
            inner = false;
            met = load_slots<N>(operands, blocks, corner, round);
            if (separates)
                strips = take_outliers<N>(contrast, faintest);
            gw_read_spaced(v, slots, BAND * PITCH<N>);
        } else if (round != GW_ROUND_PLAIN) {
#pragma unroll
            for (int i = 0; i < N / BAND; i++)
                v[i] = {prepare_value(round, v[i].re, met), prepare_value(round, v[i].im, met)};
        }
        float thinnest = INFINITY;
        if (separates && strips > tile_memory<N>::MOST_STRIPS) {
            pool_range<N>(SEGMENTS, {});
            met = __syncthreads_or(met);
            if (MANY && threadIdx.x == 0)
                find_corner<N>(blocks, index + gridDim.x, !turn);
            sum_directly<N>(contrast);
            in_slots = true;
        } else {
            if (values)
                pool_range<N>(SEGMENTS, screen_points(contrast.long_segments && inner, v));
            gw_dft<false>(v);
            gw_write_spaced(slots, BAND * PITCH<N>, v);
            gw_async_wait_all();
            met = __syncthreads_or(met);
            const gw_range range = pooled_range<N>(SEGMENTS);
            if (values && !separates && !batch.keeps && !is_resolved(contrast, range, faintest)) {
                if (round == GW_ROUND_VALUES || isfinite(gw_magnitude<float>(range.most)))
                    strips = 0;
                round = GW_ROUND_VALUES;
                __syncthreads();
                continue;
            }
            if (MANY && threadIdx.x < N && index + gridDim.x < batch.count)
                prefetch_pair<N>(operands, blocks,
                                 find_corner<N>(blocks, index + gridDim.x, !turn));
            multiply_bands<N>(batch, round);
            if (batch.keeps)
                return;
            gw_read_spaced(v, slots, BAND * PITCH<N>);
            gw_dft<true>(v);
            const bool direct = strips <= 0 && is_near(operands.arrays.output.stride[GW_Y]);
            const bool divides =
                round == GW_ROUND_WEIGHTS && direct && gw_is_native<float>(operands.arrays.output);
            if (divides)
                thinnest = divide_sums<N>(operands, blocks, corner, v);
            in_slots = !direct || !(divides || gw_stores_plainly<float>(operands, round));
            if (in_slots)
                gw_write_spaced(slots, BAND * PITCH<N>, v);
            else
                visit_results<N>(operands.arrays.output, blocks, corner, v,
                                 [](bool valid, float value, float *cell) {
                                     if (valid)
                                         *cell = value;
                                 });
            if (separates && strips) {
                change_slots<N>([&](float sum) { return sum * (float)contrast.shrink; });
                add_outliers<N>(contrast, strips);
            }
        }
        if (separates && strips)
            change_slots<N>([&](float sum) { return headroom.restore(sum); });
        if (in_slots)
            thinnest = store_slots<N>(operands, blocks, contrast, corner, round);
        if (round == GW_ROUND_WEIGHTS && is_too_thin<N>(operands, contrast, thinnest, faintest)) {
            round = GW_ROUND_VALUES;
            strips = 0;
        } else if ((round = round_after(round, operands.weighting, met)) == GW_ROUND_PLAIN) {
            if (!MANY)
                return;
            round = met || strips > 0 ? GW_ROUND_VALUES : batch.round;
            strips = strips > 0 ? 0 : UNSOUGHT;
            faintest = usual;
            index += gridDim.x;
            turn = !turn;
        }
    }
}

gw_status gw_tiles_launch(const gw_job *job, const gw_blocks *blocks, const gw_operands *operands,
                          const gw_batch *batch, const gw_contrast *contrast) {
    const int side = (int)blocks->size[GW_X];
    const bool small = side == GW_SMALL_TILE;
    const int64_t resident = small ? INT32_MAX : job->gpu.multiprocessors;
    if (batch->count > INT32_MAX && small)
        return GW_FAIL(GW_ERROR_DEVICE, "method fft needs %lld tiles; a launch holds %d",
                       (long long)batch->count, INT32_MAX);
    return gw_launch(
        job, gw_tiles_name(side), small ? tiles_kernel<GW_SMALL_TILE> : tiles_kernel<GW_LARGE_TILE>,
        (unsigned)gw_min(batch->count, resident), BAND * side, gw_tile_shared_bytes(side), *blocks,
        *operands, *batch, *contrast, gw_contrast_headroom<float>(*contrast));
}
