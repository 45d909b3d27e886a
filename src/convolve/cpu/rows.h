/* What every method does to cells on their way in and out. For the vector sources. */
#ifndef GW_CONVOLVE_CPU_ROWS_H
#define GW_CONVOLVE_CPU_ROWS_H

#include "convolve/cpu/correlator.h"
#include "cpu/simd.h"
#include "cpu/tile.h"

#if GW_REAL_BYTES == 8
#define RULE(name) name##_double
#else
#define RULE(name) name##_float
#endif

#define gw_rows_load GW_REAL_NAME(gw_rows_load)
#define gw_rows_load_peak GW_REAL_NAME(gw_rows_load_peak)
#define gw_rows_peak GW_REAL_NAME(gw_rows_peak)
#define gw_rows_weigh GW_REAL_NAME(gw_rows_weigh)
#define gw_rows_restore GW_REAL_NAME(gw_rows_restore)
#define gw_rows_store GW_REAL_NAME(gw_rows_store)

/* The arrays of one run. */
typedef struct gw_rows {
    const gw_correlation *problem;
    const gw_correlation_arrays *arrays;
} gw_rows;

/* Visits each row of a box, `at` being its offset in the tile. */
#define FOR_EACH_ROW(at, box)                                                                      \
    for (int64_t sheet = 0; sheet < gw_max((box)->layers, 1) * (box)->size[GW_Z]; sheet++)         \
        for (int64_t at = sheet / (box)->size[GW_Z] * (box)->layer_pitch +                         \
                          sheet % (box)->size[GW_Z] * (box)->plane_pitch,                          \
                     left = (box)->size[GW_Y];                                                     \
             left > 0; left--, (at) += (box)->row_pitch)

void gw_rows_load(const gw_rows *rows, const gw_patch *inputs, real *values);

/* The largest magnitude in a loaded box; not finite if a value is not. */
real gw_rows_peak(const gw_box *box, const real *values);

/* Both of those, in one pass where the input allows. */
real gw_rows_load_peak(const gw_rows *rows, const gw_patch *inputs, real *values);

/* Zeroes the loaded values that are left out, and writes each cell's weight. */
void gw_rows_weigh(const gw_rows *rows, const gw_patch *inputs, real *values, real *weights);

/* Turns sums into results. `weights` is NULL if nothing was left out, and `scale` undoes the gain
 * that the inputs were given. */
void gw_rows_restore(const gw_rows *rows, const gw_box *box, real *sums, const real *weights,
                     real scale);

/* May overwrite the results, which are of one plane if they become ratios. `roundoff` is that of
 * gw_deconvolve_ratio(). A task that stores ends with gw_store_fence(). */
void gw_rows_store(const gw_rows *rows, const gw_patch *outputs, real *results, real roundoff);

static inline gw_prefetch gw_rows_aim(const gw_rows *rows, const gw_patch *inputs, int64_t parts) {
    const gw_stack *input = &rows->arrays->input;
    return gw_prefetch_aim(input, gw_stack_layer(input, inputs->layer), &inputs->box, parts);
}

static inline void gw_rows_amplify(real *cells, int64_t count, real gain) {
    for (int64_t i = 0; i < count && gain != 1; i++)
        cells[i] *= gain;
}

/* The truncation of rules/truncate.h, for sums that stay within their type. Those of float32 fit an
 * int32; those of float64 may be anything, but are whole from 2^52 on. */
GW_INLINE vreal vtruncate(vreal sums, float nudge) {
    const vint sign = (vint)sums & (vint)vsplat((real)-0.0);
    const vreal nudged = sums + (vreal)(sign | (vint)vsplat(nudge));
    const vint fits = GW_REAL_BYTES == 8 ? (vreal)((vint)sums ^ sign) < (real)0x1p52 : ~(vint){0};
    const vint whole = __builtin_convertvector((vreal)((vint)nudged & fits), vint);
    return vselect(fits, __builtin_convertvector(whole, vreal), sums);
}

/* Runs on to a whole vector. */
static inline void gw_rows_truncate(real *sums, int64_t count, float nudge) {
    for (int64_t x = 0; x < count && nudge > 0; x += GW_LANES)
        vstore(sums + x, vtruncate(vload(sums + x), nudge));
}

static inline void gw_rows_fill(real *cells, int64_t count, real value) {
    for (int64_t i = 0; i < count; i++)
        cells[i] = value;
}

#endif
