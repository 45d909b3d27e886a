/* Convolution and correlation with kernels of 1 to 3 axes, and Richardson-Lucy deconvolution.
 *
 *     convolve:   out[i] = sum over j of k[j] * a[i + anchor - j]
 *     correlate:  out[i] = sum over j of k[j] * a[i - anchor + j]
 *
 * Sums are formed in float64 if gw_dtype_result() of the input's or the output's type is float64,
 * else in float32. The method and the device change only the speed and the rounding errors.
 *
 * The data and the kernel may be complex. Then correlate conjugates the kernel, the adjoint is the
 * conjugate transpose, and `fill` is a real number. Leaving inputs out needs a real kernel, and
 * leaves out a cell if either of its parts is not finite. */
#ifndef GRIDWAVE_CONVOLVE_H
#define GRIDWAVE_CONVOLVE_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options ---- */

typedef enum gw_convolve_method {
    GW_CONVOLVE_AUTO = 0, /* the fastest, by a cost model */
    GW_CONVOLVE_DIRECT,
    GW_CONVOLVE_SEPARABLE, /* refused unless the kernel has rank 1 to within rounding */
    GW_CONVOLVE_FFT        /* tiles of high contrast are done in float64 */
} gw_convolve_method;

/* The output's size along an axis of n cells, for a kernel of k. */
typedef enum gw_extent {
    GW_EXTENT_SAME = 0, /* n */
    GW_EXTENT_FULL,     /* n + k - 1; the boundary rule supplies the outside */
    GW_EXTENT_VALID     /* n - k + 1; refused if k > n */
} gw_extent;

typedef enum gw_nan_rule {
    /* An output is non-finite exactly where the kernel's box covers a non-finite input, and NaN
     * where it covers a NaN. */
    GW_NAN_PROPAGATE = 0,
    /* Non-finite inputs are left out: out = sum(k) * sum(k * a over valid) / sum(k over valid). */
    GW_NAN_INTERPOLATE,
    /* The same, but an output stays NaN where the input under its anchor was left out. */
    GW_NAN_PRESERVE
} gw_nan_rule;

/* The names are "auto", "direct", "separable", "fft"; "same", "full", "valid"; "propagate",
 * "interpolate", "preserve". */
GW_API const char *gw_convolve_method_name(gw_convolve_method method);
GW_API gw_status gw_convolve_method_parse(const char *name, gw_convolve_method *method);
GW_API gw_status gw_extent_parse(const char *name, gw_extent *extent);
GW_API gw_status gw_nan_rule_parse(const char *name, gw_nan_rule *rule);

/* The ways of SciPy's filters, as bits. None goes with leaving inputs out or with `normalize`, and
 * the adjoints take no account of them. */
typedef enum gw_convention {
    /* An integer output is stored as gw_cast() stores it. A flat region keeps its value, and whole
     * or equal taps give exact results. A kernel on a GPU is read back. */
    GW_CONVOLVE_TRUNCATE = 1,
    /* Factors are applied in their order. Each result is stored in the output's type, and has
     * `fill` outside it. Needs GW_EXTENT_SAME. */
    GW_CONVOLVE_STEPWISE = 2,
    /* A non-finite input under a kernel's zero tap does not reach the output. Not for factors. */
    GW_CONVOLVE_SKIP_ZEROS = 4,
    /* The FFT method gives 0 for a result within its round-off of 0, as over a region of zeros.
     * On the CPU, an antisymmetric factor gives exactly 0 over any flat region. */
    GW_CONVOLVE_FLUSH = 8
} gw_convention;

/* Reads any of "truncate", "stepwise", "skip_zeros" and "flush", with commas between. */
GW_API gw_status gw_conventions_parse(const char *names, uint64_t *conventions);

typedef enum gw_anchor_kind {
    GW_ANCHOR_CENTRE = 0, /* size / 2 along each axis, rounded down */
    GW_ANCHOR_INDEX,
    GW_ANCHOR_PEAK /* the largest tap; the first in C order among equals */
} gw_anchor_kind;

/* The tap that lies over the output cell. It matters for GW_EXTENT_SAME only. */
typedef struct gw_anchor {
    gw_anchor_kind kind;
    int count; /* with GW_ANCHOR_INDEX: the kernel's number of axes */
    int64_t index[GW_MAX_SPATIAL_AXES];
} gw_anchor;

