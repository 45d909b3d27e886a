/* The sums of a refinement step on a GPU. A block holds a tile of one plane of both sides in shared
 * memory; in a volume, filtered along z as it is loaded, with its slopes. A thread walks down a
 * column of it, filters each row along x, and queues the results in registers to filter along y.
 * Multiply-adds bound it in an image, and the L2 cache in a volume. */
#include "register/cuda/gpu.cuh"

enum {
    HALO = GW_TAPS - 1,
    COLUMNS = 64,
    GROUPS = 2, /* of threads, one above the other */
    THREADS = COLUMNS * GROUPS,
    PITCH = COLUMNS + HALO,
    MOST_TILES = 64 /* in a block, whose sums are in the type of the arithmetic */
};

/* Of a thread's column. A volume's four planes then fit in 48 KiB. */
template <typename Real>
constexpr int ROWS = 64 / sizeof(Real);

template <typename Real>
constexpr int PLANE_CELLS = (GROUPS * ROWS<Real> + HALO) * PITCH;

template <typename Real>
struct filter {
    Real value[GW_TAPS], slope[GW_TAPS];
};

/* In shared memory, ahead of the planes. */
template <typename Real>
struct head {
    double spare[THREADS / GW_WARP];
    filter<Real> along[2][3];
};

/* ---- Loading ---- */

GW_DEVICE int64_t clamped(const gw_stack &form, int axis, int64_t cell) {
    return gw_clamp(cell, 0, form.size[axis] - 1) * form.stride[axis];
}

/* A scaled cell, or for a missing one the mean of its opposite neighbours. */
template <typename Real>
GW_RARELY Real filled_cell(const gw_stack &form, const gw_side &side, int64_t z, int64_t y,
                           int64_t x) {
    const auto read = [&](int axis, int by) {
        const char *at = side.data + clamped(form, GW_Z, z + (axis == GW_Z ? by : 0)) +
                         clamped(form, GW_Y, y + (axis == GW_Y ? by : 0)) +
                         clamped(form, GW_X, x + (axis == GW_X ? by : 0));
        return (gw_load<Real>(form, at) - (Real)side.centre) * (Real)side.scale;
    };
    const Real own = read(GW_X, 0);
    if (isfinite(own))
        return own;
    Real sum = 0, count = 0;
#pragma unroll 1
    for (int axis = form.size[GW_Z] == 1; axis < 3; axis++) {
        const Real two = read(axis, -1) + read(axis, 1);
        sum += isfinite(two) ? two : 0;
        count += isfinite(two) ? 2 : 0;
    }
    return sum / count;
}

/* `corner` is the first cell that the taps reach. The slopes follow the values. */
template <typename Real, bool DEEP>
GW_DEVICE void load_plane(const gw_stack &form, const gw_side &side, const int64_t corner[3],
                          const filter<Real> &along_z, Real *plane) {
    constexpr int PLANES = DEEP ? GW_TAPS : 1, CELLS = PLANE_CELLS<Real>;
    const int thread = threadIdx.y * COLUMNS + threadIdx.x;
    const Real centre = (Real)side.centre, scale = (Real)side.scale;
    const auto keep = [&](int i, auto read) {
        Real value = 0, slope = 0;
#pragma unroll
        for (int k = 0; k < PLANES; k++) {
            const Real cell = read(k);
            value += DEEP ? along_z.value[k] * cell : cell;
            slope += along_z.slope[k] * cell;
        }
        plane[i] = value;
        if (DEEP)
            plane[CELLS + i] = slope;
        return value;
    };
    const char *planes[PLANES];
#pragma unroll
    for (int k = 0; k < PLANES; k++)
        planes[k] = side.data + clamped(form, GW_Z, corner[GW_Z] + k);
    Real probe = 0;
    gw_with_decoder<Real>(form, [&](auto decode) {
#pragma unroll(DEEP ? 1 : 5)
        for (int i = thread; i < CELLS; i += THREADS) {
            const int64_t offset = clamped(form, GW_Y, corner[GW_Y] + i / PITCH) +
                                   clamped(form, GW_X, corner[GW_X] + i % PITCH);
            probe += 0 * keep(i, [&](int k) {
                         typedef typename decltype(decode)::Raw Raw;
                         return (decode(__ldg((const Raw *)(planes[k] + offset))) - centre) * scale;
                     });
        }
    });
#pragma unroll 1
    for (int i = thread; i < CELLS && probe != 0; i += THREADS)
        if (!isfinite(plane[i]))
            keep(i, [&](int k) {
                return filled_cell<Real>(form, side, corner[GW_Z] + k, corner[GW_Y] + i / PITCH,
                                         corner[GW_X] + i % PITCH);
            });
}

/* ---- Filtering ---- */

template <typename Real>
GW_DEVICE Real apply(const Real (&taps)[GW_TAPS], const Real *cells) {
    Real sum = taps[0] * cells[0];
#pragma unroll
    for (int i = 1; i < GW_TAPS; i++)
        sum += taps[i] * cells[i];
    return sum;
}

/* One side's latest rows, filtered along x. */
template <typename Real, bool DEEP>
struct queue {
    Real values[GW_TAPS], x_slopes[GW_TAPS], z_slopes[GW_TAPS];

    __device__ __forceinline__ void push(const filter<Real> &along_x, const Real *cells) {
#pragma unroll
        for (int i = 0; i < HALO; i++)
            values[i] = values[i + 1], x_slopes[i] = x_slopes[i + 1], z_slopes[i] = z_slopes[i + 1];
        values[HALO] = apply(along_x.value, cells);
        x_slopes[HALO] = apply(along_x.slope, cells);
        z_slopes[HALO] = DEEP ? apply(along_x.value, cells + PLANE_CELLS<Real>) : 0;
    }

