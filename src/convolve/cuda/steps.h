/* The back end's `fold` and `start`. */
#ifndef GW_CONVOLVE_CUDA_STEPS_H
#define GW_CONVOLVE_CUDA_STEPS_H

#include "convolve/backend.h"

GW_BEGIN_C

gw_status gw_cuda_fold(gw_job *job, const gw_fold *fold);
gw_status gw_cuda_deconvolve_start(gw_job *job, const gw_stack *observed, const gw_stack *estimate);

GW_END_C

#endif
