/* Histograms, the statistics read from them, and contrast adjustments.
 *
 * Even edges are i * ((high - low) / bins) + low in float64, the last being `high`. The exact value
 * v is in bin i when edges[i] <= v < edges[i + 1]; the last bin includes its upper edge. Counts are
 * the same on every device.
 *
 *     int64_t counts[64], bins = 64;
 *     gw_histogram_options options = {.size = sizeof options, .bins = bins};
 *     gw_view output = gw_view_dense(counts, GW_INT64, 1, &bins);
 *     gw_histogram(context, &bytes, NULL, NULL, &output, NULL, &options, NULL);
 *
 * Everywhere, `mask` may be NULL, has any type, is non-zero where a value counts, and is broadcast
 * to the input's shape.
 */
#ifndef GRIDWAVE_HISTOGRAM_H
#define GRIDWAVE_HISTOGRAM_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GW_MAX_BINS (1 << 24)

/* The last axis of `outside`: the tallies of values in no bin. Infinities are below or above. */
enum {
    GW_OUTSIDE_BELOW,
    GW_OUTSIDE_ABOVE,
    GW_OUTSIDE_NAN,
    GW_OUTSIDE_TALLIES
};

/* Without a range, bool and the 8- and 16-bit integers take the type's (0..256 for uint8), and
 * other types the finite minimum..maximum over all layers, widened by 0.5 each way when the two are
 * equal. Without `bins`, the former get one bin per value if the range's ends are whole; otherwise
 * there are 256. */
typedef struct gw_histogram_options {
    size_t size;
    gw_axes axes;        /* default: all */
    int64_t bins;        /* up to GW_MAX_BINS */
    bool has_range;      /* whether `range` is given */
    double range[2];     /* low, high */
    const double *edges; /* instead of a range: bins + 1 increasing, finite edges on the host */
    bool accumulate;     /* add to what `counts` and `outside` hold */
} gw_histogram_options;

/* Checks `options` and writes the defaults for this input into its `bins` and range. Reads the
 * input, and waits for that, only when the range depends on the values. */
GW_API gw_status gw_histogram_resolve(gw_context *context, const gw_view *input,
                                      const gw_view *mask, gw_histogram_options *options,
                                      const gw_call *call);

/* Writes the bins + 1 edges of resolved options. */
GW_API gw_status gw_histogram_edges(const gw_histogram_options *options, double *edges);

/* The shape of `counts`: the axes not worked along, then the bins. */
GW_API gw_status gw_histogram_shape(const gw_view *like, const gw_histogram_options *options,
                                    int *ndim, int64_t shape[GW_MAX_AXES]);

/* Counts each layer's values into `counts`, of shape (layers..., bins), and the rest into
 * `outside`, of shape (layers..., GW_OUTSIDE_TALLIES), which may be NULL. Both are int64, or with
 * `weights` (any type, broadcast like the mask) float64 sums. */
GW_API gw_status gw_histogram(gw_context *context, const gw_view *input, const gw_view *mask,
                              const gw_view *weights, const gw_view *counts, const gw_view *outside,
                              const gw_histogram_options *options, const gw_call *call);

/* The same for many inputs of one shape, type and device. A plan's bins are fixed, so a type whose
 * range depends on the values needs a range, edges or resolved options. */
typedef struct gw_histogram_plan gw_histogram_plan;

GW_API gw_status gw_histogram_plan_create(gw_context *context, const gw_view *like,
                                          const gw_histogram_options *options,
                                          gw_histogram_plan **plan);
GW_API gw_status gw_histogram_plan_run(gw_histogram_plan *plan, const gw_view *input,
                                       const gw_view *mask, const gw_view *weights,
                                       const gw_view *counts, const gw_view *outside,
                                       const gw_call *call);
GW_API void gw_histogram_plan_destroy(gw_histogram_plan *plan);

/* The memory that the plan holds now, which includes room for the host arrays of past runs. */
GW_API size_t gw_histogram_plan_workspace_bytes(const gw_histogram_plan *plan);

/* ---- Statistics ----
 *
 * `counts` and `outside` lie on any device; `edges` and the results are on the host. `dtype` is the
 * type of the values counted: where it is an integer and there is a bin for each value, a result is
 * one of those values. A layer without values gives NaN. Negative sums are refused. */

/* Writes (layers..., q_count) percentiles, q being 0 to 100. With a bin for each value they are
 * NumPy's "inverted_cdf"; otherwise they are interpolated inside the bin. If `outside` is given,
 * the values below and above count too, and a percentile among them is given as the outer edge. */
GW_API gw_status gw_histogram_percentile(gw_context *context, const gw_view *counts,
                                         const gw_view *outside, const double *edges,
                                         gw_dtype dtype, const double *q, int64_t q_count,
                                         double *percentiles, const gw_call *call);

