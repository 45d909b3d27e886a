/* What the .cu files share: qualifiers, limits and launching. */
#ifndef GW_CUDA_KERNEL_CUH
#define GW_CUDA_KERNEL_CUH

#include "cuda/check.h"
#include "cuda/runtime.h"

#define GW_DEVICE static __device__ __forceinline__

/* For rare cases, which would otherwise be copied into every unrolled step. */
#define GW_RARELY [[maybe_unused]] static __device__ __noinline__

/* Lets a kernel take the address of a struct parameter, or index it, without a local copy. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GW_PARAMETER const
#else
#define GW_PARAMETER const __grid_constant__
#endif

enum {
    GW_WARP = 32,
    GW_VECTOR_BYTES = 16,              /* the widest load */
    GW_MAX_GRID_YZ = 65535,            /* blocks along a grid's y or z */
    GW_PLAIN_SHARED_BYTES = 48 * 1024, /* what a block may have without asking */
};

/* As many of `blocks` as a multiprocessor of the architecture being compiled can hold, by the table
 * of compute capabilities in the CUDA programming guide. */
constexpr int gw_resident_blocks(int threads, int blocks) {
#if __CUDA_ARCH__ == 750
    const int most_threads = 1024, most_blocks = 16;
#elif (__CUDA_ARCH__ > 800 && __CUDA_ARCH__ < 900) || __CUDA_ARCH__ >= 1100
    const int most_threads = 1536, most_blocks = 16;
#else
    const int most_threads = 2048, most_blocks = 32;
#endif
    const int fitting = most_threads / threads < most_blocks ? most_threads / threads : most_blocks;
    return blocks < fitting ? blocks : fitting;
}

/* Leaves a kernel few enough registers for that many blocks on a multiprocessor. */
#define GW_BOUNDS(threads, blocks) __launch_bounds__(threads, gw_resident_blocks(threads, blocks))

/* Makes the compiler work out what follows from a word where that is used, instead of once, into
 * registers that are short. */
GW_DEVICE unsigned gw_fresh(unsigned word) {
    asm volatile("" : "+r"(word));
    return word;
}

/* The block's dynamic shared memory. */
template <typename Item>
GW_DEVICE Item *gw_shared() {
    extern __shared__ __align__(128) char gw_shared_memory[];
    return (Item *)gw_shared_memory;
}

template <typename Kernel>
static gw_status gw_allow_shared(const gw_job *job, const char *name, Kernel kernel,
                                 size_t shared_bytes) {
    if (shared_bytes > job->gpu.shared_bytes)
        return GW_FAIL(GW_ERROR_DEVICE, "%s needs %zu bytes of shared memory; a block has %zu",
                       name, shared_bytes, job->gpu.shared_bytes);
    if (shared_bytes > GW_PLAIN_SHARED_BYTES) {
        /* The allowance belongs to the kernel, which other threads launch with other sizes, so it
         * is always the most that the GPU gives. */
        cudaFuncAttributes attributes;
        gw_gpu_limits limits;
        GW_CUDA_TRY(cudaFuncGetAttributes(&attributes, kernel));
        if ((size_t)attributes.maxDynamicSharedSizeBytes < shared_bytes) {
            GW_TRY(gw_cuda_limits(job->device.index, &limits));
            GW_CUDA_TRY(
                cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     (int)(limits.shared_bytes - attributes.sharedSizeBytes)));
        }
    }
    return GW_OK;
}

/* Queues a kernel on the job's stream. `shared_bytes` is at most job->gpu.shared_bytes. */
template <typename... Parameters, typename... Arguments>
static gw_status gw_launch(const gw_job *job, const char *name, void (*kernel)(Parameters...),
                           dim3 grid, dim3 block, size_t shared_bytes,
                           const Arguments &...arguments) {
    GW_TRY(gw_allow_shared(job, name, kernel, shared_bytes));
    gw_probe_launched(job->probe, name);
    kernel<<<grid, block, shared_bytes, (cudaStream_t)job->call.stream>>>(arguments...);
    return gw_cuda_check(cudaGetLastError(), name);
}

/* The same for a kernel whose blocks wait for each other: as many of `blocks` as run together. */
template <typename... Parameters>
static gw_status gw_launch_cooperative(const gw_job *job, const char *name,
                                       void (*kernel)(Parameters...), int64_t blocks, int threads,
                                       size_t shared_bytes, Parameters... arguments) {
    int resident;
    GW_TRY(gw_allow_shared(job, name, kernel, shared_bytes));
    GW_CUDA_TRY(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, threads, shared_bytes));
    blocks = gw_clamp(blocks, 1, resident * job->gpu.multiprocessors);
    void *addresses[] = {&arguments...};
    gw_probe_launched(job->probe, name);
    return gw_cuda_check(cudaLaunchCooperativeKernel(kernel, (unsigned)blocks, threads, addresses,
                                                     shared_bytes, (cudaStream_t)job->call.stream),
                         name);
}

#endif
