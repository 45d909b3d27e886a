/* CLAHE on a GPU. In every pass over the cells a thread walks down a column, a batch of loads at a
 * time, so that what depends on x is worked out once. Counts gather in shared memory, in a set for
 * each warp if they fit, and curves are read through the L1 cache. Memory bounds it. */
#include "histogram/clahe.h"

#include "cuda/cells.cuh"

enum {
    THREADS = 256,
    WARPS = THREADS / GW_WARP,
    BATCH = 16,
    THREAD_ROWS = 64,
    MOST_FITTING_THREADS = 1024,
    SHARED_COUNTERS = 8192
};

/* The blocks of one or more boxes in each layer: its tiles, or the whole of it. */
struct pass {
    gw_clahe_work of;
    int64_t box[3];
    unsigned boxes[3], blocks[3];
    int sets; /* of counters in shared memory */
};

/* A thread's cells. Those of a tile may lie past the layer's end. */
struct walk {
    int64_t layer, box, at[3];
    int rows;
};

GW_DEVICE walk walk_of(const pass &work) {
    const unsigned step[] = {1, blockDim.y * THREAD_ROWS, blockDim.x};
    const unsigned own[] = {0, threadIdx.y * THREAD_ROWS, threadIdx.x};
    unsigned index = blockIdx.x;
    walk mine;
#pragma unroll
    for (int axis = GW_X; axis >= GW_Z; index /= work.blocks[axis--])
        mine.at[axis] = (int64_t)(index % work.blocks[axis]) * step[axis] + own[axis];
    mine.rows = mine.at[GW_X] < work.box[GW_X]
                    ? (int)gw_min(work.box[GW_Y] - mine.at[GW_Y], THREAD_ROWS)
                    : 0;
    mine.box = index;
#pragma unroll
    for (int axis = GW_X; axis >= GW_Z; index /= work.boxes[axis--])
        mine.at[axis] += index % work.boxes[axis] * work.box[axis];
    mine.layer = index;
    return mine;
}

GW_RARELY int64_t mirror(int64_t index, int64_t size) {
    return gw_boundary_index(GW_BOUNDARY_REFLECT101, index, size);
}

GW_DEVICE int64_t offset_along(const gw_stack &stack, int axis, int64_t index) {
    return (index < stack.size[axis] ? index : mirror(index, stack.size[axis])) *
           stack.stride[axis];
}

GW_DEVICE char *column_of(const gw_stack &stack, const walk &mine) {
    return gw_stack_layer(&stack, mine.layer) + offset_along(stack, GW_Z, mine.at[GW_Z]) +
           offset_along(stack, GW_X, mine.at[GW_X]);
}

/* Calls visit(values, y, count) for each batch. NaN stands for cells past the count, and with
 * `masked` for those that the mask leaves out. A row past the layer's end is a batch of its own. */
template <typename Real, typename Visit>
GW_DEVICE void visit_batches(const gw_clahe_work &of, const walk &mine, bool masked, Visit visit) {
    if (mine.rows <= 0)
        return;
    const char *column = column_of(of.input, mine);
    const char *kept = masked && of.mask.data ? column_of(of.mask, mine) : nullptr;
#pragma unroll 1
    for (int done = 0, count; done < mine.rows; done += count) {
        const int64_t y = mine.at[GW_Y] + done;
        count = (int)gw_clamp(of.input.size[GW_Y] - y, 1, min(mine.rows - done, BATCH));
        const char *from = column + offset_along(of.input, GW_Y, y);
        Real values[BATCH];
        gw_with_decoder<Real>(of.input, [&](auto decode) {
            typename decltype(decode)::Raw raw[BATCH] = {};
#pragma unroll
            for (int i = 0; i < BATCH; i++, from += of.input.stride[GW_Y])
                if (i < count)
                    raw[i] = __ldg((const typename decltype(decode)::Raw *)from);
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                values[i] = decode(raw[i]);
        });
        unsigned known = (1U << count) - 1;
#pragma unroll 1
        for (int i = 0; kept && i < count; i++)
            known ^=
                (unsigned)(gw_load<Real>(of.mask, kept + offset_along(of.mask, GW_Y, y + i)) == 0)
                << i;
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            values[i] = known >> i & 1 ? values[i] : NAN;
        visit(values, y, count);
    }
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 4 : 2)
    measure_kernel(GW_PARAMETER pass work) {
    const walk mine = walk_of(work);
    Real most[] = {-INFINITY, -INFINITY};
    visit_batches<Real>(work.of, mine, true, [&](const Real(&values)[BATCH], int64_t, int) {
#pragma unroll
        for (const Real value : values) {
            const Real finite = value + 0 * value; /* NaN otherwise, which fmax() passes over */
            most[0] = fmax(most[0], -finite);
            most[1] = fmax(most[1], finite);
        }
    });
#pragma unroll
    for (int end = 0; end < 2; end++) {
        for (int apart = GW_WARP / 2; apart > 0; apart /= 2)
            most[end] = fmax(most[end], __shfl_xor_sync(~0U, most[end], apart));
        unsigned long long *key = (unsigned long long *)work.of.ranges + 2 * mine.layer + end;
        const unsigned long long found = gw_range_key(most[end]);
        /* Most warps find nothing new, and a stale key only costs an atomic. */
        if (threadIdx.x % GW_WARP == 0 && isfinite(most[end]) && found > *key)
            atomicMax(key, found);
    }
}