typedef struct gw_convolve_options {
    size_t size;
    /* One for each axis of the kernel, in its order; default: the last ones. If they are given, the
     * kernel may have further leading axes, which broadcast to the layers: a kernel for each. */
    gw_axes axes;
    gw_boundary boundary[GW_MAX_SPATIAL_AXES]; /* default: clamp */
    double fill;                               /* what lies outside under the constant rule */
    gw_anchor anchor;
    gw_extent extent;
    bool correlate; /* correlate instead of convolving */
    bool normalize; /* scale the kernel to sum 1 */
    gw_nan_rule nan;
    /* Inputs are left out, as by GW_NAN_INTERPOLATE, where this is zero. It has any type and
     * device, broadcasts to the input's shape, and continues outside by the boundary rule (under
     * the constant rule, as true). A plan keeps a copy. */
    const gw_view *mask;
    /* When inputs are left out, an output is NaN where the valid share of sum(k) is below this.
     * Up to 1; default: 1e-3. The kernel's sum must then be positive. */
    double min_weight;
    gw_convolve_method method;
    gw_dtype dtype; /* of a plan's outputs; default: gw_convolve_dtype() */
    bool adjoint;   /* prepare a plan's adjoint now, so that its first use allocates nothing */
    uint64_t conventions; /* bits of gw_convention */
} gw_convolve_options;

/* ---- One call ---- */

/* Writes the output's shape, input->ndim numbers. Only the shapes of the views are read. */
GW_API gw_status gw_convolve_shape(const gw_view *input, const gw_view *kernel,
                                   const gw_convolve_options *options, int64_t *shape);

/* The usual type of an output: gw_dtype_result() of the input's, made complex if the kernel's is.
 */
GW_API gw_dtype gw_convolve_dtype(gw_dtype input, gw_dtype kernel);

/* The kernel has any type, layout and device. One on the host must have finite taps. With the
 * input on a GPU, a kernel on a GPU is not read back: rank 1 is not sought, and bad taps give NaN.
 * It is read all the same for GW_CONVOLVE_SEPARABLE and GW_ANCHOR_PEAK. */
GW_API gw_status gw_convolve(gw_context *context, const gw_view *input, const gw_view *kernel,
                             const gw_view *output, const gw_convolve_options *options,
                             const gw_call *call);

/* gw_convolve() with `correlate` set. */
GW_API gw_status gw_correlate(gw_context *context, const gw_view *input, const gw_view *kernel,
                              const gw_view *output, const gw_convolve_options *options,
                              const gw_call *call);

/* ---- Plans ---- */

/* Keeps the chosen method, the kernel or its spectrum, and the workspace. */
typedef struct gw_convolve_plan gw_convolve_plan;

/* `like` has the shape, type and device of the inputs to come; its data may be NULL. A kernel or
 * mask on a GPU is read on the default stream. */
GW_API gw_status gw_convolve_plan_create(gw_context *context, const gw_view *like,
                                         const gw_view *kernel, const gw_convolve_options *options,
                                         gw_convolve_plan **plan);
GW_API void gw_convolve_plan_destroy(gw_convolve_plan *plan);

GW_API gw_status gw_convolve_plan_run(gw_convolve_plan *plan, const gw_view *input,
                                      const gw_view *output, const gw_call *call);

/* The same, with `mask` in place of the plan's own for this run. The plan must have been made with
 * a mask of the same type, for which a single cell will do. */
GW_API gw_status gw_convolve_plan_run_masked(gw_convolve_plan *plan, const gw_view *input,
                                             const gw_view *mask, const gw_view *output,
                                             const gw_call *call);

/* Applies the transpose A' of the plan's operator A, so that <A x, y> = <x, A' y> under every
 * boundary rule, anchor and extent; `fill` counts as 0. `input` has the shape of the plan's outputs
 * and `output` that of its inputs, in any types. Refused for a plan that leaves inputs out. */
GW_API gw_status gw_convolve_plan_adjoint(gw_convolve_plan *plan, const gw_view *input,
                                          const gw_view *output, const gw_call *call);

/* Writes the gradient of <A input, cotangent> in the taps, `fill` and `normalize` included.
 * `cotangent` has the shape of the plan's outputs, and `gradient` that of its kernel, in any types.
 * The layers that share a kernel are summed. A non-finite value may spoil all of that kernel's
 * gradient. Refused for a plan that leaves inputs out. Its first use allocates. */
GW_API gw_status gw_convolve_plan_kernel_adjoint(gw_convolve_plan *plan, const gw_view *input,
                                                 const gw_view *cotangent, const gw_view *gradient,
                                                 const gw_call *call);

/* Gives the plan other taps of the same shape, of any type and device, for the runs that follow on
 * the call's stream. The plan keeps its memory, and may take another method at its next run. An
 * unchanged kernel on the host costs only a comparison. A refused kernel changes nothing. */
GW_API gw_status gw_convolve_plan_set_kernel(gw_convolve_plan *plan, const gw_view *kernel,
                                             const gw_call *call);

/* Makes a second plan with the options and mask of `plan`, and other taps of the same shape. */
GW_API gw_status gw_convolve_plan_copy(const gw_convolve_plan *plan, const gw_view *kernel,
                                       gw_convolve_plan **copy);

