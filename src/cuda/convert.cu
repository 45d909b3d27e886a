/* gw_copy() on a GPU, for any types and strides. A block takes a tile of 1,024 cells, and each
 * thread has four loads in flight. Threads lie along x as far as the rows are long and down the
 * rows otherwise; a transposed input is read along y and turned in shared memory. Memory bounds
 * it. */
#include "cuda/tiling.cuh"
#include "rules/element.h"

enum {
    THREADS = 256,
    CELLS_PER_THREAD = 4,
    SIDE = 32 /* of a transposed tile */
};

template <bool TRANSPOSES>
static __global__ void __launch_bounds__(THREADS)
    convert_kernel(GW_PARAMETER gw_stack input, GW_PARAMETER gw_stack output,
                   GW_PARAMETER gw_tiling tiling, int64_t first_tile) {
    __shared__ gw_element turned[TRANSPOSES ? SIDE : 1][SIDE + 1];
    const gw_corner corner = gw_tiling_corner(tiling, first_tile + blockIdx.x);
    const int rows = (int)gw_min(input.size[GW_Y] - corner.y, tiling.step[GW_Y]);
    const int columns = (int)gw_min(input.size[GW_X] - corner.x, tiling.step[GW_X]);
    const char *from = gw_cell_at(input, corner);
    char *to = gw_cell_at(output, corner);
    int y[CELLS_PER_THREAD], x[CELLS_PER_THREAD];
    gw_element cells[CELLS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < CELLS_PER_THREAD; i++) {
        y[i] = threadIdx.y + (TRANSPOSES ? i * blockDim.y : 0);
        x[i] = threadIdx.x + (TRANSPOSES ? 0 : i * blockDim.x);
        const int64_t offset = gw_stack_offset(&input, 0, min(TRANSPOSES ? x[i] : y[i], rows - 1),
                                               min(TRANSPOSES ? y[i] : x[i], columns - 1));
        cells[i] = gw_element_read(from + offset, input.dtype, input.swapped);
    }
    if constexpr (TRANSPOSES) {
#pragma unroll
        for (int i = 0; i < CELLS_PER_THREAD; i++)
            turned[x[i]][y[i]] = cells[i];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < CELLS_PER_THREAD; i++)
        if (y[i] < rows && x[i] < columns)
            gw_element_write(to + gw_stack_offset(&output, 0, y[i], x[i]), output.dtype,
                             output.swapped,
                             gw_element_convert(TRANSPOSES ? turned[y[i]][x[i]] : cells[i],
                                                input.dtype, output.dtype));
}

gw_status gw_cuda_convert(const gw_job *job, const gw_stack *input, const gw_stack *output) {
    gw_stack from = *input, to = *output;
    if (gw_stack_fast_axis(&from) == GW_Z || from.size[GW_Y] == 1) {
        gw_stack_swap_axes(&from, GW_Z, GW_Y);
        gw_stack_swap_axes(&to, GW_Z, GW_Y);
    }
    const bool transposes =
        gw_stack_fast_axis(&from) == GW_Y && gw_min(from.size[GW_Y], from.size[GW_X]) >= SIDE / 4;
    const int64_t columns = gw_min(gw_divide_up(from.size[GW_X], CELLS_PER_THREAD), THREADS);
    const unsigned across = transposes ? (unsigned)SIDE : 1U << gw_shift_for(columns);
    const int64_t step[3] = {1, transposes ? (unsigned)SIDE : THREADS / across,
                             transposes ? (unsigned)SIDE : across * CELLS_PER_THREAD};
    const gw_tiling tiling = gw_tiling_make(from.size, step);
    return gw_launch_tiles(job, transposes ? "transposing copy" : "copy",
                           transposes ? convert_kernel<true> : convert_kernel<false>,
                           from.layers * gw_tiling_count(&tiling), dim3(across, THREADS / across),
                           0, from, to, tiling);
}
