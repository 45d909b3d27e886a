/* The gradient of sampling in the positions. A thread gathers a point's taps through the L1 cache,
 * which bounds the speed, and sums over its layers. A map's gradient is stored from there. For a
 * matrix the thread keeps moments in registers, each block leaves one partial sum, and a last
 * kernel adds those up. Every sum has a fixed order, so results repeat bit for bit. */
#include "cuda/block_sum.cuh"
#include "sample/cuda/linear_points.cuh"

enum {
    ENTRIES = 16, /* of a gw_matrix */
    COLLECT_THREADS = 1024
};

/* A value of weight 0 does not count, even if it is NaN. */
template <typename Real>
GW_DEVICE Real add_term(Real sum, Real weight, Real value) {
    return weight != 0 ? fma(weight, value, sum) : sum;
}

/* Adds `cotangent` times one layer's slopes at a point. */
template <typename Real, int TAPS>
GW_DEVICE void add_slopes(const gw_sampling &work, const axis_taps<Real, TAPS> (&taps)[3],
                          const int64_t (&columns)[TAPS], const char *layer, Real cotangent,
                          Real (&sums)[3]) {
    typedef axis_taps<Real, TAPS> T;
    Real found[3] = {};
#pragma unroll 1
    for (int k = 0; k < (work.dims == 3 ? TAPS : 1); k++) {
        const int64_t z = tap_cell(work, GW_Z, taps[GW_Z].first + k);
        Real plane[3] = {}; /* its value, and its slopes along y and x */
#pragma unroll(TAPS == 2 ? 2 : 1)
        for (int j = 0; j < TAPS; j++) {
            const int64_t y = tap_cell(work, GW_Y, taps[GW_Y].first + j);
            const char *row = layer + gw_stack_offset(&work.input, z, y, 0);
            Real value = 0, slope = 0;
#pragma unroll
            for (int i = 0; i < TAPS; i++) {
                const Real tap =
                    (z | y | columns[i]) < 0
                        ? (Real)work.border.fill
                        : load_cell<Real>(work.input, row + columns[i] * work.input.stride[GW_X]);
                value = add_term(value, taps[GW_X].weights[i], tap);
                slope = add_term(slope, taps[GW_X].slopes[i], tap);
            }
            const Real weight = T::pick(taps[GW_Y].weights, j);
            plane[GW_Z] = add_term(plane[GW_Z], weight, value);
            plane[GW_Y] = add_term(plane[GW_Y], T::pick(taps[GW_Y].slopes, j), value);
            plane[GW_X] = add_term(plane[GW_X], weight, slope);
        }
        const Real weight = T::pick(taps[GW_Z].weights, k);
        found[GW_Z] = add_term(found[GW_Z], T::pick(taps[GW_Z].slopes, k), plane[GW_Z]);
        found[GW_Y] = add_term(found[GW_Y], weight, plane[GW_Y]);
        found[GW_X] = add_term(found[GW_X], weight, plane[GW_X]);
    }
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++)
        sums[axis] = add_term(sums[axis], cotangent, found[axis]);
}

/* The same where all taps are native cells of the input, with a plane's loads in flight together.
 * A NaN spoils more than it should here, so this returns whether the slopes were finite and added.
 */
template <typename Real, int TAPS>
GW_DEVICE bool add_inner_slopes(const gw_sampling &work, const axis_taps<Real, TAPS> (&taps)[3],
                                const char *corner, Real cotangent, Real (&sums)[3]) {
    typedef axis_taps<Real, TAPS> T;
    const int64_t *stride = work.input.stride;
    Real found[3] = {};
#pragma unroll 1
    for (int k = 0; k < (work.dims == 3 ? TAPS : 1); k++, corner += stride[GW_Z]) {
        Real plane[3] = {};
#pragma unroll(TAPS > 4 ? 2 : TAPS)
        for (int j = 0; j < TAPS; j++) {
            Real value = 0, slope = 0;
#pragma unroll
            for (int i = 0; i < TAPS; i++) {
                const Real tap =
                    __ldg((const Real *)(corner + j * stride[GW_Y] + i * stride[GW_X]));
                value += taps[GW_X].weights[i] * tap;
                slope += taps[GW_X].slopes[i] * tap;
            }
            plane[GW_Z] += T::pick(taps[GW_Y].weights, j) * value;
            plane[GW_Y] += T::pick(taps[GW_Y].slopes, j) * value;
            plane[GW_X] += T::pick(taps[GW_Y].weights, j) * slope;
        }
        found[GW_Z] += T::pick(taps[GW_Z].slopes, k) * plane[GW_Z];
        found[GW_Y] += T::pick(taps[GW_Z].weights, k) * plane[GW_Y];
        found[GW_X] += T::pick(taps[GW_Z].weights, k) * plane[GW_X];
    }
    if (!gw_all_finite(found))
        return false;
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++)
        sums[axis] += cotangent * found[axis];
    return true;
}

