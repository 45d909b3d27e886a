/* The built-in wavelets. */
#include "base/status.h"
#include "gridwave/wave.h"

#include <math.h>

static gw_status check(double frequency, double dt, int64_t samples, const double *wavelet) {
    if (!(dt > 0 && isfinite(dt)))
        return GW_FAIL(GW_ERROR_VALUE, "dt is %g; use a positive time", dt);
    if (!(frequency > 0 && frequency * dt < 0.5))
        return GW_FAIL(GW_ERROR_VALUE,
                       "frequency is %g Hz; use a positive one below %g Hz, the most that samples "
                       "dt = %g s apart can hold",
                       frequency, 0.5 / dt, dt);
    if (samples < 0)
        return GW_FAIL(GW_ERROR_VALUE, "samples is %lld; use 0 or more", (long long)samples);
    if (samples > 0)
        GW_REQUIRE(wavelet);
    return GW_OK;
}

gw_status gw_ricker(double frequency, double dt, int64_t samples, double *wavelet) {
    GW_TRY(check(frequency, dt, samples, wavelet));
    for (int64_t n = 0; n < samples; n++) {
        const double a = pow(M_PI * (frequency * (double)n * dt - 1.5), 2);
        wavelet[n] = (1 - 2 * a) * exp(-a);
    }
    return GW_OK;
}

gw_status gw_tone_burst(double frequency, double cycles, double dt, int64_t samples,
                        double *wavelet) {
    GW_TRY(check(frequency, dt, samples, wavelet));
    if (!(cycles > 0 && isfinite(cycles)))
        return GW_FAIL(GW_ERROR_VALUE, "cycles is %g; use a positive number", cycles);
    for (int64_t n = 0; n < samples; n++) {
        const double turns = frequency * (double)n * dt;
        wavelet[n] =
            turns < cycles ? sin(2 * M_PI * turns) * pow(sin(M_PI * turns / cycles), 2) : 0;
    }
    return GW_OK;
}

gw_status gw_tone(double frequency, double dt, int64_t samples, double *wavelet) {
    const double rising_cycles = 3;
    GW_TRY(check(frequency, dt, samples, wavelet));
    for (int64_t n = 0; n < samples; n++) {
        const double turns = frequency * (double)n * dt;
        wavelet[n] = sin(2 * M_PI * turns) * pow(sin(M_PI / 2 * fmin(turns / rising_cycles, 1)), 2);
    }
    return GW_OK;
}
