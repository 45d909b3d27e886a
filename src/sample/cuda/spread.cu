/* The transpose of sampling in the data. A thread finds a point's weights once, and adds the
 * cotangents of a few layers to their taps by atomic additions, whose rate in the L2 cache bounds
 * the speed. Nothing need be known of the positions, so matrices can stay on the GPU. Most linear
 * affine warps go to gather.cu instead.
 *
 * Floating-point additions depend on their order. To repeat bit for bit, terms are instead rounded
 * to a fixed point below the largest cotangent and added as integers, in two words a cell. */
#include "sample/cuda/linear_points.cuh"

/* The low word counts in fours, which leaves it two bits for terms that are not finite. */
enum {
    PLUS_INFINITY = 1,
    MINUS_INFINITY = 2,
    FLAG_BITS = 2
};

struct alignas(16) fixed_cell_sum {
    unsigned long long high, low;
};

struct fixed_sums {
    fixed_cell_sum *cells;       /* one for each cell from `start` on; NULL for floating point */
    unsigned long long *largest; /* the bits of the greatest finite magnitude, as a double */
    char *start;
    const int *gathered; /* if set and not 0, gather.cu has done the work */
    int high_bits;       /* that the largest cotangent has in the high word */
    double low_scale;    /* the low word's units in one of the high word's */
};

GW_DEVICE bool is_needless(const fixed_sums &sums) {
    return sums.gathered && *sums.gathered;
}

GW_DEVICE double high_scale(const fixed_sums &sums) {
    const int exponent = (int)(*sums.largest >> 52) - 1022;
    return ldexp(1.0, sums.high_bits - max(exponent, -900)); /* which keeps the scale finite */
}

GW_RARELY void add_fixed(fixed_cell_sum *cell, double scaled, double low_scale) {
    if (!isfinite(scaled)) {
        atomicOr(&cell->low,
                 (scaled > 0 ? 0ULL : MINUS_INFINITY) | (scaled < 0 ? 0ULL : PLUS_INFINITY));
        return;
    }
    const double high = rint(scaled);
    const long long low = __double2ll_rn((scaled - high) * low_scale);
    atomicAdd(&cell->high, (unsigned long long)(long long)high);
    if (low != 0)
        atomicAdd(&cell->low, (unsigned long long)low << FLAG_BITS);
}

/* Adds a term to the cell at an address, in either kind of sum. */
template <typename Real>
struct adder {
    const fixed_sums &fixed;
    double scale;

    __device__ __forceinline__ explicit adder(const fixed_sums &sums)
        : fixed(sums), scale(sums.cells ? high_scale(sums) : 1) {
    }

    __device__ __forceinline__ void operator()(char *at, Real term) const {
        if (fixed.cells)
            add_fixed(fixed.cells + (size_t)(at - fixed.start) / sizeof(Real), term * scale,
                      fixed.low_scale);
        else
            atomicAdd((Real *)at, term);
    }
};

/* Leaves out the taps whose weight is 0. */
template <typename Real, int TAPS>
GW_DEVICE void spread_layer(const gw_sampling &work, const axis_taps<Real, TAPS> (&taps)[3],
                            const int64_t (&columns)[TAPS], char *layer, Real cotangent,
                            const adder<Real> &add) {
    typedef axis_taps<Real, TAPS> T;
#pragma unroll 1
    for (int k = 0; k < (work.dims == 3 ? TAPS : 1); k++) {
        const int64_t z = tap_cell(work, GW_Z, taps[GW_Z].first + k);
        const Real deep = T::pick(taps[GW_Z].weights, k);
#pragma unroll(TAPS == 2 ? 2 : 1)
        for (int j = 0; j < TAPS; j++) {
            const int64_t y = tap_cell(work, GW_Y, taps[GW_Y].first + j);
            const Real weight = deep * T::pick(taps[GW_Y].weights, j);
            if ((z | y) < 0 || weight == 0)
                continue;
            char *row = layer + gw_stack_offset(&work.input, z, y, 0);
#pragma unroll
            for (int i = 0; i < TAPS; i++)
                if (columns[i] >= 0)
                    add(row + columns[i], cotangent * weight * taps[GW_X].weights[i]);
        }
    }
}

