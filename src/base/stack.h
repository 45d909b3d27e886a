/* The form in which back ends see an array: layers of (z, y, x) cells. Kernels take it by value. */
#ifndef GW_BASE_STACK_H
#define GW_BASE_STACK_H

#include "base/types.h"

enum {
    GW_Z,
    GW_Y,
    GW_X
};

typedef struct gw_stack {
    char *data;
    gw_dtype dtype;
    bool swapped;
    int64_t size[3];   /* with fewer than three axes, the leading ones are 1 */
    int64_t stride[3]; /* bytes */
    int64_t layers;    /* numbered in C order over the axes not worked along */
    int layer_axes;    /* 1 or more; axes are merged where the strides allow, so mostly 1 */
    int64_t layer_size[GW_MAX_AXES];
    int64_t layer_stride[GW_MAX_AXES];
} gw_stack;

GW_BEGIN_C

/* `axes` holds up to three resolved axes, which become (z, y, x) in the order given. */
gw_stack gw_stack_from_view(const gw_view *view, const gw_axes *axes);

/* Layers of `size` cells in C order. */
gw_stack gw_stack_dense(const void *data, gw_dtype dtype, int64_t layers, const int64_t size[3]);

/* Whether each row is a plain array of `dtype` that starts at a multiple of `alignment` bytes. */
bool gw_stack_has_plain_rows(const gw_stack *stack, gw_dtype dtype, int alignment);

GW_END_C

/* The layer's cell (0, 0, 0). */
GW_INLINE char *gw_stack_layer(const gw_stack *stack, int64_t layer) {
    char *at = stack->data;
    for (int axis = stack->layer_axes - 1; axis > 0; axis--) {
        at += layer % stack->layer_size[axis] * stack->layer_stride[axis];
        layer /= stack->layer_size[axis];
    }
    return at + layer * stack->layer_stride[0];
}

/* Bytes from a layer's cell (0, 0, 0). */
GW_INLINE int64_t gw_stack_offset(const gw_stack *stack, int64_t z, int64_t y, int64_t x) {
    return z * stack->stride[GW_Z] + y * stack->stride[GW_Y] + x * stack->stride[GW_X];
}

#endif
