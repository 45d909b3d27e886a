/* gw_copy() on a GPU, for any types and strides. Memory bounds it.
 *
 * A transposing copy goes through a tile in shared memory. In any other, threads lie along x as far
 * as the rows are long and down the rows otherwise, and each has four loads in flight. An input
 * without data is all zeros. */
#include "cuda/tile.cuh"

enum {
    THREADS = 256,
    CELLS_PER_THREAD = 4,
    SIDE = 64 /* of a transposed tile */
};

static __global__ void __launch_bounds__(THREADS)
    copy_kernel(GW_PARAMETER gw_stack input, GW_PARAMETER gw_stack output,
                GW_PARAMETER gw_tiling tiling, int64_t first_layer) {
    gw_corner at = gw_block_corner(tiling, first_layer);
    at.y += threadIdx.y;
    if (at.y >= input.size[GW_Y])
        return;
    const int columns = (int)gw_min(input.size[GW_X] - at.x, tiling.step[GW_X]);
    const char *from = gw_cell_at(input, at);
    char *to = gw_cell_at(output, at);
    gw_element cells[CELLS_PER_THREAD];
#pragma unroll
    for (int i = 0, x = threadIdx.x; i < CELLS_PER_THREAD; i++, x += blockDim.x)
        cells[i] = input.data ? gw_element_read(from + min(x, columns - 1) * input.stride[GW_X],
                                                input.dtype, input.swapped)
                              : gw_element{};
#pragma unroll
    for (int i = 0, x = threadIdx.x; i < CELLS_PER_THREAD; i++, x += blockDim.x)
        if (x < columns)
            gw_element_write(to + x * output.stride[GW_X], output.dtype, output.swapped,
                             output.nudge > 0
                                 ? gw_element_cast(cells[i], input.dtype, output.dtype)
                                 : gw_element_convert(cells[i], input.dtype, output.dtype));
}

struct turning {
    gw_stack input, output; /* turned so that the input runs along x */
    gw_layout reading;
    gw_padding padding;
    gw_tiling tiling;
};

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    transpose_kernel(GW_PARAMETER turning copy, int64_t first_layer) {
    const gw_tile<Real> tile = {gw_shared<Real>(),
                                gw_block_corner(copy.tiling, first_layer),
                                SIDE,
                                SIDE,
                                SIDE + GW_LANES<Real>,
                                0,
                                0};
    gw_tile_load(copy.input, copy.padding, copy.reading, tile);
    gw_async_wait_all();
    __syncthreads();
    gw_tile_store(copy.output, {false, true}, tile);
}

template <typename Real>
static gw_status transpose(const gw_job *job, const gw_stack &input, const gw_stack &output) {
    const int64_t step[3] = {1, SIDE, SIDE};
    turning copy = {input, output, {}, {}, {}};
    gw_stack_swap_axes(&copy.input, GW_Y, GW_X);
    gw_stack_swap_axes(&copy.output, GW_Y, GW_X);
    memcpy(copy.padding.reach, copy.input.size, sizeof copy.padding.reach);
    copy.reading = gw_layout_of(&copy.input, GW_LANES<Real>);
    copy.tiling = gw_tiling_make(copy.input.size, step);
    return gw_launch_layers(job, "transposing copy", transpose_kernel<Real>, copy.tiling,
                            input.layers, THREADS, SIDE * (SIDE + GW_LANES<Real>)*sizeof(Real),
                            copy);
}

/* A type of that size whose every bit a tile keeps. */
static gw_dtype carrier_of(int bytes) {
    return bytes == 1 ? GW_UINT8 : bytes == 2 ? GW_UINT16 : bytes == 4 ? GW_FLOAT32 : GW_FLOAT64;
}

static bool is_long_integer(gw_dtype dtype) {
    return dtype == GW_INT64 || dtype == GW_UINT64;
}

gw_status gw_cuda_convert(const gw_job *job, const gw_stack *input, const gw_stack *output) {
    gw_stack from = *input, to = *output;
    if (gw_stack_fast_axis(&from) == GW_Z || from.size[GW_Y] == 1) {
        gw_stack_swap_axes(&from, GW_Z, GW_Y);
        gw_stack_swap_axes(&to, GW_Z, GW_Y);
    }
    if (from.dtype == to.dtype)
        from.dtype = to.dtype = carrier_of(gw_element_size(from.dtype));
    if (gw_stack_fast_axis(&from) == GW_Y && gw_min(from.size[GW_Y], from.size[GW_X]) >= SIDE / 8 &&
        !is_long_integer(from.dtype) && !to.swapped && to.nudge == 0)
        return gw_traits_of(from.dtype).real == GW_FLOAT32 ? transpose<float>(job, from, to)
                                                           : transpose<double>(job, from, to);
    const int64_t columns = gw_min(gw_divide_up(from.size[GW_X], CELLS_PER_THREAD), THREADS);
    const unsigned across = 1U << gw_shift_for(columns);
    const int64_t step[3] = {1, THREADS / across, across * CELLS_PER_THREAD};
    const gw_tiling tiling = gw_tiling_make(from.size, step);
    return gw_launch_layers(job, "copy", copy_kernel, tiling, from.layers,
                            dim3(across, THREADS / across), 0, from, to, tiling);
}