template <typename Real>
struct binning {
    Real scale, low, span, bins;

    __device__ __forceinline__ binning(const gw_clahe_work &of, int64_t layer) {
        const gw_clahe_bins given = gw_clahe_bins_of(&of, layer);
        scale = (Real)given.scale, low = (Real)given.low, span = (Real)given.span;
        bins = (Real)of.bins;
    }

    /* NaN gets bin 0. */
    __device__ __forceinline__ int operator()(Real value) const {
        return (int)fmin(fmax((value * scale - low) * bins / span, (Real)0), bins - 1);
    }
};

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 4 : 2)
    count_kernel(GW_PARAMETER pass work) {
    const walk mine = walk_of(work);
    const binning<Real> bin_of(work.of, mine.layer);
    const int bins = work.of.bins, thread = threadIdx.y * blockDim.x + threadIdx.x;
    unsigned long long *counts = (unsigned long long *)work.of.counts + mine.box * bins;
    unsigned *counters = gw_shared<unsigned>();
    unsigned *own = counters + (work.sets ? thread / GW_WARP % work.sets * bins : 0);
    for (int i = thread; i < work.sets * bins; i += THREADS)
        counters[i] = 0;
    __syncthreads();
    visit_batches<Real>(work.of, mine, true, [&](const Real(&values)[BATCH], int64_t, int) {
#pragma unroll
        for (const Real value : values) {
            const int bin = bin_of(value);
            if (value == value && work.sets)
                atomicAdd(own + bin, 1U);
            else if (value == value)
                atomicAdd(counts + bin, 1ULL);
        }
    });
    __syncthreads();
    for (int bin = thread; bin < bins && work.sets; bin += THREADS) {
        unsigned long long sum = 0;
        for (int set = 0; set < work.sets; set++)
            sum += counters[set * bins + bin];
        if (sum)
            atomicAdd(counts + bin, sum);
    }
}

/* The sum over this lane and those before it. */
GW_DEVICE long long sum_up_to_lane(long long value) {
    for (int apart = 1; apart < GW_WARP; apart *= 2) {
        const long long before = __shfl_up_sync(~0U, value, apart);
        value += (int)threadIdx.x >= apart ? before : 0;
    }
    return value;
}

GW_DEVICE long long last_lane(long long value) {
    return __shfl_sync(~0U, value, GW_WARP - 1);
}

/* Sums over the threads of the warps before this one, and of all. */
struct warp_sums {
    long long before, all;
};

/* Holds barriers. */
GW_DEVICE warp_sums sums_of(long long value) {
    long long *totals = gw_shared<long long>();
    value = last_lane(sum_up_to_lane(value));
    __syncthreads();
    if (threadIdx.x == 0)
        totals[threadIdx.y] = value;
    __syncthreads();
    const long long through = sum_up_to_lane(threadIdx.x < blockDim.y ? totals[threadIdx.x] : 0);
    return {__shfl_sync(~0U, through, threadIdx.y) - value, last_lane(through)};
}

