/* The forward step with density or loss for 3D grids in float32, at orders 6 and 8. A block marches
 * a tile along z. The field and the density stream through a ring in shared memory, which holds the
 * plane to update and those after it; a thread keeps its cells of those before in registers.
 *
 * With density and one mechanism a cell moves 8 values and takes about 200 instructions, which
 * bound it about equally. */
#include "wave/cuda/medium.cuh"

enum {
    R = 4,
    LANES = GW_LANES<float>,
    PLANES_AHEAD = 2,
    RESIDENT_BLOCKS = 3 /* as registers and shared memory both allow */
};

typedef gw_march_shape<float, 3, R, 16, 8, 1> T;

/* A slot has a plane of the field, and then one of the density. */
struct ring {
    static constexpr int SLOTS = R + 1 + PLANES_AHEAD, SLOT = 2 * T::PLANE;
    static constexpr int ACROSS = T::PITCH / LANES;
    static constexpr int COPIES = (T::LINES * ACROSS + T::THREADS - 1) / T::THREADS;
    static constexpr size_t BYTES = SLOTS * SLOT * sizeof(float);
    int offset[COPIES]; /* from the thread's own cells */
    unsigned wanted;    /* for each copy, a bit for the field and one for the density */
    int slot;           /* of the plane to update */

    /* The first cell of the slot that many planes later. */
    __device__ float *after(int planes) const {
        return gw_shared<float>() + (slot + planes - (slot + planes < SLOTS ? 0 : SLOTS)) * SLOT;
    }
};

/* Beside the grid, the field keeps the zeros that the ring starts with. */
GW_DEVICE ring start_ring(const gw_wave_grid &grid, gw_wave_at at, const gw_place &place) {
    ring planes = {};
    for (int i = threadIdx.x; i < planes.SLOTS * planes.SLOT / LANES; i += T::THREADS)
        gw_shared<gw_vector<float>>()[i] = {};
    __syncthreads();
#pragma unroll
    for (int k = 0; k < planes.COPIES; k++) {
        const int i = threadIdx.x + k * T::THREADS;
        const int line = i / planes.ACROSS, column = i % planes.ACROSS * LANES;
        const int y = (int)place.first[GW_Y] + line - T::HALO_Y;
        const int x = (int)place.first[GW_X] + column - T::HALO_X;
        const bool read = line < T::LINES && !gw_ring_is_corner<T>(line, column);
        const bool inside = (unsigned)y < grid.size[GW_Y] && (unsigned)x < grid.width;
        const bool near = y < grid.size[GW_Y] + T::HALO_Y && x < grid.width + T::HALO_X;
        planes.wanted |= ((read && inside) | (read && near && grid.density) << 1) << 2 * k;
        planes.offset[k] = (y - at.y) * (int)grid.pitch + (x - at.x);
    }
    return planes;
}

GW_DEVICE void load_plane(const ring &planes, int later, bool needed, const float *field,
                          const float *density) {
    gw_vector<float> *to = (gw_vector<float> *)planes.after(later) + threadIdx.x;
    const unsigned wanted = needed ? planes.wanted : 0;
#pragma unroll
    for (int k = 0; k < planes.COPIES; k++) {
        if (wanted >> 2 * k & 1)
            gw_async_copy(to + k * T::THREADS, field + planes.offset[k]);
        if (wanted >> 2 * k & 2)
            gw_async_copy(to + k * T::THREADS + T::PLANE / LANES, density + planes.offset[k]);
    }
    gw_async_commit();
}

/* The line along z through `spot` of each slot, after the planes `before`. */
GW_DEVICE gw_wave_line<float, R, LANES> column(const ring &planes, int spot,
                                               const gw_vector<float> *before) {
    gw_wave_line<float, R, LANES> line;
    GW_FOR_LINE(R, r) line[r] = r < 0 ? before[R + r] : gw_lanes_at<LANES>(planes.after(r) + spot);
    return line;
}

/* What a plane needs last waits in the L2 cache, and takes no registers. */
GW_DEVICE void prefetch_past(const gw_wave_grid &grid, int parity, int64_t model, int64_t state) {
    gw_prefetch((const float *)grid.field[!parity] + state);
    gw_prefetch((const float *)grid.factor + model);
    if (grid.strength) {
        gw_prefetch((const float *)grid.strength + model);
        gw_prefetch((const float *)grid.relaxed[0] + state);
    }
}

