/* Forms again, without the zero taps, the outputs that came out non-finite. On clean data it only
 * reads the output once, as holes.cu reads the input. Taps that the host has not seen seldom hold a
 * zero, so a few blocks share the tiles, and first look for one. */
#include "convolve/cells.h"
#include "convolve/cuda/mend.h"
#include "cuda/walk.cuh"

enum {
    THREADS = 256,
    ROWS = 8, /* of a thread */
    MOST_BLOCKS = 1024,
    MOST_SEARCHED_TAPS = 4096
};

struct mending {
    gw_stack input, output;
    gw_padding padding;
    gw_bank bank;
    int64_t kernel_size[3];
    gw_tiling tiling;
    int64_t tiles, taps; /* of all layers, and of all kernels */
};

GW_RARELY double sum_without_zeros(const mending &work, int64_t layer, int64_t z, int64_t y,
                                   int64_t x) {
    const gw_stack &input = work.input;
    const int64_t *size = work.kernel_size, kernel = layer / work.bank.run % work.bank.kernels;
    const double *taps = work.bank.taps + kernel * size[GW_Z] * size[GW_Y] * size[GW_X];
    const char *corner = gw_layer_at(input, layer);
    double sum = 0;
    for (int64_t row = 0; row < size[GW_Z] * size[GW_Y] && sum == sum; row++) {
        const int64_t from_z = gw_padded_index(input, work.padding, GW_Z, z + row / size[GW_Y]);
        const int64_t from_y = gw_padded_index(input, work.padding, GW_Y, y + row % size[GW_Y]);
        for (int64_t i = 0; i < size[GW_X]; i++, taps++) {
            if (*taps == 0)
                continue;
            const int64_t from_x = gw_padded_index(input, work.padding, GW_X, x + i);
            sum += *taps * ((from_z | from_y | from_x) < 0
                                ? work.padding.border.fill
                                : gw_load<double>(input, corner + gw_stack_offset(&input, from_z,
                                                                                  from_y, from_x)));
        }
    }
    return sum;
}

GW_DEVICE void mend_tile(const mending &work, const gw_corner &at) {
    const gw_stack &output = work.output;
    const gw_walk walk = {at.layer,        at.z, at.x + threadIdx.x, at.y + threadIdx.y, GW_Y,
                          (int)blockDim.y, ROWS};
    const int count = gw_steps_within(walk, output.size);
    if (count == 0)
        return;
    char *first = gw_walk_start(output, walk);
    const int64_t stride = gw_walk_stride(output, walk);
    const bool whole = !gw_cell_is(GW_KIND_FLOAT, output.dtype); /* which shows no trace of a NaN */
    unsigned spoilt = 0, bit = 1;
    gw_run_visit<double>(output, first, stride, count, [&](double value) {
        spoilt |= whole || !isfinite(value) ? bit : 0;
        bit <<= 1;
    });
    for (int i = 0; spoilt >> i; i++)
        if (spoilt >> i & 1)
            gw_store(output, first + i * stride,
                     sum_without_zeros(work, walk.layer, walk.z, walk.first + i * walk.apart,
                                       walk.cross));
}

static __global__ void mend_kernel(GW_PARAMETER mending work) {
    bool has_zero = work.taps > MOST_SEARCHED_TAPS;
    for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < work.taps && !has_zero; i += THREADS)
        has_zero = work.bank.taps[i] == 0;
    if (!__syncthreads_or(has_zero))
        return;
    for (int64_t tile = blockIdx.x; tile < work.tiles; tile += gridDim.x)
        mend_tile(work, gw_tiling_corner(work.tiling, tile));
}

gw_status gw_cuda_mend(const gw_job *job, const gw_correlation *problem, const gw_bank *bank,
                       const gw_operands *operands) {
    mending work = {
        operands->arrays.input, operands->arrays.output, operands->padding, *bank, {}, {}, 0, 0};
    const int width = 1 << gw_shift_for(gw_min(work.output.size[GW_X], THREADS));
    const int64_t step[3] = {1, THREADS / width * ROWS, width};
    memcpy(work.kernel_size, problem->kernel_size, sizeof work.kernel_size);
    work.tiling = gw_tiling_make(work.output.size, step);
    work.tiles = gw_tiling_count(&work.tiling) * work.output.layers;
    work.taps = bank->kernels * gw_box_cells(work.kernel_size);
    return gw_launch(job, GW_MEND_KERNEL, mend_kernel, (unsigned)gw_min(work.tiles, MOST_BLOCKS),
                     dim3(width, THREADS / width), 0, work);
}
