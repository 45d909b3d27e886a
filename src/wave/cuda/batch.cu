/* The step for a group of shots, forward or transposed. As in resident.cu, one launch takes many
 * steps with one barrier each, and blocks stride over tiles of 16 rows; here the tiles run on
 * through the shots. What the sources add is worked out a step ahead, into planes that the update
 * reads, so any number of them needs no second barrier, and the new value is final while still in
 * registers.
 *
 * Memory bounds it: 3 values a cell, and 3 more for either half of a gradient. */
#include "wave/cuda/echo.cuh"
#include "wave/cuda/points.cuh"

#include <cooperative_groups.h>

enum {
    THREADS_X = 16,
    ROWS = 16,
    THREADS = THREADS_X * ROWS
};

/* Division by a number that the host knows, exact below 2^31. */
struct divisor {
    unsigned by, magic, shift;
};

static divisor divisor_of(int64_t by) {
    unsigned shift = 0;
    while (((int64_t)1 << shift) < by)
        shift++;
    return {(unsigned)by, (unsigned)(((uint64_t)1 << (31 + shift)) / gw_max(by, 1) + 1),
            31 + shift};
}

GW_DEVICE unsigned operator/(unsigned number, const divisor &by) {
    return (unsigned)((uint64_t)number * by.magic >> by.shift);
}

/* Rows are counted through all planes and shots. */
struct tiling {
    divisor across, height, depth;
    unsigned tiles;
    unsigned free_faces; /* the edges that count in a transposed step */
    int64_t fed_cells;   /* of one shot and step */
};

/* Where a step's arrays lie, in cells from those that the kernel's parameters name. */
struct arrays {
    int64_t field, next, kept;
    int parity;
    bool keeps, sums; /* it has a row of the history; it adds to the energy or the image */
};

/* The last blocks go first: they have least else to do. */
GW_DEVICE int64_t thread_from_last() {
    return (gridDim.x - 1 - blockIdx.x) * THREADS + threadIdx.x;
}

template <typename Real>
GW_DEVICE Real *feed_of(const gw_wave_grid &grid, const gw_wave_points &points, const tiling &tiles,
                        int64_t step) {
    return (Real *)points.feed + (step & 1) * tiles.fed_cells - points.fed[0] * grid.plane;
}

template <typename Real, bool BACK>
GW_DEVICE void feed(const gw_wave_grid &grid, const gw_wave_points &all, const tiling &tiles,
                    int64_t step) {
    for (int64_t i = thread_from_last(); i < grid.shots * all.cells; i += gridDim.x * THREADS) {
        const int64_t shot = i / all.cells, nth = i - shot * all.cells;
        const gw_wave_points points =
            gw_wave_points_of_shot(&all, shot, BACK ? sizeof(Real) : 8, sizeof(Real));
        if (!gw_wave_has_terms(&points, nth))
            continue;
        const int64_t cell = gw_wave_source_cell(&points, nth);
        const double factor = ((const Real *)grid.factor)[shot * grid.apart[GW_WAVE_MODEL] + cell];
        const double forcing =
            BACK ? gw_wave_residual(sizeof(Real) == 8 ? GW_FLOAT64 : GW_FLOAT32, &points, nth, step)
                 : gw_wave_forcing(&points, nth, step);
        feed_of<Real>(grid, all, tiles, step)[2 * shot * tiles.fed_cells + cell] =
            (Real)__dmul_rn(factor, forcing);
    }
}

