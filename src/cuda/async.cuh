/* Copies from global to shared memory that a thread need not wait for. Before sm_80 it does. */
#ifndef GW_CUDA_ASYNC_CUH
#define GW_CUDA_ASYNC_CUH

#include "cuda/tiling.cuh"

template <typename Item>
GW_DEVICE void gw_async_copy(Item *shared, const char *global) {
#if __CUDA_ARCH__ >= 800
    const unsigned to = (unsigned)__cvta_generic_to_shared(shared);
    if constexpr (sizeof(Item) == GW_CELLS_BYTES)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global));
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global),
                     "n"(sizeof(Item)));
#else
    *shared = *(const Item *)global;
#endif
}

GW_DEVICE void gw_async_commit() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for the oldest of the thread's latest `groups` commits, up to GW_MARCH_MAX_AHEAD. */
GW_DEVICE void gw_async_wait(int groups) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group 2;" ::: "memory");
    if (groups <= 2)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    if (groups == 1)
        asm volatile("cp.async.wait_group 0;" ::: "memory");
#endif
}

#endif
