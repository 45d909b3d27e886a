/* The CPU back end's table, which picks the vector code for the instruction set and the type. */
#include "register/cpu/cpu.h"

/* Two complex tiles, and the sums of about as many lags. Frames beyond the threads need none. */
static int64_t search_bytes(const gw_search *search) {
    return search->padded[GW_Z] * search->padded[GW_Y] * search->padded[GW_X] * 6 *
           (int64_t)sizeof(float);
}

static gw_status halve(gw_job *job, gw_register_room *room, const gw_stack *input,
                       const gw_stack *output) {
    return GW_REAL_TABLE(job->isa, room->real, gw_register_levels)->halve(job, room, input, output);
}

static gw_status search(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    return GW_REAL_TABLE(job->isa, room->real, gw_register_searches)->search(job, room, pairs);
}

static gw_status compare(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    return GW_REAL_TABLE(job->isa, room->real, gw_register_comparisons)->compare(job, room, pairs);
}

static gw_status blend(gw_job *job, const gw_register_room *room, const void *values, void *means,
                       void *counts, int64_t cells) {
    return GW_REAL_TABLE(job->isa, room->real, gw_register_levels)
        ->blend(job, values, means, counts, cells);
}

const gw_register_backend gw_register_cpu = {search_bytes, halve, search, compare, .blend = blend};
