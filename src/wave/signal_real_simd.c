/* Transforms of as many signals at once as a vector has lanes. No lane affects another, so a trace
 * does not depend on which others are recorded with it. */
#include "cpu/simd_denormal.h"
#include "gridwave/support.h"
#include "wave/signal.h"

typedef struct pair {
    vreal re, im;
} pair;

GW_INLINE pair add(pair a, pair b) {
    return (pair){a.re + b.re, a.im + b.im};
}

GW_INLINE pair subtract(pair a, pair b) {
    return (pair){a.re - b.re, a.im - b.im};
}

GW_INLINE pair multiply(pair a, const double by[2]) {
    const real re = (real)by[0], im = (real)by[1];
    return (pair){a.re * re - a.im * im, a.re * im + a.im * re};
}

/* Decimation in frequency, two bits a pass, leaving the bins in bit-reversed order. Recursion
 * brings the later passes into the caches. */
static void transform(pair *at, int64_t size, const double *turn, int64_t stride) {
    if (size == 2) {
        const pair a = at[0], b = at[1];
        at[0] = add(a, b);
        at[1] = subtract(a, b);
        return;
    }
    const int64_t quarter = size / 4;
    for (int64_t k = 0; k < quarter; k++) {
        pair *a = at + k, *b = a + quarter, *c = b + quarter, *d = c + quarter;
        const pair even_sum = add(*a, *c), even_gap = subtract(*a, *c);
        const pair odd_sum = add(*b, *d), odd_gap = {b->im - d->im, d->re - b->re}; /* times -i */
        *a = add(even_sum, odd_sum);
        *b = multiply(subtract(even_sum, odd_sum), turn + 4 * k * stride);
        *c = multiply(add(even_gap, odd_gap), turn + 2 * k * stride);
        *d = multiply(subtract(even_gap, odd_gap), turn + 6 * k * stride);
    }
    for (int part = 0; part < 4 && quarter > 1; part++)
        transform(at + part * quarter, quarter, turn, 4 * stride);
}

static vreal read_sample(const gw_signals *signals, int64_t first, int64_t n) {
    vreal sample = {0};
    if (n < 0)
        return sample;
    const real *at =
        (const real *)signals->data + first * signals->signal_stride + n * signals->time_stride;
    const int lanes = (int)gw_min(signals->count - first, GW_LANES);
    if (lanes == GW_LANES && signals->signal_stride == 1)
        return vload(at);
    for (int lane = 0; lane < lanes; lane++)
        sample[lane] = at[lane * signals->signal_stride];
    return sample;
}

static void write_sample(const gw_signals *signals, int64_t first, int64_t n, vreal sample) {
    real *at = (real *)signals->data + first * signals->signal_stride + n * signals->time_stride;
    for (int lane = 0; lane < gw_min(signals->count - first, GW_LANES); lane++)
        at[lane * signals->signal_stride] = sample[lane];
}

static void transform_input(const gw_signal_plan *plan, int64_t first, pair *spectrum) {
    const gw_signals *input = &plan->input;
    const int64_t size = plan->forward.size, last = input->length - 1;
    memset(spectrum, 0, sizeof *spectrum * size);
    for (int64_t n = 0; n <= last + input->continued; n++) {
        vreal sample = read_sample(input, first, gw_min(n, last));
        if (n > last)
            sample = 2 * sample - read_sample(input, first, 2 * last - n);
        spectrum[(n - plan->centre) & (size - 1)].re = sample * (real)plan->taper[n];
    }
    transform(spectrum, size, plan->forward.turn, 1);
}

static void resample(const gw_signal_plan *plan, int64_t first, void *work) {
    const uint64_t mode = gw_denormals_flush();
    pair *spectrum = work, *output = spectrum + plan->forward.size;
    transform_input(plan, first, spectrum);
    for (int64_t k = 0; k < plan->bins; k++) {
        const gw_signal_bin *bin = &plan->bin[k];
        pair sum = {{0}, {0}};
        for (int tap = 0; tap < GW_SIGNAL_TAPS; tap++) {
            const int64_t from = (bin->first + tap) & (plan->forward.size - 1);
            sum.re += spectrum[plan->forward.shuffle[from]].re * (real)bin->weight[tap];
            sum.im += spectrum[plan->forward.shuffle[from]].im * (real)bin->weight[tap];
        }
        /* The forward transform of the conjugate has the inverse's real part. */
        output[k] = multiply(sum, bin->gain);
        output[k].im = -output[k].im;
    }
    memset(output + plan->bins, 0, sizeof *output * (plan->back.size - plan->bins));
    transform(output, plan->back.size, plan->back.turn, 1);
    for (int64_t n = 0; n < plan->output.length; n++)
        write_sample(&plan->output, first, n, output[plan->back.shuffle[n * plan->out_steps]].re);
    gw_denormals_restore(mode);
}

static void add_power(const gw_signal_plan *plan, int64_t first, void *work, double *power) {
    pair *spectrum = work;
    transform_input(plan, first, spectrum);
    for (int64_t k = 0; k <= plan->forward.size / 2; k++) {
        const pair bin = spectrum[plan->forward.shuffle[k]];
        for (int lane = 0; lane < GW_LANES; lane++)
            power[k] += bin.re[lane] * bin.re[lane] + bin.im[lane] * bin.im[lane];
    }
}

const gw_signal_kernels GW_REAL_NAME(gw_signal) = {GW_LANES, resample, add_power};
