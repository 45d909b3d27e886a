#include "histogram/scan.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORT_ROW = 16 /* cells; a longer axis then makes better rows, whatever its stride */
};

typedef struct axis {
    int64_t size, stride[GW_OPERANDS];
    uint64_t distance; /* between the leading operand's cells */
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

/* A broadcast axis counts as the widest, so that rows hold distinct cells if any axis does. */
static uint64_t distance_of(int64_t stride) {
    return (uint64_t)llabs(stride) - 1;
}

static int slowest_first(const void *a, const void *b) {
    const uint64_t first = ((const axis *)a)->distance, second = ((const axis *)b)->distance;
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
        return (axis){1, .stride = {gw_element_size(dtype)}};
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

gw_scan gw_scan_make(const gw_view arrays[GW_OPERANDS], int lead, const gw_axes *axes) {
    const gw_view *values = &arrays[GW_VALUES];
    gw_scan scan = {.channels = 1};
    for (int i = 0; i < GW_OPERANDS; i++)
        if (arrays[i].data)
            scan.of[i] =
                (gw_operand){.data = arrays[i].data,
                             .dtype = arrays[i].dtype,
                             .swapped = arrays[i].swapped && gw_element_size(arrays[i].dtype) > 1};
    unsigned is_worked = 0;
    for (int i = 0; i < axes->count; i++)
        is_worked |= 1U << axes->index[i];

    axis_list layers = {0}, worked = {0}, rows = {0};
    for (int a = 0; a < values->ndim; a++) {
        axis next = {.size = values->shape[a]};
        if (next.size == 1)
            continue;
        for (int i = 0; i < GW_OPERANDS; i++)
            next.stride[i] = arrays[i].data ? arrays[i].strides[a] : 0;
        if (!(is_worked >> a & 1)) {
            append(&layers, next);
            continue;
        }
        next.distance = distance_of(next.stride[lead]);
        if (next.stride[lead] < 0)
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

gw_planes gw_scan_planes(const gw_scan *scan) {
    const int64_t *strides = scan->of[GW_VALUES].stride;
    gw_planes planes = {.height = 1, .pitch = 1};
    int down = -1;
    for (int64_t a = scan->axes - 1, pitch = 1; a >= 0; pitch *= scan->size[a--]) {
        if (down < 0 || distance_of(strides[a]) < distance_of(strides[down])) {
            down = (int)a;
            planes.height = scan->size[a];
            planes.pitch = pitch;
        }
    }
    planes.layer_pitch = down < scan->layer_axes ? planes.pitch / scan->rows : 0;
    planes.count = scan->layers * scan->rows / planes.height;
    for (int i = 0; down >= 0 && i < GW_OPERANDS; i++) {
        planes.stride[i] = scan->of[i].stride[down];
        planes.closer[i] = distance_of(planes.stride[i]) < distance_of(scan->of[i].step);
    }
    return planes;
}

gw_scan gw_scan_interleave(const gw_scan *scan) {
    const gw_operand *values = &scan->of[GW_VALUES];
    const int last = scan->layer_axes - 1, bytes = gw_element_size(values->dtype);
    if (last < 0 || scan->of[GW_MASK].data || scan->of[GW_PAIRED].data ||
        scan->size[last] > GW_MOST_COLOURS || values->stride[last] != bytes ||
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
    cut.segment_cells = cells;
    cut.row_segments = gw_divide_up(scan->length, cells);
    cut.layer_segments = scan->rows * cut.row_segments;
    return cut;
}
