/* Complex kernels, as the two real ones that convolve with them. */
#ifndef GW_CONVOLVE_COMPLEX_TAPS_H
#define GW_CONVOLVE_COMPLEX_TAPS_H

#include "convolve/request.h"

/* Starts zeroed. */
typedef struct gw_complex_taps {
    gw_view view; /* dense complex128 */
    gw_buffer buffer;
    gw_anchor anchor; /* never the peak, which the parts need not agree on */
} gw_complex_taps;

bool gw_kernel_is_complex(const gw_view *kernel, const gw_factors *factors);

/* Copies the kernel or multiplies out the factors, and conjugates and normalizes as `options` say.
 * A kernel on a GPU stays there, unless the options need its values. */
gw_status gw_complex_taps_set(gw_complex_taps *taps, gw_context *context, const gw_view *kernel,
                              const gw_factors *factors, const gw_convolve_options *options,
                              const gw_call *call);

#endif