template <typename Real, int TAPS, bool MAY_BE_INNER = true>
GW_DEVICE void slope_point(const gw_sampling &work, const point_layers &layers,
                           const int64_t (&cell)[3], Real (&sums)[3]) {
    axis_taps<Real, TAPS> taps[3];
    int64_t columns[TAPS];
    if (!find_taps(work, layers.matrix, cell, taps))
        return;
#pragma unroll
    for (int i = 0; i < TAPS; i++)
        columns[i] = tap_cell(work, GW_X, taps[GW_X].first + i);
    bool inner = MAY_BE_INNER && gw_is_native<Real>(work.input);
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++)
        inner &= axis < 3 - work.dims ||
                 (taps[axis].first >= 0 && taps[axis].first + TAPS <= work.input.size[axis]);
    const int64_t corner =
        inner ? gw_stack_offset(&work.input, taps[GW_Z].first, taps[GW_Y].first, taps[GW_X].first)
              : 0;
#pragma unroll 1
    for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
        const char *cells = gw_layer_at(work.input, layer);
        const Real cotangent = cotangent_at<Real>(work, layer, cell);
        if (!inner || !add_inner_slopes(work, taps, cells + corner, cotangent, sums))
            add_slopes(work, taps, columns, cells, cotangent, sums);
    }
}

/* The whole warp calls this: the lanes of a point first add up their layers. */
template <typename Real, typename Index>
GW_DEVICE void store_point(const gw_slopes &to, int lanes, bool exists, const Index (&cell)[3],
                           Real (&sums)[3]) {
    const gw_stack &coords = to.coords;
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        for (int apart = lanes / 2; apart > 0; apart /= 2)
            sums[axis] += __shfl_xor_sync(~0U, sums[axis], apart);
        const int64_t layer = axis - (3 - coords.layers);
        if (!exists || layer < 0 || (threadIdx.x & (lanes - 1)) != 0)
            continue;
        char *at = gw_cell_at(coords, {layer, cell[GW_Z], cell[GW_Y], cell[GW_X]});
        gw_store(coords, at, sums[axis] + (to.adds ? gw_load<Real>(coords, at) : 0));
    }
}

/* A block has one plane, so the moments in z follow from the plain sums. */
template <typename Real>
struct moments {
    Real y[4], x[4], plain[4]; /* for each row of the matrix */
};

/* A position is a quotient by w, so with a last row the sums become those in its numerators and in
 * w. */
template <int DIMS = 3, typename Real, typename Index>
GW_DEVICE void add_moments(const gw_matrix *matrix, bool last_row, const Index (&cell)[3],
                           const Real (&sums)[3], moments<Real> &own) {
    Real shares[4] = {sums[GW_Z], sums[GW_Y], sums[GW_X], 0};
    if (last_row) {
        const double z = (double)cell[GW_Z], y = (double)cell[GW_Y], x = (double)cell[GW_X];
        const double inverse = 1 / gw_matrix_row(matrix, GW_W, z, y, x);
#pragma unroll
        for (int axis = GW_Z; axis <= GW_X; axis++) {
            shares[axis] = add_term<Real>(0, sums[axis], (Real)inverse);
            shares[GW_W] = add_term(shares[GW_W], -shares[axis],
                                    (Real)(gw_matrix_row(matrix, axis, z, y, x) * inverse));
        }
    }
#pragma unroll
    for (int row = 3 - DIMS; row <= GW_W; row++) {
        if (row == GW_W && !last_row)
            break;
        own.y[row] += shares[row] * (Real)cell[GW_Y];
        own.x[row] += shares[row] * (Real)cell[GW_X];
        own.plain[row] += shares[row];
    }
}

template <typename Real>
GW_DEVICE void store_partial(const moments<Real> &own, int64_t z, bool adds, gw_matrix *partial) {
    __shared__ gw_matrix warps[THREADS / GW_WARP];
#pragma unroll
    for (int row = GW_Z; row <= GW_W; row++) {
        const Real y = gw_sum_of_warp(own.y[row]), x = gw_sum_of_warp(own.x[row]);
        const Real plain = gw_sum_of_warp(own.plain[row]);
        double *at = warps[threadIdx.x / GW_WARP].at[row];
        if (threadIdx.x % GW_WARP == 0) {
            at[GW_Z] = plain * (double)z;
            at[GW_Y] = y;
            at[GW_X] = x;
            at[GW_W] = plain;
        }
    }
    __syncthreads();
    if (threadIdx.x >= ENTRIES)
        return;
    const int row = threadIdx.x / 4, column = threadIdx.x % 4;
    double sum = adds ? partial->at[row][column] : 0;
    for (const gw_matrix &warp : warps)
        sum += warp.at[row][column];
    partial->at[row][column] = sum;
}

