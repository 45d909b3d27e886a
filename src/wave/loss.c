/* The relaxation mechanisms that give a loss its power of frequency; see medium.h.
 *
 * In units of the reference frequency and for a small loss, 1 / q at frequency f is in proportion
 * to the sum of share * w / (1 + w^2), with w = f * time. It should be f^(power - 1). The fit does
 * not depend on the model, so gradients need not follow it. */
#include "wave/simulation.h"

enum {
    FITTED_FREQUENCIES = 17,
    MIDDLES = 25, /* of the times that are tried */
    RATIOS = 12
};

static const double NEPERS = 100 * M_LN10 / 20; /* in a metre, at 1 dB/cm */
static const double GOOD_FIT = 0.02;            /* with two mechanisms, which spares a third */
/* Large shares raise the unrelaxed speed, and so shorten the step. This weighs them against misfit.
 */
static const double SHARE_PENALTY = 1e-3;
static const double MOST_BAND_RATIO = 1e4, MOST_POWER = 4;

typedef struct fit {
    int count;
    double time[GW_WAVE_MAX_MECHANISMS], share[GW_WAVE_MAX_MECHANISMS];
    double misfit, score;
} fit;

/* Frequencies across the band, and the reciprocal of what is wanted at each. */
typedef struct target {
    double frequency[FITTED_FREQUENCIES], weight[FITTED_FREQUENCIES];
} target;

static double peak_shape(double w) {
    return w / (1 + w * w);
}

static double loss_at(const fit *tried, double frequency) {
    double sum = 0;
    for (int l = 0; l < tried->count; l++)
        sum += tried->share[l] * peak_shape(frequency * tried->time[l]);
    return sum;
}

/* Least squares in the relative misfit. The last share makes the loss exact at frequency 1, which
 * leaves one or two to find. */
static void find_shares(const target *wanted, fit *tried) {
    const int last = tried->count - 1;
    double normal[2][2] = {{0, 0}, {0, last == 1}}, right[2] = {0};
    for (int i = 0; i < FITTED_FREQUENCIES; i++) {
        const double f = wanted->frequency[i], weight = wanted->weight[i];
        const double base = peak_shape(f * tried->time[last]) / peak_shape(tried->time[last]);
        double row[2] = {0};
        for (int l = 0; l < last; l++)
            row[l] = weight * (peak_shape(f * tried->time[l]) - base * peak_shape(tried->time[l]));
        for (int l = 0; l < 4; l++)
            normal[l / 2][l % 2] += row[l / 2] * row[l % 2];
        for (int l = 0; l < 2; l++)
            right[l] += row[l] * (1 - weight * base);
    }
    const double determinant = normal[0][0] * normal[1][1] - normal[0][1] * normal[1][0];
    tried->share[0] = (right[0] * normal[1][1] - right[1] * normal[0][1]) / determinant;
    tried->share[1] = (right[1] * normal[0][0] - right[0] * normal[1][0]) / determinant;
    tried->share[last] = 0;
    tried->share[last] = (1 - loss_at(tried, 1)) / peak_shape(tried->time[last]);
}

/* A power outside 0..2 takes a negative share. That is stable if no frequency gains energy. */
static bool is_passive(const fit *tried) {
    for (int tenth = -80; tenth <= 80; tenth++) /* of a decade */
        if (!(loss_at(tried, pow(10, tenth / 10.0)) > 0))
            return false;
    return true;
}

static void score(const target *wanted, fit *tried) {
    for (int i = 0; i < FITTED_FREQUENCIES; i++)
        tried->misfit =
            fmax(tried->misfit, fabs(loss_at(tried, wanted->frequency[i]) * wanted->weight[i] - 1));
    tried->score = tried->misfit;
    for (int l = 0; l < tried->count; l++)
        tried->score += SHARE_PENALTY * fabs(tried->share[l]);
}

/* Tries times in geometric series, around and beyond the band. A fit must be clearly better than an
 * earlier one, so that machines which round differently choose alike. */
static void search(const target *wanted, int count, fit *best) {
    const double low = wanted->frequency[0], high = wanted->frequency[FITTED_FREQUENCIES - 1];
    const double reach = 8 * sqrt(high / low);
    for (int i = 0; i < MIDDLES * RATIOS; i++) {
        const int nth_middle = i / RATIOS, nth_ratio = i % RATIOS;
        const double middle = pow(reach, 2.0 * nth_middle / (MIDDLES - 1) - 1) / sqrt(low * high);
        const double span = pow(reach, 2.0 * (nth_ratio + 1) / RATIOS);
        fit tried = {.count = count};
        for (int l = 0; l < count; l++)
            tried.time[l] = middle * pow(span, (double)l / (count - 1) - 0.5);
        find_shares(wanted, &tried);
        score(wanted, &tried);
        if (tried.score < best->score * (1 - 1e-6) && is_passive(&tried))
            *best = tried;
    }
}

/* One mechanism has the right slope at frequency 1. */
static fit fit_one(double power) {
    const double time = sqrt(2 / power - 1);
    return (fit){.count = 1, .time = {time}, .share = {1 / peak_shape(time)}};
}

static fit fit_band(double power, double low, double high) {
    target wanted;
    for (int i = 0; i < FITTED_FREQUENCIES; i++) {
        wanted.frequency[i] = low * pow(high / low, (double)i / (FITTED_FREQUENCIES - 1));
        wanted.weight[i] = pow(wanted.frequency[i], 1 - power);
    }
    fit best = fit_one(fmin(fmax(power, 0.1), 1.9));
    score(&wanted, &best);
    search(&wanted, 2, &best);
    if (best.misfit > GOOD_FIT)
        search(&wanted, 3, &best);
    return best;
}

