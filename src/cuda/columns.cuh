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
    /* Set by gw_columns_turn(): the input is transposed, and all but the output is turned round. */
    bool turned = false;
    /* Set by gw_columns_launch() */
    gw_layout reading = {}, writing = {};
    bool stores_directly = false; /* from registers, where that coalesces */
    int lead = 0; /* cells before the halo, which make the tile start at a whole vector */
    gw_tiling tiling = {};
};

template <typename T>
struct gw_column {
    int64_t first_layer;
    typename T::Real *cells; /* under the first tap of the thread's first output */
    int count;               /* of the thread's outputs that lie in the array */
};

/* It is found anew where it is needed, as the sums leave no registers for it. */
GW_DEVICE gw_corner gw_column_corner(const gw_columns &frame, int64_t first_layer) {
    gw_corner corner = gw_corner_of(frame.tiling, gw_fresh(blockIdx.x));
    corner.layer = (corner.layer + first_layer) * blockDim.z;
    return corner;
}

template <typename T>
GW_DEVICE gw_tile<typename T::Real> gw_column_tile(const gw_columns &frame, int64_t first_layer) {
    const int rows = T::ROWS * blockDim.y + frame.height - 1;
    return {gw_shared<typename T::Real>(),
            gw_column_corner(frame, first_layer),
            rows,
            frame.lead + GW_COLUMNS_WIDTH + frame.width - 1,
            T::PITCH,
            gw_colour_plane(rows * T::PITCH),
            0};
}

/* The thread's first output, in the frame's axes. */
template <typename T>
GW_DEVICE gw_corner gw_column_first(const gw_corner &tile) {
    return {tile.layer + threadIdx.z, tile.z, tile.y + T::ROWS * threadIdx.y, tile.x + threadIdx.x};
}

/* Holds a barrier. */
template <typename T>
GW_DEVICE gw_column<T> gw_column_load(const gw_columns &frame, int64_t first_layer) {
    const auto tile = gw_column_tile<T>(frame, first_layer);
    const gw_corner first = gw_column_first<T>(tile.corner);
    const int64_t *size = frame.output.size;
    const int count = first.x < size[frame.turned ? GW_Y : GW_X]
                          ? (int)gw_clamp(size[frame.turned ? GW_X : GW_Y] - first.y, 0, T::ROWS)
                          : 0;
    gw_tile_load(frame.input, frame.padding, frame.reading, tile);
    gw_async_wait_all();
    __syncthreads();
    return {first_layer,
            tile.cells + threadIdx.z * tile.plane + T::ROWS * T::PITCH * threadIdx.y + frame.lead +
                threadIdx.x,
            count};
}

struct gw_as_it_is {
    template <typename Real>
    __device__ __forceinline__ Real operator()(Real cell) const {
        return cell;
    }
};

/* Adds a column of `height` taps, LEAST to MOST, times what `value_of` makes of the cells. The
 * first tap lies over `cells` for sums[0]. */
template <typename T, int MOST = T::SIDE, int LEAST = 1, typename Real, int ROWS, typename Map>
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
        if (y + 1 >= LEAST && y + 1 == height)
            return;
    }
}

/* Puts the block's results in shared memory as the output has its axes. */
template <typename T, typename Real>
GW_DEVICE gw_tile<Real> gw_column_gather(const gw_columns &frame, const gw_tile<Real> &tile,
                                         const Real (&sums)[T::ROWS]) {
    const int rows = T::ROWS * blockDim.y, top = T::ROWS * threadIdx.y;
    const gw_corner &at = tile.corner;
    Real *cells = tile.cells + threadIdx.z * tile.plane;
    if (!frame.turned) {
#pragma unroll
        for (int i = 0; i < T::ROWS; i++)
            cells[(top + i) * T::PITCH + threadIdx.x] = sums[i];
        return {tile.cells, at, rows, GW_COLUMNS_WIDTH, T::PITCH, tile.plane, 0};
    }
    const int pitch = rows + T::LANES;
#pragma unroll
    for (int i = 0; i < T::ROWS; i += T::LANES) {
        gw_vector<Real> values;
        memcpy(&values, &sums[i], sizeof values);
        *(gw_vector<Real> *)(cells + threadIdx.x * pitch + top + i) = values;
    }
    return {tile.cells, {at.layer, at.z, at.x, at.y}, GW_COLUMNS_WIDTH, rows, pitch, tile.plane, 0};
}

/* Every thread of the block calls this. */
template <typename T, typename Real>
GW_DEVICE void gw_column_store(const gw_columns &frame, const gw_column<T> &own,
                               const Real (&sums)[T::ROWS]) {
    const gw_tile<Real> tile = gw_column_tile<T>(frame, own.first_layer);
    if (frame.stores_directly && tile.corner.y + T::ROWS * blockDim.y <= frame.output.size[GW_Y]) {
        if (own.count == 0)
            return;
        char *to = gw_cell_at(frame.output, gw_column_first<T>(tile.corner));
#pragma unroll
        for (int i = 0; i < T::ROWS; i++, to += frame.output.stride[GW_Y])
            __stwb((Real *)to, sums[i]);
        return;
    }
    __syncthreads();
    const gw_tile<Real> results = gw_column_gather<T>(frame, tile, sums);
    __syncthreads();
    gw_tile_store(frame.output, frame.writing, results);
}

/* Lets the tile's rows run along a transposed input's. If it returns true, the caller transposes
 * its taps. */
static inline bool gw_columns_turn(gw_columns *frame) {
    const int height = frame->height;
    frame->turned = gw_stack_fast_axis(&frame->input) == GW_Y;
    if (!frame->turned)
        return false;
    gw_stack_swap_axes(&frame->input, GW_Y, GW_X);
    gw_padding_swap_axes(&frame->padding, GW_Y, GW_X);
    frame->height = frame->width;
    frame->width = height;
    return true;
}

/* Queues kernel(frame, arguments..., first_layer). */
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
    const int64_t size[3] = {output->size[GW_Z], output->size[frame.turned ? GW_X : GW_Y],
                             output->size[frame.turned ? GW_Y : GW_X]};
    const int bands = colours == 1 && size[GW_Y] > T::ROWS ? 2 : 1;
    frame.reading = gw_layout_of(&frame.input, T::LANES);
    frame.writing = gw_layout_of(output, T::LANES);
    frame.stores_directly = gw_is_native<Real>(*output) && !frame.turned &&
                            !frame.writing.transposed && gw_stack_colours(output) == 1;
    frame.lead = gw_padding_align(&frame.padding, T::LANES);
    const int64_t step[3] = {1, T::ROWS * bands, GW_COLUMNS_WIDTH};
    frame.tiling = gw_tiling_make(size, step);
    frame.tiling.z_fastest = gw_stack_fast_axis(&frame.input) == GW_Z;
    return gw_launch_layers(job, name, kernel, frame.tiling, output->layers / colours,
                            dim3(GW_COLUMNS_WIDTH, bands, colours), colours * plane_bytes(bands),
                            frame, arguments...);
}

#endif
