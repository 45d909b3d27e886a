/* Sampling layers and volumes between their cells: at given points, through a matrix, or onto a
 * grid of another size. gridwave/texture.h does the same for layers that are kept on a device.
 *
 * Pixel centres are at integers. Each tap outside the input follows the boundary rule. A tap of
 * weight 0 does not count, so a whole-pixel position returns that pixel even next to a NaN. A
 * non-finite position gives `fill`.
 *
 * The output may have any type. The arithmetic is float64 if gw_dtype_result() of the input's or
 * the output's type is, and float32 otherwise. An output must not overlap an input. Complex data
 * needs a complex output.
 */
#ifndef GRIDWAVE_SAMPLE_H
#define GRIDWAVE_SAMPLE_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_filter {
    GW_FILTER_DEFAULT = 0, /* linear */
    GW_FILTER_NEAREST,     /* the cell at floor(x + 0.5) */
    GW_FILTER_LINEAR,
    GW_FILTER_CUBIC, /* Catmull-Rom (a = -0.5) */
    /* The interpolating B-spline of the input as its boundary rule extends it. A NaN spoils the
     * outputs within the reach of the prefilter: 9, 12, 16 or 20 cells beyond the spline's own taps
     * in float32, and 18, 25, 33 or 41 in float64. */
    GW_FILTER_SPLINE2,
    GW_FILTER_SPLINE3,
    GW_FILTER_SPLINE4,
    GW_FILTER_SPLINE5,
    GW_FILTER_LANCZOS3, /* with its six weights scaled to sum 1 */
    GW_FILTER_AREA      /* for gw_resize() only: the mean over each output's footprint */
} gw_filter;

GW_API const char *gw_filter_name(gw_filter filter);
GW_API gw_status gw_filter_parse(const char *name, gw_filter *filter);

/* The modes of scipy.ndimage's interpolation. One takes the place of the boundary rule, and brings
 * SciPy's other conventions: integers round half away from zero, a bool is true from a magnitude of
 * 1, the nearest filter breaks ties after mirroring a position, and under GRID_CONSTANT and NEAREST
 * a spline is that of the input padded by 12 cells. Splines of up to 1,024 cells use float64. */
typedef enum gw_sample_mode {
    GW_MODE_NONE = 0,
    GW_MODE_CONSTANT,      /* `fill` beyond the outermost centres; within them, as MIRROR */
    GW_MODE_GRID_CONSTANT, /* the rule constant */
    GW_MODE_NEAREST,       /* the rule clamp */
    GW_MODE_MIRROR,        /* the rule reflect101 */
    GW_MODE_REFLECT,       /* the rule symmetric; also called grid-mirror */
    GW_MODE_WRAP,          /* the span of the centres repeats, with period n - 1 */
    GW_MODE_GRID_WRAP      /* the rule wrap */
} gw_sample_mode;

GW_API gw_status gw_sample_mode_parse(const char *name, gw_sample_mode *mode);

/* The taps that turn cells into the coefficients of a spline, cut off at the rounding error of
 * results of type `dtype`. They are a factor for gw_separable(). */
#define GW_MAX_SPLINE_TAPS 83
GW_API gw_status gw_spline_taps(gw_filter filter, gw_dtype dtype, int *count,
                                double taps[GW_MAX_SPLINE_TAPS]);

/* For gw_sample(), gw_warp(), gw_rotate(), gw_shift() and their plans. */
typedef struct gw_sample_options {
    size_t size;
    gw_axes axes; /* one for each coordinate, in their order; default: the last ones */
    gw_filter filter;
    gw_boundary boundary[GW_MAX_SPATIAL_AXES]; /* default: constant */
    double fill;
    double imaginary_fill; /* for complex data */
    gw_sample_mode mode;   /* if set, `boundary` stays at its default */
    bool prefiltered;      /* for a spline: the input holds its coefficients */
} gw_sample_options;