static gw_status check_law(const gw_wave_simulation *wave, const double *band) {
    const double power = wave->loss.power, frequency = wave->frequency;
    if (!frequency)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s needs frequency: the Hz at which the loss and the velocity hold",
                       gw_wave_property_name(wave, GW_WAVE_LOSS));
    if (!(fabs(power) <= MOST_POWER))
        return GW_FAIL(GW_ERROR_VALUE, "power is %g; use %g to %g", power, -MOST_POWER, MOST_POWER);
    if (!band && !(power > 0 && power < 2))
        return GW_FAIL(GW_ERROR_VALUE,
                       "power is %g; use one above 0 and below 2, or give the band of frequencies "
                       "over which to fit it",
                       power);
    if (band && !(band[0] > 0 && band[0] < band[1] && band[1] <= MOST_BAND_RATIO * band[0]))
        return GW_FAIL(GW_ERROR_VALUE,
                       "band is (%g, %g) Hz; use a positive low frequency, then a higher one up to "
                       "%g times that",
                       band[0], band[1], MOST_BAND_RATIO);
    if (band && (frequency < band[0] || frequency > band[1]))
        return GW_FAIL(GW_ERROR_VALUE, "band is (%g, %g) Hz; it must hold frequency, %g Hz",
                       band[0], band[1], frequency);
    return GW_OK;
}

gw_status gw_wave_configure_loss(gw_wave_simulation *wave, const gw_wave_options *options) {
    gw_wave_relaxation *law = &wave->grid.relaxation;
    gw_wave_loss *loss = &wave->loss;
    const double *band = options->band;
    if (!wave->model.has[GW_WAVE_LOSS])
        return band ? GW_FAIL(GW_ERROR_VALUE, "band is for fitting a loss; give q or attenuation")
                    : GW_OK;
    loss->power = options->power ? *options->power + 0.0 : 1;
    GW_TRY(check_law(wave, band));
    if (band)
        memcpy(loss->band, band, sizeof loss->band);
    const fit found =
        band ? fit_band(loss->power, band[0] / wave->frequency, band[1] / wave->frequency)
             : fit_one(loss->power);
    loss->misfit = found.misfit;
    law->count = found.count;
    for (int l = 0; l < found.count; l++) {
        loss->time[l] = found.time[l];
        law->share[l] = found.share[l];
        law->in_phase += found.share[l] / (1 + found.time[l] * found.time[l]);
    }
    return GW_OK;
}

/* The greatest t at which a twentieth of the stiffness is left at frequency 0, and D is positive.
 */
static double most_tangent(const gw_wave_relaxation *law) {
    double relaxing = -law->in_phase;
    for (int l = 0; l < law->count; l++)
        relaxing += law->share[l];
    relaxing = fmax(relaxing, -law->in_phase);
    return fmin(sqrt(relaxing * relaxing + 0.95) - relaxing, 0.5);
}

/* The greatest loss counts as lying at the greatest speed, so the step stays as it is while the
 * velocity changes below max_velocity. */
gw_status gw_wave_bound_loss(gw_wave_simulation *wave, double *speed_up) {
    enum {
        TRIED = 256 /* the unrelaxed speed has a broad peak, which great losses pass */
    };
    gw_wave_relaxation *law = &wave->grid.relaxation;
    const gw_wave_survey *survey = &wave->loss_survey;
    *speed_up = 1;
    if (!law->count)
        return GW_OK;
    const double per_decibel = NEPERS * gw_wave_fastest(wave) / (2 * M_PI * wave->frequency);
    const double t = wave->loss.attenuates ? survey->most * per_decibel
                     : survey->most > 0    ? 0.5 / survey->least
                                           : 0; /* of no shots */
    const double most = most_tangent(law);
    if (t > most && wave->loss.attenuates)
        return GW_FAIL(GW_ERROR_VALUE,
                       "attenuation reaches %g dB/cm; at %g Hz and %g m/s, use at most %.3g. Check "
                       "that it is in dB/cm and frequency in Hz",
                       survey->most, wave->frequency, gw_wave_fastest(wave),
                       0.99 * most / per_decibel);
    if (t > most)
        return GW_FAIL(GW_ERROR_VALUE, "q falls to %g; with power %g, use %.3g or more",
                       survey->least, wave->loss.power, 1.01 * 0.5 / most);
    for (int i = 1; i <= TRIED; i++)
        *speed_up = fmax(*speed_up, sqrt(gw_wave_stiffening(law, t * i / TRIED)));
    if (t < FLT_MIN && !wave->for_loss)
        *law = (gw_wave_relaxation){0};
    return GW_OK;
}

/* The trapezoid rule takes a corrected tone for one of a higher frequency. Shorter times undo that
 * at the reference. */
void gw_wave_set_rates(gw_wave_simulation *wave) {
    gw_wave_relaxation *law = &wave->grid.relaxation;
    const double angular = 2 * M_PI * wave->frequency;
    for (int l = 0; l < law->count; l++)
        law->rate[l] = wave->step /
                       (2 * wave->loss.time[l] / angular * gw_wave_warp_cosine(wave) + wave->step);
    if (law->count && wave->loss.attenuates)
        law->per_courant = NEPERS * wave->unit / (wave->step * angular);
}
