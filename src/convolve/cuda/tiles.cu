/* 2D correlation with the whole FFT in shared memory. A block of 4 N threads takes a pair of N x N
 * tiles, N being 64 or 128, and each thread holds N / 4 points in registers. Three steps make the
 * transform: radix N / 4 down the columns; radix 4 down by radix N / 16 along; radix 16 along,
 * which goes on to the product and its own inverse. The last two stay within four rows and half a
 * warp, so a pair costs four exchanges and two barriers. Instruction issue bounds it. */
#include "convolve/cuda/tile_outliers.cuh"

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

/* Whether neighbours lie closest along y, as in Fortran order. */
GW_DEVICE bool is_transposed(const gw_stack &stack) {
    return llabs(stack.stride[GW_Y]) < llabs(stack.stride[GW_X]);
}

/* Turns the threads' rows into their columns. An odd pitch keeps both free of bank conflicts. */
template <int N>
GW_DEVICE void transpose(point (&v)[N / BAND]) {
    const int along = threadIdx.x % N, across = threadIdx.x / N;
    __syncthreads();
    gw_write_spaced(memory<N>().points + along * (N + 1) + across, BAND, v);
    __syncthreads();
    gw_read_spaced(v, memory<N>().points + across * (N + 1) + along, BAND * (N + 1));
    __syncthreads();
}

/* The usual case, straight into registers. A thread's line must lie inside the array along its
 * length; which line that is follows the boundary rule. */
template <int N>
GW_DEVICE bool load_directly(const gw_operands &operands, const gw_blocks &blocks,
                             const gw_corner &corner, point (&v)[N / BAND]) {
    const gw_stack &input = operands.arrays.input;
    const gw_corner at = gw_padded_corner(operands.padding, corner);
    const bool transposed = is_transposed(input);
    const int along = transposed ? GW_X : GW_Y, across = GW_Y + GW_X - along;
    const int64_t start = transposed ? at.x : at.y, down = input.stride[along];
    if (start < 0 || start + blocks.apart[along] + N > input.size[along] ||
        (uint64_t)at.z >= (uint64_t)input.size[GW_Z])
        return false;
    const int64_t line = (transposed ? corner.y : corner.x) + threadIdx.x % N;
    const int64_t lines[2] = {
        gw_padded_index(input, operands.padding, across, line),
        gw_padded_index(input, operands.padding, across, line + blocks.apart[across])};
    const char *first =
        gw_layer_at(input, at.layer) + at.z * input.stride[GW_Z] + (start + threadIdx.x / N) * down;
    const char *second =
        first + blocks.apart[along] * down + gw_max(lines[1], 0) * input.stride[across];
    first += gw_max(lines[0], 0) * input.stride[across];
    const auto load = [&](auto decode) {
        typedef typename decltype(decode)::Raw Raw;
#pragma unroll
        for (int i = 0; i < N / BAND; i++) {
            v[i] = {decode(__ldg((const Raw *)first)), decode(__ldg((const Raw *)second))};
            first += BAND * down;
            second += BAND * down;
        }
    };
    if (gw_is_native<float>(input))
        load(gw_native_decoder<float>());
    else if (gw_cell_bytes(input.dtype) == 2)
        load(gw_decoder<uint16_t, float>(input));
    else
        return false;
    if ((lines[0] | lines[1]) < 0) {
        const float fill = (float)operands.padding.border.fill;
#pragma unroll
        for (int i = 0; i < N / BAND; i++)
            v[i] = {lines[0] < 0 ? fill : v[i].re, lines[1] < 0 ? fill : v[i].im};
    }
    if (transposed)
        transpose<N>(v);
    return true;
}

/* gw_round_prepare() for one value, where there is no mask. */
GW_DEVICE float prepare_value(gw_round round, float value, bool &met) {
    const bool finite = isfinite(value);
    met |= !finite;
    return finite ? fmaf(value, round == GW_ROUND_VALUES, round == GW_ROUND_WEIGHTS)
                  : round == GW_ROUND_BOXES;
}

