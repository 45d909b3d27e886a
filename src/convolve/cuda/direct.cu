/* Direct correlation of any size. A block holds an output tile's inputs and a slice of the kernel
 * in shared memory. Each thread forms 4x4 outputs in registers from a window of four input rows
 * that slides down one row for each row of taps, so a 7-tap row costs 5 reads for 112
 * multiply-adds. Only the window's width is compiled in, so one kernel serves every size, and no
 * zero tap is ever added that would widen the reach of a NaN. Memory bounds it up to 7x7, and
 * arithmetic beyond. */
#include "convolve/cuda/quads.cuh"
#include "convolve/cuda/stage.cuh"

template <typename Real>
GW_DEVICE void write_quads(Real *to, int pitch, const gw_quad<Real> (&sums)[GW_QUAD]) {
#pragma unroll
    for (int row = 0; row < GW_QUAD; row++)
        *(gw_quad<Real> *)(to + row * pitch) = sums[row];
}

/* The first row and column of this thread's outputs. */
GW_DEVICE int own_row(const gw_stage &stage) {
    return (int)(threadIdx.x * GW_QUAD >> stage.width_shift) * GW_QUAD;
}

GW_DEVICE int own_column(const gw_stage &stage) {
    return threadIdx.x * GW_QUAD & ((1 << stage.width_shift) - 1);
}

/* The tile from `corner` on, with the halo of `height` by `width` taps. */
template <typename Real>
GW_DEVICE gw_tile<Real> tile_at(const gw_stage &stage, const gw_corner &corner, int height,
                                int width) {
    return {gw_shared<Real>() + stage.slice_taps,     corner,      stage.height + height - 1,
            (1 << stage.width_shift) + width - 1,     stage.pitch, stage.plane,
            stage.folded ? 1 << stage.width_shift : 0};
}

template <typename Real>
GW_DEVICE Real *own_cells(const gw_stage &stage) {
    return gw_shared<Real>() + stage.slice_taps + threadIdx.z * stage.plane +
           own_row(stage) * stage.pitch + own_column(stage);
}

/* Moves the sums into the totals. Those are volatile, to keep them out of registers. */
template <typename Real>
GW_DEVICE void bank_sums(gw_quad<Real> (&sums)[GW_QUAD], volatile Real *totals, bool first,
                         bool last) {
#pragma unroll
    for (int i = 0; i < GW_QUAD * GW_QUAD; i++) {
        Real &sum = sums[i / GW_QUAD].at[i % GW_QUAD];
        totals[i] = sum += first ? 0 : totals[i];
        sum = last ? sum : 0;
    }
}

template <typename Real>
GW_DEVICE void correlate_tile(const gw_stage &stage, const gw_operands &operands,
                              const gw_corner &corner, gw_round round,
                              gw_quad<Real> (&sums)[GW_QUAD]) {
    Real *taps = gw_shared<Real>(), *own = own_cells<Real>(stage);
    const int tap_pitch = (stage.slice_width + GW_QUAD - 1) & -GW_QUAD;
    volatile Real totals[GW_QUAD * GW_QUAD];
    int z = 0, y = 0, x = 0;
#pragma unroll 1
    for (int slice = 0;; slice++) {
        const int height = min(stage.slice_height, stage.kernel_size[GW_Y] - y);
        const int width = min(stage.slice_width, stage.kernel_size[GW_X] - x);
        gw_stage_load_taps<Real>(stage, slice, corner.layer);
        gw_stage_load<true>(stage, operands, round,
                            tile_at<Real>(stage,
                                          {corner.layer, corner.z + z, corner.y + y, corner.x + x},
                                          height, width));
        if (stage.folded || corner.y + own_row(stage) < operands.arrays.output.size[GW_Y])
            gw_add_taps(own, stage.pitch, taps, tap_pitch, height, width, sums);

        x = x + width < stage.kernel_size[GW_X] ? x + width : 0;
        y = x > 0 ? y : y + height < stage.kernel_size[GW_Y] ? y + height : 0;
        const bool done = x == 0 && y == 0 && ++z == stage.kernel_size[GW_Z];
        if (stage.slices_per_sum && (done || (slice + 1) % stage.slices_per_sum == 0))
            bank_sums(sums, totals, slice < stage.slices_per_sum, done);
        if (done)
            return;
        __syncthreads();
    }
}

