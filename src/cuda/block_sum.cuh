/* Sums by one warp or one block, in a fixed order. */
#ifndef GW_CUDA_BLOCK_SUM_CUH
#define GW_CUDA_BLOCK_SUM_CUH

#include "cuda/kernel.cuh"
#include "gridwave/support.h"

enum {
    GW_SUM_BYTES = GW_WARP * sizeof(double) /* of shared memory */
};

static inline int gw_sum_threads(int64_t count) {
    return (int)gw_min(gw_round_up(gw_divide_up(count, 8), GW_WARP), GW_WARP * GW_WARP);
}

template <typename Real>
GW_DEVICE Real gw_sum_of_warp(Real value) {
#pragma unroll
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        value += __shfl_xor_sync(~0U, value, apart);
    return value;
}

/* Gives every thread the sum of term(i) for i below `count`. Holds barriers. */
template <typename Term>
GW_DEVICE double gw_block_sum(int64_t count, Term term) {
    double sum = 0, *warps = gw_shared<double>();
#pragma unroll 8
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
        sum += term(i);
    sum = gw_sum_of_warp(sum);
    __syncthreads();
    if (threadIdx.x % GW_WARP == 0)
        warps[threadIdx.x / GW_WARP] = sum;
    __syncthreads();
    const unsigned lane = threadIdx.x % GW_WARP;
    return gw_sum_of_warp(lane < blockDim.x / GW_WARP ? warps[lane] : 0.0);
}

#endif
