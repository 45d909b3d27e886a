/* The inside of a context, for runtime/. Operations read their job instead. */
#ifndef GW_RUNTIME_CONTEXT_H
#define GW_RUNTIME_CONTEXT_H

#include "cuda/runtime.h"
#include "runtime/job.h"
#include "runtime/team.h"

#include <stdatomic.h>

struct gw_context {
    gw_context_options options; /* with defaults resolved; owns `cufft_path` */
    atomic_bool gpu_started;    /* so that `auto` counts the start-up only once */
    gw_pinned pinned;
    const gw_team *team;
};

#endif
