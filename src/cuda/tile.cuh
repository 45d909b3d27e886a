/* Moves a block's tile between an array of any type and layout and shared memory, where it is plain
 * rows of the kernel's own type.
 *
 * Neighbouring threads take lines that are neighbours in memory: columns, or rows for a transposed
 * array, and the colours of a pixel first where those are interleaved. The block's z counts the
 * colours, each of which has its own copy of the tile. Aligned rows move in vectors. A thread forms
 * only 16 or 32 outputs, so this set-up is a large part of its work, and is kept to 32 bits. */
#ifndef GW_CUDA_TILE_CUH
#define GW_CUDA_TILE_CUH

#include "cuda/walk.cuh"

template <typename Real>
struct gw_tile {
    Real *cells;
    gw_corner corner; /* of the first colour */
    int rows, columns;
    int pitch; /* best an odd number of vectors: a column then spreads over the banks */
    int plane; /* cells from one colour to the next */
    int fold;  /* if not 0, the rows are successive parts of one long row, this far apart */
};

/* A thread's place among those of its colour. */
struct gw_rank {
    int colour, number, count;
};

GW_DEVICE gw_rank gw_own_rank() {
    const int count = blockDim.x * blockDim.y;
    /* Working it out anew costs less than the registers that would hold it across a tile. */
    const int thread = gw_fresh(threadIdx.x) + blockDim.x * threadIdx.y + count * threadIdx.z;
    const int number = blockDim.z == 1 ? thread : gw_small_quotient(thread, blockDim.z);
    return {thread - number * (int)blockDim.z, number, count};
}

/* Shares out `lines`. Calls use(line, turn, sharers): the thread takes every so-manyth cell of that
 * line, from cell `turn` on. */
template <typename Use>
GW_DEVICE void gw_share_lines(const gw_rank &rank, int lines, Use use) {
#pragma unroll 1
    for (int done = 0; done < lines; done += rank.count) {
        const int now = min(lines - done, rank.count);
        const int sharers = gw_small_quotient(rank.count, now);
        const int turn = gw_small_quotient(rank.number, now);
        if (turn < sharers)
            use(done + rank.number - turn * now, turn, sharers);
    }
}

GW_DEVICE int gw_turns(int length, int turn, int sharers) {
    return gw_small_quotient(length - turn + sharers - 1, sharers);
}

/* Calls use(walk, its first cell in the tile, step) for each of this thread's walks. */
template <typename Real, typename Use>
GW_DEVICE void gw_tile_walks(const gw_tile<Real> &tile, bool transposed, Use use) {
    const gw_rank rank = gw_own_rank();
    gw_share_lines(
        rank, transposed ? tile.rows : tile.columns, [&](int line, int turn, int sharers) {
            const int row = transposed ? line : turn, column = transposed ? turn : line;
            const int64_t y = tile.corner.y + (tile.fold ? 0 : row);
            const int64_t x = tile.corner.x + (column + row * tile.fold);
            const bool along_x = transposed || tile.fold;
            use(gw_walk{tile.corner.layer + rank.colour, tile.corner.z, along_x ? y : x,
                        along_x ? x : y, along_x ? GW_X : GW_Y, sharers * max(tile.fold, 1),
                        gw_turns(transposed ? tile.columns : tile.rows, turn, sharers)},
                tile.cells + rank.colour * tile.plane + row * tile.pitch + column,
                transposed ? sharers : sharers * tile.pitch);
        });
}

/* Whether the stack holds all of a tile's rows from `at` on, each with `columns` cells. */
template <typename Real>
GW_DEVICE bool gw_tile_is_inside(const gw_stack &stack, const gw_tile<Real> &tile,
                                 const gw_corner &at, int columns) {
    return gw_stack_covers(stack, at, tile.fold ? 1 : tile.rows,
                           columns + (tile.rows - 1) * tile.fold);
}

/* The rows or the columns of a tile that lie inside the array. */
GW_DEVICE gw_interval gw_tile_inside(const gw_stack &stack, int axis, int64_t first, int length) {
    const int low = (int)gw_clamp(-first, 0, length);
    return {low, (int)gw_clamp(stack.size[axis] - first, low, length)};
}