static __global__ void GW_BOUNDS(T::THREADS, RESIDENT_BLOCKS)
    march_kernel(GW_PARAMETER gw_march march, GW_PARAMETER gw_wave_medium<float> scheme,
                 GW_PARAMETER gw_wave_moment<float> now) {
    constexpr int LEAD = R + PLANES_AHEAD;
    const gw_wave_grid &grid = scheme.grid;
    const float *field = (const float *)grid.field[now.parity],
                *density = (const float *)grid.density;
    const gw_place place = gw_march_place<T>(march);
    gw_wave_at at = {(int)place.first[GW_Z], (int)place.first[GW_Y] + place.y,
                     (int)place.first[GW_X] + place.x, (int)place.layer};
    const bool inside = at.y < grid.size[GW_Y] && at.x < grid.width;
    const int spot = (place.y + R) * T::PITCH + place.x + T::HALO_X, end = at.z + place.size[GW_Z];
    int64_t model = gw_wave_cell(&grid, at.z, at.y, at.x) + at.shot * grid.apart[GW_WAVE_MODEL];
    int64_t state = gw_wave_cell(&grid, at.z, at.y, at.x) + at.shot * grid.apart[GW_WAVE_STATE];
    ring planes = start_ring(grid, at, place);
#pragma unroll 1
    for (int k = 0; k < LEAD; k++)
        load_plane(planes, k, at.z + k < end + R, field + state + k * grid.plane,
                   density + model + k * grid.plane);
    gw_vector<float> before[2][R] = {};
#pragma unroll
    for (int r = 0; r < R; r++) {
        if (inside)
            before[0][r] = gw_lanes_at<LANES>(field + state + (r - R) * grid.plane);
        if (inside && density)
            before[1][r] = gw_lanes_at<LANES>(density + model + (r - R) * grid.plane);
    }
#pragma unroll 1
    for (; at.z < end; at.z++, model += grid.plane, state += grid.plane) {
        gw_async_wait(PLANES_AHEAD);
        __syncthreads();
        load_plane(planes, LEAD, at.z + PLANES_AHEAD < end, field + state + LEAD * grid.plane,
                   density + model + LEAD * grid.plane);
        if (inside) {
            prefetch_past(grid, now.parity, model, state);
            const float *own = planes.after(0) + spot;
            gw_wave_line<float, R, LANES> p = column(planes, spot, before[0]);
            gw_wave_mirror_line<GW_Z>(grid, at, field + state, grid.plane, p);
            gw_vector<float> sum = gw_wave_forward_along<GW_Z>(
                scheme, at, p, [&] { return column(planes, spot + T::PLANE, before[1]); });
#pragma unroll
            for (int k = 0; k < 2; k++) {
#pragma unroll
                for (int r = 0; r < R; r++)
                    before[k][r] =
                        r + 1 < R ? before[k][r + 1] : gw_lanes_at<LANES>(own + k * T::PLANE);
            }
            sum +=
                gw_wave_forward_around<GW_Y, R, LANES>(scheme, at, own, own + T::PLANE, T::PITCH);
            const auto past = gw_wave_load_past<LANES, float>(grid, now.parity, model, state);
            sum += gw_wave_forward_around<GW_X, R, LANES>(scheme, at, own, own + T::PLANE, 1);
            sum = gw_wave_relax_and_leap(scheme, now.parity, state, past, before[0][R - 1], sum);
            if (now.kept)
                gw_wave_kept_at<LANES>(grid, now.kept, at) = sum;
        }
        planes.slot = planes.slot + 1 == planes.SLOTS ? 0 : planes.slot + 1;
    }
}

gw_status gw_wave_gpu_march_medium(const gw_job *job, const gw_wave_grid *grid, int64_t step) {
    gw_march march = {};
    march.first[GW_Z] = grid->updated[0];
    march.end[GW_Z] = grid->updated[1];
    march.end[GW_Y] = grid->size[GW_Y];
    march.end[GW_X] = grid->width;
    march.layers = grid->shots;
    return gw_march_launch<T>(
        job, GW_WAVE_MEDIUM_MARCH, march_kernel, RESIDENT_BLOCKS, ring::BYTES - gw_ring_bytes<T>(0),
        march, gw_wave_medium_from<float>(grid), gw_wave_moment_of<float>(grid, step));
}

bool gw_wave_medium_marches(const gw_job *job, const gw_wave_grid *grid) {
    return grid->ndim == 3 && grid->dtype == GW_FLOAT32 && grid->reach == R && !grid->transposed &&
           ring::BYTES <= job->gpu.shared_bytes && !gw_probe_bars(job->probe, GW_WAVE_MEDIUM_MARCH);
}
