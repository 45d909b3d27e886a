/* The work of sheets.cu on tensor cores. Their rate and the splitting of inputs bound it alike. A
 * row of taps is a banded Toeplitz matrix, by which a block of the input's rows is multiplied.
 *
 * A warp forms 8 columns of up to 64 rows. Its left matrices take those rows in turn, so that one
 * row of taps further down, all of them but one are in registers already. The band's zeros spread a
 * value that is not finite too far, so sums that are not finite are formed again, one by one. */
#include "convolve/cuda/sheet.cuh"
#include "convolve/cuda/stage.cuh"
#include "convolve/cuda/tensor.cuh"

enum {
    MOST_WARPS = 8,
    TURNS = 4, /* left matrices of a warp */
    ROWS = TURNS * GW_TENSOR_ROWS
};

struct toeplitz_order {
    gw_stack input, output;
    gw_padding padding;
    gw_headroom<float> headroom;
    gw_tiling tiling;
    int rows, pitch; /* of the tile with its halo */
    bool paired;     /* the output takes two floats at once */
    bool skips, short_inputs;
};

struct tap_table {
    int height, width, pitch;
};

/* A lane's two columns of the product are neighbours in the tile, so they load as one. */
template <bool EXACT>
GW_DEVICE gw_left read_left(const float *at, int pitch) {
    const float2 upper = *(const float2 *)at, lower = *(const float2 *)(at + ROWS / 2 * pitch);
    return gw_split_of<EXACT>({upper.x, lower.x, upper.y, lower.y});
}

/* Adds 8 columns of inputs. The lane's first one meets the taps of `column`, if there is such. */
template <bool EXACT>
GW_DEVICE void add_inputs(const float *inputs, int pitch, tap_table taps, int column,
                          float (&sums)[TURNS][4]) {
    const float *row = gw_shared<float>() + column;
    const bool first = (unsigned)column < (unsigned)taps.width;
    const bool second = (unsigned)column + 1 < (unsigned)taps.width;
    gw_left window[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS - 1; turn++, inputs += pitch)
        window[turn] = read_left<EXACT>(inputs, pitch);
    const auto add_rows = [&](int count) {
        float part[TURNS][4] = {};
#pragma unroll
        for (int top = 0; top < TURNS && top < count; top++, inputs += pitch, row += taps.pitch) {
            window[(top + TURNS - 1) % TURNS] = read_left<EXACT>(inputs, pitch);
            const gw_right band = gw_split_of<EXACT>({first ? row[0] : 0, second ? row[1] : 0});
#pragma unroll
            for (int turn = 0; turn < TURNS; turn++)
                gw_tensor_product<EXACT>(part[turn], window[(top + turn) % TURNS], band);
        }
#pragma unroll
        for (int i = 0; i < TURNS * 4; i++)
            sums[i / 4][i % 4] += part[i / 4][i % 4];
    };
    int left = taps.height;
#pragma unroll 1
    for (; left >= TURNS; left -= TURNS)
        add_rows(TURNS);
    add_rows(left);
}

GW_RARELY float plain_sum(const float *inputs, int pitch, tap_table taps) {
    float sum = 0;
    for (int y = 0; y < taps.height; y++) {
        float row = 0;
        for (int x = 0; x < taps.width; x++)
            row += gw_shared<float>()[y * taps.pitch + x] * inputs[y * pitch + x];
        sum += row;
    }
    return sum;
}

/* The place of one of a lane's sums, from that of its first. */
GW_DEVICE int2 place_of(int nth) {
    return make_int2(nth % 2, nth / 4 + nth % 4 / 2 * (ROWS / 2));
}

GW_DEVICE void store_sums(const toeplitz_order &order, gw_corner at, int2 own,
                          const float (&sums)[TURNS * 4]) {
    const gw_stack &output = order.output;
    const int rows = (int)gw_min(output.size[GW_Y] - at.y, order.tiling.step[GW_Y]) - own.y;
    const int columns = (int)gw_min(output.size[GW_X] - at.x - own.x, 2);
    char *to = gw_cell_at(output, {at.layer, at.z, at.y + own.y, at.x + own.x});
    const auto each = [&](int step, auto store) {
#pragma unroll
        for (int i = 0; i < TURNS * 4; i += step)
            if (const auto [x, y] = place_of(i); y < rows && x < columns)
                store(to + y * output.stride[GW_Y] + x * output.stride[GW_X], i);
    };
    if (order.paired)
        return each(2, [&](char *cell, int i) { *(float2 *)cell = {sums[i], sums[i + 1]}; });
    gw_with_encoder<float>(
        output, [&](auto store) { each(1, [&](char *cell, int i) { store(cell, sums[i]); }); });
}

/* Holds a barrier, and first waits for the thread's own copies. */
GW_DEVICE bool taps_are_short(const gw_stage &stage) {
    unsigned bits = 0;
    gw_async_wait_all();
    for (int i = threadIdx.x; i < stage.slice_taps; i += blockDim.x)
        bits |= gw_shared<unsigned>()[i];
    return !__syncthreads_or(bits & ~GW_TF32_BITS);
}

