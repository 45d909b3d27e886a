/* GPUs that no test machine has: several, too old, or full. The linker sends the library's calls to
 * the CUDA runtime here. */
#include "gridwave/gridwave.h"
#include "support/support.h"

#include <cuda_runtime_api.h>
#include <string.h>

enum {
    GPUS = 3,
    NONE = -1
};

static struct pretence {
    cudaError_t on_counting, on_starting, on_loading;
    size_t free_bytes;
    int current; /* the GPU of the thread's context */
    bool has_context[GPUS];
    int allocations[GPUS];
} cuda;

static const struct pretence HEALTHY = {.free_bytes = (size_t)8 << 30, .current = NONE};

static int get_context(void **context) {
    *context = cuda.current == NONE ? NULL : &cuda;
    return 0;
}

static int set_context(void *context) {
    assert_null(context);
    cuda.current = NONE;
    return 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

void *__wrap_dlopen(const char *name, int flags) {
    return strcmp(name, "libcuda.so.1") == 0 ? &cuda : NULL;
}

void *__wrap_dlsym(void *library, const char *name) {
    return strcmp(name, "cuCtxGetCurrent") == 0 ? (void *)get_context : (void *)set_context;
}

int __wrap_dlclose(void *library) {
    return 0;
}

cudaError_t __wrap_cudaGetLastError(void) {
    return cudaSuccess;
}

cudaError_t __wrap_cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t __wrap_cudaGetDeviceCount(int *count) {
    *count = GPUS;
    return cuda.on_counting;
}

cudaError_t __wrap_cudaGetDevice(int *index) {
    *index = cuda.current == NONE ? 0 : cuda.current;
    return cuda.on_counting;
}

/* Since CUDA 12 this creates the context. */
cudaError_t __wrap_cudaSetDevice(int index) {
    if (cuda.on_starting == cudaSuccess)
        cuda.has_context[cuda.current = index] = true;
    return cuda.on_starting;
}

/* Those of a V100. */
cudaError_t __wrap_cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr which, int index) {
    *value = which == cudaDevAttrComputeCapabilityMajor   ? 7
             : which == cudaDevAttrComputeCapabilityMinor ? 0
             : which == cudaDevAttrMultiProcessorCount    ? 80
                                                          : 96 << 10;
    return cudaSuccess;
}

cudaError_t __wrap_cudaFuncGetAttributes(struct cudaFuncAttributes *attributes,
                                         const void *kernel) {
    *attributes = (struct cudaFuncAttributes){0};
    return cuda.on_loading;
}

cudaError_t __wrap_cudaMemGetInfo(size_t *free_bytes, size_t *total) {
    *total = *free_bytes = cuda.free_bytes;
    return cudaSuccess;
}

/* It also fails as the first launch would, since making a plan launches nothing. */
cudaError_t __wrap_cudaMalloc(void **data, size_t bytes) {
    assert_int_not_equal(cuda.current, NONE);
    cuda.allocations[cuda.current]++;
    *data = &cuda;
    return cuda.on_loading;
}

cudaError_t __wrap_cudaFree(void *data) {
    assert_int_not_equal(cuda.current, NONE);
    cuda.allocations[cuda.current]--;
    return cudaSuccess;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void a_gpu_is_used_without_a_context_on_any_other(void **state) {
    for (int callers = NONE; callers < GPUS; callers++) {
        gw_view array;
        cuda = HEALTHY;
        cuda.current = callers;
        assert_ok(
            gw_view_allocate((gw_device){GW_DEVICE_CUDA, 2}, GW_UINT8, 1, (int64_t[]){9}, &array));
        assert_int_equal(cuda.allocations[2], 1);
        assert_int_equal(cuda.current, callers);
        gw_view_free(&array);
        assert_int_equal(cuda.allocations[2], 0);
        assert_int_equal(cuda.current, callers);
        for (int gpu = 0; gpu < 2; gpu++)
            assert_true(!cuda.has_context[gpu] || gpu == callers);
    }
}

/* Plans work of minutes on one core, and says whether it took memory on a GPU. */
static gw_status plan_long_work(gw_device_kind kind, bool *on_gpu) {
    const gw_context_options options = {sizeof options, {kind, 0}, .threads = 1};
    const double weights[] = {0.6, 0.1};
    const gw_view coefficients = gw_view_dense(weights, GW_FLOAT64, 1, (int64_t[]){2});
    const gw_view like = gw_view_dense(NULL, GW_FLOAT32, 2, (int64_t[]){1000, 1000});
    gw_context *context = NULL;
    gw_stencil_plan *plan = NULL;
    gw_status status = gw_context_create(&options, &context);
    if (status == GW_OK)
        status = gw_stencil_plan_create(context, &like, &coefficients, 1000000, NULL, &plan);
    *on_gpu = cuda.allocations[0] > 0;
    gw_stencil_plan_destroy(plan);
    gw_context_destroy(context);
    return status;
}

static void auto_takes_a_healthy_gpu(void **state) {
    bool on_gpu;
    cuda = HEALTHY;
    assert_ok(plan_long_work(GW_DEVICE_AUTO, &on_gpu));
    assert_true(on_gpu);
}

static void auto_passes_over_a_gpu_that_a_named_device_fails_on(void **state) {
    const struct {
        cudaError_t *step, error;
        const char *words;
    } faults[] = {
        {&cuda.on_loading, cudaErrorNoKernelImageForDevice, "no code that runs on cuda:0 (sm_70)"},
        {&cuda.on_loading, cudaErrorUnsupportedPtxVersion, "CUDAARCHS=70"},
        {&cuda.on_counting, cudaErrorInitializationError, "forked"},
        {&cuda.on_starting, cudaErrorInitializationError, "forked"},
        {&cuda.on_starting, cudaErrorMemoryAllocation, "out of memory"},
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        bool on_gpu;
        cuda = HEALTHY;
        *faults[i].step = faults[i].error;
        assert_ok(plan_long_work(GW_DEVICE_AUTO, &on_gpu));
        assert_false(on_gpu);
        assert_refused(plan_long_work(GW_DEVICE_CUDA, &on_gpu),
                       faults[i].error == cudaErrorMemoryAllocation ? GW_ERROR_MEMORY
                                                                    : GW_ERROR_DEVICE,
                       faults[i].words);
    }
}

static void auto_passes_over_a_nearly_full_gpu(void **state) {
    bool on_gpu;
    cuda = HEALTHY;
    cuda.free_bytes = 100 << 20;
    assert_ok(plan_long_work(GW_DEVICE_AUTO, &on_gpu));
    assert_false(on_gpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_is_used_without_a_context_on_any_other),
        cmocka_unit_test(auto_takes_a_healthy_gpu),
        cmocka_unit_test(auto_passes_over_a_gpu_that_a_named_device_fails_on),
        cmocka_unit_test(auto_passes_over_a_nearly_full_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
