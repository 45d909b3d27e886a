/* The step that keeps a non-finite input under a zero tap from spreading. */
#ifndef GW_CONVOLVE_CUDA_MEND_H
#define GW_CONVOLVE_CUDA_MEND_H

#include "convolve/cuda/operands.h"

#define GW_MEND_KERNEL "mending under zero taps"

GW_BEGIN_C

/* Follows the correlation of these operands. The bank's taps are in their final order. */
gw_status gw_cuda_mend(const gw_job *job, const gw_correlation *problem, const gw_bank *bank,
                       const gw_operands *operands);

GW_END_C

#endif
