/* The step with density or loss, forward and transposed, for any number of shots. A thread takes a
 * few cells, and reads their neighbours through the caches. What needs the final field, with its
 * sources, comes in a second kernel. */
#include "wave/cuda/bricks.cuh"
#include "wave/cuda/medium.cuh"

enum {
    THREADS = GW_WAVE_BRICK_THREADS
};

/* Cells from the first of the arrays of a role. */
GW_DEVICE int64_t cell_of(const gw_wave_grid &grid, gw_wave_role role, gw_wave_at at) {
    return at.shot * grid.apart[role] + gw_wave_cell(&grid, at.z, at.y, at.x);
}

template <int N, typename Real>
GW_DEVICE gw_vector<Real, N> &kept_field_at(const gw_wave_grid &grid,
                                            const gw_wave_moment<Real> &now, gw_wave_at at) {
    return gw_lanes_at<N>(now.kept_field + at.shot * gw_wave_kept_field_cells(&grid) +
                          gw_wave_cell(&grid, at.z, at.y, at.x));
}

/* ---- The step ---- */

/* The same address. Hiding where it came from makes each neighbour's one sum, not a product too. */
template <typename Real>
GW_DEVICE const Real *settled(const Real *cells) {
    asm("" : "+l"(cells));
    __builtin_assume(__isGlobal(cells));
    return cells;
}

/* Blocks for each multiprocessor that the lines' registers leave room for. */
constexpr int resident_blocks(int line_bytes) {
    return line_bytes <= 16 ? 4 : line_bytes <= 32 ? 3 : line_bytes <= 64 ? 2 : 1;
}

template <typename Real, int R, int N>
static __global__ void GW_BOUNDS(THREADS, resident_blocks(sizeof(Real) * R * N))
    forward_kernel(GW_PARAMETER gw_wave_medium<Real> scheme, GW_PARAMETER gw_wave_bricks bricks,
                   GW_PARAMETER gw_wave_moment<Real> now) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    if (!gw_wave_find<N>(grid, bricks, blockIdx.x, at))
        return;
    const int64_t model = cell_of(grid, GW_WAVE_MODEL, at),
                  state = cell_of(grid, GW_WAVE_STATE, at);
    const Real *field = settled((const Real *)grid.field[now.parity] + state);
    const Real *density = settled((const Real *)grid.density + model);
    const auto past = gw_wave_load_past<N, Real>(grid, now.parity, model, state);
    const gw_vector<Real, N> value = gw_lanes_at<N>(field);
    gw_vector<Real, N> sum =
        gw_wave_forward_around<GW_Z, R, N>(scheme, at, field, density, grid.plane);
    if (grid.ndim == 3)
        sum += gw_wave_forward_around<GW_Y, R, N>(scheme, at, field, density, (int)grid.pitch);
    sum += gw_wave_forward_around<GW_X, R, N>(scheme, at, field, density, 1);
    sum = gw_wave_relax_and_leap(scheme, now.parity, state, past, value, sum);
    if (now.kept)
        gw_wave_kept_at<N>(grid, now.kept, at) = sum;
}

/* One axis's part of a transposed step's Laplacian, and of the density's image. `forward` points at
 * the cells in the kept field, or is NULL. */
template <int AXIS, int R, typename Real, int N, typename Stride>
GW_DEVICE gw_vector<Real, N>
back_along(const gw_wave_medium<Real> &scheme, gw_wave_at at, int parity, const Real *field,
           const Real *density, const Real *forward, Stride stride, gw_vector<Real, N> &image) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_line<Real, R, N> q = gw_wave_field_line<AXIS, R, N>(grid, at, field, stride);
    const gw_vector<Real, N> slope = gw_wave_hear_line<AXIS>(scheme, at, parity, q);
    if (!grid.density)
        return gw_wave_plain_difference(scheme.second[AXIS], q) - slope;
    const gw_wave_line<Real, R, N> rho = gw_wave_load_line<AXIS, R, N>(density, stride);
    const gw_vector<Real, N> d2 =
        gw_wave_dense_difference<true>(scheme.second[AXIS], q, rho) - slope;
    if (forward)
        image += gw_wave_image_line<AXIS>(
            scheme, at, q, gw_wave_field_line<AXIS, R, N>(grid, at, forward, stride), rho);
    return d2;
}

