/* Puts back the holes that a correlation filled. It reads the input once, and writes little. */
#include "convolve/cuda/steps.h"
#include "cuda/walk.cuh"

enum {
    THREADS = 256,
    ROWS = 8 /* of a thread */
};

static __global__ void holes_kernel(GW_PARAMETER gw_correlation_arrays arrays,
                                    GW_PARAMETER gw_padding padding, GW_PARAMETER gw_tiling tiling,
                                    int64_t first_layer) {
    const gw_corner at = gw_block_corner(tiling, first_layer);
    const gw_walk walk = {at.layer,        at.z, at.x + threadIdx.x, at.y + threadIdx.y, GW_Y,
                          (int)blockDim.y, ROWS};
    const int count = gw_steps_within(walk, arrays.output.size);
    const char *line = count ? gw_padded_line(arrays.input, padding, walk) : NULL;
    if (!line)
        return;
    const char *valid = arrays.mask.data ? gw_padded_line(arrays.mask, padding, walk) : NULL;
    const bool single = gw_is_native<float>(arrays.input);
    unsigned holes = 0;
#pragma unroll 4
    for (int i = 0; i < count; i++) {
        const int64_t y = gw_padded_index(arrays.input, padding, GW_Y, walk.first + i * walk.apart);
        if (y == GW_OUTSIDE)
            continue;
        const char *cell = line + y * arrays.input.stride[GW_Y];
        const bool finite =
            single ? isfinite(*(const float *)cell) : isfinite(gw_load<double>(arrays.input, cell));
        if (!finite ||
            (valid && gw_load<double>(arrays.mask, valid + y * arrays.mask.stride[GW_Y]) == 0))
            holes |= 1U << i;
    }
    for (int i = 0; holes >> i; i++)
        if (holes >> i & 1)
            gw_store(arrays.output,
                     gw_walk_start(arrays.output, walk) + i * gw_walk_stride(arrays.output, walk),
                     NAN);
}

gw_status gw_cuda_mark_holes(gw_job *job, const gw_correlation *problem,
                             const gw_correlation_arrays *arrays) {
    const gw_stack *output = &arrays->output;
    const int width = 1 << gw_shift_for(gw_min(output->size[GW_X], THREADS));
    const int64_t step[3] = {1, THREADS / width * ROWS, width};
    const gw_tiling tiling = gw_tiling_make(output->size, step);
    gw_padding padding = {};
    padding.border = problem->border;
    memcpy(padding.origin, problem->centre, sizeof padding.origin);
    return gw_launch_layers(job, "marking holes", holes_kernel, tiling, output->layers,
                            dim3(width, THREADS / width), 0, *arrays, padding, tiling);
}
