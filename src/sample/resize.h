/* What a resize shares with its transpose. */
#ifndef GW_SAMPLE_RESIZE_H
#define GW_SAMPLE_RESIZE_H

#include "sample/sampler.h"
#include "sample/windows.h"

/* Checks the arguments of a plan, readies its sampler, and gives each axis's scale. */
gw_status gw_resize_describe(gw_context *context, const gw_view *like, const gw_view *output_like,
                             const gw_resize_options *options, gw_sampler *sampler,
                             gw_axis_scale scale[3]);

/* The matrix of the same positions along the last `dims` axes, as a view of `rows`. */
gw_view gw_resize_matrix(const gw_axis_scale scale[3], int dims, double rows[3 * 4]);

/* Starts zeroed. Makes the table of the transposed filters on the job's device, unless it has that:
 * a window of outputs for each input. The filter may also be the nearest. */
gw_status gw_axis_table_transpose(const gw_job *job, gw_axis_scale scale, gw_axis_table *table);

#endif
