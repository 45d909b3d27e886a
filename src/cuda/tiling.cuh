/* Finding a block's tile and its address. A thread forms only 16 or 32 outputs, so this set-up is a
 * large part of its work: the usual case takes 32-bit arithmetic, and the rest is out of line. */
#ifndef GW_CUDA_TILING_CUH
#define GW_CUDA_TILING_CUH

#include "cuda/kernel.cuh"
#include "cuda/tiling.h"

/* n / divisor for n from 0 to 2^20. The half outweighs the reciprocal's error. */
GW_DEVICE int gw_small_quotient(int n, int divisor) {
    return (int)__fdividef((float)n + 0.5F, (float)divisor);
}

GW_DEVICE uint32_t gw_quotient(uint32_t n, const gw_divisor &divisor) {
    return (uint32_t)((uint64_t)n * divisor.factor >> divisor.shift);
}

GW_RARELY int64_t gw_long_quotient(int64_t n, int64_t divisor) {
    return n / divisor;
}

/* Each divides `index` and returns the remainder. */
GW_DEVICE uint32_t gw_take_digit(uint32_t &index, const gw_divisor &divisor) {
    const uint32_t whole = index;
    index = gw_quotient(whole, divisor);
    return whole - index * (uint32_t)divisor.value;
}

GW_DEVICE int64_t gw_take_digit(int64_t &index, const gw_divisor &divisor) {
    const int64_t whole = index;
    index = whole > INT32_MAX ? gw_long_quotient(whole, divisor.value)
                              : gw_quotient((uint32_t)whole, divisor);
    return whole - index * divisor.value;
}

template <typename Index>
GW_DEVICE gw_corner gw_corner_of(const gw_tiling &tiling, Index index) {
    Index z = tiling.z_fastest ? gw_take_digit(index, tiling.count[GW_Z]) : 0;
    const Index x = gw_take_digit(index, tiling.count[GW_X]);
    const Index y = gw_take_digit(index, tiling.count[GW_Y]);
    z = tiling.z_fastest ? z : gw_take_digit(index, tiling.count[GW_Z]);
    return {(int64_t)index, (int64_t)z * tiling.step[GW_Z], (int64_t)y * tiling.step[GW_Y],
            (int64_t)x * tiling.step[GW_X]};
}

GW_DEVICE gw_corner gw_tiling_corner(const gw_tiling &tiling, int64_t index) {
    return index > INT32_MAX ? gw_corner_of(tiling, index) : gw_corner_of(tiling, (uint32_t)index);
}

GW_RARELY char *gw_scattered_layer(const gw_stack &stack, int64_t layer) {
    return gw_stack_layer(&stack, layer);
}

GW_DEVICE char *gw_layer_at(const gw_stack &stack, int64_t layer) {
    return stack.layer_axes == 1 ? stack.data + layer * stack.layer_stride[0]
                                 : gw_scattered_layer(stack, layer);
}

GW_DEVICE char *gw_cell_at(const gw_stack &stack, const gw_corner &at) {
    return gw_layer_at(stack, at.layer) + gw_stack_offset(&stack, at.z, at.y, at.x);
}

/* The first input of the output at `at`. */
GW_DEVICE gw_corner gw_padded_corner(const gw_padding &padding, const gw_corner &at) {
    return {at.layer, at.z + padding.origin[GW_Z], at.y + padding.origin[GW_Y],
            at.x + padding.origin[GW_X]};
}

/* Whether `rows` by `columns` cells from `at` on lie in the stack. */
GW_DEVICE bool gw_stack_covers(const gw_stack &stack, const gw_corner &at, int rows, int columns) {
    return ((at.z | at.y | at.x) >= 0) & (at.z < stack.size[GW_Z]) &
           (at.y + rows <= stack.size[GW_Y]) & (at.x + columns <= stack.size[GW_X]);
}

/* Queues kernel(arguments..., first_layer) with a block for each tile, which it finds with
 * gw_block_corner(). That needs no call, so the compiler keeps the corner in uniform registers. */
template <typename Kernel, typename... Arguments>
static gw_status gw_launch_layers(const gw_job *job, const char *name, Kernel kernel,
                                  const gw_tiling &tiling, int64_t layers, dim3 block,
                                  size_t shared_bytes, const Arguments &...arguments) {
    const int64_t each = gw_tiling_count(&tiling), most = INT32_MAX / each;
    if (most == 0)
        return GW_FAIL(GW_ERROR_MEMORY, "%s has more tiles in a layer than a grid has blocks",
                       name);
    for (int64_t first = 0; first < layers; first += most)
        GW_TRY(gw_launch(job, name, kernel, (unsigned)(gw_min(layers - first, most) * each), block,
                         shared_bytes, arguments..., first));
    return GW_OK;
}

GW_DEVICE gw_corner gw_block_corner(const gw_tiling &tiling, int64_t first_layer) {
    gw_corner corner = gw_corner_of(tiling, (uint32_t)blockIdx.x);
    corner.layer += first_layer;
    return corner;
}

/* A launch's first block along y and z: a grid is short along those, so work may take several. */
struct gw_first_block {
    int64_t y, z;
};

/* Queues kernel(arguments..., first_block) with `count` blocks along (z, y, x). This spares threads
 * with very little work the divisions of a tiling. */
template <typename Kernel, typename... Arguments>
static gw_status gw_launch_grid(const gw_job *job, const char *name, Kernel kernel,
                                const int64_t (&count)[3], dim3 block, size_t shared_bytes,
                                const Arguments &...arguments) {
    if (count[GW_X] > INT32_MAX)
        return GW_FAIL(GW_ERROR_MEMORY, "the output's rows are too long for a GPU");
    for (int64_t z = 0; z < count[GW_Z]; z += GW_MAX_GRID_YZ)
        for (int64_t y = 0; y < count[GW_Y]; y += GW_MAX_GRID_YZ) {
            const dim3 grid((unsigned)count[GW_X],
                            (unsigned)gw_min(count[GW_Y] - y, GW_MAX_GRID_YZ),
                            (unsigned)gw_min(count[GW_Z] - z, GW_MAX_GRID_YZ));
            GW_TRY(gw_launch(job, name, kernel, grid, block, shared_bytes, arguments...,
                             gw_first_block{y, z}));
        }
    return GW_OK;
}

#endif
