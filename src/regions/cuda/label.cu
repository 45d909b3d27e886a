/* Labelling on a GPU, with a thread for each word of 32 cells. The first kernel reads the input and
 * the last writes the output at the memory's speed; those between work in the L2 cache, bound by
 * the latency of following parents.
 *
 * A node is a run's part within one word: node k of word w is (w + 1) << shift | k, and node 0 is
 * the outside. So nodes rise in C order with no need to count them first. */
#include "regions/cuda/words.cuh"

enum {
    MOST_NODES = GW_WARP / 2, /* of a word */
    SCAN_THREADS = 1024
};

template <typename Node>
struct forest {
    gw_labelling work;
    gw_words words;
    int shift;
    Node *parents; /* the nodes 0 of all words, then their nodes 1: few are ever touched */
    /* For each word, the roots of its block before it, and below 2^16 which nodes are roots. */
    uint32_t *roots;
    Node *totals; /* of each block: first its roots, then those of the blocks before it */
    int64_t *count;
    uint32_t *seeds; /* a flood's, as words */

    __device__ __forceinline__ Node first_node(int64_t word) const {
        return (Node)(word + 1) << shift;
    }

    __device__ __forceinline__ Node *parent(Node node) const {
        return parents + (node & ((1 << shift) - 1)) * (Node)(words.count + 1) + (node >> shift);
    }
};

GW_DEVICE uint32_t starts_of(uint32_t word) {
    return word & ~(word << 1);
}

/* How many of a word's nodes start at or below `bit`. */
GW_DEVICE int nodes_through(uint32_t word, int bit) {
    return __popc(starts_of(word) << (31 - bit));
}

/* Halves the path. A racing thread can only store another ancestor. The L1 cache is passed by, as
 * it would hide the others' progress. */
template <typename Node>
GW_DEVICE Node find_root(const forest<Node> &all, Node node) {
    Node parent = __ldcg(all.parent(node));
    while (parent != node) {
        const Node above = __ldcg(all.parent(parent));
        if (above == parent)
            break;
        __stcg(all.parent(node), above);
        node = parent;
        parent = above;
    }
    return parent;
}

template <typename Node>
GW_DEVICE void unite(const forest<Node> &all, Node a, Node b) {
    a = find_root(all, a);
    b = find_root(all, b);
    while (a != b) {
        const Node high = max(a, b);
        b = min(a, b);
        a = atomicCAS(all.parent(high), high, b);
        if (a == high)
            return;
        a = find_root(all, a);
    }
}

/* A run that comes in from the left starts out joined to its first node within the warp. */
template <typename Node>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    pack_kernel(GW_PARAMETER forest<Node> all) {
    const gw_word_place at = gw_own_word(all.words);
    const uint32_t word = gw_pack_word(all.words.mask, at, gw_fills_holes(&all.work));
    const int lane = threadIdx.x % GW_WARP, nodes = __popc(starts_of(word));
    const uint32_t left = __shfl_up_sync(GW_ALL_LANES, word, 1);
    const bool comes_in = lane > 0 && at.x > 0 && (word & left >> 31);
    const uint32_t stops = ~__ballot_sync(GW_ALL_LANES, comes_in && word == ~0U);
    const Node first = all.first_node(at.word);
    const Node origin = __shfl_sync(GW_ALL_LANES, first + nodes - 1,
                                    31 - __clz((int)((stops & ((1U << lane) - 1)) | 1)));
    if (at.word == 0)
        all.parents[0] = 0;
    if (at.cells)
        all.words.bits[at.word] = word;
    for (int k = 0; k < nodes; k++)
        *all.parent(first + k) = k == 0 && comes_in ? origin : first + k;
}

/* A word and the one before it in its row. */
struct word_pair {
    int64_t index;
    uint32_t own, before;

    __device__ __forceinline__ word_pair(const uint32_t *bits, int64_t word, bool starts_row)
        : index(word), own(__ldg(bits + word)), before(starts_row ? 0 : __ldg(bits + word - 1)) {
    }

    __device__ __forceinline__ uint32_t left() const {
        return own << 1 | before >> 31;
    }
};

/* The last node that starts at or before `bit`. */
template <typename Node>
GW_DEVICE Node node_at(const forest<Node> &all, const word_pair &word, int bit) {
    const int nodes = nodes_through(word.own, bit);
    return nodes ? all.first_node(word.index) + nodes - 1
                 : all.first_node(word.index - 1) + __popc(starts_of(word.before)) - 1;
}

