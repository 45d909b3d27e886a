/* A bank's kernels of 3x3 to 7x7 over a fill of 0, and the gradient in their taps. Memory bounds
 * both at 3x3, and arithmetic beyond. Neither uses shared memory: a small layer is too little work
 * for a block.
 *
 * A thread marches down a strip 4 cells wide, with its kernel in registers. Threads are numbered
 * through the strips of all layers, so no lane is idle at any width. */
#include "convolve/cuda/gradient.cuh"
#include "convolve/cuda/stage.cuh"
#include "cuda/block_sum.cuh"

#include <type_traits>

enum {
    THREADS = 128,
    BLOCKS = 4, /* on a multiprocessor */
    MOST_ROWS = 64,
    LEAST_ROWS = 8,
    ROWS_AHEAD = 4 /* that are on their way to the L2 cache */
};

/* ---- Rows of float32, float16 or bfloat16 ---- */

struct float_rows {
    gw_stack stack;
    bool aligned; /* they are whole quads, which move as one */
};

static bool has_float_rows(const gw_stack *stack) {
    const gw_dtype dtype = stack->dtype;
    return (dtype == GW_FLOAT32 || dtype == GW_FLOAT16 || dtype == GW_BFLOAT16) &&
           stack->size[GW_Z] == 1 && gw_stack_has_plain_rows(stack, dtype, 1);
}

static float_rows rows_of(const gw_stack &stack) {
    return {stack, stack.size[GW_X] % GW_QUAD == 0 &&
                       gw_stack_has_plain_rows(&stack, stack.dtype,
                                               GW_QUAD * gw_element_size(stack.dtype))};
}

/* A bit for each cell from REACH before column x to REACH after its quad that lies in the row. The
 * bits count from the quad before. */
template <int REACH>
GW_DEVICE unsigned cells_inside(const gw_stack &stack, int64_t x) {
    const int after = (int)gw_min(stack.size[GW_X] - x, GW_QUAD + REACH);
    return (1U << (GW_QUAD + after)) - (1U << (x > 0 ? GW_QUAD - REACH : GW_QUAD));
}

/* Those cells, as they lie in memory. Any others are 0, or not used. */
template <typename Raw, int REACH>
GW_DEVICE void load_cells(const char *at, bool aligned, unsigned wanted,
                          unsigned (&words)[3 * GW_QUAD]) {
    typedef std::conditional_t<sizeof(Raw) == 4, uint4, uint2> Quad;
    constexpr int EACH = sizeof(unsigned) / sizeof(Raw);
    if (aligned) {
#pragma unroll
        for (int i = REACH ? 0 : 1; i < (REACH ? 3 : 2); i++) {
            const Quad quad = wanted >> i * GW_QUAD & 15 ? __ldg((const Quad *)at + i - 1) : Quad{};
            memcpy(words + i * GW_QUAD / EACH, &quad, sizeof quad);
        }
        return;
    }
#pragma unroll
    for (int i = GW_QUAD - REACH; i < 2 * GW_QUAD + REACH; i++) {
        const unsigned cell = wanted >> i & 1 ? __ldg((const Raw *)at + i - GW_QUAD) : 0;
        words[i / EACH] =
            i % EACH == 0 ? cell : (i > GW_QUAD - REACH ? words[i / EACH] : 0) | cell << 16;
    }
}

template <typename Raw>
GW_DEVICE void store_cells(char *at, bool aligned, unsigned wanted,
                           const gw_vector<Raw, GW_QUAD> &quad) {
    if (aligned) {
        *(gw_vector<Raw, GW_QUAD> *)at = quad;
        return;
    }
#pragma unroll
    for (int i = 0; i < GW_QUAD; i++)
        if (wanted >> (GW_QUAD + i) & 1)
            ((Raw *)at)[i] = quad.at[i];
}

GW_DEVICE void store_quad(const float_rows &rows, char *at, unsigned wanted,
                          const float (&cells)[GW_QUAD]) {
    const auto store = [&](auto encode) {
        store_cells<decltype(encode(0))>(
            at, rows.aligned, wanted,
            {encode(cells[0]), encode(cells[1]), encode(cells[2]), encode(cells[3])});
    };
    if (rows.stack.dtype == GW_FLOAT32)
        store([](float cell) { return cell; });
    else if (rows.stack.dtype == GW_BFLOAT16)
        store([](float cell) { return gw_bfloat_from_float(cell); });
    else
        store([](float cell) { return __half_as_ushort(__float2half_rn(cell)); });
}

/* Reads a strip's rows in turn, each while the one before is in use. Those outside are 0. */
template <int REACH>
struct row_reader {
    const float_rows &rows;
    const char *at;
    int y;
    unsigned inside, words[3 * GW_QUAD];

    __device__ __forceinline__ row_reader(const float_rows &from, const gw_corner &first)
        : rows(from), at(gw_cell_at(from.stack, first)), y((int)first.y),
          inside(cells_inside<REACH>(from.stack, first.x)), words() {
#pragma unroll
        for (int ahead = 1; ahead < ROWS_AHEAD; ahead++)
            prefetch(ahead);
        load();
    }

