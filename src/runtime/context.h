/* The inside of a context, for runtime/. Operations read their job instead. */
#ifndef GW_RUNTIME_CONTEXT_H
#define GW_RUNTIME_CONTEXT_H

#include "cpu/parallel.h"
#include "cuda/runtime.h"
#include "runtime/job.h"

#include <stdatomic.h>

struct gw_context {
    gw_context_options options; /* with defaults resolved; owns `cufft_path` */
    atomic_bool gpu_started;    /* so that `auto` counts the start-up only once */
    size_t host_limit;          /* gw_host_memory_limit() */
    gw_pool pool;
    gw_pinned pinned;
    gw_probe *probe;
};

#endif
