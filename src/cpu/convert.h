/* gw_copy() on the host. */
#ifndef GW_CPU_CONVERT_H
#define GW_CPU_CONVERT_H

#include "base/job.h"
#include "base/stack.h"

/* The stacks have one shape, and one plane in each layer. */
gw_status gw_cpu_convert(gw_job *job, const gw_stack *input, const gw_stack *output);

#endif
