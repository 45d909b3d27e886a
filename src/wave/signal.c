/* The tables for resampling. A spectrum is read between its bins by a non-uniform FFT: the signal
 * is divided by a Gaussian's transform and padded twofold, and its bins are summed under that
 * Gaussian (Greengard and Lee, SIAM Review 46, 2004). */
#include "wave/signal.h"

#include "cpu/parallel.h"
#include "gridwave/support.h"

#include <math.h>
#include <stdlib.h>

/* The Gaussian is exp(-t^2 / (4 SPREAD)), t in bins. This balances its tails against aliasing. */
static const double SPREAD = 0.9;
/* Traces fade out between these values of w step / 2. At the second, the warp delays by 1.9. */
static const double FADE_FROM = 0.7, FADE_TO = 0.85;

enum {
    FEWEST_BINS = 4096,       /* for finding a wavelet's band */
    MOST_WORK_BYTES = 1 << 28 /* for all threads together, if one needs no more */
};

static gw_status out_of_memory(void) {
    return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the spectra of wavelets or traces");
}

/* From 1 at share 0 to 0 at share 1. */
static double fade(double share) {
    return share <= 0 ? 1 : share >= 1 ? 0 : 0.5 + 0.5 * cos(M_PI * share);
}

static const gw_fft_kernels *ffts(const gw_job *job, const gw_signal_plan *plan) {
    return GW_REAL_TABLE(job->isa, plan->input.dtype, gw_ffts);
}

static gw_status plan_fft(const gw_job *job, const gw_signal_plan *plan, int64_t least,
                          gw_signal_fft *fft) {
    const int lanes = ffts(job, plan)->lanes, bytes = gw_element_size(plan->input.dtype);
    for (fft->size = GW_SIGNAL_TAPS; fft->size < least;)
        fft->size *= 2;
    fft->plan = gw_fft_plan((const int64_t[]){1, fft->size, lanes},
                            (const bool[]){false, true, false}, lanes, bytes);
    GW_TRY(gw_buffer_reserve(job, &fft->twiddles, fft->plan.twiddle_cells, bytes));
    fft->place = malloc(sizeof *fft->place * fft->size);
    if (!fft->place)
        return out_of_memory();
    ffts(job, plan)->set_twiddles(&fft->plan, fft->twiddles.data);
    gw_fft_find_bins(&fft->plan, fft->place);
    return GW_OK;
}

/* Signals are resampled on the host, whatever the job's device. */
static gw_job on_host(const gw_job *job) {
    gw_job host = *job;
    host.device = (gw_device){GW_DEVICE_CPU, 0};
    return host;
}

static int64_t whole_length(const gw_signals *signals) {
    return signals->length + signals->continued;
}

static gw_status plan_input(const gw_job *job, gw_signal_plan *plan, int64_t least_size) {
    const int64_t length = whole_length(&plan->input), faded = plan->input.faded;
    GW_TRY(plan_fft(job, plan, least_size, &plan->forward));
    plan->centre = length / 2;
    plan->taper = malloc(sizeof *plan->taper * length);
    if (!plan->taper)
        return out_of_memory();
    for (int64_t n = 0; n < length; n++)
        plan->taper[n] = fade((double)(n + 1 - (length - faded)) / (double)(faded + 1));
    return GW_OK;
}

static void release(gw_signal_plan *plan) {
    free(plan->taper);
    free(plan->bin);
    gw_buffer_release(&plan->forward.twiddles);
    gw_buffer_release(&plan->back.twiddles);
    free(plan->forward.place);
    free(plan->back.place);
}

/* ---- Resampling ---- */

/* The bin that reads the input at `angle` radians a sample. */
static gw_signal_bin bin_at(const gw_signal_plan *plan, double angle, double gain) {
    const double place = angle / (2 * M_PI) * (double)plan->forward.size;
    const double shift = angle * (double)plan->centre;
    gw_signal_bin bin = {.first = (int64_t)floor(place) - GW_SIGNAL_TAPS / 2 + 1,
                         .gain = {gain * cos(shift), -gain * sin(shift)}};
    /* Each weight of a Gaussian is the one before times a ratio that itself falls steadily. */
    const double start = (double)bin.first - place, fall = exp(-2 / (4 * SPREAD));
    double weight = exp(-start * start / (4 * SPREAD));
    double ratio = exp(-(2 * start + 1) / (4 * SPREAD));
    for (int tap = 0; tap < GW_SIGNAL_TAPS; tap++) {
        bin.weight[tap] = weight;
        weight *= ratio;
        ratio *= fall;
    }
    return bin;
}

/* The output is made at every step, and thinned from there: cutting its spectrum off at a lower
 * rate would spread the fade at its end over the whole trace. */
