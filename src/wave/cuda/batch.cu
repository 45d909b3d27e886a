/* The step for a group of shots, forward or transposed. As in resident.cu, one launch takes many
 * steps with one barrier each, and blocks stride over bricks. What the sources add is worked out a
 * step ahead, into planes that the update reads, so any number of them needs no second barrier.
 *
 * Memory bounds it: 3 values a cell, and 3 more for either half of a gradient. */
#include "wave/cuda/bricks.cuh"
#include "wave/cuda/halves.cuh"

#include <cooperative_groups.h>

enum {
    THREADS = GW_WAVE_BRICK_THREADS
};

/* The blocks from `start` down go first. The last have least else to do. */
GW_DEVICE gw_wave_crew crew_from(const gw_wave_grid &grid, unsigned start) {
    return {(int)((start + gridDim.x - blockIdx.x) % gridDim.x * THREADS + threadIdx.x),
            (int)gridDim.x * THREADS, 0, grid.shots};
}

template <typename Real, bool BACK>
GW_DEVICE void observe(const gw_wave_grid &grid, const gw_wave_points &points, int64_t step) {
    const Real *field = (const Real *)grid.field[step & 1];
    const int64_t apart = grid.apart[GW_WAVE_STATE];
    gw_wave_record_shots<Real, BACK>(grid, points, crew_from(grid, gridDim.x / 2), step);
    const int mapped = !BACK && gw_wave_maps_due(&grid, &points, step) ? grid.shots : 0;
    for (int shot = 0; shot < mapped; shot++)
        gw_wave_map_rows(grid, field + shot * apart, gw_wave_rms_share(&grid, &points, step),
                         shot * grid.apart[GW_WAVE_SUMMARY]);
}

template <typename T, bool BACK, typename Real>
GW_DEVICE void update(const gw_wave_scheme<Real> &scheme, const gw_wave_points &points,
                      const gw_wave_turn &now, gw_wave_at at, Real &check) {
    typedef gw_vector<Real> Vector;
    const gw_wave_grid &grid = scheme.grid;
    const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x);
    const int64_t own = cell + at.shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    const Real *field = (const Real *)grid.field[0] + now.field + own;
    Real *other = (Real *)grid.field[0] + now.next + own;
    const gw_patch<T> value = {{gw_vector_at(field)}};
    const Vector older = gw_vector_at(other);
    const Vector factor =
        gw_vector_at((const Real *)grid.factor + cell + at.shot * grid.apart[GW_WAVE_MODEL]);
    /* These are needed last, so they wait in the L2 cache, and their addresses are found anew. */
    gw_wave_half<Real, BACK> half = {grid, now, cell};
    half.prefetch(at.shot, 0);
    Vector laplacian = gw_wave_laplacian<BACK>(scheme, at, field, value);
    if (BACK)
        gw_wave_hear_all<T>(scheme, at, now.parity, laplacian);
    at.shot = (int)gw_fresh(at.shot);
    half.load(points, at);
    const Vector newer =
        gw_wave_finish<T>(half, at, value.row[0], older, factor, laplacian, other, check);
    if (BACK)
        gw_wave_answer_all<T>(grid, at, !now.parity, newer);
}

template <typename T, bool BACK, typename Real>
static __global__ void GW_BOUNDS(THREADS, T::RADIUS <= 4 ? 3 : 2)
    batch_kernel(GW_PARAMETER gw_wave_scheme<Real> scheme, GW_PARAMETER gw_wave_points points,
                 GW_PARAMETER gw_wave_bricks bricks, int64_t first, int64_t last) {
    const gw_wave_grid &grid = scheme.grid;
    __shared__ gw_wave_turn now; /* the same for all threads, so not worth their registers */
    Real check = 0;
    for (int64_t step = first - 1;; step++) {
        if (step > first)
            observe<Real, BACK>(grid, points, step);
        if (step == last)
            break;
        if (step + 1 < last)
            gw_wave_feed<Real, BACK>(grid, points, crew_from(grid, gridDim.x - 1), step + 1);
        for (unsigned brick = blockIdx.x; step >= first && brick < bricks.count;
             brick += gridDim.x) {
            gw_wave_at at = {0, 0, 0, 0, BACK};
            if (gw_wave_find<T::LANES>(grid, bricks, brick, at))
                update<T, BACK>(scheme, points, now, at, check);
        }
        __syncthreads();
        if (threadIdx.x == GW_WARP) /* while thread 0 waits for the other blocks */
            now = gw_wave_turn_of<Real>(grid, points, step + 1);
        cooperative_groups::this_grid().sync();
    }
    if (check != 0)
        *grid.not_finite = 1;
}

template <typename Real, int REACH>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                        int64_t first, int64_t last) {
    typedef gw_march_shape<Real, 2, REACH, 1, 1, 1> T;
    const gw_wave_bricks bricks = gw_wave_bricks_of(grid, T::LANES);
    const int64_t helpers =
        gw_divide_up(points->record_pitch + grid->shots * points->cells, THREADS);
    return gw_launch_cooperative(job, grid->transposed ? GW_WAVE_TRANSPOSED : GW_WAVE_BATCH,
                                 grid->transposed ? batch_kernel<T, true, Real>
                                                  : batch_kernel<T, false, Real>,
                                 bricks.count + helpers, THREADS, 0,
                                 gw_wave_scheme_from<Real>(grid), *points, bricks, first, last);
}

gw_status gw_wave_gpu_batch(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}
