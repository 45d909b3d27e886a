/* Sources, receivers and maps in a launch of their own, with all that the plain step kernels leave
 * out: loss, receiving transducers and tones. blockIdx.y counts shots. */
#include "wave/cuda/points.cuh"

enum {
    THREADS = 256,
    BLOCKS_PER_MULTIPROCESSOR = 8
};

GW_DEVICE int64_t first_thread() {
    return (int64_t)blockIdx.x * THREADS + threadIdx.x;
}

GW_DEVICE int64_t all_threads() {
    return (int64_t)gridDim.x * THREADS;
}

/* Takes what the sources add to e through the relaxation of medium.h. */
template <typename Real>
GW_DEVICE void inject(const gw_wave_grid &grid, const gw_wave_points &points, int64_t step,
                      int64_t nth, int64_t state) {
    const int64_t cell = gw_wave_source_cell(&points, nth);
    const int64_t model = blockIdx.y * grid.apart[GW_WAVE_MODEL] + cell;
    const int64_t row = grid.transposed ? -1 : gw_wave_history_row(&grid, step);
    const double e = ((const Real *)grid.factor)[model] *
                     (grid.transposed ? gw_wave_residual(grid.dtype, &points, nth, step)
                                      : gw_wave_forcing(&points, nth, step));
    double change = e;
    for (int l = 0; l < grid.relaxation.count; l++) {
        const double r = grid.relaxation.rate[l] * grid.relaxation.share[l] *
                         ((const Real *)grid.strength)[model] * e;
        ((Real *)grid.relaxed[l])[state + cell] += (Real)(2 * r);
        change -= r;
    }
    Real *next = (Real *)grid.field[(step + 1) % 2] + state + cell;
    *next += (Real)change;
    if (!isfinite(*next))
        *grid.not_finite = 1;
    if (row >= 0)
        ((Real *)grid.history
             .kept)[row * grid.history.pitch + blockIdx.y * gw_wave_kept_cells(&grid) + cell] +=
            (Real)e;
}

/* A warp to a part of a transducer. */
template <typename Real>
GW_DEVICE void record_parts(const gw_wave_points &points, const Real *field, Real *records) {
    const int lane = threadIdx.x % GW_WARP;
    for (int64_t part = first_thread() / GW_WARP; part < points.receivers;
         part += all_threads() / GW_WARP) {
        double sum = 0;
        for (int64_t i = points.first_tap[part] + lane; i < points.first_tap[part + 1];
             i += GW_WARP)
            sum += points.taps[i].weight * field[points.taps[i].cell];
        for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
            sum += __shfl_xor_sync(~0U, sum, apart);
        if (lane == 0)
            records[part] = (Real)sum;
    }
}

/* A warp to a row. */
template <typename Real>
GW_DEVICE void add_tone(const gw_wave_grid &grid, const Real *field, const double *tone,
                        int64_t offset) {
    const int height = grid.model[GW_Y], width = grid.model[GW_X];
    const Real cosine = (Real)tone[0], sine = (Real)tone[1];
    const int64_t end = gw_wave_mapped_plane(grid, 1) * height;
    for (int64_t row = gw_wave_mapped_plane(grid, 0) * height + first_thread() / GW_WARP; row < end;
         row += all_threads() / GW_WARP) {
        const Real *values =
            field + gw_wave_model_cell(&grid) + gw_wave_cell(&grid, row / height, row % height, 0);
        for (int x = threadIdx.x % GW_WARP; x < width; x += GW_WARP) {
            Real *cosines = (Real *)grid.tone[0] + offset + row * width + x;
            Real *sines = (Real *)grid.tone[1] + offset + row * width + x;
            const Real value = values[x], sums[] = {*cosines, *sines};
            *cosines = sums[0] + cosine * value;
            *sines = sums[1] + sine * value;
        }
    }
}

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    points_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_points all, int64_t step,
                  bool injects, bool observes) {
    const gw_wave_points points = gw_wave_points_of_shot(
        &all, blockIdx.y, grid.transposed ? sizeof(Real) : sizeof(double), sizeof(Real));
    const int64_t state =
        blockIdx.y * grid.apart[grid.transposed ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    for (int64_t nth = first_thread(); injects && nth < points.cells; nth += all_threads())
        if (gw_wave_has_terms(&points, nth))
            inject<Real>(grid, points, step, nth, state);
    if (!observes)
        return;
    const Real *field = (const Real *)grid.field[step % 2] + state;
    const int64_t row = gw_wave_record_row(&points, step);
    Real *records = (Real *)points.records + row * points.record_pitch;
    if (row >= 0 && points.first_tap)
        record_parts(points, field, records);
    else if (row >= 0)
        gw_wave_record(grid, points, field, records);
    const gw_wave_mapping due = gw_wave_mapping_at(&grid, &points, step);
    const int64_t offset = blockIdx.y * grid.apart[GW_WAVE_SUMMARY];
    if (due.peak || due.rms_share > 0)
        gw_wave_map_rows(grid, field, due.rms_share, offset);
    if (due.tone)
        add_tone(grid, field, due.tone, offset);
}

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    image_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_points all, int64_t step) {
    const gw_wave_points fired =
        gw_wave_points_of_shot(&all, blockIdx.y, sizeof(double), sizeof(Real));
    for (int64_t nth = first_thread(); nth < fired.cells && gw_wave_has_terms(&fired, nth);
         nth += all_threads()) {
        const int64_t own =
            blockIdx.y * grid.apart[GW_WAVE_ADJOINT] + gw_wave_source_cell(&fired, nth);
        ((Real *)grid.source_image)[own] +=
            (Real)(((const Real *)grid.field[(step + 1) % 2])[own] *
                   gw_wave_forcing(&fired, nth, grid.history.steps - 1 - step));
    }
}

static dim3 blocks_for(const gw_job *job, const gw_wave_grid *grid, int64_t threads) {
    const int64_t most =
        gw_divide_up(job->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, grid->shots);
    return dim3((unsigned)gw_clamp(gw_divide_up(threads, THREADS), 1, most), grid->shots);
}

gw_status gw_wave_gpu_points(const gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_points *points, int64_t step, bool injects,
                             bool observes) {
    const int64_t readers = points->receivers * (points->first_tap ? (int)GW_WARP : GW_WAVE_TAPS);
    const int64_t rows =
        gw_wave_maps_due(grid, points, step) ? (int64_t)grid->model[GW_Z] * grid->model[GW_Y] : 0;
    return gw_launch(job, GW_WAVE_SURFACES,
                     grid->dtype == GW_FLOAT64 ? points_kernel<double> : points_kernel<float>,
                     blocks_for(job, grid, points->cells + readers + rows * GW_WARP), THREADS, 0,
                     *grid, *points, step, injects, observes);
}

gw_status gw_wave_gpu_image_sources(const gw_job *job, const gw_wave_grid *grid,
                                    const gw_wave_points *fired, int64_t step) {
    return gw_launch(job, "wave source image",
                     grid->dtype == GW_FLOAT64 ? image_kernel<double> : image_kernel<float>,
                     blocks_for(job, grid, fired->cells), THREADS, 0, *grid, *fired, step);
}
