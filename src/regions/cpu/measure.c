/* The steps of measuring on the CPU. */
#include "regions/cpu/cpu.h"

enum {
    TASK_LABELS = 1 << 12
};

/* One for each thread, unless clearing and merging them would outweigh the cells. */
void gw_cpu_choose_copies(const gw_job *job, gw_tally *tally) {
    const int64_t share = tally->planes * tally->height * tally->width / job->threads;
    tally->copies = tally->count * tally->record_words <= share ? job->threads : 1;
}

static void settle_task(void *data, int64_t task, int worker) {
    const gw_sweeping *all = data;
    const int64_t last = gw_min((task + 1) * TASK_LABELS, all->tally.count);
    (void)worker;
    for (int64_t label = task * TASK_LABELS + 1; label <= last; label++)
        gw_settle(&all->tally, all->sweep, label);
}

gw_status gw_cpu_sweep(gw_job *job, const gw_tally *tally, gw_sweep sweep) {
    const int64_t tasks =
        gw_divide_up(tally->planes * tally->height * tally->width, GW_SWEEP_CELLS);
    gw_sweeping all = {*tally, sweep, tally->copies < job->threads && tasks > 1,
                       GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles)};
    if (sweep == GW_SWEEP_EXTENT)
        memset(tally->words, 0, gw_tally_bytes(tally));
    GW_TRY(gw_cpu_share(job, 0, 1, tasks, GW_SIMD_TABLE(job->isa, gw_sweeps)->sweep, &all));
    return gw_cpu_share(job, 1, 1, gw_divide_up(tally->count, TASK_LABELS), settle_task, &all);
}