template <typename Real, int TAPS>
GW_DEVICE void spread_point(const gw_sampling &work, const point_layers &layers,
                            const int64_t (&cell)[3], const adder<Real> &add) {
    int64_t columns[TAPS]; /* bytes along a row; negative for a tap left out */
    axis_taps<Real, TAPS> taps[3];
    if (!find_taps(work, layers.matrix, cell, taps))
        return;
#pragma unroll
    for (int i = 0; i < TAPS; i++) {
        const int64_t x = tap_cell(work, GW_X, taps[GW_X].first + i);
        columns[i] = x >= 0 && taps[GW_X].weights[i] != 0 ? x * work.input.stride[GW_X] : -1;
    }
#pragma unroll 1
    for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
        const Real cotangent = cotangent_at<Real>(work, layer, cell);
        if (cotangent != 0)
            spread_layer(work, taps, columns, gw_layer_at(work.input, layer), cotangent, add);
    }
}

template <typename Real, int TAPS>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) * TAPS <= 8 ? 3
                                          : sizeof(Real) == 4      ? 2
                                                                   : 1)
    spread_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                  GW_PARAMETER fixed_sums fixed, int64_t first_group) {
    if (is_needless(fixed))
        return;
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    const adder<Real> add(fixed);
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++)
        if (int64_t cell[3]; point_of(work, plan, corner, pass, cell))
            spread_point<Real, TAPS>(work, layers, cell, add);
}

/* ---- The linear filter ---- */

/* The whole warp calls this. Under a smooth map, a point's right taps are often the left ones of
 * the next lane, which then adds both terms at once. */
template <int DIMS>
GW_DEVICE void spread_interior(const gw_stack &input, char *layer, int corner,
                               const float (&fraction)[DIMS], float cotangent,
                               const adder<float> &add) {
    const int step = (int)input.stride[GW_X], lane = threadIdx.x % GW_WARP;
    const bool takes = (__shfl_up_sync(~0U, corner, 1) + step == corner) & (lane > 0);
    const bool gives = (__shfl_down_sync(~0U, corner, 1) - step == corner) & (lane < GW_WARP - 1);
#pragma unroll
    for (int row = 0; row < 1 << DIMS; row += 2) {
        float weight = 1;
#pragma unroll
        for (int a = 0; a < DIMS - 1; a++)
            weight *= row >> (DIMS - 1 - a) & 1 ? fraction[a] : 1 - fraction[a];
        const float share = weight != 0 ? weight * cotangent : 0;
        const float right = fraction[DIMS - 1] != 0 ? share * fraction[DIMS - 1] : 0;
        const float given = __shfl_up_sync(~0U, right, 1);
        const float left = share * (1 - fraction[DIMS - 1]) + (takes ? given : 0);
        char *at = layer + (corner + tap_offset(input, row));
        if (left != 0)
            add(at, left);
        if (right != 0 && !gives)
            add(at + step, right);
    }
}

template <int DIMS>
static __global__ void GW_BOUNDS(THREADS, 3)
    linear_spread_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                         GW_PARAMETER fixed_sums fixed, int64_t first_group) {
    if (is_needless(fixed))
        return;
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    const adder<float> add(fixed);
    unsigned left = 0; /* a bit for each pass whose point is still to do */
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass += BATCH<DIMS>) {
        const auto points = find_points<DIMS>(work, plan, corner, layers.matrix, pass);
        left |= points.border << pass;
#pragma unroll 1
        for (int64_t layer = layers.first; layer < layers.end; layer++) {
            char *cells = gw_layer_at(work.input, layer);
            float cotangents[BATCH<DIMS>];
            load_cotangents(work.output, layer, points, cotangents);
#pragma unroll
            for (int i = 0; i < BATCH<DIMS>; i++)
                spread_interior(work.input, cells, points.corner[i], points.fraction[i],
                                cotangents[i], add);
        }
    }
#pragma unroll 1
    for (; left; left &= left - 1)
        if (int64_t cell[3]; point_of(work, plan, corner, __ffs(left) - 1, cell))
            spread_point<float, 2>(work, layers, cell, add);
}

/* ---- Fixed point ---- */

static __global__ void GW_BOUNDS(THREADS, 4)
    largest_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                   GW_PARAMETER fixed_sums fixed, int64_t first_group) {
    if (is_needless(fixed))
        return;
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    double most = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        int64_t cell[3];
        if (!point_of(work, plan, corner, pass, cell))
            continue;
        for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
            const double size = work.real == GW_FLOAT32
                                    ? fabsf(cotangent_at<float>(work, layer, cell))
                                    : fabs(cotangent_at<double>(work, layer, cell));
            most = isfinite(size) ? fmax(most, size) : most;
        }
    }
#pragma unroll
    for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
        most = fmax(most, __shfl_xor_sync(~0U, most, apart));
    if (threadIdx.x % GW_WARP == 0) /* such doubles sort as their bits do */
        atomicMax(fixed.largest, (unsigned long long)__double_as_longlong(most));
}

