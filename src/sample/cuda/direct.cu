/* Any sampling, with taps read straight from memory through the cache; and the mask.
 *
 * A thread keeps the address and fractions of a few points in registers, and runs through a group
 * of layers that share them. The cache lines that a warp's taps touch bound the speed, and for a
 * coordinate map, memory. */
#include "sample/cuda/points.cuh"

enum {
    WARP_COLUMNS = 16, /* 16 x 2 cells touch the fewest lines under a rotation */
    GROUP_LAYERS = 8   /* enough to outweigh reading a map, few enough to stay in the cache */
};

static constexpr __host__ __device__ int points_per_thread(int dims, int taps) {
    return taps < 4 ? 4 : dims == 2 ? 2 : 1;
}

/* Filters along axis A and those after it, from the first tap on. */
template <typename Cell, int TAPS, int A, int DIMS, typename Real>
GW_DEVICE Real blend(const gw_sampling &work, const point_grid &grid, const Real (&fractions)[DIMS],
                     const char *at) {
    if constexpr (A == DIMS) {
        return load_cell<Cell, Real>(work.input, at, grid.widen);
    } else {
        Real taps[TAPS];
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            taps[i] = blend<Cell, TAPS, A + 1>(work, grid, fractions,
                                               at + i * work.input.stride[3 - DIMS + A]);
        return filter<TAPS, Real>(fractions[A])(taps);
    }
}

template <typename Cell, typename Real>
struct memory_reader {
    const gw_sampling &work;
    widening widen;

    __device__ __forceinline__ Real operator()(int64_t layer, int64_t z, int64_t y,
                                               int64_t x) const {
        return load_cell<Cell, Real>(
            work.input, gw_stack_layer(&work.input, layer) + gw_stack_offset(&work.input, z, y, x),
            widen);
    }
};

template <typename Cell, typename Real, int DIMS, int TAPS>
static __global__ void GW_BOUNDS(POINT_THREADS, sizeof(Real) == 4 ? 4 : 2)
    direct_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid, first_block first) {
    constexpr int POINTS = points_per_thread(DIMS, TAPS);
    const point_thread thread = find_thread<POINTS>(work, grid, first);
    if (thread.count <= 0)
        return;
    const located<DIMS, POINTS, Real> points =
        locate_points<DIMS, POINTS, Real>(work, grid, thread, TAPS);
    const char *from = gw_stack_layer(&work.input, thread.group.first), *corners[POINTS];
    unsigned inner = points.inner, stray = points.stray;
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        corners[i] = from;
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            corners[i] += (int64_t)(points.cell[i][a] - gw_taps_before(TAPS)) *
                          (int)work.input.stride[3 - DIMS + a];
        if (DIMS == 2 && work.map.picks.data && inner >> i & 1) {
            const int64_t layer = pick_layer(work, thread, i);
            corners[i] += layer * gw_stack_layer_step(&work.input);
            inner ^= (layer == GW_OUTSIDE) << i;
        }
        corners[i] =
            inner >> i & 1 ? corners[i] : from; /* loading anyway keeps the loads together */
    }
    char *to = output_cell(work, thread);
#pragma unroll 1
    for (int l = 0; l < thread.group.layers; l++, to += gw_stack_layer_step(&work.output)) {
        Real values[POINTS];
        if (inner) {
#pragma unroll
            for (int i = 0; i < POINTS; i++)
                values[i] = blend<Cell, TAPS, 0>(work, grid, points.fraction[i], corners[i]);
        }
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            values[i] = inner >> i & 1 ? values[i] : (Real)work.border.fill;
            corners[i] += gw_stack_layer_step(&work.input);
        }
        store_points<DIMS>(work, thread, thread.group.first + l, to, values);
    }
    if (stray)
        mend_strays<DIMS, TAPS, Real>(work, thread, stray,
                                      memory_reader<Cell, Real>{work, grid.widen});
}

template <typename Cell, typename Real, int DIMS>
static auto kernel_for_filter(int taps) {
    return taps == 1   ? direct_kernel<Cell, Real, DIMS, 1>
           : taps == 2 ? direct_kernel<Cell, Real, DIMS, 2>
                       : direct_kernel<Cell, Real, DIMS, 4>;
}

template <typename Cell, typename Real>
static auto kernel_for(const gw_sampling *work) {
    return work->dims == 2 ? kernel_for_filter<Cell, Real, 2>(work->taps)
                           : kernel_for_filter<Cell, Real, 3>(work->taps);
}

gw_status gw_sample_direct(const gw_job *job, const gw_sampling *work) {
    const int bytes = quick_cell_bytes(&work->input, work->real);
    const bool doubles = work->input.dtype == GW_FLOAT64 && !work->input.swapped;
    const auto kernel = bytes == 1   ? kernel_for<uint8_t, float>(work)
                        : bytes == 2 ? kernel_for<uint16_t, float>(work)
                        : bytes == 4 ? kernel_for<float, float>(work)
                        : doubles    ? kernel_for<double, double>(work)
                                     : kernel_for<any_cell, double>(work);
    point_grid grid = plan_points(work);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        if (llabs(work->input.stride[axis]) > INT32_MAX || (work->coarse && work->taps > 1))
            grid.inner[axis].count = 0;
    return launch_points(job, "direct sampling", kernel, work, grid,
                         points_per_thread(work->dims, work->taps), WARP_COLUMNS, GROUP_LAYERS);
}

enum {
    MASK_POINTS = 4
};

static __global__ void __launch_bounds__(POINT_THREADS)
    mask_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid, first_block first) {
    const point_thread thread = find_thread<MASK_POINTS>(work, grid, first);
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, thread.group.first);
    char *to = gw_stack_layer(&work.output, thread.group.first);
    for (int i = 0; i < thread.count; i++) {
        const int64_t x = thread.x + i * blockDim.x;
        bool inside = true;
        for (int axis = 3 - work.dims; axis <= GW_X; axis++)
            inside &= gw_position_is_inside(gw_position(&work, matrix, axis, thread.z, thread.y, x),
                                            (double)work.input.size[axis], work.slack);
        const gw_element element = gw_element_from_float(inside, work.output.dtype);
        char *at = to + gw_stack_offset(&work.output, thread.z, thread.y, x);
        for (int l = 0; l < thread.group.layers; l++, at += gw_stack_layer_step(&work.output))
            gw_element_write(at, work.output.dtype, work.output.swapped, element);
    }
}

gw_status gw_sample_mask(gw_job *job, const gw_sampling *work) {
    return launch_points(job, "mask", mask_kernel, work, plan_points(work), MASK_POINTS, GW_WARP,
                         GROUP_LAYERS);
}
