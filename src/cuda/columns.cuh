/* The frame of a 2D kernel with a short reach, whose speed memory should set. A block loads a tile
 * 64 cells wide with its halo, and each thread forms a column of 32 outputs (16 in float64) in
 * registers. A column of h taps then costs 31 + h reads of shared memory for 32 h multiply-adds,
 * and no read needs any alignment. Blocks are small, so that some load while others add. */
#ifndef GW_CUDA_COLUMNS_CUH
#define GW_CUDA_COLUMNS_CUH

#include "cuda/headroom.h"
#include "cuda/tile.cuh"

enum {
    GW_COLUMNS_WIDTH = 64,
    GW_COLUMNS_MOST_THREADS = GW_COLUMNS_WIDTH * GW_MOST_COLOURS
};

/* For kernels of up to SIDE taps a side. */
template <typename Real_, int SIDE_>
struct gw_columns_shape {
    typedef Real_ Real;
    static constexpr int SIDE = SIDE_, LANES = GW_LANES<Real>, ROWS = 128 / sizeof(Real);
    static constexpr int PITCH = ((GW_COLUMNS_WIDTH + SIDE + 2 * LANES - 3) / LANES | 1) * LANES;
};

/* The first parameter of such a kernel. */
struct gw_columns {
    /* The caller's part */
    gw_stack input, output;
    gw_padding padding;
    int height, width; /* of the taps */
    /* Set by gw_columns_launch() */
    gw_layout reading = {}, writing = {};
    bool stores_directly = false; /* from registers, where that coalesces */
    int lead = 0; /* cells before the halo, which make the tile start at a whole vector */
    gw_tiling tiling = {};
};

template <typename T>
struct gw_column {
    gw_tile<typename T::Real> tile;
    typename T::Real *cells; /* under the first tap of the thread's first output */
    gw_corner first;         /* that output */
    int count;               /* of the thread's outputs that lie in the array */
};

/* Holds a barrier. */
template <typename T>
GW_DEVICE gw_column<T> gw_column_load(const gw_columns &frame, int64_t first_tile) {
    gw_corner corner = gw_tiling_corner(frame.tiling, first_tile + blockIdx.x);
    corner.layer *= blockDim.z;
    const int rows = T::ROWS * blockDim.y + frame.height - 1, top = T::ROWS * threadIdx.y;
    gw_column<T> own;
    own.tile = {gw_shared<typename T::Real>(),
                corner,
                rows,
                frame.lead + GW_COLUMNS_WIDTH + frame.width - 1,
                T::PITCH,
                gw_colour_plane(rows * T::PITCH),
                0};
    gw_tile_load(frame.input, frame.padding, frame.reading, own.tile);
    own.cells =
        own.tile.cells + threadIdx.z * own.tile.plane + top * T::PITCH + frame.lead + threadIdx.x;
    own.first = {corner.layer + threadIdx.z, corner.z, corner.y + top, corner.x + threadIdx.x};
    own.count = own.first.x < frame.output.size[GW_X]
                    ? (int)gw_clamp(frame.output.size[GW_Y] - own.first.y, 0, T::ROWS)
                    : 0;
    gw_async_wait_all();
    __syncthreads();
    return own;
}

struct gw_as_it_is {
    template <typename Real>
    __device__ __forceinline__ Real operator()(Real cell) const {
        return cell;
    }
};

/* Adds a column of `height` taps, MOST or fewer, times what `value_of` makes of the cells. The
 * first tap lies over `cells` for sums[0]. */
template <typename T, int MOST = T::SIDE, typename Real, int ROWS, typename Map>
GW_DEVICE void gw_column_add(const Real *cells, const Real *taps, int height, Real (&sums)[ROWS],
                             Map value_of) {
    Real window[ROWS + MOST - 1];
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        window[i] = value_of(cells[i * T::PITCH]);
#pragma unroll
    for (int y = 0; y < MOST; y++) {
        const Real tap = taps[y];
        if (y > 0)
            window[ROWS - 1 + y] = value_of(cells[(ROWS - 1 + y) * T::PITCH]);
#pragma unroll
        for (int i = 0; i < ROWS; i++)
            sums[i] += tap * window[i + y];
        if (y + 1 == height)
            return;
    }
}

/* Every thread of the block calls this. */
template <typename T>
GW_DEVICE void gw_column_store(const gw_columns &frame, const gw_column<T> &own,
                               const typename T::Real (&sums)[T::ROWS]) {
    typedef typename T::Real Real;
    const int rows = T::ROWS * blockDim.y;
    if (frame.stores_directly && own.tile.corner.y + rows <= frame.output.size[GW_Y]) {
        if (own.count == 0)
            return;
        char *to = gw_cell_at(frame.output, own.first);
#pragma unroll
        for (int i = 0; i < T::ROWS; i++, to += frame.output.stride[GW_Y])
            __stwb((Real *)to, sums[i]);
        return;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < T::ROWS; i++)
        own.cells[i * T::PITCH - frame.lead] = sums[i];
    __syncthreads();
    gw_tile<Real> results = own.tile;
    results.rows = rows;
    results.columns = GW_COLUMNS_WIDTH;
    gw_tile_store(frame.output, frame.writing, results,
                  [](const gw_walk &, Real *, int) { return true; });
}

/* Queues kernel(frame, arguments..., first_tile). */
template <typename T, typename... Parameters, typename... Arguments>
static gw_status gw_columns_launch(const gw_job *job, const char *name,
                                   void (*kernel)(gw_columns, Parameters...), gw_columns frame,
                                   const Arguments &...arguments) {
    typedef typename T::Real Real;
    const gw_stack *output = &frame.output;
    const auto plane_bytes = [&](int bands) {
        return gw_colour_plane((T::ROWS * bands + frame.height - 1) * T::PITCH) * sizeof(Real);
    };
    const int colours =
        gw_tile_colours(&frame.input, output, (int)(job->gpu.shared_bytes / plane_bytes(1)));
    const int bands = colours == 1 && output->size[GW_Y] > T::ROWS ? 2 : 1;
    frame.reading = gw_layout_of(&frame.input, T::LANES);
    frame.writing = gw_layout_of(output, T::LANES);
    frame.stores_directly =
        gw_is_native<Real>(*output) && !frame.writing.transposed && gw_stack_colours(output) == 1;
    frame.lead = gw_padding_align(&frame.padding, T::LANES);
    const int64_t step[3] = {1, T::ROWS * bands, GW_COLUMNS_WIDTH};
    frame.tiling = gw_tiling_make(output->size, step);
    frame.tiling.z_fastest = gw_stack_fast_axis(&frame.input) == GW_Z;
    const int64_t tiles = output->layers / colours * gw_tiling_count(&frame.tiling);
    return gw_launch_tiles(job, name, kernel, tiles, dim3(GW_COLUMNS_WIDTH, bands, colours),
                           colours * plane_bytes(bands), frame, arguments...);
}

#endif
