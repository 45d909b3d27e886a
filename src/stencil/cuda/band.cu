/* Steps whose weights lie in the GPU's memory, their transposes, and the gradient in the weights.
 *
 * One kernel serves every radius. A thread takes a run of cells along the slowest axis, and reads
 * the run's neighbours at one distance together, through the L1 and L2 caches. The instructions for
 * their addresses bound it. Across the run, its cells share their rule and their weights.
 * The gradient is summed by a grid of fixed size, so it repeats bit for bit. */
#include "cuda/block_sum.cuh"
#include "cuda/walk.cuh"
#include "stencil/band.h"

#include <type_traits>

enum {
    COLUMNS = 64,
    ROWS = 4,
    THREADS = COLUMNS * ROWS,
    DEPTH = 8, /* cells for each thread */
    DISTANCES = GW_STENCIL_MAX_RADIUS + 1,
    SUMMING_BLOCKS = 4 /* for each multiprocessor */
};

static gw_tiling tiles_of(const gw_banded *work) {
    const bool flat = work->star.axes == 2;
    const int64_t step[3] = {flat ? 1 : DEPTH, flat ? ROWS * DEPTH : ROWS, COLUMNS};
    return gw_tiling_make(work->size, step);
}

/* A thread's cells follow one another from `first` on along the axis ALONG. */
template <int ALONG>
struct cell_run {
    int64_t first[3];
    int count;
    unsigned shell_axes;  /* a bit for each other axis along which they lie in the shell */
    unsigned shell_cells; /* a bit for each that does so along this one */
};

template <int ALONG>
GW_DEVICE cell_run<ALONG> own_run(const gw_banded &work, const gw_corner &corner) {
    cell_run<ALONG> run = {{corner.z,
                            corner.y + threadIdx.x / COLUMNS * (ALONG == GW_Y ? DEPTH : 1),
                            corner.x + threadIdx.x % COLUMNS},
                           0,
                           0,
                           0};
    const gw_live live = gw_star_live(&work.star, ALONG, work.size[ALONG]);
    const int low = (int)gw_clamp(live.low - run.first[ALONG], 0, DEPTH);
    const int high = (int)gw_clamp(live.high - run.first[ALONG], 0, DEPTH);
    run.shell_cells = ~(-(1U << low) & ((1U << high) - 1));
    run.count = (int)gw_clamp(work.size[ALONG] - run.first[ALONG], 0, DEPTH);
#pragma unroll
    for (int axis = ALONG + 1; axis <= GW_X; axis++) {
        run.shell_axes |= !gw_band_is_live(&work, axis, run.first[axis]) << axis;
        run.count = run.first[axis] < work.size[axis] ? run.count : 0;
    }
    return run;
}

template <int ALONG>
GW_DEVICE char *address_of(const gw_stack &stack, int64_t layer, const cell_run<ALONG> &run) {
    return gw_cell_at(stack, {layer, run.first[GW_Z], run.first[GW_Y], run.first[GW_X]});
}

template <typename Real>
GW_DEVICE void load_cells(const char *at, int64_t step, int count, Real (&values)[DEPTH]) {
#pragma unroll
    for (int i = 0; i < DEPTH; i++, at += step)
        values[i] = i < count ? __ldg((const Real *)at) : 0;
}

GW_DEVICE int64_t cell_under_rule(const gw_banded &work, int axis, int64_t index) {
    return (uint64_t)index < (uint64_t)work.size[axis]
               ? index
               : gw_index_outside(work.star.border.rule[axis], index, work.size[axis]);
}

/* The cell `distance` from the one at `at`, which is the nth along the axis, under the rule. */
template <typename Real>
GW_DEVICE Real neighbour(const gw_banded &work, int axis, int64_t stride, const char *at,
                         int64_t nth, int distance) {
    const int64_t cell = cell_under_rule(work, axis, nth + distance);
    return cell == GW_OUTSIDE ? (Real)work.star.border.fill
                              : __ldg((const Real *)(at + (cell - nth) * stride));
}

