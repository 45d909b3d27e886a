/* Direct float32 correlation of many small layers with a bank's kernels, under the constant rule:
 * a neural network's depthwise convolution. A block takes a whole layer, or up to 64x64 outputs of
 * it, with the sums of direct.cu and none of its rounds and slices. Rows of taps that lie over a
 * fill of 0 are skipped. Arithmetic bounds it. The smallest kernels go to depthwise.cu, and large
 * ones to toeplitz.cu, where those serve. */
#include "convolve/cuda/quads.cuh"
#include "convolve/cuda/sheet.cuh"
#include "convolve/cuda/stage.cuh"

enum {
    MOST_THREADS = 256,
    WIDEST_SHIFT = 6
};

struct sheet_shape {
    int width_shift, height, pitch, threads;
    size_t shared_bytes;
    gw_tiling tiling;
};

struct sheet_order {
    gw_stack input, output;
    gw_padding padding;
    gw_headroom<float> headroom;
    sheet_shape shape;
    bool aligned; /* the output takes whole quads */
    bool skips;
};

/* Of the thread's first output in the tile. It is found anew, as the sums leave no registers. */
GW_DEVICE int2 own_place(const sheet_shape &shape) {
    const int cell = gw_fresh(threadIdx.x) * GW_QUAD;
    return make_int2(cell & ((1 << shape.width_shift) - 1), (cell >> shape.width_shift) * GW_QUAD);
}

GW_DEVICE void store_sums(const sheet_order &order, int64_t first_layer,
                          const gw_quad<float> (&sums)[GW_QUAD]) {
    const gw_stack &output = order.output;
    const gw_corner tile = gw_corner_of(order.shape.tiling, gw_fresh(blockIdx.x));
    const int2 own = own_place(order.shape);
    const gw_corner at = {tile.layer + first_layer, tile.z, tile.y + own.y, tile.x + own.x};
    const int rows = (int)gw_min(output.size[GW_Y] - at.y, GW_QUAD);
    const int columns = (int)gw_min(output.size[GW_X] - at.x, GW_QUAD);
    char *to = gw_cell_at(output, at);
    if (order.aligned) {
#pragma unroll
        for (int y = 0; y < GW_QUAD && y < rows; y++, to += output.stride[GW_Y])
            *(gw_quad<float> *)to = sums[y];
        return;
    }
    gw_with_encoder<float>(output, [&](auto store) {
#pragma unroll
        for (int y = 0; y < GW_QUAD && y < rows; y++, to += output.stride[GW_Y])
#pragma unroll
            for (int x = 0; x < GW_QUAD && x < columns; x++)
                store(to + x * output.stride[GW_X], sums[y].at[x]);
    });
}

static __global__ void GW_BOUNDS(MOST_THREADS, 3)
    sheets_kernel(GW_PARAMETER gw_stage stage, GW_PARAMETER sheet_order order,
                  int64_t first_layer) {
    const sheet_shape &shape = order.shape;
    const int height = stage.slice_height, tap_pitch = (stage.slice_width + GW_QUAD - 1) & -GW_QUAD;
    const gw_corner corner = gw_block_corner(shape.tiling, first_layer);
    const gw_tile<float> tile = {gw_shared<float>() + stage.slice_taps,
                                 corner,
                                 shape.height + height - 1,
                                 (1 << shape.width_shift) + stage.slice_width - 1,
                                 shape.pitch,
                                 0,
                                 0};
    gw_stage_load_taps<float>(stage, 0, corner.layer);
    gw_sheet_fill(order.padding, tile);
    __syncthreads();
    gw_sheet_copy(order.input, order.padding, tile);
    gw_async_wait_all();
    __syncthreads();

    const auto [x, y] = own_place(shape);
    if (y >= shape.height || corner.y + y >= order.output.size[GW_Y] ||
        corner.x + x >= order.output.size[GW_X])
        return;
    gw_interval rows = {0, height};
    if (order.skips) /* to those over the input for any of the thread's outputs */
        rows = gw_tile_inside(order.input, GW_Y, corner.y + y + order.padding.origin[GW_Y],
                              height + GW_QUAD - 1);
    const int top = max(rows.low - (GW_QUAD - 1), 0), count = min(rows.high, height) - top;
    gw_quad<float> sums[GW_QUAD] = {};
    if (count > 0)
        gw_add_taps(tile.cells + (y + top) * shape.pitch + x, shape.pitch,
                    gw_shared<float>() + top * tap_pitch, tap_pitch, count, stage.slice_width,
                    sums);
    order.headroom.restore((float(&)[GW_QUAD * GW_QUAD]) sums);
    store_sums(order, first_layer, sums);
}

static sheet_shape shape_for(const gw_stage *stage, const gw_stack *output) {
    sheet_shape shape;
    shape.width_shift = (int)gw_clamp(gw_shift_for(output->size[GW_X]), 3, WIDEST_SHIFT);
    const int64_t width = 1 << shape.width_shift, rows = output->size[GW_Y];
    const int64_t bands = gw_divide_up(rows, MOST_THREADS * GW_QUAD * GW_QUAD / width);
    shape.height = (int)gw_round_up(gw_divide_up(rows, bands), GW_QUAD);
    shape.pitch = (int)(width + gw_round_up(stage->slice_width - 1, GW_QUAD)) | GW_QUAD;
    shape.threads = (int)gw_round_up(shape.height * width / (GW_QUAD * GW_QUAD), GW_WARP);
    shape.shared_bytes = sizeof(float) * (stage->slice_taps +
                                          (shape.height + stage->slice_height - 1) * shape.pitch);
    const int64_t step[3] = {1, shape.height, width};
    shape.tiling = gw_tiling_make(output->size, step);
    return shape;
}

bool gw_sheets_suit(const gw_job *job, const gw_direct_step *step, const gw_operands *operands) {
    const gw_stack *output = &operands->arrays.output;
    return step->problem.bank.kernels && step->problem.real == GW_FLOAT32 &&
           !gw_weighting_is_on(&operands->weighting) && gw_slice_count(&step->stage) == 1 &&
           !step->stage.folded && gw_sheet_suits(&operands->arrays.input, &operands->padding) &&
           shape_for(&step->stage, output).shared_bytes <= job->gpu.shared_bytes &&
           !gw_probe_bars(job->probe, GW_SHEETS_KERNEL);
}

gw_status gw_sheets_launch(const gw_job *job, const gw_stage *stage, const gw_operands *operands) {
    if (gw_depthwise_suits(job, stage, operands))
        return gw_depthwise_launch(job, stage, operands);
    const gw_stack *output = &operands->arrays.output;
    const sheet_shape shape = shape_for(stage, output);
    const int64_t cells =
        output->size[GW_Y] * gw_round_up(output->size[GW_X], 1 << shape.width_shift);
    if (gw_toeplitz_suits(job, stage, operands, (double)cells))
        return gw_toeplitz_launch(job, stage, operands);
    const sheet_order order = {operands->arrays.input,
                               *output,
                               operands->padding,
                               gw_headroom<float>::from(stage->exponent, stage->magnitude),
                               shape,
                               output->size[GW_X] % GW_QUAD == 0 &&
                                   gw_stack_has_plain_rows(output, GW_FLOAT32, GW_VECTOR_BYTES),
                               operands->padding.border.fill == 0};
    return gw_launch_layers(job, GW_SHEETS_KERNEL, sheets_kernel, order.shape.tiling,
                            output->layers, order.shape.threads, order.shape.shared_bytes, *stage,
                            order);
}
