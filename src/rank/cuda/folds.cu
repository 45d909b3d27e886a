/* Minima over any window. A block loads a tile, folds it a few times within shared memory, and
 * stores the last fold. Small windows are bound by the loads and stores, and others by the rate of
 * shared memory. */
#include "rank/cuda/gpu.cuh"

enum {
    TOGETHER = 3, /* words that share each tap's look-up */
    USUAL_BYTES = 36 << 10,
    MOST_BYTES = 72 << 10, /* three blocks on the largest multiprocessors */
    MOST_UNROLLED = 5      /* taps */
};

/* Folds WORDS words, a block's threads apart. TAPS is the number of taps, which keeps them in
 * registers, or 0 for any. */
template <typename W, int TAPS, int WORDS>
GW_DEVICE void fold_words(const int32_t *tap, int taps, int to, typename W::Word *from) {
    typename W::Word least[WORDS];
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        least[i] = from[tap[0] + i * GW_RANK_THREADS];
#pragma unroll 4
    for (int t = 1; t < (TAPS ? TAPS : taps); t++)
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            least[i] = W::least(least[i], from[tap[t] + i * GW_RANK_THREADS]);
#pragma unroll
    for (int i = 0; i < WORDS; i++)
        from[to + i * GW_RANK_THREADS] = least[i];
}

template <typename W, int TAPS>
GW_DEVICE void fold(const int32_t *tap, int taps, const gw_fold_step &step,
                    typename W::Word *memory) {
    const int count = step.count;
    int at = threadIdx.x;
#pragma unroll 1
    for (; at + (TOGETHER - 1) * GW_RANK_THREADS < count; at += TOGETHER * GW_RANK_THREADS)
        fold_words<W, TAPS, TOGETHER>(tap, taps, step.to, memory + at);
#pragma unroll 1
    for (; at < count; at += GW_RANK_THREADS)
        fold_words<W, TAPS, 1>(tap, taps, step.to, memory + at);
}

/* Stores the least of TAPS taps. Only a single tap can be merged. */
template <typename Cell, int TAPS>
GW_DEVICE void store(const gw_rank_frame &frame, const gw_corner &corner, const int32_t *tap,
                     const typename gw_words<Cell>::Word *memory) {
    typedef gw_words<Cell> W;
    const gw_rank_thread me = gw_rank_thread_of(frame);
    const gw_rank_outputs<Cell> outputs(frame, corner);
    const int64_t step = me.groups * frame.output.stride[GW_Y];
    for (int z = 0; z < outputs.size[GW_Z]; z++)
        for (int x = me.x; x < outputs.size[GW_X]; x += me.span) {
            const auto *from = memory + (z * frame.rows + me.group) * frame.pitch + x;
            char *at = outputs.corner + gw_stack_offset(&frame.output, z, me.group, x);
#pragma unroll 2
            for (int y = me.group; y < outputs.size[GW_Y]; y += me.groups) {
                auto least = from[tap[0]];
#pragma unroll
                for (int t = 1; t < TAPS; t++)
                    least = W::least(least, from[tap[t]]);
                if (TAPS == 1 && frame.merges)
                    least = W::least(least, outputs.get(frame, at, y));
                outputs.put(frame, at, y, least);
                from += me.groups * frame.pitch;
                at += step;
            }
        }
}

template <typename Cell>
static __global__ void GW_BOUNDS(GW_RANK_THREADS, 4)
    fold_kernel(GW_PARAMETER gw_rank_frame frame, GW_PARAMETER gw_folds folds,
                int64_t first_layer) {
    typedef gw_words<Cell> W;
    auto *memory = gw_shared<typename W::Word>();
    const gw_corner corner = gw_block_corner(frame.tiling, first_layer);
    gw_rank_load<Cell, USUAL_BYTES / 2 / sizeof *memory / GW_RANK_THREADS>(frame, corner, memory);
    __syncthreads();
    for (int i = 0, first = 0; i < folds.count; first = folds.step[i++].end) {
        const gw_fold_step &step = folds.step[i];
        const int32_t *tap = folds.tap + first;
        const int taps = step.end - first;
        /* A short last fold goes straight to the output. */
        if (i == folds.count - 1 && !frame.merges && taps >= 3 && taps <= MOST_UNROLLED)
            return taps == 3   ? store<Cell, 3>(frame, corner, tap, memory)
                   : taps == 4 ? store<Cell, 4>(frame, corner, tap, memory)
                               : store<Cell, 5>(frame, corner, tap, memory);
        switch (taps) {
        case 3: fold<W, 3>(tap, taps, step, memory); break;
        case 4: fold<W, 4>(tap, taps, step, memory); break;
        case 5: fold<W, 5>(tap, taps, step, memory); break;
        default: fold<W, 0>(tap, taps, step, memory);
        }
        __syncthreads();
    }
    store<Cell, 1>(frame, corner, &folds.step[folds.count - 1].to, memory);
}

gw_tile_limits gw_rank_fold_limits(const gw_job *job, gw_dtype dtype) {
    const int bytes = gw_rank_word_bytes(dtype);
    const int64_t most = gw_min(MOST_BYTES / bytes, (int64_t)job->gpu.shared_bytes / bytes);
    return {USUAL_BYTES / bytes,   most, 64, 0, gw_rank_lanes(dtype), GW_RANK_THREADS,
            gw_rank_box_side(job), 0,    0};
}

gw_status gw_rank_fold(const gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                       const gw_stack *output) {
    const gw_rank_frame frame = gw_rank_frame_of(pass, gw_rank_lanes(pass->dtype), input, output);
    const size_t shared_bytes =
        pass->folds.buffers * pass->tile.cells * gw_rank_word_bytes(pass->dtype);
    return gw_rank_with_cell(pass->dtype, [&](auto cell) {
        return gw_launch_layers(job, "folded minimum", fold_kernel<decltype(cell)>, frame.tiling,
                                input->layers, GW_RANK_THREADS, shared_bytes, frame, pass->folds);
    });
}
