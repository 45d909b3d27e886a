/* Finding, describing and entering GPUs, and their memory. */
#include "cuda/runtime.h"

#include "cuda/check.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum {
    NO_GPU = -1 /* the thread has no current context */
};

/* The driver's cuCtxGetCurrent() and cuCtxSetCurrent(). The runtime can neither tell that a thread
 * has no context nor leave it so: it reports device 0, and since CUDA 12 cudaSetDevice(0) creates a
 * context there, of some 500 MB. Written once. */
static struct {
    int (*get_context)(void **context);
    int (*set_context)(void *context);
} driver;

/* The runtime has loaded the driver by now, and keeps it. */
static void find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    *(void **)&driver.get_context = dlsym(library, "cuCtxGetCurrent");
    *(void **)&driver.set_context = dlsym(library, "cuCtxSetCurrent");
    (void)dlclose(library);
}

static bool lacks_context(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *context = NULL;
    return pthread_once(&once, find_driver) == 0 && driver.get_context && driver.set_context &&
           driver.get_context(&context) == 0 && !context;
}

static gw_status lacks_code(cudaError_t error) {
    int index = 0;
    gw_gpu_limits limits = {0};
    if (cudaGetDevice(&index) != cudaSuccess || gw_cuda_limits(index, &limits) != GW_OK)
        return GW_FAIL(GW_ERROR_DEVICE, "%s", cudaGetErrorString(error));
    return GW_FAIL(GW_ERROR_DEVICE,
                   "this gridwave has no code that runs on cuda:%d (sm_%d): %s; rebuild it with "
                   "CUDAARCHS=%d, or use device cpu",
                   index, limits.capability, cudaGetErrorString(error), limits.capability);
}

gw_status gw_cuda_check(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return GW_OK;
    (void)cudaGetLastError(); /* or the next launch would report it again */
    if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion)
        return lacks_code(error);
    if (error == cudaErrorInitializationError)
        return GW_FAIL(GW_ERROR_DEVICE,
                       "CUDA cannot start, as in a process forked from one that had used a GPU; "
                       "start such workers with spawn or exec, or use device cpu");
    return GW_FAIL(error == cudaErrorMemoryAllocation ? GW_ERROR_MEMORY : GW_ERROR_DEVICE,
                   "CUDA failed in %.*s: %s", (int)strcspn(what, "("), what,
                   cudaGetErrorString(error));
}

gw_status gw_cuda_count(int *count) {
    int version = 0;
    GW_REQUIRE(count);
    *count = 0;
    const cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess && *count > 0)
        return GW_OK;
    *count = 0;
    (void)cudaGetLastError();
    if (error == cudaErrorStubLibrary || cudaDriverGetVersion(&version) != cudaSuccess || !version)
        return GW_FAIL(GW_ERROR_DEVICE, "no NVIDIA driver is installed");
    if (error == cudaErrorInsufficientDriver)
        return GW_FAIL(GW_ERROR_DEVICE, "the NVIDIA driver supports CUDA %d; this build needs %d",
                       version / 1000, CUDART_VERSION / 1000);
    if (error == cudaErrorInitializationError)
        return gw_cuda_check(error, "cudaGetDeviceCount");
    return GW_FAIL(GW_ERROR_DEVICE, "%s",
                   cudaGetErrorString(error == cudaSuccess ? cudaErrorNoDevice : error));
}

gw_status gw_cuda_describe(int index, gw_cuda_info *info) {
    struct cudaDeviceProp properties;
    GW_REQUIRE(info);
    if (info->size < offsetof(gw_cuda_info, memory_bytes) + sizeof info->memory_bytes)
        return GW_FAIL(GW_ERROR_VALUE, "info.size is %zu; set it to the struct's sizeof",
                       info->size);
    GW_CUDA_TRY(cudaGetDeviceProperties(&properties, index));
    (void)snprintf(info->name, sizeof info->name, "%s", properties.name);
    info->capability = 10 * properties.major + properties.minor;
    info->multiprocessors = properties.multiProcessorCount;
    info->memory_bytes = properties.totalGlobalMem;
    return GW_OK;
}

gw_status gw_cuda_enter(int index, int *previous) {
    int count;
    if (cudaGetDevice(previous) != cudaSuccess) {
        GW_TRY(gw_cuda_count(&count)); /* it names the cause better */
        GW_CUDA_TRY(cudaGetDevice(previous));
    }
    if (lacks_context())
        *previous = NO_GPU;
    if (index != *previous)
        GW_CUDA_TRY(cudaSetDevice(index));
    return GW_OK;
}

/* Here and in freeing, a failure can only repeat one that a checked call reports. */
void gw_cuda_leave(int index, int previous) {
    if (previous == NO_GPU)
        (void)driver.set_context(NULL);
    else if (index != previous && cudaSetDevice(previous) != cudaSuccess)
        (void)cudaGetLastError();
}

gw_status gw_cuda_limits(int index, gw_gpu_limits *limits) {
    int major, minor, shared;
    GW_CUDA_TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index));
    GW_CUDA_TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index));
    GW_CUDA_TRY(cudaDeviceGetAttribute(&shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, index));
    GW_CUDA_TRY(
        cudaDeviceGetAttribute(&limits->multiprocessors, cudaDevAttrMultiProcessorCount, index));
    limits->capability = 10 * major + minor;
    limits->shared_bytes = (size_t)shared;
    return GW_OK;
}

gw_status gw_cuda_allocate(int index, size_t bytes, void **data) {
    int previous;
    GW_TRY(gw_cuda_enter(index, &previous));
    const gw_status status = gw_cuda_check(cudaMalloc(data, bytes), "cudaMalloc");
    gw_cuda_leave(index, previous);
    if (status == GW_ERROR_MEMORY)
        return GW_FAIL(status, "out of memory on cuda:%d: %.1f MiB more is needed", index,
                       (double)bytes / (1 << 20));
    return status;
}

void gw_cuda_free(int index, void *data) {
    int previous;
    if (gw_cuda_enter(index, &previous) != GW_OK)
        return;
    if (cudaFree(data) != cudaSuccess)
        (void)cudaGetLastError();
    gw_cuda_leave(index, previous);
}

gw_status gw_cuda_free_bytes(size_t *bytes) {
    size_t total;
    return gw_cuda_check(cudaMemGetInfo(bytes, &total), "cudaMemGetInfo");
}

gw_status gw_cuda_stream_create(void **stream) {
    cudaStream_t made;
    GW_CUDA_TRY(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
    *stream = made;
    return GW_OK;
}

void gw_cuda_stream_destroy(void *stream) {
    if (stream && cudaStreamDestroy(stream) != cudaSuccess)
        (void)cudaGetLastError();
}

gw_status gw_cuda_wait(void *stream) {
    return gw_cuda_check(cudaStreamSynchronize(stream), "queued work");
}

gw_status gw_cuda_zero(void *stream, void *data, size_t bytes) {
    return gw_cuda_check(cudaMemsetAsync(data, 0, bytes, stream), "cudaMemsetAsync");
}

gw_status gw_cuda_move(void *stream, void *to, const void *from, size_t bytes) {
    return gw_cuda_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream),
                         "cudaMemcpyAsync");
}
