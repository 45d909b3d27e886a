/* CLAHE on a GPU. In every pass over the cells a thread walks down a column, a batch of loads at a
 * time, so that what depends on x is worked out once. Counts gather in shared memory, in a set for
 * each warp if they fit, and curves are read through the L1 cache. Memory bounds it. */
#include "histogram/clahe.h"

#include "cuda/cells.cuh"

enum {
    THREADS = 256,
    WARPS = THREADS / GW_WARP,
    BATCH = 8,
    THREAD_ROWS = 32,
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
 * `masked` for those that the mask leaves out. */
template <typename Real, typename Visit>
GW_DEVICE void visit_batches(const gw_clahe_work &of, const walk &mine, bool masked, Visit visit) {
    if (mine.rows <= 0)
        return;
    const char *column = column_of(of.input, mine);
    const char *kept = masked && of.mask.data ? column_of(of.mask, mine) : nullptr;
#pragma unroll 1
    for (int done = 0; done < mine.rows; done += BATCH) {
        const int64_t y = mine.at[GW_Y] + done;
        const int count = min(mine.rows - done, BATCH);
        int64_t offsets[BATCH];
        Real values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            offsets[i] = offset_along(of.input, GW_Y, y + min(i, count - 1));
        gw_with_decoder<Real>(of.input, [&](auto decode) {
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                values[i] =
                    decode(__ldg((const typename decltype(decode)::Raw *)(column + offsets[i])));
        });
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (i >= count ||
                (kept && gw_load<Real>(of.mask, kept + offset_along(of.mask, GW_Y, y + i)) == 0))
                values[i] = NAN;
        visit(values, y, count);
    }
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 3) measure_kernel(GW_PARAMETER pass work) {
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
static __global__ void GW_BOUNDS(THREADS, 3) count_kernel(GW_PARAMETER pass work) {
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

/* A warp fits a tile's curve. */
template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 2) fit_kernel(GW_PARAMETER gw_clahe_work of) {
    const int64_t tile = (int64_t)blockIdx.x * WARPS + threadIdx.y;
    if (tile >= of.input.layers * of.layer_tiles)
        return;
    const int64_t *counts = (const int64_t *)of.counts + tile * of.bins;
    long long cells = 0, excess = 0, kept = 0;
    for (int bin = threadIdx.x; bin < of.bins; bin += GW_WARP)
        cells += counts[bin];
    cells = last_lane(sum_up_to_lane(cells));
    const int64_t limit = gw_clahe_limit(&of, cells);
    for (int bin = threadIdx.x; bin < of.bins; bin += GW_WARP)
        excess += gw_max(counts[bin] - limit, 0);
    excess = last_lane(sum_up_to_lane(excess));
    for (int first = 0; first < of.bins; first += GW_WARP) {
        const int bin = first + threadIdx.x;
        kept = last_lane(kept) + sum_up_to_lane(bin < of.bins ? gw_min(counts[bin], limit) : 0);
        if (bin < of.bins)
            ((Real *)of.curves)[tile * of.bins + bin] =
                (Real)gw_clahe_level(&of, cells, excess, bin, kept);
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

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 2) map_kernel(GW_PARAMETER pass work) {
    const gw_clahe_work &of = work.of;
    const walk mine = walk_of(work);
    if (mine.rows <= 0)
        return;
    const binning<Real> bin_of(of, mine.layer);
    const neighbours<Real> z = neighbours_of<Real>(of, GW_Z, mine.at[GW_Z]);
    const neighbours<Real> x = neighbours_of<Real>(of, GW_X, mine.at[GW_X]);
    neighbours<Real> y = neighbours_of<Real>(of, GW_Y, mine.at[GW_Y]);
    const Real *curves =
        (const Real *)of.curves + mine.layer * of.layer_tiles * of.bins + z.first + x.first;
    const Real step = 1 / (Real)of.tile[GW_Y];
    char *column = column_of(of.output, mine);
    int64_t top = mine.at[GW_Y]; /* the row that has y's share */
    visit_batches<Real>(of, mine, false, [&](Real(&values)[BATCH], int64_t row, int count) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (row + i == y.end && i < count)
                y = neighbours_of<Real>(of, GW_Y, top = row + i);
            const Real share = y.share + (Real)(int)(row + i - top) * step;
            const auto in_plane = [&](const Real *at) {
                return mix(mix(__ldg(at), __ldg(at + x.apart), x.share),
                           mix(__ldg(at + y.apart), __ldg(at + y.apart + x.apart), x.share), share);
            };
            const Real *at = curves + y.first + bin_of(values[i]);
            const Real level =
                z.apart ? mix(in_plane(at), in_plane(at + z.apart), z.share) : in_plane(at);
            values[i] = values[i] == values[i] ? level : values[i];
        }
        gw_with_encoder<Real>(of.output, [&](auto store) {
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (i < count)
                    store(column + (row + i) * of.output.stride[GW_Y], values[i]);
        });
    });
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
    return gw_launch(job, "CLAHE curves", wide ? fit_kernel<double> : fit_kernel<float>,
                     (unsigned)gw_divide_up(work->input.layers * work->layer_tiles, WARPS),
                     dim3(GW_WARP, WARPS), 0, *work);
}

static gw_status map(gw_job *job, const gw_clahe_work *work, gw_buffer *) {
    void (*const kernels[])(pass) = {map_kernel<float>, map_kernel<double>};
    return launch(job, "CLAHE mapping", work, false, kernels);
}

const gw_clahe_backend gw_clahe_cuda = {measure, count, fit, map};
