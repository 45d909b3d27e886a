/* The filters of a resize along one axis: a window of inputs and its weights for each output. */
#ifndef GW_SAMPLE_WINDOWS_H
#define GW_SAMPLE_WINDOWS_H

#include "sample/backend.h"

typedef struct gw_axis_scale {
    gw_filter filter; /* linear, cubic, Lanczos or area */
    int64_t from, to; /* cells */
} gw_axis_scale;

/* Starts zeroed. */
typedef struct gw_axis_table {
    gw_windows windows;
    gw_window outputs; /* those that it is for */
    int64_t origin;
    gw_buffer buffer;
} gw_axis_table;

/* The inputs that some outputs read. */
gw_window gw_axis_inputs(gw_axis_scale scale, gw_window outputs);

/* Makes the table on the job's device, unless it is that already. Its windows count from input
 * `origin`. */
gw_status gw_axis_table_make(const gw_job *job, gw_axis_scale scale, gw_window outputs,
                             int64_t origin, gw_axis_table *table);

#endif