template <typename Node>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    join_kernel(GW_PARAMETER forest<Node> all) {
    const gw_word_place at = gw_own_word(all.words);
    if (!at.cells)
        return;
    const word_pair a(all.words.bits, at.word, at.x == 0);
    if (!(a.own | a.left()))
        return;
    int64_t rest = at.row;
    const int64_t y = gw_take_digit(rest, all.words.height);
    const int64_t z = gw_take_digit(rest, all.words.depth);
    const Node first = all.first_node(at.word);
    if (threadIdx.x % GW_WARP == 0 && (a.own & a.left() & 1))
        unite(all, first, all.first_node(at.word - 1) + __popc(starts_of(a.before)) - 1);
#pragma unroll 1
    for (int which = 0; which < GW_EARLIER_ROWS; which++) {
        const gw_earlier_row row = gw_earlier_row_of(&all.work, z, y, which);
        if (!row.back)
            continue;
        const word_pair b(all.words.bits, at.word - row.back * all.words.per_row.value, at.x == 0);
        uint32_t contacts = GW_OVERLAPS(a.own, a.left(), b.own, b.left());
        if (row.diagonal)
            contacts |= GW_CORNERS(a.own, a.left(), b.own, b.left()) |
                        GW_CORNERS(b.own, b.left(), a.own, a.left());
        /* Planes that also overlap a row above are joined through that row. */
        const uint32_t *above = all.words.bits - all.words.per_row.value, both = a.own & b.own;
        const uint32_t both_above = which == GW_ROW_BEHIND && y > 0 && both
                                        ? __ldg(above + a.index) & __ldg(above + b.index)
                                        : 0;
        for (; contacts; contacts &= contacts - 1) {
            const int bit = __ffs((int)contacts) - 1;
            const uint32_t overlap = both & ~(both + (1U << bit)) & ~0U << bit;
            if (!(overlap & both_above))
                unite(all, node_at(all, a, bit), node_at(all, b, bit));
        }
    }
    if (!gw_fills_holes(&all.work))
        return;
    const uint32_t ends = (at.x == 0) | (uint32_t)(at.x + at.cells == all.words.mask.size[GW_X])
                                            << (at.cells - 1);
    uint32_t border = a.own & (gw_row_is_on_border(&all.words.mask, z, y) ? ~a.left() : ends);
    for (; border; border &= border - 1)
        unite(all, node_at(all, a, __ffs((int)border) - 1), (Node)0);
}

template <typename Node>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    seed_kernel(GW_PARAMETER forest<Node> all) {
    const gw_word_place at = gw_own_word(all.words);
    const uint32_t word = at.cells ? all.words.bits[at.word] : 0;
    const uint32_t seeds = gw_pack_word(gw_seeds_of(&all.work), at, false);
    uint32_t seeded = word & seeds;
    if (at.cells)
        all.seeds[at.word] = seeds;
    for (seeded &= ~(seeded << 1); seeded; seeded &= seeded - 1)
        unite(all, all.first_node(at.word) + nodes_through(word, __ffs((int)seeded) - 1) - 1,
              (Node)0);
}

/* The sum of `own` over the block's threads before this one. */
template <int THREADS, typename Number>
GW_DEVICE Number sum_before(Number own) {
    __shared__ Number warp_sums[THREADS / GW_WARP];
    const int lane = threadIdx.x % GW_WARP;
    Number sum = own;
#pragma unroll
    for (int step = 1; step < GW_WARP; step *= 2) {
        const Number other = __shfl_up_sync(GW_ALL_LANES, sum, step);
        sum += lane >= step ? other : 0;
    }
    if (lane == GW_WARP - 1)
        warp_sums[threadIdx.x / GW_WARP] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < threadIdx.x / GW_WARP; warp++)
        sum += warp_sums[warp];
    return sum - own;
}

template <typename Node>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    flatten_kernel(GW_PARAMETER forest<Node> all) {
    const int64_t word = gw_thread_item();
    const int nodes = word < all.words.count ? __popc(starts_of(all.words.bits[word])) : 0;
    uint32_t roots = 0;
    for (int k = 0; k < nodes; k++) {
        const Node node = all.first_node(word) + k, root = find_root(all, node);
        __stcg(all.parent(node), root);
        roots |= (uint32_t)(root == node) << k;
    }
    const uint32_t before = sum_before<GW_WORD_THREADS, uint32_t>(__popc(roots));
    if (roots)
        all.roots[word] = before << MOST_NODES | roots;
    if (threadIdx.x == GW_WORD_THREADS - 1)
        all.totals[blockIdx.x] = before + __popc(roots);
}

/* One block, whose threads each take a stretch of the totals. */
template <typename Node>
static __global__ void __launch_bounds__(SCAN_THREADS) scan_kernel(GW_PARAMETER forest<Node> all) {
    const int64_t stretch = gw_divide_up(all.words.blocks, SCAN_THREADS);
    const int64_t first = threadIdx.x * stretch, end = gw_min(first + stretch, all.words.blocks);
    Node sum = 0;
    for (int64_t block = first; block < end; block++)
        sum += all.totals[block];
    sum = sum_before<SCAN_THREADS>(sum);
    for (int64_t block = first; block < end; block++) {
        const Node own = all.totals[block];
        all.totals[block] = sum;
        sum += own;
    }
    if (threadIdx.x == SCAN_THREADS - 1)
        *all.count = (int64_t)sum;
}

/* After flattening, a racing thread may have left a node a step or two from its root. */
template <typename Node>
GW_DEVICE Node settled_root(const forest<Node> &all, Node node) {
    for (Node parent; (parent = __ldg(all.parent(node))) != node;)
        node = parent;
    return node;
}