/* The method in use, never GW_CONVOLVE_AUTO, and the device that computes. */
GW_API gw_convolve_method gw_convolve_plan_method(const gw_convolve_plan *plan);
GW_API gw_device gw_convolve_plan_device(const gw_convolve_plan *plan);

/* The bytes that the plan now holds on that device. */
GW_API size_t gw_convolve_plan_workspace_bytes(const gw_convolve_plan *plan);

/* ---- Deconvolution ---- */

#define GW_DECONVOLVE_MAX_ITERATIONS 1000000

typedef struct gw_deconvolve_options {
    size_t size;
    gw_axes axes;
    gw_boundary boundary[GW_MAX_SPATIAL_AXES]; /* default: symmetric; constant fills with 0 */
    gw_anchor anchor;
    double background;     /* the level that the data has without any light; 0 or more */
    double psf_background; /* taken off the PSF, which is then clipped at 0 and scaled to sum 1 */
    gw_convolve_method method;
    gw_dtype dtype; /* of a plan's outputs; default: gw_dtype_result() of its inputs' type */
    /* Starts step k = 1, 2, ... from max(x + (k - 1) / (k + 2) * (x - previous x), x / 2), which
     * takes a half to a third of the steps, and one more array. */
    bool accelerate;
} gw_deconvolve_options;

/* Richardson-Lucy: x <- x * A'(a / (A x + background)) / A'1, where A convolves with the PSF,
 * starting from each layer's mean. Negative data counts as 0, and non-finite data as unmeasured.
 * The ratio is 1 where its divisor is 0 to within round-off; x is clipped at 0, and is 0 where A'1
 * is under 1e-6. The PSF may be larger than the image. Returns when done, on a GPU too.
 * A host array too large for the budget or the GPU goes in tiles that overlap by
 * gw_deconvolve_halo(). */
GW_API gw_status gw_deconvolve(gw_context *context, const gw_view *input, const gw_view *psf,
                               int64_t iterations, const gw_view *output,
                               const gw_deconvolve_options *options, const gw_call *call);

/* The same for a series of inputs of the shape, type and device of `like`. It keeps the PSF's
 * spectra, A'1 and the workspace. Its runs, too, return when done. */
typedef struct gw_deconvolve_plan gw_deconvolve_plan;

GW_API gw_status gw_deconvolve_plan_create(gw_context *context, const gw_view *like,
                                           const gw_view *psf, int64_t iterations,
                                           const gw_deconvolve_options *options,
                                           gw_deconvolve_plan **plan);
GW_API gw_status gw_deconvolve_plan_run(gw_deconvolve_plan *plan, const gw_view *input,
                                        const gw_view *output, const gw_call *call);

/* For a caller's own tiles of a larger array. `halo` receives, for each of its axes, the cells that
 * a tile needs beyond those kept for seams to stay under 0.1% of the peak. Each tile then starts
 * from the whole layer's mean: `levels` broadcasts to the input, and is finite and 0 or more. With
 * NULL, this is gw_deconvolve_plan_run(). */
GW_API gw_status gw_deconvolve_halo(gw_context *context, const gw_view *like, const gw_view *psf,
                                    int64_t iterations, const gw_deconvolve_options *options,
                                    int64_t halo[GW_MAX_AXES]);
GW_API gw_status gw_deconvolve_plan_run_from(gw_deconvolve_plan *plan, const gw_view *input,
                                             const gw_view *levels, const gw_view *output,
                                             const gw_call *call);

GW_API void gw_deconvolve_plan_destroy(gw_deconvolve_plan *plan);
GW_API size_t gw_deconvolve_plan_workspace_bytes(const gw_deconvolve_plan *plan);

/* What looks wrong with the set-up and what to change, for index 0, 1, ...; then NULL. A PSF that
 * is mostly a flat pedestal draws a warning. The text lasts as long as the plan. */
GW_API const char *gw_deconvolve_plan_warning(const gw_deconvolve_plan *plan, int index);

/* ---- Kernels ---- */

/* Each allocates a float64 host array of `ndim` axes that sums to 1, for gw_view_free(). */

/* One sigma for each axis. The kernel reaches (int)(4 * sigma + 0.5) cells each way. */
GW_API gw_status gw_kernel_gaussian(int ndim, const double *sigma, gw_view *kernel);

/* Equal taps on the cell centres within `radius` of the middle one. */
GW_API gw_status gw_kernel_disk(int ndim, double radius, gw_view *kernel);

/* One size for each axis. */
GW_API gw_status gw_kernel_box(int ndim, const int64_t *size, gw_view *kernel);

#ifdef __cplusplus
}
#endif

#endif
