/* Interleaved colours as one long row. */
#ifndef GW_BASE_COLOURS_H
#define GW_BASE_COLOURS_H

#include "base/stack.h"

/* Turns layers that are the `colours` of packed pixels into one layer with longer rows. */
static inline bool gw_stack_join_colours(gw_stack *stack, int colours) {
    const int64_t step = gw_stack_layer_step(stack);
    if (colours < 2 || gw_stack_colours(stack) != colours || stack->stride[GW_X] != colours * step)
        return false;
    stack->size[GW_X] *= colours;
    stack->stride[GW_X] = step;
    stack->layers /= colours;
    stack->layer_size[stack->layer_axes - 1] = 1;
    stack->layer_stride[stack->layer_axes - 1] = 0;
    stack->layer_axes -= stack->layer_axes > 1;
    return true;
}

#endif
