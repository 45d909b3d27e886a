#include "base/job.h"

#include <time.h>

static const double REPORT_SECONDS = 0.05;

double gw_seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

gw_status gw_job_progress(gw_job *job, double done) {
    if (!job->call.progress)
        return GW_OK;
    const double now = gw_seconds_now();
    if (now - job->reported_at < REPORT_SECONDS)
        return GW_OK;
    job->reported_at = now;
    const double whole = job->progress_from + done * (job->progress_to - job->progress_from);
    if (job->call.progress(job->call.progress_data, whole) != 0)
        return GW_FAIL(GW_ERROR_CANCELLED, "cancelled");
    return GW_OK;
}
