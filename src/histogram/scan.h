/* The form in which histogram back ends see their arrays. The order of a layer's cells does not
 * matter, so any number of axes is sorted by stride and merged into as few, long rows as can be. */
#ifndef GW_HISTOGRAM_SCAN_H
#define GW_HISTOGRAM_SCAN_H

#include "base/stack.h"
#include "gridwave/support.h"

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
    int64_t piece_cells, row_pieces, layer_pieces; /* see gw_scan_cut() */
} gw_scan;

/* A stretch of one row. */
typedef struct gw_row_piece {
    int64_t layer;
    int64_t first; /* its first cell's number in the layer */
    int count;
    char *at[GW_OPERANDS];
} gw_row_piece;

GW_BEGIN_C

/* The views have one shape; `mask` and `paired` may be NULL. `axes` are resolved. */
gw_scan gw_scan_make(const gw_view *values, const gw_view *mask, const gw_view *paired,
                     const gw_axes *axes);

/* If the values alone are scanned and 2 to 4 layers alternate in memory, as colours do, joins them
 * into one with that many `channels`: cell x of a row then belongs to channel x % channels. */
gw_scan gw_scan_interleave(const gw_scan *scan);

/* Divides the rows into pieces of up to `cells`, numbered through all layers. */
gw_scan gw_scan_cut(const gw_scan *scan, int64_t cells);

GW_END_C

/* Bytes to item `index` of the axes from `first` up to `end`. */
GW_INLINE int64_t gw_scan_offset(const gw_scan *scan, int operand, int first, int end,
                                 int64_t index) {
    const int64_t *stride = scan->of[operand].stride;
    int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = end - 1; axis > first; axis--) {
        offset += index % scan->size[axis] * stride[axis];
        index /= scan->size[axis];
    }
    return first < end ? offset + index * stride[first] : 0;
}

GW_INLINE char *gw_scan_row(const gw_scan *scan, int operand, int64_t layer, int64_t row) {
    return scan->of[operand].data + gw_scan_offset(scan, operand, 0, scan->layer_axes, layer) +
           gw_scan_offset(scan, operand, scan->layer_axes, scan->axes, row);
}

/* Piece `index` of a layer. */
GW_INLINE gw_row_piece gw_scan_piece(const gw_scan *scan, int64_t layer, int64_t index) {
    const int64_t row = scan->rows == 1 ? 0 : index / scan->row_pieces;
    const int64_t x = (index - row * scan->row_pieces) * scan->piece_cells;
    const int count = (int)gw_min(scan->piece_cells, scan->length - x);
    gw_row_piece piece = {layer, row * scan->length + x, count, {NULL, NULL, NULL}};
    for (int i = 0; i < GW_OPERANDS; i++)
        if (i == GW_VALUES || scan->of[i].data)
            piece.at[i] = gw_scan_row(scan, i, layer, row) + x * scan->of[i].step;
    return piece;
}

#endif
