/* Turns a caller's matrices or offsets on the GPU into the kernels' table, a thread for each. */
#include "cuda/cells.cuh"
#include "sample/cuda/gpu.h"

enum {
    THREADS = 128
};

static __global__ void matrices_kernel(GW_PARAMETER gw_stack given, int dims, bool are_offsets,
                                       gw_matrix *table) {
    const int64_t layer = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (layer >= given.layers)
        return;
    const char *entries = gw_stack_layer(&given, layer);
    gw_matrix *matrix = &table[layer];
    bool finite = true;
    *matrix = gw_matrix_identity();
#pragma unroll 1
    for (int row = 0; row < given.size[GW_Y]; row++)
#pragma unroll 1
        for (int column = 0; column < given.size[GW_X]; column++) {
            const double value = gw_load_any<double>(
                given.dtype, given.swapped, entries + gw_stack_offset(&given, 0, row, column));
            gw_matrix_set(matrix, dims, are_offsets, row, column, value);
            finite &= isfinite(value);
        }
    if (!finite) /* then so is no position, and each gives the fill value */
        matrix->at[GW_X][GW_W] = NAN;
}

gw_status gw_sample_load_matrices(const gw_job *job, const gw_stack *given, int dims,
                                  bool are_offsets, gw_matrix *table) {
    return gw_launch(job, "matrices", matrices_kernel,
                     (unsigned)gw_divide_up(given->layers, THREADS), THREADS, 0, *given, dims,
                     are_offsets, table);
}

static __global__ void pixels_kernel(GW_PARAMETER gw_stack input, GW_PARAMETER gw_stack output,
                                     int64_t count, gw_matrix *table) {
    const int64_t nth = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (nth < count)
        gw_matrix_to_pixels(&table[nth], input.size, output.size);
}

gw_status gw_sample_matrices_to_pixels(const gw_job *job, const gw_stack *input,
                                       const gw_stack *output, int64_t count, gw_matrix *table) {
    return gw_launch(job, "matrices to pixels", pixels_kernel,
                     (unsigned)gw_divide_up(count, THREADS), THREADS, 0, *input, *output, count,
                     table);
}
