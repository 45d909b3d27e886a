/* The last step of making a PSF. */
#ifndef GW_PSF_KERNEL_H
#define GW_PSF_KERNEL_H

#include "base/status.h"

/* Scales a dense float64 kernel to sum 1, or frees it after a failure. Returns the outcome. */
static inline gw_status gw_psf_finish(gw_status status, gw_view *kernel) {
    double *taps = kernel->data, sum = 0;
    const int64_t count = status == GW_OK ? gw_view_count(kernel) : 0;
    for (int64_t i = 0; i < count; i++)
        sum += taps[i];
    for (int64_t i = 0; i < count; i++)
        taps[i] /= sum;
    if (status == GW_OK && !(sum > 0))
        status = GW_FAIL(GW_ERROR_VALUE, "the PSF's sum is %g; it must be above 0", sum);
    if (status != GW_OK)
        gw_view_free(kernel);
    return status;
}

#endif
