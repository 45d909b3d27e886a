/* A kernel's values on the host: float64, in C order. */
#ifndef GW_CONVOLVE_TAPS_H
#define GW_CONVOLVE_TAPS_H

#include "base/view.h"
#include "convolve/rules.h"

/* 1 GiB of them, for a kernel that the library makes. */
static const double GW_MOST_MADE_TAPS = 0x1p27;

/* With the rounding error of each addition carried along. */
double gw_taps_sum(const double *taps, int64_t count);

gw_tap_norms gw_taps_norms(const double *taps, int64_t count);

/* Refuses non-finite taps. */
gw_status gw_taps_check(const char *name, const gw_view *taps);

/* Whether their sum is only what rounding leaves of a derivative's taps. */
bool gw_taps_cancel(const double *taps, int64_t count);

bool gw_taps_are_equal(const double *taps, int64_t count);

/* Whether they change sign about a middle tap, as those of an odd derivative do. */
bool gw_taps_are_odd(const double *taps, int64_t count);

/* Scales the taps to sum 1. */
gw_status gw_taps_normalize(const char *name, double *taps, int64_t count);
/* The same for taps whose norms are known, which it scales too. */
gw_status gw_taps_rescale(const char *name, double *taps, int64_t count, gw_tap_norms *norms);

/* The index of the first largest tap, along each axis. */
void gw_taps_find_peak(const gw_view *taps, int64_t *index);

/* How far a product of factors is from the kernel. */
typedef struct gw_misfit {
    double overall; /* as a share of the kernel's absolute sum */
    double worst;   /* as a share of each tap, beyond float64's rounding of the largest */
} gw_misfit;

/* The factor that keeps a kernel's scale: the last one longer than 1. */
int gw_taps_scaled_axis(const int64_t size[3]);

/* Writes one factor for each of (z, y, x), end to end, whose product is the kernel if that has rank
 * 1. `largest` is the taps' greatest magnitude. The misfit is infinite once their errors add up to
 * more than `hopeless`. */
gw_misfit gw_taps_factorize(const double *taps, const int64_t size[3], double largest,
                            double hopeless, double *factors);

/* The level of the flat pedestal under a PSF's peak, if that holds most of its weight; else 0. */
double gw_taps_pedestal(const double *taps, int64_t count);

void gw_taps_reverse(double *taps, int64_t count);

#endif
