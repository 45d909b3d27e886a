/* Fits contrast curves, with a block for each layer, and maps values through them.
 *
 * In mapping, a thread stays in one row of a plane, so its curve lies in registers, and the shape
 * of the block makes neighbouring lanes read and write neighbouring cells in any layout. Memory
 * bounds the speed of ramps, the L2 cache that of a table of shares, and its latency that of a
 * search. */
#include "histogram/cuda/gpu.cuh"

enum {
    MOST_FIT_THREADS = 1024,
    FIT_ENTRIES = 8, /* for each thread, before a block takes more threads */
    THREADS = 256,
    RESIDENT = 4, /* blocks on a multiprocessor */
    RAMP_RESIDENT = 5,
    RUN = 4,       /* cells stored at once */
    CELLS = 8,     /* a thread's in one turn */
    MOST_TURNS = 8 /* which repay finding its row */
};

/* ---- Fitting ---- */

/* The sum over the lanes up to this one. */
GW_DEVICE double lane_prefix_sum(double value) {
    for (int distance = 1; distance < GW_WARP; distance *= 2) {
        const double other = __shfl_up_sync(GW_ALL_LANES, value, distance);
        value += threadIdx.x % GW_WARP >= distance ? other : 0;
    }
    return value;
}

/* Calls visit(i, level, upto, all) for each entry of the block's layer, where `upto` is the class
 * of the entries up to and including it. Each warp takes a range of them: once to total it, and
 * again to visit. */
template <typename Visit>
GW_DEVICE void for_each_prefix(const gw_curves &curves, Visit visit) {
    __shared__ gw_class totals[GW_WARP];
    const int lane = threadIdx.x % GW_WARP, warp = threadIdx.x / GW_WARP;
    const int share = (int)gw_divide_up(curves.entries, blockDim.x) * GW_WARP;
    const int first = warp * share + lane, end = min((warp + 1) * share, (int)curves.entries);
    const auto level_at = [&](int i) {
        return i < end ? gw_level_at(&curves, blockIdx.x, i) : gw_level{};
    };
    gw_class before = {}, all = {};
#pragma unroll 8
    for (int i = first; i < end; i += GW_WARP) {
        const gw_level level = gw_level_at(&curves, blockIdx.x, i);
        all = gw_class_add(all, level.count, level.position);
    }
    all = {lane_prefix_sum(all.count), lane_prefix_sum(all.moment)};
    if (lane == GW_WARP - 1)
        totals[warp] = all;
    __syncthreads();
    all = {};
    for (int other = 0; other < blockDim.x / GW_WARP; other++) {
        before = other == warp ? all : before;
        all = {all.count + totals[other].count, all.moment + totals[other].moment};
    }
    gw_level next = level_at(first);
    for (int i = first; i - lane < end; i += GW_WARP) {
        const gw_level level = next;
        gw_class upto = before;
        next = level_at(i + GW_WARP);
        if (__any_sync(GW_ALL_LANES, level.count > 0)) {
            upto.count += lane_prefix_sum(level.count);
            before.count = __shfl_sync(GW_ALL_LANES, upto.count, GW_WARP - 1);
            if (curves.kind == GW_CONTRAST_BINARIZE) {
                upto.moment += lane_prefix_sum(level.count * level.position);
                before.moment = __shfl_sync(GW_ALL_LANES, upto.moment, GW_WARP - 1);
            }
        }
        if (i < end)
            visit(i, level, upto, all);
    }
}

static __global__ void __launch_bounds__(MOST_FIT_THREADS)
    accumulate_kernel(GW_PARAMETER gw_curves curves) {
    gw_element *sums = curves.counts + blockIdx.x * curves.entries;
    for_each_prefix(curves, [&](int i, gw_level, gw_class upto, gw_class all) {
        sums[i].f64 = curves.kind == GW_CONTRAST_EQUALIZE ? upto.count / all.count : upto.count;
    });
    __syncthreads();
    if (curves.kind == GW_CONTRAST_STRETCH && threadIdx.x == 0)
        gw_select_digits(&curves, blockIdx.x);
}

