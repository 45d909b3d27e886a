/* Moves a block's tile between an array of any type and layout and shared memory, where it is plain
 * rows of the kernel's own type.
 *
 * Neighbouring threads take cells that are neighbours in memory: along x, along y for a transposed
 * array, and the colours of a pixel first where those are interleaved. The block's z counts the
 * colours, each of which has its own copy of the tile. */
#ifndef GW_CUDA_TILE_CUH
#define GW_CUDA_TILE_CUH

#include "cuda/walk.cuh"

template <typename Real>
struct gw_tile {
    Real *cells;
    gw_corner corner; /* of the first colour */
    int rows, columns;
    int pitch; /* whole vectors, and best an odd number: a column then spreads over the banks */
    int plane; /* cells from one colour to the next */
    int fold;  /* if not 0, the rows are successive parts of one long row, this far apart */
};

/* Calls use(walk, first cell in the tile, step) for each of this thread's walks, which go in items
 * of LANES cells. */
template <int LANES = 1, typename Real, typename Use>
GW_DEVICE void gw_tile_walks(const gw_tile<Real> &tile, bool transposed, Use use) {
    const int threads = blockDim.x * blockDim.y;
    const int thread = threadIdx.x + blockDim.x * threadIdx.y + threads * threadIdx.z;
    const int rank = gw_small_quotient(thread, blockDim.z), colour = thread - rank * blockDim.z;
    const int lines = transposed ? tile.rows : (tile.columns + LANES - 1) / LANES;
    const int length = transposed ? tile.columns : tile.rows;
#pragma unroll 1
    for (int done = 0; done < lines; done += threads) {
        const int now = min(lines - done, threads), sharers = gw_small_quotient(threads, now);
        const int start = gw_small_quotient(rank, now), line = (done + rank - start * now) * LANES;
        if (start >= sharers)
            continue;
        const int row = transposed ? line : start, column = transposed ? start : line;
        const int64_t y = tile.corner.y + (tile.fold ? 0 : row);
        const int64_t x = tile.corner.x + (column + row * tile.fold);
        const bool along_x = transposed || tile.fold;
        use(gw_walk{tile.corner.layer + colour, tile.corner.z, along_x ? y : x, along_x ? x : y,
                    along_x ? GW_X : GW_Y, sharers * max(tile.fold, 1),
                    gw_small_quotient(length - start + sharers - 1, sharers)},
            tile.cells + colour * tile.plane + row * tile.pitch + column,
            transposed ? sharers : sharers * tile.pitch);
    }
}

/* Whether the stack holds all of a tile's rows from `at` on, each with `columns` cells. */
template <typename Real>
GW_DEVICE bool gw_tile_is_inside(const gw_stack &stack, const gw_tile<Real> &tile,
                                 const gw_corner &at, int columns) {
    return gw_stack_covers(stack, at, tile.fold ? 1 : tile.rows,
                           columns + (tile.rows - 1) * tile.fold);
}

/* The cells are there after gw_async_wait_all() and a barrier. */
template <typename Real>
GW_DEVICE void gw_tile_load(const gw_stack &stack, const gw_padding &padding, gw_layout layout,
                            const gw_tile<Real> &tile) {
    constexpr int LANES = GW_LANES<Real>;
    gw_tile<Real> inner = tile;
    inner.corner = gw_padded_corner(padding, tile.corner);
    const bool inside =
        gw_tile_is_inside(stack, tile, inner.corner, (tile.columns + LANES - 1) & -LANES);
    if (inside && layout.aligned && inner.corner.x % LANES == 0)
        gw_tile_walks<LANES>(inner, false, [&](const gw_walk &walk, Real *to, int step) {
            gw_run_load<LANES>(stack, gw_walk_start(stack, walk), gw_walk_stride(stack, walk),
                               walk.count, to, step);
        });
    else if (inside && GW_HAS_ASYNC_COPY && gw_is_native<Real>(stack))
        gw_tile_walks(inner, layout.transposed, [&](const gw_walk &walk, Real *to, int step) {
            gw_run_copy(gw_walk_start(stack, walk), gw_walk_stride(stack, walk), walk.count, to,
                        step);
        });
    else
        gw_tile_walks(tile, layout.transposed, [&](const gw_walk &walk, Real *to, int step) {
            gw_walk_load(stack, padding, walk, to, step);
        });
}

/* The hook for work that is fused with a load: hook(walk, cells, step) may change each walk's cells
 * once they have arrived. The barrier is still to come. */
template <typename Real, typename Hook>
GW_DEVICE void gw_tile_revise(const gw_tile<Real> &tile, Hook hook) {
    gw_async_wait_all();
    __syncthreads();
    gw_tile_walks(tile, false, hook);
}

/* Stores the cells that lie in the stack, after a barrier. hook(walk, cells, step) sees each walk
 * first. It may change the cells, and returns whether they are still to be stored. */
template <typename Real, typename Hook>
GW_DEVICE void gw_tile_store(const gw_stack &stack, gw_layout layout, const gw_tile<Real> &tile,
                             Hook hook) {
    gw_tile_walks(tile, layout.transposed, [&](const gw_walk &walk, Real *from, int step) {
        if (hook(walk, from, step))
            gw_walk_store(stack, walk, from, step);
    });
}

#endif
