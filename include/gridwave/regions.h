/* Connected regions, their holes and measures, and distances to the background.
 *
 * An input of any real type is a mask: a cell other than 0, NaN included, is foreground. Results
 * have the same bits on every device and for any number of threads. A region may span its whole
 * layer, so the work cannot go in pieces: what does not fit is refused before any output is
 * written. */
#ifndef GRIDWAVE_REGIONS_H
#define GRIDWAVE_REGIONS_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gw_regions_options {
    size_t size;
    /* Default: the last 3, or all if there are fewer. Holes are filled along at most 3. */
    gw_axes axes;
    /* The most axes along which two neighbours may differ: from 1, the default, to that of `axes`.
     * In gw_fill_holes() it is the background's. */
    int connectivity;
    /* The distance between cells along each of `axes`. An entry left at 0 follows the first, whose
     * default is 1. */
    double spacing[GW_MAX_AXES];
    /* In place of `connectivity`, but not for holes: an array with a side of 3 for each of `axes`,
     * which must then rise and default to all. Its non-zero cells are the middle one's neighbours.
     */
    const gw_view *structure;
    /* Wherever the first cell in C order is named below, take the first in Fortran order. */
    bool fortran_order;
    /* As in SciPy, an input without a 0 is measured from index -1 of its first axis and 0 of the
     * others. Only for float64 distances along all axes. */
    bool from_corner;
} gw_regions_options;

/* Numbers the regions from 1, by the first cell of each in C order, running on from layer to layer.
 * The background is 0. `labels` has the input's shape, and is int64 or gw_label_dtype(input).
 * `count` may be NULL; asking for it waits for the GPU. A structure must be symmetric about its
 * middle. Over 3 axes, or a structure that no connectivity describes, are labelled on the host. */
GW_API gw_status gw_label(gw_context *context, const gw_view *input, const gw_view *labels,
                          int64_t *count, const gw_regions_options *options, const gw_call *call);

/* int32, or int64 for an input of over 2^31 cells. */
GW_API gw_dtype gw_label_dtype(const gw_view *input);

/* Writes 1 for the foreground and for background that has no path to its layer's border, and 0 for
 * the rest. The output has any real type. */
GW_API gw_status gw_fill_holes(gw_context *context, const gw_view *input, const gw_view *output,
                               const gw_regions_options *options, const gw_call *call);

/* The Euclidean distance from each cell to the nearest 0 of its layer, or infinity. The output has
 * any real type. `indices` is NULL, or int32 or int64 with a leading axis for `axes`: the
 * coordinates of that 0, or -1. Of zeros equally near, it names the first in C order. */
GW_API gw_status gw_distance(gw_context *context, const gw_view *input, const gw_view *output,
                             const gw_view *indices, const gw_regions_options *options,
                             const gw_call *call);

/* The fewest steps between neighbours from each cell to a 0 of its layer, or -1, found on the host
 * by one sweep forward and one back. The output has any real type. `nearest` is NULL, or an int64
 * array that takes the number in C order of that 0, or else the cell's own. Of zeros equally near,
 * it names the one that reached the cell first, unless the `last` in C order is asked for. */
GW_API gw_status gw_chamfer(gw_context *context, const gw_view *input, const gw_view *output,
                            const gw_view *nearest, bool last, const gw_regions_options *options,
                            const gw_call *call);

/* Gives each cell the non-zero marker from which it can be reached with the lowest greatest step
 * in value, on the host. The input is uint8 or uint16, and `markers` holds integers. Among equal
 * paths, positive markers spread before negative ones. The output has any real type. */
GW_API gw_status gw_watershed(gw_context *context, const gw_view *input, const gw_view *markers,
                              const gw_view *output, const gw_regions_options *options,
                              const gw_call *call);

/* Sorts the cells by label, on the host. Those of label `first` + i are cells[starts[i]] up to
 * cells[starts[i + 1]], as rising numbers in C order. `starts` has one axis and sets how many
 * labels are listed; `cells` has one entry for each cell of `labels`. Both are int64. */
GW_API gw_status gw_group(gw_context *context, const gw_view *labels, int64_t first,
                          const gw_view *starts, const gw_view *cells, const gw_call *call);

/* Which label each row of the measures is for. */
typedef enum gw_rows {
    GW_ROWS_FROM_1 = 0, /* row i is for label i + 1, and a negative label is an error */
    GW_ROWS_FROM_FIRST, /* row i is for label `first` + i, which may be 0 or negative */
    GW_ROWS_POSITIVE    /* row 0 is for all positive labels together */
} gw_rows;

/* Where gw_measure() writes: arrays of any real type, or NULL for what is not wanted.
 * A label that no cell has gets 0 cells, a sum of 0, a box of zeros, and otherwise
 * NaN. */
typedef struct gw_measures {
    size_t size;
    const gw_view *cells;    /* (count) */
    const gw_view *centroid; /* (count, ndim) */
    const gw_view *box;      /* (count, ndim, 2): start and stop */
    /* (count), of `values`. The variance divides by the number of cells. A NaN makes all five NaN.
     */
    const gw_view *sum, *mean, *variance, *min, *max;
    /* (count): the number in C order of the first cell that holds `min` or `max`, or -1. */
    const gw_view *min_at, *max_at;
    const gw_view *centre_of_mass; /* (count, ndim): the centroid, weighted by `values` */
    gw_rows rows;
    int64_t first;
} gw_measures;

/* Measures `count` labels along all the axes of `labels`, which holds integers. Others are left
 * out. This waits for the GPU, to learn of a negative one. `values` is NULL, or
 * broadcasts to the shape of `labels`. Without `labels`, all of `values` has label 1, and takes
 * their place as a plan's `like`. */
GW_API gw_status gw_measure(gw_context *context, const gw_view *labels, const gw_view *values,
                            int64_t count, const gw_measures *measures, const gw_call *call);

/* The highest label, or 0: the `count` that leaves none out. */
GW_API gw_status gw_highest_label(gw_context *context, const gw_view *labels, int64_t *highest,
                                  const gw_call *call);

/* Keeps the workspace of the functions above, for many inputs of one shape, type and device. The
 * first run of each kind allocates it. */
typedef struct gw_regions_plan gw_regions_plan;

/* The data of `like` may be NULL. */
GW_API gw_status gw_regions_plan_create(gw_context *context, const gw_view *like,
                                        const gw_regions_options *options, gw_regions_plan **plan);
GW_API void gw_regions_plan_destroy(gw_regions_plan *plan);
GW_API size_t gw_regions_plan_workspace_bytes(const gw_regions_plan *plan);

GW_API gw_status gw_regions_plan_label(gw_regions_plan *plan, const gw_view *input,
                                       const gw_view *labels, int64_t *count, const gw_call *call);
GW_API gw_status gw_regions_plan_fill_holes(gw_regions_plan *plan, const gw_view *input,
                                            const gw_view *output, const gw_call *call);
GW_API gw_status gw_regions_plan_distance(gw_regions_plan *plan, const gw_view *input,
                                          const gw_view *output, const gw_view *indices,
                                          const gw_call *call);
GW_API gw_status gw_regions_plan_measure(gw_regions_plan *plan, const gw_view *labels,
                                         const gw_view *values, int64_t count,
                                         const gw_measures *measures, const gw_call *call);
GW_API gw_status gw_regions_plan_highest_label(gw_regions_plan *plan, const gw_view *labels,
                                               int64_t *highest, const gw_call *call);

#ifdef __cplusplus
}
#endif

#endif
