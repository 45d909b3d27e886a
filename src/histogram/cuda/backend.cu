/* The GPU back end's table, and the choice between its ways of counting. */
#include "histogram/cuda/gpu.cuh"

enum {
    THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 8
};

GW_DEVICE void clear_stack(const gw_stack &stack) {
    const int64_t width = stack.size[GW_X], count = stack.data ? stack.layers * width : 0;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        *(int64_t *)(gw_stack_layer(&stack, i / width) + i % width * stack.stride[GW_X]) = 0;
}

static __global__ void __launch_bounds__(THREADS) clear_kernel(GW_PARAMETER gw_tallies tallies) {
    clear_stack(tallies.counts);
    clear_stack(tallies.outside);
}

gw_status gw_cuda_clear(const gw_job *job, const gw_tallies *tallies) {
    const int64_t cells = tallies->counts.layers * tallies->counts.size[GW_X];
    const int64_t blocks =
        gw_min(gw_divide_up(cells, THREADS), job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    return gw_launch(job, "histogram clear", clear_kernel, (unsigned)blocks, THREADS, 0, *tallies);
}

static gw_status count(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *) {
    const gw_scan joined = gw_scan_interleave(scan, INT16_MAX);
    if (gw_cuda_can_count_rows(job, &joined, binning))
        return gw_cuda_count_rows(job, &joined, binning, tallies);
    if (gw_cuda_can_count_strided(job, &joined, binning))
        return gw_cuda_count_strided(job, &joined, binning, tallies);
    if (gw_cuda_can_count_strided(job, scan, binning))
        return gw_cuda_count_strided(job, scan, binning, tallies);
    return gw_cuda_count_cells(
        job, gw_cuda_cells_fit_shared(job, &joined, binning) ? &joined : scan, binning, tallies);
}

const gw_histogram_backend gw_histogram_cuda = {gw_cuda_clear,      count,        gw_cuda_extremes,
                                                gw_cuda_sort_bytes, gw_cuda_sort, gw_cuda_fit,
                                                gw_cuda_map};
