/* A GPU's single passes, a thread to a cell: over a velocity model of any type and layout before a
 * run, and over a gradient's traces and images afterwards. */
#include "cuda/cells.cuh"
#include "wave/cuda/gpu.h"

enum {
    THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 8
};

typedef unsigned long long word;

/* Blocks stride over stretches of rows, THREADS cells each. */
static __device__ bool find_stretch(const int64_t size[3], int64_t stretch, int64_t at[3]) {
    const int64_t across = gw_divide_up(size[GW_X], THREADS), row = stretch / across;
    at[GW_Z] = row / size[GW_Y];
    at[GW_Y] = row % size[GW_Y];
    at[GW_X] = stretch % across * THREADS + threadIdx.x;
    return at[GW_Z] < size[GW_Z];
}

static __global__ void __launch_bounds__(THREADS)
    survey_kernel(GW_PARAMETER gw_stack velocity, int64_t first_index, gw_wave_survey *whole) {
    gw_wave_survey part = gw_wave_survey_empty();
    const int64_t *size = velocity.size;
    int64_t at[3];
    for (int64_t stretch = blockIdx.x; find_stretch(size, stretch, at); stretch += gridDim.x) {
        if (at[GW_X] >= size[GW_X])
            continue;
        const int64_t offset = gw_stack_offset(&velocity, at[GW_Z], at[GW_Y], at[GW_X]);
        gw_wave_survey_add(&part,
                           first_index + (at[GW_Z] * size[GW_Y] + at[GW_Y]) * size[GW_X] + at[GW_X],
                           gw_load<double>(velocity, velocity.data + offset));
    }
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        gw_wave_survey_merge(&part, {__shfl_xor_sync(~0U, part.least, apart),
                                     __shfl_xor_sync(~0U, part.most, apart),
                                     __shfl_xor_sync(~0U, part.first_bad, apart),
                                     __shfl_xor_sync(~0U, part.hash, apart)});
    if (threadIdx.x % GW_WARP != 0)
        return;
    /* Positive numbers are ordered as their bits are, and any other is refused. */
    atomicMin((word *)&whole->least, (word)__double_as_longlong(part.least));
    atomicMax((word *)&whole->most, (word)__double_as_longlong(part.most));
    atomicMin((word *)&whole->first_bad, (word)part.first_bad);
    atomicAdd((word *)&whole->hash, (word)part.hash);
}

static __global__ void __launch_bounds__(THREADS)
    fill_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_stack velocity, double scale) {
    const int64_t size[] = {grid.owned[1] - grid.owned[0], grid.size[GW_Y], grid.size[GW_X]};
    int64_t at[3];
    for (int64_t stretch = blockIdx.x; find_stretch(size, stretch, at); stretch += gridDim.x) {
        if (at[GW_X] >= size[GW_X])
            continue;
        at[GW_Z] += grid.owned[0];
        const char *nearest = velocity.data;
        for (int axis = 0; axis < 3; axis++)
            nearest += gw_clamp(at[axis] - grid.layer[axis][0], 0, grid.model[axis] - 1) *
                       velocity.stride[axis];
        const double factor = gw_wave_factor(&grid, (int)at[GW_Z], (int)at[GW_Y], (int)at[GW_X],
                                             gw_load<double>(velocity, nearest) * scale);
        const int64_t cell = gw_wave_cell(&grid, at[GW_Z], at[GW_Y], at[GW_X]);
        if (grid.dtype == GW_FLOAT64)
            ((double *)grid.factor)[cell] = factor;
        else
            ((float *)grid.factor)[cell] = (float)factor;
    }
}

/* A warp to a trace. */
static __global__ void __launch_bounds__(THREADS)
    compare_kernel(GW_PARAMETER gw_wave_comparison work) {
    for (int64_t trace = (blockIdx.x * THREADS + threadIdx.x) / GW_WARP; trace < work.count;
         trace += gridDim.x * THREADS / GW_WARP) {
        double sum = 0;
        for (int64_t n = threadIdx.x % GW_WARP; n < work.samples; n += GW_WARP)
            sum += gw_wave_compare(&work, trace * work.samples + n);
        for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
            sum += __shfl_xor_sync(~0U, sum, apart);
        if (threadIdx.x % GW_WARP == 0)
            work.sums[trace] = sum;
    }
}

/* Folds every shot's image, or else adds the shots up. */
static __global__ void __launch_bounds__(THREADS)
    add_up_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_totals totals, bool folds) {
    const int depth = grid.model[GW_Z];
    const int64_t size[] = {(int64_t)depth * (folds ? grid.shots : 1), grid.model[GW_Y],
                            grid.model[GW_X]};
    int64_t at[3];
    for (int64_t stretch = blockIdx.x; find_stretch(size, stretch, at); stretch += gridDim.x) {
        const int node[] = {(int)(at[GW_Z] % depth), (int)at[GW_Y], (int)at[GW_X]};
        if (at[GW_X] >= size[GW_X])
            continue;
        if (folds)
            gw_wave_fold_node(&grid, at[GW_Z] / depth, node);
        else
            gw_wave_add_node(&grid, &totals, node);
    }
}

static dim3 all_blocks(const gw_job *job) {
    return job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
}

static gw_status survey_into(gw_job *job, const gw_stack *velocity, int64_t first_index,
                             gw_buffer *whole, gw_wave_survey *survey) {
    *survey = gw_wave_survey_empty();
    GW_TRY(gw_buffer_fill(job, whole, survey, sizeof *survey));
    GW_TRY(gw_launch(job, "wave survey", survey_kernel, all_blocks(job), THREADS, 0, *velocity,
                     first_index, (gw_wave_survey *)whole->data));
    GW_TRY(gw_cuda_move(job->call.stream, survey, whole->data, sizeof *survey));
    return gw_cuda_wait(job->call.stream);
}

gw_status gw_wave_gpu_survey(gw_job *job, const gw_stack *velocity, int64_t first_index,
                             gw_wave_survey *survey) {
    gw_buffer whole = {};
    const gw_status status = survey_into(job, velocity, first_index, &whole, survey);
    gw_buffer_release(&whole);
    return status;
}

gw_status gw_wave_gpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_stack *velocity,
                           double scale) {
    return gw_launch(job, "wave factors", fill_kernel, all_blocks(job), THREADS, 0, *grid,
                     *velocity, scale);
}

gw_status gw_wave_gpu_compare(gw_job *job, const gw_wave_comparison *comparison) {
    return gw_launch(job, "wave residuals", compare_kernel, all_blocks(job), THREADS, 0,
                     *comparison);
}

gw_status gw_wave_gpu_add_up(gw_job *job, const gw_wave_grid *grid, const gw_wave_totals *totals) {
    if (totals->scale != 0)
        GW_TRY(gw_launch(job, "wave folding", add_up_kernel, all_blocks(job), THREADS, 0, *grid,
                         *totals, true));
    return gw_launch(job, "wave sums", add_up_kernel, all_blocks(job), THREADS, 0, *grid, *totals,
                     false);
}