static gw_status plan_output(const gw_job *job, gw_signal_plan *plan, int64_t in_steps,
                             gw_warp warp) {
    const int64_t steps =
        gw_max(whole_length(&plan->input) * in_steps, plan->output.length * plan->out_steps);
    GW_TRY(plan_fft(job, plan, 2 * steps, &plan->back));
    const int64_t size = plan->back.size;
    plan->bin = malloc(sizeof *plan->bin * (size / 2 + 1));
    if (!plan->bin)
        return out_of_memory();
    for (int64_t k = 0; k <= size / 2; k++) {
        const double half = M_PI * (double)k / (double)size; /* w step / 2 */
        if (warp == GW_WARP_FROM_STEPS && half >= FADE_TO)
            break;
        const double warped = warp == GW_WARP_NONE       ? half
                              : warp == GW_WARP_TO_STEPS ? sin(half)
                                                         : asin(half);
        const double angle = 2 * warped * (double)in_steps;
        if (angle > M_PI)
            break;
        /* Bins between 0 and the Nyquist frequency stand for their negative twins too. */
        double gain = (k == 0 || k == size / 2 || angle == M_PI ? 1 : 2) * (double)in_steps;
        if (warp == GW_WARP_FROM_STEPS)
            gain *= fade((half - FADE_FROM) / (FADE_TO - FADE_FROM));
        plan->bin[plan->bins++] = bin_at(plan, angle, gain / (double)size);
    }
    for (int64_t n = 0; n < whole_length(&plan->input); n++) {
        const double angle = 2 * M_PI * (double)(n - plan->centre) / (double)plan->forward.size;
        plan->taper[n] *= exp(SPREAD * angle * angle) / sqrt(4 * M_PI * SPREAD);
    }
    return GW_OK;
}

typedef struct batch {
    const gw_signal_plan *plan;
    const gw_signal_kernels *kernels;
    int64_t lanes, work_bytes, slots;
    gw_buffer work;
} batch;

/* Room for up to `slots` vectors of signals at once. */
static gw_status reserve_work(const gw_job *job, const gw_signal_plan *plan, int64_t slots,
                              batch *run) {
    run->plan = plan;
    run->lanes = ffts(job, plan)->lanes;
    run->kernels = GW_REAL_TABLE(job->isa, plan->input.dtype, gw_signal);
    run->work_bytes = (plan->forward.plan.tile_cells + plan->back.plan.tile_cells +
                       (plan->forward.size + 2 * GW_SIGNAL_TAPS) * run->lanes) *
                      gw_element_size(plan->input.dtype);
    slots = gw_min(slots, gw_divide_up(plan->input.count, run->lanes));
    run->slots = gw_max(gw_min(slots, MOST_WORK_BYTES / run->work_bytes), 1);
    return gw_buffer_reserve(job, &run->work, run->slots, run->work_bytes);
}

static void resample_slot(void *data, int64_t slot, int worker) {
    (void)worker;
    const batch *run = data;
    const int64_t lanes = run->lanes;
    for (int64_t first = slot * lanes; first < run->plan->input.count; first += run->slots * lanes)
        run->kernels->resample(run->plan, first, (char *)run->work.data + slot * run->work_bytes);
}

static gw_status resample(gw_job *job, gw_signal_plan *plan, int64_t in_steps, gw_warp warp,
                          batch *run) {
    const gw_job host = on_host(job);
    GW_TRY(plan_input(&host, plan, 2 * whole_length(&plan->input)));
    GW_TRY(plan_output(&host, plan, in_steps, warp));
    GW_TRY(reserve_work(&host, plan, job->threads, run));
    return gw_parallel_for(job, run->slots, resample_slot, run);
}

gw_status gw_signals_resample(gw_job *job, const gw_signals *input, int64_t in_steps, gw_warp warp,
                              const gw_signals *output, int64_t out_steps) {
    if (input->count == 0 || output->length == 0)
        return GW_OK;
    gw_signal_plan plan = {.input = *input, .output = *output, .out_steps = out_steps};
    batch run = {0};
    const gw_status status = resample(job, &plan, in_steps, warp, &run);
    gw_buffer_release(&run.work);
    release(&plan);
    return status;
}

/* ---- The band ---- */

static gw_status find_band(const batch *run, double share, double *peak, double *highest) {
    const int64_t size = run->plan->forward.size;
    double *power = calloc(size / 2 + 1, sizeof *power);
    if (!power)
        return out_of_memory();
    for (int64_t first = 0; first < run->plan->input.count; first += run->lanes)
        run->kernels->add_power(run->plan, first, run->work.data, power);
    int64_t top = 0, last = size / 2;
    for (int64_t k = 1; k <= size / 2; k++)
        top = power[k] > power[top] ? k : top;
    while (last > top && !(power[last] > share * share * power[top]))
        last--;
    *peak = (double)top / (double)size;
    *highest = (double)last / (double)size;
    free(power);
    return GW_OK;
}

gw_status gw_signals_band(gw_job *job, const gw_signals *signals, double share, double *peak,
                          double *highest) {
    *peak = *highest = 0;
    if (signals->count == 0 || signals->length == 0)
        return GW_OK;
    gw_signal_plan plan = {.input = *signals};
    batch run = {0};
    const gw_job host = on_host(job);
    gw_status status = plan_input(&host, &plan, gw_max(2 * whole_length(signals), FEWEST_BINS));
    if (status == GW_OK)
        status = reserve_work(&host, &plan, 1, &run);
    if (status == GW_OK)
        status = find_band(&run, share, peak, highest);
    gw_buffer_release(&run.work);
    release(&plan);
    return status;
}
