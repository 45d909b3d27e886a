/* Turns CUDA's errors into a status and a message. */
#ifndef GW_CUDA_CHECK_H
#define GW_CUDA_CHECK_H

#include "base/status.h"

#include <cuda_runtime_api.h>

#define GW_CUDA_TRY(call) GW_TRY(gw_cuda_check((call), #call))

GW_BEGIN_C

/* `what` is the call's text, or a kernel's name. */
gw_status gw_cuda_check(cudaError_t error, const char *what);

GW_END_C

#endif
