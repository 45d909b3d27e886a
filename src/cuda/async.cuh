/* Copies from global to shared memory that a thread need not wait for (cp.async). Before sm_80 it
 * does wait. */
#ifndef GW_CUDA_ASYNC_CUH
#define GW_CUDA_ASYNC_CUH

#include "cuda/kernel.cuh"

#if __CUDA_ARCH__ >= 800
#define GW_HAS_ASYNC_COPY 1
#else
#define GW_HAS_ASYNC_COPY 0
#endif

/* An item has 4, 8 or 16 bytes. Only the last may bypass the L1 cache. */
template <typename Item>
GW_DEVICE void gw_async_copy(Item *shared, const void *global) {
#if GW_HAS_ASYNC_COPY
    const unsigned to = (unsigned)__cvta_generic_to_shared(shared);
    if constexpr (sizeof(Item) == GW_VECTOR_BYTES)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global));
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global),
                     "n"(sizeof(Item)));
#else
    *shared = *(const Item *)global;
#endif
}

GW_DEVICE void gw_async_wait_all() {
#if GW_HAS_ASYNC_COPY
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

GW_DEVICE void gw_async_commit() {
#if GW_HAS_ASYNC_COPY
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for the oldest of the thread's latest 1 to 3 commits. */
GW_DEVICE void gw_async_wait(int groups) {
#if GW_HAS_ASYNC_COPY
    asm volatile("cp.async.wait_group 2;" ::: "memory");
    if (groups <= 2)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    if (groups == 1)
        asm volatile("cp.async.wait_group 0;" ::: "memory");
#endif
}

GW_DEVICE void gw_prefetch(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

#endif
