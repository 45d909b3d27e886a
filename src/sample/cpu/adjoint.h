/* What the two CPU passes of the transposes share. Both take the tiles of the cotangent, and locate
 * their points as sampling does. */
#ifndef GW_SAMPLE_CPU_ADJOINT_H
#define GW_SAMPLE_CPU_ADJOINT_H

#include "sample/adjoint.h"
#include "sample/cpu/boxes.h"
#include "sample/cpu/cpu.h"

/* The taps of a row of points, in the type of the arithmetic: [axis][tap][point]. */
#define GW_ROW_TAPS(name) _Alignas(GW_LINE_BYTES) real name[3][GW_WIDEST_FILTER][GW_POINT_ROW]

typedef struct gw_weight_kernels {
    /* For located points. `slopes` may be NULL. */
    void (*weigh)(const gw_sampling *work, const gw_points *points, void *weights, void *slopes);
    /* Loads a tile of the cotangent, with zeros up to whole vectors, and sets the box's pitches. */
    void (*load_cotangent)(const gw_sampling *work, gw_sample_tile *at, void *tile);
} gw_weight_kernels;

typedef struct gw_spread_kernels {
    gw_status (*spread)(gw_job *job, const gw_sampling *work, gw_buffer *scratch);
} gw_spread_kernels;

typedef struct gw_slope_kernels {
    gw_status (*slopes)(gw_job *job, const gw_sampling *work, gw_slopes *to, gw_buffer *scratch);
} gw_slope_kernels;

GW_REAL_DECLARE(gw_weight_kernels, gw_point_weights);
GW_REAL_DECLARE(gw_spread_kernels, gw_spread);
GW_REAL_DECLARE(gw_slope_kernels, gw_slope_tiles);

#endif