/* As gw_wave_observe(), but receivers on nodes take one thread each. */
template <typename Real, bool BACK>
GW_DEVICE void observe(const gw_wave_grid &grid, const gw_wave_points &points, int64_t step) {
    const Real *field = (const Real *)grid.field[step & 1];
    const int64_t apart = grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    const int64_t row = gw_wave_record_row(&points, step);
    const int shift = points.on_nodes ? 0 : 3, columns = 1 << shift;
    static_assert(GW_WAVE_TAPS == 1 << 3, "a thread for each column of taps");
    const int64_t threads =
        row < 0 || !points.receivers ? 0 : gw_round_up(points.record_pitch << shift, GW_WARP);
    for (int64_t thread = (thread_from_last() + gridDim.x / 2 * THREADS) % (gridDim.x * THREADS);
         thread < threads; thread += gridDim.x * THREADS) {
        const int64_t nth = gw_min(thread >> shift, points.record_pitch - 1),
                      shot = nth / points.receivers;
        const gw_wave_receiver &receiver =
            points.receiver[points.receivers_apart ? nth : nth - shot * points.receivers];
        double sum =
            gw_wave_read_column(grid, receiver, field + shot * apart, (int)thread & (columns - 1));
        for (int lanes = columns / 2; lanes > 0; lanes /= 2)
            sum += __shfl_xor_sync(~0U, sum, lanes);
        if (thread == nth << shift)
            ((Real *)points.records)[row * points.record_pitch + nth] = (Real)sum;
    }
    const int mapped = !BACK && gw_wave_maps_due(&grid, &points, step) ? grid.shots : 0;
    for (int shot = 0; shot < mapped; shot++)
        gw_wave_map_rows(grid, field + shot * apart, gw_wave_rms_share(&grid, &points, step),
                         shot * grid.apart[GW_WAVE_SUMMARY]);
}

template <typename T, bool BACK, typename Real>
GW_DEVICE void update(const gw_wave_scheme<Real> &scheme, const gw_wave_points &points,
                      const tiling &tiles, const arrays &now, gw_wave_at at, Real &check) {
    typedef gw_vector<Real> Vector;
    const gw_wave_grid &grid = scheme.grid;
    const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x);
    const int64_t own = cell + at.shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    const Real *field = (const Real *)grid.field[0] + now.field + own;
    Vector *other = (Vector *)((Real *)grid.field[0] + now.next + own);
    /* These are needed last, so they wait in the L2 cache, and their addresses are found anew. */
    const auto kept = [&](gw_wave_at here) {
        return (Vector *)((Real *)grid.history.kept + now.kept + cell +
                          here.shot * gw_wave_kept_cells(&grid));
    };
    const auto sum = [&](gw_wave_at here) {
        return (Vector *)(BACK ? (Real *)grid.image + own
                               : (Real *)grid.energy + cell +
                                     here.shot * grid.apart[GW_WAVE_SUMMARY]);
    };
    const gw_patch<T> value = {{gw_vector_at(field)}};
    const Vector older = *other;
    const Vector factor =
        gw_vector_at((const Real *)grid.factor + cell + at.shot * grid.apart[GW_WAVE_MODEL]);
    if (now.sums)
        gw_prefetch(sum(at));
    if (BACK && now.sums)
        gw_prefetch(kept(at));
    Vector laplacian =
        gw_wave_laplacian<BACK>(scheme, at, field, value, BACK ? tiles.free_faces : ~0U);
    if (BACK) {
        gw_wave_hear<T, GW_X>(scheme, at, gw_wave_heard<T, GW_X>(grid, at), now.parity, laplacian);
        gw_wave_hear<T, GW_Y>(scheme, at, gw_wave_heard<T, GW_Y>(grid, at), now.parity, laplacian);
        gw_wave_hear<T, GW_Z>(scheme, at, gw_wave_heard<T, GW_Z>(grid, at), now.parity, laplacian);
    }
    at.shot = (int)gw_fresh(at.shot);
    Vector fed = {}, total = {}, change = {};
    if (now.sums)
        total = *sum(at);
    if (BACK && now.sums)
        change = *kept(at);
    Real unfed = 0;
    Vector next = gw_wave_leap<T>(value.row[0], older, factor, laplacian, unfed);
    if (at.z >= points.fed[0] && at.z < points.fed[1]) {
        fed = gw_vector_at(feed_of<Real>(grid, points, tiles, now.parity) + cell +
                           2 * at.shot * tiles.fed_cells);
        GW_FOR_LANES(T, i) next.at[i] += fed.at[i];
    }
    GW_FOR_LANES(T, i) check = fma(next.at[i], (Real)0, check);
    *other = next;
    if (!BACK && now.keeps) {
        GW_FOR_LANES(T, i) change.at[i] = fma(factor.at[i], laplacian.at[i], fed.at[i]);
        *kept(at) = change;
    }
    if (now.sums) {
        GW_FOR_LANES(T, i)
        total.at[i] = fma(next.at[i], BACK ? change.at[i] : next.at[i], total.at[i]);
        *sum(at) = total;
    }
    if (BACK) {
        gw_wave_answer<T, GW_X>(grid, at, gw_wave_heard<T, GW_X>(grid, at), !now.parity, next);
        gw_wave_answer<T, GW_Y>(grid, at, gw_wave_heard<T, GW_Y>(grid, at), !now.parity, next);
        gw_wave_answer<T, GW_Z>(grid, at, gw_wave_heard<T, GW_Z>(grid, at), !now.parity, next);
    }
}

