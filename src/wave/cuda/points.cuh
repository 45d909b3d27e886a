/* Sources, receivers and maps on a GPU, for whole grids of one-dimensional blocks. */
#ifndef GW_WAVE_CUDA_POINTS_CUH
#define GW_WAVE_CUDA_POINTS_CUH

#include "cuda/march.cuh"
#include "wave/cuda/gpu.h"

/* Adds step `step`'s sources to the nth of their cells, once that cell is updated. */
template <typename Real>
GW_DEVICE void gw_wave_inject(const gw_wave_grid &grid, const gw_wave_points &points, int64_t step,
                              int64_t nth) {
    const int64_t cell = gw_wave_source_cell(&points, nth);
    Real *next = (Real *)grid.field[(step + 1) % 2] + cell;
    const double factor = ((const Real *)grid.factor)[cell];
    const Real value = *next + (Real)__dmul_rn(factor, gw_wave_forcing(&points, nth, step));
    *next = value;
    if (!isfinite(value))
        *grid.not_finite = 1;
}

template <typename Real>
GW_DEVICE void gw_wave_inject_all(const gw_wave_grid &grid, const gw_wave_points &points,
                                  int64_t step) {
    for (int64_t nth = blockIdx.x * blockDim.x + threadIdx.x; nth < points.cells;
         nth += gridDim.x * blockDim.x)
        gw_wave_inject<Real>(grid, points, step, nth);
}

/* One column of a receiver's taps. A whole line of them is loaded at once. */
template <typename Real>
GW_DEVICE double gw_wave_read_column(const gw_wave_grid &grid, const gw_wave_receiver &receiver,
                                     const Real *field, int x) {
    double sum = 0;
    for (int y = 0; y < receiver.taps[GW_Y]; y++) {
        Real taps[GW_WAVE_TAPS];
        double line = 0;
#pragma unroll
        for (int z = 0; z < GW_WAVE_TAPS; z++)
            taps[z] =
                z < receiver.taps[GW_Z] ? field[receiver.cell + gw_wave_cell(&grid, z, y, x)] : 0;
#pragma unroll
        for (int z = 0; z < GW_WAVE_TAPS; z++)
            line = fma(receiver.weight[GW_Z][z], (double)taps[z], line);
        sum = fma(receiver.weight[GW_Y][y], line, sum);
    }
    return __dmul_rn(sum, receiver.weight[GW_X][x]);
}

/* GW_WAVE_TAPS threads read each receiver. The last blocks go first: they have least else to do. */
template <typename Real>
GW_DEVICE void gw_wave_record(const gw_wave_grid &grid, const gw_wave_points &points,
                              const Real *field, Real *records) {
    const int x = threadIdx.x % GW_WAVE_TAPS;
    const int64_t threads = gw_round_up(points.receivers * GW_WAVE_TAPS, GW_WARP);
    for (int64_t thread = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x; thread < threads;
         thread += gridDim.x * blockDim.x) {
        const int64_t nth = gw_min(thread / GW_WAVE_TAPS, points.receivers - 1);
        double sum = gw_wave_read_column(grid, points.receiver[nth], field, x);
        for (int apart = GW_WAVE_TAPS / 2; apart > 0; apart /= 2)
            sum += __shfl_xor_sync(~0U, sum, apart);
        if (thread == nth * GW_WAVE_TAPS)
            records[nth] = (Real)sum;
    }
}

/* ---- Within a step kernel that takes several shots ---- */

/* One of some whole warps of threads, which share the sources or receivers of some shots. */
struct gw_wave_crew {
    int thread, threads;
    int first_shot, shots;
};

/* Where a shot's feed for a step would have cell 0. */
template <typename Real>
GW_DEVICE Real *gw_wave_fed(const gw_wave_grid &grid, const gw_wave_points &points, int shot,
                            int64_t step) {
    const int planes = points.fed[1] - points.fed[0];
    return (Real *)points.feed +
           ((int64_t)(2 * shot + ((int)step & 1)) * planes - points.fed[0]) * grid.plane;
}

