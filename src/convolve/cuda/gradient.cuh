/* What the kernels of the gradient in the taps share. Each leaves `chunks` float64 partial sums of
 * every tap in what->sums, one chunk after another. */
#ifndef GW_CONVOLVE_CUDA_GRADIENT_CUH
#define GW_CONVOLVE_CUDA_GRADIENT_CUH

#include "convolve/cuda/sheet.cuh"
#include "convolve/cuda/steps.h"

#define GW_DEPTHWISE_GRADIENT_KERNEL "gradient in the taps, in strips"
#define GW_TENSOR_GRADIENT_KERNEL "gradient in the taps, on tensor cores"

bool gw_depthwise_gradient_suits(const gw_job *job, const gw_correlation *problem,
                                 const gw_gradient *what);
gw_status gw_depthwise_gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what,
                                int *chunks);

/* ---- Through tiles in shared memory ---- */

struct gradient_order {
    gw_stack input, cotangent;
    gw_padding padding, zeros; /* of each of those */
    gw_layout input_layout, cotangent_layout;
    bool sheets; /* the input's layers are small, and load as sheet.cuh has it */
    bool skips;  /* rows that hold only a fill of 0 */
    int64_t kernel_size[3], taps;
    gw_tiling slices; /* a kernel stands for a layer */
    int quads_across, quads;
    gw_tiling tiling;
    int pitch, cotangent_pitch; /* in shared memory */
    int strips, bands, band_height;
    int64_t layers, tiles; /* of one kernel */
    int64_t chunk;         /* the tiles of one block */
    double *partials;      /* for each chunk, every kernel's taps */
    int64_t all_taps;
};

template <typename Real>
GW_DEVICE gw_tile<Real> cotangent_tile(const gradient_order &order, const gw_corner &at) {
    return {gw_shared<Real>(),
            at,
            (int)order.tiling.step[GW_Y],
            (int)order.tiling.step[GW_X],
            order.cotangent_pitch,
            0,
            0};
}

template <typename Real>
GW_DEVICE Real *input_cells(const gradient_order &order) {
    return gw_shared<Real>() + order.tiling.step[GW_Y] * order.cotangent_pitch;
}

/* Holds a barrier. */
template <typename Real>
GW_DEVICE void load_tiles(const gradient_order &order, const gw_corner &slice, int64_t index,
                          bool first) {
    gw_corner at = gw_tiling_corner(order.tiling, index);
    at.layer += slice.layer * order.layers;
    const gw_tile<Real> own = cotangent_tile<Real>(order, at);
    const gw_tile<Real> inputs = {input_cells<Real>(order),
                                  {at.layer, at.z + slice.z, at.y + slice.y, at.x + slice.x},
                                  own.rows + (int)order.slices.step[GW_Y] - 1,
                                  own.columns + (int)order.slices.step[GW_X] - 1,
                                  order.pitch,
                                  0,
                                  0};
    /* Whole layers all have their halo in the same place. */
    if (order.sheets && (first || gw_tiling_count(&order.tiling) > 1)) {
        gw_sheet_fill(order.padding, inputs);
        __syncthreads();
    }
    gw_tile_load(order.cotangent, order.zeros, order.cotangent_layout, own);
    if (order.sheets)
        gw_sheet_copy(order.input, order.padding, inputs);
    else
        gw_tile_load(order.input, order.padding, order.input_layout, inputs);
    gw_async_wait_all();
    __syncthreads();
}

/* The block's sum for the tap at (y, x) in the slice; NULL if the kernel has none there. */
GW_DEVICE double *partial_at(const gradient_order &order, const gw_corner &slice, int y, int x) {
    const int64_t *size = order.kernel_size;
    if (y >= (int)order.slices.step[GW_Y] || slice.y + y >= size[GW_Y] || slice.x + x >= size[GW_X])
        return NULL;
    return order.partials + blockIdx.y * order.all_taps + slice.layer * order.taps +
           (slice.z * size[GW_Y] + slice.y + y) * size[GW_X] + slice.x + x;
}

/* The width of a slice on tensor cores, or 0 if they would be slower than slices of this size. */
int gw_tensor_slice_width(const gw_job *job, const gradient_order &order, int64_t height,
                          int64_t width);
gw_status gw_tensor_gradient(const gw_job *job, const gradient_order &order, dim3 grid,
                             size_t shared_bytes);

#endif
