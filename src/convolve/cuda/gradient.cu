/* The gradient in the taps: a direct correlation in which the cotangent plays the kernel. A block
 * takes a slice of one kernel through a share of that kernel's tiles. Each thread holds the sums of
 * 4x4 taps, and the threads that hold the same ones divide each tile into strips and bands. Blocks
 * leave partial sums, which a second launch adds in a fixed order. Memory bounds it up to 7x7, and
 * arithmetic beyond. */
#include "convolve/cells.h"
#include "convolve/cuda/gradient.cuh"
#include "convolve/cuda/quads.cuh"
#include "cuda/block_sum.cuh"

enum {
    THREADS = 256,
    SUMS = GW_QUAD * GW_QUAD, /* of a thread */
    SLICE_QUADS = 64,
    TILE_CELLS = 64 * 64,
    BLOCKS_PER_PROCESSOR = 16 /* enough that the last few leave little idle */
};

template <typename Real>
GW_DEVICE void add_tile(const gradient_order &order, gw_quad<Real> (&sums)[GW_QUAD]) {
    const int part = gw_small_quotient(threadIdx.x, order.quads);
    const int quad = threadIdx.x - part * order.quads,
              parts = gw_small_quotient(THREADS, order.quads);
    const int down = gw_small_quotient(quad, order.quads_across);
    const Real *inputs = input_cells<Real>(order) +
                         GW_QUAD * (down * order.pitch + quad - down * order.quads_across);
#pragma unroll 1
    for (int unit = part; unit < order.strips * order.bands && part < parts; unit += parts) {
        const int band = gw_small_quotient(unit, order.strips), y = band * order.band_height;
        const int x = (unit - band * order.strips) * GW_WIDEST<Real>;
        gw_add_columns<GW_WIDEST<Real>>(
            inputs + y * order.pitch + x, order.pitch,
            gw_shared<Real>() + y * order.cotangent_pitch + x, order.cotangent_pitch,
            min(order.band_height, (int)order.tiling.step[GW_Y] - y), sums);
    }
}

/* Adds up the threads' totals, which lie in shared memory in a padded row for each of the SUMS. */
template <typename Real>
GW_DEVICE void store_partials(const gradient_order &order, const gw_corner &slice) {
    const int end = gw_small_quotient(THREADS, order.quads) * order.quads;
#pragma unroll 1
    for (int i = threadIdx.x; i < order.quads * SUMS; i += THREADS) {
        const int cell = gw_small_quotient(i, order.quads), quad = i - cell * order.quads;
        const int down = gw_small_quotient(quad, order.quads_across);
        Real sum = 0;
        for (int thread = quad; thread < end; thread += order.quads)
            sum += gw_shared<Real>()[cell * (THREADS + 1) + thread];
        if (double *to = partial_at(order, slice, down * GW_QUAD + cell / GW_QUAD,
                                    (quad - down * order.quads_across) * GW_QUAD + cell % GW_QUAD))
            *to = sum;
    }
}

/* Holds a barrier. */
GW_DEVICE bool partials_are_finite(const gradient_order &order, const gw_corner &slice) {
    const int width = order.slices.step[GW_X];
    bool finite = true;
    for (int i = threadIdx.x; i < order.quads * SUMS; i += THREADS) {
        const int y = gw_small_quotient(i, width);
        if (const double *sum = partial_at(order, slice, y, i - y * width))
            finite &= isfinite(*sum);
    }
    return __syncthreads_and(finite);
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 3 : 1)
    gradient_kernel(GW_PARAMETER gradient_order order, bool mends) {
    const auto slice = [&] { return gw_corner_of(order.slices, gw_fresh(blockIdx.x)); };
    if (mends && partials_are_finite(order, slice()))
        return;
    const int64_t first = blockIdx.y * order.chunk;
    /* Each tile's sums start afresh, which bounds their rounding error. Volatile keeps the totals
     * out of registers. */
    volatile Real totals[SUMS] = {};
#pragma unroll 1
    for (int64_t index = first; index < gw_min(first + order.chunk, order.tiles); index++) {
        load_tiles<Real>(order, slice(), index, index == first);
        gw_quad<Real> sums[GW_QUAD] = {};
        add_tile(order, sums);
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            totals[i] = totals[i] + sums[i / GW_QUAD].at[i % GW_QUAD];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < SUMS; i++)
        gw_shared<Real>()[i * (THREADS + 1) + threadIdx.x] = totals[i];
    __syncthreads();
    store_partials<Real>(order, slice());
}