/* The index that stands at a position outside the array; GW_OUTSIDE also if no output needs it. */
GW_DEVICE int64_t gw_tile_image(const gw_stack &stack, const gw_padding &padding, int axis,
                                int64_t position) {
    return position < padding.reach[axis] ? gw_padded_index(stack, padding, axis, position)
                                          : GW_OUTSIDE;
}

/* Loads a thread's turns of one column, in items of LANES cells: first the `inside` rows as one
 * run, then the others singly. `from` is the column's cell in the array's row 0; without it, the
 * fill stands for the column. */
template <int LANES, typename Real>
GW_DEVICE void gw_tile_load_column(const gw_stack &stack, const gw_padding &padding,
                                   const gw_tile<Real> &tile, gw_interval inside, const char *from,
                                   Real *to, int turn, int sharers) {
    const int64_t stride = stack.stride[GW_Y];
    const int held = from ? inside.high - inside.low : 0, first = inside.low + turn;
    gw_run_load<LANES>(stack, from + (tile.corner.y + padding.origin[GW_Y] + first) * stride,
                       sharers * stride, gw_turns(held, turn, sharers), to + first * tile.pitch,
                       sharers * tile.pitch);
#pragma unroll 1
    for (int outside = turn; outside < tile.rows - held; outside += sharers) {
        const int row = outside < inside.low ? outside : outside + held;
        const int64_t y =
            from ? gw_tile_image(stack, padding, GW_Y, tile.corner.y + row) : GW_OUTSIDE;
        if (y != GW_OUTSIDE)
            gw_item_load<LANES>(stack, from + y * stride, to + row * tile.pitch);
        else
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                to[row * tile.pitch + lane] = (Real)padding.border.fill;
    }
}

/* An unfolded tile anywhere: the columns inside the array in vectors if they allow, and the others
 * singly. */
template <typename Real>
GW_DEVICE void gw_tile_load_columns(const gw_stack &stack, const gw_padding &padding, bool vectors,
                                    const gw_tile<Real> &tile) {
    constexpr int LANES = GW_LANES<Real>;
    const gw_rank rank = gw_own_rank();
    const int64_t z = gw_padded_index(stack, padding, GW_Z, tile.corner.z);
    const int64_t left = tile.corner.x + padding.origin[GW_X];
    const char *plane =
        z == GW_OUTSIDE ? NULL : gw_cell_at(stack, {tile.corner.layer + rank.colour, z, 0, 0});
    Real *to = tile.cells + rank.colour * tile.plane;
    const gw_interval rows =
        gw_tile_inside(stack, GW_Y, tile.corner.y + padding.origin[GW_Y], tile.rows);
    const gw_interval columns =
        gw_tile_inside(stack, GW_X, left, (tile.columns + LANES - 1) & -LANES);
    const int low = columns.low, whole = vectors && plane ? (columns.high - low) / LANES : 0;
    gw_share_lines(rank, whole, [&](int line, int turn, int sharers) {
        const int column = low + line * LANES;
        gw_tile_load_column<LANES>(stack, padding, tile, rows,
                                   plane + (left + column) * stack.stride[GW_X], to + column, turn,
                                   sharers);
    });
    gw_share_lines(
        rank, max(tile.columns - whole * LANES, whole ? low : 0),
        [&](int line, int turn, int sharers) {
            const int column = line < low ? line : line + whole * LANES;
            const int64_t x = gw_tile_image(stack, padding, GW_X, tile.corner.x + column);
            gw_tile_load_column<1>(stack, padding, tile, rows,
                                   plane && x != GW_OUTSIDE ? plane + x * stack.stride[GW_X] : NULL,
                                   to + column, turn, sharers);
        });
}

/* The cells are there after gw_async_wait_all() and a barrier. Those that no output needs hold the
 * array's own or the fill. Without WALKS, which takes registers, the tile is never folded, and a
 * transposed array loads slowly: the caller turns the tile instead. */
