/* How the threads of tiles.cu load a pair's inputs and store its results. */
#ifndef GW_CONVOLVE_CUDA_TILE_CELLS_CUH
#define GW_CONVOLVE_CUDA_TILE_CELLS_CUH

#include "convolve/cuda/tile_outliers.cuh"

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

/* Whether a thread's cells lie few enough bytes apart for band_cell(). */
GW_DEVICE bool is_near(int64_t stride) {
    return stride == (int)stride;
}

/* Cell i of a thread's line, by one multiply-add. */
template <typename Cell>
GW_DEVICE Cell *band_cell(const char *first, int64_t stride, int i) {
    const char *cell;
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(cell) : "r"((int)stride), "r"(BAND * i), "l"(first));
    __builtin_assume(__isGlobal(cell));
    return (Cell *)cell;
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
        (uint64_t)at.z >= (uint64_t)input.size[GW_Z] || !is_near(down))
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
        for (int i = 0; i < N / BAND; i++)
            v[i] = {decode(__ldg(band_cell<const Raw>(first, down, i))),
                    decode(__ldg(band_cell<const Raw>(second, down, i)))};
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

/* Asks for a later pair's inputs, which then arrive in the cache while this one is transformed.
 * Each of the first N threads takes a line of both tiles. */
template <int N>
GW_DEVICE void prefetch_pair(const gw_operands &operands, const gw_blocks &blocks,
                             const gw_corner &corner) {
    constexpr int APART = 32; /* cells of a cache line */
    const gw_stack &input = operands.arrays.input;
    const bool transposed = is_transposed(input);
    const int along = transposed ? GW_Y : GW_X;
    gw_corner at = gw_padded_corner(operands.padding, corner);
    at.y += transposed ? 0 : threadIdx.x;
    at.x += transposed ? threadIdx.x : 0;
    const char *first = gw_cell_at(input, at);
#pragma unroll
    for (int tile = 0; tile < 2; tile++) {
        const bool inside =
            gw_stack_covers(input, {0, at.z, transposed ? 0 : at.y, transposed ? at.x : 0}, 1, 1);
#pragma unroll
        for (int i = APART / 2; i < N; i += APART)
            if (inside && (uint64_t)((transposed ? at.y : at.x) + i) < (uint64_t)input.size[along])
                gw_prefetch(first + i * input.stride[along]);
        at.y += blocks.apart[GW_Y];
        at.x += blocks.apart[GW_X];
        first += pair_stride(blocks, input);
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
        if (i > 0 && i % BAND == 0 && i * BAND >= (int)blocks.valid[GW_Y])
            break;
        visit(i * BAND < rows[0], v[i].re, band_cell<float>(first, output.stride[GW_Y], i));
        visit(i * BAND < rows[1], v[i].im, band_cell<float>(second, output.stride[GW_Y], i));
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

#endif
