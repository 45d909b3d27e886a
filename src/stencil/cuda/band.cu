/* Steps whose weights lie in the GPU's memory, their transposes, and the gradient in the weights.
 *
 * One kernel serves every radius. A thread takes a few cells along the slowest axis and reads their
 * neighbours through the L1 and L2 caches, with the star in shared memory; the caches' bandwidth
 * bounds it beyond radius 1. Only a cell near an end of an axis looks at the rules, for that axis.
 * The gradient is summed in registers by a grid of fixed size, so it repeats bit for bit. */
#include "cuda/block_sum.cuh"
#include "cuda/cells.cuh"
#include "cuda/tiling.cuh"
#include "stencil/band.h"

enum {
    COLUMNS = 64,
    ROWS = 4,
    THREADS = COLUMNS * ROWS,
    DEPTH = 8, /* cells for each thread */
    DISTANCES = GW_STENCIL_MAX_RADIUS + 1,
    SUMMING_BLOCKS = 4 /* for each multiprocessor and axis */
};

static gw_tiling tiles_of(const gw_banded *work) {
    const bool flat = work->star.axes == 2;
    const int64_t step[3] = {flat ? 1 : DEPTH, flat ? ROWS * DEPTH : ROWS, COLUMNS};
    return gw_tiling_make(work->size, step);
}

/* Calls visit(cell) for each of the thread's cells in a tile. */
template <typename Visit>
GW_DEVICE void for_cells(const gw_banded &work, const gw_corner &corner, Visit visit) {
    const bool flat = work.star.axes == 2;
    int64_t cell[3] = {corner.z, corner.y + threadIdx.x / COLUMNS * (flat ? DEPTH : 1),
                       corner.x + threadIdx.x % COLUMNS};
#pragma unroll 1
    for (int i = 0; i < DEPTH; i++, cell[GW_Z] += !flat, cell[GW_Y] += flat)
        if (cell[GW_Z] < work.size[GW_Z] && cell[GW_Y] < work.size[GW_Y] &&
            cell[GW_X] < work.size[GW_X])
            visit(cell);
}

GW_DEVICE char *address_of(const gw_stack &stack, int64_t layer, const int64_t (&cell)[3]) {
    return gw_cell_at(stack, {layer, cell[GW_Z], cell[GW_Y], cell[GW_X]});
}

/* ---- The band ---- */

static __global__ void GW_BOUNDS(THREADS, 1) band_kernel(GW_PARAMETER gw_banded work) {
    __shared__ double along[3][DISTANCES];
    const int radius = work.star.radius, width = 2 * radius + 1, rows = 4 * radius + 1;
    const gw_stack &table = work.table;
    const int own = threadIdx.x / DISTANCES, r = threadIdx.x % DISTANCES;
    if (own < 3) {
        const int row = table.size[GW_Y] > 1 ? work.table_row[own] : 0;
        along[own][r] = own < 3 - work.star.axes || r > radius ? 0
                        : table.data
                            ? gw_load_any<double>(table.dtype, table.swapped,
                                                  table.data + gw_stack_offset(&table, 0, row, r))
                            : work.star.along[own][r];
    }
    __syncthreads();
    if (threadIdx.x == 0)
        work.band->centre = !table.data ? work.star.centre
                            : table.size[GW_Y] > 1
                                ? along[GW_Z][0] + along[GW_Y][0] + along[GW_X][0]
                                : along[GW_X][0];
    for (int i = threadIdx.x; i < 3 * rows * width; i += THREADS) {
        const int axis = i / (rows * width), row = i / width % rows, d = i % width;
        work.band->weight[axis][row][d] = gw_band_weight(&work, axis, along[axis], row, d - radius);
    }
}

static gw_status prepare(gw_job *job, const gw_banded *work) {
    return gw_launch(job, "stencil band", band_kernel, 1, THREADS, 0, *work);
}

/* ---- Steps ---- */