/* Those of all the cells of a run, which starts at `at`. */
template <int ALONG, typename Real>
GW_DEVICE void load_neighbours(const gw_banded &work, const gw_stack &stack, const char *at,
                               const cell_run<ALONG> &run, int axis, int distance,
                               Real (&values)[DEPTH]) {
    const int64_t nth = run.first[axis], step = stack.stride[ALONG];
    if (axis == ALONG && (nth + distance < 0 || nth + distance + run.count > work.size[axis])) {
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            values[i] = i < run.count
                            ? neighbour<Real>(work, axis, step, at + i * step, nth + i, distance)
                            : 0;
        return;
    }
    const int64_t cell =
        axis == ALONG ? nth + distance : cell_under_rule(work, axis, nth + distance);
    if (cell != GW_OUTSIDE)
        return load_cells(at + (cell - nth) * stack.stride[axis], step, run.count, values);
#pragma unroll
    for (Real &value : values)
        value = (Real)work.star.border.fill;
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

/* A cell's sum along one axis, without the centre, by its own row of the band. Where that is not
 * the star, the cells that have a weight lie inside. */
template <typename Real>
GW_RARELY Real edge_sum(const gw_banded &work, int axis, int row, int64_t stride, const char *at,
                        int64_t nth) {
    const int radius = work.star.radius;
    Real sum = 0;
#pragma unroll 3
    for (int d = -radius; d <= radius; d++) {
        const Real weight = (Real)__ldg(&work.band->weight[axis][row][radius + d]);
        if (weight != 0 || (row == 2 * radius && d != 0))
            sum += weight * neighbour<Real>(work, axis, stride, at, nth, d);
    }
    return sum;
}

GW_DEVICE int row_of(const gw_banded &work, bool transposed, int axis, int64_t cell) {
    return transposed ? gw_band_row(&work, axis, cell) : 2 * work.star.radius;
}

/* Adds the run's sums along an axis on which its cells share one row of the band. */
template <int ALONG, typename Real>
GW_DEVICE void add_along(const gw_banded &work, const gw_stack &input, const char *at,
                         const cell_run<ALONG> &run, int axis, int row, Real (&sums)[DEPTH]) {
    const int radius = work.star.radius;
    const bool is_star = row == 2 * radius;
    const double *weights = work.band->weight[axis][row] + radius;
    if (!is_star && weights[0] != 0) { /* what the rule folds back onto the cell itself */
        Real own[DEPTH];
        load_cells(at, input.stride[ALONG], run.count, own);
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            sums[i] += (Real)weights[0] * own[i];
    }
#pragma unroll 1
    for (int r = 1; r <= radius; r++) {
        const Real both[] = {(Real)__ldg(weights - r), (Real)__ldg(weights + r)};
        Real values[2][DEPTH] = {};
#pragma unroll
        for (int side = 0; side < 2; side++)
            if (is_star || both[side] != 0)
                load_neighbours(work, input, at, run, axis, side ? r : -r, values[side]);
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            sums[i] = fma(both[1], values[1][i], fma(both[0], values[0][i], sums[i]));
    }
}

/* Whether any cell of a tile has a row of the band other than the star. */
GW_DEVICE bool meets_edge(const gw_banded &work, const gw_corner &corner, const gw_tiling &tiling) {
    const int64_t first[] = {corner.z, corner.y, corner.x}, edge = 2 * work.star.radius;
    bool meets = false;
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++)
        meets |= !gw_band_is_uniform(work.star.border.rule[axis]) &&
                 (first[axis] < edge || first[axis] + tiling.step[axis] + edge > work.size[axis]);
    return meets;
}

/* A cell of the shell keeps its value. Transposed, it also takes back what it gave. */
template <typename Real, int ALONG>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 4 : 2)
    band_step_kernel(GW_PARAMETER gw_banded work, GW_PARAMETER gw_stack input,
                     GW_PARAMETER gw_stack output, GW_PARAMETER gw_tiling tiling, bool transposed,
                     bool edges_only, int64_t first_layer) {
    const gw_corner corner = gw_block_corner(tiling, first_layer);
    if (edges_only && !meets_edge(work, corner, tiling))
        return;
    const cell_run<ALONG> run = own_run<ALONG>(work, corner);
    if (run.count == 0)
        return;
    const char *at = address_of(input, corner.layer, run);
    const int64_t first = run.first[ALONG], step = input.stride[ALONG];
    const int star = 2 * work.star.radius;
    Real own[DEPTH], sums[DEPTH] = {};
    load_cells(at, step, run.count, own);
#pragma unroll
    for (int axis = GW_X; axis > ALONG; axis--)
        if ((run.shell_axes & ~((unsigned)transposed << axis)) == 0)
            add_along(work, input, at, run, axis, row_of(work, transposed, axis, run.first[axis]),
                      sums);
    const Real centre = run.shell_axes ? 1 : (Real)__ldg(&work.band->centre);
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        sums[i] = run.shell_cells >> i & 1 ? own[i] : fma(centre, own[i], sums[i]);
    const bool plain = (run.shell_cells & ((1U << run.count) - 1)) == 0 &&
                       row_of(work, transposed, ALONG, first) == star &&
                       row_of(work, transposed, ALONG, first + run.count - 1) == star;
    if (!run.shell_axes && plain) {
        add_along(work, input, at, run, ALONG, star, sums);
    } else if (!run.shell_axes) {
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (i < run.count && (transposed || !(run.shell_cells >> i & 1)))
                sums[i] += edge_sum<Real>(work, ALONG, row_of(work, transposed, ALONG, first + i),
                                          step, at + i * step, first + i);
    }
    char *to = address_of(output, corner.layer, run);
    gw_with_encoder<Real>(output, [&](auto store) {
#pragma unroll
        for (int i = 0; i < DEPTH; i++, to += output.stride[ALONG])
            if (i < run.count)
                store(to, sums[i]);
    });
}

