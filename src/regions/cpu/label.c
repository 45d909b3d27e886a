/* The steps of labelling on the CPU. Each thread joins the runs of its own slab of rows, and then
 * those across its seam with the slabs before. */
#include "regions/cpu/cpu.h"

enum {
    SLABS_PER_THREAD = 2,
    MOST_SLAB_WORDS = 1 << 17 /* about 20 ms for noise */
};

static gw_forest carve(const gw_labelling *work, gw_carving *carving) {
    gw_forest forest = {work, gw_bits_carve(&work->mask, gw_fills_holes(work), carving), .runs = 0};
    forest.runs_before = gw_carve(carving, forest.bits.count, sizeof(int64_t));
    forest.totals = gw_carve(carving, forest.bits.tasks, sizeof(int64_t));
    return forest;
}

int64_t gw_cpu_label_bytes(const gw_job *job, const gw_labelling *work) {
    gw_carving carving = {0};
    (void)job;
    (void)carve(work, &carving);
    return carving.bytes;
}

/* Replaces each task's count by the sum of those before it, from 1. Returns the sum of all. */
static int64_t add_up(const gw_forest *forest) {
    int64_t sum = 1;
    for (int64_t task = 0; task < forest->bits.tasks; task++) {
        const int64_t own = forest->totals[task];
        forest->totals[task] = sum;
        sum += own;
    }
    return sum;
}

gw_status gw_cpu_label(gw_job *job, const gw_labelling *work, void *workspace, gw_buffer *runs,
                       int64_t *count) {
    const gw_run_kernels *kernels = GW_SIMD_TABLE(job->isa, gw_runs);
    gw_forest forest = carve(work, &(gw_carving){workspace, 0});
    const int64_t tasks = forest.bits.tasks;
    const int64_t slab_words = gw_clamp(forest.bits.count / (SLABS_PER_THREAD * job->threads),
                                        GW_TASK_WORDS, MOST_SLAB_WORDS);
    forest.slab_rows = gw_divide_up(slab_words, forest.bits.per_row);
    const int64_t slabs = gw_divide_up(work->mask.rows, forest.slab_rows);
    GW_TRY(gw_cpu_share(job, 0, 0.15, tasks, kernels->pack, &forest.bits));
    GW_TRY(gw_cpu_share(job, 0.15, 0.2, tasks, kernels->count, &forest));
    forest.runs = add_up(&forest);
    GW_TRY(gw_buffer_reserve(job, runs, forest.runs, sizeof(int64_t)));
    forest.parents = runs->data;
    forest.parents[0] = 0;
    GW_TRY(gw_cpu_share(job, 0.2, 0.25, tasks, kernels->number, &forest));
    GW_TRY(gw_cpu_share(job, 0.25, 0.45, slabs, kernels->join_slab, &forest));
    GW_TRY(gw_cpu_share(job, 0.45, 0.5, slabs, kernels->join_seam, &forest));
    if (work->floods)
        GW_TRY(gw_cpu_share(job, 0.5, 0.5, tasks, kernels->join_seeds, &forest));
    GW_TRY(gw_cpu_share(job, 0.5, 0.55, tasks, kernels->flatten, &forest));
    const int64_t regions = add_up(&forest) - 1;
    forest.parents[0] = ~(int64_t)0;
    GW_TRY(gw_cpu_share(job, 0.55, 0.6, tasks, kernels->name, &forest));
    if (count)
        *count = regions;
    return gw_cpu_share(job, 0.6, 1, tasks, kernels->paint, &forest);
}
