/* Measuring the contrast of an FFT's loaded tile, and correlating its outliers apart from the other
 * cells. The rules are in convolve/rules.h. For the vector sources. */
#ifndef GW_CONVOLVE_CPU_CONTRAST_H
#define GW_CONVOLVE_CPU_CONTRAST_H

#include "convolve/cpu/rows.h"

#define gw_contrast_sky GW_REAL_NAME(gw_contrast_sky)
#define gw_outliers_find GW_REAL_NAME(gw_outliers_find)
#define gw_outliers_split GW_REAL_NAME(gw_outliers_split)
#define gw_outliers_add GW_REAL_NAME(gw_outliers_add)

/* The sky is the least of the peaks of a box's blocks, which are small enough for the kernel to
 * cover a whole one wherever it lies. Returns `bright` if the sky is no fainter. */
real gw_contrast_sky(const gw_correlation *problem, const gw_box *box, const real *values,
                     real bright);

/* The least magnitude that an outlier has in a box, or INFINITY if there is none. */
real gw_outliers_find(const gw_correlation *problem, const gw_box *box, const real *values,
                      real peak);

/* The outliers of one box, in dense arrays of the tile's size. */
typedef struct gw_outliers {
    const int64_t *size;
    real least, gain; /* the gain brings the largest near 1 */
    real *cells;      /* times the gain, and 0 elsewhere */
    real *sums;       /* the same, and then their correlation */
    uint8_t *covered; /* 1 at each, and then at each output that covers one */
} gw_outliers;

/* Moves them out of `count` values, which lie from `start` on in the tile. */
void gw_outliers_split(const gw_outliers *outliers, int64_t start, int64_t count, real *values);

/* Adds their share to a box of results, which lies from `start` on in the tile. */
void gw_outliers_add(const gw_rows *rows, const gw_outliers *outliers, const gw_box *box,
                     int64_t start, const real *weights, real *results);

#endif
