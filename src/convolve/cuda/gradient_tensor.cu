/* The gradient in the taps on tensor cores, whose rate bounds it, with the tiles of gradient.cu.
 *
 * A warp takes one row of the input at a time. The left matrix is the cotangent, with a row for
 * each row of taps. The right one is the input's row, shifted for each column of taps, so 8 cells
 * further along, all but one of those are in registers already. A slice is DOWN by ACROSS such
 * products. Blocks whose sums are not finite are done again by gradient.cu. */
#include "convolve/cuda/gradient.cuh"
#include "convolve/cuda/tensor.cuh"

enum {
    WARPS = 4
};

/* Lane l gives the start of row l % 16, from column l / 16 * 4 on. */
template <bool EXACT>
GW_DEVICE gw_left read_left(const float *row) {
    float values[4] = {};
#if __CUDA_ARCH__ >= 800
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=f"(values[0]), "=f"(values[1]), "=f"(values[2]), "=f"(values[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row)));
#endif
    return gw_split_of<EXACT>(values);
}

template <bool EXACT, int DOWN, int ACROSS>
GW_DEVICE void add_row(const gradient_order &order, int y, const float *zeros,
                       float (&sums)[DOWN * ACROSS][4]) {
    constexpr int RUN = 4; /* steps whose products are added in the tensor cores */
    const int lane = threadIdx.x % GW_WARP;
    const float *inputs = input_cells<float>(order) + y * order.pitch + lane % 4 + lane / 4;
    const float *rows[DOWN];
#pragma unroll
    for (int i = 0; i < DOWN; i++) {
        const unsigned row = y - i * GW_TENSOR_ROWS - lane % GW_TENSOR_ROWS;
        rows[i] = (row < order.tiling.step[GW_Y] ? gw_shared<float>() + row * order.cotangent_pitch
                                                 : zeros) +
                  lane / GW_TENSOR_ROWS * 4;
    }
    gw_right window[ACROSS];
#pragma unroll
    for (int j = 0; j < ACROSS - 1; j++, inputs += GW_TENSOR_SIDE)
        window[j] = gw_split_of<EXACT>({inputs[0], inputs[4]});
    const auto add_steps = [&](int x, int count) {
        float part[DOWN * ACROSS][4] = {};
#pragma unroll
        for (int step = 0; step < RUN && step < count; step++, x += GW_TENSOR_SIDE) {
            window[(step + ACROSS - 1) % ACROSS] = gw_split_of<EXACT>({inputs[x], inputs[x + 4]});
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                const gw_left left = read_left<EXACT>(rows[i] + x);
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    gw_tensor_product<EXACT>(part[i * ACROSS + j], left,
                                             window[(step + j) % ACROSS]);
            }
        }
#pragma unroll
        for (int i = 0; i < DOWN * ACROSS * 4; i++)
            sums[i / 4][i % 4] += part[i / 4][i % 4];
    };
    const int width = order.tiling.step[GW_X];
    int x = 0;
#pragma unroll 1
    for (; x + RUN * GW_TENSOR_SIDE <= width; x += RUN * GW_TENSOR_SIDE)
        add_steps(x, RUN);
    add_steps(x, (width - x) / GW_TENSOR_SIDE);
}

template <int DOWN, int ACROSS>
GW_DEVICE void store_tensor_partials(const gradient_order &order, const gw_corner &slice,
                                     const float (&sums)[DOWN * ACROSS][4]) {
    constexpr int WIDTH = ACROSS * GW_TENSOR_SIDE, TAPS = DOWN * GW_TENSOR_ROWS * WIDTH;
    const int lane = threadIdx.x % GW_WARP;
    float *own =
        gw_shared<float>() + threadIdx.x / GW_WARP * TAPS + lane / 4 * WIDTH + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < DOWN * ACROSS * 4; i++)
        own[(i / 4 / ACROSS * GW_TENSOR_ROWS + i % 4 / 2 * GW_TENSOR_SIDE) * WIDTH +
            i / 4 % ACROSS * GW_TENSOR_SIDE + i % 2] = sums[i / 4][i % 4];
    __syncthreads();
    for (int i = threadIdx.x; i < TAPS; i += blockDim.x) {
        float sum = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++)
            sum += gw_shared<float>()[warp * TAPS + i];
        if (double *to = partial_at(order, slice, i / WIDTH, i % WIDTH))
            *to = sum;
    }
}

template <int DOWN, int ACROSS>
static __global__ void GW_BOUNDS(WARPS *GW_WARP, DOWN == 2 ? 4 : 7)
    tensor_kernel(GW_PARAMETER gradient_order order, bool exact) {
    const auto slice = [&] { return gw_corner_of(order.slices, gw_fresh(blockIdx.x)); };
    const int rows = order.tiling.step[GW_Y] + order.slices.step[GW_Y] - 1;
    const int64_t first = blockIdx.y * order.chunk;
    float *zeros = input_cells<float>(order) + rows * order.pitch, sums[DOWN * ACROSS][4] = {};
    for (int x = threadIdx.x; x < order.cotangent_pitch; x += blockDim.x)
        zeros[x] = 0;
#pragma unroll 1
    for (int64_t index = first; index < gw_min(first + order.chunk, order.tiles); index++) {
        load_tiles<float>(order, slice(), index, index == first);
        gw_interval met = {0, rows};
        if (order.skips)
            met = gw_tile_inside(order.input, GW_Y,
                                 gw_tiling_corner(order.tiling, index).y + slice().y +
                                     order.padding.origin[GW_Y],
                                 rows);
#pragma unroll 1
        for (int y = met.low + threadIdx.x / GW_WARP; y < met.high; y += WARPS)
            if (exact)
                add_row<true, DOWN, ACROSS>(order, y, zeros, sums);
            else
                add_row<false, DOWN, ACROSS>(order, y, zeros, sums);
        __syncthreads();
    }
    store_tensor_partials<DOWN, ACROSS>(order, slice(), sums);
}

static auto kernel_for(int side) {
    return side == GW_TENSOR_ROWS ? tensor_kernel<1, 2> : tensor_kernel<2, 4>;
}

static bool is_exact(const gradient_order &order) {
    return gw_fits_tf32(order.input.dtype) && gw_fits_tf32(order.cotangent.dtype);
}

int gw_tensor_slice_width(const gw_job *job, const gradient_order &order, int64_t height,
                          int64_t width) {
    /* Of a product here, over one in gradient.cu; measured on an H200. */
    const double cost = is_exact(order) ? 0.35 : 0.6;
    const int64_t columns = order.kernel_size[GW_X], rows = gw_min(order.cotangent.size[GW_Y], 64);
    const int side =
        gw_max(height, columns) <= GW_TENSOR_ROWS ? GW_TENSOR_ROWS : 2 * GW_TENSOR_ROWS;
    const int64_t met =
        order.skips && rows == order.cotangent.size[GW_Y] ? rows : rows + height - 1;
    const bool faster = cost * (double)(met * side * gw_round_up(columns, side)) <
                        (double)(rows * height * gw_round_up(columns, width));
    return faster && !gw_probe_bars(job->probe, GW_TENSOR_GRADIENT_KERNEL) &&
                   gw_has_fast_tensors(job, kernel_for(side))
               ? side
               : 0;
}

gw_status gw_tensor_gradient(const gw_job *job, const gradient_order &order, dim3 grid,
                             size_t shared_bytes) {
    return gw_launch(job, GW_TENSOR_GRADIENT_KERNEL, kernel_for(order.slices.step[GW_X]), grid,
                     WARPS * GW_WARP, shared_bytes, order, is_exact(order));
}
