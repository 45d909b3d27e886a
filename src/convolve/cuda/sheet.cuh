/* What the kernels for small layers share: a quicker load for a tile that is largely halo. */
#ifndef GW_CONVOLVE_CUDA_SHEET_CUH
#define GW_CONVOLVE_CUDA_SHEET_CUH

#include "convolve/cuda/direct.h"
#include "cuda/tile.cuh"

#define GW_DEPTHWISE_KERNEL "depthwise correlation in strips"
#define GW_TOEPLITZ_KERNEL "correlation on tensor cores"

/* For work that gw_sheets_suit() has passed. */
bool gw_depthwise_suits(const gw_job *job, const gw_stage *stage, const gw_operands *operands);
gw_status gw_depthwise_launch(const gw_job *job, const gw_stage *stage,
                              const gw_operands *operands);

/* `plain_cells` are those that sheets.cu would form for a layer. */
bool gw_toeplitz_suits(const gw_job *job, const gw_stage *stage, const gw_operands *operands,
                       double plain_cells);
gw_status gw_toeplitz_launch(const gw_job *job, const gw_stage *stage, const gw_operands *operands);

/* Parts of at most `most` that cut `size` evenly. */
static inline int64_t gw_even_step(int64_t size, int64_t most, int64_t multiple) {
    return gw_round_up(gw_divide_up(size, gw_divide_up(size, most)), multiple);
}

/* Whether the fill stands all round a plane whose rows are the fastest axis. */
static inline bool gw_sheet_suits(const gw_stack *stack, const gw_padding *padding) {
    const gw_boundary *rule = padding->border.rule;
    return rule[GW_Y] == GW_BOUNDARY_CONSTANT && rule[GW_X] == GW_BOUNDARY_CONSTANT &&
           padding->reach[GW_Z] == stack->size[GW_Z] && padding->origin[GW_Z] == 0 &&
           gw_stack_fast_axis(stack) == GW_X;
}

/* The first half of a load. A barrier must follow. */
template <typename Real>
GW_DEVICE void gw_sheet_fill(const gw_padding &padding, const gw_tile<Real> &tile) {
    gw_vector<Real> fill;
#pragma unroll
    for (Real &cell : fill.at)
        cell = (Real)padding.border.fill;
#pragma unroll 1
    for (int i = threadIdx.x; i < tile.rows * tile.pitch / GW_LANES<Real>; i += blockDim.x)
        ((gw_vector<Real> *)tile.cells)[i] = fill;
}

/* The second half, a warp to a row. The cells are there after gw_async_wait_all() and a barrier. */
template <typename Real>
GW_DEVICE void gw_sheet_copy(const gw_stack &stack, const gw_padding &padding,
                             const gw_tile<Real> &tile) {
    const gw_corner at = gw_padded_corner(padding, tile.corner);
    const gw_interval rows = gw_tile_inside(stack, GW_Y, at.y, tile.rows);
    const gw_interval columns = gw_tile_inside(stack, GW_X, at.x, tile.columns);
    const int warps = blockDim.x / GW_WARP, warp = threadIdx.x / GW_WARP, y = rows.low + warp;
    const int count = gw_turns(rows.high - rows.low, warp, warps);
    const char *row = gw_cell_at(stack, {at.layer, at.z, at.y + y, at.x});
#pragma unroll 1
    for (int x = columns.low + threadIdx.x % GW_WARP; x < columns.high; x += GW_WARP)
        gw_run_load(stack, row + x * stack.stride[GW_X], warps * stack.stride[GW_Y], count,
                    tile.cells + y * tile.pitch + x, warps * tile.pitch);
}

#endif
