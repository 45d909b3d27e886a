/* The back end's steps beside the correlation itself. */
#ifndef GW_CONVOLVE_CUDA_STEPS_H
#define GW_CONVOLVE_CUDA_STEPS_H

#include "convolve/backend.h"

#define GW_GRADIENT_KERNEL "gradient in the taps"

GW_BEGIN_C

gw_status gw_cuda_fold(gw_job *job, const gw_fold *fold);
gw_status gw_cuda_deconvolve_start(gw_job *job, const gw_stack *observed, const gw_stack *estimate);
gw_status gw_cuda_gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what);
gw_status gw_cuda_mark_holes(gw_job *job, const gw_correlation *problem,
                             const gw_correlation_arrays *arrays);

GW_END_C

#endif
