/* The wave step for large 3D grids. A block marches a tile of 8 rows along z, the field streaming
 * through a ring in shared memory. When a plane arrives, a thread takes its 16 bytes' derivatives
 * along x and y, and holds their sum in registers, beside a column of the field, until the planes
 * after it have come. Absorbing layers are updated in the same pass.
 *
 * At orders 6 and 8 in float32 it also takes both halves of a gradient, with layers.cu.
 *
 * Memory bounds it: 4 values a cell, and 6 more for each layer that the cell lies in. */
#include "wave/cuda/halves.cuh"

enum part {
    ALONE, /* a step that is no part of a gradient; its sources come after it */
    FORWARD,
    BACKWARD
};

enum {
    THREADS_X = 16,
    ROWS = 8, /* taller tiles read less halo, but leave too few registers for the layers */
    PLANES_AHEAD = 2,
    /* Blocks in a layer are slow, and many short ones end more evenly. */
    LAYERED_CHUNK = 64, /* planes */
    LAYERED_ROUNDS = 8, /* of blocks, if that leaves chunks over twice as long as their start */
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

/* What layers.cu found that the layers along an axis add to the cells' Laplacian. */
template <typename T, int AXIS>
GW_DEVICE gw_vector<float> load_term(const gw_wave_grid &grid, gw_wave_at at) {
    const unsigned sides = gw_wave_heard<T, AXIS>(grid, at);
    return sides ? *gw_wave_term_at<AXIS>(grid, sides >> 1, at) : gw_vector<float>{};
}

/* gw_star_z(), with the roundings of gw_wave_laplacian(). Left alone, the compiler rounds the
 * farthest product apart, since the first and the last sums share it. */
template <typename T, typename Real>
GW_DEVICE gw_patch<T> push_plane(gw_pending<T> &pending, const Real *weight,
                                 const gw_patch<T> &value, const gw_patch<T> &in_plane) {
    gw_patch<T> done = pending.sum[0];
    gw_wave_add<T>(weight[T::RADIUS], value.row[0], done.row[0]);
    gw_star_z(pending, weight, value, in_plane);
    return done;
}

template <typename T, part PART, typename Real>
static __global__ void GW_BOUNDS(T::THREADS, resident_blocks(T::RADIUS))
    march_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_wave_scheme<Real> scheme,
                 GW_PARAMETER gw_wave_points points, GW_PARAMETER gw_wave_turn now,
                 const Real *field, Real *next) {
    constexpr int R = T::RADIUS;
    constexpr bool BACK = PART == BACKWARD;
    const gw_wave_grid &grid = scheme.grid;
    const gw_place place = gw_march_place<T>(march);
    const int first = (int)place.first[GW_Z], planes = place.size[GW_Z];
    const int y = (int)place.first[GW_Y] + place.y, x = (int)place.first[GW_X] + place.x;
    plain_ring<T> ring = start_ring<T>(grid, field, place);
    /* 0 for a thread outside the grid, which only helps to fill the ring. */
    const unsigned own_planes =
        gw_keep(place.y < place.size[GW_Y] && place.x < place.size[GW_X] ? planes : 0);
    const unsigned x_edges = gw_keep(gw_wave_edges_at(scheme, BACK, GW_X, x, T::LANES));
    const unsigned y_edges = gw_keep(gw_wave_edges_at(scheme, BACK, GW_Y, y, 1));
    const int spot = gw_keep((place.y + R) * T::PITCH + place.x + T::HALO_X);
    int64_t cell = gw_wave_cell(&grid, first - 2 * R, y, x);
    gw_pending<T> pending = {};
    gw_delay<T> delay = {};
    Real check = 0;
#pragma unroll 1
    for (int z = -2 * R; z < planes; z++, cell += grid.plane) {
        const bool updates = (unsigned)z < own_planes;
        const gw_wave_at at = {first + z, y, x, 0, BACK};
        gw_wave_half<Real, BACK, true> half = {grid, now, cell};
        gw_vector<Real> older, factor;
        if (updates) {
            older = gw_vector_at(next + cell);
            factor = gw_vector_at((const Real *)grid.factor + cell);
            gw_prefetch(next + cell + grid.plane);
            gw_prefetch((const Real *)grid.factor + cell + grid.plane);
        }
        if (updates && PART != ALONE) {
            half.load(points, at);
            half.prefetch(0, grid.plane);
        }
        gw_vector<float> terms[3];
        if (updates && PART == BACKWARD) {
            terms[GW_Z] = load_term<T, GW_Z>(grid, at);
            terms[GW_Y] = load_term<T, GW_Y>(grid, at);
            terms[GW_X] = load_term<T, GW_X>(grid, at);
        }
        gw_async_wait(PLANES_AHEAD);
        __syncthreads();
        load_plane(ring, z + PLANES_AHEAD < planes, grid.plane);
        const Real *own = gw_ring_slot<T>(0) + ring.slot + spot; /* plane z + R */
        const gw_patch<T> value = gw_patch_read<T>(own);
        gw_patch<T> sum = {};
        if ((unsigned)(z + R) < own_planes)
            sum = gw_wave_in_plane(scheme, {first + z + R, y, x, 0, BACK}, x_edges, y_edges, true,
                                   own, T::PITCH, value);
        sum = push_plane(pending, scheme.second[GW_Z], value, sum);
        const gw_vector<Real> centre = gw_delay_push(delay, value).row[0];
        if (!updates)
            continue;
        gw_wave_across_rows<T, GW_Z>(scheme, at, gw_wave_edges_at(scheme, BACK, GW_Z, at.z, 1),
                                     field + cell, grid.plane, centre, sum.row[0]);
        if constexpr (PART == BACKWARD)
            for (int axis = 0; axis < 3; axis++)
                gw_wave_add<T>(1.0F, terms[axis], sum.row[0]);
        if (PART == ALONE)
            *(gw_vector<Real> *)(next + cell) =
                gw_wave_leap<T>(centre, older, factor, sum.row[0], check);
        else
            gw_wave_finish<T>(half, at, centre, older, factor, sum.row[0], next + cell, check);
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

template <typename Kernel>
static gw_status launch_points(const gw_job *job, Kernel kernel, const gw_wave_grid *grid,
                               const gw_wave_points *points, int64_t step, bool fires,
                               bool observes) {
    const int64_t most = job->gpu.multiprocessors * POINT_BLOCKS_PER_MULTIPROCESSOR;
    const int64_t blocks = gw_wave_maps_due(grid, points, step)
                               ? most
                               : gw_divide_up(points->cells, POINT_THREADS) +
                                     gw_divide_up(points->receivers * GW_WAVE_TAPS, POINT_THREADS);
    return gw_launch(job, "wave points", kernel, (unsigned)gw_clamp(blocks, 1, most), POINT_THREADS,
                     0, *grid, *points, step, fires, observes);
}

/* Before step `step` of a gradient: works out its feed, and observes the field. */
static __global__ void __launch_bounds__(POINT_THREADS)
    feed_kernel(GW_PARAMETER gw_wave_grid grid, GW_PARAMETER gw_wave_points points, int64_t step,
                bool feeds, bool observes) {
    const gw_wave_crew crew = {(int)(blockIdx.x * POINT_THREADS + threadIdx.x),
                               (int)gridDim.x * POINT_THREADS, 0, 1};
    if (feeds && grid.transposed)
        gw_wave_feed<float, true>(grid, points, crew, step);
    else if (feeds)
        gw_wave_feed<float, false>(grid, points, crew, step);
    if (observes)
        gw_wave_observe<float>(grid, points, step);
}

/* Planes for each block of a grid with layers. */
template <typename T>
static int layered_chunk(const gw_job *job, const gw_wave_grid *grid) {
    const int64_t planes = grid->updated[1] - grid->updated[0];
    const int64_t tiles =
        gw_divide_up(grid->width, T::WIDTH) * gw_divide_up(grid->size[GW_Y], ROWS);
    const int64_t blocks = LAYERED_ROUNDS * resident_blocks(T::RADIUS) * job->gpu.multiprocessors;
    const int64_t chunk = gw_clamp(planes * tiles / blocks, 4 * T::RADIUS + 2, LAYERED_CHUNK);
    return (int)gw_divide_up(planes, gw_clamp(planes / chunk, 1, GW_MAX_GRID_YZ));
}

/* The energy and the image go through memory in every second step only. That step has both fields,
 * and adds them in their order. */
template <typename Real>
static gw_wave_turn paired_turn(const gw_wave_grid *grid, const gw_wave_points *points,
                                int64_t step, int64_t first, int64_t last) {
    const bool second = (step - first) % 2;
    const int64_t other = second ? step - 1 : step + 1;
    gw_wave_turn now = gw_wave_turn_of<Real>(*grid, *points, step);
    if (now.sums && other < last && gw_wave_turn_of<Real>(*grid, *points, other).sums)
        now.sums = now.catches_up = second;
    return now;
}

template <typename Real, int REACH, part PART = ALONE>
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
    if (grid->layer[GW_X][0])
        march.chunk = layered_chunk<T>(job, grid);
    for (int64_t step = first; step < last; step++) {
        if (PART != ALONE)
            GW_TRY(launch_points(job, feed_kernel, grid, points, step, true, step > first));
        if (PART == BACKWARD)
            GW_TRY(gw_wave_gpu_layers(job, grid, step));
        GW_TRY(gw_march_launch<T>(
            job, PART == BACKWARD ? GW_WAVE_MARCH_TRANSPOSED : GW_WAVE_MARCH,
            march_kernel<T, PART, Real>, resident_blocks(REACH), 0, march, scheme, *points,
            paired_turn<Real>(grid, points, step, first, last), (const Real *)grid->field[step % 2],
            (Real *)grid->field[(step + 1) % 2]));
        if (PART == ALONE)
            GW_TRY(launch_points(job, points_kernel<Real>, grid, points, step, true, step > first));
    }
    return launch_points(job, points_kernel<Real>, grid, points, last, false, true);
}

gw_status gw_wave_gpu_march_half(const gw_job *job, const gw_wave_grid *grid,
                                 const gw_wave_points *points, int64_t first, int64_t last) {
    return grid->transposed ? launch<float, 4, BACKWARD>(job, grid, points, first, last)
                            : launch<float, 4, FORWARD>(job, grid, points, first, last);
}

gw_status gw_wave_gpu_march(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}

gw_status gw_wave_gpu_observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                              int64_t step) {
    return launch_points(job,
                         grid->dtype == GW_FLOAT64 ? points_kernel<double> : points_kernel<float>,
                         grid, points, step, false, true);
}
