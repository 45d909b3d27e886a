/* Minima over any window. A block loads a tile, folds it a few times within shared memory, and
 * stores the last fold. Small windows are bound by the loads and stores, and others by the rate of
 * shared memory. */
#include "rank/cuda/gpu.cuh"

enum {
    TOGETHER = 4, /* words that share each tap's look-up */
    OVERRUN = TOGETHER * GW_RANK_THREADS,
    USUAL_BYTES = 32 << 10,
    MOST_BYTES = 70 << 10 /* three blocks on the largest multiprocessors */
};

template <typename W>
GW_DEVICE void fold(const gw_folds &folds, int first, const gw_fold_step &step,
                    typename W::Word *memory) {
    for (int at = threadIdx.x; at < step.count; at += OVERRUN) {
        typename W::Word least[TOGETHER], *from = memory + at;
#pragma unroll
        for (int i = 0; i < TOGETHER; i++)
            least[i] = from[folds.tap[first] + i * GW_RANK_THREADS];
#pragma unroll 2
        for (int tap = first + 1; tap < step.end; tap++)
#pragma unroll
            for (int i = 0; i < TOGETHER; i++)
                least[i] = W::least(least[i], from[folds.tap[tap] + i * GW_RANK_THREADS]);
#pragma unroll
        for (int i = 0; i < TOGETHER; i++)
            if (at + i * GW_RANK_THREADS < step.count)
                from[step.to + i * GW_RANK_THREADS] = least[i];
    }
}

template <typename Cell>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, 4)
    fold_kernel(GW_PARAMETER gw_rank_frame frame, GW_PARAMETER gw_folds folds,
                int64_t first_layer) {
    typedef gw_words<Cell> W;
    auto *memory = gw_shared<typename W::Word>();
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    gw_rank_load<Cell>(frame, corner, memory);
    __syncthreads();
    for (int i = 0; i < folds.count; i++) {
        fold<W>(folds, i ? folds.step[i - 1].end : 0, folds.step[i], memory);
        __syncthreads();
    }
    const gw_rank_thread me = gw_rank_thread_of(frame);
    const gw_rank_outputs<Cell> outputs(frame, corner);
    const int64_t step = me.groups * frame.output.stride[GW_Y];
    for (int z = 0; z < outputs.size[GW_Z]; z++)
        for (int x = me.x; x < outputs.size[GW_X]; x += me.span) {
            const auto *from =
                memory + folds.step[folds.count - 1].to + z * frame.rows * frame.pitch + x;
            char *at = outputs.corner + gw_stack_offset(&frame.output, z, me.group, x);
            int y = me.group;
#pragma unroll 1
            for (; frame.merges && y < outputs.size[GW_Y]; y += me.groups, at += step)
                outputs.put(frame, at, y,
                            W::least(from[y * frame.pitch], outputs.get(frame, at, y)));
#pragma unroll 4
            for (; y < outputs.size[GW_Y]; y += me.groups, at += step)
                outputs.put(frame, at, y, from[y * frame.pitch]);
        }
}

gw_tile_limits gw_rank_fold_limits(const gw_job *job, gw_dtype dtype) {
    const int bytes = gw_rank_word_bytes(dtype);
    const int64_t most = gw_min(MOST_BYTES / bytes, job->gpu.shared_bytes / bytes - OVERRUN);
    return {USUAL_BYTES / bytes, most, 64, 0, gw_rank_lanes(dtype)};
}

gw_status gw_rank_fold(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                       const gw_stack *output) {
    const gw_rank_frame frame = gw_rank_frame_of(pass, gw_rank_lanes(pass->dtype), input, output);
    const size_t shared_bytes =
        (pass->folds.buffers * pass->tile.cells + OVERRUN) * gw_rank_word_bytes(pass->dtype);
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        return gw_launch_layers(job, "folded minimum", fold_kernel<decltype(cell)>, frame.tiling,
                                input->layers, GW_RANK_THREADS, shared_bytes, frame, pass->folds);
    });
}
