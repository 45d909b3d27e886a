/* The arguments that the bindings of sampling share. */
#ifndef GWPY_SAMPLE_H
#define GWPY_SAMPLE_H

#include "binding/binding.h"

#include <gridwave/sample.h>

gw_filter gwpy_filter(gwpy_call *call);

/* axes, filter, boundary, fill, mode and prefilter, for positions of `dims` coordinates. The
 * library refuses other numbers than 1 to 3 with the better message. */
gw_sample_options gwpy_sample_options(gwpy_call *call, int64_t dims);

/* A view that has only a shape. None stands for that of a single number. */
gw_view gwpy_form(gwpy_call *call);

#endif
