/* Binary morphology on a GPU, with a thread for each word of 32 bits. Packing and unpacking go at
 * the memory's speed. The folds between them work in the L2 cache, and are so short that their
 * launches bound them; so where a stretch of the string and its halo fit in shared memory, as in
 * 2D, one kernel takes several steps there. */
#include "regions/cuda/words.cuh"

enum {
    FUSED_THREADS = 1024,
    FUSED_WORDS = 4, /* of each thread, which keeps their movable bits in registers */
    TILE_WORDS = FUSED_THREADS * FUSED_WORDS,
    MOST_FUSED_STEPS = 16
};

struct packing {
    gw_words words; /* its bits are the string's */
    gw_bit_rows rows;

    __device__ __forceinline__ uint32_t *word(const gw_word_place &at) const {
        return words.bits + (gw_bit_row_start(&rows, at.row) + at.x) / GW_WARP;
    }
};

static __global__ void __launch_bounds__(GW_WORD_THREADS) pack_kernel(GW_PARAMETER packing all) {
    const gw_word_place at = gw_own_word(all.words);
    const uint32_t word = all.words.mask.data ? gw_pack_word(all.words.mask, at, all.rows.flipped)
                                              : (uint32_t)((1ULL << at.cells) - 1);
    if (at.cells)
        *all.word(at) = word;
}

static __global__ void __launch_bounds__(GW_WORD_THREADS) unpack_kernel(GW_PARAMETER packing all) {
    __shared__ uint32_t words[GW_WORD_THREADS];
    const gw_word_place at = gw_own_word(all.words);
    words[threadIdx.x] = at.cells ? *all.word(at) ^ (all.rows.flipped ? ~0U : 0) : 0;
    gw_unpack_words<8>(all.words.mask, at, (uint8_t *)all.words.mask.data,
                       [&](int thread, int bit) { return (uint8_t)(words[thread] >> bit & 1); });
}

static gw_status move(gw_job *job, const char *name, void (*kernel)(packing),
                      const gw_bit_rows *rows, const void *bits) {
    gw_carving none = {};
    packing all = {gw_words_carve(rows->mask, &none), *rows};
    all.words.bits = (uint32_t *)bits;
    return gw_launch_each(job, name, kernel, all.words.count, all);
}

gw_status gw_gpu_pack(gw_job *job, const gw_bit_rows *rows, void *bits) {
    return move(job, "packing of bits", pack_kernel, rows, bits);
}

gw_status gw_gpu_unpack(gw_job *job, const gw_bit_rows *rows, const void *bits) {
    return move(job, "unpacking of bits", unpack_kernel, rows, bits);
}

/* The 32 bits from `shift` on, or their complement. */
GW_DEVICE uint32_t tap_of(const uint32_t *word, int shift, uint32_t negated) {
    return __funnelshift_r(word[0], shift ? word[1] : 0, shift) ^ (0 - (negated & 1));
}

GW_DEVICE uint32_t change_of(const gw_bit_fold &fold, uint32_t all, uint32_t kept,
                             uint32_t movable) {
    return ((fold.negates ? ~all : all) ^ kept) & movable;
}

/* If it `watches`, a change sets the first word of `bits`. */
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    fold_kernel(GW_PARAMETER gw_bit_fold fold, uint32_t *bits, bool watches) {
    const int64_t word = fold.first / GW_WARP + gw_thread_item();
    if (word >= fold.end / GW_WARP)
        return;
    uint32_t *at = bits + word, all = ~0U;
#pragma unroll 4
    for (int tap = 0; tap < fold.taps; tap++)
        all &= tap_of(at + (fold.tap[tap] >> 5), (int)fold.tap[tap] & 31, fold.negated >> tap);
    if (fold.last) {
        const uint32_t kept = at[fold.kept >> 5];
        const uint32_t change = change_of(fold, all, kept, at[fold.movable >> 5]);
        all = kept ^ change;
        if (watches && change && __ldcg(bits) == 0)
            __stcg(bits, 1U);
    }
    at[fold.to >> 5] = all;
}