/* Of equal variances, the lowest threshold wins. */
static __global__ void __launch_bounds__(MOST_FIT_THREADS)
    threshold_kernel(GW_PARAMETER gw_curves curves) {
    __shared__ long long most; /* the bits of a variance, which order as variances do */
    __shared__ int best;
    if (threadIdx.x == 0)
        most = 0, best = INT_MAX;
    long long own = -1;
    int position = 0;
    for_each_prefix(curves, [&](int, gw_level level, gw_class dark, gw_class all) {
        const long long variance =
            level.can_split ? __double_as_longlong(gw_between_class_variance(dark, all)) : -1;
        position = variance > own ? (int)level.position : position;
        own = max(own, variance);
    });
    long long in_warp = own;
    for (int distance = 1; distance < GW_WARP; distance *= 2)
        in_warp = max(in_warp, __shfl_xor_sync(GW_ALL_LANES, in_warp, distance));
    if (threadIdx.x % GW_WARP == 0)
        atomicMax(&most, in_warp);
    __syncthreads();
    if (own == most)
        atomicMin(&best, position);
    __syncthreads();
    if (threadIdx.x < 2)
        curves.ends[2 * blockIdx.x + threadIdx.x] = best == INT_MAX ? NAN : curves.lowest + best;
}

gw_status gw_cuda_fit(gw_job *job, const gw_curves *curves) {
    const int64_t threads = gw_round_up(gw_divide_up(curves->entries, FIT_ENTRIES), GW_WARP);
    return gw_launch(job, "contrast curves",
                     curves->kind == GW_CONTRAST_BINARIZE ? threshold_kernel : accumulate_kernel,
                     (unsigned)curves->layers, (unsigned)gw_min(threads, MOST_FIT_THREADS), 0,
                     *curves);
}

/* ---- Mapping ---- */

/* A block's threads lie along the rows by threadIdx.y, and across them by threadIdx.x and .z. */
struct mapping {
    gw_scan scan;
    gw_planes planes;
    gw_curves curves;
    int turns;
    int spread; /* between a run's cells: 1, or blockDim.y where no run is stored whole */
    unsigned tiles_down, tiles_along;
};

/* Calls visit(dtype) from a branch in which it is a constant. */
template <typename Visit>
GW_DEVICE void with_constant(gw_dtype dtype, Visit visit) {
#define CASE(type, ...)                                                                            \
    case type: return visit(type);
    switch (dtype) {
        GW_TYPE_TABLE(CASE)
    GW_CASES_NOT_REAL:
        __builtin_unreachable();
    }
#undef CASE
}

GW_RARELY double rank_share(const gw_curves &curves, int64_t layer, gw_element cell) {
    const gw_order order = gw_order_of(curves.dtype, true);
    const uint64_t key = GW_ORDER_KEY(cell.u64, order.sign, order.is_float);
    const int64_t valid = curves.valid[layer], start = layer * curves.entries;
    if (key < order.least || key > order.most)
        return NAN;
    const int64_t rank =
        gw_sort_key_bytes(curves.dtype) == 8
            ? gw_search((const uint64_t *)curves.sorted + start, valid, key)
            : gw_search((const uint32_t *)curves.sorted + start, valid, (uint32_t)key);
    return (double)rank / (double)valid;
}

/* Replaces the cells' bits by their shares. */
GW_DEVICE void find_shares(const gw_curves &curves, int64_t layer, gw_element (&cells)[CELLS]) {
    if (curves.kind == GW_CONTRAST_EQUALIZE && curves.sorted) {
        for (gw_element &cell : cells)
            cell.f64 = rank_share(curves, layer, cell);
        return;
    }
    gw_decode_cells(curves.dtype, cells);
    if (curves.kind == GW_CONTRAST_EQUALIZE) {
        const double *shares = &curves.counts[layer * curves.entries - (int)curves.lowest].f64;
        for (gw_element &cell : cells)
            cell.f64 = __ldg(shares + (int)cell.f64);
    } else {
        const gw_ramp ramp = gw_ramp_of(&curves, layer);
        for (gw_element &cell : cells)
            cell.f64 = gw_ramp_share(ramp, cell.f64);
    }
}