static __global__ void GW_BOUNDS(THREADS, 8)
    clear_kernel(GW_PARAMETER fixed_sums fixed, int64_t count) {
    if (is_needless(fixed))
        return;
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < count;
         i += (int64_t)gridDim.x * THREADS)
        fixed.cells[i] = {};
}

static __global__ void GW_BOUNDS(THREADS, 8)
    unfix_kernel(GW_PARAMETER fixed_sums fixed, int64_t count, gw_dtype real) {
    if (is_needless(fixed))
        return;
    const double unit = 1 / high_scale(fixed), low_unit = 1 / fixed.low_scale;
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < count;
         i += (int64_t)gridDim.x * THREADS) {
        const fixed_cell_sum sum = fixed.cells[i];
        double value =
            ((double)(long long)sum.high + (double)((long long)sum.low >> FLAG_BITS) * low_unit) *
            unit;
        value += sum.low & PLUS_INFINITY ? INFINITY : 0;
        value -= sum.low & MINUS_INFINITY ? INFINITY : 0;
        if (real == GW_FLOAT32)
            ((float *)fixed.start)[i] = (float)value;
        else
            ((double *)fixed.start)[i] = value;
    }
}

static unsigned blocks_for(const gw_job *job, int64_t cells) {
    return (unsigned)gw_min(gw_divide_up(cells, THREADS), 32 * job->gpu.multiprocessors);
}

/* A cell may get every point of its layer: with weights whose magnitudes add up to under 4, and in
 * up to 6^3 terms. Both words then stay below 2^62. */
static gw_status begin_fixed(const gw_job *job, const gw_sampling *work, const point_patches &plan,
                             const gw_view *whole, fixed_cell_sum *cells, fixed_sums *fixed) {
    const int64_t *size = work->output.size, count = gw_view_count(whole);
    const int high_bits = 60 - gw_shift_for(size[GW_Z] * size[GW_Y] * size[GW_X]);
    *fixed = {cells,           &cells[count].high, (char *)whole->data,
              fixed->gathered, high_bits,          ldexp(1, high_bits - 7)};
    GW_TRY(gw_launch(job, "clearing sums", clear_kernel, blocks_for(job, count), THREADS, 0, *fixed,
                     count + 1));
    return gw_launch_layers(job, "largest cotangent", largest_kernel, plan.tiling,
                            plan.grouping.count, THREADS, 0, *work, plan, *fixed);
}

static gw_status add_terms(const gw_job *job, const gw_sampling *work, const point_patches &plan,
                           const fixed_sums &fixed) {
    const auto launch = [&](const char *name, auto kernel) {
        return gw_launch_layers(job, name, kernel, plan.tiling, plan.grouping.count, THREADS, 0,
                                *work, plan, fixed);
    };
    if (suits_linear_points(job, work) && !plan.lane_shift)
        return launch("linear spread",
                      work->dims == 2 ? linear_spread_kernel<2> : linear_spread_kernel<3>);
    return with_filter(work, [&](auto real, auto taps) {
        return launch("spread", spread_kernel<decltype(real), decltype(taps)::value>);
    });
}

/* The scratch holds gather.cu's table, and then the sums in fixed point. */
gw_status gw_sample_spread(gw_job *job, const gw_sampling *work, const gw_view *whole,
                           bool deterministic, gw_buffer *scratch) {
    const point_patches plan = plan_patches(work, work->output.size, LAYERS_PER_THREAD);
    const int64_t count = gw_view_count(whole);
    const int64_t table = gw_divide_up(gw_gather_bytes(job, work), sizeof(fixed_cell_sum));
    fixed_sums fixed = {};
    if (table || deterministic)
        GW_TRY(gw_buffer_reserve(job, scratch, table + (deterministic ? count + 1 : 0),
                                 sizeof(fixed_cell_sum)));
    if (table) {
        GW_TRY(gw_sample_gather(job, work, scratch->data));
        fixed.gathered = (const int *)scratch->data;
    }
    if (deterministic)
        GW_TRY(
            begin_fixed(job, work, plan, whole, (fixed_cell_sum *)scratch->data + table, &fixed));
    else if (!table)
        GW_TRY(gw_cuda_zero(job->call.stream, whole->data, count * gw_element_size(work->real)));
    GW_TRY(add_terms(job, work, plan, fixed));
    return deterministic ? gw_launch(job, "fixed-point sums", unfix_kernel, blocks_for(job, count),
                                     THREADS, 0, fixed, count, work->real)
                         : GW_OK;
}