template <typename Real, int R, int N>
static __global__ void GW_BOUNDS(THREADS, resident_blocks(2 * R * N * sizeof(Real)))
    back_kernel(GW_PARAMETER gw_wave_medium<Real> scheme, GW_PARAMETER gw_wave_bricks bricks,
                GW_PARAMETER gw_wave_moment<Real> now) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    if (!gw_wave_find<N>(grid, bricks, blockIdx.x, at))
        return;
    const int64_t model = cell_of(grid, GW_WAVE_MODEL, at),
                  state = cell_of(grid, GW_WAVE_ADJOINT, at);
    const Real *field = settled((const Real *)grid.field[now.parity] + state);
    const Real *density = settled((const Real *)grid.density + model);
    const Real *forward = now.kept_field ? kept_field_at<N>(grid, now, at).at : NULL;
    const auto past = gw_wave_load_past<N, Real>(grid, now.parity, model, state);
    const gw_vector<Real, N> value = gw_lanes_at<N>(field);
    gw_vector<Real, N> image = {};
    if (forward) {
        gw_prefetch(forward);
        image = gw_lanes_at<N>((const Real *)grid.density_image + state);
    }
    gw_vector<Real, N> sum =
        back_along<GW_Z, R>(scheme, at, now.parity, field, density, forward, grid.plane, image);
    if (grid.ndim == 3)
        sum += back_along<GW_Y, R>(scheme, at, now.parity, field, density, forward, (int)grid.pitch,
                                   image);
    sum += back_along<GW_X, R>(scheme, at, now.parity, field, density, forward, 1, image);
    gw_wave_relax_and_leap(scheme, now.parity, state, past, value, sum);
    if (forward)
        gw_lanes_at<N>((Real *)grid.density_image + state) = image;
}

/* ---- Once the new field is final ---- */

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    keep_kernel(GW_PARAMETER gw_wave_medium<Real> scheme, GW_PARAMETER gw_wave_bricks bricks,
                GW_PARAMETER gw_wave_moment<Real> now, bool adds_energy) {
    constexpr int N = GW_LANES<Real>;
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    if (!gw_wave_find<N>(grid, bricks, blockIdx.x, at))
        return;
    const gw_vector<Real> p =
        gw_lanes_at<N>((const Real *)grid.field[!now.parity] + cell_of(grid, GW_WAVE_STATE, at));
    if (adds_energy)
        gw_lanes_at<N>((Real *)grid.energy + cell_of(grid, GW_WAVE_SUMMARY, at)) += p * p;
    if (now.kept_field)
        kept_field_at<N>(grid, now, at) = p;
}