template <typename Node, typename Label>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    paint_kernel(GW_PARAMETER forest<Node> all) {
    __shared__ Node labels[GW_WORD_THREADS][MOST_NODES + 1];
    __shared__ uint32_t words[GW_WORD_THREADS];
    const gw_word_place at = gw_own_word(all.words);
    const uint32_t word = words[threadIdx.x] = at.cells ? all.words.bits[at.word] : 0;
    for (int k = 0; k < __popc(starts_of(word)); k++) {
        const Node root = settled_root(all, all.first_node(at.word) + k);
        const Node home = (root >> all.shift) - 1;
        const uint32_t roots = __ldg(all.roots + home), below = root & ((1 << all.shift) - 1);
        labels[threadIdx.x][k + 1] = __ldg(all.totals + home / GW_WORD_THREADS) +
                                     (roots >> MOST_NODES) + __popc(roots << (31 - below));
    }
    gw_unpack_words<GW_LANES<Label>>(
        all.words.mask, at, (Label *)all.work.output, [&](int thread, int bit) {
            const uint32_t bits = words[thread];
            return bits >> bit & 1 ? (Label)labels[thread][nodes_through(bits, bit)] : 0;
        });
}

template <typename Node>
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    fill_kernel(GW_PARAMETER forest<Node> all) {
    __shared__ uint32_t filled[GW_WORD_THREADS];
    const gw_word_place at = gw_own_word(all.words);
    uint32_t rest = at.cells ? all.words.bits[at.word] : 0, outside = 0;
    for (Node node = all.first_node(at.word); rest; node++) {
        const uint32_t later = rest & (rest + (rest & (0 - rest)));
        outside |= settled_root(all, node) == 0 ? rest ^ later : 0;
        rest = later;
    }
    filled[threadIdx.x] = all.work.floods && at.cells ? outside | all.seeds[at.word] : ~outside;
    gw_unpack_words<8>(all.words.mask, at, (uint8_t *)all.work.output,
                       [&](int thread, int bit) { return (uint8_t)(filled[thread] >> bit & 1); });
}

template <typename Node>
static forest<Node> carve(const gw_labelling &work, gw_carving *carving) {
    forest<Node> all;
    all.work = work;
    all.words = gw_words_carve(work.mask, carving);
    all.shift = gw_shift_for(gw_min(gw_divide_up(work.mask.size[GW_X], 2), MOST_NODES));
    all.parents = (Node *)gw_carve(carving, (all.words.count + 1) << all.shift, sizeof(Node));
    all.roots = (uint32_t *)gw_carve(carving, all.words.count, sizeof(uint32_t));
    all.totals = (Node *)gw_carve(carving, all.words.blocks, sizeof(Node));
    all.count = (int64_t *)gw_carve(carving, 1, sizeof(int64_t));
    all.seeds = (uint32_t *)gw_carve(carving, work.floods ? all.words.count : 0, sizeof(uint32_t));
    return all;
}

template <typename Node>
static gw_status label(gw_job *job, const char *packing, const forest<Node> &all, int64_t *count) {
    const int64_t words = all.words.count;
    GW_TRY(gw_launch_each(job, packing, pack_kernel<Node>, words, all));
    GW_TRY(gw_launch_each(job, "joining of runs", join_kernel<Node>, words, all));
    if (all.work.floods)
        GW_TRY(gw_launch_each(job, "joining of seeds", seed_kernel<Node>, words, all));
    GW_TRY(gw_launch_each(job, "flattening of runs", flatten_kernel<Node>, words, all));
    if (all.work.output_bytes == 1)
        return gw_launch_each(job, "filling of holes", fill_kernel<Node>, words, all);
    GW_TRY(gw_launch(job, "count of regions", scan_kernel<Node>, 1, SCAN_THREADS, 0, all));
    GW_TRY(gw_launch_each(job, "painting of labels",
                          all.work.output_bytes == 4 ? paint_kernel<Node, int32_t>
                                                     : paint_kernel<Node, int64_t>,
                          words, all));
    if (!count)
        return GW_OK;
    GW_TRY(gw_cuda_move(job->call.stream, count, all.count, sizeof *count));
    return gw_cuda_wait(job->call.stream);
}

static const char SHORT_NODES[] = "packing with 32-bit nodes";

static bool has_short_nodes(const gw_job *job, const gw_labelling &work) {
    gw_carving none = {};
    const forest<unsigned> all = carve<unsigned>(work, &none);
    return (all.words.count + 1) << all.shift <= UINT32_MAX &&
           !gw_probe_bars(job->probe, SHORT_NODES);
}

int64_t gw_gpu_label_bytes(const gw_job *job, const gw_labelling *work) {
    gw_carving carving = {};
    if (has_short_nodes(job, *work))
        carve<unsigned>(*work, &carving);
    else
        carve<unsigned long long>(*work, &carving);
    return carving.bytes;
}

gw_status gw_gpu_label(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *,
                       int64_t *count) {
    gw_carving carving = {(char *)workspace, 0};
    if (has_short_nodes(job, *work))
        return label(job, SHORT_NODES, carve<unsigned>(*work, &carving), count);
    return label(job, "packing with 64-bit nodes", carve<unsigned long long>(*work, &carving),
                 count);
}
