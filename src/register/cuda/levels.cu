/* The GPU back end's table; halving frames, and blending them into a mean. A thread forms one cell
 * at a time, with all of its loads in flight. Memory bounds both. */
#include "fft/cuda/cufft.h"
#include "register/cuda/gpu.cuh"

enum {
    COLUMNS = 64,
    ROWS = 4,
    THREADS = COLUMNS * ROWS,
    MOST_BLOCKS = 1 << 16
};

/* A block takes every `parts`th group of rows of a layer. At an odd end, a cell stands for its
 * missing neighbour. Each value is an eighth of itself, so that no sum of a block overflows. */
template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 4)
    halve_kernel(GW_PARAMETER gw_stack input, GW_PARAMETER gw_stack output, unsigned parts,
                 gw_summary *summaries) {
    const char *from = gw_stack_layer(&input, blockIdx.x / parts);
    Real *to = (Real *)gw_stack_layer(&output, blockIdx.x / parts);
    const int64_t height = output.size[GW_Y], width = output.size[GW_X];
    const auto offset = [&](int axis, int64_t cell, int second) {
        const bool halves = input.size[axis] != output.size[axis];
        return (halves ? gw_min(2 * cell + second, input.size[axis] - 1) : cell) *
               input.stride[axis];
    };
    const int planes = input.size[GW_Z] != output.size[GW_Z] ? 2 : 1;
    Real low = INFINITY, high = -INFINITY, total = 0, cells = 0;
    for (int64_t row = blockIdx.x % parts * ROWS + threadIdx.y; row < output.size[GW_Z] * height;
         row += (int64_t)parts * ROWS) {
        const int64_t z = row / height, y = row - z * height;
        const int64_t lines[] = {offset(GW_Y, y, 0), offset(GW_Y, y, 1)};
        gw_with_decoder<Real>(input, [&](auto decode) {
            typedef typename decltype(decode)::Raw Raw;
#pragma unroll 2
            for (int64_t x = threadIdx.x; x < width; x += COLUMNS) {
                const int64_t columns[] = {offset(GW_X, x, 0), offset(GW_X, x, 1)};
                Real sum = 0, count = 0;
                for (int k = 0; k < planes; k++) {
                    const char *plane = from + offset(GW_Z, z, k);
#pragma unroll
                    for (int i = 0; i < 4; i++) {
                        const Real raw =
                            decode(__ldg((const Raw *)(plane + lines[i / 2] + columns[i % 2])));
                        const Real value = raw + 0 * raw; /* NaN unless finite */
                        sum += value == value ? value * (Real)0.125 : 0;
                        count += value == value ? (Real)0.125 : 0;
                        low = fmin(low, value);
                        high = fmax(high, value);
                    }
                }
                to[row * width + x] = sum / count;
                total += sum;
                cells += count;
            }
        });
    }
    const auto greater = [](double a, double b) { return fmax(a, b); };
    const gw_summary summary = {-gw_block_join((double)-low, gw_shared<double>(), greater),
                                gw_block_join((double)high, gw_shared<double>(), greater),
                                gw_block_total(total), gw_block_total(cells)};
    if (threadIdx.x == 0 && threadIdx.y == 0)
        summaries[blockIdx.x] = summary;
}

static gw_status halve(gw_job *job, gw_register_room *room, const gw_stack *input,
                       const gw_stack *output) {
    const int64_t groups = gw_divide_up(output->size[GW_Z] * output->size[GW_Y], ROWS);
    room->parts = gw_register_parts(job, input->layers, 1, groups);
    GW_TRY(gw_buffer_reserve(job, &room->results, input->layers * room->parts, sizeof(gw_summary)));
    return gw_launch(job, "halving",
                     room->real == GW_FLOAT32 ? halve_kernel<float> : halve_kernel<double>,
                     (unsigned)(input->layers * room->parts), dim3(COLUMNS, ROWS),
                     THREADS / GW_WARP * sizeof(double), *input, *output, (unsigned)room->parts,
                     (gw_summary *)room->results.data);
}

template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 4)
    blend_kernel(const void *values, void *all_means, void *all_counts, int64_t cells) {
    Real *means = (Real *)all_means, *counts = (Real *)all_counts;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < cells; i += gridDim.x * THREADS) {
        const Real value = values ? ((const Real *)values)[i] : 0;
        if (!values) {
            means[i] = NAN;
            counts[i] = 0;
        } else if (isfinite(value)) {
            const Real count = counts[i] += 1;
            means[i] = count == 1 ? value : means[i] + (value - means[i]) / count;
        }
    }
}

static gw_status blend(gw_job *job, const gw_register_room *room, const void *values, void *means,
                       void *counts, int64_t cells) {
    return gw_launch(job, "blending",
                     room->real == GW_FLOAT32 ? blend_kernel<float> : blend_kernel<double>,
                     (unsigned)gw_min(gw_divide_up(cells, THREADS), MOST_BLOCKS), THREADS, 0,
                     values, means, counts, cells);
}

/* For each layer, both sides' complex tiles of every round; and cuFFT's room for one side's. */
static int64_t search_bytes(const gw_search *search) {
    return search->layers * search->padded[GW_Z] * search->padded[GW_Y] * search->padded[GW_X] * 3 *
           GW_SEARCH_ROUNDS * 2 * (int64_t)sizeof(float);
}

static size_t extra_bytes(const gw_register_room *room) {
    return gw_cufft_bytes(room->cufft);
}

static void release(gw_register_room *room) {
    gw_cufft_destroy(room->cufft);
}

const gw_register_backend gw_register_cuda = {
    search_bytes, halve,  gw_register_cuda_search, gw_register_cuda_compare, blend,
    extra_bytes,  release};