/* The cell `distance` from the one at `at`, which is the nth along the axis, under the rule. */
template <typename Real>
GW_RARELY Real neighbour(const gw_banded &work, int axis, int64_t stride, const char *at,
                         int64_t nth, int distance) {
    const int64_t cell =
        gw_boundary_index(work.star.border.rule[axis], nth + distance, work.size[axis]);
    return cell == GW_OUTSIDE ? (Real)work.star.border.fill
                              : *(const Real *)(at + (cell - nth) * stride);
}

template <typename Real>
GW_DEVICE Real pair_at(const gw_banded &work, int axis, int64_t stride, const char *at, int64_t nth,
                       int r) {
    if (nth >= r && nth + r < work.size[axis])
        return __ldg((const Real *)(at - r * stride)) + __ldg((const Real *)(at + r * stride));
    return neighbour<Real>(work, axis, stride, at, nth, -r) +
           neighbour<Real>(work, axis, stride, at, nth, r);
}

/* A cell's sum along one axis, without the centre. Where the band is not the star, the cells that
 * have a weight lie inside. */
template <typename Real>
GW_DEVICE Real sum_along(const gw_banded &work, bool transposed, const Real *star, int axis,
                         int64_t stride, const char *at, int64_t nth) {
    const int radius = work.star.radius,
              row = transposed ? gw_band_row(&work, axis, nth) : 2 * radius;
    Real sum = 0;
    if (row != 2 * radius) {
#pragma unroll 1
        for (int d = -radius; d <= radius; d++) {
            const Real weight = (Real)__ldg(&work.band->weight[axis][row][radius + d]);
            sum += weight != 0 ? weight * __ldg((const Real *)(at + d * stride)) : 0;
        }
    } else if (nth >= radius && nth + radius < work.size[axis]) {
        const char *before = at, *after = at;
#pragma unroll 2
        for (int r = 1; r <= radius; r++) {
            sum += star[r] * __ldg((const Real *)(before -= stride));
            sum += star[r] * __ldg((const Real *)(after += stride));
        }
    } else {
#pragma unroll 1
        for (int d = -radius; d <= radius; d += d == -1 ? 2 : 1)
            sum += star[abs(d)] * neighbour<Real>(work, axis, stride, at, nth, d);
    }
    return sum;
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 4)
    band_step_kernel(GW_PARAMETER gw_banded work, GW_PARAMETER gw_stack input,
                     GW_PARAMETER gw_stack output, GW_PARAMETER gw_tiling tiling, bool transposed,
                     int64_t first_layer) {
    __shared__ Real star[3][DISTANCES];
    const int radius = work.star.radius, own = threadIdx.x / DISTANCES, r = threadIdx.x % DISTANCES;
    if (own < 3 && r <= radius)
        star[own][r] =
            (Real)(r ? work.band->weight[own][2 * radius][radius + r] : work.band->centre);
    __syncthreads();
    const gw_corner corner = gw_block_corner(tiling, first_layer);
    for_cells(work, corner, [&](const int64_t(&cell)[3]) {
        const char *at = address_of(input, corner.layer, cell);
        unsigned shell = 0; /* a bit for each axis */
#pragma unroll
        for (int axis = GW_Z; axis <= GW_X; axis++)
            shell |= gw_band_is_live(&work, axis, cell[axis]) ? 0 : 1U << axis;
        Real sum = (shell ? 1 : star[GW_X][0]) * __ldg((const Real *)at);
#pragma unroll
        for (int axis = GW_Z; axis <= GW_X; axis++) /* a shell cell takes back what it gave */
            if (axis >= 3 - work.star.axes && (shell & ~((unsigned)transposed << axis)) == 0)
                sum += sum_along(work, transposed, star[axis], axis, input.stride[axis], at,
                                 cell[axis]);
        gw_store(output, address_of(output, corner.layer, cell), sum);
    });
}

static int most_steps(const gw_star *) {
    return 1;
}

static gw_status take_step(gw_job *job, const gw_banded *work, bool transposed, int,
                           const gw_stack *input, const gw_stack *output) {
    const gw_tiling tiling = tiles_of(work);
    return gw_launch_layers(
        job, "banded stencil",
        work->star.real == GW_FLOAT32 ? band_step_kernel<float> : band_step_kernel<double>, tiling,
        input->layers, THREADS, 0, *work, *input, *output, tiling, transposed);
}

