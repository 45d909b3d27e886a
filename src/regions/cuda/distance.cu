/* The distance transform on a GPU.
 *
 * Along x a thread takes a word of zeros, and finds the nearest zeros outside it in a pyramid of
 * summaries. Along another axis lanes lie across the lines, and a thread searches for GROUP cells
 * of one, so that each load serves them all. Near zeros the memory bounds both. A line left in
 * doubt gets one thread for its envelope or, if lines are few, a block that brackets its sites. */
#include "regions/cuda/words.cuh"

enum {
    MOST_LEVELS = 10,
    GROUP = 8,
    SEARCH_WARPS = GW_WORD_THREADS / GW_WARP, /* along the lines */
    /* With uint32 costs every method gives the same bits. With fewer lines than the second,
     * envelopes would leave most of the GPU idle, so the search goes further. */
    LONG_REACH = 256,
    FEW_LINES = 1 << 15,
    RADIX = 16 /* between the strides of brackets */
};

constexpr int64_t FAR = (int64_t)1 << 60;

/* Bit i of a level is set if word i of the level below has any. Level 0 holds the zeros. */
struct pyramid {
    gw_words words;
    int top; /* a row spans at most 33 of its words */
    uint32_t *levels[MOST_LEVELS];
    int64_t counts[MOST_LEVELS];
};

static __global__ void __launch_bounds__(GW_WORD_THREADS) pack_kernel(GW_PARAMETER pyramid zeros) {
    const gw_word_place at = gw_own_word(zeros.words);
    const uint32_t word = gw_pack_word(zeros.words.mask, at, true);
    const uint32_t summary = __ballot_sync(GW_ALL_LANES, word != 0);
    if (at.cells)
        zeros.levels[0][at.word] = word;
    if (at.cells && zeros.top > 0 && at.word % GW_WARP == 0)
        zeros.levels[1][at.word / GW_WARP] = summary;
}

static __global__ void __launch_bounds__(GW_WORD_THREADS)
    summarise_kernel(const uint32_t *below, int64_t count, uint32_t *above) {
    const int64_t word = gw_thread_item();
    const uint32_t summary = __ballot_sync(GW_ALL_LANES, word < count && below[word]);
    if (word < count && word % GW_WARP == 0)
        above[word / GW_WARP] = summary;
}

/* The x of the nearest zero beyond a word in `direction`, 1 or -1; or that times FAR. */
GW_DEVICE int64_t zero_beyond(const pyramid &zeros, const gw_word_place &at, int direction) {
    const int64_t first = at.word - at.x / GW_WARP, last = first + zeros.words.per_row.value - 1;
    const auto is_in_row = [&](int64_t word, int level) {
        return word >= first >> 5 * level && word <= last >> 5 * level;
    };
    int level = 0;
    int64_t word = at.word;
    uint32_t bits = 0;
    while (!bits && level < zeros.top) {
        const int bit = (int)(word % GW_WARP);
        word /= GW_WARP;
        bits = __ldg(zeros.levels[++level] + word) & (direction < 0 ? ~(~0U << bit) : ~1U << bit);
    }
    while (!bits && is_in_row(word += direction, level))
        bits = __ldg(zeros.levels[level] + word);
    while (bits) {
        const int bit = direction < 0 ? 31 - __clz((int)bits) : __ffs((int)bits) - 1;
        if (level == 0)
            return (word - first) * GW_WARP + bit;
        word = word * GW_WARP + bit;
        level--;
        bits = is_in_row(word, level) ? __ldg(zeros.levels[level] + word) : 0;
    }
    return direction * FAR;
}

/* Out of line, for the size of a root in float64. */
GW_RARELY void store_any(const gw_pass &pass, int64_t cell, double cost) {
    gw_pass_store(&pass, cell, cost);
}

template <typename Cost>
constexpr Cost NO_COST = sizeof(Cost) == 4 ? (Cost)GW_NO_COST : (Cost)INFINITY;

template <typename Cost>
GW_DEVICE double widen(Cost cost) {
    return cost == NO_COST<Cost> ? INFINITY : (double)cost;
}

