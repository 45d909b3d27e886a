/* The CPU back end's table. Columns are held in the type that holds every input exactly. */
#include "combine/cpu/cpu.h"

static gw_status run(gw_job *job, const gw_columns *columns, gw_buffer *scratch) {
    return GW_REAL_TABLE(job->isa, gw_traits_of(columns->input.dtype).real, gw_combine_columns)
        ->run(job, columns, scratch);
}

const gw_combine_backend gw_combine_cpu = {.run = run};
