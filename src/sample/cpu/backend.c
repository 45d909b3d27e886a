/* The CPU back end: the choice of instruction set and arithmetic. */
#include "sample/cpu/cpu.h"

static gw_status sample(gw_job *job, const gw_sampling *work, gw_buffer *scratch) {
    bool done;
    GW_TRY(gw_sample_pick(job, work, scratch, &done));
    if (!done)
        GW_TRY(
            GW_REAL_TABLE(job->isa, work->real, gw_sample_grid)->sample(job, work, scratch, &done));
    return done ? GW_OK
                : GW_REAL_TABLE(job->isa, work->real, gw_sample_tiles)->sample(job, work, scratch);
}

static gw_status mask(gw_job *job, const gw_sampling *work) {
    return GW_REAL_TABLE(job->isa, GW_FLOAT32, gw_sample_tiles)->mask(job, work);
}

static gw_status resize(gw_job *job, const gw_resizing *work) {
    bool done;
    GW_TRY(GW_SIMD_TABLE(job->isa, gw_halve)->resize(job, work, &done));
    if (!done)
        GW_TRY(GW_SIMD_TABLE(job->isa, gw_row_resize)->resize(job, work, &done));
    return done ? GW_OK : GW_REAL_TABLE(job->isa, work->real, gw_shrink)->resize(job, work);
}

const gw_sample_backend gw_sample_cpu = {sample, mask, resize};