/* ---- The gradient in the coefficients ---- */

/* blockIdx.y counts the axes from the last. A cotangent of 0 adds nothing, even from a NaN. */
template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 3 : 2)
    band_products_kernel(GW_PARAMETER gw_banded work, GW_PARAMETER gw_stack state,
                         GW_PARAMETER gw_stack cotangent, GW_PARAMETER gw_tiling tiling, bool adds,
                         gw_star_sums *partials) {
    const int axis = GW_X - (int)blockIdx.y;
    const int64_t tiles = gw_tiling_count(&tiling) * state.layers, stride = state.stride[axis];
    Real sums[DISTANCES] = {};
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const gw_corner corner = gw_tiling_corner(tiling, tile);
        for_cells(work, corner, [&](const int64_t(&cell)[3]) {
            const Real factor = __ldg((const Real *)address_of(cotangent, corner.layer, cell));
            if (factor == 0 || !gw_band_is_live(&work, GW_Z, cell[GW_Z]) ||
                !gw_band_is_live(&work, GW_Y, cell[GW_Y]) ||
                !gw_band_is_live(&work, GW_X, cell[GW_X]))
                return;
            const char *at = address_of(state, corner.layer, cell);
            const int64_t nth = axis == GW_X ? cell[GW_X] : axis == GW_Y ? cell[GW_Y] : cell[GW_Z];
            sums[0] += factor * __ldg((const Real *)at);
#pragma unroll
            for (int r = 1; r < DISTANCES; r++)
                if (r <= work.star.radius)
                    sums[r] += factor * pair_at<Real>(work, axis, stride, at, nth, r);
        });
    }
#pragma unroll
    for (int r = 0; r < DISTANCES; r++) {
        if (r > work.star.radius)
            break;
        const double sum = gw_block_sum(THREADS, [&](int64_t) { return (double)sums[r]; });
        double *partial = &partials[blockIdx.x].at[axis][r];
        if (threadIdx.x == 0)
            *partial = (adds ? *partial : 0) + sum;
    }
}

static gw_status products(gw_job *job, gw_banded *work, const gw_stack *state,
                          const gw_stack *cotangent) {
    const gw_tiling tiling = tiles_of(work);
    const bool adds = work->partials > 0;
    work->partials =
        gw_min(gw_tiling_count(&tiling) * state->layers, SUMMING_BLOCKS * job->gpu.multiprocessors);
    GW_TRY(gw_buffer_reserve(job, work->sums, work->partials, sizeof(gw_star_sums)));
    return gw_launch(job, "stencil products",
                     work->star.real == GW_FLOAT32 ? band_products_kernel<float>
                                                   : band_products_kernel<double>,
                     dim3((unsigned)work->partials, work->star.axes), THREADS, GW_SUM_BYTES, *work,
                     *state, *cotangent, tiling, adds, (gw_star_sums *)work->sums->data);
}

/* A block for each distance. */
static __global__ void GW_BOUNDS(THREADS, 1)
    band_collect_kernel(GW_PARAMETER gw_banded work, const gw_star_sums *partials,
                        GW_PARAMETER gw_stack gradient) {
    __shared__ gw_star_sums sums;
    const int r = blockIdx.x;
    for (int axis = 3 - work.star.axes; axis <= GW_X; axis++) {
        const double sum =
            gw_block_sum(work.partials, [&](int64_t i) { return partials[i].at[axis][r]; });
        if (threadIdx.x == 0)
            sums.at[axis][r] = sum;
    }
    if (threadIdx.x == 0)
        gw_band_store(&work, &sums, r, &gradient);
}

static gw_status collect(gw_job *job, const gw_banded *work, const gw_stack *gradient) {
    return gw_launch(job, "stencil coefficient gradients", band_collect_kernel,
                     work->star.radius + 1, THREADS, GW_SUM_BYTES, *work,
                     (const gw_star_sums *)work->sums->data, *gradient);
}

const gw_band_backend gw_band_cuda = {prepare, most_steps, take_step, products, collect, false};
