/* What the histogram's front ends share. */
#ifndef GW_HISTOGRAM_FRONT_H
#define GW_HISTOGRAM_FRONT_H

#include "histogram/backend.h"

/* ---- bins.c ---- */

enum {
    GW_USUAL_BINS = 256
};

/* Whether the default is one bin per value: bool, and the 8- and 16-bit integers. */
static inline bool gw_has_few_values(gw_dtype dtype) {
    return gw_element_size(dtype) <= 2 && !gw_dtype_is_float(dtype);
}

/* Reads and checks a caller's options, and fills in all that does not depend on the values. */
gw_status gw_bins_read(const gw_view *like, const gw_histogram_options *given,
                       gw_histogram_options *options);

/* Gives the options the range of all layers' finite values. The arrays lie on the job's device. */
gw_status gw_bins_measure(gw_job *job, const gw_view arrays[GW_OPERANDS], gw_buffer *buffer,
                          gw_histogram_options *options);

/* Edge i of resolved options, and all their bins + 1 edges. */
double gw_bins_edge(const gw_histogram_options *options, int64_t i);
void gw_bins_edges(const gw_histogram_options *options, double *edges);

/* ---- binning.c ---- */

/* The rule for resolved options, with its table in `table` on the job's device. */
gw_status gw_binning_make(const gw_job *job, gw_dtype dtype, const gw_histogram_options *options,
                          gw_buffer *table, gw_binning *binning);

/* ---- histogram.c ---- */

/* Checks `mask`, which may be NULL, and stages the input and it as the first two `arrays`. */
gw_status gw_stage_masked(gw_job *job, const gw_view *input, const gw_view *mask,
                          gw_buffer buffers[2], gw_view arrays[GW_OPERANDS]);

/* ---- statistics.c ---- */

/* Consecutive layers that are worked on together, to bound the memory that is held for each. */
typedef struct gw_groups {
    int64_t count, layers; /* of groups, and the most in one */
    int64_t step[GW_MAX_AXES];
} gw_groups;

/* For a non-empty array whose layers span the resolved `axes` and take `layer_bytes` on `device`.
 */
gw_groups gw_groups_make(const gw_context *context, gw_device device, const gw_view *like,
                         const gw_axes *axes, int64_t layer_bytes);

/* One group of any array that has those layers. */
gw_view gw_groups_view(const gw_groups *groups, const gw_view *view, int64_t index);

/* What a layer and its result take on the job's device if they lie elsewhere, else 0. */
int64_t gw_staged_layer_bytes(const gw_job *job, const gw_view *like, const gw_axes *axes);

/* Stages one group of an input, its mask and an output, each in a buffer of its own. */
gw_status gw_groups_stage(gw_job *job, const gw_groups *groups, const gw_view whole[GW_OPERANDS],
                          int64_t index, gw_buffer buffers[GW_OPERANDS],
                          gw_view group[GW_OPERANDS]);

/* ---- contrast.c ---- */

/* Checks the value, and replaces 0 by the default. */
gw_status gw_contrast_read_white(double *white);

/* Checks a run's arrays, and lists them with the mask broadcast. */
gw_status gw_contrast_check_arrays(const gw_view *like, const gw_view *input, const gw_view *mask,
                                   const gw_view *output, gw_view whole[GW_OPERANDS]);

#endif
