/* The wave step for large 3D grids. A block marches a tile of 8 rows along z, the field streaming
 * through a ring in shared memory. When a plane arrives, a thread takes its 16 bytes' derivatives
 * along x and y, and holds their sum in registers, beside a column of the field, until the planes
 * after it have come. Absorbing layers are updated in the same pass.
 *
 * Memory bounds it: 4 values a cell, and 6 more for each layer that the cell lies in. */
#include "wave/cuda/cells.cuh"
#include "wave/cuda/points.cuh"

enum {
    THREADS_X = 16,
    ROWS = 8, /* taller tiles read less halo, but leave too few registers for the layers */
    PLANES_AHEAD = 2,
    LAYERED_CHUNK = 64, /* planes; blocks in a layer are slow, and short ones end more evenly */
    POINT_THREADS = 256,
    POINT_BLOCKS_PER_MULTIPROCESSOR = 8
};

/* Blocks for each multiprocessor that the column's registers leave room for. */
constexpr int resident_blocks(int reach) {
    return reach <= 6 ? 3 : 2;
}

/* The stencil's ring without its boundary rules, which cost a tenth of the speed. Cells beside the
 * grid keep the zeros that the ring starts with; the planes before and after it lie in memory. */
template <typename T>
struct plain_ring {
    static constexpr int ACROSS = T::PITCH / T::LANES;
    static constexpr int COPIES = (T::LINES * ACROSS + T::THREADS - 1) / T::THREADS;
    const typename T::Real *from[COPIES];
    bool wanted[COPIES];
    int slot; /* the first cell of the next one to fill */
};

template <typename T>
GW_DEVICE void load_plane(plain_ring<T> &ring, bool needed, int64_t plane) {
    typename T::Vector *to = (typename T::Vector *)(gw_ring_slot<T>(0) + ring.slot) + threadIdx.x;
#pragma unroll
    for (int k = 0; k < ring.COPIES; k++) {
        if (needed && ring.wanted[k])
            gw_async_copy(to + k * T::THREADS, (const char *)ring.from[k]);
        ring.from[k] += plane;
    }
    gw_async_commit();
    ring.slot = ring.slot == PLANES_AHEAD * T::PLANE ? 0 : ring.slot + T::PLANE;
}

template <typename T>
GW_DEVICE plain_ring<T> start_ring(const gw_wave_grid &grid, const typename T::Real *field,
                                   const gw_place &place) {
    plain_ring<T> ring;
    ring.slot = 0;
    gw_ring_fill<T>(gw_ring_slot<T>(0), PLANES_AHEAD + 1, 0);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < ring.COPIES; k++) {
        const int i = threadIdx.x + k * T::THREADS;
        const int line = i / ring.ACROSS, column = i % ring.ACROSS * T::LANES;
        const int y = (int)place.first[GW_Y] + line - T::HALO_Y;
        const int x = (int)place.first[GW_X] + column - T::HALO_X;
        ring.wanted[k] = line < T::LINES && !gw_ring_is_corner<T>(line, column) &&
                         (unsigned)y < grid.size[GW_Y] && (unsigned)x < grid.width;
        ring.from[k] = field + gw_wave_cell(&grid, place.first[GW_Z] - T::RADIUS, y, x);
    }
    for (int k = 0; k < PLANES_AHEAD; k++)
        load_plane(ring, true, grid.plane);
    return ring;
}