/* Calls use(Real(), std::integral_constant<int, ALONG>()). */
template <typename Use>
static gw_status with_star(const gw_star *star, Use use) {
    const auto with_real = [&](auto real) {
        return star->axes == 2 ? use(real, std::integral_constant<int, GW_Y>())
                               : use(real, std::integral_constant<int, GW_Z>());
    };
    return star->real == GW_FLOAT32 ? with_real(0.0F) : with_real(0.0);
}

static int most_steps(const gw_star *) {
    return 1;
}

static gw_status launch_step(gw_job *job, const gw_banded *work, bool transposed, bool edges_only,
                             const gw_stack *input, const gw_stack *output) {
    const gw_tiling tiling = tiles_of(work);
    return with_star(&work->star, [&](auto real, auto along) {
        return gw_launch_layers(
            job, "banded stencil", band_step_kernel<decltype(real), decltype(along)::value>, tiling,
            input->layers, THREADS, 0, *work, *input, *output, tiling, transposed, edges_only);
    });
}

static gw_status take_step(gw_job *job, const gw_banded *work, bool transposed, int,
                           const gw_stack *input, const gw_stack *output) {
    return launch_step(job, work, transposed, false, input, output);
}

static gw_status mend_edges(gw_job *job, const gw_banded *work, const gw_stack *input,
                            const gw_stack *output) {
    return launch_step(job, work, true, true, input, output);
}

/* ---- The gradient in the coefficients ---- */

/* A cotangent of 0 adds nothing, even from a NaN. */
template <typename Real>
GW_DEVICE Real dot_product(const Real (&factors)[DEPTH], const Real (&values)[DEPTH]) {
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        sum = factors[i] != 0 ? fma(factors[i], values[i], sum) : sum;
    return sum;
}

template <int ALONG, typename Real>
GW_DEVICE void add_products(const gw_banded &work, const gw_stack &state, const gw_stack &cotangent,
                            const gw_corner &corner, Real (&sums)[3][DISTANCES]) {
    const cell_run<ALONG> run = own_run<ALONG>(work, corner);
    if (run.count == 0 || run.shell_axes)
        return;
    const char *at = address_of(state, corner.layer, run);
    Real factors[DEPTH], before[DEPTH], after[DEPTH];
    load_cells(address_of(cotangent, corner.layer, run), cotangent.stride[ALONG], run.count,
               factors);
    load_cells(at, state.stride[ALONG], run.count, before);
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        factors[i] = run.shell_cells >> i & 1 ? 0 : factors[i];
    sums[GW_X][0] += dot_product(factors, before);
#pragma unroll
    for (int axis = GW_X; axis >= ALONG; axis--)
#pragma unroll 1
        for (int r = 1; r <= work.star.radius; r++) {
            load_neighbours(work, state, at, run, axis, -r, before);
            load_neighbours(work, state, at, run, axis, r, after);
            sums[axis][r] += dot_product(factors, before) + dot_product(factors, after);
        }
}

template <typename Real, int ALONG>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? SUMMING_BLOCKS : 2)
    band_products_kernel(GW_PARAMETER gw_banded work, GW_PARAMETER gw_stack state,
                         GW_PARAMETER gw_stack cotangent, GW_PARAMETER gw_tiling tiling, bool adds,
                         gw_star_sums *partials) {
    const int64_t tiles = gw_tiling_count(&tiling) * state.layers;
    Real sums[3][DISTANCES] = {}; /* in local memory */
    for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x)
        add_products<ALONG>(work, state, cotangent, gw_tiling_corner(tiling, tile), sums);
#pragma unroll 1
    for (int axis = ALONG; axis <= GW_X; axis++)
#pragma unroll 1
        for (int r = 0; r <= work.star.radius; r++) {
            const double sum =
                gw_block_sum(THREADS, [&](int64_t) { return (double)sums[axis][r]; });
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
    return with_star(&work->star, [&](auto real, auto along) {
        return gw_launch(job, "stencil products",
                         band_products_kernel<decltype(real), decltype(along)::value>,
                         (unsigned)work->partials, THREADS, GW_SUM_BYTES, *work, *state, *cotangent,
                         tiling, adds, (gw_star_sums *)work->sums->data);
    });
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

const gw_band_backend gw_band_cuda = {prepare, most_steps, take_step, products,
                                      collect, false,      mend_edges};
