/* The parts of registration's GPU back end. */
#ifndef GW_REGISTER_CUDA_GPU_CUH
#define GW_REGISTER_CUDA_GPU_CUH

#include "cuda/cells.cuh"
#include "register/backend.h"

gw_status gw_register_cuda_search(gw_job *job, gw_register_room *room, const gw_pairs *pairs);
gw_status gw_register_cuda_compare(gw_job *job, gw_register_room *room, const gw_pairs *pairs);

/* Into how many parts to cut each of `items`: enough to fill the GPU a few times over, within
 * `least` and `most`. Each part leaves a result for the host to read. */
static inline int64_t gw_register_parts(const gw_job *job, int64_t items, int64_t least,
                                        int64_t most) {
    return gw_clamp(gw_divide_up(16 * job->gpu.multiprocessors, items), least, most);
}

/* Gives the block's first thread the join of every thread's value, in a fixed order. `spare` is
 * shared memory for a value from each warp. Holds barriers. */
template <typename Value, typename Join>
GW_DEVICE Value gw_block_join(Value value, Value *spare, Join join) {
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        value = join(value, __shfl_xor_sync(~0U, value, apart));
    __syncthreads();
    if (thread % GW_WARP == 0)
        spare[thread / GW_WARP] = value;
    __syncthreads();
    for (unsigned warp = 1; warp < blockDim.x * blockDim.y / GW_WARP && thread == 0; warp++)
        value = join(value, spare[warp]);
    return value;
}

GW_DEVICE double gw_block_total(double value) {
    return gw_block_join(value, gw_shared<double>(), [](double a, double b) { return a + b; });
}

#endif