/* Works out what the sources add in a step, which the update then reads as a plane. */
template <typename Real, bool BACK>
GW_DEVICE void gw_wave_feed(const gw_wave_grid &grid, const gw_wave_points &all, gw_wave_crew crew,
                            int64_t step) {
    for (int64_t i = crew.thread; i < crew.shots * all.cells; i += crew.threads) {
        const int64_t passed = crew.shots == 1 ? 0 : i / all.cells, nth = i - passed * all.cells;
        const int shot = crew.first_shot + (int)passed;
        const gw_wave_points points =
            gw_wave_points_of_shot(&all, shot, BACK ? sizeof(Real) : 8, sizeof(Real));
        if (!gw_wave_has_terms(&points, nth))
            continue;
        const int64_t cell = gw_wave_source_cell(&points, nth);
        const double factor = ((const Real *)grid.factor)[shot * grid.apart[GW_WAVE_MODEL] + cell];
        const double forcing = BACK ? gw_wave_residual(GW_DTYPE_OF<Real>, &points, nth, step)
                                    : gw_wave_forcing(&points, nth, step);
        gw_wave_fed<Real>(grid, all, shot, step)[cell] = (Real)__dmul_rn(factor, forcing);
    }
}

/* As gw_wave_record(), but receivers on nodes take one thread each. */
template <typename Real, bool BACK>
GW_DEVICE void gw_wave_record_shots(const gw_wave_grid &grid, const gw_wave_points &points,
                                    gw_wave_crew crew, int64_t step) {
    const int64_t row = gw_wave_record_row(&points, step), count = crew.shots * points.receivers;
    const int shift = points.on_nodes ? 0 : 3, columns = 1 << shift;
    static_assert(GW_WAVE_TAPS == 1 << 3, "a thread for each column of taps");
    const int64_t threads = row < 0 ? 0 : gw_round_up(count << shift, GW_WARP);
    for (int64_t thread = crew.thread; thread < threads; thread += crew.threads) {
        const int64_t i = gw_min(thread >> shift, count - 1);
        const int64_t passed = crew.shots == 1 ? 0 : i / points.receivers;
        const int64_t shot = crew.first_shot + passed, nth = i - passed * points.receivers;
        const Real *field = (const Real *)grid.field[step & 1] +
                            shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
        double sum = gw_wave_read_column(grid, points.receiver[shot * points.receivers_apart + nth],
                                         field, (int)thread & (columns - 1));
        for (int lanes = columns / 2; lanes > 0; lanes /= 2)
            sum += __shfl_xor_sync(~0U, sum, lanes);
        if (thread == i << shift)
            ((Real *)points.records)[row * points.record_pitch + shot * points.receivers + nth] =
                (Real)sum;
    }
}

/* ---- Maps ---- */

/* The first of the model's planes that this process maps, or their end. */
GW_DEVICE int64_t gw_wave_mapped_plane(const gw_wave_grid &grid, int end) {
    return gw_clamp(grid.owned[end] - grid.layer[GW_Z][0], 0, grid.model[GW_Z]);
}

/* A warp to a row. `offset` is that of the shot's maps. */
template <typename Real>
GW_DEVICE void gw_wave_map_rows(const gw_wave_grid &grid, const Real *field, double share,
                                int64_t offset = 0) {
    const int height = grid.model[GW_Y], width = grid.model[GW_X];
    const int64_t first = gw_wave_mapped_plane(grid, 0), end = gw_wave_mapped_plane(grid, 1);
    for (int64_t row = first * height + (blockIdx.x * blockDim.x + threadIdx.x) / GW_WARP;
         row < end * height; row += gridDim.x * blockDim.x / GW_WARP) {
        const Real *values =
            field + gw_wave_model_cell(&grid) + gw_wave_cell(&grid, row / height, row % height, 0);
        Real *peak = (Real *)grid.peak + offset + row * width,
             *rms = (Real *)grid.rms + offset + row * width;
        for (int x = threadIdx.x % GW_WARP; x < width; x += GW_WARP) {
            const Real value = values[x];
            const Real most = grid.peak ? peak[x] : 0, mean = share > 0 ? rms[x] : 0;
            if (grid.peak && fabs(value) > most)
                peak[x] = fabs(value);
            if (share > 0)
                rms[x] = (Real)gw_wave_next_rms(mean, value, share);
        }
    }
}

/* Records and maps the field after `step` steps, as far as either is due. */
template <typename Real>
GW_DEVICE void gw_wave_observe(const gw_wave_grid &grid, const gw_wave_points &points,
                               int64_t step) {
    const Real *field = (const Real *)grid.field[step % 2];
    const int64_t row = gw_wave_record_row(&points, step);
    if (row >= 0)
        gw_wave_record(grid, points, field, (Real *)points.records + row * points.receivers);
    if (gw_wave_maps_due(&grid, &points, step))
        gw_wave_map_rows(grid, field, gw_wave_rms_share(&grid, &points, step));
}

#endif