template <typename Cost>
GW_DEVICE Cost step_cost(Cost weight, Cost cells) {
    if constexpr (sizeof(Cost) == 4)
        return weight * cells * cells;
    else
        return gw_step_cost(weight, cells);
}

template <typename Cost>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    row_kernel(GW_PARAMETER pyramid zeros, GW_PARAMETER gw_pass pass) {
    typedef std::conditional_t<sizeof(Cost) == 4, int, int64_t> Place;
    constexpr Place NOWHERE = (Place)1 << (8 * sizeof(Place) - 4);
    __shared__ uint32_t words[GW_WORD_THREADS];
    __shared__ Place lefts[GW_WORD_THREADS], rights[GW_WORD_THREADS]; /* from the word's start */
    __shared__ int32_t starts[GW_WORD_THREADS];
    const gw_word_place at = gw_own_word(zeros.words);
    const uint32_t word = words[threadIdx.x] = at.cells ? zeros.levels[0][at.word] : ~0U;
    starts[threadIdx.x] = (int32_t)at.x;
    lefts[threadIdx.x] = word & 1 ? 0 : (Place)gw_max(zero_beyond(zeros, at, -1) - at.x, -NOWHERE);
    rights[threadIdx.x] = word >> 31 ? 0 : (Place)gw_min(zero_beyond(zeros, at, 1) - at.x, NOWHERE);
    const auto offset_at =
        [&](int thread,
            int bit) { /* of the nearest zero */
                       const uint32_t behind = words[thread] << (31 - bit),
                                      ahead = words[thread] >> bit;
                       const Place back = behind ? __clz((int)behind) : bit - lefts[thread];
                       const Place on = ahead ? __ffs((int)ahead) - 1 : rights[thread] - bit;
                       return back <= on ? -back : on;
        };
    const auto is_nowhere = [](Place offset) { return max(offset, -offset) > NOWHERE / 2; };
    const Cost weight = (Cost)pass.weight;
    const auto cost_at = [&](int thread, int bit) {
        const Place offset = offset_at(thread, bit);
        return is_nowhere(offset) ? NO_COST<Cost> : step_cost(weight, (Cost)offset);
    };
    if (!pass.last)
        gw_unpack_words<GW_LANES<Cost>>(zeros.words.mask, at, (Cost *)pass.to, cost_at);
    if (!pass.last && !pass.sites)
        return;
    __syncwarp();
    gw_each_warp_word<GW_WARP>(at, [&](int lane, int64_t cell, int cells) {
        const int thread = threadIdx.x / GW_WARP * GW_WARP + lane, bit = threadIdx.x % GW_WARP;
        const Place offset = offset_at(thread, bit);
        if (bit < cells && pass.last)
            store_any(pass, cell + bit, widen(cost_at(thread, bit)));
        if (bit < cells && pass.sites)
            pass.sites[cell + bit] = is_nowhere(offset) ? -1 : starts[thread] + bit + (int)offset;
    });
}

struct search {
    gw_pass pass;
    gw_divisor across, along; /* blocks */
    int reach;
    uint8_t *doubtful; /* for each line; NULL if the reach spans the lines */
};

/* Offers the GROUP cells that lie `apart` along the line to a thread's own. Before them the cells
 * are taken backwards and win ties; after them they lose ties. */
template <bool SITES, bool BEFORE, typename Cost>
GW_DEVICE void offer(const Cost (&costs)[GROUP], int apart, Cost weight, Cost (&best)[GROUP],
                     int (&offsets)[GROUP]) {
#pragma unroll
    for (int turn = 0; turn < GROUP; turn++) {
        const int j = BEFORE ? GROUP - 1 - turn : turn;
#pragma unroll
        for (int i = 0; i < GROUP; i++) {
            const int cells = BEFORE ? apart - (j - i) : apart + (j - i);
            const Cost cost = costs[j] + step_cost(weight, (Cost)cells);
            const bool wins = BEFORE ? cost <= best[i] : cost < best[i];
            if (SITES)
                offsets[i] = wins ? (BEFORE ? j - apart : j + apart) : offsets[i];
            best[i] = min(best[i], cost);
        }
    }
}

