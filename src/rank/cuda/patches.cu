/* The 3 x 3 median of plain rows, without shared memory. A thread loads a patch, a vector wide and
 * a few rows tall, and its halo, all in flight at once. It sorts each three neighbours along x
 * once, for the three windows that hold them. Memory bounds it.
 *
 * Here two narrow cells of a word are neighbours along x. */
#include "rank/cuda/gpu.cuh"

static const char NAME[] = "median in registers";

enum {
    THREADS = 128,
    ROWS = 8,
    WORDS = 4 /* of a patch's row */
};

template <typename Cell>
constexpr int CELLS = WORDS *gw_words<Cell>::LANES;

/* A row's words, the cell after them and the cell before. Those two share a word if narrow. */
template <typename Cell>
constexpr int PITCH = WORDS + 2 / gw_words<Cell>::LANES;

struct patching {
    gw_rank_frame frame;
    int before[3], after[3]; /* what stands in just outside each axis: an index or GW_OUTSIDE */
};

/* ---- Loading and storing ---- */

template <typename Cell>
GW_DEVICE void load_vector(const char *at, uint32_t *words) {
    if constexpr (sizeof(Cell) == 1) {
        const uint2 bytes = __ldg((const uint2 *)at);
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            words[i] = __byte_perm(i < 2 ? bytes.x : bytes.y, 0, i % 2 ? 0x4342 : 0x4140);
    } else {
        const uint4 vector = __ldg((const uint4 *)at);
        memcpy(words, &vector, sizeof vector);
    }
}

template <typename Cell>
GW_DEVICE void store_vector(char *at, const uint32_t (&words)[WORDS]) {
    if constexpr (sizeof(Cell) == 1)
        __stwb((uint2 *)at, uint2{__byte_perm(words[0], words[1], 0x6420),
                                  __byte_perm(words[2], words[3], 0x6420)});
    else
        __stwb((uint4 *)at, uint4{words[0], words[1], words[2], words[3]});
}

GW_DEVICE int index_along(const patching &all, int axis, int i) {
    const int before = all.before[axis], after = all.after[axis],
              size = (int)all.frame.input.size[axis];
    return i < 0 ? before : i < size ? i : after;
}

/* Loads the patch at x and y of a plane, with its halo. */
template <typename Cell>
GW_DEVICE void load_patch(const patching &all, const char *plane, int x, int y,
                          uint32_t (&words)[ROWS + 2][PITCH<Cell>]) {
    typedef gw_words<Cell> W;
    const gw_stack &input = all.frame.input;
    const int left = index_along(all, GW_X, x - 1), right = index_along(all, GW_X, x + CELLS<Cell>);
    const auto column = [&](int at) {
        return gw_rank_rows(plane + max(at, 0) * sizeof(Cell), input);
    };
    const gw_rank_rows own = column(x), lefts = column(left), rights = column(right);
    Cell ends[ROWS + 2][2];
#pragma unroll
    for (int i = 0; i < ROWS + 2; i++) {
        const int row = max(index_along(all, GW_Y, y + i - 1), 0);
        load_vector<Cell>(own[row], words[i]);
        ends[i][0] = __ldg((const Cell *)rights[row]);
        ends[i][1] = __ldg((const Cell *)lefts[row]);
    }
    const Cell fill = (Cell)all.frame.fill;
    if ((left | right | index_along(all, GW_Y, y - 1) | index_along(all, GW_Y, y + ROWS)) < 0)
#pragma unroll
        for (int i = 0; i < ROWS + 2; i++) {
            const bool filled = index_along(all, GW_Y, y + i - 1) == GW_OUTSIDE;
#pragma unroll
            for (int j = 0; j < WORDS; j++)
                words[i][j] = filled ? W::pack(fill, fill) : words[i][j];
            ends[i][0] = filled || right == GW_OUTSIDE ? fill : ends[i][0];
            ends[i][1] = filled || left == GW_OUTSIDE ? fill : ends[i][1];
        }
#pragma unroll
    for (int i = 0; i < ROWS + 2; i++) {
        words[i][PITCH<Cell> - 1] = ends[i][1];
        words[i][WORDS] = W::pack(ends[i][0], ends[i][1]);
    }
}

/* ---- Comparing ---- */

struct triple {
    uint32_t least, middle, greatest;
};

/* Hopper takes the least or the greatest of three in one instruction. */
template <typename W>
GW_DEVICE triple sorted(uint32_t a, uint32_t b, uint32_t c) {
    const uint32_t least = W::least(W::least(a, b), c);
    const uint32_t greatest = W::greatest(W::greatest(a, b), c);
    return {least, a ^ b ^ c ^ least ^ greatest, greatest};
}

/* Word i of a row, and its neighbours along x. */
template <typename Cell>
GW_DEVICE triple sorted_across(const uint32_t *row, int i) {
    typedef gw_words<Cell> W;
    const uint32_t before = row[i > 0 ? i - 1 : PITCH<Cell> - 1], own = row[i], after = row[i + 1];
    if constexpr (W::LANES == 2)
        return sorted<W>(__byte_perm(before, own, 0x5432), own, __byte_perm(own, after, 0x5432));
    else
        return sorted<W>(before, own, after);
}

