/* A walk is one thread's share of a tile: evenly spaced cells along y or x. Boundary rules and
 * strides are applied here, and the part of a walk inside the array is a plain run. */
#ifndef GW_CUDA_WALK_CUH
#define GW_CUDA_WALK_CUH

#include "cuda/cells.cuh"
#include "cuda/tiling.cuh"

/* Indices from `low` up to `high`. */
typedef struct gw_interval {
    int low, high;
} gw_interval;

GW_DEVICE bool gw_interval_holds(gw_interval range, int index) {
    return index >= range.low && index < range.high;
}

/* Positions are those of outputs; an input's is its padding's origin further on. */
struct gw_walk {
    int64_t layer, z;
    int64_t cross; /* the position along the other one of y and x */
    int64_t first;
    int axis, apart, count;
};

/* How many of `count` cells come before the one `distance` from the first. */
GW_DEVICE int gw_steps_before(int64_t distance, int apart, int count) {
    return gw_small_quotient((int)gw_clamp(distance, 0, count * apart) + apart - 1, apart);
}

/* How many cells of a walk lie in a box of `size`. */
GW_DEVICE int gw_steps_within(const gw_walk &walk, const int64_t size[3]) {
    if (walk.z >= size[GW_Z] || walk.cross >= size[GW_Y + GW_X - walk.axis])
        return 0;
    return gw_steps_before(size[walk.axis] - walk.first, walk.apart, walk.count);
}

GW_DEVICE char *gw_walk_start(const gw_stack &stack, const gw_walk &walk) {
    return gw_layer_at(stack, walk.layer) + walk.z * stack.stride[GW_Z] +
           walk.cross * stack.stride[GW_Y + GW_X - walk.axis] +
           walk.first * stack.stride[walk.axis];
}

GW_DEVICE int64_t gw_walk_stride(const gw_stack &stack, const gw_walk &walk) {
    return stack.stride[walk.axis] * walk.apart;
}

/* The rules are long, and most indices do not need them. */
GW_RARELY int64_t gw_index_outside(gw_boundary rule, int64_t i, int64_t n) {
    return gw_boundary_index(rule, i, n);
}

GW_RARELY int64_t gw_colour_outside(gw_boundary rule, int64_t i, int64_t n, int colours) {
    const int64_t pixel = (i < 0 ? i - (colours - 1) : i) / colours;
    const int64_t index = gw_boundary_index(rule, pixel, n / colours);
    return index == GW_OUTSIDE ? index : i + (index - pixel) * colours;
}

/* The index that stands `position` cells from the origin, or GW_OUTSIDE. */
GW_DEVICE int64_t gw_padded_index(const gw_stack &stack, const gw_padding &padding, int axis,
                                  int64_t position) {
    const int64_t i = position + padding.origin[axis], n = stack.size[axis];
    if ((uint64_t)i < (uint64_t)n)
        return i;
    return axis == GW_X && padding.colours
               ? gw_colour_outside(padding.border.rule[axis], i, n, padding.colours)
               : gw_index_outside(padding.border.rule[axis], i, n);
}

/* Cell 0 of the walk's line; NULL if the fill stands for the line. */
GW_DEVICE const char *gw_padded_line(const gw_stack &stack, const gw_padding &padding,
                                     const gw_walk &walk) {
    const int other = GW_Y + GW_X - walk.axis;
    const int64_t z = gw_padded_index(stack, padding, GW_Z, walk.z);
    const int64_t cross = gw_padded_index(stack, padding, other, walk.cross);
    if ((z | cross) < 0)
        return NULL;
    return gw_layer_at(stack, walk.layer) + z * stack.stride[GW_Z] + cross * stack.stride[other];
}

/* Cell `i` of the walk on that line; NULL if the fill stands for it. */
GW_DEVICE const char *gw_padded_cell(const gw_stack &stack, const gw_padding &padding,
                                     const gw_walk &walk, const char *line, int i) {
    const int64_t index = gw_padded_index(stack, padding, walk.axis, walk.first + i * walk.apart);
    return index >= 0 ? line + index * stack.stride[walk.axis] : NULL;
}

/* Loads a walk to to[0], to[step] and so on in shared memory, with 0 beyond the padding's reach.
 * The cells are there after gw_async_wait_all(). */
template <typename Real>
GW_DEVICE void gw_walk_load(const gw_stack &stack, const gw_padding &padding, const gw_walk &walk,
                            Real *to, int step) {
    const Real fill = (Real)padding.border.fill;
    const int needed = gw_steps_within(walk, padding.reach);
    gw_run_fill<Real>(0, walk.count - needed, to + needed * step, step);
    const char *line = needed ? gw_padded_line(stack, padding, walk) : NULL;
    if (!line)
        return gw_run_fill(fill, needed, to, step);
    const int64_t first = walk.first + padding.origin[walk.axis];
    const int64_t stride = gw_walk_stride(stack, walk);
    const int begin = gw_steps_before(-first, walk.apart, needed);
    const int end = gw_steps_before(stack.size[walk.axis] - first, walk.apart, needed);
    gw_run_load(stack, line + first * stack.stride[walk.axis] + begin * stride, stride, end - begin,
                to + begin * step, step);
#pragma unroll 1
    for (int i = begin ? 0 : end; i < needed; i = i + 1 == begin ? end : i + 1) {
        const char *at = gw_padded_cell(stack, padding, walk, line, i);
        if (at)
            gw_item_load(stack, at, to + i * step);
        else
            to[i * step] = fill;
    }
}

/* Stores from[0], from[step] and so on in those of the walk's cells that lie in the stack. */
template <typename Real>
GW_DEVICE void gw_walk_store(const gw_stack &stack, const gw_walk &walk, const Real *from,
                             int step) {
    gw_run_store(stack, gw_walk_start(stack, walk), gw_walk_stride(stack, walk),
                 gw_steps_within(walk, stack.size), from, step);
}

#endif
