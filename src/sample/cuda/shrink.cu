/* Resizing with widened filters, in one pass and without workspace.
 *
 * A block makes a stretch of one output row. Its threads first lie along the input's x and sum the
 * rows (and planes) under the filter into shared memory; then each takes one output cell and sums
 * along x. Neighbouring output rows read the same input, which the L2 cache serves and bounds. */
#include "sample/cuda/cells.cuh"

enum {
    THREADS = 128,
    COLUMNS_PER_THREAD = 4, /* loads in flight */
    STRETCH = THREADS * COLUMNS_PER_THREAD
};

/* Sums `count` columns from `x` on over the windows of output row (z, y). */
template <typename Cell, typename Real>
GW_DEVICE void sum_rows(const gw_resizing &work, widening by, const char *layer, int64_t z,
                        int64_t y, int64_t x, int count, Real *sums) {
    const gw_windows &deep = work.axis[GW_Z], &down = work.axis[GW_Y];
    const gw_window planes = deep.window[z], rows = down.window[y];
    int64_t offsets[COLUMNS_PER_THREAD];
    Real own[COLUMNS_PER_THREAD] = {};
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; i++)
        offsets[i] = (x + min((int)threadIdx.x + i * THREADS, count - 1)) * work.input.stride[GW_X];
    for (int64_t k = 0; k < planes.count; k++) {
        const Real plane_weight = (Real)deep.weights[z * deep.pitch + k];
        const char *row = layer + gw_stack_offset(&work.input, planes.first + k, rows.first, 0);
#pragma unroll 4
        for (int64_t j = 0; j < rows.count; j++, row += work.input.stride[GW_Y]) {
            const Real weight = plane_weight * (Real)down.weights[y * down.pitch + j];
#pragma unroll
            for (int i = 0; i < COLUMNS_PER_THREAD; i++) {
                const Real value = load_cell<Cell, Real>(work.input, row + offsets[i], by);
                own[i] = weight != 0 ? fma(weight, value, own[i]) : own[i];
            }
        }
    }
#pragma unroll
    for (int i = 0; i < COLUMNS_PER_THREAD; i++)
        sums[threadIdx.x + i * THREADS] = own[i];
}

/* A block makes `width` cells, at most one a thread. */
template <typename Cell, typename Real>
static __global__ void __launch_bounds__(THREADS)
    shrink_kernel(GW_PARAMETER gw_resizing work, widening by, int width, first_block first) {
    __shared__ Real sums[STRETCH];
    const gw_windows &across = work.axis[GW_X];
    const int64_t slice = first.z + blockIdx.z, y = first.y + blockIdx.y;
    const int64_t layer = slice / work.output.size[GW_Z],
                  z = slice - layer * work.output.size[GW_Z];
    const int64_t left = (int64_t)blockIdx.x * width;
    const int64_t right = gw_min(left + width, work.output.size[GW_X]) - 1;
    const int64_t x = left + threadIdx.x,
                  end = across.window[right].first + across.window[right].count;
    const gw_window own = x <= right ? across.window[x] : gw_window{0, 0};
    const char *from = gw_stack_layer(&work.input, layer);
    Real value[1] = {0};
    for (int64_t start = across.window[left].first; start < end; start += STRETCH) {
        const int count = (int)gw_min(end - start, STRETCH);
        sum_rows<Cell>(work, by, from, z, y, start, count, sums);
        __syncthreads();
        const int low = (int)gw_clamp(own.first - start, 0, count);
        const int high = (int)gw_clamp(own.first + own.count - start, 0, count);
        const double *weights = across.weights + x * across.pitch + (start - own.first);
        for (int i = low; i < high; i++) {
            const Real weight = (Real)weights[i];
            value[0] = weight != 0 ? fma(weight, sums[i], value[0]) : value[0];
        }
        __syncthreads();
    }
    store_values(work.output,
                 gw_stack_layer(&work.output, layer) + gw_stack_offset(&work.output, z, y, x), 0,
                 x <= right, value);
}

gw_status gw_sample_resize(gw_job *job, const gw_resizing *work) {
    const int64_t *to = work->output.size;
    const int width = gw_stretch_cells(work, STRETCH, THREADS);
    const int bytes = quick_cell_bytes(&work->input, work->real);
    const bool doubles = work->input.dtype == GW_FLOAT64 && !work->input.swapped;
    const auto kernel = bytes == 1   ? shrink_kernel<uint8_t, float>
                        : bytes == 2 ? shrink_kernel<uint16_t, float>
                        : bytes == 4 ? shrink_kernel<float, float>
                        : doubles    ? shrink_kernel<double, double>
                                     : shrink_kernel<any_cell, double>;
    return launch_in_parts(gw_divide_up(to[GW_X], width), to[GW_Y], work->output.layers * to[GW_Z],
                           [&](dim3 grid, first_block first) {
                               return gw_launch(job, "resize", kernel, grid, THREADS, 0, *work,
                                                widening_for(work->input.dtype), width, first);
                           });
}
