/* Plans with complex data, a complex kernel or a complex output. Such a plan checks its arguments,
 * chooses its device and holds its mask as any other, and leaves the sums to real plans. */
#ifndef GW_CONVOLVE_COMPLEX_H
#define GW_CONVOLVE_COMPLEX_H

#include "convolve/complex_taps.h"
#include "convolve/plan.h"
#include "runtime/parts.h"

typedef struct gw_real_plans {
    gw_part first_part;
    /* By the kernel's part, then the data's. The imaginary part of the data has a plan of its own
     * only where its fill differs. */
    gw_convolve_plan *of[2][2];
} gw_real_plans;

struct gw_complex_plan {
    gw_convolve_options options; /* the caller's */
    bool complex_kernel;
    bool joins_holes;               /* a cell is left out if either part is not finite */
    gw_complex_taps taps, arriving; /* a complex kernel, and room for the next */
    gw_real_plans usual;            /* for one piece, if there are pieces */
    gw_real_plans whole;            /* made on need: for whole arrays, a part at a time */
    gw_buffer input, sums[2];
};

/* ---- complex_plan.c ---- */

/* Of a plan whose request holds only what the caller gave. */
bool gw_complex_is_needed(const gw_convolve_plan *plan, const gw_view *kernel);

/* Completes such a plan. Whatever the outcome, gw_convolve_plan_release() must follow. */
gw_status gw_complex_build(gw_convolve_plan *plan, const gw_view *kernel, const gw_call *call);

gw_status gw_complex_prepare_whole(gw_job *job, gw_convolve_plan *plan);

/* For a kernel of the plan's shape. */
gw_status gw_complex_set_kernel(gw_convolve_plan *plan, const gw_view *kernel, const gw_call *call);

/* These accept NULL. */
size_t gw_complex_workspace_bytes(const gw_complex_plan *own);
void gw_complex_destroy(gw_complex_plan *own);

/* ---- complex.c ---- */

/* Whether runs need arrays of their own on the device. Otherwise the real plans do the staging. */
bool gw_complex_needs_scratch(const gw_convolve_plan *plan);
gw_piecework gw_complex_piecework(gw_convolve_plan *plan);

/* For checked arrays. The first needs them not empty. */
gw_status gw_complex_apply(gw_job *job, gw_convolve_plan *plan, bool adjoint, const gw_view *input,
                           const gw_view *output);
gw_status gw_complex_kernel_adjoint(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                                    const gw_view *cotangent, const gw_view *gradient);

#endif
