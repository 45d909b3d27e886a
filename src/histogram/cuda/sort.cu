/* Sorts each layer's order keys with CUB's radix sort: small layers with a block each, and large
 * ones in turn with the whole GPU. The room holds the keys twice, then CUB's own storage. */

/* CUB includes <iostream> without using it, and that header's initializer needs the C++ library. */
#define _GLIBCXX_IOSTREAM 1
#include <ostream>

#define CCCL_DISABLE_NVTX
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "histogram/cuda/gpu.cuh"

enum {
    BLOCK_CELLS = 1 << 16, /* beyond this, a layer repays the launches of a sort of its own */
    ALIGNMENT = 256
};

struct layer_start {
    int cells;

    __host__ __device__ int operator()(int layer) const {
        return layer * cells;
    }
};

/* As in CUB, a null `storage` only asks for its size. `keys` and `spare` may change places. */
template <typename Key>
static cudaError_t sort(void *storage, size_t &bytes, char *&keys, char *spare, int bits,
                        int64_t layers, int64_t cells, cudaStream_t stream) {
    cub::DoubleBuffer<Key> both((Key *)keys, (Key *)spare);
    cudaError_t error = cudaSuccess;
    if (cells <= BLOCK_CELLS) {
        const auto starts = thrust::make_transform_iterator(thrust::make_counting_iterator(0),
                                                            layer_start{(int)cells});
        error = cub::DeviceSegmentedRadixSort::SortKeys(storage, bytes, both, (int)(layers * cells),
                                                        (int)layers, starts, starts + 1, 0, bits,
                                                        stream);
    } else {
        for (int64_t layer = 0; layer < (storage ? layers : 1) && !error; layer++) {
            both = {(Key *)keys + layer * cells, (Key *)spare + layer * cells};
            error = cub::DeviceRadixSort::SortKeys(storage, bytes, both, cells, 0, bits, stream);
        }
    }
    keys = both.selector ? spare : keys;
    return error;
}

static auto sort_for(gw_dtype dtype) {
    return gw_sort_key_bytes(dtype) == 8 ? sort<uint64_t> : sort<uint32_t>;
}

static int64_t key_bytes(gw_dtype dtype, int64_t layers, int64_t cells) {
    return gw_round_up(layers * cells * gw_sort_key_bytes(dtype), ALIGNMENT);
}

gw_status gw_cuda_sort_bytes(gw_dtype dtype, int64_t layers, int64_t cells, int64_t *bytes) {
    size_t storage = 0;
    char *keys = nullptr;
    GW_TRY(gw_cuda_check(sort_for(dtype)(nullptr, storage, keys, nullptr, gw_sort_key_bits(dtype),
                                         layers, cells, nullptr),
                         "sort"));
    *bytes = 2 * key_bytes(dtype, layers, cells) + (int64_t)storage;
    return GW_OK;
}

gw_status gw_cuda_sort(gw_job *job, const gw_scan *scan, const gw_buffer *room, gw_curves *curves) {
    const int64_t bytes = key_bytes(curves->dtype, curves->layers, curves->entries);
    char *keys = (char *)room->data;
    size_t storage = room->bytes - 2 * bytes;
    GW_TRY(gw_cuda_gather(job, scan, keys, curves->valid));
    const cudaError_t error = sort_for(curves->dtype)(
        keys + 2 * bytes, storage, keys, keys + bytes, gw_sort_key_bits(curves->dtype),
        curves->layers, curves->entries, (cudaStream_t)job->call.stream);
    curves->sorted = keys;
    return gw_cuda_check(error, "sort");
}
