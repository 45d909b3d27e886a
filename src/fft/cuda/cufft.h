/* Complex transforms by cuFFT. It is opened when a plan first needs it and never linked, so the
 * library loads without it. */
#ifndef GW_FFT_CUDA_CUFFT_H
#define GW_FFT_CUDA_CUFFT_H

#include "base/job.h"

typedef struct gw_cufft gw_cufft;

GW_BEGIN_C

/* Plans `batch` transforms in place of dense arrays of `rank` axes, with parts of type `real`.
 * `*made` starts as NULL, and is to be destroyed after a failure too. */
gw_status gw_cufft_create(const gw_job *job, gw_dtype real, int rank, const int64_t *shape,
                          int64_t batch, gw_cufft **made);

/* Queues them on the job's stream. Neither direction is scaled. */
gw_status gw_cufft_run(const gw_job *job, const gw_cufft *cufft, void *data, bool inverse);

/* These accept NULL. */
size_t gw_cufft_bytes(const gw_cufft *cufft);
void gw_cufft_destroy(gw_cufft *cufft);

GW_END_C

#endif
