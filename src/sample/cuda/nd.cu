/* Sampling along any number of axes: a thread for each output cell, with its taps in local memory.
 * Their number, up to 6 to the power of the axes, bounds the speed. */
#include "cuda/kernel.cuh"
#include "sample/nd.h"

enum {
    THREADS = 128,
    BLOCKS_EACH = 64 /* multiprocessor; several waves even out the cells that give the fill */
};

static __global__ void GW_BOUNDS(THREADS, 4)
    nd_kernel(GW_PARAMETER gw_nd_sampling work, int64_t cells) {
    for (int64_t nth = (int64_t)blockIdx.x * THREADS + threadIdx.x; nth < cells;
         nth += (int64_t)gridDim.x * THREADS)
        gw_nd_make_cell(&work, nth);
}

gw_status gw_sample_nd_cuda(const gw_job *job, const gw_nd_sampling *work) {
    const int64_t cells = gw_view_count(&work->output);
    const int64_t blocks =
        gw_min(gw_divide_up(cells, THREADS), BLOCKS_EACH * job->gpu.multiprocessors);
    return gw_launch(job, "sampling along many axes", nd_kernel, (unsigned)blocks, THREADS, 0,
                     *work, cells);
}
