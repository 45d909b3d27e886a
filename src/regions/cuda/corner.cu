/* Distances from a corner. As a rule each thread reads one cell and ends, so the grid is small. */
#include "cuda/kernel.cuh"
#include "regions/cuda/gpu.h"

enum {
    BLOCKS = 128,
    THREADS = 256
};

static __global__ void __launch_bounds__(THREADS) corner_kernel(GW_PARAMETER gw_cornering corner) {
    gw_corner_measure(&corner, blockIdx.x * THREADS + threadIdx.x, BLOCKS * THREADS);
}

gw_status gw_gpu_from_corner(gw_job *job, const gw_cornering *corner) {
    return gw_launch(job, "distances from a corner", corner_kernel, BLOCKS, THREADS, 0, *corner);
}