/* The recursion of the strength's image in transposed.h. Returns z. */
template <typename Real, int N>
GW_DEVICE gw_vector<Real, N> unwind(const gw_wave_medium<Real> &scheme, int64_t own,
                                    gw_vector<Real, N> b, gw_vector<Real, N> q) {
    const gw_wave_grid &grid = scheme.grid;
    gw_vector<Real, N> held = {};
    Real at_once = 0;
    for (int l = 0; l < grid.relaxation.count; l++) {
        held += (1 - scheme.rate[l]) * gw_lanes_at<N>((const Real *)grid.unwound[l] + own);
        at_once += scheme.rate[l] * scheme.share[l];
    }
    const gw_vector<Real, N> y = (q + b * held) * gw_reciprocal((Real)1 - at_once * b);
    for (int l = 0; l < grid.relaxation.count; l++) {
        gw_vector<Real, N> &memory = gw_lanes_at<N>((Real *)grid.unwound[l] + own);
        memory += 2 * scheme.rate[l] * (scheme.share[l] * y - memory);
    }
    return held + at_once * y;
}

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    answer_kernel(GW_PARAMETER gw_wave_medium<Real> scheme, GW_PARAMETER gw_wave_bricks bricks,
                  GW_PARAMETER gw_wave_moment<Real> now) {
    typedef gw_march_shape<Real, 2, 1, 1, 1, 1> T;
    constexpr int N = T::LANES;
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    if (!gw_wave_find<N>(grid, bricks, blockIdx.x, at))
        return;
    const int64_t own = cell_of(grid, GW_WAVE_ADJOINT, at);
    const gw_vector<Real> q = gw_lanes_at<N>((const Real *)grid.field[!now.parity] + own);
    gw_vector<Real> change = {}, image;
    if (now.kept) {
        change = gw_wave_kept_at<N>(grid, now.kept, at);
        image = gw_lanes_at<N>((Real *)grid.image + own);
    }
    gw_wave_answer_all<T>(grid, at, !now.parity, q);
    if (grid.strength_image && grid.history.kept) {
        gw_vector<Real> &total = gw_lanes_at<N>((Real *)grid.strength_image + own), so_far = total;
        const Real *b = (const Real *)grid.strength + cell_of(grid, GW_WAVE_MODEL, at);
        total = so_far + unwind(scheme, own, gw_lanes_at<N>(b), q) * change;
    }
    if (now.kept)
        gw_lanes_at<N>((Real *)grid.image + own) = image + q * change;
}

/* ---- Launching ---- */

/* For a kernel whose threads have `lanes` cells each. */
template <typename Kernel, typename Real, typename... Arguments>
static gw_status launch_bricks(const gw_job *job, const char *name, Kernel kernel, int lanes,
                               const gw_wave_medium<Real> &scheme, const Arguments &...arguments) {
    const gw_wave_bricks bricks = gw_wave_bricks_of(&scheme.grid, lanes);
    return gw_launch(job, name, kernel, bricks.count, THREADS, 0, scheme, bricks, arguments...);
}

template <typename Real, int R>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                        int64_t first, int64_t last) {
    /* A thread's cells: as many as its lines have registers for. */
    constexpr int WHOLE = GW_LANES<Real>, FORTH = R <= 4 && WHOLE == 4 ? 4 : 1,
                  BACK = (FORTH + 1) / 2;
    const gw_wave_medium<Real> scheme = gw_wave_medium_from<Real>(grid);
    const bool back = grid->transposed;
    for (int64_t step = first; step < last; step++) {
        const gw_wave_moment<Real> now = gw_wave_moment_of<Real>(grid, step);
        const bool adds_energy = gw_wave_energy_due(grid, points, step + 1);
        if (gw_wave_medium_marches(job, grid))
            GW_TRY(gw_wave_gpu_march_medium(job, grid, step));
        else if (back)
            GW_TRY(launch_bricks(job, GW_WAVE_MEDIUM_TRANSPOSED, back_kernel<Real, R, BACK>, BACK,
                                 scheme, now));
        else
            GW_TRY(launch_bricks(job, GW_WAVE_MEDIUM, forward_kernel<Real, R, FORTH>, FORTH, scheme,
                                 now));
        GW_TRY(gw_wave_gpu_points(job, grid, points, step, true, step > first));
        if (back)
            GW_TRY(launch_bricks(job, "wave echoes", answer_kernel<Real>, WHOLE, scheme, now));
        else if (adds_energy || now.kept_field)
            GW_TRY(launch_bricks(job, "wave history", keep_kernel<Real>, WHOLE, scheme, now,
                                 adds_energy));
        if (points->fired)
            GW_TRY(gw_wave_gpu_image_sources(job, grid, points->fired, step));
    }
    return gw_wave_gpu_points(job, grid, points, last, false, true);
}

gw_status gw_wave_gpu_medium(const gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}
