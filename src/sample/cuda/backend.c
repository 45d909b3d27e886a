/* The CUDA back end: the choice of kernel, and the layered arrays of textures. */
#include "cuda/check.h"
#include "cuda/runtime.h"
#include "sample/cuda/gpu.h"
#include "sample/cuda/splines.h"

#include <stdlib.h>

static gw_status sample(gw_job *job, const gw_sampling *work, gw_buffer *scratch) {
    (void)scratch;
    if (work->arrays)
        return gw_sample_hardware(job, work);
    bool done;
    GW_TRY(gw_sample_spline_layers(job, work, &done));
    if (!done)
        GW_TRY(gw_sample_tiled(job, work, &done));
    if (!done)
        GW_TRY(gw_sample_volume(job, work, &done));
    if (!done)
        GW_TRY(gw_sample_grid(job, work, &done));
    if (!done)
        GW_TRY(gw_sample_spline_points(job, work, &done));
    return done ? GW_OK : gw_sample_direct(job, work);
}

const gw_sample_backend gw_sample_cuda = {sample, gw_sample_mask, gw_sample_resize};

static enum cudaTextureAddressMode address_mode(gw_boundary rule) {
    return rule == GW_BOUNDARY_CONSTANT ? cudaAddressModeBorder : cudaAddressModeClamp;
}

/* Coordinates are in texels. The kernel applies the rules other than clamp and constant itself. */
static gw_status create_array(const gw_stack *like, const gw_border *border, int64_t layers,
                              gw_array *made) {
    const struct cudaChannelFormatDesc format = {.x = 32, .f = cudaChannelFormatKindFloat};
    const struct cudaExtent extent = {like->size[GW_X], like->size[GW_Y], layers};
    cudaArray_t array;
    GW_CUDA_TRY(
        cudaMalloc3DArray(&array, &format, extent, cudaArrayLayered | cudaArraySurfaceLoadStore));
    made->array = array;
    const struct cudaResourceDesc resource = {.resType = cudaResourceTypeArray,
                                              .res.array.array = array};
    struct cudaTextureDesc texture = {
        .addressMode = {address_mode(border->rule[GW_X]), address_mode(border->rule[GW_Y])},
        .borderColor = {(float)border->fill},
        .filterMode = cudaFilterModePoint};
    GW_CUDA_TRY(cudaCreateTextureObject(&made->point, &resource, &texture, NULL));
    texture.filterMode = cudaFilterModeLinear;
    GW_CUDA_TRY(cudaCreateTextureObject(&made->linear, &resource, &texture, NULL));
    GW_CUDA_TRY(cudaCreateSurfaceObject(&made->surface, &resource));
    return GW_OK;
}

gw_status gw_arrays_create(const gw_job *job, const gw_stack *like, const gw_border *border,
                           gw_arrays **arrays) {
    const int64_t count = gw_divide_up(like->layers, GW_ARRAY_LAYERS);
    const int64_t bytes = count * (int64_t)sizeof(gw_array);
    gw_arrays *made = *arrays = calloc(1, sizeof *made + bytes);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld layers", (long long)like->layers);
    made->device = job->device;
    while (made->count < count) {
        const int64_t layers =
            gw_min(like->layers - made->count * GW_ARRAY_LAYERS, GW_ARRAY_LAYERS);
        GW_TRY(create_array(like, border, layers, &made->each[made->count++]));
    }
    return gw_buffer_fill(job, &made->table, made->each, bytes);
}

/* A failure here can only repeat one that a checked call reports. */
void gw_arrays_destroy(gw_arrays *arrays) {
    int previous;
    if (!arrays)
        return;
    if (gw_cuda_enter(arrays->device.index, &previous) == GW_OK) {
        (void)cudaDeviceSynchronize(); /* queued kernels still use the objects */
        for (int64_t i = 0; i < arrays->count; i++) {
            (void)cudaDestroyTextureObject(arrays->each[i].linear);
            (void)cudaDestroyTextureObject(arrays->each[i].point);
            (void)cudaDestroySurfaceObject(arrays->each[i].surface);
            (void)cudaFreeArray(arrays->each[i].array);
        }
        (void)cudaGetLastError();
        gw_cuda_leave(arrays->device.index, previous);
    }
    gw_buffer_release(&arrays->table);
    free(arrays);
}