template <bool WALKS = false, typename Real>
GW_DEVICE void gw_tile_load(const gw_stack &stack, const gw_padding &padding, gw_layout layout,
                            const gw_tile<Real> &tile) {
    constexpr int LANES = GW_LANES<Real>;
    const gw_corner at = gw_padded_corner(padding, tile.corner);
    const int whole = (tile.columns + LANES - 1) / LANES;
    const bool vectors = layout.aligned && at.x % LANES == 0 && gw_has_vectors<Real>(stack);
    if ((vectors || (GW_HAS_ASYNC_COPY && gw_is_native<Real>(stack) && !layout.transposed)) &&
        gw_tile_is_inside(stack, tile, at, whole * LANES)) {
        const gw_rank rank = gw_own_rank();
        const int64_t stride = tile.fold ? tile.fold * stack.stride[GW_X] : stack.stride[GW_Y];
        gw_share_lines(rank, vectors ? whole : tile.columns, [&](int line, int turn, int sharers) {
            const int column = vectors ? line * LANES : line,
                      count = gw_turns(tile.rows, turn, sharers);
            const char *from =
                gw_cell_at(stack, {at.layer + rank.colour, at.z, at.y, at.x + column}) +
                turn * stride;
            Real *to = tile.cells + rank.colour * tile.plane + turn * tile.pitch + column;
            if (vectors)
                gw_run_load<LANES>(stack, from, sharers * stride, count, to, sharers * tile.pitch);
            else
                gw_run_copy<Real>(from, sharers * stride, count, to, sharers * tile.pitch);
        });
    } else if (WALKS && (tile.fold || layout.transposed)) {
        gw_tile_walks(tile, layout.transposed, [&](const gw_walk &walk, Real *to, int step) {
            gw_walk_load(stack, padding, walk, to, step);
        });
    } else {
        gw_tile_load_columns(stack, padding, vectors, tile);
    }
}

/* The hook for work that is fused with a load: hook(walk, cells, step) may change each walk's cells
 * once they have arrived. The barrier is still to come. */
template <typename Real, typename Hook>
GW_DEVICE void gw_tile_revise(const gw_tile<Real> &tile, Hook hook) {
    gw_async_wait_all();
    __syncthreads();
    gw_tile_walks(tile, false, hook);
}

/* Stores the cells of an unfolded tile that lie in the stack, after a barrier. */
template <typename Real>
GW_DEVICE void gw_tile_store(const gw_stack &stack, gw_layout layout, const gw_tile<Real> &tile) {
    constexpr int LANES = GW_LANES<Real>;
    const gw_rank rank = gw_own_rank();
    const gw_corner &at = tile.corner;
    const int rows = (int)gw_min(stack.size[GW_Y] - at.y, tile.rows);
    const int columns = (int)gw_min(stack.size[GW_X] - at.x, tile.columns);
    char *to = gw_cell_at(stack, {at.layer + rank.colour, at.z, at.y, at.x});
    const Real *from = tile.cells + rank.colour * tile.plane;
    const bool turned = layout.transposed;
    const bool vectors =
        layout.aligned && gw_is_native<Real>(stack) && (tile.pitch | columns) % LANES == 0;
    gw_share_lines(rank,
                   turned    ? rows
                   : vectors ? columns / LANES
                             : columns,
                   [&](int line, int turn, int sharers) {
                       const int row = turned ? line : turn, column = turned    ? turn
                                                                      : vectors ? line * LANES
                                                                                : line;
                       const int count = gw_turns(turned ? columns : rows, turn, sharers);
                       const int step = turned ? sharers : sharers * tile.pitch;
                       const int64_t stride = sharers * stack.stride[turned ? GW_X : GW_Y];
                       const Real *cell = from + row * tile.pitch + column;
                       char *start = to + gw_stack_offset(&stack, 0, row, column);
                       if (!vectors)
                           return gw_run_store(stack, start, stride, count, cell, step);
#pragma unroll 4
                       for (int i = 0; i < count; i++, start += stride, cell += step)
                           __stwb((uint4 *)start, *(const uint4 *)cell);
                   });
}

/* The hook for work that is fused with a store: hook(walk, cells, step) sees each walk first. It
 * may change the cells, and returns whether they are still to be stored. */
template <typename Real, typename Hook>
GW_DEVICE void gw_tile_store(const gw_stack &stack, gw_layout layout, const gw_tile<Real> &tile,
                             Hook hook) {
    gw_tile_walks(tile, layout.transposed, [&](const gw_walk &walk, Real *from, int step) {
        if (hook(walk, from, step))
            gw_walk_store(stack, walk, from, step);
    });
}

#endif
