/* The cell-by-cell steps of the adjoint and of deconvolution. A thread of the fold gathers some
 * cells of a row, a block's width apart, so that several loads are in flight; memory bounds it.
 * Sums are formed in a fixed order, without atomics, so runs agree to the bit. */
#include "convolve/cuda/steps.h"
#include "cuda/walk.cuh"

enum {
    THREADS = 256,
    CELLS_PER_THREAD = 4,
    PLAIN_CELLS = 16,   /* for a thread with no update, whose set-up would else bound the speed */
    START_BLOCKS = 1024 /* enough to fill a GPU, and few enough for each to add up their results */
};

/* Whether only its own padded cell stands for cell i, as for all but those near the ends. */
GW_DEVICE bool stands_alone(const gw_fold_axis &axis, int64_t i) {
    const int64_t margin = gw_max(axis.before, axis.after);
    return margin == 0 || (i > margin && i < axis.size - 1 - margin);
}

GW_RARELY int64_t search(const gw_fold_axis &axis, int64_t i, int64_t from) {
    return gw_fold_search(&axis, i, from);
}

GW_DEVICE int64_t first_source(const gw_fold_axis &axis, int64_t i) {
    return stands_alone(axis, i) ? i + axis.before : search(axis, i, 0);
}

GW_DEVICE int64_t next_source(const gw_fold_axis &axis, int64_t i, int64_t p) {
    return stands_alone(axis, i) ? INT64_MAX : search(axis, i, p + 1);
}

/* Adds what a padded row holds for the thread's cells. */
template <typename Real, int CELLS>
GW_DEVICE void add_row(const gw_fold_axis &axis, const Real *row, int64_t first,
                       Real (&sums)[CELLS]) {
    Real own[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; i++)
        own[i] = row[axis.before + gw_min(first + i * blockDim.x, axis.size - 1)];
#pragma unroll
    for (int i = 0; i < CELLS; i++) {
        const int64_t x = first + i * blockDim.x;
        if (x < axis.size && !stands_alone(axis, x))
            for (int64_t p = search(axis, x, 0); p < gw_fold_padded_size(&axis);
                 p = search(axis, x, p + 1))
                own[i] += p == x + axis.before ? 0 : row[p];
        sums[i] += own[i];
    }
}

template <typename Real, int CELLS>
GW_DEVICE void add_any(const gw_fold &fold, const char *layer, int64_t z, int64_t y, int64_t first,
                       Real (&sums)[CELLS]) {
    const gw_fold_axis &depth = fold.axis[GW_Z], &height = fold.axis[GW_Y];
    const gw_stack &padded = fold.padded;
    for (int64_t p = first_source(depth, z); p < padded.size[GW_Z]; p = next_source(depth, z, p))
        for (int64_t q = first_source(height, y); q < padded.size[GW_Y];
             q = next_source(height, y, q))
            add_row(fold.axis[GW_X], (const Real *)(layer + gw_stack_offset(&padded, p, q, 0)),
                    first, sums);
}

/* The usual case: margins so short that each cell's images in them lie on one side. */
static bool has_single_images(const gw_fold_axis &axis) {
    const int64_t margin = gw_max(axis.before, axis.after);
    return axis.size < INT32_MAX / 4 && (margin == 0 || 2 * margin + 2 <= axis.size);
}

/* They lie `apart` from one another, and the first as far from the cell's own padded cell. */
struct images {
    int count, apart;
};

GW_DEVICE images images_of(const gw_fold_axis &axis, int i) {
    const int n = (int)axis.size, gap = axis.rule == GW_BOUNDARY_SYMMETRIC;
    if (axis.rule == GW_BOUNDARY_CLAMP)
        return {i == 0 ? (int)axis.before : i == n - 1 ? (int)axis.after : 0, i == 0 ? -1 : 1};
    const int image = axis.rule == GW_BOUNDARY_WRAP ? (2 * i < n ? i + n : i - n)
                                                    : (2 * i < n ? -gap : 2 * n - 2 + gap) - i;
    return {image >= -(int)axis.before && image < n + (int)axis.after && (unsigned)image >= n,
            image - i};
}

