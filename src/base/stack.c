#include "base/stack.h"

static void add_layer_axis(gw_stack *stack, int64_t size, int64_t stride) {
    if (size == 1)
        return;
    int last = stack->layer_axes - 1;
    if (stack->layer_size[last] == 1 || stack->layer_stride[last] == size * stride)
        stack->layer_size[last] *= size;
    else
        stack->layer_size[last = stack->layer_axes++] = size;
    stack->layer_stride[last] = stride;
    stack->layers *= size;
}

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
    for (int axis = 0; axis < view->ndim; axis++)
        if (!(worked >> axis & 1))
            add_layer_axis(&stack, view->shape[axis], view->strides[axis]);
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
