/* The whole compute library. Files are in gridwave/io.h, which has a library of its own. */
#ifndef GRIDWAVE_GRIDWAVE_H
#define GRIDWAVE_GRIDWAVE_H

#include "gridwave/adjoint.h"
#include "gridwave/binary.h"
#include "gridwave/combine.h"
#include "gridwave/convolve.h"
#include "gridwave/core.h"
#include "gridwave/histogram.h"
#include "gridwave/psf.h"
#include "gridwave/rank.h"
#include "gridwave/regions.h"
#include "gridwave/register.h"
#include "gridwave/sample.h"
#include "gridwave/smooth.h"
#include "gridwave/stencil.h"
#include "gridwave/team.h"
#include "gridwave/texture.h"
#include "gridwave/wave.h"

#endif
