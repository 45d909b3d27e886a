/* Binary morphology on the CPU: cutting its work into tasks. The bits of a 4096 x 4096 mask take
 * 2 MB, so the steps between packing and unpacking stay in the caches. */
#include "regions/cpu/cpu.h"

enum {
    TASK_BITS = 1 << 19 /* about 10 us for a few taps */
};

static gw_status move(gw_job *job, const gw_bit_rows *rows, const void *bits, gw_task *task) {
    gw_packing packing = {gw_bits_carve(&rows->mask, rows->flipped, &(gw_carving){0}), rows};
    packing.bits.words = (uint64_t *)bits;
    return gw_parallel_for(job, packing.bits.tasks, task, &packing);
}

gw_status gw_cpu_pack(gw_job *job, const gw_bit_rows *rows, void *bits) {
    return move(job, rows, bits, GW_SIMD_TABLE(job->isa, gw_bit_strings)->pack);
}

gw_status gw_cpu_unpack(gw_job *job, const gw_bit_rows *rows, const void *bits) {
    return move(job, rows, bits, GW_SIMD_TABLE(job->isa, gw_bit_strings)->unpack);
}

typedef struct folding {
    const gw_bit_kernels *kernels;
    const gw_bit_fold *fold;
    uint64_t *words;
    uint64_t not_first, end; /* of the changes, so that both only rise */
} folding;

static void fold_task(void *data, int64_t task, int worker) {
    folding *all = data;
    const int64_t first = all->fold->first + task * TASK_BITS;
    const gw_bit_range changed = all->kernels->fold(
        all->fold, all->words, (gw_bit_range){first, gw_min(first + TASK_BITS, all->fold->end)});
    (void)worker;
    if (changed.first < changed.end) {
        gw_word_raise(&all->not_first, INT64_MAX - changed.first, true);
        gw_word_raise(&all->end, changed.end, true);
    }
}

gw_status gw_cpu_fold(gw_job *job, const gw_bit_fold *fold, void *bits, gw_bit_range *changed) {
    folding all = {GW_SIMD_TABLE(job->isa, gw_bit_strings), fold, bits, 0, 0};
    GW_TRY(gw_parallel_for(job, gw_divide_up(fold->end - fold->first, TASK_BITS), fold_task, &all));
    if (changed)
        *changed = (gw_bit_range){INT64_MAX - (int64_t)all.not_first, (int64_t)all.end};
    return GW_OK;
}