    __device__ __forceinline__ bool has_row(int ahead) const {
        return (unsigned)(y + ahead) < (unsigned)rows.stack.size[GW_Y];
    }

    __device__ __forceinline__ void prefetch(int ahead) const {
        if (has_row(ahead))
            gw_prefetch(at + ahead * rows.stack.stride[GW_Y]);
    }

    __device__ __forceinline__ void load() {
        if (rows.stack.dtype == GW_FLOAT32)
            load_cells<uint32_t, REACH>(at, rows.aligned, has_row(0) ? inside : 0, words);
        else
            load_cells<uint16_t, REACH>(at, rows.aligned, has_row(0) ? inside : 0, words);
        prefetch(ROWS_AHEAD);
    }

    __device__ __forceinline__ void next(float (&cells)[GW_QUAD + 2 * REACH]) {
        const auto decode = [&](auto cell_of) {
#pragma unroll
            for (int i = 0; i < GW_QUAD + 2 * REACH; i++)
                cells[i] = cell_of(GW_QUAD - REACH + i);
        };
        if (rows.stack.dtype == GW_FLOAT32)
            decode([&](int i) { return __uint_as_float(words[i]); });
        else if (rows.stack.dtype == GW_BFLOAT16)
            decode([&](int i) { return gw_bfloat_to_float(words[i / 2] >> i % 2 * 16); });
        else
            decode(
                [&](int i) { return __half2float(__ushort_as_half(words[i / 2] >> i % 2 * 16)); });
        at += rows.stack.stride[GW_Y];
        y++;
        load();
    }
};

/* ---- Strips ---- */

static bool is_centred_square(const int64_t kernel[3], const int64_t origin[3],
                              const gw_border *border, const gw_stack *input,
                              const gw_stack *output) {
    const int64_t side = kernel[GW_X];
    bool suits = (side == 3 || side == 5 || side == 7) && kernel[GW_Z] == 1 && origin[GW_Z] == 0 &&
                 border->fill == 0 && has_float_rows(input) && has_float_rows(output) &&
                 gw_cell_count(input->layers, input->size) < INT32_MAX;
    for (int axis = GW_Y; axis <= GW_X; axis++)
        suits &= kernel[axis] == side && origin[axis] == -side / 2 &&
                 border->rule[axis] == GW_BOUNDARY_CONSTANT &&
                 output->size[axis] == input->size[axis];
    return suits;
}

/* A strip for each thread: the longest that leave the GPU enough of them. */
static gw_tiling cut_strips(const gw_job *job, const gw_stack *stack) {
    for (int64_t rows = MOST_ROWS;; rows /= 2) {
        const int64_t step[3] = {1, gw_even_step(stack->size[GW_Y], rows, 1), GW_QUAD};
        const gw_tiling strips = gw_tiling_make(stack->size, step);
        if (rows <= LEAST_ROWS ||
            stack->layers * gw_tiling_count(&strips) >= BLOCKS * THREADS * job->gpu.multiprocessors)
            return strips;
    }
}

/* ---- The correlation ---- */

template <int SIDE>
static __global__ void GW_BOUNDS(THREADS, SIDE == 7 ? BLOCKS : 6)
    depthwise_kernel(GW_PARAMETER gw_stage stage, GW_PARAMETER float_rows input,
                     GW_PARAMETER float_rows output, GW_PARAMETER gw_tiling strips,
                     gw_headroom<float> headroom) {
    constexpr int REACH = SIDE / 2, PITCH = (SIDE + GW_QUAD - 1) & -GW_QUAD;
    const gw_corner corner = gw_corner_of(strips, blockIdx.x * THREADS + threadIdx.x);
    if (corner.layer >= input.stack.layers)
        return;
    const int top = (int)corner.y,
              end = min(top + (int)strips.step[GW_Y], (int)input.stack.size[GW_Y]);
    const int first = max(top - REACH, 0);
    row_reader<REACH> rows(input, {corner.layer, 0, first, corner.x});
    const float *table = gw_stage_taps<float>(stage, corner.layer);
    float taps[SIDE][SIDE], cells[GW_QUAD + 2 * REACH];
    float sums[SIDE][GW_QUAD] = {}; /* the jth has had the rows of taps up to j */
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++)
        taps[i / SIDE][i % SIDE] = __ldg(table + i / SIDE * PITCH + i % SIDE);
    char *to = gw_cell_at(output.stack, corner);
#pragma unroll 1
    for (int y = first - REACH; y < end; y++) {
        rows.next(cells);
#pragma unroll
        for (int j = SIDE - 1; j >= 0; j--)
#pragma unroll
            for (int i = 0; i < SIDE; i++)
#pragma unroll
                for (int x = 0; x < GW_QUAD; x++)
                    sums[j][x] = fmaf(taps[j][i], cells[x + i],
                                      i   ? sums[j][x]
                                      : j ? sums[j - 1][x]
                                          : 0);
        if (y >= top) {
            headroom.restore(sums[SIDE - 1]);
            store_quad(output, to, rows.inside, sums[SIDE - 1]);
            to += output.stack.stride[GW_Y];
        }
    }
}