template <typename Real, bool BACK>
GW_DEVICE arrays arrays_of(const gw_wave_grid &grid, const gw_wave_points &points, int64_t step) {
    const int64_t row = gw_wave_history_row(&grid, step);
    const int64_t second = (const Real *)grid.field[1] - (const Real *)grid.field[0];
    const int parity = (int)step & 1;
    return {parity * second,
            !parity * second,
            row * grid.history.pitch,
            parity,
            row >= 0,
            BACK ? row >= 0 : gw_wave_energy_due(&grid, &points, step + 1)};
}

template <typename T, bool BACK, typename Real>
static __global__ void GW_BOUNDS(THREADS, T::RADIUS <= 4 ? 3 : 2)
    batch_kernel(GW_PARAMETER gw_wave_scheme<Real> scheme, GW_PARAMETER gw_wave_points points,
                 GW_PARAMETER tiling tiles, int64_t first, int64_t last) {
    const gw_wave_grid &grid = scheme.grid;
    __shared__ arrays now; /* the same for all threads, so not worth their registers */
    Real check = 0;
    for (int64_t step = first - 1;; step++) {
        if (step > first)
            observe<Real, BACK>(grid, points, step);
        if (step == last)
            break;
        if (step + 1 < last)
            feed<Real, BACK>(grid, points, tiles, step + 1);
        for (unsigned tile = blockIdx.x; step >= first && tile < tiles.tiles; tile += gridDim.x) {
            const unsigned band = tile / tiles.across, row = band * ROWS + threadIdx.x / THREADS_X;
            const unsigned plane = row / tiles.height, shot = plane / tiles.depth;
            const int x =
                (tile - band * tiles.across.by) * T::WIDTH + threadIdx.x % THREADS_X * T::LANES;
            const gw_wave_at at = {(int)(plane - shot * tiles.depth.by),
                                   (int)(row - plane * tiles.height.by), x, (int)shot, BACK};
            if (at.shot < grid.shots && x < grid.width)
                update<T, BACK>(scheme, points, tiles, now, at, check);
        }
        __syncthreads();
        if (threadIdx.x == GW_WARP) /* while thread 0 waits for the other blocks */
            now = arrays_of<Real, BACK>(grid, points, step + 1);
        cooperative_groups::this_grid().sync();
    }
    if (check != 0)
        *grid.not_finite = 1;
}

template <typename Real, int REACH>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                        int64_t first, int64_t last) {
    typedef gw_march_shape<Real, 2, REACH, THREADS_X, ROWS, 1> T;
    const int64_t across = gw_divide_up(grid->width, T::WIDTH);
    const int64_t rows = (int64_t)grid->shots * grid->size[GW_Z] * grid->size[GW_Y];
    tiling tiles = {divisor_of(across),
                    divisor_of(grid->size[GW_Y]),
                    divisor_of(grid->size[GW_Z]),
                    (unsigned)(gw_divide_up(rows, ROWS) * across),
                    0,
                    (points->fed[1] - points->fed[0]) * grid->plane};
    for (int face = 0; face < 6; face++)
        tiles.free_faces |= (unsigned)gw_wave_is_free(grid, face / 2, face % 2) << face;
    const int64_t helpers =
        gw_divide_up(points->record_pitch + grid->shots * points->cells, THREADS);
    return gw_launch_cooperative(job, grid->transposed ? GW_WAVE_TRANSPOSED : GW_WAVE_BATCH,
                                 grid->transposed ? batch_kernel<T, true, Real>
                                                  : batch_kernel<T, false, Real>,
                                 tiles.tiles + helpers, THREADS, 0, gw_wave_scheme_from<Real>(grid),
                                 *points, tiles, first, last);
}

gw_status gw_wave_gpu_batch(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}