template <typename Bits>
using run_of = gw_vector<Bits, RUN>;

template <typename Bits>
GW_DEVICE void store_run(char *at, int64_t step, int count, const gw_element *cells) {
    run_of<Bits> run;
    for (int i = 0; i < RUN; i++)
        run.at[i] = (Bits)cells[i].u64;
    if (count >= RUN && step == sizeof(Bits) && (uintptr_t)at % alignof(run_of<Bits>) == 0)
        *(run_of<Bits> *)at = run;
    else
        for (int i = 0; i < RUN; i++)
            if (i < count)
                *(Bits *)(at + i * step) = run.at[i];
}

/* The part of a row that the thread shares with its neighbours along y; none past the last row. */
GW_DEVICE gw_segment find_row(const mapping &all) {
    const unsigned column = blockIdx.x / all.tiles_down, plane = column / all.tiles_along;
    const int64_t y =
        ((int64_t)(blockIdx.x % all.tiles_down) * blockDim.z + threadIdx.z) * blockDim.x +
        threadIdx.x;
    if (y >= all.planes.height)
        return {};
    const int width = all.turns * CELLS * blockDim.y;
    const int64_t start = (int64_t)(column % all.tiles_along) * width;
    return gw_planes_row(&all.scan, &all.planes, plane, y, start, width);
}

/* Calls take_turn(x, place) for each of the thread's turns: cell i of it is the row's place(i). */
template <typename TakeTurn>
GW_DEVICE void for_each_turn(const mapping &all, const gw_segment &row, TakeTurn take_turn) {
    const int pitch = RUN * blockDim.y;
#pragma unroll 1
    for (int x = threadIdx.y * (all.spread == 1 ? RUN : 1); x < row.count; x += CELLS / RUN * pitch)
        take_turn(x, [&](int i) {
            return min(x + i / RUN * pitch + i % RUN * all.spread, row.count - 1);
        });
}

template <typename Bits>
GW_DEVICE void store_turn(const mapping &all, const gw_segment &row, int x,
                          const gw_element (&cells)[CELLS]) {
    const int64_t step = all.scan.of[GW_PAIRED].step;
    for (int run = 0; run < CELLS / RUN; run++, x += RUN * blockDim.y)
        store_run<Bits>(row.at[GW_PAIRED] + x * step, all.spread * step,
                        (row.count - x + all.spread - 1) >> (__ffs(all.spread) - 1),
                        cells + run * RUN);
}

static __global__ void GW_BOUNDS(THREADS, RESIDENT) map_kernel(GW_PARAMETER mapping all) {
    const gw_operand &output = all.scan.of[GW_PAIRED];
    const gw_segment row = find_row(all);
    for_each_turn(all, row, [&](int x, auto place) {
        gw_element cells[CELLS];
        gw_load_cells(all.scan.of[GW_VALUES], row.at[GW_VALUES], cells, place);
        find_shares(all.curves, row.layer, cells);
        with_constant(output.dtype, [&](gw_dtype dtype) {
            for (gw_element &cell : cells)
                cell = gw_element_from_double(cell.f64 * all.curves.white, dtype);
        });
        gw_order_bytes(output, cells);
        gw_with_bits(output.dtype,
                     [&](auto bits) { store_turn<decltype(bits)>(all, row, x, cells); });
    });
}

/* The usual case, a ramp into native float32 from 0 to 1, without a branch or a division for each
 * cell. A product with the reciprocal, corrected once by its remainder, is the rounded quotient
 * (Markstein, IBM J. Res. Dev. 34, 111, 1990). For 8- and 16-bit integers float32 gives the same
 * bits as float64. */