/* Adds the chunks into the first. blockDim.y threads share a tap. */
static __global__ void total_kernel(double *partials, int64_t taps, int chunks) {
    const int64_t tap = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0, *shares = gw_shared<double>() + threadIdx.x;
#pragma unroll 4
    for (int chunk = threadIdx.y; chunk < chunks && tap < taps; chunk += blockDim.y)
        sum += partials[chunk * taps + tap];
    shares[threadIdx.y * blockDim.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || tap >= taps)
        return;
    for (unsigned i = 1; i < blockDim.y; i++)
        sum += shares[i * blockDim.x];
    partials[tap] = sum;
}

static __global__ void unnormalize_kernel(double *gradient, const double *kernels, int64_t taps) {
    gradient += blockIdx.x * taps;
    kernels += blockIdx.x * taps;
    const double sum = gw_block_sum(taps, [&](int64_t i) { return kernels[i]; });
    const double dot = gw_block_sum(taps, [&](int64_t i) { return kernels[i] * gradient[i]; });
    for (int64_t i = threadIdx.x; i < taps; i += blockDim.x)
        gradient[i] = gw_gradient_unnormalized(gradient[i], dot, sum);
}

/* Returns whether they go to the tensor cores. */
static bool cut_slices(const gw_job *job, gw_dtype real, gradient_order *order) {
    const int64_t *size = order->kernel_size, side = 8 * GW_QUAD;
    const int64_t height = gw_even_step(size[GW_Y], side, GW_QUAD);
    const int64_t plain =
        gw_even_step(size[GW_X], SLICE_QUADS / (height / GW_QUAD) * GW_QUAD, GW_QUAD);
    const int tensor = real == GW_FLOAT32 ? gw_tensor_slice_width(job, *order, height, plain) : 0;
    const int64_t width = tensor ? tensor : plain;
    const int64_t step[3] = {1, height, width};
    order->slices = gw_tiling_make(size, step);
    order->quads_across = (int)(width / GW_QUAD);
    order->quads = (int)(height * width / SUMS);
    return tensor > 0;
}

/* The largest tile that, with a row of zeros, needs no more than the usual shared memory. Returns
 * that in bytes. */
template <typename Real>
static size_t cut_tiles(gradient_order *order) {
    const int64_t *size = order->cotangent.size;
    const uint32_t *slice = order->slices.step;
    for (int64_t cells = TILE_CELLS;; cells /= 2) {
        const int64_t widest = gw_max(cells / gw_min(size[GW_Y], 64), 64);
        const int64_t width = gw_even_step(size[GW_X], widest, GW_WIDEST<Real>);
        const int64_t step[3] = {
            1, gw_even_step(size[GW_Y], gw_max(cells / gw_max(width, 32), 1), 1), width};
        order->cotangent_pitch = (int)width | GW_QUAD;
        order->pitch = (int)(width + slice[GW_X]) | GW_QUAD;
        const size_t bytes = sizeof(Real) * ((step[GW_Y] + 1) * order->cotangent_pitch +
                                             (step[GW_Y] + slice[GW_Y] - 1) * order->pitch);
        if (bytes <= GW_PLAIN_SHARED_BYTES) {
            order->tiling = gw_tiling_make(size, step);
            order->strips = (int)(width / GW_WIDEST<Real>);
            return gw_max(bytes, sizeof(Real) * SUMS * (THREADS + 1));
        }
    }
}