template <typename Cost>
GW_DEVICE void load_group(const gw_pass &pass, const Cost *line, int64_t first, Cost (&to)[GROUP]) {
    const Cost *from = line + first * pass.inner;
    const int count = first < 0 ? 0 : (int)gw_min(pass.length - first, GROUP);
#pragma unroll
    for (int i = 0; i < GROUP; i++, from += pass.inner)
        to[i] = i < count ? __ldg(from) : NO_COST<Cost>;
}

template <typename Cost>
GW_DEVICE Cost highest_of(const Cost (&costs)[GROUP]) {
    Cost highest = costs[0];
#pragma unroll
    for (int i = 1; i < GROUP; i++)
        highest = max(highest, costs[i]);
    return highest;
}

template <typename Cost, bool SITES>
static __global__ void __launch_bounds__(GW_WORD_THREADS) search_kernel(GW_PARAMETER search all) {
    const gw_pass &pass = all.pass;
    uint32_t outer = blockIdx.x;
    const int64_t first =
        ((int64_t)gw_take_digit(outer, all.along) * SEARCH_WARPS + threadIdx.x / GW_WARP) * GROUP;
    const int64_t x = (int64_t)gw_take_digit(outer, all.across) * GW_WARP + threadIdx.x % GW_WARP;
    if (x >= pass.inner || first >= pass.length)
        return;
    const int64_t start = outer * pass.length * pass.inner + x;
    const int count = (int)gw_min(pass.length - first, GROUP);
    const int reach = (int)gw_min(gw_max(first, pass.length - first), all.reach);
    const Cost *line = (const Cost *)pass.from + start, weight = (Cost)pass.weight;
    Cost best[GROUP], before[GROUP], after[GROUP];
    int offsets[GROUP] = {};
    load_group(pass, line, first, after);
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        best[i] = i < count ? NO_COST<Cost> : 0;
    offer<SITES, false>(after, 0, weight, best, offsets);
    for (int apart = GROUP;
         apart <= reach && highest_of(best) >= step_cost(weight, (Cost)(apart - GROUP + 1));
         apart += GROUP) {
        load_group(pass, line, first - apart, before);
        load_group(pass, line, first + apart, after);
        offer<SITES, true>(before, apart, weight, best, offsets);
        offer<SITES, false>(after, apart, weight, best, offsets);
    }
    const Cost highest = highest_of(best);
    if (all.doubtful && highest >= step_cost(weight, (Cost)(all.reach + 1)))
        all.doubtful[outer * pass.inner + x] = 1;
    /* Under 2^24, a float's root has the same bits as a double's. */
    const bool in_floats =
        sizeof(Cost) == 4 && pass.to_bytes == 4 && pass.scale == 1 && highest < 1 << 24;
    int64_t cell = start + first * pass.inner;
#pragma unroll
    for (int i = 0; i < GROUP && i < count; i++, cell += pass.inner) {
        if (!pass.last)
            ((Cost *)pass.to)[cell] = best[i];
        else if (in_floats)
            ((float *)pass.to)[cell] = best[i] == 0 ? 0 : sqrtf((float)best[i]);
        else
            store_any(pass, cell, widen(best[i]));
        if (SITES)
            pass.sites[cell] = best[i] == NO_COST<Cost> ? -1 : (int32_t)first + offsets[i];
    }
}

static __global__ void __launch_bounds__(GW_WARP) envelope_kernel(GW_PARAMETER search all) {
    const gw_pass &pass = all.pass;
    const int64_t line = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (line < pass.outer * pass.inner && all.doubtful[line])
        gw_envelope_line(&pass, line + line / pass.inner * pass.inner * (pass.length - 1));
}

/* The least cost for cell `at` from every `step`-th site of a range, with its site in the low half.
 */