template <typename T, typename Real>
static __global__ void GW_BOUNDS(T::THREADS, resident_blocks(T::RADIUS))
    march_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_wave_scheme<Real> scheme,
                 const Real *field, Real *next) {
    constexpr int R = T::RADIUS;
    const gw_wave_grid &grid = scheme.grid;
    const gw_place place = gw_march_place<T>(march);
    const int first = (int)place.first[GW_Z], planes = place.size[GW_Z];
    const int y = (int)place.first[GW_Y] + place.y, x = (int)place.first[GW_X] + place.x;
    plain_ring<T> ring = start_ring<T>(grid, field, place);
    /* 0 for a thread outside the grid, which only helps to fill the ring. */
    const unsigned own_planes =
        gw_keep(place.y < place.size[GW_Y] && place.x < place.size[GW_X] ? planes : 0);
    const unsigned x_edges = gw_keep(gw_wave_edges(scheme, GW_X, x, T::LANES));
    const unsigned y_edges = gw_keep(gw_wave_edges(scheme, GW_Y, y, 1));
    const int spot = gw_keep((place.y + R) * T::PITCH + place.x + T::HALO_X);
    int64_t cell = gw_wave_cell(&grid, first - 2 * R, y, x);
    gw_pending<T> pending = {};
    gw_delay<T> delay = {};
    Real check = 0;
#pragma unroll 1
    for (int z = -2 * R; z < planes; z++, cell += grid.plane) {
        const bool updates = (unsigned)z < own_planes;
        gw_vector<Real> older, factor;
        if (updates) {
            older = gw_vector_at(next + cell);
            factor = gw_vector_at((const Real *)grid.factor + cell);
            gw_prefetch(next + cell + grid.plane);
            gw_prefetch((const Real *)grid.factor + cell + grid.plane);
        }
        gw_async_wait(PLANES_AHEAD);
        __syncthreads();
        load_plane(ring, z + PLANES_AHEAD < planes, grid.plane);
        const Real *own = gw_ring_slot<T>(0) + ring.slot + spot; /* plane z + R */
        const gw_patch<T> value = gw_patch_read<T>(own);
        gw_patch<T> sum = {};
        if ((unsigned)(z + R) < own_planes)
            sum = gw_wave_in_plane(scheme, {first + z + R, y, x}, x_edges, y_edges, true, own,
                                   T::PITCH, value);
        sum = gw_star_z(pending, scheme.second[GW_Z], value, sum);
        const gw_vector<Real> centre = gw_delay_push(delay, value).row[0];
        if (!updates)
            continue;
        gw_wave_across_rows<T, GW_Z>(scheme, {first + z, y, x},
                                     gw_wave_edges(scheme, GW_Z, first + z, 1), field + cell,
                                     grid.plane, centre, sum.row[0]);
        *(gw_vector<Real> *)(next + cell) =
            gw_wave_leap<T>(centre, older, factor, sum.row[0], check);
    }
    if (check != 0)
        *grid.not_finite = 1;
}

/* After step `step`: feeds the new field, and observes the one that the step began with. */
template <typename Real>
static __global__ void __launch_bounds__(POINT_THREADS)
    points_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_points points, int64_t step,
                  bool injects, bool observes) {
    if (injects)
        gw_wave_inject_all<Real>(grid, points, step);
    if (observes)
        gw_wave_observe<Real>(grid, points, step);
}

template <typename Real>
static gw_status launch_points(const gw_job *job, const gw_wave_grid *grid,
                               const gw_wave_points *points, int64_t step, bool injects,
                               bool observes) {
    const int64_t most = job->gpu.multiprocessors * POINT_BLOCKS_PER_MULTIPROCESSOR;
    const int64_t blocks = gw_wave_maps_due(grid, points, step)
                               ? most
                               : gw_divide_up(points->cells, POINT_THREADS) +
                                     gw_divide_up(points->receivers * GW_WAVE_TAPS, POINT_THREADS);
    return gw_launch(job, "wave points", points_kernel<Real>, (unsigned)gw_clamp(blocks, 1, most),
                     POINT_THREADS, 0, *grid, *points, step, injects, observes);
}

template <typename Real, int REACH>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                        int64_t first, int64_t last) {
    typedef gw_march_shape<Real, 3, REACH, THREADS_X, ROWS, 1> T;
    static_assert(gw_ring_bytes<T>(PLANES_AHEAD) <= GW_PLAIN_SHARED_BYTES, "every GPU has room");
    gw_wave_scheme<Real> scheme = gw_wave_scheme_from<Real>(grid);
    gw_march march = {};
    march.first[GW_Z] = grid->updated[0];
    march.end[GW_Z] = grid->updated[1];
    march.end[GW_Y] = grid->size[GW_Y];
    march.end[GW_X] = grid->width;
    march.layers = 1;
    march.ahead = march.least_ahead = PLANES_AHEAD;
    const int planes = grid->updated[1] - grid->updated[0];
    if (grid->layer[GW_X][0] && planes > 4 * LAYERED_CHUNK)
        march.chunk = (int)gw_divide_up(planes, gw_min(planes / LAYERED_CHUNK, GW_MAX_GRID_YZ));
    for (int64_t step = first; step < last; step++) {
        GW_TRY(gw_march_launch<T>(job, GW_WAVE_MARCH, march_kernel<T, Real>, resident_blocks(REACH),
                                  0, march, scheme, (const Real *)grid->field[step % 2],
                                  (Real *)grid->field[(step + 1) % 2]));
        GW_TRY(launch_points<Real>(job, grid, points, step, true, step > first));
    }
    return launch_points<Real>(job, grid, points, last, false, true);
}

gw_status gw_wave_gpu_march(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}

gw_status gw_wave_gpu_observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                              int64_t step) {
    return grid->dtype == GW_FLOAT64 ? launch_points<double>(job, grid, points, step, false, true)
                                     : launch_points<float>(job, grid, points, step, false, true);
}