template <typename Real, int CELLS>
GW_DEVICE void add_single_images(const gw_fold &fold, const char *layer, int z, int y, int first,
                                 Real (&sums)[CELLS]) {
    const gw_fold_axis *axis = fold.axis;
    const images deeper = images_of(axis[GW_Z], z), lower = images_of(axis[GW_Y], y);
    const int last = (int)axis[GW_X].size - 1,
              margin = (int)gw_max(axis[GW_X].before, axis[GW_X].after);
    layer += gw_stack_offset(&fold.padded, z + axis[GW_Z].before, y + axis[GW_Y].before,
                             axis[GW_X].before);
#pragma unroll 1
    for (int p = 0; p <= deeper.count; p++) {
#pragma unroll 1
        for (int q = 0; q <= lower.count; q++) {
            const Real *row = (const Real *)(layer + gw_stack_offset(&fold.padded, p * deeper.apart,
                                                                     q * lower.apart, 0));
            Real own[CELLS];
#pragma unroll
            for (int i = 0; i < CELLS; i++)
                own[i] = row[min(first + i * (int)blockDim.x, last)];
#pragma unroll
            for (int i = 0; i < CELLS; i++) {
                const int x = first + i * (int)blockDim.x;
                if (x <= last && min(x, last - x) <= margin) {
                    const images aside = images_of(axis[GW_X], x);
#pragma unroll 1
                    for (int k = 1; k <= aside.count; k++)
                        own[i] += row[x + k * aside.apart];
                }
                sums[i] += own[i];
            }
        }
    }
}

template <typename Real, bool SINGLE_IMAGES, bool EXTRAPOLATES, int CELLS = CELLS_PER_THREAD>
static __global__ void __launch_bounds__(THREADS)
    fold_kernel(GW_PARAMETER gw_fold fold, GW_PARAMETER gw_tiling tiling, int64_t tiles) {
    const gw_stack &padded = fold.padded, &output = fold.output;
    const gw_update &update = fold.update;
    const bool updates = CELLS == CELLS_PER_THREAD && update.coverage;
    const int64_t width = output.size[GW_X];
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const gw_corner corner = gw_tiling_corner(tiling, tile);
        const int64_t z = corner.z, y = corner.y + threadIdx.y, first = corner.x + threadIdx.x;
        if (y >= output.size[GW_Y])
            continue;
        const char *layer = gw_layer_at(padded, corner.layer);
        char *to = gw_layer_at(output, corner.layer) + gw_stack_offset(&output, z, y, 0);
        Real sums[CELLS] = {}, estimate[CELLS], coverage[CELLS];
        Real previous[CELLS];
        const int64_t row = (Real *)to - (Real *)output.data;
#pragma unroll
        for (int i = 0; i < CELLS && updates; i++) {
            const int64_t x = gw_min(first + i * blockDim.x, width - 1);
            estimate[i] = ((const Real *)to)[x];
            coverage[i] = ((const Real *)update.coverage)[(z * output.size[GW_Y] + y) * width + x];
            if (EXTRAPOLATES)
                previous[i] = ((const Real *)update.previous)[row + x];
        }
        if (SINGLE_IMAGES)
            add_single_images(fold, layer, (int)z, (int)y, (int)first, sums);
        else
            add_any(fold, layer, z, y, first, sums);
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            const int64_t x = first + i * blockDim.x;
            if (EXTRAPOLATES && x < width) {
                const Real latest = gw_deconvolve_update(estimate[i], sums[i], coverage[i]);
                ((Real *)update.latest)[row + x] = latest;
                ((Real *)to)[x] =
                    gw_deconvolve_extrapolate(latest, previous[i], (Real)update.momentum);
            } else if (x < width && updates)
                ((Real *)to)[x] = gw_deconvolve_update(estimate[i], sums[i], coverage[i]);
            else if (x < width)
                gw_store(output, to + x * output.stride[GW_X], sums[i]);
        }
    }
}

template <typename Real>
static auto fold_for(bool single, bool extrapolates) {
    if (extrapolates)
        return single ? fold_kernel<Real, true, true> : fold_kernel<Real, false, true>;
    return single ? fold_kernel<Real, true, false> : fold_kernel<Real, false, false>;
}