/* A block fits a tile's curve, and each warp a stretch of it. */
template <typename Real>
static __global__ void GW_BOUNDS(MOST_FITTING_THREADS, 1)
    fit_kernel(GW_PARAMETER gw_clahe_work of, int stretch) {
    const int64_t *counts = (const int64_t *)of.counts + (int64_t)blockIdx.x * of.bins;
    const int start = threadIdx.y * stretch, end = min(start + stretch, of.bins);
    const auto sum_up_to = [&](int64_t limit) {
        long long sum = 0;
        for (int bin = start + threadIdx.x; bin < end; bin += GW_WARP)
            sum += gw_min(counts[bin], limit);
        return sums_of(sum);
    };
    const int64_t cells = sum_up_to(INT64_MAX).all, limit = gw_clahe_limit(&of, cells);
    const warp_sums clipped = sum_up_to(limit);
    long long kept = clipped.before;
    for (int first = start; first < end; first += GW_WARP) {
        const int bin = first + threadIdx.x;
        kept = last_lane(kept) + sum_up_to_lane(bin < end ? gw_min(counts[bin], limit) : 0);
        if (bin < end)
            ((Real *)of.curves)[(int64_t)blockIdx.x * of.bins + bin] =
                (Real)gw_clahe_level(&of, cells, cells - clipped.all, bin, kept);
    }
}

/* gw_between, with the tiles as offsets among the curves. */
template <typename Real>
struct neighbours {
    int64_t first, apart, end;
    Real share;
};

template <typename Real>
GW_RARELY neighbours<Real> neighbours_of(const gw_clahe_work &of, int axis, int64_t cell) {
    const gw_between between = gw_clahe_between(&of, axis, cell);
    const int64_t pitch =
        of.bins * (axis == GW_X ? 1 : of.tiles[GW_X]) * (axis == GW_Z ? of.tiles[GW_Y] : 1);
    return {between.first * pitch, (between.second - between.first) * pitch, between.end,
            (Real)between.share};
}

template <typename Real>
GW_DEVICE Real mix(Real a, Real b, Real share) {
    return a + share * (b - a);
}

/* Replaces values by their levels among the curves of a plane of tiles, or of two. The first value
 * has y's share of the second row of tiles, and each later one `step` more. */
template <typename Real>
GW_DEVICE void interpolate(const Real *curves, const neighbours<Real> (&along)[3], Real step,
                           const binning<Real> &bin_of, Real (&values)[BATCH]) {
    const neighbours<Real> &z = along[GW_Z], &y = along[GW_Y], &x = along[GW_X];
    Real levels[BATCH] = {};
    int bins[BATCH]; /* found first, as a division may branch and keep loads apart */
#pragma unroll
    for (int i = 0; i < BATCH; i++)
        bins[i] = bin_of(values[i]);
#pragma unroll 1
    for (int plane = 0; plane <= (z.apart != 0); plane++, curves += z.apart) {
        const Real *corners[] = {curves, curves + x.apart, curves + y.apart,
                                 curves + y.apart + x.apart};
#pragma unroll
        for (const Real *&corner : corners)
            asm volatile("" : "+l"(corner)); /* one instruction then finds a bin */
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int bin = bins[i];
            const Real level = mix(mix(__ldg(corners[0] + bin), __ldg(corners[1] + bin), x.share),
                                   mix(__ldg(corners[2] + bin), __ldg(corners[3] + bin), x.share),
                                   y.share + i * step);
            levels[i] = mix(levels[i], level, plane ? z.share : 1);
        }
    }
#pragma unroll
    for (int i = 0; i < BATCH; i++)
        values[i] = values[i] == values[i] ? levels[i] : values[i];
}

