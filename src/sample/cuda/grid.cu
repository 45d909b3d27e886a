/* Zooms and shifts (sample/grid.h) that the tiled kernel does not take.
 *
 * A thread keeps one output column, and in a volume one row, and marches along the outermost axis.
 * It filters each input line or plane that it passes along the inner axes once, and queues the last
 * few sums in registers. The march's taps are the same for the whole block, which finds them first.
 * The loads through the cache bound the speed: 16 for each input plane in place of 64 an output. */
#include "sample/cuda/filter.cuh"
#include "sample/grid.h"

enum {
    THREADS = 128,
    MARCH = 32 /* outputs; the first fills the queue, which costs as much as a few more */
};

template <int TAPS, typename Real>
struct grid_taps {
    int64_t offset[TAPS]; /* bytes */
    Real weight[TAPS];
    int64_t first;
    unsigned outside; /* a bit for each tap that has the fill value */
    bool blank;
};

template <int TAPS, typename Real>
GW_DEVICE grid_taps<TAPS, Real> find_taps(const gw_sampling &work, int axis, int64_t output) {
    const gw_grid_place place = gw_grid_locate(&work, axis, output);
    const filter<TAPS, Real> along(work.filter.kind, (Real)place.fraction);
    grid_taps<TAPS, Real> taps = {{}, {}, place.first, 0, place.blank};
#pragma unroll
    for (int i = 0; i < TAPS; i++) {
        const int64_t index =
            gw_index_outside(work.border.rule[axis], place.first + i, work.input.size[axis]);
        taps.offset[i] = gw_max(index, 0) * work.input.stride[axis];
        taps.weight[i] = along.weights[i];
        taps.outside |= (index == GW_OUTSIDE) << i;
    }
    return taps;
}

/* read(i) gives a tap. Only the linear filter leaves out one of weight 0. */
template <int TAPS, typename Real, typename Reader>
GW_DEVICE Real blend(const grid_taps<TAPS, Real> &taps, Real fill, Reader read) {
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < TAPS; i++) {
        const Real cell = read(i), tap = taps.outside >> i & 1 ? fill : cell;
        if (i == 0)
            sum = TAPS == 1 ? tap : taps.weight[0] * tap;
        else if (TAPS > 2 || taps.weight[i] != 0)
            sum = fma(taps.weight[i], tap, sum);
    }
    return sum;
}

/* A spline's coefficients are native; other cells may be of any type. */
template <int TAPS, typename Real, typename Use>
GW_DEVICE void with_cells(const gw_stack &input, Use use) {
    if constexpr (TAPS > 2)
        use(gw_native_decoder<Real>());
    else
        gw_with_tap_decoder<Real>(input, use);
}

template <typename Real, int DIMS, int TAPS>
static __global__ void GW_BOUNDS(THREADS, TAPS > 4 || sizeof(Real) == 8 ? 2 : 4)
    grid_kernel(GW_PARAMETER gw_sampling work, int64_t marches, gw_first_block first) {
    typedef grid_taps<TAPS, Real> Taps;
    constexpr int OUTER = 3 - DIMS;
    Taps *march = gw_shared<Taps>();
    const int64_t *size = work.output.size, slice = first.z + blockIdx.z;
    const int64_t layer = slice / marches, start = (slice - layer * marches) * MARCH;
    const int64_t x = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t y = DIMS == 3 ? (first.y + blockIdx.y) * blockDim.y + threadIdx.y : 0;
    const int steps = (int)gw_min(size[OUTER] - start, MARCH);
    const int rank = threadIdx.y * blockDim.x + threadIdx.x;
    if (rank < steps)
        march[rank] = find_taps<TAPS, Real>(work, OUTER, start + rank);
    __syncthreads();
    if (x >= size[GW_X] || y >= size[GW_Y])
        return;
    const Taps across = find_taps<TAPS, Real>(work, GW_X, x);
    const Taps down = DIMS == 3 ? find_taps<TAPS, Real>(work, GW_Y, y) : across;
    const Real fill = (Real)work.border.fill;
    const char *from = gw_stack_layer(&work.input, layer);
    char *to = gw_stack_layer(&work.output, layer) + gw_stack_offset(&work.output, 0, y, x) +
               start * work.output.stride[OUTER];
    Real queue[TAPS] = {};
    int64_t queued = INT64_MIN / 2; /* the index of its first */
#pragma unroll 1
    for (int step = 0; step < steps; step++, to += work.output.stride[OUTER]) {
        const Taps &along = march[step];
        Real value[] = {fill};
        if (!(along.blank || across.blank || down.blank)) {
            const int64_t moved = along.first - queued;
#pragma unroll 1
            for (int k = moved >= 0 && moved < TAPS ? TAPS - (int)moved : 0; k < TAPS; k++) {
#pragma unroll
                for (int i = 0; i < TAPS - 1; i++)
                    queue[i] = queue[i + 1];
                with_cells<TAPS, Real>(work.input, [&](auto decode) {
                    const auto row = [&](int j) {
                        const char *at = from + along.offset[k] + (DIMS == 3 ? down.offset[j] : 0);
                        return blend(across, fill, [&](int i) {
                            return load_tap(decode, at + across.offset[i]);
                        });
                    };
                    queue[TAPS - 1] = DIMS == 3 ? blend(down, fill, row) : row(0);
                });
            }
            queued = along.first;
            value[0] = blend(along, fill, [&](int i) { return queue[i]; });
        }
        round_for_mode(work, value);
        store_values(work.output, to, 0, 1, value);
    }
}

template <typename Real, int DIMS, int TAPS>
static gw_status launch(const gw_job *job, const char *name, const gw_sampling *work) {
    const int64_t *size = work->output.size, marches = gw_divide_up(size[3 - DIMS], MARCH);
    const dim3 block = DIMS == 3 ? dim3(GW_WARP, THREADS / GW_WARP)
                                 : dim3(power_holding(size[GW_X], MARCH, THREADS));
    const int64_t count[3] = {work->output.layers * marches,
                              DIMS == 3 ? gw_divide_up(size[GW_Y], block.y) : 1,
                              gw_divide_up(size[GW_X], block.x)};
    return gw_launch_grid(job, name, grid_kernel<Real, DIMS, TAPS>, count, block,
                          MARCH * sizeof(grid_taps<TAPS, Real>), *work, marches);
}

template <typename Real, int DIMS>
static auto launcher_for(int taps) {
    return taps == 1   ? launch<Real, DIMS, 1>
           : taps == 2 ? launch<Real, DIMS, 2>
           : taps == 4 ? launch<Real, DIMS, 4>
                       : launch<Real, DIMS, 6>;
}

template <typename Real>
static gw_status sample(const gw_job *job, const gw_sampling *work, bool *done) {
    const char *name = "grid sampling";
    const int taps = work->filter.taps;
    *done = gw_grid_is_needed(work) ||
            (gw_grid_can_serve(work) && (taps == 2 || gw_is_native<Real>(work->input)) &&
             gw_stack_fast_axis(&work->input) == GW_X &&
             work->output.size[3 - work->dims] >= taps && !gw_probe_bars(job->probe, name));
    if (!*done)
        return GW_OK;
    return (work->dims == 3 ? launcher_for<Real, 3>(taps) : launcher_for<Real, 2>(taps))(job, name,
                                                                                         work);
}

gw_status gw_sample_grid(const gw_job *job, const gw_sampling *work, bool *done) {
    return work->real == GW_FLOAT32 ? sample<float>(job, work, done)
                                    : sample<double>(job, work, done);
}
