#include "histogram/scan.h"

#include <string.h>

#include <stdlib.h>

enum {
    SHORT_ROW = 16, /* cells; a longer axis then makes better rows, whatever its stride */
    MOST_CHANNELS = 4
};

typedef struct axis {
    int64_t size, stride[GW_OPERANDS];
} axis;

typedef struct axis_list {
    int count;
    axis at[GW_MAX_AXES];
} axis_list;

/* Adds a faster axis, joining it to the last if every array runs on. */
static void append(axis_list *list, axis next) {
    bool runs_on = list->count > 0;
    for (int i = 0; runs_on && i < GW_OPERANDS; i++)
        runs_on = list->at[list->count - 1].stride[i] == next.size * next.stride[i];
    if (runs_on)
        next.size *= list->at[--list->count].size;
    list->at[list->count++] = next;
}

/* Broadcast axes go first, so that rows hold distinct cells if any axis does. */
static int slowest_first(const void *a, const void *b) {
    const uint64_t first = (uint64_t)((const axis *)a)->stride[GW_VALUES] - 1;
    const uint64_t second = (uint64_t)((const axis *)b)->stride[GW_VALUES] - 1;
    return (first < second) - (first > second);
}

static void reverse(gw_scan *scan, axis *along) {
    for (int i = 0; i < GW_OPERANDS; i++) {
        if (scan->of[i].data)
            scan->of[i].data += (along->size - 1) * along->stride[i];
        along->stride[i] = -along->stride[i];
    }
}

/* Removes from the list the axis that rows will run along. */
static axis take_row_axis(axis_list *list, gw_dtype dtype) {
    if (list->count == 0)
        return (axis){1, {gw_element_size(dtype)}};
    int best = list->count - 1;
    for (int i = best - 1; i >= 0 && list->at[best].size < SHORT_ROW; i--)
        if (list->at[i].size > list->at[best].size)
            best = i;
    const axis taken = list->at[best];
    list->count--;
    memmove(&list->at[best], &list->at[best + 1], (list->count - best) * sizeof taken);
    return taken;
}

/* Returns the product of the sizes. */
static int64_t add_axes(gw_scan *scan, const axis_list *list) {
    int64_t product = 1;
    for (int a = 0; a < list->count; a++, scan->axes++) {
        product *= scan->size[scan->axes] = list->at[a].size;
        for (int i = 0; i < GW_OPERANDS; i++)
            scan->of[i].stride[scan->axes] = list->at[a].stride[i];
    }
    return product;
}

gw_scan gw_scan_make(const gw_view *values, const gw_view *mask, const gw_view *paired,
                     const gw_axes *axes) {
    const gw_view *views[GW_OPERANDS] = {values, mask, paired};
    gw_scan scan = {.channels = 1};
    for (int i = 0; i < GW_OPERANDS; i++)
        if (i == GW_VALUES || views[i])
            scan.of[i] =
                (gw_operand){.data = views[i]->data,
                             .dtype = views[i]->dtype,
                             .swapped = views[i]->swapped && gw_element_size(views[i]->dtype) > 1};
    unsigned is_worked = 0;
    for (int i = 0; i < axes->count; i++)
        is_worked |= 1U << axes->index[i];

    axis_list layers = {0}, worked = {0}, rows = {0};
    for (int a = 0; a < values->ndim; a++) {
        axis next = {.size = values->shape[a]};
        if (next.size == 1)
            continue;
        for (int i = 0; i < GW_OPERANDS; i++)
            next.stride[i] = views[i] ? views[i]->strides[a] : 0;
        if (!(is_worked >> a & 1)) {
            append(&layers, next);
            continue;
        }
        if (next.stride[GW_VALUES] < 0 && next.size > 0)
            reverse(&scan, &next);
        worked.at[worked.count++] = next;
    }
    qsort(worked.at, worked.count, sizeof(axis), slowest_first);
    for (int a = 0; a < worked.count; a++)
        append(&rows, worked.at[a]);

    const axis along = take_row_axis(&rows, values->dtype);
    scan.length = along.size;
    for (int i = 0; i < GW_OPERANDS; i++)
        scan.of[i].step = along.stride[i];
    scan.layers = add_axes(&scan, &layers);
    scan.layer_axes = scan.axes;
    scan.rows = add_axes(&scan, &rows);
    return scan;
}

gw_scan gw_scan_interleave(const gw_scan *scan) {
    const gw_operand *values = &scan->of[GW_VALUES];
    const int last = scan->layer_axes - 1, bytes = gw_element_size(values->dtype);
    if (last < 0 || scan->of[GW_MASK].data || scan->of[GW_PAIRED].data ||
        scan->size[last] > MOST_CHANNELS || values->stride[last] != bytes ||
        values->step != scan->size[last] * bytes)
        return *scan;
    gw_scan joined = *scan;
    joined.channels = (int)scan->size[last];
    joined.layers /= joined.channels;
    joined.length *= joined.channels;
    joined.size[last] = 1;
    joined.of[GW_VALUES].step = bytes;
    return joined;
}

gw_scan gw_scan_cut(const gw_scan *scan, int64_t cells) {
    gw_scan cut = *scan;
    cut.piece_cells = cells;
    cut.row_pieces = gw_divide_up(scan->length, cells);
    cut.layer_pieces = scan->rows * cut.row_pieces;
    return cut;
}