/* A walk is cut where it passes between other tiles. */
template <typename Real>
static __global__ void GW_BOUNDS(THREADS, sizeof(Real) == 4 ? 2 : 1)
    map_kernel(GW_PARAMETER pass work) {
    const gw_clahe_work &of = work.of;
    walk mine = walk_of(work);
    if (mine.rows <= 0)
        return;
    const binning<Real> bin_of(of, mine.layer);
    const neighbours<Real> z = neighbours_of<Real>(of, GW_Z, mine.at[GW_Z]);
    const neighbours<Real> x = neighbours_of<Real>(of, GW_X, mine.at[GW_X]);
    const Real *curves =
        (const Real *)of.curves + mine.layer * of.layer_tiles * of.bins + z.first + x.first;
    const Real step = 1 / (Real)of.tile[GW_Y];
    char *column = column_of(of.output, mine);
    for (int left = mine.rows; left > 0; left -= mine.rows, mine.at[GW_Y] += mine.rows) {
        const neighbours<Real> y = neighbours_of<Real>(of, GW_Y, mine.at[GW_Y]);
        mine.rows = (int)gw_min(left, y.end - mine.at[GW_Y]);
        visit_batches<Real>(of, mine, false, [&](Real(&values)[BATCH], int64_t row, int count) {
            neighbours<Real> along[] = {z, y, x};
            along[GW_Y].share += (Real)(int)(row - mine.at[GW_Y]) * step;
            interpolate(curves + y.first, along, step, bin_of, values);
            char *to = column + row * of.output.stride[GW_Y];
            gw_with_encoder<Real>(of.output, [&](auto store) {
#pragma unroll
                for (int i = 0; i < BATCH; i++, to += of.output.stride[GW_Y])
                    if (i < count)
                        store(to, values[i]);
            });
        });
    }
}

/* `kernels` are for float32 and float64. */
static gw_status launch(const gw_job *job, const char *name, const gw_clahe_work *of, bool by_tile,
                        void (*const kernels[2])(pass)) {
    pass work = {*of, {}, {}, {}, by_tile ? (int)gw_min(SHARED_COUNTERS / of->bins, WARPS) : 0};
    for (int axis = 0; axis < 3; axis++) {
        work.box[axis] = by_tile ? of->tile[axis] : of->input.size[axis];
        work.boxes[axis] = by_tile ? (unsigned)of->tiles[axis] : 1;
    }
    unsigned across = GW_WARP;
    while (across < THREADS && across < work.box[GW_X])
        across *= 2;
    const int64_t step[] = {1, THREADS / across * THREAD_ROWS, across};
    int64_t blocks = of->input.layers;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t along = gw_divide_up(work.box[axis], step[axis]);
        work.blocks[axis] = (unsigned)along;
        GW_TRY(gw_size_product(blocks, along * work.boxes[axis], &blocks));
    }
    if (blocks > INT32_MAX)
        return GW_FAIL(GW_ERROR_VALUE, "the layers are too long for their width; use the CPU");
    return gw_launch(job, name, kernels[gw_dtype_result(of->input.dtype) == GW_FLOAT64],
                     (unsigned)blocks, dim3(across, THREADS / across),
                     work.sets * of->bins * sizeof(unsigned), work);
}

static gw_status measure(gw_job *job, const gw_clahe_work *work, gw_buffer *) {
    void (*const kernels[])(pass) = {measure_kernel<float>, measure_kernel<double>};
    return launch(job, "CLAHE ranges", work, false, kernels);
}

static gw_status count(gw_job *job, const gw_clahe_work *work, gw_buffer *) {
    void (*const kernels[])(pass) = {count_kernel<float>, count_kernel<double>};
    return launch(job, "CLAHE counts", work, true, kernels);
}

static gw_status fit(gw_job *job, const gw_clahe_work *work, gw_buffer *) {
    const bool wide = gw_dtype_result(work->input.dtype) == GW_FLOAT64;
    const int64_t tiles = work->input.layers * work->layer_tiles;
    const int stretch = GW_WARP * (int)gw_divide_up(work->bins, MOST_FITTING_THREADS);
    const unsigned warps = (unsigned)gw_divide_up(work->bins, stretch);
    if (tiles > INT32_MAX)
        return GW_FAIL(GW_ERROR_VALUE, "there are too many tiles for a GPU; use the CPU");
    return gw_launch(job, "CLAHE curves", wide ? fit_kernel<double> : fit_kernel<float>,
                     (unsigned)tiles, dim3(GW_WARP, warps), warps * sizeof(long long), *work,
                     stretch);
}

static gw_status map(gw_job *job, const gw_clahe_work *work, gw_buffer *) {
    void (*const kernels[])(pass) = {map_kernel<float>, map_kernel<double>};
    return launch(job, "CLAHE mapping", work, false, kernels);
}

const gw_clahe_backend gw_clahe_cuda = {measure, count, fit, map};