template <typename Raw, typename Real>
static __global__ void GW_BOUNDS(THREADS, RAMP_RESIDENT)
    ramp_kernel(GW_PARAMETER mapping all, gw_decoder<Raw, Real> decode) {
    const gw_segment row = find_row(all);
    const Real low = (Real)all.curves.ends[2 * row.layer],
               high = (Real)all.curves.ends[2 * row.layer + 1];
    const Real span = high - low, inverse = 1 / span;
    const int64_t step = all.scan.of[GW_VALUES].step;
    for_each_turn(all, row, [&](int x, auto place) {
        Raw bits[CELLS];
        gw_element cells[CELLS];
#pragma unroll
        for (int i = 0; i < CELLS; i++)
            bits[i] = __ldg((const Raw *)(row.at[GW_VALUES] + (unsigned)place(i) * step));
#pragma unroll
        for (int i = 0; i < CELLS; i++) {
            const Real value = decode(bits[i]), rise = value - low, rough = rise * inverse;
            const float share = (float)fma(fma(-rough, span, rise), inverse, rough);
            cells[i].u64 = __float_as_uint(value <= low ? 0 : value >= high ? 1 : share);
        }
        store_turn<uint32_t>(all, row, x, cells);
    });
}

template <typename Raw, typename Real>
static gw_status launch_ramp(const gw_job *job, unsigned blocks, dim3 block, const mapping &all) {
    const gw_decoder<Raw, Real> decode(gw_operand_rows(&all.scan.of[GW_VALUES]));
    return gw_launch(job, "contrast ramp", ramp_kernel<Raw, Real>, blocks, block, 0, all, decode);
}

static gw_status launch_map(const gw_job *job, unsigned blocks, dim3 block, const mapping &all) {
    const gw_curves &curves = all.curves;
    const gw_operand &output = all.scan.of[GW_PAIRED];
    const int bytes = gw_element_size(curves.dtype);
    if (curves.kind == GW_CONTRAST_EQUALIZE || curves.white != 1 || output.dtype != GW_FLOAT32 ||
        output.swapped || bytes > 4)
        return gw_launch(job, "contrast map", map_kernel, blocks, block, 0, all);
    const auto launch = bytes == 1                        ? launch_ramp<uint8_t, float>
                        : bytes == 4                      ? launch_ramp<uint32_t, double>
                        : gw_dtype_is_float(curves.dtype) ? launch_ramp<uint16_t, double>
                                                          : launch_ramp<uint16_t, float>;
    return launch(job, blocks, block, all);
}

/* Lanes lie across the rows if either array's cells are closer that way. Where only the input's
 * are, a warp reads 8 rows by 16 cells, which fills whole sectors of both, and a block 64 rows. */
static dim3 shape_block(const gw_scan *scan, const gw_planes *planes) {
    const int64_t most = planes->closer[GW_PAIRED] ? 64 : planes->closer[GW_VALUES] ? 8 : 1;
    const int64_t lanes = gw_min(planes->height, most), rows = gw_min(planes->height, 64);
    const int64_t room = THREADS / (most > 1 ? gw_round_up(rows, lanes) : 1);
    unsigned along = 1;
    while (2 * along <= room && along * CELLS < scan->length)
        along *= 2;
    return dim3((unsigned)lanes, along,
                (unsigned)gw_min(THREADS / (lanes * along), gw_divide_up(rows, lanes)));
}

gw_status gw_cuda_map(gw_job *job, const gw_scan *scan, const gw_curves *curves) {
    const gw_planes planes = gw_scan_planes(scan);
    const dim3 block = shape_block(scan, &planes);
    const int64_t full_gpu = (int64_t)job->gpu.multiprocessors * RESIDENT * THREADS * CELLS;
    const int64_t turns =
        gw_clamp(scan->layers * scan->rows * scan->length / (4 * full_gpu), 1, MOST_TURNS);
    const int64_t down = gw_divide_up(planes.height, block.x * block.z);
    const int64_t along = gw_divide_up(scan->length, turns * CELLS * block.y);
    if (planes.count * down * along > INT32_MAX)
        return GW_FAIL(GW_ERROR_VALUE, "the array has too many short rows for one call on a GPU");
    const int spread = planes.closer[GW_PAIRED] ? (int)block.y : 1;
    const mapping all = {*scan,  planes,         *curves,        (int)turns,
                         spread, (unsigned)down, (unsigned)along};
    return launch_map(job, (unsigned)(planes.count * down * along), block, all);
}