    __device__ __forceinline__ Real read(const filter<Real> &along_y, Real gradient[3]) const {
        gradient[GW_Z] = apply(along_y.value, z_slopes);
        gradient[GW_Y] = apply(along_y.slope, values);
        gradient[GW_X] = apply(along_y.value, x_slopes);
        return apply(along_y.value, values);
    }
};

template <typename Real, bool DEEP>
GW_DEVICE void sum_column(const head<Real> &taps, const Real *planes, int rows,
                          Real (&sums)[GW_SUMS]) {
    constexpr int SIDE_CELLS = (1 + DEEP) * PLANE_CELLS<Real>;
    const Real *cells = planes + threadIdx.y * ROWS<Real> * PITCH + threadIdx.x;
    queue<Real, DEEP> fixed = {}, moving = {};
#pragma unroll
    for (int y = -HALO; y < ROWS<Real>; y++, cells += PITCH) {
        fixed.push(taps.along[GW_FIXED][GW_X], cells);
        moving.push(taps.along[GW_MOVING][GW_X], cells + SIDE_CELLS);
        if (y < 0)
            continue;
        Real g[3], h[3];
        const Real a = fixed.read(taps.along[GW_FIXED][GW_Y], g);
        const Real b = moving.read(taps.along[GW_MOVING][GW_Y], h);
        if (y < rows && isfinite(a + b))
            GW_SUMS_ADD(sums, !DEEP, 1, a, g, b, h);
    }
}

template <typename Real>
GW_DEVICE void set_taps(const gw_pair &pair, head<Real> &taps) {
    const int side = threadIdx.y, axis = threadIdx.x;
    if (axis >= 3)
        return;
    const gw_taps exact = gw_taps_at(side == GW_MOVING ? pair.fraction[axis] : 0);
#pragma unroll
    for (int i = 0; i < GW_TAPS; i++) {
        taps.along[side][axis].value[i] = (Real)exact.value[i];
        taps.along[side][axis].slope[i] = (Real)exact.slope[i];
    }
}

/* A block takes a run of a pair's tiles, along z first so that it finds its planes in the cache. */
template <typename Real, bool DEEP>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 && !DEEP ? 3 : 2)
    compare_kernel(GW_PARAMETER gw_pairs pairs, unsigned parts, double *results) {
    constexpr int HEIGHT = GROUPS * ROWS<Real>;
    const gw_pair &pair = pairs.at[blockIdx.x / parts];
    head<Real> &taps = *gw_shared<head<Real>>();
    Real *planes = (Real *)(&taps + 1), sums[GW_SUMS] = {};
    const int64_t depth = pair.size[GW_Z], along = gw_divide_up(pair.size[GW_X], COLUMNS);
    const int64_t tiles = depth * along * gw_divide_up(pair.size[GW_Y], HEIGHT);
    const int64_t each = gw_divide_up(tiles, parts), first = blockIdx.x % parts * each;
    set_taps(pair, taps);
    for (int64_t tile = first; tile < gw_min(first + each, tiles); tile++) {
        const int64_t place = DEEP ? tile / depth : tile;
        const int64_t at[] = {DEEP ? tile % depth : 0, place / along * HEIGHT,
                              place % along * COLUMNS};
        __syncthreads();
#pragma unroll 1
        for (int side = 0; side < 2; side++) {
            int64_t corner[3];
#pragma unroll
            for (int axis = 0; axis < 3; axis++)
                corner[axis] =
                    pair.start[axis] + at[axis] - GW_TAPS_BEFORE + side * pair.whole[axis];
            load_plane<Real, DEEP>(pairs.form[side], pair.side[side], corner,
                                   taps.along[side][GW_Z],
                                   planes + side * (1 + DEEP) * PLANE_CELLS<Real>);
        }
        __syncthreads();
        const int64_t rows = pair.size[GW_Y] - at[GW_Y] - threadIdx.y * ROWS<Real>;
        if (at[GW_X] + threadIdx.x < pair.size[GW_X] && rows > 0)
            sum_column<Real, DEEP>(taps, planes, (int)gw_min(rows, ROWS<Real>), sums);
    }
#pragma unroll
    for (int i = 0; i < GW_SUMS; i++) {
        const double total = gw_block_total(sums[i]);
        if (threadIdx.x == 0 && threadIdx.y == 0)
            results[(int64_t)blockIdx.x * GW_SUMS + i] = total;
    }
}

template <typename Real>
static gw_status compare_as(gw_job *job, gw_register_room *room, const gw_pairs &pairs) {
    const int64_t *size = pairs.form[GW_FIXED].size;
    const bool deep = size[GW_Z] > 1;
    const int64_t tiles = size[GW_Z] * gw_divide_up(size[GW_Y], GROUPS * ROWS<Real>) *
                          gw_divide_up(size[GW_X], COLUMNS);
    room->parts = gw_register_parts(job, pairs.count, gw_divide_up(tiles, MOST_TILES), tiles);
    GW_TRY(gw_buffer_reserve(job, &room->results, pairs.count * room->parts,
                             GW_SUMS * sizeof(double)));
    return gw_launch(job, deep ? "comparing volumes" : "comparing images",
                     deep ? compare_kernel<Real, true> : compare_kernel<Real, false>,
                     (unsigned)(pairs.count * room->parts), dim3(COLUMNS, GROUPS),
                     sizeof(head<Real>) + 2 * (1 + deep) * PLANE_CELLS<Real> * sizeof(Real), pairs,
                     (unsigned)room->parts, (double *)room->results.data);
}

gw_status gw_register_cuda_compare(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    return room->real == GW_FLOAT32 ? compare_as<float>(job, room, *pairs)
                                    : compare_as<double>(job, room, *pairs);
}
