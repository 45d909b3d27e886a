/* Resampling on the CPU: each thread takes a vector of signals at a time. */
#include "wave/cpu/signal.h"

#include "cpu/parallel.h"
#include "gridwave/support.h"

#include <stdlib.h>

enum {
    MOST_WORK_BYTES = 1 << 28 /* for all threads together, if one needs no more */
};

typedef struct run {
    const gw_signal_plan *plan;
    const gw_signal_kernels *kernels;
    gw_signal_ffts ffts;
    int64_t lanes, work_bytes, slots;
    gw_buffer work;
} run;

static gw_status plan_fft(const gw_job *job, gw_dtype dtype, int64_t size, gw_signal_fft *fft) {
    const gw_fft_kernels *ffts = GW_REAL_TABLE(job->isa, dtype, gw_ffts);
    const int bytes = gw_element_size(dtype);
    fft->size = size;
    fft->plan = gw_fft_plan((const int64_t[]){1, size, ffts->lanes},
                            (const bool[]){false, true, false}, ffts->lanes, bytes);
    GW_TRY(gw_buffer_reserve(job, &fft->twiddles, fft->plan.twiddle_cells, bytes));
    fft->place = malloc(sizeof *fft->place * size);
    if (!fft->place)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the spectra of wavelets or traces");
    ffts->set_twiddles(&fft->plan, fft->twiddles.data);
    gw_fft_find_bins(&fft->plan, fft->place);
    return GW_OK;
}

/* With room for up to `slots` vectors of signals at once. */
static gw_status begin(const gw_job *job, const gw_signal_plan *plan, int64_t slots, run *all) {
    const gw_dtype dtype = plan->input.dtype;
    all->plan = plan;
    all->lanes = GW_REAL_TABLE(job->isa, dtype, gw_ffts)->lanes;
    all->kernels = GW_REAL_TABLE(job->isa, dtype, gw_signal);
    GW_TRY(plan_fft(job, dtype, plan->forward_size, &all->ffts.forward));
    if (plan->back_size)
        GW_TRY(plan_fft(job, dtype, plan->back_size, &all->ffts.back));
    all->work_bytes = (all->ffts.forward.plan.tile_cells + all->ffts.back.plan.tile_cells +
                       (plan->forward_size + 2 * GW_SIGNAL_TAPS) * all->lanes) *
                      gw_element_size(dtype);
    slots = gw_min(slots, gw_divide_up(plan->input.count, all->lanes));
    all->slots = gw_max(gw_min(slots, MOST_WORK_BYTES / all->work_bytes), 1);
    return gw_buffer_reserve(job, &all->work, all->slots, all->work_bytes);
}

static gw_status end(run *all, gw_status status) {
    gw_buffer_release(&all->work);
    gw_buffer_release(&all->ffts.forward.twiddles);
    gw_buffer_release(&all->ffts.back.twiddles);
    free(all->ffts.forward.place);
    free(all->ffts.back.place);
    return status;
}

static void resample_slot(void *data, int64_t slot, int worker) {
    (void)worker;
    const run *all = data;
    const gw_signal_plan *plan = all->plan;
    for (int64_t first = slot * all->lanes; first < plan->input.count;
         first += all->slots * all->lanes)
        (plan->transposed ? all->kernels->resample_back : all->kernels->resample)(
            plan, &all->ffts, first, (char *)all->work.data + slot * all->work_bytes);
}

static gw_status resample(gw_job *job, const gw_signal_plan *plan) {
    run all = {0};
    const gw_status status = begin(job, plan, job->threads, &all);
    return end(&all,
               status == GW_OK ? gw_parallel_for(job, all.slots, resample_slot, &all) : status);
}

gw_status gw_signal_cpu_power(const gw_job *job, const gw_signal_plan *plan, double *power) {
    run all = {0};
    const gw_status status = begin(job, plan, 1, &all);
    for (int64_t first = 0; status == GW_OK && first < plan->input.count; first += all.lanes)
        all.kernels->add_power(plan, &all.ffts, first, all.work.data, power);
    return end(&all, status);
}

const gw_signal_backend gw_signal_cpu = {resample};