/* With rows and then columns sorted, the median is that of the rising diagonal. */
template <typename W>
GW_DEVICE uint32_t median_of(const triple &a, const triple &b, const triple &c) {
    return sorted<W>(sorted<W>(a.least, b.least, c.least).greatest,
                     sorted<W>(a.middle, b.middle, c.middle).middle,
                     sorted<W>(a.greatest, b.greatest, c.greatest).least)
        .middle;
}

/* The key of NaN, which is all ones, in each lane whose window holds it; else 0. */
template <typename W>
GW_DEVICE uint32_t nans_of(const triple &a, const triple &b, const triple &c) {
    const uint32_t greatest = sorted<W>(a.greatest, b.greatest, c.greatest).greatest;
    return W::LANES == 2 ? __vcmpeq2(greatest, ~0U) : greatest == ~0U ? ~0U : 0;
}

/* ---- The kernel ---- */

template <typename Cell>
static __global__ void GW_BOUNDS(THREADS, 5)
    patch_kernel(GW_PARAMETER patching all, int64_t first_layer) {
    typedef gw_words<Cell> W;
    const gw_rank_frame &frame = all.frame;
    gw_corner at = gw_block_corner(frame.tiling, first_layer);
    const int x = (int)at.x + threadIdx.x * CELLS<Cell>, y = (int)at.y + threadIdx.y * ROWS;
    const int rows = (int)frame.input.size[GW_Y] - y;
    if (x >= (int)frame.input.size[GW_X] || rows <= 0)
        return;
    at.x = at.y = 0;
    const gw_rank_rows to(gw_cell_at(frame.output, at) + x * sizeof(Cell), frame.output);
    uint32_t words[ROWS + 2][PITCH<Cell>];
    load_patch<Cell>(all, gw_cell_at(frame.input, at), x, y, words);
    bool has_nan = false;
    triple lines[ROWS + 2][WORDS];
#pragma unroll
    for (int i = 0; i < ROWS + 2; i++) {
        uint32_t medians[WORDS];
        has_nan |= W::encode(frame, frame.input.swapped, words[i]);
#pragma unroll
        for (int j = 0; j < WORDS; j++)
            lines[i][j] = sorted_across<Cell>(words[i], j);
        if (i < 2)
            continue;
#pragma unroll
        for (int j = 0; j < WORDS; j++)
            medians[j] = median_of<W>(lines[i - 2][j], lines[i - 1][j], lines[i][j]);
        if (has_nan)
#pragma unroll
            for (int j = 0; j < WORDS; j++)
                medians[j] |= nans_of<W>(lines[i - 2][j], lines[i - 1][j], lines[i][j]);
#pragma unroll
        for (uint32_t &median : medians)
            median = W::decode(frame, median);
        if (i - 2 < rows)
            store_vector<Cell>(to[y + i - 2], medians);
    }
}

/* ---- The host ---- */

static bool has_vectors(const gw_stack *stack) {
    const int cells = WORDS * gw_rank_lanes(stack->dtype);
    return gw_layout_of(stack, cells).aligned && stack->size[GW_X] % cells == 0 &&
           gw_max(stack->size[GW_Y], stack->size[GW_X]) < INT32_MAX / 2 &&
           stack->stride[GW_Y] == (int)stack->stride[GW_Y];
}

bool gw_rank_suits_patches(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                           const gw_stack *output) {
    const int64_t *origin = pass->window.origin;
    return pass->route == GW_RANK_BY_NETWORK && gw_rank_network(pass) == GW_NETWORK_3X3 &&
           gw_element_size(pass->dtype) < 8 && !(pass->omits && pass->keys.is_float) &&
           origin[GW_Z] == 0 && origin[GW_Y] == -1 && origin[GW_X] == -1 && has_vectors(input) &&
           has_vectors(output) && !gw_probe_bars(job->probe, NAME);
}

gw_status gw_rank_patches(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                          const gw_stack *output) {
    const int cells = WORDS * gw_rank_lanes(pass->dtype);
    const int across = 1 << gw_shift_for(gw_min(input->size[GW_X] / cells, GW_WARP));
    const int64_t step[] = {1, THREADS / across * ROWS, across * cells};
    patching all = {gw_rank_frame_of(pass, 1, input, output), {}, {}};
    all.frame.tiling = gw_tiling_make(output->size, step);
    for (int axis = GW_Y; axis <= GW_X; axis++) {
        const int64_t size = input->size[axis];
        all.before[axis] = (int)gw_boundary_index(pass->border.rule[axis], -1, size);
        all.after[axis] = (int)gw_boundary_index(pass->border.rule[axis], size, size);
    }
    const int bytes = gw_element_size(pass->dtype);
    const auto kernel = bytes == 1   ? patch_kernel<uint8_t>
                        : bytes == 2 ? patch_kernel<uint16_t>
                                     : patch_kernel<uint32_t>;
    return gw_launch_layers(job, NAME, kernel, all.frame.tiling, input->layers,
                            dim3(across, THREADS / across), 0, all);
}
