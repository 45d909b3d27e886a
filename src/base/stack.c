#include "base/stack.h"

#include "base/axes.h"

#include <stdlib.h>

gw_stack gw_stack_from_view(const gw_view *view, const gw_axes *axes) {
    gw_stack stack = {.data = view->data,
                      .dtype = view->dtype,
                      .swapped = view->swapped && gw_element_size(view->dtype) > 1,
                      .size = {1, 1, 1},
                      .stride = {0, 0, gw_element_size(view->dtype)},
                      .layers = 1,
                      .layer_axes = 1,
                      .layer_size = {1}};
    unsigned worked = 0;
    for (int i = 0; i < axes->count; i++) {
        const int axis = axes->index[i], place = 3 - axes->count + i;
        worked |= 1U << axis;
        stack.size[place] = view->shape[axis];
        if (view->shape[axis] > 1) /* the stride of a single cell is arbitrary in a view */
            stack.stride[place] = view->strides[axis];
    }
    gw_axis_list layers;
    layers.count = 0;
    for (int axis = 0; axis < view->ndim; axis++)
        if (!(worked >> axis & 1))
            gw_axis_list_append(&layers, (gw_axis){view->shape[axis], {view->strides[axis]}});
    for (int axis = 0; axis < layers.count; axis++) {
        stack.layer_axes = axis + 1;
        stack.layers *= stack.layer_size[axis] = layers.at[axis].size;
        stack.layer_stride[axis] = layers.at[axis].stride[0];
    }
    return stack;
}

gw_stack gw_stack_dense(const void *data, gw_dtype dtype, int64_t layers, const int64_t size[3]) {
    const int64_t shape[] = {layers, size[GW_Z], size[GW_Y], size[GW_X]};
    const gw_view view = gw_view_dense(data, dtype, 4, shape);
    return gw_stack_from_view(&view, &(gw_axes){3, {1, 2, 3}});
}

bool gw_stack_has_plain_rows(const gw_stack *stack, gw_dtype dtype, int alignment) {
    if (stack->dtype != dtype || stack->swapped || stack->stride[GW_X] != gw_element_size(dtype))
        return false;
    uint64_t bits = (uintptr_t)stack->data | stack->stride[GW_Z] | stack->stride[GW_Y];
    for (int axis = 0; axis < stack->layer_axes; axis++)
        bits |= stack->layer_stride[axis];
    return bits % alignment == 0;
}

/* The axis of the least stride, leaving out broadcast ones; the last unless another's is less. */
static int fast_axis(int count, const int64_t *strides) {
    int fast = count - 1;
    for (int axis = 0; axis < count - 1; axis++)
        if (strides[axis] != 0 && llabs(strides[axis]) < llabs(strides[fast]))
            fast = axis;
    return fast;
}

int gw_stack_fast_axis(const gw_stack *stack) {
    return fast_axis(3, stack->stride);
}

int gw_stack_colours(const gw_stack *stack) {
    const int64_t colours = stack->layer_size[stack->layer_axes - 1];
    const int64_t step = llabs(gw_stack_layer_step(stack));
    const int64_t pixel = llabs(stack->stride[gw_stack_fast_axis(stack)]);
    return colours <= GW_MOST_COLOURS && step > 0 && step < pixel ? (int)colours : 1;
}

int64_t gw_stack_layer_run(const gw_stack *a, const gw_stack *b) {
    return gw_common_divisor(a->layer_size[a->layer_axes - 1], b->layer_size[b->layer_axes - 1]);
}

static void swap(int64_t *values, int a, int b) {
    const int64_t first = values[a];
    values[a] = values[b];
    values[b] = first;
}

void gw_stack_swap_axes(gw_stack *stack, int a, int b) {
    swap(stack->size, a, b);
    swap(stack->stride, a, b);
}

static void swap_with_next(gw_view *a, gw_view *b, int axis) {
    swap(a->shape, axis, axis + 1);
    swap(b->shape, axis, axis + 1);
    swap(a->strides, axis, axis + 1);
    swap(b->strides, axis, axis + 1);
}

/* Joins the axes that run on in both views, and drops those of one cell. */
static void join_axes(gw_view *a, gw_view *b) {
    gw_axis_list list = {0};
    for (int axis = 0; axis < a->ndim; axis++)
        gw_axis_list_append(&list, (gw_axis){a->shape[axis], {a->strides[axis], b->strides[axis]}});
    a->ndim = b->ndim = list.count;
    for (int axis = 0; axis < list.count; axis++) {
        a->shape[axis] = b->shape[axis] = list.at[axis].size;
        a->strides[axis] = list.at[axis].stride[0];
        b->strides[axis] = list.at[axis].stride[1];
    }
}

void gw_order_copy(gw_view *input, gw_view *output) {
    for (int sorted = 1; sorted < output->ndim; sorted++)
        for (int axis = sorted - 1; axis >= 0; axis--)
            if (llabs(output->strides[axis]) < llabs(output->strides[axis + 1]))
                swap_with_next(input, output, axis);
    join_axes(input, output);
    for (int axis = fast_axis(input->ndim, input->strides); axis < input->ndim - 2; axis++)
        swap_with_next(input, output, axis);
}
