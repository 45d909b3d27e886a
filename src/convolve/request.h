/* Checks a caller's kernel and options, and reduces them to a correlation. */
#ifndef GW_CONVOLVE_REQUEST_H
#define GW_CONVOLVE_REQUEST_H

#include "convolve/factors.h"

enum {
    /* A last axis shorter than this, such as colour, cannot fill a vector and stays a layer axis.
     */
    GW_SHORTEST_ROW = 16
};

typedef struct gw_convolve_request {
    gw_view like; /* the inputs' shape, type and device */
    gw_convolve_options options;
    const char *kernel_name; /* in messages */
    /* If set, the kernel's view has only a shape. Read only while the plan is made. */
    const gw_factors *factors;
    bool halfway; /* they are the pair that ends a stepwise filter */

    /* Set by gw_request_resolve(), but for problem.deconvolving: */
    gw_axes axes;     /* the array's axes that a kernel lies along */
    unsigned varying; /* a bit for each of the others along which the kernel changes */
    int64_t kernels;
    /* The taps were not looked at: there are several kernels, or it stays on its GPU. */
    bool unread;
    gw_axes frame; /* the array's axes that are (z, y, x) */
    int64_t output_shape[GW_MAX_AXES];
    bool in_steps;     /* as stepwise.c has it */
    int64_t pair_taps; /* of the longer factor, if the steps may end in a pair; else 0 */
    gw_correlation problem;
    double *taps; /* owns the problem's taps and factors; for free() */
} gw_convolve_request;

gw_status gw_request_resolve(gw_context *context, const gw_view *kernel, const gw_call *call,
                             gw_convolve_request *request);

/* Whether the options ask for something that only the values of a kernel can tell. */
bool gw_request_needs_taps(const gw_convolve_request *request);

/* Whether this kernel is used without being read back. */
bool gw_request_leaves_on_gpu(const gw_convolve_request *request, const gw_view *kernel);

/* One of the kernels in an array with the shape of the caller's. */
gw_view gw_request_kernel(const gw_convolve_request *request, const gw_view *kernels,
                          int64_t index);

/* The transpose of the request's problem: a correlation with the taps reversed, and a fold. */
gw_correlation gw_request_transpose(const gw_convolve_request *request, gw_fold_axis fold[3]);

/* Reverses the taps and factors along every axis, in place. */
void gw_request_reverse_taps(gw_convolve_request *request);

/* ---- conventions.c, stepwise.c ---- */

gw_status gw_conventions_check(const gw_convolve_options *options);

/* Whether the outputs are stored by rules/truncate.h. */
bool gw_request_truncates(const gw_convolve_request *request);

/* Completes a problem. `product` is NULL unless it has only factors. */
void gw_conventions_apply(gw_convolve_request *request, const gw_product *product);

/* Sets `in_steps` and `pair_taps`. */
void gw_stepwise_resolve(gw_convolve_request *request, const gw_product *product,
                         const gw_border *border);

#endif
