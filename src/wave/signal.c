/* The tables for resampling. A spectrum is read between its bins by a non-uniform FFT: the signal
 * is divided by a Gaussian's transform and padded twofold, and its bins are summed under that
 * Gaussian (Greengard and Lee, SIAM Review 46, 2004). */
#include "wave/signal.h"

#include "gridwave/support.h"

#include <math.h>
#include <stdlib.h>

/* The Gaussian is exp(-t^2 / (4 SPREAD)), t in bins. This balances its tails against aliasing. */
static const double SPREAD = 0.9;
/* Traces fade out between these values of w step / 2. At the second, the warp delays by 1.9. */
static const double FADE_FROM = 0.7, FADE_TO = 0.85;

enum {
    FEWEST_BINS = 4096 /* for finding a wavelet's band */
};

static gw_status out_of_memory(void) {
    return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the spectra of wavelets or traces");
}

/* From 1 at share 0 to 0 at share 1. */
static double fade(double share) {
    return share <= 0 ? 1 : share >= 1 ? 0 : 0.5 + 0.5 * cos(M_PI * share);
}

static int64_t transform_size(int64_t least) {
    int64_t size = GW_SIGNAL_TAPS;
    while (size < least)
        size *= 2;
    return size;
}

static int64_t whole_length(const gw_signals *signals) {
    return signals->length + signals->continued;
}

static gw_status plan_input(gw_signal_plan *plan, int64_t least_size) {
    const int64_t length = whole_length(&plan->input), faded = plan->input.faded;
    plan->forward_size = transform_size(least_size);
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
}

/* ---- Resampling ---- */

/* The bin that reads the input at `angle` radians a sample. */
static gw_signal_bin bin_at(const gw_signal_plan *plan, double angle, double gain) {
    const double place = angle / (2 * M_PI) * (double)plan->forward_size;
    const double shift = angle * (double)plan->centre;
    gw_signal_bin bin = {.first = (int64_t)floor(place) - GW_SIGNAL_TAPS / 2 + 1,
                         .angle = angle,
                         .gain = {gain * cos(shift), -gain * sin(shift)}};
    if (plan->input.differentiated) {
        bin.gain[0] = gain * angle * sin(shift);
        bin.gain[1] = gain * angle * cos(shift);
    }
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
static gw_status plan_output(gw_signal_plan *plan, int64_t in_steps, gw_warp warp) {
    const int64_t steps =
        gw_max(whole_length(&plan->input) * in_steps, plan->output.length * plan->out_steps);
    const int64_t size = plan->back_size = transform_size(2 * steps);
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
        const double angle = 2 * M_PI * (double)(n - plan->centre) / (double)plan->forward_size;
        plan->taper[n] *= exp(SPREAD * angle * angle) / sqrt(4 * M_PI * SPREAD);
    }
    return GW_OK;
}

static gw_status resample(gw_job *job, gw_signal_plan plan, int64_t in_steps, gw_warp warp) {
    if (plan.input.count == 0 || (plan.transposed ? plan.input : plan.output).length == 0)
        return GW_OK;
    gw_status status = plan_input(&plan, 2 * whole_length(&plan.input));
    if (status == GW_OK)
        status = plan_output(&plan, in_steps, warp);
    if (status == GW_OK)
        status = GW_BACKEND(job->device, gw_signal)->resample(job, &plan);
    release(&plan);
    return status;
}

gw_status gw_signals_resample(gw_job *job, const gw_signals *input, int64_t in_steps, gw_warp warp,
                              const gw_signals *output, int64_t out_steps) {
    const gw_signal_plan plan = {.input = *input, .output = *output, .out_steps = out_steps};
    return resample(job, plan, in_steps, warp);
}

gw_status gw_signals_resample_back(gw_job *job, const gw_signals *input, int64_t in_steps,
                                   gw_warp warp, const gw_signals *output, int64_t out_steps) {
    const gw_signal_plan plan = {
        .input = *input, .output = *output, .out_steps = out_steps, .transposed = true};
    return resample(job, plan, in_steps, warp);
}

/* ---- The band ---- */

static void find_band(const double *power, int64_t size, double share, double *peak,
                      double *highest) {
    int64_t top = 0, last = size / 2;
    for (int64_t k = 1; k <= size / 2; k++)
        top = power[k] > power[top] ? k : top;
    while (last > top && !(power[last] > share * share * power[top]))
        last--;
    *peak = (double)top / (double)size;
    *highest = (double)last / (double)size;
}

gw_status gw_signals_band(gw_job *job, const gw_signals *signals, double share, double *peak,
                          double *highest) {
    *peak = *highest = 0;
    if (signals->count == 0 || signals->length == 0)
        return GW_OK;
    gw_signal_plan plan = {.input = *signals};
    const gw_job host = gw_job_on_host(job);
    gw_status status = plan_input(&plan, gw_max(2 * whole_length(signals), FEWEST_BINS));
    double *power = calloc(plan.forward_size / 2 + 1, sizeof *power);
    if (status == GW_OK)
        status = power ? gw_signal_cpu_power(&host, &plan, power) : out_of_memory();
    if (status == GW_OK)
        find_band(power, plan.forward_size, share, peak, highest);
    free(power);
    release(&plan);
    return status;
}