gw_status gw_cuda_fold(gw_job *job, const gw_fold *fold) {
    const gw_stack *output = &fold->output;
    const bool single = has_single_images(fold->axis[GW_Z]) &&
                        has_single_images(fold->axis[GW_Y]) && has_single_images(fold->axis[GW_X]);
    const bool plain = single && !fold->update.coverage && fold->padded.dtype == GW_FLOAT32 &&
                       output->size[GW_X] >= PLAIN_CELLS * GW_WARP / 2;
    const unsigned cells = plain ? PLAIN_CELLS : CELLS_PER_THREAD;
    const int64_t columns = gw_divide_up(output->size[GW_X], cells);
    const unsigned across = 1U << gw_shift_for(gw_min(columns, plain ? (int)GW_WARP : THREADS));
    const dim3 block(across, THREADS / across);
    const int64_t step[3] = {1, block.y, block.x * cells};
    const gw_tiling tiling = gw_tiling_make(output->size, step);
    const int64_t tiles = output->layers * gw_tiling_count(&tiling);
    const auto kernel =
        plain ? fold_kernel<float, true, false, PLAIN_CELLS>
              : (fold->padded.dtype == GW_FLOAT32 ? fold_for<float>
                                                  : fold_for<double>)(single, fold->update.latest);
    return gw_launch(job, "fold", kernel, (unsigned)gw_min(tiles, INT32_MAX), block, 0, *fold,
                     tiling, tiles);
}

/* Of finite cells, with negative ones as 0. */
struct survey {
    double sum, count;
};

GW_DEVICE survey combine(const survey &a, const survey &b) {
    return {a.sum + b.sum, a.count + b.count};
}

GW_DEVICE survey combine_block(survey own) {
    __shared__ survey all[THREADS];
    __syncthreads();
    all[threadIdx.x] = own;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            all[threadIdx.x] = combine(all[threadIdx.x], all[threadIdx.x + half]);
    }
    __syncthreads();
    return all[0];
}

/* The blocks along the grid's x share a layer. */
static __global__ void __launch_bounds__(THREADS)
    survey_kernel(GW_PARAMETER gw_stack observed, GW_PARAMETER gw_tiling cells, survey *surveys) {
    for (int64_t layer = blockIdx.y; layer < observed.layers; layer += gridDim.y) {
        const char *start = gw_layer_at(observed, layer);
        survey own = {0, 0};
        for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < gw_tiling_count(&cells);
             i += gridDim.x * THREADS) {
            const gw_corner at = gw_tiling_corner(cells, i);
            const double value =
                gw_load<double>(observed, start + gw_stack_offset(&observed, at.z, at.y, at.x));
            if (isfinite(value))
                own = combine(own, {fmax(value, 0.0), 1});
        }
        own = combine_block(own);
        if (threadIdx.x == 0)
            surveys[layer * gridDim.x + blockIdx.x] = own;
    }
}

static __global__ void __launch_bounds__(THREADS)
    start_kernel(GW_PARAMETER gw_stack estimate, int64_t count, const survey *surveys) {
    const int bytes = gw_element_size(estimate.dtype);
    for (int64_t layer = blockIdx.y; layer < estimate.layers; layer += gridDim.y) {
        survey own = {0, 0};
        for (unsigned i = threadIdx.x; i < gridDim.x; i += THREADS)
            own = combine(own, surveys[layer * gridDim.x + i]);
        own = combine_block(own);
        const double mean = own.count > 0 ? own.sum / own.count : 0;
        char *start = gw_layer_at(estimate, layer);
        for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
            gw_store(estimate, start + i * bytes, mean);
    }
}

gw_status gw_cuda_deconvolve_start(gw_job *job, const gw_stack *observed,
                                   const gw_stack *estimate) {
    const int64_t single[3] = {1, 1, 1};
    const gw_tiling cells = gw_tiling_make(observed->size, single);
    const int64_t count = gw_tiling_count(&cells);
    const dim3 grid((unsigned)gw_min(gw_divide_up(count, THREADS),
                                     gw_divide_up(START_BLOCKS, observed->layers)),
                    (unsigned)gw_min(observed->layers, GW_MAX_GRID_YZ));
    gw_buffer surveys = {};
    GW_TRY(gw_buffer_reserve(job, &surveys, observed->layers * grid.x, sizeof(survey)));
    gw_status status = gw_launch(job, "deconvolution survey", survey_kernel, grid, THREADS, 0,
                                 *observed, cells, (survey *)surveys.data);
    if (status == GW_OK)
        status = gw_launch(job, "deconvolution start", start_kernel, grid, THREADS, 0, *estimate,
                           count, (const survey *)surveys.data);
    if (status == GW_OK)
        status = gw_cuda_wait(job->call.stream);
    gw_buffer_release(&surveys);
    return status;
}
