/* The form in which back ends see an array: layers of (z, y, x) cells. Kernels take it by value. */
#ifndef GW_BASE_STACK_H
#define GW_BASE_STACK_H

#include "base/types.h"

enum {
    GW_Z,
    GW_Y,
    GW_X
};

enum {
    GW_MOST_COLOURS = 4
};

typedef struct gw_stack {
    char *data;
    gw_dtype dtype;
    bool swapped;
    int64_t size[3];   /* with fewer than three axes, the leading ones are 1 */
    int64_t stride[3]; /* bytes */
    int64_t layers;    /* numbered in C order over the axes not worked along */
    int layer_axes;    /* 1 or more; axes are merged where the strides allow, so mostly 1 */
    float nudge;       /* above 0, an output of a whole type is stored by rules/truncate.h */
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

/* The axis along which neighbours lie closest in memory; GW_X unless another is closer. */
int gw_stack_fast_axis(const gw_stack *stack);

/* How many consecutive layers are interleaved cell by cell, as the colours of a pixel are: from 2
 * to GW_MOST_COLOURS, or else 1. */
int gw_stack_colours(const gw_stack *stack);

/* Layers come in runs of this many that are evenly spaced in both stacks. */
int64_t gw_stack_layer_run(const gw_stack *a, const gw_stack *b);

void gw_stack_swap_axes(gw_stack *stack, int a, int b);

/* Reorders and joins the axes of a copy, so that the last is the output's fastest and as long as it
 * can be. If the input has another fastest axis, that comes last but one. */
void gw_order_copy(gw_view *input, gw_view *output);

GW_END_C

GW_INLINE int64_t gw_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The layer's cell (0, 0, 0). */
GW_INLINE char *gw_stack_layer(const gw_stack *stack, int64_t layer) {
    char *at = stack->data;
    for (int axis = stack->layer_axes - 1; axis > 0; axis--) {
        at += layer % stack->layer_size[axis] * stack->layer_stride[axis];
        layer /= stack->layer_size[axis];
    }
    return at + layer * stack->layer_stride[0];
}

/* The bytes between consecutive layers along the last of their axes. */
GW_INLINE int64_t gw_stack_layer_step(const gw_stack *stack) {
    return stack->layer_stride[stack->layer_axes - 1];
}

/* Bytes from a layer's cell (0, 0, 0). */
GW_INLINE int64_t gw_stack_offset(const gw_stack *stack, int64_t z, int64_t y, int64_t x) {
    return z * stack->stride[GW_Z] + y * stack->stride[GW_Y] + x * stack->stride[GW_X];
}

#endif