bool gw_depthwise_suits(const gw_job *job, const gw_stage *stage, const gw_operands *operands) {
    const int64_t kernel[3] = {stage->kernel_size[GW_Z], stage->slice_height, stage->slice_width};
    return is_centred_square(kernel, operands->padding.origin, &operands->padding.border,
                             &operands->arrays.input, &operands->arrays.output) &&
           !gw_probe_bars(job->probe, GW_DEPTHWISE_KERNEL);
}

gw_status gw_depthwise_launch(const gw_job *job, const gw_stage *stage,
                              const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input;
    const gw_tiling strips = cut_strips(job, input);
    const int side = stage->slice_width;
    return gw_launch(job, GW_DEPTHWISE_KERNEL,
                     side == 3   ? depthwise_kernel<3>
                     : side == 5 ? depthwise_kernel<5>
                                 : depthwise_kernel<7>,
                     (unsigned)gw_divide_up(input->layers * gw_tiling_count(&strips), THREADS),
                     THREADS, 0, *stage, rows_of(*input), rows_of(operands->arrays.output), strips,
                     gw_headroom<float>::from(stage->exponent, stage->magnitude));
}

/* ---- The gradient in the taps ---- */

template <int SIDE>
GW_DEVICE void add_strip(const float_rows &input, const float_rows &cotangent,
                         const gw_corner &corner, int count, float (&sums)[SIDE * SIDE]) {
    constexpr int REACH = SIDE / 2;
    row_reader<REACH> rows(input, corner);
    row_reader<0> factors(cotangent, {corner.layer, 0, corner.y - REACH, corner.x});
    float window[SIDE][GW_QUAD] = {}; /* the jth meets the jth row of taps */
    float cells[GW_QUAD + 2 * REACH];
#pragma unroll 1
    for (int y = 1 - SIDE; y < count; y++) {
#pragma unroll
        for (int j = SIDE - 1; j > 0; j--)
            memcpy(window[j], window[j - 1], sizeof *window);
        factors.next(window[0]);
        if (y < 0)
            continue;
        rows.next(cells);
#pragma unroll
        for (int x = 0; x < GW_QUAD; x++)
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; i++)
                sums[i] += window[i / SIDE][x] * cells[x + i % SIDE];
    }
}

/* A block is one chunk of one kernel's strips. */
template <int SIDE>
static __global__ void GW_BOUNDS(THREADS, SIDE == 7 ? BLOCKS : 5)
    depthwise_gradient_kernel(GW_PARAMETER float_rows input, GW_PARAMETER float_rows cotangent,
                              GW_PARAMETER gw_tiling strips, gw_divisor kernels, int layers,
                              double *partials) {
    __shared__ float warps[THREADS / GW_WARP][SIDE * SIDE];
    uint32_t chunk = blockIdx.x;
    const int kernel = gw_take_digit(chunk, kernels);
    gw_corner corner = gw_corner_of(strips, chunk * THREADS + threadIdx.x);
    float sums[SIDE * SIDE] = {};
    if (corner.layer < layers) {
        corner.layer += kernel * layers;
        add_strip<SIDE>(input, cotangent, corner,
                        (int)gw_min(input.stack.size[GW_Y] - corner.y, strips.step[GW_Y]), sums);
    }
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; i++)
        if (const float sum = gw_sum_of_warp(sums[i]); threadIdx.x % GW_WARP == 0)
            warps[threadIdx.x / GW_WARP][i] = sum;
    __syncthreads();
    if (threadIdx.x >= SIDE * SIDE)
        return;
    double sum = 0;
    for (const auto &warp : warps)
        sum += warp[threadIdx.x];
    partials[(int64_t)blockIdx.x * (SIDE * SIDE) + threadIdx.x] = sum;
}

bool gw_depthwise_gradient_suits(const gw_job *job, const gw_correlation *problem,
                                 const gw_gradient *what) {
    return problem->real == GW_FLOAT32 &&
           is_centred_square(problem->kernel_size, problem->origin, &problem->border, &what->input,
                             &what->cotangent) &&
           !gw_probe_bars(job->probe, GW_DEPTHWISE_GRADIENT_KERNEL);
}

gw_status gw_depthwise_gradient(gw_job *job, const gw_correlation *problem, const gw_gradient *what,
                                int *chunks) {
    const gw_tiling strips = cut_strips(job, &what->input);
    const int64_t side = problem->kernel_size[GW_X], layers = what->input.layers / what->kernels;
    *chunks = (int)gw_divide_up(layers * gw_tiling_count(&strips), THREADS);
    GW_TRY(
        gw_buffer_reserve(job, what->sums, *chunks * what->kernels, side * side * sizeof(double)));
    return gw_launch(job, GW_DEPTHWISE_GRADIENT_KERNEL,
                     side == 3   ? depthwise_gradient_kernel<3>
                     : side == 5 ? depthwise_gradient_kernel<5>
                                 : depthwise_gradient_kernel<7>,
                     (unsigned)(*chunks * what->kernels), THREADS, 0, rows_of(what->input),
                     rows_of(what->cotangent), strips, gw_divisor_make(what->kernels), (int)layers,
                     (double *)what->sums->data);
}
