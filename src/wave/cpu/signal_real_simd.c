/* Transforms of as many signals at once as a vector has lanes. No lane affects another, so a trace
 * does not depend on which others are recorded with it. */
#include "cpu/simd_denormal.h"
#include "fft/cpu/butterfly.h"
#include "wave/cpu/signal.h"

#include <math.h>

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

/* A transform's tile, a vector for each place. */
typedef struct parts {
    vreal *re, *im;
} parts;

static parts parts_of(const gw_signal_fft *fft, real *tile) {
    return (parts){(vreal *)tile, (vreal *)(tile + fft->plan.imaginary)};
}

static void transform(const gw_signal_fft *fft, parts tile) {
    (void)GW_REAL_NAME(gw_ffts).forward(NULL, &fft->plan, tile.re); /* only a team can fail */
}

static parts transform_input(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first,
                             real *work) {
    const gw_signals *input = &plan->input;
    const int64_t size = ffts->forward.size, last = input->length - 1;
    const parts spectrum = parts_of(&ffts->forward, work);
    memset(work, 0, sizeof *work * ffts->forward.plan.tile_cells);
    for (int64_t n = 0; n <= last + input->continued; n++) {
        vreal sample = read_sample(input, first, gw_min(n, last));
        if (n > last)
            sample = 2 * sample - read_sample(input, first, 2 * last - n);
        spectrum.re[(n - plan->centre) & (size - 1)] = sample * (real)plan->taper[n];
    }
    transform(&ffts->forward, spectrum);
    return spectrum;
}

/* Multiplies a bin by its gain, and by each signal's delay. A signal that is delayed past its end
 * is silent, where the transform would bring it round again. */
GW_INLINE void apply_gain(const gw_signals *input, int64_t first, const gw_signal_bin *bin,
                          vreal *re, vreal *im) {
    vmultiply(re, im, vsplat((real)bin->gain[0]), vsplat((real)bin->gain[1]));
    if (!input->delays)
        return;
    vreal cosine = {0}, sine = {0};
    for (int lane = 0; lane < gw_min(input->count - first, GW_LANES); lane++) {
        const double delay = input->delays[first + lane];
        if (delay < (double)input->length) {
            cosine[lane] = (real)cos(bin->angle * delay);
            sine[lane] = (real)-sin(bin->angle * delay);
        }
    }
    vmultiply(re, im, cosine, sine);
}

static void resample(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first,
                     void *work) {
    const uint64_t mode = gw_denormals_flush();
    const parts spectrum = transform_input(plan, ffts, first, work);
    const parts output = parts_of(&ffts->back, (real *)work + ffts->forward.plan.tile_cells);
    /* Neighbouring bins lie a power of two apart, in one set of the cache, so they are put in
     * order. */
    vreal(*ordered)[2] = (void *)((real *)output.re + ffts->back.plan.tile_cells);
    const int64_t lowest = plan->bin[0].first,
                  end = plan->bin[plan->bins - 1].first + GW_SIGNAL_TAPS;
    for (int64_t k = lowest; k < end; k++) {
        const int32_t from = ffts->forward.place[k & (ffts->forward.size - 1)];
        ordered[k - lowest][0] = spectrum.re[from];
        ordered[k - lowest][1] = spectrum.im[from];
    }
    for (int64_t k = 0; k < plan->bins; k++) {
        const gw_signal_bin *bin = &plan->bin[k];
        vreal re = {0}, im = {0};
        for (int tap = 0; tap < GW_SIGNAL_TAPS; tap++) {
            re += ordered[bin->first - lowest + tap][0] * (real)bin->weight[tap];
            im += ordered[bin->first - lowest + tap][1] * (real)bin->weight[tap];
        }
        /* The forward transform of the conjugate has the inverse's real part. */
        apply_gain(&plan->input, first, bin, &re, &im);
        output.re[k] = re;
        output.im[k] = -im;
    }
    memset(output.re + plan->bins, 0, sizeof(vreal) * (ffts->back.size - plan->bins));
    memset(output.im + plan->bins, 0, sizeof(vreal) * (ffts->back.size - plan->bins));
    transform(&ffts->back, output);
    for (int64_t n = 0; n < plan->output.length; n++)
        write_sample(&plan->output, first, n, output.re[ffts->back.place[n * plan->out_steps]]);
    gw_denormals_restore(mode);
}

/* Takes the signals from their transform's tile, and undoes their continuation. */
static void write_input(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first,
                        const vreal *tile) {
    const gw_signals *input = &plan->input;
    const int64_t mask = ffts->forward.size - 1, last = input->length - 1;
#define TAPERED(n) (tile[ffts->forward.place[((n)-plan->centre) & mask]] * (real)plan->taper[n])
    vreal beyond = {0};
    for (int64_t n = last + 1; n <= last + input->continued; n++)
        beyond += TAPERED(n);
    for (int64_t n = 0; n < last; n++)
        write_sample(input, first, n,
                     last - n <= input->continued ? TAPERED(n) - TAPERED(2 * last - n)
                                                  : TAPERED(n));
    write_sample(input, first, last, TAPERED(last) + 2 * beyond);
#undef TAPERED
}

static void resample_back(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first,
                          void *work) {
    const uint64_t mode = gw_denormals_flush();
    const parts spectrum = parts_of(&ffts->forward, work);
    const parts output = parts_of(&ffts->back, (real *)work + ffts->forward.plan.tile_cells);
    const int64_t tiles = ffts->forward.plan.tile_cells + ffts->back.plan.tile_cells;
    memset(work, 0, sizeof(real) * tiles);
    for (int64_t n = 0; n < plan->output.length; n++)
        output.re[n * plan->out_steps] = read_sample(&plan->output, first, n);
    transform(&ffts->back, output);
    for (int64_t k = 0; k < plan->bins; k++) {
        const gw_signal_bin *bin = &plan->bin[k];
        vreal re = output.re[ffts->back.place[k]], im = -output.im[ffts->back.place[k]];
        apply_gain(&plan->input, first, bin, &re, &im);
        for (int tap = 0; tap < GW_SIGNAL_TAPS; tap++) {
            const int64_t to = (bin->first + tap) & (ffts->forward.size - 1);
            spectrum.re[to] += re * (real)bin->weight[tap];
            spectrum.im[to] += im * (real)bin->weight[tap];
        }
    }
    transform(&ffts->forward, spectrum);
    write_input(plan, ffts, first, spectrum.re);
    gw_denormals_restore(mode);
}

static void add_power(const gw_signal_plan *plan, const gw_signal_ffts *ffts, int64_t first,
                      void *work, double *power) {
    const parts spectrum = transform_input(plan, ffts, first, work);
    for (int64_t k = 0; k <= ffts->forward.size / 2; k++) {
        const vreal re = spectrum.re[ffts->forward.place[k]],
                    im = spectrum.im[ffts->forward.place[k]];
        for (int lane = 0; lane < GW_LANES; lane++)
            power[k] += re[lane] * re[lane] + im[lane] * im[lane];
    }
}

const gw_signal_kernels GW_REAL_NAME(gw_signal) = {resample, resample_back, add_power};