/* ---- At given points ---- */

/* `coords` has shape (n, points...), with n from 1 for lines to 3 for volumes, and any real type.
 * `output` has shape (layers..., points...), the layers being the input's other axes in order. */
GW_API gw_status gw_sample(gw_context *context, const gw_view *input, const gw_view *coords,
                           const gw_view *output, const gw_sample_options *options,
                           const gw_call *call);

/* The shape of that output. Neither view's data is read. */
GW_API gw_status gw_sample_shape(const gw_view *input, const gw_view *coords,
                                 const gw_sample_options *options, int *ndim,
                                 int64_t shape[GW_MAX_AXES]);

typedef struct gw_sample_plan gw_sample_plan;

/* A plan for inputs of the shape, type and device of `like`, and coordinates of the shape of
 * `coords_like`. Neither view's data is read: each run brings its own coordinates. */
GW_API gw_status gw_sample_plan_create(gw_context *context, const gw_view *like,
                                       const gw_view *coords_like, const gw_sample_options *options,
                                       gw_sample_plan **plan);
GW_API gw_status gw_sample_plan_run(gw_sample_plan *plan, const gw_view *input,
                                    const gw_view *coords, const gw_view *output,
                                    const gw_call *call);
GW_API void gw_sample_plan_destroy(gw_sample_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_sample_plan_workspace_bytes(const gw_sample_plan *plan);

/* ---- Through a matrix ---- */

/* `matrix` maps output to input coordinates: (2, 3) or projective (3, 3) for layers, (3, 4) or
 * (4, 4) for volumes, and (1, 2) for lines. Leading axes give one matrix per layer, and broadcast
 * to the layers' shape. On the input's GPU it is not read back, and one that is not finite gives
 * `fill`. Elsewhere its values must be finite.
 *
 * `output` has the input's axes, with any sizes along those worked on. `mask` may be NULL, or has
 * the output's shape and receives 1 where the position lies within the outermost pixel centres and
 * 0 elsewhere. */
GW_API gw_status gw_warp(gw_context *context, const gw_view *input, const gw_view *matrix,
                         const gw_view *output, const gw_view *mask,
                         const gw_sample_options *options, const gw_call *call);

/* The shape of `input` with `count` (1 to 3) new `sizes` along `axes`, which may be NULL for the
 * last ones: the shape of an output of gw_warp() or gw_resize(). */
GW_API gw_status gw_warp_shape(const gw_view *input, const gw_axes *axes, int count,
                               const int64_t *sizes, int64_t shape[GW_MAX_AXES]);

/* The smallest box of output cells that holds the centre of every input cell, under every matrix.
 * Writes its 2 or 3 `sizes`, and to `fitted`, in C order and in the shape of `matrix`, the matrices
 * whose output starts at the box's corner. The input's data is not read. A matrix on a GPU is
 * copied to the host, which waits for the stream. */
GW_API gw_status gw_warp_fit(gw_context *context, const gw_view *input, const gw_view *matrix,
                             const gw_axes *axes, int64_t sizes[GW_MAX_SPATIAL_AXES],
                             double *fitted, const gw_call *call);

typedef struct gw_warp_plan gw_warp_plan;

/* A plan for inputs of the shape, type and device of `like`, and outputs of the shape of
 * `output_like` (NULL: that of `like`). It keeps a copy of `matrix`, which it reads on the default
 * stream. If that has a shape but no data, each run must bring its own. */
GW_API gw_status gw_warp_plan_create(gw_context *context, const gw_view *like,
                                     const gw_view *matrix, const gw_view *output_like,
                                     const gw_sample_options *options, gw_warp_plan **plan);
GW_API gw_status gw_warp_plan_run(gw_warp_plan *plan, const gw_view *input, const gw_view *output,
                                  const gw_view *mask, const gw_call *call);

/* The same, with `matrix` in place of the plan's own for this run: as for gw_warp(), or offsets if
 * the plan is a shift's. On a GPU, the first such run may allocate a table, and host matrices that
 * differ between layers and from the last run's are waited for. */
GW_API gw_status gw_warp_plan_run_with(gw_warp_plan *plan, const gw_view *input,
                                       const gw_view *matrix, const gw_view *output,
                                       const gw_view *mask, const gw_call *call);
GW_API void gw_warp_plan_destroy(gw_warp_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_warp_plan_workspace_bytes(const gw_warp_plan *plan);

/* The (2, 3) matrix that turns a layer anticlockwise as displayed, about its centre. Multiples of
 * 90 degrees are exact. */
GW_API gw_status gw_rotation_matrix(double degrees, int64_t height, int64_t width,
                                    double matrix[6]);

/* gw_warp() by that matrix. `output` has the input's shape. */
GW_API gw_status gw_rotate(gw_context *context, const gw_view *input, double degrees,
                           const gw_view *output, const gw_view *mask,
                           const gw_sample_options *options, const gw_call *call);

/* gw_warp() that moves the content by `offsets`, of shape (2) or (3). Leading axes give one row
 * per layer, and broadcast to the layers' shape. `output` has the input's shape. */
GW_API gw_status gw_shift(gw_context *context, const gw_view *input, const gw_view *offsets,
                          const gw_view *output, const gw_view *mask,
                          const gw_sample_options *options, const gw_call *call);

/* The plans of those two. */
GW_API gw_status gw_rotate_plan_create(gw_context *context, const gw_view *like, double degrees,
                                       const gw_sample_options *options, gw_warp_plan **plan);
GW_API gw_status gw_shift_plan_create(gw_context *context, const gw_view *like,
                                      const gw_view *offsets, const gw_sample_options *options,
                                      gw_warp_plan **plan);

/* ---- Along any number of axes ---- */

/* gw_sample() and gw_warp() along all n axes of the input, up to GW_MAX_AXES, at a fraction of
 * their speed. `coords` has shape (n, the output's shape...). `matrix` is (n, m + 1) for an output
 * of m axes, and is read on the host. The options must have a `mode`, no `axes`, and the nearest
 * filter, the linear one or a spline. Both wait for the stream. */
GW_API gw_status gw_sample_nd(gw_context *context, const gw_view *input, const gw_view *coords,
                              const gw_view *output, const gw_sample_options *options,
                              const gw_call *call);
GW_API gw_status gw_warp_nd(gw_context *context, const gw_view *input, const gw_view *matrix,
                            const gw_view *output, const gw_sample_options *options,
                            const gw_call *call);

/* ---- To another size ---- */

typedef struct gw_resize_options {
    size_t size;
    gw_axes axes; /* 2 or 3; default: the last 2 */
    gw_filter filter;
} gw_resize_options;

/* Scales to the sizes of `output`, aligning outer pixel edges and clamping. Along an axis that
 * shrinks, the linear, cubic and Lanczos filters widen in proportion, so they do not alias. Nearest
 * always returns values of the input, and a spline those of its curve. */
GW_API gw_status gw_resize(gw_context *context, const gw_view *input, const gw_view *output,
                           const gw_resize_options *options, const gw_call *call);

typedef struct gw_resize_plan gw_resize_plan;

/* A plan for inputs of the shape, type and device of `like`, and outputs of the shape of
 * `output_like`. */
GW_API gw_status gw_resize_plan_create(gw_context *context, const gw_view *like,
                                       const gw_view *output_like, const gw_resize_options *options,
                                       gw_resize_plan **plan);
GW_API gw_status gw_resize_plan_run(gw_resize_plan *plan, const gw_view *input,
                                    const gw_view *output, const gw_call *call);
GW_API void gw_resize_plan_destroy(gw_resize_plan *plan);

/* The memory that the plan holds now, on either device. */
GW_API size_t gw_resize_plan_workspace_bytes(const gw_resize_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
