/* The wave step for 2D grids and small 3D ones: one launch takes a whole batch of steps, its blocks
 * all resident and meeting at one barrier a step. Blocks stride over tiles of 16 rows, and a thread
 * reads its 16 bytes' neighbours through the caches, with no shared memory.
 *
 * A grid that fits the L2 cache is bound by the barrier and the latency of loads; a large 2D one,
 * by memory. */
#include "wave/cuda/cells.cuh"
#include "wave/cuda/points.cuh"

#include <cooperative_groups.h>

enum {
    THREADS_X = 16,
    ROWS = 16,
    THREADS = THREADS_X * ROWS,
    /* Up to here, a block feeds the source cells of its own tiles, which a thread remembers as a
     * mask. More of them are shared out evenly, after a second barrier. */
    MOST_OWNED_CELLS = 32 * THREADS
};

template <typename T>
static __host__ __device__ unsigned tiles_across(const gw_wave_grid &grid) {
    return (grid.width + T::WIDTH - 1) / T::WIDTH;
}

/* Rows are counted through all the updated planes. */
template <typename T>
static __host__ __device__ unsigned count_tiles(const gw_wave_grid &grid) {
    return ((grid.updated[1] - grid.updated[0]) * grid.size[GW_Y] + ROWS - 1) / ROWS *
           tiles_across<T>(grid);
}

template <typename T>
GW_DEVICE unsigned owned_cells(const gw_wave_grid &grid, const gw_wave_points &points) {
    unsigned mask = 0;
    for (int nth = threadIdx.x; nth < points.cells; nth += THREADS) {
        const int64_t cell = gw_wave_source_cell(&points, nth), in_plane = cell % grid.plane;
        const unsigned row =
            (cell / grid.plane - grid.updated[0]) * grid.size[GW_Y] + in_plane / grid.pitch;
        const unsigned tile = row / ROWS * tiles_across<T>(grid) + in_plane % grid.pitch / T::WIDTH;
        mask |= (unsigned)(tile % gridDim.x == blockIdx.x) << nth / THREADS;
    }
    return mask;
}

template <typename T, typename Real>
GW_DEVICE void update_tile(const gw_wave_scheme<Real> &scheme, const Real *current, Real *other,
                           unsigned tile, Real &check) {
    const gw_wave_grid &grid = scheme.grid;
    const unsigned across = tiles_across<T>(grid), height = grid.size[GW_Y];
    const unsigned row = tile / across * ROWS + threadIdx.x / THREADS_X;
    const gw_wave_at at = {grid.updated[0] + (int)(row / height), (int)(row % height),
                           (int)(tile % across * T::WIDTH + threadIdx.x % THREADS_X * T::LANES)};
    if (at.z >= grid.updated[1] || at.x >= grid.width)
        return;
    const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x);
    const Real *own = current + cell;
    Real *next = other + cell;
    const gw_patch<T> value = {{gw_vector_at(own)}};
    const gw_vector<Real> older = gw_vector_at(next);
    const gw_vector<Real> factor = gw_vector_at((const Real *)grid.factor + cell);
    const gw_vector<Real> sum = gw_wave_laplacian(scheme, at, own, value);
    *(gw_vector<Real> *)next = gw_wave_leap<T>(value.row[0], older, factor, sum, check);
}

template <typename T, typename Real>
static __global__ void GW_BOUNDS(THREADS, 2)
    resident_kernel(GW_PARAMETER gw_wave_scheme<Real> scheme, GW_PARAMETER gw_wave_points points,
                    int64_t first, int64_t last) {
    const gw_wave_grid &grid = scheme.grid;
    const bool few_sources = points.cells <= MOST_OWNED_CELLS;
    const unsigned owned = few_sources ? owned_cells<T>(grid, points) : 0;
    Real check = 0;
    for (int64_t step = first;; step++) {
        if (step > first)
            gw_wave_observe<Real>(grid, points, step);
        if (step == last)
            break;
        /* Fetched for each tile, these would share a scoreboard with its loads and stall them. */
        const Real *current = (const Real *)grid.field[step & 1];
        Real *other = (Real *)grid.field[~step & 1];
        for (unsigned tile = blockIdx.x; tile < count_tiles<T>(grid); tile += gridDim.x)
            update_tile<T>(scheme, current, other, tile, check);
        if (few_sources) {
            __syncthreads();
            for (unsigned left = owned; left; left &= left - 1)
                gw_wave_inject<Real>(grid, points, step, (__ffs(left) - 1) * THREADS + threadIdx.x);
        } else {
            cooperative_groups::this_grid().sync();
            gw_wave_inject_all<Real>(grid, points, step);
        }
        cooperative_groups::this_grid().sync();
    }
    if (check != 0)
        *grid.not_finite = 1;
}

template <typename Real, int REACH>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, gw_wave_points points,
                        int64_t first, int64_t last) {
    typedef gw_march_shape<Real, 2, REACH, THREADS_X, ROWS, 1> T;
    const int64_t recorders = gw_divide_up(points.receivers * GW_WAVE_TAPS, THREADS);
    return gw_launch_cooperative(job, GW_WAVE_RESIDENT, resident_kernel<T, Real>,
                                 count_tiles<T>(*grid) + recorders, THREADS, 0,
                                 gw_wave_scheme_from<Real>(grid), points, first, last);
}

gw_status gw_wave_gpu_resident(const gw_job *job, const gw_wave_grid *grid,
                               const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, *points, first, last);
}
