/* Merging the axes of arrays that are walked together, so that loops are few and rows long. */
#ifndef GW_BASE_AXES_H
#define GW_BASE_AXES_H

#include "base/view.h"

enum {
    GW_AXIS_ARRAYS = 3
};

typedef struct gw_axis {
    int64_t size;
    int64_t stride[GW_AXIS_ARRAYS]; /* bytes, in each array; 0 for one that is absent */
} gw_axis;

/* Slowest first. Starts zeroed. */
typedef struct gw_axis_list {
    int count;
    gw_axis at[GW_MAX_AXES];
} gw_axis_list;

GW_BEGIN_C

/* Adds a faster axis. It merges with the last if every array runs on, and drops out at size 1. */
void gw_axis_list_append(gw_axis_list *list, gw_axis next);

GW_END_C

#endif
