/* Set-ups that run, but seldom give what was meant. */
#include "wave/simulation.h"

#include <stdarg.h>
#include <stdio.h>

static const double FEWEST_CELLS_PER_WAVELENGTH = 4;
/* No solid reaches 20 km/s, and sound is never as slow as 20 m/s throughout a model. */
static const double MOST_KM_PER_SECOND = 20;
/* No solid reaches 25 g/cm^3, and no gas carries sound at 1,400 m/s. */
static const double MOST_GRAMS_PER_CC = 25, MOST_GAS_SPEED = 1400;
static const double MOST_LOSS_MISFIT = 0.05;

__attribute__((format(printf, 2, 3))) static void warn(gw_wave_simulation *wave, const char *format,
                                                       ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(wave->warning[wave->warnings++], GW_WAVE_WARNING_BYTES, format, arguments);
    va_end(arguments);
}

static double largest_spacing(const gw_wave_simulation *wave) {
    return fmax(wave->spacing[GW_Z], fmax(wave->spacing[GW_Y], wave->spacing[GW_X]));
}

double gw_wave_cells_per_wavelength(const gw_wave_simulation *wave) {
    const double frequency = wave->shot.highest_frequency;
    return frequency > 0 ? wave->survey.least / frequency / largest_spacing(wave) : INFINITY;
}

static bool has_thin_layer(const gw_wave_grid *grid) {
    for (int face = 0; face < 6; face++) {
        const int cells = grid->layer[face / 2][face % 2];
        if (cells > 0 && cells < GW_WAVE_THINNEST_LAYER)
            return true;
    }
    return false;
}

static void review_medium(gw_wave_simulation *wave) {
    const gw_wave_survey *density = &wave->density_survey;
    const gw_wave_loss *loss = &wave->loss;
    if (density->most > 0 && density->most < MOST_GRAMS_PER_CC &&
        wave->survey.most > MOST_GAS_SPEED)
        warn(wave, "a density of %g to %g looks like g/cm^3; multiply it by 1000 to give kg/m^3",
             density->least, density->most);
    if (loss->misfit > MOST_LOSS_MISFIT)
        warn(
            wave,
            "the loss is up to %.0f%% off a power of %g over the band from %g to %g Hz; narrow the "
            "band",
            100 * loss->misfit, loss->power, loss->band[0], loss->band[1]);
}

void gw_wave_review(gw_wave_simulation *wave) {
    const double cells = gw_wave_cells_per_wavelength(wave);
    const double share = cells / FEWEST_CELLS_PER_WAVELENGTH;
    /* A one-sided pulse has its peak at 0 Hz, whatever its length. */
    const bool has_peak = wave->shot.peak_frequency > 0;
    const double frequency = has_peak ? wave->shot.peak_frequency : wave->shot.highest_frequency;
    wave->warnings = 0;
    if (wave->survey.most > 0 && wave->survey.most < MOST_KM_PER_SECOND) /* 0 without any model */
        warn(wave, "velocities of %g to %g look like km/s; multiply them by 1000 to give m/s",
             wave->survey.least, wave->survey.most);
    else if (share < 1)
        warn(wave,
             "the grid has %.2f cells per shortest wavelength (%g m/s at %.4g Hz), and under %g "
             "waves disperse; reduce spacing to %.3g m, or the wavelet's %s frequency to %.3g Hz",
             cells, wave->survey.least, wave->shot.highest_frequency, FEWEST_CELLS_PER_WAVELENGTH,
             0.99 * share * largest_spacing(wave), has_peak ? "peak" : "highest",
             0.99 * share * frequency);
    review_medium(wave);
    if (has_thin_layer(&wave->grid))
        warn(wave,
             "an absorbing layer under %d cells reflects much of a wave; set absorb to 10 "
             "or more",
             GW_WAVE_THINNEST_LAYER);
    if (wave->shot.sources_silent)
        warn(wave, "every source lies on a pressure-free face, where it emits nothing; move the "
                   "sources inside the model");
    if (wave->shot.receivers_deaf)
        warn(wave, "every receiver lies on a pressure-free face, where it records zero; move the "
                   "receivers inside the model");
}

const char *gw_wave_warning(const gw_wave_simulation *wave, int index) {
    return wave && index >= 0 && index < wave->warnings ? wave->warning[index] : NULL;
}