/* Any case, into the thread's own slots. Returns whether a round met a non-finite input. */
template <int N>
GW_DEVICE bool load_slots(const gw_operands &operands, const gw_blocks &blocks,
                          const gw_corner &corner, gw_round round) {
    constexpr int STEP = 2 * BAND * PITCH<N>;
    float *values = (float *)own_slots<N>();
    bool met = false;
#pragma unroll 1
    for (int tile = 0; tile < 2; tile++)
        gw_walk_load(operands.arrays.input, operands.padding, own_column<N>(blocks, corner, tile),
                     values + tile, STEP);
    gw_async_wait_all();
    if (round != GW_ROUND_PLAIN && !operands.weighting.masked)
        change_slots<N>([&](float value) { return prepare_value(round, value, met); });
#pragma unroll 1
    for (int tile = 0; tile < 2 && operands.weighting.masked; tile++)
        met |= gw_round_prepare(operands, own_column<N>(blocks, corner, tile), round, true,
                                values + tile, STEP);
    return met;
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

/* Asks for a later pair's inputs, which then arrive in the cache while this one is transformed. */
template <int N>
GW_DEVICE void prefetch_pair(const gw_operands &operands, const gw_blocks &blocks,
                             const gw_corner &corner) {
    const gw_stack &input = operands.arrays.input;
    gw_corner at = gw_padded_corner(operands.padding, corner);
    const int line = threadIdx.x / 4, along = threadIdx.x % 4 * (N / 4) + N / 8;
    at.y += is_transposed(input) ? along : line;
    at.x += is_transposed(input) ? line : along;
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

/* Calls visit(valid, value, cell) for each of the thread's sums and its cell in the output. */
template <int N, typename Visit>
GW_DEVICE void visit_results(const gw_stack &output, const gw_blocks &blocks,
                             const gw_corner &corner, point (&v)[N / BAND], Visit visit) {
    char *first =
        gw_cell_at(output, corner) + gw_stack_offset(&output, 0, threadIdx.x / N, threadIdx.x % N);
    char *second = first + pair_stride(blocks, output);
    const int height = (int)gw_min(output.size[GW_Y] - corner.y, 2 * N);
    const int width = (int)gw_min(output.size[GW_X] - corner.x, 2 * N);
    int rows[2];
#pragma unroll
    for (int tile = 0; tile < 2; tile++) {
        const int columns = min(width - tile * (int)blocks.apart[GW_X], (int)blocks.valid[GW_X]);
        rows[tile] = min(height - tile * (int)blocks.apart[GW_Y], (int)blocks.valid[GW_Y]);
        rows[tile] = (int)(threadIdx.x % N) < columns ? rows[tile] - (int)(threadIdx.x / N) : 0;
    }
#pragma unroll
    for (int i = 0; i < N / BAND; i++) {
        visit(i * BAND < rows[0], v[i].re, (float *)first);
        visit(i * BAND < rows[1], v[i].im, (float *)second);
        first += BAND * output.stride[GW_Y];
        second += BAND * output.stride[GW_Y];
    }
}

/* Any round into any type. In the round of weights, returns the least of the thread's that gives a
 * number. */
template <int N>
GW_DEVICE float store_slots(const gw_operands &operands, const gw_blocks &blocks,
                            const gw_contrast &contrast, const gw_corner &corner, gw_round round) {
    constexpr int STEP = 2 * BAND * PITCH<N>;
    const float roundoff = (float)(gw_fft_roundoff(GW_FLOAT32) * contrast.norm) *
                           gw_magnitude<float>(pooled_range<N>(SEGMENTS).most);
    float thinnest = INFINITY;
#pragma unroll 1
    for (int tile = 0; tile < 2; tile++) {
        const gw_walk walk = own_results<N>(blocks, corner, tile);
        float *values = (float *)own_slots<N>() + tile;
        if (round == GW_ROUND_WEIGHTS)
            thinnest = fminf(thinnest, gw_thinnest_weight(operands, walk, values, STEP));
        gw_round_store(operands, walk, round, roundoff, values, STEP);
    }
    __syncthreads(); /* before the next pair's range is pooled */
    return thinnest;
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

template <int N>
GW_DEVICE gw_corner &own_corner(bool turn) {
    return memory<N>().corners[gw_fresh(threadIdx.x) / GW_WARP][turn];
}

/* Whole warps call this. */
template <int N>
GW_DEVICE gw_corner find_corner(const gw_blocks &blocks, int64_t index, bool turn) {
    const gw_corner corner = gw_blocks_corner(blocks, index);
    if (threadIdx.x % GW_WARP == 0)
        own_corner<N>(turn) = corner;
    __syncwarp();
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
    find_corner<N>(blocks, blockIdx.x, turn);
    for (int64_t index = blockIdx.x; !MANY || index < batch.count;) {
        const bool values = round <= GW_ROUND_VALUES, separates = values && strips != UNSOUGHT;
        point v[N / BAND];
        bool met = false, in_slots = false, inner = true;
        const gw_corner &corner = own_corner<N>(turn);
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
            if (MANY)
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
            if (MANY && index + gridDim.x < batch.count)
                prefetch_pair<N>(operands, blocks,
                                 find_corner<N>(blocks, index + gridDim.x, !turn));
            multiply_bands<N>(batch, round);
            if (batch.keeps)
                return;
            gw_read_spaced(v, slots, BAND * PITCH<N>);
            gw_dft<true>(v);
            const bool divides = round == GW_ROUND_WEIGHTS && strips <= 0 &&
                                 gw_is_native<float>(operands.arrays.output);
            if (divides)
                thinnest = divide_sums<N>(operands, blocks, corner, v);
            in_slots = strips > 0 || !(divides || gw_stores_plainly<float>(operands, round));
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