template <typename Real, int TAPS>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) * TAPS <= 16 ? 2 : 1)
    slopes_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                  GW_PARAMETER gw_slopes to, gw_matrix *partials, int64_t first_group) {
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    moments<Real> own = {};
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass++) {
        int64_t cell[3];
        Real sums[3] = {};
        const bool exists = point_of(work, plan, corner, pass, cell);
        if (exists)
            slope_point<Real, TAPS>(work, layers, cell, sums);
        if (partials)
            add_moments(layers.matrix, to.last_row, cell, sums, own);
        else
            store_point(to, layers.step, exists, cell, sums);
    }
    if (partials)
        store_partial(own, corner.z, to.adds,
                      partials + first_group * gw_tiling_count(&plan.tiling) + blockIdx.x);
}

/* ---- The linear filter ---- */

/* The whole warp calls this. */
GW_DEVICE bool any_lane_of_point(int flag, int lanes) {
    for (int apart = lanes / 2; apart > 0; apart /= 2)
        flag |= __shfl_xor_sync(~0U, flag, apart);
    return flag;
}

/* Of the taps from `first` on, along axis A and those after it. Returns their value, and sets the
 * slopes. */
template <int A, int DIMS>
GW_DEVICE float linear_slopes(const float *first, const float (&fraction)[DIMS],
                              float (&slopes)[DIMS]) {
    if constexpr (A == DIMS) {
        return *first;
    } else {
        float further[DIMS];
        const float low = linear_slopes<A + 1>(first, fraction, slopes);
        slopes[A] = linear_slopes<A + 1>(first + (1 << (DIMS - 1 - A)), fraction, further) - low;
#pragma unroll
        for (int a = A + 1; a < DIMS; a++)
            slopes[a] += fraction[A] * (further[a] - slopes[a]);
        return low + fraction[A] * slopes[A];
    }
}

template <int DIMS, typename Decoder>
GW_DEVICE void add_interior(const gw_sampling &work, const point_layers &layers,
                            const linear_points<DIMS> &points, Decoder decode,
                            float (&sums)[BATCH<DIMS>][3]) {
#pragma unroll 1
    for (int64_t layer = layers.first; layer < layers.end; layer += layers.step) {
        const char *cells = gw_layer_at(work.input, layer);
        float taps[BATCH<DIMS>][1 << DIMS], cotangents[BATCH<DIMS>], slopes[DIMS];
#pragma unroll
        for (int i = 0; i < BATCH<DIMS>; i++)
#pragma unroll
            for (int tap = 0; tap < 1 << DIMS; tap++)
                taps[i][tap] =
                    load_tap(decode, cells + (points.corner[i] + tap_offset(work.input, tap)));
        load_cotangents(work.output, layer, points, cotangents);
#pragma unroll
        for (int i = 0; i < BATCH<DIMS>; i++) {
            linear_slopes<0>(taps[i], points.fraction[i], slopes);
#pragma unroll
            for (int a = 0; a < DIMS; a++)
                sums[i][3 - DIMS + a] = add_term(sums[i][3 - DIMS + a], cotangents[i], slopes[a]);
        }
    }
}