static __global__ void GW_BOUNDS(MOST_WARPS *GW_WARP, 3)
    toeplitz_kernel(GW_PARAMETER gw_stage stage, GW_PARAMETER toeplitz_order order,
                    int64_t first_layer) {
    const tap_table taps = {stage.slice_height, stage.slice_width,
                            (stage.slice_width + GW_QUAD - 1) & -GW_QUAD};
    const gw_corner corner = gw_block_corner(order.tiling, first_layer);
    const gw_tile<float> tile = {gw_shared<float>() + stage.slice_taps,
                                 corner,
                                 order.rows,
                                 (int)order.tiling.step[GW_X] + taps.width - 1,
                                 order.pitch,
                                 0,
                                 0};
    gw_stage_load_taps<float>(stage, 0, corner.layer);
    gw_sheet_fill(order.padding, tile);
    __syncthreads();
    gw_sheet_copy(order.input, order.padding, tile);
    const bool short_taps = taps_are_short(stage);

    const int x = threadIdx.x / GW_WARP * GW_TENSOR_SIDE, group = threadIdx.x % GW_WARP / 4;
    const int2 own = make_int2(threadIdx.x % 4 * 2, group * TURNS);
    gw_interval met = {0, GW_TENSOR_SIDE + taps.width - 1};
    if (order.skips)
        met =
            gw_tile_inside(order.input, GW_X, corner.x + x + order.padding.origin[GW_X], met.high);
    const float *inputs = tile.cells + own.y * order.pitch + x + own.x;
    float sums[TURNS][4] = {};
#pragma unroll 1
    for (int k = met.low & -2; k < met.high; k += GW_TENSOR_SIDE) {
        const int column = k + own.x - group;
        if (order.short_inputs && short_taps)
            add_inputs<true>(inputs + k, order.pitch, taps, column, sums);
        else
            add_inputs<false>(inputs + k, order.pitch, taps, column, sums);
    }
    auto &all = (float(&)[TURNS * 4]) sums;
    if (!gw_all_finite(all)) {
#pragma unroll
        for (int i = 0; i < TURNS * 4; i++)
            if (!isfinite(all[i]))
                all[i] = plain_sum(inputs + place_of(i).y * order.pitch + place_of(i).x,
                                   order.pitch, taps);
    }
    order.headroom.restore(all);
    store_sums(order, corner, make_int2(x + own.x, own.y), all);
}

static toeplitz_order order_for(const gw_stage *stage, const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input, *output = &operands->arrays.output;
    const int64_t step[3] = {
        1, ROWS, gw_even_step(output->size[GW_X], MOST_WARPS * GW_TENSOR_SIDE, GW_TENSOR_SIDE)};
    /* A warp may read 7 columns past its last. Twice an odd pitch avoids bank conflicts. */
    const int pitch = (int)gw_round_up(step[GW_X] + stage->slice_width + 6, 2) | 2;
    return {*input,
            *output,
            operands->padding,
            gw_headroom<float>::from(stage->exponent, stage->magnitude),
            gw_tiling_make(output->size, step),
            (int)gw_round_up(ROWS + stage->slice_height - 1, 2),
            pitch,
            output->size[GW_X] % 2 == 0 &&
                gw_stack_has_plain_rows(output, GW_FLOAT32, sizeof(float2)),
            operands->padding.border.fill == 0,
            gw_fits_tf32(input->dtype)};
}

static size_t shared_bytes(const gw_stage *stage, const toeplitz_order &order) {
    return sizeof(float) * (stage->slice_taps + order.rows * order.pitch);
}

bool gw_toeplitz_suits(const gw_job *job, const gw_stage *stage, const gw_operands *operands,
                       double plain_cells) {
    const int64_t *size = operands->arrays.output.size, width = stage->slice_width;
    const double cost = 0.52; /* of a product here, over one in sheets.cu; measured on an H200 */
    const double cells =
        (double)(gw_round_up(size[GW_Y], ROWS) * gw_round_up(size[GW_X], GW_TENSOR_SIDE));
    const int64_t band = gw_round_up(width + GW_TENSOR_SIDE - 1, GW_TENSOR_SIDE);
    return operands->arrays.output.nudge == 0 &&
           cost * cells * (double)band < plain_cells * (double)width &&
           shared_bytes(stage, order_for(stage, operands)) <= job->gpu.shared_bytes &&
           !gw_probe_bars(job->probe, GW_TOEPLITZ_KERNEL) &&
           gw_has_fast_tensors(job, toeplitz_kernel);
}

gw_status gw_toeplitz_launch(const gw_job *job, const gw_stage *stage,
                             const gw_operands *operands) {
    const toeplitz_order order = order_for(stage, operands);
    return gw_launch_layers(job, GW_TOEPLITZ_KERNEL, toeplitz_kernel, order.tiling,
                            order.output.layers, order.tiling.step[GW_X] / GW_TENSOR_SIDE * GW_WARP,
                            shared_bytes(stage, order), *stage, order);
}