gw_status gw_gpu_fold(gw_job *job, const gw_bit_fold *fold, void *bits, gw_bit_range *changed) {
    uint32_t any;
    if (changed)
        GW_TRY(gw_cuda_zero(job->call.stream, bits, sizeof any));
    GW_TRY(gw_launch_each(job, "fold of bits", fold_kernel, (fold->end - fold->first) / GW_WARP,
                          *fold, (uint32_t *)bits, changed != NULL));
    if (!changed)
        return GW_OK;
    GW_TRY(gw_cuda_move(job->call.stream, &any, bits, sizeof any));
    GW_TRY(gw_cuda_wait(job->call.stream));
    *changed = {fold->first, any ? fold->end : fold->first};
    return GW_OK;
}

/* The fold spans the whole string, beyond which all bits are 0. Each step spoils `reach` more words
 * at both ends of the tile. */
static __global__ void GW_BOUNDS(FUSED_THREADS, 2)
    fused_kernel(GW_PARAMETER gw_bit_fold fold, uint32_t *bits, int reach, int steps) {
    __shared__ uint32_t tiles[2][TILE_WORDS];
    const int halo = reach * steps;
    const int64_t end = fold.end / GW_WARP;
    const int64_t first = (int64_t)blockIdx.x * (TILE_WORDS - 2 * halo) - halo + threadIdx.x;
    uint32_t own[FUSED_WORDS], movable[FUSED_WORDS];
#pragma unroll
    for (int i = 0; i < FUSED_WORDS; i++) {
        const int64_t word = first + i * FUSED_THREADS;
        const bool inside = word >= 0 && word < end;
        const int place = threadIdx.x + i * FUSED_THREADS;
        own[i] = inside ? bits[(fold.kept >> 5) + word] : 0;
        movable[i] = inside && place >= reach && place < TILE_WORDS - reach
                         ? bits[(fold.movable >> 5) + word]
                         : 0;
    }
    for (int step = 0; step < steps; step++) {
        uint32_t *tile = tiles[step % 2] + threadIdx.x, all[FUSED_WORDS];
#pragma unroll
        for (int i = 0; i < FUSED_WORDS; i++) {
            tile[i * FUSED_THREADS] = own[i];
            all[i] = ~0U;
        }
        __syncthreads();
        for (int tap = 0; tap < fold.taps; tap++) {
            const int offset = (int)(fold.tap[tap] - fold.kept);
#pragma unroll
            for (int i = 0; i < FUSED_WORDS; i++)
                if (movable[i])
                    all[i] &= tap_of(tile + i * FUSED_THREADS + (offset >> 5), offset & 31,
                                     fold.negated >> tap);
        }
#pragma unroll
        for (int i = 0; i < FUSED_WORDS; i++)
            own[i] ^= change_of(fold, all[i], own[i], movable[i]);
    }
#pragma unroll
    for (int i = 0; i < FUSED_WORDS; i++) {
        const int place = threadIdx.x + i * FUSED_THREADS;
        if (place >= halo && place < TILE_WORDS - halo && first + i * FUSED_THREADS < end)
            bits[(fold.to >> 5) + first + i * FUSED_THREADS] = own[i];
    }
}

gw_status gw_gpu_fuse(gw_job *job, const gw_bit_fold *fold, void *bits, int64_t *steps) {
    static const char NAME[] = "fused folds of bits";
    int64_t reach = 1;
    for (int tap = 0; tap < fold->taps; tap++)
        reach = gw_max(reach, llabs(fold->tap[tap] - fold->kept) / GW_WARP + 1);
    /* At least half of a tile is output. */
    *steps = gw_min(gw_min(*steps, MOST_FUSED_STEPS), TILE_WORDS / 4 / reach);
    const int64_t blocks = gw_divide_up(fold->end / GW_WARP, TILE_WORDS - 2 * reach * *steps);
    if (*steps > 1 && blocks <= INT32_MAX && !gw_probe_bars(job->probe, NAME))
        return gw_launch(job, NAME, fused_kernel, (unsigned)blocks, FUSED_THREADS, 0, *fold,
                         (uint32_t *)bits, (int)reach, (int)*steps);
    *steps = 1;
    return gw_gpu_fold(job, fold, bits, NULL);
}