/* A sum that is not finite may hold a tap of weight 0, so it is formed again with care. */
template <int DIMS>
static __global__ void GW_BOUNDS(THREADS, 2)
    linear_slopes_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_patches plan,
                         GW_PARAMETER gw_slopes to, gw_matrix *partials, int64_t first_group) {
    const gw_corner corner = gw_block_corner(plan.tiling, first_group);
    const point_layers layers = layers_of(work, plan, corner);
    moments<float> own = {};
    unsigned left = 0; /* a bit for each pass whose point is still to do */
#pragma unroll 1
    for (int pass = 0; pass < PASSES; pass += BATCH<DIMS>) {
        const auto points = find_points<DIMS>(work, plan, corner, layers.matrix, pass);
        float sums[BATCH<DIMS>][3] = {};
        if (points.interior && gw_is_native<float>(work.input))
            add_interior(work, layers, points, gw_native_decoder<float>(), sums);
        else if (points.interior)
            gw_with_decoder<float>(
                work.input, [&](auto decode) { add_interior(work, layers, points, decode, sums); });
#pragma unroll
        for (int i = 0; i < BATCH<DIMS>; i++) {
            const int cell[] = {(int)corner.z, points.y[i], points.x[i]};
            const bool later = points.border >> i & 1 || !gw_all_finite(sums[i]);
            const bool waits =
                !partials && plan.lane_shift ? any_lane_of_point(later, layers.step) : later;
            left |= waits << (pass + i);
#pragma unroll
            for (float &sum : sums[i])
                sum = waits ? 0 : sum;
            if (partials)
                add_moments<DIMS>(layers.matrix, false, cell, sums[i], own);
            else
                store_point(to, layers.step, points.exists >> i & !waits, cell, sums[i]);
        }
    }
#pragma unroll 1
    for (; __any_sync(~0U, left); left &= left - 1) {
        int64_t cell[3] = {};
        float sums[3] = {};
        if (left && point_of(work, plan, corner, __ffs(left) - 1, cell))
            slope_point<float, 2, false>(work, layers, cell, sums);
        if (partials)
            add_moments<DIMS>(layers.matrix, false, cell, sums, own);
        else
            store_point(to, layers.step, left != 0, cell, sums);
    }
    if (partials)
        store_partial(own, corner.z, to.adds,
                      partials + first_group * gw_tiling_count(&plan.tiling) + blockIdx.x);
}

static gw_status slopes(gw_job *job, const gw_sampling *work, gw_slopes *to, gw_buffer *) {
    const point_patches plan =
        plan_patches(work, work->output.size, to->coords.data ? 0 : LAYERS_PER_THREAD);
    gw_matrix *partials = NULL;
    if (!to->coords.data) {
        const int64_t blocks = plan.grouping.count * gw_tiling_count(&plan.tiling);
        GW_TRY(gw_buffer_reserve(job, to->partials, blocks, sizeof(gw_matrix)));
        partials = (gw_matrix *)to->partials->data;
        to->each = blocks / gw_matrix_runs(work);
    }
    if (suits_linear_points(job, work) && !to->last_row)
        return gw_launch_layers(job, "linear slopes",
                                work->dims == 2 ? linear_slopes_kernel<2> : linear_slopes_kernel<3>,
                                plan.tiling, plan.grouping.count, THREADS, 0, *work, plan, *to,
                                partials);
    return with_filter(work, [&](auto real, auto taps) {
        return gw_launch_layers(job, "slopes", slopes_kernel<decltype(real), decltype(taps)::value>,
                                plan.tiling, plan.grouping.count, THREADS, 0, *work, plan, *to,
                                partials);
    });
}

/* A block for each matrix. Sixteen neighbouring threads read one partial sum. */
static __global__ void GW_BOUNDS(COLLECT_THREADS, 1)
    collect_kernel(GW_PARAMETER gw_collection sums, int64_t first_matrix) {
    __shared__ gw_matrix teams[COLLECT_THREADS / ENTRIES];
    const int64_t matrix = first_matrix + blockIdx.x;
    const int team = threadIdx.x / ENTRIES, count = blockDim.x / ENTRIES;
    const int row = threadIdx.x % ENTRIES / 4, column = threadIdx.x % 4;
    double sum = 0;
    for (int64_t repeat = 0; repeat < sums.repeats.layers; repeat++) {
        const gw_matrix *partials = gw_collection_run(&sums, matrix, repeat);
#pragma unroll 8
        for (int64_t i = team; i < sums.each; i += count)
            sum += partials[i].at[row][column];
    }
    teams[team].at[row][column] = sum;
    __syncthreads();
    for (int other = 1; other < count && team == 0; other++)
        teams[0].at[row][column] += teams[other].at[row][column];
    __syncthreads();
    if (team == 0 && row < sums.gradient.size[GW_Y] && column < sums.gradient.size[GW_X])
        gw_collection_store(&sums, matrix, row, column, &teams[0]);
}

static gw_status collect(gw_job *job, const gw_collection *sums) {
    const int64_t one[3] = {1, 1, 1};
    const int threads = (int)gw_min(gw_round_up(sums->each * ENTRIES, GW_WARP), COLLECT_THREADS);
    return gw_launch_layers(job, "matrix gradients", collect_kernel, gw_tiling_make(one, one),
                            sums->gradient.layers, threads, 0, *sums);
}

const gw_adjoint_backend gw_adjoint_cuda = {gw_sample_spread, slopes, collect, false};