GW_DEVICE uint64_t cheapest(const uint32_t *costs, uint32_t weight, int at, int first, int last,
                            int step) {
    uint32_t best = GW_NO_COST, site = first;
    for (int q = first; q <= last; q += step) {
        const uint32_t cost = costs[q] + step_cost<uint32_t>(weight, at - q);
        if (costs[q] != GW_NO_COST && cost < best) {
            best = cost;
            site = q;
        }
    }
    return (uint64_t)best << 32 | site;
}

/* Sites never go back along a line, so those of cells a stride apart bracket those of the cells
 * between. Each level thus looks at about RADIX sites for a cell of the line. */
static __global__ void __launch_bounds__(GW_WORD_THREADS) bracket_kernel(GW_PARAMETER search all) {
    const gw_pass &pass = all.pass;
    if (!all.doubtful[blockIdx.x])
        return;
    const int length = (int)pass.length, lane = threadIdx.x % GW_WARP;
    const int64_t first = blockIdx.x + blockIdx.x / pass.inner * pass.inner * (length - 1);
    const uint32_t weight = (uint32_t)pass.weight;
    uint32_t *costs = gw_shared<uint32_t>();
    int *sites = (int *)costs + length; /* of every RADIX-th cell */
    for (int at = threadIdx.x; at < length; at += GW_WORD_THREADS)
        costs[at] = __ldg((const uint32_t *)pass.from + first + at * pass.inner);
    const auto site_or_end = [&](int at) { return at < length ? sites[at / RADIX] : length - 1; };
    int span = RADIX * RADIX;
    while (span < length)
        span *= RADIX;
    __syncthreads();
    for (; span > RADIX; span /= RADIX) {
        const int stride = span / RADIX;
        for (int at = threadIdx.x / GW_WARP * stride; at < length; at += SEARCH_WARPS * stride) {
            const int start = at & -span, low = span < length ? sites[start / RADIX] : 0;
            if (span < length && at == start)
                continue;
            uint64_t best =
                cheapest(costs, weight, at, low + lane, site_or_end(start + span), GW_WARP);
#pragma unroll
            for (int other = GW_WARP / 2; other > 0; other /= 2)
                best = min(best, (uint64_t)__shfl_xor_sync(GW_ALL_LANES, best, other));
            if (lane == 0)
                sites[at / RADIX] = (int)(uint32_t)best;
        }
        __syncthreads();
    }
    for (int at = threadIdx.x; at < length; at += GW_WORD_THREADS) {
        const uint64_t best =
            cheapest(costs, weight, at, sites[at / RADIX], site_or_end((at & -RADIX) + RADIX), 1);
        gw_pass_store(&pass, first + at * pass.inner, widen((uint32_t)(best >> 32)));
        if (pass.sites)
            pass.sites[first + at * pass.inner] = best >> 32 == GW_NO_COST ? -1 : (int32_t)best;
    }
}

static __global__ void __launch_bounds__(GW_WORD_THREADS)
    trace_kernel(GW_PARAMETER gw_transform work, GW_PARAMETER gw_words words) {
    int64_t row = gw_thread_item() / GW_WARP;
    const int64_t x = gw_take_digit(row, words.per_row) * GW_WARP + threadIdx.x % GW_WARP;
    if (row >= work.mask.rows || x >= work.mask.size[GW_X])
        return;
    const int64_t cell = row * work.mask.size[GW_X] + x, y = gw_take_digit(row, words.height);
    gw_trace_nearest(&work, cell, gw_take_digit(row, words.depth), y);
}

static int reach_of(const gw_job *job, const gw_pass &pass) {
    static_assert(GW_MOST_WHOLE_WEIGHT * (LONG_REACH + GROUP) * (LONG_REACH + GROUP) <=
                      UINT32_MAX - GW_NO_COST,
                  "a step must fit above GW_NO_COST");
    const bool goes_far = pass.whole && pass.outer * pass.inner < FEW_LINES &&
                          !gw_probe_bars(job->probe, "far search");
    return goes_far ? (int)LONG_REACH : (int)GW_REACH;
}

