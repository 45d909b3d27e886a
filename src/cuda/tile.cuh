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

/* One axis of a tile, as it lies in an array. */
struct gw_tile_axis {
    int axis;
    int64_t corner, stride; /* in the array; the position is an output's */
    int length, step;       /* in the tile */
    int low, high;          /* the cells that lie inside the array */
};

/* `first` is the array's index under the tile's first cell. */
template <typename Real>
GW_DEVICE gw_tile_axis gw_tile_axis_of(const gw_stack &stack, const gw_tile<Real> &tile, int axis,
                                       int64_t first, bool inside) {
    const bool down = axis == GW_Y;
    gw_tile_axis along = {axis,
                          down ? tile.corner.y : tile.corner.x,
                          down && tile.fold ? tile.fold * stack.stride[GW_X] : stack.stride[axis],
                          down ? tile.rows : tile.columns,
                          down ? tile.pitch : 1,
                          0,
                          down ? tile.rows : tile.columns};
    if (!inside) {
        along.low = (int)gw_clamp(-first, 0, along.length);
        along.high = (int)gw_clamp(stack.size[axis] - first, along.low, along.length);
    }
    return along;
}

/* The bytes from the tile's first cell to what stands at cell i outside the array. False if the
 * fill stands there, or if no output needs it. */
GW_DEVICE bool gw_tile_image(const gw_stack &stack, const gw_padding &padding,
                             const gw_tile_axis &along, int i, int64_t &offset) {
    const int64_t position = along.corner + i;
    const int64_t index = position < padding.reach[along.axis]
                              ? gw_padded_index(stack, padding, along.axis, position)
                              : GW_OUTSIDE;
    offset = (index - along.corner - padding.origin[along.axis]) * along.stride;
    return index != GW_OUTSIDE;
}

/* Loads a thread's turns of one line, in items of LANES cells: first those inside the array as one
 * run, then the others singly. Without `from`, the fill stands for the line. */
template <int LANES, typename Real>
GW_DEVICE void gw_tile_load_line(const gw_stack &stack, const gw_padding &padding,
                                 const gw_tile_axis &along, const char *from, Real *to, int turn,
                                 int sharers) {
    const int inside = from ? along.high - along.low : 0;
    int i = along.low + turn, count = gw_turns(inside, turn, sharers);
    int64_t offset = i * along.stride;
#pragma unroll 1
    for (int outside = turn;; outside += sharers) {
        gw_run_load<LANES>(stack, from + offset, sharers * along.stride, count, to + i * along.step,
                           sharers * along.step);
        if (outside >= along.length - inside)
            return;
        i = outside < along.low ? outside : outside + inside;
        count = from && gw_tile_image(stack, padding, along, i, offset);
#pragma unroll
        for (int lane = 0; lane < LANES && !count; lane++)
            to[i * along.step + lane] = (Real)padding.border.fill;
    }
}

/* The cells are there after gw_async_wait_all() and a barrier. Those that no output needs hold the
 * array's own or the fill. */
template <typename Real>
GW_DEVICE void gw_tile_load(const gw_stack &stack, const gw_padding &padding, gw_layout layout,
                            const gw_tile<Real> &tile) {
    constexpr int LANES = GW_LANES<Real>;
    const gw_rank rank = gw_own_rank();
    gw_corner at = gw_padded_corner(padding, tile.corner);
    const int whole = (tile.columns + LANES - 1) & -LANES;
    const bool inside = gw_tile_is_inside(stack, tile, at, whole);
    if (tile.fold && !inside)
        return gw_tile_walks(tile, false, [&](const gw_walk &walk, Real *to, int step) {
            gw_walk_load(stack, padding, walk, to, step);
        });
    at.layer += rank.colour;
    at.z = inside ? at.z : gw_padded_index(stack, padding, GW_Z, tile.corner.z);
    const char *from = gw_cell_at(stack, at);
    Real *to = tile.cells + rank.colour * tile.plane;
    const gw_tile_axis rows = gw_tile_axis_of(stack, tile, GW_Y, at.y, inside);
    const gw_tile_axis columns = gw_tile_axis_of(stack, tile, GW_X, at.x, inside);
    int low = 0, high = 0; /* the columns that go in vectors */
    if (layout.aligned && at.x % LANES == 0 && at.z != GW_OUTSIDE &&
        gw_is_decodable<Real>(stack.dtype)) {
        low = (columns.low + LANES - 1) & -LANES;
        high = inside ? whole : max(columns.high & -LANES, low);
        gw_share_lines(rank, (high - low) / LANES, [&](int line, int turn, int sharers) {
            const int column = low + line * LANES;
            gw_tile_load_line<LANES>(stack, padding, rows, from + column * columns.stride,
                                     to + column, turn, sharers);
        });
        if (inside)
            return;
    }
    const gw_tile_axis along = layout.transposed ? columns : rows;
    const gw_tile_axis cross = layout.transposed ? rows : columns;
    gw_share_lines(rank, cross.length - (high - low), [&](int line, int turn, int sharers) {
        line += line < low ? 0 : high - low;
        int64_t offset = line * cross.stride;
        const bool held = (line >= cross.low && line < cross.high) ||
                          gw_tile_image(stack, padding, cross, line, offset);
        gw_tile_load_line<1>(stack, padding, along,
                             held && at.z != GW_OUTSIDE ? from + offset : NULL,
                             to + line * cross.step, turn, sharers);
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
