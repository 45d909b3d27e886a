#include "runtime/context.h"

#include "cpu/isa.h"
#include "runtime/host.h"

#include <stdlib.h>

enum {
    MOST_THREADS = 4096,
    LEAST_SHARED_BYTES = 48 * 1024
};

static const char *const isa_names[] = {
    [GW_ISA_BASELINE] = "baseline", [GW_ISA_AVX2] = "avx2", [GW_ISA_AVX512] = "avx512"};

const char *gw_isa_name(gw_isa isa) {
    return isa >= GW_ISA_BASELINE && isa <= GW_ISA_AVX512 ? isa_names[isa] : "unknown";
}

static gw_status resolve_isa(gw_isa *isa) {
    const char *setting = getenv("GRIDWAVE_ISA");
    int cap = *isa;
    if (cap < GW_ISA_DEFAULT || cap > GW_ISA_AVX512)
        return GW_FAIL(GW_ERROR_VALUE, "isa is %d; use a gw_isa", cap);
    if (cap == GW_ISA_DEFAULT && setting && *setting)
        GW_TRY(gw_name_find("GRIDWAVE_ISA", setting, isa_names, GW_COUNT_OF(isa_names), &cap));
    *isa = cap == GW_ISA_DEFAULT ? gw_isa_best() : (gw_isa)gw_min(cap, gw_isa_best());
    return GW_OK;
}

static gw_status resolve_device(gw_device *device) {
    const char *setting = getenv("GRIDWAVE_DEVICE");
    if (device->kind == GW_DEVICE_DEFAULT &&
        gw_device_parse(setting && *setting ? setting : "auto", device) != GW_OK)
        return GW_FAIL(GW_ERROR_VALUE, "GRIDWAVE_DEVICE: %s", gw_last_error());
    if (device->kind < GW_DEVICE_AUTO || device->kind > GW_DEVICE_CUDA)
        return GW_FAIL(GW_ERROR_VALUE, "device kind is %d; use a gw_device_kind", device->kind);
    if (device->kind != GW_DEVICE_CUDA) {
        device->index = 0;
        return GW_OK;
    }
    int count;
    if (gw_cuda_count(&count) != GW_OK)
        return GW_FAIL(GW_ERROR_DEVICE, "device cuda cannot be used: %s", gw_last_error());
    if (device->index < 0 || device->index >= count)
        return GW_FAIL(GW_ERROR_DEVICE, "device is cuda:%d; this machine has cuda:0 to cuda:%d",
                       device->index, count - 1);
    return GW_OK;
}

static gw_status resolve_options(gw_context_options *options) {
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return GW_FAIL(GW_ERROR_VALUE, "threads is %d; use 1 to %d", options->threads,
                       MOST_THREADS);
    if (options->threads == 0)
        options->threads = (int)gw_min(gw_host_threads(), MOST_THREADS);
    if (options->shared_memory_bytes && options->shared_memory_bytes < LEAST_SHARED_BYTES)
        return GW_FAIL(GW_ERROR_VALUE, "shared_memory_bytes is %zu; use %d or more",
                       options->shared_memory_bytes, LEAST_SHARED_BYTES);
    const char *memory = getenv("GRIDWAVE_MEMORY");
    if (!options->memory_bytes && memory && *memory &&
        gw_memory_parse(memory, &options->memory_bytes) != GW_OK)
        return GW_FAIL(GW_ERROR_VALUE, "GRIDWAVE_MEMORY: %s", gw_last_error());
    GW_TRY(resolve_isa(&options->isa));
    return resolve_device(&options->device);
}

gw_status gw_context_create(const gw_context_options *options, gw_context **context) {
    gw_context_options full;
    GW_REQUIRE(context);
    *context = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(resolve_options(&full));
    gw_context *made = calloc(1, sizeof *made);
    char *path = full.cufft_path ? strdup(full.cufft_path) : NULL;
    if (!made || (full.cufft_path && !path) || pthread_mutex_init(&made->pinned.lock, NULL) != 0) {
        free(made);
        free(path);
        return GW_FAIL(GW_ERROR_MEMORY, "no memory for a context");
    }
    made->options = full;
    made->options.cufft_path = path;
    made->host_limit = gw_host_memory_limit();
    atomic_init(&made->gpu_started, false);
    *context = made;
    return GW_OK;
}

void gw_context_destroy(gw_context *context) {
    if (!context)
        return;
    gw_pool_release(&context->pool);
    gw_pinned_release(&context->pinned);
    pthread_mutex_destroy(&context->pinned.lock);
    free((char *)context->options.cufft_path);
    free(context);
}

gw_device gw_context_device(const gw_context *context) {
    return context->options.device;
}

int gw_context_threads(const gw_context *context) {
    return context->options.threads;
}

gw_isa gw_context_isa(const gw_context *context) {
    return context->options.isa;
}

size_t gw_context_memory_bytes(const gw_context *context) {
    return context->options.memory_bytes;
}
