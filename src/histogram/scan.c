#include "histogram/scan.h"

#include "base/axes.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORT_ROW = 16 /* cells; a longer axis then makes better rows, whatever its stride */
};

_Static_assert((int)GW_OPERANDS == (int)GW_AXIS_ARRAYS, "an axis has a stride for each operand");

/* A broadcast axis counts as the widest, so that rows hold distinct cells if any axis does. */
static uint64_t distance_of(int64_t stride) {
    return (uint64_t)llabs(stride) - 1;
}

/* Keeps the list in order of the leading operand's strides, widest first. */
static void insert(gw_axis_list *list, gw_axis next, int lead) {
    int i = list->count++;
    for (; i > 0 && distance_of(list->at[i - 1].stride[lead]) < distance_of(next.stride[lead]); i--)
        list->at[i] = list->at[i - 1];
    list->at[i] = next;
}

static void reverse(gw_scan *scan, gw_axis *along) {
    for (int i = 0; i < GW_OPERANDS; i++) {
        if (scan->of[i].data)
            scan->of[i].data += (along->size - 1) * along->stride[i];
        along->stride[i] = -along->stride[i];
    }
}

/* Removes from the list the axis that rows will run along. */
static gw_axis take_row_axis(gw_axis_list *list, gw_dtype dtype) {
    if (list->count == 0)
        return (gw_axis){1, .stride = {gw_element_size(dtype)}};
    int best = list->count - 1;
    for (int i = best - 1; i >= 0 && list->at[best].size < SHORT_ROW; i--)
        if (list->at[i].size > list->at[best].size)
            best = i;
    const gw_axis taken = list->at[best];
    list->count--;
    memmove(&list->at[best], &list->at[best + 1], (list->count - best) * sizeof taken);
    return taken;
}

/* Returns the product of the sizes. */
static int64_t add_axes(gw_scan *scan, const gw_axis_list *list) {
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

    gw_axis_list layers = {0}, worked = {0}, rows = {0};
    for (int a = 0; a < values->ndim; a++) {
        gw_axis next = {.size = values->shape[a]};
        if (next.size == 1)
            continue;
        for (int i = 0; i < GW_OPERANDS; i++)
            next.stride[i] = arrays[i].data ? arrays[i].strides[a] : 0;
        if (!(is_worked >> a & 1)) {
            gw_axis_list_append(&layers, next);
            continue;
        }
        if (next.stride[lead] < 0)
            reverse(&scan, &next);
        insert(&worked, next, lead);
    }
    for (int a = 0; a < worked.count; a++)
        gw_axis_list_append(&rows, worked.at[a]);

    const gw_axis along = take_row_axis(&rows, values->dtype);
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

gw_scan gw_scan_interleave(const gw_scan *scan, int64_t most) {
    const gw_operand *values = &scan->of[GW_VALUES];
    const int last = scan->layer_axes - 1, bytes = gw_element_size(values->dtype);
    if (last < 0 || scan->of[GW_MASK].data || scan->of[GW_PAIRED].data || scan->size[last] > most ||
        values->stride[last] != bytes || values->step != scan->size[last] * bytes)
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
