/* A GPU's single passes, a thread to a cell: over a model's arrays of any type and layout before a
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
    survey_kernel(GW_PARAMETER gw_stack values, int64_t first_index, gw_wave_range allowed,
                  gw_wave_survey *whole) {
    gw_wave_survey part = gw_wave_survey_empty();
    const int64_t *size = values.size;
    int64_t at[3];
    for (int64_t stretch = blockIdx.x; find_stretch(size, stretch, at); stretch += gridDim.x) {
        if (at[GW_X] >= size[GW_X])
            continue;
        const int64_t offset = gw_stack_offset(&values, at[GW_Z], at[GW_Y], at[GW_X]);
        gw_wave_survey_add(&part, allowed,
                           first_index + (at[GW_Z] * size[GW_Y] + at[GW_Y]) * size[GW_X] + at[GW_X],
                           gw_load<double>(values, values.data + offset));
    }
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        gw_wave_survey_merge(&part, {__shfl_xor_sync(~0U, part.least, apart),
                                     __shfl_xor_sync(~0U, part.most, apart),
                                     __shfl_xor_sync(~0U, part.first_bad, apart),
                                     __shfl_xor_sync(~0U, part.hash, apart)});
    if (threadIdx.x % GW_WARP != 0)
        return;
    /* Numbers from 0 up are ordered as their bits are, and any other is refused. */
    atomicMin((word *)&whole->least, (word)__double_as_longlong(part.least));
    atomicMax((word *)&whole->most, (word)__double_as_longlong(part.most));
    atomicMin((word *)&whole->first_bad, (word)part.first_bad);
    atomicAdd((word *)&whole->hash, (word)part.hash);
}

static __device__ double load_nearest(const gw_wave_grid &grid, const gw_stack &values, int z,
                                      int y, int x) {
    return gw_load<double>(
        values, values.data + gw_stack_offset(&values, gw_wave_nearest_node(&grid, GW_Z, z),
                                              gw_wave_nearest_node(&grid, GW_Y, y),
                                              gw_wave_nearest_node(&grid, GW_X, x)));
}

/* Fills the density, or else the factors and strengths. */
static __global__ void __launch_bounds__(THREADS)
    fill_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_filling model, bool density) {
    int first[3], count[3];
    gw_wave_filled(&grid, density, first, count);
    const int64_t size[] = {count[GW_Z], count[GW_Y], count[GW_X]};
    int64_t at[3];
    for (int64_t stretch = blockIdx.x; find_stretch(size, stretch, at); stretch += gridDim.x) {
        if (at[GW_X] >= size[GW_X])
            continue;
        const int z = first[GW_Z] + (int)at[GW_Z], y = first[GW_Y] + (int)at[GW_Y],
                  x = first[GW_X] + (int)at[GW_X];
        const int64_t cell = gw_wave_cell(&grid, z, y, x);
        const double value = load_nearest(
            grid, model.property[density ? GW_WAVE_DENSITY : GW_WAVE_VELOCITY], z, y, x);
        if (density) {
            gw_wave_set_value(grid.dtype, grid.density, cell, value * GW_WAVE_DENSITY_SCALE);
            continue;
        }
        double factor = gw_wave_factor(&grid, z, y, x, value * model.scale);
        if (grid.strength) {
            const double t = gw_wave_loss_tangent(
                &grid.relaxation, load_nearest(grid, model.property[GW_WAVE_LOSS], z, y, x),
                value * model.scale);
            factor *= gw_wave_stiffening(&grid.relaxation, t);
            gw_wave_set_value(grid.dtype, grid.strength, cell,
                              gw_wave_strength(&grid.relaxation, t));
        }
        gw_wave_set_value(grid.dtype, grid.factor, cell, factor);
    }
}

/* Declares `i`. */
#define FOR_INDICES(count)                                                                         \
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < (count);                     \
         i += gridDim.x * THREADS)

static __global__ void __launch_bounds__(THREADS)
    couple_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_coupling coupling) {
    FOR_INDICES(coupling.count) {
        gw_wave_couple(&grid, &coupling, i);
    }
}

static __global__ void __launch_bounds__(THREADS) parts_kernel(GW_PARAMETER gw_wave_parts work) {
    FOR_INDICES(work.rows * work.shots * work.receivers) {
        gw_wave_add_parts(&work, i);
    }
}

static __global__ void __launch_bounds__(THREADS)
    tone_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_tone_fit fit) {
    FOR_INDICES(grid.shots * fit.count) {
        gw_wave_fit_tone(&grid, &fit, i);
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

static gw_status survey_into(gw_job *job, const gw_stack *values, int64_t first_index,
                             gw_wave_range allowed, gw_buffer *whole, gw_wave_survey *survey) {
    *survey = gw_wave_survey_empty();
    GW_TRY(gw_buffer_fill(job, whole, survey, sizeof *survey));
    GW_TRY(gw_launch(job, "wave survey", survey_kernel, all_blocks(job), THREADS, 0, *values,
                     first_index, allowed, (gw_wave_survey *)whole->data));
    GW_TRY(gw_cuda_move(job->call.stream, survey, whole->data, sizeof *survey));
    return gw_cuda_wait(job->call.stream);
}

gw_status gw_wave_gpu_survey(gw_job *job, const gw_stack *values, int64_t first_index,
                             gw_wave_range allowed, gw_wave_survey *survey) {
    gw_buffer whole = {};
    const gw_status status = survey_into(job, values, first_index, allowed, &whole, survey);
    gw_buffer_release(&whole);
    return status;
}

gw_status gw_wave_gpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_wave_filling *model) {
    if (grid->density)
        GW_TRY(gw_launch(job, "wave density", fill_kernel, all_blocks(job), THREADS, 0, *grid,
                         *model, true));
    return gw_launch(job, "wave factors", fill_kernel, all_blocks(job), THREADS, 0, *grid, *model,
                     false);
}

gw_status gw_wave_gpu_couple(gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_coupling *coupling) {
    return gw_launch(job, "wave coupling", couple_kernel, all_blocks(job), THREADS, 0, *grid,
                     *coupling);
}

gw_status gw_wave_gpu_add_parts(gw_job *job, const gw_wave_parts *parts) {
    return gw_launch(job, "wave parts", parts_kernel, all_blocks(job), THREADS, 0, *parts);
}

gw_status gw_wave_gpu_fit_tone(gw_job *job, const gw_wave_grid *grid, const gw_wave_tone_fit *fit) {
    return gw_launch(job, "wave tone", tone_kernel, all_blocks(job), THREADS, 0, *grid, *fit);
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
