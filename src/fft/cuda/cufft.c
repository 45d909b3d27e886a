/* The few cuFFT calls in use are declared here, so that building does not need its header. */
#include "fft/cuda/cufft.h"

#include "cuda/check.h"
#include "cuda/runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The release that comes with the CUDA toolkit in use. */
#if CUDART_VERSION >= 13000
#define LIBRARY_NAME "libcufft.so.12"
#else
#define LIBRARY_NAME "libcufft.so.11"
#endif

enum {
    CUFFT_ALLOC_FAILED = 2,
    CUFFT_C2C = 0x29,
    CUFFT_Z2Z = 0x69,
    CUFFT_FORWARD = -1,
    CUFFT_INVERSE = 1
};

struct gw_cufft {
    void *library;
    int (*create)(int *plan);
    int (*set_auto_allocation)(int plan, int on);
    int (*make_plan)(int plan, int rank, long long *shape, long long *input_shape,
                     long long input_stride, long long input_distance, long long *output_shape,
                     long long output_stride, long long output_distance, int type, long long batch,
                     size_t *work_bytes);
    int (*set_work_area)(int plan, void *area);
    int (*set_stream)(int plan, cudaStream_t stream);
    int (*execute)(int plan, void *input, void *output, int direction);
    int (*destroy)(int plan);

    bool planned;
    int plan, gpu;
    void *work;
    size_t work_bytes;
};

static gw_status check(int result, const char *what) {
    if (result == 0)
        return GW_OK;
    if (result == CUFFT_ALLOC_FAILED)
        return GW_FAIL(GW_ERROR_MEMORY, "cuFFT ran out of memory in %s", what);
    return GW_FAIL(GW_ERROR_DEVICE, "cuFFT failed in %s with code %d", what, result);
}

static gw_status find(void *library, const char *name, void *function) {
    const void *address = dlsym(library, name);
    if (!address)
        return GW_FAIL(GW_ERROR_DEVICE, "the cuFFT library has no %s", name);
    memcpy(function, (const void *)&address, sizeof address);
    return GW_OK;
}

static gw_status open_library(const gw_job *job, gw_dtype real, gw_cufft *cufft) {
    /* It stays loaded, since loading it takes far longer than a plan does. */
    const int flags = RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE;
    const char *path = job->cufft_path;
    void *library = dlopen(LIBRARY_NAME, flags);
    if (!library && path)
        library = dlopen(path, flags);
    if (!library)
        return GW_FAIL(GW_ERROR_DEVICE,
                       "registration, and method fft with a long kernel, need cuFFT on the GPU "
                       "(%s); install it or add its folder to LD_LIBRARY_PATH",
                       dlerror());
    cufft->library = library;
    GW_TRY(find(library, "cufftCreate", (void *)&cufft->create));
    GW_TRY(find(library, "cufftSetAutoAllocation", (void *)&cufft->set_auto_allocation));
    GW_TRY(find(library, "cufftMakePlanMany64", (void *)&cufft->make_plan));
    GW_TRY(find(library, "cufftSetWorkArea", (void *)&cufft->set_work_area));
    GW_TRY(find(library, "cufftSetStream", (void *)&cufft->set_stream));
    GW_TRY(find(library, "cufftDestroy", (void *)&cufft->destroy));
    return find(library, real == GW_FLOAT32 ? "cufftExecC2C" : "cufftExecZ2Z",
                (void *)&cufft->execute);
}

gw_status gw_cufft_create(const gw_job *job, gw_dtype real, int rank, const int64_t *shape,
                          int64_t batch, gw_cufft **made) {
    gw_cufft *cufft = *made = calloc(1, sizeof *cufft);
    if (!cufft)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a cuFFT plan");
    GW_TRY(open_library(job, real, cufft));
    GW_TRY(check(cufft->create(&cufft->plan), "cufftCreate"));
    cufft->planned = true;
    cufft->gpu = job->device.index;

    long long sides[GW_MAX_SPATIAL_AXES];
    for (int axis = 0; axis < rank; axis++)
        sides[axis] = shape[axis];
    GW_TRY(check(cufft->set_auto_allocation(cufft->plan, 0), "cufftSetAutoAllocation"));
    GW_TRY(check(cufft->make_plan(cufft->plan, rank, sides, NULL, 1, 0, NULL, 1, 0,
                                  real == GW_FLOAT32 ? CUFFT_C2C : CUFFT_Z2Z, batch,
                                  &cufft->work_bytes),
                 "cufftMakePlanMany64"));
    GW_TRY(gw_cuda_allocate(cufft->gpu, cufft->work_bytes + 1, &cufft->work));
    return check(cufft->set_work_area(cufft->plan, cufft->work), "cufftSetWorkArea");
}

gw_status gw_cufft_run(const gw_job *job, const gw_cufft *cufft, void *data, bool inverse) {
    GW_TRY(check(cufft->set_stream(cufft->plan, job->call.stream), "cufftSetStream"));
    return check(cufft->execute(cufft->plan, data, data, inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
                 "cufftExec");
}

size_t gw_cufft_bytes(const gw_cufft *cufft) {
    return cufft ? cufft->work_bytes : 0;
}

void gw_cufft_destroy(gw_cufft *cufft) {
    int previous;
    if (!cufft)
        return;
    if (cufft->planned && gw_cuda_enter(cufft->gpu, &previous) == GW_OK) {
        (void)cufft->destroy(cufft->plan);
        gw_cuda_leave(cufft->gpu, previous);
    }
    if (cufft->work)
        gw_cuda_free(cufft->gpu, cufft->work);
    if (cufft->library)
        (void)dlclose(cufft->library);
    free(cufft);
}