/* Straight from registers where it can; else by way of shared memory. */
template <typename Real>
GW_DEVICE void store_tile(const gw_stage &stage, const gw_operands &operands, gw_corner corner,
                          gw_round round, const gw_quad<Real> (&sums)[GW_QUAD]) {
    const gw_stack &output = operands.arrays.output;
    const gw_tile<Real> tile = tile_at<Real>(stage, corner, 1, 1);
    if (stage.writing.aligned && gw_stores_plainly<Real>(operands, round) &&
        gw_tile_is_inside(output, tile, corner, tile.columns)) {
        const int64_t stride = stage.folded ? tile.fold * sizeof(Real) : output.stride[GW_Y];
        corner.layer += threadIdx.z;
        char *to =
            gw_cell_at(output, corner) + own_row(stage) * stride + own_column(stage) * sizeof(Real);
#pragma unroll
        for (int i = 0; i < GW_QUAD; i++, to += stride)
            *(gw_quad<Real> *)to = sums[i];
        return;
    }
    __syncthreads();
    write_quads(own_cells<Real>(stage), stage.pitch, sums);
    __syncthreads();
    gw_stage_store(stage, operands, round, tile);
}

/* The bounds leave each thread 80 registers in float32, and 128 in float64. */
template <typename Real>
static __global__ void GW_BOUNDS(sizeof(Real) == 4 ? 768 : 512, 1)
    direct_kernel(GW_PARAMETER gw_stage stage, GW_PARAMETER gw_operands operands,
                  gw_headroom<Real> headroom, gw_round first_round, int64_t tiles) {
    gw_quad<Real> sums[GW_QUAD];
    gw_stage_run(
        stage, operands, first_round, tiles,
        [&](const gw_corner &corner, gw_round round) {
#pragma unroll
            for (int row = 0; row < GW_QUAD; row++)
                sums[row] = {};
            correlate_tile(stage, operands, corner, round, sums);
            return !operands.weighting.interpolate ||
                   (gw_all_finite(sums[0].at) & gw_all_finite(sums[1].at) &
                    gw_all_finite(sums[2].at) & gw_all_finite(sums[3].at));
        },
        [&](const gw_corner &corner, gw_round round) {
            if (stage.last)
                headroom.restore((Real(&)[GW_QUAD * GW_QUAD]) sums);
            store_tile(stage, operands, corner, round, sums);
        });
}

template <typename Real>
static gw_status launch(const gw_job *job, gw_stage stage, const gw_operands *operands,
                        gw_round round) {
    const gw_stack *input = &operands->arrays.input, *output = &operands->arrays.output;
    const int room = (int)(job->gpu.shared_bytes / sizeof(Real) - stage.slice_taps) / stage.plane;
    const int colours = stage.kernel_taps ? 1 : gw_tile_colours(input, output, room);
    stage.tiling.z_fastest = stage.kernel_size[GW_Z] > 1 || gw_stack_fast_axis(input) == GW_Z;
    stage.reading = gw_layout_of(input, GW_LANES<Real>);
    stage.writing = gw_layout_of(output, GW_LANES<Real>);
    stage.reading.transposed &= !stage.folded;
    stage.writing.transposed &= !stage.folded;
    const int64_t tiles = output->layers / colours * gw_tiling_count(&stage.tiling);
    return gw_launch(job, GW_DIRECT_KERNEL, direct_kernel<Real>,
                     gw_grid_for(job, tiles, round == GW_ROUND_WEIGHTS && operands->flag),
                     dim3(GW_DIRECT_THREADS, 1, colours),
                     (stage.slice_taps + colours * stage.plane) * sizeof(Real), stage, *operands,
                     gw_headroom<Real>::from(stage.exponent, stage.magnitude), round, tiles);
}

gw_status gw_direct_launch(const gw_job *job, gw_dtype real, const gw_stage *stage,
                           const gw_operands *operands, gw_round round) {
    return real == GW_FLOAT32 ? launch<float>(job, *stage, operands, round)
                              : launch<double>(job, *stage, operands, round);
}
