/* A kernel of rank 1 on the host, as the float64 factors whose outer product it is. */
#ifndef GW_CONVOLVE_FACTORS_H
#define GW_CONVOLVE_FACTORS_H

#include "convolve/backend.h"
#include "gridwave/smooth.h"

extern const char *const GW_FACTOR_NAMES[GW_MAX_SPATIAL_AXES];

/* Starts zeroed. */
typedef struct gw_product {
    int count;
    int64_t size[GW_MAX_SPATIAL_AXES];
    double *factor[GW_MAX_SPATIAL_AXES];
} gw_product;

/* Refuses non-finite taps. Whatever the outcome, gw_product_release() must follow. */
gw_status gw_product_read(gw_context *context, const gw_factors *factors, const gw_call *call,
                          gw_product *product);
void gw_product_release(gw_product *product);

/* Every tap, in C order, for free(). */
gw_status gw_product_expand(const gw_product *product, double **taps);

/* Rounds the symmetric factors to float32 so that each keeps its sum, and so an image its flux. */
void gw_product_round(gw_product *product);

/* As the functions of convolve/taps.h. */
gw_status gw_product_normalize(gw_product *product);
gw_tap_norms gw_product_norms(const gw_product *product);
double gw_product_sum(const gw_product *product);
bool gw_product_cancels(const gw_product *product);
void gw_product_find_peak(const gw_product *product, int64_t *index);

/* A factor may be far longer than its axis, where the boundary rule makes many taps meet the same
 * cells. Adds those together in place, and sets the problem's kernel size and origin to match. */
void gw_factor_fold(gw_correlation *problem, int axis, double *factor);

/* Moves the scale of the (z, y, x) factors, and `gain`, into the last that is longer than 1, as
 * gw_taps_factorize() does. Whole numbers stay exact. Equal taps become ones `with_ones`; without,
 * only powers of two move, and each factor's sums round as they would alone. */
void gw_factors_balance(const int64_t size[3], double gain, bool with_ones, double *factors);

#endif
