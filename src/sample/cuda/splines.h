/* The kernels for the coefficients of quadratic and cubic splines. */
#ifndef GW_SAMPLE_CUDA_SPLINES_H
#define GW_SAMPLE_CUDA_SPLINES_H

#include "sample/backend.h"

GW_BEGIN_C

/* Each serves only some work, and sets `done` if it did. */
gw_status gw_sample_spline_points(const gw_job *job, const gw_sampling *work, bool *done);
gw_status gw_sample_spline_layers(const gw_job *job, const gw_sampling *work, bool *done);

GW_END_C

#endif
