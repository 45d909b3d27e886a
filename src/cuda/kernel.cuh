/* What the .cu files share: launching, and the cells of a stack of any type and layout. */
#ifndef GW_CUDA_KERNEL_CUH
#define GW_CUDA_KERNEL_CUH

#include "cuda/check.h"
#include "cuda/runtime.h"
#include "rules/boundary.h"
#include "rules/element.h"

/* Lets a kernel take the address of a struct parameter, or index it, without a local copy. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define GW_PARAMETER const
#else
#define GW_PARAMETER const __grid_constant__
#endif

enum {
    GW_WARP = 32,
    GW_MAX_GRID_YZ = 65535,            /* blocks along a grid's y or z */
    GW_PLAIN_SHARED_BYTES = 48 * 1024, /* what a block may have without asking */
};

/* Queues a kernel on the job's stream. `shared_bytes` is at most job->gpu.shared_bytes. */
template <typename... Parameters, typename... Arguments>
static gw_status gw_launch(const gw_job *job, const char *name, void (*kernel)(Parameters...),
                           dim3 grid, dim3 block, size_t shared_bytes,
                           const Arguments &...arguments) {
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
    kernel<<<grid, block, shared_bytes, (cudaStream_t)job->call.stream>>>(arguments...);
    return gw_cuda_check(cudaGetLastError(), name);
}

/* The cell at `at`, as float or double. The branch on the type is the same for every thread. */
template <typename Real>
static __device__ __forceinline__ Real gw_load(const gw_stack &stack, const char *at) {
    if (sizeof(Real) == sizeof(float))
        return (Real)gw_load_float(at, stack.dtype, stack.swapped);
    return (Real)gw_load_double(at, stack.dtype, stack.swapped);
}

static __device__ __forceinline__ void gw_store(const gw_stack &stack, char *at, float value) {
    gw_store_float(at, stack.dtype, stack.swapped, value);
}

static __device__ __forceinline__ void gw_store(const gw_stack &stack, char *at, double value) {
    gw_store_double(at, stack.dtype, stack.swapped, value);
}

/* The value at any (z, y, x) of a layer, under the boundary rules. */
template <typename Real>
static __device__ __forceinline__ Real gw_load_bounded(const gw_stack &stack, const char *layer,
                                                       const gw_border &border, int64_t z,
                                                       int64_t y, int64_t x) {
    z = gw_boundary_index(border.rule[GW_Z], z, stack.size[GW_Z]);
    y = gw_boundary_index(border.rule[GW_Y], y, stack.size[GW_Y]);
    x = gw_boundary_index(border.rule[GW_X], x, stack.size[GW_X]);
    if (z == GW_OUTSIDE || y == GW_OUTSIDE || x == GW_OUTSIDE)
        return (Real)border.fill;
    return gw_load<Real>(stack, layer + gw_stack_offset(&stack, z, y, x));
}

#endif