/* The bands that keep the busiest thread's work least. Starting one costs about a row. */
static void cut_bands(gradient_order *order) {
    const int64_t rows = order->tiling.step[GW_Y], parts = THREADS / order->quads;
    int64_t least = INT64_MAX;
    for (int64_t height = rows; height > 0; height--) {
        const int64_t bands = gw_divide_up(rows, height);
        const int64_t cost = gw_divide_up(order->strips * bands, parts) * (height + 1);
        if (cost < least) {
            least = cost;
            order->bands = (int)bands;
            order->band_height = (int)height;
        }
    }
}

template <typename Real>
static gw_status sum_tiles(gw_job *job, const gw_correlation *problem, const gw_gradient *what,
                           int *chunks) {
    gradient_order order = {};
    order.input = what->input;
    order.cotangent = what->cotangent;
    order.input_layout = gw_layout_of(&what->input, GW_LANES<Real>);
    order.cotangent_layout = gw_layout_of(&what->cotangent, GW_LANES<Real>);
    order.padding.border = problem->border;
    for (int axis = 0; axis < 3; axis++) {
        order.kernel_size[axis] = problem->kernel_size[axis];
        order.padding.origin[axis] = problem->origin[axis];
        order.padding.reach[axis] = problem->output_size[axis] + problem->kernel_size[axis] - 1;
        order.zeros.border.rule[axis] = GW_BOUNDARY_CONSTANT;
        order.zeros.reach[axis] = problem->output_size[axis];
    }
    order.skips = problem->border.rule[GW_Y] == GW_BOUNDARY_CONSTANT && problem->border.fill == 0;
    const bool tensors = cut_slices(job, problem->real, &order);
    const size_t shared_bytes = cut_tiles<Real>(&order);
    cut_bands(&order);
    order.sheets =
        gw_sheet_suits(&order.input, &order.padding) && order.tiling.count[GW_X].value <= 2;
    order.taps = gw_box_cells(problem->kernel_size);
    order.all_taps = what->kernels * order.taps;
    order.layers = what->input.layers / what->kernels;
    order.tiles = order.layers * gw_tiling_count(&order.tiling);
    const int64_t slices = what->kernels * gw_tiling_count(&order.slices);
    if (slices > INT32_MAX)
        return GW_FAIL(GW_ERROR_MEMORY, "the kernels have more slices than a grid has blocks");
    order.chunk = gw_divide_up(
        order.tiles, gw_divide_up(BLOCKS_PER_PROCESSOR * job->gpu.multiprocessors, slices));
    *chunks = (int)gw_divide_up(order.tiles, order.chunk);
    GW_TRY(gw_buffer_reserve(job, what->sums, order.all_taps, *chunks * sizeof(double)));
    order.partials = (double *)what->sums->data;
    const dim3 grid((unsigned)slices, *chunks);
    if (tensors)
        GW_TRY(gw_tensor_gradient(job, order, grid, shared_bytes));
    return gw_launch(job, GW_GRADIENT_KERNEL, gradient_kernel<Real>, grid, THREADS, shared_bytes,
                     order, tensors);
}

gw_status gw_cuda_gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what) {
    int chunks;
    const auto sum = gw_depthwise_gradient_suits(job, problem, what) ? gw_depthwise_gradient
                     : problem->real == GW_FLOAT32                   ? sum_tiles<float>
                                                                     : sum_tiles<double>;
    GW_TRY(sum(job, problem, what, &chunks));
    const int64_t taps = gw_box_cells(problem->kernel_size), all = what->kernels * taps;
    const int sharers = chunks > 64 ? 64 : 4, together = THREADS / sharers;
    double *partials = (double *)what->sums->data;
    if (chunks > 1)
        GW_TRY(gw_launch(job, "adding gradients", total_kernel,
                         (unsigned)gw_divide_up(all, together), dim3(together, sharers),
                         THREADS * sizeof(double), partials, all, chunks));
    if (!what->normalized)
        return GW_OK;
    return gw_launch(job, "unnormalizing gradients", unnormalize_kernel, (unsigned)what->kernels,
                     gw_sum_threads(taps), GW_SUM_BYTES, partials, what->normalized, taps);
}
