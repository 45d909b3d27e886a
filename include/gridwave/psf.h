/* Point spread functions for gw_deconvolve(), measured or modelled. Each is a new float64 host
 * array that sums to 1, for gw_view_free(), and has its centre at size / 2 along each axis. */
#ifndef GRIDWAVE_PSF_H
#define GRIDWAVE_PSF_H

#include "gridwave/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From a (z, y, x) stack or an image of one bead or star, of any real type and on any device. Takes
 * the camera's offset off each plane, centres the bead to a fraction of a cell, crops to its signal
 * and tapers the rim. Refuses an array with no bead, with several, or with one cut by a side. */
GW_API gw_status gw_kernel_from_bead(gw_context *context, const gw_view *stack, gw_view *kernel,
                                     const gw_call *call);

/* A widefield microscope. Lengths are in metres. */
typedef struct gw_optics {
    size_t size;
    double na;           /* the numerical aperture; at most `index` */
    double wavelength;   /* of the emitted light, in vacuum */
    double index;        /* the refractive index of the immersion medium */
    double sample_index; /* default: `index` */
    double depth;        /* of the source, from the coverslip */
} gw_optics;

/* The scalar model of Gibson and Lanni, integrated over each pixel. `shape` and `spacing` are
 * (z, y, x), or (y, x) for the plane in focus. Later planes are focused deeper into the sample, and
 * the middle one is where the axis is brightest. */
GW_API gw_status gw_kernel_widefield(int ndim, const int64_t *shape, const double *spacing,
                                     const gw_optics *optics, gw_view *kernel);

/* A shape for that, which holds the PSF's cones to 8 depths of field from the focus, but reaches
 * no further than an image of `image_shape` can show. */
GW_API gw_status gw_widefield_shape(int ndim, const int64_t *image_shape, const double *spacing,
                                    const gw_optics *optics, int64_t *shape);

#ifdef __cplusplus
}
#endif

#endif