template <typename Cost>
static gw_status pass_lines(const gw_job *job, const gw_pass &pass, uint8_t *doubtful) {
    const int reach = reach_of(job, pass);
    const search all = {pass, gw_divisor_make(gw_divide_up(pass.inner, GW_WARP)),
                        gw_divisor_make(gw_divide_up(pass.length, SEARCH_WARPS * GROUP)), reach,
                        pass.length > reach + 1 ? doubtful : NULL};
    const int64_t lines = pass.outer * pass.inner;
    if (all.doubtful)
        GW_TRY(gw_cuda_zero(job->call.stream, doubtful, lines));
    GW_TRY(gw_launch_each(job, reach > GW_REACH ? "far search" : "near search",
                          pass.sites ? search_kernel<Cost, true> : search_kernel<Cost, false>,
                          pass.outer * all.across.value * all.along.value * GW_WORD_THREADS, all));
    if (!all.doubtful)
        return GW_OK;
    const size_t line_bytes = (pass.length + gw_divide_up(pass.length, RADIX)) * sizeof(uint32_t);
    if (reach > GW_REACH && line_bytes <= job->gpu.shared_bytes)
        return gw_launch(job, "bracketing of sites", bracket_kernel, (unsigned)lines,
                         GW_WORD_THREADS, line_bytes, all);
    /* A warp waits for its slowest line at each cell, so few lines are spread over many warps. */
    const int lanes =
        1 << gw_shift_for(gw_clamp(lines / (16 * job->gpu.multiprocessors), 2, GW_WARP));
    return gw_launch(job, "lower envelope", envelope_kernel, (unsigned)gw_divide_up(lines, lanes),
                     lanes, 0, all);
}

static pyramid carve(const gw_transform &work, gw_carving *carving, uint8_t **doubtful) {
    pyramid zeros = {gw_words_carve(work.mask, carving), 0, {}, {}};
    zeros.levels[0] = zeros.words.bits;
    zeros.counts[0] = zeros.words.count;
    for (int64_t span = zeros.words.per_row.value; span > GW_WARP; span /= GW_WARP) {
        const int64_t count = gw_divide_up(zeros.counts[zeros.top++], GW_WARP);
        zeros.counts[zeros.top] = count;
        zeros.levels[zeros.top] = (uint32_t *)gw_carve(carving, count, sizeof(uint32_t));
    }
    int64_t lines = 0;
    for (const gw_pass *pass = work.passes + 1; pass < work.passes + work.mask.axes; pass++)
        lines = gw_max(lines, pass->length > GW_REACH ? pass->outer * pass->inner : 0);
    *doubtful = (uint8_t *)gw_carve(carving, lines, 1);
    return zeros;
}

int64_t gw_gpu_distance_bytes(const gw_job *, const gw_transform *work) {
    gw_carving carving = {};
    uint8_t *doubtful;
    carve(*work, &carving, &doubtful);
    return carving.bytes;
}

gw_status gw_gpu_distance(gw_job *job, const gw_transform *work, void *workspace) {
    gw_carving carving = {(char *)workspace, 0};
    uint8_t *doubtful;
    const pyramid zeros = carve(*work, &carving, &doubtful);
    const gw_pass *passes = work->passes;
    GW_TRY(gw_launch_each(job, "packing of zeros", pack_kernel, zeros.words.count, zeros));
    for (int level = 1; level < zeros.top; level++)
        GW_TRY(gw_launch_each(job, "summary of zeros", summarise_kernel, zeros.counts[level],
                              zeros.levels[level], zeros.counts[level], zeros.levels[level + 1]));
    GW_TRY(gw_launch_each(job, "distances in rows",
                          passes->whole ? row_kernel<uint32_t> : row_kernel<double>,
                          zeros.words.count, zeros, *passes));
    for (int i = 1; i < work->mask.axes; i++)
        GW_TRY(
            (passes->whole ? pass_lines<uint32_t> : pass_lines<double>)(job, passes[i], doubtful));
    if (work->mask.axes == 1 || !passes->sites)
        return GW_OK;
    return gw_launch_each(job, "tracing of nearest zeros", trace_kernel,
                          zeros.words.count * GW_WARP, *work, zeros.words);
}
