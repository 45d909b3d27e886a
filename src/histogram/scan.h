/* The form in which histogram back ends see their arrays. The order of a layer's cells does not
 * matter, so any number of axes is sorted by stride and merged into as few, long rows as can be. */
#ifndef GW_HISTOGRAM_SCAN_H
#define GW_HISTOGRAM_SCAN_H

#include "base/stack.h"

#include "gridwave/support.h"
#include <string.h>

/* The arrays that are walked together. */
enum {
    GW_VALUES,
    GW_MASK,
    GW_PAIRED, /* the weights, or an output for each value */
    GW_OPERANDS
};

typedef struct gw_operand {
    char *data; /* NULL if there is no such array */
    gw_dtype dtype;
    bool swapped;
    int64_t step; /* bytes along a row */
    int64_t stride[GW_MAX_AXES];
} gw_operand;

typedef struct gw_scan {
    int64_t layers, rows, length; /* rows in a layer, cells in a row */
    int channels;                 /* see gw_scan_interleave() */
    int layer_axes, axes;         /* axes before `layer_axes` number the layers; the rest, rows */
    int64_t size[GW_MAX_AXES];
    gw_operand of[GW_OPERANDS];
    int64_t segment_cells, row_segments, layer_segments; /* see gw_scan_cut() */
} gw_scan;

/* Consecutive cells of one row. */
typedef struct gw_segment {
    int64_t layer;
    int64_t first; /* its first cell's number in the layer */
    int count;
    char *at[GW_OPERANDS];
} gw_segment;

/* The rows of all layers, as planes that each run down one more axis: that along which the values
 * lie closest. A tile of a plane is compact in both arrays, even where one is the other's
 * transpose. */
typedef struct gw_planes {
    int64_t count, height;
    int64_t pitch;               /* in rows, numbered through all layers, from one y to the next */
    int64_t layer_pitch;         /* the same in layers, */
    int64_t stride[GW_OPERANDS]; /* and in bytes */
    bool closer[GW_OPERANDS];    /* whether that is less than the step along a row */
} gw_planes;

GW_BEGIN_C

/* The arrays have one shape; but for the values, one without data is absent. The rows follow the
 * memory of operand `lead`. `axes` are resolved. */
gw_scan gw_scan_make(const gw_view arrays[GW_OPERANDS], int lead, const gw_axes *axes);

gw_planes gw_scan_planes(const gw_scan *scan);

/* If the values alone are scanned and up to `most` layers alternate in memory, as colours or the
 * frames of a Fortran-order stack do, joins them into one with that many `channels`: cell x of a
 * row then belongs to channel x % channels. */
gw_scan gw_scan_interleave(const gw_scan *scan, int64_t most);

/* Divides the rows into segments of up to `cells`, numbered through all layers. */
gw_scan gw_scan_cut(const gw_scan *scan, int64_t cells);

GW_END_C

/* What a loader needs to know of an operand's rows. */
GW_INLINE gw_stack gw_operand_rows(const gw_operand *operand) {
    gw_stack rows;
    memset(&rows, 0, sizeof rows);
    rows.dtype = operand->dtype;
    rows.swapped = operand->swapped;
    rows.stride[GW_X] = operand->step;
    return rows;
}

/* Bytes to item `index` of the axes from `first` up to `end`. Unrolled, its divisions would be a
 * third of the kernels' code. */
GW_INLINE int64_t gw_item_offset(const int64_t *size, const int64_t *stride, int first, int end,
                                 int64_t index) {
    int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = end - 1; axis > first; axis--) {
        offset += index % size[axis] * stride[axis];
        index /= size[axis];
    }
    return first < end ? offset + index * stride[first] : 0;
}

GW_INLINE char *gw_scan_row(const gw_scan *scan, int operand, int64_t layer, int64_t row) {
    const gw_operand *of = &scan->of[operand];
    return of->data + gw_item_offset(scan->size, of->stride, 0, scan->layer_axes, layer) +
           gw_item_offset(scan->size, of->stride, scan->layer_axes, scan->axes, row);
}

/* Up to `cells` cells of a row, from cell x. */
GW_INLINE gw_segment gw_scan_cells(const gw_scan *scan, int64_t layer, int64_t row, int64_t x,
                                   int64_t cells) {
    const int count = (int)gw_min(cells, scan->length - x);
    gw_segment segment = {layer, row * scan->length + x, count, {NULL, NULL, NULL}};
    for (int i = 0; i < GW_OPERANDS; i++)
        if (i == GW_VALUES || scan->of[i].data)
            segment.at[i] = gw_scan_row(scan, i, layer, row) + x * scan->of[i].step;
    return segment;
}

/* Segment `index` of a layer of a cut scan. */
GW_INLINE gw_segment gw_scan_segment(const gw_scan *scan, int64_t layer, int64_t index) {
    const int64_t row = scan->rows == 1 ? 0 : index / scan->row_segments;
    const int64_t x = (index - row * scan->row_segments) * scan->segment_cells;
    return gw_scan_cells(scan, layer, row, x, scan->segment_cells);
}

/* Up to `cells` cells of a plane, from (y, x). */
GW_INLINE gw_segment gw_planes_row(const gw_scan *scan, const gw_planes *planes, int64_t plane,
                                   int64_t y, int64_t x, int64_t cells) {
    const int64_t row =
        (plane / planes->pitch * planes->height + y) * planes->pitch + plane % planes->pitch;
    return gw_scan_cells(scan, row / scan->rows, row % scan->rows, x, cells);
}

#endif
