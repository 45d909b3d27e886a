#include "regions/cpu/cpu.h"

gw_status gw_cpu_share(gw_job *job, double from, double to, int64_t count, gw_task *task,
                       void *data) {
    const double start = job->progress_from, end = job->progress_to;
    job->progress_from = start + from * (end - start);
    job->progress_to = start + to * (end - start);
    const gw_status status = gw_parallel_for(job, count, task, data);
    job->progress_from = start;
    job->progress_to = end;
    return status;
}

static gw_status from_corner(gw_job *job, const gw_cornering *corner) {
    (void)job;
    gw_corner_measure(corner, 0, 1);
    return GW_OK;
}

const gw_regions_backend gw_regions_cpu = {.label_bytes = gw_cpu_label_bytes,
                                           .label = gw_cpu_label,
                                           .distance_bytes = gw_cpu_distance_bytes,
                                           .distance = gw_cpu_distance,
                                           .from_corner = from_corner,
                                           .choose_copies = gw_cpu_choose_copies,
                                           .sweep = gw_cpu_sweep,
                                           .pack = gw_cpu_pack,
                                           .unpack = gw_cpu_unpack,
                                           .fold = gw_cpu_fold};
