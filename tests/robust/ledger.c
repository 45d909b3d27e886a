#include "robust/ledger.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_long held;
static atomic_long countdown = -1;

long ledger_held(void) {
    return held;
}

void ledger_fail_after(long count) {
    countdown = count + 1;
}

bool ledger_stop_failing(void) {
    return atomic_exchange(&countdown, -1) == 0;
}

static bool granted(void) {
    if (countdown > 0 && --countdown == 0)
        return false;
    held++;
    return true;
}

/* `succeeded` may use `result`. */
#define ALLOCATOR(type, name, parameters, arguments, failure, succeeded)                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        if (!granted())                                                                            \
            return failure;                                                                        \
        type const result = __real_##name arguments;                                               \
        held -= !(succeeded);                                                                      \
        return result;                                                                             \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names. */
ALLOCATOR(void *, malloc, (size_t bytes), (bytes), NULL, result)
ALLOCATOR(void *, calloc, (size_t count, size_t bytes), (count, bytes), NULL, result)
/* A block that grows was counted when it was made. */
ALLOCATOR(void *, realloc, (void *data, size_t bytes), (data, bytes), NULL, result && !data)
ALLOCATOR(char *, strdup, (const char *text), (text), NULL, result)
ALLOCATOR(int, posix_memalign, (void **data, size_t alignment, size_t bytes),
          (data, alignment, bytes), ENOMEM, result == 0)

void __real_free(void *data);
void __wrap_free(void *data) {
    held -= data != NULL;
    __real_free(data);
}

#if GW_CUDA
#include <cuda_runtime_api.h>

#define CUDA_ALLOCATOR(name, parameters, arguments)                                                \
    ALLOCATOR(cudaError_t, name, parameters, arguments, cudaErrorMemoryAllocation,                 \
              result == cudaSuccess)
#define CUDA_RELEASER(name, type)                                                                  \
    cudaError_t __real_##name(type object);                                                        \
    cudaError_t __wrap_##name(type object) {                                                       \
        held -= object != NULL;                                                                    \
        return __real_##name(object);                                                              \
    }

CUDA_ALLOCATOR(cudaMalloc, (void **data, size_t bytes), (data, bytes))
CUDA_ALLOCATOR(cudaHostAlloc, (void **data, size_t bytes, unsigned flags), (data, bytes, flags))
CUDA_ALLOCATOR(cudaMalloc3DArray,
               (cudaArray_t * array, const struct cudaChannelFormatDesc *format,
                struct cudaExtent extent, unsigned flags),
               (array, format, extent, flags))
CUDA_ALLOCATOR(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), (stream, flags))
CUDA_RELEASER(cudaFree, void *)
CUDA_RELEASER(cudaFreeHost, void *)
CUDA_RELEASER(cudaFreeArray, cudaArray_t)
CUDA_RELEASER(cudaStreamDestroy, cudaStream_t)
#endif
/* NOLINTEND(bugprone-reserved-identifier) */