/* Writes each layer's Otsu threshold: the value, or the centre, of the darker class's last bin. */
GW_API gw_status gw_histogram_otsu(gw_context *context, const gw_view *counts, const double *edges,
                                   gw_dtype dtype, double *thresholds, const gw_call *call);

/* ---- Contrast ----
 *
 * Each function maps every value of a layer into 0..1, by statistics of the values that the mask
 * lets through. NaN stays NaN, and a layer without values becomes NaN. The output has the input's
 * shape and any type. An image on a GPU stays there. The one-call forms allocate and wait. */

typedef struct gw_contrast_options {
    size_t size;
    gw_axes axes; /* default: all */
    double white; /* what 1 is stored as, such as 255 for a uint8 picture; default 1 */
} gw_contrast_options;

/* The `low` and `high` percentiles of the finite values become 0 and 1, and the result is clipped.
 * The percentiles are exact for every type ("inverted_cdf"). Where they are equal, values above
 * them become 1 and the rest 0. */
GW_API gw_status gw_stretch(gw_context *context, const gw_view *input, const gw_view *mask,
                            double low, double high, const gw_view *output,
                            const gw_contrast_options *options, const gw_call *call);

/* Each value becomes the exact share of the layer's values that are no greater. */
GW_API gw_status gw_equalize(gw_context *context, const gw_view *input, const gw_view *mask,
                             const gw_view *output, const gw_contrast_options *options,
                             const gw_call *call);

/* Values above the Otsu threshold of the default histogram become 1, and the rest 0. */
GW_API gw_status gw_binarize(gw_context *context, const gw_view *input, const gw_view *mask,
                             const gw_view *output, const gw_contrast_options *options,
                             const gw_call *call);

/* The same for many inputs of one shape, type and device. On GPU arrays a run neither allocates nor
 * waits, unless it binarizes a type whose default range depends on the values. */
typedef struct gw_contrast_plan gw_contrast_plan;

typedef enum gw_contrast_kind {
    GW_CONTRAST_STRETCH,
    GW_CONTRAST_EQUALIZE,
    GW_CONTRAST_BINARIZE
} gw_contrast_kind;

GW_API gw_status gw_contrast_plan_create(gw_context *context, const gw_view *like,
                                         gw_contrast_kind kind, const gw_contrast_options *options,
                                         gw_contrast_plan **plan);

/* Only GW_CONTRAST_STRETCH reads `low` and `high`. */
GW_API gw_status gw_contrast_plan_run(gw_contrast_plan *plan, const gw_view *input,
                                      const gw_view *mask, double low, double high,
                                      const gw_view *output, const gw_call *call);
GW_API void gw_contrast_plan_destroy(gw_contrast_plan *plan);
GW_API size_t gw_contrast_plan_workspace_bytes(const gw_contrast_plan *plan);

/* ---- Local contrast ----
 *
 * Contrast-limited adaptive histogram equalisation, as OpenCV defines it, into 0..1. Each tile's
 * histogram is clipped, and what was cut off is spread evenly. A value becomes the share of that
 * histogram up to its bin, interpolated between the tiles around it. If any size is not a multiple
 * of its tiles, all grow by reflection to the next one.
 *
 * NaN stays NaN. Neither it nor a value that the mask leaves out is counted, and a tile with
 * nothing to count takes a flat histogram. */

typedef struct gw_clahe_options {
    size_t size;
    gw_axes axes;                       /* 1 to 3; default: the last 2 */
    int tile_count;                     /* of `tiles`: one for all axes, or one for each */
    int64_t tiles[GW_MAX_SPATIAL_AXES]; /* along an axis; default: 8 */
    double
        clip; /* the most in a bin, over the mean of the bins; default: 2; INFINITY for no limit */
    /* Default: 256. They span the type's range if it has 8 bits or no more values than bins, and
     * otherwise the finite values of the layer that the mask lets through. */
    int64_t bins;
    double white; /* as in gw_contrast_options */
} gw_clahe_options;

GW_API gw_status gw_clahe(gw_context *context, const gw_view *input, const gw_view *mask,
                          const gw_view *output, const gw_clahe_options *options,
                          const gw_call *call);

/* The same for many inputs of one shape, type and device. On GPU arrays a run neither allocates nor
 * waits. */
typedef struct gw_clahe_plan gw_clahe_plan;

GW_API gw_status gw_clahe_plan_create(gw_context *context, const gw_view *like,
                                      const gw_clahe_options *options, gw_clahe_plan **plan);
GW_API gw_status gw_clahe_plan_run(gw_clahe_plan *plan, const gw_view *input, const gw_view *mask,
                                   const gw_view *output, const gw_call *call);
GW_API void gw_clahe_plan_destroy(gw_clahe_plan *plan);
GW_API size_t gw_clahe_plan_workspace_bytes(const gw_clahe_plan *plan);

#ifdef __cplusplus
}
#endif

#endif
