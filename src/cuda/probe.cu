/* Whether the driver has code of this build for a GPU. Every kernel is built for the same
 * architectures, so an empty one answers for all. */
#include "cuda/check.h"
#include "cuda/runtime.h"

static __global__ void empty_kernel() {
}

gw_status gw_cuda_probe(void) {
    cudaFuncAttributes attributes;
    return gw_cuda_check(cudaFuncGetAttributes(&attributes, empty_kernel), "loading a kernel");
}
