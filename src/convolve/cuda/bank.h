/* Taps that arrive while a GPU is at work. Nothing here waits, and all of it can be captured. */
#ifndef GW_CONVOLVE_CUDA_BANK_H
#define GW_CONVOLVE_CUDA_BANK_H

#include "convolve/backend.h"

/* A kernel as a method wants it: each plane cut into slices, one after another, whose rows are
 * `pitch` apart. Zeros fill the gaps, and a margin at either end. */
typedef struct gw_packing {
    int64_t slice_height, slice_width, pitch, margin;
    double scale;
    gw_dtype real;
} gw_packing;

GW_BEGIN_C

/* The back end's `post` and `is_recording`. */
gw_status gw_cuda_post(const gw_job *job, void *to, const void *from, size_t bytes);
bool gw_cuda_is_recording(const gw_job *job);

/* Fills a table with the problem's bank, kernel after kernel. Taps that the host would refuse
 * become NaN. */
gw_status gw_bank_pack(const gw_job *job, const gw_correlation *problem, const gw_packing *packing,
                       gw_buffer *table);

/* Writes the sum of each of `kernels` runs of `taps` numbers. */
gw_status gw_bank_sum(const gw_job *job, const double *values, int64_t kernels, int64_t taps,
                      double *sums);

/* Queues a copy of the problem's taps on the host, and describes that as a bank. */
gw_status gw_bank_send(const gw_job *job, const gw_correlation *problem, gw_buffer *buffer,
                       gw_bank *bank);

GW_END_C

#endif
